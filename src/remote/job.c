/* Requests, the queues in which they wait, and how they end. */
#include <string.h>

#include "cifscache/path.h"
#include "ipc/names.h"
#include "pool.h"

#define LIST_ROOM (64 << 10)

#define FOR_EACH_QUEUE(each, pool)                                                                 \
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)                                  \
        for (typeof (&(pool)->queues[0][0])(each) = (pool)->queues[priority];                      \
             (each) < (pool)->queues[priority] + LANE_COUNT; (each)++)

struct job *job_of(struct remote_request *request)
{
    return (struct job *)request;
}

struct remote_request *remote_request_new(enum remote_op op, const char *path)
{
    struct job *job = g_new0(struct job, 1);

    job->request.op = op;
    job->request.path = g_strdup(path);
    job->node.data = job->barrier_node.data = job;
    return &job->request;
}

void remote_request_free(struct remote_request *request)
{
    if (!request)
        return;
    g_free(request->path);
    g_free(request->to);
    g_free(request->link);
    buffer_unref(request->data);
    g_clear_pointer(&request->listing, g_array_unref);
    g_free(job_of(request)->server_path);
    g_free(job_of(request)->server_to);
    message_clear(&job_of(request)->referral);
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
    message_clear(&job->referral);
    memset((char *)job + sizeof(*request), 0, sizeof(*job) - sizeof(*request));
    job->node.data = job->barrier_node.data = job;
    job->submitted_at = clock_now();
    request->error = 0;
    request->untouched = request->hit_lock = request->leased = request->undisturbed = false;
    request->lock_tenure = 0;
    request->sent_at = 0;
    request->connection = 0;
    request->born_by = 0;
    g_clear_pointer(&request->link, g_free);
    if (job_brings_data(job))
        g_clear_pointer(&request->data, buffer_unref);

    bool needs_to =
        request->op == REMOTE_RENAME || request->op == REMOTE_COPY || request->op == REMOTE_LINK;
    if (job_bytes(job) > REMOTE_IO_MAX || (needs_to && !request->to))
        return -EINVAL;
    if (job_writes(job) && request->intent.steps & INTENT_ATTRIBUTE_STEPS &&
        !(request->flags & REMOTE_ONCE))
        return -EINVAL;

    int error = locate(remote, request->path, &job->server_path);
    return error || !request->to ? error : locate(remote, request->to, &job->server_to);
}

/* The room for an answer that comes with data, other than a READ's. */
static uint64_t answer_room(enum remote_op op)
{
    switch (op) {
    case REMOTE_READLINK:
        return PATH_MAX;
    case REMOTE_XATTRS:
        return XATTRS_ROOM;
    case REMOTE_HOLES:
    case REMOTE_SNAPSHOTS:
        return LIST_ROOM;
    default:
        return 0;
    }
}

uint64_t job_bytes(const struct job *job)
{
    const struct remote_request *request = &job->request;

    if (request->op == REMOTE_WRITE || request->op == REMOTE_LOCK ||
        request->op == REMOTE_SET_XATTR)
        return request->data ? request->data->length : 0;
    return request->op == REMOTE_READ ? request->length : answer_room(request->op);
}

bool job_brings_data(const struct job *job)
{
    return job->request.op == REMOTE_READ || answer_room(job->request.op);
}

enum lane job_lane(const struct job *job)
{
    if (!job_bytes(job))
        return LANE_METADATA;
    return job_brings_data(job) ? LANE_DOWNLOAD : LANE_UPLOAD;
}

bool job_opens_file(const struct job *job)
{
    enum remote_op op = job->request.op;

    return op == REMOTE_OPEN || op == REMOTE_READ || op == REMOTE_WRITE || op == REMOTE_LOCK;
}

bool job_writes(const struct job *job)
{
    return job->request.op == REMOTE_WRITE;
}

bool job_flushes(const struct job *job)
{
    return job->request.op == REMOTE_SYNC || job->request.flags & REMOTE_FLUSH;
}

static bool changes_file(const struct job *job)
{
    return job_writes(job) && intent_changes_file(&job->request.intent, job_bytes(job));
}

bool job_keeps_handle(const struct job *job)
{
    return job_opens_file(job) && !(job->request.flags & REMOTE_ONCE);
}

bool job_shares_handle(const struct job *job)
{
    if (job->request.op == REMOTE_READ)
        return job_keeps_handle(job);
    /* Only a barrier has a handle to itself, and so may close it. */
    return job_writes(job) && !(job->request.intent.steps & INTENT_CREATE) &&
           (job_keeps_handle(job) || job_is_exclusive(job));
}

bool job_fits_handle(const struct job *job, const struct handle *handle)
{
    return handle->key == job->request.key && !handle->superseded && !handle->ino &&
           handle->writable == job_writes(job) && g_str_equal(handle->path, job->request.path);
}

bool job_is_exclusive(const struct job *job)
{
    if (job->request.op != REMOTE_LOCK)
        return job->request.flags & REMOTE_EXCLUSIVE;

    /* Our other handles would be in the way of a lease, and a lock in the way of their jobs. */
    const struct handle *handle = lock_handle_for(job);
    return !handle || !lock_handle_is_active(handle);
}

bool job_can_repeat(const struct job *job)
{
    enum remote_op op = job->request.op;

    return op != REMOTE_MKDIR && op != REMOTE_RMDIR && op != REMOTE_UNLINK && op != REMOTE_RENAME &&
           op != REMOTE_LINK && op != REMOTE_COPY && !changes_file(job);
}

/* A job that only reads can be cancelled even after a worker has tried it. */
bool job_can_cancel(const struct job *job)
{
    enum remote_op op = job->request.op;
    bool only_reads = op == REMOTE_STAT || op == REMOTE_LIST || op == REMOTE_STATFS ||
                      answer_room(op) || (job_opens_file(job) && !changes_file(job));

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

void job_assign(struct job *job, struct pool *pool)
{
    INVARIANT(!job->queue && !job->worker);
    if (job->is_barrier)
        barrier_lift(job);
    if (job->pool)
        job->pool->jobs--;
    job->pool = pool;
    if (pool)
        pool->jobs++;
}

static int error_of_state(const struct job *job)
{
    enum remote_state state = job->pool->health.state;

    if (job->pool->remote->stopping)
        return -ESHUTDOWN;
    if (tenure_is_lost(job->pool->remote, job->request.tenure))
        return -REMOTE_ELOST;
    if (state == REMOTE_REFUSED)
        return -EKEYREJECTED;
    return state == REMOTE_OFFLINE && !(job->request.flags & REMOTE_PATIENT) ? -EHOSTDOWN : 0;
}

void job_admit(struct job *job, bool first)
{
    struct pool *pool = job->pool;
    int error = error_of_state(job);

    ASSERT_REMOTE_LOCKED(pool->remote);
    if (error)
        job_finish(pool->remote, job, error);
    else
        job_wait_in(job, &pool->queues[job->request.priority][job_lane(job)], first);
}

void jobs_unpark(GQueue *parked)
{
    while (parked->tail) {
        struct job *job = parked->tail->data;

        job_unqueue(job);
        job_admit(job, true);
    }
}

void job_probe(struct pool *pool, const char *server_path,
               void (*done)(struct remote_request *request), void *owner)
{
    struct remote_request *request = remote_request_new(REMOTE_STAT, "");
    struct job *job = job_of(request);

    request->done = done;
    request->owner = owner;
    job->submitted_at = clock_now();
    job->server_path = g_strdup(server_path);
    job_assign(job, pool);
    job_admit(job, true);
}

/* The mount is not offline just because the target of one link is. */
static int error_for_mount(const struct pool *pool, int error)
{
    if (!pool || pool_is_home(pool))
        return error;
    if (error == -EKEYREJECTED)
        return -EACCES;
    return error == -EHOSTDOWN ? -EHOSTUNREACH : error;
}

void job_finish(struct remote *remote, struct job *job, int error)
{
    ASSERT_REMOTE_LOCKED(remote);
    job->request.error = error_for_mount(job->pool, error);
    if (error)
        g_clear_pointer(&job->request.listing, g_array_unref);
    g_queue_push_tail_link(&remote->finished, &job->node);
    job_assign(job, NULL);
}

void jobs_readmit(struct pool *pool)
{
    while (pool->barriers.tail) {
        struct job *job = pool->barriers.tail->data;

        barrier_lift(job);
        job_admit(job, true);
    }
    FOR_EACH_QUEUE(queue, pool) {
        for (unsigned left = queue->length; left; left--) {
            struct job *job = queue->head->data;

            job_unqueue(job);
            job_admit(job, false);
        }
    }
}

bool job_has_timed_out(const struct job *job, usec_t now)
{
    const struct health *health = &job->pool->health;
    usec_t since = MAX(job->submitted_at, health->answered_at[job->request.op]);

    return now < health->hangs_up_until && now - since > job->pool->remote->config->timeout &&
           !(job->request.flags & REMOTE_PATIENT);
}

void jobs_end_timed_out(struct pool *pool, usec_t now)
{
    if (now >= pool->health.hangs_up_until)
        return;
    FOR_EACH_QUEUE(queue, pool) {
        FOR_EACH_IN(job, job, *queue) {
            if (job_has_timed_out(job, now)) {
                job_unqueue(job);
                job_finish(pool->remote, job, -EHOSTDOWN);
            }
        }
    }
}

struct job *jobs_first_queued(struct pool *pool)
{
    FOR_EACH_QUEUE(queue, pool) {
        if (queue->head)
            return queue->head->data;
    }
    return NULL;
}

unsigned jobs_queued(const struct pool *pool)
{
    return pool->jobs - pool->link.flights;
}
