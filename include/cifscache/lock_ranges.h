/* The locked bytes of one file: a GArray of ranges in rising order, none of which overlap. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The weakest first. */
enum lock_type {
    LOCK_TYPE_NONE,
    LOCK_TYPE_SHARED,
    LOCK_TYPE_EXCLUSIVE,
};

struct lock_range {
    uint64_t start;
    uint64_t end; /* just behind it */
    enum lock_type type;
};

GArray *lock_ranges_new(void);

static inline struct lock_range *lock_range_at(const GArray *ranges, unsigned index)
{
    return &g_array_index(ranges, struct lock_range, index);
}

/* The type of the byte at `offset`. Lowers `*end` to where that may change. */
enum lock_type lock_ranges_type_at(const GArray *ranges, uint64_t offset, uint64_t *end);

/* Gives those bytes that type, as fcntl() does. Neighbours of one type become one range. */
void lock_ranges_set(GArray *ranges, struct lock_range range);

/* Gives each byte the stronger of its two types. */
void lock_ranges_raise(GArray *ranges, const GArray *other);

/* Whether every byte of `range` has its type, or a stronger one. */
bool lock_ranges_cover(const GArray *ranges, struct lock_range range);
bool lock_ranges_cover_all(const GArray *ranges, const GArray *other);

/* The first range that keeps another owner from taking `range`, or NULL. */
const struct lock_range *lock_ranges_conflict(const GArray *ranges, struct lock_range range);
