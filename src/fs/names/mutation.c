/* What a mutation does to the tree in memory. The kernel makes the same change to its own. */
#include "names.h"

void mutation_clear(struct mutation *mutation)
{
    node_unref(mutation->parent);
    node_unref(mutation->node);
    node_unref(mutation->victim);
    g_free(mutation->name);
    g_free(mutation->keep_name);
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

static void touch_directory(struct fs *fs, struct node *node, int64_t time)
{
    version_set_directory_mtime(node, time);
    directory_touch(fs, node);
}

static struct node *leave_absence(struct fs *fs, struct node *node, int64_t time)
{
    struct node *absence = node_absence(fs, node->parent, node->name);

    version_confirm_own_change(absence);
    kernel_note_removal(node, absence);
    touch_directory(fs, node->parent, time);
    return absence;
}

/* Clears the way for a new name. */
static void take_name(struct fs *fs, const struct mutation *mutation)
{
    struct node *stale = node_find(mutation->parent, mutation->name);

    if (stale && stale != mutation->node && g_str_equal(stale->name, mutation->name))
        node_remove(fs, stale);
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

static void move(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    if (silly_is_unlinked(name) && !node->hidden)
        node_hide(fs, node);
    node_move(node, parent, name);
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
        node_remove(fs, victim);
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
        version_set_directory_mtime(mutation->node, mutation->time);
        version_note_own_change(mutation->node);
        break;
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        kernel_expire_true_name(fs, mutation->node);
        absence = leave_absence(fs, mutation->node, mutation->time);
        node_remove(fs, mutation->node);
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
    struct change_record record = {mutation->kind, mutation->flags, .time = mutation->time};
    char *new_path = mutation->parent ? node_child_path(mutation->parent, mutation->name) : NULL;

    record.path = mutation->node ? node_path(mutation->node) : new_path;
    record.to = mutation->node ? new_path : NULL;
    if (mutation->victim) {
        g_autofree char *name = silly_name_new(fs, SILLY_REPLACED, mutation->victim->name);

        record.silly = node_child_path(mutation->parent, name);
    }
    if (mutation->keep_name)
        record.keep = node_child_path(mutation->parent, mutation->keep_name);
    return record;
}

void record_clear(struct change_record *record)
{
    g_free(record->path);
    g_free(record->to);
    g_free(record->silly);
    g_free(record->keep);
}

void record_withdraw(struct fs *fs, uint64_t id)
{
    fs_unlock(fs);
    journal_finish(fs->journal, id);
    journal_release(fs->journal, id);
    fs_lock(fs);
}
