/* Finding a mount's daemon, and talking to it. Nothing here touches a mount. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

#define CONTROL_PATHS_MAX 1000000

/* A line of the mount table. */
struct mount_entry {
    char *point;
    char *root; /* for a bind mount, the folder that shows at `point`, as in path.h */
    char *source;
    dev_t device;
    uid_t owner;
    bool is_ours;
};

struct mount_table {
    GPtrArray *entries; /* of struct mount_entry */
    GStrv our_points;
};

int mount_table_read(struct mount_table *table);
void mount_table_clear(struct mount_table *table);

/* The cifscache mount that holds the resolved `path`, or NULL. `*inner` is the path within it. */
const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path,
                                           char **inner);

/* One request to one daemon. */
struct control_client;

/*
 * -EACCES unless we are root or the mount's owner, -ESRCH if its daemon is gone, -ETIMEDOUT if it
 * does not answer, -EPROTONOSUPPORT if it is of another version.
 */
int control_connect(const struct mount_entry *mount, struct control_client **client);

/* The daemons that were unmounted from `point`, or from anywhere if NULL, and are still uploading.
 */
GPtrArray *control_connect_unmounted(const char *point);

const char *control_client_point(const struct control_client *client);
void control_client_free(struct control_client *client);

struct control_listener {
    void (*progress)(void *context, const json_t *progress);
    void (*failed)(void *context, const char *path, int error);
    void *context;
};

/*
 * Sends {"command", "paths", "metadata"} and waits for the outcome: the command's own error, or
 * -ECONNRESET if the daemon went away. `listener` and `result` may be NULL.
 */
int control_call(struct control_client *client, const json_t *request,
                 const struct control_listener *listener, json_t **result);
