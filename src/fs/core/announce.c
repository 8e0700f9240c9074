/* The latest events, for those who follow the mount. */
#include "job.h"
#include "private.h"

#define FOLLOW_POLL SECOND

void core_announce(struct fs *fs, enum fs_event_kind kind, const char *path, int error)
{
    struct core *core = fs->core;
    struct fs_event *event = &core->events[core->announced++ % EVENTS_KEPT];

    g_free(event->path);
    *event = (struct fs_event){kind, clock_date(), g_strdup(path), error};
    wake(fs, core->events);
}

enum fs_event_kind event_of_state(enum remote_state state)
{
    if (state == REMOTE_ONLINE)
        return FS_EVENT_ONLINE;
    return state == REMOTE_OFFLINE ? FS_EVENT_OFFLINE : FS_EVENT_LOGIN_REFUSED;
}

int fs_next_event(struct fs *fs, struct fs_job *job, struct fs_follower *follower,
                  struct fs_event *event)
{
    OWN_CALL(call);
    int error = 0;

    LOCKED(fs);
    const struct core *core = fs->core;
    if (!follower->has_begun) {
        *follower = (struct fs_follower){true, core->announced};
        *event = (struct fs_event){.kind = event_of_state(fs->state), .time = clock_date()};
        return 0;
    }
    while (!error && follower->next == core->announced)
        error =
            sleep_until(fs, &call, core->events, clock_now() + FOLLOW_POLL) ?: job_report(fs, job);
    if (error)
        return error;
    follower->next = MAX(follower->next, core->announced - MIN(core->announced, EVENTS_KEPT));
    *event = core->events[follower->next++ % EVENTS_KEPT];
    event->path = g_strdup(event->path);
    return 0;
}
