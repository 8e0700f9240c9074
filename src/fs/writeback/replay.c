/*
 * Rebuilds the view that the last mount had. The index may be older or newer than the journal, or
 * gone, so whatever a change needs and the tree lacks is made up from the change itself.
 */
#include "private.h"
#include "tree/symlink_format.h"

struct replay {
    struct fs *fs;
    uint64_t last_shown;
    GArray *withdrawn; /* ids */
};

static struct node *find_or_add(struct fs *fs, struct node *parent, const char *name,
                                const struct attr *attr)
{
    directory_load_name(fs, parent, name);
    if (parent->gone)
        return parent;

    /* The target of a rename is recorded in the program's spelling. */
    struct node *node = node_find_alike(parent, name);
    if (node && !(attr->id && attr->id == node->attr.id))
        node = node_find(parent, name);
    /* A hard link in the index may be a name that has gone to another file since. */
    if (node && (!node->directory != !attr_is_directory(attr) ||
                 (node->is_hearsay && node_file(node)->attr.id != attr->id))) {
        node_remove(fs, node);
        node = NULL;
    }
    if (!node) {
        node = node_add_new(fs, parent, name, 0, attr);
        if (silly_is_unlinked(name))
            node_hide(fs, node);
        node_save(fs, node);
    }
    return node;
}

static struct node *directory_at(struct fs *fs, const char *path)
{
    const struct attr attr = {.mtime = clock_date(), .flags = ATTR_DIRECTORY};
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    struct node *node = tree_root(fs);

    for (char **name = names; *name; name++)
        node = find_or_add(fs, node, *name, &attr);
    return node;
}

struct node *replay_parent(struct fs *fs, const char *path)
{
    g_autofree char *parent_path = path_parent(path);
    struct node *parent = directory_at(fs, parent_path);

    directory_load_name(fs, parent, path_name(path));
    return parent;
}

/* Makes two names one file again. That with the earlier changes keeps its state. */
static void join(struct fs *fs, struct node *one, struct node *other)
{
    if (one == other || one->gone || other->gone || (one->pending && other->pending))
        return;
    struct node *file = other->pending ? other : one;
    struct node *name = other->pending ? one : other;

    /* Names that are still to be loaded find their file by the number that the index has. */
    if (name->is_hearsay)
        node_swap_numbers(fs, file, name);
    if (!file->xattrs && name->xattrs && name->is_hearsay)
        node_set_xattrs(file, g_variant_ref(name->xattrs));
    node_join(fs, file, name);
    FOR_EACH_NAME(each, file)
        node_save(fs, each);
}

static struct node *subject_at(struct fs *fs, const char *path, const char *sibling,
                               const struct change_subject *subject)
{
    if (attr_is_directory(&subject->base) || !*path) {
        struct node *directory = directory_at(fs, path);

        if (!directory->pending)
            xattrs_doubt(directory);
        if (!directory->pending && subject->diverted_at)
            node_set_diverted(directory, subject->diverted_at);
        return directory;
    }

    struct node *node = find_or_add(fs, replay_parent(fs, path), path_name(path), &subject->base);
    struct node *heir =
        sibling ? find_or_add(fs, replay_parent(fs, sibling), path_name(sibling), &subject->base)
                : NULL;
    if (heir)
        join(fs, node_file(node), node_file(heir));
    if (node->file) {
        struct node *name = node;

        node = name->file;
        node_trade_places(fs, node, name);
        heir = heir == node ? name : heir;
    }
    node_vouch_for_name(node);
    if (heir && heir->file == node) {
        node_vouch_for_name(heir);
        node_prefer_name(heir);
    }
    /* Only the first of a node's changes knows its version; the others are told later. */
    if (node->pending)
        return node;
    version_adopt(fs, node, &subject->base);
    xattrs_doubt(node);
    node_set_diverted(node, subject->diverted_at);
    return node;
}

static void describe(struct fs *fs, const struct change_record *record,
                     const struct change_progress *progress, struct mutation *mutation)
{
    bool creates = record->kind == CHANGE_MKDIR || record->flags & CHANGE_CREATES;
    const char *new_path = creates ? record->path : record->to;

    if (!creates)
        mutation->node =
            node_ref(subject_at(fs, record->path, record->sibling, &progress->subject));
    if (new_path) {
        mutation->parent = node_ref(replay_parent(fs, new_path));
        mutation->name = g_strdup(path_name(new_path));
    }
    if (record->to && record->flags & CHANGE_REPLACES)
        mutation->victim =
            node_ref(subject_at(fs, record->to, record->victim_sibling, &progress->victim));
    if (record->keep)
        mutation->keep_name = g_strdup(path_name(record->keep));

    mutation->xattr = g_strdup(record->xattr);
    mutation->value = record_value(record);
}

/* The index may or may not have counted a pending link, so only the names that are seen count. */
static void forget_links(struct fs *fs, struct node *node)
{
    if (!node || node->directory)
        return;
    node_set_links(node, 0);
    hard_links_note_id(fs, node);
}

static void replay_change(void *context, uint64_t id, const struct change_record *record,
                          const struct change_progress *progress)
{
    struct replay *replay = context;
    struct fs *fs = replay->fs;

    /* The daemon died before it showed or answered this, so its request comes again, or fails. */
    if (id > replay->last_shown && record->kind != CHANGE_INTENT &&
        progress->state == CHANGE_WAITING) {
        g_array_append_val(replay->withdrawn, id);
        return;
    }

    g_auto(Mutation)
        mutation = {record->kind, record->flags, .time = record->time, .atime = record->atime};
    struct node *absence = NULL;

    if (record->silly)
        silly_inherit(fs, path_name(record->silly));
    stand_in_set_hidden(fs, progress->subject.diverted_at, true);
    stand_in_set_hidden(fs, progress->victim.diverted_at, true);
    if (progress->victim.diverted_at > 0)
        conflict_reserve(fs, record->to ? record->to : record->path, progress->victim.diverted_at);
    if (record->kind != CHANGE_INTENT) {
        describe(fs, record, progress, &mutation);
        absence = mutation_apply(fs, &mutation);
        forget_links(fs, mutation.node);
        forget_links(fs, mutation.victim);
    }

    struct change *change = change_add(fs, id, record, progress, &mutation, absence);
    if (record->flags & CHANGE_DAMAGED) {
        change->refusal = -EIO;
        change->retry_at = NEVER;
        fs->changes->refused++;
    }
    if (change->node && change->node->directory && change->node->diverted_at &&
        change->node->changes == 1)
        change_note_stand_in(change);
    if (progress->state != CHANGE_STARTED)
        return;
    change->started = true;
    if (record->kind == CHANGE_FILE && !progress->victim.diverted_at)
        version_set_in_flux(change->node, true);
    if (record->kind == CHANGE_RENAME)
        path_lock_exclusive(fs, change->node, change->victim);
}

static void replay_edit(void *context, uint64_t id, const struct change_edit *edit)
{
    struct change *change = change_get(((struct replay *)context)->fs, id);

    if (change && change->batch)
        change_apply_edit(change, edit);
}

static void restore_link(struct change *change)
{
    uint8_t bytes[SYMLINK_FILE_BYTES] = {0};

    if (!extents_read(change->batch, change->node, 0, sizeof(bytes), bytes))
        node_set_link(change->node, symlink_parse(bytes, sizeof(bytes)));
}

GPtrArray *replay_journal(struct fs *fs, uint64_t last_shown)
{
    g_autoptr(GArray) withdrawn = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct replay replay = {fs, last_shown, withdrawn};
    const struct journal_visitor visitor = {replay_change, replay_edit, &replay};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *unlinked = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    /* No upload starts before the whole order is known. */
    changes_hold(fs);
    journal_replay(fs->journal, &visitor);
    for (unsigned i = 0; i < withdrawn->len; i++)
        record_withdraw(fs, g_array_index(withdrawn, uint64_t, i));
    for (GList *link = fs->changes->all.head; link; link = link->next) {
        struct change *change = link->data;
        struct node *const nodes[] = {change->node, change->victim};

        if (change->batch)
            change->batch->frozen = change->has_stage = true;
        if (change->record.flags & CHANGE_SYMLINK && change->batch && fs->config->mfsymlinks)
            restore_link(change);
        for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) {
            if (nodes[i] && nodes[i]->hidden && g_hash_table_add(seen, nodes[i]))
                g_ptr_array_add(unlinked, node_ref(nodes[i]));
        }
    }

    if (fs->changes->all.length)
        log_info("%u changes from an earlier mount are still to be uploaded",
                 fs->changes->all.length);
    changes_release(fs);
    return unlinked;
}
