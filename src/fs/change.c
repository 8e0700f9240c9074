/* The life of a change in memory. */
#include "change.h"

#include "notice.h"
#include "verify.h"

/* An upload waits for more edits: briefly after a close, longer while the file is open. */
#define QUIET_CLOSED (100 * MILLISECOND)
#define QUIET_OPEN SECOND
#define GATHER_MAX (10 * SECOND)

void changes_start(struct fs *fs)
{
    struct changes *changes = g_new0(struct changes, 1);

    changes->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    changes->inherited_asides = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    changes->stand_in_times = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    changes->uploaders = tasks_new("upload", fs->config->connections);
    order_start(changes);
    origins_start(changes);
    fs->changes = changes;
}

static void change_free(struct change *change)
{
    if (change->draft)
        draft_unref(change->draft);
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

    for (GList *link; (link = g_queue_pop_head_link(&changes->all));)
        change_free(link->data);
    g_queue_clear_full(&changes->conflicts, (GDestroyNotify)problem_free);
    g_hash_table_unref(changes->by_id);
    g_hash_table_unref(changes->claims);
    g_tree_unref(changes->moves);
    g_queue_clear_full(&changes->stand_ins, g_free);
    g_hash_table_unref(changes->inherited_asides);
    g_hash_table_unref(changes->stand_in_times);
    g_free(changes);
}

struct change *change_get(struct fs *fs, uint64_t id)
{
    return g_hash_table_lookup(fs->changes->by_id, &id);
}

struct change *change_latest(const struct node *node)
{
    return node->writing ? g_queue_peek_tail(&node->writing->changes) : NULL;
}

bool change_is_within(const struct node *node)
{
    if (change_latest(node))
        return true;
    if (!node->directory)
        return false;
    FOR_EACH_CHILD(child, node->directory->children)
    {
        if (change_is_within(child))
            return true;
    }
    return false;
}

bool change_places_node(const struct change *change)
{
    return change->record.kind == CHANGE_MKDIR || change->record.kind == CHANGE_RENAME ||
           change->record.flags & CHANGE_CREATES;
}

static struct node *hold(struct change *change, struct node *node)
{
    if (!node)
        return NULL;
    node->pending++;
    if (node->ino) {
        node->misplaced += change_places_node(change);
        g_queue_push_tail(&writing_of(node)->changes, change);
    }
    return node_ref(node);
}

/* Deleting a file also frees whatever is stuck behind its refused upload. */
static void supersede(struct change *unlink)
{
    GList *first = unlink->node->writing->changes.tail;

    while (first->prev && ((struct change *)first->prev->data)->draft)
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
    struct change *first = g_queue_peek_head(&node->writing->changes);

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
    change->record = (struct change_record){
        record->kind,           record->flags,        record->time,
        g_strdup(record->path), g_strdup(record->to), g_strdup(record->aside),
        g_strdup(record->keep),
    };
    change->progress = *progress;
    change->node = hold(change, mutation->node);
    change->victim = hold(change, mutation->victim);
    change->absence = hold(change, absence);
    change->mtime = record->time;
    change->began_at = clock_now();
    change->dependents = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    change->link.data = change;
    if (record->kind == CHANGE_FILE) {
        change->draft = draft_new(fs);
        change->draft->change_id = id;
        writing_add_draft(change->node, draft_ref(change->draft));
        writing_override(change->node);
    }
    if (record->kind == CHANGE_MKDIR)
        change->node->directory->unborn = true;
    if (record->kind == CHANGE_RENAME)
        origins_add(change);
    g_queue_push_tail_link(&fs->changes->all, &change->link);
    g_hash_table_insert(fs->changes->by_id, &change->id, change);
    order_add(change);
    if (record->kind == CHANGE_UNLINK)
        supersede(change);
    if (record->kind == CHANGE_RENAME || record->kind == CHANGE_RMDIR ||
        record->kind == CHANGE_UNLINK)
        retry_refused(change->node);
    return change;
}

void change_apply_edit(struct change *change, const struct change_edit *edit)
{
    struct extent data = {edit->value, edit->length, SOURCE_JOURNAL, NULL, edit->position, NULL};

    writing_apply(change->node, edit, &data, false);
    change->fs->changes->bytes += edit->kind == EDIT_WRITE ? edit->length : 0;
    change->has_edits = true;
    change->mtime = edit->time;
    if (edit->kind == EDIT_READONLY) {
        change->sets_readonly = true;
        change->readonly = edit->value;
    }
}

void change_relocate(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    struct node *old_parent = node->parent;
    g_autofree char *old_name = g_strdup(node->name);

    notice_name(fs, node, true);
    notice_inode(fs, old_parent, NOTICE_DATA);
    notice_inode(fs, parent, NOTICE_DATA);
    void_absences(fs, parent, name);
    node_move(node, parent, name);
    old_parent->directory->listed_at = 0;
    name_doubt(fs, old_parent, old_name);
}

/* Our version lives on as the conflict copy, and the name is the other side's again. */
static void follow_diversion(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;
    g_autofree char *copy = conflict_path(node->name, node->writing->diverted_at);
    struct node *listed = node_find(parent, copy);

    if (listed && !node_is_ours(listed))
        merge_absence(fs, listed, clock_now());
    change_relocate(fs, node, parent, copy);
}

static void let_go(struct change *change, struct node *node)
{
    struct fs *fs = change->fs;

    if (!node)
        return;
    node->pending--;
    node->altered_at = clock_now();
    if (!node->ino && !change->overruled)
        node->verified_at = node->altered_at;
    if (node->ino) {
        node->misplaced -= change_places_node(change);
        g_queue_remove(&node->writing->changes, change);
    }
    if (node->directory && node->writing->diverted_at && node->writing->changes.length) {
        origins_add_stand_in(node->writing->changes.head->data, node->writing->diverted_at);
    }
    if (node->ino && !node->pending) {
        if (node->writing->diverted_at > 0 && node->parent && !node->hidden)
            follow_diversion(fs, node);
        /* A discard has left it under its stand-in name, where its owner must be able to find it.
         */
        if (!change->carried_out)
            stand_in_set_hidden(fs, node->writing->diverted_at, false);
        if (!node->hidden)
            node->writing->diverted_at = 0;
        node->writing->overrides = false;
        node->writing->unsettled = false;
    }
    node_save(fs, node);
    if (change->overruled && node->parent) {
        node->parent->directory->listed_at = 0;
        name_doubt(fs, node->parent, node->name);
    }
    if (node->writing && !node->writing->diverted_at)
        writing_tidy(fs, node);
    node_unref(node);
}

void change_remove(struct change *change)
{
    struct fs *fs = change->fs;
    struct changes *changes = fs->changes;

    g_queue_unlink(&changes->all, &change->link);
    if (change->record.kind == CHANGE_RENAME) {
        origins_remove(change);
        path_unclaim(fs, change->node);
        path_unclaim(fs, change->victim);
    }
    origins_remove_stand_in(change);
    g_hash_table_remove(changes->by_id, &change->id);
    order_remove(change);
    changes->refused -= change->refusal != 0;
    if (change->draft) {
        changes->bytes -= change->draft->bytes;
        writing_remove_draft(change->node, change->draft, false);
    }
    let_go(change, change->node);
    let_go(change, change->victim);
    let_go(change, change->absence);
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
    if (!change->draft || change->draft->sealed || change->fs->changes->hurried)
        return change->retry_at;

    const struct writing *writing = change->node->writing;
    return MIN(change->began_at + GATHER_MAX,
               writing->edited_at + (writing->writers ? QUIET_OPEN : QUIET_CLOSED));
}

static void consider_again(struct fs *fs, struct node *node)
{
    if (node == fs->root) {
        for (GList *link = fs->changes->all.head; link; link = link->next)
            ((struct change *)link->data)->timer_at = 0;
        changes_consider_all(fs);
    } else if (node->writing && node->writing->changes.length) {
        struct change *change = g_queue_peek_head(&node->writing->changes);

        change->timer_at = 0;
        change_consider(change);
    }
}

void change_consider(struct change *change)
{
    struct fs *fs = change->fs;

    if (change->running || change->blockers || fs->ending || fs->changes->held ||
        (fs->state != REMOTE_ONLINE && !change->cancelled))
        return;

    usec_t when = ready_at(change);
    if (when <= clock_now()) {
        change->running = true;
        fs->changes->running++;
        tasks_add(fs->changes->uploaders, change_run, change);
    } else if (when != NEVER && (!change->timer_at || when < change->timer_at)) {
        change->timer_at = when;
        set_timer(fs, when, consider_again, change->node ? change->node : fs->root);
    }
}

void changes_consider_all(struct fs *fs)
{
    for (GList *link = fs->changes->all.head; link; link = link->next)
        change_consider(link->data);
}
