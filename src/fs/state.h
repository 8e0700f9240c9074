/*
 * What the files of this layer share.
 *
 * One mutex guards the whole tree in memory. It is never held across a call to the server, the disk
 * or the kernel, and bulk data is copied outside it. Every function of this layer that is not in a
 * public header expects it held; one that "sleeps" lets go of it meanwhile, so its caller holds a
 * reference to each node that it needs afterwards, and looks at them again.
 *
 * Lock order: fs->lock, then the queue locks of the pool, the store and the task threads.
 */
#pragma once

#include <errno.h>

#include "cifscache/fs.h"
#include "cifscache/fs_admin.h"
#include "cifscache/path.h"
#include "cifscache/tasks.h"

struct node;

struct fs {
    const struct config *config;
    struct remote *remote;
    struct store *store;
    struct journal *journal;
    struct tasks *tasks;   /* for work that sleeps */
    struct tasks *pushers; /* and for changes that programs wait for */
    pthread_t housekeeper;

    pthread_mutex_t lock; /* guards all that follows, and all that it leads to */
    GQueue sleepers;      /* of struct fs_call */
    GSequence *timers;
    usec_t housekeeping_at;
    struct fs_kernel kernel;
    dev_t device;
    usec_t next_lock_look;
    bool attached;
    bool detached; /* programs are turned away */
    bool ending;   /* so is the daemon's own work */

    enum remote_state state;
    usec_t answered_at; /* when the server last answered anything */
    bool watch_live;
    usec_t distrust_before; /* older answers count as unverified */
    bool distrust_due;
    usec_t rename_heard_at;
    GQueue events; /* from the watch */

    struct node *root;
    GHashTable *nodes;   /* by inode number */
    GQueue directories;  /* the least recently used first */
    GQueue loose;        /* absent and gone nodes, waiting to be freed */
    uint64_t held_nodes; /* those that the kernel knows */
    uint64_t store_generation;
    GHashTable *handles;

    struct {
        GQueue pieces;
        uint64_t bytes;
        usec_t pause_until;
    } backlog;
    GQueue arrived_pieces;
    unsigned prefetches;  /* pieces that prefetch has in flight */
    uint64_t piece_bytes; /* arrived or on their way */
    uint64_t dirty_bytes; /* written, and only in memory */
    uint64_t bytes_in_transfer;
    GQueue leases;         /* nodes whose path a change on the server is using */
    GQueue written;        /* nodes with edits that are not finished, without `writeback` */
    unsigned errands;      /* mutations and removals that run as tasks */
    uint32_t run;          /* random: tells our hidden names from those of earlier runs */
    uint32_t hidden_names; /* the last number given to one */

    unsigned moving_directories; /* being renamed or removed on the server */
    usec_t directory_moved_at;   /* when the last of them came to rest */

    struct notices *notices;
    struct walks *walks;
    struct changes *changes;
    struct pins *pins;

    struct {
        usec_t asked_at;
        uint64_t total_bytes;
        uint64_t free_bytes;
    } space;
    struct fs_counters counters;
    GHashTable *traffic[2]; /* bytes by inode number, in this period and the last */
    usec_t traffic_since;
};

static inline struct fs *fs_lock(struct fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    return fs;
}

static inline void announce_blocking(const struct fs *fs)
{
    if (fs->kernel.before_blocking)
        fs->kernel.before_blocking();
}

/* In the middle of a call, for work that may take long. */
static inline void fs_unlock(struct fs *fs)
{
    announce_blocking(fs);
    pthread_mutex_unlock(&fs->lock);
}

static inline void fs_unlock_cleanup(struct fs **fs)
{
    pthread_mutex_unlock(&(*fs)->lock);
}

/* Holds the lock to the end of the block. */
#define LOCKED(filesystem)                                                                         \
    __attribute__((cleanup(fs_unlock_cleanup), unused)) struct fs *locked = fs_lock(filesystem)

/* Declares a call for the daemon's own work. */
#define OWN_CALL(name)                                                                             \
    struct fs_call name;                                                                           \
    fs_call_init(&(name), 0)

typedef struct remote_request Request;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Request, remote_request_free)

/* Orders a GTree whose keys point to uint64_t. */
static inline int compare_numbers(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

/* Workers close an idle handle well within this time. */
#define HANDLE_LINGER (2 * SECOND)

/* call.c */

/*
 * Sleeps until wake(channel) or the deadline, or for no reason: the caller checks its condition in
 * a loop. Fails if the call is to end.
 */
int sleep_until(struct fs *fs, struct fs_call *call, const void *channel, usec_t deadline);
void wake(struct fs *fs, const void *channel);
void wake_all(struct fs *fs);

static inline int sleep_on(struct fs *fs, struct fs_call *call, const void *channel)
{
    return sleep_until(fs, call, channel, NEVER);
}

/* Sends a request and sleeps until its answer. If the call ends first, `*request` becomes NULL. */
int ask(struct fs *fs, struct fs_call *call, struct remote_request **request);

/* ask() for a request that is all in its arguments. `attr` may be NULL. */
int ask_about(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
              const char *path, struct attr *attr);

/* MKDIR, RMDIR, UNLINK or RENAME. After a broken connection it finds out what happened. */
int act(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags, const char *path,
        const char *to);

/* Sets the mtime of a directory. */
int set_directory_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                        int64_t mtime);

/* Every callback of a request starts with this. */
void note_answer(struct fs *fs, const struct remote_request *request);

/* Whether the server was not heard, so that `error` says nothing about the file. */
bool is_unanswered(int error);

/* Whether `error` means that nothing has that name, which is so too if nothing can have it. */
bool is_missing(int error);

/* The error that a program should see. */
int public_error(int error);
/* The same for cifscachectl, which can tell a refused login from a refused file. */
int admin_error(int error);

/* Whether what is cached may stand in for an answer that failed with `error`. */
bool may_serve_offline(const struct fs *fs, int error);

/* On a `hard` mount sleeps out an outage and returns 0, for another try. Otherwise `error`. */
int outlast(struct fs *fs, struct fs_call *call, int error);

/* housekeeping.c */

typedef void timer_action(struct fs *fs, struct node *node);

/* Runs `action`, which must not sleep, at `when`. The node is held until then. */
void set_timer(struct fs *fs, usec_t when, timer_action *action, struct node *node);
/* There is work now that needs a look many times a second. */
void housekeeping_hurry(struct fs *fs);
int housekeeping_start(struct fs *fs);
/* Called without the lock, once fs->ending is set. */
void housekeeping_stop(struct fs *fs);

/* status.c */

void count_traffic(struct fs *fs, const struct node *node, uint64_t bytes);

/* watch.c */

struct remote_events watch_events(struct fs *fs);
