/* Timers, and the pace of the thread that runs them. */
#include "private.h"

#define BUSY_TICK (50 * MILLISECOND)
#define IDLE_TICK (500 * MILLISECOND)

struct timer {
    usec_t when;
    timer_action *action;
    struct node *node;
    void (*release)(struct node *node);
};

static int compare_timers(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    usec_t first = ((const struct timer *)a)->when;
    usec_t second = ((const struct timer *)b)->when;

    return (first > second) - (first < second);
}

static void wake_by(struct fs *fs, usec_t when)
{
    if (when < fs->core->tick_at) {
        fs->core->tick_at = when;
        wake(fs, &fs->core->timers);
    }
}

void core_set_timer(struct fs *fs, usec_t when, timer_action *action, struct node *node,
                    void (*release)(struct node *node))
{
    struct timer *timer = g_new(struct timer, 1);

    ASSERT_LOCKED();
    *timer = (struct timer){when, action, node, release};
    g_sequence_insert_sorted(fs->core->timers, timer, compare_timers, NULL);
    wake_by(fs, when);
}

static usec_t next_due(GSequence *timers)
{
    if (g_sequence_is_empty(timers))
        return NEVER;
    return ((struct timer *)g_sequence_get(g_sequence_get_begin_iter(timers)))->when;
}

void core_run_timers(struct fs *fs)
{
    for (usec_t now = clock_now(); next_due(fs->core->timers) <= now;) {
        GSequenceIter *first = g_sequence_get_begin_iter(fs->core->timers);
        struct timer timer = *(struct timer *)g_sequence_get(first);

        g_sequence_remove(first);
        timer.action(fs, timer.node);
        timer.release(timer.node);
    }
}

int core_await_tick(struct fs *fs, struct fs_call *call, bool busy)
{
    struct core *core = fs->core;

    core->tick_at = MIN(next_due(core->timers), clock_now() + (busy ? BUSY_TICK : IDLE_TICK));
    return sleep_until(fs, call, &core->timers, core->tick_at);
}

void core_hurry_housekeeper(struct fs *fs)
{
    if (fs->core->tick_at > clock_now() + BUSY_TICK)
        wake_by(fs, 0);
}
