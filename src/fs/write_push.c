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
#define CHECK_LIFETIME (500 * MILLISECOND)

struct push {
    struct fs *fs;
    struct node *node;
    /* The file as it was when this round began. */
    uint64_t edits;
    uint64_t wanted;
    bool finishing;
    bool owes_mtime;
    int64_t mtime;
    bool readonly;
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

static int set_readonly(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                        bool readonly)
{
    if (readonly == !!(node->attr.flags & ATTR_READONLY))
        return 0;

    int error = transfer_readonly(fs, call, path, through_flags(fs), readonly);
    if (!error)
        attr_set_readonly(&node->attr, readonly);
    return error;
}

static int send_draft(struct push *push, struct fs_call *call, const char *path,
                      struct draft *draft)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;
    bool changes_data = draft_changes_data(draft);
    int error = changes_data ? set_readonly(fs, call, node, path, false) : 0;

    /* What is cached becomes part of our version, so it must not be of one that is already past. */
    if (!error && !writing->unsettled && draft->floor && (changes_data || push->owes_mtime) &&
        clock_now() - MAX(writing->checked_at, node->altered_at) > CHECK_LIFETIME)
        error = through_check(fs, call, node, changes_data ? REMOTE_OPEN : REMOTE_STAT);
    if (error)
        return error;
    if (changes_data) {
        struct transfer transfer = {node, path, through_flags(fs)};

        writing->unsettled = true;
        error = transfer_draft(fs, call, &transfer, draft);
        if (error)
            return error;
        resend_remember(writing, draft);
    }
    settle_draft(fs, node);
    return 0;
}

/* Closes the handles, and learns the version: by setting the mtime if one is owed, or by asking. */
static int conclude(struct push *push, struct fs_call *call, const char *path, struct attr *attr)
{
    struct fs *fs = push->fs;
    unsigned flags = through_flags(fs);

    *attr = push->node->attr;
    if (push->owes_mtime) {
        attr->mtime = push->mtime;
        push->node->writing->unsettled = true;
        return transfer_mtime(fs, call, path, flags, push->mtime);
    }
    if (!push->node->writing->unsettled)
        return 0;
    return ask_about(fs, call, REMOTE_STAT, flags | REMOTE_EXCLUSIVE, path, attr);
}

static int finish(struct push *push, struct fs_call *call, const char *path)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;
    struct attr attr;
    int error;

    do {
        if (writing->sent && writing->breaks != remote_breaks(fs->remote)) {
            error = set_readonly(fs, call, node, path, false);
            if (error)
                return error;
        }
        error = resend_if_broken(fs, call, node, path);
        if (!error)
            error = conclude(push, call, path, &attr);
    } while (!error && writing->breaks != remote_breaks(fs->remote));
    if (error)
        return error;
    if (writing->unsettled)
        settle_version(fs, node, &attr);
    error = set_readonly(fs, call, node, path, push->readonly);
    node->altered_at = clock_now();
    node_save(fs, node);
    return error;
}

static int push_round(struct push *push, struct fs_call *call)
{
    struct fs *fs = push->fs;
    struct node *node = push->node;
    struct writing *writing = node->writing;
    int error = path_lease(fs, call, node, NULL);

    if (error)
        return error;

    g_autofree char *path = node_path(node);
    struct draft *draft = g_queue_peek_head(&writing->drafts);
    *push = (struct push){fs,
                          node,
                          writing->edits,
                          writing->wanted,
                          should_finish(writing),
                          writing->owes_mtime,
                          writing->mtime,
                          node_view(node).flags & ATTR_READONLY};
    writing->crowded = false;
    writing->pushed_at = clock_now();
    if (draft) {
        draft->sealed = true;
        wake(fs, node);
        error = send_draft(push, call, path, draft);
    }
    if (!error && push->finishing)
        error = finish(push, call, path);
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
    if (error || push->wanted > writing->promised) {
        writing->promised = push->edits;
        writing->owes_mtime &= writing->overrides;
        resend_forget(writing);
    }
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
