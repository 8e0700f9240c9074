/*
 * The data files. A file's number is that of its content, or negative for a pack. Recently used
 * descriptors stay open, because the kernel keeps its read-ahead state in them. Any thread may
 * call, and no other lock is taken while the one here is held.
 */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define OPEN_FILES 32

struct data_file {
    int64_t number;
    int fd;
    atomic_uint references;
};

struct files {
    const char *directory;
    pthread_mutex_t lock;               /* guards what follows */
    struct data_file *open[OPEN_FILES]; /* the latest first */
    GArray *holds;
};

void files_init(struct files *files, const char *directory);
void files_clear(struct files *files);

char *files_path(const struct files *files, int64_t number);

/* The number of the file with this name, or 0. */
int64_t files_parse_name(const char *name);

/* Never gives a file that has been deleted. files_put() ends its use. */
int files_get(struct files *files, int64_t number, bool create, struct data_file **file);
void files_put(struct data_file *file);

/* Succeeds if there is no such file. Ends the holds on it. */
int files_remove(struct files *files, int64_t number);

void files_close_idle(struct files *files);

/* Holds a file for passthrough: it may be removed, but not changed. `fd` identifies the hold. */
int files_hold(struct files *files, int64_t number, int fd);
void files_release(struct files *files, int fd);
void files_release_all(struct files *files);
/* By this daemon, so that its release will be heard. */
bool files_is_held(struct files *files, int64_t number);
/* The kernel keeps the descriptor of a hold, and with it an flock, beyond a daemon's end. */
bool files_may_change(struct files *files, int64_t number);
