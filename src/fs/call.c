/* How a call waits: for other threads, for the server, and for an outage to end. */
#include "process.h"
#include "state.h"

/*
 * The kernel reports every signal, and few programs expect EINTR from a file. So a harmless signal
 * ends a call only once the server has been silent for this long.
 */
#define INTERRUPT_PATIENCE SECOND
#define ACT_ATTEMPTS 8
#define INTERRUPT_POLL (100 * MILLISECOND)

void fs_call_init(struct fs_call *call, pid_t pid)
{
    *call = (struct fs_call){
        .pid = pid,
        .began = clock_now(),
        .wake = PTHREAD_COND_INITIALIZER,
        .link.data = call,
    };
}

void fs_interrupt(struct fs *fs, struct fs_call *call)
{
    LOCKED(fs);
    call->interrupted = true;
    pthread_cond_signal(&call->wake);
}

static int reason_to_end(struct fs *fs, const struct fs_call *call)
{
    if (fs->ending || (fs->detached && call->pid))
        return -ESHUTDOWN;
    if (!call->interrupted || clock_now() - call->began < INTERRUPT_POLL)
        return 0;
    if (clock_now() - MAX(call->began, fs->answered_at) > INTERRUPT_PATIENCE)
        return -EINTR;
    return process_is_told_to_end(call->pid) ? -EINTR : 0;
}

int sleep_until(struct fs *fs, struct fs_call *call, const void *channel, usec_t deadline)
{
    int error = reason_to_end(fs, call);

    if (error)
        return error;
    if (call->interrupted)
        deadline = MIN(deadline, clock_now() + INTERRUPT_POLL);
    announce_blocking(fs);
    call->channel = channel;
    g_queue_push_tail_link(&fs->sleepers, &call->link);
    clock_wait(&call->wake, &fs->lock, deadline);
    g_queue_unlink(&fs->sleepers, &call->link);
    return 0;
}

void wake(struct fs *fs, const void *channel)
{
    for (GList *link = fs->sleepers.head; link; link = link->next) {
        struct fs_call *call = link->data;

        if (call->channel == channel)
            pthread_cond_signal(&call->wake);
    }
}

void wake_all(struct fs *fs)
{
    for (GList *link = fs->sleepers.head; link; link = link->next)
        pthread_cond_signal(&((struct fs_call *)link->data)->wake);
}

bool is_unanswered(int error)
{
    return error == -EHOSTDOWN || error == -EKEYREJECTED || error == -ECONNRESET ||
           error == -ESHUTDOWN || error == -EINTR;
}

bool is_missing(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL;
}

int public_error(int error)
{
    switch (error) {
    case -EKEYREJECTED:
        return -EACCES;
    case -ESHUTDOWN:
        return -ENOTCONN;
    case -EAGAIN:
        return -ESTALE;
    default:
        return error;
    }
}

int admin_error(int error)
{
    return error == -EKEYREJECTED ? error : public_error(error);
}

void note_answer(struct fs *fs, const struct remote_request *request)
{
    if (!is_unanswered(request->error))
        fs->answered_at = clock_now();
}

struct question {
    struct fs *fs;
    bool answered;
    bool abandoned;
};

static void question_answered(struct remote_request *request)
{
    struct question *question = request->owner;

    LOCKED(question->fs);
    note_answer(question->fs, request);
    if (question->abandoned) {
        remote_request_free(request);
        g_free(question);
        return;
    }
    question->answered = true;
    wake(question->fs, question);
}

int ask(struct fs *fs, struct fs_call *call, struct remote_request **request)
{
    if (fs->ending)
        return -ESHUTDOWN;

    struct question *question = g_new0(struct question, 1);
    question->fs = fs;
    (*request)->priority = call->priority;
    (*request)->owner = question;
    (*request)->done = question_answered;
    remote_submit(fs->remote, *request);

    int error = 0;
    while (!question->answered && !error)
        error = sleep_on(fs, call, question);
    if (error && !remote_cancel(fs->remote, *request)) {
        question->abandoned = true;
        *request = NULL;
        return error;
    }
    g_free(question);
    return error ? error : (*request)->error;
}

int ask_about(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
              const char *path, struct attr *attr)
{
    g_autoptr(Request) request = remote_request_new(op, path);

    request->flags = flags;
    int error = ask(fs, call, &request);
    if (!error && attr)
        *attr = request->attr;
    return error;
}

int set_directory_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                        int64_t mtime)
{
    g_autoptr(Request) request = remote_request_new(REMOTE_SET_MTIME, path);

    request->flags = flags;
    request->intent.mtime = mtime;
    return ask(fs, call, &request);
}

/* Whether a rename whose answer was lost took place. */
static int rename_happened(struct fs *fs, struct fs_call *call, unsigned flags, const char *path,
                           const char *to)
{
    int error = ask_about(fs, call, REMOTE_STAT, flags, path, NULL);

    if (error != -ENOENT)
        return error ? error : -ECONNRESET;
    return ask_about(fs, call, REMOTE_STAT, flags, to, NULL);
}

static int act_once(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
                    const char *path, const char *to)
{
    int error = -ECONNRESET;

    for (int attempt = 0; attempt < ACT_ATTEMPTS && error == -ECONNRESET; attempt++) {
        g_autoptr(Request) request = remote_request_new(op, path);

        request->to = g_strdup(to);
        request->flags = flags | (op == REMOTE_MKDIR ? 0 : REMOTE_EXCLUSIVE);
        error = ask(fs, call, &request);
        if (op == REMOTE_RENAME && error == -ECONNRESET)
            error = rename_happened(fs, call, flags, path, to);
        else if (op != REMOTE_RENAME && attempt &&
                 error == (op == REMOTE_MKDIR ? -EEXIST : -ENOENT))
            error = 0;
    }
    return error;
}

int act(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags, const char *path,
        const char *to)
{
    usec_t began = clock_now();
    int error = act_once(fs, call, op, flags, path, to);
    usec_t closed_at = fs->rename_heard_at + HANDLE_LINGER;
    /* The second is how a server refuses to rename a directory with an open file below it. */
    bool in_use = error == -EBUSY || (error == -EACCES && op == REMOTE_RENAME);

    /* If another client has renamed a directory, our own idle handle may bear the former path. */
    if (!in_use || !fs->rename_heard_at || began >= closed_at)
        return error;
    while (clock_now() < closed_at) {
        if (sleep_until(fs, call, call, closed_at))
            return error;
    }
    return act_once(fs, call, op, flags, path, to);
}

bool may_serve_offline(const struct fs *fs, int error)
{
    return error == -EHOSTDOWN && fs->config->offline && fs->config->cache != CACHE_STRICT;
}

int outlast(struct fs *fs, struct fs_call *call, int error)
{
    if (error != -EHOSTDOWN || !fs->config->hard || !call->pid)
        return error;
    /* At least one pause, since a request can fail just before the change of state is reported. */
    do
        error = sleep_until(fs, call, &fs->state, clock_now() + SECOND);
    while (!error && fs->state == REMOTE_OFFLINE);
    return error;
}
