/* The pool's thread, and the interface of this layer. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "pool.h"

#define TICK (50 * MILLISECOND) /* between looks at deadlines, while any is running */
#define WATCH_WAIT (2 * SECOND)
#define WATCH_WAIT_TRIPS 30

void pool_notify(struct remote *remote, struct notice notice)
{
    g_array_append_val(remote->notices, notice);
}

static void deliver_notice(const struct remote_events *events, const struct notice *notice)
{
    if (notice->kind == NOTICE_STATE && events->state)
        events->state(events->context, notice->value);
    if (notice->kind == NOTICE_WATCH && events->watch)
        events->watch(events->context, notice->value);
    if (notice->kind == NOTICE_MISSED && events->missed)
        events->missed(events->context);
    if (notice->kind != NOTICE_CHANGES)
        return;
    for (unsigned i = 0; events->change && i < notice->changes->len; i++) {
        const struct change *change = &g_array_index(notice->changes, struct change, i);

        events->change(events->context, change->kind, change->path, change->to);
    }
    g_array_unref(notice->changes);
}

static bool has_deliveries(const struct remote *remote)
{
    return remote->notices->len || remote->finished.head;
}

/* Releases the lock meanwhile. */
static void deliver(struct remote *remote)
{
    gsize count;
    g_autofree struct notice *notices = g_array_steal(remote->notices, &count);
    GQueue finished = remote->finished;
    bool stopping = remote->stopping;
    GList *node;

    g_queue_init(&remote->finished);
    remote->delivering = true;
    pthread_mutex_unlock(&remote->lock);
    for (gsize i = 0; i < count; i++)
        deliver_notice(stopping ? &(struct remote_events){0} : &remote->events, &notices[i]);
    while ((node = g_queue_pop_head_link(&finished))) {
        struct remote_request *request = node->data;

        request->done(request);
    }
    pthread_mutex_lock(&remote->lock);
    remote->delivering = false;
}

static usec_t next_look(const struct remote *remote, usec_t now)
{
    usec_t next = now + POOL_SLEEP_MAX;

    if (has_deliveries(remote))
        return now;
    FOR_EACH_WORKER(worker, remote) {
        if (worker->open_handles || worker->state == WORKER_BUSY ||
            worker->state == WORKER_LOGGING_IN)
            next = now + TICK;
    }
    const usec_t moments[] = {
        remote->bulk_after,
        remote->link.drain_until,
        remote->link.flows[DOWNLOAD].next_departure,
        remote->link.flows[UPLOAD].next_departure,
        remote->health.login_after,
        remote->health.idle_login_after,
        remote->watch.after,
        remote->health.waiting_since ? now + TICK : 0,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(moments); i++) {
        if (moments[i] > now)
            next = MIN(next, moments[i]);
    }
    return next;
}

/* Releases the lock meanwhile. `fds` has room for every worker and one more. */
static void wait_for_workers(struct remote *remote, struct pollfd *fds, usec_t until)
{
    unsigned count = remote->config->connections;
    usec_t duration = MAX(until - clock_now(), 0);
    eventfd_t ignored;

    for (unsigned i = 0; i < count; i++) {
        const struct worker *worker = &remote->workers[i];

        fds[i] = (struct pollfd){worker->state == WORKER_ABSENT ? -1 : worker->channel.socket,
                                 POLLIN, 0};
    }
    fds[count] = (struct pollfd){remote->wakeup, POLLIN, 0};
    remote->sleeps_until = until;
    pthread_mutex_unlock(&remote->lock);

    poll(fds, count + 1, (int)((duration + MILLISECOND - 1) / MILLISECOND));
    if (fds[count].revents)
        eventfd_read(remote->wakeup, &ignored);
    for (unsigned i = 0; i < count; i++) {
        /* One worker's message can end the others. Only this thread changes a channel. */
        if (fds[i].revents && remote->workers[i].channel.shared)
            worker_receive(remote, &remote->workers[i]);
    }
    pthread_mutex_lock(&remote->lock);
    remote->sleeps_until = 0;
}

static void *run(void *argument)
{
    struct remote *remote = argument;
    g_autofree struct pollfd *fds = g_new(struct pollfd, remote->config->connections + 1);

    pthread_mutex_lock(&remote->lock);
    while (!remote->stopping) {
        health_check_login_source(remote, clock_now());

        usec_t now = clock_now();
        health_check(remote, now);
        growth_shrink(remote, now);
        dispatch(remote, now);
        if (has_deliveries(remote)) {
            deliver(remote);
        }
        growth_grow(remote, clock_now());
        if (remote->starting)
            pthread_cond_broadcast(&remote->progress);
        if (!remote->stopping)
            wait_for_workers(remote, fds, next_look(remote, now));
    }
    workers_drop_all(remote, clock_now());
    while (has_deliveries(remote))
        deliver(remote);
    pthread_mutex_unlock(&remote->lock);
    spawner_stop(&remote->spawner);
    return NULL;
}

static void wake(struct remote *remote)
{
    if (remote->sleeps_until)
        eventfd_write(remote->wakeup, 1);
    remote->sleeps_until = 0;
}

/* Starts what can start, and wakes the thread only if it has something to do sooner. */
static void advance(struct remote *remote)
{
    usec_t now = clock_now();

    if (remote->stopping)
        return;
    dispatch(remote, now);
    if (!remote->sleeps_until)
        return;

    struct census census = pool_census(remote);
    if (next_look(remote, now) < remote->sleeps_until - MILLISECOND ||
        (growth_wanted(remote, &census, now) && health_logins_allowed(remote, &census, now)))
        wake(remote);
}

struct remote *remote_new(const struct config *config, const struct remote_events *events)
{
    struct remote *remote = g_new0(struct remote, 1);

    remote->config = config;
    remote->events = *events;
    remote->wakeup = -1;
    remote->workers = g_new0(struct worker, config->connections);
    remote->notices = g_array_new(FALSE, FALSE, sizeof(struct notice));
    pthread_mutex_init(&remote->lock, NULL);
    pthread_cond_init(&remote->progress, NULL);
    return remote;
}

void remote_submit(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);
    int error = job_prepare(remote, job);

    pthread_mutex_lock(&remote->lock);
    job->number = ++remote->submitted;
    if (request->priority != PRIORITY_DEMAND && job_lane(job) != LANE_METADATA)
        remote->stream_direction = (enum direction)job_lane(job);
    if (error) /* no handle can be open under a name that cannot exist */
        job_finish(remote, job, request->op == REMOTE_CLOSE ? 0 : error);
    else
        job_admit(remote, job, false);
    advance(remote);
    pthread_mutex_unlock(&remote->lock);
}

void pool_probe(struct remote *remote, void (*done)(struct remote_request *request), void *owner)
{
    struct remote_request *request = remote_request_new(REMOTE_STAT, "");
    int error = job_prepare(remote, job_of(request));

    request->done = done;
    request->owner = owner;
    if (error)
        job_finish(remote, job_of(request), error);
    else
        job_admit(remote, job_of(request), true);
}

void remote_promote(struct remote *remote, struct remote_request *request)
{
    struct job *job = job_of(request);

    pthread_mutex_lock(&remote->lock);
    if (job->queue && request->priority != PRIORITY_DEMAND) {
        job_unqueue(job);
        request->priority = PRIORITY_DEMAND;
        job->number = ++remote->submitted;
        job_admit(remote, job, false);
        advance(remote);
    } else if (job->worker || job->is_barrier) {
        request->priority = PRIORITY_DEMAND; /* in case it has to queue again */
    }
    pthread_mutex_unlock(&remote->lock);
}

bool remote_cancel(struct remote *remote, struct remote_request *request)
{
    pthread_mutex_lock(&remote->lock);
    bool cancelled = job_can_cancel(job_of(request));
    if (cancelled)
        job_unqueue(job_of(request));
    pthread_mutex_unlock(&remote->lock);
    return cancelled;
}

struct first_answer {
    struct remote *remote;
    struct remote_request *request;
};

static void take_first_answer(struct remote_request *request)
{
    struct first_answer *answer = request->owner;

    pthread_mutex_lock(&answer->remote->lock);
    answer->request = request;
    pthread_mutex_unlock(&answer->remote->lock);
}

static int start_thread(struct remote *remote)
{
    sigset_t all;
    sigset_t before;

    remote->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (remote->wakeup < 0)
        return -errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = -pthread_create(&remote->thread, NULL, run, remote);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    remote->running = !error;
    if (!error)
        pthread_setname_np(remote->thread, "remote");
    return error;
}

static void await_watch(struct remote *remote)
{
    usec_t deadline = clock_now() + WATCH_WAIT + WATCH_WAIT_TRIPS * remote->link.round_trip;

    for (usec_t now; (now = clock_now()) < deadline;) {
        bool awaited = watch_is_wanted(remote, now) && !remote->watch.live &&
                       remote->health.state == REMOTE_ONLINE && !remote->health.refused;

        if (!awaited && !remote->notices->len && !remote->delivering)
            break;
        clock_wait(&remote->progress, &remote->lock, deadline);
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
        return login_failure_error(remote->health.outcome);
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
    pthread_mutex_lock(&remote->lock);
    int error = start_thread(remote);
    if (error) {
        pthread_mutex_unlock(&remote->lock);
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
        return error;
    }
    remote->starting = true;
    pool_probe(remote, take_first_answer, &answer);
    while (!answer.request)
        clock_wait(&remote->progress, &remote->lock, NEVER);

    error = judge_root(remote, answer.request, cause);
    if (!error) {
        *root = answer.request->attr;
        await_watch(remote);
    }
    remote->starting = false;
    pthread_mutex_unlock(&remote->lock);
    remote_request_free(answer.request);
    return error;
}

void remote_stop(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    remote->stopping = true;
    wake(remote);
    pthread_mutex_unlock(&remote->lock);
    if (remote->running)
        pthread_join(remote->thread, NULL);
    else
        run(remote); /* only to fail what was submitted */
    remote->running = false;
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
    g_array_unref(remote->notices);
    g_free(remote->workers);
    g_free(remote);
}

uint64_t remote_breaks(struct remote *remote)
{
    return remote->breaks;
}

struct remote_link remote_link(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    struct remote_link advice = link_advice(&remote->link, remote->stream_direction);
    pthread_mutex_unlock(&remote->lock);
    return advice;
}

void remote_status(struct remote *remote, struct remote_status *status)
{
    pthread_mutex_lock(&remote->lock);
    struct census census = pool_census(remote);

    *status = remote->counters;
    status->state = remote->health.state;
    status->watch_live = remote->watch.live;
    status->connections = census.sessions - census.logins;
    status->queued = jobs_queued(remote);
    status->round_trip = remote->link.round_trip;
    pthread_mutex_unlock(&remote->lock);
}
