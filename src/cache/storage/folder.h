/*
 * The cache folder: locking it, and noticing when its files are removed.
 *
 * The daemon holds an flock on the folder for as long as it uses it. It holds a second one on the
 * file "running" until it starts to exit, so that the next mount knows whether to wait. All calls
 * but folder_announce_exit() are for one thread at a time.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct folder {
    char *path;
    char *data_path;
    char *index_path; /* without symbolic links, as SQLite wants it; set by folder_lock() */
    int fd;
    int data_fd;
    struct stat index_seen, log_seen;
    pthread_mutex_t lock; /* a leaf; guards what follows */
    int running_fd;
    bool exiting;
};

void folder_init(struct folder *folder, const char *path);
void folder_clear(struct folder *folder);

/*
 * Makes the folder if need be, and locks it. Gives -EBUSY if another mount has it, and -EPERM if it
 * is not ours. With `wait`, it first gives that mount time to exit. Changes nothing inside.
 */
int folder_lock(struct folder *folder, bool wait);

void folder_announce_running(struct folder *folder);
void folder_announce_exit(struct folder *folder);

/* Removes all data, and replaces the index with an empty file. */
int folder_empty(struct folder *folder);

/* Notes the files of an open index. From then on, folder_is_intact() tells whether they remain. */
int folder_watch(struct folder *folder);
bool folder_is_intact(const struct folder *folder);

/* What the directories themselves take on disk. */
uint64_t folder_own_bytes(const struct folder *folder);

/* Removes a file or a tree, if there is one, without following symbolic links. */
int remove_tree(const char *path);
