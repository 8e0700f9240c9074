/*
 * Chooses the data to evict, by S3-FIFO over eviction units. New data enters the probation FIFO,
 * and is evicted from there unless it is used again. A scan uses each byte once, so it never
 * displaces the main FIFO.
 */
#pragma once

#include "batch.h"

/* Evicts, requeues or compacts one unit. Returns false if there is none to work on. */
bool evict_step(struct batch *batch);

/* Evicts one pinned unit. This is the last resort, when the pins alone exceed the limit. */
bool evict_pinned(struct batch *batch);

bool is_pinned(struct batch *batch, uint64_t content);

/* Makes a content evictable again, unless it is still pinned. */
void evict_reconsider(struct batch *batch, uint64_t content);
