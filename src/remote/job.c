/* Requests, the queues in which they wait, and how they end. */
#include <errno.h>
#include <string.h>

#include "cifscache/path.h"
#include "names.h"
#include "pool.h"

#define FOR_EACH_QUEUE(each, remote)                                                               \
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)                                  \
        for (typeof (&(remote)->queues[0][0])(each) = (remote)->queues[priority];                  \
             (each) < (remote)->queues[priority] + LANE_COUNT; (each)++)

struct job *job_of(struct remote_request *request)
{
    return (struct job *)request;
}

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
    g_free(job_of(request)->server_path);
    g_free(job_of(request)->server_to);
    g_free(request);
}

static int locate(const struct remote *remote, const char *path, char **located)
{
    const char *folder = remote->config->folder;
    g_autofree char *whole = *path ? path_join(folder, path) : g_strdup(folder);

    return path_to_server(remote->config->mapping, whole, located);
}

int remote_check_path(const struct remote *remote, const char *path)
{
    g_autofree char *located = NULL;

    return locate(remote, path, &located);
}

int job_prepare(const struct remote *remote, struct job *job)
{
    struct remote_request *request = &job->request;

    g_free(job->server_path);
    g_free(job->server_to);
    memset((char *)job + sizeof(*request), 0, sizeof(*job) - sizeof(*request));
    job->node.data = job->barrier_node.data = job;
    job->submitted_at = clock_now();
    request->error = 0;
    request->untouched = false;
    request->sent_at = 0;
    request->connection = 0;
    request->born_by = 0;
    if (request->op == REMOTE_READ)
        g_clear_pointer(&request->data, buffer_unref);

    bool needs_to = request->op == REMOTE_RENAME || request->op == REMOTE_COPY;
    if (job_bytes(job) > REMOTE_IO_MAX || (needs_to && !request->to))
        return -EINVAL;
    if (job_writes(job) && request->intent.steps & INTENT_ATTRIBUTE_STEPS &&
        !(request->flags & REMOTE_ONCE))
        return -EINVAL;

    int error = locate(remote, request->path, &job->server_path);
    return error || !request->to ? error : locate(remote, request->to, &job->server_to);
}

uint64_t job_bytes(const struct job *job)
{
    const struct remote_request *request = &job->request;

    if (request->op == REMOTE_WRITE)
        return request->data ? request->data->length : 0;
    return request->op == REMOTE_READ ? request->length : 0;
}

enum lane job_lane(const struct job *job)
{
    if (!job_bytes(job))
        return LANE_METADATA;
    return job->request.op == REMOTE_READ ? LANE_DOWNLOAD : LANE_UPLOAD;
}

bool job_uses_handle(const struct job *job)
{
    enum remote_op op = job->request.op;

    return op == REMOTE_OPEN || op == REMOTE_READ || op == REMOTE_WRITE;
}

bool job_writes(const struct job *job)
{
    return job->request.op == REMOTE_WRITE;
}

static bool changes_file(const struct job *job)
{
    return job_writes(job) && intent_changes_file(&job->request.intent, job_bytes(job));
}

bool job_opens_anew(const struct job *job)
{
    return job->request.op == REMOTE_OPEN ||
           (job_writes(job) && job->request.intent.steps & INTENT_CREATE);
}

bool job_fits_handle(const struct job *job, const struct handle *handle)
{
    return handle->path && handle->key == job->request.key && !handle->superseded &&
           handle->writable == job_writes(job) && g_str_equal(handle->path, job->request.path);
}

bool job_is_exclusive(const struct job *job)
{
    return job->request.flags & REMOTE_EXCLUSIVE;
}

bool job_can_repeat(const struct job *job)
{
    enum remote_op op = job->request.op;

    return op != REMOTE_MKDIR && op != REMOTE_RMDIR && op != REMOTE_UNLINK && op != REMOTE_RENAME &&
           !changes_file(job);
}

/* A job that only reads can be cancelled even after a worker has tried it. */
bool job_can_cancel(const struct job *job)
{
    enum remote_op op = job->request.op;
    bool only_reads = op == REMOTE_STAT || op == REMOTE_LIST || op == REMOTE_STATFS ||
                      (job_uses_handle(job) && !changes_file(job));

    return job->queue && (!job->request.sent_at || only_reads);
}

void job_wait_in(struct job *job, GQueue *queue, bool first)
{
    INVARIANT(!job->queue && !job->worker && !job->is_barrier);
    job->queue = queue;
    if (first)
        g_queue_push_head_link(queue, &job->node);
    else
        g_queue_push_tail_link(queue, &job->node);
}

void job_unqueue(struct job *job)
{
    g_queue_unlink(job->queue, &job->node);
    job->queue = NULL;
}

static int error_of_state(const struct remote *remote, const struct job *job)
{
    if (remote->stopping)
        return -ESHUTDOWN;
    if (remote->health.state == REMOTE_REFUSED)
        return -EKEYREJECTED;
    if (remote->health.state == REMOTE_OFFLINE && !(job->request.flags & REMOTE_PATIENT))
        return -EHOSTDOWN;
    return 0;
}

void job_admit(struct remote *remote, struct job *job, bool first)
{
    int error = error_of_state(remote, job);

    ASSERT_POOL_LOCKED(remote);
    if (error)
        job_finish(remote, job, error);
    else
        job_wait_in(job, &remote->queues[job->request.priority][job_lane(job)], first);
}

void job_probe(struct remote *remote, void (*done)(struct remote_request *request), void *owner)
{
    struct remote_request *request = remote_request_new(REMOTE_STAT, "");
    int error = job_prepare(remote, job_of(request));

    request->done = done;
    request->owner = owner;
    if (error)
        job_finish(remote, job_of(request), error);
    else
        job_admit(remote, job_of(request), true);
}

void job_finish(struct remote *remote, struct job *job, int error)
{
    ASSERT_POOL_LOCKED(remote);
    INVARIANT(!job->queue && !job->worker);
    job->request.error = error;
    if (error)
        g_clear_pointer(&job->request.listing, g_array_unref);
    g_queue_push_tail_link(&remote->finished, &job->node);
    if (job->is_barrier)
        barrier_lift(remote, job);
}

void jobs_readmit(struct remote *remote)
{
    ASSERT_POOL_LOCKED(remote);
    while (remote->barriers.tail) {
        struct job *job = remote->barriers.tail->data;

        barrier_lift(remote, job);
        job_admit(remote, job, true);
    }
    FOR_EACH_QUEUE(queue, remote) {
        for (unsigned left = queue->length; left; left--) {
            struct job *job = queue->head->data;

            job_unqueue(job);
            job_admit(remote, job, false);
        }
    }
}

bool job_has_timed_out(const struct remote *remote, const struct job *job, usec_t now)
{
    const struct health *health = &remote->health;
    usec_t since = MAX(job->submitted_at, health->answered_at[job->request.op]);

    return now < health->hangs_up_until && now - since > remote->config->timeout &&
           !(job->request.flags & REMOTE_PATIENT);
}

void jobs_end_timed_out(struct remote *remote, usec_t now)
{
    ASSERT_POOL_LOCKED(remote);
    if (now >= remote->health.hangs_up_until)
        return;
    FOR_EACH_QUEUE(queue, remote) {
        for (GList *node = queue->head; node;) {
            struct job *job = node->data;

            node = node->next;
            if (job_has_timed_out(remote, job, now)) {
                job_unqueue(job);
                job_finish(remote, job, -EHOSTDOWN);
            }
        }
    }
}

unsigned jobs_queued(const struct remote *remote)
{
    unsigned count = 0;

    FOR_EACH_QUEUE(queue, remote)
        count += queue->length;
    for (const GList *node = remote->barriers.head; node; node = node->next) {
        const struct job *barrier = node->data;

        count += barrier->parked.length + !barrier->worker;
    }
    return count;
}
