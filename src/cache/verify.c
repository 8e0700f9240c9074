#include "verify.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "chunk.h"
#include "cifscache/disk.h"

#define WAITING_MAX 1024

#define COUNT_LIVE "SELECT sum(live) FROM units WHERE file = ?"

struct candidate {
    uint64_t content;
    uint64_t size;
};

static int64_t mtime_of(const struct stat *status)
{
    return ticks_from_timespec(status->st_mtim);
}

/* Whether a chunk has exactly the blocks that `size` calls for, and all are sound. */
static bool is_whole(struct cache *cache, int fd, const struct eviction_unit *unit, uint64_t size)
{
    uint64_t offset = unit->number * cache->chunk_blocks * BLOCK_BYTES;

    for (uint64_t i = 0; i < cache->chunk_blocks; i++, offset += BLOCK_BYTES) {
        if (unit->blocks[i].length != MIN(BLOCK_BYTES, size - MIN(offset, size)))
            return false;
    }
    return !chunk_verify(cache, fd, unit, chunk_cached(unit));
}

/* Cuts off the unused end that a file keeps when its content shrinks, and syncs the file. */
static bool trim_and_sync(int fd, uint64_t size)
{
    struct stat status;

    return fstat(fd, &status) == 0 &&
           ((uint64_t)status.st_size == size || disk_truncate(DISK_CACHE, fd, size) == 0) &&
           disk_sync(DISK_CACHE, fd) == 0;
}

static void record(struct batch *batch, uint64_t content, uint64_t size)
{
    struct data_file *file;
    struct stat status;

    if (index_value(batch->index, SQL(COUNT_LIVE, content)) != (int64_t)size ||
        files_get(&batch->cache->files, (int64_t)content, false, &file) < 0)
        return;
    if (trim_and_sync(file->fd, size) && fstat(file->fd, &status) == 0)
        index_run(batch->index, SQL("REPLACE INTO seals VALUES(?, ?, ?, ?)", content, size,
                                    status.st_ino, mtime_of(&status)));
    files_put(file);
}

void verify_mark_held(struct batch *batch, const struct job *mark)
{
    g_autofree char *path = files_path(&batch->cache->files, (int64_t)mark->number);
    struct stat status;

    /* A change since it was verified would have replaced the file. */
    batch_flush_file(batch, (int64_t)mark->number);
    if (files_is_held(&batch->cache->files, (int64_t)mark->number) && lstat(path, &status) == 0 &&
        status.st_ino == mark->file_inode)
        record(batch, mark->number, mark->size);
}

void verifier_init(struct verifier *verifier)
{
    *verifier = (struct verifier){.waiting = g_array_new(false, false, sizeof(struct candidate))};
}

void verifier_clear(struct verifier *verifier)
{
    g_array_unref(verifier->waiting);
}

void verifier_add(struct verifier *verifier, const struct job *put)
{
    struct candidate candidate = {put->number, put->size};

    if (put->size <= SMALL_FILE_MAX)
        return;
    for (unsigned i = verifier->waiting->len; i-- > 0;) {
        if (g_array_index(verifier->waiting, struct candidate, i).content == put->number) {
            g_array_index(verifier->waiting, struct candidate, i) = candidate;
            return;
        }
    }
    if (verifier->waiting->len < WAITING_MAX)
        g_array_append_val(verifier->waiting, candidate);
}

bool verifier_has_work(const struct verifier *verifier, const struct batch *batch)
{
    return batch->verifying || verifier->waiting->len;
}

static void start_next(struct verifier *verifier, struct batch *batch)
{
    struct candidate next = g_array_index(verifier->waiting, struct candidate, 0);

    g_array_remove_index(verifier->waiting, 0);
    if (index_value(batch->index, SQL(COUNT_LIVE, next.content)) == (int64_t)next.size) {
        batch->verifying = next.content;
        verifier->size = next.size;
        verifier->verified = 0;
    }
}

void verifier_step(struct verifier *verifier, struct batch *batch)
{
    INVARIANT(batch->writes->len == 0);
    uint64_t chunk_bytes = batch->meta.chunk_blocks * BLOCK_BYTES;
    int64_t content = (int64_t)batch->verifying;
    struct data_file *file = NULL;
    struct eviction_unit unit;

    if (!content) {
        start_next(verifier, batch);
    } else if (verifier->verified >= verifier->size) {
        record(batch, content, verifier->size);
        batch->verifying = 0;
    } else if (eviction_unit_find(batch->index, content,
                                  (int64_t)(verifier->verified / chunk_bytes), &unit) &&
               files_get(&batch->cache->files, content, false, &file) == 0 &&
               is_whole(batch->cache, file->fd, &unit, verifier->size)) {
        verifier->verified += chunk_bytes;
    } else {
        batch->verifying = 0;
    }
    files_put(file);
}

static int64_t read_value(struct cache *cache, const struct query *query)
{
    struct index *index = reader_begin(cache);
    int64_t value = index ? index_value(index, query) : 0;

    return index && reader_end(cache) ? value : 0;
}

static bool is_verified(struct cache *cache, uint64_t content, uint64_t size, int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (uint64_t)status.st_size == size &&
           read_value(cache, SQL("SELECT 1 FROM seals WHERE content = ? AND size = ? AND inode = ?"
                                 " AND mtime = ?",
                                 content, size, status.st_ino, mtime_of(&status)));
}

static bool verify(struct cache *cache, uint64_t content, uint64_t size, int fd)
{
    uint64_t chunk_bytes = cache->chunk_blocks * BLOCK_BYTES;

    for (uint64_t offset = 0; offset < size; offset += chunk_bytes) {
        struct index *index = reader_begin(cache);
        struct eviction_unit unit;

        if (!index)
            return false;
        bool found =
            eviction_unit_find(index, (int64_t)content, (int64_t)(offset / chunk_bytes), &unit);
        if (!reader_end(cache) || !found)
            return false;
        if (!is_whole(cache, fd, &unit, size)) {
            queue_add(&cache->queue, &(struct job){.kind = JOB_CHECK_READ,
                                                   .number = content,
                                                   .offset = offset,
                                                   .length = chunk_bytes});
            return false;
        }
    }
    return true;
}

static bool run_job(struct cache *cache, const struct job *job)
{
    return queue_wait(&cache->queue, queue_add(&cache->queue, job)) == 0;
}

static bool ensure_verified(struct cache *cache, uint64_t content, uint64_t size, int fd)
{
    struct job mark = {.kind = JOB_MARK_VERIFIED, .number = content, .size = size};
    struct stat status;

    /* A change that began before the hold must end first. */
    if (!run_job(cache, &(struct job){.kind = JOB_NOTHING}))
        return false;
    if (is_verified(cache, content, size, fd))
        return true;
    /* Syncing on this thread keeps the writer thread from waiting for it. */
    if (fstat(fd, &status) < 0 || !verify(cache, content, size, fd) ||
        disk_sync(DISK_CACHE, fd) < 0)
        return false;
    mark.file_inode = status.st_ino;
    return run_job(cache, &mark) && is_verified(cache, content, size, fd);
}

int cache_open_whole(struct cache *cache, uint64_t content, uint64_t size)
{
    MAY_BLOCK();
    if (size <= SMALL_FILE_MAX || read_value(cache, SQL(COUNT_LIVE, content)) != (int64_t)size)
        return -ENODATA;

    g_autofree char *path = files_path(&cache->files, (int64_t)content);
    int fd = disk_open(DISK_CACHE, path, O_RDONLY | O_NOATIME | O_NONBLOCK);
    if (fd < 0)
        return fd;
    if (!files_hold(&cache->files, (int64_t)content, fd) &&
        ensure_verified(cache, content, size, fd))
        return fd;
    cache_close_whole(cache, content, fd);
    return -ENODATA;
}

void cache_close_whole(struct cache *cache, uint64_t content, int fd)
{
    MAY_BLOCK();
    files_release(&cache->files, fd);
    close(fd);
    queue_add(&cache->queue, &(struct job){.kind = JOB_RELEASE, .number = content});
}
