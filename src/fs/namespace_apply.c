/* What a mutation does to the tree in memory. The kernel makes the same change to its own. */
#include "namespace.h"
#include "notice.h"
#include "pin.h"
#include "verify.h"

bool mutation_is_possible(const struct mutation *mutation)
{
    if ((mutation->node && mutation->node->gone) || (mutation->victim && mutation->victim->gone))
        return false;
    if (!mutation->parent)
        return true;
    return !mutation->parent->gone &&
           !(mutation->node && node_is_within(mutation->parent, mutation->node));
}

void nodes_add_pending(struct node *const *nodes, size_t count, int amount)
{
    for (size_t i = 0; i < count; i++) {
        if (nodes[i])
            nodes[i]->pending += amount;
    }
}

static void mark_altered(struct node *node)
{
    node->altered_at = clock_now();
    if (!node->ino)
        node->verified_at = node->altered_at;
}

static void touch_directory(struct fs *fs, struct node *node, int64_t time)
{
    node->attr.mtime = time;
    directory_touch(fs, node);
}

static struct node *leave_absence(struct fs *fs, struct node *node, int64_t time)
{
    struct node *absence = node_absence(fs, node->parent, node->name);

    mark_altered(absence);
    /* The kernel turns the entry into a negative one, which keeps its lifetime. */
    absence->promised_until = MAX(absence->promised_until, node->promised_until);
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
            node->promised_until = 0;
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
        mutation->creation.ino
            ? node_add(fs, mutation->parent, mutation->name, mutation->creation.ino, &attr)
            : node_add_new(fs, mutation->parent, mutation->name, &attr);
    mark_altered(node);
    node->verified_at = node->altered_at;
    if (node->directory) {
        node->directory->complete = true;
        node->directory->listed_at = node->altered_at;
        node->directory->size_hint = 1;
    }
    mutation->node = node_ref(node);
}

static void move(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    if (aside_is_unlinked(name) && !node->hidden) {
        node->hidden = true;
        node->parent->directory->removal_ticket = store_remove_entry(fs->store, node->ino);
    }
    node_move(node, parent, name);
    node->marks &= ~MARK_NAME_GUESS;
    mark_altered(node);
}

static struct node *rename_node(struct fs *fs, struct mutation *mutation)
{
    struct node *victim = mutation->victim;
    struct node *absence = leave_absence(fs, mutation->node, mutation->time);

    /* The kernel knows the target by the program's spelling, and perhaps by the true one. */
    if (victim && !g_str_equal(victim->name, mutation->name))
        notice_name(fs, victim, true);
    if (victim && mutation->keep_name)
        move(fs, victim, mutation->parent, mutation->keep_name);
    else if (victim)
        node_remove(fs, victim);
    take_name(fs, mutation);
    move(fs, mutation->node, mutation->parent, mutation->name);
    pins_note_change(fs, mutation->parent, mutation->name);
    return absence;
}

/* A program that used another spelling leaves the kernel's entry for the true one behind. */
static void expire_true_name(struct fs *fs, struct node *node)
{
    if (node->aliased)
        notice_name(fs, node, false);
    node->aliased = false;
}

struct node *mutation_apply(struct fs *fs, struct mutation *mutation)
{
    struct node *absence = NULL;

    switch (mutation->kind) {
    case CHANGE_FILE:
    case CHANGE_MKDIR:
        if (!mutation->node)
            create(fs, mutation);
        break;
    case CHANGE_DIRTIME:
        mutation->node->attr.mtime = mutation->time;
        mark_altered(mutation->node);
        break;
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        expire_true_name(fs, mutation->node);
        absence = leave_absence(fs, mutation->node, mutation->time);
        node_remove(fs, mutation->node);
        break;
    case CHANGE_RENAME:
        expire_true_name(fs, mutation->node);
        absence = rename_node(fs, mutation);
        break;
    case CHANGE_INTENT:
        break;
    }
    return absence;
}
