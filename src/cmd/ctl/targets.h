/* From the paths that the user named to the daemons that serve them. Failures are complained of. */
#pragma once

#include "cifscache/control_client.h"

/* One mount, and the paths within it that a command is about. */
struct target {
    const struct mount_entry *mount; /* NULL for a daemon that still uploads after its unmount */
    struct control_client *client;   /* to such a daemon from the start, else during a request */
    json_t *request;                 /* the latest, for a successor of the daemon */
    int send_error;
    char *point;
    json_t *paths;
};

struct targets {
    struct mount_table table;
    GPtrArray *list;    /* of struct target */
    bool unmounted_too; /* a path may also name where such a daemon was mounted */
    bool unlisted_too;  /* and any other daemon that `table` lacks counts as one */
};

bool targets_init(struct targets *targets);
void targets_clear(struct targets *targets);

/* `origin` starts a complaint, as in "list.txt:3: ". */
bool targets_add(struct targets *targets, const char *path, const char *origin);

/* Every mount that the user may control. */
void targets_add_all(struct targets *targets);

/* Adds the paths of a list file, or of stdin for "-". False if any of it could not be used. */
bool targets_add_list(struct targets *targets, const char *file, bool nul_separated);

/* The first of its paths, or the root. */
const char *target_path(const struct target *target);

/* Where a path within the mount is on this machine. Lent as in screen.h. */
const char *target_local_path(const struct target *target, const char *path);

/* Like control_send() and control_await(), on a new connection. The second has all errors. */
void target_send(struct target *target, const json_t *request);
int target_await(struct target *target, const struct control_listener *listener, json_t **result);

/* Asks for a report on `path`, or on the mount if NULL. Returns NULL after a complaint. */
json_t *target_report(struct target *target, const char *command, const char *path);

/* What an error of target_await() means to the user. Lent. */
const char *error_text(int error);
