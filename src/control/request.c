#include "request.h"

#include <errno.h>

#include "cifscache/control_client.h"
#include "cifscache/path.h"

static const char *const command_names[] = {
    [COMMAND_STATUS] = "status",   [COMMAND_METRICS] = "metrics",
    [COMMAND_SYNC] = "sync",       [COMMAND_LS] = "ls",
    [COMMAND_DISCARD] = "discard", [COMMAND_WARM] = "warm",
    [COMMAND_PIN] = "pin",         [COMMAND_UNPIN] = "unpin",
    [COMMAND_EVICT] = "evict",     [COMMAND_REFRESH] = "refresh",
    [COMMAND_VERIFY] = "verify",   [COMMAND_CHECK] = "check",
    [COMMAND_PENDING] = "pending", [COMMAND_CONFLICTS] = "conflicts",
    [COMMAND_AUDIT] = "audit",     [COMMAND_EVENTS] = "events",
    [COMMAND_RESOLVE] = "resolve", [COMMAND_SNAPSHOTS] = "snapshots",
    [COMMAND_RESTART] = "restart",
};

static GStrv take_paths(const json_t *array, size_t least, size_t most)
{
    size_t count = json_array_size(array);

    if (count < least || count > most)
        return NULL;

    g_auto(GStrv) paths = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        paths[i] = g_strdup(json_string_value(json_array_get(array, i)));
        if (!paths[i] || !path_is_valid(paths[i]))
            return NULL;
    }
    return g_steal_pointer(&paths);
}

static enum fs_side side_of(const json_t *message)
{
    const char *side = json_string_value(json_object_get(message, "side"));

    if (!g_strcmp0(side, "ours"))
        return SIDE_OURS;
    return g_strcmp0(side, "theirs") ? SIDE_BOTH : SIDE_THEIRS;
}

int request_parse(const char *line, struct request *request)
{
    g_autoptr(json_t) message = json_loads(line, 0, NULL);
    const char *name = json_string_value(json_object_get(message, "command"));
    size_t command = 0;

    if (!name)
        return -EBADMSG;
    while (!g_str_equal(name, command_names[command])) {
        if (++command == G_N_ELEMENTS(command_names))
            return -EOPNOTSUPP;
    }
    GStrv paths = take_paths(json_object_get(message, "paths"), command >= COMMAND_LS,
                             command >= COMMAND_WARM ? CONTROL_PATHS_MAX : 1);
    if (!paths)
        return -EBADMSG;
    *request = (struct request){command,
                                paths,
                                json_is_true(json_object_get(message, "metadata")),
                                side_of(message),
                                g_strdup(json_string_value(json_object_get(message, "options"))),
                                g_strdup(json_string_value(json_object_get(message, "folder"))),
                                json_is_true(json_object_get(message, "replaces"))};
    return 0;
}

void request_clear(struct request *request)
{
    g_strfreev(request->paths);
    secret_free(request->options);
    g_free(request->folder);
}
