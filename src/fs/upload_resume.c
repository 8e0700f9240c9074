/*
 * Tells an upload that was cut short from another client's change. The version cannot, since our
 * own writes have moved it. But if every byte of the server's file is either the old one or ours,
 * then finishing the upload destroys nothing.
 */
#include <string.h>

#include "change.h"

struct comparison {
    struct fs *fs;
    struct change *change;
    const char *path;
    uint64_t base_size;
    uint8_t ours[REMOTE_IO_MAX];
    uint8_t old[REMOTE_IO_MAX];
};

/* A byte of the old version that is not cached could be anything. */
static bool is_explained(const struct comparison *comparison, uint64_t start, const uint8_t *theirs,
                         size_t length, size_t first_known)
{
    uint64_t limit = MIN(comparison->base_size, comparison->change->draft->floor);

    for (size_t i = first_known; i < length; i++) {
        if (theirs[i] != comparison->ours[i] && theirs[i] != comparison->old[i] &&
            (theirs[i] || start + i < limit))
            return false;
    }
    return true;
}

static int compare_range(struct comparison *comparison, struct fs_call *call, uint64_t start,
                         uint64_t end, bool *same)
{
    struct change *change = comparison->change;
    /* Beyond the truncation, which comes first, no old byte can be left. */
    uint64_t old_end = CLAMP(MIN(comparison->base_size, change->draft->floor), start, end);
    size_t length = end - start;

    memset(comparison->old, 0, length);
    bool old_is_known = old_end == start ||
                        read_cached(comparison->fs, change->node, start, old_end, comparison->old);
    if (!old_is_known && old_end == end)
        return 0;
    memcpy(comparison->ours, comparison->old, length);

    int error = draft_read(change->draft, change->node, start, end, comparison->ours);
    if (error)
        return error;

    g_autoptr(Request) request = remote_request_new(REMOTE_READ, comparison->path);
    request->offset = start;
    request->length = length;
    error = ask(comparison->fs, call, &request);
    if (!error)
        *same = request->data->length == length &&
                is_explained(comparison, start, request->data->bytes, length,
                             old_is_known ? 0 : old_end - start);
    return error;
}

int upload_is_resumable(struct fs *fs, struct fs_call *call, struct change *change,
                        const char *path, const struct attr *found, bool *resumable)
{
    const struct attr *base = &change->progress.subject.base;
    const struct draft *draft = change->draft;
    uint64_t least = MIN(base->size, draft->floor);
    int error = 0;

    *resumable = attr_same_file(base, found) && found->size >= least &&
                 found->size <= MAX(draft_size(draft, base->size),
                                    draft->floor == NO_FLOOR ? 0 : draft->floor);
    if (!*resumable)
        return 0;

    g_autofree struct comparison *comparison = g_try_new(struct comparison, 1);
    if (!comparison)
        return -ENOMEM;
    comparison->fs = fs;
    comparison->change = change;
    comparison->path = path;
    comparison->base_size = base->size;
    for (uint64_t start = 0; start < found->size && *resumable && !error; start += REMOTE_IO_MAX)
        error = compare_range(comparison, call, start, MIN(start + REMOTE_IO_MAX, found->size),
                              resumable);
    return error;
}
