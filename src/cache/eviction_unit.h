/*
 * An eviction unit is what eviction takes at a time: a chunk of a large content, or a pack of small
 * ones. All changes to units pass through here, which keeps the totals in struct meta right.
 */
#pragma once

#include "batch.h"

#define CHUNK_BLOCKS_MAX 64
#define HITS_MAX 3

struct block {
    uint64_t sum;
    uint32_t length; /* 0 if it is not cached */
};

struct usage {
    enum fifo fifo;
    int64_t bytes; /* a pack's length; or a chunk's blocks, each rounded up to the grain */
    int64_t live;
};

struct eviction_unit {
    int64_t file;
    int64_t number; /* of the chunk; 0 for a pack */
    int64_t turn;
    int64_t hits;
    struct usage usage;
    struct usage counted; /* what the totals in struct meta include for this unit */
    struct block blocks[CHUNK_BLOCKS_MAX];
};

static inline bool eviction_unit_is_pack(const struct eviction_unit *unit)
{
    return unit->file < 0;
}

/* These give false if there is no such unit. */
bool eviction_unit_find(struct index *index, int64_t file, int64_t number,
                        struct eviction_unit *unit);
bool eviction_unit_find_from(struct index *index, int64_t file, int64_t first, int64_t last,
                             struct eviction_unit *unit);
bool eviction_unit_find_oldest(struct index *index, enum fifo fifo, struct eviction_unit *unit);
bool eviction_unit_find_emptiest_pack(struct index *index, struct eviction_unit *unit);

/* An empty unit at the end of a FIFO, not yet saved. */
void eviction_unit_init(struct batch *batch, int64_t file, int64_t number, enum fifo fifo,
                        struct eviction_unit *unit);
void eviction_unit_save(struct batch *batch, struct eviction_unit *unit);
void eviction_unit_requeue(struct batch *batch, struct eviction_unit *unit, enum fifo fifo);

/* Deletes the unit's row. Its data must be gone already. */
void eviction_unit_delete(struct batch *batch, struct eviction_unit *unit);

/* The most that a unit of this size can take on disk. */
int64_t eviction_unit_charge(const struct batch *batch, int64_t bytes);

/* Flushes the pending writes of a data file, and deletes it. */
void eviction_unit_remove_file(struct batch *batch, int64_t file);
