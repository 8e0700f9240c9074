/*
 * Hands a file's change to the uploader, with the policy of `writeback`. The file keeps its
 * identity, and so its owner and ACL. If the server's file is no longer the one that the change
 * started from, it stays, and ours is built beside it; progress.victim.diverted_at names that copy,
 * and progress.victim.base is its version once it is whole.
 */
#include "private.h"

struct file_upload {
    struct upload_job job;
    struct change *change;
    char *path;
    char *copy;
    char *stage;
    bool has_conflict; /* which this run has found */
    struct attr theirs;
};

static void file_upload_clear(struct file_upload *upload)
{
    g_free(upload->path);
    g_free(upload->copy);
    g_free(upload->stage);
}

static void locate_copy(struct file_upload *upload)
{
    const struct change *change = upload->change;

    if (!change->progress.victim.diverted_at)
        return;
    upload->copy = diverted_path(change->on_server.path, change->progress.victim.diverted_at);
    upload->job.copy = upload->copy;
    /* The copy is a new file, which has no attribute unless it is set. */
    upload->job.attribute_steps |= upload->job.readonly ? INTENT_SET_READONLY : 0;
}

static int checkpoint(struct upload_job *job)
{
    return change_checkpoint(((struct file_upload *)job->owner)->change);
}

static int copy_done(struct upload_job *job, const struct attr *copy)
{
    struct change *change = ((struct file_upload *)job->owner)->change;

    change->progress.victim.base = *copy;
    return change_save_progress(change);
}

/* Two machines have made the same lock file. Ours is empty and still open, so theirs will do. */
static bool only_opens(const struct change *change, enum upload_conflict conflict,
                       const struct attr *found)
{
    return conflict == CONFLICT_GONE && !extents_changes_data(change->batch) && found->mtime &&
           !(found->flags & (ATTR_DIRECTORY | ATTR_SYMLINK)) && change->node->opens &&
           change->node->changes == 1;
}

static int resolve(struct upload_job *job, enum upload_conflict conflict, const struct attr *found)
{
    struct file_upload *upload = job->owner;
    struct change *change = upload->change;
    int64_t *diverted_at = &change->progress.victim.diverted_at;
    bool same = false;
    int error = 0;

    if (conflict == CONFLICT_CHANGED && !job->started)
        error = conflict_check(job->fs, job->call, job->node, job->path, &job->node->attr, found,
                               &same);
    if (error || same)
        return error ? error : RESOLVE_PROCEED;
    if (!job->creates && !extents_changes_data(change->batch))
        return RESOLVE_SKIP;
    if (only_opens(change, conflict, found))
        return RESOLVE_SKIP;
    error = conflict_choose(job->fs, job->call, change->on_server.path, diverted_at);
    if (error)
        return error;
    locate_copy(upload);
    upload->theirs = *found;
    job->copy_is_new = upload->has_conflict = true;
    return RESOLVE_DIVERT;
}

static const struct upload_policy write_back = {
    .checkpoint = checkpoint,
    .copy_done = copy_done,
    .resolve = resolve,
};

static void describe_job(struct file_upload *upload, struct fs_call *call, struct change *change)
{
    bool was_readonly = change->progress.subject.base.flags & ATTR_READONLY;
    /* An attempt that was cut short may have lifted the flag in order to write. */
    bool sets_readonly = change->sets_readonly || (was_readonly && change->started);

    upload->change = change;
    upload->path = diverted_path(change->on_server.path, change->progress.subject.diverted_at);
    upload->job = (struct upload_job){
        .policy = &write_back,
        .owner = upload,
        .fs = change->fs,
        .call = call,
        .node = change->node,
        .path = upload->path,
        .creates = change->record.flags & CHANGE_CREATES,
        .closes = true,
        .flushes = true,
        .vouches = true,
        /* One who may write to a file may not always set its times. */
        .attribute_steps = INTENT_SET_MTIME | INTENT_MTIME_IF_ALLOWED |
                           (sets_readonly ? INTENT_SET_READONLY : 0) |
                           (change->atime ? INTENT_SET_ATIME : 0),
        .mtime = settable_mtime(change->mtime),
        .atime = change->atime,
        .readonly = change->sets_readonly ? change->readonly : was_readonly,
        .started = change->started,
    };
    if (!upload->job.creates && upload_may_stage(change->batch)) {
        upload->job.stage = upload->stage = stage_path(change->fs, upload->path, change->id);
        upload->job.has_stage = change->has_stage;
    }
    locate_copy(upload);
}

/* Sends nothing more, and finds out what an earlier attempt has left for the deletion to remove. */
static int abandon(struct fs *fs, struct upload_job *job, struct change *change)
{
    struct attr found;
    bool ours = job->copy;
    GList *next = first_change(change->node)->next;

    if (next)
        ((struct change *)next->data)->is_dropped = true;

    int error = core_sync_journal(fs);
    if (error || (!change->started && !job->copy))
        return error;
    error = core_query_path(fs, job->call, REMOTE_STAT, REMOTE_EXCLUSIVE,
                            job->copy ? job->copy : job->path, &found);
    if (!error && !ours)
        error = upload_owns_remains(job, &found, &ours);
    if (!error && ours)
        version_adopt(fs, change->node, &found);
    if (job->copy)
        node_set_diverted(change->node, change->progress.victim.diverted_at);
    return is_missing(error) ? 0 : error;
}

/* A listing does not tell whether a deleted file lives on under a name that we have never seen. */
static int check_needless(struct fs *fs, const struct upload_job *job, const struct change *change,
                          bool *is_needless)
{
    struct attr found;

    *is_needless = change->superseded;
    if (!change->superseded || change->is_dropped || change->refusal || job->creates || job->copy)
        return 0;

    int error = core_query_path(fs, job->call, REMOTE_STAT, REMOTE_COUNTS_LINKS, job->path, &found);
    *is_needless = error || found.links <= 1 || !attr_same_file(&change->node->attr, &found);
    return is_unanswered(error) ? error : 0;
}

/* An earlier mount has finished the copy. Its old bytes may be nowhere else by now. */
static int keep_copy(struct fs *fs, const struct upload_job *job, struct change *change)
{
    struct change_subject *copy = &change->progress.victim;
    int error = core_query_path(fs, job->call, REMOTE_STAT, 0, job->copy, NULL);

    if (error == -ENOENT) {
        copy->base = (struct attr){0};
        return -EAGAIN;
    }
    if (error)
        return error;
    version_adopt(fs, change->node, &copy->base);
    node_set_diverted(change->node, copy->diverted_at);
    return 0;
}

/* An upload that fails halfway would leave the server with neither version. */
static int check_readable(const struct change *change)
{
    g_autoptr(Buffer) buffer = buffer_new(EDIT_BYTES_MAX);

    if (!buffer)
        return -ENOMEM;
    FOR_EACH_EXTENT(extent, change->batch, 0, UINT64_MAX) {
        int error = extents_read(change->batch, change->node, extent->offset, extent_end(extent),
                                 buffer->bytes);

        if (error)
            return error;
    }
    return 0;
}

/* Another machine of the same name has chosen the same name for its copy, and was quicker. */
static int give_up_copy(struct upload_job *job, struct change *change)
{
    job->copy = NULL;
    change->progress.victim.diverted_at = 0;
    return change_save_progress(change) ?: -EAGAIN;
}

static void report_copy(const struct file_upload *upload)
{
    const struct change *change = upload->change;

    conflict_report(change->fs, change_verb(change), change->record.path,
                    change->progress.victim.diverted_at, &upload->theirs);
}

static int send_file(struct fs *fs, struct file_upload *upload)
{
    struct upload_job *job = &upload->job;
    struct change *change = upload->change;
    struct node *node = change->node;
    int error = upload_run(job);

    if (error == -EEXIST && job->copy_is_new)
        error = give_up_copy(job, change);
    else if (upload->has_conflict)
        report_copy(upload);
    change->started = job->started && !job->copy;
    change->overruled = job->skipped;
    if (!error && job->copy)
        node_set_diverted(node, change->progress.victim.diverted_at);
    /* Or the next mount would trust the bytes, which tell less than the version does. */
    if (error && !job->started && !job->copy && change->progress.state == CHANGE_STARTED) {
        change->progress.state = CHANGE_WAITING;
        error = change_save_progress(change) ?: error;
    }
    if (error == -ENOENT)
        return make_parents(fs, job->call, job->path) ?: -EAGAIN;
    /* The cache has lost a part of the old version, which the copy was to get. */
    if (error == -ENODATA) {
        node_drop_data(fs, node);
        return -EAGAIN;
    }
    return error;
}

static int carry_out(struct fs *fs, struct file_upload *upload)
{
    struct change *change = upload->change;
    bool is_needless;
    int error = check_needless(fs, &upload->job, change, &is_needless);

    if (error || is_needless)
        return error ? error : abandon(fs, &upload->job, change);
    /* A crash may have come before the conflict was in the list. */
    if (change->progress.victim.diverted_at > 0)
        report_copy(upload);
    if (upload->copy && change->progress.victim.base.mtime)
        return keep_copy(fs, &upload->job, change);
    error = change->record.flags & CHANGE_DAMAGED ? check_readable(change) : 0;
    return error ? error : send_file(fs, upload);
}

int carry_out_file_change(struct fs *fs, struct fs_call *call, struct change *change)
{
    __attribute__((cleanup(file_upload_clear))) struct file_upload upload = {0};

    describe_job(&upload, call, change);

    int error = carry_out(fs, &upload);
    change->has_stage = upload.job.has_stage;
    return error;
}

int change_remove_stage(struct fs_call *call, struct change *change)
{
    __attribute__((cleanup(file_upload_clear))) struct file_upload upload = {0};

    describe_job(&upload, call, change);

    int error = upload_remove_stage(&upload.job);
    change->has_stage = upload.job.has_stage;
    return error;
}
