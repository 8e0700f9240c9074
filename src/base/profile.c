#include "cifscache/profile.h"

#include <glib.h>

#include "cifscache/path.h"

/* Beside an enum knowledge. */
#define KNOWLEDGE_BITS 0x3
#define RECALLED 0x4
#define OVERRIDDEN 0x8

/* One mtime can be a round one by chance, or because a program has set it so. */
#define TIMES_FOR_A_STEP 4
#define TICKS_PER_MILLISECOND (TICKS_PER_SECOND / 1000)
/* The finest step to which a disk is known to round. */
#define ROUNDING_MIN (10 * TICKS_PER_MILLISECOND)

static const struct {
    const char *name;
    enum knowledge cautious;
} traits[TRAIT_COUNT] = {
    [TRAIT_CASE_SENSITIVE] = {"case_sensitive", KNOWN_TRUE},
    [TRAIT_STABLE_IDS] = {"stable_ids", KNOWN_FALSE},
    [TRAIT_COMPLETE_LISTINGS] = {"complete_listings", KNOWN_FALSE},
    [TRAIT_CURRENT_LISTINGS] = {"current_listings", KNOWN_FALSE},
    [TRAIT_LISTED_XATTRS] = {"listed_xattrs", KNOWN_FALSE},
    [TRAIT_WATCH] = {"watch", NOT_KNOWN},
    [TRAIT_COMPOUNDS] = {"compounds", NOT_KNOWN},
    [TRAIT_LEASES] = {"leases", NOT_KNOWN},
    [TRAIT_SERVER_COPY] = {"server_copy", NOT_KNOWN},
    [TRAIT_FLUSH] = {"flush", NOT_KNOWN},
    [TRAIT_LOCKS] = {"locks", NOT_KNOWN},
    [TRAIT_HARD_LINKS] = {"hard_links", NOT_KNOWN},
    [TRAIT_XATTRS] = {"xattrs", NOT_KNOWN},
    [TRAIT_ZEROING] = {"zeroing", NOT_KNOWN},
};

/* Of FAT, old Unix disks, exFAT, and then the finer ones. Each is a multiple of the next. */
static const int64_t time_steps[] = {
    2 * TICKS_PER_SECOND,  TICKS_PER_SECOND,           ROUNDING_MIN,
    TICKS_PER_MILLISECOND, TICKS_PER_SECOND / 1000000, 1,
};

const char *trait_name(enum trait trait)
{
    return traits[trait].name;
}

static uint8_t knowledge_of(bool value)
{
    return value ? KNOWN_TRUE : KNOWN_FALSE;
}

enum knowledge profile_get(const struct profile *profile, enum trait trait)
{
    return profile->traits[trait] & KNOWLEDGE_BITS;
}

bool profile_learn(struct profile *profile, enum trait trait, bool value)
{
    uint8_t old = profile->traits[trait];

    do {
        if (old & OVERRIDDEN || old == knowledge_of(value) ||
            (old && old == traits[trait].cautious))
            return false;
    } while (!atomic_compare_exchange_weak(&profile->traits[trait], &old, knowledge_of(value)));
    return (old & KNOWLEDGE_BITS) != knowledge_of(value);
}

void profile_recall(struct profile *profile, enum trait trait, bool value)
{
    /* That a server has been caught out counts for more than that it has behaved since. */
    if (!value && traits[trait].cautious == KNOWN_FALSE)
        profile_learn(profile, trait, false);
    else
        atomic_compare_exchange_strong(&profile->traits[trait], &(uint8_t){NOT_KNOWN},
                                       knowledge_of(value) | RECALLED);
}

void profile_override(struct profile *profile, enum trait trait, bool value)
{
    profile->traits[trait] = knowledge_of(value) | OVERRIDDEN;
}

bool profile_is_overridden(const struct profile *profile, enum trait trait)
{
    return profile->traits[trait] & OVERRIDDEN;
}

const char *profile_path_below(const struct profile *profile, const char *path,
                               const char *ancestor)
{
    return profile_has(profile, TRAIT_CASE_SENSITIVE) ? path_below_exactly(path, ancestor)
                                                      : path_below(path, ancestor);
}

void profile_note_time(struct profile *profile, int64_t mtime)
{
    int64_t finest = profile->finest_step;
    const int64_t *step = time_steps;

    if (finest == 1 || atomic_exchange(&profile->last_time, mtime) == mtime)
        return;
    while (mtime % *step)
        step++;
    while ((!finest || *step < finest) &&
           !atomic_compare_exchange_weak(&profile->finest_step, &finest, *step))
        continue;
    if (profile->times_seen < TIMES_FOR_A_STEP)
        profile->times_seen++;
}

int64_t profile_time_step(const struct profile *profile)
{
    int64_t finest = profile->finest_step;

    if (profile->rounding_step)
        return profile->rounding_step;
    return finest == 1 || profile->times_seen >= TIMES_FOR_A_STEP ? finest : 0;
}

bool profile_is_coarse(const struct profile *profile)
{
    return profile_time_step(profile) >= ROUNDING_MIN;
}

bool profile_match_version(struct profile *profile, const struct attr *known,
                           const struct attr *found)
{
    int64_t kept = profile_time_step(profile);

    if (!attr_same_file(known, found) || known->size != found->size)
        return false;
    if (known->mtime == found->mtime)
        return true;
    /* A time that the disk can keep as it is has not been rounded. */
    if (kept >= ROUNDING_MIN && known->mtime % kept == 0)
        return false;
    /* One rounding shows only a least step: in an even second, two seconds look like one. */
    bool may_be_coarser = kept < ROUNDING_MIN || profile->rounding_step;
    for (size_t i = G_N_ELEMENTS(time_steps); i--;) {
        int64_t step = time_steps[i];

        if (step >= ROUNDING_MIN && (may_be_coarser || step <= kept) &&
            found->mtime == known->mtime - known->mtime % step) {
            profile->rounding_step = MAX(step, kept);
            return true;
        }
    }
    return false;
}
