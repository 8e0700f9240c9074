#include "content.h"

#include "chunk.h"
#include "cifscache/log.h"
#include "evict.h"
#include "pack.h"
#include "space.h"

static void drop_small(struct batch *batch, uint64_t content)
{
    struct member member;

    if (member_find(batch->index, content, &member))
        member_drop(batch, &member);
}

static bool put_small(struct batch *batch, const struct job *put)
{
    chunks_drop(batch, put->number);
    if (!put->data || !evict_make_room(batch, eviction_unit_charge(batch, (int64_t)put->size)))
        return false;
    member_put(batch, put);
    return true;
}

static bool put_large(struct batch *batch, const struct job *put)
{
    uint64_t chunk_bytes = batch->meta.chunk_blocks * BLOCK_BYTES;
    uint64_t end = put->offset + put->length;

    for (uint64_t offset = put->offset; offset < end;) {
        uint64_t length = MIN(end, round_up(offset + 1, chunk_bytes)) - offset;

        if (!put->data || !evict_make_room(batch, eviction_unit_charge(batch, (int64_t)length))) {
            chunks_drop_range(batch, put->number, offset, end - offset);
            return false;
        }
        chunk_put(batch, put, offset, length);
        batch_pace(batch);
        offset += length;
    }
    return true;
}

void content_put(struct batch *batch, const struct job *put)
{
    drop_small(batch, put->number);
    if (!(put->size <= SMALL_FILE_MAX ? put_small(batch, put) : put_large(batch, put)))
        queue_lose(&batch->cache->queue, put->ticket);
}

void content_drop_range(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length)
{
    if (length)
        drop_small(batch, content);
    chunks_drop_range(batch, content, offset, length);
}

void content_drop(struct batch *batch, uint64_t content)
{
    drop_small(batch, content);
    chunks_drop(batch, content);
    content_unpin(batch, content);
}

void content_drop_unless_linked(struct batch *batch, uint64_t content, uint64_t file)
{
    if (!file ||
        !index_value(batch->index,
                     SQL("SELECT 1 FROM entries WHERE file = ? AND file <> 0 AND content = ?", file,
                         content)))
        content_drop(batch, content);
}

void content_touch(struct batch *batch, const struct job *touch)
{
    struct chunk_walk walk;

    index_run(batch->index, SQL("UPDATE packed SET hits = hits + 1 WHERE content = ? AND hits < ?",
                                touch->number, HITS_MAX));
    chunk_walk_start(&walk, touch->number, touch->offset, touch->length);
    while (chunk_walk_next(batch, &walk)) {
        if (walk.unit.hits++ < HITS_MAX)
            eviction_unit_save(batch, &walk.unit);
    }
}

void content_pin(struct batch *batch, const struct job *pin)
{
    if (space_can_index(batch))
        index_run(batch->index, SQL("INSERT OR IGNORE INTO pins VALUES(?)", pin->number));
    else if (!is_pinned(batch, pin->number))
        queue_lose(&batch->cache->queue, pin->ticket);
}

void content_unpin(struct batch *batch, uint64_t content)
{
    if (is_pinned(batch, content)) {
        index_run(batch->index, SQL("DELETE FROM pins WHERE content = ?", content));
        batch->metadata_floor = 0;
    }
    evict_reconsider(batch, content);
}

void content_check(struct batch *batch, const struct job *check)
{
    struct member member;
    uint64_t damaged = member_find(batch->index, check->number, &member)
                           ? member_check(batch, &member)
                           : chunks_check(batch, check->number, check->offset, check->length);

    if (damaged && check->kind == JOB_CHECK_READ) {
        batch->cache->damaged_blocks += damaged;
        log_seldom("data in %s is damaged or missing, and will be fetched again",
                   batch->cache->folder.path);
    }
}
