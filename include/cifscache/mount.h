/* One mount from start to end: the filesystem, and the FUSE session that serves it. */
#pragma once

#include <sys/types.h>

#include "cifscache/config.h"

struct fs;
struct mount;

/*
 * Logs in, opens the cache and the journal, mounts, and returns once the mount answers. Call it
 * while the process has one thread, and keep that thread alive. `config` must outlive the mount. On
 * failure `*cause` is a sentence for the user.
 */
int mount_start(const struct config *config, struct mount **result, char **cause);

struct fs *mount_fs(struct mount *mount);

/* The st_dev of the mount's files. */
dev_t mount_device(const struct mount *mount);

/* Becomes readable when someone has unmounted it. */
int mount_ended_fd(const struct mount *mount);

/* Unmounts if need be, then uploads pending changes for as long as the server answers. */
void mount_stop(struct mount *mount);

/* After mount_stop(), and once nothing else uses the filesystem. */
void mount_free(struct mount *mount);
