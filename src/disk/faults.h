/*
 * Injected disk faults, compiled in only with -Dfaults=true. CIFSCACHE_DISK_FAULTS holds
 * settings with commas between them. Calls are counted from 1, and each request of a batch is one.
 *
 *   area=cache|journal     whose calls fail (default: cache)
 *   fail=N, from=N         the Nth call fails; it and all later ones fail
 *   every=N                one call in N fails
 *   errno=NUMBER           with this error (default: EIO); a failing write stores half its bytes
 *   fatal                  SIGKILL instead of the error
 *   writes                 only calls that create, write or sync count and fail
 *   while=PATH             calls count, fail and are slow only while this file exists
 *   slow=MS                each call for the cache takes this much longer
 *   kill=N                 SIGKILL at the Nth call for the journal
 *   cut=N                  a power cut at the Nth call for the journal, then SIGKILL
 *   guardian               a SIGKILL also ends the parent, so that no new daemon is started
 *   disarm                 a SIGKILL first removes the file of while=
 *   at=before|middle|after where in that call (default: before)
 *   trigger=PATH           a power cut as soon as this file exists
 *   seed=N                 chooses what a power cut loses
 *   report=PATH            this file is made when a fault strikes
 */
#pragma once

#include <stdbool.h>

#include "cifscache/disk.h"

struct disk_call {
    enum disk_area area;
    enum disk_action action;
    const char *path;
    int fd;
    uint64_t offset; /* for DISK_TRUNCATE, the new size */
    uint64_t length;
    const struct iovec *parts; /* of a write */
    size_t count;
    bool is_last; /* set by disk_faults_enter(): the process dies after this call */
};

#ifdef CIFSCACHE_FAULTS

/* The error with which the call is to fail; or 0, and then disk_faults_leave() must follow. */
int disk_faults_enter(struct disk_call *call);
void disk_faults_leave(const struct disk_call *call, bool succeeded);

/* Counts a call without simulating a power cut. Returns 0, or the error to inject. */
int disk_faults_check(enum disk_area area, enum disk_action action);

/* Replaces the settings and counts from 1 again. No other thread may be in a disk call. */
void disk_faults_set(const char *text);

#else

static inline int disk_faults_enter(struct disk_call *call)
{
    (void)call;
    return 0;
}

static inline void disk_faults_leave(const struct disk_call *call, bool succeeded)
{
    (void)call;
    (void)succeeded;
}

static inline int disk_faults_check(enum disk_area area, enum disk_action action)
{
    (void)area;
    (void)action;
    return 0;
}

#endif
