/* The pool's thread: when it sleeps and wakes, and what it hands to the layer above. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "pool.h"

#define TICK (50 * MILLISECOND) /* between looks at deadlines, while any is running */

static void deliver_event(const struct remote_events *events, const struct event *event)
{
    if (event->kind == EVENT_STATE && events->state)
        events->state(events->context, event->value);
    if (event->kind == EVENT_WATCH && events->watch)
        events->watch(events->context, event->value);
    if (event->kind == EVENT_MISSED && events->missed)
        events->missed(events->context);
    if (event->kind != EVENT_CHANGES)
        return;
    for (unsigned i = 0; events->change && i < event->changes->len; i++) {
        const struct change *change = &g_array_index(event->changes, struct change, i);

        events->change(events->context, change->kind, change->path, change->to);
    }
    g_array_unref(event->changes);
}

static bool has_deliveries(const struct remote *remote)
{
    return remote->pending_events->len || remote->finished.head;
}

/* Releases the lock meanwhile. */
static void deliver(struct remote *remote)
{
    gsize count;
    g_autofree struct event *pending = g_array_steal(remote->pending_events, &count);
    GQueue finished = remote->finished;
    bool stopping = remote->stopping;
    GList *node;

    ASSERT_POOL_LOCKED(remote);
    g_queue_init(&remote->finished);
    remote->delivering = true;
    pool_unlock(remote);
    for (gsize i = 0; i < count; i++)
        deliver_event(stopping ? &(struct remote_events){0} : &remote->events, &pending[i]);
    while ((node = g_queue_pop_head_link(&finished))) {
        struct remote_request *request = node->data;

        request->done(request);
    }
    pool_lock(remote);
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
        remote->logins.login_after,
        remote->logins.idle_login_after,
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

    ASSERT_POOL_LOCKED(remote);
    for (unsigned i = 0; i < count; i++) {
        const struct worker *worker = &remote->workers[i];

        fds[i] =
            (struct pollfd){worker->state == WORKER_ABSENT ? -1 : worker->ipc.socket, POLLIN, 0};
    }
    fds[count] = (struct pollfd){remote->wakeup, POLLIN, 0};
    remote->sleeps_until = until;
    pool_unlock(remote);

    poll(fds, count + 1, (int)((duration + MILLISECOND - 1) / MILLISECOND));
    if (fds[count].revents)
        eventfd_read(remote->wakeup, &ignored);
    for (unsigned i = 0; i < count; i++) {
        /* One worker's message can end the others. Only this thread changes a ipc. */
        if (fds[i].revents && remote->workers[i].ipc.shared)
            worker_receive(remote, &remote->workers[i]);
    }
    pool_lock(remote);
    remote->sleeps_until = 0;
}

static void *run(void *argument)
{
    struct remote *remote = argument;
    g_autofree struct pollfd *fds = g_new(struct pollfd, remote->config->connections + 1);

    pool_lock(remote);
    while (!remote->stopping) {
        logins_check_source(remote, clock_now());

        usec_t now = clock_now();
        health_check(remote, now);
        growth_shrink(remote, now);
        dispatch(remote, now);
        if (has_deliveries(remote))
            deliver(remote);
        growth_grow(remote, clock_now());
        if (remote->starting)
            pthread_cond_broadcast(&remote->progress);
        if (!remote->stopping)
            wait_for_workers(remote, fds, next_look(remote, now));
    }
    workers_drop_all(remote, clock_now());
    while (has_deliveries(remote))
        deliver(remote);
    pool_unlock(remote);
    spawner_stop(&remote->spawner);
    return NULL;
}

static void wake(struct remote *remote)
{
    if (remote->sleeps_until)
        eventfd_write(remote->wakeup, 1);
    remote->sleeps_until = 0;
}

void pool_advance(struct remote *remote)
{
    usec_t now = clock_now();

    ASSERT_POOL_LOCKED(remote);
    if (remote->stopping)
        return;
    dispatch(remote, now);
    if (!remote->sleeps_until)
        return;

    struct census census = pool_census(remote);
    if (next_look(remote, now) < remote->sleeps_until - MILLISECOND ||
        (growth_wanted(remote, &census, now) && logins_allowed(remote, &census, now)))
        wake(remote);
}

int pool_start(struct remote *remote)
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

void remote_stop(struct remote *remote)
{
    MAY_BLOCK();
    INVARIANT(!remote->running || !pthread_equal(remote->thread, pthread_self()));
    pool_lock(remote);
    remote->stopping = true;
    wake(remote);
    pool_unlock(remote);
    if (remote->running)
        pthread_join(remote->thread, NULL);
    else
        run(remote); /* only to fail what was submitted */
    remote->running = false;
}
