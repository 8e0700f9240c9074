/*
 * How the limit is shared out. The index and the data have what is left after the log at its cap,
 * the directories, a margin, and room to copy one pack.
 */
#pragma once

#include "batch.h"

uint64_t space_log_cap(const struct store *store);

/* The sizes of chunks and packs for a new cache. */
void space_plan(const struct store *store, struct meta *meta);

/* Fits a stored plan to the present limit. False if starting empty is the better way to do so. */
bool space_adopt(const struct store *store, struct meta *meta);

/* Looks at the disk's free space. No data may be pending. */
void space_survey(struct batch *batch);

/* Evicts until there is room for this much more data. */
bool space_make_room(struct batch *batch, uint64_t bytes);

bool space_can_copy(const struct batch *batch, uint64_t bytes);

/* False when the index is so full of what is pinned that it must not grow. */
bool space_can_index(const struct batch *batch);

/* Evicts entries and data as the growth of the index demands. Call it between jobs. */
void space_keep(struct batch *batch);

/* The same, whatever has changed; and gives the index's free pages back to the disk. */
void space_tidy(struct batch *batch);
