/*
 * The jobs on entries. Every directory that has entries has a row in "listings". A listing stops
 * being complete before the store takes any entry from it of its own accord.
 */
#pragma once

#include "batch.h"

/* The numbers are stored. */
enum listing_state {
    LISTING_PARTIAL,
    LISTING_FILLING,
    LISTING_COMPLETE,
};

/* Whether an entry may be stored, or be loaded. */
bool entry_is_valid(const struct store_entry *entry);

void listing_save_entry(struct batch *batch, const struct job *save);
void listing_remove_entry(struct batch *batch, uint64_t ino);
void listing_begin(struct batch *batch, uint64_t directory);
void listing_end(struct batch *batch, const struct job *end);
void listing_use(struct batch *batch, uint64_t directory);

/* The directory that was used longest ago, if that was before this turn; or 0. */
uint64_t listing_oldest(struct batch *batch, int64_t turn);

/*
 * Evicts a directory's entries and their data, unless it has a listing below it, a pinned file, or
 * with `spare_reused` a file that was used again. Then it counts as used now.
 */
bool listing_evict(struct batch *batch, uint64_t directory, bool spare_reused);
