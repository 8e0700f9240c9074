/* How a call waits: for other threads, for the disk, and for an outage to end. */
#include "private.h"
#include "process.h"

/*
 * The kernel reports every signal, and few programs expect EINTR from a file. So a harmless signal
 * ends a call only once the server has been silent for this long.
 */
#define INTERRUPT_PATIENCE SECOND
#define INTERRUPT_POLL (100 * MILLISECOND)
#define STALL_AFTER SECOND
#define STALL_AFTER_TRIPS 4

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

static bool is_paused(const struct fs *fs, const struct fs_call *call)
{
    if (!fs->core->pause_at || (call->is_committed && fs->state == REMOTE_ONLINE))
        return false;
    /* The successor would not hear of a signal that has been reported here. */
    return call->is_impatient ? !call->interrupted : clock_now() >= fs->core->pause_at;
}

static int reason_to_end(struct fs *fs, const struct fs_call *call)
{
    if (fs->ending || (call->pid && (fs->detached || is_paused(fs, call))))
        return -ESHUTDOWN;
    if (call->deadline && clock_now() >= call->deadline)
        return -ETIME;
    if (call->interrupted && call->is_impatient)
        return -EINTR;
    if (!call->interrupted || clock_now() - call->began < INTERRUPT_POLL)
        return 0;
    if (clock_now() - MAX(call->began, fs->answered_at) > INTERRUPT_PATIENCE)
        return -EINTR;
    return process_is_told_to_end(call->pid) ? -EINTR : 0;
}

int sleep_until(struct fs *fs, struct fs_call *call, const void *wait_key, usec_t deadline)
{
    ASSERT_LOCKED();

    int error = reason_to_end(fs, call);
    if (error)
        return error;
    if (call->interrupted)
        deadline = MIN(deadline, clock_now() + INTERRUPT_POLL);
    if (call->deadline)
        deadline = MIN(deadline, call->deadline);
    if (fs->core->pause_at > clock_now())
        deadline = MIN(deadline, fs->core->pause_at);
    announce_blocking(fs);
    call->wait_key = wait_key;
    g_queue_push_tail_link(&fs->core->sleepers, &call->link);
    clock_wait(&call->wake, &fs->lock, deadline);
    g_queue_unlink(&fs->core->sleepers, &call->link);
    return 0;
}

void wake(struct fs *fs, const void *wait_key)
{
    ASSERT_LOCKED();
    for (GList *link = fs->core->sleepers.head; link; link = link->next) {
        struct fs_call *call = link->data;

        if (call->wait_key == wait_key)
            pthread_cond_signal(&call->wake);
    }
}

void wake_all(struct fs *fs)
{
    for (GList *link = fs->core->sleepers.head; link; link = link->next)
        pthread_cond_signal(&((struct fs_call *)link->data)->wake);
}

int core_wait_out_outage(struct fs *fs, struct fs_call *call, int error)
{
    if (error != -EHOSTDOWN || !fs->config->hard || !call->pid)
        return error;
    /* At least one pause, since a request can fail just before the change of state is reported. */
    do
        error = sleep_until(fs, call, &fs->state, clock_now() + SECOND);
    while (!error && fs->state == REMOTE_OFFLINE);
    return error;
}

int wait_for_cache(struct fs *fs, ticket_t ticket)
{
    if (cache_is_done(fs->cache, ticket))
        return 0;
    fs_unlock(fs);
    int error = cache_wait(fs->cache, ticket);
    fs_lock(fs);
    return error;
}

usec_t core_stall_deadline(struct fs *fs)
{
    return clock_now() + STALL_AFTER +
           STALL_AFTER_TRIPS * remote_link(fs->remote, DOWNLOAD).round_trip;
}

int core_sync_journal(struct fs *fs)
{
    fs_unlock(fs);
    int error = journal_sync(fs->journal);
    fs_lock(fs);
    return error;
}
