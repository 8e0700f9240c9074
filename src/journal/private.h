/*
 * The journal: changes that the server does not have yet. It is one log, cut into segment files,
 * each named for the position of its first byte. A change's id is the position of its record.
 * docs/journal-format.md describes what is stored.
 *
 * Invariants:
 * 1. Records are appended, at multiples of HEADER_BYTES. Only a header is ever changed in place. It
 *    lies within one sector, so a crash leaves the old header or the new one.
 * 2. synced <= end, and synced_writes <= writes.
 * 3. A bad record below `synced` is damage. At or above `synced`, the first bad record or missing
 *    segment is the end of the log.
 * 4. A change keeps its space until it is both finished and released. A segment is removed only
 *    when no such change has a record in it.
 * 5. Nothing of a change is freed until its finished mark is durable. Otherwise it could come back
 *    after a crash with only some of its edits.
 * 6. No range is freed until the gap record or the head that accounts for it is durable.
 * 7. One thread flushes at a time, and no segment is freed during a flush.
 *
 * Lock order: `reclaiming`, the flush lock (`flushing`), `writing`, `lock`. All but `lock` may be
 * held during I/O.
 */
#pragma once

#include <pthread.h>

#include "cifscache/check.h"
#include "cifscache/disk.h"
#include "format.h"

#define DISK_BLOCK UINT64_C(4096)

/* The head file has a copy that never changes at 0, and the current one in a block of its own. */
#define HEAD_NAME "head"
#define HEAD_OFFSET DISK_BLOCK

/* A run of adjacent records that belong to one change, or to none. */
struct extent {
    uint64_t position;
    uint64_t size;
    uint64_t id;    /* 0 for none */
    uint64_t freed; /* bytes given back to the filesystem */
};

struct segment {
    uint64_t start;
    uint64_t size;
    int fd;
    GArray *extents;  /* of struct extent; they cover the segment */
    uint64_t freed;   /* the sum of `freed` over the extents */
    unsigned holders; /* changes that have records here */
    bool has_waste;   /* a change was retired since the last reclaim */
    bool doomed;      /* about to be removed */
    bool dirty;
    bool sync_failed; /* the kernel may have marked pages clean that it never wrote */
};

/* A change that is not both finished and released. */
struct entry {
    uint64_t id;
    struct record_header header; /* written under `writing` and `lock` */
    GPtrArray *segments;         /* those that it holds; its own record is in the first */
    bool released;
};

/* A change or an edit that waits for journal_replay(). */
struct found {
    uint64_t id;
    char *paths; /* NULL for an edit */
    union {
        struct change_record record;
        struct change_edit edit;
    };
};

struct journal {
    char *directory;
    int directory_fd; /* carries the flock */
    int head_fd;
    int unusable; /* the error of every call that writes, or 0 */
    uint64_t identity;
    uint64_t limit;
    GArray *found;      /* of struct found */
    GArray *unreadable; /* of struct extent: data that was damaged when the journal was opened */
    struct tasks *reclaimer;

    pthread_mutex_t reclaiming;

    pthread_mutex_t writing;
    struct segment *active; /* takes the next record; may be NULL */
    bool ragged;            /* a failed write may have left bytes behind the end of `active` */

    pthread_mutex_t lock; /* guards the rest, with all segments and entries */
    pthread_cond_t changed;
    GPtrArray *segments; /* in order */
    GHashTable *entries; /* by id */
    uint64_t end;        /* the position of the next record */
    uint64_t synced;
    uint64_t used;
    uint64_t writes;
    uint64_t synced_writes;
    bool directory_dirty;
    bool flushing; /* the flush lock; see journal_lock_flush() */
    bool reclaim_queued;
    bool closing;
};

/* segment.c. These need `lock`, or a journal that no other thread knows. */
struct segment *segment_add(struct journal *journal, uint64_t start, int fd);
void segment_free(void *segment);
uint64_t segment_footprint(const struct segment *segment);
void segment_touch(struct journal *journal, struct segment *segment);
/* Accounts for `size` more bytes at the segment's end. They belong to `entry`, or to none. */
void segment_extend(struct journal *journal, struct segment *segment, struct entry *entry,
                    uint64_t size);
struct entry *entry_add(struct journal *journal, uint64_t id, const struct record_header *header);
struct entry *entry_find(struct journal *journal, uint64_t id);
void entry_free(void *entry);

/* These do I/O. */
char *segment_path(const char *directory, uint64_t start);
/* The starts of the segments in a directory, in order, as an array of uint64_t. */
int segment_list(const char *directory, GArray **starts);
/* These two give -EBADMSG for a record that is cut short or does not match its checksum. */
int segment_read_header(const struct segment *segment, uint64_t identity, uint64_t position,
                        struct record_header *header);
int segment_read_payload(const struct segment *segment, uint64_t position,
                         const struct record_header *header, void *payload);
/* These two need `writing`. */
int segment_write_header(struct journal *journal, struct segment *segment, uint64_t position,
                         const struct record_header *header);
int segment_write_gap(struct journal *journal, struct segment *segment, const struct extent *gap);

/* sync.c. The flush lock is a flag, so that those who wait for it can share one flush. */
void journal_lock_flush(struct journal *journal);
void journal_unlock_flush(struct journal *journal);
/* Like journal_sync(), and the head that says so is durable too. */
int journal_checkpoint(struct journal *journal);

/* reclaim.c */
/* Needs `lock`. Forgets an entry that is finished and released; its space is freed shortly. */
void journal_retire(struct journal *journal, struct entry *entry);
int journal_reclaim(struct journal *journal);

/* load.c */
/* Reads the journal in journal->directory, or starts one there, and repairs what a crash left. */
int journal_load(struct journal *journal);
/* Whether the journal in a directory has an unfinished change, or may have. Changes nothing. */
uint64_t journal_count_changes(const char *directory, uint64_t most);
