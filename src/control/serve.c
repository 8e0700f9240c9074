#include "serve.h"

#include <errno.h>
#include <poll.h>

#include "request.h"

#define REQUEST_TIME (30 * SECOND)

struct task {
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

static bool is_served(const struct task *task)
{
    return task->subject->mounted || task->request.command < COMMAND_LS;
}

static bool on_report(struct fs_job *job)
{
    const struct task *task = job->context;
    struct pollfd client = {task->wire->fd, POLLOUT, 0};

    poll(&client, 1, 0);
    if (client.revents & (POLLHUP | POLLERR) || !is_served(task))
        return false;
    /* A client that is not reading, as after Ctrl-Z, misses reports and slows nothing. */
    return !client.revents || send_new(task->wire, progress_message(job)) == 0;
}

static void on_failure(struct fs_job *job, const char *path, int error)
{
    const struct task *task = job->context;

    send_new(task->wire, json_pack("{so si}", "failed", json_text(path), "errno", ABS(error)));
}

static int describe(struct task *task, json_t **result)
{
    GArray *files;
    int error = fs_describe(task->subject->fs, &task->job, task->request.paths[0], &files);

    if (error)
        return error;
    *result = report_files(files);
    g_array_unref(files);
    return 0;
}

static int carry_out(struct task *task, json_t **result)
{
    struct fs *fs = task->subject->fs;
    struct fs_job *job = &task->job;
    char *const *paths = task->request.paths;

    switch (task->request.command) {
    case COMMAND_STATUS:
        *result = report_status(task->subject);
        return 0;
    case COMMAND_METRICS:
        *result = report_metrics(task->subject);
        return 0;
    case COMMAND_SYNC:
        return fs_sync(fs, job);
    case COMMAND_LS:
        return describe(task, result);
    case COMMAND_DISCARD:
        return fs_discard(fs, job, paths[0]);
    case COMMAND_WARM:
        return fs_warm(fs, job, paths, task->request.metadata_only);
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

static int receive_request(struct task *task)
{
    g_autofree char *line = NULL;
    int error = wire_receive_line(task->wire, WIRE_REQUEST_MAX, clock_now() + REQUEST_TIME, &line);

    return error ? error : request_parse(line, &task->request);
}

void serve_client(const struct subject *subject, struct wire *wire)
{
    struct task task = {subject, wire, .job = {on_report, on_failure, &task, {0}}};
    json_t *result = NULL;

    send_new(wire, json_pack("{si so sb}", "version", WIRE_VERSION, "mount_point",
                             json_text(subject->config->mount_point), "mounted", subject->mounted));

    int error = receive_request(&task);
    if (!error && is_served(&task))
        error = carry_out(&task, &result);
    else if (!error)
        error = -ESHUTDOWN;
    if (error == -ENOTCONN || (error == -EINTR && !is_served(&task)))
        error = -ESHUTDOWN;

    send_new(wire, progress_message(&task.job));
    send_new(wire, json_pack("{si so*}", "errno", -error, "result", result));
    g_strfreev(task.request.paths);
}
