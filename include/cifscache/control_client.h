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

/* Whether /etc/fstab has a line of ours for the resolved `mount_point`. */
bool fstab_has(const char *mount_point);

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

/*
 * The daemons that still upload after their unmount from `point`, or from anywhere if NULL. With a
 * `table`, also all that it lacks: they are lazily unmounted, or have yet to hear of their unmount.
 */
GPtrArray *control_connect_unmounted(const char *point, const struct mount_table *table);

const char *control_client_point(const struct control_client *client);
void control_client_free(struct control_client *client);

/* Any of its functions may be NULL. */
struct control_listener {
    void (*progress)(void *context, const json_t *progress);
    void (*failed)(void *context, const char *path, int error);
    void *context;
    void (*event)(void *context, const json_t *event);
};

/*
 * Has a new daemon take the mount over, and returns its status. On failure `*cause` is a sentence
 * for the user, unless the error is one of control_connect() or control_await().
 */
int control_restart(const struct mount_entry *mount, const char *options, bool replaces,
                    json_t **status, char **cause);

/* Sends {"command", "paths", "metadata", "side"}. The daemon starts on it at once. */
int control_send(struct control_client *client, const json_t *request);

/*
 * Waits for the outcome: the command's own error, or -ECONNRESET if the daemon went away before it
 * had one. `listener` and `result` may be NULL.
 */
int control_await(struct control_client *client, const struct control_listener *listener,
                  json_t **result);
