/* The thread that runs timers and gives memory back. */
#include <malloc.h>

#include "locks.h"
#include "notice.h"
#include "read.h"

#define BUSY_TICK (50 * MILLISECOND)
#define IDLE_TICK (500 * MILLISECOND)
#define TRIM_INTERVAL (250 * MILLISECOND)
#define RELEASE_INTERVAL (3 * SECOND)

struct timer {
    usec_t when;
    timer_action *action;
    struct node *node;
};

static int compare_timers(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    usec_t first = ((const struct timer *)a)->when;
    usec_t second = ((const struct timer *)b)->when;

    return (first > second) - (first < second);
}

void set_timer(struct fs *fs, usec_t when, timer_action *action, struct node *node)
{
    struct timer *timer = g_new(struct timer, 1);

    *timer = (struct timer){when, action, node_ref(node)};
    g_sequence_insert_sorted(fs->timers, timer, compare_timers, NULL);
    if (when < fs->housekeeping_at) {
        fs->housekeeping_at = when;
        wake(fs, &fs->timers);
    }
}

/* Returns when the next is due. */
static usec_t run_timers(struct fs *fs)
{
    usec_t now = clock_now();

    while (!g_sequence_is_empty(fs->timers)) {
        GSequenceIter *first = g_sequence_get_begin_iter(fs->timers);
        struct timer timer = *(struct timer *)g_sequence_get(first);

        if (timer.when > now)
            return timer.when;
        g_sequence_remove(first);
        timer.action(fs, timer.node);
        node_unref(timer.node);
    }
    return NEVER;
}

static void *keep_house(void *argument)
{
    struct fs *fs = argument;
    usec_t trimmed_at = 0;
    usec_t released_at = 0;
    OWN_CALL(call);

    pthread_setname_np(pthread_self(), "housekeeper");
    LOCKED(fs);
    do {
        usec_t now = clock_now();

        if (now - released_at > RELEASE_INTERVAL && !fs->piece_bytes && !fs->dirty_bytes) {
            released_at = now;
            fs_unlock(fs);
            malloc_trim(0);
            fs_lock(fs);
        }
        if (g_hash_table_size(fs->handles))
            locks_look(fs);
        pieces_retire(fs);
        notices_unstick(fs);
        if (now - trimmed_at > TRIM_INTERVAL) {
            trimmed_at = now;
            tree_resave(fs);
            tree_trim(fs);
        }

        usec_t next_timer = run_timers(fs);
        bool busy = fs->piece_bytes || notices_are_waiting(fs);
        fs->housekeeping_at = MIN(next_timer, now + (busy ? BUSY_TICK : IDLE_TICK));
    } while (!sleep_until(fs, &call, &fs->timers, fs->housekeeping_at));
    return NULL;
}

void housekeeping_hurry(struct fs *fs)
{
    if (fs->housekeeping_at > clock_now() + BUSY_TICK) {
        fs->housekeeping_at = 0;
        wake(fs, &fs->timers);
    }
}

int housekeeping_start(struct fs *fs)
{
    return -pthread_create(&fs->housekeeper, NULL, keep_house, fs);
}

void housekeeping_stop(struct fs *fs)
{
    if (fs->housekeeper)
        pthread_join(fs->housekeeper, NULL);
}
