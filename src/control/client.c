#include "cifscache/control_client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "protocol.h"

#define GREETING_TIME (10 * SECOND)
#define GREETING_MAX 65536
#define ANY_OWNER ((uid_t)-1)
#define LISTENING_FLAGS " 00010000 "
/* The kernel's list can skip a line when sockets come and go while it is read. */
#define SEARCHES 3

struct control_client {
    struct wire wire;
    char *point;
    bool mounted;
};

/* Adds the names of the listening sockets that fit a glob of the part after the prefix. */
static void find_sockets(const char *glob, GPtrArray *names)
{
    g_autofree char *text = NULL;

    g_file_get_contents("/proc/net/unix", &text, NULL, NULL);
    for (char *rest = text; rest;) {
        const char *line = strsep(&rest, "\n");
        const char *name = strstr(line, " @" WIRE_PREFIX);

        if (name && strstr(line, LISTENING_FLAGS) &&
            g_pattern_match_simple(glob, name + strlen(" @" WIRE_PREFIX)) &&
            !g_ptr_array_find_with_equal_func(names, name + 2, g_str_equal, NULL))
            g_ptr_array_add(names, g_strdup(name + 2));
    }
}

static int receive(struct control_client *client, size_t limit, usec_t deadline, json_t **message)
{
    g_autofree char *line = NULL;
    int error = wire_receive_line(&client->wire, limit, deadline, &line);

    if (error)
        return error;
    *message = json_loads(line, 0, NULL);
    return *message ? 0 : -EBADMSG;
}

static int read_greeting(struct control_client *client)
{
    g_autoptr(json_t) greeting = NULL;
    int error = receive(client, GREETING_MAX, clock_now() + GREETING_TIME, &greeting);

    /* It hangs up at once on a client too many. */
    if (error)
        return error == -ECONNRESET ? -EUSERS : error;
    client->point = g_strdup(json_string_value(json_object_get(greeting, "mount_point")));
    client->mounted = json_is_true(json_object_get(greeting, "mounted"));
    if (!client->point || json_integer_value(json_object_get(greeting, "version")) != WIRE_VERSION)
        return -EPROTONOSUPPORT;
    return 0;
}

static int connect_to(const char *name, uid_t owner, struct control_client **client)
{
    struct sockaddr_un address;
    socklen_t size = wire_address(name, &address);
    struct timeval patience = {.tv_sec = GREETING_TIME / SECOND};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;

    struct control_client *self = g_new0(struct control_client, 1);
    int error = -ESRCH;

    self->wire = wire_open(fd);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect(fd, (struct sockaddr *)&address, size) == 0 &&
        (owner == ANY_OWNER || wire_peer(fd) == owner))
        error = read_greeting(self);
    if (error)
        control_client_free(self);
    else
        *client = self;
    return error;
}

static int connect_to_mounted(const char *glob, uid_t owner, struct control_client **client)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    int verdict = -ESRCH;

    find_sockets(glob, names);
    for (unsigned i = 0; i < names->len; i++) {
        struct control_client *candidate = NULL;
        int error = connect_to(names->pdata[i], owner, &candidate);

        if (candidate && candidate->mounted) {
            *client = candidate;
            return 0;
        }
        /* One that still uploads after its unmount may have had the same device. */
        control_client_free(candidate);
        if (error && error != -ESRCH)
            verdict = error;
    }
    return verdict;
}

int control_connect(const struct mount_entry *mount, struct control_client **client)
{
    g_autofree char *device = wire_device_part(mount->device);
    g_autofree char *glob = g_strconcat(device, "/*", NULL);
    int error = -ESRCH;

    if (geteuid() != 0 && geteuid() != mount->owner)
        return -EACCES;
    /*
     * A hang-up is tried again too. A killed daemon's socket takes connections until its last
     * thread has ended, and then resets them. Only the next search tells that from a busy daemon.
     */
    for (int search = 0; search < SEARCHES && (error == -ESRCH || error == -EUSERS); search++)
        error = connect_to_mounted(glob, mount->owner, client);
    return error;
}

static bool is_in_table(const char *name, const struct mount_table *table)
{
    for (unsigned i = 0; i < table->entries->len; i++) {
        const struct mount_entry *mount = table->entries->pdata[i];
        g_autofree char *device = wire_device_part(mount->device);
        g_autofree char *start = g_strconcat(WIRE_PREFIX, device, "/", NULL);

        if (g_str_has_prefix(name, start))
            return true;
    }
    return false;
}

GPtrArray *control_connect_unmounted(const char *point, const struct mount_table *table)
{
    g_autofree char *part = point ? wire_point_part(point) : g_strdup("*");
    g_autofree char *glob = g_strconcat("*/", part, "/*", NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    GPtrArray *clients = g_ptr_array_new();

    for (int search = 0; search < SEARCHES; search++)
        find_sockets(glob, names);
    for (unsigned i = 0; i < names->len; i++) {
        struct control_client *client = NULL;

        connect_to(names->pdata[i], geteuid() ? geteuid() : ANY_OWNER, &client);
        if (client && (!client->mounted || (table && !is_in_table(names->pdata[i], table))))
            g_ptr_array_add(clients, client);
        else
            control_client_free(client);
    }
    return clients;
}

const char *control_client_point(const struct control_client *client)
{
    return client->point;
}

void control_client_free(struct control_client *client)
{
    if (!client)
        return;
    wire_close(&client->wire);
    g_free(client->point);
    g_free(client);
}

int control_send(struct control_client *client, const json_t *request)
{
    return wire_send(&client->wire, request);
}

int control_await(struct control_client *client, const struct control_listener *listener,
                  json_t **result)
{
    int error = 0;

    while (!error) {
        g_autoptr(json_t) message = NULL;

        error = receive(client, WIRE_REPLY_MAX, NEVER, &message);

        const json_t *progress = json_object_get(message, "progress");
        const json_t *event = json_object_get(message, "event");
        const char *failed = json_string_value(json_object_get(message, "failed"));
        const json_t *number = json_object_get(message, "errno");
        int code = -(int)CLAMP(json_integer_value(number), 0, EHWPOISON);

        if (progress && listener && listener->progress) {
            listener->progress(listener->context, progress);
        } else if (event && listener && listener->event) {
            listener->event(listener->context, event);
        } else if (failed && listener && listener->failed) {
            listener->failed(listener->context, failed, code);
        } else if (number && !failed) {
            if (result && !code)
                *result = json_incref(json_object_get(message, "result"));
            return code;
        }
    }
    return error;
}
