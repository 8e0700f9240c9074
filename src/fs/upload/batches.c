/* A file's batches, and the one view of them that reads use. */
#include "private.h"

void uploads_start(struct fs *fs)
{
    fs->uploads = g_new0(struct uploads, 1);
}

void uploads_free(struct fs *fs)
{
    g_free(fs->uploads);
}

bool uploads_are_idle(const struct fs *fs)
{
    return !fs->uploads->dirty_bytes && !fs->uploads->bytes_in_transfer;
}

struct upload *upload_ensure(struct node *node)
{
    struct upload_node *part = upload_part_of(node);

    if (!part->upload) {
        part->upload = g_new0(struct upload, 1);
        part->upload->link.data = node;
        kernel_begin_edit(node);
    }
    return part->upload;
}

void upload_free(struct fs *fs, struct node *node)
{
    struct upload *upload = g_steal_pointer(&upload_part_of(node)->upload);

    if (!upload)
        return;
    if (upload->edits > upload->vouched)
        g_queue_unlink(&fs->uploads->written, &upload->link);
    g_queue_clear_full(&upload->batches, (GDestroyNotify)extents_unref);
    g_queue_clear(&upload->cuts);
    extents_unref(upload->view);
    sent_forget(&upload->sent);
    g_free(upload);
    kernel_end_edit(node);
}

void upload_tidy(struct fs *fs, struct node *node)
{
    const struct upload *upload = upload_of(node);

    if (upload && !upload->writers && !node_is_ours(node) && !upload->pusher_running &&
        !upload->waiters && upload->wanted <= upload->vouched)
        upload_free(fs, node);
}

/* Call this for each batch that cuts the file, the oldest first, and when the newest cuts again. */
static void note_cut(struct upload *upload, struct extents *batch)
{
    const struct extents *last;

    while ((last = g_queue_peek_tail(&upload->cuts)) && last->floor >= batch->floor)
        g_queue_pop_tail(&upload->cuts);
    g_queue_push_tail(&upload->cuts, batch);
}

static void find_cuts(struct upload *upload)
{
    g_queue_clear(&upload->cuts);
    for (GList *link = upload->batches.head; link; link = link->next) {
        if (((struct extents *)link->data)->floor != NO_FLOOR)
            note_cut(upload, link->data);
    }
}

static uint64_t lowest_floor(struct upload *upload)
{
    const struct extents *lowest = g_queue_peek_head(&upload->cuts);

    return lowest ? lowest->floor : NO_FLOOR;
}

const struct extents *upload_view(const struct node *node)
{
    struct upload *upload = upload_of(node);

    if (!upload || !upload->batches.length)
        return NULL;
    if (upload->view)
        return upload->view;
    upload->view = extents_new(((struct extents *)upload->batches.head->data)->fs);
    for (GList *link = upload->batches.head; link; link = link->next)
        extents_absorb(upload->view, link->data, 0, UINT64_MAX);
    return upload->view;
}

void upload_record_risk(struct node *node)
{
    const struct upload *upload = upload_of(node);

    node_flag_record(node, RECORD_UNSENT, upload->edits > MAX(upload->finished, upload->opening));
    node_flag_record(node, RECORD_FAILED,
                     (upload->errors || upload->may_be_lost) && upload->writers);
}

void upload_override(struct node *node)
{
    struct upload *upload = upload_ensure(node);

    upload->edited_at = clock_now();
    if (upload->overrides)
        return;
    upload->overrides = true;
    upload->mtime = node->attr.mtime;
    upload->atime = 0;
    upload->readonly = node->attr.flags & ATTR_READONLY;
}

void upload_add_batch(struct node *node, struct extents *batch)
{
    const struct extents *newest = g_queue_peek_tail(&upload_ensure(node)->batches);

    INVARIANT(node_is_ours(node) && (!newest || newest->frozen || newest->change_id));
    batch->queued = true;
    g_queue_push_tail(&upload_of(node)->batches, batch);
    if (batch->change_id)
        upload_override(node);
}

static void unqueue(struct upload *upload, struct extents *batch)
{
    batch->queued = false;
    if (batch == g_queue_peek_head(&upload->batches)) {
        g_queue_pop_head(&upload->batches);
        if (batch == g_queue_peek_head(&upload->cuts))
            g_queue_pop_head(&upload->cuts);
        return;
    }

    GList *link = upload->batches.tail;
    while (link->data != batch)
        link = link->prev;
    g_queue_delete_link(&upload->batches, link);
    if (batch->floor != NO_FLOOR)
        find_cuts(upload);
}

void upload_remove_batch(struct node *node, struct extents *batch, bool committed)
{
    struct upload *upload = upload_of(node);

    if (!batch->queued)
        return;
    unqueue(upload, batch);
    version_set_floor(node, lowest_floor(upload));
    if (committed && upload->view && upload->batches.length && !upload->view->is_punched) {
        upload->view->floor = lowest_floor(upload);
        extents_erase_owned(upload->view, batch);
    } else {
        g_clear_pointer(&upload->view, extents_unref);
    }
    if (!batch->change_id)
        batch->fs->uploads->dirty_bytes -= batch->bytes;
    extents_unref(batch);
}

void upload_drop_batch(struct node *node, struct extents *batch)
{
    upload_remove_batch(node, batch, false);
}

void upload_rebase(struct node *node)
{
    uint64_t size = node->attr.size;

    for (GList *link = upload_of(node)->batches.head; link; link = link->next) {
        extents_rebase(link->data, size);
        size = extents_size(link->data, size);
    }
    g_clear_pointer(&upload_of(node)->view, extents_unref);
}

struct attr node_view(const struct node *node)
{
    const struct upload *upload = upload_of(node);
    const struct extents *view = upload_view(node);
    struct attr attr = node->attr;

    if (view && extents_changes_data(view)) {
        attr.unallocated = extents_unallocated(view, &node->attr);
        attr.size = extents_size(view, attr.size);
    }
    if (upload && upload->overrides) {
        attr.mtime = upload->mtime;
        attr.atime = upload->atime ? upload->atime : attr.atime;
        attr_set_readonly(&attr, upload->readonly);
    }
    return attr;
}

int64_t settable_mtime(int64_t mtime)
{
    const int64_t unit = TICKS_PER_SECOND / SECOND;

    return mtime - (mtime % unit + unit) % unit;
}

static void apply_write(struct upload *upload, struct extents *batch, const struct extent *data,
                        bool append)
{
    struct extent extent = *data;

    extent.owner = batch;
    if (append && extent.length)
        batch->append_from = MIN(batch->append_from, extent.offset);
    extents_write(batch, &extent);
    if (upload->view)
        extents_write(upload->view, &extent);
}

static void apply_truncation(struct node *node, struct extents *batch, uint64_t size)
{
    struct upload *upload = upload_of(node);

    extents_truncate(batch, size);
    note_cut(upload, batch);
    version_set_floor(node, lowest_floor(upload));
    if (upload->view)
        extents_truncate(upload->view, size);
}

static void apply_space(struct extents *extents, const struct change_edit *edit)
{
    if (extents && edit->kind == EDIT_ZERO)
        extents_zero(extents, edit->value, edit->value + edit->span);
    else if (extents && edit->kind == EDIT_EXTEND)
        extents_extend(extents, edit->value);
}

void upload_apply(struct node *node, const struct change_edit *edit, const struct extent *data,
                  bool append)
{
    upload_override(node);

    struct upload *upload = upload_of(node);
    struct extents *batch = g_queue_peek_tail(&upload->batches);
    if (edit->kind == EDIT_WRITE)
        apply_write(upload, batch, data, append);
    else if (edit->kind == EDIT_TRUNCATE)
        apply_truncation(node, batch, edit->value);
    apply_space(batch, edit);
    apply_space(upload->view, edit);
    if (edit->atime)
        upload->atime = edit->atime;
    if (edit->kind == EDIT_READONLY)
        upload->readonly = edit->value;
    else
        upload->mtime = edit->time;
}

void upload_end_changes(struct fs *fs, struct node *node)
{
    if (upload_of(node))
        upload_of(node)->overrides = false;
    upload_tidy(fs, node);
}

bool node_find_hole(const struct node *node, uint64_t offset, struct byte_range *hole)
{
    return extents_find_hole(upload_view(node), node, offset, hole);
}

usec_t upload_edited_at(const struct node *node)
{
    return upload_of(node) ? upload_of(node)->edited_at : 0;
}

bool upload_has_writers(const struct node *node)
{
    return upload_of(node) && upload_of(node)->writers;
}
