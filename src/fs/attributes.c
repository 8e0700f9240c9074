/* The calls that set times, sizes and modes, and those about extended attributes. */
#include <string.h>
#include <sys/xattr.h>

#include "private.h"

#define USER_PREFIX "user."

/* 0 stands for none, so the first moment of 1970 becomes the next. */
static int64_t atime_of(const struct fs_attr_change *change)
{
    return change->has_atime
               ? settable_mtime(ticks_from_timespec(change->atime)) ?: TICKS_PER_SECOND / SECOND
               : 0;
}

static int set_directory_times(struct fs *fs, struct fs_call *call, struct node *node,
                               const struct fs_attr_change *change)
{
    g_auto(Mutation) mutation = {
        .kind = CHANGE_DIRTIME,
        .flags = change->has_mtime ? 0 : CHANGE_KEEPS_MTIME,
        .node = node_ref(node),
        .time = change->has_mtime ? settable_mtime(ticks_from_timespec(change->mtime))
                                  : node->attr.mtime,
        .atime = atime_of(change),
    };

    return change->has_mtime || change->has_atime ? mutate(fs, call, &mutation) : 0;
}

static int set_file_attributes(struct fs *fs, struct fs_call *call, struct node *node,
                               const struct fs_attr_change *change)
{
    struct change_edit edits[3];
    size_t count = 0;
    bool readonly = !(change->mode & 0222);
    /* The close that is to come will carry these along, and save their round trips. */
    bool close_follows = through_close_follows(node);
    bool by_name = through_is_unused(node, 0);
    int error = 0;

    /* The server would follow the link, or refuse to. */
    if (node->attr.flags & ATTR_SYMLINK)
        return 0;
    if (change->has_size && fs->config->writeback && !upload_has_writers(node) &&
        (error = check_writable(fs, call, node)))
        return error;
    if (change->has_size)
        edits[count++] = (struct change_edit){.kind = EDIT_TRUNCATE, .value = change->size};
    if (change->has_mtime || change->has_atime)
        edits[count++] =
            (struct change_edit){.kind = change->has_mtime ? EDIT_MTIME : EDIT_ATIME,
                                 .time = settable_mtime(ticks_from_timespec(change->mtime)),
                                 .atime = atime_of(change)};
    if (change->has_mode && !node->link && readonly != !!(node_view(node).flags & ATTR_READONLY))
        edits[count++] = (struct change_edit){.kind = EDIT_READONLY, .value = readonly};
    for (size_t i = 0; i < count && !error; i++)
        error = edit_file(fs, call, node, &edits[i], NULL, false);
    if (error || !count || close_follows)
        return error;
    if (by_name && !fs->config->writeback)
        through_note_name(node, 0);
    return through_flush(fs, call, node, NULL);
}

int fs_setattr(struct fs *fs, struct fs_call *call, uint64_t ino,
               const struct fs_attr_change *change, struct fs_entry *entry)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    int error = fs->config->read_only ? -EROFS : node ? node_verify(fs, call, node) : -ESTALE;

    if (!error && change->has_size)
        error = passthrough_yield(fs, call, node, ino);
    if (error)
        return public_error(error);
    kernel_begin_edit(node);

    bool shortens = change->has_size && (change->size < node_view(node).size || call->is_repeat);
    if (shortens)
        error = kernel_begin_truncation(fs, call, node);
    if (!error)
        error = node->directory ? set_directory_times(fs, call, node, change)
                                : set_file_attributes(fs, call, node, change);
    if (shortens)
        kernel_end_truncation(fs, node);
    kernel_end_edit(node);
    if (!error && change->has_size)
        kernel_note_size_agrees(node);
    if (!error)
        entry_describe(fs, node, entry);
    return public_error(error);
}

/* The kernel's client has both names for it. */
static bool is_creation_time(const char *name)
{
    return g_str_equal(name, "cifs.creationtime") || g_str_equal(name, "smb3.creationtime");
}

/* The name as SMB has it, or NULL for one that is not in "user.". */
static const char *server_name(const char *name)
{
    return g_str_has_prefix(name, USER_PREFIX) ? name + strlen(USER_PREFIX) : NULL;
}

static int load_xattrs(struct fs *fs, struct fs_call *call, struct node *node, bool for_list)
{
    if (!fs->config->user_xattr ||
        (fs->state != REMOTE_ONLINE && profile_lacks(&fs->profile, TRAIT_XATTRS)))
        return -EOPNOTSUPP;
    if (!node)
        return -ESTALE;
    if (node->link || node->attr.flags & ATTR_SYMLINK)
        return 0;

    int error = node_verify(fs, call, node) ?: xattrs_verify(fs, call, node, for_list);
    if (!error)
        changes_apply_xattrs(node);
    /* A file that is gone and still open has those that are known. */
    return error == -ESTALE && node->gone && node->opens ? 0 : public_error(error);
}

static int get_creation_time(struct fs *fs, struct fs_call *call, struct node *node, GBytes **value)
{
    int error = node ? node_verify(fs, call, node) : -ESTALE;

    if (error || !node->attr.born)
        return error ? public_error(error) : -ENODATA;

    uint64_t time = node->attr.born + TICKS_BEFORE_1970;
    *value = g_bytes_new(&time, sizeof(time));
    return 0;
}

int fs_getxattr(struct fs *fs, struct fs_call *call, uint64_t ino, const char *name, GBytes **value)
{
    if (!(name = server_name(name)))
        return -EOPNOTSUPP;

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (is_creation_time(name))
        return get_creation_time(fs, call, node, value);

    int error = load_xattrs(fs, call, node, false);
    if (!error)
        *value = xattrs_find(node->xattrs, name);
    return error || *value ? error : -ENODATA;
}

int fs_listxattr(struct fs *fs, struct fs_call *call, uint64_t ino, GBytes **names)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    int error = load_xattrs(fs, call, node, true);

    if (error)
        return error;

    GString *list = g_string_new(NULL);
    for (size_t i = 0; node->xattrs && i < g_variant_n_children(node->xattrs); i++) {
        const char *name;

        g_variant_get_child(node->xattrs, i, "{&s@ay}", &name, NULL);
        g_string_append_len(g_string_append(list, USER_PREFIX), name, (gssize)strlen(name) + 1);
    }
    *names = g_string_free_to_bytes(list);
    return 0;
}

static int check_xattr(const struct node *node, const char *name, GBytes *value, int flags)
{
    g_autoptr(GBytes) old = xattrs_find(node->xattrs, name);

    if (old ? flags & XATTR_CREATE : flags & XATTR_REPLACE || !value)
        return old ? -EEXIST : -ENODATA;
    if (strlen(name) > XATTR_NAME_BYTES_MAX)
        return -ERANGE;
    /* To SMB, an empty value means a removal. */
    if (!xattr_name_is_valid(name) || (value && !g_bytes_get_size(value)))
        return -EINVAL;

    g_autoptr(GVariant) after = xattrs_with(node->xattrs, name, value);
    return value && g_variant_get_size(after) > XATTRS_BYTES_MAX ? -ENOSPC : 0;
}

int fs_setxattr(struct fs *fs, struct fs_call *call, uint64_t ino, const char *name, GBytes *value,
                int flags)
{
    if (!(name = server_name(name)))
        return -EOPNOTSUPP;
    if (is_creation_time(name))
        return -EPERM;

    LOCKED(fs);
    g_auto(Mutation)
        mutation = {CHANGE_XATTR, .node = node_ref(node_get(fs, ino)), .xattr = g_strdup(name),
                    .value = value ? g_bytes_ref(value) : NULL};
    int error = load_xattrs(fs, call, mutation.node, false)
                    ?: check_xattr(mutation.node, name, value, call->may_have_acted ? 0 : flags);

    if (!error && (error = mutate(fs, call, &mutation)) == -ESTALE)
        node_doubt(fs, mutation.node);
    return error == -ENODATA && call->may_have_acted ? 0 : public_error(error);
}
