/*
 * Whether a pool's server is there.
 *
 * It is offline once the pool has waited for `timeout` and heard nothing on any connection, or has
 * had no session for jobs for that long. A login counts only if a request is answered too, so a
 * server that hangs up on every request is offline. A connection that leaves a request unanswered
 * while the server answers others is replaced.
 */
#include "pool.h"

#define STOPPED_AFTER_MIN (1500 * MILLISECOND) /* without a heartbeat */
#define START_TAKES (10 * SECOND)
#define STOPPED_AFTER_MAX (5 * SECOND)
#define CHECK_EVERY (10 * MILLISECOND)
#define SATURATED_PERCENT 75
#define STALL_DOUBLINGS_MAX 6
/* A busy disk can take minutes over a flush. */
#define FLUSH_DOUBLINGS 4

static void set_state(struct pool *pool, enum remote_state state, usec_t now)
{
    struct remote *remote = pool->remote;

    pool->health.untried = false;
    if (pool->health.state == state)
        return;
    pool->health.state = state;
    if (pool_is_home(pool))
        queue_event(remote, (struct event){.kind = EVENT_STATE, .value = state});
    if (state == REMOTE_ONLINE) {
        log_info("%s is online again", pool->source);
        return;
    }
    remote->counters.outages += state == REMOTE_OFFLINE && pool_is_home(pool);
    pool->logins.proven_at = 0;
    /* A pool that never had a connection has none to lose. */
    if (pool->backend != BACKEND_AUTO)
        connections_break_all(pool);
    workers_drop_all(pool, now);

    g_autofree char *cause = login_failure_text(pool);
    if (!remote->starting && state == REMOTE_OFFLINE)
        log_warning("%s is offline: %s", pool->source, cause);
}

void health_login_succeeded(struct pool *pool, usec_t now)
{
    logins_note_success(pool, now);
    pool->route.failed_targets = 0;
    pool->health.heard_at = now;
    set_state(pool, REMOTE_ONLINE, now);
}

/* Returns whether the next target of the pool's link is one that has not just failed. */
static bool fail_over(struct pool *pool)
{
    struct route *route = &pool->route;

    route->target = (route->target + 1) % route->targets->len;
    pool->share_is_direct = false;
    return ++route->failed_targets < route->targets->len;
}

void health_login_failed(struct pool *pool, enum wire_outcome outcome, int error, usec_t now)
{
    struct census census = pool_census(pool);
    bool is_refused = login_failure_error(outcome) == -EKEYREJECTED;

    logins_note_failure(pool, outcome, error, now);
    if (census.sessions || is_refused)
        return;
    if (fail_over(pool))
        pool->logins.login_after = pool->health.waiting_since = now;
    /* Nobody waits for `timeout` to learn that a server has been away from the start. */
    else if (pool->health.untried && outcome != LOGIN_CROWDED && outcome != LOGIN_UNAVAILABLE)
        set_state(pool, REMOTE_OFFLINE, now);
}

static usec_t quiet_for(const struct pool *pool, usec_t now)
{
    const struct health *health = &pool->health;
    usec_t since = MAX(health->heard_at, health->waiting_since);

    /* A slow login that still receives data shows that the server is alive. */
    FOR_EACH_WORKER(worker, pool) {
        if (worker->state == WORKER_LOGGING_IN)
            since = MAX(since, worker->heard_at);
    }
    return health->waiting_since ? now - since : 0;
}

bool health_wants_probe(const struct pool *pool, usec_t now)
{
    return quiet_for(pool, now) > pool->remote->config->timeout / 3;
}

static void probe_done(struct remote_request *request)
{
    struct pool *pool = request->owner;

    remote_lock(pool->remote);
    pool->health.probes--;
    remote_unlock(pool->remote);
    remote_request_free(request);
}

static void note_activity(struct worker *worker, usec_t now)
{
    const struct wire_shared *shared = worker->ipc.shared;
    struct health *health = &worker->pool->health;
    usec_t heard_at = shared->heard_at;
    usec_t alive_at = CLAMP(shared->alive_at, 0, now);
    usec_t cpu_time = CLAMP(shared->cpu_time, 0, INT64_MAX / 100);

    worker->heard_at = MAX(worker->heard_at, MIN(heard_at, now));
    if (worker->state == WORKER_READY && worker->jobs.length)
        health->heard_at = MAX(health->heard_at, worker->heard_at);
    if (alive_at - worker->cpu_time_at < WIRE_BEAT / 2)
        return;
    worker->is_saturated =
        (cpu_time - worker->cpu_time) * 100 / (alive_at - worker->cpu_time_at) > SATURATED_PERCENT;
    worker->cpu_time = cpu_time;
    worker->cpu_time_at = alive_at;
}

/* If a worker does not start, or does not die when killed, the zygote has stopped working. */
static void replace_zygote(struct worker *worker, usec_t now)
{
    struct pool *pool = worker->pool;
    bool unstarted = worker->state == WORKER_LOGGING_IN;

    spawner_abandon(&pool->remote->spawner);
    FOR_EACH_POOL(each_pool, pool->remote) {
        FOR_EACH_WORKER(each, each_pool)
            worker_kill(each, LOSS_CRASHED, now);
    }
    worker_reap(worker, now);
    if (unstarted)
        health_login_failed(pool, LOGIN_NO_WORKER, -ETIMEDOUT, now);
}

/* Replaces a process that has stopped running. False if it has done so. */
static bool check_process(struct worker *worker, usec_t now)
{
    const struct remote *remote = worker->pool->remote;
    struct health *health = &worker->pool->health;
    usec_t silence_max = CLAMP(remote->config->timeout / 2, STOPPED_AFTER_MIN, STOPPED_AFTER_MAX);
    usec_t alive_at = worker->ipc.shared->alive_at;
    bool dying = worker->state == WORKER_DYING;
    bool unstarted = !alive_at && worker->state == WORKER_LOGGING_IN;

    /* The time that the zygote takes to load is not the server's silence. */
    if (unstarted && remote->starting)
        health->waiting_since = now;

    usec_t sign_of_life = dying || !alive_at ? worker->since : alive_at;
    if (MAX(sign_of_life, health->resumed_at) > now - (unstarted ? START_TAKES : silence_max))
        return true;
    log_seldom("a worker stopped running, and is replaced");
    if (!unstarted)
        health->heard_at = now; /* the silence was the worker's, not the server's */
    if (dying || unstarted)
        replace_zygote(worker, now);
    else
        worker_kill(worker, LOSS_CRASHED, now);
    return false;
}

/*
 * Until its connection has answered a later job, a job may be queued behind others on the link, so
 * all traffic counts as its progress. It may also be slow on the server, so the limit includes the
 * link's backlog, and doubles each time that the job has stalled.
 */
static bool has_stalled(struct job *job, usec_t now)
{
    const struct worker *worker = job->worker;
    const struct pool *pool = worker->pool;
    usec_t timeout = pool->remote->config->timeout;

    if (!job->overtaken)
        job->progress_at = MAX(job->progress_at, worker->heard_at);
    job->overtaken = worker->answered_id > job->id;

    usec_t quiet_since = MAX(job->progress_at, pool->health.resumed_at);
    unsigned doublings = MIN(job->stalls + job_flushes(job) * FLUSH_DOUBLINGS, STALL_DOUBLINGS_MAX);
    return now - quiet_since > (timeout << doublings) + 2 * link_backlog(&pool->link) &&
           pool->health.heard_at > quiet_since + timeout / 2;
}

/* False if it has ended the worker. */
static bool check_connection(struct worker *worker, usec_t now)
{
    struct pool *pool = worker->pool;
    bool stalled = false;

    if (worker->state == WORKER_LOGGING_IN && worker->ipc.shared->alive_at &&
        now - MAX(worker->since, worker->heard_at) >
            pool->remote->config->timeout + 2 * link_backlog(&pool->link)) {
        worker_kill(worker, LOSS_RETIRED, now);
        health_login_failed(pool, LOGIN_UNREACHABLE, -ETIMEDOUT, now);
        return false;
    }
    FOR_EACH_IN(job, job, worker->jobs) {
        if (worker->state == WORKER_READY && has_stalled(job, now)) {
            job->stalls++;
            stalled = true;
        }
    }
    if (stalled) {
        log_seldom("a connection to %s hangs while others answer, and is replaced", pool->source);
        worker_kill(worker, LOSS_STALLED, now);
    }
    return !stalled;
}

/* An earlier probe may be stuck on a connection that hangs, so an idle one gets its own. */
static bool can_probe(const struct pool *pool, const struct census *census)
{
    unsigned probes = pool->health.probes;

    return probes < census->ready && (census->idle || (!probes && pool->backend == BACKEND_SMB2));
}

/* Notifications keep a connection from falling quiet, so only a later answer shows a stall there.
 */
static bool watch_may_hide_stall(const struct pool *pool, usec_t now)
{
    const struct worker *worker = pool->watch.worker;
    const struct job *oldest = worker && worker->jobs.head ? worker->jobs.head->data : NULL;

    return oldest && !oldest->overtaken && !pool->health.probes &&
           now - MAX(oldest->request.sent_at, pool->health.probed_at) >
               pool->remote->config->timeout / 3;
}

/* Locks and leases are relied on without a request, so a link that has died must be found out. */
static bool may_have_lost_locks(const struct pool *pool, usec_t now)
{
    return !pool->health.probes && pool_has_lock_handles(pool) &&
           now - MAX(pool->health.heard_at, pool->health.probed_at) > pool->remote->config->timeout;
}

static void check_server(struct pool *pool, usec_t now)
{
    struct health *health = &pool->health;
    struct census census = pool_census(pool);
    bool expects_nothing = census.ready ? census.ready == census.idle
                                        : !census.joining && !pool->jobs && !pool_is_home(pool);

    if (pool->logins.refused && !census.ready && !census.joining)
        set_state(pool, REMOTE_REFUSED, now);
    if (health->state != REMOTE_ONLINE || expects_nothing)
        health->waiting_since = 0;
    else if (!health->waiting_since)
        health->waiting_since = now;

    if (quiet_for(pool, now) >= pool->remote->config->timeout) {
        if (census.ready)
            pool->logins.outcome = LOGIN_OK;
        set_state(pool, REMOTE_OFFLINE, now);
        health->waiting_since = 0;
        logins_note_outage(pool, now);
    } else if (can_probe(pool, &census) &&
               (health_wants_probe(pool, now) || watch_may_hide_stall(pool, now) ||
                may_have_lost_locks(pool, now) ||
                (link_is_draining(&pool->link, now) && !pool->link.flights))) {
        health->probes++;
        health->probed_at = now;
        job_probe(pool, pool->route.link, probe_done, pool);
    }
}

void health_check(struct pool *pool, usec_t now)
{
    struct health *health = &pool->health;

    ASSERT_REMOTE_LOCKED(pool->remote);
    if (now - health->checked_at >= CHECK_EVERY) {
        /* If the machine slept or the daemon was stopped, that time does not count as silence. */
        if (now - health->checked_at > 2 * POOL_SLEEP_MAX)
            health->resumed_at = health->waiting_since = now;
        health->checked_at = now;
        FOR_EACH_WORKER(worker, pool)
            note_activity(worker, now);
        /* Ending one worker can end the others, which then wait for the next check. */
        FOR_EACH_WORKER(worker, pool) {
            if (!check_process(worker, now) || !check_connection(worker, now))
                break;
        }
        jobs_end_timed_out(pool, now);
    }
    check_server(pool, now);
}
