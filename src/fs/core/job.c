#include "job.h"

int job_report(struct fs *fs, struct fs_job *job)
{
    fs_unlock(fs);
    bool goes_on = job->report(job);
    fs_lock(fs);
    return goes_on ? 0 : -EINTR;
}

int job_report_if_due(struct fs *fs, struct fs_job *job, usec_t *reported_at)
{
    if (clock_now() - *reported_at < REPORT_INTERVAL)
        return 0;
    *reported_at = clock_now();
    return job_report(fs, job);
}

int job_sleep_on(struct fs *fs, struct fs_job *job, const void *wait_key)
{
    OWN_CALL(call);
    int error = sleep_until(fs, &call, wait_key, clock_now() + REPORT_INTERVAL);

    return error ? error : job_report(fs, job);
}

void job_fail(struct fs *fs, struct fs_job *job, const char *path, int error)
{
    job->progress.failures++;
    fs_unlock(fs);
    job->failed(job, path, error);
    fs_lock(fs);
}
