/*
 * What the mount knows about its server. Any layer adds what an answer has shown, and any thread
 * may call without a lock.
 *
 * While a trait is unknown, code assumes whatever cannot lose data. The first five traits have a
 * cautious value, which stays once it has been seen: behind DFS links there are several servers.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cifscache/attr.h"

enum trait {
    TRAIT_CASE_SENSITIVE,
    TRAIT_STABLE_IDS,        /* a file has one id, in listings and handles, for all its life */
    TRAIT_COMPLETE_LISTINGS, /* a name that a listing lacks cannot be opened */
    TRAIT_CURRENT_LISTINGS,  /* they show the size and the mtime of a file that is being written */
    TRAIT_LISTED_XATTRS,     /* listings tell which files have extended attributes */

    /* What the server, or the backend, can do. */
    TRAIT_WATCH,
    TRAIT_COMPOUNDS,
    TRAIT_LEASES,
    TRAIT_SERVER_COPY,
    TRAIT_FLUSH,
    TRAIT_LOCKS,
    TRAIT_HARD_LINKS,
    TRAIT_XATTRS,
    TRAIT_ZEROING,
    TRAIT_COUNT,
};

/* Starts as zeros. Its members belong to profile.c. */
struct profile {
    _Atomic uint8_t traits[TRAIT_COUNT];
    _Atomic int64_t finest_step; /* that any mtime has needed */
    _Atomic int64_t rounding_step;
    _Atomic int64_t last_time;
    _Atomic unsigned times_seen;
};

/* As in JSON. */
const char *trait_name(enum trait trait);

enum knowledge profile_get(const struct profile *profile, enum trait trait);

static inline bool profile_has(const struct profile *profile, enum trait trait)
{
    return profile_get(profile, trait) == KNOWN_TRUE;
}

static inline bool profile_lacks(const struct profile *profile, enum trait trait)
{
    return profile_get(profile, trait) == KNOWN_FALSE;
}

/* An answer has shown it. Returns whether that has changed the profile. */
bool profile_learn(struct profile *profile, enum trait trait, bool value);

/* An earlier mount knew it. That counts until this one learns anything about the trait. */
void profile_recall(struct profile *profile, enum trait trait, bool value);

/* An option says so, whatever the answers show. */
void profile_override(struct profile *profile, enum trait trait, bool value);
bool profile_is_overridden(const struct profile *profile, enum trait trait);

/* As path_below(), but letter case counts on a share that is known to tell it apart. */
const char *profile_path_below(const struct profile *profile, const char *path,
                               const char *ancestor);

/* The server has reported this mtime. */
void profile_note_time(struct profile *profile, int64_t mtime);

/* The precision of its mtimes in ticks, or 0 while that is unknown. */
int64_t profile_time_step(const struct profile *profile);
/* Whether it is known to round them as FAT does. */
bool profile_is_coarse(const struct profile *profile);

/*
 * Whether `found` is the version `known`. Some servers first report an mtime as it was set, and
 * later as their disk has rounded it down; if that is the difference, the profile learns the step.
 * A later time never matches, since another client's edit could have set it.
 */
bool profile_match_version(struct profile *profile, const struct attr *known,
                           const struct attr *found);
