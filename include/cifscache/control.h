/*
 * The daemon's side of the control socket, and the metrics file. One thread makes these calls; the
 * work happens on threads of this layer's own, which use the filesystem until control_stop().
 */
#pragma once

#include <sys/types.h>

#include "cifscache/config.h"

struct control;
struct fs;

/* What `cifscachectl restart` asks for. */
struct restart_order {
    const char *options; /* may be NULL */
    const char *folder;  /* where relative paths in them start */
    bool replaces;       /* they are the only ones, and no addition */
};

struct control_setup {
    const struct config *config;
    struct fs *fs;
    int listener; /* from control_listen(); it stays the caller's */
    unsigned restarts;
    unsigned crashes;
    /* Returns once a successor is ready, or with the `*cause` for which there is none. Blocks. */
    int (*restart)(void *context, const struct restart_order *order, char **cause);
    void *context;
};

/* `device` is the st_dev of the mount, by which clients find it. Returns the socket. */
int control_listen(const char *mount_point, dev_t device);
int control_start(const struct control_setup *setup, struct control **control);

/* A successor is about to take over: jobs stop, and their clients are told to ask again. Frees. */
void control_leave(struct control *control);

/* The mount is going away: from now on only reports and `sync` are served, and other jobs stop. */
void control_unmounted(struct control *control);

/* Lets the last answers go out, ends the connections, and frees. Blocks. Takes NULL. */
void control_stop(struct control *control);
