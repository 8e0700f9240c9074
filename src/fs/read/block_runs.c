#include "block_runs.h"

void block_runs_start(struct block_runs *runs, struct fs *fs, const struct node *node,
                      uint64_t start, uint64_t end)
{
    *runs = (struct block_runs){.end = start,
                                .fs = fs,
                                .node = node,
                                .content = node->content,
                                .size = node->attr.size,
                                .limit = end};
}

static void query(struct block_runs *runs)
{
    runs->used = 0;
    runs->count = MIN(BLOCKS_PER_QUERY, block_ceiling(runs->limit - runs->start) / BLOCK_BYTES);
    fs_unlock(runs->fs);
    cache_blocks(runs->fs->cache, runs->content, runs->size, runs->start / BLOCK_BYTES, runs->count,
                 runs->answers);
    fs_lock(runs->fs);
}

bool block_runs_next(struct block_runs *runs)
{
    runs->start = runs->end;
    if (runs->start >= runs->limit)
        return false;
    if (!runs->content) {
        runs->end = runs->limit;
        return true;
    }
    const GArray *holes = runs->node->content == runs->content ? runs->node->holes : NULL;
    const struct byte_range *hole = ranges_find_after(holes, runs->start);
    uint64_t stop = hole ? MIN(hole->start, runs->limit) : runs->limit;

    runs->is_hole = stop <= runs->start;
    if (hole && runs->is_hole) {
        runs->cached = true;
        runs->end = MIN(hole->end, runs->limit);
        runs->used = runs->count;
        return true;
    }
    if (runs->used == runs->count)
        query(runs);
    runs->cached = runs->answers[runs->used];
    for (;
         runs->end < stop && runs->used < runs->count && runs->answers[runs->used] == runs->cached;
         runs->used++)
        runs->end = MIN(runs->end + BLOCK_BYTES, runs->limit);
    return true;
}
