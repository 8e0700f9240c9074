/*
 * Keeps the cache within cache_size and min_free. Space is reserved for the log at its cap, the
 * directories, a margin, and a copy of one pack. The index and the data share the rest.
 */
#pragma once

#include "batch.h"

uint64_t space_log_cap(const struct store *store);

/* Chooses the sizes of chunks and packs for a new cache. */
void space_plan(const struct store *store, struct meta *meta);

/* Adapts the stored sizes to the present limit. Returns false if the cache must start empty. */
bool space_adopt(const struct store *store, struct meta *meta);

/* Measures the disk's free space. No data may be pending. */
void space_measure_disk(struct batch *batch);

/* Evicts until there is room for this much more data. */
bool space_make_room(struct batch *batch, uint64_t bytes);

bool space_can_copy(const struct batch *batch, uint64_t bytes);

/* False when the index is so full of what is pinned that it must not grow. */
bool space_can_index(const struct batch *batch);

/* Evicts entries and data if the index has grown enough to matter. Call it between jobs. */
void space_keep(struct batch *batch);

/* Like space_keep(), but always measures. Also returns the index's free pages to the disk. */
void space_tidy(struct batch *batch);
