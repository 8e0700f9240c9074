/*
 * Exclusive requests. When its turn comes, such a job becomes a barrier over its paths: later jobs
 * there are parked behind it, and the handles there are closed. It waits only for what is already
 * running and for older barriers, so it can neither starve nor deadlock.
 */
#include "cifscache/path.h"
#include "pool.h"

static bool covers(const struct job *barrier, const char *path)
{
    const struct remote_request *request = &barrier->request;

    return path &&
           (path_below(path, request->path) || (request->to && path_below(path, request->to)));
}

/* Even a stat or a listing holds a handle for a moment, which would fail a rename or a delete. */
static bool holds_up(const struct job *barrier, const struct job *job)
{
    enum remote_op op = barrier->request.op;
    bool removes = op == REMOTE_RENAME || op == REMOTE_UNLINK || op == REMOTE_RMDIR;
    bool opens = job_uses_handle(job) || job->request.op == REMOTE_COPY;

    return (removes || opens || job_is_exclusive(job)) &&
           (covers(barrier, job->request.path) || covers(barrier, job->request.to));
}

void barrier_raise(struct remote *remote, struct job *job)
{
    ASSERT_POOL_LOCKED(remote);
    INVARIANT(!job->queue && !job->is_barrier);
    job->is_barrier = true;
    g_queue_push_tail_link(&remote->barriers, &job->barrier_node);
}

void barrier_lift(struct remote *remote, struct job *job)
{
    ASSERT_POOL_LOCKED(remote);
    job->is_barrier = false;
    g_queue_unlink(&remote->barriers, &job->barrier_node);
    while (job->parked.tail) {
        struct job *parked = job->parked.tail->data;

        job_unqueue(parked);
        job_admit(remote, parked, true);
    }
}

struct job *barrier_blocking(const struct remote *remote, const struct job *job)
{
    for (const GList *node = remote->barriers.head; node; node = node->next) {
        if (holds_up(node->data, job))
            return node->data;
    }
    return NULL;
}

struct job *barrier_over(const struct remote *remote, const struct handle *handle)
{
    for (const GList *node = remote->barriers.head; node; node = node->next) {
        if (covers(node->data, handle->path))
            return node->data;
    }
    return NULL;
}

struct spared barrier_spared(const struct remote *remote, const struct job *barrier)
{
    if (!job_writes(barrier) || job_opens_anew(barrier))
        return (struct spared){0};
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state == WORKER_DYING)
            continue;
        for (unsigned i = 0; worker->open_handles && i < WIRE_HANDLES; i++) {
            const struct handle *handle = &worker->handles[i];
            bool is_closing = handle == worker->handle &&
                              (!worker->job || worker->job->request.flags & REMOTE_ONCE);

            if (job_fits_handle(barrier, handle) && !is_closing)
                return (struct spared){worker, handle};
        }
    }
    return (struct spared){0};
}

static bool is_in_the_way(const struct worker *worker, const struct job *barrier,
                          const struct handle *spared)
{
    if (worker->job && !worker->job->is_barrier && holds_up(barrier, worker->job))
        return true;
    for (unsigned i = 0; worker->open_handles && i < WIRE_HANDLES; i++) {
        if (&worker->handles[i] != spared && covers(barrier, worker->handles[i].path))
            return true;
    }
    return false;
}

bool barrier_is_clear(const struct remote *remote, const struct job *barrier)
{
    for (const GList *older = barrier->barrier_node.prev; older; older = older->prev) {
        if (holds_up(barrier, older->data))
            return false;
    }

    const struct handle *spared = barrier_spared(remote, barrier).handle;
    FOR_EACH_WORKER(worker, remote) {
        if (is_in_the_way(worker, barrier, spared))
            return false;
    }
    return true;
}
