/* Passes on what the pool and the lower rooms report, to the rooms that have to know. */
#include "private.h"

static bool node_is_idle(G_GNUC_UNUSED struct fs *fs, const struct node *node)
{
    return coherence_is_idle(node);
}

static void node_freed(struct fs *fs, struct node *node)
{
    hard_links_forget(fs, node);
    read_free_node(node);
    upload_free(fs, node);
}

static void data_dropped(struct fs *fs, struct node *node, bool was_pinned)
{
    read_buffers_detach(node);
    if (was_pinned && node->parent)
        pins_note_loss(fs, node);
}

static void everything_doubted(struct fs *fs)
{
    pins_note_change(fs, NULL, NULL);
    watchers_sweep_soon(fs);
    conflicts_review_soon(fs, NULL);
}

void note_move(struct fs *fs, const char *from, const char *to, bool is_directory)
{
    if (to)
        pins_note_move(fs, from, to, is_directory);
    if (from)
        conflicts_note_move(fs, from, to, is_directory);
}

static void changed_elsewhere(struct fs *fs, const struct foreign_change *change)
{
    watchers_note_change(fs, change);
    if (!change->parent || !(pins_exist(fs) || conflicts_exist(fs)))
        return;

    g_autofree char *path = node_child_path(change->parent, change->name);
    g_autofree char *to =
        change->to_parent ? node_child_path(change->to_parent, change->to_name) : NULL;
    if (to)
        note_move(fs, path, to, change->node && change->node->directory);
    else if (change->kind == CHANGED_ADDED && change->is_reported)
        note_move(fs, NULL, path, false);
    else if (change->kind == CHANGED_REMOVED)
        conflicts_review_soon(fs, path);
}

static void prefetch_arrived(struct fs *fs, struct node *node, bool succeeded)
{
    if (succeeded)
        prefetch_push(fs, node);
    walks_resume(fs, false);
}

const struct fs_events room_events = {
    .node_is_idle = node_is_idle,
    .node_freed = node_freed,
    .data_dropped = data_dropped,
    .data_wanted = read_push_to_kernel,
    .name_changed = pins_note_change,
    .changed_elsewhere = changed_elsewhere,
    .everything_doubted = everything_doubted,
    .directory_needed = related_note_use,
    .listing_arrived = walks_resume,
    .hidden_name_listed = silly_collect,
    .read_missed = walk_note_miss,
    .prefetch_arrived = prefetch_arrived,
};

static void on_state(void *context, enum remote_state state)
{
    struct fs *fs = context;

    LOCKED(fs);
    core_set_state(fs, state);
    if (!tree_root(fs) || fs->ending)
        return;
    doubt_everything(fs);
    everything_doubted(fs);
    changes_consider_all(fs);
    locks_note_state(fs);
}

static void on_watch(void *context, bool live)
{
    LOCKED(context);
    watch_set_live(context, live);
}

static void on_missed(void *context)
{
    LOCKED(context);
    watch_note_overflow(context);
}

static void on_break(void *context)
{
    struct fs *fs = context;

    LOCKED(fs);
    if (!fs->ending)
        through_note_break(fs);
}

static void on_change(void *context, enum remote_change change, const char *path, const char *to)
{
    LOCKED(context);
    watch_note_change(context, change, path, to);
}

static void on_lease(void *context, uint64_t ino, bool breaking)
{
    LOCKED(context);
    locks_note_lease(context, ino, breaking);
}

struct remote_events link_events(struct fs *fs)
{
    return (struct remote_events){on_state, on_watch, on_missed, on_change, on_lease, on_break, fs};
}
