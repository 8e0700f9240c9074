/* Takes the server's answers into the tree. One that something newer has overtaken is void. */
#include <string.h>

#include "private.h"
#include "tree/symlink_format.h"

static bool is_overtaken(const struct node *node, usec_t asked_at)
{
    /* The index can be older than an upload, and a file's other changes must not hide that. */
    if (node->file && node->is_hearsay)
        return node->gone;
    return node->gone || node_is_ours(node) || asked_at < trust_of(node_file(node))->altered_at ||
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
        trust_of(node)->verified_at = trust_of(node)->confirmed_at = 0;
    }
}

/* What the index has kept from an earlier run may differ, and no program has seen that. */
static void report(struct fs *fs, struct node *node, enum remote_change kind)
{
    struct node *parent = node->parent;

    if (parent && !node->hidden &&
        (node_file(node)->lookups ||
         (listing_of(parent->directory)->was_seen && parent->directory->complete)))
        fs->events->changed_elsewhere(
            fs, &(struct foreign_change){
                    .kind = kind, .parent = parent, .name = node->name, .node = node});
}

/* Returns the node that had the name last, which for a hard link can be another. */
static struct node *vanish(struct fs *fs, struct node *node)
{
    /* Uploads will make the directory again, and until then only it leads to their files. */
    if (node->directory && node_has_changes_within(node)) {
        FOR_EACH_CHILD(child, node->directory->children) {
            if (child->directory ? !child->changes : !node_has_changes_within(child))
                vanish(fs, child);
        }
        /* The answer was about its parent, and may be older than some of those uploads. */
        listing_void(fs, node);
        trust_of(node)->verified_at = clock_now();
        return node;
    }
    node = hard_links_rescue(fs, node);
    kernel_invalidate_name(fs, node, true);
    kernel_invalidate(fs, node_file(node), INVALIDATE_ATTR);
    kernel_invalidate_listing(fs, node->parent);
    report(fs, node, CHANGED_REMOVED);

    struct node *file = node->file;
    node_remove(fs, node);
    if (file)
        node_save(fs, file);
    return node;
}

/* That a stat has missed another spelling says nothing about this one. */
static bool is_removal_of(const struct fs *fs, const struct node *absence, const char *name)
{
    return g_str_equal(absence->name, name) ||
           ((node_is_ours(absence) || trust_of(absence)->altered_at) &&
            node_likely_has_name(fs, absence, name));
}

/* NULL if this mount has removed the name since the server was asked. */
static struct node *appear(struct fs *fs, struct node *parent, const char *name,
                           const struct attr *attr, usec_t asked_at)
{
    bool was_removed = false;

    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (node->ino || !is_removal_of(fs, node, name))
            continue;
        if (is_overtaken(node, asked_at))
            return NULL;
        was_removed |= trust_of(node)->altered_at || trust_of(node)->was_removed;
    }
    void_absences(fs, parent, name);
    kernel_invalidate_listing(fs, parent);

    struct node *node = node_add_new(fs, parent, name, 0, attr);
    trust_of(node)->verified_at = asked_at;
    trust_of(node)->counted_at = attr->links ? asked_at : 0;
    trust_of(node)->may_be_removed = listing_of(parent->directory)->changed_at;
    trust_of(node)->was_removed = was_removed;
    hard_links_note_id(fs, node);
    /* An event may have come while the answer was on its way. */
    for (struct node *alike = node->next_alike; alike; alike = alike->next_alike)
        trust_of(node)->doubted_at = MAX(trust_of(node)->doubted_at, trust_of(alike)->doubted_at);
    report(fs, node, CHANGED_ADDED);
    return node;
}

/* Whether the change is one that a program which has the file open must not see through. */
static bool is_replacement(struct fs *fs, const struct node *node, const struct attr *attr)
{
    if (node->directory)
        return !attr_is_directory(attr);
    const struct node *file = node_file(node);

    if (!attr_same_file(&file->attr, attr))
        return true;
    /* Without ids only the version shows that two names are still one file. */
    if (file->next_name && !attr->id)
        return !version_matches(fs, file, &file->attr, attr);
    if (node->file || version_matches(fs, node, &node->attr, attr))
        return false;
    /* Servers reuse ids, and no local disk lets a running program be edited. Nor can the kernel
     * be taken off a backing file. */
    if (kernel_is_executing(node) || kernel_has_backing(node) || attr->flags & ATTR_SYMLINK)
        return true;
    return fs->config->mfsymlinks && (node->link || attr->size == SYMLINK_FILE_BYTES);
}

/* What is no part of the version. The atime moves with every read, and is not worth a save. */
static void update_details(struct fs *fs, struct node *node, const struct attr *attr,
                           usec_t asked_at)
{
    const struct attr known = node->attr;
    struct attr merged = *attr;

    merged.mtime = known.mtime;
    node_set_attr(node, &merged);
    if (attr->links && !node->directory) {
        node_set_links(node, attr->links);
        trust_of(node)->counted_at = asked_at;
    }
    if (MAX(node->attr.links, 1) != MAX(known.links, 1))
        kernel_invalidate(fs, node, INVALIDATE_ATTR);
    else if (node->attr.has_xattrs == known.has_xattrs &&
             node->attr.unallocated == known.unallocated && !node->attr.born == !known.born)
        return;
    node_save(fs, node);
}

static void update(struct fs *fs, struct node *node, const struct attr *attr)
{
    bool same_version = attr_same_version(&node->attr, attr);

    if (trust_of(node)->awaits_reason && same_version && node->attr.flags != attr->flags)
        node_unmark(node, MARK_RACY);
    trust_of(node)->awaits_reason = false;

    bool stale_data = !node->directory &&
                      (node->marks & MARK_RACY || !version_matches(fs, node, &node->attr, attr));

    if (same_version && !stale_data && node->attr.flags == attr->flags && node->attr.id == attr->id)
        return;
    kernel_note_version(fs, node, attr);
    if (node->directory && !attr_same_file(&node->attr, attr)) {
        /* Another directory under the same name: its entries must prove themselves again. */
        listing_void(fs, node);
        directory_doubt_entries(fs, node);
    }
    if (!same_version || node->attr.flags != attr->flags)
        kernel_invalidate(fs, node, INVALIDATE_ATTR);
    if (!node->directory && !version_matches(fs, node, &node->attr, attr))
        report(fs, node, CHANGED_MODIFIED);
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
    struct attr trusted = *attr;

    if (is_overtaken(node, asked_at))
        return node;
    if (!parent)
        ids_note_root(fs, attr);
    attr = &trusted;
    if (profile_lacks(&fs->profile, TRAIT_STABLE_IDS))
        trusted.id = 0;
    if (node->ino && (!parent || !is_replacement(fs, node, attr))) {
        const struct attr known = node_file(node)->attr;

        /* rsync sets a directory's time again only if it sees that its own files have moved it. */
        if (node->directory && version_of_directory_is_ahead(node, asked_at))
            trusted.mtime = MAX(trusted.mtime, known.mtime);
        /* The answer about a further name vouches for that name alone. */
        if (!node->file) {
            update(fs, node, attr);
            update_details(fs, node, attr, asked_at);
        } else if (!attr_same_version(&known, attr) || known.flags != attr->flags) {
            node_doubt(fs, node->file);
        }
        if (node->file)
            node_set_attr(node, attr);
        node_vouch_for_name(node);
        trust_of(node)->verified_at = asked_at;
        return node;
    }

    uint32_t guess = node->ino ? node->marks & MARK_NAME_GUESS : MARK_NAME_GUESS;
    if (node->ino)
        node = vanish(fs, node);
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

/* Learns from a stat that finds what the last listing has denied. */
static void weigh_listing_against(struct fs *fs, struct node *node, const struct attr *attr)
{
    bool is_same = attr_same_version(&node->attr, attr);

    if (node->marks & MARK_UNLISTED && is_same && !name_is_of_snapshots(node->name))
        profile_learn(&fs->profile, TRAIT_COMPLETE_LISTINGS, false);
    if (trust_of(node)->contradicted && attr_same_file(&node->attr, attr) &&
        (is_same || attr->size > node->attr.size))
        profile_learn(&fs->profile, TRAIT_CURRENT_LISTINGS, false);
    trust_of(node)->contradicted = false;
    if (!node->ino && listing_trusted_until(fs, node->parent) > clock_now())
        listing_void(fs, node->parent);
}

void merge_stat(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    /* A listing that was on its way at the same time has brought the name. */
    if (!node->ino && !is_overtaken(node, asked_at))
        node = node_find(node->parent, node->name) ?: node;
    if (is_overtaken(node, asked_at))
        return;

    if (node->parent && !trust_of(node)->id_is_examined && is_twin(fs, node, attr)) {
        trust_of(node)->disputed_id = attr->id;
        trust_of(node)->verified_at = 0;
        node_doubt(fs, node);
        return;
    }
    trust_of(node)->id_is_examined = false;
    profile_note_time(&fs->profile, attr->mtime);
    weigh_listing_against(fs, node, attr);
    node = merge_attr(fs, node, attr, asked_at);
    trust_of(node)->firsthand = true;
    node_take_as_confirmed(node, asked_at);
}

void merge_absence(struct fs *fs, struct node *node, usec_t asked_at)
{
    struct node *parent = node->parent;

    if (!parent || is_overtaken(node, asked_at))
        return;
    if (node->ino)
        node = vanish(fs, node);

    struct node *absence = node_absence(fs, parent, node->name);
    trust_of(absence)->verified_at = trust_of(absence)->confirmed_at = asked_at;
}

void merge_displacement(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;

    if (!parent || node_is_ours(node))
        return;
    name_doubt(fs, parent, vanish(fs, node)->name);
}

void merge_denial(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || node_is_ours(node))
        return;
    if (!node->directory) {
        node_drop_data(fs, node_file(node));
        node_set_xattrs(node_file(node), NULL);
        node_save(fs, node_file(node));
        return;
    }
    /* What has been found by name since, or was never listed, may be allowed still. */
    if (!node->directory->complete)
        return;
    FOR_EACH_CHILD(child, node->directory->children) {
        if (!node_is_ours(child) && !(child->marks & (MARK_UNLISTED | MARK_NAME_GUESS)))
            vanish(fs, child);
    }
    directory_forget_listing(fs, node);
}

/* Whether a listing can speak for a file that it shows with the id that we know. */
static bool entry_counts(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    struct coherence_node *trust = trust_of(node);
    bool same_version = version_matches(fs, node, &node->attr, attr);

    /* A handle of ours freezes the mtime, so only a stat with all of them closed tells. */
    if (same_version && (trust->handle_until > asked_at || node->opens))
        return false;
    /* A listing can lag behind what a handle or a stat has reported. */
    if (!same_version && trust->firsthand && attr->mtime <= node->attr.mtime) {
        trust->contradicted = attr->size < node->attr.size && !is_overtaken(node, asked_at);
        node_doubt(fs, node);
        return false;
    }
    trust->firsthand = false;
    /* What a stat has confirmed was another version. */
    if (!same_version && !is_overtaken(node, asked_at))
        trust->confirmed_at = 0;
    return true;
}

static void merge_entry(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at)
{
    trust_of(node)->listed = true;
    if (node->directory || node->file || !attr_same_file(&node->attr, attr) ||
        entry_counts(fs, node, attr, asked_at))
        node = merge_attr(fs, node, attr, asked_at);
    trust_of(node)->listed = true;
    if (node->marks & MARK_UNLISTED && node->parent)
        kernel_invalidate_listing(fs, node->parent);
    if (node->marks & (MARK_NAME_GUESS | MARK_UNLISTED)) {
        node_unmark(node, MARK_NAME_GUESS | MARK_UNLISTED);
        node_save(fs, node);
    }
}

/* Whether the listing may be wrong to lack it. */
static bool may_be_unlisted(const struct fs *fs, const struct node *node)
{
    return node->marks & MARK_NAME_GUESS ||
           (node->lookups && profile_lacks(&fs->profile, TRAIT_COMPLETE_LISTINGS));
}

static void merge_missing_entry(struct fs *fs, struct node *node)
{
    if (!may_be_unlisted(fs, node)) {
        vanish(fs, node);
        return;
    }
    kernel_invalidate_listing(fs, node->parent);
    node_mark(node, MARK_UNLISTED);
    node_save(fs, node);
    node_doubt(fs, node);
    stat_start(fs, node, PRIORITY_STREAM);
}

/* Whether a stat has found this entry under a program's spelling. */
static bool is_guess_at(const struct node *node, const struct remote_entry *entry)
{
    if (!(node->marks & MARK_NAME_GUESS) || !name_equal_folded(node->name, entry->name))
        return false;
    return node->attr.id && entry->attr.id ? attr_same_file(&node->attr, &entry->attr)
                                           : attr_same_version(&node->attr, &entry->attr);
}

static void merge_new_entry(struct fs *fs, struct node *parent, const struct remote_entry *entry,
                            usec_t asked_at)
{
    for (struct node *node = node_first_alike(parent, entry->name); node; node = node->next_alike) {
        if (node->ino && trust_of(node)->listed)
            profile_learn(&fs->profile, TRAIT_CASE_SENSITIVE, true);
        if (!node->ino || trust_of(node)->listed ||
            !(node_likely_has_name(fs, node, entry->name) || is_guess_at(node, entry)))
            continue;
        /* A name of ours that the server does not have yet may be another file's. */
        if (node_file(node)->misplaced && node_find(parent, entry->name) != node &&
            profile_get(&fs->profile, TRAIT_CASE_SENSITIVE) == NOT_KNOWN)
            continue;
        /* Pending changes name their paths in the spelling that these have now. */
        if (!node_is_ours(node) && !node_has_changes_within(node) &&
            asked_at >= trust_of(node)->altered_at) {
            kernel_invalidate_name(fs, node, false);
            kernel_invalidate_listing(fs, parent);
            node_move(fs, node, parent, entry->name);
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
    struct node *node = node_find_alike(parent, name);

    return node && g_str_equal(node->name, name) ? node : NULL;
}

static void note_rest(struct fs *fs, struct node *node, const struct remote_request *listing)
{
    bool is_at_rest = attr_same_version(&node->attr, &listing->attr) &&
                      !version_is_racy(fs, &listing->attr, listing->sent_at);

    if (is_at_rest == !!(node->marks & MARK_AT_REST))
        return;
    (is_at_rest ? node_mark : node_unmark)(node, MARK_AT_REST);
    node_save(fs, node);
}

void merge_listing(struct fs *fs, struct node *node, const struct remote_request *listing)
{
    struct directory *directory = node->directory;
    GArray *entries = listing->listing;
    usec_t asked_at = listing->sent_at;
    g_autoptr(GPtrArray) unknown = g_ptr_array_new();

    ids_weigh_listing(fs, node, listing);
    note_rest(fs, node, listing);
    FOR_EACH_CHILD(child, directory->children)
        trust_of(child)->listed = false;
    for (unsigned i = 0; i < entries->len; i++) {
        struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);
        struct node *child = find_exactly(node, entry->name);

        profile_note_time(&fs->profile, entry->attr.mtime);
        if (profile_lacks(&fs->profile, TRAIT_STABLE_IDS))
            entry->attr.id = 0;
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
        if (!trust_of(child)->listed && !is_overtaken(child, asked_at) &&
            !(child->marks & MARK_UNLISTED))
            merge_missing_entry(fs, child);
    }

    listing_of(directory)->listed_at = asked_at;
    listing_of(directory)->was_seen = true;
    listing_of(directory)->stats = 0;
    directory_take_listing(fs, node, entries->len);
}
