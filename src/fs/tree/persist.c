/*
 * Moves nodes between memory and the index. The index describes the server alone: a node that is
 * still to be created or moved there is saved once that is done. Memory overrides the index, and a
 * node stays in memory until the index has caught up with it.
 */
#include "private.h"

void node_save(struct fs *fs, struct node *node)
{
    ASSERT_LOCKED();
    if (!node_is_live(node) || node->misplaced || node->hidden)
        return;

    struct cache_entry entry = {
        .ino = node->ino,
        .parent = node->parent ? node->parent->ino : 0,
        .name = node->name,
        .attr = node->attr,
        .content = node->content,
        .marks = node->marks,
        .children = node->directory ? node->directory->size_hint : 0,
        .used_at = node->directory ? node->directory->used_at : 0,
        .link = node->link,
    };
    node->ticket = cache_save_entry(fs->cache, &entry);
}

void node_save_move(struct fs *fs, struct node *node, struct node *former_parent)
{
    struct directory *directory = former_parent->directory;

    node_save(fs, node);
    directory->removal_ticket = MAX(directory->removal_ticket, node->ticket);
}

void directory_save(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;

    if (!node_is_live(node) || !directory->complete || directory->unborn)
        return;
    cache_begin_listing(fs->cache, node->ino);
    FOR_EACH_CHILD(child, directory->children)
        node_save(fs, child);
    node->ticket = cache_end_listing(fs->cache, node->ino);
    directory->saved = true;
}

static struct node *adopt(struct fs *fs, struct node *parent, const struct cache_entry *entry)
{
    struct node *node = node_add(fs, parent, entry->name, entry->ino, &entry->attr);

    node->marks = entry->marks;
    if (node->directory) {
        node->directory->size_hint = entry->children;
        node->directory->used_at = entry->used_at;
    } else {
        node->content = entry->content;
        node->link = fs->config->mfsymlinks || entry->attr.flags & ATTR_SYMLINK
                         ? g_strdup(entry->link)
                         : NULL;
    }
    return node;
}

bool tree_load_root(struct fs *fs)
{
    fs->tree->cache_generation = cache_generation(fs->cache);
    fs_unlock(fs);
    g_autoptr(GArray) entries = cache_load_name(fs->cache, 0, "");
    fs_lock(fs);

    for (unsigned i = 0; i < entries->len && !fs->tree->root; i++) {
        const struct cache_entry *entry = &g_array_index(entries, struct cache_entry, i);

        if (entry->ino == ROOT_INO && attr_is_directory(&entry->attr))
            fs->tree->root = adopt(fs, NULL, entry);
    }

    bool known = fs->tree->root;
    if (!known)
        fs->tree->root = node_add(fs, NULL, "", ROOT_INO,
                                  &(struct attr){.mtime = clock_date(), .flags = ATTR_DIRECTORY});
    fs->tree->root->lookups = 1;
    return known;
}

static bool memory_overrides(struct fs *fs, struct node *parent, const struct cache_entry *entry)
{
    if (node_get(fs, entry->ino))
        return true;
    for (struct node *node = node_first_alike(parent, entry->name); node; node = node->next_alike) {
        if (g_str_equal(node->name, entry->name) && (node->ino || node->pending))
            return true;
    }
    return false;
}

/* Loads one name, or all if it is NULL. False if a removal may have overtaken what was read. */
static bool try_load(struct fs *fs, struct node *node, const char *name, bool *complete)
{
    ticket_t removal = node->directory->removal_ticket;
    g_autoptr(GArray) entries = NULL;

    fs_unlock(fs);
    if (cache_is_done(fs->cache, removal) || cache_wait(fs->cache, removal) == 0) {
        entries = name ? cache_load_name(fs->cache, node->ino, name)
                       : cache_load_directory(fs->cache, node->ino, complete);
    }
    fs_lock(fs);
    if (node->directory->removal_ticket != removal)
        return false;
    for (unsigned i = 0; entries && i < entries->len && !node->gone; i++) {
        const struct cache_entry *entry = &g_array_index(entries, struct cache_entry, i);

        if (!memory_overrides(fs, node, entry))
            adopt(fs, node, entry);
    }
    return true;
}

void directory_load(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;
    bool complete = false;

    directory_touch(fs, node);
    if (directory->loaded)
        return;

    g_autoptr(Node) held = node_ref(node);
    OWN_CALL(call);
    while (directory->loading) {
        if (sleep_on(fs, &call, held->directory))
            return;
    }
    if (directory->loaded)
        return;
    directory->loading = true;
    while (!try_load(fs, node, NULL, &complete))
        complete = false;
    directory->loading = false;
    directory->loaded = true;
    directory->complete = complete;
    directory->saved = complete;
    wake(fs, directory);
}

void directory_load_name(struct fs *fs, struct node *node, const char *name)
{
    if (node->directory->loaded || node->directory->size_hint <= SMALL_DIRECTORY_MAX) {
        directory_load(fs, node);
        return;
    }

    g_autoptr(Node) held = node_ref(node);
    directory_touch(fs, node);
    while (!node_find(node, name) && !try_load(fs, held, name, NULL))
        continue;
}

struct node *node_load_path(struct fs *fs, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    struct node *node = fs->tree->root;

    for (char **name = names; *name && node; name++) {
        if (!node->directory)
            return NULL;
        directory_load_name(fs, node, *name);
        node = node_find_likely(fs, node, *name);
    }
    return node;
}

void tree_resave(struct fs *fs)
{
    uint64_t generation = cache_generation(fs->cache);

    if (generation == fs->tree->cache_generation)
        return;
    fs->tree->cache_generation = generation;
    node_save(fs, fs->tree->root);
    for (GList *link = fs->tree->directories.head; link; link = link->next) {
        struct node *node = link->data;

        FOR_EACH_CHILD(child, node->directory->children) {
            child->marks &= ~MARK_PINNED;
            if (!node->directory->complete)
                node_save(fs, child);
        }
        directory_save(fs, node);
    }
}
