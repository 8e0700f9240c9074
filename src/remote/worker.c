/* What a pool records of each worker: its jobs, its handles and its connection's number. */
#include <string.h>
#include <sys/socket.h>

#include "cifscache/path.h"
#include "pool.h"

#define ORDINARY_HANDLES_MAX (WIRE_HANDLES - REMOTE_LOCKED_FILES_MAX)

struct census pool_census(const struct pool *pool)
{
    struct census census = {0};

    ASSERT_REMOTE_LOCKED(pool->remote);
    FOR_EACH_WORKER(worker, pool) {
        bool is_ready = worker->state == WORKER_READY;

        if (worker->state == WORKER_DYING || worker->inherited_id)
            continue;
        census.sessions++;
        census.logins += !is_ready;
        if (worker->for_watch)
            continue;
        census.joining += !is_ready;
        census.ready += is_ready;
        census.idle += is_ready && !worker->jobs.length;
    }
    return census;
}

char *pool_path(const struct pool *pool, const char *server_path)
{
    const char *rest = path_below(server_path, pool->route.link);

    INVARIANT(rest);
    rest += *rest == '/';
    return *rest ? path_join(pool_target(pool)->folder, rest) : g_strdup(pool_target(pool)->folder);
}

struct worker *worker_new(struct pool *pool, usec_t now)
{
    unsigned slot = 0;

    while (slot < WIRE_SLOTS && pool->remote->slots[slot])
        slot++;
    if (slot == WIRE_SLOTS)
        return NULL;

    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){
        .pool = pool, .slot = slot, .node.data = worker, .since = now, .ipc.socket = -1};
    pool->remote->slots[slot] = worker;
    g_queue_push_tail_link(&pool->workers, &worker->node);
    return worker;
}

void worker_free(struct worker *worker)
{
    INVARIANT(!worker->jobs.length);
    FOR_EACH_IN(handle, handle, worker->handles)
        worker_forget_handle(handle);
    worker->pool->remote->slots[worker->slot] = NULL;
    g_queue_unlink(&worker->pool->workers, &worker->node);
    if (worker->ipc.socket >= 0)
        ipc_close(&worker->ipc);
    g_free(worker);
}

uint32_t worker_send(struct worker *worker, struct wire_request request, const char *path,
                     const char *to)
{
    struct iovec parts[] = {
        {&request, sizeof(request)},
        {(char *)path, strlen(path) + 1},
        {to ? (char *)to : "", to ? strlen(to) + 1 : 1},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};

    request.id = worker->request_id + 1;
    if (sendmsg(worker->ipc.socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        worker->clogged = errno == EAGAIN;
        if (worker->clogged)
            return 0;
        /* The thread sees the closed socket, and takes the jobs back. */
        shutdown(worker->ipc.socket, SHUT_RDWR);
    }
    return ++worker->request_id;
}

/* Answers mostly come in order, so this ends near the head. */
struct job *worker_find_job(const struct worker *worker, uint32_t id)
{
    FOR_EACH_IN(job, job, worker->jobs) {
        if (job->id == id)
            return job;
    }
    return NULL;
}

void worker_add_job(struct worker *worker, struct job *job, usec_t now)
{
    struct pool *pool = worker->pool;

    INVARIANT(worker->state == WORKER_READY && !job->queue && !job->worker);
    job->worker = worker;
    job->progress_at = now;
    job->overtaken = false;
    g_queue_push_tail_link(&worker->jobs, &job->node);
    if (job->handle)
        job->handle->users++;
    job->flight = (struct flight){.direction = job_brings_data(job) ? DOWNLOAD : UPLOAD,
                                  .bytes = job_bytes(job)};
    link_depart(&pool->link, &job->flight, now);
    job->is_background = job->request.priority != PRIORITY_DEMAND;
    if (job->is_background && !pool->background++ && !pool->background_since)
        pool->background_since = now;
    pool->transfers[job->flight.direction] += job->is_background && job->flight.bytes;
}

void worker_take_job(struct job *job, uint64_t bytes, unsigned trips, usec_t now)
{
    struct worker *worker = g_steal_pointer(&job->worker);
    struct pool *pool = worker->pool;

    g_queue_unlink(&worker->jobs, &job->node);
    arena_give_back(&worker->arena, &job->data);
    worker->isolates = false;
    if (job->handle)
        g_steal_pointer(&job->handle)->users--;
    link_arrive(&pool->link, &job->flight, bytes, trips, now);
    pool->background -= job->is_background;
    pool->transfers[job->flight.direction] -= job->is_background && job->flight.bytes;
}

struct handle *worker_find_handle(const struct worker *worker, uint32_t number)
{
    FOR_EACH_IN(handle, handle, worker->handles) {
        if (handle->number == number)
            return handle;
    }
    return NULL;
}

struct handle *worker_add_handle(struct worker *worker, const struct job *job, usec_t now)
{
    bool locks = job->request.op == REMOTE_LOCK;
    const bool *free = memchr(worker->handle_is_taken, false, sizeof(worker->handle_is_taken));

    if (!free || (!locks && worker->handles.length - worker->lock_handles >= ORDINARY_HANDLES_MAX))
        return NULL;

    struct handle *handle = g_new(struct handle, 1);
    *handle = (struct handle){
        .worker = worker,
        .number = free - worker->handle_is_taken,
        .path = g_strdup(job->request.path),
        .key = job->request.key,
        .writable = job_writes(job),
        .node.data = handle,
    };
    worker->handle_is_taken[handle->number] = true;
    g_queue_push_tail_link(&worker->handles, &handle->node);
    if (locks && !lock_handle_enter(handle, job->request.ino, now)) {
        worker_forget_handle(handle);
        return NULL;
    }
    worker->lock_handles += locks;
    return handle;
}

void worker_forget_handle(struct handle *handle)
{
    INVARIANT(!handle->users);
    handle_supersede(handle);
    handle->worker->lock_handles -= handle->ino != 0;
    jobs_unpark(&handle->parked);
    handle->worker->handle_is_taken[handle->number] = false;
    g_queue_unlink(&handle->worker->handles, &handle->node);
    g_free(handle->path);
    g_free(handle);
}

/*
 * A connection's number is serial * slots + slot, so it names its slot, and the numbers of one slot
 * rise. Only the last broken connection of each slot is recorded, and the slot's earlier ones count
 * as broken with it. That errs on the safe side for one that was retired in good order.
 */
static uint64_t number_for(const struct remote *remote, unsigned slot)
{
    return remote->connections_numbered * WIRE_SLOTS + slot;
}

void connection_number(struct worker *worker)
{
    struct remote *remote = worker->pool->remote;

    ASSERT_REMOTE_LOCKED(remote);
    remote->connections_numbered++;
    worker->connection = number_for(remote, worker->slot);
}

static void begin_epoch(struct remote *remote)
{
    remote->epoch++;
    queue_event(remote, (struct event){.kind = EVENT_BROKEN});
}

void connection_break(const struct worker *worker)
{
    struct remote *remote = worker->pool->remote;

    ASSERT_REMOTE_LOCKED(remote);
    remote->last_broken[worker->slot] = worker->connection;
    begin_epoch(remote);
}

void connections_break_all(struct pool *pool)
{
    struct remote *remote = pool->remote;

    ASSERT_REMOTE_LOCKED(remote);
    for (unsigned slot = 0; slot < WIRE_SLOTS; slot++) {
        if (!remote->slots[slot] || remote->slots[slot]->pool == pool)
            remote->last_broken[slot] = number_for(remote, slot);
    }
    begin_epoch(remote);
}

bool connection_is_broken(const struct remote *remote, uint64_t connection)
{
    return connection && connection <= remote->last_broken[connection % WIRE_SLOTS];
}

bool connection_survived(const struct remote *remote, uint64_t connection)
{
    const struct worker *worker = remote->slots[connection % WIRE_SLOTS];

    ASSERT_REMOTE_LOCKED(remote);
    return worker && worker->state == WORKER_READY && worker->connection == connection &&
           worker->answered_epoch == remote->epoch;
}

static void check_worker(const struct worker *worker)
{
    const struct pool *pool = worker->pool;
    bool is_ready = worker->state == WORKER_READY;

    INVARIANT(worker->jobs.length <= worker->capacity);
    INVARIANT(!worker->for_watch || (!worker->jobs.length && !worker->handles.length));
    INVARIANT(!is_ready || pool->health.state == REMOTE_ONLINE);
    INVARIANT(!is_ready ||
              (worker->connection && !connection_is_broken(pool->remote, worker->connection)));
    FOR_EACH_IN(handle, handle, worker->handles) {
        INVARIANT(handle->open ? !handle->parked.length : handle->users == 1);
        INVARIANT(!handle->ino || handle->superseded ||
                  (is_ready && lock_handle_of(pool->remote, handle->ino) == handle));
    }
}

void pool_check_invariants(const struct pool *pool)
{
    unsigned running = 0;

    if (!CHECKS_ENABLED)
        return;
    FOR_EACH_WORKER(worker, pool) {
        check_worker(worker);
        running += worker->jobs.length;
    }
    INVARIANT(running == pool->link.flights && running <= pool->jobs);
    INVARIANT(!pool->watch.live || pool->watch.worker);
}
