#include "targets.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cifscache/local_path.h"
#include "cifscache/path.h"
#include "screen.h"

static void target_free(void *pointer)
{
    struct target *target = pointer;

    control_client_free(target->client);
    g_free(target->point);
    json_decref(target->paths);
    json_decref(target->request);
    g_free(target);
}

bool targets_init(struct targets *targets)
{
    *targets = (struct targets){.list = g_ptr_array_new_with_free_func(target_free)};
    return mount_table_read(&targets->table) == 0 || complain("cannot read /proc/self/mountinfo");
}

void targets_clear(struct targets *targets)
{
    g_ptr_array_unref(targets->list);
    mount_table_clear(&targets->table);
}

static struct target *add_target(struct targets *targets, const char *point)
{
    struct target *target = g_new0(struct target, 1);

    target->point = g_strdup(point);
    target->paths = json_array();
    g_ptr_array_add(targets->list, target);
    return target;
}

/* Bind mounts of one mount share its daemon, and so its target. */
static struct target *target_of(struct targets *targets, const struct mount_entry *mount)
{
    for (unsigned i = 0; i < targets->list->len; i++) {
        struct target *target = targets->list->pdata[i];

        if (target->mount && target->mount->device == mount->device)
            return target;
    }
    struct target *target = add_target(targets, mount->point);
    target->mount = mount;
    return target;
}

static bool add_unmounted(struct targets *targets, const char *point)
{
    g_autoptr(GPtrArray) clients =
        control_connect_unmounted(point, targets->unlisted_too ? &targets->table : NULL);

    for (unsigned i = 0; i < clients->len; i++)
        add_target(targets, control_client_point(clients->pdata[i]))->client = clients->pdata[i];
    return clients->len;
}

bool targets_add(struct targets *targets, const char *path, const char *origin)
{
    g_autofree char *resolved = local_path_resolve(path, targets->table.our_points);
    g_autofree char *inner = NULL;

    if (!resolved || !*path)
        return complain("%s'%s': %s", origin, path, g_strerror(resolved ? ENOENT : errno));

    const struct mount_entry *mount = mount_table_find(&targets->table, resolved, &inner);
    if (!mount)
        return (targets->unmounted_too && add_unmounted(targets, resolved)) ||
               complain("%s%s is not in a cifscache mount", origin, resolved);
    if (!g_utf8_validate(inner, -1, NULL))
        return complain("%s%s: names on a share are UTF-8, and this is not", origin, path);
    if (!path_is_valid(inner))
        return complain("%s%s: %s", origin, shortened(shown(path), 60), g_strerror(ENAMETOOLONG));
    json_array_append_new(target_of(targets, mount)->paths, json_string(inner));
    return true;
}

void targets_add_all(struct targets *targets)
{
    for (unsigned i = 0; i < targets->table.entries->len; i++) {
        const struct mount_entry *mount = targets->table.entries->pdata[i];

        if (mount->is_ours && (geteuid() == 0 || geteuid() == mount->owner))
            target_of(targets, mount);
    }
    if (targets->unmounted_too)
        add_unmounted(targets, NULL);
}

const char *target_path(const struct target *target)
{
    return json_string_value(json_array_get(target->paths, 0)) ?: "";
}

const char *target_local_path(const struct target *target, const char *path)
{
    const char *rest = path_below(path, target->mount ? target->mount->root : "");

    return rest ? scratch(g_build_filename(target->point, rest, NULL)) : path;
}

void target_send(struct target *target, const json_t *request)
{
    g_autoptr(json_t) former = target->request;
    int error = 0;

    target->request = json_incref((json_t *)request);
    if (!target->client)
        error = target->mount ? control_connect(target->mount, &target->client) : -ESHUTDOWN;
    if (!error)
        error = control_send(target->client, request);
    /* The server's own refusals are EACCES too. */
    target->send_error = error == -EACCES ? -ENOKEY : error;
}

int target_await(struct target *target, const struct control_listener *listener, json_t **result)
{
    for (;;) {
        int error = target->send_error;

        if (!error)
            error = control_await(target->client, listener, result);
        g_clear_pointer(&target->client, control_client_free);
        if (error != -ERESTART)
            return error;
        target_send(target, target->request);
    }
}

json_t *target_report(struct target *target, const char *command, const char *path)
{
    g_autoptr(json_t) request = json_pack("{ss s[s*]}", "command", command, "paths", path);
    json_t *report = NULL;

    target_send(target, request);
    int error = target_await(target, NULL, &report);
    if (error)
        complain("%s: %s", path ? target_local_path(target, path) : target->point,
                 error == -EOPNOTSUPP ? "not supported by its backend, or by a daemon from before "
                                        "an upgrade; mount that again"
                                      : error_text(error));
    return report;
}

const char *error_text(int error)
{
    switch (-error) {
    case ENOKEY:
        return "only root and the mount's owner may use cifscachectl on it";
    case ESRCH:
        return "its daemon has died, is ending, or runs in another network namespace";
    case ETIMEDOUT:
        return "its daemon does not answer";
    case EUSERS:
        return "its daemon is ending, or serves too many commands at once";
    case ECONNRESET:
        return "its daemon ended before the work was done";
    case EALREADY:
    case ERESTART:
        return "it is being restarted already";
    case EPROTONOSUPPORT:
        return "its daemon is of another version; mount it again";
    case ESHUTDOWN:
        return "it has been unmounted";
    case EHOSTDOWN:
        return "the server is offline";
    case EUCLEAN:
        return "the cache cannot be written, so the next mount may bring back what was dropped";
    case EKEYREJECTED:
        return "the server refuses the login";
    default:
        return g_strerror(-error);
    }
}
