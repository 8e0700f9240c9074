/* The life of a change in memory. */
#include "private.h"

/* An upload waits for more edits: briefly after a close, longer while the file is open. */
#define QUIET_CLOSED (100 * MILLISECOND)
#define QUIET_OPEN SECOND
#define GATHER_MAX (10 * SECOND)
/* A file that is being written anew waits for its close, unless it is kept open like a log. */
#define QUIET_REWRITE (30 * SECOND)
#define GATHER_REWRITE_MAX (300 * SECOND)

void changes_start(struct fs *fs)
{
    struct changes *changes = g_new0(struct changes, 1);

    changes->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    changes->copy_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    changes->conflicts.by_subject = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    changes->uploaders = tasks_new("upload", 1);
    order_start(changes);
    fs->changes = changes;
}

void changes_stop(struct fs *fs)
{
    tasks_free(fs->changes->uploaders);
}

static void unlist(struct change *change, struct node *node)
{
    if (!node)
        return;

    GQueue **changes = &writeback_of(node)->changes;
    g_queue_remove(*changes, change);
    if (!(*changes)->length)
        g_clear_pointer(changes, g_queue_free);
}

static void change_free(struct change *change)
{
    if (change->batch)
        extents_unref(change->batch);
    else
        journal_release(change->fs->journal, change->id);
    record_clear(&change->record);
    record_clear(&change->on_server);
    g_array_unref(change->dependents);
    g_free(change);
}

void changes_free(struct fs *fs)
{
    struct changes *changes = fs->changes;

    for (GList *link; (link = g_queue_pop_head_link(&changes->all));) {
        struct change *change = link->data;

        unlist(change, change->node);
        unlist(change, change->victim);
        change_free(change);
    }
    g_queue_clear_full(&changes->conflicts.all, (GDestroyNotify)problem_free);
    g_hash_table_unref(changes->conflicts.by_subject);
    g_hash_table_unref(changes->by_id);
    g_hash_table_unref(changes->claims);
    g_hash_table_unref(changes->copy_names);
    g_free(changes);
}

unsigned changes_count(const struct fs *fs)
{
    return fs->changes->all.length;
}

static struct node *hold(struct change *change, struct node *node)
{
    if (!node)
        return NULL;
    if (!node->ino) {
        node_hold(node);
        return node_ref(node);
    }

    GQueue **changes = &writeback_of(node)->changes;
    if (!*changes)
        *changes = g_queue_new();
    g_queue_push_tail(*changes, change);
    node_set_anchor(node);
    node_hold_for_change(change->fs, node, change_places_node(change));
    return node_ref(node);
}

static void count_in_directories(const struct change *change, int step)
{
    for (size_t i = 0; i < G_N_ELEMENTS(change->directories); i++) {
        if (change->directories[i])
            version_count_unsent_change(change->directories[i], step);
    }
}

/* Deleting a file also frees whatever is stuck behind its refused upload. */
static void supersede(struct change *unlink)
{
    GList *first = writeback_of(unlink->node)->changes->tail;

    while (first->prev && ((struct change *)first->prev->data)->batch)
        first = first->prev;

    struct change *oldest = first->data;
    bool never_sent = oldest->record.flags & CHANGE_CREATES && !oldest->running &&
                      oldest->progress.state == CHANGE_WAITING;
    for (GList *link = first; link; link = link->next) {
        struct change *change = link->data;

        change->superseded = change != unlink;
        change->cancelled = never_sent;
        change->retry_at = 0;
    }
    change_consider(oldest);
}

/* A change that moves or removes the node may undo the one that the server has refused. */
static void retry_refused(struct node *node)
{
    struct change *first = first_change(node)->data;

    if (first->refusal && first->retry_at != NEVER) {
        first->retry_at = 0;
        change_consider(first);
    }
}

struct change *change_add(struct fs *fs, uint64_t id, const struct change_record *record,
                          const struct change_progress *progress, const struct mutation *mutation,
                          struct node *absence)
{
    struct change *change = g_new0(struct change, 1);

    change->fs = fs;
    change->id = id;
    change->record = record_copy(record);
    change->progress = *progress;
    change->node = hold(change, mutation->node);
    change->victim = hold(change, mutation->victim);
    change->absence = hold(change, absence);
    change->directories[0] = node_ref(mutation->parent);
    change->directories[1] = absence ? node_ref(absence->parent) : NULL;
    count_in_directories(change, 1);
    change->mtime = record->time;
    change->began_at = clock_now();
    change->dependents = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    change->link.data = change;
    if (record->kind == CHANGE_FILE) {
        change->batch = extents_new(fs);
        change->batch->change_id = id;
        upload_add_batch(change->node, extents_ref(change->batch));
    }
    if (record->kind == CHANGE_MKDIR)
        directory_set_unborn(change->node, true);
    if (change->node && change_places_node(change))
        node_set_placed_by(record->kind == CHANGE_LINK ? change->node->next_name : change->node,
                           id);
    if (record->kind == CHANGE_RENAME || record->kind == CHANGE_LINK)
        origins_add_move(fs, id, change->record.path, change->record.to);
    if (record->kind == CHANGE_RENAME && record->keep)
        origins_add_move(fs, id, change->record.to, change->record.keep);
    g_queue_push_tail_link(&fs->changes->all, &change->link);
    g_hash_table_insert(fs->changes->by_id, &change->id, change);
    order_add(change);
    tree_note_change(fs, id);
    if (record->kind == CHANGE_UNLINK && !(record->flags & CHANGE_KEEPS_FILE))
        supersede(change);
    if (record->kind == CHANGE_RENAME || record->kind == CHANGE_RMDIR ||
        record->kind == CHANGE_UNLINK)
        retry_refused(change->node);
    return change;
}

void changes_add_unfinished(struct fs *fs, const struct unfinished_rename *rename)
{
    const struct change_progress progress = {.state = CHANGE_STARTED};

    change_consider(
        change_add(fs, rename->id, &rename->record, &progress, &(struct mutation){0}, NULL));
}

void change_note_stand_in(const struct change *change)
{
    origins_add_stand_in(change->fs, change->id, change->record.path, change->node->diverted_at);
}

void change_apply_edit(struct change *change, const struct change_edit *edit)
{
    struct extent data = {edit->value, edit->length, SOURCE_JOURNAL, NULL, edit->position, NULL};

    upload_apply(change->node, edit, &data, false);
    change->fs->changes->bytes += edit->kind == EDIT_WRITE ? edit->length : 0;
    change->has_edits = true;
    change->mtime = edit->time;
    change->atime = edit->atime ? edit->atime : change->atime;
    if (edit->kind == EDIT_READONLY) {
        change->sets_readonly = true;
        change->readonly = edit->value;
    }
}

void changes_apply_xattrs(struct node *node)
{
    for (GList *link = node->changes ? first_change(node) : NULL; link; link = link->next) {
        const struct change_record *record = &((struct change *)link->data)->record;
        g_autoptr(GBytes) value = record_value(record);

        if (record->xattr)
            xattrs_take_own(node, record->xattr, value);
    }
}

void change_relocate(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    struct node *old_parent = node->parent;
    g_autofree char *old_name = g_strdup(node->name);

    kernel_invalidate_name(fs, node, true);
    kernel_invalidate(fs, old_parent, INVALIDATE_DATA);
    kernel_invalidate(fs, parent, INVALIDATE_DATA);
    void_absences(fs, parent, name);
    node_move(fs, node, parent, name);
    listing_void(fs, old_parent);
    name_doubt(fs, old_parent, old_name);
}

/* Our version lives on as the conflict copy, and the name is the other side's again. */
static void follow_diversion(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;
    g_autofree char *copy = diverted_path(node->name, node->diverted_at);
    struct node *listed = node_find(parent, copy);

    if (listed && !node_is_ours(listed))
        merge_absence(fs, listed, clock_now());
    change_relocate(fs, node, parent, copy);
}

/* The server has the node's last change, so only the server's word counts from here on. */
static void end_changes(struct change *change, struct node *node)
{
    struct fs *fs = change->fs;

    /* Of several names, the server alone can tell which lead to our copy now. */
    if (node->diverted_at > 0 && node->next_name) {
        FOR_EACH_NAME(name, node) {
            listing_void(fs, name->parent);
            name_doubt(fs, name->parent, name->name);
        }
    } else if (node->diverted_at > 0 && node->parent && !node->hidden) {
        follow_diversion(fs, node);
    }
    /* A discard has left it under its stand-in name, where its owner must be able to find it. */
    if (!change->carried_out)
        stand_in_set_hidden(fs, node->diverted_at, false);
    if (!node->hidden)
        node_set_diverted(node, 0);
    version_set_in_flux(node, false);
    upload_end_changes(fs, node);
}

static void let_go(struct change *change, struct node *node)
{
    struct fs *fs = change->fs;

    if (!node)
        return;
    if (node->ino || change->overruled)
        version_note_own_change(node);
    else
        version_confirm_own_change(node);
    if (node->ino) {
        unlist(change, node);
        node_release_from_change(fs, node, change_places_node(change));
        node_end_placing(fs, node, change->id);
    } else {
        node_release(node);
    }
    if (node->ino && !node->changes)
        end_changes(change, node);
    else if (node->directory && node->diverted_at)
        change_note_stand_in(first_change(node)->data);
    node_save(fs, node);
    FOR_EACH_NAME(name, node) {
        if (change->overruled && name->parent) {
            listing_void(fs, name->parent);
            name_doubt(fs, name->parent, name->name);
        }
    }
    node_unref(node);
}

void change_remove(struct change *change)
{
    struct fs *fs = change->fs;
    struct changes *changes = fs->changes;

    g_queue_unlink(&changes->all, &change->link);
    if (!changes->all.length)
        g_hash_table_remove_all(changes->copy_names);
    if (!changes->all.length && change->carried_out)
        core_announce(fs, FS_EVENT_UPLOADED, NULL, 0);
    if (change->record.kind == CHANGE_XATTR)
        xattrs_note_upload(change->node);
    /* It may have moved or removed a conflict copy. */
    if (change->progress.subject.diverted_at > 0)
        conflicts_review_soon(fs, NULL);
    if (change->record.kind == CHANGE_LINK)
        origins_remove_move(fs, change->id, change->record.to);
    if (change->record.kind == CHANGE_RENAME) {
        origins_remove_move(fs, change->id, change->record.to);
        if (change->record.keep)
            origins_remove_move(fs, change->id, change->record.keep);
        path_unlock_exclusive(fs, change->node, change->victim);
    }
    origins_remove_stand_in(fs, change->id);
    g_hash_table_remove(changes->by_id, &change->id);
    order_remove(change);
    changes->refused -= change->refusal != 0;
    if (change->batch) {
        changes->bytes -= change->batch->bytes;
        upload_drop_batch(change->node, change->batch);
    }
    let_go(change, change->node);
    let_go(change, change->victim);
    let_go(change, change->absence);
    count_in_directories(change, -1);
    node_unref(change->directories[0]);
    node_unref(change->directories[1]);
    for (unsigned i = 0; i < change->dependents->len; i++) {
        struct change *dependent = change_get(fs, g_array_index(change->dependents, uint64_t, i));

        if (dependent && --dependent->blockers == 0)
            change_consider(dependent);
    }
    change_free(change);
    wake(fs, changes);
}

static usec_t ready_at(const struct change *change)
{
    if (!change->batch || change->batch->frozen || change->fs->changes->hurried)
        return change->retry_at;

    if (upload_has_writers(change->node) && change_rewrites(change))
        return MIN(change->began_at + GATHER_REWRITE_MAX,
                   upload_edited_at(change->node) + QUIET_REWRITE);

    usec_t quiet = upload_has_writers(change->node) ? QUIET_OPEN : QUIET_CLOSED;
    return MIN(change->began_at + GATHER_MAX, upload_edited_at(change->node) + quiet);
}

static void consider_again(struct fs *fs, struct node *node)
{
    if (node == tree_root(fs)) {
        for (GList *link = fs->changes->all.head; link; link = link->next)
            ((struct change *)link->data)->timer_at = 0;
        changes_consider_all(fs);
    } else if (node->changes) {
        struct change *change = first_change(node)->data;

        change->timer_at = 0;
        change_consider(change);
    }
}

void change_consider(struct change *change)
{
    struct fs *fs = change->fs;

    if (change->running || change->blockers || fs->ending || fs->changes->held ||
        (fs->changes->is_held_back && !fs->changes->hurried) ||
        (fs->state != REMOTE_ONLINE && !change->cancelled))
        return;

    usec_t when = ready_at(change);
    if (when <= clock_now()) {
        change->running = true;
        fs->changes->running++;
        /* Some of them wait for the journal, and not for the server. */
        tasks_set_limit(fs->changes->uploaders,
                        remote_link(fs->remote, UPLOAD).requests * 5 / 4 + 1);
        tasks_add(fs->changes->uploaders, change_run, change);
    } else if (when != NEVER && (!change->timer_at || when < change->timer_at)) {
        change->timer_at = when;
        node_set_timer(fs, when, consider_again, change->node ? change->node : tree_root(fs));
    }
}

void changes_consider_all(struct fs *fs)
{
    for (GList *link = fs->changes->all.head; link; link = link->next)
        change_consider(link->data);
}

void changes_hold(struct fs *fs)
{
    fs->changes->held++;
}

void changes_hold_back(struct fs *fs)
{
    fs->changes->is_held_back = true;
}

void changes_release(struct fs *fs)
{
    fs->changes->held--;
    changes_consider_all(fs);
}

int changes_await_rest(struct fs *fs, struct fs_call *call)
{
    int error = 0;

    while (fs->changes->running && !error)
        error = sleep_on(fs, call, fs->changes);
    return error;
}

void changes_consider_node(struct node *node)
{
    if (node->changes)
        change_consider(change_latest(node));
}
