/*
 * A ghost is the record of data that was evicted from probation. It lasts until as many bytes as
 * the cache holds have been evicted after it. Data that is stored again while it has a ghost has
 * been used twice, and goes straight to the main FIFO.
 */
#pragma once

#include "batch.h"

/* `blocks` has a bit for each block of the chunk; a small content is block 0 of chunk 0. */
void ghost_add(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks, int64_t bytes);

/* The FIFO that newly stored blocks enter. */
enum fifo ghost_choose_fifo(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks);
