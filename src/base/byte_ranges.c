#include "cifscache/byte_ranges.h"

static struct byte_range *range_at(const GArray *ranges, unsigned index)
{
    return &g_array_index(ranges, struct byte_range, index);
}

static unsigned index_after(const GArray *ranges, uint64_t offset)
{
    unsigned low = 0;

    for (unsigned high = ranges->len; low < high;) {
        unsigned middle = low + (high - low) / 2;

        if (range_at(ranges, middle)->end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct byte_range *ranges_find_after(const GArray *ranges, uint64_t offset)
{
    unsigned index = ranges ? index_after(ranges, offset) : 0;

    return ranges && index < ranges->len ? range_at(ranges, index) : NULL;
}

uint64_t ranges_run_end(const GArray *ranges, uint64_t offset)
{
    const struct byte_range *range = ranges_find_after(ranges, offset);

    return range && range->start <= offset ? range->end : offset;
}

void ranges_add(GArray **ranges, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    if (!*ranges)
        *ranges = g_array_new(false, false, sizeof(struct byte_range));

    unsigned first = start ? index_after(*ranges, start - 1) : 0;
    unsigned last = first;
    for (; last < (*ranges)->len && range_at(*ranges, last)->start <= end; last++) {
        start = MIN(start, range_at(*ranges, last)->start);
        end = MAX(end, range_at(*ranges, last)->end);
    }
    if (last > first)
        g_array_remove_range(*ranges, first, last - first);
    g_array_insert_vals(*ranges, first, &(struct byte_range){start, end}, 1);
}

void ranges_remove(GArray **ranges, uint64_t start, uint64_t end)
{
    if (!*ranges || start >= end)
        return;

    unsigned first = index_after(*ranges, start);
    unsigned last = first;
    while (last < (*ranges)->len && range_at(*ranges, last)->start < end)
        last++;
    if (last == first)
        return;

    const struct byte_range whole = {range_at(*ranges, first)->start,
                                     range_at(*ranges, last - 1)->end};
    g_array_remove_range(*ranges, first, last - first);
    ranges_add(ranges, whole.start, start);
    ranges_add(ranges, end, whole.end);
    if (!(*ranges)->len)
        g_clear_pointer(ranges, g_array_unref);
}
