/* The pools' thread: when it sleeps and wakes, and what it hands to the layer above. */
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
    if (event->kind == EVENT_LEASE && events->lease)
        events->lease(events->context, event->ino, event->value);
    if (event->kind == EVENT_BROKEN && events->broken)
        events->broken(events->context);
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

    ASSERT_REMOTE_LOCKED(remote);
    g_queue_init(&remote->finished);
    remote->delivering = true;
    remote_unlock(remote);
    for (gsize i = 0; i < count; i++)
        deliver_event(stopping ? &(struct remote_events){0} : &remote->events, &pending[i]);
    while ((node = g_queue_pop_head_link(&finished))) {
        struct remote_request *request = node->data;

        request->done(request);
    }
    remote_lock(remote);
    remote->delivering = false;
}

/* A lock can be held for days. */
static bool has_handle_to_tend(const struct worker *worker)
{
    FOR_EACH_IN(handle, handle, worker->handles) {
        if (handle->yield_by || !(handle->tenure || handle->leased))
            return true;
    }
    return false;
}

static usec_t next_look(const struct pool *pool, usec_t now)
{
    usec_t next = now + POOL_SLEEP_MAX;

    if (has_deliveries(pool->remote))
        return now;
    FOR_EACH_WORKER(worker, pool) {
        if (has_handle_to_tend(worker) || worker->jobs.length || worker->state == WORKER_LOGGING_IN)
            next = now + TICK;
    }

    const usec_t moments[] = {
        pool->remote->bulk_after, pool->link.drain_until,
        pool->logins.login_after, pool->logins.idle_login_after,
        pool->watch.after,        pool->health.waiting_since ? now + TICK : 0,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(moments); i++) {
        if (moments[i] > now)
            next = MIN(next, moments[i]);
    }
    return next;
}

/* Releases the lock meanwhile. */
static void wait_for_workers(struct remote *remote, usec_t now)
{
    struct pollfd fds[1 + WIRE_SLOTS];
    unsigned slots[1 + WIRE_SLOTS];
    unsigned count = 1;
    usec_t until = NEVER;
    eventfd_t ignored;

    fds[0] = (struct pollfd){remote->wakeup, POLLIN, 0};
    FOR_EACH_POOL(pool, remote) {
        usec_t next = next_look(pool, now);

        until = MIN(until, next);
        FOR_EACH_WORKER(worker, pool) {
            slots[count] = worker->slot;
            fds[count++] =
                (struct pollfd){worker->ipc.socket, worker->clogged ? POLLIN | POLLOUT : POLLIN, 0};
        }
    }

    usec_t duration = clock_left_until(until);
    remote->sleeps_until = until;
    remote_unlock(remote);
    poll(fds, count, (int)((duration + MILLISECOND - 1) / MILLISECOND));
    if (fds[0].revents)
        eventfd_read(remote->wakeup, &ignored);
    for (unsigned i = 1; i < count; i++) {
        /* One worker's message can end the others. Only this thread changes a slot. */
        if (fds[i].revents & ~POLLOUT && remote->slots[slots[i]])
            worker_receive(remote->slots[slots[i]]);
    }
    remote_lock(remote);
    remote->sleeps_until = 0;
    for (unsigned i = 1; i < count; i++) {
        if (fds[i].revents & POLLOUT && remote->slots[slots[i]])
            remote->slots[slots[i]]->clogged = false;
    }
}

static void *run(void *argument)
{
    struct remote *remote = argument;

    remote_lock(remote);
    while (!remote->stopping) {
        logins_check_source(remote, clock_now());

        usec_t now = clock_now();
        if (remote->is_leaving && bequest_drain(remote, now)) {
            remote_unlock(remote);
            return NULL;
        }
        routes_tend(remote, now);
        FOR_EACH_POOL(pool, remote) {
            health_check(pool, now);
            growth_shrink(pool, now);
            dispatch(pool, now);
        }
        if (has_deliveries(remote))
            deliver(remote);
        FOR_EACH_POOL(pool, remote)
            growth_grow(pool, clock_now());
        if (remote->starting)
            pthread_cond_broadcast(&remote->progress);
        if (!remote->stopping)
            wait_for_workers(remote, now);
    }
    FOR_EACH_POOL(pool, remote)
        workers_drop_all(pool, clock_now());
    while (has_deliveries(remote))
        deliver(remote);
    remote_unlock(remote);
    spawner_stop(&remote->spawner);
    return NULL;
}

static void wake(struct remote *remote)
{
    if (remote->sleeps_until)
        eventfd_write(remote->wakeup, 1);
    remote->sleeps_until = 0;
}

static bool has_clogged_worker(const struct pool *pool)
{
    FOR_EACH_WORKER(worker, pool) {
        if (worker->clogged)
            return true;
    }
    return false;
}

void pool_advance(struct remote *remote, struct pool *pool)
{
    usec_t now = clock_now();

    ASSERT_REMOTE_LOCKED(remote);
    if (remote->stopping)
        return;
    if (pool)
        dispatch(pool, now);
    if (remote->sleeps_until &&
        (!pool || next_look(pool, now) < remote->sleeps_until - MILLISECOND ||
         has_clogged_worker(pool) || growth_wanted(pool, now)))
        wake(remote);
}

int thread_start(struct remote *remote)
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

void thread_leave(struct remote *remote)
{
    remote_lock(remote);
    remote->is_leaving = true;
    wake(remote);
    remote_unlock(remote);
    pthread_join(remote->thread, NULL);
}

void remote_stop(struct remote *remote)
{
    MAY_BLOCK();
    INVARIANT(!remote->running || !pthread_equal(remote->thread, pthread_self()));
    remote_lock(remote);
    remote->stopping = true;
    wake(remote);
    remote_unlock(remote);
    if (remote->running)
        pthread_join(remote->thread, NULL);
    else
        run(remote); /* only to fail what was submitted */
    remote->running = false;
}
