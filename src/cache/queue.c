#include "queue.h"

#include <errno.h>

#include "cifscache/check.h"

#define BATCH_DELAY (100 * MILLISECOND)

/*
 * Limits on queued data and on the memory of queued jobs. Above HURRY a batch starts at once, above
 * BEHIND callers are told to slow down, and MAX is the most that may be queued.
 */
#define DATA_HURRY (UINT64_C(4) << 20)
#define DATA_BEHIND (UINT64_C(20) << 20)
#define DATA_MAX (UINT64_C(40) << 20)
#define JOBS_HURRY (UINT64_C(512) << 10)
#define JOBS_BEHIND (UINT64_C(4) << 20)
#define JOBS_MAX (UINT64_C(96) << 20)

#define LOST_RANGES_MAX 256

struct ticket_range {
    ticket_t first, last;
};

void queue_init(struct queue *queue)
{
    *queue = (struct queue){.state = QUEUE_OFF};
    queue->lost = g_array_new(false, false, sizeof(struct ticket_range));
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->work, NULL);
    pthread_cond_init(&queue->progress, NULL);
}

void queue_clear(struct queue *queue)
{
    queue_turn_off(queue);
    g_array_unref(queue->lost);
    pthread_mutex_destroy(&queue->lock);
    pthread_cond_destroy(&queue->work);
    pthread_cond_destroy(&queue->progress);
}

/* If there are too many ranges, the oldest two merge. Reporting a stored change as lost is safe. */
static void mark_lost(struct queue *queue, ticket_t ticket)
{
    struct ticket_range *ranges = (struct ticket_range *)queue->lost->data;
    unsigned i = queue->lost->len;

    while (i > 0 && ranges[i - 1].first > ticket)
        i--;
    if (i > 0 && ranges[i - 1].last + 1 >= ticket) {
        ranges[i - 1].last = MAX(ranges[i - 1].last, ticket);
        return;
    }
    g_array_insert_vals(queue->lost, i, &(struct ticket_range){ticket, ticket}, 1);
    if (queue->lost->len > LOST_RANGES_MAX) {
        ranges = (struct ticket_range *)queue->lost->data;
        ranges[1].first = ranges[0].first;
        g_array_remove_index(queue->lost, 0);
    }
}

static bool is_lost(const struct queue *queue, ticket_t ticket)
{
    for (unsigned i = queue->lost->len; i-- > 0;) {
        const struct ticket_range *range = &g_array_index(queue->lost, struct ticket_range, i);

        if (ticket >= range->first)
            return ticket <= range->last;
    }
    return false;
}

void queue_lose(struct queue *queue, ticket_t ticket)
{
    pthread_mutex_lock(&queue->lock);
    if (ticket)
        mark_lost(queue, ticket);
    pthread_mutex_unlock(&queue->lock);
}

static uint64_t data_length(const struct job *job)
{
    return job->data ? job->data->length : 0;
}

/* The job itself stays, because the old contents of its blocks must still be dropped. */
static void drop_data(struct queue *queue, struct job *job)
{
    queue->data_bytes -= data_length(job);
    g_clear_pointer(&job->data, buffer_unref);
}

static void free_entry(struct cache_entry *entry)
{
    if (entry) {
        g_bytes_unref(entry->holes);
        g_bytes_unref(entry->xattrs);
    }
    g_free(entry);
}

static void free_jobs(GQueue *jobs)
{
    GList *link;

    while ((link = g_queue_pop_head_link(jobs))) {
        struct job *job = link->data;

        buffer_unref(job->data);
        free_entry(job->entry);
        g_free(job);
    }
}

/*
 * Whether a job can be skipped. Hints for eviction and checks that the next read would repeat are
 * skipped when the queue is long, or when they repeat the last job.
 */
static bool is_needless(const struct queue *queue, const struct job *job)
{
    const struct job *last = queue->jobs.tail ? queue->jobs.tail->data : NULL;

    if (job->kind != JOB_TOUCH && job->kind != JOB_USE_LISTING && job->kind != JOB_CHECK_READ)
        return false;
    return queue->job_bytes > JOBS_MAX / 8 ||
           (last && last->kind == job->kind && last->number == job->number &&
            last->offset == job->offset && last->length == job->length);
}

/*
 * A failing cache refuses data, since the caller would have to keep it in memory until the retry.
 */
static bool has_room(const struct queue *queue, const struct job *job)
{
    return !job->data || (queue->state == QUEUE_WORKING &&
                          (!queue->data_bytes || queue->data_bytes + job->length <= DATA_MAX));
}

static void append(struct queue *queue, const struct job *model)
{
    struct job *job = g_memdup2(model, sizeof(*model));
    bool was_hurried = queue->hurried;

    job->link = (GList){.data = job};
    job->ticket = ++queue->last;
    job->weight += sizeof(*job);
    job->data = job->data ? buffer_ref(job->data) : NULL;
    queue->data_bytes += data_length(job);
    queue->job_bytes += job->weight;
    g_queue_push_tail_link(&queue->jobs, &job->link);

    queue->hurried |= queue->data_bytes > DATA_HURRY || queue->job_bytes > JOBS_HURRY;
    /* Until the check has run, the index still lists the damaged block. */
    queue->hurried |= job->kind == JOB_CHECK_READ;
    queue->needs_reset |= queue->job_bytes > JOBS_MAX;
    if (queue->jobs.length == 1)
        queue->oldest = clock_now();
    if (queue->jobs.length == 1 || queue->hurried != was_hurried || queue->needs_reset)
        pthread_cond_signal(&queue->work);
}

ticket_t queue_add(struct queue *queue, const struct job *job)
{
    ticket_t ticket = 0;

    pthread_mutex_lock(&queue->lock);
    if (queue->state == QUEUE_OFF || queue->needs_reset) {
        /* The ticket is done once the reset has made everything before it invisible. */
        ticket = ++queue->last;
        mark_lost(queue, ticket);
        if (queue->state == QUEUE_OFF)
            queue->done = ticket;
        free_entry(job->entry);
    } else if (!is_needless(queue, job) && has_room(queue, job)) {
        append(queue, job);
        ticket = queue->last;
    }
    pthread_mutex_unlock(&queue->lock);
    return ticket;
}

int queue_wait(struct queue *queue, ticket_t ticket)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->done < ticket && queue->state == QUEUE_WORKING) {
        if (queue->jobs.head && ((struct job *)queue->jobs.head->data)->ticket <= ticket) {
            queue->hurried = true;
            pthread_cond_signal(&queue->work);
        }
        pthread_cond_wait(&queue->progress, &queue->lock);
    }
    int error = queue->done < ticket || is_lost(queue, ticket) ? -EIO : 0;
    pthread_mutex_unlock(&queue->lock);
    return error;
}

bool queue_is_behind(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    /* Waiting for a cache that fails would never end. */
    bool behind = queue->state == QUEUE_WORKING &&
                  (queue->data_bytes > DATA_BEHIND || queue->job_bytes > JOBS_BEHIND);
    pthread_mutex_unlock(&queue->lock);
    return behind;
}

bool queue_is_working(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool working = queue->state == QUEUE_WORKING;
    pthread_mutex_unlock(&queue->lock);
    return working;
}

void queue_request_reset(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->needs_reset = queue->state != QUEUE_OFF;
    pthread_cond_signal(&queue->work);
    pthread_mutex_unlock(&queue->lock);
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_cond_signal(&queue->work);
    pthread_mutex_unlock(&queue->lock);
}

static usec_t batch_time(const struct queue *queue, usec_t deadline)
{
    if (queue->closing || queue->needs_reset)
        return 0;
    if (queue->state != QUEUE_WORKING || !queue->jobs.length)
        return deadline;
    return queue->hurried ? 0 : MIN(deadline, queue->oldest + BATCH_DELAY);
}

struct queue_news queue_take(struct queue *queue, usec_t deadline, GQueue *jobs)
{
    pthread_mutex_lock(&queue->lock);
    while (clock_now() < batch_time(queue, deadline))
        clock_wait(&queue->work, &queue->lock, batch_time(queue, deadline));
    struct queue_news news = {queue->closing, queue->needs_reset};
    *jobs = queue->jobs;
    g_queue_init(&queue->jobs);
    queue->hurried = false;
    pthread_mutex_unlock(&queue->lock);
    return news;
}

void queue_finish(struct queue *queue, GQueue *jobs)
{
    ticket_t last = 0;
    uint64_t data_bytes = 0;
    uint64_t job_bytes = 0;

    for (const GList *link = jobs->head; link; link = link->next) {
        const struct job *job = link->data;

        INVARIANT(job->ticket > last);
        last = job->ticket;
        data_bytes += data_length(job);
        job_bytes += job->weight;
    }
    free_jobs(jobs);

    pthread_mutex_lock(&queue->lock);
    INVARIANT(!last || (queue->done < last && last <= queue->last));
    INVARIANT(data_bytes <= queue->data_bytes && job_bytes <= queue->job_bytes);
    queue->done = MAX(queue->done, last);
    queue->data_bytes -= data_bytes;
    queue->job_bytes -= job_bytes;
    queue->state = QUEUE_WORKING;
    pthread_cond_broadcast(&queue->progress);
    pthread_mutex_unlock(&queue->lock);
}

void queue_return(struct queue *queue, GQueue *jobs)
{
    GList *link;

    pthread_mutex_lock(&queue->lock);
    while ((link = g_queue_pop_tail_link(jobs)))
        g_queue_push_head_link(&queue->jobs, link);
    for (link = queue->jobs.head; link && queue->data_bytes; link = link->next)
        drop_data(queue, link->data);
    queue->state = QUEUE_FAILING;
    pthread_cond_broadcast(&queue->progress);
    pthread_mutex_unlock(&queue->lock);
}

void queue_turn_off(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    GQueue jobs = queue->jobs;
    g_queue_init(&queue->jobs);
    g_array_set_size(queue->lost, 0);
    g_array_append_vals(queue->lost, &(struct ticket_range){1, queue->last}, 1);
    queue->done = queue->last;
    queue->data_bytes = 0;
    queue->job_bytes = 0;
    queue->needs_reset = false;
    queue->state = QUEUE_OFF;
    pthread_cond_broadcast(&queue->progress);
    pthread_mutex_unlock(&queue->lock);
    free_jobs(&jobs);
}
