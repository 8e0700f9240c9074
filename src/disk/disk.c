/*
 * Disk I/O for the cache and the journal.
 *
 * Invariants:
 * 1. Each call passes disk_faults_enter() first, so tests can fail any of them.
 * 2. An io_uring belongs to one thread for one batch, and is empty between batches.
 * 3. Only plain system calls report errors. A read that a ring fails or leaves short is completed
 *    with pread.
 */
#include "cifscache/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <liburing.h>
#include <pthread.h>
#include <unistd.h>

#include "cifscache/check.h"
#include "cifscache/log.h"
#include "faults.h"

#define RINGS 4
#define RING_ENTRIES 64
#define RING_TRANSFER_MAX (1U << 30)

static struct ring {
    pthread_mutex_t owner;
    bool usable;
    struct io_uring queue;
} rings[RINGS];

static pthread_once_t engine_chosen = PTHREAD_ONCE_INIT;

static bool has_rings;

static void choose_engine(void)
{
    bool wanted = g_strcmp0(g_getenv("CIFSCACHE_IO_ENGINE"), "pread") != 0;
    for (size_t i = 0; wanted && i < RINGS; i++) {
        int error = io_uring_queue_init(RING_ENTRIES, &rings[i].queue, 0);
        if (error < 0) {
            log_debug("no io_uring: %s", g_strerror(-error));
            return;
        }
        pthread_mutex_init(&rings[i].owner, NULL);
        rings[i].usable = true;
        has_rings = true;
    }
}

const char *disk_engine(void)
{
    pthread_once(&engine_chosen, choose_engine);
    return has_rings ? "io_uring" : "pread";
}

/* NULL if all are busy: plain calls are better than a wait behind someone else's batch. */
static struct ring *take_ring(void)
{
    pthread_once(&engine_chosen, choose_engine);
    for (size_t i = 0; has_rings && i < RINGS; i++) {
        if (pthread_mutex_trylock(&rings[i].owner) != 0)
            continue;
        if (rings[i].usable)
            return &rings[i];
        pthread_mutex_unlock(&rings[i].owner);
    }
    return NULL;
}

static ssize_t read_rest(int fd, uint8_t *bytes, size_t length, uint64_t offset, size_t done)
{
    while (done < length) {
        ssize_t moved = pread(fd, bytes + done, length - done, (off_t)(offset + done));
        if (moved == 0)
            break;
        if (moved < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(moved, 0);
    }
    return (ssize_t)done;
}

static int write_rest(int fd, const uint8_t *bytes, size_t length, uint64_t offset, size_t done)
{
    while (done < length) {
        ssize_t moved = pwrite(fd, bytes + done, length - done, (off_t)(offset + done));
        if (moved == 0)
            return -ENOSPC;
        if (moved < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(moved, 0);
    }
    return 0;
}

static int write_parts(int fd, const struct iovec *parts, size_t count, uint64_t offset)
{
    ssize_t moved = pwritev(fd, parts, (int)count, (off_t)offset);
    size_t ahead = (size_t)MAX(moved, 0);
    for (size_t i = 0; i < count; i++) {
        size_t done = MIN(ahead, parts[i].iov_len);
        int error = write_rest(fd, parts[i].iov_base, parts[i].iov_len, offset, done);
        if (error < 0)
            return error;
        ahead -= done;
        offset += parts[i].iov_len;
    }
    return 0;
}

static int sync_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = fsync(fd) < 0 ? -errno : 0;
    close(fd);
    return error;
}

static int system_call(const struct disk_call *call, int open_flags)
{
    switch (call->action) {
    case DISK_OPEN:
    case DISK_CREATE:
        return open(call->path, open_flags | O_CLOEXEC | O_NOFOLLOW, 0600);
    case DISK_UNLINK:
        return unlink(call->path);
    case DISK_TRUNCATE:
        return ftruncate(call->fd, (off_t)call->offset);
    case DISK_PUNCH:
        return fallocate(call->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)call->offset,
                         (off_t)call->length);
    default:
        return fdatasync(call->fd);
    }
}

/* Carries out any call but a read. */
static int perform(struct disk_call call, int open_flags)
{
    int result = disk_faults_enter(&call);
    if (result < 0)
        return result;
    if (call.action == DISK_WRITE) {
        result = write_parts(call.fd, call.parts, call.count, call.offset);
    } else if (call.action == DISK_SYNC_DIRECTORY) {
        result = sync_directory(call.path);
    } else {
        result = (int)TEMP_FAILURE_RETRY(system_call(&call, open_flags));
        if (result < 0)
            result = -errno;
    }
    disk_faults_leave(&call, result >= 0);
    return result;
}

int disk_open(enum disk_area area, const char *path, int flags)
{
    MAY_BLOCK();
    enum disk_action action = flags & O_CREAT ? DISK_CREATE : DISK_OPEN;
    return perform((struct disk_call){.area = area, .action = action, .path = path}, flags);
}

int disk_unlink(enum disk_area area, const char *path)
{
    MAY_BLOCK();
    return perform((struct disk_call){.area = area, .action = DISK_UNLINK, .path = path}, 0);
}

ssize_t disk_read(enum disk_area area, int fd, void *bytes, size_t length, uint64_t offset)
{
    MAY_BLOCK();
    struct disk_call call = {.area = area, .action = DISK_READ};
    ssize_t result = disk_faults_enter(&call);
    if (result < 0)
        return result;
    result = read_rest(fd, bytes, length, offset, 0);
    disk_faults_leave(&call, result >= 0);
    return result;
}

int disk_writev(enum disk_area area, int fd, const struct iovec *parts, size_t count,
                uint64_t offset)
{
    MAY_BLOCK();
    struct disk_call call = {.area = area, .action = DISK_WRITE, .fd = fd, .offset = offset};
    call.parts = parts;
    call.count = count;
    for (size_t i = 0; i < count; i++)
        call.length += parts[i].iov_len;
    return perform(call, 0);
}

int disk_write(enum disk_area area, int fd, const void *bytes, size_t length, uint64_t offset)
{
    MAY_BLOCK();
    return disk_writev(area, fd, &(struct iovec){(void *)bytes, length}, 1, offset);
}

int disk_truncate(enum disk_area area, int fd, uint64_t size)
{
    MAY_BLOCK();
    struct disk_call call = {.area = area, .action = DISK_TRUNCATE, .fd = fd, .offset = size};
    return perform(call, 0);
}

int disk_punch(enum disk_area area, int fd, uint64_t offset, uint64_t length)
{
    MAY_BLOCK();
    struct disk_call call = {.area = area, .action = DISK_PUNCH, .fd = fd, .offset = offset};
    call.length = length;
    return perform(call, 0);
}

int disk_sync(enum disk_area area, int fd)
{
    MAY_BLOCK();
    return perform((struct disk_call){.area = area, .action = DISK_SYNC, .fd = fd}, 0);
}

int disk_sync_directory(enum disk_area area, const char *path)
{
    MAY_BLOCK();
    struct disk_call call = {.area = area, .action = DISK_SYNC_DIRECTORY, .path = path};
    return perform(call, 0);
}

int disk_injected_error(enum disk_area area, enum disk_action action)
{
    return disk_faults_check(area, action);
}

/* Leaves in each `result` the number of bytes that the ring moved. Skips those that have failed. */
static void read_on_ring(struct ring *ring, struct disk_request *requests, size_t count)
{
    INVARIANT(!io_uring_sq_ready(&ring->queue) && !io_uring_cq_ready(&ring->queue));
    int queued = 0;
    for (struct disk_request *request = requests; request < requests + count; request++) {
        if (request->result < 0)
            continue;
        struct io_uring_sqe *entry = io_uring_get_sqe(&ring->queue);
        io_uring_prep_read(entry, request->fd, request->bytes,
                           (unsigned)MIN(request->length, RING_TRANSFER_MAX), request->offset);
        io_uring_sqe_set_data(entry, request);
        queued++;
    }
    int in_flight = io_uring_submit_and_wait(&ring->queue, (unsigned)queued);
    /* Entries left in the queue would point at freed memory when the next batch submits them. */
    ring->usable = in_flight == queued;
    while (in_flight > 0) {
        struct io_uring_cqe *completion = NULL;
        if (io_uring_wait_cqe(&ring->queue, &completion) < 0)
            continue;
        struct disk_request *request = io_uring_cqe_get_data(completion);
        request->result = MAX(completion->res, 0);
        io_uring_cqe_seen(&ring->queue, completion);
        in_flight--;
    }
}

void disk_read_batch(enum disk_area area, struct disk_request *requests, size_t count)
{
    MAY_BLOCK();
    for (struct disk_request *request = requests; request < requests + count; request++) {
        struct disk_call call = {.area = area, .action = DISK_READ};
        request->result = disk_faults_enter(&call);
        if (request->result == 0)
            disk_faults_leave(&call, true);
    }

    struct ring *ring = count > 1 ? take_ring() : NULL;
    if (ring) {
        for (size_t first = 0; first < count && ring->usable; first += RING_ENTRIES)
            read_on_ring(ring, requests + first, MIN(count - first, RING_ENTRIES));
        pthread_mutex_unlock(&ring->owner);
    }

    for (struct disk_request *r = requests; r < requests + count; r++) {
        if (r->result >= 0)
            r->result = read_rest(r->fd, r->bytes, r->length, r->offset, (size_t)r->result);
    }
}
