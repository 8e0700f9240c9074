#include "chunk.h"

#include <errno.h>

#include "cifscache/disk.h"
#include "ghost.h"
#include "storage/checksum.h"

static uint64_t bits(uint64_t first, uint64_t end)
{
    return (end - first == 64 ? UINT64_MAX : (UINT64_C(1) << (end - first)) - 1) << first;
}

static bool has(uint64_t blocks, unsigned block)
{
    return block < CHUNK_BLOCKS_MAX && (blocks >> block & 1);
}

static uint64_t position_of(const struct cache *cache, const struct eviction_unit *unit,
                            unsigned block)
{
    return (unit->number * cache->chunk_blocks + block) * BLOCK_BYTES;
}

uint64_t chunk_cached(const struct eviction_unit *unit)
{
    uint64_t blocks = 0;

    for (unsigned i = 0; i < CHUNK_BLOCKS_MAX; i++)
        blocks |= (uint64_t)(unit->blocks[i].length > 0) << i;
    return blocks;
}

void chunk_walk_start(struct chunk_walk *walk, uint64_t content, uint64_t offset, uint64_t length)
{
    walk->content = (int64_t)content;
    walk->first = offset / BLOCK_BYTES;
    walk->end = length ? round_up(range_end(offset, length), BLOCK_BYTES) / BLOCK_BYTES : 0;
    walk->next = 0;
}

bool chunk_walk_next(struct batch *batch, struct chunk_walk *walk)
{
    uint64_t size = batch->meta.chunk_blocks;

    batch_pace(batch);
    if (walk->first >= walk->end ||
        !eviction_unit_find_from(batch->index, walk->content,
                                 MAX(walk->next, (int64_t)(walk->first / size)),
                                 (int64_t)((walk->end - 1) / size), &walk->unit))
        return false;

    uint64_t start = walk->unit.number * size;
    walk->blocks = chunk_cached(&walk->unit) &
                   bits(MAX(walk->first, start) - start, MIN(walk->end - start, size));
    walk->next = walk->unit.number + 1;
    return true;
}

static void save(struct batch *batch, struct eviction_unit *unit)
{
    unit->usage.bytes = 0;
    unit->usage.live = 0;
    for (unsigned i = 0; i < CHUNK_BLOCKS_MAX; i++) {
        unit->usage.bytes += (int64_t)round_up(unit->blocks[i].length, batch->meta.grain);
        unit->usage.live += unit->blocks[i].length;
    }
    if (unit->usage.live)
        eviction_unit_save(batch, unit);
    else
        eviction_unit_delete(batch, unit);
}

static void mark_unverified(struct batch *batch, uint64_t content)
{
    if (batch->verifying == content)
        batch->verifying = 0;
    index_run(batch->index, SQL("DELETE FROM seals WHERE content = ?", content));
}

void chunks_drop(struct batch *batch, uint64_t content)
{
    struct chunk_walk walk;

    if (!index_value(batch->index, SQL("SELECT 1 FROM units WHERE file = ?", content)))
        return;
    eviction_unit_remove_file(batch, (int64_t)content);
    mark_unverified(batch, content);
    chunk_walk_start(&walk, content, 0, UINT64_MAX);
    while (chunk_walk_next(batch, &walk))
        eviction_unit_delete(batch, &walk.unit);
}

static int punch(struct cache *cache, const struct eviction_unit *unit, uint64_t blocks)
{
    struct data_file *file;
    int error = files_get(&cache->files, unit->file, false, &file);

    for (unsigned first = 0, end = 1; !error && first < CHUNK_BLOCKS_MAX; first = end++) {
        if (!has(blocks, first))
            continue;
        while (has(blocks, end))
            end++;
        error = disk_punch(DISK_CACHE, file->fd, position_of(cache, unit, first),
                           (end - first) * BLOCK_BYTES);
    }
    files_put(file);
    return error;
}

static bool is_only_chunk(struct batch *batch, const struct eviction_unit *unit)
{
    return !index_value(batch->index, SQL("SELECT 1 FROM units WHERE file = ? AND number <> ?",
                                          unit->file, unit->number));
}

void chunk_forget(struct batch *batch, struct eviction_unit *unit, uint64_t blocks)
{
    if (!blocks)
        return;
    batch_flush_file(batch, unit->file);
    if (!batch_ok(batch))
        return;
    /* Punching fails on a full disk, and on filesystems that have no holes. Removal does not. */
    if ((blocks == chunk_cached(unit) && is_only_chunk(batch, unit)) ||
        !files_may_change(&batch->cache->files, unit->file) ||
        punch(batch->cache, unit, blocks) < 0) {
        chunks_drop(batch, unit->file);
        return;
    }
    for (unsigned i = 0; i < CHUNK_BLOCKS_MAX; i++) {
        if (has(blocks, i))
            unit->blocks[i] = (struct block){0};
    }
    mark_unverified(batch, unit->file);
    save(batch, unit);
}

void chunks_drop_range(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length)
{
    struct chunk_walk walk;

    chunk_walk_start(&walk, content, offset, length);
    while (chunk_walk_next(batch, &walk))
        chunk_forget(batch, &walk.unit, walk.blocks);
}

/* Drops a last block that a shorter one will replace, or its end would stay on disk uncounted. */
static void forget_longer_tail(struct batch *batch, uint64_t content, uint64_t end)
{
    uint64_t block = end / BLOCK_BYTES;
    uint64_t size = batch->meta.chunk_blocks;
    struct eviction_unit unit;

    if (end % BLOCK_BYTES &&
        eviction_unit_find(batch->index, (int64_t)content, (int64_t)(block / size), &unit) &&
        unit.blocks[block % size].length > end % BLOCK_BYTES)
        chunk_forget(batch, &unit, UINT64_C(1) << block % size);
}

void chunk_put(struct batch *batch, const struct job *put, uint64_t offset, uint64_t length)
{
    const uint8_t *bytes = put->data->bytes + (offset - put->offset);
    int64_t content = (int64_t)put->number;
    int64_t number = (int64_t)(offset / BLOCK_BYTES / batch->meta.chunk_blocks);
    uint64_t first = offset / BLOCK_BYTES % batch->meta.chunk_blocks;
    uint64_t count = round_up(length, BLOCK_BYTES) / BLOCK_BYTES;
    struct eviction_unit unit;

    INVARIANT(first + count <= (uint64_t)batch->meta.chunk_blocks);
    if (!files_may_change(&batch->cache->files, content))
        chunks_drop(batch, content);
    forget_longer_tail(batch, content, offset + length);
    if (!eviction_unit_find(batch->index, content, number, &unit))
        eviction_unit_init(batch, content, number,
                           ghost_choose_fifo(batch, content, number, bits(first, first + count)),
                           &unit);
    for (uint64_t i = 0; i < count; i++) {
        struct block *block = &unit.blocks[first + i];

        block->length = MIN(BLOCK_BYTES, length - i * BLOCK_BYTES);
        block->sum = checksum(bytes + i * BLOCK_BYTES, block->length, content);
    }
    mark_unverified(batch, content);
    save(batch, &unit);
    batch_write(batch, &(struct pending_write){content, put->size, offset, bytes, length, content,
                                               put->ticket});
}

uint64_t chunk_verify(struct cache *cache, int fd, const struct eviction_unit *unit,
                      uint64_t blocks)
{
    g_autofree uint8_t *bytes = g_malloc(BLOCK_BYTES);
    uint64_t unsound = 0;

    for (unsigned i = 0; i < CHUNK_BLOCKS_MAX; i++) {
        const struct block *block = &unit->blocks[i];

        if (has(blocks, i) && (disk_read(DISK_CACHE, fd, bytes, block->length,
                                         position_of(cache, unit, i)) != (ssize_t)block->length ||
                               checksum(bytes, block->length, unit->file) != block->sum))
            unsound |= UINT64_C(1) << i;
    }
    return unsound;
}

uint64_t chunks_check(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length)
{
    struct chunk_walk walk;
    uint64_t damaged = 0;

    batch_flush_file(batch, (int64_t)content);
    chunk_walk_start(&walk, content, offset, length);
    while (chunk_walk_next(batch, &walk)) {
        struct data_file *file;
        int error = files_get(&batch->cache->files, walk.content, false, &file);
        uint64_t unsound =
            error < 0 ? walk.blocks : chunk_verify(batch->cache, file->fd, &walk.unit, walk.blocks);

        files_put(file);
        damaged += __builtin_popcountll(unsound);
        chunk_forget(batch, &walk.unit, unsound);
    }
    return damaged;
}
