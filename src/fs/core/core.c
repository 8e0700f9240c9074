/* The filesystem's own life, and the state of its link. */
#include "private.h"

#define TASK_THREADS_MAX 32
#define PUSHER_THREADS_MAX 1024

struct fs *core_new(const struct config *config, const struct fs_events *events)
{
    struct fs *fs = g_new0(struct fs, 1);

    fs->config = config;
    fs->events = events;
    fs->ledger = ledger_new();
    pthread_mutex_init(&fs->lock, NULL);
    fs->tasks = tasks_new("task", TASK_THREADS_MAX);
    fs->pushers = tasks_new("push", PUSHER_THREADS_MAX);
    fs->core = g_new0(struct core, 1);
    fs->core->timers = g_sequence_new(g_free);
    if (config->nocase)
        profile_override(&fs->profile, TRAIT_CASE_SENSITIVE, false);
    if (config->noserverino)
        profile_override(&fs->profile, TRAIT_STABLE_IDS, false);
    if (!config->leases)
        profile_override(&fs->profile, TRAIT_LEASES, false);
    if (!config->compounds)
        profile_override(&fs->profile, TRAIT_COMPOUNDS, false);
    return fs;
}

void core_free(struct fs *fs)
{
    for (size_t i = 0; i < EVENTS_KEPT; i++)
        g_free(fs->core->events[i].path);
    g_sequence_free(fs->core->timers);
    ledger_free(fs->ledger);
    g_free(fs->core);
    g_free(fs);
}

void core_set_kernel(struct fs *fs, const struct fs_kernel *kernel)
{
    fs->kernel = *kernel;
}

void core_set_state(struct fs *fs, enum remote_state state)
{
    if (state != fs->state)
        core_announce(fs, event_of_state(state), NULL, 0);
    fs->state = state;
    wake_all(fs);
}

void core_detach(struct fs *fs)
{
    fs->detached = true;
    wake_all(fs);
}

void core_pause(struct fs *fs, usec_t when)
{
    fs->core->pause_at = when;
    wake_all(fs);
}

void core_end(struct fs *fs)
{
    fs->ending = true;
    wake_all(fs);
}
