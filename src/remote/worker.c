/* What the pool records of each worker: its state, its handles and its connection's number. */
#include <string.h>
#include <sys/socket.h>

#include "pool.h"

struct census pool_census(const struct remote *remote)
{
    struct census census = {0};

    ASSERT_POOL_LOCKED(remote);
    FOR_EACH_WORKER(worker, remote) {
        const struct job *job = worker->job;

        if (worker->state == WORKER_ABSENT || worker->state == WORKER_DYING)
            continue;
        census.sessions++;
        census.logins += worker->state == WORKER_LOGGING_IN;
        if (worker->for_watch)
            continue;
        census.joining += worker->state == WORKER_LOGGING_IN;
        census.ready += worker->state != WORKER_LOGGING_IN;
        census.idle += worker->state == WORKER_IDLE;
        if (job && job->request.priority != PRIORITY_DEMAND) {
            census.background++;
            census.transfers[job->flight.direction] += job->flight.bytes > 0;
        }
    }
    return census;
}

void worker_enter(struct worker *worker, enum worker_state state, usec_t now)
{
    worker->state = state;
    worker->since = now;
}

void worker_send(struct worker *worker, struct wire_request request, const char *path,
                 const char *to)
{
    struct iovec parts[] = {
        {&request, sizeof(request)},
        {(char *)path, strlen(path) + 1},
        {to ? (char *)to : "", to ? strlen(to) + 1 : 1},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};

    request.id = ++worker->request_id;
    request.handle = worker->handle ? worker->handle - worker->handles : 0;
    /* After a failure, the pool's thread sees the closed socket and takes the job back. */
    if (sendmsg(worker->ipc.socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        shutdown(worker->ipc.socket, SHUT_RDWR);
}

void worker_forget_handle(struct worker *worker, struct handle *handle)
{
    worker->open_handles -= handle->path != NULL;
    g_clear_pointer(&handle->path, g_free);
}

struct job *worker_take_job(struct remote *remote, struct worker *worker, uint64_t bytes,
                            unsigned trips, usec_t now)
{
    struct job *job = g_steal_pointer(&worker->job);

    job->worker = NULL;
    link_arrive(&remote->link, &job->flight, bytes, trips, now);
    return job;
}

/*
 * A connection's number is serial * slots + slot, so it names its slot, and the numbers of one slot
 * rise. Only the last broken connection of each slot is recorded, and the slot's earlier ones count
 * as broken with it. That errs on the safe side for one that was retired in good order.
 */
static uint64_t number_for(const struct remote *remote, unsigned slot)
{
    return remote->connections_numbered * remote->config->connections + slot;
}

static unsigned slot_of(const struct remote *remote, uint64_t connection)
{
    return connection % remote->config->connections;
}

void connection_number(struct remote *remote, struct worker *worker)
{
    ASSERT_POOL_LOCKED(remote);
    remote->connections_numbered++;
    worker->connection = number_for(remote, worker - remote->workers);
}

void connection_break(struct remote *remote, const struct worker *worker)
{
    ASSERT_POOL_LOCKED(remote);
    remote->last_broken[worker - remote->workers] = worker->connection;
    remote->epoch++;
}

void connections_break_all(struct remote *remote)
{
    ASSERT_POOL_LOCKED(remote);
    for (unsigned slot = 0; slot < remote->config->connections; slot++)
        remote->last_broken[slot] = number_for(remote, slot);
    remote->epoch++;
}

bool connection_is_broken(const struct remote *remote, uint64_t connection)
{
    return connection && connection <= remote->last_broken[slot_of(remote, connection)];
}

bool connection_survived(const struct remote *remote, uint64_t connection)
{
    const struct worker *worker = &remote->workers[slot_of(remote, connection)];

    ASSERT_POOL_LOCKED(remote);
    return (worker->state == WORKER_IDLE || worker->state == WORKER_BUSY) &&
           worker->connection == connection && worker->answered_epoch == remote->epoch;
}

static void check_worker(const struct remote *remote, const struct worker *worker)
{
    const struct job *job = worker->job;
    bool serves = worker->state == WORKER_IDLE || worker->state == WORKER_BUSY;
    unsigned open_handles = 0;

    for (unsigned i = 0; i < WIRE_HANDLES; i++)
        open_handles += worker->handles[i].path != NULL;
    INVARIANT(open_handles == worker->open_handles);
    INVARIANT(!job || (job->worker == worker && !job->queue));
    INVARIANT(!job || worker->state == WORKER_BUSY || worker->state == WORKER_DYING);
    INVARIANT(worker->state != WORKER_BUSY || job || worker->handle);
    INVARIANT(!worker->for_watch || (!serves && !job && !open_handles));
    INVARIANT(!serves || remote->health.state == REMOTE_ONLINE);
    INVARIANT(!serves || (worker->connection && !connection_is_broken(remote, worker->connection)));
}

void pool_check_invariants(const struct remote *remote)
{
    unsigned running = 0;

    if (!CHECKS_ENABLED)
        return;
    FOR_EACH_WORKER(worker, remote) {
        check_worker(remote, worker);
        running += worker->job != NULL;
    }
    INVARIANT(running == remote->link.flights);
    INVARIANT(!remote->watch.live || remote->watch.worker);
    INVARIANT(!remote->watch.worker || remote->watch.worker->for_watch);
}
