/*
 * A server or a firewall may break the connection when it sees a compound. So until one has worked,
 * a job that has lost its worker is repeated in steps, and after a few of those all jobs go so.
 */
#include "pool.h"

#define LOSSES_MAX 3

bool compounds_suit(const struct job *job)
{
    const struct compounds *compounds = &job->pool->compounds;

    /* In steps, a worker reads no further than the end of the file. */
    if (job->request.op == REMOTE_READ && job->losses > 1)
        return false;
    if (!job->pool->remote->config->compounds || compounds->proven)
        return compounds->proven;
    /* A change cannot be repeated, so it is not the one to find out. */
    return job_can_repeat(job) && !job->first_lost_at && compounds->losses < LOSSES_MAX;
}

void compounds_note_answer(const struct job *job, const struct wire_reply *reply)
{
    struct pool *pool = job->pool;
    struct compounds *compounds = &pool->compounds;
    uint64_t epoch = pool->remote->epoch;

    if (!compounds->proven && reply->flags & REPLY_WAS_COMPOUND && pool_is_home(pool))
        profile_learn(pool->remote->profile, TRAIT_COMPOUNDS, true);
    compounds->proven |= !!(reply->flags & REPLY_WAS_COMPOUND);
    /* A restart of the server takes many jobs at once, and counts as one loss. */
    if (compounds->proven || !job->first_lost_at || compounds->epoch_counted == epoch ||
        pool->backend != BACKEND_SMB2 || !pool->remote->config->compounds)
        return;
    compounds->epoch_counted = epoch;
    if (++compounds->losses != LOSSES_MAX)
        return;
    log_warning("%s breaks the connection at compound requests; mount it with nocompound",
                pool->source);
    if (pool_is_home(pool))
        profile_learn(pool->remote->profile, TRAIT_COMPOUNDS, false);
}
