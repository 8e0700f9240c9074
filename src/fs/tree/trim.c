/* Frees nodes, so that memory follows what the kernel holds and not the size of the index. */
#include "private.h"

/* Nodes that may stay in memory although the kernel does not know them. */
#define SPARE_NODES_MAX 20000
#define DIRECTORY_REST (5 * SECOND)
/* As when a whole share is warmed: then directories go as soon as the index has them. */
#define SPARE_NODES_FLOOD 100000
#define FLOOD_REST (500 * MILLISECOND)
#define VISITS_PER_ROUND 50000

static bool is_unused(const struct node *node)
{
    return !node_file(node)->lookups && !node->references && !node_is_ours(node) &&
           (node->file || !node->next_name) &&
           !(node->directory && g_hash_table_size(node->directory->names));
}

static void free_loose_nodes(struct fs *fs)
{
    for (unsigned left = MIN(fs->tree->loose.length, VISITS_PER_ROUND); left; left--) {
        GList *link = g_queue_pop_head_link(&fs->tree->loose);
        struct node *node = link->data;

        if (!is_unused(node) || (!node->gone && !fs->events->node_is_idle(fs, node))) {
            g_queue_push_tail_link(&fs->tree->loose, link);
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

    if (directory->loading || directory->unborn || !fs->events->node_is_idle(fs, node))
        return 0;
    FOR_EACH_CHILD(child, directory->children) {
        visits++;
        if (!is_unused(child) || child->hidden ||
            !cache_is_done(fs->cache, MAX(child->ticket, child->data_ticket)))
            continue;
        node_free(fs, child);
        directory->loaded = false;
        directory->complete = false;
    }
    return visits;
}

static bool has_more_spare_than(const struct fs *fs, uint64_t count)
{
    return g_hash_table_size(fs->tree->nodes) > fs->tree->held_nodes + count;
}

void tree_trim(struct fs *fs)
{
    usec_t now = clock_now();
    unsigned visits = 0;

    free_loose_nodes(fs);
    for (GList *link = fs->tree->directories.head;
         link && has_more_spare_than(fs, SPARE_NODES_MAX);) {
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
