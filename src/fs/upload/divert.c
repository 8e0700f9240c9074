/*
 * Plans our version of a file under another name: the bytes that the batch started from, with the
 * batch on top. Nobody else uses that name, so after a setback the copy is built from scratch.
 */
#include "read/block_runs.h"
#include "run.h"

/* Adds the ranges of the old version that are cached. */
static void add_cached_ranges(struct fs *fs, struct node *node, struct extents *plan,
                              uint64_t limit)
{
    struct block_runs runs;

    wait_for_cache(fs, node->data_ticket);
    block_runs_start(&runs, fs, node, 0, limit);
    while (block_runs_next(&runs)) {
        struct extent range = {runs.start, runs.end - runs.start, .source = SOURCE_CACHE};

        if (runs.is_hole)
            extents_zero(plan, runs.start, runs.end);
        else if (runs.cached)
            extents_write(plan, &range);
    }
}

struct extents *upload_known_bytes(struct fs *fs, struct node *node)
{
    struct extents *known = extents_new(fs);

    add_cached_ranges(fs, node, known, version_kept_size(node));
    if (upload_view(node))
        extents_absorb(known, upload_view(node), 0, UINT64_MAX);
    return known;
}

/* Where the cache lacks the old version, the server's present bytes are the nearest there is. */
static int borrow_from_server(struct run *run, uint64_t limit)
{
    const struct upload_job *job = run->job;
    struct attr source;
    int error = core_query_path(run->fs, job->call, REMOTE_STAT, job->flags, job->path, &source);

    log_warning("%s holds our edits, but its other parts were not cached and may differ",
                job->copy);
    if (error || attr_is_directory(&source) || !source.size)
        return is_unanswered(error) ? error : 0;

    g_autoptr(Request) request = remote_request_new(REMOTE_COPY, job->path);
    request->to = g_strdup(job->copy);
    request->flags = job->flags;
    request->length = MIN(limit, source.size);
    request->attr = source;
    request->intent.expected = run->expected;
    error = core_send_request(run->fs, job->call, &request);
    if (!error)
        sent_note_carrier(run->sent, request->connection);
    return is_unanswered(error) ? error : 0;
}

static int create_and_borrow(struct run *run, uint64_t limit)
{
    const struct upload_job *job = run->job;
    struct upload_creation creation = {.ino = run->node->ino};
    int error = upload_create(run->fs, job->call, job->copy, job->flags, &creation);

    run->job->copy_is_new &= error == -EEXIST;
    if (error)
        return error;
    sent_renew(run->sent, creation.epoch, creation.connection);
    run->expected = creation.attr;
    run->expectation = EXPECT_FILE;
    /* The kernel may have old bytes that the cache lacks, and that the copy will not have. */
    run->sent->blind = true;
    return borrow_from_server(run, limit);
}

int step_divert(struct run *run)
{
    struct upload_job *job = run->job;
    uint64_t limit = MIN(run->node->attr.size, run->batch->floor);
    int error = run->checkpointed || !job->policy->checkpoint ? 0 : job->policy->checkpoint(job);

    /* Whatever is at the file's own name is now another client's version. */
    version_set_in_flux(run->node, false);
    run->checkpointed = !error;
    if (!error && !job->copy_is_new)
        error = core_change_name(run->fs, job->call, REMOTE_UNLINK, job->flags, job->copy, NULL);
    if (error && error != -ENOENT)
        return error;

    sent_forget(run->sent);
    run->expected = (struct attr){0};
    run->born_by = 0;
    run_set_plan(run, extents_new(run->fs), EXPECT_NOTHING);
    extents_truncate(run->plan, limit);
    add_cached_ranges(run->fs, run->node, run->plan, limit);
    extents_absorb(run->plan, run->batch, 0, UINT64_MAX);
    if (!extents_covers(run->plan, 0, limit) && (error = create_and_borrow(run, limit)))
        return error;
    return UPLOAD_IDENTIFY;
}
