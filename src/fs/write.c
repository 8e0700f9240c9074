/* What writing has in common, whether it goes through to the server or into the journal. */
#include <fcntl.h>

#include "core/job.h"
#include "private.h"

#define SERVER_COPY_BYTES_MIN (UINT64_C(1) << 20)

static int route_edit(struct fs *fs, struct fs_call *call, struct node *node,
                      struct change_edit *edit, const void *bytes, bool append)
{
    int error = locks_bind(fs, call, node, node->parent);

    if (error)
        return error;
    if (fs->config->writeback && !call->tenure && !through_has_edits(node))
        return record_edit(fs, call, node, edit, bytes, append);
    error = changes_await_file(fs, call, node);
    return error ? error : through_edit(fs, call, node, edit, bytes, append);
}

/* Both routes sleep, and an edit on one must not overtake another on the other. */
static int route_edit_in_turn(struct fs *fs, struct fs_call *call, struct node *node,
                              struct change_edit *edit, const void *bytes, bool append)
{
    GHashTable *editing = fs->top->editing;
    int error = 0;

    while (!error && g_hash_table_contains(editing, node))
        error = sleep_on(fs, call, editing);
    if (error)
        return error;
    g_hash_table_add(editing, node);
    error = route_edit(fs, call, node, edit, bytes, append);
    g_hash_table_remove(editing, node);
    wake(fs, editing);
    return error;
}

int edit_file(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
              const void *bytes, bool append)
{
    if (edit->kind == EDIT_READONLY || edit->kind == EDIT_ATIME)
        edit->time = node_view(node).mtime;
    else if (edit->kind != EDIT_MTIME)
        edit->time = clock_date();

    int error = kernel_await_pushed_data(fs, call, node);
    if (!error)
        error = (fs->config->writeback ? route_edit_in_turn : route_edit)(fs, call, node, edit,
                                                                          bytes, append);
    call->tenure = 0;
    return error;
}

/* What is written under a lock goes to the server at once anyway. */
int check_writable(struct fs *fs, struct fs_call *call, struct node *node)
{
    return locks_are_held(fs, node) || node_is_leased(node) ? 0 : forecast_write(fs, call, node);
}

static int open_for_writing(struct fs *fs, struct fs_call *call, struct writer *writer, int flags)
{
    struct change_edit edit = {.kind = EDIT_TRUNCATE};
    struct node *node = writer->node;

    if (node_view(node).flags & ATTR_READONLY)
        return -EACCES;

    int error = kernel_await_pushed_data(fs, call, node);
    if (!error && !fs->config->writeback)
        error = changes_await_file(fs, call, node);
    else if (!error)
        error = check_writable(fs, call, node);
    if (error)
        return error;

    /* Such a truncation checks the permission by itself. */
    bool by_name = flags & O_TRUNC && !fs->config->writeback && through_is_unused(node, 1);
    if (!fs->config->writeback && !by_name)
        error = through_open(fs, call, node, flags);
    if (!error && flags & O_TRUNC)
        error = edit_file(fs, call, node, &edit, NULL, false);
    if (error || !by_name)
        return error;
    through_note_name(node, 1);
    return through_send_opening(fs, call, writer);
}

int write_open(struct fs *fs, struct fs_call *call, struct writer *writer, int flags)
{
    if (!(flags & O_TRUNC) || (!node_view(writer->node).size && !call->is_repeat))
        return open_for_writing(fs, call, writer, flags);

    int error = kernel_begin_truncation(fs, call, writer->node)
                    ?: open_for_writing(fs, call, writer, flags);
    kernel_end_truncation(fs, writer->node);
    return error;
}

void write_release(struct fs *fs, struct writer *writer)
{
    writer_close(fs, writer);
    changes_consider_node(writer->node);
}

/* The kernel lets one append run at a time, so the size shows whether it has been taken. */
static bool was_appended(struct fs_handle *handle, struct fs_call *call, size_t length)
{
    struct handle_record *record = handle->record;
    uint64_t size = node_view(handle->file.node).size;

    if (call->is_repeat && record->append == call->request && size >= record->append_from + length)
        return true;
    record->append_from = INT64_MAX;
    call->appends_at = &record->append_from;
    record->append = call->request;
    return false;
}

/* The kernel sends an fsync only after a write that has gone through its pages. */
static bool needs_sync(const struct fs *fs, int flags)
{
    return flags & O_DSYNC && reads_directly(fs);
}

static int apply_write(struct fs *fs, struct fs_call *call, struct fs_handle *handle,
                       uint64_t offset, const void *bytes, size_t length, int flags)
{
    struct change_edit edit = {.kind = EDIT_WRITE, .value = offset, .length = length};
    struct node *node = handle->writer.node;
    bool append = flags & O_APPEND;
    bool may_be_repeated = append && (fs->config->writeback || needs_sync(fs, flags));

    LOCKED(fs);
    if (!handle->writable)
        return -EBADF;
    if (may_be_repeated && was_appended(handle, call, length))
        return 0;
    /* After a loss, further writes would only leave a hole where the lost ones belong. */
    int error = through_check_writer(&handle->writer);
    if (!error)
        error = edit_file(fs, call, node, &edit, bytes, append);
    if (error) {
        handle->record->append = 0;
        return public_error(error);
    }
    if (may_be_repeated)
        handle->record->append_from = edit.value;
    if (edit.value != offset)
        kernel_invalidate(fs, node, INVALIDATE_DATA);
    else if (kernel_may_have_refilled(node, call))
        kernel_invalidate_range(fs, node, (struct byte_range){offset, offset + length});
    if (append && offset + length <= node_view(node).size)
        kernel_note_size_agrees(node);
    fs->counters.written_bytes += length;
    count_traffic(fs, node, length);
    return 0;
}

static int sync_file(struct fs *fs, struct fs_call *call, struct node *node,
                     struct fs_handle *handle)
{
    struct writer *writer = handle && handle->writable ? &handle->writer : NULL;
    int error = node ? locks_check(fs, call, node) : 0;

    if (!error && node)
        error = (fs->config->writeback ? through_flush : through_sync)(fs, call, node, writer);
    if (writer)
        error = handle_record_outcome(handle, call, error);
    if (!error && fs->config->writeback)
        error = core_sync_journal(fs);
    return public_error(error);
}

int fs_write(struct fs *fs, struct fs_call *call, struct fs_handle *handle, uint64_t offset,
             const void *bytes, size_t length, int flags)
{
    if (length > EDIT_BYTES_MAX)
        return -EINVAL;

    int error = apply_write(fs, call, handle, offset, bytes, length, flags);
    if (error || !needs_sync(fs, flags))
        return error;

    LOCKED(fs);
    error = sync_file(fs, call, handle->writer.node, handle);
    /* The data is on its way, and EINTR would have the program write it again. */
    return error == -EINTR ? -EIO : error;
}

int fs_flush(struct fs *fs, struct fs_call *call, struct fs_handle *handle, uint64_t lock_owner)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(handle->file.node);
    int error = handle->writable ? through_close(fs, call, &handle->writer) : 0;
    int unlock_error = locks_note_close(fs, call, node, lock_owner);

    if (handle->writable)
        error = handle_record_outcome(handle, call, error);

    return error ? public_error(error) : unlock_error;
}

int fs_fsync(struct fs *fs, struct fs_call *call, uint64_t ino, struct fs_handle *handle)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));

    return sync_file(fs, call, node, handle);
}

/* With `writeback`, a copy is worth waiting for if it is large, and can leave no stump. */
static bool may_pass_journal(struct fs *fs, const struct node *source, uint64_t offset,
                             const struct node *target, uint64_t to_offset)
{
    return fs->state == REMOTE_ONLINE && !profile_lacks(&fs->profile, TRAIT_SERVER_COPY) &&
           !source->changes && source->attr.size >= offset + SERVER_COPY_BYTES_MIN &&
           to_offset == target->attr.size && to_offset == node_view(target).size;
}

/* Only the journal deals with another client's change, so the target must be the one we know. */
static int copy_past_journal(struct fs *fs, struct fs_call *call, struct node *source,
                             uint64_t offset, struct fs_handle *to, uint64_t to_offset,
                             uint64_t *length)
{
    struct node *target = to->writer.node;
    g_autofree char *path = target->gone ? NULL : node_path(target);
    struct attr found;

    if (!path || through_check_writer(&to->writer) ||
        core_query_path(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, path, &found) ||
        node_is_ours(target) || !version_matches(fs, target, &target->attr, &found))
        return -EOPNOTSUPP;

    int error = through_copy(fs, call, source, offset, &to->writer, to_offset, length);
    /* A close must leave the data as safe as the journal would. */
    if (!error)
        error = through_sync(fs, call, target, &to->writer);
    if (error != -EOPNOTSUPP && error != -EIO)
        return error;
    /* The writes that follow must start from whatever part has been copied. */
    call->began = clock_now();
    return node_verify(fs, call, target) ?: -EOPNOTSUPP;
}

int fs_copy(struct fs *fs, struct fs_call *call, struct fs_handle *from, uint64_t offset,
            struct fs_handle *to, uint64_t to_offset, uint64_t *length)
{
    if (!to->writable)
        return -EOPNOTSUPP;

    LOCKED(fs);
    g_autoptr(Node) source = node_ref(from->file.node);
    /* A predecessor may have had a part copied, and the journal must build on that version. */
    if (fs->config->writeback && call->is_repeat && !node_is_ours(to->writer.node)) {
        node_doubt(fs, to->writer.node);
        if (node_verify(fs, call, to->writer.node) == -ESHUTDOWN)
            return public_error(-ESHUTDOWN);
    }
    if (fs->config->writeback && !may_pass_journal(fs, source, offset, to->writer.node, to_offset))
        return -EOPNOTSUPP;
    /* The server would copy through handles of its own, which our locks keep out. */
    if (locks_are_held(fs, source) || locks_check(fs, call, source) ||
        locks_bind(fs, call, to->writer.node, to->writer.node->parent) || call->tenure)
        return -EOPNOTSUPP;

    int error = changes_await_file(fs, call, source);
    if (!error)
        error = changes_await_file(fs, call, to->writer.node);
    if (fs->config->writeback && error != -EINTR)
        error = error ? -EOPNOTSUPP
                      : copy_past_journal(fs, call, source, offset, to, to_offset, length);
    else if (!error)
        error = through_copy(fs, call, source, offset, &to->writer, to_offset, length);
    to->record->failure = writer_bequest(&to->writer);
    return public_error(error);
}

static int flush_written(struct fs *fs, struct fs_call *call, struct fs_job *job)
{
    int error = through_flush_all(fs, call, job);

    /* A file that was closed after its unlink is still being removed. */
    while (!error && fs->top->errands)
        error = job ? job_sleep_on(fs, job, &fs->top->errands) : errands_await(fs, call);
    return error;
}

static void report_refusals(struct fs *fs, struct fs_job *job)
{
    g_autoptr(GArray) problems = changes_problems(fs, 0, UINT_MAX);

    for (unsigned i = 0; i < problems->len; i++) {
        const struct fs_problem *problem = &g_array_index(problems, struct fs_problem, i);

        job_fail(fs, job, problem->path, problem->error);
    }
}

int fs_sync(struct fs *fs, struct fs_job *job)
{
    OWN_CALL(call);

    LOCKED(fs);
    int error = flush_written(fs, &call, job);
    if (!error)
        error = changes_await(fs, &call, job);
    if (error == -EREMOTEIO)
        report_refusals(fs, job);
    core_sync_journal(fs);
    conflicts_review(fs, &call);
    kernel_await_invalidations(fs);
    return admin_error(error);
}
