#include "pack.h"

#include <errno.h>
#include <string.h>

#include "cifscache/disk.h"
#include "ghost.h"
#include "storage/checksum.h"

/* Bounds the work of evicting one pack of tiny files. */
#define MEMBERS_MAX 4096

#define SELECT_MEMBER "SELECT content, pack, position, size, sum, hits FROM packed "

static bool find(struct index *index, const struct query *query, struct member *member)
{
    int64_t columns[sizeof(*member) / sizeof(int64_t)];

    if (!index_row(index, query, columns))
        return false;
    memcpy(member, columns, sizeof(*member));
    if (member->pack >= 0 || member->size <= 0 || member->size > (int64_t)SMALL_FILE_MAX ||
        member->position < 0 || member->position > INT32_MAX)
        index_fail(index, -EUCLEAN);
    return !index->error;
}

bool member_find(struct index *index, uint64_t content, struct member *member)
{
    return find(index, SQL(SELECT_MEMBER "WHERE content = ?", content), member);
}

static bool find_from(struct batch *batch, int64_t pack, int64_t position, struct member *member)
{
    return find(
        batch->index,
        SQL(SELECT_MEMBER "WHERE pack = ? AND position >= ? ORDER BY position", pack, position),
        member);
}

bool member_is_sound(const struct member *member, const void *bytes)
{
    return checksum(bytes, member->size, member->content) == (uint64_t)member->sum;
}

GArray *pack_members(struct batch *batch, const struct eviction_unit *pack)
{
    GArray *members = g_array_new(false, false, sizeof(struct member));
    struct member member = {0};

    while (find_from(batch, pack->file, member.position + member.size, &member))
        g_array_append_val(members, member);
    return members;
}

static void save_row(struct batch *batch, const struct member *member)
{
    index_run(batch->index,
              SQL("REPLACE INTO packed VALUES(?, ?, ?, ?, ?, ?)", member->content, member->pack,
                  member->position, member->size, member->sum, member->hits));
}

/* Adds to a pack's count of live bytes, and returns the new count. */
static int64_t add_live(struct batch *batch, int64_t file, int64_t bytes)
{
    struct eviction_unit pack;

    if (!eviction_unit_find(batch->index, file, 0, &pack)) {
        index_fail(batch->index, -EUCLEAN);
        return 0;
    }
    pack.usage.live += bytes;
    eviction_unit_save(batch, &pack);
    return pack.usage.live;
}

static void delete_row(struct batch *batch, const struct member *member)
{
    index_run(batch->index, SQL("DELETE FROM packed WHERE content = ?", member->content));
}

void pack_close(struct batch *batch, const struct eviction_unit *pack)
{
    if (batch->packs[pack->usage.fifo].file == pack->file)
        batch->packs[pack->usage.fifo].file = 0;
}

/* Gives `member` its place in an open pack, which the caller has yet to save. */
static void append(struct batch *batch, enum fifo fifo, struct member *member, const void *bytes,
                   ticket_t ticket, struct eviction_unit *pack)
{
    struct open_pack *open = &batch->packs[fifo];

    if (!open->file || open->members == MEMBERS_MAX ||
        !eviction_unit_find(batch->index, open->file, 0, pack) ||
        pack->usage.bytes + member->size > batch->meta.pack_bytes) {
        *open = (struct open_pack){.file = -batch_turn(batch)};
        eviction_unit_init(batch, open->file, 0, fifo, pack);
    }
    open->members++;
    member->pack = pack->file;
    member->position = pack->usage.bytes;
    pack->usage.bytes += member->size;
    batch_write(batch,
                &(struct pending_write){member->pack, batch->meta.pack_bytes, member->position,
                                        bytes, member->size, member->content, ticket});
}

void member_put(struct batch *batch, const struct job *put)
{
    struct member member = {.content = (int64_t)put->number, .size = (int64_t)put->size};
    struct eviction_unit pack;

    INVARIANT(put->size <= SMALL_FILE_MAX && put->data->length == put->size);
    member.sum = (int64_t)checksum(put->data->bytes, put->size, put->number);
    append(batch, ghost_choose_fifo(batch, member.content, 0, 1), &member, put->data->bytes,
           put->ticket, &pack);
    pack.usage.live += member.size;
    eviction_unit_save(batch, &pack);
    save_row(batch, &member);
}

void pack_remove(struct batch *batch, int64_t file)
{
    struct member member;
    struct eviction_unit pack;

    eviction_unit_remove_file(batch, file);
    while (find_from(batch, file, 0, &member)) {
        delete_row(batch, &member);
        add_live(batch, file, -member.size);
        batch_pace(batch);
    }
    if (eviction_unit_find(batch->index, file, 0, &pack)) {
        pack_close(batch, &pack);
        eviction_unit_delete(batch, &pack);
    }
}

void member_drop(struct batch *batch, const struct member *member)
{
    delete_row(batch, member);
    if (add_live(batch, member->pack, -member->size) == 0)
        pack_remove(batch, member->pack);
}

/* What cannot be read stays zero, and so fails its checksum unless it was zero. */
static int read_pack(struct batch *batch, int64_t pack, int64_t position, int64_t length,
                     uint8_t **bytes)
{
    struct data_file *file;

    *bytes = g_malloc0(length);
    batch_flush_file(batch, pack);
    ssize_t result = files_get(&batch->cache->files, pack, false, &file);
    if (result == 0)
        result = disk_read(DISK_CACHE, file->fd, *bytes, length, position);
    files_put(file);
    if (result < 0)
        return (int)result;
    return result == length ? 0 : -ENODATA;
}

bool member_check(struct batch *batch, const struct member *member)
{
    g_autofree uint8_t *bytes = NULL;
    int error = read_pack(batch, member->pack, member->position, member->size, &bytes);

    if (!error && member_is_sound(member, bytes))
        return false;
    if (error == -ENOENT)
        pack_remove(batch, member->pack);
    else
        member_drop(batch, member);
    return true;
}

static void copy_members(struct batch *batch, const struct eviction_unit *pack, GArray *members,
                         const enum fifo *fifos)
{
    g_autofree uint8_t *bytes = NULL;

    for (unsigned i = 0; i < members->len && batch_ok(batch); i++) {
        struct member *member = &g_array_index(members, struct member, i);
        struct eviction_unit target;

        if (fifos[i] == FIFOS || member->position + member->size > pack->usage.bytes)
            continue;
        if (!bytes)
            read_pack(batch, pack->file, 0, pack->usage.bytes, &bytes);
        if (!member_is_sound(member, bytes + member->position)) {
            batch->cache->damaged_blocks++;
            continue;
        }
        append(batch, fifos[i], member, bytes + member->position, 0, &target);
        eviction_unit_save(batch, &target);
        batch_pace(batch);
    }
    if (bytes)
        batch_commit(batch);
}

void pack_dissolve(struct batch *batch, struct eviction_unit *pack, GArray *members,
                   const enum fifo *fifos)
{
    bool moved = false;

    pack_close(batch, pack);
    copy_members(batch, pack, members, fifos);
    for (unsigned i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        if (member->pack == pack->file)
            continue;
        save_row(batch, member);
        add_live(batch, member->pack, member->size);
        add_live(batch, pack->file, -member->size);
        batch_pace(batch);
        moved = true;
    }
    if (moved)
        batch_commit(batch);
    pack_remove(batch, pack->file);
}
