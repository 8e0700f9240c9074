/* Keeps a rename or removal from pulling a path away from under a change that is using it. */
#include "change.h"

static int await_journal(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (!node || !fs->changes->all.length)
        return 0;

    g_autofree char *path = node_path(node);
    return changes_await_path(fs, call, path, !node->directory);
}

int path_lease(struct fs *fs, struct fs_call *call, struct node *node, struct node *other)
{
    int error = await_journal(fs, call, node);

    if (!error)
        error = await_journal(fs, call, other);
    while (!error && (node_moved_since(node, NEVER) || node_moved_since(other, NEVER)))
        error = sleep_on(fs, call, &fs->leases);
    if (error)
        return error;
    if (node->gone || (other && other->gone))
        return -ESTALE;
    g_queue_push_head(&fs->leases, node);
    if (other)
        g_queue_push_head(&fs->leases, other);
    return 0;
}

void path_return(struct fs *fs, struct node *node, struct node *other)
{
    g_queue_remove(&fs->leases, node);
    if (other)
        g_queue_remove(&fs->leases, other);
    wake(fs, &fs->leases);
}

static bool is_leased(const struct fs *fs, const struct node *node)
{
    for (GList *link = fs->leases.head; link; link = link->next) {
        if (node_is_within(link->data, node))
            return true;
    }
    return false;
}

void path_claim(struct fs *fs, struct node *node)
{
    OWN_CALL(call);

    if (!node)
        return;
    fs->moving_directories += node->directory && node->moved_at != NEVER;
    node->moved_at = NEVER;
    while (is_leased(fs, node) && !sleep_on(fs, &call, &fs->leases))
        continue;
}

void path_unclaim(struct fs *fs, struct node *node)
{
    if (!node)
        return;
    if (node->directory && node->moved_at == NEVER) {
        fs->moving_directories--;
        fs->directory_moved_at = clock_now();
    }
    node->moved_at = clock_now();
    wake(fs, &fs->leases);
}
