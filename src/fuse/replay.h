/* What the thread that replays changes shares with the threads that answer it. */
#pragma once

#include "cifscache/fs_replay.h"
#include "session.h"

/* A *ghost* is an inode that stands for a file during one replay. No real one has such a number. */
#define FIRST_GHOST (UINT64_C(1) << 63)

/* What a name of the change is said to lead to. */
struct role {
    bool is_staged;
    uint64_t ino;       /* 0 for nothing */
    bool was_looked_up; /* so that the kernel acts on that inode, and not on one that it has kept */
};

struct replayer {
    struct session *session;
    struct fuse_lowlevel_ops plain; /* for the requests of every other thread */
    dev_t device;
    pthread_t thread;
    _Atomic pid_t thread_id;
    _Atomic bool was_reached; /* a statfs of the thread has arrived here */

    pthread_mutex_t lock; /* above the filesystem's; the thread reads what follows without it */
    struct fs_replay change;
    struct role roles[2];
    uint64_t ghost;
};

/* requests_replay.c */
void add_replay_operations(struct fuse_lowlevel_ops *operations);
