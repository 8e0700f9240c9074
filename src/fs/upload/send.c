/* The states that send intents. Every intent names the file that it expects. */
#include "core/flight.h"
#include "run.h"

#define WINDOWS_IN_FLIGHT 2
/* Writes that arrive a little out of order leave smaller gaps, and make no file sparse. */
#define SPARSE_GAPS_MIN (UINT64_C(1) << 20)
/* Hundreds of background jobs run at once, and wait while their requests hold this much data. */
#define BACKGROUND_BYTES_MAX (UINT64_C(32) << 20)

/* The node's number is the key, so a handle is never shared with another file of the same name. */
static struct remote_request *intent_new(const char *path, unsigned flags, uint64_t ino)
{
    struct remote_request *request = remote_request_new(REMOTE_WRITE, path);

    request->flags = flags;
    request->key = request->ino = ino;
    return request;
}

struct remote_request *run_intent(const struct run *run)
{
    struct remote_request *request = intent_new(run_target(run), run->job->flags, run->node->ino);

    request->ino = run->job->copy ? 0 : request->ino;
    request->tenure = run->job->call->tenure;
    request->intent.expected = run->expected;
    /* Our own writes can move a time of birth that the server derives. */
    request->intent.born_by = version_is_in_flux(run->node) ? 0 : run->born_by;
    request->intent.follows = run->connection;
    return request;
}

static void add_expectation(const struct run *run, struct remote_request *request)
{
    if (run->expectation == EXPECT_NOTHING)
        request->intent.steps |= INTENT_CREATE;
    else if (run->expectation != EXPECT_FILE)
        request->intent.steps |= INTENT_IF_UNCHANGED;
    if (run->expectation == EXPECT_SIZE)
        request->intent.expected.mtime = 0;
    /* While a handle of ours is open, the server may report the mtime that it had then. */
    if (run->expectation == EXPECT_VERSION)
        request->flags |= REMOTE_EXCLUSIVE;
}

/* Call this only while the job has no request in flight. */
static int await_memory(const struct run *run)
{
    const struct uploads *uploads = run->fs->uploads;
    int error = 0;

    while (!error && run->job->call->priority != PRIORITY_DEMAND &&
           uploads->bytes_in_transfer >= BACKGROUND_BYTES_MAX)
        error = sleep_on(run->fs, run->job->call, &uploads->bytes_in_transfer);
    return error;
}

static void end_transfer(struct fs *fs, uint64_t bytes)
{
    bool was_full = fs->uploads->bytes_in_transfer >= BACKGROUND_BYTES_MAX;

    fs->uploads->bytes_in_transfer -= bytes;
    if (was_full)
        wake(fs, &fs->uploads->bytes_in_transfer);
}

/* On success the data counts as in transfer. */
static int add_data(const struct run *run, struct remote_request *request, uint64_t start,
                    uint64_t end)
{
    request->offset = start;
    request->length = end - start;
    request->data = buffer_new(end - start);
    if (!request->data)
        return -ENOMEM;
    run->fs->uploads->bytes_in_transfer += request->length;

    int error = extents_read(run->plan, run->node, start, end, request->data->bytes);
    if (error)
        end_transfer(run->fs, request->length);
    return error;
}

static void add_hole(struct remote_request *request, struct byte_range hole)
{
    request->intent.steps |= INTENT_ZERO;
    request->intent.zeroed = hole;
}

static void add_resize(const struct run *run, struct remote_request *request)
{
    if (run_needs_resize(run, run->plan)) {
        request->intent.steps |= INTENT_RESIZE;
        request->intent.size = run->plan->end;
    }
}

/* Without the mark Windows fills every hole, and Samba tells nobody of them. */
static void add_sparseness(const struct run *run, struct remote_request *request)
{
    const struct extents *plan = run->plan;
    uint64_t kept = MIN(run->expected.size, plan->floor);
    bool leaves_gaps = !plan->extends && plan->end >= kept + plan->bytes + SPARSE_GAPS_MIN;

    if (run->fs->config->sparse && !(run->expected.flags & ATTR_SPARSE) &&
        (leaves_gaps || plan->zeroed) && !profile_lacks(&run->fs->profile, TRAIT_ZEROING))
        request->intent.steps |= INTENT_SPARSE;
}

/* Closing a written handle moves the mtime, so all the others close first. */
static void add_close(const struct run *run, struct remote_request *request)
{
    request->flags |= REMOTE_ONCE | (request->intent.steps & INTENT_CREATE ? 0 : REMOTE_EXCLUSIVE);
    request->flags |= run->job->flushes ? REMOTE_FLUSH : 0;
    request->intent.steps |= run->job->attribute_steps;
    request->intent.mtime = run->job->mtime;
    request->intent.atime = run->job->atime ? run->job->atime : run->node->attr.atime;
    request->intent.readonly = run->job->readonly;
}

/* Whether a request that failed has certainly left the file as it was. */
static bool had_no_effect(const struct remote_request *request)
{
    return !request->sent_at || request->untouched;
}

static void note_success(struct run *run, const struct remote_request *request)
{
    sent_note_carrier(run->sent, request->connection);
    run->connection = request->connection;
    run->expected.id = request->attr.id;
    run->expectation = EXPECT_FILE;
    if (!run->job->copy)
        version_learn_id(run->node, request->attr.id);
}

/* The state that follows a failed intent, or the job's error. */
static int after_failure(struct run *run, int error)
{
    if (error == -REMOTE_ECHANGED)
        return run->job->started || run->plan != run->batch ? UPLOAD_EXAMINE
                                                            : run_conflict(run, CONFLICT_CHANGED);
    /* The next try writes zeros. */
    if (error == -EOPNOTSUPP && run->plan->zeroed && !run->writes_zeros &&
        profile_lacks(&run->fs->profile, TRAIT_ZEROING)) {
        run->writes_zeros = true;
        return UPLOAD_EXAMINE;
    }
    if (run->expectation == EXPECT_NOTHING)
        return error == -EEXIST && !run->job->copy_is_new ? UPLOAD_EXAMINE : error;
    if (error == -ESTALE || error == -ENOENT || error == -ENOTDIR)
        return run_conflict(run, CONFLICT_GONE);
    return error;
}

static void note_start(struct run *run)
{
    run->job->started = true;
    run->job->copy_is_new = false;
}

static void begin_change(struct run *run)
{
    sent_prepare(run->fs, run->sent, &run->expected);
    if (!run->job->copy)
        version_set_in_flux(run->node, true);
}

/* Sends one intent and waits for it. Leaves what the server reported in run->found. */
static int send_alone(struct run *run, struct remote_request **request)
{
    bool was_in_flux = version_is_in_flux(run->node);
    uint64_t bytes = (*request)->length;

    begin_change(run);

    int error = (*request)->intent.steps & INTENT_CREATE
                    ? core_send_naming_request(run->fs, run->job->call, request)
                    : core_send_request(run->fs, run->job->call, request);
    end_transfer(run->fs, bytes);
    if (!*request) {
        note_start(run);
        return error ? error : -EINTR;
    }
    run->found = (*request)->attr;
    if (error && had_no_effect(*request))
        version_set_in_flux(run->node, was_in_flux);
    else
        note_start(run);
    if (!error)
        note_success(run, *request);
    return error;
}

static int note_close(struct run *run, const struct remote_request *request)
{
    run->closed = true;
    /* A change of mode tells nothing new, and moves no time. */
    if (request->born_by || request->attr.mtime != run->expected.mtime)
        run->born_by = request->born_by;
    return UPLOAD_COMMIT;
}

/* A program may write through a descriptor that it opened before it made the file read-only. */
static int unprotect(struct run *run)
{
    struct upload_job *job = run->job;
    g_autoptr(Request) request = run_intent(run);

    add_expectation(run, request);
    request->flags |= REMOTE_ONCE;
    request->intent.steps |= INTENT_SET_READONLY;
    if (!(job->attribute_steps & INTENT_SET_READONLY)) {
        job->attribute_steps |= INTENT_SET_READONLY;
        job->readonly = true;
    }

    int error = send_alone(run, &request);
    if (!error) {
        attr_set_readonly(&run->expected, false);
        version_learn_writable(run->node);
    }
    return error;
}

static uint64_t request_end(const struct run *run, uint64_t start, bool is_first)
{
    struct remote_link link = remote_link(run->fs->remote, UPLOAD);
    uint64_t most = MAX(link.request_size, SMALL_FILE_MAX);

    /* A program that waits for the close is spared a round trip if one request fills the window. */
    if (is_first && run->job->closes && run->job->call->priority == PRIORITY_DEMAND) {
        uint64_t window = MIN(link.window, REMOTE_IO_MAX);

        most = MAX(most, window - MIN(window, run->fs->uploads->bytes_in_transfer));
    }
    return extents_run_end(run->plan, start, start + most);
}

static bool has_work(const struct run *run)
{
    const struct upload_job *job = run->job;

    return run->expectation == EXPECT_NOTHING || extents_changes_data(run->plan) ||
           run->plan->end > run->expected.size ||
           (job->closes &&
            (job->attribute_steps || job->flushes || job->copy || version_is_in_flux(run->node)));
}

/* A flush needs it too, even if the server has all the data already. */
static bool needs_write_access(const struct run *run)
{
    const struct upload_job *job = run->job;

    return extents_changes_data(run->plan) || run->plan->end > run->expected.size ||
           (job->flushes && (job->follows_unflushed_data || extents_changes_data(run->batch)));
}

static int prepare_to_send(struct run *run)
{
    struct upload_job *job = run->job;
    int error = await_memory(run);

    if (!error && job->policy->checkpoint && !run->checkpointed)
        error = job->policy->checkpoint(job);
    run->checkpointed = !error;
    if (!error && run->may_unprotect && run->expected.flags & ATTR_READONLY &&
        needs_write_access(run))
        error = unprotect(run);
    return error;
}

/* The copy sets the size, so a cut comes first only where it has to leave zeros. */
static int identify_for_copy(struct run *run)
{
    const struct extents *plan = run->plan;
    g_autoptr(Request) request = run_intent(run);

    add_expectation(run, request);
    add_sparseness(run, request);
    if (plan->floor != NO_FLOOR &&
        !extents_covers(plan, plan->floor, MIN(plan->end, run->expected.size))) {
        request->intent.steps |= INTENT_CUT;
        request->intent.cut = plan->floor;
    }

    int error = send_alone(run, &request);
    return error ? after_failure(run, error) : UPLOAD_COPY;
}

int step_identify(struct run *run)
{
    bool stages = run_is_for_stage(run);

    if (!has_work(run))
        return UPLOAD_COMMIT;
    if (stages && !run->is_staged)
        return UPLOAD_STAGE;

    int error = prepare_to_send(run);
    if (error)
        return after_failure(run, error);
    if (stages)
        return identify_for_copy(run);

    g_autoptr(Request) request = run_intent(run);
    const struct extent *first = extents_find_after(run->plan, 0);
    uint64_t end = first ? request_end(run, first->offset, true) : 0;
    const struct byte_range *hole = ranges_find_after(run->plan->zeroed, 0);
    bool carries_all = !extents_find_after(run->plan, end) &&
                       (!hole || (run->plan->zeroed->len == 1 &&
                                  !profile_lacks(&run->fs->profile, TRAIT_ZEROING)));
    bool appends = run->job->policy->merges && extents_appends(run->batch) &&
                   run->expectation != EXPECT_NOTHING;
    /* If the end has moved once, its lock is kept, so that it cannot move before the next try. */
    bool closes = carries_all && run->job->closes && !(appends && run->setbacks);

    add_expectation(run, request);
    add_sparseness(run, request);
    request->intent.steps |= appends ? INTENT_APPEND : 0;
    if (run->plan->floor != NO_FLOOR) {
        request->intent.steps |= INTENT_CUT;
        request->intent.cut = run->plan->floor;
    }
    if (!carries_all && !request->intent.steps)
        return UPLOAD_WRITE;
    if (carries_all && first && (error = add_data(run, request, first->offset, end)))
        return error;
    if (carries_all && hole)
        add_hole(request, *hole);
    if (carries_all)
        add_resize(run, request);
    if (run->job->by_name && !run->setbacks)
        request->intent.steps |= INTENT_BY_NAME;
    if (closes)
        add_close(run, request);

    error = send_alone(run, &request);
    /* The change by name is made, and what it found was our own mtime, rounded down since. */
    if (error == -REMOTE_ECHANGED && !had_no_effect(request) &&
        request->intent.steps & INTENT_BY_NAME &&
        version_matches(run->fs, run->node, &run->expected, &run->found)) {
        note_success(run, request);
        return UPLOAD_WRITE;
    }
    if (error)
        return after_failure(run, error);
    if (!carries_all)
        return UPLOAD_WRITE;
    if (closes)
        return note_close(run, request);
    return run->job->closes ? UPLOAD_CLOSE : UPLOAD_COMMIT;
}

static int take_write(struct run *run, struct flight *flight)
{
    g_autoptr(Request) request = flight_take(flight);

    end_transfer(run->fs, request->length);
    if (!request->error)
        note_success(run, request);
    return request->error;
}

/* Without `has_data`, makes a hole. */
static int submit_write(struct run *run, struct flight *flight, struct byte_range range,
                        bool has_data)
{
    g_autoptr(Request) request = run_intent(run);
    int error = flight->requests ? 0 : await_memory(run);

    request->priority = MAX(run->job->call->priority, PRIORITY_STREAM);
    if (!has_data)
        add_hole(request, range);
    if (error || (has_data && (error = add_data(run, request, range.start, range.end))))
        return error;
    error = flight_submit(flight, g_steal_pointer(&request));
    if (error && has_data)
        end_transfer(run->fs, range.end - range.start);
    return error;
}

static bool has_room(struct fs *fs, const struct flight *flight)
{
    struct remote_link link = remote_link(fs->remote, UPLOAD);

    return !flight->requests || (!flight->answered.length && flight->requests < 2 * link.requests &&
                                 fs->uploads->bytes_in_transfer < WINDOWS_IN_FLIGHT * link.window);
}

/* The range of the request that follows `position`, of the plan's holes or of its data. */
static bool next_range(const struct run *run, bool of_holes, bool has_data, uint64_t position,
                       struct byte_range *range)
{
    const struct byte_range *hole =
        of_holes ? ranges_find_after(run->plan->zeroed, position) : NULL;
    const struct extent *extent = of_holes ? NULL : extents_find_after(run->plan, position);

    if (!hole && !extent)
        return false;
    range->start = MAX(position, hole ? hole->start : extent->offset);
    range->end = hole ? MIN(hole->end, has_data ? range->start + REMOTE_IO_MAX : UINT64_MAX)
                      : request_end(run, range->start, false);
    return true;
}

static int send_ranges(struct run *run, bool of_holes)
{
    bool has_data = !of_holes || profile_lacks(&run->fs->profile, TRAIT_ZEROING);
    struct flight flight = {.fs = run->fs};
    struct byte_range range;
    uint64_t position = 0;
    int error = 0;

    while (!error && next_range(run, of_holes, has_data, position, &range)) {
        if (has_room(run->fs, &flight)) {
            position = range.end;
            error = submit_write(run, &flight, range, has_data);
        } else {
            error = take_write(run, &flight);
        }
    }
    while (flight.requests) {
        int later = take_write(run, &flight);

        error = error ? error : later;
    }
    return error;
}

int run_zero_plan(struct run *run)
{
    return send_ranges(run, true);
}

int run_write_plan(struct run *run)
{
    return send_ranges(run, false);
}

int step_write(struct run *run)
{
    begin_change(run);
    note_start(run);

    int error = run_zero_plan(run) ?: run_write_plan(run);
    g_autoptr(Request) resize = run_intent(run);
    add_resize(run, resize);
    if (!error && resize->intent.steps)
        error = send_alone(run, &resize);
    if (error)
        return after_failure(run, error);
    return run->job->closes ? UPLOAD_CLOSE : UPLOAD_COMMIT;
}

int step_close(struct run *run)
{
    g_autoptr(Request) request = run_intent(run);

    add_close(run, request);

    int error = send_alone(run, &request);
    return error ? after_failure(run, error) : note_close(run, request);
}

int upload_create(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                  struct upload_creation *creation)
{
    g_autoptr(Request) request = intent_new(path, flags, creation->ino);

    request->intent.steps = INTENT_CREATE;
    creation->epoch = remote_epoch(fs->remote);

    int error = core_send_naming_request(fs, call, &request);
    if (error)
        return error;
    creation->attr = request->attr;
    creation->connection = request->connection;
    creation->tenure = call->tenure;
    return 0;
}

void upload_take_creation(struct node *node, const struct upload_creation *creation)
{
    struct upload *upload = upload_ensure(node);

    version_learn_id(node, creation->attr.id);
    version_set_in_flux(node, true);
    upload->state = UPLOAD_OPEN;
    upload->sent =
        (struct sent){.origin = creation->attr, .created = true, .began_at = clock_now()};
    sent_renew(&upload->sent, creation->epoch, creation->connection);
}

int upload_probe(struct fs *fs, struct fs_call *call, struct node *node, unsigned flags,
                 struct attr *found)
{
    g_autofree char *path = node_path(node);
    g_autoptr(Request) request = intent_new(path, flags | REMOTE_EXCLUSIVE, node->ino);

    request->intent.expected.id = node->attr.id;
    request->intent.born_by = upload_of(node)->born_by;

    int error = core_send_request(fs, call, &request);
    if (error == -ESTALE && ids_explain_mismatch(fs, call, node, NULL, &request->attr))
        error = core_send_request(fs, call, &request);
    if (!error) {
        *found = request->attr;
        if (!upload_of(node)->born_by && !node_is_ours(node))
            upload_of(node)->born_by = request->born_by;
    }
    return error == -ENOENT || error == -ENOTDIR ? -ESTALE : error;
}
