#include "sent.h"

#define IN_MEMORY_MAX (UINT64_C(4) << 20)

void sent_prepare(struct fs *fs, struct sent *sent, const struct attr *origin)
{
    if (sent->carriers)
        return;
    sent->epoch = remote_epoch(fs->remote);
    sent->origin = *origin;
    sent->began_at = clock_now();
    sent->version = *origin;
    sent->largest = origin->size;
}

static void add_carrier(struct sent *sent, uint64_t connection)
{
    if (!sent->carriers)
        sent->carriers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (unsigned i = 0; i < sent->carriers->len; i++) {
        if (g_array_index(sent->carriers, uint64_t, i) == connection)
            return;
    }
    g_array_append_val(sent->carriers, connection);
}

void sent_note_carrier(struct sent *sent, uint64_t connection)
{
    add_carrier(sent, connection);
    sent->closed = false;
}

uint64_t sent_last_carrier(const struct sent *sent)
{
    return sent->carriers ? g_array_index(sent->carriers, uint64_t, sent->carriers->len - 1) : 0;
}

bool sent_is_in_doubt(struct fs *fs, const struct sent *sent)
{
    if (!sent->carriers || sent->epoch == remote_epoch(fs->remote))
        return false;
    for (unsigned i = 0; i < sent->carriers->len; i++) {
        if (!remote_connection_survived(fs->remote, g_array_index(sent->carriers, uint64_t, i)))
            return true;
    }
    return false;
}

void sent_renew(struct sent *sent, uint64_t epoch, uint64_t connection)
{
    g_clear_pointer(&sent->carriers, g_array_unref);
    add_carrier(sent, connection);
    sent->epoch = epoch;
}

static bool needs_cache(const struct sent *sent)
{
    return sent->memory > IN_MEMORY_MAX;
}

bool sent_is_readable(const struct sent *sent, const struct node *node)
{
    return !needs_cache(sent) || (!sent->cache_lost && sent->content == node->content);
}

static void add_extent(struct sent *sent, const struct extent *extent)
{
    const struct extent *earlier = extents_find_after(sent->edits, extent->offset);
    struct extent copy = *extent;

    if (earlier && earlier->offset < extent_end(extent))
        sent->overwritten = MAX(sent->overwritten, extent_end(extent));
    sent->memory += extent->buffer ? extent->buffer->length : IN_MEMORY_MAX + 1;
    if (needs_cache(sent))
        copy = (struct extent){extent->offset, extent->length, .source = SOURCE_CACHE};
    extents_write(sent->edits, &copy);
}

static void note_erasure(struct sent *sent, uint64_t start, uint64_t end)
{
    FOR_EACH_EXTENT(extent, sent->edits, start, end)
        ranges_add(&sent->erased, MAX(start, extent->offset), MIN(end, extent_end(extent)));
}

void sent_add(struct sent *sent, const struct node *node, const struct extents *batch)
{
    if (!extents_changes_data(batch))
        return;
    if (!sent->edits)
        sent->edits = extents_new(batch->fs);
    sent->cache_lost = !sent_is_readable(sent, node);
    if (extents_find_after(sent->edits, batch->floor))
        sent->overwritten = MAX(sent->overwritten, sent->edits->end);
    note_erasure(sent, batch->floor, UINT64_MAX);
    extents_absorb(sent->edits, batch, 0, 0);
    FOR_EACH_RANGE(hole, batch->zeroed, 0, UINT64_MAX) {
        note_erasure(sent, hole->start, hole->end);
        extents_zero(sent->edits, hole->start, hole->end);
        sent->overwritten = MAX(sent->overwritten, hole->end);
    }
    FOR_EACH_EXTENT(extent, batch, 0, UINT64_MAX)
        add_extent(sent, extent);
    sent->set_mtime = false;
}

void sent_note_commit(struct sent *sent, const struct node *node, bool closed, bool set_mtime)
{
    /* A job that sent nothing leaves everything as it was. */
    if (sent->closed)
        return;
    sent->content = node->content;
    sent->cache_lost |= needs_cache(sent) && !node->content;
    sent->largest = MAX(sent->largest, node->attr.size);
    sent->version = node->attr;
    sent->closed = closed;
    sent->closed_on = set_mtime ? clock_date() : node->attr.mtime;
    sent->began_on = sent->closed_on - (clock_now() - sent->began_at) * (TICKS_PER_SECOND / SECOND);
    sent->released |= closed;
    sent->set_mtime |= closed && set_mtime;
}

bool sent_take_blindness(struct sent *sent, bool vouched)
{
    bool drops = sent->blind && (vouched || !needs_cache(sent));

    sent->blind &= !drops;
    return drops;
}

void sent_note_foreign_version(struct sent *sent, const struct attr *version)
{
    /* After an append of theirs our bytes are still there, and a loss can still be noticed. */
    if (!sent->edits || version->size <= sent->version.size) {
        sent_forget(sent);
        return;
    }
    sent->shared = true;
    sent->version = *version;
}

void sent_forget(struct sent *sent)
{
    if (sent->carriers)
        g_array_unref(sent->carriers);
    g_clear_pointer(&sent->erased, g_array_unref);
    extents_unref(sent->edits);
    *sent = (struct sent){0};
}
