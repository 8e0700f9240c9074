/*
 * The pool's state, shared by the files of this layer.
 *
 * One lock guards all of it, and every function here expects it held. Any thread may give a job to
 * an idle worker. Only the pool's thread reads from workers, starts and ends them, and takes a job
 * from one, so it may use a busy worker and its job with the lock released. Callbacks run on that
 * thread, without the lock.
 *
 * A worker's slot goes through these states, and from any of the middle four to DYING:
 *
 *   ABSENT -> LOGGING_IN -> IDLE <-> BUSY        DYING -> ABSENT
 *                        -> WATCHING
 *
 * Invariants. Test builds assert them as jobs move, and in pool_check_invariants().
 *
 *   1. A submitted job is in exactly one place: a queue, the `parked` queue of a barrier, the list
 *      of barriers (where it stays while it runs), a worker, or `finished`.
 *   2. A worker with a job is BUSY or DYING, and the two point at each other. The job leaves a lost
 *      worker only when that is reaped. The link counts one flight for each such job.
 *   3. A BUSY worker without a job is closing `handle`. `open_handles` counts the handles that have
 *      a path.
 *   4. The worker of the watch has no job and no handle. The watch is live only while it exists.
 *   5. IDLE and BUSY workers exist only while the pool is online. Each has a connection number that
 *      is not 0 and does not count as broken.
 *   6. No job starts after the connection that it `follows` has broken.
 *
 * Each file calls only those above it in this list, except that the first two call each other.
 *
 *   job.c           requests, their queues, and how they end
 *   barrier.c       exclusive requests
 *   compounds.c     which jobs go as one message
 *   flight.c        how many round trips a job will take
 *   worker.c        the record of each worker, and the numbers of connections
 *   login_failure.c why there is no session, in words
 *   logins.c        when a login may start: backoff, refusals and the server's limit
 *   watch.c         the worker that holds the change watch
 *   loss.c          ending workers, and repeating or failing their jobs
 *   health.c        deadlines and outages
 *   dispatch.c      which job goes to which worker, and when handles close
 *   growth.c        starting and retiring workers
 *   replies.c       what workers answer
 *   pool.c          the thread
 *   remote.c        the calls of the layer above
 */
#pragma once

#include <pthread.h>

#include "cifscache/check.h"
#include "identity.h"
#include "link.h"
#include "message.h"
#include "spawner.h"

#define POOL_SLEEP_MAX SECOND

/* Each priority has a queue for each lane, so a full window in one direction blocks no other. */
enum lane {
    LANE_DOWNLOAD = DOWNLOAD,
    LANE_UPLOAD = UPLOAD,
    LANE_METADATA,
    LANE_COUNT,
};

struct job {
    struct remote_request request;
    char *server_path;
    char *server_to;
    uint64_t number; /* the order of submission */
    usec_t submitted_at;
    GList node;
    GQueue *queue; /* where `node` is, if the job waits */

    bool is_barrier; /* it is in remote.barriers, through barrier_node */
    GList barrier_node;
    GQueue parked; /* the jobs that wait for this barrier */
    int close_error;

    struct worker *worker;
    struct flight flight;
    usec_t first_lost_at; /* when it first lost a worker */
    unsigned losses;
    unsigned crashes;
    unsigned stalls;
};

struct handle {
    char *path; /* NULL while it is closed */
    uint64_t key;
    bool writable;
    bool superseded; /* a later request opened the file anew */
    bool compound;   /* opened by a compound, and so closed by one */
    usec_t used_at;
};

enum worker_state {
    WORKER_ABSENT,
    WORKER_LOGGING_IN,
    WORKER_IDLE,
    WORKER_BUSY, /* runs `job`, or closes `handle` if there is no job */
    WORKER_WATCHING,
    /* Killed. Its job is held back until the process has ended, so that two tries never overlap. */
    WORKER_DYING,
};

enum loss {
    LOSS_BROKEN,  /* its connection broke */
    LOSS_CRASHED, /* it died, stopped running or sent nonsense */
    LOSS_STALLED, /* the server answers other workers, but not this one */
    LOSS_RETIRED,
};

struct worker {
    enum worker_state state;
    usec_t since;
    usec_t heard_at;
    usec_t worked_at; /* when it logged in, or last finished a job */
    struct ipc ipc;
    bool for_watch;
    enum loss loss;
    uint64_t connection;     /* 0 until it has logged in */
    uint64_t answered_epoch; /* the connection epoch at its last answer */

    uint32_t request_id;
    struct job *job;
    struct handle *handle; /* of the present request, or NULL */
    struct handle handles[WIRE_HANDLES];
    unsigned open_handles;
};

/* Counts of workers. Only `sessions` and `logins` include the worker that holds the watch. */
struct census {
    unsigned sessions; /* logged in, or about to be */
    unsigned logins;   /* logging in */
    unsigned joining;  /* logging in to serve jobs */
    unsigned ready;    /* idle or busy */
    unsigned idle;
    unsigned background;                 /* busy with a job below PRIORITY_DEMAND */
    unsigned transfers[DIRECTION_COUNT]; /* the background jobs that move data */
};

struct health {
    enum remote_state state;
    usec_t heard_at;                     /* when the server last sent anything on a session */
    usec_t waiting_since;                /* 0 while nothing is expected of the server */
    usec_t answered_at[REMOTE_COPY + 1]; /* when a job of each kind was last answered */
    /* Until then the server counts as one that breaks the connection at certain requests. */
    usec_t hangs_up_until;
    usec_t checked_at;
    usec_t resumed_at; /* when checks resumed after a gap, as after a suspend */
    bool probing;
};

struct logins {
    usec_t proven_at; /* the last good login; 0 from a broken connection until the next one */
    usec_t login_after;
    usec_t idle_login_after; /* a later time, which applies while no request waits */
    usec_t failed_at;
    unsigned failures;
    bool refused; /* it is not tried again before login_after, unless the credentials change */
    usec_t source_checked_at;
    enum wire_outcome outcome; /* of the last login that failed */
    int outcome_error;
};

/* What is known of the server's limit on sessions. */
struct crowding {
    unsigned limit; /* on sessions, until limit_until */
    usec_t limit_until;
    bool certain;       /* the server said that it is full */
    bool limit_pending; /* the limit is set once the logins under way have ended */
};

struct compounds {
    bool offered;                 /* the worker that answered last can send them */
    bool proven[REMOTE_READ + 1]; /* a job of this kind has been answered as a compound */
    /* While a kind is unproven: how often it lost its connection and then worked in steps. */
    unsigned losses[REMOTE_READ + 1];
    uint64_t epoch_counted; /* the connection epoch in which the last loss was counted */
};

struct watch {
    struct worker *worker;
    bool live;
    bool refused;
    usec_t after;
    usec_t backoff;
};

enum event_kind {
    EVENT_STATE,
    EVENT_WATCH,
    EVENT_MISSED,
    EVENT_CHANGES,
};

struct event {
    enum event_kind kind;
    int value;
    GArray *changes; /* owned */
};

struct remote {
    const struct config *config;
    struct remote_events events;
    pthread_t thread;
    int wakeup;
    unsigned processors;

    /* For the pool's thread alone. */
    struct spawner spawner;
    struct identity identity;
    bool share_is_direct; /* the last login found that the share is no DFS proxy */

    pthread_mutex_t lock;
    pthread_t lock_holder;   /* 0 while the lock is free */
    pthread_cond_t progress; /* for remote_start() */
    bool running;
    bool starting;
    bool stopping;
    bool delivering;
    usec_t sleeps_until; /* 0 while the thread is awake, or about to be */

    struct worker *workers; /* config->connections of them */
    GQueue queues[PRIORITY_COUNT][LANE_COUNT];
    GQueue barriers; /* oldest first */
    GQueue finished;
    GArray *pending_events; /* of struct event, delivered before `finished` */
    uint64_t submitted;
    struct compounds compounds;
    usec_t bulk_after; /* bwlimit lets no bulk transfer start before this */
    enum direction stream_direction;

    struct link link;
    struct health health;
    struct logins logins;
    struct crowding crowding;
    struct watch watch;
    _Atomic uint64_t epoch;
    uint64_t connections_numbered;
    uint64_t *last_broken; /* for each slot, the number of its last connection that broke */
    struct remote_status counters;
};

#define FOR_EACH_WORKER(each, remote)                                                              \
    for (struct worker * (each) = (remote)->workers;                                               \
         (each) < (remote)->workers + (remote)->config->connections; (each)++)

#define ASSERT_POOL_LOCKED(remote) INVARIANT(pthread_equal((remote)->lock_holder, pthread_self()))

static inline void pool_lock(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    remote->lock_holder = pthread_self();
}

static inline void pool_unlock(struct remote *remote)
{
    ASSERT_POOL_LOCKED(remote);
    remote->lock_holder = 0;
    pthread_mutex_unlock(&remote->lock);
}

/* Releases the lock until the pool's thread signals `progress`, or until the deadline. */
static inline void pool_wait_for_progress(struct remote *remote, usec_t deadline)
{
    ASSERT_POOL_LOCKED(remote);
    remote->lock_holder = 0;
    clock_wait(&remote->progress, &remote->lock, deadline);
    remote->lock_holder = pthread_self();
}

/* Queues it for the pool's thread, which delivers it without the lock. */
static inline void pool_queue_event(struct remote *remote, struct event event)
{
    ASSERT_POOL_LOCKED(remote);
    g_array_append_val(remote->pending_events, event);
}

/* job.c */
struct job *job_of(struct remote_request *request);
/* Clears the results and maps the paths. Needs no lock. */
int job_prepare(const struct remote *remote, struct job *job);
enum lane job_lane(const struct job *job);
uint64_t job_bytes(const struct job *job);
bool job_uses_handle(const struct job *job);
bool job_writes(const struct job *job);
bool job_opens_anew(const struct job *job);
/* Whether the job can run on a handle that is already open. */
bool job_fits_handle(const struct job *job, const struct handle *handle);
bool job_is_exclusive(const struct job *job);
bool job_can_repeat(const struct job *job);
bool job_can_cancel(const struct job *job);
void job_wait_in(struct job *job, GQueue *queue, bool first);
void job_unqueue(struct job *job);
/* Queues the job. Fails it instead if the pool is stopping, offline or refused. */
void job_admit(struct remote *remote, struct job *job, bool first);
/* A stat of the root that goes before every other job. */
void job_probe(struct remote *remote, void (*done)(struct remote_request *request), void *owner);
void job_finish(struct remote *remote, struct job *job, int error);
/* Submits every waiting job anew, after a change of state. No job may be running. */
void jobs_readmit(struct remote *remote);
/*
 * Whether the server keeps breaking connections, and has answered no job of this kind during the
 * `timeout` that this one has waited.
 */
bool job_has_timed_out(const struct remote *remote, const struct job *job, usec_t now);
/* Fails the queued jobs that have timed out, which might otherwise wait long for a worker. */
void jobs_end_timed_out(struct remote *remote, usec_t now);
unsigned jobs_queued(const struct remote *remote);

/* barrier.c */
void barrier_raise(struct remote *remote, struct job *job);
void barrier_lift(struct remote *remote, struct job *job);
/* The oldest barrier that `job` must wait behind, or NULL. */
struct job *barrier_blocking(const struct remote *remote, const struct job *job);
/* The oldest barrier over the path of `handle`, or NULL. */
struct job *barrier_over(const struct remote *remote, const struct handle *handle);

/* The one handle that a WRITE keeps open for its own use. Both are NULL if there is none. */
struct spared {
    struct worker *worker;
    const struct handle *handle;
};

struct spared barrier_spared(const struct remote *remote, const struct job *barrier);
bool barrier_is_clear(const struct remote *remote, const struct job *barrier);

/* compounds.c */
/* Whether the job, if it opens its file, is to go as one message. */
bool compounds_suit(const struct remote *remote, const struct job *job);
void compounds_note_answer(struct remote *remote, const struct job *job,
                           const struct wire_reply *reply);

/* flight.c: `held` is the open handle on which the job would run, or NULL. */
struct flight flight_of(const struct remote *remote, const struct job *job,
                        const struct handle *held);

/* worker.c */
struct census pool_census(const struct remote *remote);
void pool_check_invariants(const struct remote *remote);
void worker_enter(struct worker *worker, enum worker_state state, usec_t now);
void worker_send(struct worker *worker, struct wire_request request, const char *path,
                 const char *to);
void worker_forget_handle(struct worker *worker, struct handle *handle);
/* Takes the job from the worker, and passes `bytes` and `trips` to link_arrive(). */
struct job *worker_take_job(struct remote *remote, struct worker *worker, uint64_t bytes,
                            unsigned trips, usec_t now);
/* Gives the worker a connection number that has never been used. */
void connection_number(struct remote *remote, struct worker *worker);
/* These two raise the connection epoch. */
void connection_break(struct remote *remote, const struct worker *worker);
void connections_break_all(struct remote *remote);
bool connection_is_broken(const struct remote *remote, uint64_t connection);
bool connection_survived(const struct remote *remote, uint64_t connection);

/* login_failure.c */
char *login_failure_text(const struct remote *remote);
int login_failure_error(enum wire_outcome outcome);

/* logins.c */
/* How many logins may start now. */
unsigned logins_allowed(const struct remote *remote, const struct census *census, usec_t now);
unsigned logins_session_limit(const struct remote *remote, usec_t now);
/* Lowers that limit after the server was found full, once no login is under way. */
void logins_resolve_limit(struct remote *remote, const struct census *census);
void logins_note_success(struct remote *remote, usec_t now);
void logins_note_failure(struct remote *remote, enum wire_outcome outcome, int error, usec_t now);
void logins_note_break(struct remote *remote, usec_t now);
void logins_note_outage(struct remote *remote, usec_t now);
/* After a refusal, looks whether the credentials have changed. Releases the lock meanwhile. */
void logins_check_source(struct remote *remote, usec_t now);

/* watch.c */
bool watch_is_wanted(const struct remote *remote, usec_t now);
void watch_arm(struct remote *remote, struct worker *worker, usec_t now);
/* False for a message that a standing watch does not send. */
bool watch_receive(struct remote *remote, struct message *message);
void watch_ended(struct remote *remote, usec_t now);
void watch_note_refusal(struct remote *remote, int error, usec_t now);

/* loss.c */
void worker_kill(struct remote *remote, struct worker *worker, enum loss loss, usec_t now);
/* Frees the slot of a killed worker, and repeats or fails its job. */
void worker_reap(struct remote *remote, struct worker *worker, usec_t now);
void workers_drop_all(struct remote *remote, usec_t now);

/* health.c */
void health_check(struct remote *remote, usec_t now);
void health_login_succeeded(struct remote *remote, usec_t now);
void health_login_failed(struct remote *remote, enum wire_outcome outcome, int error, usec_t now);
/* Whether the server has been quiet for so long that another connection should test it. */
bool health_wants_probe(const struct remote *remote, usec_t now);

/* dispatch.c */
void dispatch(struct remote *remote, usec_t now);
/* Whether the window and bwlimit let a job of this kind start. */
bool dispatch_allows(const struct remote *remote, const struct census *census,
                     enum remote_priority priority, enum lane lane, usec_t now);

/* growth.c */
/* How many more workers the waiting jobs could use. */
unsigned growth_wanted(const struct remote *remote, const struct census *census, usec_t now);
void growth_grow(struct remote *remote, usec_t now);
void growth_shrink(struct remote *remote, usec_t now);

/* replies.c: reads one message. Takes the lock itself. */
void worker_receive(struct remote *remote, struct worker *worker);

/* pool.c */
int pool_start(struct remote *remote);
/* Starts the jobs that can start, and wakes the thread if it has work before its next wakeup. */
void pool_advance(struct remote *remote);
