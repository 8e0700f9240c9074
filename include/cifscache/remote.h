/*
 * The server, reached through a pool of worker processes.
 *
 * Paths are as in path.h and hold local names: this layer maps them to the server's and back.
 * Only remote_start() and remote_stop() block. The pool's lock is below every lock of the caller:
 * callbacks run on the pool's thread without it, never from inside a call, and must not block.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "cifscache/attr.h"
#include "cifscache/buffer.h"
#include "cifscache/clock.h"
#include "cifscache/config.h"

/* The most that one request reads or writes. */
#define REMOTE_IO_MAX (UINT32_C(1) << 20)

struct remote;

enum remote_op {
    REMOTE_STAT,         /* -> attr */
    REMOTE_LIST,         /* -> listing */
    REMOTE_STATFS,       /* -> total_bytes, free_bytes */
    REMOTE_OPEN,         /* leaves a handle for `key`; -> attr with REMOTE_WANT_ATTR */
    REMOTE_READ,         /* offset, length -> data, short at the end of the file; see attr */
    REMOTE_WRITE,        /* offset, data: all of it or an error */
    REMOTE_TRUNCATE,     /* to `offset` bytes */
    REMOTE_CLOSE,        /* only what REMOTE_EXCLUSIVE does; succeeds while offline too */
    REMOTE_SET_MTIME,    /* to attr.mtime, of which the server keeps whole microseconds */
    REMOTE_SET_READONLY, /* to ATTR_READONLY of attr.flags */
    REMOTE_MKDIR,
    REMOTE_RMDIR,
    REMOTE_UNLINK, /* a file, also a read-only one; -EISDIR for a directory */
    REMOTE_RENAME, /* to `to`; -EEXIST if another file has that name. Case alone may differ. */
    REMOTE_COPY,   /* on the server: `length` bytes at `offset`, into the file `to` at to_offset */
};

enum remote_priority {
    PRIORITY_DEMAND, /* a program waits for it */
    PRIORITY_STREAM, /* read-ahead, and the writes of an open file: within the link's window */
    PRIORITY_BULK,   /* prefetch, warming and uploads: within the window and bwlimit */
    PRIORITY_COUNT,
};

enum remote_flag {
    /*
     * Runs when no handle is open at or below `path` and `to`. Requests that would open one there
     * wait until it is done. A failure to close a written handle becomes its error.
     */
    REMOTE_EXCLUSIVE = 1 << 0,
    REMOTE_ONCE = 1 << 1,    /* READ, WRITE, OPEN: close the handle before answering */
    REMOTE_PATIENT = 1 << 2, /* stay queued through an outage */
    /* How to open the file. OPEN takes all; WRITE takes the last three, to save a round trip. */
    REMOTE_WANT_ATTR = 1 << 3,
    REMOTE_WRITABLE = 1 << 4,
    REMOTE_CREATE = 1 << 5,
    REMOTE_MUST_CREATE = 1 << 6, /* -EEXIST if it is there */
    REMOTE_EMPTY = 1 << 7,       /* cut it to zero bytes */
    REMOTE_IN_STEPS = 1 << 8,    /* not as one compound message, in which it would not fit */
};

#define REMOTE_OPENS_TO_WRITE (REMOTE_WRITABLE | REMOTE_CREATE | REMOTE_MUST_CREATE | REMOTE_EMPTY)

struct remote_entry {
    char *name; /* passes name_is_valid() */
    struct attr attr;
};

/*
 * Beyond the server's own answers, `error` can be:
 *   -EHOSTDOWN     an outage. If sent_at is not 0, the server may have carried the request out.
 *   -EKEYREJECTED  the server refuses the login.
 *   -ECONNRESET    the connection broke under a request that is unsafe to repeat (MUST_CREATE,
 *                  MKDIR, RMDIR, UNLINK, RENAME). All others are repeated unseen.
 *   -ESHUTDOWN     remote_stop() was called.
 */
struct remote_request {
    enum remote_op op;
    enum remote_priority priority;
    unsigned flags; /* enum remote_flag */
    char *path;     /* owned, as are `to`, `data` and `listing` */
    char *to;
    uint64_t key; /* requests with equal key, path and access may share a handle */
    uint64_t offset;
    uint64_t to_offset;
    uint64_t length;
    struct buffer *data;
    void (*done)(struct remote_request *request); /* hands the request back */
    void *owner;

    int error;
    usec_t sent_at; /* when a worker last took it: the answer is no older than this */
    /*
     * A READ reports the attributes that its handle had after the first read through it, or at
     * the OPEN that made it.
     */
    struct attr attr;
    GArray *listing; /* of struct remote_entry */
    uint64_t total_bytes;
    uint64_t free_bytes;
};

/* Demand priority, no flags, and a copy of `path`. */
struct remote_request *remote_request_new(enum remote_op op, const char *path);
void remote_request_free(struct remote_request *request);

void remote_submit(struct remote *remote, struct remote_request *request);

/* These two take a submitted request whose callback has not returned yet. */
void remote_promote(struct remote *remote, struct remote_request *request);
/* True if no worker had it: then it is the caller's again, and its callback never runs. */
bool remote_cancel(struct remote *remote, struct remote_request *request);

enum remote_state {
    REMOTE_ONLINE, /* also while reconnecting, for up to `timeout` */
    REMOTE_OFFLINE,
    REMOTE_REFUSED,
};

enum remote_change {
    CHANGED_ADDED,
    CHANGED_REMOVED,
    CHANGED_MODIFIED,
    CHANGED_RENAMED, /* `path` became `to` */
};

struct remote_events {
    void (*state)(void *context, enum remote_state state);
    /* The watch became live or stopped being so. */
    void (*watch)(void *context, bool live);
    /* Changes went unreported, as after an overflow, and the watch is armed again. */
    void (*missed)(void *context);
    void (*change)(void *context, enum remote_change change, const char *path, const char *to);
    void *context;
};

/* `config` must outlive the pool. */
struct remote *remote_new(const struct config *config, const struct remote_events *events);

/*
 * Proves one login, reads the root's attributes and arms the watch. On failure `*cause` is a
 * sentence for the user. After -EHOSTDOWN (unknown host, unreachable) the pool is offline and keeps
 * trying; after any other error it can only be freed.
 */
int remote_start(struct remote *remote, struct attr *root, char **cause);

/* Fails what is unanswered, and ends every worker. Nothing may be submitted afterwards. */
void remote_stop(struct remote *remote);
void remote_free(struct remote *remote);

/* 0, or the error of every request for `path`, because SMB cannot spell it. */
int remote_check_path(const struct remote *remote, const char *path);

/* Rises when a connection breaks: the server may have restarted and lost what it had accepted. */
uint64_t remote_breaks(struct remote *remote);

struct remote_link {
    uint64_t window; /* bytes in flight that keep the link full */
    uint32_t piece;  /* the size for a request of a stream: a multiple of 64 KiB */
};

struct remote_link remote_link(struct remote *remote);

struct remote_status {
    enum remote_state state;
    bool watch_live;
    unsigned connections; /* the watch's included */
    unsigned queued;
    usec_t round_trip;
    uint64_t requests;
    uint64_t request_time; /* microseconds that workers spent on them */
    uint64_t listings;
    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t outages;
    uint64_t workers_replaced;
};

void remote_status(struct remote *remote, struct remote_status *status);
