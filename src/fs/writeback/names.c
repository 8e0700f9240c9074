/* Carries out the changes that create, remove or rename, sparing what another client has done. */
#include "private.h"

int make_parents(struct fs *fs, struct fs_call *call, const char *path)
{
    g_autofree char *parent = path_parent(path);

    if (!*parent)
        return 0;

    int error = core_change_name(fs, call, REMOTE_MKDIR, 0, parent, NULL);
    if (error == -ENOENT && !(error = make_parents(fs, call, parent)))
        error = core_change_name(fs, call, REMOTE_MKDIR, 0, parent, NULL);
    return error == -EEXIST ? 0 : error;
}

static int overrule(struct change *change, const char *path, const struct attr *theirs)
{
    change->overruled = true;
    conflict_report(change->fs, change_verb(change), path, 0, theirs);
    return 0;
}

static int carry_out_mkdir(struct fs *fs, struct fs_call *call, struct change *change)
{
    int64_t diverted_at = change->progress.victim.diverted_at;
    g_autofree char *path = diverted_path(change->on_server.path, diverted_at);
    struct attr attr;
    int error = change_checkpoint(change);

    if (!error)
        error = core_change_name(fs, call, REMOTE_MKDIR, REMOTE_FLUSH, path, NULL);
    if (error == -ENOENT && !(error = make_parents(fs, call, path)))
        return -EAGAIN;
    /* Both sides have made it: its entries are now those of both. */
    bool shared = error == -EEXIST;
    if (shared && !(error = core_query_path(fs, call, REMOTE_STAT, 0, path, &attr)))
        error = attr_is_directory(&attr) ? 0 : -EEXIST;
    if (error)
        return error;

    node_set_diverted(change->node, diverted_at);
    directory_set_unborn(change->node, false);
    if (!shared)
        forecast_note_writable(change->node);
    if (shared)
        listing_void(fs, change->node);
    else
        listing_assume_current(change->node);
    listing_grant_to_kernel(fs, change->node);
    directory_save(fs, change->node);
    return 0;
}

static int carry_out_in_place(struct fs *fs, struct fs_call *call, struct change *change)
{
    const struct change_subject *subject = &change->progress.subject;
    g_autofree char *path = diverted_path(change->on_server.path, subject->diverted_at);
    int error = change_checkpoint(change);

    if (!error)
        error = core_change_in_place(fs, call, &change->record, path,
                                     change->node->directory ? 0 : subject->base.id, REMOTE_FLUSH);
    /* A directory's time is not worth a report, nor is an attribute of a file that is gone. */
    change->overruled = error == -ESTALE || error == -ENOENT || error == -ENOTDIR ||
                        (error && !is_unanswered(error) && change->record.kind == CHANGE_DIRTIME);
    return change->overruled ? 0 : error;
}

static int carry_out_removal(struct fs *fs, struct fs_call *call, struct change *change)
{
    const struct change_subject *subject = &change->progress.subject;
    g_autofree char *path = diverted_path(change->on_server.path, subject->diverted_at);
    bool directory = change->record.kind == CHANGE_RMDIR;
    /* A hidden file was checked when it got that name. */
    bool unchanged = silly_is_unlinked(path_name(path));
    struct attr attr;
    int error = change_checkpoint(change);

    if (!error && !directory) {
        error = core_query_path(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, path, &attr);
        if (!error && !unchanged)
            error = conflict_check(fs, call, change->node, path, &subject->base, &attr, &unchanged);
        if (!error && !unchanged)
            return overrule(change, path, &attr);
    }
    if (!error)
        error = directory
                    ? remove_directory(fs, call, REMOTE_FLUSH, path)
                    : core_send_name_change(fs, call,
                                            (struct name_change){REMOTE_UNLINK, REMOTE_FLUSH, path,
                                                                 NULL, .subject = &attr});
    if (error == -ENOTEMPTY || (directory && error == -ENOTDIR))
        return overrule(change, path, NULL);
    /* With our copy gone, the other side's file is what has the name. */
    change->overruled = subject->diverted_at;
    if (change->record.sibling)
        node_set_diverted(change->node, 0);
    return is_missing(error) ? 0 : error;
}

/* Whether `found`, under the subject's name in another case, is the subject itself. */
static bool is_respelled(const struct fs *fs, const struct attr *subject, const struct attr *found)
{
    if (subject->id && found->id)
        return attr_same_file(subject, found);
    return attr_same_version(subject, found) && !profile_has(&fs->profile, TRAIT_CASE_SENSITIVE);
}

/* Decides whether the target is replaced, or keeps its place while ours takes a conflict name. */
static int examine_target(struct fs *fs, struct fs_call *call, struct change *change,
                          const char *from, const struct attr *subject, bool *replaces)
{
    struct change_subject *victim = &change->progress.victim;
    g_autofree char *to = diverted_path(change->on_server.to, victim->diverted_at);
    struct attr attr;

    *replaces = false;

    int error =
        core_query_path(fs, call, REMOTE_STAT, change->victim ? REMOTE_EXCLUSIVE : 0, to, &attr);
    /* Samba can still open a removed file at the moment of its last close. */
    if (!error && !change->victim && !name_equal_folded(from, to))
        error = core_query_path(fs, call, REMOTE_STAT, 0, to, &attr);
    if (error)
        return error == -ENOENT ? 0 : error;
    if (!change->victim && name_equal_folded(from, to) && is_respelled(fs, subject, &attr))
        return 0;
    if (change->victim)
        error = conflict_check(fs, call, change->victim, to, &victim->base, &attr, replaces);
    if (error || *replaces)
        return error;
    /* The changes that follow name paths below a directory, so it cannot take another name. */
    if (change->node->directory)
        return -EEXIST;
    error = conflict_choose(fs, call, change->on_server.to, &victim->diverted_at);
    if (!error)
        conflict_report(fs, change_verb(change), change->record.to, victim->diverted_at, &attr);
    return error;
}

/* It cannot go back and must not be deleted, so it gets a name that its owner will notice. */
static int keep_as_conflict(struct fs *fs, struct fs_call *call, const struct change_record *record)
{
    int64_t diverted_at;
    int error = conflict_choose(fs, call, record->to, &diverted_at);

    if (error)
        return error;

    g_autofree char *copy = diverted_path(record->to, diverted_at);
    error = core_change_name(fs, call, REMOTE_RENAME, REMOTE_FLUSH, record->silly, copy);
    if (!error)
        conflict_report(fs, "rename", record->to, diverted_at,
                        &(struct attr){.mtime = MTIME_OF_NO_SIDE});
    return error;
}

static int recover(struct fs *fs, struct fs_call *call, const struct change_record *record)
{
    int error = rename_recover(fs, call, record, REMOTE_FLUSH);

    return error == -EEXIST ? keep_as_conflict(fs, call, record) : error;
}

/* Whether an earlier attempt has moved our file to `to`, and `found` has taken its name since. */
static int check_arrival(struct fs *fs, struct fs_call *call, const struct change *change,
                         const struct attr *found, const char *to, bool *arrived)
{
    uint64_t id = change->progress.subject.base.id;
    struct attr attr;

    if (!id || found->id == id)
        return 0;

    int error = core_query_path(fs, call, REMOTE_STAT, 0, to, &attr);
    *arrived = !error && attr.id == id;
    return is_missing(error) ? 0 : error;
}

/* Whoever holds the target open may change it, so it is examined before each try. */
static int move_to_target(struct fs *fs, struct fs_call *call, struct change *change,
                          const char *from, const struct attr *subject)
{
    struct rename_wait wait = {0};

    for (;;) {
        bool replaces;
        bool finished = true;
        int error = examine_target(fs, call, change, from, subject, &replaces);

        if (error || (error = change_checkpoint(change)))
            return error;

        g_autofree char *to =
            diverted_path(change->on_server.to, change->progress.victim.diverted_at);
        struct change_record record = change->on_server;
        record.path = (char *)from;
        record.to = to;
        record.silly = replaces ? record.silly : NULL;
        if (replaces)
            error = rename_replace(fs, call, &record, subject, change->victim, REMOTE_FLUSH);
        if (error == -REMOTE_EHELD && rename_await_target(fs, call, &record, change->victim, &wait))
            continue;
        if (!replaces || error == -REMOTE_EHELD)
            error = rename_on_server(fs, call, &record, NULL, REMOTE_FLUSH, &finished);
        if (error == -ENOENT && !(error = make_parents(fs, call, to)))
            return -EAGAIN;
        return error == -EEXIST || (!error && !finished) ? -EAGAIN : error;
    }
}

static int rename_now(struct fs *fs, struct fs_call *call, struct change *change)
{
    struct change_progress *progress = &change->progress;
    g_autofree char *from = diverted_path(change->on_server.path, progress->subject.diverted_at);
    g_autofree char *first_to = diverted_path(change->on_server.to, progress->victim.diverted_at);
    struct change_record record = change->on_server;
    bool resumed = progress->state == CHANGE_STARTED;
    bool hides = silly_is_unlinked(path_name(record.to)) && !silly_is_unlinked(path_name(from));
    bool unchanged = true;
    bool arrived = false;
    struct attr attr;

    record.path = from;
    record.to = first_to;
    int error = resumed ? recover(fs, call, &record) : 0;
    if (error)
        return error;
    error = core_query_path(fs, call, REMOTE_STAT, hides ? REMOTE_EXCLUSIVE : 0, from, &attr);
    if (is_missing(error))
        return resumed ? 0 : overrule(change, from, NULL);
    if (!error && resumed)
        error = check_arrival(fs, call, change, &attr, first_to, &arrived);
    if (arrived)
        return 0;
    /* Hiding an open file is the first half of deleting it, which spares another client's work. */
    if (!error && hides)
        error = conflict_check(fs, call, change->node, from, &progress->subject.base, &attr,
                               &unchanged);
    if (!error && !unchanged)
        return overrule(change, from, &attr);
    return error ? error : move_to_target(fs, call, change, from, &attr);
}

/*
 * An earlier attempt may have made the change and not lived to flush it, and a flush that fails
 * counts as a broken connection. Takes the connection epoch from before this attempt.
 */
static int flush_if_in_doubt(struct fs *fs, struct fs_call *call, const struct change *change,
                             bool resumed, uint64_t epoch)
{
    const struct change_record *record = &change->on_server;

    if (change->overruled || (!resumed && epoch == remote_epoch(fs->remote)))
        return 0;

    g_autofree char *directory = path_parent(record->to ? record->to : record->path);
    return core_query_path(fs, call, REMOTE_SYNC, 0, directory, NULL);
}

typedef int name_action(struct fs *fs, struct fs_call *call, struct change *change);

static int act_durably(struct fs *fs, struct fs_call *call, struct change *change,
                       name_action *action)
{
    bool resumed = change->progress.state == CHANGE_STARTED;
    uint64_t epoch = remote_epoch(fs->remote);
    int error = action(fs, call, change);

    return error ? error : flush_if_in_doubt(fs, call, change, resumed, epoch);
}

static int carry_out_rename(struct fs *fs, struct fs_call *call, struct change *change)
{
    path_lock_exclusive(fs, change->node, change->victim);

    int error = act_durably(fs, call, change, rename_now);
    /* While nobody knows which name it has, neither may be asked about. */
    if (error && !(is_unanswered(error) && change->progress.state == CHANGE_STARTED))
        path_unlock_exclusive(fs, change->node, change->victim);
    if (error)
        return error;
    change->overruled |= change->progress.subject.diverted_at != 0;
    node_set_diverted(change->node, change->progress.victim.diverted_at);
    if (change->victim)
        node_set_diverted(change->victim, 0);
    return 0;
}

static bool is_link_to(const struct attr *subject, const struct attr *found)
{
    return subject->id && found->id ? attr_same_file(subject, found)
                                    : attr_same_version(subject, found);
}

/* If another file has taken the new name, ours gets a conflict name. */
static int link_now(struct fs *fs, struct fs_call *call, struct change *change)
{
    struct change_progress *progress = &change->progress;
    g_autofree char *from = diverted_path(change->on_server.path, progress->subject.diverted_at);
    g_autofree char *to = diverted_path(change->on_server.to, progress->victim.diverted_at);
    const struct attr *subject = &progress->subject.base;
    struct attr found;
    int error = change_checkpoint(change);

    if (!error)
        error = core_send_name_change(
            fs, call, (struct name_change){REMOTE_LINK, REMOTE_FLUSH, from, to, subject, true});
    if (error == -EEXIST && !(error = core_query_path(fs, call, REMOTE_STAT, 0, to, &found)) &&
        !is_link_to(subject, &found)) {
        error = conflict_choose(fs, call, change->on_server.to, &progress->victim.diverted_at);
        if (!error)
            conflict_report(fs, change_verb(change), change->record.to,
                            progress->victim.diverted_at, &found);
        return error ? error : -EAGAIN;
    }
    if (error == -ENOENT && !(error = core_query_path(fs, call, REMOTE_STAT, 0, from, NULL)))
        return make_parents(fs, call, to) ?: -EAGAIN;
    if (error == -ESTALE || error == -ENOENT || error == -ENOTDIR)
        return overrule(change, change->record.to, NULL);
    if (error)
        return error;
    change->overruled = progress->subject.diverted_at || progress->victim.diverted_at;
    node_set_diverted(change->node, progress->victim.diverted_at);
    return 0;
}

static int carry_out_intent(struct fs *fs, struct fs_call *call, struct change *change)
{
    int error = recover(fs, call, &change->record);

    doubt_everything(fs);
    return error;
}

int carry_out_name_change(struct fs *fs, struct fs_call *call, struct change *change)
{
    switch (change->record.kind) {
    case CHANGE_FILE:
        break;
    case CHANGE_MKDIR:
        return act_durably(fs, call, change, carry_out_mkdir);
    case CHANGE_DIRTIME:
    case CHANGE_XATTR:
        return carry_out_in_place(fs, call, change);
    case CHANGE_LINK:
        return act_durably(fs, call, change, link_now);
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        return act_durably(fs, call, change, carry_out_removal);
    case CHANGE_RENAME:
        return carry_out_rename(fs, call, change);
    case CHANGE_INTENT:
        return carry_out_intent(fs, call, change);
    }
    return -EINVAL;
}
