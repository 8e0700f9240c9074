/*
 * Reads large contents, on any thread. The index is locked only while checksums are fetched. If the
 * writer thread changes the data meanwhile, the checksum fails and the read is a miss.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cifscache/disk.h"
#include "pack.h"
#include "storage/checksum.h"

#define LOOKUP_BLOCKS 64
/* Reads well below the disk's read-ahead let the kernel keep it busy between them. */
#define READ_STEP (2 * BLOCK_BYTES)

static uint64_t block_length(uint64_t size, uint64_t block)
{
    return block * BLOCK_BYTES < size ? MIN(BLOCK_BYTES, size - block * BLOCK_BYTES) : 0;
}

/* Fills in `count` blocks from `first`. A block whose length does not fit `size` is not cached. */
static void look_up(struct cache *cache, uint64_t content, uint64_t size, uint64_t first,
                    size_t count, struct block *blocks)
{
    struct index *index = reader_begin(cache);
    struct eviction_unit unit;

    memset(blocks, 0, count * sizeof(*blocks));
    if (!index)
        return;
    uint64_t chunk_blocks = cache->chunk_blocks;
    for (uint64_t block = first; block < first + count;) {
        uint64_t end = MIN(first + count, round_up(block + 1, chunk_blocks));
        bool found =
            eviction_unit_find(index, (int64_t)content, (int64_t)(block / chunk_blocks), &unit);

        for (; block < end; block++) {
            if (found && unit.blocks[block % chunk_blocks].length == block_length(size, block))
                blocks[block - first] = unit.blocks[block % chunk_blocks];
        }
    }
    if (!reader_end(cache))
        memset(blocks, 0, count * sizeof(*blocks));
}

static uint64_t read_blocks(struct cache *cache, uint64_t content, uint64_t offset, uint64_t length,
                            uint8_t *bytes)
{
    struct data_file *file;
    ssize_t result = files_get(&cache->files, (int64_t)content, false, &file);
    uint64_t done = 0;

    while (result >= 0 && done < length) {
        uint64_t step = MIN(length - done, READ_STEP);

        result = disk_read(DISK_CACHE, file->fd, bytes + done, step, offset + done);
        done += MAX(result, 0);
        if (result < (ssize_t)step)
            break;
    }
    files_put(file);
    if (result < 0 && result != -ENOENT)
        report_disk_error(cache, "read", (int)result);
    return done;
}

static uint64_t read_part(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                          uint64_t length, uint8_t *bytes)
{
    struct block blocks[LOOKUP_BLOCKS];
    size_t count = round_up(length, BLOCK_BYTES) / BLOCK_BYTES;
    uint64_t cached = 0;
    uint64_t sound = 0;

    look_up(cache, content, size, offset / BLOCK_BYTES, count, blocks);
    for (size_t i = 0; i < count && blocks[i].length && cached + blocks[i].length <= length; i++)
        cached += blocks[i].length;
    if (!cached)
        return 0;

    uint64_t got = read_blocks(cache, content, offset, cached, bytes);
    for (const struct block *block = blocks; sound < cached; sound += block++->length) {
        if (sound + block->length > got ||
            checksum(bytes + sound, block->length, content) != block->sum) {
            queue_add(&cache->queue, &(struct job){.kind = JOB_CHECK_READ,
                                                   .number = content,
                                                   .offset = offset + sound,
                                                   .length = cached - sound});
            break;
        }
    }
    return sound;
}

static uint64_t read_from_pack(struct cache *cache, uint64_t content, uint64_t size,
                               uint64_t offset, uint64_t length, void *bytes)
{
    struct cache_small_read read = {.content = content, .size = size};

    cache_read_small(cache, &read, 1);
    if (!read.data)
        return 0;
    memcpy(bytes, read.data->bytes + offset, length);
    buffer_unref(read.data);
    return length;
}

uint64_t cache_read(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                    uint64_t length, void *bytes)
{
    MAY_BLOCK();
    uint64_t done = 0;

    if (offset >= size || offset % BLOCK_BYTES)
        return 0;
    length = MIN(length, size - offset);
    if (size <= SMALL_FILE_MAX)
        return read_from_pack(cache, content, size, offset, length, bytes);
    while (done < length) {
        uint64_t part = MIN(length - done, LOOKUP_BLOCKS * BLOCK_BYTES);
        uint64_t sound =
            read_part(cache, content, size, offset + done, part, (uint8_t *)bytes + done);

        done += sound;
        if (sound < part)
            break;
    }
    return done;
}

/*
 * Checks that a data file still exists. Warming and pinning skip what the index lists, so they
 * would otherwise never notice that another program has deleted it.
 */
static bool has_its_file(struct cache *cache, uint64_t content, int64_t file)
{
    g_autofree char *path = files_path(&cache->files, file);

    if (access(path, F_OK) == 0)
        return true;
    queue_add(&cache->queue,
              &(struct job){.kind = JOB_CHECK_READ, .number = content, .length = UINT64_MAX});
    return false;
}

static bool is_packed(struct cache *cache, uint64_t content, uint64_t size)
{
    struct index *index = reader_begin(cache);
    struct member member;

    if (!index)
        return false;
    bool found = member_find(index, content, &member) && (uint64_t)member.size == size;
    return reader_end(cache) && found && has_its_file(cache, content, member.pack);
}

void cache_blocks(struct cache *cache, uint64_t content, uint64_t size, uint64_t first,
                  size_t count, bool *cached)
{
    MAY_BLOCK();
    struct block blocks[LOOKUP_BLOCKS];

    if (size <= SMALL_FILE_MAX) {
        bool packed = is_packed(cache, content, size);

        for (size_t i = 0; i < count; i++)
            cached[i] = packed && block_length(size, first + i);
        return;
    }
    for (size_t done = 0; done < count; done += LOOKUP_BLOCKS) {
        size_t part = MIN(count - done, LOOKUP_BLOCKS);

        look_up(cache, content, size, first + done, part, blocks);
        for (size_t i = 0; i < part; i++)
            cached[done + i] = blocks[i].length > 0;
    }
    if (memchr(cached, true, count) && !has_its_file(cache, content, (int64_t)content))
        memset(cached, false, count);
}
