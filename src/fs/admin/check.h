/*
 * `cifscachectl check`: tries on the server itself what the mount relies on. Its requests go past
 * the tree and the cache, and what they show is added to the profile.
 */
#pragma once

#include "private.h"

/* The trials run in order, and may build on the files of earlier ones. All of these sleep. */
struct trial {
    struct fs *fs;
    struct fs_call call;
    char *folder; /* on the server: the scratch folder, or else the user's */
    bool may_write;
    uint64_t changes_seen; /* before the check */
    int outage;            /* the first error that is no answer; it ends the check */
    struct fs_finding finding;
};

/* Each sets the finding, or returns the error of a request that should have worked. */
typedef int trial_action(struct trial *trial);

/* check.c */

/* Returns 0. */
int trial_conclude(struct trial *trial, enum check_result result, const char *option,
                   const char *format, ...) G_GNUC_PRINTF(4, 5);

/* `name` is within the trial's folder, or "" for that itself. */
struct remote_request *trial_request(const struct trial *trial, enum remote_op op,
                                     const char *name);
int trial_send(struct trial *trial, struct remote_request **request);
int trial_stat(struct trial *trial, const char *name, struct attr *attr);
int trial_list(struct trial *trial, GArray **entries);
/* -ENOENT if the listing lacks exactly this name. */
int trial_find_listed(struct trial *trial, const char *name, struct attr *attr);
void trial_pause(struct trial *trial, usec_t duration);

/* check_reading.c: these need no right to write. */
trial_action try_listing, try_case, try_ids, try_complete_listings, try_watch, try_compounds,
    try_leases;

/* check_writing.c */
trial_action try_creating, try_data, try_versions, try_times, try_current_listings, try_names,
    try_renaming, try_flush, try_copy, try_zeroing, try_locks, try_removing;
