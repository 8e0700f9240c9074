/* Checks requests to create, remove and rename, and turns them into mutations. */
#include <fcntl.h>
#include <string.h>

#include "private.h"
#include "tree/symlink_format.h"

/* NTFS's limit. */
#define HARD_LINKS_MAX 1024

static int check_new_name(struct fs *fs, const struct node *parent, const char *name)
{
    g_autofree char *path = node_child_path(parent, name);
    int error = remote_check_path(fs->remote, path);

    if (error)
        return error;
    return name_is_valid(name) && !name_is_hidden(fs, name) ? 0 : -EINVAL;
}

static int hold_directory(struct fs *fs, uint64_t ino, struct node **node)
{
    *node = node_ref(node_get(fs, ino));
    return node_is_live(*node) && (*node)->directory ? 0 : -ESTALE;
}

/* A predecessor has probably made it. The kernel had found the name free, and has held it since. */
static int find_repeated(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    struct node *found;

    /* Its request may have reached the server after this call began. */
    call->began = clock_now();

    int error = name_verify(fs, call, mutation->parent, mutation->name, &found);
    if (error || !found->ino || found->hidden ||
        !found->directory != (mutation->kind != CHANGE_MKDIR))
        return error ? error : -EEXIST;

    g_autoptr(Node) name = node_ref(found);
    if (mutation->kind == CHANGE_LINK) {
        error = hard_links_verify(fs, call, name);
        return error || node_file(name) == mutation->node ? error : -EEXIST;
    }
    /* A symlink is written next. Of another file, nobody can say who has made it. */
    if (mutation->kind == CHANGE_FILE && !(mutation->flags & CHANGE_SYMLINK) &&
        !mutation->was_made && !name->changes)
        return mutation->exclusive ? -EIO : -EEXIST;
    if (mutation->flags & CHANGE_SYMLINK && node_view(name).size % SYMLINK_FILE_BYTES)
        return -EEXIST;
    if (mutation->flags & CHANGE_SYMLINK && (error = symlink_resolve(fs, call, name)))
        return error;
    mutation->node = node_ref(node_file(name));
    return 0;
}

/* On success mutation->node is the new node. */
static int create_entry(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
                        struct mutation *mutation)
{
    int error = hold_directory(fs, parent, &mutation->parent);

    mutation->name = g_strdup(name);
    if (!error)
        error = check_new_name(fs, mutation->parent, name);
    if (error)
        return error;
    directory_load_name(fs, mutation->parent, name);
    error = mutate(fs, call, mutation);
    return error == -EEXIST && call->may_have_acted ? find_repeated(fs, call, mutation) : error;
}

int fs_create(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name, mode_t mode,
              int flags, struct fs_entry *entry, struct fs_opened *opened)
{
    LOCKED(fs);
    g_auto(Mutation) mutation = {CHANGE_FILE, CHANGE_CREATES, .exclusive = flags & O_EXCL,
                                 .was_made = handle_release_unanswered(fs, call)};
    struct change_edit readonly = {.kind = EDIT_READONLY, .value = true};
    int error = create_entry(fs, call, parent, name, &mutation);

    if (!error && !(mode & 0222))
        error = edit_file(fs, call, mutation.node, &readonly, NULL, false);
    if (error)
        return error == -EEXIST && !mutation.exclusive ? -ESTALE : public_error(error);
    struct fs_handle *handle = handle_new(fs, call, mutation.node, true);
    if (!handle)
        return -ENFILE;
    *opened = (struct fs_opened){.handle = handle,
                                 .number = handle->record->number,
                                 .keep_pages = true,
                                 .direct = reads_directly(fs)};
    entry_hand_out(fs, mutation.node, entry);
    return 0;
}

int fs_mkdir(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
             struct fs_entry *entry)
{
    LOCKED(fs);
    g_auto(Mutation) mutation = {.kind = CHANGE_MKDIR};
    int error = create_entry(fs, call, parent, name, &mutation);

    if (!error)
        entry_hand_out(fs, mutation.node, entry);
    return public_error(error);
}

int fs_symlink(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
               const char *target, struct fs_entry *entry)
{
    struct change_edit edit = {.kind = EDIT_WRITE, .length = SYMLINK_FILE_BYTES};
    uint8_t bytes[SYMLINK_FILE_BYTES];

    if (!fs->config->mfsymlinks)
        return -EOPNOTSUPP;
    if (strlen(target) > SYMLINK_TARGET_MAX)
        return -ENAMETOOLONG;
    symlink_format(target, bytes);

    LOCKED(fs);
    g_auto(Mutation) mutation = {CHANGE_FILE, CHANGE_CREATES | CHANGE_SYMLINK, .exclusive = true};
    int error = create_entry(fs, call, parent, name, &mutation);
    if (error)
        return public_error(error);

    struct node *node = mutation.node;
    if (node->link && !g_str_equal(node->link, target))
        return -EEXIST;

    struct writer writer;
    writer_open(&writer, node);
    error = edit_file(fs, call, node, &edit, bytes, false);
    if (!error)
        error = through_flush(fs, call, node, NULL);
    write_release(fs, &writer);
    if (error)
        return public_error(error);
    node_set_link(node, g_strdup(target));
    node_save(fs, node);
    entry_hand_out(fs, node, entry);
    return 0;
}

int fs_link(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t parent, const char *name,
            struct fs_entry *entry)
{
    LOCKED(fs);
    g_auto(Mutation)
        mutation = {CHANGE_LINK, .node = node_ref(node_get(fs, ino)), .exclusive = true};
    struct node *file = mutation.node;
    int error = file ? node_verify(fs, call, file) : -ESTALE;

    if (error || file->hidden)
        return error ? public_error(error) : -ENOENT;
    if (file->directory || file->attr.flags & ATTR_SYMLINK ||
        (fs->state != REMOTE_ONLINE && profile_lacks(&fs->profile, TRAIT_HARD_LINKS)))
        return -EPERM;
    if (node_count_links(file) >= HARD_LINKS_MAX)
        return -EMLINK;
    error = create_entry(fs, call, parent, name, &mutation);
    if (error == -ESTALE)
        node_doubt(fs, file);
    /* As on any filesystem without hard links; programs then fall back on renaming or copying. */
    if (error)
        return error == -EOPNOTSUPP ? -EPERM : public_error(error);
    entry_hand_out(fs, file->next_name ? file->next_name : file, entry);
    return 0;
}

/* Moves an open file to a hidden name in `parent`. A program knows it as `name` there, or NULL. */
static int hide(struct fs *fs, struct fs_call *call, struct node *node, struct node *parent,
                const char *name)
{
    g_auto(Mutation) mutation = {
        .kind = CHANGE_RENAME,
        .parent = node_ref(parent),
        .name = silly_name_new(fs, SILLY_UNLINKED, node->name),
        .exclusive = true,
        .node = node_ref(node),
        .origin = name ? node_ref(parent) : NULL,
        .origin_name = g_strdup(name),
    };

    return mutate(fs, call, &mutation);
}

/* Some servers show their snapshots below every directory, so they decide about unlisted names. */
static bool is_in_the_way(const struct node *node)
{
    return !(node->marks & MARK_UNLISTED) || node_has_changes_within(node);
}

static struct node *first_in_the_way(const struct node *node)
{
    FOR_EACH_CHILD(child, node->directory->children) {
        if (is_in_the_way(child))
            return child;
    }
    return NULL;
}

/* Makes sure that a directory is empty, moving files that are unlinked but open out of it. */
static int vacate(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = listing_verify(fs, call, node);
    struct node *child;

    FOR_EACH_CHILD(entry, node->directory->children) {
        if (!error && !entry->hidden && is_in_the_way(entry))
            return -ENOTEMPTY;
    }
    while (!error && node->parent && (child = first_in_the_way(node))) {
        g_autoptr(Node) held = node_ref(child);

        error = held->hidden ? hide(fs, call, held, node->parent, NULL) : -ENOTEMPTY;
        if (held->gone)
            error = 0;
    }
    return error;
}

/* Brings a file with hard links to that name, and has the mutation keep it there. */
static int take_place(struct fs *fs, struct fs_call *call, struct node *name,
                      struct mutation *mutation)
{
    struct node *file = node_file(name);
    struct node **held = &mutation->held[mutation->held[0] != NULL];

    if (*held)
        return -ESTALE;
    *held = node_ref(file);
    node_hold(file);
    if (file == name)
        return 0;
    /* Edits on their way, and their handles, use the name that it has now. */
    int error = await_edits(fs, call, file) ?: path_await_idle(fs, call, file);
    if (error || name->file != file)
        return error ? error : -ESTALE;
    node_trade_places(fs, file, name);
    return 0;
}

/* Gives the node of that name, or with hard links that of its file. */
static int hold_entry(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                      struct mutation *mutation, struct node **node)
{
    struct node *found;
    int error = name_is_valid(name) ? name_verify(fs, call, parent, name, &found) : -ENOENT;

    if (error)
        return error;
    if (!found->ino || found->hidden)
        return -ENOENT;

    g_autoptr(Node) held = node_ref(found);
    *node = node_ref(node_file(found));
    return (*node)->next_name && *node != mutation->held[0] ? take_place(fs, call, held, mutation)
                                                            : 0;
}

/* The same for what is to be removed or renamed. */
static int hold_subject(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                        struct mutation *mutation)
{
    int error = hold_entry(fs, call, parent, name, mutation, &mutation->node);

    if (error)
        return error;
    mutation->origin = node_ref(parent);
    mutation->origin_name = g_strdup(mutation->node->name);
    return 0;
}

static int remove_entry(struct fs *fs, struct fs_call *call, struct node *parent,
                        struct mutation *mutation)
{
    struct node *node = mutation->node;
    bool directory = mutation->kind == CHANGE_RMDIR;
    int error = 0;

    if (directory != !!node->directory)
        return directory ? -ENOTDIR : -EISDIR;
    /* Where no entry is known, the server's answer tells as much as a listing would. */
    if (directory && (fs->config->writeback || node_after(node->directory->children, 0)))
        error = vacate(fs, call, node);
    else if (!directory && !node->next_name && node_stays_open(fs, call, node))
        return hide(fs, call, node, parent, mutation->origin_name);
    return error ? error : mutate(fs, call, mutation);
}

int fs_remove(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              bool directory)
{
    if (fs->config->nodelete)
        return -EACCES;

    LOCKED(fs);
    g_auto(Mutation) mutation = {.kind = directory ? CHANGE_RMDIR : CHANGE_UNLINK};
    g_autoptr(Node) holder = NULL;
    int error = hold_directory(fs, parent, &holder);
    g_autoptr(Node) meant =
        !error && call->may_have_acted ? node_ref(node_find(holder, name)) : NULL;

    if (!error)
        error = hold_subject(fs, call, holder, name, &mutation);
    /* A predecessor has removed it, and what has the name now is another client's. */
    if (!error && meant && meant->gone)
        return 0;
    if (!error)
        error = remove_entry(fs, call, holder, &mutation);
    return error == -ENOENT && call->may_have_acted ? 0 : public_error(error);
}

static int prepare_victim(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    struct node *victim = mutation->victim;

    mutation->flags |= CHANGE_REPLACES;
    if (!victim->directory != !mutation->node->directory)
        return victim->directory ? -EISDIR : -ENOTDIR;
    if (victim->directory)
        return vacate(fs, call, victim);
    if (fs->config->writeback && !victim->opens && !locks_are_held(fs, victim) &&
        forecast_write(fs, call, victim) == -EBUSY)
        return -EBUSY;
    if (!victim->next_name && node_stays_open(fs, call, victim))
        mutation->keep_name = silly_name_new(fs, SILLY_UNLINKED, victim->name);
    return 0;
}

static int rename_entry(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    int error = hold_entry(fs, call, mutation->parent, mutation->name, mutation, &mutation->victim);

    if (error && error != -ENOENT)
        return error;
    if (mutation->victim && mutation->victim == mutation->node) {
        g_clear_pointer(&mutation->victim, node_unref);
        /* Either the name itself, or another hard link of the file. */
        if (node_find(mutation->parent, mutation->name) != mutation->node ||
            g_str_equal(mutation->node->name, mutation->name))
            return 0;
    }
    if (mutation->victim && mutation->exclusive)
        return -EEXIST;
    error = mutation->victim ? prepare_victim(fs, call, mutation) : 0;
    return error ? error : mutate(fs, call, mutation);
}

/* Whether the server has carried out a predecessor's rename. Then the tree follows it now. */
static bool follow_rename(struct fs *fs, struct fs_call *call, struct node *source,
                          struct mutation *mutation)
{
    if (!source || source->file || node_is_ours(source) || !source->attr.id || tree_has_changes(fs))
        return false;

    g_autoptr(Node) node = node_ref(source);
    g_autofree char *from = node_path(node);
    g_autofree char *to = node_child_path(mutation->parent, mutation->name);
    struct attr found;
    int error = core_query_path(fs, call, REMOTE_STAT, 0, from, &found);

    /* Another client may have put a new file under the old name. */
    if ((error ? error != -ENOENT : found.id == node->attr.id) ||
        core_query_path(fs, call, REMOTE_STAT, 0, to, &found) || found.id != node->attr.id ||
        node->gone || mutation->parent->gone)
        return false;

    struct node *former_parent = node->parent;
    g_autofree char *former_name = g_strdup(node->name);
    mutation->node = node_ref(node);
    mutation->time = clock_date();
    mutation_apply(fs, mutation);
    node_save_move(fs, node, former_parent);
    name_doubt(fs, former_parent, former_name);
    return true;
}

/* The id of the file that the tree has under that name, or 0. */
static uint64_t known_id(const struct node *parent, const char *name)
{
    struct node *node = node_find(parent, name);

    return node && node->ino ? node_file(node)->attr.id : 0;
}

/* The old name is gone, so a predecessor has moved it, unless the old target is still there. */
static int find_renamed(struct fs *fs, struct fs_call *call, const struct mutation *mutation,
                        uint64_t old_target)
{
    g_auto(Mutation) moved = {0};

    call->began = clock_now();

    int error = hold_entry(fs, call, mutation->parent, mutation->name, &moved, &moved.node);
    return error ?: old_target && moved.node->attr.id == old_target ? -ENOENT : 0;
}

int fs_rename(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              uint64_t to_parent, const char *to_name, bool may_replace)
{
    LOCKED(fs);
    g_auto(Mutation)
        mutation = {.kind = CHANGE_RENAME, .name = g_strdup(to_name), .exclusive = !may_replace};
    g_autoptr(Node) holder = NULL;
    int error = hold_directory(fs, parent, &holder);

    if (!error)
        error = hold_directory(fs, to_parent, &mutation.parent);
    if (!error)
        error = check_new_name(fs, mutation.parent, to_name);
    if (error)
        return public_error(error);

    uint64_t source = call->may_have_acted ? known_id(holder, name) : 0;
    uint64_t old_target = source ? known_id(mutation.parent, to_name) : 0;
    if (call->may_have_acted && follow_rename(fs, call, node_find(holder, name), &mutation))
        return 0;
    error = hold_subject(fs, call, holder, name, &mutation);
    if (!error)
        error = rename_entry(fs, call, &mutation);
    if (error == -ENOENT && call->may_have_acted)
        return public_error(
            find_renamed(fs, call, &mutation, old_target == source ? 0 : old_target));
    if (!mutation.node)
        return public_error(error);
    /* Another client has made a target that takes more than one step. If not, it was a refusal. */
    if (error == -EEXIST && may_replace && !mutation.victim)
        error = rename_entry(fs, call, &mutation);
    if (error == -EEXIST && may_replace && !mutation.victim && !mutation.node->directory)
        error = -EACCES;
    return public_error(error);
}
