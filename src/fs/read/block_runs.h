/* Goes through a range of a content in runs of blocks that the cache either has or lacks. */
#pragma once

#include "read.h"

#define BLOCKS_PER_QUERY 1024

struct block_runs {
    /* The present run. The one after it may be of the same kind. */
    uint64_t start;
    uint64_t end;
    bool cached;
    bool is_hole; /* which counts as cached */

    struct fs *fs;
    const struct node *node;
    uint64_t content;
    uint64_t size;
    uint64_t limit;
    size_t used; /* of the answers */
    size_t count;
    bool answers[BLOCKS_PER_QUERY];
};

/* Takes the node's present content, which may be none. `start` is the start of a block. */
void block_runs_start(struct block_runs *runs, struct fs *fs, const struct node *node,
                      uint64_t start, uint64_t end);

/* Moves on to the next run. False at the end. Sleeps on the disk. */
bool block_runs_next(struct block_runs *runs);
