/*
 * Lock handles, and what the end of a lease means for any handle.
 *
 * A lock handle is *active* while it has locks, a lease or a job. Then the file's reads and writes
 * go through it, and a barrier leaves it open. A *tenure* is one stretch in which it has locks.
 */
#include "cifscache/path.h"
#include "pool.h"

/* The layer above has this long to send its edits before a lease is given up. */
#define YIELD_PATIENCE SECOND
/* After a break, no bulk read opens the file again for this long, and no stream for the second. */
#define BULK_GIVES_WAY SECOND
#define STREAM_GIVES_WAY (100 * MILLISECOND)
#define CONTENDED_MAX 256
#define LOST_TENURES_MAX 4096

struct contention {
    char *path;
    usec_t since;
};

static void contention_free(void *pointer)
{
    g_free(((struct contention *)pointer)->path);
    g_free(pointer);
}

void leases_start(struct remote *remote)
{
    remote->leases.handles = g_hash_table_new(g_int64_hash, g_int64_equal);
    remote->leases.lost = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

void leases_free(struct remote *remote)
{
    g_hash_table_unref(remote->leases.handles);
    g_hash_table_unref(remote->leases.lost);
    g_queue_clear_full(&remote->leases.contended, contention_free);
}

struct handle *lock_handle_of(const struct remote *remote, uint64_t ino)
{
    return g_hash_table_lookup(remote->leases.handles, &ino);
}

bool lock_handle_is_active(const struct handle *handle)
{
    return handle->ino && handle->open && !handle->superseded &&
           (handle->tenure || handle->leased || handle->users || handle->locks_end);
}

struct handle *lock_handle_for(const struct job *job)
{
    const struct remote_request *request = &job->request;
    struct handle *handle = request->ino ? lock_handle_of(job->pool->remote, request->ino) : NULL;

    if (!handle || handle->worker->pool != job->pool)
        return NULL;
    if (request->op == REMOTE_LOCK)
        return handle;
    if (request->op == REMOTE_WRITE && (!handle->writable || request->intent.steps & INTENT_CREATE))
        return NULL;
    return lock_handle_is_active(handle) ? handle : NULL;
}

bool lock_handle_enter(struct handle *handle, uint64_t ino, usec_t now)
{
    GHashTable *handles = handle->worker->pool->remote->leases.handles;

    if (g_hash_table_size(handles) >= REMOTE_LOCKED_FILES_MAX ||
        g_hash_table_contains(handles, &ino))
        return false;
    handle->ino = ino;
    handle->opened_at = now;
    g_hash_table_insert(handles, &handle->ino, handle);
    return true;
}

static void report(const struct handle *handle, bool breaking)
{
    queue_event(handle->worker->pool->remote,
                (struct event){.kind = EVENT_LEASE, .value = breaking, .ino = handle->ino});
}

static struct handle *holder_of(const struct remote *remote, uint64_t tenure)
{
    GHashTableIter handles;
    void *handle;

    g_hash_table_iter_init(&handles, remote->leases.handles);
    while (g_hash_table_iter_next(&handles, NULL, &handle)) {
        if (((struct handle *)handle)->tenure == tenure)
            return handle;
    }
    return NULL;
}

/* When too many are remembered, every earlier tenure that has ended counts as lost. */
static void note_loss(struct leases *leases, uint64_t tenure)
{
    if (g_hash_table_size(leases->lost) >= LOST_TENURES_MAX) {
        g_hash_table_remove_all(leases->lost);
        leases->forgotten = leases->tenures;
    }
    g_hash_table_add(leases->lost, g_memdup2(&tenure, sizeof(tenure)));
}

bool tenure_is_lost(const struct remote *remote, uint64_t tenure)
{
    return tenure && (g_hash_table_contains(remote->leases.lost, &tenure) ||
                      (tenure <= remote->leases.forgotten && !holder_of(remote, tenure)));
}

struct worker *tenure_worker(const struct job *job)
{
    const struct handle *handle =
        job->request.tenure ? holder_of(job->pool->remote, job->request.tenure) : NULL;

    return handle && handle->worker->pool == job->pool ? handle->worker : NULL;
}

void handle_supersede(struct handle *handle)
{
    struct leases *leases = &handle->worker->pool->remote->leases;

    if (handle->ino && !handle->superseded) {
        g_hash_table_remove(leases->handles, &handle->ino);
        if (handle->tenure)
            note_loss(leases, handle->tenure);
        if (handle->tenure || handle->leased)
            report(handle, false);
    }
    handle->superseded = true;
    handle->leased = false;
    handle->tenure = 0;
    handle->yield_by = 0;
}

void lock_handle_take_answer(struct handle *handle, struct job *job, const struct wire_reply *reply)
{
    struct remote_request *request = &job->request;
    bool was_leased = handle->leased;

    if (reply->error == -REMOTE_ELOST)
        handle_supersede(handle);
    if (handle->superseded) {
        request->error = -REMOTE_ELOST;
        return;
    }
    if (!handle->open)
        handle->writable = !(reply->flags & REPLY_READ_ONLY);
    if (!(reply->flags & REPLY_HOLDS_LOCKS))
        handle->tenure = 0;
    else if (!handle->tenure)
        handle->tenure = ++handle->worker->pool->remote->leases.tenures;
    handle->leased = reply->flags & REPLY_LEASED;
    if (was_leased && !handle->leased)
        report(handle, false);
    request->lock_tenure = handle->tenure;
    request->leased = handle->leased && !handle->yield_by;
    request->undisturbed = reply->flags & REPLY_UNDISTURBED;
}

void lock_handles_follow_rename(const struct job *job)
{
    const struct profile *profile = job->pool->remote->profile;

    FOR_EACH_WORKER(worker, job->pool) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            const char *rest =
                handle->ino ? profile_path_below(profile, handle->path, job->request.path) : NULL;
            char *moved = rest ? g_strconcat(job->request.to, rest, NULL) : NULL;

            if (moved) {
                g_free(handle->path);
                handle->path = moved;
            }
        }
    }
}

bool pool_has_lock_handles(const struct pool *pool)
{
    FOR_EACH_WORKER(worker, pool) {
        if (worker->lock_handles)
            return true;
    }
    return false;
}

/* The server breaks a reader's lease for our own writes too. */
static bool is_written_by_us(const struct handle *reader)
{
    FOR_EACH_WORKER(worker, reader->worker->pool) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            if (handle->writable && g_str_equal(handle->path, reader->path))
                return true;
        }
    }
    return false;
}

static void note_contention(const struct handle *handle, usec_t now)
{
    GQueue *contended = &handle->worker->pool->remote->leases.contended;
    struct contention contention = {g_strdup(handle->path), now};

    g_queue_push_head(contended, g_memdup2(&contention, sizeof(contention)));
    if (contended->length > CONTENDED_MAX)
        contention_free(g_queue_pop_tail(contended));
}

bool job_gives_way(const struct job *job, usec_t now)
{
    const struct remote_request *request = &job->request;
    usec_t pause = (request->priority == PRIORITY_BULK ? BULK_GIVES_WAY : STREAM_GIVES_WAY) +
                   2 * job->pool->link.round_trip;

    if (!(request->flags & REMOTE_GIVES_WAY) || request->priority == PRIORITY_DEMAND)
        return false;
    for (const GList *link = job->pool->remote->leases.contended.head; link; link = link->next) {
        const struct contention *contention = link->data;

        if (now - contention->since >= pause)
            break;
        if (g_str_equal(contention->path, request->path))
            return true;
    }
    return false;
}

void handle_take_break(struct handle *handle, usec_t now)
{
    if (handle->superseded)
        return;
    if (handle->ino) {
        handle->yield_by = handle->yield_by ? handle->yield_by : now + YIELD_PATIENCE;
        report(handle, true);
    } else if (handle->locks_end) {
        handle->yield_by = now;
    } else {
        if (!is_written_by_us(handle))
            note_contention(handle, now);
        handle_supersede(handle);
    }
}
