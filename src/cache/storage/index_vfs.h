/*
 * A SQLite VFS that wraps the system's own. It adds three things:
 * - a checksum at the end of every page, because SQLite does not detect a flipped bit in a row;
 * - a cap on the size of the log, so that no transaction can exceed the cache's limit;
 * - the disk faults that tests inject.
 * The log's own index is kept in memory. If it were a mapped file, truncating it would crash the
 * daemon.
 */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PAGE_BYTES 4096
#define PAGE_SUM_BYTES 8

struct index_vfs {
    sqlite3_vfs methods;
    sqlite3_vfs *system;
    char name[32];
    uint64_t log_cap;           /* for the thread that writes */
    _Atomic uint64_t log_bytes; /* the sizes of the two files */
    _Atomic uint64_t index_bytes;
    atomic_bool hit_cap;
};

void index_vfs_register(struct index_vfs *vfs);
void index_vfs_unregister(struct index_vfs *vfs);
