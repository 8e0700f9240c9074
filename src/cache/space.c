#include "space.h"

#include <sys/statvfs.h>

#include "eviction_unit.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

static uint64_t less(uint64_t value, uint64_t by)
{
    return value > by ? value - by : 0;
}

/* The size of which the reserves are a share: the limit, or the disk if that is smaller. */
static uint64_t scale(const struct cache *cache, struct statvfs *disk)
{
    *disk = (struct statvfs){0};
    fstatvfs(cache->folder.fd, disk);
    return disk->f_blocks ? MIN(cache->limit, disk->f_blocks * disk->f_frsize) : cache->limit;
}

uint64_t space_log_cap(const struct cache *cache)
{
    struct statvfs disk;
    uint64_t share = scale(cache, &disk) / 32;

    return CLAMP(share, 256 * KIB, 32 * MIB);
}

void space_plan(const struct cache *cache, struct meta *meta)
{
    uint64_t unit = CHUNK_BLOCKS_MAX * BLOCK_BYTES;
    struct statvfs disk;
    uint64_t share = scale(cache, &disk) / 64;

    while (unit > SMALL_FILE_MAX && unit > share)
        unit /= 2;
    *meta = (struct meta){
        .next_turn = 1,
        .chunk_blocks = (int64_t)(unit / BLOCK_BYTES),
        .pack_bytes = (int64_t)unit,
        .grain = (int64_t)CLAMP(disk.f_frsize, 4 * KIB, BLOCK_BYTES),
        .clean = true,
    };
}

bool space_adopt(const struct cache *cache, struct meta *meta)
{
    struct meta ideal;

    space_plan(cache, &ideal);
    meta->pack_bytes = MAX(meta->pack_bytes, ideal.pack_bytes);
    return meta->grain == ideal.grain && meta->chunk_blocks > 0 &&
           meta->chunk_blocks <= CHUNK_BLOCKS_MAX &&
           meta->pack_bytes <= (int64_t)MIN(cache->limit / 8, CHUNK_BLOCKS_MAX * BLOCK_BYTES) &&
           cache->vfs.index_bytes <= cache->limit;
}

/* The margin is for what grows between two measurements: the index, and the data's directory. */
static uint64_t overhead(const struct batch *batch)
{
    uint64_t log_cap = batch->cache->vfs.log_cap;

    return log_cap + log_cap / 4 + batch->folder_bytes;
}

/* Copies may go to a new pack in each FIFO. */
static uint64_t copy_room(const struct batch *batch, uint64_t bytes)
{
    return bytes + FIFOS * eviction_unit_charge(batch, 1);
}

static uint64_t reserve(const struct batch *batch)
{
    return overhead(batch) + copy_room(batch, batch->meta.pack_bytes);
}

static uint64_t own_ceiling(const struct batch *batch)
{
    return less(batch->cache->limit, reserve(batch));
}

/* The index's file changes size only at a checkpoint, so the larger of both sizes counts. */
static uint64_t taken(const struct batch *batch)
{
    return batch_data_bytes(batch) + MAX(batch->index_bytes, batch->cache->vfs.index_bytes);
}

uint64_t space_metadata_bytes(const struct batch *batch)
{
    return less(batch->index_bytes, batch->index_free_bytes);
}

void space_measure_index(struct batch *batch)
{
    batch->measured_at = batch_steps(batch);
    batch->index_bytes = index_value(batch->index, SQL("PRAGMA page_count")) * PAGE_BYTES;
    batch->index_free_bytes = index_value(batch->index, SQL("PRAGMA freelist_count")) * PAGE_BYTES;
}

void space_measure_disk(struct batch *batch)
{
    INVARIANT(batch->writes->len == 0);
    struct cache *cache = batch->cache;
    struct statvfs disk;

    space_measure_index(batch);
    batch->disk_ceiling = UINT64_MAX;
    if (fstatvfs(cache->folder.fd, &disk) == 0 && disk.f_blocks > 0) {
        double size = (double)disk.f_blocks * (double)disk.f_frsize;
        uint64_t min_free =
            cache->min_free_bytes + (uint64_t)(size * cache->min_free_percent / 100);
        uint64_t ours = batch_data_bytes(batch) + cache->vfs.index_bytes + cache->vfs.log_bytes;

        batch->disk_ceiling = less(less(ours + disk.f_bavail * disk.f_frsize, min_free),
                                   reserve(batch) - batch->folder_bytes);
    }
    uint64_t for_data = less(own_ceiling(batch), cache->limit / 4);
    cache->pinnable = cache->keeps_data ? for_data - for_data / 16 : 0;
}

bool space_can_copy(const struct batch *batch, uint64_t bytes)
{
    return taken(batch) + overhead(batch) + copy_room(batch, bytes) <= batch->cache->limit;
}

bool space_can_index(const struct batch *batch)
{
    return space_metadata_bytes(batch) < own_ceiling(batch) / 4 * 3;
}

static bool fits(const struct batch *batch, uint64_t bytes, uint64_t ceiling)
{
    if (!batch->cache->keeps_data)
        return bytes + batch_data_bytes(batch) == 0;
    return taken(batch) + bytes <= ceiling;
}

bool space_has_room(const struct batch *batch, uint64_t bytes)
{
    return fits(batch, bytes, MIN(own_ceiling(batch), batch->disk_ceiling));
}

bool space_is_over_limit(const struct batch *batch)
{
    return !fits(batch, 0, batch->cache->limit - overhead(batch));
}

bool space_is_bound_by_disk(const struct batch *batch)
{
    return batch->disk_ceiling < own_ceiling(batch);
}
