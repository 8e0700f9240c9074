/*
 * Catches out a server whose file ids cannot be trusted.
 *
 * A "twin" has a node's size and mtime, and another id. It is either a copy that has replaced the
 * file, or the same file on a server that has renumbered it. Replacing a file moves the mtime of
 * its directory, so twins in a directory that is at rest show the second. So does a twin of the
 * root, or an id in which a listing and a handle disagree. Without such proof a twin is another
 * file, which at worst costs a download.
 */
#include "private.h"

static bool are_dropped(const struct fs *fs)
{
    return profile_lacks(&fs->profile, TRAIT_STABLE_IDS);
}

static void drop_ids(struct fs *fs)
{
    if (profile_learn(&fs->profile, TRAIT_STABLE_IDS, false))
        log_info("the file ids of %s are not stable, so the mount goes on as with noserverino",
                 fs->config->source);
}

bool is_twin(struct fs *fs, const struct node *node, const struct attr *found)
{
    struct attr renumbered = node->attr;

    renumbered.id = found->id;
    return node->attr.id && found->id && node->attr.id != found->id &&
           version_matches(fs, node, &renumbered, found);
}

void ids_note_root(struct fs *fs, const struct attr *found)
{
    const struct node *root = tree_root(fs);

    if (is_twin(fs, root, found))
        drop_ids(fs);
    fs->coherence->root_has_new_id |= !attr_same_file(&root->attr, found);
}

void ids_weigh_listing(struct fs *fs, struct node *node, const struct remote_request *listing)
{
    bool is_at_rest = node->marks & MARK_AT_REST && attr_same_version(&node->attr, &listing->attr);
    unsigned twins = 0;
    unsigned kept = 0;

    if (!node->parent && attr_is_directory(&listing->attr))
        ids_note_root(fs, &listing->attr);

    bool is_new_root = !node->parent && fs->coherence->root_has_new_id;
    for (unsigned i = 0; (is_at_rest || is_new_root) && i < listing->listing->len; i++) {
        const struct remote_entry *entry = &g_array_index(listing->listing, struct remote_entry, i);
        const struct node *child = node_find(node, entry->name);

        if (!child || child->misplaced || trust_of(child)->altered_at > listing->sent_at)
            continue;
        twins += is_twin(fs, child, &entry->attr);
        kept += child->attr.id && child->attr.id == entry->attr.id;
    }
    /* An archive restores the times of directories too, so these may be other files after all. */
    for (unsigned i = 0; twins > kept && !is_new_root && i < listing->listing->len; i++) {
        const struct remote_entry *entry = &g_array_index(listing->listing, struct remote_entry, i);
        struct node *child = node_find(node, entry->name);

        if (child && !child->directory && !node_is_ours(child) &&
            is_twin(fs, child, &entry->attr)) {
            node_drop_data(fs, child);
            node_save(fs, child);
        }
    }
    if (twins > kept)
        drop_ids(fs);
    fs->coherence->root_has_new_id &= !!node->parent;
}

static uint64_t listed_id(const GArray *entries, const char *name)
{
    for (unsigned i = 0; i < entries->len; i++) {
        const struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);

        if (g_str_equal(entry->name, name))
            return entry->attr.id;
    }
    return 0;
}

/*
 * Lists `directory` and those above it, from the root down. Nothing is merged, and no path is
 * waited for, since the caller may hold a path lock. Returns the id that the last listing gives
 * `name`.
 */
static uint64_t examine_path(struct fs *fs, struct fs_call *call, struct node *directory,
                             const char *name)
{
    g_autoptr(Node) parent = node_ref(directory);

    if (!parent || !parent->directory)
        return 0;
    examine_path(fs, call, parent->parent, "");
    if (are_dropped(fs) || parent->gone || parent->directory->size_hint > SMALL_DIRECTORY_MAX)
        return 0;
    directory_load(fs, parent);

    g_autofree char *path = server_path(fs, parent);
    g_autoptr(Request) request = remote_request_new(REMOTE_LIST, path);
    usec_t asked_at = clock_now();
    if (core_send_request(fs, call, &request) || parent->gone ||
        node_moved_since(fs, parent, asked_at))
        return 0;
    ids_weigh_listing(fs, parent, request);
    return listed_id(request->listing, name);
}

bool ids_explain_mismatch(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                          const struct attr *found)
{
    uint64_t known_id = node->attr.id;

    if (!are_dropped(fs) && is_twin(fs, node, found)) {
        g_autofree char *parent_path = path ? path_parent(path) : NULL;
        g_autofree char *name = g_strdup(path              ? path_name(path)
                                         : node->misplaced ? ""
                                                           : node->name);

        if (examine_path(fs, call, path ? node_load_path(fs, parent_path) : node->parent, name) ==
            known_id)
            drop_ids(fs);
    }
    return found->id && are_dropped(fs);
}
