/*
 * Ghosts remember what was evicted on probation, for about as many bytes as the cache holds. Data
 * that comes back within that time has been used twice, and goes straight to the main line.
 */
#pragma once

#include "batch.h"

/* `blocks` has a bit for each block of the chunk; a small content is block 0 of chunk 0. */
void ghost_add(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks, int64_t bytes);

/* The line for blocks that are new in the cache. */
enum line ghost_choose_line(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks);
