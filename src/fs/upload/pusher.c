/*
 * Sends a file's edits that do not go into the journal. One pusher at a time takes all that has
 * collected. When someone flushes, or the writer pauses, it also finishes: it closes the handles,
 * which would block other clients, sets the times, and learns the new version.
 */
#include "private.h"

#define PUSH_BYTES_MIN (UINT64_C(1) << 20)
#define PUSH_DELAY (500 * MILLISECOND)
/* Until a finish, nobody sees another client's change to the file. */
#define BURST_MAX (10 * SECOND)

struct push {
    struct fs *fs;
    struct node *node;
    /* The file as it was when this round began. */
    uint64_t edits;
    uint64_t wanted;
    bool finishing;
    bool flushes;
    bool displaced; /* its name has turned out to lead to another file, or to none */
};

/* Whether the newest batch is worth sending though more edits may follow. */
static bool is_ripe(const struct upload *upload)
{
    const struct extents *batch = upload->batches.tail ? upload->batches.tail->data : NULL;

    return batch && (batch->bytes >= PUSH_BYTES_MIN || upload->is_urgent ||
                     clock_now() - upload->pushed_at >= PUSH_DELAY);
}

static bool should_finish(const struct upload *upload)
{
    usec_t now = clock_now();

    return upload->wanted > upload->vouched || now - upload->edited_at >= PUSH_DELAY ||
           now - upload->burst_began >= BURST_MAX;
}

static bool is_due(const struct upload *upload)
{
    if (upload->wanted > upload->vouched)
        return true;
    if (upload->edits == upload->finished)
        return false;
    return should_finish(upload) || is_ripe(upload);
}

/* A loss never moves the mtime past the one that we left. Another client's truncation does. */
void push_check_for_loss(struct fs *fs, struct node *node, const struct attr *found)
{
    struct upload *upload = upload_of(node);
    const struct attr *left = &upload->unflushed_version;

    if (upload->unflushed_epoch == remote_epoch(fs->remote) || found->size >= left->size ||
        found->mtime > left->mtime)
        return;
    upload->unflushed_version.size = 0;
    upload->error = -EIO;
    upload->errors++;
    upload_record_risk(node);
}

/* Programs on two machines may share a file, so their edits are merged, or the call fails. */
static int resolve(struct upload_job *job, enum upload_conflict conflict, const struct attr *found)
{
    struct push *push = job->owner;

    push->displaced = conflict == CONFLICT_GONE;
    if (conflict != CONFLICT_CHANGED)
        return conflict == CONFLICT_GONE ? -ESTALE : -EIO;
    push_check_for_loss(job->fs, job->node, found);
    return RESOLVE_ADOPT;
}

static const struct upload_policy write_through = {.merges = true, .resolve = resolve};

static void begin_round(struct push *push)
{
    struct upload *upload = upload_of(push->node);

    push->edits = upload->edits;
    push->wanted = upload->wanted;
    /* An append keeps other machines from appending until it is finished. */
    push->finishing = should_finish(upload) ||
                      (upload->batches.head && extents_appends(upload->batches.head->data));
    push->displaced = false;
    /* With `writeback`, a close promises as much as the journal would. */
    push->flushes = upload->wants_flush || (push->fs->config->writeback && push->finishing);
    upload->wants_flush = upload->is_urgent = false;
    upload->pushed_at = clock_now();
}

static int run_job(struct push *push, struct fs_call *call)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct upload *upload = upload_of(node);
    g_autofree char *path = server_path(fs, node);

    begin_round(push);
    call->tenure = upload->tenure;

    struct upload_job job = {
        .policy = &write_through,
        .owner = push,
        .fs = fs,
        .call = call,
        .node = node,
        .path = path,
        .flags = core_program_flags(fs),
        .by_name = upload->by_name == upload->edits,
        .closes = push->finishing,
        .flushes = push->flushes,
        .follows_unflushed_data = upload_part_of(node)->has_unflushed_data,
        .vouches = push->wanted > upload->vouched,
        .attribute_steps = (upload->owes_mtime ? INTENT_SET_MTIME : 0) |
                           (upload->owes_readonly ? INTENT_SET_READONLY : 0) |
                           (upload->overrides && upload->atime ? INTENT_SET_ATIME : 0),
        .mtime = upload->mtime,
        .atime = upload->overrides ? upload->atime : 0,
        .readonly = upload->readonly,
    };
    /* A job that only repairs has no unfinished edit to hold the node. */
    node_hold(node);
    if (!upload->batches.length)
        upload_add_batch(node, extents_new(fs));
    ((struct extents *)upload->batches.head->data)->frozen = true;
    wake(fs, node);
    int error = upload_run(&job);
    if (error)
        version_set_in_flux(node, false);
    node_release(node);
    /* If the job has lifted the read-only flag, the close that follows puts it back. */
    upload->owes_readonly |= job.attribute_steps & INTENT_SET_READONLY && !job.closes;
    if (!error && job.closes)
        node_save(fs, node);
    return error == -ENODATA ? -EIO : error;
}

static int push_round(struct push *push, struct fs_call *call)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct upload *upload = upload_of(node);

    /* The server has everything, so it no longer matters what has become of the file. */
    if (upload->edits == upload->finished && !sent_is_in_doubt(fs, &upload->sent)) {
        begin_round(push);
        if (sent_take_blindness(&upload->sent, true)) {
            node_drop_data(fs, node);
            node_save(fs, node);
        }
        sent_forget(&upload->sent);
        return 0;
    }

    int error = path_lock_shared(fs, call, node, NULL);
    if (error)
        return error;
    error = run_job(push, call);
    path_unlock_shared(fs, node, NULL);
    return error;
}

void push_log_unheard(const struct node *node, int error)
{
    if (node->gone || upload_has_writers(node))
        return;

    g_autofree char *path = node_path(node);
    log_warning("could not write %s: %s", path, g_strerror(-error));
}

static void account(struct push *push, int error)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct upload *upload = upload_of(node);

    if (error) {
        if (!upload->waiters)
            push_log_unheard(node, error);
        discard_batches(fs, node);
        upload->error = error;
        upload->errors++;
        upload->wants_flush = false;
        push->edits = push->wanted = upload->edits;
    } else if (!push->finishing) {
        return;
    }
    bool vouches = error || push->wanted > upload->vouched;
    bool covers_all = push->edits == upload->edits;
    if (covers_all && upload->edits > upload->finished)
        node_release(node);
    if (covers_all && vouches && upload->edits > upload->vouched)
        g_queue_unlink(&fs->uploads->written, &upload->link);
    upload->finished = push->edits;
    upload->may_be_lost = sent_is_in_doubt(fs, &upload->sent);
    upload_record_risk(node);
    upload->burst_began = clock_now();
    upload->overrides = upload->edits > upload->finished;
    if (vouches) {
        upload->vouched = push->edits;
        upload->unflushed_version =
            error || push->flushes || !covers_all ? (struct attr){0} : node->attr;
        upload->unflushed_epoch = remote_epoch(fs->remote);
    }
    if (vouches && covers_all)
        upload->tenure = 0;
    if (!error && push->flushes && covers_all)
        upload_part_of(node)->has_unflushed_data = false;
    upload->owes_mtime &= upload->overrides;
    upload->owes_readonly &= upload->overrides;
    INVARIANT(upload->vouched <= upload->finished && upload->finished <= upload->edits);
    INVARIANT(upload->wanted <= upload->edits);
    if (push->displaced)
        merge_displacement(fs, node);
    wake(fs, &fs->uploads->written);
}

static void run_pusher(void *argument)
{
    g_autofree struct push *push = argument;
    struct fs *fs = push->fs;
    struct node *node = push->node;
    OWN_CALL(call);

    LOCKED(fs);
    while (is_due(upload_of(node))) {
        account(push, push_round(push, &call));
        wake(fs, node);
    }
    upload_of(node)->pusher_running = false;
    push_consider(fs, node);
    upload_tidy(fs, node);
    node_unref(node);
}

static void push_when_due(struct fs *fs, struct node *node)
{
    if (!upload_of(node))
        return;
    upload_of(node)->timer_set = false;
    push_consider(fs, node);
}

void push_consider(struct fs *fs, struct node *node)
{
    struct upload *upload = upload_of(node);

    if (upload->pusher_running)
        return;
    if (is_due(upload)) {
        struct push *push = g_new0(struct push, 1);

        push->fs = fs;
        push->node = node_ref(node);
        upload->pusher_running = true;
        tasks_add(fs->pushers, run_pusher, push);
    } else if (upload->edits > upload->finished && !upload->timer_set) {
        upload->timer_set = true;
        node_set_timer(fs, clock_now() + PUSH_DELAY / 2, push_when_due, node);
    }
}

void through_hurry(struct fs *fs, struct node *node)
{
    upload_of(node)->wanted = upload_of(node)->edits;
    push_consider(fs, node);
}
