/*
 * Calls fs.h by path and by descriptor, as the kernel and the FUSE layer do for a program, but with
 * no caches of its own. A program has one mount at a time.
 *
 * Calls that return an int give 0 or a negative errno, and any thread may make them. All others
 * belong on the test's thread.
 */
#pragma once

#include <fcntl.h>

#include "cifscache/fs.h"
#include "cifscache/fs_admin.h"

/* How long a test waits for what should take milliseconds. */
#define PATIENCE (60 * SECOND)

/* Prefetch is off and answers are trusted for an hour, so that only the test causes requests. */
extern struct config *config;
extern struct fs *fs; /* NULL while nothing is mounted */

/* A fresh config, with empty folders for the cache and the journal. */
void driver_begin(void);
/* Closes what is open, stops the mount and removes its folders. */
void driver_end(void);

int try_mount(void);
/* Uploads nothing more, as when the daemon is killed. */
void kill_mount(void);
void stop_mount(void);
void remove_cache(void);

typedef struct descriptor Descriptor;

int try_open(const char *path, int flags, Descriptor **result);
int try_pwrite(Descriptor *file, uint64_t offset, GBytes *bytes);
/* At the descriptor's position, or with O_APPEND at the end that it last saw. */
int try_write(Descriptor *file, GBytes *bytes);
/* Short only at the end of the file. The caller unrefs the result. */
int try_pread(Descriptor *file, uint64_t offset, uint64_t length, GBytes **result);
int try_ftruncate(Descriptor *file, uint64_t size);
int try_fsetattr(Descriptor *file, struct fs_attr_change change);
int try_fsync(Descriptor *file);
/* As the kernel's request of that number, which it may be sending again after a crash. */
int try_fsync_as(Descriptor *file, uint64_t request, bool is_repeat);
int try_close(Descriptor *file);
/* All that are open, without a flush. */
void descriptors_release(void);

int try_stat(const char *path, struct fs_entry *entry);
int try_setattr(const char *path, struct fs_attr_change change);
/* The names, sorted, with spaces between them. The caller frees the result. */
int try_list(const char *path, char **result);
int try_mkdir(const char *path);
int try_rmdir(const char *path);
int try_unlink(const char *path);
int try_rename(const char *path, const char *to);

/* The commands of cifscachectl. */
int try_sync(void);
int try_refresh(const char *path);
int try_discard(const char *path);
/* Whether the cache on the disk has all of a file. */
bool is_cached(const char *path);
/* Whether the uploader has nothing left to do for a file. */
bool is_uploaded(const char *path);
/* Valid until the next call. */
const struct fs_status *mount_status(void);

/* Hears of data that is pushed into the kernel. While it is NULL, the kernel refuses that. */
extern void (*on_push)(uint64_t ino);

/* Whether the kernel was told to drop that inode's pages since the mount started. */
bool kernel_dropped_data(uint64_t ino);

/* Runs one call that the test is going to hold up. */
void background_start(int (*call)(void));
int background_result(void);
