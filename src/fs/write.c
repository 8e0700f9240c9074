/* What writing has in common, whether it goes through to the server or into the journal. */
#include "write.h"

#include "change.h"
#include "locks.h"
#include "notice.h"
#include "passthrough.h"
#include "verify.h"

struct writing *writing_of(struct node *node)
{
    if (!node->writing) {
        node->writing = g_new0(struct writing, 1);
        node->writing->link.data = node;
    }
    return node->writing;
}

void writing_free(struct fs *fs, struct node *node)
{
    struct writing *writing = g_steal_pointer(&node->writing);

    if (!writing)
        return;
    if (writing->edits > writing->finished)
        g_queue_unlink(&fs->written, &writing->link);
    g_queue_clear_full(&writing->drafts, (GDestroyNotify)draft_unref);
    g_queue_clear(&writing->changes);
    g_queue_clear(&writing->cuts);
    draft_unref(writing->view);
    sent_forget(&writing->sent);
    g_free(writing);
}

void writing_tidy(struct fs *fs, struct node *node)
{
    const struct writing *writing = node->writing;

    if (writing && !writing->writers && !node_is_ours(node) && !writing->pusher_running &&
        !writing->waiters && writing->wanted <= writing->promised)
        writing_free(fs, node);
}

static void note_cut(struct writing *writing, struct draft *draft)
{
    const struct draft *last;

    while ((last = g_queue_peek_tail(&writing->cuts)) && last->floor >= draft->floor)
        g_queue_pop_tail(&writing->cuts);
    g_queue_push_tail(&writing->cuts, draft);
}

static void forget_view(struct writing *writing)
{
    g_clear_pointer(&writing->view, draft_unref);
    g_queue_clear(&writing->cuts);
}

const struct draft *writing_view(const struct node *node)
{
    struct writing *writing = node->writing;

    if (!writing || !writing->drafts.length)
        return NULL;
    if (writing->view)
        return writing->view;
    writing->view = draft_new(((struct draft *)writing->drafts.head->data)->fs);
    for (GList *link = writing->drafts.head; link; link = link->next) {
        struct draft *draft = link->data;

        draft_absorb(writing->view, draft, 0, UINT64_MAX);
        if (draft->floor != NO_FLOOR)
            note_cut(writing, draft);
    }
    return writing->view;
}

void writing_add_draft(struct node *node, struct draft *draft)
{
    draft->queued = true;
    g_queue_push_tail(&writing_of(node)->drafts, draft);
}

void writing_remove_draft(struct node *node, struct draft *draft, bool committed)
{
    struct writing *writing = node->writing;

    if (!draft->queued)
        return;
    draft->queued = false;
    if (draft == g_queue_peek_tail(&writing->drafts))
        g_queue_pop_tail(&writing->drafts);
    else
        g_queue_remove(&writing->drafts, draft);
    if (committed && writing->view && writing->drafts.length) {
        if (g_queue_peek_head(&writing->cuts) == draft)
            g_queue_pop_head(&writing->cuts);

        const struct draft *lowest = g_queue_peek_head(&writing->cuts);
        writing->view->floor = lowest ? lowest->floor : NO_FLOOR;
        draft_erase_owned(writing->view, draft);
    } else {
        forget_view(writing);
    }
    if (!draft->change_id)
        draft->fs->dirty_bytes -= draft->bytes;
    draft_unref(draft);
}

void writing_rebase(struct node *node)
{
    uint64_t size = node->attr.size;

    for (GList *link = node->writing->drafts.head; link; link = link->next) {
        draft_rebase(link->data, size);
        size = draft_size(link->data, size);
    }
    forget_view(node->writing);
}

void writing_adopt_version(struct fs *fs, struct node *node, const struct attr *attr)
{
    node_drop_data(fs, node);
    node->attr = *attr;
    node->writing->unsettled = false;
    writing_rebase(node);
    node_save(fs, node);
}

struct attr node_view(const struct node *node)
{
    const struct writing *writing = node->writing;
    const struct draft *view = writing_view(node);
    struct attr attr = node->attr;

    if (view)
        attr.size = draft_size(view, attr.size);
    if (writing && writing->overrides) {
        attr.mtime = writing->mtime;
        attr_set_readonly(&attr, writing->readonly);
    }
    return attr;
}

uint64_t node_base_limit(const struct node *node)
{
    const struct draft *view = writing_view(node);

    return view ? MIN(node->attr.size, view->floor) : node->attr.size;
}

int64_t settable_mtime(int64_t mtime)
{
    const int64_t unit = TICKS_PER_SECOND / SECOND;

    return mtime - (mtime % unit + unit) % unit;
}

void writing_override(struct node *node)
{
    struct writing *writing = writing_of(node);

    writing->edited_at = clock_now();
    if (writing->overrides)
        return;
    writing->overrides = true;
    writing->mtime = node->attr.mtime;
    writing->readonly = node->attr.flags & ATTR_READONLY;
}

static void apply_write(struct writing *writing, struct draft *draft, const struct extent *data,
                        bool append)
{
    struct extent extent = *data;

    extent.owner = draft;
    if (append && extent.length)
        draft->append_from = MIN(draft->append_from, extent.offset);
    else if (extent_end(&extent) > draft->append_from)
        draft->append_from = NO_APPEND;
    draft_write(draft, &extent);
    if (writing->view)
        draft_write(writing->view, &extent);
}

static void apply_truncation(struct writing *writing, struct draft *draft, uint64_t size)
{
    draft_truncate(draft, size);
    if (writing->view) {
        draft_truncate(writing->view, size);
        note_cut(writing, draft);
    }
}

void writing_apply(struct node *node, const struct change_edit *edit, const struct extent *data,
                   bool append)
{
    writing_override(node);

    struct writing *writing = node->writing;
    struct draft *draft = g_queue_peek_tail(&writing->drafts);
    if (edit->kind == EDIT_WRITE)
        apply_write(writing, draft, data, append);
    else if (edit->kind == EDIT_TRUNCATE)
        apply_truncation(writing, draft, edit->value);
    if (edit->kind == EDIT_READONLY)
        writing->readonly = edit->value;
    else
        writing->mtime = edit->time;
}

/* Old data on its way into the kernel must land before an edit does. */
static int await_old_pages(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = 0;

    while (node->storing && !error)
        error = sleep_on(fs, call, node);
    return error;
}

int edit_file(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
              const void *bytes, bool append)
{
    if (edit->kind == EDIT_READONLY)
        edit->time = node_view(node).mtime;
    else if (edit->kind != EDIT_MTIME)
        edit->time = clock_date();

    int error = await_old_pages(fs, call, node);
    if (error)
        return error;
    if (fs->config->writeback)
        return record_edit(fs, call, node, edit, bytes, append);
    return through_edit(fs, call, node, edit, bytes, append);
}

int write_open(struct fs *fs, struct fs_call *call, struct node *node, bool truncate)
{
    struct change_edit edit = {.kind = EDIT_TRUNCATE};

    if (node_view(node).flags & ATTR_READONLY)
        return -EACCES;

    int error = await_old_pages(fs, call, node);
    if (!error && !fs->config->writeback)
        error = through_open(fs, call, node, truncate);
    if (!error && truncate)
        error = edit_file(fs, call, node, &edit, NULL, false);
    return error;
}

void write_release(struct fs *fs, struct node *node)
{
    struct change *change = change_latest(node);

    node->writing->writers--;
    /* Pages of a shared mapping are written after the last close. */
    if (!fs->config->writeback)
        through_hurry(fs, node);
    else if (change)
        change_consider(change);
    writing_tidy(fs, node);
}

/* An error that the handle has not been told of yet. */
static int take_error(struct fs_handle *handle)
{
    const struct writing *writing = handle->node->writing;

    if (!handle->writable || !writing || handle->errors_seen == writing->errors)
        return 0;
    handle->errors_seen = writing->errors;
    handle->failure = writing->error;
    return writing->error;
}

int fs_write(struct fs *fs, struct fs_call *call, struct fs_handle *handle, uint64_t offset,
             const void *bytes, size_t length, bool append)
{
    struct change_edit edit = {.kind = EDIT_WRITE, .value = offset, .length = length};
    struct node *node = handle->node;

    if (length > EDIT_BYTES_MAX)
        return -EINVAL;

    LOCKED(fs);
    if (!handle->writable)
        return -EBADF;
    /* After a loss, further writes would only leave a hole where the lost ones belong. */
    take_error(handle);
    int error = handle->failure;
    if (!error)
        error = edit_file(fs, call, node, &edit, bytes, append);
    if (error)
        return public_error(error);
    if (edit.value != offset)
        notice_inode(fs, node, NOTICE_DATA);
    fs->counters.written_bytes += length;
    count_traffic(fs, node, length);
    return 0;
}

static int flush(struct fs *fs, struct fs_call *call, struct node *node, struct fs_handle *handle)
{
    int error = node->writing ? through_flush(fs, call, node) : 0;

    if (!handle || error == -EINTR)
        return error;
    take_error(handle);
    /* A restarted server may have lost the copy, and we do not have the bytes to send again. */
    if (handle->copied_into && handle->breaks != remote_epoch(fs->remote))
        handle->failure = -EIO;
    handle->copied_into = false;
    if (handle->failure)
        error = handle->failure;
    handle->failure = 0;
    return error;
}

int fs_flush(struct fs *fs, struct fs_call *call, struct fs_handle *handle)
{
    if (!handle->writable)
        return 0;

    LOCKED(fs);
    locks_look(fs);
    return fs->config->writeback ? 0 : public_error(flush(fs, call, handle->node, handle));
}

int fs_fsync(struct fs *fs, struct fs_call *call, uint64_t ino, struct fs_handle *handle)
{
    if (fs->config->writeback)
        return journal_sync(fs->journal);

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    return node ? public_error(flush(fs, call, node, handle)) : 0;
}

static int set_directory_time(struct fs *fs, struct fs_call *call, struct node *node,
                              const struct fs_attr_change *change)
{
    g_auto(Mutation) mutation = {
        .kind = CHANGE_DIRTIME,
        .node = node_ref(node),
        .time = settable_mtime(ticks_from_timespec(change->mtime)),
    };

    return change->has_mtime ? mutate(fs, call, &mutation) : 0;
}

static int set_file_attributes(struct fs *fs, struct fs_call *call, struct node *node,
                               const struct fs_attr_change *change)
{
    struct change_edit edits[3];
    size_t count = 0;
    bool readonly = !(change->mode & 0222);
    /* The close that is to come will carry these along, and save their round trips. */
    bool close_follows =
        node->writing && node->writing->writers && node->writing->edits > node->writing->wanted;
    int error = 0;

    if (change->has_size)
        edits[count++] = (struct change_edit){.kind = EDIT_TRUNCATE, .value = change->size};
    if (change->has_mtime)
        edits[count++] = (struct change_edit){
            .kind = EDIT_MTIME, .time = settable_mtime(ticks_from_timespec(change->mtime))};
    if (change->has_mode && !node->link && readonly != !!(node_view(node).flags & ATTR_READONLY))
        edits[count++] = (struct change_edit){.kind = EDIT_READONLY, .value = readonly};
    for (size_t i = 0; i < count && !error; i++)
        error = edit_file(fs, call, node, &edits[i], NULL, false);
    if (error || !count || fs->config->writeback || close_follows)
        return error;
    return through_flush(fs, call, node);
}

int fs_setattr(struct fs *fs, struct fs_call *call, uint64_t ino,
               const struct fs_attr_change *change, struct fs_entry *entry)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    int error = node ? node_verify(fs, call, node) : -ESTALE;

    if (!error && change->has_size)
        error = passthrough_yield(fs, call, node, ino);
    if (error)
        return public_error(error);
    node->truncating = change->has_size;
    error = node->directory ? set_directory_time(fs, call, node, change)
                            : set_file_attributes(fs, call, node, change);
    node->truncating = false;
    if (!error)
        entry_describe(fs, node, entry);
    return public_error(error);
}
