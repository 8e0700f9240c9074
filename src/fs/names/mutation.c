/* What a mutation does to the tree in memory. The kernel makes the same change to its own. */
#include "names.h"

void mutation_clear(struct mutation *mutation)
{
    node_unref(mutation->parent);
    node_unref(mutation->node);
    node_unref(mutation->origin);
    node_unref(mutation->victim);
    g_free(mutation->name);
    g_free(mutation->origin_name);
    g_free(mutation->keep_name);
    g_free(mutation->xattr);
    g_bytes_unref(mutation->value);
    for (size_t i = 0; i < G_N_ELEMENTS(mutation->held); i++) {
        node_release(mutation->held[i]);
        node_unref(mutation->held[i]);
    }
}

bool mutation_is_possible(const struct mutation *mutation)
{
    if ((mutation->node && mutation->node->gone) || (mutation->victim && mutation->victim->gone))
        return false;
    if (!mutation->parent)
        return true;
    return !mutation->parent->gone &&
           !(mutation->node && node_is_within(mutation->parent, mutation->node));
}

int mutation_check_places(const struct mutation *mutation)
{
    const struct node *node = mutation->node;
    const struct node *victim = mutation->victim;

    if (!mutation_is_possible(mutation) ||
        (mutation->origin && (node->parent != mutation->origin ||
                              node_find(node->parent, mutation->origin_name) != node)))
        return -ENOENT;
    /* The kernel then looks at the names again, and repeats the call. */
    if (victim &&
        (victim->parent != mutation->parent || !name_equal_folded(victim->name, mutation->name)))
        return -ESTALE;
    return 0;
}

static void touch_directory(struct fs *fs, struct node *node, int64_t time)
{
    version_touch_directory(node, time);
    directory_touch(fs, node);
}

static struct node *leave_absence(struct fs *fs, struct node *node, int64_t time)
{
    struct node *absence = node_absence(fs, node->parent, node->name);

    version_confirm_own_change(absence);
    kernel_note_removal(fs, node, absence);
    touch_directory(fs, node->parent, time);
    return absence;
}

/* A file with further names goes on under the first of them. */
static void remove_name(struct fs *fs, struct node *node)
{
    struct node *file = node_file(node);
    struct node *heir = node->file ? NULL : node->next_name;

    if (heir)
        node_trade_places(fs, node, heir);
    node_remove(fs, heir ? heir : node);
    if (file->gone)
        return;
    version_note_own_change(file);
    node_save(fs, file);
}

/* Clears the way for a new name. */
static void take_name(struct fs *fs, const struct mutation *mutation)
{
    struct node *stale = node_find(mutation->parent, mutation->name);

    if (stale && stale != mutation->node && g_str_equal(stale->name, mutation->name))
        remove_name(fs, stale);
    for (struct node *node = node_first_alike(mutation->parent, mutation->name); node;
         node = node->next_alike) {
        if (!node->ino && g_str_equal(node->name, mutation->name))
            kernel_note_entry_dropped(node);
    }
    void_absences(fs, mutation->parent, mutation->name);
    touch_directory(fs, mutation->parent, mutation->time);
}

static void create(struct fs *fs, struct mutation *mutation)
{
    struct attr attr = {
        .mtime = mutation->time,
        .flags = mutation->kind == CHANGE_MKDIR ? ATTR_DIRECTORY : 0,
        .born = mutation->time,
        .has_xattrs = KNOWN_FALSE,
    };

    take_name(fs, mutation);

    struct node *node =
        node_add_new(fs, mutation->parent, mutation->name, mutation->creation.ino, &attr);
    version_confirm_own_change(node);
    if (node->directory) {
        directory_set_empty(node);
        listing_assume_current(node);
    }
    mutation->node = node_ref(node);
}

static void add_link(struct fs *fs, struct mutation *mutation)
{
    struct node *file = mutation->node;

    take_name(fs, mutation);

    uint32_t links = node_count_links(file);
    struct node *name = node_add_new(fs, mutation->parent, mutation->name, 0, &file->attr);
    node_join(fs, file, name);
    node_set_links(file, links + 1);
    version_confirm_own_change(name);
    version_note_own_change(file);
    fs->events->name_changed(fs, mutation->parent, mutation->name);
}

static void move(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    if (silly_is_unlinked(name) && !node->hidden)
        node_hide(fs, node);
    node_move(fs, node, parent, name);
    node_unmark(node, MARK_NAME_GUESS | MARK_UNLISTED);
    version_note_own_change(node);
}

static struct node *rename_node(struct fs *fs, struct mutation *mutation)
{
    struct node *victim = mutation->victim;
    struct node *absence = leave_absence(fs, mutation->node, mutation->time);

    /* The kernel knows the target by the program's spelling, and perhaps by the true one. */
    if (victim && !g_str_equal(victim->name, mutation->name))
        kernel_invalidate_name(fs, victim, true);
    if (victim && mutation->keep_name)
        move(fs, victim, mutation->parent, mutation->keep_name);
    else if (victim)
        remove_name(fs, victim);
    take_name(fs, mutation);
    move(fs, mutation->node, mutation->parent, mutation->name);
    fs->events->name_changed(fs, mutation->parent, mutation->name);
    return absence;
}

struct node *mutation_apply(struct fs *fs, struct mutation *mutation)
{
    struct node *absence = NULL;

    INVARIANT(mutation_is_possible(mutation));
    switch (mutation->kind) {
    case CHANGE_FILE:
    case CHANGE_MKDIR:
        if (!mutation->node)
            create(fs, mutation);
        break;
    case CHANGE_DIRTIME:
        version_set_directory_times(mutation->node, mutation->time, mutation->atime);
        version_note_own_change(mutation->node);
        break;
    case CHANGE_XATTR:
        xattrs_take_own(mutation->node, mutation->xattr, mutation->value);
        version_note_own_change(mutation->node);
        break;
    case CHANGE_LINK:
        add_link(fs, mutation);
        break;
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        kernel_expire_true_name(fs, mutation->node);
        absence = leave_absence(fs, mutation->node, mutation->time);
        remove_name(fs, mutation->node);
        break;
    case CHANGE_RENAME:
        kernel_expire_true_name(fs, mutation->node);
        absence = rename_node(fs, mutation);
        break;
    case CHANGE_INTENT:
        break;
    }
    return absence;
}

struct change_record record_of(struct fs *fs, const struct mutation *mutation)
{
    struct change_record record = {mutation->kind, mutation->flags, .time = mutation->time,
                                   .atime = mutation->atime};
    char *new_path = mutation->parent ? node_child_path(mutation->parent, mutation->name) : NULL;

    record.path = mutation->node ? node_path(mutation->node) : new_path;
    record.to = mutation->node ? new_path : NULL;
    if (mutation->victim) {
        g_autofree char *name = silly_name_new(fs, SILLY_REPLACED, mutation->victim->name);

        record.silly = node_child_path(mutation->parent, name);
    }
    if (mutation->keep_name)
        record.keep = node_child_path(mutation->parent, mutation->keep_name);
    if (mutation->node && mutation->node->next_name)
        record.sibling = node_path(mutation->node->next_name);
    if (mutation->victim && mutation->victim->next_name)
        record.victim_sibling = node_path(mutation->victim->next_name);
    if (mutation->kind == CHANGE_UNLINK && node_count_links(mutation->node) > 1)
        record.flags |= CHANGE_KEEPS_FILE;
    record.xattr = g_strdup(mutation->xattr);
    if (mutation->value)
        record.value = g_base64_encode(g_bytes_get_data(mutation->value, NULL),
                                       g_bytes_get_size(mutation->value));
    return record;
}

GBytes *record_value(const struct change_record *record)
{
    size_t length = 0;
    void *value = record->value ? g_base64_decode(record->value, &length) : NULL;

    return value ? g_bytes_new_take(value, length) : NULL;
}

struct change_record record_copy(const struct change_record *record)
{
    struct change_record copy = *record;
    STRINGS_OF(strings, &copy);

    for (size_t i = 0; i < RECORD_STRINGS; i++)
        *strings[i] = g_strdup(*strings[i]);
    return copy;
}

void record_clear(struct change_record *record)
{
    STRINGS_OF(strings, record);

    for (size_t i = 0; i < RECORD_STRINGS; i++)
        g_free(*strings[i]);
}

void record_withdraw(struct fs *fs, uint64_t id)
{
    fs_unlock(fs);
    journal_finish(fs->journal, id);
    journal_release(fs->journal, id);
    fs_lock(fs);
}
