#include "evict.h"

#include "chunk.h"
#include "cifscache/log.h"
#include "ghost.h"
#include "pack.h"
#include "space.h"

/* Probation keeps a tenth of the data, and packs are compacted once an eighth of it is dead. */
#define PROBATION_SHARE 10
#define DEAD_SHARE 8

bool is_pinned(struct batch *batch, uint64_t content)
{
    return index_value(batch->index, SQL("SELECT 1 FROM pins WHERE content = ?", content));
}

/* The FIFO to which data moves from the head of `fifo`, or FIFOS if it is to be evicted. */
static enum fifo next_fifo(enum fifo fifo, bool pinned, int64_t *hits)
{
    if (pinned)
        return FIFO_PINNED;
    if (!*hits)
        return FIFOS;
    *hits = fifo == FIFO_MAIN ? *hits - 1 : 0;
    return FIFO_MAIN;
}

static void evict_chunk(struct batch *batch, struct eviction_unit *unit)
{
    bool pinned = is_pinned(batch, unit->file) || files_is_held(&batch->cache->files, unit->file);
    enum fifo fifo = next_fifo(unit->usage.fifo, pinned, &unit->hits);

    if (fifo != FIFOS) {
        eviction_unit_requeue(batch, unit, fifo);
        return;
    }
    batch->cache->evicted_bytes += unit->usage.live;
    if (unit->usage.fifo == FIFO_PROBATION)
        ghost_add(batch, unit->file, unit->number, chunk_cached(unit), unit->usage.live);
    chunk_forget(batch, unit, chunk_cached(unit));
}

/* Moves a whole pack, which saves copying it. */
static void requeue_pack(struct batch *batch, struct eviction_unit *pack, GArray *members,
                         enum fifo fifo)
{
    pack_close(batch, pack);
    eviction_unit_requeue(batch, pack, fifo);
    for (unsigned i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        index_run(batch->index, SQL("UPDATE packed SET hits = ?1 WHERE content = ?2 AND hits <> ?1",
                                    member->hits, member->content));
        batch_pace(batch);
    }
}

static void evict_pack(struct batch *batch, struct eviction_unit *pack)
{
    g_autoptr(GArray) members = pack_members(batch, pack);
    g_autofree enum fifo *fifos = g_new(enum fifo, members->len);
    int64_t bound_for[FIFOS + 1] = {0};

    for (unsigned i = 0; i < members->len; i++) {
        struct member *member = &g_array_index(members, struct member, i);

        fifos[i] = next_fifo(pack->usage.fifo, is_pinned(batch, member->content), &member->hits);
        bound_for[fifos[i]] += member->size;
    }

    int64_t kept = bound_for[FIFO_MAIN] + bound_for[FIFO_PINNED];
    bool can_copy = space_can_copy(batch, kept);
    if (bound_for[FIFO_PINNED] == pack->usage.bytes || (bound_for[FIFO_PINNED] && !can_copy)) {
        requeue_pack(batch, pack, members, FIFO_PINNED);
        return;
    }
    if (bound_for[FIFO_MAIN] > pack->usage.bytes / 8 * 7 || (kept && !can_copy)) {
        requeue_pack(batch, pack, members, FIFO_MAIN);
        return;
    }
    batch->cache->evicted_bytes += bound_for[FIFOS];
    for (unsigned i = 0; i < members->len && pack->usage.fifo == FIFO_PROBATION; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        if (fifos[i] == FIFOS)
            ghost_add(batch, member->content, 0, 1, member->size);
        batch_pace(batch);
    }
    pack_dissolve(batch, pack, members, fifos);
}

static bool compact(struct batch *batch)
{
    struct eviction_unit pack;

    if ((uint64_t)batch->meta.dead_bytes <= batch_data_bytes(batch) / DEAD_SHARE ||
        !eviction_unit_find_emptiest_pack(batch->index, &pack) ||
        pack.usage.live >= pack.usage.bytes || !space_can_copy(batch, pack.usage.live))
        return false;

    g_autoptr(GArray) members = pack_members(batch, &pack);
    g_autofree enum fifo *fifos = g_new(enum fifo, members->len);
    enum fifo unpinned = pack.usage.fifo == FIFO_PINNED ? FIFO_PROBATION : pack.usage.fifo;
    for (unsigned i = 0; i < members->len; i++) {
        bool pinned = is_pinned(batch, g_array_index(members, struct member, i).content);

        fifos[i] = pinned ? FIFO_PINNED : unpinned;
    }
    pack_dissolve(batch, &pack, members, fifos);
    return true;
}

/* Evicts, requeues or compacts one unit. Returns false if there is none to work on. */
static bool evict_step(struct batch *batch)
{
    const int64_t *bytes = batch->meta.fifo_bytes;
    bool from_probation =
        bytes[FIFO_PROBATION] * PROBATION_SHARE > bytes[FIFO_PROBATION] + bytes[FIFO_MAIN];
    struct eviction_unit unit;

    if (compact(batch))
        return true;
    if (!eviction_unit_find_oldest(batch->index, from_probation ? FIFO_PROBATION : FIFO_MAIN,
                                   &unit))
        return false;
    if (eviction_unit_is_pack(&unit))
        evict_pack(batch, &unit);
    else
        evict_chunk(batch, &unit);
    return true;
}

/* Evicts one pinned unit. This is the last resort, when the pins alone exceed the limit. */
static bool evict_pinned(struct batch *batch)
{
    struct eviction_unit unit;

    if (!eviction_unit_find_oldest(batch->index, FIFO_PINNED, &unit))
        return false;
    batch->cache->evicted_bytes += unit.usage.live;
    if (eviction_unit_is_pack(&unit))
        pack_remove(batch, unit.file);
    else
        chunk_forget(batch, &unit, chunk_cached(&unit));
    return true;
}

bool evict_make_room(struct batch *batch, uint64_t bytes)
{
    while (!space_has_room(batch, bytes)) {
        if (!evict_step(batch) && (!space_is_over_limit(batch) || !evict_pinned(batch)))
            break;
        batch_pace(batch);
        space_measure_index(batch);
    }
    if (space_has_room(batch, bytes))
        return true;
    if (bytes && batch_ok(batch) && space_is_bound_by_disk(batch))
        log_seldom("the disk of %s is down to min_free: new data is not cached",
                   batch->cache->folder.path);
    return false;
}

void evict_reconsider(struct batch *batch, uint64_t content)
{
    struct chunk_walk walk;
    struct member member;
    struct eviction_unit pack;

    if (is_pinned(batch, content))
        return;
    if (member_find(batch->index, content, &member) &&
        eviction_unit_find(batch->index, member.pack, 0, &pack) && pack.usage.fifo == FIFO_PINNED) {
        pack_close(batch, &pack);
        eviction_unit_requeue(batch, &pack, FIFO_PROBATION);
    }
    chunk_walk_start(&walk, content, 0, UINT64_MAX);
    while (chunk_walk_next(batch, &walk)) {
        if (walk.unit.usage.fifo == FIFO_PINNED)
            eviction_unit_requeue(batch, &walk.unit, FIFO_PROBATION);
    }
}
