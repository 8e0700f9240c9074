/*
 * One SMB connection in one process, which serves one request at a time.
 *
 * A worker never reconnects: when its connection or session is gone it ends, and the daemon repeats
 * the request elsewhere. So every error that it does report is the server's own answer.
 *
 * Invariants, asserted in test builds:
 *
 *   1. Only the main thread calls libsmbclient, runs chains and adds records. The other threads
 *      only look at the sockets and send single messages.
 *   2. A WRITE changes a file only after it has identified that file.
 *   3. Before a WRITE changes a file, shared->committed holds the id of the request. The daemon
 *      repeats a lost request unless it finds that id there.
 *   4. A WRITE with REMOTE_ONCE leaves its handle closed, even if it fails.
 *   5. Reads use only handles of libsmbclient. Handles of our own SMB2 requests are for writing.
 *   6. A chain holds at most CHAIN_LINKS_MAX requests.
 */
#pragma once

#include <dlfcn.h>
#include <libsmbclient.h>
#include <poll.h>
#include <stdnoreturn.h>
#include <unistd.h>

#include "cifscache/check.h"
#include "cifscache/wire.h"

#define ASSERT_MAIN_THREAD() INVARIANT(gettid() == getpid())

/* Calls libsmbclient's function of that name on this process's context. */
#define SMB(function, ...) (session_begin_call(), smbc_getFunction##function(smb)(smb, __VA_ARGS__))

/* The function of that name in a library, even if this program has one too. */
#define ORIGINAL(function)                                                                         \
    ({                                                                                             \
        static void *_Atomic original;                                                             \
        if (!original)                                                                             \
            original = dlsym(RTLD_NEXT, #function);                                                \
        (__typeof__(function) *)original;                                                          \
    })

/* A request, with its paths as URLs, and the answer being built. */
struct call {
    struct wire_request request;
    const char *path;
    char *url;
    char *to_url;
    struct wire_reply reply;
};

/* ipc.c: messages to the daemon. Any thread may send; only the main one adds records. */
extern struct wire_shared *shared;
void ipc_open(int socket, int memory);
int ipc_socket(void);
void ipc_send(const struct wire_reply *reply);
void ipc_add_record(enum wire_kind kind, struct wire_record record, const char *name);
void ipc_flush_records(void);
noreturn void ipc_report_loss(void);

/* serve.c */
noreturn void serve(const struct wire_login *login);

/* session.c */
extern SMBCCTX *smb;
int session_prepare(const struct wire_setup *given);
char *session_url(const char *path);
void session_begin_call(void);
/* Why the last call failed. Does not return if the reason is a lost connection. */
int session_error(void);
/* The same for the NT status of a request that went through chain.c. 0 stays 0. */
int session_status_error(uint32_t status);
bool is_network_error(int error);
struct attr attr_from_stat(const struct stat *status);

/* library.c: -ELIBBAD, with the reason logged, if the overrides would not hold. */
int library_check(void);

/* login.c */
void login_prepare(const struct wire_setup *given);
void login_perform(const struct wire_login *given, struct wire_reply *reply);
/* Takes the outcome of following a path through DFS, and returns the status to report. */
uint32_t login_note_dfs(uint32_t status);

/* files.c */
bool file_is_open(unsigned handle);

/* files.c and namespace.c: each returns 0 or a negative errno, and fills in call->reply. */
int file_open(struct call *call);
int file_read(struct call *call);
int file_write(struct call *call);
int file_close(struct call *call);
int file_copy(struct call *call);
int name_stat(struct call *call);
int name_list(struct call *call);
int name_statfs(struct call *call);
int name_set_mtime(struct call *call);
int name_set_readonly(struct call *call);
int name_mkdir(struct call *call);
int name_rmdir(struct call *call);
int name_unlink(struct call *call);
int name_rename(struct call *call);
/* A stat of the call's path through the library. It leaves call->reply.attr alone. */
int name_describe(struct call *call, struct attr *attr);

/* compound.c: each is false if the request must go through libsmbclient instead. */
bool compound_stat(struct call *call, int *error);
bool compound_read(struct call *call);
bool compound_list(struct call *call, size_t *count);

/* notify.c: returns only if the server refuses or ends the watch. */
int notify_watch(struct call *call);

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

/* overrides.c: what the last call of libsmbclient did, and how the next is to behave. */
struct overrides {
    uint32_t status;         /* the NT status behind errno; 0 if the library made errno up */
    uint32_t resolve_status; /* why a path could not be followed through DFS */
    uint32_t times_status;   /* why times could not be set */
};

extern struct overrides overrides;
void overrides_forbid_unlink(bool forbid);
SMBCFILE *overrides_open_unlisted(const char *url);
/* Whether times are set where the last path led, and not on the share that was mounted. */
void overrides_follow_link(bool follow);
int errno_from_status(uint32_t status);

/* faults.c */
#ifdef CIFSCACHE_FAULTS
void faults_prepare(void);
int faults_run(int (*operation)(struct call *call), struct call *call);
#else
#define faults_prepare() ((void)0)
#define faults_run(operation, call) (operation)(call)
#endif
