/*
 * Which data goes: S3-FIFO over units. New data waits on probation, and leaves from there unless it
 * is touched. So a scan, which touches nothing, never reaches the main line.
 */
#pragma once

#include "batch.h"

/* Takes one step towards less data: it evicts, moves or compacts a unit. False if it cannot. */
bool evict_step(struct batch *batch);

/* The last resort, for a limit that has become too small for what is pinned. */
bool evict_pinned(struct batch *batch);

bool is_pinned(struct batch *batch, uint64_t content);

/* Lets eviction look again at a content that it had set aside. */
void evict_reconsider(struct batch *batch, uint64_t content);
