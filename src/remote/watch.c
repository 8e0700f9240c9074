/* The worker that holds the change watch, and what it reports. */
#include <errno.h>

#include "names.h"
#include "pool.h"

#define RETRY_FIRST (100 * MILLISECOND)
#define RETRY_MAX (60 * SECOND)
#define RETRY_REFUSED (600 * SECOND)
#define STEADY_AFTER (5 * SECOND)

bool watch_is_wanted(const struct remote *remote, usec_t now)
{
    return remote->config->watch && logins_session_limit(remote, now) > 1 &&
           (!remote->watch.refused || now >= remote->watch.after);
}

void watch_arm(struct remote *remote, struct worker *worker, usec_t now)
{
    g_autofree char *folder = NULL;

    path_to_server(remote->config->mapping, remote->config->folder, &folder);
    worker_enter(worker, WORKER_WATCHING, now);
    worker_send(worker, (struct wire_request){.op = WIRE_WATCH}, folder ? folder : "", NULL);
}

static void set_live(struct remote *remote, bool live)
{
    if (remote->watch.live != live)
        pool_queue_event(remote, (struct event){.kind = EVENT_WATCH, .value = live});
    remote->watch.live = live;
}

void watch_ended(struct remote *remote, usec_t now)
{
    struct watch *watch = &remote->watch;

    ASSERT_POOL_LOCKED(remote);
    if (watch->worker->state == WORKER_WATCHING) {
        bool steady = now - watch->worker->since > STEADY_AFTER;

        watch->after = now + (steady ? 0 : watch->backoff);
        watch->backoff = steady ? 0 : CLAMP(2 * watch->backoff, RETRY_FIRST, RETRY_MAX);
    }
    watch->worker = NULL;
    set_live(remote, false);
}

void watch_note_refusal(struct remote *remote, int error, usec_t now)
{
    struct watch *watch = &remote->watch;

    if (!watch->refused && error != -ENOENT)
        log_info("%s does not report changes (%s), so they show only after actimeo",
                 remote->config->source, g_strerror(-error));
    watch->refused = true;
    watch->after = now + RETRY_REFUSED;
}

bool watch_receive(struct remote *remote, struct message *message)
{
    switch (message->reply.kind) {
    case WIRE_ARMED:
        if (remote->watch.live)
            pool_queue_event(remote, (struct event){.kind = EVENT_MISSED});
        remote->watch.refused = false;
        set_live(remote, true);
        return true;
    case WIRE_CHANGES:
        pool_queue_event(remote,
                         (struct event){EVENT_CHANGES, 0, g_steal_pointer(&message->changes)});
        return true;
    default:
        return false;
    }
}
