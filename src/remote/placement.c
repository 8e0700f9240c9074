/*
 * Which worker and handle suit a job.
 *
 * The oldest connection carries what programs wait for. Background work goes on the others, if
 * there are any, so that a seek does not queue behind it. Writes stay with their file's handle.
 */
#include "pool.h"

/* On a short link, more than these only queue in the server and compete for processors. */
#define DEPTH_OF_SHORT_LINK 24
/* One more for each such part of the round trip: about what a small request costs a server. */
#define TRIP_PER_REQUEST 100
/* Background work leaves this much of a worker's jobs and memory to programs. */
#define BACKGROUND_JOBS_MAX (SMB2_CAPACITY * 7 / 8)
#define BACKGROUND_BYTES_MAX (WIRE_DATA_BYTES / 4 * 3)
#define STUCK_AFTER (250 * MILLISECOND)
#define SUSPECT_AFTER_LOSSES 2

unsigned pool_depth(const struct pool *pool)
{
    if (pool->backend != BACKEND_SMB2)
        return pool->remote->config->connections;
    return MIN(DEPTH_OF_SHORT_LINK + pool->link.round_trip / TRIP_PER_REQUEST, REMOTE_DEPTH_MAX);
}

bool job_is_suspect(const struct job *job)
{
    /* A bad link breaks connections too, so one answer since then clears the others. */
    return job->crashes >= SUSPECT_AFTER_LOSSES ||
           (job->losses + job->crashes >= SUSPECT_AFTER_LOSSES &&
            job->pool->health.answered_at[job->request.op] < job->first_lost_at);
}

bool worker_can_take(const struct worker *worker, const struct job *job)
{
    bool is_background = job->request.priority != PRIORITY_DEMAND;

    if (worker->state != WORKER_READY || worker->for_watch || worker->clogged || worker->isolates ||
        worker->jobs.length >= worker->capacity || (worker->jobs.length && job_is_suspect(job)))
        return false;
    if (is_background &&
        (worker->jobs.length >= BACKGROUND_JOBS_MAX || worker->arena.used > BACKGROUND_BYTES_MAX))
        return false;
    return arena_has_room(&worker->arena, job_bytes(job));
}

static struct handle *find_handle(const struct worker *worker, const struct job *job)
{
    if (!job_shares_handle(job))
        return NULL;
    FOR_EACH_IN(handle, handle, worker->handles) {
        if (job_fits_handle(job, handle))
            return handle;
    }
    return NULL;
}

static bool is_stuck(const struct worker *worker, usec_t now)
{
    const struct job *oldest = worker->jobs.head ? worker->jobs.head->data : NULL;
    usec_t patience = STUCK_AFTER + 2 * worker->pool->link.round_trip;

    return oldest && now - MAX(oldest->request.sent_at, worker->heard_at) > patience;
}

/* The lower, the better. `is_first` says that this is the pool's oldest connection. */
static unsigned cost_of(const struct worker *worker, const struct job *job, bool has_handle,
                        bool is_first, usec_t now)
{
    const unsigned step = 2 * SMB2_CAPACITY + 2;
    bool is_demand = job->request.priority == PRIORITY_DEMAND;
    bool is_misplaced = worker->capacity > 1 && is_first != is_demand;
    bool leaves_handle = job_writes(job) && job_shares_handle(job) && !has_handle;

    return (4 * leaves_handle + 2 * is_stuck(worker, now) + is_misplaced) * step +
           2 * worker->jobs.length + !has_handle;
}

struct placement job_place(const struct job *job, usec_t now)
{
    struct placement best = {0};
    unsigned lowest_cost = UINT_MAX;
    bool is_first = true;
    struct handle *lock_handle = lock_handle_for(job);
    const struct worker *bound = lock_handle ? lock_handle->worker : tenure_worker(job);

    FOR_EACH_WORKER(worker, job->pool) {
        if ((bound ? worker == bound : !worker->inherited_id) && worker_can_take(worker, job)) {
            struct handle *handle = lock_handle ? lock_handle : find_handle(worker, job);
            unsigned cost = cost_of(worker, job, handle, is_first, now);

            if (cost < lowest_cost)
                best = (struct placement){worker, handle};
            lowest_cost = MIN(lowest_cost, cost);
        }
        is_first &= worker->state != WORKER_READY || worker->for_watch || worker->inherited_id;
    }
    return best;
}
