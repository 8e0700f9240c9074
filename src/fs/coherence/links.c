/* Reads the targets of the server's own symlinks. */
#include "core/flight.h"
#include "private.h"

static struct remote_request *request_for(struct fs *fs, const struct node *node)
{
    g_autofree char *path = server_path(fs, node);
    struct remote_request *request = remote_request_new(REMOTE_READLINK, path);

    request->key = node->ino;
    return request;
}

static void take_target(struct fs *fs, struct remote_request *request, usec_t asked_at)
{
    struct node *node = node_get(fs, request->key);

    if (!node_is_live(node) || !link_is_unread(node) || node_moved_since(fs, node, asked_at))
        return;
    if (is_missing(request->error))
        node_doubt(fs, node);
    if (request->error)
        return;
    node_set_link(node, g_steal_pointer(&request->link));
    node_save(fs, node);
}

int link_read(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = node_await_rest(fs, call, node);

    if (error || node->gone)
        return error;

    g_autoptr(Request) request = request_for(fs, node);
    usec_t asked_at = clock_now();
    error = core_send_request(fs, call, &request);
    if (request)
        take_target(fs, request, asked_at);
    return error;
}

void links_read_all(struct fs *fs, struct node *directory)
{
    struct flight flight = {.fs = fs};
    usec_t asked_at = clock_now();

    FOR_EACH_CHILD(child, directory->directory->children) {
        if (link_is_unread(child) && fs->state == REMOTE_ONLINE)
            flight_submit(&flight, request_for(fs, child));
    }
    while (flight.requests) {
        g_autoptr(Request) request = flight_take(&flight);

        take_target(fs, request, asked_at);
    }
}
