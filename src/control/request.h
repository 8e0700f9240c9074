/* What a client may ask. Nothing in a request reaches the filesystem before it has passed here. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "cifscache/fs_admin.h"

enum command {
    COMMAND_STATUS,
    COMMAND_METRICS,
    COMMAND_SYNC,
    COMMAND_RESTART,
    /* From here on, they take paths and need the mount. */
    COMMAND_LS,
    COMMAND_PENDING,
    COMMAND_CONFLICTS,
    COMMAND_AUDIT,
    COMMAND_EVENTS,
    COMMAND_CHECK,
    COMMAND_SNAPSHOTS,
    COMMAND_DISCARD,
    COMMAND_WARM,
    COMMAND_PIN,
    COMMAND_UNPIN,
    COMMAND_EVICT,
    COMMAND_REFRESH,
    COMMAND_VERIFY,
    COMMAND_RESOLVE,
};

struct request {
    enum command command;
    GStrv paths; /* as in path.h; at least one for the commands that take them */
    bool metadata_only;
    enum fs_side side;
    /* Of a restart; both may be NULL. */
    char *options;
    char *folder;
    bool replaces;
};

/* -EBADMSG, or -EOPNOTSUPP for an unknown command. */
int request_parse(const char *line, struct request *request);
void request_clear(struct request *request);
