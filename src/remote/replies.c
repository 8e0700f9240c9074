/* Messages from workers. A worker that sends one that its state does not allow is replaced. */
#include <string.h>
#include <sys/socket.h>

#include "ipc/names.h"
#include "pool.h"

#define TRIPS_MAX 32
/* After so many from one worker, the other workers and the queues have their turn. */
#define MESSAGES_AT_ONCE 32

/* Samba's private calls have misbehaved. Returns whether the library is tried instead. */
static bool fall_back(const struct worker *worker)
{
    struct remote *remote = worker->pool->remote;

    if (worker->backend != BACKEND_AUTO || remote->smb2_is_proven)
        return false;
    if (remote->backend != BACKEND_LIBRARY)
        log_warning("this build of Samba fails a check, so the slower library backend is used");
    remote->backend = BACKEND_LIBRARY;
    return true;
}

static void fail_login(struct worker *worker, enum wire_outcome outcome, int error, usec_t now)
{
    struct pool *pool = worker->pool;

    worker_kill(worker, LOSS_RETIRED, now);
    if (outcome != LOGIN_BAD_SAMBA || !fall_back(worker))
        health_login_failed(pool, outcome, error, now);
}

static void take_traits(struct remote *remote, const struct wire_reply *reply)
{
    for (enum trait trait = 0; (reply->has_traits | reply->lacks_traits) >> trait; trait++) {
        if ((reply->has_traits | reply->lacks_traits) & 1U << trait)
            profile_learn(remote->profile, trait, !(reply->lacks_traits & 1U << trait));
    }
}

static void take_login(struct worker *worker, const struct wire_reply *reply, usec_t now)
{
    struct pool *pool = worker->pool;
    bool is_smb2 = reply->flags & REPLY_SMB2;

    if (reply->value != LOGIN_OK) {
        pool->logins.outcome_status = reply->status;
        fail_login(worker, reply->value, reply->error, now);
        return;
    }
    connection_number(worker);
    worker->state = WORKER_READY;
    worker->since = worker->worked_at = now;
    worker->capacity = is_smb2 ? SMB2_CAPACITY : 1;
    pool->backend = is_smb2 ? BACKEND_SMB2 : BACKEND_LIBRARY;
    pool->remote->smb2_is_proven |= is_smb2;
    pool->share_is_direct = reply->flags & REPLY_SHARE_IS_DIRECT;
    health_login_succeeded(pool, now);
    if (worker->for_watch || (is_smb2 && watch_is_due(pool, now)))
        watch_arm(worker, now);
}

static void take_handle(struct job *job, struct handle *handle, const struct wire_reply *reply,
                        usec_t now)
{
    if ((int)job->request.op == WIRE_CLOSE && reply->error && handle->writable) {
        struct job *barrier = barrier_over(handle);

        if (barrier && !barrier->close_error)
            barrier->close_error = reply->error;
    }
    handle->used_at = now;
    if (reply->error == -ESTALE && !handle->ino)
        handle_supersede(handle);
    if (job_writes(job) && job->request.flags & REMOTE_ONCE && reply->error != -REMOTE_ECHANGED)
        handle->locks_end = false;
    if (handle->ino && reply->flags & REPLY_HANDLE_OPEN &&
        (job->request.op == REMOTE_LOCK || (int)job->request.op == WIRE_YIELD))
        lock_handle_take_answer(handle, job, reply);
    /* Only a job that had the handle to itself can have left it closed. */
    if ((!handle->open || handle->superseded) && !handle->users &&
        !(reply->flags & REPLY_HANDLE_OPEN)) {
        worker_forget_handle(handle);
    } else {
        handle->open = true;
        jobs_unpark(&handle->parked);
    }
}

static void count_answer(struct job *job, const struct wire_reply *reply, usec_t now)
{
    const struct remote_request *request = &job->request;
    struct remote_status *counters = &job->pool->remote->counters;

    if (reply->flags & REPLY_UNSENT)
        return;
    job->pool->health.answered_at[request->op] = now;
    if (job_is_internal(job))
        return;
    compounds_note_answer(job, reply);
    counters->requests++;
    counters->request_time += now - request->sent_at;
    counters->listings += request->op == REMOTE_LIST;
    if (!reply->error && request->op == REMOTE_READ)
        counters->bytes_read += reply->value;
    if (!reply->error && request->op == REMOTE_WRITE)
        counters->bytes_written += job_bytes(job);
}

static int take_link(struct job *job, const struct buffer *data)
{
    g_autofree char *target = g_strndup((const char *)data->bytes, data->length);
    g_autofree char *path = pool_path(job->pool, job->server_path);
    const char *folder = job->pool->remote->folder;
    g_autofree char *top =
        pool_path(job->pool, pool_is_home(job->pool) && folder ? folder : job->pool->route.link);

    job->request.link = link_from_server(job->pool->remote->config->mapping, target, path, top);
    return job->request.link ? 0 : -EIO;
}

static void drop_ids(struct remote_request *request)
{
    request->attr.id = 0;
    for (unsigned i = 0; request->listing && i < request->listing->len; i++)
        g_array_index(request->listing, struct remote_entry, i).attr.id = 0;
}

/* Returns the job's error. */
static int take_results(struct job *job, const struct wire_reply *reply, struct buffer *data)
{
    struct remote_request *request = &job->request;
    int error = reply->error;

    if (request->listing && request->listing->len > WIRE_LISTING_MAX)
        error = -EOVERFLOW;
    if (job_brings_data(job) && !error) {
        request->data = data ? buffer_ref(data) : NULL;
        error = data ? 0 : -ENOMEM;
    }
    if (request->op == REMOTE_READLINK && !error)
        error = take_link(job, data);
    if ((!error && request->op != REMOTE_COPY) || error == -ESTALE || error == -REMOTE_ECHANGED)
        request->attr = reply->attr;
    /* Two servers behind DFS links may number their volumes alike. */
    request->attr.volume ^= job->pool->route.depth ? g_str_hash(job->pool->route.link) : 0;
    if (profile_lacks(job->pool->remote->profile, TRAIT_STABLE_IDS))
        drop_ids(request);
    request->born_by = error ? 0 : reply->born_by;
    request->untouched = error && reply->flags & REPLY_UNTOUCHED;
    request->is_write_protected = reply->flags & REPLY_WRITE_PROTECTED;
    request->is_delete_pending = reply->flags & REPLY_DELETE_PENDING;
    request->hit_lock = reply->flags & REPLY_HIT_LOCK;
    request->connection = job->worker->connection;
    request->total_bytes = reply->total_bytes;
    request->free_bytes = reply->free_bytes;
    return error;
}

static void take_answer(struct job *job, const struct wire_reply *reply, struct buffer *data,
                        usec_t now)
{
    struct worker *worker = job->worker;
    struct remote *remote = job->pool->remote;
    struct handle *handle = job->handle;
    enum remote_op op = job->request.op;
    int error = take_results(job, reply, data);
    uint64_t bytes = job_brings_data(job) ? reply->value : job_bytes(job);
    /* These take the server's disk a time that says nothing about the link. */
    bool is_slow = op == REMOTE_COPY || op == REMOTE_LOCK || op == REMOTE_HOLES ||
                   op == REMOTE_SNAPSHOTS || job_flushes(job) ||
                   job->request.intent.steps & INTENT_ZERO;
    bool was_sent = !(reply->flags & REPLY_UNSENT);

    /*
     * Earlier requests may have written through a handle that has failed to close. Counting the
     * connection as broken tells their callers that the data may be lost.
     */
    if (reply->flags & REPLY_CLOSE_FAILED || ((int)op == WIRE_CLOSE && error && handle->writable)) {
        connection_break(worker);
        connection_number(worker);
    }
    count_answer(job, reply, now);
    worker->worked_at = now;
    if (was_sent) {
        worker->answered_id = MAX(worker->answered_id, job->id);
        worker->answered_epoch = remote->epoch;
    }
    worker_take_job(job, error || !was_sent ? 0 : bytes,
                    error || is_slow ? 0 : MIN(reply->trips, TRIPS_MAX), now);
    if (handle)
        take_handle(job, handle, reply, now);
    error = job->request.error ? job->request.error : error;
    if (!error && op == REMOTE_RENAME)
        lock_handles_follow_rename(job);
    if (!error && (op == REMOTE_RENAME || op == REMOTE_RMDIR))
        routes_note_removal(job);
    if (error == -EREMOTE && job->referral.link)
        job_follow_referral(job, now);
    else
        job_finish(remote, job, error == -EREMOTE ? -EHOSTUNREACH : error);
}

static bool take_job_message(struct job *job, struct message *message, struct buffer *data,
                             usec_t now)
{
    GArray *listing = job->request.listing;

    job->progress_at = now;
    switch (message->reply.kind) {
    case WIRE_ENTRIES:
        if (listing && listing->len <= WIRE_LISTING_MAX)
            listing_take(listing, message->entries);
        return listing;
    case WIRE_REFERRAL:
        message_clear(&job->referral);
        job->referral = *message;
        *message = (struct message){0};
        return job->server_path;
    case WIRE_DONE:
        if (message->reply.value > job_bytes(job))
            return false;
        take_answer(job, &message->reply, data, now);
        return true;
    default:
        return message->reply.kind == WIRE_PROGRESS;
    }
}

/* The handle may have been closed since. */
static void take_handle_news(struct worker *worker, const struct wire_reply *reply, usec_t now)
{
    struct handle *handle = worker_find_handle(worker, reply->value);

    if (handle && reply->kind == WIRE_BREAK)
        handle_take_break(handle, now);
    else if (handle)
        handle_supersede(handle);
}

static bool take_message(struct worker *worker, struct job *job, struct message *message,
                         struct buffer *data, usec_t now)
{
    struct pool *pool = worker->pool;
    enum wire_kind kind = message->reply.kind;

    if (worker->state == WORKER_DYING)
        return true;
    take_traits(pool->remote, &message->reply);
    if (worker->state == WORKER_LOGGING_IN) {
        if (kind == WIRE_LOGIN)
            take_login(worker, &message->reply, now);
        else if (kind == WIRE_LOST)
            fail_login(worker, LOGIN_UNREACHABLE, -ECONNRESET, now);
        return kind == WIRE_LOGIN || kind == WIRE_LOST;
    }
    if (kind == WIRE_LOST) {
        worker_kill(worker, LOSS_BROKEN, now);
        return true;
    }
    if (kind == WIRE_BREAK || kind == WIRE_LOCKS_LOST) {
        take_handle_news(worker, &message->reply, now);
        return true;
    }
    /* The watch of a predecessor. */
    if (worker->inherited_id && message->reply.id <= worker->inherited_id)
        return true;
    if (!(message->reply.flags & REPLY_UNSENT)) {
        worker->heard_at = now;
        /* The traffic of a worker that serves no requests must not postpone an outage. */
        if (!worker->for_watch || pool_census(pool).ready)
            pool->health.heard_at = now;
    }
    if (worker == pool->watch.worker && message->reply.id == pool->watch.id)
        return watch_receive(pool, message, now);
    return job && take_job_message(job, message, data, now);
}

static void replace(struct worker *worker, const char *what, usec_t now)
{
    struct pool *pool = worker->pool;

    if (worker->state == WORKER_DYING)
        return;
    if (worker->state == WORKER_LOGGING_IN && worker->ipc.shared->checking) {
        fail_login(worker, LOGIN_BAD_SAMBA, 0, now);
        return;
    }

    bool logging_in = worker->state == WORKER_LOGGING_IN;
    log_seldom("a worker %s, and is replaced", what);
    worker_kill(worker, LOSS_CRASHED, now);
    if (logging_in)
        health_login_failed(pool, LOGIN_NO_WORKER, -ECHILD, now);
}

/* Copies what a READ has brought. The job cannot leave its worker meanwhile. */
static struct buffer *copy_data(struct remote *remote, const struct job *job,
                                const struct wire_reply *reply)
{
    if (!job || reply->kind != WIRE_DONE || !job_brings_data(job) || reply->value > job_bytes(job))
        return NULL;
    remote_unlock(remote);
    struct buffer *data =
        buffer_copy(job->worker->ipc.shared->data + job->data.offset, reply->value);
    remote_lock(remote);
    return data;
}

/* Returns whether the worker is still there, and may have sent more. */
static bool receive_one(struct worker *worker)
{
    struct remote *remote = worker->pool->remote;
    unsigned slot = worker->slot;
    char bytes[WIRE_MESSAGE_MAX];
    ssize_t size = recv(worker->ipc.socket, bytes, sizeof(bytes), MSG_DONTWAIT | MSG_TRUNC);

    /* If a worker exits with a request unread, one ECONNRESET comes before its last message. */
    if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return false;

    struct message message = {0};
    bool sensible = size > 0 && message_parse(bytes, size, remote->config->mapping, &message);
    remote_lock(remote);

    struct job *job = sensible ? worker_find_job(worker, message.reply.id) : NULL;
    g_autoptr(Buffer) data = copy_data(remote, job, &message.reply);
    usec_t now = clock_now();
    if (size <= 0)
        replace(worker, "died", now);
    else if (!sensible || !take_message(worker, job, &message, data, now))
        replace(worker, "sent nonsense", now);
    /* A failed login can end all workers. */
    if (size <= 0 && remote->slots[slot])
        worker_reap(worker, now);

    bool is_there = remote->slots[slot];
    remote_unlock(remote);
    message_clear(&message);
    return is_there && (!data || data->length < REMOTE_IO_MAX / 8);
}

void worker_receive(struct worker *worker)
{
    for (unsigned count = 0; count < MESSAGES_AT_ONCE && receive_one(worker); count++)
        continue;
}
