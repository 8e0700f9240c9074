/*
 * Merges a draft that the server has accepted into the cache, so that reading back costs nothing.
 *
 * A large content is edited in place: blocks that the draft touches are stored again, or dropped if
 * the rest of them is not cached. Until the store has caught up, readers get the new blocks from
 * pieces, or from the draft, which stays on top until the end.
 */
#include <string.h>

#include "pin.h"
#include "verify.h"
#include "write.h"

struct new_blocks {
    uint64_t offset;
    struct buffer *data;
    ticket_t ticket;
};

struct settlement {
    struct fs *fs;
    struct node *node;
    const struct draft *draft;
    uint64_t size;  /* the new one */
    uint64_t limit; /* of the old version's bytes */
    uint64_t content;
    bool in_place;
    ticket_t ticket;
    GArray *kept;   /* of struct new_blocks; NULL if the store is waited for instead */
    bool must_wait; /* something was dropped, and no piece can hide it */
    bool failed;
};

int wait_for_store(struct fs *fs, ticket_t ticket)
{
    if (store_is_done(fs->store, ticket))
        return 0;
    fs_unlock(fs);
    int error = store_wait(fs->store, ticket);
    fs_lock(fs);
    return error;
}

static void drop(struct settlement *settlement, uint64_t offset, uint64_t length)
{
    if (!settlement->in_place)
        return;
    settlement->ticket =
        store_drop_range(settlement->fs->store, settlement->content, offset, length);
    settlement->must_wait = true;
}

static void put(struct settlement *settlement, uint64_t offset, struct buffer *data)
{
    struct fs *fs = settlement->fs;
    ticket_t ticket;
    usec_t deadline = clock_now() + fs->config->timeout / 4;
    OWN_CALL(call);

    while (!(ticket = store_put(fs->store, settlement->content, settlement->size, offset, data))) {
        if (!store_is_behind(fs->store) || clock_now() > deadline ||
            sleep_until(fs, &call, settlement, clock_now() + 5 * MILLISECOND)) {
            settlement->failed = true;
            return;
        }
    }
    settlement->ticket = ticket;
    if (settlement->kept) {
        struct new_blocks blocks = {offset, buffer_ref(data), ticket};

        g_array_append_val(settlement->kept, blocks);
    }
}

static bool needs_old_bytes(const struct settlement *settlement, uint64_t start, uint64_t end)
{
    return start < settlement->limit &&
           !draft_covers(settlement->draft, start, MIN(end, settlement->limit));
}

static void store_range(struct settlement *settlement, uint64_t start, uint64_t end)
{
    g_autoptr(Buffer) data = buffer_new(end - start);

    if (data && !draft_covers(settlement->draft, start, end))
        memset(data->bytes, 0, data->length);
    if (data &&
        (!needs_old_bytes(settlement, start, end) ||
         read_cached(settlement->fs, settlement->node, start, MIN(end, settlement->limit),
                     data->bytes)) &&
        !draft_read(settlement->draft, settlement->node, start, end, data->bytes))
        put(settlement, start, data);
    else
        drop(settlement, start, end - start);
}

/* The first block from `offset` on that has to be stored again. */
static uint64_t next_touched(const struct settlement *settlement, uint64_t offset)
{
    const struct extent *extent = draft_extent_after(settlement->draft, offset);
    uint64_t next = extent ? block_floor(MAX(offset, extent->offset)) : UINT64_MAX;
    uint64_t old_size = settlement->node->attr.size;
    uint64_t edge = block_floor(settlement->limit);

    /* A small file that has grown large moves all of its bytes to the new content. */
    if (!settlement->in_place && old_size <= SMALL_FILE_MAX && offset < settlement->limit)
        return offset;
    if (edge >= offset && edge < settlement->limit &&
        (settlement->size != old_size || settlement->limit != old_size))
        return MIN(next, edge);
    return next;
}

static void store_touched_blocks(struct settlement *settlement)
{
    uint64_t size = settlement->size;

    if (settlement->limit < settlement->node->attr.size)
        drop(settlement, block_ceiling(settlement->limit), UINT64_MAX);
    for (uint64_t start = next_touched(settlement, 0), end; start < size && !settlement->failed;
         start = end < size ? next_touched(settlement, end) : size) {
        end = MIN(start + BLOCK_BYTES, size);

        uint64_t covered =
            draft_run_end(settlement->draft, start, MIN(start + REMOTE_IO_MAX, size));
        end = MAX(end, covered == size ? size : block_floor(covered));
        store_range(settlement, start, end);
    }
}

static void install(struct settlement *settlement)
{
    struct fs *fs = settlement->fs;
    struct node *node = settlement->node;
    bool usable = settlement->content && !settlement->failed && !node->gone &&
                  (!settlement->in_place || node->content == settlement->content);

    pieces_detach(node);
    if (node->content && (!usable || !settlement->in_place))
        store_drop(fs->store, node->content);
    if (!usable && settlement->content)
        store_drop(fs->store, settlement->content);
    if (!usable || !settlement->in_place)
        node->marks &= ~MARK_PINNED;
    node->content = usable ? settlement->content : 0;
    node->attr.size = settlement->size;
    node->settled = usable ? settlement->ticket : 0;
    for (unsigned i = 0; settlement->kept && i < settlement->kept->len; i++) {
        struct new_blocks *blocks = &g_array_index(settlement->kept, struct new_blocks, i);

        if (!usable) {
            buffer_unref(blocks->data);
            continue;
        }

        struct piece *piece = piece_new(fs, node, blocks->offset, blocks->data->length);
        piece->from_disk = true;
        piece->served = piece->length;
        piece->ticket = blocks->ticket;
        piece_arrive(piece, blocks->data);
    }
}

static void merge_into_cache(struct fs *fs, struct node *node, const struct draft *draft)
{
    /* Many uploads run at once, so theirs must not stay in memory. */
    uint64_t keep_max = draft->change_id ? REMOTE_IO_MAX : UINT64_MAX;
    bool scattered = g_tree_nnodes(draft->extents) > 64 &&
                     !draft_covers(draft, draft_extent_after(draft, 0)->offset, draft->end);
    g_autoptr(GArray) kept = draft->bytes <= keep_max && !scattered
                                 ? g_array_new(FALSE, FALSE, sizeof(struct new_blocks))
                                 : NULL;
    struct settlement settlement = {
        .fs = fs,
        .node = node,
        .draft = draft,
        .size = draft_size(draft, node->attr.size),
        .limit = MIN(node->attr.size, draft->floor),
        .kept = kept,
    };

    settlement.in_place = node->content && settlement.limit && node->attr.size > SMALL_FILE_MAX &&
                          settlement.size > SMALL_FILE_MAX;
    if (settlement.size && !node->gone && node_is_cacheable(fs, node)) {
        settlement.content = settlement.in_place ? node->content : store_new_number(fs->store);
        /* The pieces of the last settlement are about to go. */
        settlement.failed = settlement.in_place && wait_for_store(fs, node->settled);
        if (settlement.size <= SMALL_FILE_MAX)
            store_range(&settlement, 0, settlement.size);
        else
            store_touched_blocks(&settlement);
        if (!settlement.failed && (!kept || settlement.must_wait))
            settlement.failed = wait_for_store(fs, settlement.ticket);
    }
    install(&settlement);
}

void settle_draft(struct fs *fs, struct node *node)
{
    struct draft *draft = g_queue_peek_head(&node->writing->drafts);

    if (draft_changes_data(draft))
        merge_into_cache(fs, node, draft);
    writing_remove_draft(node, draft, true);
}

void settle_version(struct fs *fs, struct node *node, const struct attr *attr)
{
    /* Another client has written at the same time. */
    if (attr->size != node->attr.size)
        writing_adopt_version(fs, node, attr);
    node->attr = *attr;
    node->writing->unsettled = false;
    node->firsthand = true;
    node->marks &= ~MARK_RACY;
    node->altered_at = clock_now();
    /* A handle follows its file, so the answer does not end a doubt about the name. */
    if (node->doubted_at < node->verified_at)
        node->verified_at = node->altered_at;
    if (node->parent)
        pins_note_change(fs, node->parent, node->name);
}

void settle_failure(struct fs *fs, struct node *node)
{
    while (node->writing->drafts.length)
        writing_remove_draft(node, g_queue_peek_head(&node->writing->drafts), false);
    node->writing->unsettled = false;
    node->writing->state = UPLOAD_CLOSED;
    sent_forget(&node->writing->sent);
    node->altered_at = clock_now();
    node_drop_data(fs, node);
    node_doubt(fs, node);
    node_save(fs, node);
}
