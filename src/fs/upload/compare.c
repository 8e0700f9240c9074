
#include <string.h>

#include "compare.h"
#include "core/flight.h"

#define READS_IN_FLIGHT 4
/* This much of a hole is read, and a shorter gap is read along with the extents around it. */
#define SAMPLE_BYTES (UINT64_C(64) << 10)
/* Our bytes are looked for in slices so short that each request of a longer run covers one. */
#define SLICE_BYTES (UINT64_C(16) << 10)

/* One read's worth of the file. */
struct window {
    uint64_t start;
    uint64_t end;
    struct buffer *old; /* from `start` on; NULL if it is not cached */
    struct remote_request *answer;
};

static void load_old(const struct comparison *comparison, struct window *window)
{
    const struct upload_job *job = comparison->job;
    uint64_t end = MIN(window->end, comparison->cached);

    if (window->start >= end || !job->node->content)
        return;
    window->old = buffer_new(end - window->start);
    if (window->old && !read_cached(job->fs, job->node, window->start, end, window->old->bytes))
        g_clear_pointer(&window->old, buffer_unref);
}

static uint64_t end_of_nearby_extents(const struct extents *ours, uint64_t start, uint64_t limit)
{
    uint64_t end = start;

    FOR_EACH_EXTENT(extent, ours, start, limit) {
        if (extent->offset > end + SAMPLE_BYTES)
            break;
        end = extent_end(extent);
    }
    return MIN(end, limit);
}

/* Decides what to read of the gap from `start` to `end`, and returns where to go on. */
static uint64_t choose_in_gap(struct comparison *comparison, struct window *window, uint64_t start,
                              uint64_t end)
{
    bool may_be_cached = start < comparison->cached && comparison->job->node->content;

    uint64_t hole_end =
        MIN(ranges_run_end(comparison->job->node->holes, start), comparison->cached);

    /* An old hole counts as cached, and is sampled like a new one. */
    if (may_be_cached && hole_end > start + SAMPLE_BYTES) {
        *window = (struct window){.start = start, .end = MIN(end, start + SAMPLE_BYTES)};
        load_old(comparison, window);
        comparison->skipped_gaps = true;
        return MIN(end, hole_end);
    }
    if (may_be_cached) {
        end = MIN(MIN(end, comparison->cached), start + REMOTE_IO_MAX);
        *window = (struct window){.start = start, .end = end};
        load_old(comparison, window);
        if (window->old)
            return end;
    }
    if (start < comparison->kept) {
        *window = (struct window){0};
        comparison->skipped_gaps = true;
        return MIN(end, comparison->kept);
    }
    *window = (struct window){.start = start, .end = MIN(end, start + SAMPLE_BYTES)};
    return end;
}

/* Finds the next window from `*position` on. False at the end of the server's file. */
static bool next_window(struct comparison *comparison, uint64_t *position, struct window *window)
{
    uint64_t size = comparison->found->size;

    *window = (struct window){0};
    while (*position < size && window->start == window->end) {
        const struct extent *extent = extents_find_after(comparison->ours, *position);
        uint64_t start = *position;
        uint64_t gap_end = extent ? MIN(extent->offset, size) : size;

        if (gap_end <= start) {
            *position =
                end_of_nearby_extents(comparison->ours, start, MIN(size, start + REMOTE_IO_MAX));
            *window = (struct window){.start = start, .end = *position};
            load_old(comparison, window);
        } else if (comparison->checks_gaps) {
            *position = choose_in_gap(comparison, window, start, gap_end);
        } else {
            *position = gap_end;
        }
    }
    return window->start < window->end;
}

/* Classifies the server's bytes in a range. `ours` is NULL in a gap. */
static void explain(struct comparison *comparison, const struct window *window, uint64_t start,
                    uint64_t end, const uint8_t *ours)
{
    const uint8_t *theirs = window->answer->data->bytes;

    for (uint64_t offset = start; offset < end && !comparison->has_foreign; offset++) {
        size_t i = offset - window->start;
        bool was_kept = offset < comparison->kept;
        bool old_is_known = window->old && i < window->old->length;

        /* A write that was lost can leave zeros, and a hole reads as zeros. */
        if ((ours && theirs[i] == ours[i]) ||
            (!theirs[i] &&
             (ours || !was_kept || ranges_run_end(comparison->ours->zeroed, offset) > offset)))
            continue;
        if (old_is_known && theirs[i] == window->old->bytes[i])
            comparison->has_uncut |= !was_kept && !ours;
        else if (old_is_known || !was_kept)
            comparison->has_foreign = true;
        else if (ours)
            comparison->has_unknown = true;
    }
}

static int check_window(struct comparison *comparison, const struct window *window)
{
    const struct remote_request *answer = window->answer;
    const struct extents *ours = comparison->ours;

    if (answer->error && !is_missing(answer->error))
        return answer->error;
    if (answer->error || !attr_same_file(&answer->attr, comparison->found) ||
        answer->data->length != window->end - window->start)
        return -ECONNRESET;

    g_autoptr(Buffer) bytes = buffer_new(window->end - window->start);
    int error =
        bytes ? extents_read(ours, comparison->job->node, window->start, window->end, bytes->bytes)
              : -ENOMEM;
    for (uint64_t start = window->start, end; !error && start < window->end; start = end) {
        size_t skip = start - window->start;

        end = extents_run_end(ours, start, MIN(window->end, start + SLICE_BYTES));
        if (end == start) {
            const struct extent *next = extents_find_after(ours, start);

            end = next ? MIN(next->offset, window->end) : window->end;
            if (comparison->checks_gaps)
                explain(comparison, window, start, end, NULL);
        } else if (memcmp(answer->data->bytes + skip, bytes->bytes + skip, end - start) == 0) {
            comparison->has_ours = true;
        } else {
            extents_copy_range(comparison->missing, ours, start, end);
            explain(comparison, window, start, end, bytes->bytes);
        }
    }
    return error;
}

static int submit_read(const struct upload_job *job, struct flight *flight, uint64_t key,
                       struct window *window)
{
    struct remote_request *request = remote_request_new(REMOTE_READ, job->path);

    request->flags = job->flags;
    request->priority = job->call->priority;
    request->key = key;
    request->ino = job->copy ? 0 : job->node->ino;
    request->offset = window->start;
    request->length = window->end - window->start;

    int error = flight_submit(flight, request);
    window->answer = error ? NULL : request;
    return error;
}

static int compare_some(struct comparison *comparison, uint64_t key, uint64_t *position)
{
    struct flight flight = {.fs = comparison->job->fs};
    struct window windows[READS_IN_FLIGHT];
    size_t count = 0;
    int error = 0;

    while (!error && count < READS_IN_FLIGHT && next_window(comparison, position, &windows[count]))
        error = submit_read(comparison->job, &flight, key, &windows[count++]);
    while (flight.requests)
        flight_take(&flight);
    for (size_t i = 0; i < count; i++) {
        if (!error && !comparison->has_foreign)
            error = check_window(comparison, &windows[i]);
        if (windows[i].answer)
            remote_request_free(windows[i].answer);
        buffer_unref(windows[i].old);
    }
    return error;
}

int compare_with_server(struct comparison *comparison)
{
    /* A handle from before the break could belong to another file. */
    uint64_t key = cache_new_number(comparison->job->fs->cache);
    uint64_t position = 0;
    int error = 0;

    while (!error && !comparison->has_foreign && position < comparison->found->size)
        error = compare_some(comparison, key, &position);
    extents_copy_range(comparison->missing, comparison->ours, comparison->found->size, UINT64_MAX);
    /* Making a hole again costs less than looking for it. */
    FOR_EACH_RANGE(hole, comparison->ours->zeroed, 0, UINT64_MAX)
        extents_zero(comparison->missing, hole->start, hole->end);
    return error;
}
