#include "serve.h"

#include <errno.h>
#include <poll.h>

#include "request.h"

#define REQUEST_TIME (30 * SECOND)

/* One client's request, while it is carried out. */
struct order {
    const struct subject *subject;
    struct wire *wire;
    struct request request;
    struct fs_job job;
};

static int send_new(struct wire *wire, json_t *message)
{
    int error = wire_send(wire, message);

    json_decref(message);
    return error;
}

static json_t *progress_message(const struct fs_job *job)
{
    return json_pack("{so}", "progress", report_progress(&job->progress));
}

static bool is_served(const struct order *order)
{
    enum command command = order->request.command;

    return command <= COMMAND_METRICS ||
           (!order->subject->is_leaving && (order->subject->mounted || command == COMMAND_SYNC));
}

static bool on_report(struct fs_job *job)
{
    const struct order *order = job->context;
    struct pollfd client = {order->wire->fd, POLLOUT, 0};

    poll(&client, 1, 0);
    if (client.revents & (POLLHUP | POLLERR) || !is_served(order))
        return false;
    /* A client that is not reading, as after Ctrl-Z, misses reports and slows nothing. */
    return !client.revents || send_new(order->wire, progress_message(job)) == 0;
}

static void on_failure(struct fs_job *job, const char *path, int error)
{
    const struct order *order = job->context;

    send_new(order->wire, json_pack("{so si}", "failed", json_text(path), "errno", ABS(error)));
}

static int describe(struct order *order, json_t **result)
{
    GArray *files;
    int error = fs_describe(order->subject->fs, &order->job, order->request.paths[0], &files);

    if (error)
        return error;
    *result = report_files(files);
    g_array_unref(files);
    return 0;
}

static int check(struct order *order, json_t **result)
{
    g_autoptr(GArray) findings = NULL;
    int error = fs_check(order->subject->fs, &order->job, order->request.paths[0], &findings);

    if (!error)
        *result = report_check(order->subject, findings);
    return error;
}

static int sync_all(struct order *order, json_t **result)
{
    int error = fs_sync(order->subject->fs, &order->job);

    if (!error)
        *result = report_status(order->subject);
    return error;
}

static int list_pending(const struct order *order, json_t **result)
{
    g_autoptr(GArray) files = fs_list_pending(order->subject->fs, order->request.paths[0]);

    *result = json_array();
    for (unsigned i = 0; i < files->len; i++)
        json_array_append_new(*result,
                              json_text(g_array_index(files, struct fs_pending_file, i).path));
    return 0;
}

static int list_conflicts(struct order *order, json_t **result)
{
    g_autoptr(GArray) conflicts = NULL;
    int error =
        fs_list_conflicts(order->subject->fs, &order->job, order->request.paths, &conflicts);

    if (!error)
        *result = report_conflicts(conflicts);
    return error;
}

static int list_snapshots(const struct order *order, json_t **result)
{
    g_autoptr(GArray) times = NULL;
    int error = fs_list_snapshots(order->subject->fs, order->request.paths[0], &times);

    if (!error)
        *result = report_snapshots(times);
    return error;
}

static int audit(struct order *order, json_t **result)
{
    g_autoptr(GArray) conflicts = NULL;
    int error =
        fs_audit_pins(order->subject->fs, &order->job)
            ?: fs_list_conflicts(order->subject->fs, &order->job, order->request.paths, &conflicts);

    if (!error)
        *result = report_status(order->subject);
    return error;
}

/* A refusal is a result, since it comes with its cause. */
static int restart(const struct order *order, json_t **result)
{
    const struct control_setup *setup = &order->subject->setup;
    const struct request *request = &order->request;
    const struct restart_order wish = {request->options, request->folder ? request->folder : "/",
                                       request->replaces};
    g_autofree char *cause = NULL;
    int error = setup->restart(setup->context, &wish, &cause);

    if (error && !cause)
        return error;
    *result = json_pack("{so si si}", "refusal", json_text(cause), "restarts", setup->restarts,
                        "crashes", setup->crashes);
    return 0;
}

static int follow(struct order *order)
{
    struct fs_follower follower = {0};
    struct fs_event event;
    int error;

    while (!(error = fs_next_event(order->subject->fs, &order->job, &follower, &event))) {
        error = send_new(order->wire, json_pack("{so}", "event", report_event(&event)));
        g_free(event.path);
        if (error)
            break;
    }
    return error;
}

static int carry_out(struct order *order, json_t **result)
{
    struct fs *fs = order->subject->fs;
    struct fs_job *job = &order->job;
    char *const *paths = order->request.paths;

    switch (order->request.command) {
    case COMMAND_STATUS:
        *result = report_status(order->subject);
        return 0;
    case COMMAND_METRICS:
        *result = report_metrics(order->subject);
        return 0;
    case COMMAND_SYNC:
        return sync_all(order, result);
    case COMMAND_RESTART:
        return restart(order, result);
    case COMMAND_LS:
        return describe(order, result);
    case COMMAND_PENDING:
        return list_pending(order, result);
    case COMMAND_CONFLICTS:
        return list_conflicts(order, result);
    case COMMAND_AUDIT:
        return audit(order, result);
    case COMMAND_EVENTS:
        return follow(order);
    case COMMAND_RESOLVE:
        return fs_resolve(fs, job, paths, order->request.side);
    case COMMAND_CHECK:
        return check(order, result);
    case COMMAND_SNAPSHOTS:
        return list_snapshots(order, result);
    case COMMAND_DISCARD:
        return fs_discard(fs, job, paths[0]);
    case COMMAND_WARM:
        return fs_warm(fs, job, paths, order->request.metadata_only);
    case COMMAND_PIN:
        return fs_pin(fs, job, paths);
    case COMMAND_UNPIN:
        return fs_unpin(fs, job, paths);
    case COMMAND_EVICT:
        return fs_evict(fs, job, paths);
    case COMMAND_REFRESH:
        return fs_refresh(fs, job, paths);
    case COMMAND_VERIFY:
        return fs_verify(fs, job, paths);
    }
    return -EOPNOTSUPP;
}

static int receive_request(struct order *order)
{
    g_autofree char *line = NULL;
    int error = wire_receive_line(order->wire, WIRE_REQUEST_MAX, clock_now() + REQUEST_TIME, &line);

    return error ? error : request_parse(line, &order->request);
}

void serve_client(const struct subject *subject, struct wire *wire)
{
    struct order order = {subject, wire, .job = {on_report, on_failure, &order, {0}}};
    json_t *result = NULL;

    send_new(wire, json_pack("{si so sb}", "version", WIRE_VERSION, "mount_point",
                             json_text(subject->config->mount_point), "mounted", subject->mounted));

    int error = receive_request(&order);
    if (!error && is_served(&order))
        error = carry_out(&order, &result);
    else if (!error)
        error = -ESHUTDOWN;
    if (error == -ENOTCONN || (error == -EINTR && !is_served(&order)))
        error = -ESHUTDOWN;
    if (error == -ESHUTDOWN && subject->is_leaving)
        error = -ERESTART;

    send_new(wire, progress_message(&order.job));
    send_new(wire, json_pack("{si so*}", "errno", -error, "result", result));
    request_clear(&order.request);
}
