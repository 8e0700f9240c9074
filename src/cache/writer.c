#include "writer.h"

#include <errno.h>
#include <signal.h>

#include "attach.h"
#include "cifscache/log.h"
#include "content.h"
#include "evict.h"
#include "listing.h"
#include "space.h"
#include "sweep.h"
#include "trim.h"
#include "verify.h"

#define IDLE_CHECK (2 * SECOND) /* how often to check min_free and look for deleted files */
#define VERIFY_DELAY (500 * MILLISECOND)
#define VERIFYING_AT_EXIT (3 * SECOND)
#define RETRY_MIN (20 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)
#define RETRIES_AT_EXIT 3
#define RETRIES_ON_EIO 36 /* about a minute; a new index may well avoid a bad sector */
#define REATTACH_DELAY (30 * SECOND)

/*
 * A program that is still deleting the cache makes the first attempts fail, so they come quickly.
 */
#define QUICK_REATTACHES 4

struct writer {
    pthread_t thread;
    struct batch batch; /* its index is NULL while the cache is off */
    struct verifier verifier;
    DIR *sweep;
    unsigned failures; /* in a row */
    usec_t last_put;
};

static void apply(struct writer *writer, const struct job *job)
{
    struct batch *batch = &writer->batch;

    switch (job->kind) {
    case JOB_SAVE_ENTRY:
        listing_save_entry(batch, job);
        break;
    case JOB_REMOVE_ENTRY:
        listing_remove_entry(batch, job->number);
        break;
    case JOB_BEGIN_LISTING:
        listing_begin(batch, job->number);
        break;
    case JOB_END_LISTING:
        listing_end(batch, job);
        break;
    case JOB_USE_LISTING:
        listing_use(batch, job->number);
        break;
    case JOB_PUT:
        content_put(batch, job);
        if (batch->cache->passthrough) {
            verifier_add(&writer->verifier, job);
            writer->last_put = clock_now();
        }
        break;
    case JOB_DROP_RANGE:
        content_drop_range(batch, job->number, job->offset, job->length);
        break;
    case JOB_DROP:
        content_drop_unless_linked(batch, job->number, job->file);
        break;
    case JOB_TOUCH:
        content_touch(batch, job);
        break;
    case JOB_PIN:
        content_pin(batch, job);
        break;
    case JOB_UNPIN:
        content_unpin(batch, job->number);
        break;
    case JOB_CHECK_READ:
    case JOB_CHECK_WRITE:
        content_check(batch, job);
        break;
    case JOB_MARK_VERIFIED:
        verify_mark_held(batch, job);
        break;
    case JOB_RELEASE:
        evict_reconsider(batch, job->number);
        break;
    case JOB_SYNC:
        batch_checkpoint(batch);
        break;
    case JOB_NOTHING:
        break;
    }
}

static void end_sweep(struct writer *writer)
{
    if (writer->sweep)
        closedir(writer->sweep);
    writer->sweep = NULL;
}

static usec_t verifying_time(const struct writer *writer)
{
    return verifier_has_work(&writer->verifier, &writer->batch) ? writer->last_put + VERIFY_DELAY
                                                                : NEVER;
}

static void do_chores(struct writer *writer)
{
    if (writer->sweep && !sweep_step(&writer->batch, writer->sweep) && batch_ok(&writer->batch))
        end_sweep(writer);
    if (verifying_time(writer) <= clock_now())
        verifier_step(&writer->verifier, &writer->batch);
}

/* Leaves in `jobs` those that were not finished. */
static void run_batch(struct writer *writer, GQueue *jobs)
{
    struct batch *batch = &writer->batch;
    GList *link;

    if (writer->failures)
        batch_restart(batch);
    space_measure_disk(batch);
    do_chores(writer);
    evict_make_room(batch, 0);
    while (batch_ok(batch) && jobs->head) {
        apply(writer, jobs->head->data);
        g_queue_push_tail_link(&batch->applied, g_queue_pop_head_link(jobs));
        trim_if_grown(batch);
        batch_pace(batch);
    }
    trim_fully(batch);
    batch_commit(batch);
    while ((link = g_queue_pop_tail_link(&batch->applied)))
        g_queue_push_head_link(jobs, link);
}

static void report_unusable(struct writer *writer, int error)
{
    struct cache *cache = writer->batch.cache;

    queue_turn_off(&cache->queue);
    cache->disk_errors++;
    if (writer->failures++ == 0)
        log_seldom("cannot use the cache in %s (%s): nothing is cached for now", cache->folder.path,
                   g_strerror(-error));
}

static void reattach(struct writer *writer)
{
    struct cache *cache = writer->batch.cache;
    bool unclean;
    int error = attach(&writer->batch, false, &unclean);

    if (error < 0) {
        report_unusable(writer, error);
        return;
    }
    if (writer->failures > QUICK_REATTACHES)
        log_info("the cache in %s is in use again", cache->folder.path);
    writer->failures = 0;
    cache->generation++;
}

static void reset(struct writer *writer, const char *reason)
{
    struct cache *cache = writer->batch.cache;

    log_seldom("the cache in %s starts empty: %s", cache->folder.path, reason);
    end_sweep(writer);
    detach(&writer->batch);
    cache->generation++;
    queue_turn_off(&cache->queue);
    writer->failures = 0;
    reattach(writer);
}

static void handle_failure(struct writer *writer)
{
    struct batch *batch = &writer->batch;
    int error = batch->index->error;

    if (error == -EUCLEAN || (error == -EFBIG && batch->cautious) ||
        (error == -EIO && writer->failures >= RETRIES_ON_EIO)) {
        reset(writer, "its index is damaged");
        return;
    }
    batch->cautious |= error == -EFBIG;
    report_disk_error(batch->cache, "update", error);
    writer->failures++;
    if (writer->sweep)
        rewinddir(writer->sweep);
}

static void work(struct writer *writer, GQueue *jobs, bool needs_reset)
{
    struct batch *batch = &writer->batch;
    struct cache *cache = batch->cache;

    if (needs_reset || !folder_is_intact(&cache->folder)) {
        queue_return(&cache->queue, jobs);
        reset(writer, needs_reset ? "its index is damaged, or cannot keep up"
                                  : "some of its files were removed");
        return;
    }
    run_batch(writer, jobs);
    if (batch_ok(batch)) {
        writer->failures = 0;
        batch->cautious = false;
        return;
    }
    queue_return(&cache->queue, jobs);
    handle_failure(writer);
}

static usec_t next_round(const struct writer *writer)
{
    usec_t now = clock_now();
    usec_t backoff = RETRY_MIN << MIN(writer->failures, 10);

    if (!writer->batch.index)
        return now + (writer->failures <= QUICK_REATTACHES ? 4 * backoff : REATTACH_DELAY);
    if (writer->failures)
        return now + MIN(backoff, RETRY_MAX);
    return writer->sweep ? now : MIN(now + IDLE_CHECK, verifying_time(writer));
}

static void finish(struct writer *writer)
{
    struct batch *batch = &writer->batch;
    usec_t deadline = clock_now() + VERIFYING_AT_EXIT;

    while (batch_ok(batch) && verifying_time(writer) != NEVER && clock_now() < deadline) {
        verifier_step(&writer->verifier, batch);
        batch_pace(batch);
    }
    batch->meta.clean = !writer->sweep;
    batch_checkpoint(batch);
}

static void *run(void *argument)
{
    struct writer *writer = argument;
    struct cache *cache = writer->batch.cache;
    unsigned rounds_left = RETRIES_AT_EXIT + 1;

    pthread_setname_np(pthread_self(), "cache");
    while (rounds_left) {
        GQueue jobs;
        struct queue_news news = queue_take(&cache->queue, next_round(writer), &jobs);
        bool idle = !jobs.length;

        if (writer->batch.index)
            work(writer, &jobs, news.needs_reset);
        else if (!news.closing)
            reattach(writer);
        if (idle)
            files_close_idle(&cache->files);
        if (news.closing)
            rounds_left = idle && !writer->failures ? 0 : rounds_left - 1;
    }
    if (writer->batch.index)
        finish(writer);
    return NULL;
}

static void free_writer(struct writer *writer)
{
    end_sweep(writer);
    detach(&writer->batch);
    g_array_unref(writer->batch.writes);
    verifier_clear(&writer->verifier);
    g_free(writer);
}

/* The daemon's signals are for its main thread. */
static int start_thread(struct writer *writer)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer->thread, NULL, run, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

int writer_start(struct cache *cache)
{
    struct writer *writer = g_new0(struct writer, 1);
    bool unclean;

    writer->batch.cache = cache;
    writer->batch.writes = g_array_new(false, false, sizeof(struct pending_write));
    verifier_init(&writer->verifier);

    int error = attach(&writer->batch, true, &unclean);
    if (error != -EBUSY && error != -EPERM && error != -EPROTO) {
        if (error < 0)
            report_unusable(writer, error);
        else if (unclean)
            writer->sweep = opendir(cache->folder.data_path);
        error = start_thread(writer);
    }
    if (error < 0) {
        free_writer(writer);
        return error;
    }
    cache->writer = writer;
    return 0;
}

void cache_freeze(struct cache *cache)
{
    queue_close(&cache->queue);
    pthread_join(cache->writer->thread, NULL);
}

void writer_stop(struct cache *cache)
{
    cache_freeze(cache);
    free_writer(cache->writer);
}
