/*
 * Sends a file's edits without `writeback`. One pusher at a time takes all that has collected. When
 * someone flushes, or the writer pauses, it also finishes: it closes the handles, which would block
 * other clients, sets the times, and learns the new version.
 */
#include "namespace.h"
#include "verify.h"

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
    bool displaced; /* its name has turned out to lead to another file, or to none */
};

static bool should_finish(const struct writing *writing)
{
    usec_t now = clock_now();

    return writing->wanted > writing->promised || now - writing->edited_at >= PUSH_DELAY ||
           now - writing->burst_began >= BURST_MAX;
}

static bool is_due(const struct writing *writing)
{
    const struct draft *draft = writing->drafts.tail ? writing->drafts.tail->data : NULL;

    if (writing->wanted > writing->promised)
        return true;
    if (writing->edits == writing->finished)
        return false;
    return should_finish(writing) ||
           (draft && (draft->bytes >= PUSH_BYTES_MIN || writing->crowded ||
                      clock_now() - writing->pushed_at >= PUSH_DELAY));
}

/* Programs on two machines may share a file, so their edits are merged, or the call fails. */
static int resolve(struct upload_job *job, enum upload_conflict conflict,
                   G_GNUC_UNUSED const struct attr *found)
{
    struct push *push = job->owner;

    push->displaced = conflict == CONFLICT_GONE;
    if (conflict == CONFLICT_CHANGED)
        return RESOLVE_ADOPT;
    return conflict == CONFLICT_GONE ? -ESTALE : -EIO;
}

static const struct upload_policy write_through = {.merges = true, .resolve = resolve};

static void begin_round(struct push *push)
{
    struct writing *writing = push->node->writing;

    push->edits = writing->edits;
    push->wanted = writing->wanted;
    push->finishing = should_finish(writing);
    push->displaced = false;
    writing->crowded = false;
    writing->pushed_at = clock_now();
}

static int run_job(struct push *push, struct fs_call *call)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;
    g_autofree char *path = node_path(node);

    begin_round(push);

    struct upload_job job = {
        .policy = &write_through,
        .owner = push,
        .fs = fs,
        .call = call,
        .node = node,
        .path = path,
        .flags = through_flags(fs),
        .closes = push->finishing,
        .vouches = push->wanted > writing->promised,
        .attribute_steps = (writing->owes_mtime ? INTENT_SET_MTIME : 0) |
                           (writing->owes_readonly ? INTENT_SET_READONLY : 0),
        .mtime = writing->mtime,
        .readonly = writing->readonly,
    };
    if (!writing->drafts.length)
        writing_add_draft(node, draft_new(fs));
    ((struct draft *)writing->drafts.head->data)->sealed = true;
    wake(fs, node);
    node->pending++;

    int error = upload_run(&job);
    node->pending--;
    /* If the job has lifted the read-only flag, the close that follows puts it back. */
    writing->owes_readonly |= job.attribute_steps & INTENT_SET_READONLY && !job.closes;
    if (!error && job.closes)
        node_save(fs, node);
    return error;
}

static int push_round(struct push *push, struct fs_call *call)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;

    /* The server has everything, so it no longer matters what has become of the file. */
    if (writing->edits == writing->finished && !sent_is_in_doubt(fs, &writing->sent)) {
        begin_round(push);
        if (sent_take_blindness(&writing->sent, true))
            node_drop_data(fs, node);
        sent_forget(&writing->sent);
        return 0;
    }

    int error = path_lease(fs, call, node, NULL);
    if (error)
        return error;
    error = run_job(push, call);
    path_return(fs, node, NULL);
    return error;
}

static void account(struct push *push, int error)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;

    if (error) {
        g_autofree char *path = node_path(node);

        if (!writing->waiters && !writing->writers && !node->gone)
            log_warning("could not write %s: %s", path, g_strerror(-error));
        settle_failure(fs, node);
        writing->error = error;
        writing->errors++;
        push->edits = push->wanted = writing->edits;
    } else if (!push->finishing) {
        return;
    }
    if (writing->edits > writing->finished && push->edits == writing->edits)
        g_queue_unlink(&fs->written, &writing->link);
    writing->finished = push->edits;
    writing->burst_began = clock_now();
    writing->overrides = writing->edits > writing->finished;
    if (error || push->wanted > writing->promised)
        writing->promised = push->edits;
    writing->owes_mtime &= writing->overrides;
    writing->owes_readonly &= writing->overrides;
    if (push->displaced)
        merge_displacement(fs, node);
    wake(fs, &fs->written);
}

static void run_pusher(void *argument)
{
    g_autofree struct push *push = argument;
    struct fs *fs = push->fs;
    struct node *node = push->node;
    OWN_CALL(call);

    LOCKED(fs);
    while (is_due(node->writing)) {
        account(push, push_round(push, &call));
        wake(fs, node);
    }
    node->writing->pusher_running = false;
    push_consider(fs, node);
    writing_tidy(fs, node);
    node_unref(node);
}

static void push_when_due(struct fs *fs, struct node *node)
{
    if (!node->writing)
        return;
    node->writing->timer_set = false;
    push_consider(fs, node);
}

void push_consider(struct fs *fs, struct node *node)
{
    struct writing *writing = node->writing;

    if (writing->pusher_running)
        return;
    if (is_due(writing)) {
        struct push *push = g_new0(struct push, 1);

        push->fs = fs;
        push->node = node_ref(node);
        writing->pusher_running = true;
        tasks_add(fs->pushers, run_pusher, push);
    } else if (writing->edits > writing->finished && !writing->timer_set) {
        writing->timer_set = true;
        set_timer(fs, clock_now() + PUSH_DELAY / 2, push_when_due, node);
    }
}
