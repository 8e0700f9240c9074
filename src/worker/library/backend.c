#include "private.h"

static int cannot_flush(struct task *task G_GNUC_UNUSED)
{
    return 0;
}

static int is_unsupported(struct task *task G_GNUC_UNUSED)
{
    return -EOPNOTSUPP;
}

static int (*const operations[WIRE_OP_COUNT])(struct task *task) = {
    [REMOTE_STAT] = name_stat,           [REMOTE_LIST] = name_list,
    [REMOTE_STATFS] = name_statfs,       [REMOTE_OPEN] = file_open,
    [REMOTE_READ] = file_read,           [REMOTE_WRITE] = file_write,
    [REMOTE_SET_MTIME] = name_set_mtime, [REMOTE_MKDIR] = name_mkdir,
    [REMOTE_RMDIR] = name_rmdir,         [REMOTE_UNLINK] = name_unlink,
    [REMOTE_RENAME] = name_rename,       [REMOTE_COPY] = file_copy,
    [REMOTE_SYNC] = cannot_flush,        [WIRE_CLOSE] = file_close,
    [WIRE_WATCH] = notify_watch,         [REMOTE_READLINK] = is_unsupported,
    [REMOTE_LOCK] = is_unsupported,      [WIRE_YIELD] = is_unsupported,
    [REMOTE_LINK] = is_unsupported,      [REMOTE_SET_XATTR] = is_unsupported,
    [REMOTE_XATTRS] = is_unsupported,    [REMOTE_HOLES] = is_unsupported,
    [REMOTE_SNAPSHOTS] = is_unsupported,
};

/* A connection that breaks while idle is noticed here, before a request is risked on it. */
static void await_request(void)
{
    struct pollfd fds[1 + SOCKETS_MAX] = {{.fd = ipc_socket(), .events = POLLIN}};
    unsigned count = 1 + sockets_mark_established(fds + 1);

    if (sockets_broken() || TEMP_FAILURE_RETRY(poll(fds, count, -1)) != 1 || !fds[0].revents)
        ipc_report_loss();
}

static void start(struct call *call)
{
    static struct handle handles[WIRE_NO_HANDLE + 1];
    g_autofree char *url = session_url(call->path);
    g_autofree char *to_url = session_url(call->to);
    struct task task = {call, &call->request, &call->reply,
                        url,  to_url,         &handles[call->request.handle]};
    int error = operations[call->request.op](&task);

    INVARIANT(!call_closes_file(call) || !task.handle->file);
    call->reply.flags |= task.handle->file ? REPLY_HANDLE_OPEN : 0;
    call->reply.flags |= session_met_deleted_file() ? REPLY_DELETE_PENDING : 0;
    call_finish(call, error);
}

const struct backend_ops library_backend = {await_request, start};
