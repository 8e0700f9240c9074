/* Reads small contents, on any thread. Neighbours in a pack are fetched with one read. */
#include <errno.h>
#include <stdlib.h>

#include "cifscache/disk.h"
#include "pack.h"

/* Reading through a gap of this size costs less than another request. */
#define GAP_MAX (INT64_C(32) << 10)
#define RUN_BYTES_MAX (INT64_C(512) << 10)
#define RUNS_MAX 16

struct wanted {
    struct member member;
    struct cache_small_read *read;
};

struct run {
    const struct wanted *first, *end;
    struct data_file *file;
    struct buffer *buffer;
};

static int compare_places(const void *left, const void *right)
{
    const struct member *a = &((const struct wanted *)left)->member;
    const struct member *b = &((const struct wanted *)right)->member;

    if (a->pack != b->pack)
        return a->pack > b->pack ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Reduces `wanted` to those that the index has, in stored order. Returns their number. */
static size_t look_up(struct cache *cache, struct wanted *wanted, size_t count)
{
    struct index *index = count ? reader_begin(cache) : NULL;
    size_t found = 0;

    if (!index)
        return 0;
    for (size_t i = 0; i < count; i++) {
        struct wanted one = {.read = wanted[i].read};

        if (member_find(index, one.read->content, &one.member) &&
            (uint64_t)one.member.size == one.read->size)
            wanted[found++] = one;
    }
    if (!reader_end(cache))
        return 0;
    qsort(wanted, found, sizeof(*wanted), compare_places);
    return found;
}

static int64_t end_of(const struct wanted *wanted)
{
    return wanted->member.position + wanted->member.size;
}

static const struct wanted *end_of_run(const struct wanted *first, const struct wanted *end)
{
    const struct wanted *next = first + 1;

    while (next < end && next->member.pack == first->member.pack &&
           next->member.position - end_of(next - 1) <= GAP_MAX &&
           end_of(next) >= end_of(next - 1) &&
           end_of(next) - first->member.position <= RUN_BYTES_MAX)
        next++;
    return next;
}

static bool prepare(struct cache *cache, struct run *run, struct disk_request *request)
{
    const struct member *first = &run->first->member;
    int error = files_get(&cache->files, first->pack, false, &run->file);

    if (error < 0) {
        if (error != -ENOENT)
            report_disk_error(cache, "read", error);
        return false;
    }
    run->buffer = buffer_new(end_of(run->end - 1) - first->position);
    if (!run->buffer) {
        files_put(run->file);
        return false;
    }
    *request = (struct disk_request){run->file->fd, run->buffer->bytes, run->buffer->length,
                                     first->position, 0};
    return true;
}

/* Whether slices are better than copies: a slice keeps the whole run in memory, gaps included. */
static bool is_dense(const struct run *run)
{
    uint64_t wanted = 0;

    for (const struct wanted *one = run->first; one < run->end; one++)
        wanted += one->member.size;
    return wanted >= run->buffer->length / 2;
}

static void deliver(struct cache *cache, const struct run *run, ssize_t result)
{
    int64_t start = run->first->member.position;
    bool dense = is_dense(run);

    if (result < 0)
        report_disk_error(cache, "read", (int)result);
    for (const struct wanted *one = run->first; one < run->end; one++) {
        const uint8_t *bytes = run->buffer->bytes + (one->member.position - start);

        if (end_of(one) - start > result || !member_is_sound(&one->member, bytes))
            continue;
        one->read->data =
            dense ? buffer_slice(run->buffer, one->member.position - start, one->member.size)
                  : buffer_copy(bytes, one->member.size);
        one->read->well_used = one->member.hits >= HITS_MAX;
    }
    buffer_unref(run->buffer);
    files_put(run->file);
}

/* Reads them all, and reduces `wanted` to those that failed. Returns their number. */
static size_t read_all(struct cache *cache, struct wanted *wanted, size_t count)
{
    const struct wanted *end = wanted + count;
    size_t failed = 0;

    for (const struct wanted *next = wanted; next < end;) {
        struct disk_request requests[RUNS_MAX];
        struct run runs[RUNS_MAX];
        size_t ready = 0;

        while (next < end && ready < RUNS_MAX) {
            runs[ready] = (struct run){.first = next, .end = end_of_run(next, end)};
            next = runs[ready].end;
            ready += prepare(cache, &runs[ready], &requests[ready]);
        }
        disk_read_batch(DISK_CACHE, requests, ready);
        for (size_t i = 0; i < ready; i++)
            deliver(cache, &runs[i], requests[i].result);
    }
    for (size_t i = 0; i < count; i++) {
        if (!wanted[i].read->data)
            wanted[failed++] = wanted[i];
    }
    return failed;
}

void cache_read_small(struct cache *cache, struct cache_small_read *reads, size_t count)
{
    MAY_BLOCK();
    g_autofree struct wanted *wanted = g_new(struct wanted, count);

    for (size_t i = 0; i < count; i++) {
        reads[i].data = NULL;
        reads[i].well_used = false;
        wanted[i].read = &reads[i];
    }
    /* Eviction may copy a content to another pack between the lookup and the read. */
    for (int attempt = 0; attempt < 3; attempt++)
        count = read_all(cache, wanted, look_up(cache, wanted, count));
    for (size_t i = 0; i < count; i++)
        queue_add(&cache->queue, &(struct job){.kind = JOB_CHECK_READ,
                                               .number = wanted[i].read->content,
                                               .length = wanted[i].read->size});
}
