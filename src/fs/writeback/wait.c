/* Waiting for uploads. While anyone waits, no change holds back for more edits. */
#include "core/job.h"
#include "private.h"

#define HURRY_INTERVAL (100 * MILLISECOND)

static void hurry(struct fs *fs)
{
    struct changes *changes = fs->changes;

    /* A writer at a full journal comes here for every change, and there can be a million. */
    if (changes->hurried++ == 0 &&
        (changes->is_held_back || clock_now() - changes->hurried_at >= HURRY_INTERVAL)) {
        changes_consider_all(fs);
        changes->hurried_at = clock_now();
    }
}

/* 0 while uploads make progress; otherwise why they do not. */
static int standstill(struct fs *fs)
{
    const struct changes *changes = fs->changes;

    if (changes->running)
        return 0;
    if (fs->state != REMOTE_ONLINE)
        return fs->state == REMOTE_OFFLINE ? -EHOSTDOWN : -EKEYREJECTED;
    /* One whose connection broke is about to be tried again. */
    for (GList *link = changes->all.head; link; link = link->next) {
        const struct change *change = link->data;

        if (!change->blockers && !change->refusal)
            return 0;
    }
    return -EREMOTEIO;
}

static int await_progress(struct fs *fs, struct fs_call *call)
{
    int error = standstill(fs);

    return error ? error : sleep_until(fs, call, fs->changes, clock_now() + REPORT_INTERVAL);
}

static uint64_t oldest_id(const struct changes *changes)
{
    return changes->all.head ? ((struct change *)changes->all.head->data)->id : UINT64_MAX;
}

static void count_done(const struct changes *changes, struct fs_progress *progress)
{
    progress->files = progress->total_files - MIN(progress->total_files, changes->all.length);
    progress->bytes = progress->total_bytes - MIN(progress->total_bytes, changes->bytes);
}

int changes_await(struct fs *fs, struct fs_call *call, struct fs_job *job)
{
    struct changes *changes = fs->changes;
    uint64_t newest = changes->all.tail ? ((struct change *)changes->all.tail->data)->id : 0;
    usec_t reported_at = 0;
    int error = 0;

    for (GList *link = changes->all.head; link; link = link->next) {
        struct change *change = link->data;

        /* A file that may be incomplete goes only when someone asks for it. */
        if (job || change->retry_at != NEVER)
            change->retry_at = 0;
    }
    changes->hurried++;
    changes_consider_all(fs);
    if (job)
        job->progress = (struct fs_progress){
            .total_files = changes->all.length, .total_bytes = changes->bytes, .counted = true};
    while (!error && oldest_id(changes) <= newest) {
        error = await_progress(fs, call);
        if (job)
            count_done(changes, &job->progress);
        if (job && !error)
            error = job_report_if_due(fs, job, &reported_at);
    }
    changes->hurried--;
    if (job) {
        count_done(changes, &job->progress);
        job_report(fs, job);
    }
    return error;
}

/* After a power cut, the replay of a change would undo what has followed it directly. */
static void sync_ends(struct fs *fs)
{
    uint64_t ends = fs->changes->ends;

    if (fs->changes->synced_ends == ends)
        return;
    core_sync_journal(fs);
    fs->changes->synced_ends = MAX(fs->changes->synced_ends, ends);
}

static int await_path(struct fs *fs, struct fs_call *call, const char *path, bool below)
{
    int error = 0;

    if (!fs->changes->all.length)
        return 0;
    hurry(fs);
    while (!error && order_concerns(fs, path, below))
        error = await_progress(fs, call);
    fs->changes->hurried--;
    return error == -EREMOTEIO ? -EBUSY : error;
}

int changes_await_path(struct fs *fs, struct fs_call *call, const char *path, bool below)
{
    int error = await_path(fs, call, path, below);

    sync_ends(fs);
    return error;
}

int changes_await_file(struct fs *fs, struct fs_call *call, const struct node *node)
{
    g_auto(GStrv) paths = NULL;
    int error = 0;

    if (fs->changes->all.length && !node->gone) {
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

        FOR_EACH_NAME(name, node) {
            g_autofree char *path = node_path(name);

            g_strv_builder_add(builder, path);
        }
        paths = g_strv_builder_end(builder);
    }
    for (char **path = paths; path && *path && !error; path++)
        error = await_path(fs, call, *path, true);
    sync_ends(fs);
    return error;
}

/* A write that does not fit leaves an empty change, and waiting for that would never end. */
static bool can_make_room(const struct changes *changes)
{
    for (GList *link = changes->all.head; link; link = link->next) {
        const struct change *change = link->data;
        bool is_empty = change->batch && !change->has_edits && !change->dependents->len;

        if (!change->blockers && !is_empty && (!change->refusal || change->running))
            return true;
    }
    return false;
}

int changes_await_room(struct fs *fs, struct fs_call *call)
{
    hurry(fs);
    int error = can_make_room(fs->changes) ? await_progress(fs, call) : -ENOSPC;
    fs->changes->hurried--;
    if (error == -EHOSTDOWN && fs->config->hard)
        return core_wait_out_outage(fs, call, error);
    return error && error != -EINTR && error != -ESHUTDOWN ? -ENOSPC : error;
}
