#include "extents.h"

#include <string.h>

static void extent_free(void *pointer)
{
    buffer_unref(((struct extent *)pointer)->buffer);
    g_free(pointer);
}

/* The part of an extent that lies within a range which it overlaps. */
static struct extent clip(const struct extent *extent, uint64_t start, uint64_t end)
{
    struct extent part = *extent;

    part.offset = MAX(start, extent->offset);
    part.length = MIN(end, extent_end(extent)) - part.offset;
    part.position += part.offset - extent->offset;
    return part;
}

struct extents *extents_new(struct fs *fs)
{
    struct extents *extents = g_new0(struct extents, 1);

    extents->fs = fs;
    extents->references = 1;
    extents->tree = g_tree_new_full(compare_numbers, NULL, NULL, extent_free);
    extents->floor = NO_FLOOR;
    extents->append_from = NO_APPEND;
    return extents;
}

struct extents *extents_ref(struct extents *extents)
{
    extents->references++;
    return extents;
}

void extents_unref(struct extents *extents)
{
    if (!extents || --extents->references)
        return;
    if (extents->change_id)
        journal_release(extents->fs->journal, extents->change_id);
    g_tree_unref(extents->tree);
    if (extents->zeroed)
        g_array_unref(extents->zeroed);
    g_free(extents);
}

const struct extent *extents_find_after(const struct extents *extents, uint64_t offset)
{
    GTreeNode *next = g_tree_upper_bound(extents->tree, &offset);
    GTreeNode *previous = next ? g_tree_node_previous(next) : g_tree_node_last(extents->tree);

    if (previous && extent_end(g_tree_node_value(previous)) > offset)
        return g_tree_node_value(previous);
    return next ? g_tree_node_value(next) : NULL;
}

static void insert(struct extents *extents, const struct extent *extent)
{
    struct extent *copy = g_memdup2(extent, sizeof(*extent));

    if (copy->buffer)
        buffer_ref(copy->buffer);
    g_tree_insert(extents->tree, &copy->offset, copy);
}

void extents_erase(struct extents *extents, uint64_t start, uint64_t end)
{
    struct extent *extent;

    ranges_remove(&extents->zeroed, start, end);

    while ((extent = (struct extent *)extents_find_after(extents, start)) && extent->offset < end) {
        if (extent_end(extent) > end) {
            struct extent tail = clip(extent, end, UINT64_MAX);

            insert(extents, &tail);
        }
        if (extent->offset < start)
            extent->length = start - extent->offset;
        else
            g_tree_remove(extents->tree, &extent->offset);
    }
}

void extents_write(struct extents *extents, const struct extent *extent)
{
    if (!extent->length)
        return;
    extents_erase(extents, extent->offset, extent_end(extent));
    extents->end = MAX(extents->end, extent_end(extent));
    extents->bytes += extent->length;

    /* Ranges alone are joined, so that remembering a huge write takes no memory. */
    struct extent *before =
        extent->offset ? (struct extent *)extents_find_after(extents, extent->offset - 1) : NULL;
    if (before && extent_end(before) == extent->offset && before->source == SOURCE_CACHE &&
        extent->source == SOURCE_CACHE)
        before->length += extent->length;
    else
        insert(extents, extent);
}

void extents_truncate(struct extents *extents, uint64_t size)
{
    extents_erase(extents, size, UINT64_MAX);
    extents->floor = MIN(extents->floor, size);
    extents->end = size;
}

void extents_zero(struct extents *extents, uint64_t start, uint64_t end)
{
    extents_erase(extents, start, end);
    ranges_add(&extents->zeroed, start, MIN(end, extents->floor));
    extents->is_punched = true;
}

void extents_extend(struct extents *extents, uint64_t size)
{
    extents->end = MAX(extents->end, size);
    extents->extends = true;
}

bool extents_changes_data(const struct extents *extents)
{
    return extents->floor != NO_FLOOR || g_tree_nnodes(extents->tree) || extents->zeroed ||
           extents->extends;
}

uint64_t extents_size(const struct extents *extents, uint64_t base_size)
{
    return extents->floor == NO_FLOOR ? MAX(base_size, extents->end) : extents->end;
}

uint64_t extents_run_end(const struct extents *extents, uint64_t start, uint64_t limit)
{
    const struct extent *extent;

    while (start < limit && (extent = extents_find_after(extents, start)) &&
           extent->offset <= start)
        start = extent_end(extent);
    return MIN(start, limit);
}

bool extents_covers(const struct extents *extents, uint64_t start, uint64_t end)
{
    for (uint64_t reached = UINT64_MAX; start < end && start != reached;) {
        reached = start;
        start = ranges_run_end(extents->zeroed, extents_run_end(extents, start, end));
    }
    return start >= end;
}

static uint64_t next_start(const GArray *ranges, uint64_t offset)
{
    const struct byte_range *range = ranges_find_after(ranges, offset);

    return range ? MAX(range->start, offset) : UINT64_MAX;
}

bool extents_find_hole(const struct extents *extents, const struct node *node, uint64_t offset,
                       struct byte_range *hole)
{
    const GArray *zeroed = extents ? extents->zeroed : NULL;
    uint64_t size = extents ? extents_size(extents, node->attr.size) : node->attr.size;
    uint64_t kept = MIN(node->attr.size, extents ? extents->floor : NO_FLOOR);

    for (offset = block_floor(offset); offset < size;) {
        uint64_t start = MIN(MAX(kept, offset),
                             MIN(next_start(node->holes, offset), next_start(zeroed, offset)));
        const struct extent *data = extents ? extents_find_after(extents, start) : NULL;
        uint64_t end = start;

        if (data && data->offset <= start) {
            offset = extents_run_end(extents, start, size);
            continue;
        }
        for (uint64_t reached = UINT64_MAX; end < kept && end != reached;) {
            reached = end;
            end = ranges_run_end(zeroed, ranges_run_end(node->holes, end));
        }
        offset = MIN(end < kept ? end : size, data ? data->offset : size);
        *hole = (struct byte_range){start, offset};
        if (hole_align(hole, size))
            return true;
    }
    return false;
}

uint64_t extents_unallocated(const struct extents *extents, const struct attr *base)
{
    uint64_t size = extents_size(extents, base->size);
    uint64_t allocated = MIN(base->size - MIN(base->size, base->unallocated), extents->floor);

    FOR_EACH_RANGE(hole, extents->zeroed, 0, size)
        allocated -= MIN(allocated, hole->end - hole->start);
    return extents->extends ? 0 : size - MIN(size, allocated + extents->bytes);
}

void extents_copy_range(struct extents *extents, const struct extents *top, uint64_t start,
                        uint64_t end)
{
    if (start >= end)
        return;
    FOR_EACH_RANGE(hole, top->zeroed, start, end)
        extents_zero(extents, MAX(start, hole->start), MIN(end, hole->end));
    FOR_EACH_EXTENT(extent, top, start, end) {
        struct extent part = clip(extent, start, end);

        extents_write(extents, &part);
    }
}

void extents_absorb(struct extents *extents, const struct extents *top, uint64_t start,
                    uint64_t end)
{
    if (top->floor != NO_FLOOR)
        extents_truncate(extents, top->floor);
    extents_copy_range(extents, top, start, end);
    extents->end = MAX(extents->end, top->end);
    extents->extends |= top->extends;
}

void extents_erase_owned(struct extents *extents, const struct extents *owner)
{
    FOR_EACH_EXTENT(written, owner, 0, UINT64_MAX) {
        const struct extent *extent;

        for (uint64_t offset = written->offset; (extent = extents_find_after(extents, offset)) &&
                                                extent->offset < extent_end(written);) {
            offset = extent_end(extent);
            if (extent->owner == owner)
                g_tree_remove(extents->tree, &extent->offset);
        }
    }
}

void extents_rebase(struct extents *extents, uint64_t base_size)
{
    if (!extents_appends(extents))
        return;

    g_autoptr(Extents) tail = extents_new(extents->fs);
    uint64_t from = extents->append_from;

    extents_copy_range(tail, extents, from, UINT64_MAX);
    extents_erase(extents, from, UINT64_MAX);

    GTreeNode *last = g_tree_node_last(extents->tree);
    extents->append_from = MAX(base_size, last ? extent_end(g_tree_node_value(last)) : 0);
    extents->end = extents->append_from + (extents->end - from);
    FOR_EACH_EXTENT(extent, tail, 0, UINT64_MAX) {
        struct extent moved = *extent;

        moved.offset = extents->append_from + (extent->offset - from);
        insert(extents, &moved);
    }
}

int extents_read(const struct extents *extents, struct node *node, uint64_t start, uint64_t end,
                 uint8_t *bytes)
{
    struct fs *fs = extents->fs;
    int error = 0;

    fs_unlock(fs);
    FOR_EACH_RANGE(hole, extents->zeroed, start, end) {
        uint64_t from = MAX(start, hole->start);

        memset(bytes + (from - start), 0, MIN(end, hole->end) - from);
    }
    FOR_EACH_EXTENT(extent, extents, start, end) {
        struct extent part = clip(extent, start, end);
        uint8_t *place = bytes + (part.offset - start);

        if (part.source == SOURCE_MEMORY) {
            memcpy(place, part.buffer->bytes + part.position, part.length);
        } else if (part.source == SOURCE_JOURNAL) {
            error = journal_read(fs->journal, part.position, part.length, place);
        } else {
            LOCKED(fs);
            error = read_cached(fs, node, part.offset, extent_end(&part), place) ? 0 : -ENODATA;
        }
        if (error)
            break;
    }
    fs_lock(fs);
    return error;
}
