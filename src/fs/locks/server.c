/* What a keeper asks of the server, and what it distrusts once it has a lock. */
#include "private.h"

#define PUSH_RETRY SECOND

/* The answer to a REMOTE_LOCK. */
struct grant {
    struct attr attr;
    usec_t asked_at;
    bool leased;
    bool undisturbed;
    unsigned lease_events; /* the count when it was asked for */
};

static int send_locks(struct locked_file *file, struct fs_call *call, const GArray *wanted,
                      unsigned flags, struct grant *grant)
{
    struct fs *fs = file->fs;

    if (!file->node->gone) {
        g_free(file->path);
        file->path = server_path(fs, file->node);
    }

    g_autoptr(Request) request = remote_request_new(REMOTE_LOCK, file->path);
    request->ino = file->ino;
    request->flags = flags;
    request->intent.expected.id = file->node->attr.id;
    if (wanted->len &&
        !(request->data = buffer_copy(wanted->data, wanted->len * sizeof(struct lock_range))))
        return -ENOMEM;
    *grant = (struct grant){.asked_at = clock_now(), .lease_events = file->lease_events};
    call->tenure = file->tenure;

    int error = core_send_request(fs, call, &request);
    call->tenure = 0;
    locked_file_check_tenure(file);
    if (!request || !request->undisturbed)
        node_set_leased(file->node, false);
    if (error == -ESTALE && request && !file->tenure &&
        ids_explain_mismatch(fs, call, file->node, NULL, &request->attr))
        return -REMOTE_ELOST;
    if (error || !request || flags & REMOTE_TEST)
        return error;
    grant->attr = request->attr;
    grant->leased = request->leased;
    grant->undisturbed = request->undisturbed;
    g_array_set_size(file->on_server, 0);
    lock_ranges_raise(file->on_server, wanted);
    file->tenure = request->lock_tenure;
    return 0;
}

/* Errors reach the writers. */
static void send_edits(struct locked_file *file, struct fs_call *call)
{
    if (file->node->changes)
        changes_await_file(file->fs, call, file->node);
    through_flush(file->fs, call, file->node, NULL);
}

static bool gives_up_exclusive(const GArray *before, const GArray *after)
{
    for (unsigned i = 0; i < before->len; i++) {
        const struct lock_range *range = lock_range_at(before, i);

        if (range->type == LOCK_TYPE_EXCLUSIVE && !lock_ranges_cover(after, *range))
            return true;
    }
    return false;
}

/* The next holder must find all that this one has changed beside the file, and nothing to come. */
static void finish_bound_changes(struct locked_file *file, struct fs_call *call)
{
    struct fs *fs = file->fs;

    while (g_queue_find(&fs->locks->kept, file->node->parent) &&
           !sleep_on(fs, call, &fs->locks->kept))
        continue;
    through_flush_bound(fs, call, file->node->parent);
}

void server_release(struct locked_file *file)
{
    g_autoptr(GArray) held = owners_union(file, STANDING_HELD);
    struct grant grant;
    OWN_CALL(call);

    if (lock_ranges_cover_all(held, file->on_server))
        return;
    if (gives_up_exclusive(file->on_server, held))
        finish_bound_changes(file, &call);
    send_edits(file, &call);
    locked_file_check_tenure(file);
    if (file->tenure)
        send_locks(file, &call, held, 0, &grant);
}

/* -ESTALE if the edits turn out to conflict, since the node then stands for our copy. */
static int await_journal(struct locked_file *file, struct fs_call *call)
{
    struct fs *fs = file->fs;
    g_autofree char *name = g_strdup(file->node->name);
    uint64_t conflicts = fs->counters.conflicts;
    int error = file->tenure ? 0 : changes_await_file(fs, call, file->node);

    if (conflicts != fs->counters.conflicts && !g_str_equal(name, file->node->name))
        return -ESTALE;
    return error == -EBUSY ? -ENOLCK : error;
}

/* Adds to the locks that the server has. */
static int add_locks(struct locked_file *file, struct fs_call *call, const GArray *added,
                     unsigned flags, struct grant *grant)
{
    struct fs *fs = file->fs;
    struct node *node = file->node;
    int error = fs->state == REMOTE_OFFLINE ? -EHOSTDOWN : await_journal(file, call);
    /* An open handle needs no path. */
    bool needs_path = !file->tenure;

    if (!error && needs_path)
        error = path_lock_shared(fs, call, node, NULL);
    if (error)
        return error;

    g_autoptr(GArray) wanted = g_array_copy(file->on_server);
    lock_ranges_raise(wanted, added);
    error = send_locks(file, call, wanted, flags, grant);
    if (needs_path)
        path_unlock_shared(fs, node, NULL);
    if (!is_missing(error) && error != -EISDIR && error != -ESTALE)
        return error;
    node_doubt(fs, node);
    return -ESTALE;
}

/* Another machine may have changed any byte, and even have kept the size and the mtime. */
static int revalidate(struct locked_file *file, struct fs_call *call, const struct grant *grant)
{
    struct fs *fs = file->fs;
    struct node *node = file->node;

    if (grant->undisturbed && node_is_leased(node))
        return 0;
    send_edits(file, call);

    bool tells_version =
        !grant->undisturbed && !node_is_ours(node) && !version_changed_since(node, grant->asked_at);
    if (tells_version && attr_same_file(&node->attr, &grant->attr))
        merge_attr(fs, node, &grant->attr, grant->asked_at);
    if (node->gone)
        return 0;
    if (!kernel_has_backing(node)) {
        node_drop_data(fs, node);
        node_save(fs, node);
    }
    directory_fence(fs, node->parent);
    call->began = clock_now();

    int error = tells_version ? 0 : node_verify(fs, call, node);
    node_set_leased(node, !error && grant->leased && grant->lease_events == file->lease_events);
    return error == -ESTALE ? 0 : error;
}

static void warn_of_local_locks(struct fs *fs)
{
    if (!fs->locks->has_warned)
        log_warning("a program has locked a file on %s; locks hold on this machine only, and the "
                    "option nobrl silences this warning",
                    fs->config->source);
    fs->locks->has_warned = true;
}

static bool has_changed_since_outage(struct locked_file *file, const struct grant *grant)
{
    const struct node *node = file->node;
    bool is_ours = version_changed_since(node, file->offline_since);

    return !version_matches(file->fs, node, is_ours ? &node->attr : &file->offline_version,
                            &grant->attr);
}

/* With `writeback`, a holder whose edits have become a conflict copy goes on with that copy. */
void server_push(struct locked_file *file)
{
    g_autoptr(GArray) granted = owners_union(file, STANDING_OFFLINE);
    struct grant grant;
    OWN_CALL(call);
    int error = add_locks(file, &call, granted, 0, &grant);

    if (is_unanswered(error)) {
        file->push_after = clock_now() + PUSH_RETRY;
    } else if (error == -EOPNOTSUPP) {
        warn_of_local_locks(file->fs);
        owners_change_standing(file, STANDING_OFFLINE, STANDING_LOCAL);
    } else if (error == -ESTALE && file->fs->config->writeback) {
        owners_change_standing(file, STANDING_OFFLINE, STANDING_LOCAL);
    } else if (error || has_changed_since_outage(file, &grant)) {
        owners_change_standing(file, STANDING_OFFLINE, STANDING_LOST);
    } else {
        owners_change_standing(file, STANDING_OFFLINE, STANDING_HELD);
        directory_fence(file->fs, file->node->parent);
    }
}

/* Returns the standing that the lock is to have, or an error. */
static int server_lock_range(struct locked_file *file, const struct attempt *attempt)
{
    struct fs *fs = file->fs;
    const struct owner *owner = owner_find(file, attempt->wish.id, attempt->wish.is_flock);
    g_autoptr(GArray) added = lock_ranges_new();
    struct grant grant;
    OWN_CALL(call);

    if (owner && owner->standing != STANDING_HELD)
        return (int)owner->standing;
    if (lock_ranges_cover(file->on_server, attempt->range))
        return STANDING_HELD;
    lock_ranges_set(added, attempt->range);

    int error = remote_can_lock(fs->remote) ? add_locks(file, &call, added, attempt->flags, &grant)
                                            : -EOPNOTSUPP;
    if (error == -EOPNOTSUPP) {
        warn_of_local_locks(fs);
        return STANDING_LOCAL;
    }
    if (may_serve_offline(fs, error) && attempt->may_be_offline && !file->tenure)
        return STANDING_OFFLINE;
    if (!error && !(attempt->flags & REMOTE_TEST))
        error = revalidate(file, &call, &grant);
    locked_file_check_tenure(file);
    if (!error && !(attempt->flags & REMOTE_TEST) && !file->tenure)
        error = -REMOTE_ELOST;
    return error ? error : STANDING_HELD;
}

int server_attempt(struct locked_file *file, const struct attempt *attempt)
{
    struct owner granted = attempt->wish;
    int standing = server_lock_range(file, attempt);
    const struct owner *owner = owner_find(file, granted.id, granted.is_flock);

    if (owner && owner->standing == STANDING_LOST)
        return -EIO;
    if (standing < 0 || attempt->abandoned || attempt->flags & REMOTE_TEST)
        return MIN(standing, 0);
    if (standing == STANDING_OFFLINE && !owners_have(file, STANDING_OFFLINE)) {
        file->offline_since = clock_now();
        file->offline_version = file->node->attr;
    }
    granted.standing = standing;
    owner_set(file, &granted, attempt->range);
    return 0;
}
