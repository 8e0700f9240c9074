#include "cifscache/lock_ranges.h"

GArray *lock_ranges_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct lock_range));
}

/* The index of the first range that ends behind `offset`. */
static unsigned find(const GArray *ranges, uint64_t offset)
{
    unsigned low = 0;

    for (unsigned high = ranges->len; low < high;) {
        unsigned middle = (low + high) / 2;

        if (lock_range_at(ranges, middle)->end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

enum lock_type lock_ranges_type_at(const GArray *ranges, uint64_t offset, uint64_t *end)
{
    unsigned index = find(ranges, offset);

    if (index == ranges->len)
        return LOCK_TYPE_NONE;

    const struct lock_range *range = lock_range_at(ranges, index);
    *end = MIN(*end, range->start > offset ? range->start : range->end);
    return range->start > offset ? LOCK_TYPE_NONE : range->type;
}

static void append(GArray *ranges, struct lock_range range)
{
    struct lock_range *last = ranges->len ? lock_range_at(ranges, ranges->len - 1) : NULL;

    if (last && last->end == range.start && last->type == range.type)
        last->end = range.end;
    else if (range.type != LOCK_TYPE_NONE)
        g_array_append_val(ranges, range);
}

/* Clears the bytes of `cleared`, and then raises them all to `other`. */
static void combine(GArray *ranges, struct lock_range cleared, const GArray *other)
{
    g_autoptr(GArray) old = g_array_copy(ranges);

    g_array_set_size(ranges, 0);
    for (uint64_t start = 0, end; start < UINT64_MAX; start = end) {
        bool is_cleared = start >= cleared.start && start < cleared.end;

        end = is_cleared ? cleared.end : start < cleared.start ? cleared.start : UINT64_MAX;

        enum lock_type kept = is_cleared ? LOCK_TYPE_NONE : lock_ranges_type_at(old, start, &end);
        enum lock_type added = lock_ranges_type_at(other, start, &end);
        append(ranges, (struct lock_range){start, end, MAX(kept, added)});
    }
}

void lock_ranges_set(GArray *ranges, struct lock_range range)
{
    g_autoptr(GArray) one = lock_ranges_new();

    if (range.start >= range.end)
        return;
    append(one, range);
    combine(ranges, range, one);
}

void lock_ranges_raise(GArray *ranges, const GArray *other)
{
    combine(ranges, (struct lock_range){0}, other);
}

bool lock_ranges_cover(const GArray *ranges, struct lock_range range)
{
    for (uint64_t start = range.start, end; start < range.end; start = end) {
        end = range.end;
        if (lock_ranges_type_at(ranges, start, &end) < range.type)
            return false;
    }
    return true;
}

bool lock_ranges_cover_all(const GArray *ranges, const GArray *other)
{
    for (unsigned i = 0; i < other->len; i++) {
        if (!lock_ranges_cover(ranges, *lock_range_at(other, i)))
            return false;
    }
    return true;
}

const struct lock_range *lock_ranges_conflict(const GArray *ranges, struct lock_range range)
{
    for (unsigned i = find(ranges, range.start);
         i < ranges->len && lock_range_at(ranges, i)->start < range.end; i++) {
        if (MAX(lock_range_at(ranges, i)->type, range.type) == LOCK_TYPE_EXCLUSIVE)
            return lock_range_at(ranges, i);
    }
    return NULL;
}
