#include "evict.h"

#include "chunk.h"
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

/* Where data goes from the head of a line: LINES for out of the cache. */
static enum line next_line(enum line line, bool pinned, int64_t *hits)
{
    if (pinned)
        return LINE_PINNED;
    if (!*hits)
        return LINES;
    *hits = line == LINE_MAIN ? *hits - 1 : 0;
    return LINE_MAIN;
}

static void evict_chunk(struct batch *batch, struct unit *unit)
{
    bool pinned = is_pinned(batch, unit->file) || files_is_held(&batch->store->files, unit->file);
    enum line line = next_line(unit->usage.line, pinned, &unit->hits);

    if (line != LINES) {
        unit_requeue(batch, unit, line);
        return;
    }
    batch->store->evicted_bytes += unit->usage.live;
    if (unit->usage.line == LINE_PROBATION)
        ghost_add(batch, unit->file, unit->number, chunk_cached(unit), unit->usage.live);
    chunk_forget(batch, unit, chunk_cached(unit));
}

/* Moves a whole pack, which saves copying it. */
static void requeue_pack(struct batch *batch, struct unit *pack, GArray *members, enum line line)
{
    pack_close(batch, pack);
    unit_requeue(batch, pack, line);
    for (unsigned i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        index_run(batch->index, SQL("UPDATE packed SET hits = ?1 WHERE content = ?2 AND hits <> ?1",
                                    member->hits, member->content));
        batch_pace(batch);
    }
}

static void evict_pack(struct batch *batch, struct unit *pack)
{
    g_autoptr(GArray) members = pack_members(batch, pack);
    g_autofree enum line *lines = g_new(enum line, members->len);
    int64_t bound_for[LINES + 1] = {0};

    for (unsigned i = 0; i < members->len; i++) {
        struct member *member = &g_array_index(members, struct member, i);

        lines[i] = next_line(pack->usage.line, is_pinned(batch, member->content), &member->hits);
        bound_for[lines[i]] += member->size;
    }

    int64_t kept = bound_for[LINE_MAIN] + bound_for[LINE_PINNED];
    bool can_copy = space_can_copy(batch, kept);
    if (bound_for[LINE_PINNED] == pack->usage.bytes || (bound_for[LINE_PINNED] && !can_copy)) {
        requeue_pack(batch, pack, members, LINE_PINNED);
        return;
    }
    if (bound_for[LINE_MAIN] > pack->usage.bytes / 8 * 7 || (kept && !can_copy)) {
        requeue_pack(batch, pack, members, LINE_MAIN);
        return;
    }
    batch->store->evicted_bytes += bound_for[LINES];
    for (unsigned i = 0; i < members->len && pack->usage.line == LINE_PROBATION; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        if (lines[i] == LINES)
            ghost_add(batch, member->content, 0, 1, member->size);
        batch_pace(batch);
    }
    pack_dissolve(batch, pack, members, lines);
}

static bool compact(struct batch *batch)
{
    struct unit pack;

    if ((uint64_t)batch->meta.dead_bytes <= batch_data_bytes(batch) / DEAD_SHARE ||
        !unit_find_emptiest_pack(batch->index, &pack) || pack.usage.live >= pack.usage.bytes ||
        !space_can_copy(batch, pack.usage.live))
        return false;

    g_autoptr(GArray) members = pack_members(batch, &pack);
    g_autofree enum line *lines = g_new(enum line, members->len);
    enum line unpinned = pack.usage.line == LINE_PINNED ? LINE_PROBATION : pack.usage.line;
    for (unsigned i = 0; i < members->len; i++) {
        bool pinned = is_pinned(batch, g_array_index(members, struct member, i).content);

        lines[i] = pinned ? LINE_PINNED : unpinned;
    }
    pack_dissolve(batch, &pack, members, lines);
    return true;
}

bool evict_step(struct batch *batch)
{
    const int64_t *bytes = batch->meta.line_bytes;
    bool from_probation =
        bytes[LINE_PROBATION] * PROBATION_SHARE > bytes[LINE_PROBATION] + bytes[LINE_MAIN];
    struct unit unit;

    if (compact(batch))
        return true;
    if (!unit_find_oldest(batch->index, from_probation ? LINE_PROBATION : LINE_MAIN, &unit))
        return false;
    if (unit_is_pack(&unit))
        evict_pack(batch, &unit);
    else
        evict_chunk(batch, &unit);
    return true;
}

bool evict_pinned(struct batch *batch)
{
    struct unit unit;

    if (!unit_find_oldest(batch->index, LINE_PINNED, &unit))
        return false;
    batch->store->evicted_bytes += unit.usage.live;
    if (unit_is_pack(&unit))
        pack_remove(batch, unit.file);
    else
        chunk_forget(batch, &unit, chunk_cached(&unit));
    return true;
}

void evict_reconsider(struct batch *batch, uint64_t content)
{
    struct chunk_walk walk;
    struct member member;
    struct unit pack;

    if (is_pinned(batch, content))
        return;
    if (member_find(batch->index, content, &member) &&
        unit_find(batch->index, member.pack, 0, &pack) && pack.usage.line == LINE_PINNED) {
        pack_close(batch, &pack);
        unit_requeue(batch, &pack, LINE_PROBATION);
    }
    chunk_walk_start(&walk, content, 0, UINT64_MAX);
    while (chunk_walk_next(batch, &walk)) {
        if (walk.unit.usage.line == LINE_PINNED)
            unit_requeue(batch, &walk.unit, LINE_PROBATION);
    }
}
