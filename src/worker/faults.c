/*
 * Fault injection, in builds with -Dfaults=true. CIFSCACHE_SMB_FAULT=N:KIND strikes the Nth request
 * that any worker of the mount receives. The count starts at 1 with the stat of the root, takes in
 * the closing of handles and repeated requests, and leaves out logins and the watch.
 *
 *   before    the connection is lost before the server sees the request
 *   after     the connection is lost after the server has carried it out
 *   eio       the request fails with EIO, and is not carried out
 *   crash     the worker dies without a word
 *   nonsense  the worker answers with bytes that are no message
 *   names     from the Nth request on, listings also hold names such as ".." and "a/b"
 *
 * With N = 0, "check" fails the trial of Samba's private calls, and "checkcrash" crashes in it.
 *
 * When it strikes, "injected SMB fault" goes to the stderr of a mount in the foreground.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "worker.h"

static _Atomic uint64_t *requests; /* shared by all workers */
static uint64_t target;
static const char *kind;

void faults_prepare(void)
{
    const char *setting = getenv("CIFSCACHE_SMB_FAULT");
    char *rest;

    if (!setting)
        return;
    target = strtoull(setting, &rest, 10);
    kind = *rest == ':' ? rest + 1 : "before";
    requests =
        mmap(NULL, sizeof(*requests), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (requests == MAP_FAILED)
        _exit(1);
}

bool faults_spoil_check(void)
{
    if (g_strcmp0(kind, "checkcrash") == 0)
        _exit(1);
    return g_strcmp0(kind, "check") == 0;
}

static void add_hostile_names(const struct call *call)
{
    static const char *const names[] = {"..", ".", "", "../escape", "a/b", "/etc", "a\\b", "\xff"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        call_add_record(call, WIRE_ENTRIES, (struct wire_record){0}, names[i]);
    ipc_flush_records();
}

static void lose_connection(struct call *call G_GNUC_UNUSED)
{
    ipc_report_loss();
}

static void fail_with_eio(struct call *call)
{
    call->reply.error = -EIO;
}

static noreturn void send_nonsense(void)
{
    uint8_t noise[sizeof(struct wire_reply) + 7];

    memset(noise, 0xa5, sizeof(noise));
    send(ipc_socket(), noise, sizeof(noise), MSG_NOSIGNAL);
    for (;;)
        pause();
}

/* Returns whether the call is still to be carried out. */
static bool strike(struct call *call)
{
    if (g_str_equal(kind, "crash"))
        _exit(1);
    if (g_str_equal(kind, "nonsense"))
        send_nonsense();
    if (g_str_equal(kind, "after")) {
        call->before_reply = lose_connection;
        return true;
    }
    if (!g_str_equal(kind, "eio")) {
        shared->committed = call->request.id;
        ipc_report_loss();
    }
    /* A request that fails still ends the handle that it was to close. */
    call->before_reply = fail_with_eio;
    if (call->request.handle != WIRE_NO_HANDLE && call->request.flags & REMOTE_ONCE)
        call->request.op = WIRE_CLOSE;
    return call->request.op == WIRE_CLOSE;
}

void faults_start(const struct backend_ops *backend, struct call *call)
{
    uint64_t number = requests && call->request.op != WIRE_WATCH ? ++*requests : 0;

    if (number && g_str_equal(kind, "names")) {
        if (number >= target && call->request.op == REMOTE_LIST)
            add_hostile_names(call);
    } else if (number && number == target) {
        (void)fprintf(stderr, "cifscache: injected SMB fault %s at request %" G_GUINT64_FORMAT "\n",
                      kind, number);
        if (!strike(call)) {
            call_finish(call, -EIO);
            return;
        }
    }
    backend->start(call);
}
