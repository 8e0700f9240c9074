/* Nodes and their names. */
#include <string.h>

#include "private.h"

static struct directory *directory_new(struct fs *fs, struct node *node)
{
    struct directory *directory = g_new0(struct directory, 1);

    directory->names = g_hash_table_new(g_int64_hash, g_int64_equal);
    directory->children = g_tree_new_with_data(compare_numbers, NULL);
    directory->subdirectories = g_tree_new_with_data(compare_numbers, NULL);
    directory->link.data = node;
    directory->folds_case = fs->config->nocase;
    directory->touched_at = clock_now();
    g_queue_push_tail_link(&fs->tree->directories, &directory->link);
    return directory;
}

static void directory_free(struct fs *fs, struct directory *directory)
{
    g_queue_unlink(&fs->tree->directories, &directory->link);
    g_hash_table_unref(directory->names);
    g_tree_unref(directory->children);
    g_tree_unref(directory->subdirectories);
    g_free(directory);
}

void node_enter_parent(struct node *node, struct node *parent, const char *name)
{
    struct directory *directory = parent->directory;
    char *old_name = node->name;

    node->parent = parent;
    node->name = g_strdup(name);
    node->key = name_key(name);
    node->next_alike = g_hash_table_lookup(directory->names, &node->key);
    g_hash_table_replace(directory->names, &node->key, node);
    if (node->ino)
        g_tree_insert(directory->children, &node->position, node);
    if (node->directory)
        g_tree_insert(directory->subdirectories, &node->position, node);
    g_free(old_name);
}

void node_leave_parent(struct node *node)
{
    struct directory *directory = node->parent->directory;
    struct node *first = g_hash_table_lookup(directory->names, &node->key);
    struct node **place = &first;

    while (*place != node)
        place = &(*place)->next_alike;
    *place = node->next_alike;
    if (first)
        g_hash_table_replace(directory->names, &first->key, first);
    else
        g_hash_table_remove(directory->names, &node->key);
    if (node->ino)
        g_tree_remove(directory->children, &node->position);
    if (node->directory)
        g_tree_remove(directory->subdirectories, &node->position);
    node->parent = NULL;
    node->next_alike = NULL;
}

struct node *node_get(struct fs *fs, uint64_t ino)
{
    ASSERT_LOCKED();
    return g_hash_table_lookup(fs->tree->nodes, &ino);
}

struct node *node_add(struct fs *fs, struct node *parent, const char *name, uint64_t ino,
                      uint64_t position, const struct attr *attr)
{
    struct node *node = g_new0(struct node, 1);

    node->ino = ino;
    node->position = position;
    node->attr = *attr;
    if (attr_is_directory(attr))
        node->directory = directory_new(fs, node);
    g_hash_table_insert(fs->tree->nodes, &node->ino, node);
    if (parent)
        node_enter_parent(node, parent, name);
    else
        node->name = g_strdup(name);
    return node;
}

struct node *node_add_new(struct fs *fs, struct node *parent, const char *name, uint64_t ino,
                          const struct attr *attr)
{
    uint64_t number = ino ? ino : cache_new_number(fs->cache);
    struct node *node = node_add(fs, parent, name, number, number, attr);

    if (node->directory)
        node->directory->loaded = true;
    return node;
}

struct node *node_first_alike(const struct node *parent, const char *name)
{
    uint64_t key = name_key(name);

    return g_hash_table_lookup(parent->directory->names, &key);
}

struct node *node_absence(struct fs *fs, struct node *parent, const char *name)
{
    struct node *node;

    for (node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (!node->ino && g_str_equal(node->name, name))
            return node;
    }
    node = g_new0(struct node, 1);
    node_enter_parent(node, parent, name);
    g_queue_push_tail(&fs->tree->loose, node);
    return node;
}

struct node *node_find_alike(const struct node *parent, const char *name)
{
    struct node *alias = NULL;

    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (!node->ino)
            continue;
        if (g_str_equal(node->name, name))
            return node;
        if (name_equal_folded(node->name, name) && (!alias || node->ino < alias->ino))
            alias = node;
    }
    return alias;
}

struct node *node_find(const struct node *parent, const char *name)
{
    struct node *node = node_find_alike(parent, name);

    return node && (parent->directory->folds_case || g_str_equal(node->name, name)) ? node : NULL;
}

bool node_likely_has_name(const struct fs *fs, const struct node *node, const char *name)
{
    if (node->parent->directory->folds_case || !profile_has(&fs->profile, TRAIT_CASE_SENSITIVE))
        return name_equal_folded(node->name, name);
    return g_str_equal(node->name, name);
}

struct node *node_find_likely(const struct fs *fs, const struct node *parent, const char *name)
{
    struct node *node = node_find_alike(parent, name);

    return node && node_likely_has_name(fs, node, name) ? node : NULL;
}

struct node *node_after(GTree *tree, uint64_t position)
{
    GTreeNode *found = g_tree_upper_bound(tree, &position);

    return found ? g_tree_node_value(found) : NULL;
}

void node_move(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    node->is_hearsay = false;
    node_leave_parent(node);
    node_enter_parent(node, parent, name);
    node_rewrite_record(fs, node);
}

void node_follow_move(struct fs *fs, struct node *node, struct node *parent, const char *name)
{
    struct node *former_parent = node->parent;

    node_move(fs, node, parent, name);
    node->moved_at = MAX(node->moved_at, clock_now());
    node_save_move(fs, node, former_parent);
}

struct node *node_renumber(struct fs *fs, struct node *node, const struct attr *attr)
{
    struct node *parent = node->parent;
    uint64_t old_ino = node->ino;
    uint64_t old_position = node->position;

    /* Names in the index that keep the old number must not keep data that goes on changing. */
    if (node->marks & MARK_LINKED)
        node_drop_content(fs, node);

    node_leave_parent(node);
    g_hash_table_remove(fs->tree->nodes, &node->ino);
    node->ino = node->position = cache_new_number(fs->cache);
    g_hash_table_insert(fs->tree->nodes, &node->ino, node);
    node_enter_parent(node, parent, node->name);
    parent->directory->removal_ticket = cache_remove_entry(fs->cache, old_position);
    FOR_EACH_NAME(name, node)
        node_save(fs, name);

    struct node *former = node_add(fs, NULL, node->name, old_ino, old_position, attr);
    former->gone = true;
    former->lookups = node->lookups;
    node_ensure_record(fs, former);
    g_queue_push_tail(&fs->tree->loose, former);
    node->lookups = 0;
    node_rewrite_record(fs, node);
    return former;
}

/* A name that only the index has may still need the data. */
static void drop_last_content(struct fs *fs, struct node *node)
{
    if (node->content && node->marks & MARK_LINKED && !node->hidden) {
        cache_drop_unless_linked(fs->cache, node->content, node->ino);
        node->content = 0;
    }
    node_drop_content(fs, node);
}

static void make_gone(struct fs *fs, struct node *node)
{
    struct node *file = node->file;

    if (file) {
        node_leave_file(node);
        file->attr.links -= file->attr.links > 1;
    }
    node_split_names(fs, node);
    if (node->directory) {
        g_autoptr(GList) chains = g_hash_table_get_values(node->directory->names);

        for (GList *chain = chains; chain; chain = chain->next) {
            for (struct node *child = chain->data, *next; child; child = next) {
                next = child->next_alike;
                make_gone(fs, child);
            }
        }
    }
    node_leave_parent(node);
    node->gone = true;
    if (!node->ino)
        return;
    g_queue_push_tail(&fs->tree->loose, node);
    /* Whoever has it open may still read the old bytes, and a pending change may compare them. */
    if (node->content && !node->opens && !node->pending &&
        !(fs->kernel.hides_opens && node->lookups))
        drop_last_content(fs, node);
    node_update_record(node);
    wake(fs, node);
}

void node_remove(struct fs *fs, struct node *node)
{
    node->parent->directory->removal_ticket = cache_remove_entry(fs->cache, node->position);
    make_gone(fs, node);
}

void node_hide(struct fs *fs, struct node *node)
{
    node->hidden = true;
    node_update_record(node);
    node->parent->directory->removal_ticket = cache_remove_entry(fs->cache, node->position);
}

void node_free(struct fs *fs, struct node *node)
{
    fs->events->node_freed(fs, node);
    if (node->gone && node->content)
        cache_drop_unless_linked(
            fs->cache, node->content,
            node->marks & MARK_LINKED && !node->hidden && !node->data_ticket ? node->ino : 0);
    if (node->file)
        node_leave_file(node);
    node_set_holes(node, NULL);
    node_set_xattrs(node, NULL);
    ledger_remove(fs->ledger, node->record);
    if (node->parent)
        node_leave_parent(node);
    if (node->ino)
        g_hash_table_remove(fs->tree->nodes, &node->ino);
    if (node->directory)
        directory_free(fs, node->directory);
    g_free(node->link);
    g_free(node->name);
    g_free(node);
}

bool node_is_within(const struct node *node, const struct node *ancestor)
{
    while (node && node != ancestor)
        node = node->parent;
    return node;
}

bool directory_is_loop(const struct node *node)
{
    for (const struct node *above = node->parent; above; above = above->parent) {
        if (node->attr.id && attr_same_version(&above->attr, &node->attr))
            return true;
    }
    return false;
}

char *node_path(const struct node *node)
{
    size_t length = 0;

    for (const struct node *part = node; part->parent; part = part->parent)
        length += strlen(part->name) + 1;

    char *path = g_malloc0(MAX(length, 1));
    for (const struct node *part = node; part->parent; part = part->parent) {
        size_t name_length = strlen(part->name);

        length -= name_length + 1;
        memcpy(path + length, part->name, name_length);
        if (length)
            path[length - 1] = '/';
    }
    return path;
}

char *node_child_path(const struct node *parent, const char *name)
{
    g_autofree char *directory = node_path(parent);

    return path_join(directory, name);
}
