/*
 * Looks at what the server has, and plans what is left to send.
 *
 * After a broken connection the version proves nothing: our own writes have moved it, and a server
 * that restarted may have lost any of them. So the bytes decide. What is missing is sent again, but
 * never over a byte that another client may have written.
 */
#include <string.h>

#include "compare.h"
#include "run.h"

/* What an examination concludes. It shares an int with errors. */
enum verdict {
    VERDICT_OURS,    /* the plan now has what is missing, if anything */
    VERDICT_FOREIGN, /* another client has changed those bytes since */
    VERDICT_UNCLEAR,
};

/* A loss leaves the old mtime, the one that we left, or one from the time of our writes. */
static bool may_follow_loss(const struct sent *sent, int64_t mtime)
{
    int64_t old = sent->origin.mtime;
    int64_t left = sent->version.mtime;

    if (mtime < MIN(old, left) || mtime > MAX(old, left))
        return false;
    /* Where a program has set the mtime, the server's clock is unknown. */
    return sent->set_mtime || ABS(mtime - old) <= COARSEST_TIME_STEP ||
           mtime >= sent->began_on - 2 * COARSEST_TIME_STEP;
}

/* Whether old bytes may be left where the edits cut the file and then wrote nothing. */
static bool cut_may_be_lost(const struct extents *edits, uint64_t old_size, uint64_t found_size)
{
    return edits->floor < old_size && found_size == old_size &&
           (edits->end < old_size || !extents_covers(edits, edits->floor, old_size));
}

/* Whether a copy from the stage has brought all of a shorter file, and left only the old end. */
static int lacks_only_cut(const struct upload_job *job, const struct extents *batch,
                          const struct attr *found, bool *lacks)
{
    g_autoptr(Extents) missing = extents_new(job->fs);
    uint64_t old_size = job->node->attr.size;
    struct comparison comparison = {
        job, found, batch, old_size, old_size, true, .missing = missing};

    if (!job->stage || batch->zeroed || found->size != old_size || batch->floor == NO_FLOOR ||
        batch->end >= old_size || !extents_covers(batch, batch->floor, batch->end))
        return 0;

    int error = compare_with_server(&comparison);
    *lacks = !error && comparison.has_ours && !comparison.has_foreign && !missing->bytes;
    return error;
}

/* For a policy that does not merge: the whole file must be the old version and parts of `batch`. */
static int examine_whole_file(const struct upload_job *job, const struct extents *batch,
                              const struct attr *found, struct extents *plan)
{
    uint64_t old_size = job->node->attr.size;
    uint64_t size = extents_size(batch, old_size);
    uint64_t kept = MIN(old_size, batch->floor);
    /* A copy from the stage goes over the old bytes, with no cut before it. */
    uint64_t cached = found->size == old_size || job->stage ? old_size : kept;
    /* The new size shows that such a copy has begun, so bytes that are not ours are old ones. */
    bool is_copying = job->stage && found->size == size && size != old_size &&
                      extents_covers(batch, kept, MIN(size, old_size));
    struct comparison comparison = {
        job, found, batch, is_copying ? MIN(size, old_size) : kept, cached, true, .missing = plan};

    if (found->size < kept || (found->size > size && found->size != old_size))
        return VERDICT_FOREIGN;

    bool is_copied = false;
    int error = lacks_only_cut(job, batch, found, &is_copied);
    if (is_copied) {
        extents_truncate(plan, size);
        return VERDICT_OURS;
    }
    if (!error)
        error = compare_with_server(&comparison);
    if (error || comparison.has_foreign)
        return error ? error : VERDICT_FOREIGN;
    if (comparison.has_uncut || cut_may_be_lost(batch, old_size, found->size))
        extents_absorb(plan, batch, 0, UINT64_MAX);
    plan->end = size;
    return VERDICT_OURS;
}

/* Decides about bytes of earlier batches that differ, or a size that does. */
static enum verdict judge_sent(const struct run *run, const struct comparison *comparison,
                               bool lost_cut)
{
    const struct sent *sent = run->sent;
    const struct attr *found = &run->found;
    bool nobody_wrote = !sent->shared && (!sent->closed || may_follow_loss(sent, found->mtime));
    uint64_t largest = MAX(sent->largest, extents_size(run->batch, sent->version.size));
    uint64_t smallest = MIN(MIN(sent->origin.size, comparison->ours->floor), run->batch->floor);

    if (comparison->has_foreign)
        return nobody_wrote ? VERDICT_UNCLEAR : VERDICT_FOREIGN;
    /* That they have moved the end does not explain what is missing before it. */
    if (found->size > largest || found->size < smallest)
        return nobody_wrote || found->size > largest || comparison->has_unknown ? VERDICT_UNCLEAR
                                                                                : VERDICT_FOREIGN;
    /* No byte is overwritten or cut that they may have written within the step of our mtime. */
    if (nobody_wrote && (comparison->has_unknown || lost_cut) && sent->closed &&
        version_may_hide_edit(found, sent->closed_on))
        return VERDICT_UNCLEAR;
    if (nobody_wrote)
        return VERDICT_OURS;
    /* A request of this job may have moved the mtime. If not, they may have cut or zeroed it. */
    bool we_wrote = run->job->started && !sent->shared;
    return we_wrote && !comparison->has_unknown && !lost_cut ? VERDICT_OURS : VERDICT_UNCLEAR;
}

/* The earlier batches, without what this one is going to replace. */
static struct extents *surviving_edits(const struct run *run)
{
    struct extents *edits = extents_new(run->fs);

    extents_absorb(edits, run->sent->edits, 0, run->batch->floor);
    FOR_EACH_EXTENT(extent, run->batch, 0, UINT64_MAX)
        extents_erase(edits, extent->offset, extent_end(extent));
    FOR_EACH_RANGE(hole, run->batch->zeroed, 0, UINT64_MAX)
        extents_erase(edits, hole->start, hole->end);
    return edits;
}

/* Whether bytes are left that we have written and then erased. Above the floor they are no hole. */
static int find_remains(const struct run *run, uint64_t size, bool *has)
{
    const struct sent *sent = run->sent;
    const struct extents *const later[] = {sent->edits, run->batch};
    g_autoptr(Extents) erased = extents_new(run->fs);
    g_autoptr(Extents) remains = extents_new(run->fs);
    g_autoptr(Buffer) zeros = buffer_new(EDIT_BYTES_MAX);
    struct comparison comparison = {run->job, &run->found, erased, .missing = remains};
    uint64_t end = MIN(size, run->found.size);

    if (!zeros)
        return -ENOMEM;
    memset(zeros->bytes, 0, zeros->length);
    FOR_EACH_RANGE(range, sent->erased, sent->edits->floor, end) {
        for (uint64_t at = MAX(range->start, sent->edits->floor); at < MIN(range->end, end);
             at += zeros->length)
            extents_write(erased,
                          &(struct extent){at, MIN(zeros->length, MIN(range->end, end) - at),
                                           .buffer = zeros});
    }
    for (size_t i = 0; i < G_N_ELEMENTS(later); i++) {
        FOR_EACH_EXTENT(extent, later[i], 0, end)
            extents_erase(erased, extent->offset, extent_end(extent));
    }

    int error = compare_with_server(&comparison);
    *has = remains->bytes;
    return error;
}

static int examine_sent(struct run *run, struct extents *plan)
{
    const struct sent *sent = run->sent;
    const struct attr *found = &run->found;

    if (!sent_is_readable(sent, run->node))
        return -EIO;

    g_autoptr(Extents) edits = surviving_edits(run);
    uint64_t old_size = sent->origin.size;
    uint64_t kept = found->size == old_size ? old_size : MIN(old_size, edits->floor);
    struct comparison comparison = {run->job, found, edits, MAX(kept, sent->overwritten),
                                    .missing = plan};
    int error = compare_with_server(&comparison);
    if (error)
        return error;

    uint64_t size = MIN(sent->version.size, run->batch->floor);
    uint64_t size_with_batch = run->job->started ? extents_size(run->batch, size) : size;
    bool lost_cut = edits->floor < run->batch->floor && !sent->shared &&
                    (cut_may_be_lost(sent->edits, old_size, found->size) ||
                     (found->size > size_with_batch && found->size <= sent->largest));
    bool has_remains = false;
    if (!lost_cut && sent->erased && (error = find_remains(run, size, &has_remains)))
        return error;
    /* Without the mtime of a close, those bytes may be another client's. */
    if (has_remains && !sent->closed)
        return VERDICT_UNCLEAR;
    lost_cut |= has_remains;
    if (!plan->bytes && !plan->zeroed && !lost_cut && found->size >= size)
        return VERDICT_OURS;
    if (lost_cut)
        extents_absorb(plan, edits, 0, UINT64_MAX);
    plan->end = size;
    return judge_sent(run, &comparison, lost_cut || plan->zeroed);
}

/* An append must arrive exactly once, so it is looked for. `size` is the file's once repaired. */
static int examine_append(struct run *run, struct extents *plan, uint64_t size)
{
    const struct extents *batch = run->batch;
    g_autoptr(Extents) tail = extents_new(run->fs);
    g_autoptr(Extents) missing = extents_new(run->fs);
    struct comparison comparison = {run->job, &run->found, tail, .missing = missing};

    extents_copy_range(tail, batch, batch->append_from, UINT64_MAX);

    int error = compare_with_server(&comparison);
    if (error)
        return error;
    if (missing->bytes &&
        (comparison.has_foreign || size > batch->end || size < run->node->attr.size))
        return comparison.has_ours ? VERDICT_UNCLEAR : VERDICT_FOREIGN;
    extents_copy_range(plan, batch, 0, batch->append_from);
    extents_copy_range(plan, missing, 0, UINT64_MAX);
    return VERDICT_OURS;
}

/* Repeating the earlier batches moves an mtime that a program had set after them. */
static void restore_mtime(struct run *run)
{
    struct upload_job *job = run->job;

    if (run->sent->set_mtime && !extents_changes_data(run->batch) &&
        !(job->attribute_steps & INTENT_SET_MTIME)) {
        job->attribute_steps |= INTENT_SET_MTIME;
        job->mtime = run->sent->version.mtime;
    }
}

static bool is_expected_version(const struct run *run)
{
    const struct attr *known = &run->node->attr;

    return run->job->policy->merges && version_is_in_flux(run->node)
               ? known->size == run->found.size
               : version_matches(run->fs, run->node, known, &run->found);
}

static int proceed_if_unchanged(struct run *run)
{
    return is_expected_version(run) ? run_plan_batch(run) : run_conflict(run, CONFLICT_CHANGED);
}

static int conflict_of(struct run *run, int verdict)
{
    if (verdict < 0)
        return verdict;
    return run_conflict(run, verdict == VERDICT_UNCLEAR ? CONFLICT_UNCLEAR : CONFLICT_CHANGED);
}

/* The old bytes that the edits leave in place were not compared, so the cached ones may be stale.
 */
static void note_blindness(struct run *run)
{
    struct sent *sent = run->sent;

    sent->blind |= sent->origin.size && run->batch->floor && (!sent->edits || sent->edits->floor);
}

/* For a policy that merges: only the bytes that we wrote matter. */
static int examine_own_bytes(struct run *run)
{
    g_autoptr(Extents) plan = extents_new(run->fs);
    int verdict = run->in_doubt && run->sent->edits ? examine_sent(run, plan) : VERDICT_OURS;

    if (verdict == VERDICT_FOREIGN) {
        /* Their bytes stay. What is cached holds ours. */
        sent_forget(run->sent);
        node_drop_data(run->fs, run->node);
        extents_unref(plan);
        plan = extents_new(run->fs);
    } else if (verdict != VERDICT_OURS) {
        return conflict_of(run, verdict);
    }

    bool repairs = extents_changes_data(plan) || plan->end > run->found.size;
    if (!repairs && !run->job->started) {
        if (version_is_in_flux(run->node))
            note_blindness(run);
        return proceed_if_unchanged(run);
    }
    if (repairs)
        restore_mtime(run);
    if (run->job->started && extents_appends(run->batch)) {
        verdict = examine_append(run, plan, extents_size(plan, run->found.size));
        if (verdict != VERDICT_OURS)
            return conflict_of(run, repairs && verdict > 0 ? VERDICT_UNCLEAR : verdict);
    } else {
        /* Writes at fixed offsets can simply be repeated. */
        extents_absorb(plan, run->batch, 0, UINT64_MAX);
    }
    note_blindness(run);
    run_set_plan(run, g_steal_pointer(&plan), EXPECT_SIZE);
    return UPLOAD_IDENTIFY;
}

static int examine_started_job(struct run *run)
{
    g_autoptr(Extents) plan = extents_new(run->fs);
    int verdict = examine_whole_file(run->job, run->batch, &run->found, plan);

    if (verdict != VERDICT_OURS)
        return conflict_of(run, verdict);
    run_set_plan(run, g_steal_pointer(&plan), EXPECT_SIZE);
    return UPLOAD_IDENTIFY;
}

/* The file is new, or was new and the server has lost it. */
static int plan_creation(struct run *run)
{
    struct sent *sent = run->sent;

    if (!sent_is_readable(sent, run->node))
        return -EIO;
    run_set_plan(run, extents_new(run->fs), EXPECT_NOTHING);
    if (sent->edits)
        extents_absorb(run->plan, sent->edits, 0, UINT64_MAX);
    extents_absorb(run->plan, run->batch, 0, UINT64_MAX);
    restore_mtime(run);
    run->job->started = false;
    run->expected = (struct attr){0};
    run->born_by = 0;
    version_learn_id(run->node, 0);
    return UPLOAD_IDENTIFY;
}

int step_examine(struct run *run)
{
    struct upload_job *job = run->job;
    uint64_t epoch = remote_epoch(run->fs->remote);
    g_autoptr(Request) request = remote_request_new(REMOTE_STAT, job->path);

    request->flags = job->flags | REMOTE_EXCLUSIVE;

    int error = core_send_request(run->fs, job->call, &request);
    if (error && !is_missing(error))
        return error;

    run->in_doubt |= sent_is_in_doubt(run->fs, run->sent);

    /* Once our handles have closed, another client may have moved or removed a new file. */
    bool is_new = job->creates || (run->in_doubt && run->sent->created && !run->sent->released);
    sent_prepare(run->fs, run->sent, &run->node->attr);
    sent_renew(run->sent, epoch, request->connection);
    run->found = request->attr;
    if (error)
        return is_new ? plan_creation(run) : run_conflict(run, CONFLICT_GONE);

    bool name_is_taken = (job->creates || run->expectation == EXPECT_NOTHING) && !job->started;
    if (name_is_taken || !attr_same_file(&run->node->attr, &run->found))
        return run_conflict(run, CONFLICT_GONE);
    run->expected = run->found;
    if (job->policy->merges)
        return examine_own_bytes(run);
    if (!job->started || (!job->creates && is_expected_version(run)))
        return proceed_if_unchanged(run);
    return examine_started_job(run);
}

int upload_owns_remains(struct upload_job *job, const struct attr *found, bool *ours)
{
    g_autoptr(Extents) missing = extents_new(job->fs);
    const struct extents *batch = g_queue_peek_head(&upload_of(job->node)->batches);
    int verdict = attr_same_file(&job->node->attr, found)
                      ? examine_whole_file(job, batch, found, missing)
                      : VERDICT_FOREIGN;

    *ours = verdict == VERDICT_OURS;
    return MIN(verdict, 0);
}

int upload_matches_cache(struct upload_job *job, const struct attr *found, bool *same)
{
    g_autoptr(Extents) none = extents_new(job->fs);
    uint64_t size = job->node->attr.size;
    struct comparison comparison = {job, found, none, size, size, true, .missing = none};
    int error = found->size == size ? compare_with_server(&comparison) : 0;

    *same = !error && found->size == size && !comparison.has_foreign && !comparison.skipped_gaps;
    return error;
}
