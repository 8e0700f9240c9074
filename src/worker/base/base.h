/*
 * What both backends of a worker stand on: its requests, its socket to the daemon, and its TCP
 * connections.
 *
 * Invariants:
 * - A worker never reconnects. When its connection or session is gone it ends, and the daemon
 *   repeats its requests elsewhere. So every error that it does report is the server's own answer.
 * - Only the main thread calls Samba and adds records. The other threads only look at the sockets
 *   and send single messages.
 * - Before a request changes the share, shared->committed has reached its id. The daemon repeats a
 *   lost request unless it has.
 * - Every request that is received is finished exactly once, or the worker ends.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdnoreturn.h>
#include <unistd.h>

#include "cifscache/check.h"
#include "cifscache/wire.h"
#include "ntstatus.h"

#define ASSERT_MAIN_THREAD() INVARIANT(gettid() == getpid())

/* The function of that name in a library, even if this program has one too. */
#define ORIGINAL(function)                                                                         \
    ({                                                                                             \
        static void *_Atomic original;                                                             \
        if (!original)                                                                             \
            original = dlsym(RTLD_NEXT, #function);                                                \
        (__typeof__(function) *)original;                                                          \
    })

/* A request, and the answer being built. */
struct call {
    struct wire_request request;
    char *path;
    char *to;
    uint8_t *data; /* in the shared memory */
    struct wire_reply reply;
    void (*before_reply)(struct call *call); /* for injected faults; may be NULL */
};

struct backend_ops {
    /* Returns when the daemon has sent a request. The earlier ones go on meanwhile. */
    void (*await_request)(void);
    /* Carries the call out, and calls call_finish() now or later. */
    void (*start)(struct call *call);
};

/* ipc.c */
extern struct wire_shared *shared;
void ipc_open(int socket, int memory);
int ipc_socket(void);
void ipc_send(const struct wire_reply *reply);
void ipc_flush_records(void);
noreturn void ipc_report_loss(void);
/* NULL if none is waiting. */
struct call *call_receive(void);
/* A call of the worker's own. The daemon does not hear of it. */
struct call *call_new_own(const char *path);
/* The records of one call must be flushed before another call adds any. */
void call_add_record(const struct call *call, enum wire_kind kind, struct wire_record record,
                     const char *name);
/* Sends a message about the call that has no content. */
void call_report(const struct call *call, enum wire_kind kind);
/* Sends the reply, and frees the call. */
void call_finish(struct call *call, int error);
/* Whether a WRITE has found the file that it expects. Puts `found` into the reply. */
int call_check_expected(struct call *call, const struct attr *found, int64_t born);

static inline bool call_closes_file(const struct call *call)
{
    return call->request.flags & REMOTE_ONCE || call->request.handle == WIRE_NO_HANDLE;
}

/* What the failure to set the mtime means for the intent. */
static inline int intent_mtime_error(const struct remote_intent *intent, int error)
{
    bool forbidden = error == -EACCES || error == -EPERM;

    return forbidden && intent->steps & INTENT_MTIME_IF_ALLOWED ? 0 : error;
}

/* sockets.c: the TCP connections that libsmbclient makes. */
#define SOCKETS_MAX 64

struct traffic {
    uint32_t segments_in;
    uint32_t segments_out;
    bool drained; /* nothing waits to be read or acknowledged */
};

void sockets_prepare(const struct wire_setup *given);
int sockets_start_monitor(void);
bool sockets_host_unknown(void);
/*
 * Call between requests. From then on, the loss of any socket that is open now counts as a broken
 * connection. Lists those sockets for poll().
 */
unsigned sockets_mark_established(struct pollfd fds[SOCKETS_MAX]);
bool sockets_broken(void);
struct traffic sockets_traffic(void);
