/*
 * The lowest room of the filesystem: the lock, waiting, timers, and requests to the server.
 *
 * Invariants:
 * - One mutex guards the state of every room. Every function of src/fs that is not in a public
 *   header expects it held.
 * - It is never held while waiting for the server, the disk or the kernel, nor while bulk data is
 *   copied. A function that "sleeps" lets go of it meanwhile, so its caller holds a reference to
 *   each node that it needs afterwards, and looks at them again.
 * - Lock order: this mutex, then the queue locks of the pool, the cache and the task threads.
 * - No request is submitted once `ending` is set.
 */
#pragma once

#include <errno.h>

#include "cifscache/check.h"
#include "cifscache/fs.h"
#include "cifscache/fs_admin.h"
#include "cifscache/ledger.h"
#include "cifscache/path.h"
#include "cifscache/tasks.h"
#include "events.h"

/* A member that other rooms may read, and only this room may change. */
#ifdef ROOM_CORE
#define CORE_OWNED
#else
#define CORE_OWNED const
#endif

struct fs {
    /* Set at the start, and not guarded. */
    const struct config *config;
    struct remote *remote;
    struct cache *cache;
    struct journal *journal;
    struct ledger *ledger;
    struct tasks *tasks;   /* for work that sleeps */
    struct tasks *pushers; /* and for changes that programs wait for */
    const struct fs_events *events;
    struct profile profile; /* needs no lock */

    pthread_mutex_t lock; /* guards all that follows, and all that it leads to */
    CORE_OWNED struct fs_kernel kernel;
    CORE_OWNED enum remote_state state;
    CORE_OWNED usec_t answered_at; /* when the server last answered anything */
    CORE_OWNED bool detached;      /* programs are turned away */
    CORE_OWNED bool ending;        /* so is the daemon's own work */
    struct fs_counters counters;   /* any room adds to these */

    /* The state of each room. Only its own files know these types. */
    struct core *core;
    struct tree *tree;
    struct kernel_state *kernel_state;
    struct coherence *coherence;
    struct reads *reads;
    struct uploads *uploads;
    struct changes *changes;
    struct locks *locks;
    struct watchers *watchers;
    struct walks *walks;
    struct pins *pins;
    struct space *space;
    struct traffic_log *traffic;
    struct top *top;
};

static inline struct fs *fs_lock(struct fs *fs)
{
    MAY_BLOCK();
    pthread_mutex_lock(&fs->lock);
    if (CHECKS_ENABLED)
        check_lock_is_held = true;
    return fs;
}

static inline void fs_unlock_cleanup(struct fs **fs)
{
    ASSERT_LOCKED();
    if (CHECKS_ENABLED)
        check_lock_is_held = false;
    pthread_mutex_unlock(&(*fs)->lock);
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
    fs_unlock_cleanup(&fs);
}

/* For a copy of at most SMALL_FILE_MAX, which takes less time than waking another thread. */
static inline void fs_unlock_briefly(struct fs *fs)
{
    fs_unlock_cleanup(&fs);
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

/* core.c. The first two need no lock. */

struct fs *core_new(const struct config *config, const struct fs_events *events);
void core_free(struct fs *fs);

void core_set_kernel(struct fs *fs, const struct fs_kernel *kernel);

/* These wake every sleeper. */
void core_set_state(struct fs *fs, enum remote_state state);
void core_detach(struct fs *fs);
/* Ends the calls that wait for a lock, and at `when` all that can be repeated. */
void core_pause(struct fs *fs, usec_t when);
void core_end(struct fs *fs);

/* announce.c */

/* `path` may be NULL. */
void core_announce(struct fs *fs, enum fs_event_kind kind, const char *path, int error);
enum fs_event_kind event_of_state(enum remote_state state);

/* wait.c */

/*
 * Sleeps until wake(wait_key) or the deadline, or for no reason: the caller checks its condition in
 * a loop. Fails if the call is to end.
 */
int sleep_until(struct fs *fs, struct fs_call *call, const void *wait_key, usec_t deadline);
void wake(struct fs *fs, const void *wait_key);

static inline int sleep_on(struct fs *fs, struct fs_call *call, const void *wait_key)
{
    return sleep_until(fs, call, wait_key, NEVER);
}

/* On a `hard` mount sleeps through an outage and returns 0, for another try. Otherwise `error`. */
int core_wait_out_outage(struct fs *fs, struct fs_call *call, int error);

/* When the link counts as stalled, if a small request sent now has had no answer. */
usec_t core_stall_deadline(struct fs *fs);

/* cache_wait() and journal_sync(). Both sleep. */
int wait_for_cache(struct fs *fs, ticket_t ticket);
int core_sync_journal(struct fs *fs);

/* server.c */

/* The caller has checked that `ending` is not set. */
void core_submit(struct fs *fs, struct remote_request *request);

/* Sends a request and sleeps until its answer. If the call ends first, `*request` becomes NULL. */
int core_send_request(struct fs *fs, struct fs_call *call, struct remote_request **request);

/* The same for one that gives a file a name, which it waits for as core_await_deletion() does. */
int core_send_naming_request(struct fs *fs, struct fs_call *call, struct remote_request **request);

/*
 * A deleted file keeps its name until its last close. Sleeps until the name is free, or gives
 * -EBUSY after a while. -EEXIST if its file is not deleted.
 */
int core_await_deletion(struct fs *fs, struct fs_call *call, const char *path, unsigned flags);

/* core_send_request() for a request that is all in its arguments. `attr` may be NULL. */
int core_query_path(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
                    const char *path, struct attr *attr);

struct name_change {
    enum remote_op op; /* MKDIR, RMDIR, UNLINK, RENAME or LINK */
    unsigned flags;
    const char *path;
    const char *to;
    const struct attr *subject; /* the file at `path`; or NULL, if a second try can do no harm */
    bool checks_subject;        /* LINK: another file at `path` gives -ESTALE */
};

/* After a broken connection it finds out what happened. Sleeps. */
int core_send_name_change(struct fs *fs, struct fs_call *call, struct name_change change);

static inline int core_change_name(struct fs *fs, struct fs_call *call, enum remote_op op,
                                   unsigned flags, const char *path, const char *to)
{
    return core_send_name_change(fs, call,
                                 (struct name_change){op, flags, path, to, .subject = NULL});
}

/* Carries out a CHANGE_DIRTIME or a CHANGE_XATTR at `path`, if that has the `id` or it is 0.
 * Sleeps. */
int core_change_in_place(struct fs *fs, struct fs_call *call, const struct change_record *record,
                         const char *path, uint64_t id, unsigned flags);
/* The flags of a change that a program waits for. */
unsigned core_program_flags(const struct fs *fs);

/* Every callback of a request starts with this. */
void core_note_answer(struct fs *fs, const struct remote_request *request);

/* The watch has reported a rename, so an idle handle of ours may bear a former path. */
void core_note_rename(struct fs *fs);

/* errors.c: these need no lock. */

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

/* timer.c: the housekeeper thread runs the timers. */

typedef void timer_action(struct fs *fs, struct node *node);

/* Runs `action`, which must not sleep, at `when`, and then `release`. See node_set_timer(). */
void core_set_timer(struct fs *fs, usec_t when, timer_action *action, struct node *node,
                    void (*release)(struct node *node));

/* Runs those that are due. */
void core_run_timers(struct fs *fs);

/* Sleeps until a timer is due or a tick has passed, which is shorter if `busy`. */
int core_await_tick(struct fs *fs, struct fs_call *call, bool busy);

/* There is work now that needs the housekeeper many times a second. */
void core_hurry_housekeeper(struct fs *fs);
