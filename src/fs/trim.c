/* Frees nodes, so that memory follows what the kernel holds and not the size of the index. */
#include "verify.h"
#include "write.h"

/* Nodes that may stay in memory although the kernel does not know them. */
#define SPARE_NODES_MAX 20000
#define DIRECTORY_REST (5 * SECOND)
/* As when a whole share is warmed: then directories go as soon as the index has them. */
#define SPARE_NODES_FLOOD 100000
#define FLOOD_REST (500 * MILLISECOND)
#define VISITS_PER_ROUND 50000
/* Long enough for the watch to echo a change. */
#define ABSENCE_REST (5 * SECOND)

void directory_touch(struct fs *fs, struct node *node)
{
    node->directory->touched_at = clock_now();
    g_queue_unlink(&fs->directories, &node->directory->link);
    g_queue_push_tail_link(&fs->directories, &node->directory->link);
}

static bool is_unused(const struct node *node)
{
    return !node->lookups && !node->references && !node_is_ours(node) &&
           !(node->directory && g_hash_table_size(node->directory->names));
}

static bool absence_matters(const struct node *node, usec_t now)
{
    usec_t latest = MAX(MAX(node->altered_at, node->doubted_at), node->verified_at);

    return !node->gone && (now < node->promised_until || now < latest + ABSENCE_REST ||
                           node->parent->directory->inquiry);
}

static void free_loose_nodes(struct fs *fs, usec_t now)
{
    for (unsigned left = MIN(fs->loose.length, VISITS_PER_ROUND); left; left--) {
        GList *link = g_queue_pop_head_link(&fs->loose);
        struct node *node = link->data;

        if (!is_unused(node) || absence_matters(node, now)) {
            g_queue_push_tail_link(&fs->loose, link);
        } else {
            node_free(fs, node);
            g_list_free_1(link);
        }
    }
}

/* Returns how many children it looked at. */
static unsigned unload(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;
    unsigned visits = 0;

    if (directory->inquiry || directory->loading || directory->unborn)
        return 0;
    for (struct node *child = node_after(directory->children, 0), *next; child; child = next) {
        next = node_after(directory->children, child->ino);
        visits++;
        if (!is_unused(child) || child->hidden ||
            !store_is_done(fs->store, MAX(child->ticket, child->settled)))
            continue;
        node_free(fs, child);
        directory->loaded = false;
        directory->complete = false;
        directory->listed_at = 0;
    }
    return visits;
}

static bool has_more_spare_than(const struct fs *fs, uint64_t count)
{
    return g_hash_table_size(fs->nodes) > fs->held_nodes + count;
}

void tree_trim(struct fs *fs)
{
    usec_t now = clock_now();
    unsigned visits = 0;

    free_loose_nodes(fs, now);
    for (GList *link = fs->directories.head; link && has_more_spare_than(fs, SPARE_NODES_MAX);) {
        struct node *node = link->data;
        usec_t idle = now - node->directory->touched_at;
        bool flooded = has_more_spare_than(fs, SPARE_NODES_FLOOD);

        if (++visits > VISITS_PER_ROUND || idle < (flooded ? FLOOD_REST : DIRECTORY_REST))
            break;
        /* A huge directory is a flood by itself, and costly to list again. */
        if (idle < DIRECTORY_REST && node->directory->size_hint > SMALL_DIRECTORY_MAX) {
            link = link->next;
            continue;
        }
        visits += unload(fs, node);
        /* Only now: unloading frees subdirectories, and the next may have been one. */
        link = link->next;
        directory_touch(fs, node);
    }
}

void tree_free(struct fs *fs)
{
    g_autoptr(GList) nodes = g_hash_table_get_values(fs->nodes);

    for (struct node *node; (node = g_queue_pop_head(&fs->loose));) {
        if (!node->ino)
            node_free(fs, node);
    }
    for (GList *link = nodes; link; link = link->next) {
        struct node *node = link->data;

        node->parent = NULL;
        if (node->reading)
            g_free(node->reading->streams);
        g_free(node->reading);
        node_free(fs, node);
    }
}
