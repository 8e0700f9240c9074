/* Takes a job from state to state, and starts it again after a setback. */
#include "cifscache/check.h"
#include "run.h"

/* A job gives up after this many setbacks, if it has also made no progress for `timeout`. */
#define SETBACKS_MAX 8
/* Another client that writes all the time must not keep a write at a fixed offset out. */
#define ADOPTIONS_MAX 3

#define TO(state) (1U << UPLOAD_##state)
#define STARTS (TO(EXAMINE) | TO(DIVERT) | TO(IDENTIFY))
#define SETBACKS (TO(EXAMINE) | TO(DIVERT) | TO(CONFLICT))

/* An error leads to UPLOAD_CLOSED from any state. */
static const unsigned transitions[] = {
    [UPLOAD_CLOSED] = STARTS,
    [UPLOAD_OPEN] = STARTS,
    [UPLOAD_EXAMINE] = TO(IDENTIFY) | SETBACKS,
    [UPLOAD_CONFLICT] = STARTS | TO(CLOSED),
    [UPLOAD_DIVERT] = TO(IDENTIFY) | TO(DIVERT),
    [UPLOAD_IDENTIFY] = TO(STAGE) | TO(COPY) | TO(WRITE) | TO(CLOSE) | TO(COMMIT) | SETBACKS,
    [UPLOAD_STAGE] = TO(IDENTIFY) | SETBACKS,
    [UPLOAD_COPY] = TO(CLOSE) | SETBACKS,
    [UPLOAD_WRITE] = TO(CLOSE) | TO(COMMIT) | SETBACKS,
    [UPLOAD_CLOSE] = TO(COMMIT) | SETBACKS,
    [UPLOAD_COMMIT] = TO(CLOSED) | TO(OPEN),
};

static int adopt(struct run *run)
{
    sent_note_foreign_version(run->sent, &run->found);
    version_adopt(run->fs, run->node, &run->found);
    upload_rebase(run->node);
    run->expected = run->found;
    run->job->started = false;
    run_plan_batch(run);
    if (run->setbacks > ADOPTIONS_MAX)
        run->expectation = run_loose_expectation(run);
    return UPLOAD_IDENTIFY;
}

static int step_conflict(struct run *run)
{
    struct upload_job *job = run->job;

    if (run->conflict == CONFLICT_GONE && !job->creates &&
        ids_explain_mismatch(run->fs, job->call, run->node, NULL, &run->found))
        return UPLOAD_EXAMINE;

    int resolution = job->policy->resolve(job, run->conflict, &run->found);

    switch (resolution) {
    case RESOLVE_PROCEED:
        run->expected = run->found;
        return run_plan_batch(run);
    case RESOLVE_ADOPT:
        return adopt(run);
    case RESOLVE_DIVERT:
        run->checkpointed = false;
        return UPLOAD_DIVERT;
    case RESOLVE_SKIP:
        job->skipped = true;
        return UPLOAD_CLOSED;
    default:
        return resolution;
    }
}

static int step_commit(struct run *run)
{
    const struct upload_job *job = run->job;
    struct node *node = run->node;
    struct upload *upload = upload_of(node);
    int error = job->copy ? job->policy->copy_done(run->job, &run->found) : 0;

    if (error)
        return error;
    /* From here on the node stands for the file that was written, which may be a copy. */
    if (run->closed)
        version_set_in_flux(node, true);
    upload->born_by = run->born_by;
    version_learn_id(node, run->expected.id);
    sent_add(run->sent, node, run->batch);
    commit_batch(run->fs, node);
    if (run->closed) {
        bool resized = run->found.size != node->attr.size;

        version_commit(run->fs, node, &run->found);
        if (resized)
            upload_rebase(node);
    }
    sent_note_commit(run->sent, node, run->closed, job->attribute_steps & INTENT_SET_MTIME);
    if (job->closes && sent_take_blindness(run->sent, job->vouches))
        node_drop_data(run->fs, node);
    if (job->vouches)
        sent_forget(run->sent);
    return version_is_in_flux(node) ? UPLOAD_OPEN : UPLOAD_CLOSED;
}

static int (*const steps[])(struct run *run) = {
    [UPLOAD_EXAMINE] = step_examine, [UPLOAD_CONFLICT] = step_conflict,
    [UPLOAD_DIVERT] = step_divert,   [UPLOAD_IDENTIFY] = step_identify,
    [UPLOAD_WRITE] = step_write,     [UPLOAD_CLOSE] = step_close,
    [UPLOAD_COMMIT] = step_commit,   [UPLOAD_STAGE] = step_stage,
    [UPLOAD_COPY] = step_copy,
};

static int first_state(struct run *run)
{
    const struct upload_job *job = run->job;

    if (job->copy)
        return UPLOAD_DIVERT;
    if (job->started || sent_is_in_doubt(run->fs, run->sent))
        return UPLOAD_EXAMINE;
    if (!job->creates)
        return job->policy->merges ? run_plan_batch(run) : UPLOAD_EXAMINE;
    /* A server that may be away is asked first, so that no checkpoint precedes a long outage. */
    if (clock_now() - run->fs->answered_at > SECOND)
        return UPLOAD_EXAMINE;
    run_set_plan(run, extents_ref(run->batch), EXPECT_NOTHING);
    return UPLOAD_IDENTIFY;
}

static bool is_hopeless(struct run *run)
{
    if (!run->setbacks++ || (run->plan && run->plan->bytes < run->smallest_plan)) {
        run->smallest_plan = run->plan ? run->plan->bytes : UINT64_MAX;
        run->progress_at = clock_now();
    }
    return run->setbacks > SETBACKS_MAX &&
           clock_now() - run->progress_at > run->fs->config->timeout;
}

/* Turns what a step returned into the next state, or the job's error. */
static int next_state(struct run *run, int outcome)
{
    bool broke = outcome == -ECONNRESET;

    if (outcome == UPLOAD_COMMIT && run->closed && sent_is_in_doubt(run->fs, run->sent))
        broke = true;
    if (!broke && outcome != UPLOAD_EXAMINE && outcome != UPLOAD_CONFLICT)
        return outcome;
    if (is_hopeless(run) && !(broke && run->job->flags & REMOTE_PATIENT))
        return broke ? -EHOSTDOWN : -EBUSY;
    run->connection = 0;
    run->closed = false;
    if (run->job->copy)
        return UPLOAD_DIVERT;
    /* What looks like another client's work may be what a restart of the server has left. */
    return broke || sent_is_in_doubt(run->fs, run->sent) ? UPLOAD_EXAMINE : outcome;
}

/*
 * A program that puts the mtime back gives its edits the version of the old bytes. If a crash then
 * kept them out of the cache, nothing would show it, so the index has to know first.
 */
static void guard_old_version(const struct run *run)
{
    struct node *node = run->node;
    struct upload_node *part = upload_part_of(node);

    if (node->content && extents_changes_data(run->batch) && !version_is_in_flux(node)) {
        part->edited_mtime = node->attr.mtime;
        part->edited_size = (uint32_t)node->attr.size;
    }
    if (!(run->job->attribute_steps & INTENT_SET_MTIME) || !part->edited_mtime ||
        run->job->mtime > part->edited_mtime ||
        (uint32_t)extents_size(run->batch, node->attr.size) != part->edited_size)
        return;
    node_mark(node, MARK_FRESH);
    node_save(run->fs, node);
    wait_for_cache(run->fs, cache_sync(run->fs->cache));
}

int upload_run(struct upload_job *job)
{
    struct node *node = job->node;
    struct upload *upload = upload_of(node);
    struct run run = {
        .job = job,
        .fs = job->fs,
        .node = node,
        .sent = &upload->sent,
        .batch = extents_ref(g_queue_peek_head(&upload->batches)),
        .expected = node->attr,
        .born_by = upload->born_by,
        .connection = upload->state == UPLOAD_OPEN ? sent_last_carrier(&upload->sent) : 0,
        .may_unprotect = node->attr.flags & ATTR_READONLY ||
                         (job->attribute_steps & INTENT_SET_READONLY && job->readonly),
    };

    INVARIANT(run.batch->frozen && node_is_ours(node));
    INVARIANT(upload->state <= UPLOAD_OPEN);
    INVARIANT(job->closes || !(job->vouches || job->flushes));

    guard_old_version(&run);

    int next = first_state(&run);
    while (next >= 0) {
        INVARIANT(transitions[upload->state] & 1U << next);
        upload->state = next;
        if (next <= UPLOAD_OPEN)
            break;
        next = next_state(&run, steps[next](&run));
    }
    if (next < 0 || job->skipped) {
        upload->state = UPLOAD_CLOSED;
        sent_forget(run.sent);
    }
    extents_unref(run.plan);
    extents_unref(run.batch);
    return MIN(next, 0);
}
