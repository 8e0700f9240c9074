/* Requests that a call waits for. */
#include "private.h"

#define CHANGE_ATTEMPTS 8

struct question {
    struct fs *fs;
    bool answered;
    bool abandoned;
};

unsigned core_program_flags(const struct fs *fs)
{
    return fs->config->hard && !fs->detached ? REMOTE_PATIENT : 0;
}

void core_note_answer(struct fs *fs, const struct remote_request *request)
{
    if (!is_unanswered(request->error))
        fs->answered_at = clock_now();
}

void core_note_rename(struct fs *fs)
{
    fs->core->rename_heard_at = clock_now();
}

static void question_answered(struct remote_request *request)
{
    struct question *question = request->owner;

    LOCKED(question->fs);
    core_note_answer(question->fs, request);
    if (question->abandoned) {
        remote_request_free(request);
        g_free(question);
        return;
    }
    question->answered = true;
    wake(question->fs, question);
}

int core_send_request(struct fs *fs, struct fs_call *call, struct remote_request **request)
{
    ASSERT_LOCKED();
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

int core_query_path(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
                    const char *path, struct attr *attr)
{
    g_autoptr(Request) request = remote_request_new(op, path);

    request->flags = flags;
    int error = core_send_request(fs, call, &request);
    if (!error && attr)
        *attr = request->attr;
    return error;
}

int core_set_directory_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                             int64_t mtime)
{
    g_autoptr(Request) request = remote_request_new(REMOTE_SET_MTIME, path);

    request->flags = flags;
    request->intent.mtime = mtime;
    return core_send_request(fs, call, &request);
}

/* Whether a rename whose answer was lost took place. */
static int rename_happened(struct fs *fs, struct fs_call *call, unsigned flags, const char *path,
                           const char *to)
{
    int error = core_query_path(fs, call, REMOTE_STAT, flags, path, NULL);

    if (error != -ENOENT)
        return error ? error : -ECONNRESET;
    return core_query_path(fs, call, REMOTE_STAT, flags, to, NULL);
}

static int change_name_once(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
                            const char *path, const char *to)
{
    int error = -ECONNRESET;

    for (int attempt = 0; attempt < CHANGE_ATTEMPTS && error == -ECONNRESET; attempt++) {
        g_autoptr(Request) request = remote_request_new(op, path);

        request->to = g_strdup(to);
        request->flags = flags | (op == REMOTE_MKDIR ? 0 : REMOTE_EXCLUSIVE);
        error = core_send_request(fs, call, &request);
        if (op == REMOTE_RENAME && error == -ECONNRESET)
            error = rename_happened(fs, call, flags, path, to);
        else if (op != REMOTE_RENAME && attempt &&
                 error == (op == REMOTE_MKDIR ? -EEXIST : -ENOENT))
            error = 0;
    }
    return error;
}

int core_change_name(struct fs *fs, struct fs_call *call, enum remote_op op, unsigned flags,
                     const char *path, const char *to)
{
    usec_t began = clock_now();
    int error = change_name_once(fs, call, op, flags, path, to);
    usec_t closed_at = fs->core->rename_heard_at + HANDLE_LINGER;
    /* The second is how a server refuses to rename a directory with an open file below it. */
    bool in_use = error == -EBUSY || (error == -EACCES && op == REMOTE_RENAME);

    /* If another client has renamed a directory, our own idle handle may bear the former path. */
    if (!in_use || !fs->core->rename_heard_at || began >= closed_at)
        return error;
    while (clock_now() < closed_at) {
        if (sleep_until(fs, call, call, closed_at))
            return error;
    }
    return change_name_once(fs, call, op, flags, path, to);
}
