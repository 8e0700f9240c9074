/* The calls of remote.h. */
#include "cifscache/path.h"
#include "private.h"

#define LINK_WINDOW (UINT64_C(512) << 10)
#define LINK_REQUEST_SIZE (UINT32_C(256) << 10)
#define LINK_REQUESTS 24

struct remote_request *remote_request_new(enum remote_op op, const char *path)
{
    struct job *job = g_new0(struct job, 1);

    job->request.op = op;
    job->request.path = g_strdup(path);
    return &job->request;
}

void remote_request_free(struct remote_request *request)
{
    if (!request)
        return;
    g_free(request->path);
    g_free(request->to);
    buffer_unref(request->data);
    g_clear_pointer(&request->listing, g_array_unref);
    g_free(request);
}

void remote_submit(struct remote *remote, struct remote_request *request)
{
    FAKE_LOCKED();
    if (remote->stopped)
        g_error("a request for %s was submitted after remote_stop()", request->path);
    pool_submit(remote, (struct job *)request);
}

void remote_promote(struct remote *remote G_GNUC_UNUSED,
                    struct remote_request *request G_GNUC_UNUSED)
{
}

bool remote_cancel(struct remote *remote, struct remote_request *request)
{
    FAKE_LOCKED();
    return ((struct job *)request)->stage == STAGE_QUEUED &&
           (!request->sent_at || !request_changes(request)) &&
           g_queue_remove(&remote->jobs, request);
}

struct remote *remote_new(const struct config *config, struct profile *profile G_GNUC_UNUSED,
                          const struct remote_events *events)
{
    struct remote *remote = g_new0(struct remote, 1);

    remote->config = config;
    remote->events = *events;
    return remote;
}

int remote_start(struct remote *remote, struct attr *root, char **cause)
{
    int error = pool_start(remote);

    if (error)
        *cause = g_strdup("the fake server does not let us in");
    else
        *root = server_attr("");
    return error;
}

void remote_stop(struct remote *remote)
{
    pool_stop(remote);
}

void remote_free(struct remote *remote)
{
    if (remote && !remote->stopped)
        remote_stop(remote);
    g_free(remote);
}

int remote_check_path(const struct remote *remote G_GNUC_UNUSED, const char *path)
{
    return path_is_valid(path) ? 0 : -EINVAL;
}

bool remote_can_flush(struct remote *remote G_GNUC_UNUSED)
{
    FAKE_LOCKED();
    return !network.ignores_flushes;
}

bool remote_can_list_snapshots(G_GNUC_UNUSED struct remote *remote)
{
    return false;
}

bool remote_can_lock(struct remote *remote G_GNUC_UNUSED)
{
    return false;
}

void remote_yield(struct remote *remote G_GNUC_UNUSED, uint64_t ino G_GNUC_UNUSED)
{
}

bool remote_tenure_is_lost(struct remote *remote G_GNUC_UNUSED, uint64_t tenure G_GNUC_UNUSED)
{
    return false;
}

uint64_t remote_tenure_of(struct remote *remote G_GNUC_UNUSED, uint64_t ino G_GNUC_UNUSED)
{
    return 0;
}

GArray *remote_bequeath(struct remote *remote G_GNUC_UNUSED)
{
    return g_array_new(FALSE, FALSE, sizeof(struct bequest));
}

void remote_inherit(struct remote *remote G_GNUC_UNUSED, struct bequest bequest G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

uint64_t remote_epoch(struct remote *remote G_GNUC_UNUSED)
{
    FAKE_LOCKED();
    return network.epoch;
}

bool remote_connection_survived(struct remote *remote G_GNUC_UNUSED, uint64_t connection)
{
    FAKE_LOCKED();
    const struct connection *found = connection_find(connection);

    return found && found->answered_epoch == network.epoch;
}

struct remote_link remote_link(struct remote *remote G_GNUC_UNUSED,
                               enum direction direction G_GNUC_UNUSED)
{
    return (struct remote_link){LINK_WINDOW, LINK_REQUEST_SIZE, LINK_REQUESTS, 0, false};
}

void remote_status(struct remote *remote, struct remote_status *status)
{
    FAKE_LOCKED();
    *status = (struct remote_status){
        .state = network.state,
        .backend = network.ignores_flushes ? BACKEND_LIBRARY : BACKEND_SMB2,
        .watch_live = remote->config->watch && network.state == REMOTE_ONLINE,
        .connections = CONNECTIONS,
        .queued = remote->jobs.length,
    };
}
