/* Tells the owner of a job how it goes. Its callbacks run without the lock, so all these sleep. */
#pragma once

#include "core.h"

#define REPORT_INTERVAL (100 * MILLISECOND)

/* Both give -EINTR if the owner wants the job to stop. `*reported_at` starts as 0. */
int job_report(struct fs *fs, struct fs_job *job);
int job_report_if_due(struct fs *fs, struct fs_job *job, usec_t *reported_at);

/* For a command that waits for its turn. It reports last, to notice a stop meanwhile. */
int job_sleep_on(struct fs *fs, struct fs_job *job, const void *wait_key);

/* Counts and names a path that could not be done. */
void job_fail(struct fs *fs, struct fs_job *job, const char *path, int error);
