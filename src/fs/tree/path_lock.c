/* Keeps a rename or removal from pulling a path away from under a change that is using it. */
#include "private.h"

int path_lock_shared(struct fs *fs, struct fs_call *call, struct node *node, struct node *other)
{
    int error = 0;

    while (!error && (node_moved_since(fs, node, NEVER) || node_moved_since(fs, other, NEVER)))
        error = sleep_on(fs, call, &fs->tree->path_locks);
    if (error)
        return error;
    if (node->gone || (other && other->gone))
        return -ESTALE;
    g_queue_push_head(&fs->tree->path_locks, node);
    if (other)
        g_queue_push_head(&fs->tree->path_locks, other);
    return 0;
}

void path_unlock_shared(struct fs *fs, struct node *node, struct node *other)
{
    g_queue_remove(&fs->tree->path_locks, node);
    if (other)
        g_queue_remove(&fs->tree->path_locks, other);
    wake(fs, &fs->tree->path_locks);
}

static bool is_locked(const struct fs *fs, const struct node *node)
{
    for (GList *link = fs->tree->path_locks.head; node && link; link = link->next) {
        if (node_is_within(link->data, node))
            return true;
    }
    return false;
}

static void begin_move(struct fs *fs, struct node *node)
{
    if (!node)
        return;
    fs->tree->moving_directories += node->directory && node->moved_at != NEVER;
    node->moved_at = NEVER;
}

void path_lock_exclusive(struct fs *fs, struct node *node, struct node *other)
{
    OWN_CALL(call);

    /* Both are claimed before the wait, or one who waits for the first could lock the second. */
    begin_move(fs, node);
    begin_move(fs, other);
    while ((is_locked(fs, node) || is_locked(fs, other)) &&
           !sleep_on(fs, &call, &fs->tree->path_locks))
        continue;
}

static void end_move(struct fs *fs, struct node *node)
{
    if (!node)
        return;
    if (node->directory && node->moved_at == NEVER) {
        fs->tree->moving_directories--;
        fs->tree->directory_moved_at = clock_now();
    }
    node->moved_at = clock_now();
}

void path_unlock_exclusive(struct fs *fs, struct node *node, struct node *other)
{
    end_move(fs, node);
    end_move(fs, other);
    wake(fs, &fs->tree->path_locks);
}

int path_await_idle(struct fs *fs, struct fs_call *call, const struct node *node)
{
    int error = 0;

    while (!error && is_locked(fs, node))
        error = path_await_unlock(fs, call);
    return error;
}

int path_await_unlock(struct fs *fs, struct fs_call *call)
{
    return sleep_on(fs, call, &fs->tree->path_locks);
}

/*
 * Until its rename is uploaded, the server has a node below directories that the tree no longer
 * shows above it. Any directory that has moved on the server may be one of those.
 */
static bool origin_moved_since(const struct fs *fs, const struct node *node, usec_t time)
{
    return node->misplaced &&
           (fs->tree->moving_directories || fs->tree->directory_moved_at >= time);
}

bool node_moved_since(const struct fs *fs, const struct node *node, usec_t time)
{
    while (node && node->moved_at < time && !origin_moved_since(fs, node, time))
        node = node->parent;
    return node;
}

int node_await_rest(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = 0;

    while (!error && node_moved_since(fs, node, NEVER))
        error = fs->state == REMOTE_ONLINE ? sleep_on(fs, call, &fs->tree->path_locks) : -EHOSTDOWN;
    return error;
}
