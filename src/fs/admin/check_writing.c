/* The trials that change files in the scratch folder. */
#include <string.h>

#include "check.h"

/* More than one request on most servers, and no multiple of any block. */
#define DATA_BYTES 300001
#define HOLE_BYTES 70000
#define SHORT_BYTES 100
/* Odd in each digit, so that it shows every rounding. In September 2020. */
#define ODD_TIME (INT64_C(1600000001) * TICKS_PER_SECOND + 7777770)
#define COARSEST_STEP (2 * SECOND)
#define EDIT_POLL (100 * MILLISECOND)

/* No two bytes that are a power of two apart are alike. */
static uint8_t pattern_at(uint64_t offset, unsigned seed)
{
    return (offset + seed) % 251 + 1;
}

static struct remote_request *write_request(const struct trial *trial, const char *name,
                                            unsigned steps, uint64_t offset, size_t length,
                                            unsigned seed)
{
    struct remote_request *request = trial_request(trial, REMOTE_WRITE, name);

    request->flags = REMOTE_ONCE | REMOTE_EXCLUSIVE;
    request->intent.steps = steps;
    request->offset = offset;
    request->data = length ? buffer_new(length) : NULL;
    for (size_t i = 0; request->data && i < length; i++)
        request->data->bytes[i] = pattern_at(offset + i, seed);
    return request;
}

/* `closed` may be NULL. */
static int put(struct trial *trial, const char *name, unsigned steps, unsigned seed,
               struct attr *closed)
{
    g_autoptr(Request) request = write_request(trial, name, steps, 0, SHORT_BYTES, seed);
    int error = trial_send(trial, &request);

    if (!error && closed)
        *closed = request->attr;
    return error;
}

/* Whether the file is zeros up to `start`, and the pattern from there to its end at `size`. */
static int compare(struct trial *trial, const char *name, uint64_t start, uint64_t size,
                   unsigned seed, bool *same)
{
    g_autoptr(Request) request = trial_request(trial, REMOTE_READ, name);

    request->flags = REMOTE_ONCE;
    request->length = size + 1;

    int error = trial_send(trial, &request);
    *same = !error && request->data->length == size;
    for (uint64_t i = 0; *same && i < size; i++)
        *same = request->data->bytes[i] == (i < start ? 0 : pattern_at(i, seed));
    return error;
}

static int change_name(struct trial *trial, enum remote_op op, unsigned flags, const char *name,
                       const char *to)
{
    g_autoptr(Request) request = trial_request(trial, op, name);

    request->flags = flags | REMOTE_EXCLUSIVE;
    request->to = to ? path_join(trial->folder, to) : NULL;
    return trial_send(trial, &request);
}

int try_creating(struct trial *trial)
{
    int error = put(trial, "Exclusive", INTENT_CREATE, 0, NULL);

    if (error)
        return error;
    error = put(trial, "Exclusive", INTENT_CREATE, 1, NULL);
    if (!error)
        return trial_conclude(trial, CHECK_UNSAFE, "ro", "a new file overwrites one of its name");
    return error != -EEXIST
               ? error
               : trial_conclude(trial, CHECK_WORKS, NULL, "only one can create a name");
}

int try_data(struct trial *trial)
{
    g_autoptr(Request) write =
        write_request(trial, "Data", INTENT_CREATE, HOLE_BYTES, DATA_BYTES, 0);
    g_autoptr(Request) cut = write_request(trial, "Data", INTENT_CUT, 0, 0, 0);
    bool same = false;
    int error = trial_send(trial, &write);

    cut->intent.cut = DATA_BYTES;
    if (!error)
        error = compare(trial, "Data", HOLE_BYTES, HOLE_BYTES + DATA_BYTES, 0, &same);
    if (!error && same && !(error = trial_send(trial, &cut)))
        error = compare(trial, "Data", HOLE_BYTES, DATA_BYTES, 0, &same);
    if (error)
        return error;
    return same ? trial_conclude(trial, CHECK_WORKS, NULL, "writes, holes and truncation read back")
                : trial_conclude(trial, CHECK_UNSAFE, "ro", "a file reads back other bytes");
}

int try_versions(struct trial *trial)
{
    usec_t deadline = clock_now() + COARSEST_STEP + SECOND;
    struct attr closed;
    struct attr first;
    struct attr later;
    int error = put(trial, "Version", INTENT_CREATE, 0, &closed);

    if (error || (error = trial_stat(trial, "Version", &first)))
        return error;
    do {
        trial_pause(trial, EDIT_POLL);
        if ((error = put(trial, "Version", 0, 1, NULL)) ||
            (error = trial_stat(trial, "Version", &later)))
            return error;
    } while (later.mtime == first.mtime && clock_now() < deadline);
    if (later.mtime == first.mtime && trial->fs->config->cache != CACHE_NONE)
        return trial_conclude(trial, CHECK_UNSAFE, "cache=none",
                              "an edit leaves the mtime as it was, so cached data stays stale");
    if (later.mtime == first.mtime)
        return trial_conclude(trial, CHECK_LIMITED, NULL, "an edit leaves the mtime as it was");
    if (!profile_match_version(&trial->fs->profile, &closed, &first))
        return trial_conclude(trial, CHECK_LIMITED, NULL,
                              "the mtime moves after a close, so written files are fetched again");
    return trial_conclude(trial, CHECK_WORKS, NULL,
                          "an edit moves the mtime, and nothing else does");
}

int try_times(struct trial *trial)
{
    g_autoptr(Request) request =
        write_request(trial, "Time", INTENT_CREATE | INTENT_SET_MTIME, 0, 1, 0);
    struct attr found;

    request->intent.mtime = ODD_TIME;

    int error = trial_send(trial, &request);
    if (error == -EACCES || error == -EPERM)
        return trial_conclude(trial, CHECK_LIMITED, NULL, "we may not set an mtime");
    if (error || (error = trial_stat(trial, "Time", &found)))
        return error;

    struct attr set = found;
    set.mtime = ODD_TIME;
    if (found.mtime == ODD_TIME)
        return trial_conclude(trial, CHECK_WORKS, NULL, "an mtime is kept to the microsecond");
    if (!profile_match_version(&trial->fs->profile, &set, &found))
        return trial_conclude(trial, CHECK_LIMITED, NULL, "an mtime is not kept as it is set");
    return trial_conclude(trial, CHECK_LIMITED, NULL,
                          "times move in steps of %g s, and two edits within one can look alike",
                          (double)profile_time_step(&trial->fs->profile) / TICKS_PER_SECOND);
}

int try_current_listings(struct trial *trial)
{
    g_autoptr(Request) write = write_request(trial, "Growing", 0, SHORT_BYTES, SHORT_BYTES, 0);
    g_autoptr(Request) close = write_request(trial, "Growing", 0, 0, 0, 0);
    struct attr listed;
    int error = put(trial, "Growing", INTENT_CREATE, 0, NULL);

    write->flags = 0;
    if (error || (error = trial_send(trial, &write)))
        return error;

    usec_t written_at = write->sent_at;
    error = trial_find_listed(trial, "Growing", &listed);
    /* After that, the idle handle may have been closed. */
    bool was_open = clock_now() - written_at < HANDLE_LINGER / 4;
    if (error || (error = trial_send(trial, &close)))
        return error;

    bool is_current = listed.size == 2 * (uint64_t)SHORT_BYTES;
    if (is_current && !was_open)
        return trial_conclude(trial, CHECK_SKIPPED, NULL, "the link is too slow to show it");
    /* Only a lag is learned: behind a DFS link there may be another server, which has one. */
    if (!is_current)
        profile_learn(&trial->fs->profile, TRAIT_CURRENT_LISTINGS, false);
    return is_current
               ? trial_conclude(trial, CHECK_WORKS, NULL, "a listing shows a file as it grows")
               : trial_conclude(trial, CHECK_LIMITED, NULL,
                                "a listing lags behind an open file, so opens confirm it");
}

static int round_trip_name(struct trial *trial, const char *name, bool *survives)
{
    struct attr listed;
    int error = put(trial, name, INTENT_CREATE, 0, NULL);

    *survives = !error && !trial_find_listed(trial, name, &listed);
    return is_unanswered(error) ? error : 0;
}

int try_names(struct trial *trial)
{
    bool takes_unicode;
    bool takes_mapped = true;
    int error = round_trip_name(trial, "Gr\u00fc\u00dfe \u65e5\u672c \U0001f600", &takes_unicode);

    if (!error && trial->fs->config->mapping != MAPPING_NONE)
        error = round_trip_name(trial, "What: a*b?", &takes_mapped);
    if (error)
        return error;
    if (takes_unicode && takes_mapped)
        return trial_conclude(trial, CHECK_WORKS, NULL,
                              "unusual names come back as they were given");
    return trial_conclude(trial, CHECK_LIMITED, NULL, "some names with %s cannot be stored",
                          takes_unicode ? ": * or ?" : "letters beyond ASCII");
}

int try_renaming(struct trial *trial)
{
    bool same;
    int error = put(trial, "Old", INTENT_CREATE, 0, NULL);

    if (error || (error = put(trial, "New", INTENT_CREATE, 1, NULL)))
        return error;
    error = change_name(trial, REMOTE_RENAME, 0, "New", "Old");
    if (!error)
        return trial_conclude(trial, CHECK_UNSAFE, "ro", "a rename replaces a file unasked");
    if (error != -EEXIST && error != -EACCES)
        return error;
    error = change_name(trial, REMOTE_RENAME, REMOTE_REPLACE, "New", "Old");
    if (error == -REMOTE_EHELD)
        return trial_conclude(trial, CHECK_LIMITED, NULL, "a rename over a file takes three steps");
    if (error || (error = compare(trial, "Old", 0, SHORT_BYTES, 1, &same)))
        return error;
    return same ? trial_conclude(trial, CHECK_WORKS, NULL, "a rename replaces a file in one step")
                : trial_conclude(trial, CHECK_UNSAFE, "ro", "a rename leaves the wrong bytes");
}

int try_flush(struct trial *trial)
{
    g_autoptr(Request) request = write_request(trial, "Flushed", INTENT_CREATE, 0, SHORT_BYTES, 0);

    request->flags |= REMOTE_FLUSH;

    int error = trial_send(trial, &request);
    if (error)
        return error;
    return profile_has(&trial->fs->profile, TRAIT_FLUSH)
               ? trial_conclude(trial, CHECK_WORKS, NULL, "the server accepts a flush")
               : trial_conclude(trial, CHECK_LIMITED, NULL,
                                "there is no flush, so a power cut can undo an fsync");
}

int try_copy(struct trial *trial)
{
    g_autoptr(Request) create = write_request(trial, "Copy", INTENT_CREATE, 0, 0, 0);
    g_autoptr(Request) copy = trial_request(trial, REMOTE_COPY, "Data");
    bool same;
    int error = trial_send(trial, &create);

    copy->to = path_join(trial->folder, "Copy");
    copy->length = DATA_BYTES;
    if (error || (error = trial_send(trial, &copy)) ||
        (error = compare(trial, "Copy", HOLE_BYTES, DATA_BYTES, 0, &same)))
        return error;
    if (!same)
        return trial_conclude(trial, CHECK_UNSAFE, "ro", "a copy on the server has wrong bytes");
    return profile_lacks(&trial->fs->profile, TRAIT_SERVER_COPY)
               ? trial_conclude(trial, CHECK_LIMITED, NULL, "a copy passes through this machine")
               : trial_conclude(trial, CHECK_WORKS, NULL,
                                "a copy within the share has the right bytes");
}

int try_zeroing(struct trial *trial)
{
    g_autoptr(Request) write = write_request(trial, "Zeroed", INTENT_CREATE, 0, DATA_BYTES, 0);
    g_autoptr(Request) zero = write_request(trial, "Zeroed", INTENT_ZERO, 0, 0, 0);
    bool same;
    int error = trial_send(trial, &write);

    if (error)
        return error;
    zero->intent.steps |= trial->fs->config->sparse ? INTENT_SPARSE : 0;
    zero->intent.zeroed = (struct byte_range){0, HOLE_BYTES};
    error = trial_send(trial, &zero);
    if (error == -EOPNOTSUPP)
        return trial_conclude(trial, CHECK_LIMITED, NULL, "no hole can be punched in a file");
    if (error || (error = compare(trial, "Zeroed", HOLE_BYTES, DATA_BYTES, 0, &same)))
        return error;
    return same ? trial_conclude(trial, CHECK_WORKS, NULL, "a zeroed range reads back as zeros")
                : trial_conclude(trial, CHECK_UNSAFE, "ro", "zeroing a range leaves wrong bytes");
}

static int set_lock(struct trial *trial, uint64_t ino, bool locks)
{
    const struct lock_range range = {0, SHORT_BYTES, LOCK_TYPE_EXCLUSIVE};
    g_autoptr(Request) request = trial_request(trial, REMOTE_LOCK, "Locked");

    request->ino = ino;
    if (locks && !(request->data = buffer_copy(&range, sizeof(range))))
        return -ENOMEM;
    return trial_send(trial, &request);
}

/* A lease keeps the holder's lock from the server, until the rival's open breaks that lease. */
static int contend(struct trial *trial, uint64_t holder, uint64_t rival)
{
    bool nobrl = trial->fs->config->nobrl;
    int error = set_lock(trial, holder, true);

    if (error)
        return error;
    error = set_lock(trial, rival, true);
    if (!error)
        return trial_conclude(trial, nobrl ? CHECK_LIMITED : CHECK_UNSAFE,
                              nobrl ? NULL : "nobrl, and write each file from one machine",
                              "two can hold one lock, so machines can overwrite each other");
    if (error != -EAGAIN || (error = set_lock(trial, holder, false)))
        return error;
    error = set_lock(trial, rival, true);
    if (error == -EAGAIN)
        return trial_conclude(trial, CHECK_LIMITED, nobrl ? NULL : "nobrl",
                              "a lock stays after it is released");
    return error
               ?: trial_conclude(trial, CHECK_WORKS, NULL,
                                 "a lock keeps others out until it is released");
}

int try_locks(struct trial *trial)
{
    struct remote *remote = trial->fs->remote;
    /* Each inode number gets a lock handle of its own. No node has these two. */
    uint64_t holder = UINT64_MAX - 2 * (uint64_t)g_random_int();
    uint64_t rival = holder - 1;
    int error =
        remote_can_lock(remote) ? put(trial, "Locked", INTENT_CREATE, 0, NULL) : -EOPNOTSUPP;

    if (!error)
        error = contend(trial, holder, rival);
    /* A handle that has a lock or a lease stays open, and would keep the folder from going. */
    for (int i = 0; i < 2; i++) {
        uint64_t ino = i ? rival : holder;

        if (remote_tenure_of(remote, ino))
            set_lock(trial, ino, false);
        remote_yield(remote, ino);
    }
    if (error == -EOPNOTSUPP)
        return trial_conclude(trial, CHECK_LIMITED, trial->fs->config->nobrl ? NULL : "nobrl",
                              "locks hold on this machine only, and appends of two can collide");
    return error;
}

int try_removing(struct trial *trial)
{
    struct attr found;
    int error = change_name(trial, REMOTE_UNLINK, 0, "Exclusive", NULL);

    if (error == -EACCES)
        return trial_conclude(trial, CHECK_LIMITED, "nodelete", "we may not remove files");
    if (error)
        return error;
    error = trial_stat(trial, "Exclusive", &found);
    if (!error)
        return trial_conclude(trial, CHECK_UNSAFE, NULL, "a file that was removed is still there");
    return error != -ENOENT ? error
                            : trial_conclude(trial, CHECK_WORKS, NULL, "a removed file is gone");
}
