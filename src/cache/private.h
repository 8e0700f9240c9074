/*
 * The cache: directory entries and file data that can be fetched again. docs/cache-format.md
 * describes what is stored. This header has the state that the writer thread shares with callers.
 *
 * A "content" is one version of one file. A small content is a member of a pack file; a large one
 * has its own file, divided into chunks. An "eviction unit" is one pack or one chunk.
 *
 * Invariants:
 * 1. Only the writer thread changes the index and the data files, once cache_open() has returned.
 *    Other threads queue jobs, and read through a second connection to the index.
 * 2. Jobs finish in the order of their tickets, and queue.done <= queue.last.
 * 3. Rows are committed before their data is written, and data is deleted before its rows. After a
 *    crash the index therefore counts every byte on disk.
 * 4. Data is checked against its checksum before a caller gets it. Missing or torn data is a miss.
 * 5. The totals in struct meta are the sums over all eviction units. Only eviction_unit.c changes
 *    them.
 * 6. A file that is held for passthrough may be removed, but is never changed.
 * 7. A row in the table "seals" means that the whole file was verified and synced. Any change to
 *    the content deletes that row.
 * 8. A listing is marked as partial before eviction removes any of its entries.
 *
 * Lock order: reader_lock, then any one of the locks in the queue, the files and the folder.
 */
#pragma once

#include "cifscache/cache.h"
#include "cifscache/check.h"
#include "queue.h"
#include "storage/files.h"
#include "storage/folder.h"
#include "storage/index.h"

struct cache {
    uint64_t limit;
    uint64_t min_free_bytes;
    double min_free_percent;
    bool keeps_data;
    bool passthrough;

    struct folder folder;
    struct files files;
    struct queue queue;
    struct index_vfs vfs;
    struct writer *writer;

    pthread_mutex_t reader_lock;
    struct index *reader; /* NULL while the cache is off */

    _Atomic uint64_t chunk_blocks; /* changes only while there is no reader */
    _Atomic uint64_t next_number;
    _Atomic uint64_t generation;

    /* For cache_status(). */
    atomic_bool writes_fail;
    _Atomic uint64_t pinnable;
    _Atomic uint64_t data_bytes;
    _Atomic uint64_t live_bytes;
    _Atomic uint64_t evicted_bytes;
    _Atomic uint64_t damaged_blocks;
    _Atomic uint64_t disk_errors;
};

/* Locks the reading connection and starts a transaction. Returns NULL if the cache is off. */
struct index *reader_begin(struct cache *cache);

/* Ends the transaction and unlocks. Returns false if what was read must not be used. */
bool reader_end(struct cache *cache);

/* Waits until the present reading connection is free, and closes it. */
void reader_replace(struct cache *cache, struct index *reader);

void report_disk_error(struct cache *cache, const char *action, int error);

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

/* The end of a range, clamped to fit a column of the index. `length` may be UINT64_MAX. */
static inline uint64_t range_end(uint64_t offset, uint64_t length)
{
    return MIN(offset, INT64_MAX / 2) + MIN(length, INT64_MAX / 4);
}
