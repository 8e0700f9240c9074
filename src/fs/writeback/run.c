/*
 * Carries changes out on the server. Any of them may be run again at any point, after an outage or
 * at the next mount: each first looks at what the server has, and is marked as started, durably,
 * before it touches anything. That flush also makes the end of every change before it durable.
 */
#include "private.h"

#define RETRY_DELAY_MIN SECOND
#define RETRY_DELAY_MAX (300 * SECOND)
#define FRESH_LOOKS_MAX 8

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
        .silly = origins_apply_stand_ins(fs, record->silly),
        .keep = origins_apply_stand_ins(fs, record->keep),
    };
}

static int carry_out(struct fs *fs, struct fs_call *call, struct change *change)
{
    INVARIANT(!change->blockers && (!change->node || first_change(change->node)->data == change));
    locate(fs, change);
    if (change->record.kind == CHANGE_FILE)
        return carry_out_file_change(fs, call, change);
    return carry_out_name_change(fs, call, change);
}

/* What `path`, as `later` names it, was when `change` was made. */
static char *path_before(const struct change *change, const struct change *later, const char *path)
{
    char *earlier = g_strdup(path);

    for (const GList *link = later->link.prev; link != &change->link; link = link->prev) {
        const struct change_record *record = &((const struct change *)link->data)->record;
        const char *rest =
            record->kind == CHANGE_RENAME ? path_below_exactly(earlier, record->to) : NULL;
        g_autofree char *former = rest && *rest ? earlier : NULL;

        if (former)
            earlier = g_strconcat(record->path, rest, NULL);
    }
    return earlier;
}

/* A conflict name stands for one name of a file, and the next change may be about another. */
static int64_t diversion_at(const struct change *change, const struct node *node, const char *path)
{
    const struct change_record *record = &change->record;

    if (node != change->node)
        return 0;
    if (record->kind == CHANGE_LINK && g_str_equal(path, record->path))
        return change->progress.subject.diverted_at;
    return g_str_equal(path, record->to ? record->to : record->path) ? node->diverted_at : 0;
}

/* Tells the node's next change which version it starts from, and under which name. */
static int hand_over_node(struct change *change, struct node *node, bool only_if_new)
{
    GList *link = node ? first_change(node)->next : NULL;
    struct change *next = link ? link->data : NULL;

    if (!next || change->cancelled)
        return 0;

    struct change_subject *subject =
        next->node == node ? &next->progress.subject : &next->progress.victim;
    if (node->marks & MARK_LINKED && !node->hidden &&
        (node->diverted_at || change->progress.subject.diverted_at)) {
        g_autofree char *path =
            path_before(change, next, next->node == node ? next->record.path : next->record.to);

        node_set_diverted(node, diversion_at(change, node, path));
    }
    /* A directory has no version, so only its name can be news. */
    if (node->directory && subject->diverted_at == node->diverted_at)
        return 0;
    if (only_if_new && attr_same_version(&subject->base, &node->attr) &&
        subject->base.flags == node->attr.flags && subject->diverted_at == node->diverted_at)
        return 0;
    *subject = (struct change_subject){node->attr, node->diverted_at};
    return change_save_progress(next);
}

int change_hand_over(struct change *change, bool only_if_new)
{
    int error = hand_over_node(change, change->node, only_if_new);

    return error ? error : hand_over_node(change, change->victim, only_if_new);
}

int change_finish(struct change *change)
{
    struct fs *fs = change->fs;

    fs_unlock(fs);
    int error = journal_finish(fs->journal, change->id);
    fs_lock(fs);
    fs->changes->ends++;
    if (!error)
        change_remove(change);
    return error;
}

static int complete(struct fs *fs, struct fs_call *call, struct change *change)
{
    /* Its flush must not hold up writers, so it is repeated only for a newly recorded change. */
    int error = change_hand_over(change, false);

    if (error || (error = recording_begin(fs, call)))
        return error;
    error = change_hand_over(change, true);
    if (!error)
        error = change_finish(change);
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
            core_announce(fs, FS_EVENT_REFUSED, change->record.path,
                          error == -EAGAIN ? -EEXIST : error);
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

static int freeze(struct fs *fs, struct fs_call *call, struct change *change)
{
    if (!change->batch)
        return 0;

    /* An edit may be on its way into the journal. */
    int error = recording_begin(fs, call);
    if (!error) {
        change->batch->frozen = true;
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
        fs->state == REMOTE_ONLINE || change->cancelled ? freeze(fs, &call, change) : -EHOSTDOWN;
    /* A power cut must not keep this change's end, and lose the deletion or the end before it. */
    if (!error && change->cancelled)
        error = core_sync_journal(fs);
    for (int look = 0; !error && !change->cancelled && !change->carried_out; look++) {
        error = carry_out(fs, &call, change);
        /* A name that a server hides can look like a missing directory, however often we look. */
        if (error == -EAGAIN ? look == FRESH_LOOKS_MAX / 2 : error && !is_unanswered(error))
            error = refusal_bypass(fs, &call, change, error);
        change->carried_out = !error;
        if (error == -EAGAIN && look < FRESH_LOOKS_MAX)
            error = 0;
    }
    if (change->has_stage && !change->cancelled && !is_unanswered(error))
        error = change_remove_stage(&call, change) ?: error;
    if (!error)
        error = complete(fs, &call, change);
    if (error)
        postpone(change, error);
    fs->changes->running--;
    wake(fs, fs->changes);
}
