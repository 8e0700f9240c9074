/* Ending workers, and what becomes of a job whose worker is lost. */
#include <sys/socket.h>

#include "cifscache/seqpacket.h"
#include "pool.h"

/* A job that crashes, stalls or disconnects this many workers is taken to be the cause. */
#define CRASHES_MAX 3
#define STALLS_MAX 3
#define LOSSES_MAX 5

void worker_kill(struct worker *worker, enum loss loss, usec_t now)
{
    struct pool *pool = worker->pool;
    struct remote *remote = pool->remote;
    bool had_session = worker->state == WORKER_READY;

    ASSERT_REMOTE_LOCKED(remote);
    if (worker->state == WORKER_DYING)
        return;
    if (worker->inherited_id)
        seqpacket_send(worker->ipc.zygote, &(uint32_t){worker->ipc.slot}, sizeof(uint32_t), NULL, 0,
                       MSG_DONTWAIT);
    else
        spawner_kill(&remote->spawner, worker->slot);
    worker->loss = loss;
    if (worker == pool->watch.worker)
        watch_ended(pool, now);
    FOR_EACH_IN(handle, handle, worker->handles)
        handle_supersede(handle);
    worker->state = WORKER_DYING;
    worker->since = now;
    remote->counters.workers_replaced += loss == LOSS_CRASHED || loss == LOSS_STALLED;
    if (loss != LOSS_RETIRED && had_session) {
        connection_break(worker);
        logins_note_break(pool, now);
    }
}

/* Why the job of a lost worker must not run again, or 0. */
static int reason_to_give_up(const struct worker *worker, struct job *job, usec_t now)
{
    struct health *health = &worker->pool->health;
    const struct remote *remote = worker->pool->remote;
    bool patient = job->request.flags & REMOTE_PATIENT;

    if (remote->stopping)
        return -ESHUTDOWN;
    if (tenure_is_lost(remote, job->request.tenure))
        return -REMOTE_ELOST;
    if (health->state == REMOTE_OFFLINE && !patient)
        return -EHOSTDOWN;
    /* A worker that was dropped in an outage may still be running, and may yet send the change. */
    bool may_be_done = worker->loss == LOSS_RETIRED || worker->ipc.shared->committed >= job->id;
    if (job_is_internal(job) || (!job_can_repeat(job) && may_be_done))
        return -ECONNRESET;

    job->crashes += worker->loss == LOSS_CRASHED;
    job->losses += worker->loss == LOSS_BROKEN;
    if (!job->first_lost_at)
        job->first_lost_at = now;
    if (job->crashes > CRASHES_MAX || (job->stalls > STALLS_MAX && !patient))
        return -EIO;

    usec_t timeout = remote->config->timeout;
    bool always_lost = job->losses > LOSSES_MAX && now - job->first_lost_at > timeout;
    if (always_lost || (worker->loss == LOSS_BROKEN && now < health->hangs_up_until))
        health->hangs_up_until = now + timeout;
    return (always_lost && !patient) || job_has_timed_out(job, now) ? -EHOSTDOWN : 0;
}

void worker_reap(struct worker *worker, usec_t now)
{
    INVARIANT(worker->state == WORKER_DYING);
    /* From the last, so that they go back to the head of their queues in their old order. */
    while (worker->jobs.tail) {
        struct job *job = worker->jobs.tail->data;

        worker_take_job(job, 0, 0, now);
        message_clear(&job->referral);

        int error = reason_to_give_up(worker, job, now);
        if (error)
            job_finish(worker->pool->remote, job, error);
        else if (!job->is_barrier)
            job_admit(job, true);
    }
    worker_free(worker);
}

void workers_drop_all(struct pool *pool, usec_t now)
{
    FOR_EACH_WORKER(worker, pool) {
        worker_kill(worker, LOSS_RETIRED, now);
        worker_reap(worker, now);
    }
    jobs_readmit(pool);
}
