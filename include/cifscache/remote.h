/*
 * The server, reached through a pool of worker processes.
 *
 * Paths are as in path.h and hold local names: this layer maps them to the server's and back.
 * Only remote_start() and remote_stop() block. The pool's lock is below every lock of the caller:
 * callbacks run on the pool's thread without it, never from inside a call, and must not block.
 */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "cifscache/attr.h"
#include "cifscache/buffer.h"
#include "cifscache/byte_ranges.h"
#include "cifscache/clock.h"
#include "cifscache/config.h"
#include "cifscache/lock_ranges.h"
#include "cifscache/profile.h"
#include "cifscache/xattrs.h"

/* The most that one request reads or writes. */
#define REMOTE_IO_MAX (UINT32_C(1) << 20)
/* The most background requests that are in flight at once, on the longest link. */
#define REMOTE_DEPTH_MAX 384

/* The most ranges that one file has locked, and the most files that have locks. */
#define REMOTE_LOCKS_MAX 1000
#define REMOTE_LOCKED_FILES_MAX 512
/*
 * The last bytes that a file can have stand for other things than data. Every mount of a share must
 * agree on them, whatever its version.
 */
#define LOCK_RESERVED ((UINT64_C(1) << 63) - 4096)
#define LOCK_FLOCK LOCK_RESERVED        /* flock(), which so stays advisory */
#define LOCK_APPEND (LOCK_RESERVED + 1) /* the end of the file, during an append */
#define LOCK_GATE (LOCK_RESERVED + 2)   /* see worker/smb2/lock.c, also for the spare bytes */
#define LOCK_SPARE (LOCK_RESERVED + 64)
#define LOCK_SPARE_BYTES 4000

struct remote;

enum remote_op {
    REMOTE_STAT,      /* -> attr */
    REMOTE_LIST,      /* -> listing; and the directory's attr, or zeros if the backend lacks it */
    REMOTE_READLINK,  /* of an ATTR_SYMLINK -> link */
    REMOTE_STATFS,    /* -> total_bytes, free_bytes */
    REMOTE_OPEN,      /* to read; leaves a handle for `key`; -> attr */
    REMOTE_READ,      /* offset, length -> data, short at the end of the file; see attr */
    REMOTE_WRITE,     /* carries out `intent`, with `data`, if any, at `offset`; -> attr */
    REMOTE_SET_MTIME, /* of a directory: the steps of `intent` that set times */
    REMOTE_SYNC,      /* flushes a directory, as far as the server allows */
    REMOTE_MKDIR,
    REMOTE_RMDIR,
    REMOTE_UNLINK, /* a file, also a read-only one; -EISDIR for a directory */
    REMOTE_RENAME, /* to `to`; -EEXIST if it is taken, unless REMOTE_REPLACE. Case may differ. */
    /* The next two give -ESTALE unless the file has the id of intent.expected. */
    REMOTE_LINK,      /* `to` becomes a further name of the file; -EEXIST if it is taken */
    REMOTE_SET_XATTR, /* `data` is a name, its NUL, and a value; an empty one removes it */
    REMOTE_XATTRS,    /* -> attr, and in `data` what xattrs_from_bytes() takes */
    REMOTE_HOLES,     /* -> attr, and in `data` some or all of them, as struct byte_range */
    REMOTE_SNAPSHOTS, /* of the path, or else of the share -> in `data` their times */

    /*
     * On the server: `length` bytes at `offset`, into the file `to` at to_offset. -ESTALE unless
     * the source has the id of `attr`, and the target that of intent.expected. The intent may
     * also have INTENT_RESIZE, to no less than the end of the copy, `born_by` and `follows`.
     */
    REMOTE_COPY,
    /*
     * Makes `data`, an array of struct lock_range, all that this mount has locked of the file
     * `ino`, which has the id of intent.expected. It either only adds to the last set or only takes
     * from it. -EAGAIN if another client is in the way. -> lock_tenure, leased, undisturbed; and
     * attr, if it has added and the file was not undisturbed.
     *
     * SMB's locks bind every handle but the one that took them. So that *lock handle* also serves
     * the file's reads and writes, and nothing closes it while it has a lock. With a lease it stays
     * for the next lock, until remote_yield() or for a minute.
     */
    REMOTE_LOCK,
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
     * wait until it is done. A failure to close a written handle becomes its error. A WRITE spares
     * one handle that it can use itself.
     */
    REMOTE_EXCLUSIVE = 1 << 0,
    REMOTE_ONCE = 1 << 1,    /* READ, WRITE, OPEN: close the handle before answering */
    REMOTE_PATIENT = 1 << 2, /* stay queued through an outage */
    REMOTE_LONG = 1 << 3,    /* LIST: it is known not to fit in one message */
    REMOTE_REPLACE = 1 << 4, /* RENAME of a file: a file at `to` is replaced, in one step */
    /*
     * Ends with a flush to the server's disk, where the backend has one: of the file for a WRITE,
     * and otherwise of the directory that changed, as far as the server allows that. The change of
     * a name succeeds even if that flush fails, and its connection then counts as broken.
     */
    REMOTE_FLUSH = 1 << 5,
    REMOTE_APPEND_FOLLOWS = 1 << 6, /* WRITE: an append on the same handle is likely to come next */
    REMOTE_OF_SYMLINK = 1 << 7,     /* UNLINK: Windows has symlinks that count as directories */
    REMOTE_TEST = 1 << 8,           /* LOCK: only finds out whether it could */
    REMOTE_POLLS = 1 << 9, /* LOCK: the caller will try again, so a false -EAGAIN does no harm */
    REMOTE_GIVES_WAY = 1 << 10,    /* READ: see -EAGAIN below */
    REMOTE_RIGHTS = 1 << 11,       /* LIST, or STAT of a directory: -> is_write_protected */
    REMOTE_COUNTS_LINKS = 1 << 12, /* STAT: -> attr.links */
    REMOTE_MARKS_SPARSE = 1 << 13, /* HOLES: Samba tells them only of a file that is marked so */
};

/* The locks that the request relied on have been lost. */
#define REMOTE_ELOST ENOLINK

/* A RENAME could not replace its target, perhaps only because someone has that open. */
#define REMOTE_EHELD ETXTBSY

/* The steps of an intent, in the order in which they happen. The data is written after the cut. */
enum intent_step {
    INTENT_CREATE = 1 << 0,       /* -EEXIST if the name is taken */
    INTENT_IF_UNCHANGED = 1 << 1, /* needs the size of `expected`, and its mtime unless that is 0 */
    INTENT_CUT = 1 << 2,          /* sets the size to `cut` */
    INTENT_RESIZE = 1 << 3,       /* sets the size to `size` */
    /* These need REMOTE_ONCE. */
    INTENT_SET_READONLY = 1 << 4,
    INTENT_SET_MTIME = 1 << 5,
    INTENT_MTIME_IF_ALLOWED = 1 << 6, /* a server that forbids setting the mtime is no error */
    /* The program gave a name, so the backend may check for the expected file after the change. */
    INTENT_BY_NAME = 1 << 7,
    /* Keeps other mounts from appending, from before the check until the handle is closed. */
    INTENT_APPEND = 1 << 8,
    INTENT_SET_ATIME = 1 << 9, /* beside the mtime */
    INTENT_SPARSE = 1 << 10,   /* before the cut: marks the file as sparse, if the server can */
    INTENT_ZERO = 1 << 11, /* after the data: makes a hole of `zeroed`; -EOPNOTSUPP if it cannot */
};

/* The file is the expected one, but not in the expected version. */
#define REMOTE_ECHANGED EBADE

/*
 * All that one WRITE is to do to one file. The backend decides how many messages that takes. One
 * with no steps and no data only opens the file for writing, and identifies it.
 *
 * Nothing is changed unless the handle belongs to the expected file: otherwise the answer is
 * -ESTALE, or -REMOTE_ECHANGED for INTENT_IF_UNCHANGED. Both report the file that was found in
 * `attr`.
 *
 * On success `attr` has the file's id and flags. Its size and mtime are those after the close with
 * REMOTE_ONCE, and otherwise those that the handle last reported before any change.
 */
struct remote_intent {
    unsigned steps;       /* enum intent_step */
    struct attr expected; /* an id of 0 matches any file */
    int64_t born_by;      /* servers reuse ids, so a file born later is another. 0 matches any */
    uint64_t cut;
    uint64_t size;
    struct byte_range zeroed;
    int64_t mtime; /* the server keeps whole microseconds at best */
    int64_t atime;
    bool readonly;
    /*
     * If this is not 0 and that connection has broken by the time a worker would take the request,
     * it fails with -ECONNRESET: the file may have changed in any way meanwhile.
     */
    uint64_t follows;
};

struct remote_entry {
    char *name; /* passes name_is_valid() */
    struct attr attr;
};

/*
 * Beyond the server's own answers, `error` can be:
 *   -EHOSTDOWN     an outage, or the server has said "try again" for all of `timeout`. If sent_at
 *                  is not 0, it may have carried the request out.
 *   -EKEYREJECTED  the server refuses the login.
 *   -ECONNRESET    the connection broke under a request that is unsafe to repeat (MKDIR, RMDIR,
 *                  UNLINK, RENAME, LINK, and a WRITE that changes anything). The server may have
 *                  carried out any part of it. All others are repeated unseen.
 *   -EHOSTUNREACH  the target of a DFS link is away, and the mount's own server is not.
 *   -EAGAIN        a READ that no program waits for has given way to another client.
 *   -ESHUTDOWN     remote_stop() was called.
 */
struct remote_request {
    enum remote_op op;
    enum remote_priority priority;
    unsigned flags; /* enum remote_flag */
    char *path;     /* owned, as are `to`, `data`, `listing` and `link` */
    char *to;
    uint64_t key; /* requests with equal key, path and access may share a handle */
    uint64_t ino; /* if that file has a lock handle, a READ, an OPEN or a WRITE goes through it */
    uint64_t tenure; /* unless 0: once those locks are lost, the request fails with -REMOTE_ELOST */
    uint64_t offset;
    uint64_t to_offset;
    uint64_t length;
    struct buffer *data;
    struct remote_intent intent;
    void (*done)(struct remote_request *request); /* hands the request back */
    void *owner;

    int error;
    bool untouched; /* a WRITE failed at opening or checking the file, and changed nothing */
    bool hit_lock;  /* a READ failed because another client has locked some of those bytes */
    bool is_write_protected; /* the server says that we may not add every kind of entry */
    bool is_delete_pending;  /* a STAT's file is deleted, and keeps its name until its last close */
    bool leased;          /* nobody else has the file open, and the event `lease` will end that */
    bool undisturbed;     /* and that has been so since the last LOCK */
    uint64_t lock_tenure; /* names the file's locks for as long as it has any */
    usec_t sent_at;       /* when a worker last took it: the answer is no older than this */
    uint64_t connection; /* the one that answered: a number that is never 0, and never used again */
    /*
     * A READ reports the attributes that its handle had after the first read through it, or at
     * the OPEN that made it.
     */
    struct attr attr;
    /*
     * After a WRITE: the latest time of birth that the server can report for this file until it is
     * next written, or 0 if that is unknown. Samba may derive that time from the file's others.
     */
    int64_t born_by;
    GArray *listing; /* of struct remote_entry */
    char *link;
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
    CHANGED_ATTRIBUTES, /* or its permissions, and not its data */
    CHANGED_RENAMED,    /* `path` became `to` */
};

struct remote_events {
    void (*state)(void *context, enum remote_state state);
    /* The watch became live or stopped being so. */
    void (*watch)(void *context, bool live);
    /* Changes went unreported, as after an overflow, and the watch is armed again. */
    void (*missed)(void *context);
    void (*change)(void *context, enum remote_change change, const char *path, const char *to);
    /*
     * The lease of a lock handle has ended, perhaps with its locks. If it is only `breaking`, the
     * other client waits until remote_yield(), but for no more than a second.
     */
    void (*lease)(void *context, uint64_t ino, bool breaking);
    /* A connection has broken; see remote_epoch(). */
    void (*broken)(void *context);
    void *context;
};

/*
 * `config` and `profile` must outlive the pool. Once the profile lacks stable ids, every id that is
 * reported is 0, and every id that is expected matches.
 */
struct remote *remote_new(const struct config *config, struct profile *profile,
                          const struct remote_events *events);

/*
 * Proves one login, reads the root's attributes and arms the watch. On failure `*cause` is a
 * sentence for the user. After -EHOSTDOWN (unknown host, unreachable) the pool is offline and keeps
 * trying; after any other error it can only be freed.
 */
int remote_start(struct remote *remote, struct attr *root, char **cause);

/* Fails what is unanswered, and ends every worker. Nothing may be submitted afterwards. */
void remote_stop(struct remote *remote);
void remote_free(struct remote *remote);

/* A worker that holds locks, on its way from one daemon to the next. */
struct bequest {
    int fds[4];
};

/* Ends all other workers, and the pool with them. Returns an array of struct bequest. Blocks. */
GArray *remote_bequeath(struct remote *remote);
/* Takes over the descriptors. If the worker cannot be used, it ends, and its locks with it. */
void remote_inherit(struct remote *remote, struct bequest bequest);

/* 0, or the error of every request for `path`, because SMB cannot spell it. */
int remote_check_path(const struct remote *remote, const char *path);

/* False if the backend in use ignores REMOTE_FLUSH. */
bool remote_can_flush(struct remote *remote);
/* False if it fails every REMOTE_LOCK. */
bool remote_can_lock(struct remote *remote);

bool remote_can_list_snapshots(struct remote *remote);
/* Gives up the lease of the file's lock handle, and closes that unless it has locks. */
void remote_yield(struct remote *remote, uint64_t ino);
bool remote_tenure_is_lost(struct remote *remote, uint64_t tenure);

/* That of the locks which the server has on the file, or 0. */
uint64_t remote_tenure_of(struct remote *remote, uint64_t ino);

/* Rises when a connection breaks: the server may have restarted and lost what it had accepted. */
uint64_t remote_epoch(struct remote *remote);

/*
 * Whether a connection is still open and has answered since the epoch last rose, and no close of a
 * written handle has failed on it. Then the server has all that it accepted on that connection.
 */
bool remote_connection_survived(struct remote *remote, uint64_t connection);

enum direction {
    DOWNLOAD,
    UPLOAD,
    DIRECTION_COUNT,
};

struct remote_link {
    uint64_t window;       /* bytes in flight that keep the link full */
    uint32_t request_size; /* the size for a request of a stream: a multiple of 64 KiB */
    unsigned requests;     /* how many small ones keep the link full */
    usec_t round_trip;
    bool is_long; /* a round trip takes much longer than a server needs for a request */
};

struct remote_link remote_link(struct remote *remote, enum direction direction);

struct remote_status {
    enum remote_state state;
    enum backend backend; /* BACKEND_AUTO until the first login */
    bool watch_live;
    unsigned connections; /* those to the targets of DFS links included */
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
