/* The directory that is mounted on. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "session.h"

#define DEAD_MOUNTS_MAX 8

static bool detach(const char *path)
{
    const char *command[] = {"fusermount3", "-u", "-z", "-q", "--", path, NULL};
    int status;

    if (geteuid() == 0)
        return umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0;
    return g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
                        &status, NULL) &&
           status == 0;
}

/* Unlike stat, statfs is never answered from the kernel's cache. */
static bool is_dead_mount(const char *path)
{
    struct statfs usage;

    return statfs(path, &usage) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

int mount_point_prepare(const char *path, char **cause)
{
    struct stat status;

    for (int i = 0; i < DEAD_MOUNTS_MAX && is_dead_mount(path) && detach(path); i++)
        log_info("cleared a dead mount from %s", path);

    int error = stat(path, &status) < 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    if (error)
        *cause = g_strdup_printf("cannot use the mount point %s: %s", path, g_strerror(error));
    return -error;
}

dev_t mount_point_device(const char *path)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) < 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

void mount_point_detach(const char *path, dev_t device)
{
    /* After `umount -l` another mount may have taken the place. */
    if (mount_point_device(path) == device)
        detach(path);
}
