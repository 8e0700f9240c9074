/* Takes the server's answers into the tree. One that something newer has overtaken is void. */
#include <string.h>

#include "change.h"
#include "notice.h"
#include "pin.h"
#include "symlink.h"
#include "verify.h"

static bool is_overtaken(const struct node *node, usec_t asked_at)
{
    return node->gone || node_is_ours(node) || asked_at < node->altered_at ||
           asked_at < node->verified_at;
}

void node_drop_data(struct fs *fs, struct node *node)
{
    pieces_detach(node);
    if (node->content)
        store_drop(fs->store, node->content);
    if (node->marks & MARK_PINNED)
        pins_note_change(fs, node->parent, node->name);
    node->content = 0;
    node->marks &= ~(MARK_RACY | MARK_PINNED);
    node->in_kernel_at = 0;
    node->read_through = false;
    notice_inode(fs, node, NOTICE_DATA);
}

void void_absences(struct fs *fs, struct node *parent, const char *name)
{
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (node->ino)
            continue;
        if (node->promised_until > clock_now())
            notice_name(fs, node, false);
        node->promised_until = 0;
        node->verified_at = 0;
    }
}

static void vanish(struct fs *fs, struct node *node)
{
    /* Uploads will make the directory again, and until then only it leads to their files. */
    if (node->directory && change_is_within(node)) {
        FOR_EACH_CHILD(child, node->directory->children)
        {
            if (!change_latest(child))
                vanish(fs, child);
        }
        /* The answer was about its parent, and may be older than some of those uploads. */
        node->directory->listed_at = 0;
        listing_doubt(fs, node);
        node->verified_at = clock_now();
        return;
    }
    notice_name(fs, node, true);
    notice_inode(fs, node, NOTICE_ATTR);
    if (node->parent->directory->kernel_until)
        notice_inode(fs, node->parent, NOTICE_DATA);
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
    if (parent->directory->kernel_until)
        notice_inode(fs, parent, NOTICE_DATA);

    struct node *node = node_add_new(fs, parent, name, attr);
    node->verified_at = asked_at;
    /* An event may have come while the answer was on its way. */
    for (struct node *alike = node->next_alike; alike; alike = alike->next_alike)
        node->doubted_at = MAX(node->doubted_at, alike->doubted_at);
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
    if (node->executing || node->backing)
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
        node->directory->listed_at = 0;
        listing_doubt(fs, node);
        FOR_EACH_CHILD(child, node->directory->children)
        node_doubt(fs, child);
    }
    if (!same_version || node->attr.flags != attr->flags)
        notice_inode(fs, node, NOTICE_ATTR);
    node->attr = *attr;
    if (stale_data)
        node_drop_data(fs, node);
    if (!same_version)
        node->marks &= ~MARK_NOT_LINK;
    node_save(fs, node);
}

struct node *merge_attr(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    struct node *parent = node->parent;

    if (is_overtaken(node, asked_at))
        return node;
    if (node->ino && (!parent || !is_replacement(fs, node, attr))) {
        update(fs, node, attr);
        node->verified_at = asked_at;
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
        node->verified_at = asked_at;
        return node;
    }
    successor->marks = guess;
    node_save(fs, successor);
    pins_note_change(fs, parent, node->name);
    return successor;
}

void merge_absence(struct fs *fs, struct node *node, usec_t asked_at)
{
    struct node *parent = node->parent;

    if (!parent || is_overtaken(node, asked_at))
        return;
    if (node->ino)
        vanish(fs, node);
    node_absence(fs, parent, node->name)->verified_at = asked_at;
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
    FOR_EACH_CHILD(child, node->directory->children)
    {
        if (!node_is_ours(child))
            vanish(fs, child);
    }
    node->directory->complete = false;
    node->directory->saved = false;
    store_begin_listing(fs->store, node->ino);
}

static void merge_entry(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    node->listed = true;
    if (!node->directory && attr_same_file(&node->attr, attr)) {
        bool same_version = attr_same_version(&node->attr, attr);

        /* A handle of ours freezes the mtime, so only a stat with all of them closed tells. */
        if (same_version && node->reading && node->reading->handle_until > asked_at)
            return;
        /* A listing can lag behind what a handle has reported. */
        if (!same_version && node->firsthand && attr->mtime <= node->attr.mtime) {
            node_doubt(fs, node);
            return;
        }
        node->firsthand = false;
    }
    node = merge_attr(fs, node, attr, asked_at);
    node->listed = true;
    if (node->marks & MARK_NAME_GUESS) {
        node->marks &= ~MARK_NAME_GUESS;
        node_save(fs, node);
    }
}

static void merge_new_entry(struct fs *fs, struct node *parent, const struct remote_entry *entry,
                            usec_t asked_at)
{
    for (struct node *node = node_first_alike(parent, entry->name); node; node = node->next_alike) {
        if (!node->ino || node->listed || !name_equal_folded(node->name, entry->name))
            continue;
        if (!node_is_ours(node) && asked_at >= node->altered_at) {
            notice_name(fs, node, false);
            if (parent->directory->kernel_until)
                notice_inode(fs, parent, NOTICE_DATA);
            node_move(node, parent, entry->name);
            node->marks |= MARK_NAME_GUESS;
        }
        merge_entry(fs, node, &entry->attr, asked_at);
        return;
    }

    struct node *node = appear(fs, parent, entry->name, &entry->attr, asked_at);
    if (!node)
        return;
    node->listed = true;
    if (parent->directory->saved) {
        node_save(fs, node);
        pins_note_change(fs, parent, node->name);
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
    child->listed = false;
    for (unsigned i = 0; i < entries->len; i++) {
        struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);
        struct node *child = find_exactly(node, entry->name);

        if (child)
            merge_entry(fs, child, &entry->attr, asked_at);
        else if (aside_is_hidden(fs, entry->name))
            aside_collect(fs, node, entry->name);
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
    FOR_EACH_CHILD(child, directory->children)
    {
        if (!child->listed && !is_overtaken(child, asked_at))
            vanish(fs, child);
    }

    directory->complete = true;
    directory->listed_at = asked_at;
    directory->stats = 0;
    if (directory->size_hint != entries->len + 1) {
        directory->size_hint = entries->len + 1;
        node_save(fs, node);
    }
    if (!directory->saved)
        directory_save(fs, node);
}
