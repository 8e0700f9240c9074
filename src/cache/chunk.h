/* Large contents. Each has a sparse file, and an eviction unit for each chunk that has data. */
#pragma once

#include "eviction_unit.h"

/* An iterator over the cached chunks that overlap a range. */
struct chunk_walk {
    int64_t content;
    uint64_t first, end; /* in blocks */
    int64_t next;
    struct eviction_unit unit;
    uint64_t blocks; /* a bit for each of its blocks that is cached and within the range */
};

void chunk_walk_start(struct chunk_walk *walk, uint64_t content, uint64_t offset, uint64_t length);
bool chunk_walk_next(struct batch *batch, struct chunk_walk *walk);

/* Stores a range of a put that lies within one chunk. There must be room for it. */
void chunk_put(struct batch *batch, const struct job *put, uint64_t offset, uint64_t length);

/* A bit for each block that is cached. */
uint64_t chunk_cached(const struct eviction_unit *unit);

/*
 * Drops some blocks of a chunk. If its file is held or cannot be punched, drops the whole content.
 */
void chunk_forget(struct batch *batch, struct eviction_unit *unit, uint64_t blocks);

void chunks_drop_range(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length);
void chunks_drop(struct batch *batch, uint64_t content);

/* Reads these blocks from `fd`, and returns a mask of the damaged ones. Any thread may call. */
uint64_t chunk_verify(struct cache *cache, int fd, const struct eviction_unit *unit,
                      uint64_t blocks);

/* Drops the damaged blocks of a range, and returns their number. */
uint64_t chunks_check(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length);
