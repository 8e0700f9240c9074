/* The trials that only look. In a scratch folder they have the files of earlier ones to look at. */
#include "check.h"

#define SAMPLES_MAX 8
#define WATCH_PATIENCE (3 * SECOND)
#define WATCH_POLL (20 * MILLISECOND)

static const struct remote_entry *entry_at(const GArray *entries, unsigned index)
{
    return &g_array_index(entries, struct remote_entry, index);
}

int try_listing(struct trial *trial)
{
    g_autoptr(GArray) entries = NULL;
    int error = trial_list(trial, &entries);

    if (error == -EACCES && !trial->may_write)
        return trial_conclude(trial, CHECK_SKIPPED, NULL, "this folder may not be listed");
    if (error)
        return error;
    for (unsigned i = 0; i < entries->len; i++)
        profile_note_time(&trial->fs->profile, entry_at(entries, i)->attr.mtime);
    for (unsigned i = 0; i < MIN(entries->len, SAMPLES_MAX); i++) {
        const struct remote_entry *entry = entry_at(entries, i);
        struct attr found;

        /* Outside our own folder, any file may be changing or forbidden. */
        error = trial_stat(trial, entry->name, &found);
        if (trial->may_write && (error || found.size != entry->attr.size))
            return error
                       ?: trial_conclude(trial, CHECK_UNSAFE, "cache=strict",
                                         "a closed file is listed with a wrong size");
    }
    return trial_conclude(trial, CHECK_WORKS, NULL, "a folder can be listed");
}

static bool has_name(const GArray *entries, const char *name)
{
    for (unsigned i = 0; i < entries->len; i++) {
        if (g_str_equal(entry_at(entries, i)->name, name))
            return true;
    }
    return false;
}

static int conclude_case(struct trial *trial, bool is_sensitive)
{
    profile_learn(&trial->fs->profile, TRAIT_CASE_SENSITIVE, is_sensitive);
    if (is_sensitive && trial->fs->config->nocase)
        return trial_conclude(trial, CHECK_UNSAFE, "leave out nocase",
                              "names are case-sensitive, so the wrong file can be overwritten");
    return trial_conclude(trial, CHECK_WORKS, NULL,
                          is_sensitive ? "names are case-sensitive" : "names ignore case");
}

int try_case(struct trial *trial)
{
    g_autoptr(GArray) entries = NULL;
    int error = trial_list(trial, &entries);

    for (unsigned i = 0; !error && i < MIN(entries->len, SAMPLES_MAX); i++) {
        g_autofree char *swapped = name_swap_case(entry_at(entries, i)->name);
        struct attr found;

        if (!swapped || trial_stat(trial, entry_at(entries, i)->name, &found))
            continue;
        error = has_name(entries, swapped) ? -ENOENT : trial_stat(trial, swapped, &found);
        if (!error || error == -ENOENT)
            return conclude_case(trial, error);
    }
    return trial_conclude(trial, CHECK_SKIPPED, NULL, "no name here can show it");
}

/* Outside our own folder, two names may be hard links. */
static bool has_repeated_id(const struct trial *trial, const GArray *entries, unsigned index)
{
    for (unsigned i = 0; trial->may_write && i < index; i++) {
        if (entry_at(entries, i)->attr.id == entry_at(entries, index)->attr.id)
            return true;
    }
    return false;
}

int try_ids(struct trial *trial)
{
    struct profile *profile = &trial->fs->profile;
    g_autoptr(GArray) entries = NULL;
    int error = trial_list(trial, &entries);
    unsigned compared = 0;

    for (unsigned i = 0; !error && i < MIN(entries->len, SAMPLES_MAX); i++) {
        const struct attr *listed = &entry_at(entries, i)->attr;
        struct attr found;

        if (!listed->id || trial_stat(trial, entry_at(entries, i)->name, &found) || !found.id ||
            found.mtime != listed->mtime)
            continue;
        profile_learn(profile, TRAIT_STABLE_IDS,
                      found.id == listed->id && !has_repeated_id(trial, entries, i));
        compared++;
    }
    if (trial->fs->config->noserverino)
        return trial_conclude(trial, CHECK_LIMITED, NULL, "file ids are turned off");
    if (profile_lacks(profile, TRAIT_STABLE_IDS))
        return trial_conclude(trial, CHECK_LIMITED, "noserverino",
                              "file ids are not stable, so the mount does without");
    if (compared)
        return trial_conclude(trial, CHECK_WORKS, NULL, "listings and handles give the same ids");
    return trial_conclude(trial, trial->may_write ? CHECK_LIMITED : CHECK_SKIPPED, NULL,
                          "no file here has an id");
}

int try_complete_listings(struct trial *trial)
{
    if (profile_lacks(&trial->fs->profile, TRAIT_COMPLETE_LISTINGS))
        return trial_conclude(trial, CHECK_LIMITED, NULL,
                              "the share hides some names, so a missing one costs a round trip");
    return trial_conclude(trial, CHECK_WORKS, NULL, "no name has been seen hidden");
}

/* The files of the earlier trials have given the server something to report. */
int try_watch(struct trial *trial)
{
    struct fs *fs = trial->fs;
    usec_t deadline = clock_now() + WATCH_PATIENCE;
    struct remote_status status;

    if (!fs->config->watch)
        return trial_conclude(trial, CHECK_SKIPPED, NULL, "the watch is turned off");
    remote_status(fs->remote, &status);
    if (!status.watch_live)
        return trial_conclude(trial, CHECK_LIMITED, "actimeo= as long as you can bear",
                              "the server reports no changes, so answers hold for a second");
    if (!trial->may_write)
        return trial_conclude(trial, CHECK_WORKS, NULL, "the server has accepted the watch");
    while (fs->counters.changes_seen == trial->changes_seen && clock_now() < deadline)
        trial_pause(trial, WATCH_POLL);
    if (fs->counters.changes_seen == trial->changes_seen)
        return trial_conclude(trial, CHECK_LIMITED, "nowatch",
                              "the server accepts the watch, and reports nothing here");
    return trial_conclude(trial, CHECK_WORKS, NULL, "the server reports changes");
}

int try_compounds(struct trial *trial)
{
    if (!trial->fs->config->compounds)
        return trial_conclude(trial, CHECK_SKIPPED, NULL, "compounds are turned off");
    if (profile_has(&trial->fs->profile, TRAIT_COMPOUNDS))
        return trial_conclude(trial, CHECK_WORKS, NULL, "several requests go in one message");
    return trial_conclude(trial, CHECK_LIMITED,
                          remote_can_flush(trial->fs->remote) ? "nocompound" : NULL,
                          "each request takes a round trip of its own");
}

int try_leases(struct trial *trial)
{
    if (profile_has(&trial->fs->profile, TRAIT_LEASES))
        return trial_conclude(trial, CHECK_WORKS, NULL, "the server offers leases");
    return trial_conclude(trial, CHECK_LIMITED, NULL, "there are no leases");
}
