/*
 * Keeps a long upload out of sight. The batch first goes into a file beside its own, the *stage*,
 * where its extents lie end to end. Then the server copies them to their places.
 */
#include "compare.h"
#include "core/flight.h"
#include "run.h"

#define COPIES_IN_FLIGHT 32

bool upload_may_stage(const struct extents *batch)
{
    return batch->bytes > SMALL_FILE_MAX;
}

/* What only adds to the end of a file spoils nothing if it is cut short. */
bool run_is_for_stage(const struct run *run)
{
    const struct extent *first = extents_find_after(run->batch, 0);

    return run->job->stage && !run->job->copy && !run->in_place && run->plan == run->batch &&
           run->expectation == EXPECT_VERSION && first &&
           MIN(first->offset, run->batch->floor) < run->expected.size &&
           !profile_lacks(&run->fs->profile, TRAIT_SERVER_COPY);
}

static struct extents *packed(const struct run *run)
{
    struct extents *extents = extents_new(run->fs);

    FOR_EACH_EXTENT(extent, run->batch, 0, UINT64_MAX) {
        struct extent moved = *extent;

        moved.offset = extents->end;
        extents_write(extents, &moved);
    }
    return extents;
}

/* An earlier attempt has left the stage. Plans only what that lacks. */
static int resume(struct run *staging)
{
    const struct upload_job *job = staging->job;
    g_autoptr(Extents) missing = extents_new(staging->fs);
    struct comparison comparison = {job, &staging->expected, staging->plan, .missing = missing};
    int error = core_query_path(staging->fs, job->call, REMOTE_STAT, job->flags | REMOTE_EXCLUSIVE,
                                job->path, &staging->expected);

    if (!error && !(error = compare_with_server(&comparison)) && !comparison.has_foreign)
        run_set_plan(staging, g_steal_pointer(&missing), EXPECT_FILE);
    return error;
}

static int send_intent(struct run *run, unsigned steps, unsigned flags)
{
    g_autoptr(Request) request = run_intent(run);

    request->intent.steps = steps;
    request->flags |= flags;

    int error = core_send_request(run->fs, run->job->call, &request);
    if (!error)
        run->found = request->attr;
    return error;
}

static int fill_stage(struct run *run)
{
    struct upload_job job = *run->job;
    struct sent sent = {0};
    struct run staging = {.job = &job, .fs = run->fs, .node = run->node, .sent = &sent};
    uint64_t epoch = remote_epoch(run->fs->remote);

    job.path = job.copy = job.stage;
    run_set_plan(&staging, packed(run), EXPECT_FILE);

    int error = send_intent(&staging, INTENT_CREATE, 0);
    staging.expected = staging.found;
    if (error == -EEXIST)
        error = resume(&staging);
    if (!error && !(error = run_write_plan(&staging)))
        error = send_intent(&staging, 0, REMOTE_ONCE | REMOTE_EXCLUSIVE | REMOTE_FLUSH);
    run->stage = staging.found;
    extents_unref(staging.plan);
    sent_forget(&sent);
    return error || epoch == remote_epoch(run->fs->remote) ? error : -ECONNRESET;
}

int step_stage(struct run *run)
{
    struct upload_job *job = run->job;
    /* After a power cut, only the change that the journal has kept removes its stage. */
    int error = core_sync_journal(run->fs);

    if (error)
        return error;
    /* A file that is refused would be staged again at every try. */
    error = run->may_unprotect ? 0 : send_intent(run, 0, REMOTE_ONCE);
    if (!error) {
        job->has_stage = true;
        error = fill_stage(run);
    }
    if (is_unanswered(error) || error == -ECONNRESET)
        return error;
    run->is_staged = !error;
    run->in_place = error;
    /* It may take the room that the file needs. */
    error = run->in_place ? upload_remove_stage(job) : 0;
    return error ? error : UPLOAD_IDENTIFY;
}

static int submit_copy(struct run *run, struct flight *flight, uint64_t from, uint64_t start,
                       uint64_t end)
{
    struct remote_request *request = remote_request_new(REMOTE_COPY, run->job->stage);

    request->to = g_strdup(run->job->path);
    request->flags = run->job->flags;
    request->attr = run->stage;
    request->offset = from;
    request->to_offset = start;
    request->length = end - start;
    request->intent = (struct remote_intent){
        .steps = from ? 0 : INTENT_RESIZE,
        .expected = run->expected,
        .size = extents_size(run->batch, run->expected.size),
        .follows = run->connection,
    };
    return flight_submit(flight, request);
}

static int take_copy(struct run *run, struct flight *flight)
{
    g_autoptr(Request) request = flight_take(flight);

    if (!request->error)
        sent_note_carrier(run->sent, request->connection);
    return request->error;
}

int step_copy(struct run *run)
{
    struct flight flight = {.fs = run->fs};
    const struct extent *extent;
    uint64_t position = 0;
    uint64_t copied = 0;
    int error = 0;

    while (!error && (extent = extents_find_after(run->batch, position))) {
        if (flight.requests == COPIES_IN_FLIGHT) {
            error = take_copy(run, &flight);
            continue;
        }
        position = extents_run_end(run->batch, extent->offset, UINT64_MAX);
        error = submit_copy(run, &flight, copied, extent->offset, position);
        copied += position - extent->offset;
    }
    while (flight.requests) {
        int later = take_copy(run, &flight);

        error = error ? error : later;
    }
    if (!error)
        error = run_zero_plan(run);
    if (!error || is_unanswered(error) || error == -ECONNRESET)
        return error ? error : UPLOAD_CLOSE;
    /* The fault may be the stage's. */
    run->in_place = true;
    return UPLOAD_EXAMINE;
}

int upload_remove_stage(struct upload_job *job)
{
    int error = job->has_stage
                    ? core_change_name(job->fs, job->call, REMOTE_UNLINK, 0, job->stage, NULL)
                    : 0;

    if (is_unanswered(error))
        return error;
    job->has_stage = false;
    return 0;
}
