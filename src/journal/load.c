/*
 * Reads a journal at mount. A torn tail is cut off. Damage below `synced` loses only the records
 * that it hit. Their segments are first copied for salvage, and each file that may have lost an
 * edit is marked, so that it is not uploaded as if it were whole.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "cifscache/buffer.h"
#include "cifscache/log.h"
#include "private.h"

#define ALL_SYNCED UINT64_MAX

struct loss {
    struct segment *segment;
    struct extent range;
};

struct loader {
    struct journal *journal;
    struct journal_head head;
    uint8_t *payload;    /* EDIT_BYTES_MAX bytes */
    GArray *losses;      /* of struct loss */
    GHashTable *salvage; /* segments with records that are lost, or that belong to no change */
    uint64_t present;    /* bytes found below head.synced */
    uint64_t lost_below; /* a change with a lower id may have lost an edit */
};

static int read_head(int fd, struct journal_head *head)
{
    uint8_t bytes[HEAD_OFFSET + HEAD_BYTES] = {0};
    ssize_t got = disk_read(DISK_JOURNAL, fd, bytes, sizeof(bytes), 0);
    if (got < 0)
        return (int)got;
    int first = head_decode(bytes, head);
    if (first == -EPROTONOSUPPORT)
        return first;
    bool first_is_older = !first && head->is_older;
    int current = head_decode(bytes + HEAD_OFFSET, head);
    head->is_older |= first_is_older;
    if (current != -EBADMSG)
        return current;
    head->synced = ALL_SYNCED;
    return first;
}

static int create_head(struct journal *journal, struct journal_head *head)
{
    *head = (struct journal_head){.synced = HEADER_BYTES};
    if (getrandom(&head->identity, sizeof(head->identity), 0) < 0)
        return -errno;
    uint8_t bytes[HEAD_OFFSET + HEAD_BYTES] = {0};
    head_encode(head, bytes);
    head_encode(head, bytes + HEAD_OFFSET);
    return disk_write(DISK_JOURNAL, journal->head_fd, bytes, sizeof(bytes), 0);
}

static int open_head(struct journal *journal, bool has_segments, struct journal_head *head)
{
    g_autofree char *path = g_build_filename(journal->directory, HEAD_NAME, NULL);
    journal->head_fd = disk_open(DISK_JOURNAL, path, O_RDWR | O_CREAT);
    if (journal->head_fd < 0)
        return journal->head_fd;
    int error = read_head(journal->head_fd, head);
    bool is_whole = error == 0 && head->synced != ALL_SYNCED;
    if (!has_segments && !is_whole && (error == 0 || error == -EBADMSG))
        return create_head(journal, head);
    if (error || !head->is_older)
        return error;

    /* Either copy keeps an older release out. Loading ends by writing the other, and a sync. */
    uint8_t bytes[HEAD_BYTES];
    head_encode(head, bytes);
    return disk_write(DISK_JOURNAL, journal->head_fd, bytes, sizeof(bytes), 0);
}

static int load_change(struct loader *loader, struct segment *segment, uint64_t position,
                       const struct record_header *header, struct entry **entry)
{
    if (header->finished)
        return 0;
    int error = segment_read_payload(segment, position, header, loader->payload);
    if (error < 0)
        return error;
    struct found found = {.id = position, .paths = g_memdup2(loader->payload, header->length)};
    found.record =
        (struct change_record){.kind = header->kind, .time = header->time, .atime = header->atime};
    if (!paths_decode(found.paths, header->length, &found.record)) {
        g_free(found.paths);
        return -EBADMSG;
    }
    g_array_append_val(loader->journal->found, found);
    *entry = entry_add(loader->journal, position, header);
    return 0;
}

static int load_edit(struct loader *loader, struct segment *segment, uint64_t position,
                     const struct record_header *header, struct entry **entry)
{
    struct journal *journal = loader->journal;
    *entry = entry_find(journal, header->id);
    bool was_synced = position < loader->head.synced;
    if (!*entry)
        g_hash_table_add(loader->salvage, segment);
    if (!*entry && was_synced)
        return 0;

    int error = segment_read_payload(segment, position, header, loader->payload);
    if (error == -EBADMSG && was_synced) {
        struct extent bad = {.position = position + HEADER_BYTES, .size = header->length};
        g_array_append_val(journal->unreadable, bad);
        (*entry)->header.flags |= CHANGE_DAMAGED;
        error = 0;
    }
    if (error < 0 || !*entry)
        return error;
    struct found found = {.id = header->id};
    found.edit =
        (struct change_edit){header->kind, header->value,           (uint32_t)header->length,
                             header->time, position + HEADER_BYTES, header->span,
                             header->atime};
    g_array_append_val(journal->found, found);
    return 0;
}

static int load_record(struct loader *loader, struct segment *segment, uint64_t room)
{
    uint64_t position = segment->start + segment->size;
    struct record_header header;
    struct entry *entry = NULL;
    int error = segment_read_header(segment, loader->head.identity, position, &header);
    if (error == 0 && record_size(&header) > room)
        error = -EBADMSG;
    if (error == 0 && header.type == RECORD_CHANGE)
        error = load_change(loader, segment, position, &header, &entry);
    if (error == 0 && header.type == RECORD_EDIT)
        error = load_edit(loader, segment, position, &header, &entry);
    if (error == 0)
        segment_extend(loader->journal, segment, entry, record_size(&header));
    return error;
}

/* Skips one header of damaged bytes. The next record may start right after it. */
static void skip_damage(struct loader *loader, struct segment *segment)
{
    struct loss loss = {segment,
                        {.position = segment->start + segment->size, .size = HEADER_BYTES}};
    GArray *losses = loader->losses;
    struct loss *last = losses->len ? &g_array_index(losses, struct loss, losses->len - 1) : NULL;
    if (last && last->segment == segment && loader->lost_below == loss.range.position)
        last->range.size += HEADER_BYTES;
    else
        g_array_append_val(losses, loss);
    loader->lost_below = loss.range.position + HEADER_BYTES;
    g_hash_table_add(loader->salvage, segment);
    segment_extend(loader->journal, segment, NULL, HEADER_BYTES);
}

static int scan_segment(struct loader *loader, struct segment *segment, uint64_t next_start)
{
    off_t file_size = lseek(segment->fd, 0, SEEK_END);
    if (file_size < 0)
        return -errno;
    uint64_t size = MIN((uint64_t)file_size, next_start - segment->start);
    while (segment->size + HEADER_BYTES <= size) {
        int error = load_record(loader, segment, size - segment->size);
        if (error == -EBADMSG && segment->start + segment->size >= loader->head.synced)
            break;
        if (error == -EBADMSG)
            skip_damage(loader, segment);
        else if (error < 0)
            return error;
    }
    if (segment->start < loader->head.synced)
        loader->present += MIN(segment->size, loader->head.synced - segment->start);
    if (segment->size == (uint64_t)file_size)
        return 0;
    log_info("the journal %s ends in a write that was not completed", loader->journal->directory);
    return disk_truncate(DISK_JOURNAL, segment->fd, segment->size);
}

static int load_segment(struct loader *loader, uint64_t start, uint64_t next_start)
{
    struct journal *journal = loader->journal;
    g_autofree char *path = segment_path(journal->directory, start);
    if (start > journal->end && loader->head.synced != ALL_SYNCED)
        return disk_unlink(DISK_JOURNAL, path);
    int fd = disk_open(DISK_JOURNAL, path, O_RDWR);
    if (fd < 0)
        return fd;
    struct segment *segment = segment_add(journal, start, fd);
    segment->has_waste = true;
    int error = scan_segment(loader, segment, next_start);
    if (error < 0 || segment->size > 0)
        return error;
    g_hash_table_remove(loader->salvage, segment);
    segment_free(g_ptr_array_steal_index(journal->segments, journal->segments->len - 1));
    return disk_unlink(DISK_JOURNAL, path);
}

static int copy_for_salvage(struct loader *loader, const struct segment *segment)
{
    g_autofree char *original = segment_path(loader->journal->directory, segment->start);
    g_autofree char *path =
        g_strdup_printf("%s.damaged-%" PRId64, original, clock_date() / TICKS_PER_SECOND);
    int fd = disk_open(DISK_JOURNAL, path, O_RDWR | O_CREAT);
    if (fd < 0)
        return fd;
    int error = 0;
    for (uint64_t done = 0; error == 0 && done < segment->size; done += EDIT_BYTES_MAX) {
        ssize_t got = disk_read(DISK_JOURNAL, segment->fd, loader->payload, EDIT_BYTES_MAX, done);
        error = got < 0 ? (int)got : disk_write(DISK_JOURNAL, fd, loader->payload, got, done);
    }
    if (error == 0)
        error = disk_sync(DISK_JOURNAL, fd);
    close(fd);
    return error;
}

/* Damaged ranges become gaps only after the salvage copies and the marks are durable. */
static int contain_damage(struct loader *loader)
{
    struct journal *journal = loader->journal;
    log_error("the journal %s is damaged, and changes may be missing; what is left of them is kept "
              "there in *.damaged-*, and files that may be incomplete are not uploaded unasked",
              journal->directory);
    int error = 0;
    for (unsigned i = 0; error == 0 && i < journal->segments->len; i++) {
        if (g_hash_table_contains(loader->salvage, journal->segments->pdata[i]))
            error = copy_for_salvage(loader, journal->segments->pdata[i]);
    }
    for (unsigned i = 0; error == 0 && i < journal->found->len; i++) {
        const struct found *found = &g_array_index(journal->found, struct found, i);
        if (!found->paths || found->record.kind != CHANGE_FILE || found->id >= loader->lost_below)
            continue;
        struct entry *entry = entry_find(journal, found->id);
        entry->header.flags |= CHANGE_DAMAGED;
        error = segment_write_header(journal, entry->segments->pdata[0], entry->id, &entry->header);
    }
    if (error == 0)
        error = journal_sync(journal);
    for (unsigned i = 0; error == 0 && i < loader->losses->len; i++) {
        const struct loss *loss = &g_array_index(loader->losses, struct loss, i);
        error = segment_write_gap(journal, loss->segment, &loss->range);
    }
    return error;
}

int journal_load(struct journal *journal)
{
    g_autoptr(Buffer) payload = buffer_new(EDIT_BYTES_MAX);
    g_autoptr(GArray) losses = g_array_new(false, false, sizeof(struct loss));
    g_autoptr(GHashTable) salvage = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) starts = NULL;
    if (!payload)
        return -ENOMEM;
    struct loader loader = {journal, .payload = payload->bytes, losses, salvage};
    int error = segment_list(journal->directory, &starts);
    if (error == 0)
        error = open_head(journal, starts->len > 0, &loader.head);
    if (error < 0)
        return error;

    journal->identity = loader.head.identity;
    journal->end = loader.head.synced == ALL_SYNCED ? HEADER_BYTES : loader.head.synced;
    journal->directory_dirty = true;
    const uint64_t *start = (const uint64_t *)starts->data;
    for (unsigned i = 0; error == 0 && i < starts->len; i++)
        error = load_segment(&loader, start[i], i + 1 < starts->len ? start[i + 1] : UINT64_MAX);
    journal->synced = MIN(loader.head.synced, journal->end);

    if (loader.present < loader.head.kept)
        loader.lost_below = UINT64_MAX;
    if (error == 0 && loader.lost_below)
        error = contain_damage(&loader);
    if (error == 0 && journal->unreadable->len > 0)
        log_error("the journal %s holds damaged data, whose files cannot be uploaded",
                  journal->directory);
    /* A daemon that was killed has left its last writes in memory only. */
    return error < 0 ? error : journal_checkpoint(journal);
}

/* What cannot be read counts as one change. */
static uint64_t count_in_segment(const char *directory, uint64_t start,
                                 const struct journal_head *head, uint64_t most)
{
    g_autofree char *path = segment_path(directory, start);
    struct segment segment = {.start = start, .fd = disk_open(DISK_JOURNAL, path, O_RDONLY)};
    if (segment.fd < 0)
        return segment.fd != -ENOENT;
    struct record_header header;
    uint64_t position = start;
    uint64_t count = 0;
    int error = 0;
    while (count < most &&
           (error = segment_read_header(&segment, head->identity, position, &header)) == 0) {
        count += header.type == RECORD_CHANGE && !header.finished;
        position += record_size(&header);
    }
    bool reached_end =
        error == -EBADMSG &&
        (position >= head->synced || lseek(segment.fd, 0, SEEK_END) <= (off_t)(position - start));
    close(segment.fd);
    return count + (error && !reached_end);
}

uint64_t journal_count_changes(const char *directory, uint64_t most)
{
    g_autoptr(GArray) starts = NULL;
    if (segment_list(directory, &starts) < 0)
        return 1;
    if (starts->len == 0)
        return 0;
    g_autofree char *path = g_build_filename(directory, HEAD_NAME, NULL);
    int fd = disk_open(DISK_JOURNAL, path, O_RDONLY);
    if (fd < 0)
        return 1;
    struct journal_head head = {0};
    int error = read_head(fd, &head);
    close(fd);
    uint64_t count = 0;
    for (unsigned i = 0; !error && count < most && i < starts->len; i++)
        count +=
            count_in_segment(directory, g_array_index(starts, uint64_t, i), &head, most - count);
    return error ? 1 : count;
}
