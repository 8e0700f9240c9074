/* copy_file_range(), done by the server. */
#include "namespace.h"
#include "verify.h"

/* One call copies no more, so that it ends soon enough for a signal or a progress bar. */
#define COPY_BYTES_MAX (UINT64_C(256) << 20)

static int copy_on_server(struct fs *fs, struct fs_call *call, struct node *from, uint64_t offset,
                          struct node *to, uint64_t to_offset, uint64_t length)
{
    g_autofree char *path = node_path(from);
    g_autofree char *to_path = node_path(to);
    g_autoptr(Request) request = remote_request_new(REMOTE_COPY, path);
    struct attr attr;

    request->to = g_strdup(to_path);
    request->flags = through_flags(fs);
    request->offset = offset;
    request->to_offset = to_offset;
    request->length = length;
    request->attr = from->attr;
    request->intent.expected = to->attr;
    to->pending++;
    int error = ask(fs, call, &request);
    if (!error)
        error =
            ask_about(fs, call, REMOTE_STAT, through_flags(fs) | REMOTE_EXCLUSIVE, to_path, &attr);
    if (!error && !attr_same_file(&to->attr, &attr))
        error = -ESTALE;
    to->pending--;
    to->altered_at = clock_now();
    node_drop_data(fs, to);
    if (error || node_is_ours(to)) {
        node_doubt(fs, to);
    } else {
        to->attr = attr;
        to->verified_at = to->altered_at;
    }
    node_save(fs, to);
    return error;
}

int fs_copy(struct fs *fs, struct fs_call *call, struct fs_handle *from, uint64_t offset,
            struct fs_handle *to, uint64_t to_offset, uint64_t *length)
{
    LOCKED(fs);
    g_autoptr(Node) source = node_ref(from->node);
    struct node *target = to->node;

    if (fs->config->writeback || source == target || node_view(target).flags & ATTR_READONLY)
        return -EOPNOTSUPP;

    int error = node_verify(fs, call, source);
    /* The server has other bytes now; the old ones may still be readable. */
    if (error == -ESTALE)
        return -EOPNOTSUPP;

    uint64_t size = node_view(source).size;
    uint64_t count = MIN(MIN(*length, COPY_BYTES_MAX), size - MIN(offset, size));
    if (!error && count && source->writing)
        error = through_flush(fs, call, source);
    if (!error && count)
        error = through_flush(fs, call, target);
    if (!error && count && !(error = path_lease(fs, call, source, target))) {
        uint64_t breaks = remote_epoch(fs->remote);

        error = copy_on_server(fs, call, source, offset, target, to_offset, count);
        path_return(fs, source, target);
        /* Reading and writing may still work, and make good what a restarted server has lost. */
        if (error ? !is_unanswered(error) : breaks != remote_epoch(fs->remote))
            error = -EOPNOTSUPP;
        if (!error && !to->copied_into) {
            to->copied_into = true;
            to->breaks = breaks;
        }
    }
    if (!error)
        *length = count;
    return public_error(error);
}
