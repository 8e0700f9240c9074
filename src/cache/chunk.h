/* Large contents: each has a sparse file, and a unit for every chunk of it that holds a block. */
#pragma once

#include "unit.h"

/* The chunks that a range overlaps, one after the other. */
struct chunk_walk {
    int64_t content;
    uint64_t first, end; /* in blocks */
    int64_t next;
    struct unit unit;
    uint64_t blocks; /* a bit for each of its blocks that is cached and within the range */
};

void chunk_walk_start(struct chunk_walk *walk, uint64_t content, uint64_t offset, uint64_t length);
bool chunk_walk_next(struct batch *batch, struct chunk_walk *walk);

/* Stores a range of a put that lies within one chunk. There must be room for it. */
void chunk_put(struct batch *batch, const struct job *put, uint64_t offset, uint64_t length);

/* A bit for each block that is cached. */
uint64_t chunk_cached(const struct unit *unit);

/* Forgets some blocks of a chunk; or the whole content, where its file cannot be changed. */
void chunk_forget(struct batch *batch, struct unit *unit, uint64_t blocks);

void chunks_drop_range(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length);
void chunks_drop(struct batch *batch, uint64_t content);

/* Reads these blocks from `fd`, and gives those that are not sound. Any thread may call. */
uint64_t chunk_verify(struct store *store, int fd, const struct unit *unit, uint64_t blocks);

/* Forgets the blocks of a range that are not sound, and gives their number. */
uint64_t chunks_check(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length);
