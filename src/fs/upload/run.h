/* What the steps of one job share. Each step sleeps, and returns the next state or an error. */
#pragma once

#include "private.h"

enum expectation {
    EXPECT_FILE,    /* any version of it */
    EXPECT_SIZE,    /* its mtime is in flux, and cannot be checked */
    EXPECT_VERSION, /* its size and its mtime */
    EXPECT_NOTHING, /* the name is free, and the file is to be created */
};

struct run {
    struct upload_job *job;
    struct fs *fs;
    struct node *node;
    struct sent *sent;
    struct extents *batch;

    struct extents *plan; /* what is to be sent: the batch, or what the server lacks */
    enum expectation expectation;
    struct attr expected;
    int64_t born_by;
    uint64_t connection; /* the last that answered */
    bool may_unprotect;  /* the read-only flag is ours to lift */
    bool checkpointed;
    bool writes_zeros; /* the server has refused to make a hole */
    bool is_staged;    /* the batch is in `stage` */
    bool in_place;     /* the server does not let it go that way */
    struct attr stage;
    bool in_doubt; /* earlier batches may be lost. It stays set, as a repair can be cut short */

    enum upload_conflict conflict;
    struct attr found; /* by the latest examination, conflict or close */
    bool closed;

    unsigned setbacks;
    uint64_t smallest_plan;
    usec_t progress_at;
};

static inline const char *run_target(const struct run *run)
{
    return run->job->copy ? run->job->copy : run->job->path;
}

/* Takes over `plan`. */
static inline void run_set_plan(struct run *run, struct extents *plan, enum expectation expectation)
{
    extents_unref(run->plan);
    run->plan = plan;
    run->expectation = expectation;
}

/* Edits that end in a hole need the size set. */
static inline bool run_needs_resize(const struct run *run, const struct extents *edits)
{
    uint64_t size = edits->floor == NO_FLOOR ? run->expected.size : edits->floor;

    return edits->end > size && !extents_find_after(edits, edits->end - 1);
}

/* Where the version cannot be checked. An append or a new size would cut into a longer file. */
static inline enum expectation run_loose_expectation(const struct run *run)
{
    bool lengthens = run->batch->floor == NO_FLOOR && run_needs_resize(run, run->batch);

    return lengthens || extents_appends(run->batch) ? EXPECT_SIZE : EXPECT_FILE;
}

/* Plans to send the whole batch onto the node's version. */
static inline int run_plan_batch(struct run *run)
{
    enum expectation expectation = EXPECT_VERSION;

    if (run->job->policy->merges && run->batch->floor == 0)
        expectation = EXPECT_FILE;
    else if (run->job->policy->merges && version_is_in_flux(run->node))
        expectation = run_loose_expectation(run);
    run_set_plan(run, extents_ref(run->batch), expectation);
    return UPLOAD_IDENTIFY;
}

static inline int run_conflict(struct run *run, enum upload_conflict conflict)
{
    run->conflict = conflict;
    return UPLOAD_CONFLICT;
}

/* examine.c */

int step_examine(struct run *run);

/* divert.c */

int step_divert(struct run *run);

/* stage.c */

/* Whether the plan is to go by way of the stage. */
bool run_is_for_stage(const struct run *run);
int step_stage(struct run *run);
int step_copy(struct run *run);

/* send.c */

/* An intent with no steps, for the file that the run expects. */
struct remote_request *run_intent(const struct run *run);
/* These send the plan's holes, and its data, in parallel. */
int run_zero_plan(struct run *run);
int run_write_plan(struct run *run);
int step_identify(struct run *run);
int step_write(struct run *run);
int step_close(struct run *run);
