/*
 * The state of this layer. A pool is the workers of one share: the mount's own, or the target of a
 * DFS link. One thread, one lock and one zygote serve all pools.
 *
 * Every function here expects the lock held. Any thread may give a job to a worker. Only the pools'
 * thread reads from workers, starts and ends them, and takes a job from one, so it may use a worker
 * and its jobs with the lock released. Callbacks run on that thread, without the lock.
 *
 * A worker is LOGGING_IN, then READY, and from either state DYING.
 *
 * Invariants. Test builds assert them as jobs move, and in pool_check_invariants().
 *
 *   1. A submitted job is in exactly one place: a queue, the `parked` queue of a barrier or of a
 *      handle, the list of barriers (where it stays while it runs), a worker, or `finished`.
 *   2. A job leaves a lost worker only when that is reaped. The link counts one flight for each job
 *      that a worker has.
 *   3. A worker has no more jobs than its capacity. Only a job that has its handle to itself opens
 *      or closes it.
 *   4. A worker that is only there for the watch has no job. The watch is live only while it has a
 *      worker.
 *   5. READY workers exist only while their pool is online. Each has a connection number that is
 *      not 0 and does not count as broken.
 *   6. No job starts after the connection that it `follows` has broken, or its tenure is lost.
 *   7. A file has at most one lock handle that is not superseded, and that is on a READY worker.
 *
 * Each file calls only those above it in this list, except that the first three call each other.
 *
 *   job.c           requests, their queues, and how they end
 *   leases.c        lock handles, tenures, and breaks of leases
 *   barrier.c       exclusive requests
 *   compounds.c     which jobs go as one message
 *   worker.c        the record of each worker, and the numbers of connections
 *   login_failure.c why there is no session, in words
 *   logins.c        when a login may start: backoff and refusals
 *   watch.c         the change watch
 *   loss.c          ending workers, and repeating or failing their jobs
 *   health.c        deadlines and outages
 *   routes.c        which pool serves a path; DFS links
 *   placement.c     which worker and handle suit a job
 *   dispatch.c      which job goes next, and when handles close
 *   growth.c        starting and retiring workers
 *   replies.c       what workers answer
 *   bequest.c       workers with locks, passed on to the next daemon
 *   thread.c        the thread
 *   remote.c        the calls of the layer above
 */
#pragma once

#include <errno.h>
#include <pthread.h>

#include "cifscache/check.h"
#include "ipc/arena.h"
#include "ipc/identity.h"
#include "ipc/message.h"
#include "ipc/spawner.h"
#include "link.h"

#define POOL_SLEEP_MAX SECOND
/* The jobs that a worker of the smb2 backend takes at once. */
#define SMB2_CAPACITY 512

/* Each priority has a queue for each lane, so a full window in one direction blocks no other. */
enum lane {
    LANE_DOWNLOAD = DOWNLOAD,
    LANE_UPLOAD = UPLOAD,
    LANE_METADATA,
    LANE_COUNT,
};

struct job {
    struct remote_request request; /* see job_is_internal() for the ops that it can have too */
    /* In the server's names, within the mount's own share. */
    char *server_path;
    char *server_to;
    struct pool *pool;
    uint64_t number; /* the order of submission */
    usec_t submitted_at;
    GList node;
    GQueue *queue; /* where `node` is, if the job waits */

    bool is_barrier; /* it is in pool.barriers, through barrier_node */
    GList barrier_node;
    GQueue parked; /* the jobs that wait for this barrier */
    int close_error;

    /* While it runs. `node` is then among its worker's jobs. */
    struct worker *worker;
    uint32_t id;
    struct handle *handle; /* or NULL */
    struct arena_part data;
    struct flight flight;
    bool is_background;
    usec_t progress_at;
    bool overtaken;          /* its connection has answered a later job */
    struct message referral; /* it has a `link` if the path has turned out to lie behind one */

    unsigned referrals;
    usec_t first_lost_at; /* when it first lost a worker */
    unsigned losses;
    unsigned crashes;
    unsigned stalls;
};

struct handle {
    struct worker *worker;
    uint32_t number;
    char *path;
    uint64_t key;
    bool writable;
    bool open;       /* or else a job is opening it */
    bool superseded; /* it takes no further job: it is being closed, or a later one replaces it */
    unsigned users;
    GQueue parked; /* the jobs that wait for it to be open */
    usec_t used_at;
    bool locks_end;  /* an append through it is under way */
    usec_t yield_by; /* its lease is breaking, and is given up then; or 0 */

    /* Of a lock handle. */
    uint64_t ino;    /* 0 for any other */
    uint64_t tenure; /* 0 while it has no locks */
    bool leased;
    usec_t opened_at;

    GList node;
};

enum worker_state {
    WORKER_LOGGING_IN,
    WORKER_READY,
    /* Killed. Its jobs wait until the process has ended, so that two tries never overlap. */
    WORKER_DYING,
};

enum loss {
    LOSS_BROKEN,  /* its connection broke */
    LOSS_CRASHED, /* it died, stopped running or sent nonsense */
    LOSS_STALLED, /* the server answers other requests, but not one of this worker's */
    LOSS_RETIRED,
};

struct worker {
    struct pool *pool;
    unsigned slot;
    GList node;
    enum worker_state state;
    usec_t since;
    usec_t heard_at;
    usec_t worked_at; /* when it logged in, or last finished a job */
    struct ipc ipc;
    enum backend backend;  /* what it was told to use */
    bool for_watch;        /* the library backend needs a connection for that alone */
    uint32_t inherited_id; /* unless 0, it is a predecessor's, whose last request this was */
    enum loss loss;
    unsigned capacity;
    bool clogged;            /* its socket takes no more for now */
    bool isolates;           /* it runs a job that may be what breaks connections, and no other */
    uint64_t connection;     /* 0 until it has logged in */
    uint64_t answered_epoch; /* the connection epoch at its last answer */
    uint32_t request_id;
    uint32_t answered_id; /* the highest */
    GQueue jobs;          /* by id */
    struct arena arena;
    GQueue handles;
    unsigned lock_handles;
    bool handle_is_taken[WIRE_HANDLES];
    /* Whether its process keeps a processor busy, and the reading from which that is measured. */
    bool is_saturated;
    usec_t cpu_time;
    usec_t cpu_time_at;
};

/* Counts of a pool's workers. Only `sessions` and `logins` include one that is for the watch,
 * and none an inherited one, which only serves its locks. */
struct census {
    unsigned sessions; /* logged in, or about to be */
    unsigned logins;   /* logging in */
    unsigned joining;  /* logging in to serve jobs */
    unsigned ready;
    unsigned idle; /* ready, and without a job */
};

struct health {
    enum remote_state state;
    bool untried;                      /* no login has told yet whether the server is there */
    usec_t heard_at;                   /* when the server last sent anything on a session */
    usec_t waiting_since;              /* 0 while nothing is expected of the server */
    usec_t answered_at[WIRE_OP_COUNT]; /* when a job of each kind was last answered */
    /* Until then the server counts as one that breaks the connection at certain requests. */
    usec_t hangs_up_until;
    usec_t checked_at;
    usec_t resumed_at; /* when checks resumed after a gap, as after a suspend */
    unsigned probes;   /* unanswered */
    usec_t probed_at;
};

struct logins {
    usec_t proven_at; /* the last good login; 0 from a broken connection until the next one */
    usec_t login_after;
    usec_t idle_login_after;  /* a later time, which applies while no request waits */
    usec_t extra_login_after; /* and one that applies while the pool has a session */
    usec_t failed_at;
    unsigned failures;
    bool refused; /* it is not tried again before login_after, unless the credentials change */
    enum wire_outcome outcome; /* of the last login that failed */
    int outcome_error;
    uint32_t outcome_status;
};

struct compounds {
    bool proven;            /* a job has been answered as a compound */
    unsigned losses;        /* until then: how often one lost its connection and worked in steps */
    uint64_t epoch_counted; /* the connection epoch in which the last loss was counted */
};

struct watch {
    struct worker *worker;
    uint32_t id; /* of its request; 0 until that is sent */
    usec_t since;
    bool live;
    bool has_been_live;
    bool refused;
    usec_t after;
    usec_t backoff;
};

/* Where a pool's share lies in the mount's own. All paths are in the server's names. */
struct route {
    char *link;      /* within the mount's own share; "" for that itself */
    GArray *targets; /* of struct target: the places that hold what lies below `link` */
    unsigned target; /* the one in use */
    unsigned failed_targets;
    unsigned depth; /* the number of links that lead here */
    usec_t used_at;
    usec_t refresh_at;
    bool refreshing;
    bool is_void; /* the link is gone, and the pool goes once it has no jobs */
};

struct pool {
    struct remote *remote;
    struct route route;
    char *source;         /* for messages */
    enum backend backend; /* of its last login */
    bool share_is_direct; /* the last login found that the share is no DFS proxy */

    GQueue workers; /* oldest first */
    GQueue queues[PRIORITY_COUNT][LANE_COUNT];
    GQueue barriers; /* oldest first */
    unsigned jobs;   /* admitted and not finished */
    /* The jobs below PRIORITY_DEMAND that run, and those of them that move data. */
    unsigned background;
    unsigned transfers[DIRECTION_COUNT];
    usec_t background_since; /* 0 while there are none */
    usec_t backlog_since;    /* since when more have been waiting than may run; or 0 */

    struct link link;
    struct health health;
    struct logins logins;
    struct compounds compounds;
    struct watch watch;
};

enum event_kind {
    EVENT_STATE,
    EVENT_WATCH,
    EVENT_MISSED,
    EVENT_CHANGES,
    EVENT_LEASE,
    EVENT_BROKEN,
};

struct event {
    enum event_kind kind;
    int value;
    GArray *changes; /* owned */
    uint64_t ino;
};

struct leases {
    GHashTable *handles; /* the lock handles that are not superseded, by ino */
    uint64_t tenures;    /* counts them */
    GHashTable *lost;    /* tenures */
    uint64_t forgotten;  /* up to this tenure, `lost` is incomplete */
    GQueue contended;    /* files that other clients have asked for, the latest first */
};

struct remote {
    const struct config *config;
    struct profile *profile;
    struct remote_events events;
    char *folder; /* the mounted one, in the server's names; NULL if it has none there */
    pthread_t thread;
    int wakeup;

    /* For the thread alone. */
    struct spawner spawner;
    struct identity identity;
    usec_t source_checked_at;

    pthread_mutex_t lock;
    pthread_t lock_holder;   /* 0 while the lock is free */
    pthread_cond_t progress; /* for remote_start() */
    bool running;
    bool starting;
    bool stopping;
    bool is_leaving; /* no job starts, and only the workers with locks stay */
    bool delivering;
    usec_t sleeps_until; /* 0 while the thread is awake, or about to be */

    GPtrArray *pools;       /* the first is that of the mount's own share */
    struct pool *home;      /* serves the mounted folder; its state and its watch are the mount's */
    struct pool *streaming; /* of the latest background transfer */
    enum backend backend;   /* what workers are told to use */
    bool smb2_is_proven;
    usec_t bulk_after; /* bwlimit lets no bulk transfer start before this */
    GQueue finished;
    GArray *pending_events; /* of struct event, delivered before `finished` */
    uint64_t submitted;
    struct leases leases;

    struct worker *slots[WIRE_SLOTS];
    uint64_t last_broken[WIRE_SLOTS]; /* the number of each slot's last connection that broke */
    _Atomic uint64_t epoch;
    uint64_t connections_numbered;
    struct remote_status counters;
};

/* The body may take `each` out of the queue. */
#define FOR_EACH_IN(type, each, queue)                                                             \
    for (GList *each##_link = (queue).head, *each##_once = each##_link; each##_once;               \
         each##_once = NULL)                                                                       \
        for (struct type * (each);                                                                 \
             each##_link && ((each) = each##_link->data, each##_link = each##_link->next, true);)

#define FOR_EACH_WORKER(each, pool) FOR_EACH_IN(worker, each, (pool)->workers)

/* The body may add pools. */
#define FOR_EACH_POOL(each, remote)                                                                \
    for (unsigned each##_index = 0, each##_once = 1; each##_once; each##_once = 0)                 \
        for (struct pool * (each); each##_index < (remote)->pools->len &&                          \
                                   ((each) = (remote)->pools->pdata[each##_index++], true);)

#define ASSERT_REMOTE_LOCKED(remote) INVARIANT(pthread_equal((remote)->lock_holder, pthread_self()))

static inline void remote_lock(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    remote->lock_holder = pthread_self();
}

static inline void remote_unlock(struct remote *remote)
{
    ASSERT_REMOTE_LOCKED(remote);
    remote->lock_holder = 0;
    pthread_mutex_unlock(&remote->lock);
}

/* Queues it for the thread, which delivers it without the lock. */
static inline void queue_event(struct remote *remote, struct event event)
{
    ASSERT_REMOTE_LOCKED(remote);
    g_array_append_val(remote->pending_events, event);
}

static inline bool pool_is_home(const struct pool *pool)
{
    return pool == pool->remote->home;
}

static inline const struct target *pool_target(const struct pool *pool)
{
    return &g_array_index(pool->route.targets, struct target, pool->route.target);
}

/* Whether the pool has made it, to close a handle or to give up its lease. */
static inline bool job_is_internal(const struct job *job)
{
    return job->request.op > REMOTE_LOCK;
}

/* job.c */
struct job *job_of(struct remote_request *request);
/* Clears the results and maps the paths. Needs no lock. */
int job_prepare(const struct remote *remote, struct job *job);
enum lane job_lane(const struct job *job);
uint64_t job_bytes(const struct job *job);
/* Whether the answer comes with data, of up to job_bytes(). */
bool job_brings_data(const struct job *job);
bool job_opens_file(const struct job *job);
bool job_writes(const struct job *job);
bool job_flushes(const struct job *job);
/* Whether it may run on a handle that is open already, and whether it leaves one behind. */
bool job_shares_handle(const struct job *job);
bool job_keeps_handle(const struct job *job);
bool job_fits_handle(const struct job *job, const struct handle *handle);
bool job_is_exclusive(const struct job *job);
bool job_can_repeat(const struct job *job);
bool job_can_cancel(const struct job *job);
void job_wait_in(struct job *job, GQueue *queue, bool first);
void job_unqueue(struct job *job);
/* Moves a job that waits nowhere to that pool, or to none. */
void job_assign(struct job *job, struct pool *pool);
/* Queues the job in its pool. Fails it instead if that is stopping, offline or refused. */
void job_admit(struct job *job, bool first);
/* The same for all of a `parked` queue, before the others. */
void jobs_unpark(GQueue *parked);
/* A stat that goes before every other job. `server_path` lies within the pool's link. */
void job_probe(struct pool *pool, const char *server_path,
               void (*done)(struct remote_request *request), void *owner);
void job_finish(struct remote *remote, struct job *job, int error);
/* Submits every waiting job anew, after a change of state. No job may be running. */
void jobs_readmit(struct pool *pool);
/*
 * Whether the server keeps breaking connections, and has answered no job of this kind during the
 * `timeout` that this one has waited.
 */
bool job_has_timed_out(const struct job *job, usec_t now);
/* Fails the queued jobs that have timed out, which might otherwise wait long for a worker. */
void jobs_end_timed_out(struct pool *pool, usec_t now);
struct job *jobs_first_queued(struct pool *pool);
unsigned jobs_queued(const struct pool *pool);

/* leases.c */
void leases_start(struct remote *remote);
void leases_free(struct remote *remote);
/* Makes it the lock handle of that file. False if there are too many. */
bool lock_handle_enter(struct handle *handle, uint64_t ino, usec_t now);
struct handle *lock_handle_of(const struct remote *remote, uint64_t ino);
/* The one that the job has to go through, or NULL. */
struct handle *lock_handle_for(const struct job *job);
bool lock_handle_is_active(const struct handle *handle);
/* Of a LOCK or a YIELD. Sets the request's error if the locks have been lost meanwhile. */
void lock_handle_take_answer(struct handle *handle, struct job *job,
                             const struct wire_reply *reply);
void lock_handles_follow_rename(const struct job *job);
bool pool_has_lock_handles(const struct pool *pool);
/* It takes no further job. If it has locks, they count as lost. */
void handle_supersede(struct handle *handle);
void handle_take_break(struct handle *handle, usec_t now);
/* Whether it would fetch ahead in a file that another client has just asked for. */
bool job_gives_way(const struct job *job, usec_t now);
bool tenure_is_lost(const struct remote *remote, uint64_t tenure);
/* The worker that holds the locks on which the job relies, so that one break ends both; or NULL. */
struct worker *tenure_worker(const struct job *job);

/* barrier.c */
void barrier_raise(struct job *job);
void barrier_lift(struct job *job);
/* The oldest barrier that `job` must wait behind, or NULL. */
struct job *barrier_blocking(const struct job *job);
/* The oldest barrier over the path of `handle`, or NULL. */
struct job *barrier_over(const struct handle *handle);
/* The one handle that it keeps open for its own use, or NULL. */
struct handle *barrier_spared(const struct job *barrier);
/* Whether that handle, below one of its paths, has to be closed first. */
bool barrier_closes(const struct job *barrier, const struct handle *handle);
bool barrier_is_clear(const struct job *barrier);

/* compounds.c */
bool compounds_suit(const struct job *job);
void compounds_note_answer(const struct job *job, const struct wire_reply *reply);

/* worker.c */
struct census pool_census(const struct pool *pool);
void pool_check_invariants(const struct pool *pool);
/* The pool's own path for one within its link. */
char *pool_path(const struct pool *pool, const char *server_path);
/* A worker that is logging in and has no process yet. NULL if there are too many. */
struct worker *worker_new(struct pool *pool, usec_t now);
void worker_free(struct worker *worker);
/* Gives the request the worker's next id, and returns that; or 0 if the worker is clogged. */
uint32_t worker_send(struct worker *worker, struct wire_request request, const char *path,
                     const char *to);
struct job *worker_find_job(const struct worker *worker, uint32_t id);
void worker_add_job(struct worker *worker, struct job *job, usec_t now);
/* Takes the job from its worker, and passes `bytes` and `trips` to link_arrive(). */
void worker_take_job(struct job *job, uint64_t bytes, unsigned trips, usec_t now);
/* NULL if the worker has none to spare. */
struct handle *worker_add_handle(struct worker *worker, const struct job *job, usec_t now);
struct handle *worker_find_handle(const struct worker *worker, uint32_t number);
void worker_forget_handle(struct handle *handle);
/* Gives the worker a connection number that has never been used. */
void connection_number(struct worker *worker);
/* These two raise the connection epoch. */
void connection_break(const struct worker *worker);
void connections_break_all(struct pool *pool);
bool connection_is_broken(const struct remote *remote, uint64_t connection);
bool connection_survived(const struct remote *remote, uint64_t connection);

/* login_failure.c */
char *login_failure_text(const struct pool *pool);
int login_failure_error(enum wire_outcome outcome);

/* logins.c */
/* How many logins may start now. */
unsigned logins_allowed(const struct pool *pool, const struct census *census, usec_t now);
void logins_note_success(struct pool *pool, usec_t now);
void logins_note_failure(struct pool *pool, enum wire_outcome outcome, int error, usec_t now);
void logins_note_break(struct pool *pool, usec_t now);
void logins_note_outage(struct pool *pool, usec_t now);
/* After a refusal, looks whether the credentials have changed. Releases the lock meanwhile. */
void logins_check_source(struct remote *remote, usec_t now);

/* watch.c */
/* Whether the pool should have a watch, and may ask for one now. */
bool watch_is_due(const struct pool *pool, usec_t now);
void watch_arm(struct worker *worker, usec_t now);
/* False for a message that a watch does not send. */
bool watch_receive(struct pool *pool, struct message *message, usec_t now);
void watch_ended(struct pool *pool, usec_t now);

/* loss.c */
void worker_kill(struct worker *worker, enum loss loss, usec_t now);
/* Frees a killed worker, and repeats or fails its jobs. */
void worker_reap(struct worker *worker, usec_t now);
void workers_drop_all(struct pool *pool, usec_t now);

/* health.c */
void health_check(struct pool *pool, usec_t now);
void health_login_succeeded(struct pool *pool, usec_t now);
void health_login_failed(struct pool *pool, enum wire_outcome outcome, int error, usec_t now);
/* Whether the server has been quiet for so long that another request should test it. */
bool health_wants_probe(const struct pool *pool, usec_t now);

/* routes.c */
void routes_start(struct remote *remote);
void routes_free(struct remote *remote);
/* Gives the job to the pool that serves its paths. */
void job_route(struct remote *remote, struct job *job);
/* The job has ended with a referral: learns the link, and routes the job again. */
void job_follow_referral(struct job *job, usec_t now);
/* Links at or below the path of this job, which has moved or removed it, are no longer there. */
void routes_note_removal(const struct job *job);
/* Asks again about links whose time is up, and ends the pools that nobody needs. */
void routes_tend(struct remote *remote, usec_t now);

/* The pool that a predecessor had for that link, made if need be. NULL if it leads elsewhere now.
 */
struct pool *routes_inherit(struct remote *remote, const char *link, const struct target *target,
                            unsigned depth);

/* placement.c */
struct placement {
    struct worker *worker; /* NULL if the job has to wait for room */
    struct handle *handle; /* which is open or being opened; NULL if there is none to share */
};

struct placement job_place(const struct job *job, usec_t now);
bool worker_can_take(const struct worker *worker, const struct job *job);
/* Whether the job must have a connection to itself, since it may be what breaks them. */
bool job_is_suspect(const struct job *job);
/* How many background jobs may run at once. */
unsigned pool_depth(const struct pool *pool);

/* dispatch.c */
void dispatch(struct pool *pool, usec_t now);

/* growth.c */
/* How many more workers should log in now. */
unsigned growth_wanted(const struct pool *pool, usec_t now);
void growth_grow(struct pool *pool, usec_t now);
void growth_shrink(struct pool *pool, usec_t now);

/* replies.c: reads the messages that the worker has sent. Takes the lock itself. */
void worker_receive(struct worker *worker);

/* bequest.c: ends the workers without locks. True once they are gone, and the others idle. */
bool bequest_drain(struct remote *remote, usec_t now);

/* thread.c */
int thread_start(struct remote *remote);
/* Ends it once bequest_drain() allows. Takes the lock itself. */
void thread_leave(struct remote *remote);
/* Starts the jobs that can start, and wakes the thread if it has work before its next wakeup. */
void pool_advance(struct remote *remote, struct pool *pool);
