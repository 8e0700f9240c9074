/* The event loop, the daemon's handles, and the oplocks on them. */
#include <string.h>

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
};

static struct file handles[WIRE_HANDLES];
static bool daemon_has_sent;

static void start(struct call *call)
{
    uint32_t handle = call->request.handle;

    shared->committed = call->request.id;
    chain_begin(call, handle == WIRE_NO_HANDLE ? NULL : &handles[handle],
                operations[call->request.op]);
    chains_pump();
}

static void await_request(void)
{
    for (daemon_has_sent = false; !daemon_has_sent; chains_pump())
        transport_turn();
}

const struct backend_ops smb2_backend = {await_request, start};

static struct smb2_file_id broken;

static int end_break(struct chain *chain)
{
    chain->file->open = false;
    return 0;
}

static int acknowledge_break(struct chain *chain)
{
    *chain->file = (struct file){.open = true, .id = broken};
    chain_add(chain, (struct step){.command = SMB2_OPLOCK_BREAK});
    return chain_send(chain, end_break);
}

/* Another client's open waits for our answer, so the oplock is given up at once. */
static void take_break(struct packet *notice)
{
    if (parse_oplock_break(&notice->answer, &broken)) {
        for (struct file *file = handles; file < handles + WIRE_HANDLES; file++) {
            if (memcmp(&file->id, &broken, sizeof(broken)) == 0)
                file->exclusive_until = 0;
        }
        chain_begin(call_new_own(""), NULL, acknowledge_break);
    }
    packet_release(notice);
    transport_await_break(notice);
}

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
    static struct packet notice = {.answered = take_break};

    if (!transport_open())
        return false;
    pauses_start();
    chain_begin(call_new_own(""), NULL, open_root);
    chains_pump();
    transport_await_break(&notice);
    for (; check == CHECK_RUNS; chains_pump())
        transport_turn();
    transport_watch(ipc_socket(), &daemon_has_sent);
    return check == CHECK_PASSED;
}
