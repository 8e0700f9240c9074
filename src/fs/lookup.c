/* Answers about names, attributes and listings. */
#include <string.h>

#include "core/process.h"
#include "private.h"

#define PREFERRED_IO_BYTES (128 << 10)
/* Bounds the memory that a flood of missing names can hold. */
#define ABSENCE_LIFETIME_MAX (60 * SECOND)
/* After so long, a program that looks for an unconfirmed name again can have it confirmed. */
#define UNCONFIRMED_ABSENCE_LIFETIME SECOND
/* "." and ".." come first; the children's positions follow. */
#define DOT_ENTRIES 2
#define LOOKUP_TRIES 4

static mode_t mode_of(const struct config *config, const struct node *node, const struct attr *attr)
{
    /* On a directory the read-only attribute means something else, and forbids nothing. */
    if (node->directory)
        return S_IFDIR | config->dir_mode;
    if (node->link || attr->flags & ATTR_SYMLINK)
        return S_IFLNK | ACCESSPERMS;
    return S_IFREG | (config->file_mode & (attr->flags & ATTR_READONLY ? ~0222 : ~0));
}

/* Programs take a file without blocks for one hole, and read none of it. */
static blkcnt_t blocks_of(const struct node *node, const struct attr *attr, uint64_t size)
{
    uint64_t allocated = size - (size > SMALL_FILE_MAX ? MIN(size, attr->unallocated) : 0);
    struct byte_range hole;

    if (!allocated && size && !(node_find_hole(node, 0, &hole) && hole.end - hole.start == size))
        return 1;
    return (blkcnt_t)((allocated + 511) / 512);
}

void entry_describe(struct fs *fs, struct node *name, struct fs_entry *entry)
{
    struct node *node = node_file(name);
    struct attr attr = node_view(node);
    struct timespec mtime = ticks_to_timespec(attr.mtime);
    uint64_t size = node->link ? strlen(node->link) : attr.size;

    entry->stat = (struct stat){
        .st_ino = node->ino,
        .st_mode = mode_of(fs->config, node, &attr),
        /* For a directory, 1 tells find that the count of subdirectories is unknown. */
        .st_nlink = node->directory ? !node->gone : node_count_links(node),
        .st_uid = fs->config->uid,
        .st_gid = fs->config->gid,
        .st_size = (off_t)size,
        .st_blksize = PREFERRED_IO_BYTES,
        .st_blocks = blocks_of(node, &attr, size),
        .st_atim = attr.atime ? ticks_to_timespec(attr.atime) : mtime,
        .st_mtim = mtime,
        .st_ctim = mtime,
    };
    entry->attr_lifetime =
        node->gone ? 0 : kernel_grant_lifetime(fs, node, node_trusted_until(fs, node));
    entry->name_lifetime = name == node
                               ? entry->attr_lifetime
                               : kernel_grant_lifetime(fs, name, node_trusted_until(fs, name));
    entry->born = attr.born;
    /* So that the kernel asks before each read, even of pages that another program has fetched. */
    if (locks_are_lost(fs, node))
        entry->attr_lifetime = 0;
}

void entry_hand_out(struct fs *fs, struct node *node, struct fs_entry *entry)
{
    entry_describe(fs, node, entry);
    node_count_lookup(fs, node_file(node));
}

void fs_forget(struct fs *fs, uint64_t ino, uint64_t count)
{
    LOCKED(fs);
    struct node *node = node_get(fs, ino);

    if (!node || !node_forget(fs, node, count))
        return;
    kernel_note_forget(node);
    walk_note_forget(node);
}

/*
 * If both names of a rename lead to one inode, the kernel does nothing and reports success. So a
 * rename that changes only the case must find its target missing.
 */
static bool is_target_of_case_change(struct fs *fs, struct fs_call *call, const char *name)
{
    if (fs->config->read_only)
        return false;
    fs_unlock(fs);
    bool changing = process_is_changing_case(call->pid, name);
    fs_lock(fs);
    return changing;
}

/*
 * An open confirms a file. Where the kernel hides opens, this has to. Elsewhere it serves a program
 * that only watches the size, and need not keep it waiting.
 */
static int confirm_attributes(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (fs->kernel.hides_opens)
        return confirm_file(fs, call, node);
    if (node->lookups && !kernel_believes(node) && node_is_unconfirmed(fs, call, node) &&
        walk_may_confirm(fs, call->pid, node))
        node_confirm_soon(fs, node);
    return 0;
}

/* The kernel refuses to make a name that a lookup has found. */
static bool needs_confirmation(struct fs *fs, const struct fs_call *call, struct node *node)
{
    if (node->ino)
        return node_is_likely_removed(fs, node);
    return node_is_unconfirmed(fs, call, node) && walk_may_confirm(fs, call->pid, node);
}

static int find_name(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                     struct node **found)
{
    int error = name_verify(fs, call, parent, name, found);

    if (error || !needs_confirmation(fs, call, *found))
        return error;
    error = node_confirm(fs, call, *found);
    return error && error != -ESTALE ? error : name_verify(fs, call, parent, name, found);
}

static int lookup(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                  struct fs_entry *entry)
{
    struct node *found;
    int error = find_name(fs, call, parent, name, &found);

    if (error)
        return error;

    g_autoptr(Node) node = node_ref(found);
    *entry = (struct fs_entry){0};
    if (!node->ino) {
        usec_t longest = node_is_unconfirmed(fs, call, node) ? UNCONFIRMED_ABSENCE_LIFETIME
                                                             : ABSENCE_LIFETIME_MAX;
        usec_t until = MIN(node_trusted_until(fs, node), clock_now() + longest);

        entry->name_lifetime = kernel_grant_lifetime(fs, node, until);
        return 0;
    }

    bool alias = !g_str_equal(node->name, name);
    if (node->hidden || (alias && is_target_of_case_change(fs, call, name)))
        return 0;
    error = hard_links_verify(fs, call, node);

    g_autoptr(Node) file = node_ref(node_file(node));
    if (!error && file != node)
        error = node_verify(fs, call, file);
    if (!error)
        error = symlink_resolve(fs, call, file);
    if (!error)
        error = confirm_attributes(fs, call, file) ?: kernel_await_old_end(fs, call, file);
    /* A file with hard links moves to another of them when this name goes. */
    if (node->gone || (file->marks & MARK_LINKED && node_find(parent, name) != node))
        return -EAGAIN;
    if (error)
        return error;
    entry_hand_out(fs, node, entry);
    /* Invalidations name the true spelling only, so the kernel must not keep another. */
    if (alias) {
        kernel_note_alias(node);
        entry->name_lifetime = 0;
    }
    return 0;
}

int fs_lookup(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              struct fs_entry *entry)
{
    if (name_is_too_long(name))
        return -ENAMETOOLONG;
    if (!name_is_valid(name))
        return -ENOENT;

    LOCKED(fs);
    g_autoptr(Node) directory = node_ref(node_get(fs, parent));
    if (!node_is_live(directory) || !directory->directory)
        return -ESTALE;

    int error = -EAGAIN;
    for (int tries = 0; tries < LOOKUP_TRIES && error == -EAGAIN; tries++)
        error = lookup(fs, call, directory, name, entry);
    /* ESTALE makes the kernel walk the path again, and find the directory's successor. */
    return public_error(error && directory->gone ? -ESTALE : error);
}

int fs_getattr(struct fs *fs, struct fs_call *call, uint64_t ino, bool before_read,
               struct fs_entry *entry)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));

    if (!node)
        return -ESTALE;

    int error = before_read ? handle_check_read(fs, call, node) : 0;
    if (error)
        return error;
    kernel_begin_getattr(node);
    error = node_verify(fs, call, node);
    if (!error)
        error = confirm_attributes(fs, call, node) ?: hard_links_verify(fs, call, node);
    if (error == -ESTALE && !node->directory && (node->opens || fs->kernel.hides_opens))
        error = 0;
    if (!error && before_read)
        error = raise_kernel_size(fs, call, node);
    error = kernel_end_getattr(fs, call, node, before_read && !error) ?: error;
    if (!error)
        entry_describe(fs, node, entry);
    return public_error(error);
}

int fs_peek(struct fs *fs, uint64_t ino, const char *name, bool counted, struct fs_entry *entry)
{
    LOCKED(fs);
    struct node *node = node_get(fs, ino);

    if (node && name)
        node = node->directory ? node_find(node, name) : NULL;
    if (!node)
        return -ENOENT;
    (counted ? entry_hand_out : entry_describe)(fs, node, entry);
    return 0;
}

int fs_readlink(struct fs *fs, uint64_t ino, char **target)
{
    LOCKED(fs);
    struct node *node = node_get(fs, ino);

    if (!node_is_live(node))
        return -ESTALE;
    if (!node->link)
        return node->attr.flags & ATTR_SYMLINK ? -EIO : -EINVAL;
    *target = g_strdup(node->link);
    return 0;
}

static bool add_bare(struct fs_listing *listing, const char *name, uint64_t ino, mode_t type,
                     uint64_t next_position)
{
    struct fs_entry entry = {.stat = {.st_ino = ino, .st_mode = type}};

    return listing->add(listing, name, &entry, false, next_position);
}

static bool add_child(struct fs *fs, const struct fs_call *call, struct fs_listing *listing,
                      struct node *child)
{
    uint64_t next_position = child->position + DOT_ENTRIES;
    struct node *file = node_file(child);
    struct fs_entry entry;

    if (!node_is_listed(child))
        return true;
    if (symlink_is_possible(fs, file))
        return add_bare(listing, child->name, file->ino, 0, next_position);
    if (kernel_has_old_end(file) || node_is_likely_removed(fs, child))
        return add_bare(listing, child->name, file->ino, file->directory ? S_IFDIR : S_IFREG,
                        next_position);
    entry_describe(fs, child, &entry);
    /* The kernel would read an empty file, or the pages that it has, without a word to us. */
    if (fs->kernel.hides_opens &&
        (!file->attr.size || profile_lacks(&fs->profile, TRAIT_CURRENT_LISTINGS)) &&
        node_is_unconfirmed(fs, call, file))
        entry.attr_lifetime = 0;
    if (!listing->add(listing, child->name, &entry, listing->with_attributes, next_position))
        return false;
    if (listing->with_attributes)
        node_count_lookup(fs, file);
    return true;
}

int fs_readdir(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t position,
               struct fs_listing *listing)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));

    if (!node_is_live(node) || !node->directory)
        return -ENOENT;
    if (position == 0)
        walk_note_listing(fs, call->pid, node);
    directory_touch(fs, node);
    if (position == 0 || !node->directory->complete) {
        int error = listing_verify(fs, call, node);

        if (!error)
            error = hard_links_verify_all(fs, call, node);
        if (!error)
            symlink_resolve_all(fs, call, node);
        /* Entries may have been unloaded while that slept. */
        if (!error && !node->directory->complete)
            error = listing_verify(fs, call, node);
        if (error)
            return public_error(error);
    }

    uint64_t after = MAX(position, DOT_ENTRIES) - DOT_ENTRIES;
    listing_grant_to_kernel(fs, node);
    walk_note_entries_known(fs, node, after);
    if (position < 1 && !add_bare(listing, ".", ino, S_IFDIR, 1))
        return 0;
    if (position < 2 &&
        !add_bare(listing, "..", node->parent ? node->parent->ino : ino, S_IFDIR, 2))
        return 0;

    struct node *child = node_after(node->directory->children, after);
    while (child && add_child(fs, call, listing, child))
        child = node_after(node->directory->children, child->position);
    return 0;
}
