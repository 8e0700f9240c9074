/*
 * Uploads one file's change. It is written in place, which keeps the file's owner and ACL. If the
 * server's file is no longer the one that the change started from, it stays, and ours is built
 * beside it; progress.victim.diverted_at then names that copy.
 */
#include "block_runs.h"
#include "change.h"
#include "verify.h"

static int create(struct fs *fs, struct fs_call *call, struct change *change, const char *path)
{
    int error = transfer_open(fs, call, path, REMOTE_MUST_CREATE, NULL);

    change->name_is_taken = error == -EEXIST;
    if (error == -ENOENT && !(error = upload_make_parents(fs, call, path)))
        return -EAGAIN;
    return error == -EEXIST || error == -ECONNRESET ? -EAGAIN : error;
}

/* The cached ranges of the old version that the change leaves in place. */
static struct draft *cached_base(struct fs *fs, struct node *node, uint64_t limit)
{
    struct draft *base = draft_new(fs);
    struct block_runs runs;

    wait_for_store(fs, node->settled);
    block_runs_start(&runs, fs, node, 0, limit);
    while (block_runs_next(&runs)) {
        struct extent range = {runs.start, runs.end - runs.start, SOURCE_CACHE, NULL, 0};

        if (runs.cached)
            draft_write(base, &range);
    }
    return base;
}

/* Where the cache lacks the old version, the server's present bytes are the nearest there is. */
static int borrow_from_server(struct fs *fs, struct fs_call *call, const char *source,
                              const char *target, uint64_t limit)
{
    struct attr attr;
    int error = ask_about(fs, call, REMOTE_STAT, 0, source, &attr);

    log_warning("%s holds our edits, but its other parts were not cached and may differ", target);
    if (error || attr_is_directory(&attr) || !attr.size)
        return is_unanswered(error) ? error : 0;

    g_autoptr(Request) request = remote_request_new(REMOTE_COPY, source);
    request->to = g_strdup(target);
    request->length = MIN(limit, attr.size);
    error = ask(fs, call, &request);
    return is_unanswered(error) ? error : 0;
}

/* Gives the conflict copy the bytes that the change started from. */
static int build_copy(struct fs *fs, struct fs_call *call, struct change *change,
                      const char *source, const char *target)
{
    struct node *node = change->node;
    uint64_t limit = MIN(node->attr.size, change->draft->floor);
    struct transfer transfer = {node, target, 0};
    int error = act(fs, call, REMOTE_UNLINK, 0, target, NULL);

    if (!error || error == -ENOENT)
        error = create(fs, call, change, target);
    if (error || !limit)
        return error;

    g_autoptr(Draft) base = cached_base(fs, node, limit);
    g_autoptr(Draft) length = draft_new(fs);
    if (!draft_covers(base, 0, limit))
        error = borrow_from_server(fs, call, source, target, limit);
    draft_truncate(length, limit);
    if (!error)
        error = transfer_draft(fs, call, &transfer, length);
    if (!error)
        error = transfer_draft(fs, call, &transfer, base);
    /* The cache has lost some of it meanwhile. */
    if (error == -EIO && node->content) {
        node_drop_data(fs, node);
        return -EAGAIN;
    }
    return error;
}

/* Leaves the target with our mtime and mode, and `attr` with its version. */
static int conclude(struct fs *fs, struct fs_call *call, const struct change *change,
                    const char *target, bool readonly, struct attr *attr)
{
    int error = transfer_mtime(fs, call, target, 0, change->mtime);

    attr->mtime = settable_mtime(change->mtime);
    /* One who may write to a file may not always set its times. */
    if (error == -EACCES || error == -EPERM)
        error = ask_about(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, target, attr);
    if (!error && readonly != !!(attr->flags & ATTR_READONLY))
        error = transfer_readonly(fs, call, target, 0, readonly);
    attr_set_readonly(attr, readonly);
    return error;
}

enum plan {
    PLAN_CREATE,
    PLAN_EDIT,
    PLAN_DIVERT,
    PLAN_SKIP,
};

static int make_plan(struct fs *fs, struct fs_call *call, struct change *change, const char *source,
                     struct attr *found, enum plan *plan)
{
    struct change_progress *progress = &change->progress;
    bool creates = change->record.flags & CHANGE_CREATES;

    *plan = PLAN_DIVERT;
    if (progress->victim.diverted_at)
        return 0;
    /* The exclusive create finds a file that is in the way just as well, and sooner. */
    if (creates && progress->state == CHANGE_WAITING && !change->name_is_taken &&
        clock_now() - fs->answered_at < SECOND) {
        *plan = PLAN_CREATE;
        return 0;
    }

    int error = ask_about(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, source, found);
    bool ours = !error && !creates && conflict_is_absent(&progress->subject.base, found);
    if (error == -ENOENT && creates) {
        change->name_is_taken = false;
        *plan = PLAN_CREATE;
        return 0;
    }
    if (!error && !ours && progress->state == CHANGE_STARTED && !change->name_is_taken)
        error = upload_is_resumable(fs, call, change, source, found, &ours);
    if (error && error != -ENOENT)
        return error;
    if (ours || (!creates && !draft_changes_data(change->draft))) {
        *plan = ours ? PLAN_EDIT : PLAN_SKIP;
        return 0;
    }
    error = conflict_choose(fs, call, change->record.path, &progress->victim.diverted_at);
    if (!error)
        conflict_report(fs, change_verb(change), change->record.path, progress->victim.diverted_at);
    return error;
}

/* Sends nothing more, and finds out what an earlier attempt has left for the deletion to remove. */
static int abandon(struct fs *fs, struct fs_call *call, struct change *change)
{
    const struct change_progress *progress = &change->progress;
    int64_t copy = progress->victim.diverted_at;
    g_autofree char *path =
        conflict_path(change->record.path, copy ? copy : progress->subject.diverted_at);
    struct attr found;
    bool ours = copy;
    int error = upload_sync(fs);

    if (error || progress->state == CHANGE_WAITING)
        return error;
    error = ask_about(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, path, &found);
    if (!error && !ours && !change->name_is_taken)
        error = upload_is_resumable(fs, call, change, path, &found, &ours);
    if (!error && ours)
        change->node->attr = found;
    if (copy)
        change->node->writing->diverted_at = copy;
    return error == -ENOENT ? 0 : error;
}

/* An upload that fails halfway would leave the server with neither version. */
static int check_readable(const struct change *change)
{
    g_autoptr(Buffer) buffer = buffer_new(EDIT_BYTES_MAX);
    int error = buffer ? 0 : -ENOMEM;

    for (const struct extent *extent = draft_extent_after(change->draft, 0); extent && !error;
         extent = draft_extent_after(change->draft, extent->offset + extent->length))
        error = draft_read(change->draft, change->node, extent->offset,
                           extent->offset + extent->length, buffer->bytes);
    return error;
}

static int send_file(struct fs *fs, struct fs_call *call, struct change *change)
{
    struct change_progress *progress = &change->progress;
    struct node *node = change->node;
    g_autofree char *source = conflict_path(change->record.path, progress->subject.diverted_at);
    struct attr attr = {0};
    enum plan plan;
    int error = make_plan(fs, call, change, source, &attr, &plan);

    change->overruled = !error && plan == PLAN_SKIP;
    if (error || change->overruled || (error = upload_checkpoint(change)))
        return error;

    int64_t diverted_at =
        plan == PLAN_DIVERT ? progress->victim.diverted_at : progress->subject.diverted_at;
    g_autofree char *target = conflict_path(change->record.path, diverted_at);
    struct transfer transfer = {node, target, 0};
    bool readonly =
        change->sets_readonly ? change->readonly : progress->subject.base.flags & ATTR_READONLY;

    if (plan != PLAN_EDIT)
        attr = (struct attr){0};
    if (plan == PLAN_DIVERT) {
        error = build_copy(fs, call, change, source, target);
    } else {
        node->writing->unsettled = true;
        if (plan == PLAN_CREATE) {
            error = create(fs, call, change, target);
        } else if (attr.flags & ATTR_READONLY && draft_changes_data(change->draft)) {
            /* Only a file that we know as read-only was opened before it became so. */
            bool ours = progress->subject.base.flags & ATTR_READONLY || change->sets_readonly;

            error = ours ? transfer_readonly(fs, call, target, 0, false) : -EACCES;
            attr_set_readonly(&attr, false);
        }
    }
    if (!error)
        error = transfer_draft(fs, call, &transfer, change->draft);
    attr.size = draft_size(change->draft, node->attr.size);
    if (!error)
        error = conclude(fs, call, change, target, readonly, &attr);
    if (error)
        return error;

    node->writing->unsettled = true;
    node->writing->diverted_at = diverted_at;
    node->attr.id = attr.id;
    settle_draft(fs, node);
    settle_version(fs, node, &attr);
    return 0;
}

int upload_file(struct fs *fs, struct fs_call *call, struct change *change)
{
    if (change->superseded)
        return abandon(fs, call, change);

    int error = change->record.flags & CHANGE_DAMAGED ? check_readable(change) : 0;
    return error ? error : send_file(fs, call, change);
}
