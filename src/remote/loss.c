/* Ending workers, and what becomes of a job whose worker is lost. */
#include <errno.h>

#include "pool.h"

/* A job that crashes, stalls or disconnects this many workers is taken to be the cause. */
#define CRASHES_MAX 3
#define STALLS_MAX 3
#define LOSSES_MAX 5

void worker_kill(struct remote *remote, struct worker *worker, enum loss loss, usec_t now)
{
    bool had_session = worker->state != WORKER_LOGGING_IN;

    ASSERT_POOL_LOCKED(remote);
    if (worker->state == WORKER_ABSENT || worker->state == WORKER_DYING)
        return;
    spawner_kill(&remote->spawner, worker - remote->workers);
    worker->loss = loss;
    if (worker == remote->watch.worker)
        watch_ended(remote, now);
    worker_enter(worker, WORKER_DYING, now);

    remote->counters.workers_replaced += loss == LOSS_CRASHED || loss == LOSS_STALLED;
    if (loss != LOSS_RETIRED && had_session) {
        connection_break(remote, worker);
        logins_note_break(remote, now);
    }
}

/* Why the job of a lost worker must not run again, or 0. */
static int reason_to_give_up(struct remote *remote, const struct worker *worker, struct job *job,
                             usec_t now)
{
    bool patient = job->request.flags & REMOTE_PATIENT;

    if (remote->stopping)
        return -ESHUTDOWN;
    if (remote->health.state == REMOTE_OFFLINE && !patient)
        return -EHOSTDOWN;
    /* A worker that was dropped in an outage may still be running, and may yet send the change. */
    if (!job_can_repeat(job) &&
        (worker->loss == LOSS_RETIRED || worker->ipc.shared->committed == worker->request_id))
        return -ECONNRESET;

    job->crashes += worker->loss == LOSS_CRASHED;
    job->stalls += worker->loss == LOSS_STALLED;
    job->losses += worker->loss == LOSS_BROKEN;
    if (!job->first_lost_at)
        job->first_lost_at = now;
    if (job->crashes > CRASHES_MAX || (job->stalls > STALLS_MAX && !patient))
        return -EIO;

    usec_t timeout = remote->config->timeout;
    bool always_lost = job->losses > LOSSES_MAX && now - job->first_lost_at > timeout;
    if (always_lost || (worker->loss == LOSS_BROKEN && now < remote->health.hangs_up_until))
        remote->health.hangs_up_until = now + timeout;
    return (always_lost && !patient) || job_has_timed_out(remote, job, now) ? -EHOSTDOWN : 0;
}

void worker_reap(struct remote *remote, struct worker *worker, usec_t now)
{
    ASSERT_POOL_LOCKED(remote);
    INVARIANT(worker->state == WORKER_DYING);
    if (worker->job) {
        struct job *job = worker_take_job(remote, worker, 0, 0, now);
        int error = reason_to_give_up(remote, worker, job, now);

        if (error)
            job_finish(remote, job, error);
        else if (!job->is_barrier)
            job_admit(remote, job, true);
    }
    for (unsigned i = 0; i < WIRE_HANDLES; i++)
        worker_forget_handle(worker, &worker->handles[i]);
    ipc_close(&worker->ipc);
    *worker = (struct worker){.state = WORKER_ABSENT};
}

void workers_drop_all(struct remote *remote, usec_t now)
{
    ASSERT_POOL_LOCKED(remote);
    FOR_EACH_WORKER(worker, remote) {
        if (worker->state == WORKER_ABSENT)
            continue;
        worker_kill(remote, worker, LOSS_RETIRED, now);
        worker_reap(remote, worker, now);
    }
    jobs_readmit(remote);
}
