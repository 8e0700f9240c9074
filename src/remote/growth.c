/*
 * How many workers a pool should have. A login costs the server more than many requests do, so a
 * connection is added only for work that the others cannot carry, and ends when that is over.
 */
#include <string.h>

#include "pool.h"

#define RETIRE_AFTER (6 * SECOND)
#define TRIM_AFTER SECOND
/* A login takes some 50 ms of processor time, which work that is over sooner would not repay. */
#define LASTING (500 * MILLISECOND)
/* The newest connection has this long to show that it is not enough. */
#define TRIAL (100 * MILLISECOND)

static bool has_lasted(usec_t since, const struct worker *newest, usec_t now)
{
    return since && now - since >= LASTING && now - newest->since >= TRIAL;
}

/* One connection takes any number of jobs, until a processor at either end limits it. */
static bool needs_another(const struct pool *pool, const struct census *census, usec_t now)
{
    const struct worker *newest = pool->workers.tail->data;

    if (census->ready == 1)
        return has_lasted(pool->background_since, newest, now) ||
               has_lasted(pool->backlog_since, newest, now);
    /* The server gives each connection one process, for which a backlog on a short link waits. */
    return (pool->background && newest->is_saturated) ||
           (!link_is_long(&pool->link) && has_lasted(pool->backlog_since, newest, now));
}

static unsigned useful_logins(const struct pool *pool, const struct census *census, usec_t now)
{
    if (!census->ready) {
        /* An offline pool gets no jobs, so it has to find out by itself that it is back. */
        bool is_wanted = pool->jobs || pool_is_home(pool) || watch_is_due(pool, now) ||
                         pool->health.state != REMOTE_ONLINE;

        /* While nothing is proven, logins.c lets a second login overtake one that hangs. */
        return is_wanted && (!census->joining || !pool->logins.proven_at);
    }
    /* If every connection hangs, only a new one can tell whether the server does. */
    if (health_wants_probe(pool, now) && !census->idle && !census->joining)
        return 1;
    if (pool->backend == BACKEND_SMB2)
        return !census->joining && needs_another(pool, census, now);

    unsigned queued = pool->backlog_since ? jobs_queued(pool) : 0;
    return queued - MIN(queued, census->joining);
}

static bool needs_watch_worker(const struct pool *pool, const struct census *census, usec_t now)
{
    return pool->backend == BACKEND_LIBRARY && census->ready && watch_is_due(pool, now);
}

unsigned growth_wanted(const struct pool *pool, usec_t now)
{
    struct census census = pool_census(pool);
    unsigned limit = pool->remote->config->connections;
    unsigned wanted = useful_logins(pool, &census, now) + needs_watch_worker(pool, &census, now);

    if (!wanted || pool->remote->is_leaving)
        return 0;
    wanted = MIN(wanted, limit - MIN(limit, census.sessions));
    return MIN(wanted, logins_allowed(pool, &census, now));
}

/* NULL if it could not be started, which counts as a failed login. */
static struct worker *start_worker(struct pool *pool, usec_t now)
{
    struct remote *remote = pool->remote;
    struct worker *worker = worker_new(pool, now);
    struct wire_login login = remote->identity.login;
    int error = worker ? 0 : -EMFILE;

    if (!WIRE_SET_TEXT(login.server, pool_target(pool)->server) ||
        !WIRE_SET_TEXT(login.share, pool_target(pool)->share))
        error = -ENAMETOOLONG;
    login.backend = remote->backend;
    login.share_is_direct = pool->share_is_direct && pool->logins.proven_at;
    login.probes = !pool->logins.proven_at && !pool->health.untried;
    if (!error)
        error = spawner_spawn(&remote->spawner, worker->slot, &login, &worker->ipc);
    explicit_bzero(&login, sizeof(login));
    if (!error) {
        worker->backend = remote->backend;
        return worker;
    }
    if (worker)
        worker_free(worker);
    health_login_failed(pool, LOGIN_NO_WORKER, error, now);
    return NULL;
}

void growth_grow(struct pool *pool, usec_t now)
{
    struct census census = pool_census(pool);
    bool for_watch = needs_watch_worker(pool, &census, now);

    FOR_EACH_WORKER(worker, pool) {
        if (worker->state == WORKER_READY && worker->capacity > 1 && !worker->inherited_id &&
            watch_is_due(pool, now))
            watch_arm(worker, now);
    }
    for (unsigned count = growth_wanted(pool, now); count; count--, for_watch = false) {
        struct worker *worker = start_worker(pool, now);

        if (!worker)
            return;
        worker->for_watch = for_watch;
        if (for_watch)
            pool->watch.worker = worker;
    }
}

static bool is_unused(const struct worker *worker)
{
    return worker->state == WORKER_READY && !worker->jobs.length && !worker->handles.length;
}

void growth_shrink(struct pool *pool, usec_t now)
{
    struct census census = pool_census(pool);
    /* A pool that only leads to the mounted folder keeps no connection. */
    bool is_wanted = pool_is_home(pool) || pool->watch.worker || watch_is_due(pool, now) ||
                     pool->jobs || pool->route.depth > pool->remote->home->route.depth;
    bool is_full = census.sessions >= pool->remote->config->connections ||
                   pool->logins.outcome == LOGIN_CROWDED;
    bool makes_way = needs_watch_worker(pool, &census, now) && is_full && census.ready > 1;

    /* Jobs need the session more than the watch does. */
    if (!census.ready && !census.joining && is_full && pool->watch.worker)
        worker_kill(pool->watch.worker, LOSS_RETIRED, now);
    for (GList *link = pool->workers.tail; link; link = link->prev) {
        struct worker *worker = link->data;
        usec_t idle = now - worker->worked_at;

        if (idle >= TRIM_AFTER)
            arena_trim(&worker->arena, worker->ipc.shared);
        if (!is_unused(worker) || worker == pool->watch.worker)
            continue;
        if (worker->for_watch || worker->inherited_id) {
            worker_kill(worker, LOSS_RETIRED, now);
        } else if (!is_wanted || (census.ready > 1 && (idle >= RETIRE_AFTER || makes_way))) {
            worker_kill(worker, LOSS_RETIRED, now);
            census.ready--;
            makes_way = false;
        }
    }
}
