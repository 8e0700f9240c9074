/*
 * Which job goes to which worker. In order: barriers, demand, idle handles, background work.
 * The work of one call is bounded by the number of workers, not by the length of the queues.
 */
#include <string.h>

#include "pool.h"

#define HANDLE_IDLE (700 * MILLISECOND)
/* A handle that has been idle for this long is closed even before demand is served. */
#define HANDLE_OVERDUE SECOND
#define BWLIMIT_BURST (200 * MILLISECOND)
/* A smaller pool cannot afford to keep a worker idle for demand. */
#define WORKERS_FOR_SPARE 4

static struct handle *find_handle(struct worker *worker, const struct job *job)
{
    for (unsigned i = 0; worker->open_handles && i < WIRE_HANDLES; i++) {
        if (job_fits_handle(job, &worker->handles[i]))
            return &worker->handles[i];
    }
    return NULL;
}

static struct handle *add_handle(struct worker *worker, const struct job *job, bool compound)
{
    struct handle *handle = worker->handles;

    INVARIANT(worker->open_handles < WIRE_HANDLES);
    while (handle->path)
        handle++;
    worker->open_handles++;
    *handle = (struct handle){
        .path = g_strdup(job->request.path),
        .key = job->request.key,
        .writable = job_writes(job),
        .compound = compound,
    };
    return handle;
}

/*
 * Prefers the worker that holds the job's handle. Otherwise it takes the one with the fewest
 * handles, since requests for those files will want that worker. The lowest slot wins a tie, so
 * that the others stay idle and can be retired.
 */
static struct worker *choose_worker(struct remote *remote, const struct job *job)
{
    bool shares = job_uses_handle(job) && !job_opens_anew(job);
    struct worker *best = NULL;

    FOR_EACH_WORKER(worker, remote) {
        if (worker->state != WORKER_IDLE || worker->open_handles == WIRE_HANDLES)
            continue;
        if (shares && find_handle(worker, job))
            return worker;
        if (!best || worker->open_handles < best->open_handles)
            best = worker;
    }
    return best;
}

static void charge_bwlimit(struct remote *remote, const struct job *job, usec_t now)
{
    uint64_t limit = remote->config->bwlimit;

    if (limit && job->request.priority == PRIORITY_BULK)
        remote->bulk_after = MAX(remote->bulk_after, now - BWLIMIT_BURST) +
                             (usec_t)(job_bytes(job) * SECOND / limit);
}

static void start_job(struct remote *remote, struct worker *worker, struct job *job, usec_t now)
{
    struct remote_request *request = &job->request;
    struct handle *held = job_uses_handle(job) ? find_handle(worker, job) : NULL;
    bool opens = job_uses_handle(job) && (!held || job_opens_anew(job));
    bool compound = compounds_suit(remote, job);

    INVARIANT(worker->state == WORKER_IDLE && !job->queue && !job->worker);
    INVARIANT(!connection_is_broken(remote, request->intent.follows));
    if (opens && held)
        held->superseded = true;
    worker->handle = opens ? add_handle(worker, job, compound && remote->compounds.offered) : held;
    worker->job = job;
    worker_enter(worker, WORKER_BUSY, now);

    job->worker = worker;
    job->flight = flight_of(remote, job, opens ? NULL : held);
    link_depart(&remote->link, &job->flight, now);
    /* Logins keep both ends busy, and would make the link look longer than it is. */
    job->flight.alone = job->flight.alone && !pool_census(remote).logins;
    charge_bwlimit(remote, job, now);
    request->sent_at = now;
    g_clear_pointer(&request->listing, g_array_unref);
    if (request->op == REMOTE_LIST)
        request->listing = listing_new();
    if (job_lane(job) == LANE_UPLOAD)
        memcpy(worker->ipc.shared->data, request->data->bytes, request->data->length);

    struct wire_request message = {
        .op = request->op,
        .flags = request->flags | (compound ? 0 : REMOTE_IN_STEPS),
        .offset = request->offset,
        .to_offset = request->to_offset,
        .length = request->op == REMOTE_COPY ? request->length : job_bytes(job),
        .source_id = request->attr.id,
        .intent = request->intent,
    };
    worker_send(worker, message, job->server_path, job->server_to);
}

static struct handle *handle_to_close(struct remote *remote, struct worker *worker,
                                      usec_t unused_since)
{
    struct handle *oldest = NULL;

    for (struct handle *handle = worker->handles; handle < worker->handles + WIRE_HANDLES;
         handle++) {
        const struct job *barrier = handle->path ? barrier_over(remote, handle) : NULL;

        if (barrier && barrier_spared(remote, barrier).handle != handle)
            return handle;
        if (!handle->path || barrier)
            continue;
        if (!oldest || handle->used_at < oldest->used_at)
            oldest = handle;
    }
    bool full = worker->open_handles == WIRE_HANDLES;
    return oldest && (full || oldest->used_at <= unused_since) ? oldest : NULL;
}

/*
 * Closes the handles that a barrier waits for, and those that have been unused for `idle`. A worker
 * with no free handle closes its oldest.
 */
static void close_handles(struct remote *remote, usec_t idle, usec_t now)
{
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state != WORKER_IDLE || !worker->open_handles)
            continue;
        worker->handle = handle_to_close(remote, worker, now - idle);
        if (worker->handle) {
            worker_enter(worker, WORKER_BUSY, now);
            worker_send(worker, (struct wire_request){.op = WIRE_CLOSE}, "", NULL);
        }
    }
}

static bool follows_broken_connection(const struct remote *remote, const struct job *job)
{
    return connection_is_broken(remote, job->request.intent.follows);
}

static void advance_barriers(struct remote *remote, usec_t now)
{
    close_handles(remote, HANDLE_OVERDUE, now);
    for (GList *node = remote->barriers.head; node;) {
        struct job *job = node->data;

        node = node->next;
        if (job->worker || !barrier_is_clear(remote, job))
            continue;
        if (job->close_error || follows_broken_connection(remote, job)) {
            job_finish(remote, job, job->close_error ? job->close_error : -ECONNRESET);
            node = remote->barriers.head; /* the jobs behind it may have changed the list */
            continue;
        }
        struct worker *holder = barrier_spared(remote, job).worker;
        struct worker *worker = holder ? holder : choose_worker(remote, job);
        if (worker && worker->state == WORKER_IDLE)
            start_job(remote, worker, job, now);
    }
}

bool dispatch_allows(const struct remote *remote, const struct census *census,
                     enum remote_priority priority, enum lane lane, usec_t now)
{
    if (priority == PRIORITY_DEMAND || lane == LANE_METADATA)
        return true;
    if (link_is_draining(&remote->link, now) ||
        (priority == PRIORITY_BULK && now < remote->bulk_after))
        return false;
    /* Two transfers may always run: with one, the link would stand idle between requests. */
    return census->transfers[lane] < 2 || link_room(&remote->link, (enum direction)lane) > 0;
}

static bool is_paced(const struct remote *remote, const struct job *job, usec_t now)
{
    enum lane lane = job_lane(job);

    return job->request.priority != PRIORITY_DEMAND && lane != LANE_METADATA &&
           now < remote->link.flows[lane].next_departure;
}

static struct job *next_job(struct remote *remote, enum remote_priority priority, usec_t now)
{
    const GQueue *lanes = remote->queues[priority];
    struct job *oldest = NULL;

    if (!lanes[LANE_DOWNLOAD].head && !lanes[LANE_UPLOAD].head && !lanes[LANE_METADATA].head)
        return NULL;

    struct census census = pool_census(remote);
    bool keeps_spare =
        priority != PRIORITY_DEMAND && census.ready >= WORKERS_FOR_SPARE && !census.joining;
    if (census.idle <= keeps_spare)
        return NULL;

    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct job *job = lanes[lane].head ? lanes[lane].head->data : NULL;

        if (job && (!oldest || job->number < oldest->number) &&
            dispatch_allows(remote, &census, priority, lane, now) && !is_paced(remote, job, now))
            oldest = job;
    }
    return oldest;
}

static void drain(struct remote *remote, enum remote_priority priority, usec_t now)
{
    struct job *job;

    while ((job = next_job(remote, priority, now))) {
        struct job *barrier = barrier_blocking(remote, job);
        struct worker *worker = choose_worker(remote, job);

        /* An idle worker can have no free handle if barriers are sparing all that it has. */
        if (!worker)
            return;
        job_unqueue(job);
        if (barrier) {
            job_wait_in(job, &barrier->parked, false);
        } else if (job_is_exclusive(job)) {
            barrier_raise(remote, job);
            advance_barriers(remote, now);
        } else if (follows_broken_connection(remote, job)) {
            job_finish(remote, job, -ECONNRESET);
        } else {
            start_job(remote, worker, job, now);
        }
    }
}

void dispatch(struct remote *remote, usec_t now)
{
    ASSERT_POOL_LOCKED(remote);
    advance_barriers(remote, now);
    drain(remote, PRIORITY_DEMAND, now);
    close_handles(remote, HANDLE_IDLE, now);
    drain(remote, PRIORITY_STREAM, now);
    drain(remote, PRIORITY_BULK, now);
    pool_check_invariants(remote);
}
