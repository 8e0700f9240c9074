/* Copies that rescue files. None overwrites anything, and none counts before it is on disk. */
#pragma once

#include "commands.h"

/* Where the copies go, and those made so far. */
struct copies {
    const char *destination;
    json_t *made;
    bool is_complete;
};

struct original {
    const char *name; /* for complaints */
    const char *link; /* or NULL */
    bool is_directory;
    struct timespec mtime;
    uint64_t size;
    int (*write_to)(void *context, int fd);
    void *context;
};

/* `path` lies below the destination. Complains of a failure. */
bool copies_add(struct copies *copies, const char *path, const struct original *original);
/* Makes their names durable, and reports them. */
void copies_finish(struct copies *copies, const struct invocation *invocation);
