/* A set of bytes: a GArray of ranges in rising order, none of which touch. NULL is the empty set.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct byte_range {
    uint64_t start;
    uint64_t end; /* just behind it */
};

void ranges_add(GArray **ranges, uint64_t start, uint64_t end);
void ranges_remove(GArray **ranges, uint64_t start, uint64_t end);
/* The first range that ends after `offset`, or NULL. */
const struct byte_range *ranges_find_after(const GArray *ranges, uint64_t offset);
/* How far from `offset` the set reaches without a gap: `offset` itself if it lacks that byte. */
uint64_t ranges_run_end(const GArray *ranges, uint64_t offset);

#define FOR_EACH_RANGE(each, ranges, from, to)                                                     \
    for (const struct byte_range *(each) = ranges_find_after(ranges, from);                        \
         (each) && (each)->start < (to); (each) = ranges_find_after(ranges, (each)->end))
