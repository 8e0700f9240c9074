#include "ghost.h"

/* Keeps the ghosts of tiny files within about one percent of the cache. */
#define LEAST_WEIGHT 4096

static void forget(struct batch *batch, int64_t content, int64_t chunk)
{
    index_run(batch->index,
              SQL("DELETE FROM ghosts WHERE content = ? AND number = ?", content, chunk));
}

void ghost_add(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks, int64_t bytes)
{
    int64_t oldest[2];

    batch->meta.ghost_clock += MAX(bytes, LEAST_WEIGHT);
    index_run(batch->index, SQL("REPLACE INTO ghosts VALUES(?, ?, ?, ?)", content, chunk, blocks,
                                batch->meta.ghost_clock));
    while (index_row(batch->index,
                     SQL("SELECT content, number FROM ghosts WHERE clock < ?",
                         batch->meta.ghost_clock - (int64_t)batch->cache->limit),
                     oldest)) {
        forget(batch, oldest[0], oldest[1]);
        batch_pace(batch);
    }
}

enum fifo ghost_choose_fifo(struct batch *batch, int64_t content, int64_t chunk, uint64_t blocks)
{
    uint64_t evicted =
        index_value(batch->index, SQL("SELECT blocks FROM ghosts WHERE content = ? AND number = ?",
                                      content, chunk));

    /* The rest of a chunk that was evicted while it was being filled has not been used twice. */
    if (!(evicted & blocks))
        return FIFO_PROBATION;
    forget(batch, content, chunk);
    return FIFO_MAIN;
}
