/* The calls of remote.h: making and starting the pool, giving it requests, reading its state. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "pool.h"

#define WATCH_WAIT (2 * SECOND)
#define WATCH_WAIT_TRIPS 30

struct remote *remote_new(const struct config *config, const struct remote_events *events)
{
    struct remote *remote = g_new0(struct remote, 1);

    remote->config = config;
    remote->events = *events;
    remote->wakeup = -1;
    remote->processors = g_get_num_processors();
    remote->workers = g_new0(struct worker, config->connections);
    remote->last_broken = g_new0(uint64_t, config->connections);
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

    pool_lock(answer->remote);
    answer->request = request;
    pool_unlock(answer->remote);
}

static void await_watch(struct remote *remote)
{
    usec_t deadline = clock_now() + WATCH_WAIT + WATCH_WAIT_TRIPS * remote->link.round_trip;

    for (usec_t now; (now = clock_now()) < deadline;) {
        bool awaited = watch_is_wanted(remote, now) && !remote->watch.live &&
                       remote->health.state == REMOTE_ONLINE && !remote->logins.refused;

        if (!awaited && !remote->pending_events->len && !remote->delivering)
            break;
        pool_wait_for_progress(remote, deadline);
    }
}

static int judge_root(struct remote *remote, const struct remote_request *request, char **cause)
{
    const char *source = remote->config->source;
    int error = request->error;

    if (!error && !attr_is_directory(&request->attr))
        error = -ENOTDIR;
    if (error == -EHOSTDOWN || error == -EKEYREJECTED) {
        *cause = login_failure_text(remote);
        return login_failure_error(remote->logins.outcome);
    }
    if (error == -ENOENT || error == -ENOTDIR)
        *cause = g_strdup_printf("no such folder: %s", source);
    else if (error)
        *cause = g_strdup_printf("cannot open %s: %s", source, g_strerror(-error));
    return error;
}

int remote_start(struct remote *remote, struct attr *root, char **cause)
{
    struct first_answer answer = {.remote = remote};

    MAY_BLOCK();
    if (spawner_init(&remote->spawner, remote->config) ||
        identity_init(&remote->identity, remote->config)) {
        *cause = g_strdup_printf("the server's name, the user name, the password and the domain "
                                 "may each have at most %d bytes, and the share's name %zu",
                                 WIRE_TEXT_MAX - 1, sizeof(remote->spawner.setup.share) - 1);
        return -ENAMETOOLONG;
    }
    if (remote->config->security == SECURITY_ANONYMOUS &&
        (remote->config->sign || remote->config->seal)) {
        *cause = g_strdup("a guest has no key to sign or encrypt with: sign and seal need a login");
        return -EPROTONOSUPPORT;
    }
    pool_lock(remote);
    int error = pool_start(remote);
    if (error) {
        pool_unlock(remote);
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
        return error;
    }
    remote->starting = true;
    job_probe(remote, take_first_answer, &answer);
    while (!answer.request)
        pool_wait_for_progress(remote, NEVER);

    error = judge_root(remote, answer.request, cause);
    if (!error) {
        *root = answer.request->attr;
        await_watch(remote);
    }
    remote->starting = false;
    pool_unlock(remote);
    remote_request_free(answer.request);
    return error;
}

void remote_submit(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);
    int error = job_prepare(remote, job);

    pool_lock(remote);
    job->number = ++remote->submitted;
    if (request->priority != PRIORITY_DEMAND && job_lane(job) != LANE_METADATA)
        remote->stream_direction = (enum direction)job_lane(job);
    if (error)
        job_finish(remote, job, error);
    else
        job_admit(remote, job, false);
    pool_advance(remote);
    pool_unlock(remote);
}

void remote_promote(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);

    pool_lock(remote);
    if (job->queue && request->priority != PRIORITY_DEMAND) {
        job_unqueue(job);
        request->priority = PRIORITY_DEMAND;
        job->number = ++remote->submitted;
        job_admit(remote, job, false);
        pool_advance(remote);
    } else if (job->worker || job->is_barrier) {
        request->priority = PRIORITY_DEMAND; /* in case it has to queue again */
    }
    pool_unlock(remote);
}

bool remote_cancel(struct remote *remote, struct remote_request *request)
{
    pool_lock(remote);
    bool cancelled = job_can_cancel(job_of(request));
    if (cancelled)
        job_unqueue(job_of(request));
    pool_unlock(remote);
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
    g_free(remote->last_broken);
    g_free(remote->workers);
    g_free(remote);
}

uint64_t remote_epoch(struct remote *remote)
{
    return remote->epoch;
}

bool remote_connection_survived(struct remote *remote, uint64_t connection)
{
    pool_lock(remote);
    bool survived = connection_survived(remote, connection);
    pool_unlock(remote);
    return survived;
}

struct remote_link remote_link(struct remote *remote)
{
    pool_lock(remote);
    struct remote_link advice = link_advice(&remote->link, remote->stream_direction);
    pool_unlock(remote);
    return advice;
}

void remote_status(struct remote *remote, struct remote_status *status)
{
    pool_lock(remote);
    struct census census = pool_census(remote);

    *status = remote->counters;
    status->state = remote->health.state;
    status->watch_live = remote->watch.live;
    status->connections = census.sessions - census.logins;
    status->queued = jobs_queued(remote);
    status->round_trip = remote->link.round_trip;
    pool_unlock(remote);
}
