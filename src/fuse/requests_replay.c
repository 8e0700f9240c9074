/* Answers the calls of the thread that replays changes. None of them changes anything. */
#include <errno.h>
#include <unistd.h>

#include "replay.h"

static struct replayer *replayer_of(fuse_req_t fuse)
{
    return ((struct session *)fuse_req_userdata(fuse))->replayer;
}

static bool is_replay(fuse_req_t fuse)
{
    pid_t pid = fuse_req_ctx(fuse)->pid;

    return pid && pid == replayer_of(fuse)->thread_id;
}

static void unlock(struct replayer *const *replayer)
{
    pthread_mutex_unlock(&(*replayer)->lock);
}

/* Hands any other thread's request on and returns, or else declares `replayer` and locks it. */
#define REPLAY_ONLY(operation, ...)                                                                \
    if (!is_replay(fuse)) {                                                                        \
        replayer_of(fuse)->plain.operation(fuse, __VA_ARGS__);                                     \
        return;                                                                                    \
    }                                                                                              \
    __attribute__((cleanup(unlock))) struct replayer *replayer = replayer_of(fuse);                \
    pthread_mutex_lock(&replayer->lock)

static struct role *role_of(struct replayer *replayer, uint64_t parent, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(replayer->roles); i++) {
        const struct fs_replay_name *staged = &replayer->change.names[i];

        if (replayer->roles[i].is_staged && staged->parent == parent &&
            g_str_equal(staged->name, name))
            return &replayer->roles[i];
    }
    return NULL;
}

/* The kernel keeps nothing of it, so the next program to use the name asks for the truth. */
static int describe(struct replayer *replayer, uint64_t ino, bool counted, struct fs_entry *entry)
{
    int error = ino < FIRST_GHOST ? fs_peek(replayer->session->fs, ino, NULL, counted, entry) : 0;

    if (ino >= FIRST_GHOST)
        entry->stat = (struct stat){
            .st_ino = ino,
            .st_mode = (replayer->change.is_directory ? S_IFDIR : S_IFREG) | S_IRWXU,
            .st_uid = geteuid(),
            .st_gid = getegid(),
        };
    entry->stat.st_nlink = 1;
    entry->attr_lifetime = entry->name_lifetime = 0;
    return error;
}

static void reply_attr(fuse_req_t fuse, struct replayer *replayer, uint64_t ino)
{
    struct fs_entry entry = {0};
    int error = ino >= FIRST_GHOST || ino == replayer->change.ino
                    ? describe(replayer, ino, false, &entry)
                    : fs_peek(replayer->session->fs, ino, NULL, false, &entry);

    if (error)
        fuse_reply_err(fuse, -error);
    else
        fuse_reply_attr(fuse, &entry.stat, lifetime_to_fuse(entry.attr_lifetime));
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    REPLAY_ONLY(lookup, parent, name);
    struct fs *fs = replayer->session->fs;
    struct role *role = role_of(replayer, parent, name);
    struct fs_entry entry = {0};
    int error = -ENOENT;

    if (!role)
        error = fs_peek(fs, parent, name, true, &entry);
    else if (role->ino)
        error = describe(replayer, role->ino, true, &entry);
    if (role)
        role->was_looked_up = true;
    reply_entry(fuse, fs, error, &entry);
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file)
{
    REPLAY_ONLY(getattr, ino, file);
    reply_attr(fuse, replayer, ino);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t ino, struct stat *stat, int fields,
                       struct fuse_file_info *file)
{
    REPLAY_ONLY(setattr, ino, stat, fields, file);
    reply_attr(fuse, replayer, ino);
}

static void reply_creation(fuse_req_t fuse, struct replayer *replayer)
{
    struct fs_entry entry = {0};

    reply_entry(fuse, replayer->session->fs, describe(replayer, replayer->ghost, true, &entry),
                &entry);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    REPLAY_ONLY(mknod, parent, name, mode, device);
    reply_creation(fuse, replayer);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode)
{
    REPLAY_ONLY(mkdir, parent, name, mode);
    reply_creation(fuse, replayer);
}

static int error_for(struct replayer *replayer, uint64_t parent, const char *name)
{
    const struct role *role = role_of(replayer, parent, name);

    return role && role->was_looked_up ? 0 : EBUSY;
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    REPLAY_ONLY(unlink, parent, name);
    fuse_reply_err(fuse, error_for(replayer, parent, name));
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    REPLAY_ONLY(rmdir, parent, name);
    fuse_reply_err(fuse, error_for(replayer, parent, name));
}

static void on_rename(fuse_req_t fuse, fuse_ino_t parent, const char *name, fuse_ino_t to_parent,
                      const char *to_name, unsigned flags)
{
    REPLAY_ONLY(rename, parent, name, to_parent, to_name, flags);
    fuse_reply_err(fuse,
                   error_for(replayer, parent, name) ?: error_for(replayer, to_parent, to_name));
}

/* It gets no handle, so its release does nothing. */
static void on_open(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file)
{
    REPLAY_ONLY(open, ino, file);
    file->keep_cache = file->noflush = true;
    fuse_reply_open(fuse, file);
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t ino)
{
    REPLAY_ONLY(statfs, ino);
    replayer->was_reached = true;
    fuse_reply_statfs(fuse, &(struct statvfs){0});
}

void add_replay_operations(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = on_lookup;
    operations->getattr = on_getattr;
    operations->setattr = on_setattr;
    operations->mknod = on_mknod;
    operations->mkdir = on_mkdir;
    operations->unlink = on_unlink;
    operations->rmdir = on_rmdir;
    operations->rename = on_rename;
    operations->open = on_open;
    operations->statfs = on_statfs;
}
