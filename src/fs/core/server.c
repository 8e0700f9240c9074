/* Requests to the server, and the wait for their answers. */
#include <string.h>

#include "private.h"

#define CHANGE_ATTEMPTS 8
#define DELETION_PAUSE_MAX (50 * MILLISECOND)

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

void core_submit(struct fs *fs, struct remote_request *request)
{
    ASSERT_LOCKED();
    INVARIANT(!fs->ending);
    remote_submit(fs->remote, request);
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
    if (fs->ending)
        return -ESHUTDOWN;

    struct question *question = g_new0(struct question, 1);
    question->fs = fs;
    (*request)->priority = call->priority;
    (*request)->tenure = call->tenure;
    (*request)->owner = question;
    (*request)->done = question_answered;
    core_submit(fs, *request);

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

int core_await_deletion(struct fs *fs, struct fs_call *call, const char *path, unsigned flags)
{
    usec_t began = clock_now();
    bool was_pending = false;
    int error = 0;

    while (!error) {
        g_autoptr(Request) stat = remote_request_new(REMOTE_STAT, path);

        stat->flags = flags & REMOTE_PATIENT;
        error = core_send_request(fs, call, &stat);
        /* Samba can still open the file at the moment of its last close, so that is asked twice. */
        if (error != -ENOENT && (error || !was_pending))
            return is_unanswered(error) ? error : -EEXIST;
        if (error && !stat->is_delete_pending)
            return 0;
        was_pending = error;

        usec_t now = clock_now();
        /* Another mount's idle handle has closed by then. */
        if (was_pending && now >= began + HANDLE_LINGER)
            return -EBUSY;
        error = sleep_until(fs, call, call, now + MIN(now - began, DELETION_PAUSE_MAX));
    }
    return error;
}

int core_send_naming_request(struct fs *fs, struct fs_call *call, struct remote_request **request)
{
    int refusal = core_send_request(fs, call, request);

    if (refusal != -EEXIST && refusal != -EBUSY && refusal != -REMOTE_EHELD)
        return refusal;

    int error =
        core_await_deletion(fs, call, (*request)->to ?: (*request)->path, (*request)->flags);
    /* Only a rename would go on to replace whatever has the name. */
    if (error == -EEXIST || (is_unanswered(error) && (*request)->op != REMOTE_RENAME))
        return refusal;
    if (error)
        return error;
    return core_send_request(fs, call, request);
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

static struct buffer *encode_xattr(const struct change_record *record)
{
    size_t name_size = strlen(record->xattr) + 1;
    size_t length = 0;
    g_autofree void *value = g_base64_decode(record->value ? record->value : "", &length);
    struct buffer *data = buffer_new(name_size + length);

    if (data)
        memcpy(mempcpy(data->bytes, record->xattr, name_size), value, length);
    return data;
}

int core_change_in_place(struct fs *fs, struct fs_call *call, const struct change_record *record,
                         const char *path, uint64_t id, unsigned flags)
{
    g_autoptr(Request) request =
        remote_request_new(record->xattr ? REMOTE_SET_XATTR : REMOTE_SET_MTIME, path);

    request->flags = flags;
    request->intent = (struct remote_intent){
        .steps = (record->flags & CHANGE_KEEPS_MTIME ? 0 : INTENT_SET_MTIME) |
                 (record->atime ? INTENT_SET_ATIME : 0),
        .expected.id = id,
        .mtime = record->time,
        .atime = record->atime,
    };
    if (record->xattr && !(request->data = encode_xattr(record)))
        return -ENOMEM;
    return core_send_request(fs, call, &request);
}

/* Without ids only the size counts: the late close of a broken connection can move the mtime. */
static bool is_subject(const struct name_change *change, const struct attr *found)
{
    const struct attr *subject = change->subject;

    if (!subject || (subject->id && found->id))
        return !subject || attr_same_file(subject, found);
    return attr_same_file(subject, found) && subject->size == found->size;
}

/*
 * What became of a rename or a removal whose answer was lost: -ECONNRESET if it is still to do.
 * Another client may have put a new file under the old name since, which a second try would hit.
 */
static int find_outcome(struct fs *fs, struct fs_call *call, const struct name_change *change)
{
    unsigned flags = change->flags & REMOTE_PATIENT;
    struct attr found;
    int error = core_query_path(fs, call, REMOTE_STAT, flags, change->path, &found);

    if (!error && is_subject(change, &found))
        return -ECONNRESET;
    if (error && error != -ENOENT)
        return error;

    bool name_is_taken = !error;
    if (!change->to)
        return name_is_taken && !(change->subject->id && found.id) ? -EIO : 0;
    error = core_query_path(fs, call, REMOTE_STAT, flags, change->to, &found);
    return !error && name_is_taken && !is_subject(change, &found) ? -EIO : error;
}

static int find_link(struct fs *fs, struct fs_call *call, const struct name_change *change)
{
    struct attr found;
    int error =
        core_query_path(fs, call, REMOTE_STAT, change->flags & REMOTE_PATIENT, change->to, &found);

    if (error)
        return error == -ENOENT ? -ECONNRESET : error;
    return is_subject(change, &found) ? 0 : -EEXIST;
}

static int change_name_once(struct fs *fs, struct fs_call *call, const struct name_change *change)
{
    enum remote_op op = change->op;
    int error = -ECONNRESET;

    for (int attempt = 0; attempt < CHANGE_ATTEMPTS && error == -ECONNRESET; attempt++) {
        g_autoptr(Request) request = remote_request_new(op, change->path);

        request->to = g_strdup(change->to);
        request->flags = change->flags | (op == REMOTE_MKDIR ? 0 : REMOTE_EXCLUSIVE);
        if (change->subject && change->subject->flags & ATTR_SYMLINK)
            request->flags |= REMOTE_OF_SYMLINK;
        if (change->subject && change->checks_subject)
            request->intent.expected.id = change->subject->id;
        error = change->to || op == REMOTE_MKDIR ? core_send_naming_request(fs, call, &request)
                                                 : core_send_request(fs, call, &request);
        if (error == -ECONNRESET && op == REMOTE_LINK)
            error = find_link(fs, call, change);
        else if (error == -ECONNRESET && (change->to || change->subject))
            error = find_outcome(fs, call, change);
        else if (!change->to && attempt && error == (op == REMOTE_MKDIR ? -EEXIST : -ENOENT))
            error = 0;
    }
    return error;
}

int core_send_name_change(struct fs *fs, struct fs_call *call, struct name_change change)
{
    usec_t began = clock_now();
    int error = change_name_once(fs, call, &change);
    usec_t closed_at = fs->core->rename_heard_at + HANDLE_LINGER;
    /* The second is how a server refuses to rename a directory with an open file below it. */
    bool in_use = error == -EBUSY || (error == -EACCES && change.op == REMOTE_RENAME);

    /* If another client has renamed a directory, our own idle handle may bear the former path. */
    if (!in_use || !fs->core->rename_heard_at || began >= closed_at)
        return error;
    while (clock_now() < closed_at) {
        if (sleep_until(fs, call, call, closed_at))
            return error;
    }
    return change_name_once(fs, call, &change);
}
