/*
 * All disk I/O of the cache and the journal, in one place so that tests can make it fail.
 *
 * Batches of reads go through io_uring, or through pread where io_uring is forbidden or
 * CIFSCACHE_IO_ENGINE is "pread". A single transfer is always a plain system call, which is faster.
 * Every call blocks, may come from any thread, completes short transfers, and gives a negative
 * errno on failure. A write that fails may have written any part of its bytes.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum disk_area {
    DISK_CACHE,
    DISK_JOURNAL,
};

/* "io_uring" or "pread". */
const char *disk_engine(void);

/* A descriptor, closed with close(). O_CLOEXEC and O_NOFOLLOW are implied; new files get 0600. */
int disk_open(enum disk_area area, const char *path, int flags);
int disk_unlink(enum disk_area area, const char *path);

/* The number of bytes read, which is below `length` only at the end of the file. */
ssize_t disk_read(enum disk_area area, int fd, void *bytes, size_t length, uint64_t offset);

/* These give 0 once everything is written. */
int disk_write(enum disk_area area, int fd, const void *bytes, size_t length, uint64_t offset);
int disk_writev(enum disk_area area, int fd, const struct iovec *parts, size_t count,
                uint64_t offset);

struct disk_request {
    int fd;
    void *bytes;
    size_t length;
    uint64_t offset;
    ssize_t result; /* out: as from disk_read() */
};

/* Any number of requests, carried out in any order. */
void disk_read_batch(enum disk_area area, struct disk_request *requests, size_t count);

int disk_truncate(enum disk_area area, int fd, uint64_t size);

/* Frees a range, which then reads as zeros. -EOPNOTSUPP where the filesystem cannot. */
int disk_punch(enum disk_area area, int fd, uint64_t offset, uint64_t length);

/* Makes a file's data and size durable. */
int disk_sync(enum disk_area area, int fd);

/* Makes the creations and removals in a directory durable. */
int disk_sync_directory(enum disk_area area, const char *path);

enum disk_action {
    DISK_OPEN,
    DISK_CREATE,
    DISK_UNLINK,
    DISK_READ,
    DISK_WRITE,
    DISK_TRUNCATE,
    DISK_PUNCH,
    DISK_SYNC,
    DISK_SYNC_DIRECTORY,
};

/*
 * Lets tests fail I/O that another library does, such as SQLite. Call it before that I/O. Returns
 * the error to report in its place, or 0. Without -Dfaults=true it always returns 0.
 */
int disk_injected_error(enum disk_area area, enum disk_action action);
