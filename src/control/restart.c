/* The client's side of a restart. */
#include <errno.h>
#include <unistd.h>

#include "cifscache/user_text.h"
#include "protocol.h"

/* A successor has to take on every inode that the kernel knows, which can be millions. */
#define SUCCESSION_TIME_MAX (300 * SECOND)
#define POLL_INTERVAL (5 * MILLISECOND)

static int call_daemon(const struct mount_entry *mount, const json_t *request, json_t **result)
{
    struct control_client *client = NULL;
    int error = control_connect(mount, &client) ?: control_send(client, request);

    if (!error)
        error = control_await(client, NULL, result);

    control_client_free(client);
    return error;
}

static json_int_t count_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static int await_successor(const struct mount_entry *mount, const json_t *before, json_t **status)
{
    g_autoptr(json_t) request = json_pack("{ss}", "command", "status");
    usec_t deadline = clock_now() + SUCCESSION_TIME_MAX;

    while (clock_now() < deadline) {
        g_autoptr(json_t) now = NULL;
        int error = call_daemon(mount, request, &now);

        if (error == -ESRCH)
            return error;
        if (!error && count_at(now, "restarts") > count_at(before, "restarts")) {
            *status = g_steal_pointer(&now);
            return 0;
        }
        g_usleep(POLL_INTERVAL);
    }
    return -ETIMEDOUT;
}

int control_restart(const struct mount_entry *mount, const char *options, bool replaces,
                    json_t **status, char **cause)
{
    g_autofree char *folder = getcwd(NULL, 0);
    g_autoptr(json_t) request =
        json_pack("{ss ss* so* sb}", "command", "restart", "options", options, "folder",
                  json_string(folder), "replaces", replaces);
    g_autoptr(json_t) before = NULL;

    if (!request)
        return fail_with(-EINVAL, cause, "the options are not UTF-8");

    int error = call_daemon(mount, request, &before);
    const char *refusal = json_string_value(json_object_get(before, "refusal"));
    if (error == -EOPNOTSUPP)
        return fail_with(error, cause,
                         "its daemon is too old for that; unmount it, and mount it again");
    if (refusal)
        return fail_with(-EINVAL, cause, "%s; the daemon stays as it is", refusal);
    if (error || (error = await_successor(mount, before, status)))
        return error;
    if (count_at(*status, "crashes") > count_at(before, "crashes"))
        return fail_with(-EIO, cause,
                         "the restart has failed half way, as the log explains; a daemon with the "
                         "former options has taken over");
    return 0;
}
