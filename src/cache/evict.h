/*
 * Chooses the data to evict, by S3-FIFO over eviction units. New data enters the probation FIFO,
 * and is evicted from there unless it is used again. A scan uses each byte once, so it never
 * displaces the main FIFO.
 */
#pragma once

#include "batch.h"

/* Evicts until there is room for this much more data. Returns false if it cannot. */
bool evict_make_room(struct batch *batch, uint64_t bytes);

bool is_pinned(struct batch *batch, uint64_t content);

/* Makes a content evictable again, unless it is still pinned. */
void evict_reconsider(struct batch *batch, uint64_t content);
