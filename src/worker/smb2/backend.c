/* The event loop, and the check that Samba's private calls work. */
#include "private.h"

static continuation *const operations[WIRE_OP_COUNT] = {
    [REMOTE_STAT] = start_stat,           [REMOTE_LIST] = start_list,
    [REMOTE_STATFS] = start_statfs,       [REMOTE_OPEN] = start_open,
    [REMOTE_READ] = start_read,           [REMOTE_WRITE] = start_write,
    [REMOTE_SET_MTIME] = start_set_mtime, [REMOTE_MKDIR] = start_mkdir,
    [REMOTE_RMDIR] = start_remove,        [REMOTE_UNLINK] = start_remove,
    [REMOTE_RENAME] = start_rename,       [REMOTE_COPY] = start_copy,
    [REMOTE_SYNC] = start_sync,           [WIRE_CLOSE] = start_close,
    [WIRE_WATCH] = start_watch,           [REMOTE_READLINK] = start_readlink,
    [REMOTE_LOCK] = start_lock,           [WIRE_YIELD] = start_yield,
    [REMOTE_LINK] = start_link,           [REMOTE_SET_XATTR] = start_set_xattr,
    [REMOTE_XATTRS] = start_xattrs,       [REMOTE_HOLES] = start_holes,
    [REMOTE_SNAPSHOTS] = start_snapshots,
};

static bool daemon_has_sent;

static void start(struct call *call)
{
    continuation *first = operations[call->request.op];

    shared->committed = call->request.id;
    if (call->request.handle == WIRE_NO_HANDLE)
        chain_begin(call, first);
    else
        handle_serve(call, first);
    chains_pump();
}

static void await_request(void)
{
    for (daemon_has_sent = false; !daemon_has_sent; chains_pump())
        transport_turn();
}

const struct backend_ops smb2_backend = {await_request, start};

static enum {
    CHECK_RUNS,
    CHECK_PASSED,
    CHECK_FAILED
} check;

static int end_check(struct chain *chain G_GNUC_UNUSED)
{
    return 0;
}

/* A refusal shows as well as a success that requests and replies get through. */
static int judge_check(struct chain *chain)
{
    bool plausible = chain_error(chain) || attr_is_directory(&chain->file->facts.attr);

    check = plausible ? CHECK_PASSED : CHECK_FAILED;
    chain_close(chain);
    return chain_send(chain, end_check);
}

static int open_root(struct chain *chain)
{
    chain_open(chain, (struct opening){.path = ""});
    return chain_send(chain, judge_check);
}

bool smb2_start(void)
{
    if (!transport_open())
        return false;
    pauses_start();
    chain_begin(call_new_own(""), open_root);
    chains_pump();
    handles_await_breaks();
    for (; check == CHECK_RUNS; chains_pump())
        transport_turn();
    transport_watch(ipc_socket(), &daemon_has_sent);
    return check == CHECK_PASSED;
}
