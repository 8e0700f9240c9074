/*
 * What the store's thread and its callers share.
 *
 * Lock order: reader_lock, then any one of the locks in the queue, the files and the folder.
 */
#pragma once

#include "cifscache/store.h"
#include "queue.h"
#include "storage/files.h"
#include "storage/folder.h"
#include "storage/index.h"

struct store {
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
    struct index *reader; /* NULL while the store keeps nothing */

    _Atomic uint64_t chunk_blocks; /* changes only while there is no reader */
    _Atomic uint64_t next_number;
    _Atomic uint64_t generation;

    /* For store_status(). */
    atomic_bool writes_fail;
    _Atomic uint64_t pinnable;
    _Atomic uint64_t data_bytes;
    _Atomic uint64_t live_bytes;
    _Atomic uint64_t evicted_bytes;
    _Atomic uint64_t damaged_blocks;
    _Atomic uint64_t disk_errors;
};

/* The reading connection, locked and in a transaction; or NULL. */
struct index *reader_begin(struct store *store);

/* Whether what was read can be trusted. */
bool reader_end(struct store *store);

/* Waits until the present reading connection is free, and closes it. */
void reader_replace(struct store *store, struct index *reader);

void report_disk_error(struct store *store, const char *action, int error);

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

/* The end of a range whose length may be UINT64_MAX, within what the index can hold. */
static inline uint64_t range_end(uint64_t offset, uint64_t length)
{
    return MIN(offset, INT64_MAX / 2) + MIN(length, INT64_MAX / 4);
}
