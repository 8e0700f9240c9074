#include "draft.h"

#include <string.h>

#include "read.h"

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

struct draft *draft_new(struct fs *fs)
{
    struct draft *draft = g_new0(struct draft, 1);

    draft->fs = fs;
    draft->references = 1;
    draft->extents = g_tree_new_full(compare_numbers, NULL, NULL, extent_free);
    draft->floor = NO_FLOOR;
    draft->append_from = NO_APPEND;
    return draft;
}

struct draft *draft_ref(struct draft *draft)
{
    draft->references++;
    return draft;
}

void draft_unref(struct draft *draft)
{
    if (!draft || --draft->references)
        return;
    if (draft->change_id)
        journal_release(draft->fs->journal, draft->change_id);
    g_tree_unref(draft->extents);
    g_free(draft);
}

const struct extent *draft_extent_after(const struct draft *draft, uint64_t offset)
{
    GTreeNode *next = g_tree_upper_bound(draft->extents, &offset);
    GTreeNode *previous = next ? g_tree_node_previous(next) : g_tree_node_last(draft->extents);

    if (previous && extent_end(g_tree_node_value(previous)) > offset)
        return g_tree_node_value(previous);
    return next ? g_tree_node_value(next) : NULL;
}

static void insert(struct draft *draft, const struct extent *extent)
{
    struct extent *copy = g_memdup2(extent, sizeof(*extent));

    if (copy->buffer)
        buffer_ref(copy->buffer);
    g_tree_insert(draft->extents, &copy->offset, copy);
}

void draft_erase(struct draft *draft, uint64_t start, uint64_t end)
{
    struct extent *extent;

    while ((extent = (struct extent *)draft_extent_after(draft, start)) && extent->offset < end) {
        if (extent_end(extent) > end) {
            struct extent tail = clip(extent, end, UINT64_MAX);

            insert(draft, &tail);
        }
        if (extent->offset < start)
            extent->length = start - extent->offset;
        else
            g_tree_remove(draft->extents, &extent->offset);
    }
}

void draft_write(struct draft *draft, const struct extent *extent)
{
    if (!extent->length)
        return;
    draft_erase(draft, extent->offset, extent_end(extent));
    draft->end = MAX(draft->end, extent_end(extent));
    draft->bytes += extent->length;

    /* Ranges alone are joined, so that remembering a huge write takes no memory. */
    struct extent *before =
        extent->offset ? (struct extent *)draft_extent_after(draft, extent->offset - 1) : NULL;
    if (before && extent_end(before) == extent->offset && before->source == SOURCE_CACHE &&
        extent->source == SOURCE_CACHE)
        before->length += extent->length;
    else
        insert(draft, extent);
}

void draft_truncate(struct draft *draft, uint64_t size)
{
    draft_erase(draft, size, UINT64_MAX);
    draft->floor = MIN(draft->floor, size);
    draft->end = size;
}

bool draft_changes_data(const struct draft *draft)
{
    return draft->floor != NO_FLOOR || g_tree_nnodes(draft->extents);
}

uint64_t draft_size(const struct draft *draft, uint64_t base_size)
{
    return draft->floor == NO_FLOOR ? MAX(base_size, draft->end) : draft->end;
}

uint64_t draft_run_end(const struct draft *draft, uint64_t start, uint64_t limit)
{
    const struct extent *extent;

    while (start < limit && (extent = draft_extent_after(draft, start)) && extent->offset <= start)
        start = extent_end(extent);
    return MIN(start, limit);
}

bool draft_covers(const struct draft *draft, uint64_t start, uint64_t end)
{
    return draft_run_end(draft, start, end) == end;
}

void draft_copy_range(struct draft *draft, const struct draft *top, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    FOR_EACH_EXTENT(extent, top, start, end)
    {
        struct extent part = clip(extent, start, end);

        draft_write(draft, &part);
    }
}

void draft_absorb(struct draft *draft, const struct draft *top, uint64_t start, uint64_t end)
{
    if (top->floor != NO_FLOOR)
        draft_truncate(draft, top->floor);
    draft_copy_range(draft, top, start, end);
    draft->end = MAX(draft->end, top->end);
}

void draft_erase_owned(struct draft *draft, const struct draft *owner)
{
    FOR_EACH_EXTENT(written, owner, 0, UINT64_MAX)
    {
        const struct extent *extent;

        for (uint64_t offset = written->offset; (extent = draft_extent_after(draft, offset)) &&
                                                extent->offset < extent_end(written);) {
            offset = extent_end(extent);
            if (extent->owner == owner)
                g_tree_remove(draft->extents, &extent->offset);
        }
    }
}

void draft_rebase(struct draft *draft, uint64_t base_size)
{
    if (!draft_appends(draft))
        return;

    g_autoptr(Draft) tail = draft_new(draft->fs);
    uint64_t from = draft->append_from;

    draft_copy_range(tail, draft, from, UINT64_MAX);
    draft_erase(draft, from, UINT64_MAX);

    GTreeNode *last = g_tree_node_last(draft->extents);
    draft->append_from = MAX(base_size, last ? extent_end(g_tree_node_value(last)) : 0);
    draft->end = draft->append_from + (draft->end - from);
    FOR_EACH_EXTENT(extent, tail, 0, UINT64_MAX)
    {
        struct extent moved = *extent;

        moved.offset = draft->append_from + (extent->offset - from);
        insert(draft, &moved);
    }
}

int draft_read(const struct draft *draft, struct node *node, uint64_t start, uint64_t end,
               uint8_t *bytes)
{
    struct fs *fs = draft->fs;
    int error = 0;

    fs_unlock(fs);
    FOR_EACH_EXTENT(extent, draft, start, end)
    {
        struct extent part = clip(extent, start, end);
        uint8_t *place = bytes + (part.offset - start);

        if (part.source == SOURCE_MEMORY) {
            memcpy(place, part.buffer->bytes + part.position, part.length);
        } else if (part.source == SOURCE_JOURNAL) {
            error = journal_read(fs->journal, part.position, part.length, place);
        } else {
            LOCKED(fs);
            error = read_cached(fs, node, part.offset, extent_end(&part), place) ? 0 : -EIO;
        }
        if (error)
            break;
    }
    fs_lock(fs);
    return error;
}
