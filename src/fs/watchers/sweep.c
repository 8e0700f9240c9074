/* Finds the changes that no watch has reported, by listing again what has been listed before. */
#include "private.h"

#define LISTINGS_IN_FLIGHT 32
/* Without a watch, sweeps take no more than one part in this many of the time. */
#define SWEEP_DUTY 10
#define SWEEP_INTERVAL_MIN SECOND
#define SWEEP_DELAY (100 * MILLISECOND)

static void collect(struct node *node, GPtrArray *directories)
{
    if (listing_was_seen(node))
        g_ptr_array_add(directories, node_ref(node));
    FOR_EACH_CHILD(child, node->directory->subdirectories) {
        if (child->lookups)
            collect(child, directories);
    }
}

static void list_all(struct fs *fs)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);
    unsigned started = 0;
    OWN_CALL(call);

    collect(tree_root(fs), directories);
    for (unsigned i = 0; i < directories->len && !fs->detached && !fs->ending; i++) {
        for (; started < MIN(i + LISTINGS_IN_FLIGHT, directories->len); started++) {
            struct node *node = directories->pdata[started];

            directory_load(fs, node);
            if (listing_trusted_until(fs, node) <= clock_now())
                listing_start(fs, node, PRIORITY_STREAM);
        }
        if (is_unanswered(listing_verify(fs, &call, directories->pdata[i])))
            return;
    }
}

static timer_action start_sweep;

static void sweep(void *argument)
{
    struct fs *fs = argument;
    struct watchers *watchers = fs->watchers;

    LOCKED(fs);
    usec_t began = clock_now();
    watchers->sweep_is_due = false;
    if (fs->state == REMOTE_ONLINE)
        list_all(fs);

    usec_t pause = MAX(SWEEP_INTERVAL_MIN, SWEEP_DUTY * (clock_now() - began));
    watchers->sweeps = watchers->sweep_is_due || !watch_is_live(fs);
    if (watchers->sweeps)
        node_set_timer(fs, clock_now() + (watchers->sweep_is_due ? SWEEP_DELAY : pause),
                       start_sweep, tree_root(fs));
}

static void start_sweep(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    tasks_add(fs->tasks, sweep, fs);
}

void watchers_sweep_soon(struct fs *fs)
{
    if (!fs->config->inotify)
        return;
    fs->watchers->sweep_is_due = true;
    if (!fs->watchers->sweeps)
        node_set_timer(fs, clock_now() + SWEEP_DELAY, start_sweep, tree_root(fs));
    fs->watchers->sweeps = true;
}
