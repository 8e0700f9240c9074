/*
 * Moves nodes between memory and the index. The index describes the server alone: a node that is
 * still to be created or moved there is saved once that is done. Memory overrides the index, and a
 * node stays in memory until the index has caught up with it.
 */
#include "private.h"

static void save_name(struct fs *fs, struct node *name, bool speaks_for_links)
{
    struct node *file = node_file(name);
    g_autoptr(GBytes) holes =
        file->holes
            ? g_bytes_new_static(file->holes->data, file->holes->len * sizeof(struct byte_range))
            : NULL;
    g_autoptr(GBytes) xattrs = file->xattrs ? g_variant_get_data_as_bytes(file->xattrs) : NULL;
    uint32_t marks =
        file->marks & MARK_FRESH ? (file->marks & ~MARK_FRESH) | MARK_RACY : file->marks;
    struct cache_entry entry = {
        .ino = name->position,
        .parent = name->parent ? name->parent->ino : 0,
        .name = name->name,
        .attr = file->attr,
        .content = file->content,
        .file = file->marks & MARK_LINKED ? file->ino : 0,
        .speaks_for_links = speaks_for_links,
        .marks = (marks & ~MARKS_OF_NAME) | (name->marks & MARKS_OF_NAME),
        .children = file->directory ? file->directory->size_hint : 0,
        .used_at = file->directory ? file->directory->used_at : 0,
        .link = file->link,
        .holes = holes,
        .xattrs = xattrs,
    };

    name->ticket = file->ticket = cache_save_entry(fs->cache, &entry);
}

void node_save(struct fs *fs, struct node *node)
{
    struct node *name = node;

    ASSERT_LOCKED();
    if (!node_is_live(node) || node->hidden)
        return;
    while (!node->file && name && name->placed_by)
        name = name->next_name;
    if (name && !name->placed_by)
        save_name(fs, name, !node->file);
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

static GArray *holes_from_bytes(GBytes *bytes)
{
    size_t length = 0;
    const struct byte_range *saved = bytes ? g_bytes_get_data(bytes, &length) : NULL;
    GArray *holes = NULL;

    for (size_t i = 0; i < length / sizeof(*saved); i++)
        ranges_add(&holes, saved[i].start, saved[i].end);
    return holes;
}

/* The file of this hard link is in memory. If the name cannot join it, it starts afresh. */
static struct node *adopt_link(struct fs *fs, struct node *parent, const struct cache_entry *entry,
                               struct node *file)
{
    struct node *node =
        node_add(fs, parent, entry->name, cache_new_number(fs->cache), entry->ino, &entry->attr);

    node->marks = (entry->marks & MARKS_OF_NAME) | MARK_LINKED;
    node->is_hearsay = true;
    if (node_is_live(file) && !file->hidden && attr_same_file(&file->attr, &entry->attr))
        node_join(fs, node_file(file), node);
    return node;
}

static struct node *adopt(struct fs *fs, struct node *parent, const struct cache_entry *entry)
{
    if (entry->file && node_get(fs, entry->file))
        return adopt_link(fs, parent, entry, node_get(fs, entry->file));

    struct node *node = node_add(fs, parent, entry->name, entry->file ? entry->file : entry->ino,
                                 entry->ino, &entry->attr);

    node->marks = entry->marks;
    node->is_hearsay = entry->file;
    if (entry->xattrs)
        node->xattrs = xattrs_from_bytes(g_bytes_get_data(entry->xattrs, NULL),
                                         g_bytes_get_size(entry->xattrs));
    if (node->directory) {
        node->directory->size_hint = entry->children;
        node->directory->used_at = entry->used_at;
    } else {
        node->content = entry->content;
        node->holes = holes_from_bytes(entry->holes);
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
        fs->tree->root = node_add(fs, NULL, "", ROOT_INO, ROOT_INO,
                                  &(struct attr){.mtime = clock_date(), .flags = ATTR_DIRECTORY});
    fs->tree->root->lookups = 1;
    return known;
}

static bool memory_overrides(struct fs *fs, struct node *parent, const struct cache_entry *entry)
{
    const struct node *known = node_get(fs, entry->file ? entry->file : entry->ino);

    if (known && !entry->file)
        return true;
    for (known = known ? node_file(known) : NULL; known; known = known->next_name) {
        if (known->position == entry->ino)
            return true;
    }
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

void directory_touch(struct fs *fs, struct node *node)
{
    node->directory->touched_at = clock_now();
    g_queue_unlink(&fs->tree->directories, &node->directory->link);
    g_queue_push_tail_link(&fs->tree->directories, &node->directory->link);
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
