#include "trim.h"

#include "evict.h"
#include "listing.h"
#include "space.h"

#define METADATA_MIN (UINT64_C(256) << 10)
#define VACUUM_MIN (UINT64_C(64) << 10)

/* Evicts directories, oldest first, until the index is down to `goal`. True if it evicted any. */
static bool evict_listings(struct batch *batch, uint64_t goal, bool spare_reused)
{
    int64_t round = batch->meta.next_turn;
    bool evicted = false;
    uint64_t directory;

    while (space_metadata_bytes(batch) > goal && (directory = listing_oldest(batch, round))) {
        evicted |= listing_evict(batch, directory, spare_reused);
        batch_pace(batch);
        space_measure_index(batch);
    }
    return evicted;
}

static void limit_metadata(struct batch *batch)
{
    uint64_t share = MIN(batch->cache->limit / 4, MAX(batch->disk_ceiling, METADATA_MIN));
    uint64_t goal = share - share / 16;

    if (space_metadata_bytes(batch) <= MAX(share, batch->metadata_floor))
        return;
    /* A round can turn directories into leaves for the next. */
    while (evict_listings(batch, goal, true) || evict_listings(batch, goal, false))
        continue;
    batch->metadata_floor =
        space_metadata_bytes(batch) > goal ? space_metadata_bytes(batch) + share / 16 : 0;
}

static void enforce(struct batch *batch)
{
    space_measure_index(batch);
    limit_metadata(batch);
    evict_make_room(batch, 0);
}

void trim_if_grown(struct batch *batch)
{
    uint64_t steps = batch_steps(batch) - batch->measured_at;

    if (steps * PAGE_BYTES * 32 >= batch->cache->vfs.log_cap)
        enforce(batch);
}

static void vacuum(struct batch *batch)
{
    if (batch->index_free_bytes <=
        MAX(MIN(batch->cache->limit, batch->disk_ceiling) / 32, VACUUM_MIN))
        return;
    for (uint64_t i = 0; i < batch->index_free_bytes / PAGE_BYTES && batch_ok(batch); i++) {
        index_run(batch->index, SQL("PRAGMA incremental_vacuum(1)"));
        batch->other_steps += 2;
        batch_pace(batch);
    }
    batch_checkpoint(batch);
}

void trim_fully(struct batch *batch)
{
    space_measure_index(batch);
    limit_metadata(batch);
    vacuum(batch);
    enforce(batch);
}
