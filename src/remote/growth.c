/*
 * How many workers there should be. A login costs the server more than many requests do, so the
 * pool grows only for jobs that could start now, and only while more of them at once would help.
 */
#include <string.h>

#include "pool.h"

#define RETIRE_AFTER (6 * SECOND)
/* On a short link the work is bound by processors, at one end or the other. */
#define SHORT_LINK_WORKERS 16
/* Twice as many are used without compounds, since each then waits longer for the server. */
#define WORKERS_PER_PROCESSOR 4
#define SHORT_LINK_LOGINS 4
#define SHORT_STREAM_WORKERS 4
#define CONGESTED_WORKERS 8
/* A stream on a long link gets this many workers at once, because logins there are slow. */
#define LONG_STREAM_WORKERS 8
#define LONG_LINK_LOGINS 32
#define STUCK_AFTER (250 * MILLISECOND)

static unsigned data_limit(const struct remote *remote, usec_t now)
{
    unsigned limit = logins_session_limit(remote, now);

    return limit - (limit > 1 && (remote->watch.worker || watch_is_wanted(remote, now)));
}

static unsigned short_link_workers(const struct remote *remote)
{
    unsigned each = remote->compounds.offered ? WORKERS_PER_PROCESSOR : 2 * WORKERS_PER_PROCESSOR;

    return MIN(SHORT_LINK_WORKERS, each * MAX(remote->processors, 2));
}

/*
 * On a short link, prefetched listings compete with the program for processors, so few run at once.
 */
static unsigned listings_startable(const struct remote *remote, const struct census *census)
{
    unsigned running = census->background - census->transfers[DOWNLOAD] - census->transfers[UPLOAD];
    unsigned most = short_link_workers(remote) / 2;

    return link_is_long(&remote->link) ? UINT_MAX : most - MIN(running, most);
}

/* The jobs of one queue that would start at once if there were workers for them. */
static unsigned startable(const struct remote *remote, const struct census *census,
                          enum remote_priority priority, enum lane lane, usec_t now)
{
    const GQueue *queue = &remote->queues[priority][lane];

    if (!queue->head || !dispatch_allows(remote, census, priority, lane, now))
        return 0;
    if (priority == PRIORITY_DEMAND)
        return queue->length;
    if (lane == LANE_METADATA)
        return MIN(queue->length, listings_startable(remote, census));

    /* Requests grow with the window, so the newest one best predicts how many will fit. */
    const struct job *newest = queue->tail->data;
    const struct handle *held = newest->request.flags & REMOTE_ONCE ? NULL : &(struct handle){0};
    struct flight flight = flight_of(remote, newest, held);
    uint64_t fitting =
        link_room(&remote->link, flight.direction) / MAX(link_load(&remote->link, &flight), 1);
    unsigned count = MIN(queue->length, fitting + 1);

    if (priority != PRIORITY_STREAM || link_is_long(&remote->link))
        return count;
    return MIN(count, SHORT_STREAM_WORKERS - MIN(census->transfers[lane], SHORT_STREAM_WORKERS));
}

static bool all_are_stuck(const struct remote *remote, usec_t now)
{
    FOR_EACH_WORKER(worker, remote) {
        if (!worker->for_watch && worker->state != WORKER_ABSENT &&
            (worker->state != WORKER_BUSY || now - worker->since < STUCK_AFTER))
            return false;
    }
    return true;
}

static unsigned useful_workers(const struct remote *remote, const struct census *census, usec_t now)
{
    if (all_are_stuck(remote, now))
        return census->ready + 1;
    if (link_is_long(&remote->link))
        return remote->config->connections;
    return link_is_congested(&remote->link) ? CONGESTED_WORKERS : short_link_workers(remote);
}

unsigned growth_wanted(const struct remote *remote, const struct census *census, usec_t now)
{
    const GQueue *streams = remote->queues[PRIORITY_STREAM];
    unsigned present = census->ready + census->joining;
    unsigned wanted = census->ready - census->idle + (census->background > 0);

    for (enum remote_priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            wanted += startable(remote, census, priority, lane, now);
    }
    if (link_is_long(&remote->link) &&
        streams[LANE_DOWNLOAD].length + streams[LANE_UPLOAD].length > 1)
        wanted = MAX(wanted, LONG_STREAM_WORKERS);
    wanted = MIN(wanted, useful_workers(remote, census, now));
    wanted = MIN(wanted, data_limit(remote, now));
    wanted = MAX(wanted, 1);
    return wanted - MIN(wanted, present);
}

void growth_shrink(struct remote *remote, usec_t now)
{
    struct census census = pool_census(remote);

    logins_resolve_limit(remote, &census);

    unsigned limit = data_limit(remote, now);
    unsigned ready = census.ready;
    if (remote->watch.worker && logins_session_limit(remote, now) == 1)
        worker_kill(remote, remote->watch.worker, LOSS_RETIRED, now);
    for (unsigned slot = remote->config->connections; slot-- && ready > 1;) {
        struct worker *worker = &remote->workers[slot];

        if (worker->state != WORKER_IDLE || worker->open_handles ||
            (ready <= limit && now - worker->worked_at < RETIRE_AFTER))
            continue;
        worker_kill(remote, worker, LOSS_RETIRED, now);
        ready--;
    }
}

/* Whether to test the server with one more login, because every existing connection hangs. */
static bool needs_probe_login(const struct remote *remote, const struct census *census, usec_t now)
{
    if (!census->ready)
        return !remote->logins.proven_at;
    return health_wants_probe(remote, now) && !census->idle && !census->joining;
}

/* NULL if it could not be started, which counts as a failed login. */
static struct worker *start_worker(struct remote *remote, bool for_watch, usec_t now)
{
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state != WORKER_ABSENT)
            continue;

        struct wire_login login = remote->identity.login;
        login.share_is_direct = remote->share_is_direct && remote->logins.proven_at;

        int error = spawner_spawn(&remote->spawner, worker - remote->workers, &login, &worker->ipc);
        explicit_bzero(&login, sizeof(login));
        if (error) {
            health_login_failed(remote, LOGIN_NO_WORKER, error, now);
            return NULL;
        }
        worker->for_watch = for_watch;
        worker_enter(worker, WORKER_LOGGING_IN, now);
        return worker;
    }
    return NULL;
}

void growth_grow(struct remote *remote, usec_t now)
{
    const struct census census = pool_census(remote);
    unsigned allowed = remote->crowding.limit_pending ? 0 : logins_allowed(remote, &census, now);
    unsigned wanted = growth_wanted(remote, &census, now);

    ASSERT_POOL_LOCKED(remote);
    unsigned at_once = link_is_long(&remote->link) ? LONG_LINK_LOGINS : SHORT_LINK_LOGINS;
    allowed = MIN(allowed, at_once - MIN(census.logins, at_once));
    if (!wanted && census.sessions < logins_session_limit(remote, now) &&
        needs_probe_login(remote, &census, now))
        wanted = 1;

    if (allowed && census.ready && !remote->watch.worker && watch_is_wanted(remote, now) &&
        now >= remote->watch.after && census.sessions < logins_session_limit(remote, now)) {
        remote->watch.worker = start_worker(remote, true, now);
        allowed--;
    }
    for (unsigned count = MIN(allowed, wanted); count && start_worker(remote, false, now); count--)
        continue;
}
