/*
 * Which pool serves a path.
 *
 * A worker that meets a DFS link answers with a referral. The link then gets a pool of its own,
 * with its own connections, health and watch, and the job is sent there. A pool that nobody has
 * used for a while ends, and its link is learned again when it is next met.
 */
#include "cifscache/path.h"
#include "ipc/names.h"
#include "pool.h"

#define LINKS_MAX 64
#define DEPTH_MAX 8 /* links behind links */
#define LINK_IDLE (60 * SECOND)
#define LIFETIME_MIN (10 * SECOND)
#define LIFETIME_MAX (1800 * SECOND)

static void set_targets(struct pool *pool, GArray *targets)
{
    g_clear_pointer(&pool->route.targets, g_array_unref);
    pool->route.targets = targets;
    pool->route.target = pool->route.failed_targets = 0;
}

/* Takes over `link` and `targets`. */
static struct pool *pool_new(struct remote *remote, char *link, GArray *targets, unsigned depth)
{
    struct pool *pool = g_new(struct pool, 1);
    const struct target *first = &g_array_index(targets, struct target, 0);

    *pool = (struct pool){
        .remote = remote,
        .route = {.link = link, .depth = depth, .used_at = clock_now(), .refresh_at = NEVER},
        .source = depth ? g_strdup_printf("//%s/%s", first->server, first->share)
                        : g_strdup(remote->config->source),
        .health = {.untried = true, .checked_at = clock_now()},
    };
    set_targets(pool, targets);
    g_ptr_array_add(remote->pools, pool);
    return pool;
}

static void pool_free(void *pointer)
{
    struct pool *pool = pointer;

    INVARIANT(!pool->jobs && !pool->workers.length);
    g_array_unref(pool->route.targets);
    g_free(pool->route.link);
    g_free(pool->source);
    g_free(pool);
}

void routes_start(struct remote *remote)
{
    const struct config *config = remote->config;
    struct target own = {g_strdup(config->server), g_strdup(config->share), g_strdup("")};
    GArray *targets = targets_new();

    g_array_append_val(targets, own);
    path_to_server(config->mapping, config->folder, &remote->folder);
    remote->pools = g_ptr_array_new_with_free_func(pool_free);
    remote->home = remote->streaming = pool_new(remote, g_strdup(""), targets, 0);
}

void routes_free(struct remote *remote)
{
    g_ptr_array_unref(remote->pools);
    g_free(remote->folder);
}

/* The pool of the last link on the way to `server_path`, among those with fewer than `depth`. */
static struct pool *find_pool(const struct remote *remote, const char *server_path, unsigned depth)
{
    struct pool *best = remote->pools->pdata[0];

    FOR_EACH_POOL(pool, remote) {
        const struct route *route = &pool->route;

        if (route->depth > best->route.depth && route->depth < depth && !route->is_void &&
            path_below(server_path, route->link))
            best = pool;
    }
    return best;
}

void job_route(struct remote *remote, struct job *job)
{
    struct pool *pool = find_pool(remote, job->server_path, UINT_MAX);

    job_assign(job, pool);
    FOR_EACH_POOL(crossed, remote) {
        if (path_below(job->server_path, crossed->route.link))
            crossed->route.used_at = MAX(crossed->route.used_at, job->submitted_at);
    }
    if (job->server_to && find_pool(remote, job->server_to, UINT_MAX) != pool)
        job_finish(remote, job, -EXDEV);
    else
        job_admit(job, false);
}

/* The mount takes on the state and the watch of the pool that serves its folder. */
static void choose_home(struct remote *remote)
{
    struct pool *old = remote->home;
    struct pool *home = remote->folder ? find_pool(remote, remote->folder, UINT_MAX) : old;

    remote->home = home;
    if (remote->streaming == old)
        remote->streaming = home;
    if (home->health.state != old->health.state)
        queue_event(remote, (struct event){.kind = EVENT_STATE, .value = home->health.state});
    if (home->watch.live != old->watch.live)
        queue_event(remote, (struct event){.kind = EVENT_WATCH, .value = home->watch.live});
    if (home != old)
        home->watch.after = 0;
}

/* So are the links that were found behind it. */
static void void_links(struct remote *remote, const char *server_path, unsigned depth)
{
    bool any = false;

    FOR_EACH_POOL(pool, remote) {
        if (pool->route.depth >= depth && !pool->route.is_void &&
            path_below(pool->route.link, server_path))
            any = pool->route.is_void = true;
    }
    if (!any)
        return;
    choose_home(remote);
    queue_event(remote, (struct event){.kind = EVENT_MISSED});
}

void routes_note_removal(const struct job *job)
{
    void_links(job->pool->remote, job->server_path, job->pool->route.depth + 1);
}

static bool is_among(const struct target *wanted, const GArray *targets, unsigned *index)
{
    for (*index = 0; *index < targets->len; (*index)++) {
        const struct target *target = &g_array_index(targets, struct target, *index);

        if (name_equal_folded(target->server, wanted->server) &&
            name_equal_folded(target->share, wanted->share) &&
            name_equal_folded(target->folder, wanted->folder))
            return true;
    }
    return false;
}

/* A link that lies above the folder at which `pool` begins moves that folder along with it. */
static char *locate_link(const struct pool *pool, struct message *referral)
{
    const char *folder = pool_target(pool)->folder;
    const char *below = path_below(referral->link, folder);
    const char *above = path_below(folder, referral->link);

    if (below && *below)
        return path_join(pool->route.link, below + (*below == '/'));
    for (unsigned i = 0; above && *above && i < referral->targets->len; i++) {
        char **target_folder = &g_array_index(referral->targets, struct target, i).folder;
        g_autofree char *start = *target_folder;

        *target_folder = path_join(start, above + (*above == '/'));
    }
    return above ? g_strdup(pool->route.link) : NULL;
}

/* A password that one target has refused is not tried on every link. */
static void inherit_refusal(struct pool *pool)
{
    FOR_EACH_POOL(other, pool->remote) {
        if (other->logins.refused && other->logins.outcome == LOGIN_REFUSED)
            pool->logins = other->logins;
    }
}

static bool is_unused(const struct pool *pool)
{
    return pool->route.depth && !pool_is_home(pool) && !pool->jobs && !pool->route.refreshing &&
           !pool->health.probes && !pool_has_lock_handles(pool);
}

/* Makes room for another link, at the cost of the one that has been unused for longest. */
static bool make_room(struct remote *remote)
{
    struct pool *oldest = NULL;
    unsigned links = 0;

    FOR_EACH_POOL(pool, remote) {
        links += pool->route.depth && !pool->route.is_void;
        if (is_unused(pool) && !pool->route.is_void &&
            (!oldest || pool->route.used_at <= oldest->route.used_at))
            oldest = pool;
    }
    if (links >= LINKS_MAX && oldest)
        oldest->route.is_void = true;
    return links < LINKS_MAX || oldest;
}

static int learn_link(struct job *job, usec_t now)
{
    struct remote *remote = job->pool->remote;
    struct message *referral = &job->referral;
    unsigned depth = job->pool->route.depth + 1;
    g_autofree char *link = locate_link(job->pool, referral);
    unsigned index;

    if (!link || !path_below(job->server_path, link))
        return -EHOSTUNREACH;
    if (depth > DEPTH_MAX || job->referrals++ > DEPTH_MAX)
        return -ELOOP;

    struct pool *pool = find_pool(remote, link, depth + 1);
    bool is_known = pool->route.depth == depth && name_equal_folded(pool->route.link, link);
    if (is_known && is_among(pool_target(pool), referral->targets, &index)) {
        set_targets(pool, g_steal_pointer(&referral->targets));
        pool->route.target = index;
    } else {
        void_links(remote, link, depth);
        if (!make_room(remote))
            return -EMFILE;
        pool = pool_new(remote, g_steal_pointer(&link), g_steal_pointer(&referral->targets), depth);
        inherit_refusal(pool);
        choose_home(remote);
    }
    pool->route.refresh_at =
        now + CLAMP((usec_t)referral->reply.value * SECOND, LIFETIME_MIN, LIFETIME_MAX);
    return 0;
}

struct pool *routes_inherit(struct remote *remote, const char *link, const struct target *target,
                            unsigned depth)
{
    struct pool *pool = find_pool(remote, link, depth + 1);

    if (pool->route.depth == depth && name_equal_folded(pool->route.link, link))
        return name_equal_folded(pool_target(pool)->folder, target->folder) ? pool : NULL;

    GArray *targets = targets_new();
    struct target copy = {g_strdup(target->server), g_strdup(target->share),
                          g_strdup(target->folder)};
    g_array_append_val(targets, copy);
    pool = pool_new(remote, g_strdup(link), targets, depth);
    pool->route.refresh_at = clock_now() + LIFETIME_MIN;
    choose_home(remote);
    return pool;
}

static void refresh_done(struct remote_request *request)
{
    struct pool *pool = request->owner;
    bool is_gone = !request->error || request->error == -ENOENT || request->error == -ENOTDIR;

    remote_lock(pool->remote);
    pool->route.refreshing = false;
    if (is_gone && !pool->route.is_void)
        void_links(pool->remote, pool->route.link, pool->route.depth);
    remote_unlock(pool->remote);
    remote_request_free(request);
}

void job_follow_referral(struct job *job, usec_t now)
{
    struct remote *remote = job->pool->remote;
    int error = learn_link(job, now);

    message_clear(&job->referral);
    job->request.untouched = error;
    if (error || job->request.done == refresh_done)
        job_finish(remote, job, error ? error : -EREMOTE);
    else
        job_route(remote, job);
}

static bool is_needless(const struct pool *pool, usec_t now)
{
    const struct config *config = pool->remote->config;
    /* What has been learned behind the link is trusted for that long, so its watch stays too. */
    usec_t idle = MAX(LINK_IDLE, MAX(config->file_actimeo, config->dir_actimeo));

    if (!is_unused(pool))
        return false;
    return pool->route.is_void || (now - pool->route.used_at > idle && !pool->logins.refused &&
                                   !path_below(pool->remote->home->route.link, pool->route.link));
}

static void refresh(struct pool *pool, usec_t now)
{
    struct route *route = &pool->route;

    /* A link whose targets are away may have been pointed elsewhere. */
    if (pool->health.state == REMOTE_OFFLINE)
        route->refresh_at = MIN(route->refresh_at, now + LIFETIME_MIN);
    if (!route->depth || route->is_void || route->refreshing || now < route->refresh_at)
        return;
    route->refreshing = true;
    route->refresh_at = now + LIFETIME_MIN;
    job_probe(find_pool(pool->remote, route->link, route->depth), route->link, refresh_done, pool);
}

void routes_tend(struct remote *remote, usec_t now)
{
    for (unsigned i = remote->pools->len; i-- > 1;) {
        struct pool *pool = remote->pools->pdata[i];

        for (struct job *job; pool->route.is_void && (job = jobs_first_queued(pool));) {
            job_unqueue(job);
            job_route(remote, job);
        }
        if (!is_needless(pool, now)) {
            refresh(pool, now);
            continue;
        }
        workers_drop_all(pool, now);
        if (remote->streaming == pool)
            remote->streaming = remote->home;
        g_ptr_array_remove_index(remote->pools, i);
    }
}
