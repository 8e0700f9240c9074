/* Takes the server's answers into the tree. One that something newer has overtaken is void. */
#include <string.h>

#include "private.h"
#include "tree/symlink_format.h"

static bool is_overtaken(const struct node *node, usec_t asked_at)
{
    return node->gone || node_is_ours(node) || asked_at < trust_of(node)->altered_at ||
           asked_at < trust_of(node)->verified_at;
}

void void_absences(struct fs *fs, struct node *parent, const char *name)
{
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (node->ino)
            continue;
        if (kernel_believes(node))
            kernel_invalidate_name(fs, node, false);
        kernel_note_entry_dropped(node);
        trust_of(node)->verified_at = 0;
    }
}

static void vanish(struct fs *fs, struct node *node)
{
    /* Uploads will make the directory again, and until then only it leads to their files. */
    if (node->directory && node_has_changes_within(node)) {
        FOR_EACH_CHILD(child, node->directory->children) {
            if (!child->changes)
                vanish(fs, child);
        }
        /* The answer was about its parent, and may be older than some of those uploads. */
        listing_void(fs, node);
        trust_of(node)->verified_at = clock_now();
        return;
    }
    kernel_invalidate_name(fs, node, true);
    kernel_invalidate(fs, node, INVALIDATE_ATTR);
    kernel_invalidate_listing(fs, node->parent);
    node_remove(fs, node);
}

/* NULL if this mount has removed the name since the server was asked. */
static struct node *appear(struct fs *fs, struct node *parent, const char *name,
                           const struct attr *attr, usec_t asked_at)
{
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (!node->ino && is_overtaken(node, asked_at))
            return NULL;
    }
    void_absences(fs, parent, name);
    kernel_invalidate_listing(fs, parent);

    struct node *node = node_add_new(fs, parent, name, 0, attr);
    trust_of(node)->verified_at = asked_at;
    /* An event may have come while the answer was on its way. */
    for (struct node *alike = node->next_alike; alike; alike = alike->next_alike)
        trust_of(node)->doubted_at = MAX(trust_of(node)->doubted_at, trust_of(alike)->doubted_at);
    return node;
}

/* Whether the change is one that a program which has the file open must not see through. */
static bool is_replacement(const struct fs *fs, const struct node *node, const struct attr *attr)
{
    if (node->directory)
        return !attr_is_directory(attr);
    if (!attr_same_file(&node->attr, attr))
        return true;
    if (attr_same_version(&node->attr, attr))
        return false;
    /* Servers reuse ids, and no local disk lets a running program be edited. Nor can the kernel
     * be taken off a backing file. */
    if (kernel_is_executing(node) || kernel_has_backing(node))
        return true;
    return fs->config->mfsymlinks && (node->link || attr->size == SYMLINK_FILE_BYTES);
}

static void update(struct fs *fs, struct node *node, const struct attr *attr)
{
    bool same_version = attr_same_version(&node->attr, attr);
    bool stale_data = !node->directory && (!same_version || node->marks & MARK_RACY);

    if (same_version && !stale_data && node->attr.flags == attr->flags && node->attr.id == attr->id)
        return;
    if (node->directory && !attr_same_file(&node->attr, attr)) {
        /* Another directory under the same name: its entries must prove themselves again. */
        listing_void(fs, node);
        FOR_EACH_CHILD(child, node->directory->children)
            node_doubt(fs, child);
    }
    if (!same_version || node->attr.flags != attr->flags)
        kernel_invalidate(fs, node, INVALIDATE_ATTR);
    version_set(node, attr);
    if (stale_data)
        node_drop_data(fs, node);
    if (!same_version)
        node_unmark(node, MARK_NOT_LINK);
    node_save(fs, node);
}

struct node *merge_attr(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    struct node *parent = node->parent;

    if (is_overtaken(node, asked_at))
        return node;
    if (node->ino && (!parent || !is_replacement(fs, node, attr))) {
        update(fs, node, attr);
        trust_of(node)->verified_at = asked_at;
        return node;
    }

    uint32_t guess = node->ino ? node->marks & MARK_NAME_GUESS : MARK_NAME_GUESS;
    if (node->ino)
        vanish(fs, node);
    struct node *successor = node_find(parent, node->name);
    if (successor && (!node->ino || g_str_equal(successor->name, node->name)))
        return successor;
    successor = appear(fs, parent, node->name, attr, asked_at);
    if (!successor) {
        /* This mount has removed it, so asking again would teach nothing. */
        trust_of(node)->verified_at = asked_at;
        return node;
    }
    node_mark(successor, guess);
    node_save(fs, successor);
    fs->events->name_changed(fs, parent, node->name);
    return successor;
}

void merge_absence(struct fs *fs, struct node *node, usec_t asked_at)
{
    struct node *parent = node->parent;

    if (!parent || is_overtaken(node, asked_at))
        return;
    if (node->ino)
        vanish(fs, node);
    trust_of(node_absence(fs, parent, node->name))->verified_at = asked_at;
}

void merge_displacement(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;

    if (!parent || node_is_ours(node))
        return;
    vanish(fs, node);
    name_doubt(fs, parent, node->name);
}

void merge_denial(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || node_is_ours(node))
        return;
    if (!node->directory) {
        node_drop_data(fs, node);
        node_save(fs, node);
        return;
    }
    /* What has been found by name since, or was never listed, may be allowed still. */
    if (!node->directory->complete)
        return;
    FOR_EACH_CHILD(child, node->directory->children) {
        if (!node_is_ours(child))
            vanish(fs, child);
    }
    directory_forget_listing(fs, node);
}

static void merge_entry(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    trust_of(node)->listed = true;
    if (!node->directory && attr_same_file(&node->attr, attr)) {
        bool same_version = attr_same_version(&node->attr, attr);

        /* A handle of ours freezes the mtime, so only a stat with all of them closed tells. */
        if (same_version && trust_of(node)->handle_until > asked_at)
            return;
        /* A listing can lag behind what a handle has reported. */
        if (!same_version && trust_of(node)->firsthand && attr->mtime <= node->attr.mtime) {
            node_doubt(fs, node);
            return;
        }
        trust_of(node)->firsthand = false;
    }
    node = merge_attr(fs, node, attr, asked_at);
    trust_of(node)->listed = true;
    if (node->marks & MARK_NAME_GUESS) {
        node_unmark(node, MARK_NAME_GUESS);
        node_save(fs, node);
    }
}

static void merge_new_entry(struct fs *fs, struct node *parent, const struct remote_entry *entry,
                            usec_t asked_at)
{
    for (struct node *node = node_first_alike(parent, entry->name); node; node = node->next_alike) {
        if (!node->ino || trust_of(node)->listed || !name_equal_folded(node->name, entry->name))
            continue;
        if (!node_is_ours(node) && asked_at >= trust_of(node)->altered_at) {
            kernel_invalidate_name(fs, node, false);
            kernel_invalidate_listing(fs, parent);
            node_move(node, parent, entry->name);
            node_mark(node, MARK_NAME_GUESS);
        }
        merge_entry(fs, node, &entry->attr, asked_at);
        return;
    }

    struct node *node = appear(fs, parent, entry->name, &entry->attr, asked_at);
    if (!node)
        return;
    trust_of(node)->listed = true;
    if (parent->directory->saved) {
        node_save(fs, node);
        fs->events->name_changed(fs, parent, node->name);
    }
}

static int compare_entries(const void *a, const void *b)
{
    return strverscmp((*(struct remote_entry *const *)a)->name,
                      (*(struct remote_entry *const *)b)->name);
}

static struct node *find_exactly(const struct node *parent, const char *name)
{
    struct node *node = node_find(parent, name);

    return node && g_str_equal(node->name, name) ? node : NULL;
}

void merge_listing(struct fs *fs, struct node *node, GArray *entries, usec_t asked_at)
{
    struct directory *directory = node->directory;
    g_autoptr(GPtrArray) unknown = g_ptr_array_new();

    FOR_EACH_CHILD(child, directory->children)
        trust_of(child)->listed = false;
    for (unsigned i = 0; i < entries->len; i++) {
        struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);
        struct node *child = find_exactly(node, entry->name);

        if (child)
            merge_entry(fs, child, &entry->attr, asked_at);
        else if (name_is_hidden(fs, entry->name))
            fs->events->hidden_name_listed(fs, node, entry->name);
        else
            g_ptr_array_add(unknown, entry);
    }
    /* Numbers given in this order make listings, and so walks and packs, follow the names. */
    g_ptr_array_sort(unknown, compare_entries);
    for (unsigned i = 0; i < unknown->len; i++) {
        struct remote_entry *entry = unknown->pdata[i];

        if (!find_exactly(node, entry->name))
            merge_new_entry(fs, node, entry, asked_at);
    }
    FOR_EACH_CHILD(child, directory->children) {
        if (!trust_of(child)->listed && !is_overtaken(child, asked_at))
            vanish(fs, child);
    }

    listing_of(directory)->listed_at = asked_at;
    listing_of(directory)->stats = 0;
    directory_take_listing(fs, node, entries->len);
}
