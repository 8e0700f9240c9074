/* The calls of remote.h: making and starting the pool, giving it requests, reading its state. */
#include <string.h>
#include <unistd.h>

#include "pool.h"

#define WATCH_WAIT (2 * SECOND)
#define WATCH_WAIT_TRIPS 30

struct remote *remote_new(const struct config *config, struct profile *profile,
                          const struct remote_events *events)
{
    struct remote *remote = g_new0(struct remote, 1);

    remote->config = config;
    remote->profile = profile;
    remote->events = *events;
    remote->wakeup = -1;
    remote->backend = config->backend;
    routes_start(remote);
    leases_start(remote);
    remote->pending_events = g_array_new(FALSE, FALSE, sizeof(struct event));
    pthread_mutex_init(&remote->lock, NULL);
    pthread_cond_init(&remote->progress, NULL);
    return remote;
}

struct first_answer {
    struct remote *remote;
    struct remote_request *request;
};

static void take_first_answer(struct remote_request *request)
{
    struct first_answer *answer = request->owner;

    remote_lock(answer->remote);
    answer->request = request;
    remote_unlock(answer->remote);
}

/* Releases the lock until the thread signals `progress`, or until the deadline. */
static void wait_for_progress(struct remote *remote, usec_t deadline)
{
    ASSERT_REMOTE_LOCKED(remote);
    remote->lock_holder = 0;
    clock_wait(&remote->progress, &remote->lock, deadline);
    remote->lock_holder = pthread_self();
}

static void await_watch(struct remote *remote)
{
    usec_t deadline = clock_now() + WATCH_WAIT + WATCH_WAIT_TRIPS * remote->home->link.round_trip;

    for (usec_t now; (now = clock_now()) < deadline;) {
        const struct pool *home = remote->home;
        bool awaited = (home->watch.worker || watch_is_due(home, now)) && !home->watch.live &&
                       home->health.state == REMOTE_ONLINE && !home->logins.refused &&
                       now >= home->logins.extra_login_after;

        if (!awaited && !remote->pending_events->len && !remote->delivering)
            break;
        wait_for_progress(remote, deadline);
    }
}

static int judge_root(struct remote *remote, const struct remote_request *request, char **cause)
{
    const char *source = remote->config->source;
    int error = request->error;

    if (!error && !attr_is_directory(&request->attr))
        error = -ENOTDIR;
    if (error == -EHOSTDOWN || error == -EKEYREJECTED) {
        *cause = login_failure_text(remote->home);
        return login_failure_error(remote->home->logins.outcome);
    }
    if (error == -ENOENT || error == -ENOTDIR)
        *cause = g_strdup_printf("no such folder: %s", source);
    else if (error)
        *cause = g_strdup_printf("cannot open %s: %s", source, g_strerror(-error));
    return error;
}

/* Releases the lock meanwhile. */
static struct remote_request *ask_about_root(struct remote *remote, enum remote_op op)
{
    struct first_answer answer = {.remote = remote};
    struct remote_request *request = remote_request_new(op, "");

    request->done = take_first_answer;
    request->owner = &answer;
    remote_unlock(remote);
    remote_submit(remote, request);
    remote_lock(remote);
    while (!answer.request)
        wait_for_progress(remote, NEVER);
    return answer.request;
}

/* A server that knows no snapshots might ignore the time, and show today's files. */
static int check_snapshot(struct remote *remote, char **cause)
{
    const struct config *config = remote->config;
    struct remote_request *request = ask_about_root(remote, REMOTE_SNAPSHOTS);
    int error = request->error && request->error != -EOPNOTSUPP ? judge_root(remote, request, cause)
                                                                : -ENOENT;

    for (size_t at = 0; !request->error && at + sizeof(int64_t) <= request->data->length;
         at += sizeof(int64_t)) {
        if (memcmp(request->data->bytes + at, &config->snapshot, sizeof(int64_t)) == 0)
            error = 0;
    }
    if (error && !*cause) {
        g_autofree char *name = snapshot_name(config->snapshot);

        *cause = g_strdup_printf("the server has no snapshot %s; `cifscachectl snapshots` lists "
                                 "those of a mounted share",
                                 name);
    }
    remote_request_free(request);
    return error;
}

static int open_root(struct remote *remote, struct attr *root, char **cause)
{
    int error = remote->config->snapshot ? check_snapshot(remote, cause) : 0;

    if (error)
        return error;

    struct remote_request *request = ask_about_root(remote, REMOTE_STAT);
    error = judge_root(remote, request, cause);
    if (!error) {
        *root = request->attr;
        await_watch(remote);
    }
    remote_request_free(request);
    return error;
}

int remote_start(struct remote *remote, struct attr *root, char **cause)
{
    MAY_BLOCK();
    if (spawner_init(&remote->spawner, remote->config) ||
        identity_init(&remote->identity, remote->config) ||
        strlen(remote->config->share) >= sizeof(remote->identity.login.share)) {
        *cause = g_strdup_printf("the server's name, the user name, the password and the domain "
                                 "may each have at most %d bytes, and the share's name %zu",
                                 WIRE_TEXT_MAX - 1, sizeof(remote->identity.login.share) - 1);
        return -ENAMETOOLONG;
    }
    if (remote->config->security == SECURITY_ANONYMOUS &&
        (remote->config->sign || remote->config->seal)) {
        *cause = g_strdup("a guest has no key to sign or encrypt with: sign and seal need a login");
        return -EPROTONOSUPPORT;
    }
    remote_lock(remote);
    remote->starting = true;

    int error = thread_start(remote);
    remote_unlock(remote);
    if (error) {
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
        return error;
    }

    *cause = NULL;
    remote_lock(remote);
    error = open_root(remote, root, cause);
    remote->starting = false;
    remote_unlock(remote);
    return error;
}

void remote_submit(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);
    int error = job_prepare(remote, job);

    remote_lock(remote);
    job->number = ++remote->submitted;
    if (error)
        job_finish(remote, job, error);
    else
        job_route(remote, job);
    if (job->pool && request->priority != PRIORITY_DEMAND && job_lane(job) != LANE_METADATA)
        remote->streaming = job->pool;
    pool_advance(remote, job->pool);
    remote_unlock(remote);
}

void remote_promote(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);

    remote_lock(remote);
    if (job->queue && request->priority != PRIORITY_DEMAND) {
        job_unqueue(job);
        request->priority = PRIORITY_DEMAND;
        job->number = ++remote->submitted;
        job_admit(job, false);
        pool_advance(remote, job->pool);
    } else if (job->worker || job->is_barrier) {
        request->priority = PRIORITY_DEMAND; /* in case it has to queue again */
    }
    remote_unlock(remote);
}

bool remote_cancel(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);

    remote_lock(remote);
    bool cancelled = job_can_cancel(job);
    if (cancelled) {
        job_unqueue(job);
        job_assign(job, NULL);
    }
    remote_unlock(remote);
    return cancelled;
}

void remote_free(struct remote *remote)
{
    if (!remote)
        return;
    if (!remote->stopping)
        remote_stop(remote);
    if (remote->wakeup >= 0)
        close(remote->wakeup);
    spawner_clear(&remote->spawner);
    explicit_bzero(&remote->identity, sizeof(remote->identity));
    pthread_cond_destroy(&remote->progress);
    pthread_mutex_destroy(&remote->lock);
    g_array_unref(remote->pending_events);
    routes_free(remote);
    leases_free(remote);
    g_free(remote);
}

static bool has_own_smb2(struct remote *remote)
{
    remote_lock(remote);
    bool can = remote->home->backend != BACKEND_LIBRARY;
    remote_unlock(remote);
    return can;
}

bool remote_can_flush(struct remote *remote)
{
    return has_own_smb2(remote);
}

bool remote_can_lock(struct remote *remote)
{
    return has_own_smb2(remote);
}

bool remote_can_list_snapshots(struct remote *remote)
{
    return has_own_smb2(remote);
}

void remote_yield(struct remote *remote, uint64_t ino)
{
    remote_lock(remote);
    struct handle *handle = lock_handle_of(remote, ino);

    if (handle && (handle->leased || handle->yield_by)) {
        handle->yield_by = clock_now();
        pool_advance(remote, handle->worker->pool);
    }
    remote_unlock(remote);
}

bool remote_tenure_is_lost(struct remote *remote, uint64_t tenure)
{
    remote_lock(remote);
    bool lost = tenure_is_lost(remote, tenure);
    remote_unlock(remote);
    return lost;
}

uint64_t remote_tenure_of(struct remote *remote, uint64_t ino)
{
    remote_lock(remote);
    const struct handle *handle = lock_handle_of(remote, ino);
    uint64_t tenure = handle ? handle->tenure : 0;
    remote_unlock(remote);
    return tenure;
}

uint64_t remote_epoch(struct remote *remote)
{
    return remote->epoch;
}

bool remote_connection_survived(struct remote *remote, uint64_t connection)
{
    remote_lock(remote);
    bool survived = connection_survived(remote, connection);
    remote_unlock(remote);
    return survived;
}

struct remote_link remote_link(struct remote *remote, enum direction direction)
{
    remote_lock(remote);
    struct remote_link advice = link_advice(&remote->streaming->link, direction);
    advice.requests = pool_depth(remote->streaming);
    advice.round_trip = remote->home->link.round_trip;
    remote_unlock(remote);
    return advice;
}

void remote_status(struct remote *remote, struct remote_status *status)
{
    remote_lock(remote);
    const struct pool *home = remote->home;

    *status = remote->counters;
    status->state = home->health.state;
    status->backend = home->backend;
    status->watch_live = home->watch.live;
    status->round_trip = home->link.round_trip;
    FOR_EACH_POOL(pool, remote) {
        struct census census = pool_census(pool);

        status->connections += census.sessions - census.logins;
        FOR_EACH_WORKER(worker, pool)
            status->connections += worker->inherited_id && worker->state == WORKER_READY;
        status->queued += jobs_queued(pool);
    }
    remote_unlock(remote);
}
