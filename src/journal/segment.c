/* Segment files, and the account of which change has which part of them. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "private.h"

#define SEGMENT_NAME "%016" PRIx64 ".log"

struct segment *segment_add(struct journal *journal, uint64_t start, int fd)
{
    struct segment *segment = g_new0(struct segment, 1);
    segment->start = start;
    segment->fd = fd;
    segment->extents = g_array_new(false, false, sizeof(struct extent));
    g_ptr_array_add(journal->segments, segment);
    journal->directory_dirty = true;
    return segment;
}

void segment_free(void *segment)
{
    struct segment *self = segment;
    close(self->fd);
    g_array_unref(self->extents);
    g_free(self);
}

uint64_t segment_footprint(const struct segment *segment)
{
    return (segment->size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK - segment->freed;
}

void segment_touch(struct journal *journal, struct segment *segment)
{
    segment->dirty = true;
    journal->writes++;
}

void segment_extend(struct journal *journal, struct segment *segment, struct entry *entry,
                    uint64_t size)
{
    INVARIANT(size % HEADER_BYTES == 0 && !segment->doomed);
    struct extent added = {segment->start + segment->size, size, entry ? entry->id : 0, 0};
    GArray *extents = segment->extents;
    if (extents->len > 0 && g_array_index(extents, struct extent, extents->len - 1).id == added.id)
        g_array_index(extents, struct extent, extents->len - 1).size += size;
    else
        g_array_append_val(extents, added);

    GPtrArray *held = entry ? entry->segments : NULL;
    if (held && (held->len == 0 || held->pdata[held->len - 1] != segment)) {
        g_ptr_array_add(held, segment);
        segment->holders++;
    }

    journal->used -= segment_footprint(segment);
    segment->size += size;
    journal->used += segment_footprint(segment);
    journal->end = MAX(journal->end, segment->start + segment->size);
    segment_touch(journal, segment);
}

struct entry *entry_add(struct journal *journal, uint64_t id, const struct record_header *header)
{
    struct entry *entry = g_new(struct entry, 1);
    *entry = (struct entry){.id = id, .header = *header, .segments = g_ptr_array_new()};
    g_hash_table_insert(journal->entries, &entry->id, entry);
    return entry;
}

struct entry *entry_find(struct journal *journal, uint64_t id)
{
    return g_hash_table_lookup(journal->entries, &id);
}

void entry_free(void *entry)
{
    struct entry *self = entry;
    g_ptr_array_unref(self->segments);
    g_free(self);
}

char *segment_path(const char *directory, uint64_t start)
{
    return g_strdup_printf("%s/" SEGMENT_NAME, directory, start);
}

int segment_list(const char *directory, GArray **starts)
{
    struct dirent **names = NULL;
    int count = scandir(directory, &names, NULL, alphasort);
    if (count < 0)
        return -errno;
    *starts = g_array_new(false, false, sizeof(uint64_t));
    for (int i = 0; i < count; i++) {
        uint64_t start = g_ascii_strtoull(names[i]->d_name, NULL, 16);
        g_autofree char *expected = g_strdup_printf(SEGMENT_NAME, start);
        if (g_str_equal(names[i]->d_name, expected))
            g_array_append_val(*starts, start);
        free(names[i]);
    }
    free((void *)names);
    return 0;
}

static int read_exactly(const struct segment *segment, uint64_t position, void *bytes,
                        size_t length)
{
    ssize_t got = disk_read(DISK_JOURNAL, segment->fd, bytes, length, position - segment->start);
    if (got < 0)
        return (int)got;
    return (size_t)got == length ? 0 : -EBADMSG;
}

int segment_read_header(const struct segment *segment, uint64_t identity, uint64_t position,
                        struct record_header *header)
{
    uint8_t bytes[HEADER_BYTES];
    int error = read_exactly(segment, position, bytes, sizeof(bytes));
    if (error < 0)
        return error;
    return header_decode(bytes, identity + position, header) ? 0 : -EBADMSG;
}

int segment_read_payload(const struct segment *segment, uint64_t position,
                         const struct record_header *header, void *payload)
{
    int error = read_exactly(segment, position + HEADER_BYTES, payload, header->length);
    if (error < 0)
        return error;
    return payload_sum(payload, header->length) == header->payload_sum ? 0 : -EBADMSG;
}

int segment_write_header(struct journal *journal, struct segment *segment, uint64_t position,
                         const struct record_header *header)
{
    INVARIANT((position - segment->start) % HEADER_BYTES == 0);
    uint8_t bytes[HEADER_BYTES];
    header_encode(header, journal->identity + position, bytes);
    int error =
        disk_write(DISK_JOURNAL, segment->fd, bytes, sizeof(bytes), position - segment->start);
    pthread_mutex_lock(&journal->lock);
    segment_touch(journal, segment);
    pthread_mutex_unlock(&journal->lock);
    return error;
}

int segment_write_gap(struct journal *journal, struct segment *segment, const struct extent *gap)
{
    struct record_header header = {.type = RECORD_GAP, .length = gap->size - HEADER_BYTES};
    return segment_write_header(journal, segment, gap->position, &header);
}
