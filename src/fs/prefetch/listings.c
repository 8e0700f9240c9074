/* Keeps the directories that a walk will come to next listed. */
#include "private.h"

#define DIRECTORIES_PER_VISIT 24
#define DIRECTORIES_AHEAD_MAX 192
#define ENTRIES_AHEAD_MAX 16000
/* Further ahead than this, a listing that expired unused would only expire again. */
#define RELIST_AHEAD_MAX 12

struct node *next_directory(struct node *node, const struct node *scope, bool descend)
{
    struct node *next = descend ? node_after(node->directory->subdirectories, 0) : NULL;

    for (; !next && node != scope && node->parent; node = node->parent)
        next = node_after(node->parent->directory->subdirectories, node->position);
    return next;
}

void prefetch_listings(struct fs *fs, struct walk *walk)
{
    g_autoptr(Node) scope = node_ref(node_get(fs, walk->scope));
    struct node *node = node_get(fs, walk->position);
    unsigned reach =
        MIN(DIRECTORIES_AHEAD_MAX, DIRECTORIES_PER_VISIT * MAX(walk->visits, walk->files_read / 8));
    uint32_t serial = walk->serial;
    uint64_t entries = 0;

    walk->visits_at_scan = walk->visits;
    if (!node_is_live(scope) || !node_is_within(node, scope) || cache_is_behind(fs->cache))
        return;
    for (unsigned ahead = 0; node && ahead < reach && entries < ENTRIES_AHEAD_MAX; ahead++) {
        struct directory *directory = node->directory;
        bool wanted = (node_is_listed(node) || !ahead) && !directory_is_loop(node) &&
                      directory->size_hint <= SMALL_DIRECTORY_MAX;

        if (wanted) {
            directory_load(fs, node);
            if (!node_is_within(node, scope))
                return;
            if (visits_of(directory)->visitor != serial &&
                listing_trusted_until(fs, node) <= clock_now() &&
                (visits_of(directory)->scout != serial ||
                 (directory->complete && ahead < RELIST_AHEAD_MAX)))
                listing_start(fs, node, PRIORITY_STREAM);
            visits_of(directory)->scout = serial;
            entries += directory->size_hint;
        }
        node = next_directory(node, scope, wanted);
    }
}
