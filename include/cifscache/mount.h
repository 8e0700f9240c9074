/* One mount from start to end: the filesystem, and the FUSE session that serves it. */
#pragma once

#include <sys/types.h>

#include "cifscache/fs_succession.h"
struct mount;

/*
 * Logs in, opens the cache and the journal, mounts, and returns once the mount answers. `config`
 * must outlive the mount. On failure `*cause` is a sentence for the user.
 */
int mount_start(const struct config *config, struct mount **result, char **cause);

/* What keeps a mount alive between two daemons. */
struct mount_device {
    int fd;
    int requests_fd; /* -1 if a successor is to open its own */
    dev_t number;    /* the st_dev of the mount's files */
};

/*
 * Takes over `fs`, from fs_log_in(), and a predecessor's mount. Nothing is served before
 * mount_resume(), so a failure in between leaves the legacy good for another try.
 */
int mount_inherit(const struct config *config, struct fs *fs, struct mount_device device,
                  const struct fs_legacy *legacy, struct mount **result, char **cause);
int mount_resume(struct mount *mount, const struct fs_legacy *legacy, char **cause);

/* Stops serving, and leaves the mount for a successor. See fs_hand_over(). */
GArray *mount_hand_over(struct mount *mount);

/* Has the kernel send again what a dead daemon has not answered. False if it cannot. */
bool mount_resend_requests(int device_fd);
/* Takes a mount that no daemon serves out of the mount table. */
void mount_abandon(const char *mount_point, dev_t device);

struct fs *mount_fs(struct mount *mount);

struct mount_device mount_device(const struct mount *mount);

/* Becomes readable when someone has unmounted it. */
int mount_ended_fd(const struct mount *mount);

/* Unmounts if need be, then uploads pending changes for as long as the server answers. */
void mount_stop(struct mount *mount);

/* After mount_stop(), and once nothing else uses the filesystem. */
void mount_free(struct mount *mount);
