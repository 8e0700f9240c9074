/*
 * The store thread's transaction. All of this is for that thread alone.
 *
 * Data is deleted before its rows, and written after its rows are committed. Whatever a crash or a
 * failure interrupts, every byte on disk is thus counted, and a row without data fails its
 * checksum. A job may span several commits, so it must be safe to run again from its start.
 */
#pragma once

#include "private.h"

/* The queues of S3-FIFO, and one for what cannot be evicted. The numbers are stored. */
enum line {
    LINE_PROBATION,
    LINE_MAIN,
    LINE_PINNED,
    LINES,
};

/* The one row of the table "meta". */
struct meta {
    int64_t next_number;
    int64_t next_turn; /* orders units, uses of listings, and packs */
    int64_t chunk_blocks;
    int64_t pack_bytes; /* no pack is larger */
    int64_t grain;      /* what the filesystem allocates at a time */
    int64_t line_bytes[LINES];
    int64_t live_bytes;
    int64_t dead_bytes;  /* in packs */
    int64_t ghost_clock; /* counts the bytes evicted on probation */
    int64_t clean;       /* whether the files are known to match the index */
};

struct open_pack {
    int64_t file; /* 0 for none */
    unsigned members;
};

/* Data on its way to the disk. `bytes` must last until the next commit. */
struct pending_write {
    int64_t file;
    uint64_t file_size; /* the least that the file is to have */
    uint64_t position;
    const uint8_t *bytes;
    size_t length;
    uint64_t content;
    ticket_t ticket;
};

struct batch {
    struct store *store;
    struct index *index;
    struct meta meta;
    GQueue applied; /* jobs that the next commit finishes */
    GArray *writes; /* of struct pending_write */
    bool cautious;  /* commits after every step */

    /* Values of batch_steps(). */
    int64_t committed_at;
    int64_t flushed_at;
    int64_t measured_at;
    int64_t other_steps;

    struct open_pack packs[LINES];
    uint64_t last_parent; /* its listing has been marked as used in this transaction */
    uint64_t sealing;     /* a content that is being verified; a change makes it 0 */

    /* As last measured. */
    uint64_t index_bytes;
    uint64_t index_free_bytes;
    uint64_t folder_bytes;
    uint64_t disk_ceiling;   /* what index and data may take, going by min_free */
    uint64_t metadata_floor; /* evicting entries is of no use below this size */
};

/* Starts afresh from what is committed: after opening the index, and after a failure. */
void batch_restart(struct batch *batch);

/* Commits, writes the pending data, finishes the applied jobs and starts the next transaction. */
void batch_commit(struct batch *batch);

/* The same, and leaves the log empty and the index synced. */
void batch_checkpoint(struct batch *batch);

/* Commits if the log is filling up. Call it between any two steps of a few rows each. */
void batch_pace(struct batch *batch);

/* Rises with each row or page that changes. */
int64_t batch_steps(const struct batch *batch);

void batch_write(struct batch *batch, const struct pending_write *write);

/* Commits if data is pending for this file. Call it before reading or deleting any of the file. */
void batch_settle(struct batch *batch, int64_t file);

static inline bool batch_ok(const struct batch *batch)
{
    return !batch->index->error;
}

static inline int64_t batch_turn(struct batch *batch)
{
    return batch->meta.next_turn++;
}

static inline uint64_t batch_data_bytes(const struct batch *batch)
{
    const int64_t *bytes = batch->meta.line_bytes;

    return bytes[LINE_PROBATION] + bytes[LINE_MAIN] + bytes[LINE_PINNED];
}

/* Gives false for a new index, which has no such row yet. */
bool meta_load(struct index *index, struct meta *meta);
