#include "block_runs.h"

void block_runs_start(struct block_runs *runs, struct fs *fs, const struct node *node,
                      uint64_t start, uint64_t end)
{
    *runs = (struct block_runs){
        .end = start, .fs = fs, .content = node->content, .size = node->attr.size, .limit = end};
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
    if (runs->used == runs->count)
        query(runs);
    runs->cached = runs->answers[runs->used];
    for (; runs->used < runs->count && runs->answers[runs->used] == runs->cached; runs->used++)
        runs->end = MIN(runs->end + BLOCK_BYTES, runs->limit);
    return true;
}
