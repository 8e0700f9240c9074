/* A pool's change watch, and what it reports. */
#include "cifscache/path.h"
#include "ipc/names.h"
#include "pool.h"

#define RETRY_FIRST (100 * MILLISECOND)
#define RETRY_MAX (60 * SECOND)
#define RETRY_REFUSED (600 * SECOND)
#define STEADY_AFTER (5 * SECOND)

/* The pool's link as a path below the mounted folder, or NULL if it lies at or above that. */
static const char *link_in_mount(const struct pool *pool)
{
    const char *rest = path_below(pool->route.link, pool->remote->folder);

    return rest && *rest ? rest + (*rest == '/') : NULL;
}

bool watch_is_due(const struct pool *pool, usec_t now)
{
    const struct config *config = pool->remote->config;

    return config->watch && pool->remote->folder && !pool->watch.worker &&
           now >= pool->watch.after && !pool->route.is_void &&
           (pool_is_home(pool) || link_in_mount(pool)) &&
           (pool->backend == BACKEND_SMB2 || config->connections > 1);
}

void watch_arm(struct worker *worker, usec_t now)
{
    struct pool *pool = worker->pool;
    g_autofree char *path =
        pool_path(pool, pool_is_home(pool) ? pool->remote->folder : pool->route.link);
    struct wire_request request = {
        .op = WIRE_WATCH, .flags = WIRE_IN_STEPS, .handle = WIRE_NO_HANDLE};

    pool->watch.id = worker_send(worker, request, path, NULL);
    pool->watch.worker = pool->watch.id ? worker : NULL;
    pool->watch.since = now;
}

static void set_live(struct pool *pool, bool live)
{
    if (pool->watch.live != live && pool_is_home(pool))
        queue_event(pool->remote, (struct event){.kind = EVENT_WATCH, .value = live});
    pool->watch.live = live;
    pool->watch.has_been_live |= live;
}

void watch_ended(struct pool *pool, usec_t now)
{
    struct watch *watch = &pool->watch;

    if (watch->id) {
        bool steady = now - watch->since > STEADY_AFTER;

        watch->after = now + (steady ? 0 : watch->backoff);
        watch->backoff = steady ? 0 : CLAMP(2 * watch->backoff, RETRY_FIRST, RETRY_MAX);
    }
    watch->worker = NULL;
    watch->id = 0;
    set_live(pool, false);
}

/* A watch is answered only if the server refuses it, or ends it. */
static void take_end(struct pool *pool, int error, usec_t now)
{
    struct watch *watch = &pool->watch;
    bool was_live = watch->live;

    watch_ended(pool, now);
    if (was_live)
        return;
    if (!watch->refused && error != -ENOENT && (error != -EREMOTE || pool->backend != BACKEND_SMB2))
        log_info("%s does not report changes (%s), so they show only after actimeo", pool->source,
                 g_strerror(-error));
    if (pool_is_home(pool) && error != -ENOENT)
        profile_learn(pool->remote->profile, TRAIT_WATCH, false);
    watch->refused = true;
    watch->after = now + RETRY_REFUSED;
}

static void prefix_path(char **path, const char *prefix)
{
    g_autofree char *rest = *path;

    *path = rest ? path_join(prefix, rest) : NULL;
}

static void take_changes(struct pool *pool, GArray *changes)
{
    const char *link = link_in_mount(pool);
    g_autofree char *spelled = link ? g_strdelimit(g_strdup(link), "/", '\\') : NULL;
    g_autofree char *prefix =
        link ? path_from_server(pool->remote->config->mapping, spelled) : NULL;

    if (!prefix && !pool_is_home(pool)) {
        g_array_unref(changes);
        return;
    }
    for (unsigned i = 0; prefix && i < changes->len; i++) {
        prefix_path(&g_array_index(changes, struct change, i).path, prefix);
        prefix_path(&g_array_index(changes, struct change, i).to, prefix);
    }
    queue_event(pool->remote, (struct event){.kind = EVENT_CHANGES, .changes = changes});
}

bool watch_receive(struct pool *pool, struct message *message, usec_t now)
{
    struct watch *watch = &pool->watch;

    switch (message->reply.kind) {
    case WIRE_ARMED:
        /* Only the mount's own watch has an event for its coming and going. */
        if (pool_is_home(pool) ? watch->live : watch->has_been_live)
            queue_event(pool->remote, (struct event){.kind = EVENT_MISSED});
        if (pool_is_home(pool))
            profile_learn(pool->remote->profile, TRAIT_WATCH, true);
        watch->refused = false;
        set_live(pool, true);
        return true;
    case WIRE_CHANGES:
        take_changes(pool, g_steal_pointer(&message->changes));
        return true;
    case WIRE_DONE:
        take_end(pool, message->reply.error, now);
        return true;
    default:
        return false;
    }
}
