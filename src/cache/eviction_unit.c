#include "eviction_unit.h"

#include <errno.h>
#include <string.h>

#define SELECT_UNIT "SELECT file, number, turn, hits, queue, bytes, live, blocks FROM units "

struct stored_block {
    uint64_t sum;
    uint32_t length;
} __attribute__((packed));

static bool decode_blocks(const struct stored_block *stored, size_t length,
                          struct eviction_unit *unit)
{
    if (length % sizeof(*stored) || length / sizeof(*stored) > CHUNK_BLOCKS_MAX)
        return false;
    for (size_t i = 0; i < length / sizeof(*stored); i++) {
        unit->blocks[i].sum = GUINT64_FROM_LE(stored[i].sum);
        unit->blocks[i].length = GUINT32_FROM_LE(stored[i].length);
        if (unit->blocks[i].length > BLOCK_BYTES)
            return false;
    }
    return true;
}

static bool find(struct index *index, const struct query *query, struct eviction_unit *unit)
{
    sqlite3_stmt *row = index_prepare(index, query);

    if (!index_step(index, row))
        return false;
    *unit = (struct eviction_unit){
        .file = sqlite3_column_int64(row, 0),
        .number = sqlite3_column_int64(row, 1),
        .turn = sqlite3_column_int64(row, 2),
        .hits = sqlite3_column_int64(row, 3),
        .usage = {sqlite3_column_int(row, 4), sqlite3_column_int64(row, 5),
                  sqlite3_column_int64(row, 6)},
    };
    unit->counted = unit->usage;

    const void *blocks = sqlite3_column_blob(row, 7);
    bool valid = decode_blocks(blocks, sqlite3_column_bytes(row, 7), unit) &&
                 unit->usage.fifo < FIFOS && unit->usage.bytes > 0 &&
                 unit->usage.bytes <= (int64_t)(CHUNK_BLOCKS_MAX * BLOCK_BYTES);
    sqlite3_reset(row);
    if (!valid)
        index_fail(index, -EUCLEAN);
    return valid;
}

bool eviction_unit_find_from(struct index *index, int64_t file, int64_t first, int64_t last,
                             struct eviction_unit *unit)
{
    return find(index,
                SQL(SELECT_UNIT "WHERE file = ? AND number BETWEEN ? AND ? ORDER BY number", file,
                    first, last),
                unit);
}

bool eviction_unit_find(struct index *index, int64_t file, int64_t number,
                        struct eviction_unit *unit)
{
    return find(index, SQL(SELECT_UNIT "WHERE file = ? AND number = ?", file, number), unit);
}

bool eviction_unit_find_oldest(struct index *index, enum fifo fifo, struct eviction_unit *unit)
{
    return find(index, SQL(SELECT_UNIT "WHERE queue = ? ORDER BY turn", fifo), unit);
}

bool eviction_unit_find_emptiest_pack(struct index *index, struct eviction_unit *unit)
{
    return find(
        index,
        SQL(SELECT_UNIT "INDEXED BY packs_by_waste WHERE file < 0 ORDER BY bytes - live DESC"),
        unit);
}

void eviction_unit_init(struct batch *batch, int64_t file, int64_t number, enum fifo fifo,
                        struct eviction_unit *unit)
{
    *unit = (struct eviction_unit){.file = file, .number = number, .turn = batch_turn(batch)};
    unit->usage.fifo = fifo;
}

/* One grain more than the data, for the filesystem's map of the file and for its name. */
int64_t eviction_unit_charge(const struct batch *batch, int64_t bytes)
{
    return bytes ? (int64_t)round_up(bytes, batch->meta.grain) + batch->meta.grain : 0;
}

static void count(struct batch *batch, const struct eviction_unit *unit, int sign)
{
    const struct usage *usage = &unit->counted;

    batch->meta.fifo_bytes[usage->fifo] += sign * eviction_unit_charge(batch, usage->bytes);
    batch->meta.live_bytes += sign * usage->live;
    if (eviction_unit_is_pack(unit))
        batch->meta.dead_bytes += sign * (usage->bytes - usage->live);
}

static int encode_blocks(const struct eviction_unit *unit, struct stored_block *stored)
{
    int blocks = CHUNK_BLOCKS_MAX;

    while (blocks > 0 && !unit->blocks[blocks - 1].length)
        blocks--;
    for (int i = 0; i < blocks; i++) {
        stored[i].sum = GUINT64_TO_LE(unit->blocks[i].sum);
        stored[i].length = GUINT32_TO_LE(unit->blocks[i].length);
    }
    return blocks * (int)sizeof(*stored);
}

void eviction_unit_save(struct batch *batch, struct eviction_unit *unit)
{
    struct stored_block stored[CHUNK_BLOCKS_MAX];
    sqlite3_stmt *statement = index_prepare(
        batch->index,
        SQL("INSERT INTO units VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT(turn)"
            " DO UPDATE SET hits = ?5, bytes = ?6, live = ?7, blocks = ?8",
            unit->turn, unit->file, unit->number, unit->usage.fifo, unit->hits, unit->usage.bytes,
            unit->usage.live));

    if (!statement)
        return;
    sqlite3_bind_blob(statement, 8, stored, encode_blocks(unit, stored), SQLITE_STATIC);
    index_step(batch->index, statement);
    count(batch, unit, -1);
    unit->counted = unit->usage;
    count(batch, unit, 1);
}

void eviction_unit_delete(struct batch *batch, struct eviction_unit *unit)
{
    index_run(batch->index, SQL("DELETE FROM units WHERE turn = ?", unit->turn));
    count(batch, unit, -1);
    unit->counted = (struct usage){0};
}

void eviction_unit_requeue(struct batch *batch, struct eviction_unit *unit, enum fifo fifo)
{
    eviction_unit_delete(batch, unit);
    unit->turn = batch_turn(batch);
    unit->usage.fifo = fifo;
    eviction_unit_save(batch, unit);
}

void eviction_unit_remove_file(struct batch *batch, int64_t file)
{
    batch_flush_file(batch, file);
    if (batch_ok(batch))
        index_fail(batch->index, files_remove(&batch->cache->files, file));
}
