/*
 * A server or a firewall may break the connection when it sees a compound. So a job that has lost
 * its worker is repeated as separate requests. A kind of job that has only ever worked that way is
 * no longer sent as a compound.
 */
#include "pool.h"

#define LOSSES_MAX 3

static bool has_compound_form(const struct remote_request *request)
{
    return !(request->flags & REMOTE_IN_STEPS) &&
           (request->op == REMOTE_STAT || request->op == REMOTE_LIST ||
            (request->op == REMOTE_READ && request->flags & REMOTE_ONCE));
}

bool compounds_suit(const struct remote *remote, const struct job *job)
{
    if (job->first_lost_at)
        return false;
    /*
     * A write cannot be repeated, so it uses compounds only after a stat has shown that they work.
     */
    if (job_writes(job))
        return remote->compounds.proven[REMOTE_STAT] && !(job->request.flags & REMOTE_IN_STEPS);
    return has_compound_form(&job->request) &&
           (remote->compounds.proven[job->request.op] ||
            remote->compounds.losses[job->request.op] < LOSSES_MAX);
}

void compounds_note_answer(struct remote *remote, const struct job *job,
                           const struct wire_reply *reply)
{
    struct compounds *compounds = &remote->compounds;
    enum remote_op op = job->request.op;

    compounds->offered = reply->flags & REPLY_COMPOUNDS;
    if (!compounds->offered || !has_compound_form(&job->request))
        return;
    compounds->proven[op] |= !!(reply->flags & REPLY_WAS_COMPOUND);
    /* A restart of the server takes many jobs at once, and counts as one loss. */
    if (compounds->proven[op] || !job->first_lost_at || compounds->epoch_counted == remote->epoch)
        return;
    compounds->epoch_counted = remote->epoch;
    if (++compounds->losses[op] == LOSSES_MAX)
        log_warning("%s breaks the connection at compound requests; mount it with nocompound",
                    remote->config->source);
}
