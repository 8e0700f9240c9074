/*
 * Merges a batch that the server has accepted into the cache, so that reading back costs nothing.
 *
 * A large content is edited in place: blocks that the batch touches are stored again, or dropped if
 * the rest of them is not cached. Until the cache has caught up, readers get the new blocks from
 * buffers, or from the batch, which stays on top until the end.
 */
#include <string.h>

#include "private.h"

/* Each costs a whole block, however small it is. */
#define KEPT_RANGES_MAX 64

struct new_blocks {
    uint64_t offset;
    struct buffer *data;
    ticket_t ticket;
};

struct commit {
    struct fs *fs;
    struct node *node;
    const struct extents *batch;
    uint64_t size;  /* the new one */
    uint64_t limit; /* of the old version's bytes */
    uint64_t content;
    uint64_t former; /* the content whose holes it has taken over */
    GArray *holes;   /* the new ones */
    bool in_place;
    ticket_t ticket;
    GArray *kept;   /* of struct new_blocks; NULL if the cache is waited for instead */
    bool must_wait; /* something was dropped, and no buffer can hide it */
    bool failed;
};

static void drop(struct commit *commit, uint64_t offset, uint64_t length)
{
    if (!commit->in_place)
        return;
    commit->ticket = cache_drop_range(commit->fs->cache, commit->content, offset, length);
    commit->must_wait = true;
}

static void put(struct commit *commit, uint64_t offset, struct buffer *data)
{
    struct fs *fs = commit->fs;
    ticket_t ticket;
    usec_t deadline = clock_now() + fs->config->timeout / 4;
    OWN_CALL(call);

    while (!(ticket = cache_put(fs->cache, commit->content, commit->size, offset, data))) {
        if (!cache_is_behind(fs->cache) || clock_now() > deadline ||
            sleep_until(fs, &call, commit, clock_now() + 5 * MILLISECOND)) {
            commit->failed = true;
            return;
        }
    }
    commit->ticket = ticket;
    if (commit->kept) {
        struct new_blocks blocks = {offset, buffer_ref(data), ticket};

        g_array_append_val(commit->kept, blocks);
    }
}

static bool needs_old_bytes(const struct commit *commit, uint64_t start, uint64_t end)
{
    return start < commit->limit && !extents_covers(commit->batch, start, MIN(end, commit->limit));
}

static void store_range(struct commit *commit, uint64_t start, uint64_t end)
{
    g_autoptr(Buffer) data = buffer_new(end - start);

    if (data && !extents_covers(commit->batch, start, end))
        memset(data->bytes, 0, data->length);
    if (data &&
        (!needs_old_bytes(commit, start, end) ||
         read_cached(commit->fs, commit->node, start, MIN(end, commit->limit), data->bytes)) &&
        !extents_read(commit->batch, commit->node, start, end, data->bytes))
        put(commit, start, data);
    else
        drop(commit, start, end - start);
}

/* The first block from `offset` on that has to be stored again. */
static uint64_t next_touched(const struct commit *commit, uint64_t offset)
{
    const struct extent *extent = extents_find_after(commit->batch, offset);
    uint64_t next = extent ? block_floor(MAX(offset, extent->offset)) : UINT64_MAX;
    uint64_t old_size = commit->node->attr.size;
    uint64_t edge = block_floor(commit->limit);

    /* A small file that has grown large moves all of its bytes to the new content. */
    if (!commit->in_place && old_size <= SMALL_FILE_MAX && offset < commit->limit)
        return offset;
    if (edge >= offset && edge < commit->limit &&
        (commit->size != old_size || commit->limit != old_size))
        return MIN(next, edge);
    return next;
}

/* The block at an end of a new hole keeps some of its bytes. */
static void store_edge(struct commit *commit, uint64_t edge)
{
    uint64_t start = block_floor(edge);
    uint64_t end = MIN(start + BLOCK_BYTES, commit->size);

    if (start < edge && edge < end && !commit->failed &&
        ranges_run_end(commit->holes, start) == start && next_touched(commit, start) != start)
        store_range(commit, start, end);
}

static void store_holes(struct commit *commit)
{
    uint64_t stored = UINT64_MAX;

    FOR_EACH_RANGE(zeroed, commit->batch->zeroed, 0, commit->size) {
        const uint64_t edges[] = {zeroed->start, zeroed->end};

        for (size_t i = 0; i < G_N_ELEMENTS(edges); i++) {
            if (block_floor(edges[i]) != stored || !(edges[i] % BLOCK_BYTES))
                store_edge(commit, edges[i]);
            stored = edges[i] % BLOCK_BYTES ? block_floor(edges[i]) : stored;
        }
        FOR_EACH_RANGE(hole, commit->holes, zeroed->start, zeroed->end) {
            uint64_t start = MAX(hole->start, block_floor(zeroed->start));

            drop(commit, start, MIN(hole->end, block_ceiling(zeroed->end)) - start);
        }
    }
}

static void store_touched_blocks(struct commit *commit)
{
    uint64_t size = commit->size;

    if (commit->limit < commit->node->attr.size)
        drop(commit, block_ceiling(commit->limit), UINT64_MAX);
    for (uint64_t start = next_touched(commit, 0), end; start < size && !commit->failed;
         start = end < size ? next_touched(commit, end) : size) {
        end = MIN(start + BLOCK_BYTES, size);

        uint64_t covered = extents_run_end(commit->batch, start, MIN(start + REMOTE_IO_MAX, size));
        end = MAX(end, covered == size ? size : block_floor(covered));
        if (ranges_run_end(commit->holes, start) == start)
            store_range(commit, start, end);
    }
    store_holes(commit);
}

static void install(struct commit *commit)
{
    struct fs *fs = commit->fs;
    struct node *node = commit->node;
    bool usable = commit->content && !commit->failed && !node->gone &&
                  (commit->in_place ? node->content == commit->content
                                    : node->content == commit->former || !commit->limit);

    bool is_mapped = !commit->limit || node->marks & MARK_MAPPED;

    read_buffers_detach(node);
    if (!usable && commit->content)
        cache_drop(fs->cache, commit->content);
    node_replace_content(fs, node, usable ? commit->content : 0, usable ? commit->ticket : 0);
    /* With no old byte left, no doubt about one is left either. */
    node_unmark(node, MARK_MAPPED | (commit->limit ? 0 : MARK_RACY));
    node_mark(node, usable && is_mapped ? MARK_MAPPED : 0);
    node_set_holes(node, g_steal_pointer(&commit->holes));
    if (!usable)
        node_set_holes(node, NULL);
    version_learn_size(node, commit->size, extents_unallocated(commit->batch, &node->attr));
    for (unsigned i = 0; commit->kept && i < commit->kept->len; i++) {
        struct new_blocks *blocks = &g_array_index(commit->kept, struct new_blocks, i);

        if (usable)
            read_add_stored(fs, node, blocks->offset, blocks->data, blocks->ticket);
        else
            buffer_unref(blocks->data);
    }
}

static void merge_into_cache(struct fs *fs, struct node *node, const struct extents *batch)
{
    /* Many uploads run at once, so theirs must not stay in memory. */
    uint64_t keep_max = batch->change_id ? REMOTE_IO_MAX : UINT64_MAX;
    bool scattered = (batch->zeroed && batch->zeroed->len > KEPT_RANGES_MAX) ||
                     (g_tree_nnodes(batch->tree) > KEPT_RANGES_MAX &&
                      !extents_covers(batch, extents_find_after(batch, 0)->offset, batch->end));
    g_autoptr(GArray) kept = batch->bytes <= keep_max && !scattered
                                 ? g_array_new(FALSE, FALSE, sizeof(struct new_blocks))
                                 : NULL;
    struct commit commit = {
        .fs = fs,
        .node = node,
        .batch = batch,
        .size = extents_size(batch, node->attr.size),
        .limit = MIN(node->attr.size, batch->floor),
        .kept = kept,
        .former = node->content,
    };

    commit.in_place = node->content && commit.limit && node->attr.size > SMALL_FILE_MAX &&
                      commit.size > SMALL_FILE_MAX;
    for (struct byte_range hole = {0};
         hole.end < commit.size && extents_find_hole(batch, node, hole.end, &hole);)
        ranges_add(&commit.holes, hole.start, hole.end);
    if (commit.size && !node->gone && node_is_cacheable(fs, node)) {
        commit.content = commit.in_place ? node->content : cache_new_number(fs->cache);
        /* The buffers of the last commit are about to go. */
        commit.failed = commit.in_place && wait_for_cache(fs, node->data_ticket);
        if (commit.size <= SMALL_FILE_MAX)
            store_range(&commit, 0, commit.size);
        else
            store_touched_blocks(&commit);
        if (!commit.failed && (!kept || commit.must_wait))
            commit.failed = wait_for_cache(fs, commit.ticket);
    }
    install(&commit);
}

void commit_batch(struct fs *fs, struct node *node)
{
    struct extents *batch = g_queue_peek_head(&upload_of(node)->batches);

    if (extents_changes_data(batch))
        merge_into_cache(fs, node, batch);
    upload_remove_batch(node, batch, true);
}

void discard_batches(struct fs *fs, struct node *node)
{
    while (upload_of(node)->batches.length)
        upload_remove_batch(node, g_queue_peek_head(&upload_of(node)->batches), false);
    version_set_in_flux(node, false);
    upload_of(node)->state = UPLOAD_CLOSED;
    sent_forget(&upload_of(node)->sent);
    version_note_own_change(node);
    node_drop_data(fs, node);
    node_doubt(fs, node);
    node_save(fs, node);
}
