/*
 * The writer thread's open transaction. No other thread may use anything here.
 *
 * Data is written only after its rows are committed, so it waits in `writes` until then. A job may
 * span several commits and is retried after a failure, so it must be safe to run again from its
 * start.
 */
#pragma once

#include "private.h"

/* The two queues of S3-FIFO, and one for what cannot be evicted. The numbers are stored. */
enum fifo {
    FIFO_PROBATION,
    FIFO_MAIN,
    FIFO_PINNED,
    FIFOS,
};

/* The one row of the table "meta". */
struct meta {
    int64_t next_number;
    int64_t next_turn; /* a logical clock for units, listings and pack numbers */
    int64_t chunk_blocks;
    int64_t pack_bytes; /* no pack is larger */
    int64_t grain;      /* the filesystem's block size */
    int64_t fifo_bytes[FIFOS];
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
    uint64_t file_size; /* the file is first extended to this size */
    uint64_t position;
    const uint8_t *bytes;
    size_t length;
    uint64_t content;
    ticket_t ticket;
};

struct batch {
    struct cache *cache;
    struct index *index;
    struct meta meta;
    GQueue applied; /* jobs that the next commit finishes */
    GArray *writes; /* of struct pending_write */
    bool cautious;  /* commit after every step, because the log overflowed */

    /* Values of batch_steps(). */
    int64_t committed_at;
    int64_t flushed_at;
    int64_t measured_at;
    int64_t other_steps;

    struct open_pack packs[FIFOS];
    uint64_t last_parent; /* its listing has been marked as used in this transaction */
    uint64_t verifying;   /* a content that is being verified; a change makes it 0 */

    /* As last measured. */
    uint64_t index_bytes;
    uint64_t index_free_bytes;
    uint64_t folder_bytes;
    uint64_t disk_ceiling;   /* what index and data may take, going by min_free */
    uint64_t metadata_floor; /* evicting entries is of no use below this size */
};

/* Drops uncommitted work and begins a transaction. Call it after opening or a failure. */
void batch_restart(struct batch *batch);

/* Commits, writes the pending data, finishes the applied jobs and starts the next transaction. */
void batch_commit(struct batch *batch);

/* Like batch_commit(), and also empties the log and syncs the index. */
void batch_checkpoint(struct batch *batch);

/* Commits if the log is filling up. Call it between any two steps of a few rows each. */
void batch_pace(struct batch *batch);

/* A counter that rises with each row or page that changes. */
int64_t batch_steps(const struct batch *batch);

void batch_write(struct batch *batch, const struct pending_write *write);

/* Commits if data is pending for this file. Call it before reading or deleting any of the file. */
void batch_flush_file(struct batch *batch, int64_t file);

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
    const int64_t *bytes = batch->meta.fifo_bytes;

    return bytes[FIFO_PROBATION] + bytes[FIFO_MAIN] + bytes[FIFO_PINNED];
}

/* Gives false for a new index, which has no such row yet. */
bool meta_load(struct index *index, struct meta *meta);
