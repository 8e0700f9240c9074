#include "folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cifscache/clock.h"
#include "cifscache/disk.h"

/* How long to wait for the holder to announce its exit: umount returns before it does. */
#define ANNOUNCEMENT_DELAY (2 * SECOND)
#define LOCK_POLL (5 * MILLISECOND)

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static void replace_fd(int *fd, int with)
{
    if (*fd >= 0)
        close(*fd);
    *fd = with;
}

void folder_init(struct folder *folder, const char *path)
{
    *folder = (struct folder){.fd = -1, .data_fd = -1, .running_fd = -1};
    folder->path = g_strdup(path);
    folder->data_path = g_build_filename(path, "data", NULL);
    pthread_mutex_init(&folder->lock, NULL);
}

void folder_clear(struct folder *folder)
{
    replace_fd(&folder->running_fd, -1);
    replace_fd(&folder->data_fd, -1);
    /* A child that has not reached its exec still shares the lock. */
    if (folder->fd >= 0)
        flock(folder->fd, LOCK_UN);
    replace_fd(&folder->fd, -1);
    g_free(folder->path);
    g_free(folder->data_path);
    g_free(folder->index_path);
    pthread_mutex_destroy(&folder->lock);
}

static bool is_file(int directory, const char *name, const struct stat *known)
{
    struct stat now;

    return fstatat(directory, name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           now.st_dev == known->st_dev && now.st_ino == known->st_ino;
}

static bool is_at(int fd, const char *path)
{
    struct stat known;

    return fd >= 0 && fstat(fd, &known) == 0 && is_file(AT_FDCWD, path, &known);
}

static bool holder_is_exiting(int fd)
{
    int running = openat(fd, "running", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool exiting = running >= 0 && flock(running, LOCK_SH | LOCK_NB) == 0;

    replace_fd(&running, -1);
    return exiting;
}

static int take_lock(int fd, bool wait)
{
    usec_t deadline = wait ? clock_now() + ANNOUNCEMENT_DELAY : 0;

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return -errno;
        if (wait && holder_is_exiting(fd))
            deadline = clock_now() + ANNOUNCEMENT_DELAY;
        if (clock_now() >= deadline)
            return -EBUSY;
        g_usleep(LOCK_POLL);
    }
    return 0;
}

/* -errno, but never -EPERM, which is reserved for a folder of another user. */
static int system_error(void)
{
    return errno == EPERM ? -EACCES : -errno;
}

static int open_private(const char *path)
{
    struct stat status;
    int error = g_mkdir_with_parents(path, 0700) < 0 ? system_error() : 0;

    if (lstat(path, &status) < 0)
        return error ? error : -errno;
    if (S_ISLNK(status.st_mode) || status.st_uid != geteuid())
        return -EPERM;
    int fd = open(path, DIRECTORY_FLAGS);
    if (fd < 0)
        return -errno;
    if (!is_file(fd, ".", &status))
        error = -EPERM;
    else if ((status.st_mode & 0777) != 0700 && fchmod(fd, 0700) < 0)
        error = system_error();
    if (error < 0)
        close(fd);
    return error < 0 ? error : fd;
}

int folder_lock(struct folder *folder, bool wait)
{
    if (is_at(folder->fd, folder->path))
        return 0;
    replace_fd(&folder->fd, -1);

    int fd = open_private(folder->path);
    if (fd < 0)
        return fd;
    g_autofree char *real_path = realpath(folder->path, NULL);
    int error = real_path ? take_lock(fd, wait) : -errno;
    if (error < 0) {
        close(fd);
        return error;
    }
    folder->fd = fd;
    g_free(folder->index_path);
    folder->index_path = g_build_filename(real_path, "index", NULL);
    return 0;
}

void folder_announce_running(struct folder *folder)
{
    g_autofree char *path = g_build_filename(folder->path, "running", NULL);

    pthread_mutex_lock(&folder->lock);
    if (!is_at(folder->running_fd, path)) {
        int fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

        replace_fd(&folder->running_fd, fd);
        if (fd >= 0 && !folder->exiting)
            flock(fd, LOCK_EX);
    }
    pthread_mutex_unlock(&folder->lock);
}

void folder_announce_exit(struct folder *folder)
{
    pthread_mutex_lock(&folder->lock);
    folder->exiting = true;
    if (folder->running_fd >= 0)
        flock(folder->running_fd, LOCK_UN);
    pthread_mutex_unlock(&folder->lock);
}

static int remove_one(const char *path, const struct stat *status G_GNUC_UNUSED,
                      int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int remove_tree(const char *path)
{
    int result = nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);

    return result < 0 && errno != ENOENT ? -errno : 0;
}

int folder_empty(struct folder *folder)
{
    g_autofree char *log_path = g_strconcat(folder->index_path, "-wal", NULL);

    /* The index goes first: without it, the next mount finishes this job. */
    const char *paths[] = {folder->index_path, log_path, folder->data_path};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        int error = remove_tree(paths[i]);
        if (error < 0)
            return error;
    }
    if (mkdir(folder->data_path, 0700) < 0)
        return -errno;
    int fd = disk_open(DISK_CACHE, folder->index_path, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}

int folder_watch(struct folder *folder)
{
    replace_fd(&folder->data_fd, open(folder->data_path, DIRECTORY_FLAGS));
    if (folder->data_fd < 0 || fstatat(folder->fd, "index", &folder->index_seen, 0) < 0 ||
        fstatat(folder->fd, "index-wal", &folder->log_seen, 0) < 0)
        return -errno;
    return 0;
}

bool folder_is_intact(const struct folder *folder)
{
    return is_at(folder->data_fd, folder->data_path) &&
           is_file(folder->fd, "index", &folder->index_seen) &&
           is_file(folder->fd, "index-wal", &folder->log_seen);
}

static uint64_t bytes_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

uint64_t folder_own_bytes(const struct folder *folder)
{
    return bytes_of(folder->fd) + bytes_of(folder->data_fd);
}
