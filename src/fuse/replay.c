/*
 * Makes the kernel raise inotify events for other clients' changes: a thread repeats each of them
 * on the mount, and requests_replay.c answers its calls.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "replay.h"

static void close_descriptor(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#define CLOSED_AT_END __attribute__((cleanup(close_descriptor)))

/* Something else may have been mounted there since, on which these calls would do real harm. */
static bool is_our_mount(struct replayer *replayer, int root)
{
    struct statx status;
    struct statfs usage;

    replayer->was_reached = false;
    return statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
           makedev(status.stx_dev_major, status.stx_dev_minor) == replayer->device &&
           fstatfs(root, &usage) == 0 && replayer->was_reached;
}

static int open_below(int directory, const char *path, int flags)
{
    struct open_how how = {
        .flags = flags | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS,
    };

    return (int)syscall(SYS_openat2, directory, *path ? path : ".", &how, sizeof(how));
}

static void set_role(struct replayer *replayer, size_t index, struct role role)
{
    const struct fs_replay_name *name = &replayer->change.names[index];

    pthread_mutex_lock(&replayer->lock);
    replayer->roles[index] = role;
    pthread_mutex_unlock(&replayer->lock);
    kernel_expire_entry(replayer->session, name->parent, name->name);
}

/* The kernel has to ask again about the name, and is then told `ino`, or with 0 that it is free. */
static void stage(struct replayer *replayer, size_t index, uint64_t ino)
{
    set_role(replayer, index, (struct role){.is_staged = true, .ino = ino});
}

/* A program may have the real entry as its working directory, which a lookup ties in again. */
static void restore(struct replayer *replayer, size_t index, int directory)
{
    set_role(replayer, index, (struct role){0});
    faccessat(directory, replayer->change.names[index].name, F_OK, AT_SYMLINK_NOFOLLOW);
}

/* The file may be one that cannot be opened for writing, such as a running program. */
static void replay_edit(struct replayer *replayer, int directory, bool of_data)
{
    const char *name = replayer->change.names[0].name;
    const struct timespec times[] = {{.tv_nsec = of_data ? UTIME_OMIT : UTIME_NOW},
                                     {.tv_nsec = UTIME_NOW}};

    stage(replayer, 0, replayer->change.ino ? replayer->change.ino : replayer->ghost);

    CLOSED_AT_END int file = of_data ? open_below(directory, name, O_WRONLY | O_NONBLOCK) : -1;
    CLOSED_AT_END int path = open_below(directory, name, O_PATH | O_NOFOLLOW);
    if (path >= 0)
        utimensat(path, "", times, AT_EMPTY_PATH);
}

static void replay_creation(struct replayer *replayer, int directory)
{
    const char *name = replayer->change.names[0].name;

    stage(replayer, 0, 0);
    if (replayer->change.is_directory) {
        mkdirat(directory, name, ACCESSPERMS);
        restore(replayer, 0, directory);
    } else {
        mknodat(directory, name, S_IFREG | DEFFILEMODE, 0);
        replay_edit(replayer, directory, true);
    }
}

static void replay_rename(struct replayer *replayer, int root, int directory)
{
    const struct fs_replay *change = &replayer->change;
    CLOSED_AT_END int to = open_below(root, change->names[1].directory, O_PATH | O_DIRECTORY);

    stage(replayer, 0, change->ino ? change->ino : replayer->ghost);
    stage(replayer, 1, 0);
    /* This moves a directory back that a program has found under its new name already. */
    faccessat(directory, change->names[0].name, F_OK, AT_SYMLINK_NOFOLLOW);
    /* A program may have put a new file's entry there since, which must not be moved. */
    pthread_mutex_lock(&replayer->lock);
    replayer->roles[0].was_looked_up = false;
    pthread_mutex_unlock(&replayer->lock);
    if (renameat(directory, change->names[0].name, to, change->names[1].name) < 0)
        restore(replayer, 1, to);
}

static void replay(struct replayer *replayer)
{
    const struct fs_replay *change = &replayer->change;
    CLOSED_AT_END int root =
        open(replayer->session->config->mount_point, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLOSED_AT_END int directory =
        is_our_mount(replayer, root)
            ? open_below(root, change->names[0].directory, O_PATH | O_DIRECTORY)
            : -1;

    if (directory < 0)
        return;
    switch (change->kind) {
    case CHANGED_ADDED:
        replay_creation(replayer, directory);
        break;
    case CHANGED_REMOVED:
        stage(replayer, 0, change->ino ? change->ino : replayer->ghost);
        unlinkat(directory, change->names[0].name, change->is_directory ? AT_REMOVEDIR : 0);
        break;
    case CHANGED_RENAMED:
        replay_rename(replayer, root, directory);
        break;
    default:
        replay_edit(replayer, directory, change->kind == CHANGED_MODIFIED);
    }
}

static void *run(void *argument)
{
    struct replayer *replayer = argument;
    struct fs_replay change;

    pthread_setname_np(pthread_self(), "replay");
    replayer->thread_id = gettid();
    device_note_replayer(replayer->session);
    while (!fs_next_replay(replayer->session->fs, &change)) {
        pthread_mutex_lock(&replayer->lock);
        fs_replay_clear(&replayer->change);
        replayer->change = change;
        replayer->roles[0] = replayer->roles[1] = (struct role){0};
        replayer->ghost++;
        pthread_mutex_unlock(&replayer->lock);
        replay(replayer);
    }
    replayer->thread_id = 0;
    return NULL;
}

struct replayer *replayer_new(struct session *session, struct fuse_lowlevel_ops *operations)
{
    struct replayer *replayer = g_new(struct replayer, 1);

    /* The kernel may still have the ghosts of a predecessor, which has made fewer than one a
     * microsecond. */
    *replayer = (struct replayer){
        .session = session, .plain = *operations, .ghost = FIRST_GHOST + clock_now()};
    pthread_mutex_init(&replayer->lock, NULL);
    add_replay_operations(operations);
    return replayer;
}

int replayer_start(struct replayer *replayer, dev_t device)
{
    replayer->device = device;
    return -pthread_create(&replayer->thread, NULL, run, replayer);
}

void replayer_stop(struct replayer *replayer)
{
    if (replayer && replayer->thread)
        pthread_join(replayer->thread, NULL);
    if (replayer)
        replayer->thread = 0;
}

void replayer_free(struct replayer *replayer)
{
    if (!replayer)
        return;
    fs_replay_clear(&replayer->change);
    pthread_mutex_destroy(&replayer->lock);
    g_free(replayer);
}
