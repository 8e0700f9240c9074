/*
 * Carries changes out on the server. Any of them may be run again at any point, after an outage or
 * at the next mount: each first looks at what the server has, and is marked as started, durably,
 * before it touches anything. That flush also makes the end of every change before it durable.
 */
#include "change.h"
#include "verify.h"

#define RETRY_DELAY_MIN SECOND
#define RETRY_DELAY_MAX (300 * SECOND)
#define FRESH_LOOKS_MAX 8

int upload_sync(struct fs *fs)
{
    fs_unlock(fs);
    int error = journal_sync(fs->journal);
    fs_lock(fs);
    return error;
}

int change_save_progress(struct change *change)
{
    struct fs *fs = change->fs;
    struct change_progress progress = change->progress;

    fs_unlock(fs);
    int error = journal_update(fs->journal, change->id, &progress);
    fs_lock(fs);
    return error ? error : upload_sync(fs);
}

int upload_checkpoint(struct change *change)
{
    change->progress.state = CHANGE_STARTED;
    return change_save_progress(change);
}

int upload_make_parents(struct fs *fs, struct fs_call *call, const char *path)
{
    g_autofree char *parent = path_parent(path);

    if (!*parent)
        return 0;

    int error = act(fs, call, REMOTE_MKDIR, 0, parent, NULL);
    if (error == -ENOENT && !(error = upload_make_parents(fs, call, parent)))
        error = act(fs, call, REMOTE_MKDIR, 0, parent, NULL);
    return error == -EEXIST ? 0 : error;
}

static int overrule(struct change *change, const char *path)
{
    change->overruled = true;
    conflict_report(change->fs, change_verb(change), path, 0);
    return 0;
}

static int upload_mkdir(struct fs *fs, struct fs_call *call, struct change *change)
{
    int64_t diverted_at = change->progress.victim.diverted_at;
    g_autofree char *path = conflict_path(change->on_server.path, diverted_at);
    struct attr attr;
    int error = upload_checkpoint(change);

    if (!error)
        error = act(fs, call, REMOTE_MKDIR, 0, path, NULL);
    if (error == -ENOENT && !(error = upload_make_parents(fs, call, path)))
        return -EAGAIN;
    /* Both sides have made it: its entries are now those of both. */
    bool shared = error == -EEXIST;
    if (shared && !(error = ask_about(fs, call, REMOTE_STAT, 0, path, &attr)))
        error = attr_is_directory(&attr) ? 0 : -EEXIST;
    if (error)
        return error;

    struct directory *directory = change->node->directory;
    change->node->writing->diverted_at = diverted_at;
    directory->unborn = false;
    directory->listed_at = shared ? 0 : clock_now();
    listing_promise(fs, change->node);
    directory_save(fs, change->node);
    return 0;
}

static int upload_dirtime(struct fs *fs, struct fs_call *call, struct change *change)
{
    g_autofree char *path =
        conflict_path(change->on_server.path, change->progress.subject.diverted_at);
    int error = upload_checkpoint(change);

    if (!error)
        error = set_directory_mtime(fs, call, path, 0, change->record.time);
    /* A directory's time is not worth a report, nor holding anything up for. */
    change->overruled = error && !is_unanswered(error);
    return change->overruled ? 0 : error;
}

static int upload_removal(struct fs *fs, struct fs_call *call, struct change *change)
{
    const struct change_subject *subject = &change->progress.subject;
    g_autofree char *path = conflict_path(change->on_server.path, subject->diverted_at);
    bool directory = change->record.kind == CHANGE_RMDIR;
    /* A hidden file was checked when it got that name. */
    bool unchanged = aside_is_unlinked(path_name(path));
    struct attr attr;
    int error = upload_checkpoint(change);

    if (!error && !directory) {
        error = ask_about(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, path, &attr);
        if (!error && !unchanged)
            error = conflict_check(fs, call, change->node, path, &subject->base, &attr, &unchanged);
        if (!error && !unchanged)
            return overrule(change, path);
    }
    if (!error)
        error = directory ? aside_remove_directory(fs, call, 0, path)
                          : act(fs, call, REMOTE_UNLINK, 0, path, NULL);
    if (error == -ENOTEMPTY || (directory && error == -ENOTDIR))
        return overrule(change, path);
    /* With our copy gone, the other side's file is what has the name. */
    change->overruled = subject->diverted_at;
    return is_missing(error) ? 0 : error;
}

/* Decides whether the target is replaced, or keeps its place while ours takes a conflict name. */
static int examine_target(struct fs *fs, struct fs_call *call, struct change *change,
                          const char *from, bool *replaces)
{
    struct change_subject *victim = &change->progress.victim;
    g_autofree char *to = conflict_path(change->on_server.to, victim->diverted_at);
    struct attr attr;

    *replaces = false;
    if (name_equal_folded(from, to))
        return 0;

    int error = ask_about(fs, call, REMOTE_STAT, change->victim ? REMOTE_EXCLUSIVE : 0, to, &attr);
    if (error)
        return error == -ENOENT ? 0 : error;
    if (change->victim)
        error = conflict_check(fs, call, change->victim, to, &victim->base, &attr, replaces);
    if (error || *replaces)
        return error;
    /* The changes that follow name paths below a directory, so it cannot take another name. */
    if (change->node->directory)
        return -EEXIST;
    error = conflict_choose(fs, call, change->on_server.to, &victim->diverted_at);
    if (!error)
        conflict_report(fs, change_verb(change), change->record.to, victim->diverted_at);
    return error;
}

static int rename_now(struct fs *fs, struct fs_call *call, struct change *change)
{
    struct change_progress *progress = &change->progress;
    g_autofree char *from = conflict_path(change->on_server.path, progress->subject.diverted_at);
    g_autofree char *first_to = conflict_path(change->on_server.to, progress->victim.diverted_at);
    struct change_record record = change->on_server;
    bool resumed = progress->state == CHANGE_STARTED;
    bool hides = aside_is_unlinked(path_name(record.to)) && !aside_is_unlinked(path_name(from));
    bool unchanged = true;
    bool replaces = false;
    bool settled;
    struct attr attr;

    record.path = from;
    record.to = first_to;
    int error = resumed ? rename_recover(fs, call, &record, 0) : 0;
    if (error)
        return error;
    error = ask_about(fs, call, REMOTE_STAT, hides ? REMOTE_EXCLUSIVE : 0, from, &attr);
    if (is_missing(error))
        return resumed ? 0 : overrule(change, from);
    /* Hiding an open file is the first half of deleting it, which spares another client's work. */
    if (!error && hides)
        error = conflict_check(fs, call, change->node, from, &progress->subject.base, &attr,
                               &unchanged);
    if (!error && !unchanged)
        return overrule(change, from);
    if (!error)
        error = examine_target(fs, call, change, from, &replaces);
    if (!error)
        error = upload_checkpoint(change);
    if (error)
        return error;

    g_autofree char *to = conflict_path(change->on_server.to, progress->victim.diverted_at);
    record.to = to;
    record.aside = replaces ? record.aside : NULL;
    error = rename_on_server(fs, call, &record, 0, &settled);
    if (error == -ENOENT && !(error = upload_make_parents(fs, call, to)))
        return -EAGAIN;
    return error == -EEXIST || (!error && !settled) ? -EAGAIN : error;
}

static int upload_rename(struct fs *fs, struct fs_call *call, struct change *change)
{
    path_claim(fs, change->node);
    path_claim(fs, change->victim);

    int error = rename_now(fs, call, change);
    /* While nobody knows which name it has, neither may be asked about. */
    if (error && !(is_unanswered(error) && change->progress.state == CHANGE_STARTED)) {
        path_unclaim(fs, change->node);
        path_unclaim(fs, change->victim);
    }
    if (error)
        return error;
    change->overruled |= change->progress.subject.diverted_at != 0;
    change->node->writing->diverted_at = change->progress.victim.diverted_at;
    if (change->victim)
        change->victim->writing->diverted_at = 0;
    return 0;
}

static int upload_intent(struct fs *fs, struct fs_call *call, struct change *change)
{
    int error = rename_recover(fs, call, &change->record, 0);

    doubt_everything(fs);
    return error;
}

static void locate(struct fs *fs, struct change *change)
{
    const struct change_record *record = &change->record;

    record_clear(&change->on_server);
    change->on_server = (struct change_record){
        .kind = record->kind,
        .flags = record->flags,
        .time = record->time,
        .path = origins_apply_stand_ins(fs, record->path),
        .to = origins_apply_stand_ins(fs, record->to),
        .aside = origins_apply_stand_ins(fs, record->aside),
        .keep = origins_apply_stand_ins(fs, record->keep),
    };
}

static int carry_out(struct fs *fs, struct fs_call *call, struct change *change)
{
    locate(fs, change);
    switch (change->record.kind) {
    case CHANGE_FILE:
        return upload_file(fs, call, change);
    case CHANGE_MKDIR:
        return upload_mkdir(fs, call, change);
    case CHANGE_DIRTIME:
        return upload_dirtime(fs, call, change);
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        return upload_removal(fs, call, change);
    case CHANGE_RENAME:
        return upload_rename(fs, call, change);
    case CHANGE_INTENT:
        return upload_intent(fs, call, change);
    }
    return -EINVAL;
}

/* Tells the node's next change which version it starts from, and under which name. */
static int hand_over_node(struct change *change, struct node *node, bool only_if_new)
{
    struct change *next = node ? g_queue_peek_nth(&node->writing->changes, 1) : NULL;

    if (!next || change->cancelled)
        return 0;

    struct change_subject *subject =
        next->node == node ? &next->progress.subject : &next->progress.victim;
    /* A directory has no version, so only its name can be news. */
    if (node->directory && subject->diverted_at == node->writing->diverted_at)
        return 0;
    if (only_if_new && attr_same_version(&subject->base, &node->attr) &&
        subject->base.flags == node->attr.flags &&
        subject->diverted_at == node->writing->diverted_at)
        return 0;
    *subject = (struct change_subject){node->attr, node->writing->diverted_at};
    return change_save_progress(next);
}

static int hand_over(struct change *change, bool only_if_new)
{
    int error = hand_over_node(change, change->node, only_if_new);

    return error ? error : hand_over_node(change, change->victim, only_if_new);
}

int upload_finish(struct change *change)
{
    struct fs *fs = change->fs;

    fs_unlock(fs);
    int error = journal_finish(fs->journal, change->id);
    fs_lock(fs);
    if (!error)
        change_remove(change);
    return error;
}

static int complete(struct fs *fs, struct fs_call *call, struct change *change)
{
    /* Its flush must not hold up writers, so it is repeated only for a newly recorded change. */
    int error = hand_over(change, false);

    if (error || (error = recording_begin(fs, call)))
        return error;
    error = hand_over(change, true);
    if (!error)
        error = upload_finish(change);
    recording_end(fs);
    return error;
}

static void postpone(struct change *change, int error)
{
    struct fs *fs = change->fs;

    change->running = false;
    if (!is_unanswered(error)) {
        if (!change->refusal) {
            fs->changes->refused++;
            log_seldom("cannot %s %s: %s; the change is kept, and `cifscachectl status` lists it",
                       change_verb(change), change->record.path, g_strerror(-error));
        }
        change->refusal = error == -EAGAIN ? -EEXIST : error;
        change->retry_delay = CLAMP(2 * change->retry_delay, RETRY_DELAY_MIN, RETRY_DELAY_MAX);
    }
    change->retry_at = clock_now() + (is_unanswered(error) ? RETRY_DELAY_MIN : change->retry_delay);
    if (change->record.flags & CHANGE_DAMAGED && !is_unanswered(error) && !change->carried_out)
        change->retry_at = NEVER;
    change_consider(change);
}

static int seal(struct fs *fs, struct fs_call *call, struct change *change)
{
    if (!change->draft)
        return 0;

    /* An edit may be on its way into the journal. */
    int error = recording_begin(fs, call);
    if (!error) {
        change->draft->sealed = true;
        recording_end(fs);
    }
    return error;
}

void change_run(void *argument)
{
    struct change *change = argument;
    struct fs *fs = change->fs;
    OWN_CALL(call);

    LOCKED(fs);
    call.priority = PRIORITY_BULK;
    int error =
        fs->state == REMOTE_ONLINE || change->cancelled ? seal(fs, &call, change) : -EHOSTDOWN;
    /* A power cut must not keep this change's end, and lose the deletion or the end before it. */
    if (!error && change->cancelled)
        error = upload_sync(fs);
    for (int look = 0; !error && !change->cancelled && !change->carried_out; look++) {
        error = carry_out(fs, &call, change);
        /* A name that a server hides can look like a missing directory, however often we look. */
        if (error == -EAGAIN ? look == FRESH_LOOKS_MAX / 2 : error && !is_unanswered(error))
            error = refusal_bypass(fs, &call, change, error);
        change->carried_out = !error;
        if (error == -EAGAIN && look < FRESH_LOOKS_MAX)
            error = 0;
    }
    if (!error)
        error = complete(fs, &call, change);
    if (error)
        postpone(change, error);
    fs->changes->running--;
    wake(fs, fs->changes);
}
