/*
 * Rebuilds the view that the last mount had. The index may be older or newer than the journal, or
 * gone, so whatever a change needs and the tree lacks is made up from the change itself.
 */
#include "private.h"
#include "tree/symlink_format.h"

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
    if (node && !node->directory != !attr_is_directory(attr)) {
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

static struct node *subject_at(struct fs *fs, const char *path,
                               const struct change_subject *subject)
{
    if (attr_is_directory(&subject->base) || !*path) {
        struct node *directory = directory_at(fs, path);

        if (!directory->pending && subject->diverted_at)
            node_set_diverted(directory, subject->diverted_at);
        return directory;
    }

    struct node *node = find_or_add(fs, replay_parent(fs, path), path_name(path), &subject->base);
    if (node->file) {
        struct node *name = node;

        node = name->file;
        node_trade_places(fs, node, name);
    }
    /* Only the first of a node's changes knows its version; the others are told later. */
    if (node->pending)
        return node;
    version_adopt(fs, node, &subject->base);
    node_set_diverted(node, subject->diverted_at);
    return node;
}

/* Makes `path` the first further name of the file, as it was when the change was made. */
static void join_sibling(struct fs *fs, struct node *file, const char *path)
{
    if (!path || !node_is_live(file) || file->directory)
        return;

    struct node *name = find_or_add(fs, replay_parent(fs, path), path_name(path), &file->attr);
    struct node *other = node_file(name);
    if (name->gone || name == file || (other != file && (other->pending || other->lookups)))
        return;
    if (other != file) {
        node_set_links(file, MAX(file->attr.links, other->attr.links));
        node_join(fs, file, other);
    }
    node_prefer_name(name);
}

static void describe(struct fs *fs, const struct change_record *record,
                     const struct change_progress *progress, struct mutation *mutation)
{
    bool creates = record->kind == CHANGE_MKDIR || record->flags & CHANGE_CREATES;
    const char *new_path = creates ? record->path : record->to;

    if (!creates)
        mutation->node = node_ref(subject_at(fs, record->path, &progress->subject));
    if (new_path) {
        mutation->parent = node_ref(replay_parent(fs, new_path));
        mutation->name = g_strdup(path_name(new_path));
    }
    if (record->to && record->flags & CHANGE_REPLACES)
        mutation->victim = node_ref(subject_at(fs, record->to, &progress->victim));
    if (record->keep)
        mutation->keep_name = g_strdup(path_name(record->keep));
    join_sibling(fs, mutation->node, record->sibling);
    join_sibling(fs, mutation->victim, record->victim_sibling);
    mutation->xattr = g_strdup(record->xattr);
    if (record->value) {
        size_t length;
        void *value = g_base64_decode(record->value, &length);

        mutation->value = g_bytes_new_take(value, length);
    }
}

/* The index has counted the links of pending changes already. */
static struct node *apply(struct fs *fs, struct mutation *mutation)
{
    struct node *const nodes[] = {mutation->node, mutation->victim};
    const uint32_t links[] = {nodes[0] ? nodes[0]->attr.links : 0,
                              nodes[1] ? nodes[1]->attr.links : 0};
    struct node *absence = mutation_apply(fs, mutation);

    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) {
        if (nodes[i])
            node_set_links(nodes[i], links[i]);
    }
    return absence;
}

static void replay_change(void *context, uint64_t id, const struct change_record *record,
                          const struct change_progress *progress)
{
    struct fs *fs = context;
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
        absence = apply(fs, &mutation);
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
    struct change *change = change_get(context, id);

    if (change && change->batch)
        change_apply_edit(change, edit);
}

static void restore_link(struct change *change)
{
    uint8_t bytes[SYMLINK_FILE_BYTES] = {0};

    if (!extents_read(change->batch, change->node, 0, sizeof(bytes), bytes))
        node_set_link(change->node, symlink_parse(bytes, sizeof(bytes)));
}

GPtrArray *replay_journal(struct fs *fs)
{
    const struct journal_visitor visitor = {replay_change, replay_edit, fs};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *unlinked = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    /* No upload starts before the whole order is known. */
    fs->changes->held++;
    journal_replay(fs->journal, &visitor);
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
    fs->changes->held--;
    if (fs->changes->all.length)
        log_info("%u changes from an earlier mount are still to be uploaded",
                 fs->changes->all.length);
    changes_consider_all(fs);
    return unlinked;
}
