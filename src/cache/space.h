/*
 * Says what fits within cache_size and min_free, and evicts nothing. Space is reserved for the log
 * at its cap, the directories, a margin, and a copy of one pack. The index and the data share the
 * rest.
 */
#pragma once

#include "batch.h"

uint64_t space_log_cap(const struct cache *cache);

/* Chooses the sizes of chunks and packs for a new cache. */
void space_plan(const struct cache *cache, struct meta *meta);

/* Adapts the stored sizes to the present limit. Returns false if the cache must start empty. */
bool space_adopt(const struct cache *cache, struct meta *meta);

/* Measures the disk's free space. No data may be pending. */
void space_measure_disk(struct batch *batch);

void space_measure_index(struct batch *batch);

/* The pages of the index that are in use, as last measured. */
uint64_t space_metadata_bytes(const struct batch *batch);

/* Whether this much more data fits. */
bool space_has_room(const struct batch *batch, uint64_t bytes);

/* Whether cache_size would be exceeded even without the reserve for copying a pack. */
bool space_is_over_limit(const struct batch *batch);

/* Whether min_free allows less than cache_size does. */
bool space_is_bound_by_disk(const struct batch *batch);

bool space_can_copy(const struct batch *batch, uint64_t bytes);

/* False when the index is so full of what is pinned that it must not grow. */
bool space_can_index(const struct batch *batch);
