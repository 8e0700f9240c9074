/* The command that gives up refused changes. */
#include "core/job.h"
#include "private.h"

static bool concerns(const struct change *change, const char *path)
{
    g_autofree char *present = node_is_live(change->node) ? node_path(change->node) : NULL;
    const char *(*below)(const char *, const char *) =
        change->fs->changes->claims_are_exact ? path_below_exactly : path_below;

    return below(change->record.path, path) || (present && below(present, path));
}

/* A directory's time waits for changes within it, and can do without, as all can without an xattr.
 */
static bool builds_on(const struct change *dependent, const struct change *change)
{
    const struct change_record *record = &change->record;

    if (record->kind == CHANGE_XATTR)
        return false;
    return !change_is_in_place(dependent->record.kind) ||
           path_below(dependent->record.path, record->to ? record->to : record->path);
}

/* The refused changes and all that build on them. */
static GArray *choose_discarded(struct fs *fs, const char *path)
{
    g_autoptr(GHashTable) doomed = g_hash_table_new(NULL, NULL);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    for (GList *link = fs->changes->all.head; link; link = link->next) {
        struct change *change = link->data;

        if (!(change->refusal && concerns(change, path)) && !g_hash_table_contains(doomed, change))
            continue;
        g_array_append_val(ids, change->id);
        for (unsigned i = 0; i < change->dependents->len; i++) {
            struct change *dependent =
                change_get(fs, g_array_index(change->dependents, uint64_t, i));

            if (dependent && builds_on(dependent, change))
                g_hash_table_add(doomed, dependent);
        }
    }
    return ids;
}

/* The tree has shown a discarded change's outcome, so what it touched is looked up afresh. */
static void forget(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || !node->parent || node_has_changes_within(node))
        return;
    while (!node->file && node->next_name)
        forget(fs, node->next_name);
    kernel_invalidate_name(fs, node, true);
    kernel_invalidate(fs, node->parent, INVALIDATE_DATA);
    node_drop_data(fs, node);
    node_remove(fs, node);
}

/* Changes that stay name the path that the node had before a discarded rename. */
static void move_back(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    if (!node_is_live(node) || !node_is_live(parent) || node_is_within(parent, node) ||
        !node_has_changes_within(node))
        return;

    struct node *occupant = node_find(parent, name);
    if (occupant != node)
        forget(fs, occupant);
    change_relocate(fs, node, parent, name);
    node_save(fs, node);
}

static int discard(struct fs *fs, struct change *change)
{
    g_autoptr(Node) node = node_ref(change->node);
    g_autoptr(Node) victim = node_ref(change->victim);
    g_autofree char *path = g_strdup(change->record.path);
    bool moved = change->record.kind == CHANGE_RENAME && !node->hidden;
    g_autoptr(Node) origin = moved ? node_ref(replay_parent(fs, path)) : NULL;

    bool was_xattr = change->record.kind == CHANGE_XATTR;
    bool was_link = change->record.kind == CHANGE_LINK;
    g_autoptr(Node) link = was_link ? node_ref(node_load_path(fs, change->record.to)) : NULL;

    change->overruled = true;
    int error =
        was_xattr && first_change(node)->data == change ? change_hand_over(change, false) : 0;
    if (error || (error = change_finish(change)))
        return error;
    if (was_xattr) {
        node_set_xattrs(node, NULL);
        node_save(fs, node);
        return 0;
    }
    if (node_is_live(link) && link->file == node) {
        kernel_invalidate_name(fs, link, true);
        kernel_invalidate(fs, link->parent, INVALIDATE_DATA);
        node_remove(fs, link);
    }
    kernel_invalidate(fs, node, INVALIDATE_DATA);
    forget(fs, victim);
    move_back(fs, node, origin, path_name(path));
    forget(fs, node);
    return 0;
}

int fs_discard(struct fs *fs, struct fs_job *job, const char *path)
{
    OWN_CALL(call);
    int error = 0;

    LOCKED(fs);
    /* Nothing starts, and what is running ends, so that the choice stays right. */
    changes_hold(fs);
    while (fs->changes->running && !error)
        error = job_sleep_on(fs, job, fs->changes);
    if (!error && !(error = recording_begin(fs, &call))) {
        /* Where case counts, a change to another spelling builds on nothing that is given up. */
        order_rebuild(fs, profile_has(&fs->profile, TRAIT_CASE_SENSITIVE));

        g_autoptr(GArray) ids = choose_discarded(fs, path);

        job->progress = (struct fs_progress){.total_files = ids->len, .counted = true};
        for (unsigned i = ids->len; i && !error; i--) {
            error = discard(fs, change_get(fs, g_array_index(ids, uint64_t, i - 1)));
            job->progress.files += !error;
        }
        order_rebuild(fs, false);
        recording_end(fs);
    }
    changes_release(fs);
    kernel_await_invalidations(fs);
    if (!error)
        error = core_sync_journal(fs);
    job_report(fs, job);
    return admin_error(error);
}
