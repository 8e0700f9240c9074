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

static bool removes(const struct job *barrier)
{
    enum remote_op op = barrier->request.op;

    return op == REMOTE_RENAME || op == REMOTE_UNLINK || op == REMOTE_RMDIR;
}

/* Even a stat or a listing holds a handle for a moment, which would fail a rename or a delete. */
static bool holds_up(const struct job *barrier, const struct job *job)
{
    bool opens = job_opens_file(job) || job->request.op == REMOTE_COPY;

    return (removes(barrier) || opens || job_is_exclusive(job)) &&
           (covers(barrier, job->request.path) || covers(barrier, job->request.to));
}

void barrier_raise(struct job *job)
{
    INVARIANT(!job->queue && !job->is_barrier);
    job->is_barrier = true;
    g_queue_push_tail_link(&job->pool->barriers, &job->barrier_node);
}

void barrier_lift(struct job *job)
{
    job->is_barrier = false;
    g_queue_unlink(&job->pool->barriers, &job->barrier_node);
    jobs_unpark(&job->parked);
}

struct job *barrier_blocking(const struct job *job)
{
    FOR_EACH_IN(job, barrier, job->pool->barriers) {
        if (holds_up(barrier, job))
            return barrier;
    }
    return NULL;
}

struct job *barrier_over(const struct handle *handle)
{
    FOR_EACH_IN(job, barrier, handle->worker->pool->barriers) {
        if (covers(barrier, handle->path))
            return barrier;
    }
    return NULL;
}

struct handle *barrier_spared(const struct job *barrier)
{
    struct handle *lock_handle = lock_handle_for(barrier);

    if (lock_handle || !job_writes(barrier) || !job_shares_handle(barrier))
        return lock_handle;

    const struct worker *bound = tenure_worker(barrier);
    FOR_EACH_WORKER(worker, barrier->pool) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            if (worker->state == WORKER_READY && (!bound || worker == bound) &&
                job_fits_handle(barrier, handle))
                return handle;
        }
    }
    return NULL;
}

static bool leaves_open(const struct job *barrier, const struct handle *handle)
{
    return lock_handle_is_active(handle) && (handle->tenure || !removes(barrier));
}

bool barrier_closes(const struct job *barrier, const struct handle *handle)
{
    return handle != barrier_spared(barrier) && !leaves_open(barrier, handle);
}

static bool is_in_the_way(const struct worker *worker, const struct job *barrier,
                          const struct handle *spared)
{
    FOR_EACH_IN(handle, handle, worker->handles) {
        if ((handle == spared || covers(barrier, handle->path)) &&
            (handle->users || (handle != spared && !leaves_open(barrier, handle))))
            return true;
    }
    FOR_EACH_IN(job, job, worker->jobs) {
        if (!job->is_barrier && holds_up(barrier, job))
            return true;
    }
    return false;
}

bool barrier_is_clear(const struct job *barrier)
{
    const struct handle *spared = barrier_spared(barrier);

    FOR_EACH_WORKER(worker, barrier->pool) {
        if (is_in_the_way(worker, barrier, spared))
            return false;
    }
    for (const GList *older = barrier->barrier_node.prev; older; older = older->prev) {
        if (holds_up(barrier, older->data))
            return false;
    }
    return true;
}
