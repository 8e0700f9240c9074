/*
 * Whether the server is there.
 *
 * It is offline once the pool has waited for `timeout` and heard nothing on any connection, or has
 * had no session but the watch's for that long. A worker that hears nothing while others do is
 * replaced.
 */
#include <errno.h>

#include "pool.h"

#define STOPPED_AFTER_MIN (1500 * MILLISECOND) /* without a heartbeat */
#define START_TAKES (10 * SECOND)
#define STOPPED_AFTER_MAX (5 * SECOND)

static void set_state(struct remote *remote, enum remote_state state, usec_t now)
{
    const char *source = remote->config->source;

    if (remote->health.state == state)
        return;
    remote->health.state = state;
    pool_queue_event(remote, (struct event){.kind = EVENT_STATE, .value = state});
    if (state == REMOTE_ONLINE) {
        log_info("%s is online again", source);
        return;
    }
    remote->counters.outages += state == REMOTE_OFFLINE;
    remote->logins.proven_at = 0;
    connections_break_all(remote);
    workers_drop_all(remote, now);

    g_autofree char *cause = login_failure_text(remote);
    if (!remote->starting && state == REMOTE_OFFLINE)
        log_warning("%s is offline: %s", source, cause);
}

void health_login_succeeded(struct remote *remote, usec_t now)
{
    ASSERT_POOL_LOCKED(remote);
    logins_note_success(remote, now);
    remote->health.heard_at = now;
    set_state(remote, REMOTE_ONLINE, now);
}

void health_login_failed(struct remote *remote, enum wire_outcome outcome, int error, usec_t now)
{
    struct census census = pool_census(remote);
    bool has_session = census.sessions > census.logins;

    logins_note_failure(remote, outcome, error, now);
    /* A mount that is starting does not wait for `timeout` to learn that the server is away. */
    if (remote->starting && !has_session && outcome != LOGIN_CROWDED &&
        login_failure_error(outcome) != -EKEYREJECTED)
        set_state(remote, REMOTE_OFFLINE, now);
}

static usec_t quiet_for(const struct remote *remote, usec_t now)
{
    const struct health *health = &remote->health;
    usec_t since = MAX(health->heard_at, health->waiting_since);

    /* A slow login that still receives data shows that the server is alive. */
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state == WORKER_LOGGING_IN)
            since = MAX(since, worker->heard_at);
    }
    return health->waiting_since ? now - since : 0;
}

bool health_wants_probe(const struct remote *remote, usec_t now)
{
    return quiet_for(remote, now) > remote->config->timeout / 3;
}

static void probe_done(struct remote_request *request)
{
    struct remote *remote = request->owner;

    pool_lock(remote);
    remote->health.probing = false;
    pool_unlock(remote);
    remote_request_free(request);
}

static void note_traffic(struct remote *remote, struct worker *worker, usec_t now)
{
    usec_t heard_at = worker->ipc.shared->heard_at;

    worker->heard_at = MAX(worker->heard_at, MIN(heard_at, now));
    if (worker->state == WORKER_BUSY)
        remote->health.heard_at = MAX(remote->health.heard_at, worker->heard_at);
}

/* If a worker does not start, or does not die when killed, the zygote has stopped working. */
static void replace_zygote(struct remote *remote, struct worker *worker, usec_t now)
{
    bool unstarted = worker->state == WORKER_LOGGING_IN;

    spawner_abandon(&remote->spawner);
    FOR_EACH_WORKER(each, remote)
        worker_kill(remote, each, LOSS_CRASHED, now);
    worker_reap(remote, worker, now);
    if (unstarted)
        health_login_failed(remote, LOGIN_NO_WORKER, -ETIMEDOUT, now);
}

/* Replaces a process that has stopped running. False if there is no connection to check. */
static bool check_process(struct remote *remote, struct worker *worker, usec_t now)
{
    struct health *health = &remote->health;
    usec_t silence_max = CLAMP(remote->config->timeout / 2, STOPPED_AFTER_MIN, STOPPED_AFTER_MAX);
    usec_t alive_at = worker->ipc.shared->alive_at;
    bool dying = worker->state == WORKER_DYING;
    bool unstarted = !alive_at && worker->state == WORKER_LOGGING_IN;

    /* The time that the zygote takes to load is not the server's silence. */
    if (unstarted && remote->starting)
        health->waiting_since = now;

    usec_t sign_of_life = dying || !alive_at ? worker->since : alive_at;
    if (MAX(sign_of_life, health->resumed_at) > now - (unstarted ? START_TAKES : silence_max))
        return !dying && !unstarted;

    log_seldom("a worker stopped running, and is replaced");
    if (!unstarted)
        health->heard_at = now; /* the silence was the worker's, not the server's */
    if (dying || unstarted)
        replace_zygote(remote, worker, now);
    else
        worker_kill(remote, worker, LOSS_CRASHED, now);
    return false;
}

static void check_connection(struct remote *remote, struct worker *worker, usec_t now)
{
    usec_t timeout = remote->config->timeout;
    bool logging_in = worker->state == WORKER_LOGGING_IN;

    if (worker->state != WORKER_BUSY && !logging_in)
        return;

    /*
     * The request may be queued behind others on the link, or be slow on the server. So the limit
     * includes the link's backlog, and doubles each time that the job has stalled.
     */
    usec_t allowance = timeout << MIN(worker->job ? worker->job->stalls : 0, 6);
    usec_t quiet_since = MAX(worker->since, worker->heard_at);
    if (now - quiet_since <= allowance + 2 * link_backlog(&remote->link))
        return;
    if (logging_in) {
        worker_kill(remote, worker, LOSS_RETIRED, now);
        health_login_failed(remote, LOGIN_UNREACHABLE, -ETIMEDOUT, now);
    } else if (remote->health.heard_at > quiet_since + timeout / 2) {
        log_seldom("a connection to %s hangs while others answer, and is replaced",
                   remote->config->source);
        worker_kill(remote, worker, LOSS_STALLED, now);
    }
}

static void check_server(struct remote *remote, usec_t now)
{
    struct health *health = &remote->health;
    struct census census = pool_census(remote);

    if (remote->logins.refused && !census.ready && !census.joining)
        set_state(remote, REMOTE_REFUSED, now);
    if (health->state != REMOTE_ONLINE || (census.ready && census.ready == census.idle))
        health->waiting_since = 0;
    else if (!health->waiting_since)
        health->waiting_since = now;

    if (quiet_for(remote, now) >= remote->config->timeout) {
        if (census.ready)
            remote->logins.outcome = LOGIN_OK;
        set_state(remote, REMOTE_OFFLINE, now);
        health->waiting_since = 0;
        logins_note_outage(remote, now);
    } else if (!health->probing && census.idle &&
               (health_wants_probe(remote, now) ||
                (link_is_draining(&remote->link, now) && !remote->link.flights))) {
        health->probing = true;
        job_probe(remote, probe_done, remote);
    }
}

void health_check(struct remote *remote, usec_t now)
{
    struct health *health = &remote->health;

    ASSERT_POOL_LOCKED(remote);
    /* If the machine slept or the daemon was stopped, that time does not count as silence. */
    if (now - health->checked_at > 2 * POOL_SLEEP_MAX)
        health->resumed_at = health->waiting_since = now;
    health->checked_at = now;

    FOR_EACH_WORKER(worker, remote) {
        if (worker->state != WORKER_ABSENT)
            note_traffic(remote, worker, now);
    }
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state != WORKER_ABSENT && check_process(remote, worker, now))
            check_connection(remote, worker, now);
    }
    check_server(remote, now);
    jobs_end_timed_out(remote, now);
}
