/*
 * A unit is what eviction takes at a time: a chunk of a large content, or a pack of small ones. All
 * changes to units pass through here, which keeps the totals in struct meta right.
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
    enum line line;
    int64_t bytes; /* a pack's length; or a chunk's blocks, each rounded up to the grain */
    int64_t live;
};

struct unit {
    int64_t file;
    int64_t number; /* of the chunk; 0 for a pack */
    int64_t turn;
    int64_t hits;
    struct usage usage;
    struct usage counted; /* as the totals have it */
    struct block blocks[CHUNK_BLOCKS_MAX];
};

static inline bool unit_is_pack(const struct unit *unit)
{
    return unit->file < 0;
}

/* These give false if there is no such unit. */
bool unit_find(struct index *index, int64_t file, int64_t number, struct unit *unit);
bool unit_find_from(struct index *index, int64_t file, int64_t first, int64_t last,
                    struct unit *unit);
bool unit_find_oldest(struct index *index, enum line line, struct unit *unit);
bool unit_find_emptiest_pack(struct index *index, struct unit *unit);

/* An empty unit at the end of a line, not yet saved. */
void unit_init(struct batch *batch, int64_t file, int64_t number, enum line line,
               struct unit *unit);
void unit_save(struct batch *batch, struct unit *unit);
void unit_requeue(struct batch *batch, struct unit *unit, enum line line);

/* Only its row: the data must be gone. */
void unit_delete(struct batch *batch, struct unit *unit);

/* The most that a unit of this size can take on disk. */
int64_t unit_charge(const struct batch *batch, int64_t bytes);

/* Deletes a file, whose pending writes it first settles. */
void unit_remove_file(struct batch *batch, int64_t file);
