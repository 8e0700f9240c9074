/* copy_file_range(), done by the server. */
#include "private.h"

/* One call copies no more, so that it ends soon enough for a signal or a progress bar. */
#define COPY_BYTES_MAX (UINT64_C(256) << 20)

/* The copy goes on without its caller. Later requests for the target wait behind this one. */
static void fence_abandoned_copy(struct fs *fs, const char *path)
{
    struct remote_request *request = remote_request_new(REMOTE_STAT, path);

    request->flags = REMOTE_EXCLUSIVE;
    request->priority = PRIORITY_DEMAND;
    request->done = remote_request_free;
    core_submit(fs, request);
}

static int copy_on_server(struct fs *fs, struct fs_call *call, struct node *from, uint64_t offset,
                          struct node *to, uint64_t to_offset, uint64_t length)
{
    g_autofree char *path = node_path(from);
    g_autofree char *to_path = node_path(to);
    g_autoptr(Request) request = remote_request_new(REMOTE_COPY, path);
    struct attr attr;

    request->to = g_strdup(to_path);
    request->flags = core_program_flags(fs);
    request->offset = offset;
    request->to_offset = to_offset;
    request->length = length;
    request->attr = from->attr;
    request->intent.expected = to->attr;
    request->intent.born_by = version_is_in_flux(to) ? 0 : upload_of(to)->born_by;
    node_hold(to);
    int error = core_send_request(fs, call, &request);
    if (!request && !fs->ending)
        fence_abandoned_copy(fs, to_path);
    /* The copy can move a time of birth that the server derives. */
    if (error != -ESTALE)
        upload_of(to)->born_by = 0;
    if (!error)
        error = core_query_path(fs, call, REMOTE_STAT, core_program_flags(fs) | REMOTE_EXCLUSIVE,
                                to_path, &attr);
    if (!error && !attr_same_file(&to->attr, &attr))
        error = -ESTALE;
    /* Only now, since a flush that was sent meanwhile may have overtaken the copy. */
    upload_part_of(to)->unflushed = upload_part_of(to)->has_unflushed_data = true;
    node_release(to);
    version_note_own_change(to);
    node_drop_data(fs, to);
    if (error || node_is_ours(to)) {
        node_doubt(fs, to);
    } else {
        version_adopt(fs, to, &attr);
        version_confirm_own_change(to);
    }
    node_save(fs, to);
    return error;
}

int through_copy(struct fs *fs, struct fs_call *call, struct node *source, uint64_t offset,
                 struct writer *to, uint64_t to_offset, uint64_t *length)
{
    struct node *target = to->node;

    if (source == target || node_view(target).flags & ATTR_READONLY)
        return -EOPNOTSUPP;

    int error = node_verify(fs, call, source);
    /* The server has other bytes now; the old ones may still be readable. */
    if (error == -ESTALE)
        return -EOPNOTSUPP;

    uint64_t size = node_view(source).size;
    uint64_t count = MIN(MIN(*length, COPY_BYTES_MAX), size - MIN(offset, size));
    if (!error && count)
        error = through_flush(fs, call, source, NULL);
    if (!error && count)
        error = through_flush(fs, call, target, NULL);
    if (!error && count && !(error = path_lock_shared(fs, call, source, target))) {
        uint64_t epoch = remote_epoch(fs->remote);

        error = copy_on_server(fs, call, source, offset, target, to_offset, count);
        path_unlock_shared(fs, source, target);
        /* Reading and writing may still work, and make good what a restarted server has lost. */
        if (error ? error == -ECONNRESET || !is_unanswered(error)
                  : epoch != remote_epoch(fs->remote))
            error = -EOPNOTSUPP;
        if (!error && !to->copied_into) {
            to->copied_into = true;
            to->epoch = epoch;
        }
    }
    if (!error)
        *length = count;
    return error;
}
