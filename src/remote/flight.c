/* How many round trips a job is expected to take. Its reply says how many it did take. */
#include "pool.h"

#define BY_PATH 3 /* round trips in which libsmbclient opens a file, changes it and closes it */

static unsigned read_trips(const struct job *job, bool opens, bool compound)
{
    bool closes = job->request.flags & REMOTE_ONCE;

    if (opens && compound)
        return 1;
    return (opens ? 2 : 0) + (job->request.op == REMOTE_READ) + closes;
}

static unsigned write_trips(const struct job *job, bool opens, bool compound)
{
    const struct remote_intent *intent = &job->request.intent;
    uint64_t bytes = job_bytes(job);
    bool closes = job->request.flags & REMOTE_ONCE;
    bool sets_readonly = intent->steps & INTENT_SET_READONLY;
    bool sets_mtime = intent->steps & INTENT_SET_MTIME;
    unsigned by_path = BY_PATH * (1 + sets_readonly + sets_mtime); /* with the last stat */

    if (!intent_changes_file(intent, bytes) && opens)
        return compound ? 1 : 2 + closes;
    if (intent_sets_only_attributes(intent, bytes) && opens && !compound)
        return BY_PATH + by_path;

    unsigned trips =
        !!(intent->steps & INTENT_CUT) + !!bytes + !!(intent->steps & INTENT_RESIZE) + closes;
    if (opens)
        trips += compound ? 1 : 2;
    else if (intent->steps & INTENT_IF_UNCHANGED)
        trips++;
    if (closes)
        trips += compound ? sets_readonly : by_path;
    /* The worker checks that the path still leads to the handle's file. */
    if (!opens && !compound && (sets_readonly || sets_mtime))
        trips += BY_PATH;
    return MAX(trips, 1);
}

struct flight flight_of(const struct remote *remote, const struct job *job,
                        const struct handle *held)
{
    bool compound =
        held ? held->compound : remote->compounds.offered && compounds_suit(remote, job);
    struct flight flight = {
        .direction = job->request.op == REMOTE_READ ? DOWNLOAD : UPLOAD,
        .bytes = job_bytes(job),
        .trips = 1,
    };

    if (job_writes(job))
        flight.trips = write_trips(job, !held, compound);
    else if (job_uses_handle(job))
        flight.trips = read_trips(job, !held, compound);
    return flight;
}
