/*
 * The jobs on directory entries. Every directory that has entries has a row in "listings", which
 * says whether they are complete.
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
bool entry_is_valid(const struct cache_entry *entry);

void listing_save_entry(struct batch *batch, const struct job *save);
void listing_remove_entry(struct batch *batch, uint64_t ino);
void listing_begin(struct batch *batch, uint64_t directory);
void listing_end(struct batch *batch, const struct job *end);
void listing_use(struct batch *batch, uint64_t directory);

/* The directory that was used longest ago, if that was before this turn; or 0. */
uint64_t listing_oldest(struct batch *batch, int64_t turn);

/*
 * Evicts a directory's entries and their data. It spares a directory that has a cached subdirectory
 * or a pinned file, and with `spare_reused` one with a file that was used again. A spared directory
 * is marked as just used, and the result is false.
 */
bool listing_evict(struct batch *batch, uint64_t directory, bool spare_reused);
