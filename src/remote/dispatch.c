/* Which job goes next. In order: barriers, demand, idle handles, background work. */
#include <string.h>

#include "pool.h"

#define HANDLE_IDLE (700 * MILLISECOND)
/* A handle that has been idle for this long is closed even before demand is served. */
#define HANDLE_OVERDUE SECOND
/* That of a leased lock handle, unless there are many; and of one in the middle of an append. */
#define LEASE_IDLE (60 * SECOND)
#define LEASES_KEPT_MAX (REMOTE_LOCKED_FILES_MAX / 2)
#define APPEND_IDLE (5 * SECOND)
/* Only a new handle can get a lease, so one without is replaced this often while it has no locks.
 */
#define LEASE_RETRY (5 * SECOND)
#define BWLIMIT_BURST (200 * MILLISECOND)

static void charge_bwlimit(struct remote *remote, const struct job *job, usec_t now)
{
    uint64_t limit = remote->config->bwlimit;

    if (limit && job->request.priority == PRIORITY_BULK)
        remote->bulk_after = MAX(remote->bulk_after, now - BWLIMIT_BURST) +
                             (usec_t)(job_bytes(job) * SECOND / limit);
}

static uint32_t send_job(struct worker *worker, const struct job *job, const struct handle *handle)
{
    const struct remote_request *request = &job->request;
    g_autofree char *path = job->server_path ? pool_path(job->pool, job->server_path) : NULL;
    g_autofree char *to = job->server_to ? pool_path(job->pool, job->server_to) : NULL;
    struct wire_request message = {
        .op = request->op,
        .flags = request->flags | (compounds_suit(job) ? 0 : WIRE_IN_STEPS),
        .handle = handle ? handle->number : WIRE_NO_HANDLE,
        .data = job->data.offset,
        .offset = request->offset,
        .to_offset = request->to_offset,
        .length = request->op == REMOTE_COPY ? request->length : job_bytes(job),
        .source_id = request->attr.id,
        .intent = request->intent,
    };

    if (profile_lacks(job->pool->remote->profile, TRAIT_STABLE_IDS))
        message.source_id = message.intent.expected.id = 0;
    if (handle && handle->ino) {
        message.flags &= ~REMOTE_ONCE;
        message.flags |= job_writes(job) && request->flags & REMOTE_ONCE ? WIRE_FINISH : 0;
        message.flags |= job->pool->remote->config->read_only ? WIRE_READ_ONLY : 0;
        /* The handle has stayed with the file, whose own writes may have moved that time. */
        message.intent.born_by = 0;
    }
    if (job_lane(job) == LANE_UPLOAD)
        memcpy(worker->ipc.shared->data + job->data.offset, request->data->bytes,
               request->data->length);
    return worker_send(worker, message, path ? path : "", to);
}

static void supersede_handles(const struct job *job, const struct handle *successor)
{
    FOR_EACH_WORKER(worker, job->pool) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            if (handle != successor && job_fits_handle(job, handle))
                handle_supersede(handle);
        }
    }
}

/* `handle` is open, or NULL. False if the worker is clogged, and the job has stayed where it is. */
static bool start_job(struct worker *worker, struct job *job, struct handle *handle, bool may_open,
                      usec_t now)
{
    struct remote_request *request = &job->request;
    struct pool *pool = job->pool;
    struct handle *opened = !handle && may_open ? worker_add_handle(worker, job, now) : NULL;

    INVARIANT(!connection_is_broken(pool->remote, request->intent.follows));
    INVARIANT(!tenure_is_lost(pool->remote, request->tenure));
    arena_take(&worker->arena, &job->data, job_bytes(job));
    job->id = send_job(worker, job, opened ? opened : handle);
    if (!job->id) {
        arena_give_back(&worker->arena, &job->data);
        if (opened)
            worker_forget_handle(opened);
        return false;
    }
    if (job->queue)
        job_unqueue(job);
    if (opened && !job_shares_handle(job))
        supersede_handles(job, opened);
    if (handle && ((int)request->op == WIRE_CLOSE ||
                   (!handle->ino && !job_is_internal(job) && !job_keeps_handle(job))))
        handle_supersede(handle);
    job->handle = opened ? opened : handle;
    if (job->handle && job_writes(job))
        job->handle->locks_end |= !!(request->intent.steps & INTENT_APPEND);
    worker->isolates = job_is_suspect(job);
    worker_add_job(worker, job, now);
    /* Logins keep both ends busy, and would make the link look longer than it is. */
    job->flight.alone = job->flight.alone && !pool_census(pool).logins;
    charge_bwlimit(pool->remote, job, now);
    request->sent_at = now;
    g_clear_pointer(&request->listing, g_array_unref);
    if (request->op == REMOTE_LIST)
        request->listing = listing_new();
    return true;
}

/* Sends a CLOSE or a YIELD. False if the worker has no room for it now. */
static bool send_internal(struct handle *handle, uint32_t op, usec_t now)
{
    struct remote_request *request = remote_request_new((enum remote_op)op, handle->path);
    struct job *job = job_of(request);

    request->done = remote_request_free;
    job_assign(job, handle->worker->pool);
    if (worker_can_take(handle->worker, job) && start_job(handle->worker, job, handle, false, now))
        return true;
    job_assign(job, NULL);
    remote_request_free(request);
    return false;
}

static bool is_to_close(const struct handle *handle, usec_t idle, usec_t now)
{
    const struct job *barrier = barrier_over(handle);
    const struct leases *leases = &handle->worker->pool->remote->leases;

    if (barrier)
        return barrier_closes(barrier, handle);
    if (handle->superseded || handle->tenure)
        return handle->superseded;
    if (handle->leased && g_hash_table_size(leases->handles) <= LEASES_KEPT_MAX)
        idle = LEASE_IDLE;
    else if (handle->locks_end)
        idle = APPEND_IDLE;
    else if (handle->ino && (now - handle->opened_at >= LEASE_RETRY ||
                             g_hash_table_size(leases->handles) > LEASES_KEPT_MAX))
        idle = 0;
    return now - handle->used_at >= idle;
}

/* It goes past every barrier, which may be a job that the server holds up for this very lease. */
static void yield(struct handle *handle, usec_t now)
{
    bool is_needed = handle->tenure || handle->users || handle->locks_end;

    if (send_internal(handle, is_needed ? WIRE_YIELD : WIRE_CLOSE, now))
        handle->yield_by = 0;
}

/* Closes the handles that a barrier waits for, and those that have been unused for `idle`. */
static void close_handles(struct pool *pool, usec_t idle, usec_t now)
{
    FOR_EACH_WORKER(worker, pool) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            if (!handle->open || worker->jobs.length >= worker->capacity)
                continue;
            if (handle->yield_by && handle->yield_by <= now)
                yield(handle, now);
            else if (!handle->users && is_to_close(handle, idle, now))
                send_internal(handle, WIRE_CLOSE, now);
        }
    }
}

/* Why the job must not start, or 0. */
static int reason_to_fail(const struct job *job, usec_t now)
{
    const struct remote *remote = job->pool->remote;

    if (tenure_is_lost(remote, job->request.tenure))
        return -REMOTE_ELOST;
    if (connection_is_broken(remote, job->request.intent.follows))
        return -ECONNRESET;
    return job_gives_way(job, now) ? -EAGAIN : 0;
}

/* Returns whether the barrier has ended, and so changed the list. */
static bool advance_barrier(struct job *job, usec_t now)
{
    if (job->worker || !barrier_is_clear(job))
        return false;

    int error = job->close_error ? job->close_error : reason_to_fail(job, now);
    if (error) {
        job_finish(job->pool->remote, job, error);
        return true;
    }

    struct handle *spared = barrier_spared(job);
    struct worker *worker = spared ? spared->worker : job_place(job, now).worker;
    if (worker && worker_can_take(worker, job))
        start_job(worker, job, spared, job_keeps_handle(job), now);
    return false;
}

static void advance_barriers(struct pool *pool, usec_t now)
{
    close_handles(pool, HANDLE_OVERDUE, now);
    for (GList *node = pool->barriers.head; node;)
        node = advance_barrier(node->data, now) ? pool->barriers.head : node->next;
}

/* Whether the window and bwlimit let a background job start. */
static bool link_allows(const struct pool *pool, enum remote_priority priority, enum lane lane,
                        usec_t now)
{
    if (lane == LANE_METADATA)
        return true;
    if (link_is_draining(&pool->link, now) ||
        (priority == PRIORITY_BULK && now < pool->remote->bulk_after))
        return false;
    /* Two transfers may always run: with one, the link would stand idle between requests. */
    return pool->transfers[lane] < 2 || link_room(&pool->link, (enum direction)lane) > 0;
}

static struct job *next_job(struct pool *pool, enum remote_priority priority, usec_t now)
{
    const GQueue *lanes = pool->queues[priority];
    struct job *oldest = NULL;

    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct job *job = lanes[lane].head ? lanes[lane].head->data : NULL;

        if (job && (!oldest || job->number < oldest->number) &&
            (priority == PRIORITY_DEMAND || link_allows(pool, priority, lane, now)))
            oldest = job;
    }
    return oldest;
}

/* False if the job has to stay at the head of its queue. */
static bool move_on(struct job *job, usec_t now)
{
    struct placement place = job_place(job, now);
    struct job *barrier = place.worker ? barrier_blocking(job) : NULL;
    bool awaits_handle = place.handle && !place.handle->open;
    int error = reason_to_fail(job, now);

    if (!place.worker)
        return false;
    if (!barrier && !job_is_exclusive(job) && !error && !(awaits_handle && job_writes(job))) {
        /* A read does not wait for a handle: it opens the file for itself. */
        bool may_open = job_keeps_handle(job) && !awaits_handle;

        return start_job(place.worker, job, awaits_handle ? NULL : place.handle, may_open, now);
    }
    job_unqueue(job);
    if (barrier) {
        job_wait_in(job, &barrier->parked, false);
    } else if (job_is_exclusive(job)) {
        barrier_raise(job);
        close_handles(job->pool, HANDLE_OVERDUE, now);
        advance_barrier(job, now);
    } else if (error) {
        job_finish(job->pool->remote, job, error);
    } else {
        job_wait_in(job, &place.handle->parked, false);
    }
    return true;
}

/* Returns whether jobs are left that the link would take. */
static bool drain(struct pool *pool, enum remote_priority priority, usec_t now)
{
    for (struct job *job; (job = next_job(pool, priority, now));) {
        if (priority != PRIORITY_DEMAND && pool->background >= pool_depth(pool))
            return true;
        if (!move_on(job, now))
            return true;
    }
    return false;
}

void dispatch(struct pool *pool, usec_t now)
{
    ASSERT_REMOTE_LOCKED(pool->remote);
    if (pool->remote->is_leaving)
        return;
    advance_barriers(pool, now);

    bool has_backlog = drain(pool, PRIORITY_DEMAND, now);
    close_handles(pool, HANDLE_IDLE, now);
    has_backlog = has_backlog || drain(pool, PRIORITY_STREAM, now);
    has_backlog = has_backlog || drain(pool, PRIORITY_BULK, now);
    if (!has_backlog)
        pool->backlog_since = 0;
    else if (!pool->backlog_since)
        pool->backlog_since = now;
    if (!pool->background)
        pool->background_since = 0;
    pool_check_invariants(pool);
}
