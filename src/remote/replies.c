/* Messages from workers. A worker that sends one that its state does not allow is replaced. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "pool.h"

#define TRIPS_MAX 32

static void take_login(struct remote *remote, struct worker *worker, const struct wire_reply *reply,
                       usec_t now)
{
    if (reply->value != LOGIN_OK) {
        worker_kill(remote, worker, LOSS_RETIRED, now);
        health_login_failed(remote, reply->value, reply->error, now);
        return;
    }
    worker->worked_at = now;
    connection_number(remote, worker);
    remote->share_is_direct = reply->flags & REPLY_SHARE_IS_DIRECT;
    if (worker->for_watch)
        watch_arm(remote, worker, now);
    else
        worker_enter(worker, WORKER_IDLE, now);
    health_login_succeeded(remote, now);
}

/*
 * Earlier requests may have written through that handle. Counting the connection as broken tells
 * their callers that the data may be lost.
 */
static void take_failed_close(struct remote *remote, struct worker *worker)
{
    connection_break(remote, worker);
    connection_number(remote, worker);
}

static void take_close(struct remote *remote, struct worker *worker, int error)
{
    struct job *barrier = barrier_over(remote, worker->handle);

    if (error && worker->handle->writable) {
        if (barrier && !barrier->close_error)
            barrier->close_error = error;
        take_failed_close(remote, worker);
    }
    worker_forget_handle(worker, worker->handle);
}

static void take_result(struct remote *remote, struct worker *worker,
                        const struct wire_reply *reply, struct buffer *data, usec_t now)
{
    struct remote_request *request = &worker->job->request;
    uint64_t bytes = request->op == REMOTE_READ ? reply->value : job_bytes(worker->job);
    int error = reply->error;

    if (request->op == REMOTE_READ && !error) {
        request->data = data ? buffer_ref(data) : NULL;
        error = data ? 0 : -ENOMEM;
    }
    if ((!error && request->op != REMOTE_COPY) || error == -ESTALE || error == -REMOTE_ECHANGED)
        request->attr = reply->attr;
    request->born_by = error ? 0 : reply->born_by;
    request->untouched = error && reply->flags & REPLY_UNTOUCHED;
    request->connection = worker->connection;
    if (reply->flags & REPLY_CLOSE_FAILED)
        take_failed_close(remote, worker);
    if (!error && request->op == REMOTE_READ)
        remote->counters.bytes_read += bytes;
    if (!error && request->op == REMOTE_WRITE)
        remote->counters.bytes_written += bytes;
    request->total_bytes = reply->total_bytes;
    request->free_bytes = reply->free_bytes;
    compounds_note_answer(remote, worker->job, reply);
    remote->health.answered_at[request->op] = now;
    remote->counters.requests++;
    remote->counters.request_time += now - request->sent_at;
    remote->counters.listings += request->op == REMOTE_LIST;

    if (worker->handle && reply->flags & REPLY_HANDLE_OPEN)
        worker->handle->used_at = now;
    else if (worker->handle)
        worker_forget_handle(worker, worker->handle);
    worker->worked_at = now;

    unsigned trips = error || request->op == REMOTE_COPY ? 0 : MIN(reply->trips, TRIPS_MAX);
    job_finish(remote, worker_take_job(remote, worker, bytes, trips, now), error);
}

static bool take_answer(struct remote *remote, struct worker *worker, struct message *message,
                        struct buffer *data, usec_t now)
{
    const struct wire_reply *reply = &message->reply;
    struct job *job = worker->job;

    if (reply->kind == WIRE_ENTRIES && job && job->request.listing) {
        if (job->request.listing->len <= LISTING_ENTRIES_MAX)
            listing_take(job->request.listing, message->entries);
        return true;
    }
    if (reply->kind != WIRE_DONE || reply->id != worker->request_id ||
        reply->value > (job ? job_bytes(job) : 0))
        return false;

    if (job && job->request.listing && job->request.listing->len > LISTING_ENTRIES_MAX)
        message->reply.error = -EOVERFLOW;
    if (job)
        take_result(remote, worker, reply, data, now);
    else
        take_close(remote, worker, reply->error);
    worker->answered_epoch = remote->epoch;
    worker->handle = NULL;
    worker_enter(worker, WORKER_IDLE, now);
    return true;
}

/* A watch is answered only if the server refuses it, or ends it. */
static bool take_watch_message(struct remote *remote, struct worker *worker,
                               struct message *message, usec_t now)
{
    bool was_live = remote->watch.live;

    if (message->reply.kind != WIRE_DONE)
        return watch_receive(remote, message);
    worker_kill(remote, worker, LOSS_RETIRED, now);
    if (!was_live)
        watch_note_refusal(remote, message->reply.error, now);
    return true;
}

static bool take_message(struct remote *remote, struct worker *worker, struct message *message,
                         struct buffer *data, usec_t now)
{
    if (worker->state == WORKER_DYING)
        return true;
    if (worker->state == WORKER_LOGGING_IN) {
        if (message->reply.kind != WIRE_LOGIN)
            return false;
        take_login(remote, worker, &message->reply, now);
        return true;
    }
    if (message->reply.kind == WIRE_LOST) {
        worker_kill(remote, worker, LOSS_BROKEN, now);
        return true;
    }
    worker->heard_at = now;
    /* The watch serves no requests, so its traffic alone must not postpone an outage. */
    if (!worker->for_watch || pool_census(remote).ready)
        remote->health.heard_at = now;
    if (worker->state == WORKER_WATCHING)
        return take_watch_message(remote, worker, message, now);
    return worker->state == WORKER_BUSY && take_answer(remote, worker, message, data, now);
}

static void replace(struct remote *remote, struct worker *worker, const char *what, usec_t now)
{
    bool logging_in = worker->state == WORKER_LOGGING_IN;

    if (worker->state == WORKER_DYING)
        return;
    log_seldom("a worker %s, and is replaced", what);
    worker_kill(remote, worker, LOSS_CRASHED, now);
    if (logging_in)
        health_login_failed(remote, LOGIN_NO_WORKER, -ECHILD, now);
}

void worker_receive(struct remote *remote, struct worker *worker)
{
    char bytes[WIRE_MESSAGE_MAX];
    ssize_t size = recv(worker->ipc.socket, bytes, sizeof(bytes), MSG_DONTWAIT | MSG_TRUNC);

    /* If a worker exits with a request unread, one ECONNRESET comes before its last message. */
    if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return;

    struct message message = {0};
    g_autoptr(Buffer) data = NULL;
    bool sensible = size > 0 && message_parse(bytes, size, remote->config->mapping, &message);
    if (sensible && message.reply.kind == WIRE_DONE)
        data = buffer_copy(worker->ipc.shared->data, message.reply.value);

    pool_lock(remote);
    usec_t now = clock_now();
    if (size <= 0) {
        replace(remote, worker, "died", now);
        if (worker->state == WORKER_DYING)
            worker_reap(remote, worker, now);
    } else if (!sensible || !take_message(remote, worker, &message, data, now)) {
        replace(remote, worker, "sent nonsense", now);
    }
    pool_unlock(remote);
    message_clear(&message);
}
