#include "format.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "cifscache/path.h"
#include "cifscache/xattrs.h"

#define MAGIC "CIFSJRNL"
#define MAGIC_BYTES 8
#define SUM_BYTES 8
#define STRINGS_OF_FORMAT_1 4
#define CHANGE_PAYLOAD_MAX (UINT64_C(256) << 10)

static void put(uint8_t **cursor, uint64_t value, size_t width)
{
    uint64_t little = GUINT64_TO_LE(value);
    memcpy(*cursor, &little, width);
    *cursor += width;
}

static uint64_t take(const uint8_t **cursor, size_t width)
{
    uint64_t little = 0;
    memcpy(&little, *cursor, width);
    *cursor += width;
    return GUINT64_FROM_LE(little);
}

static void put_checksum(uint8_t *bytes, size_t length, uint64_t salt)
{
    uint8_t *sum = bytes + length - SUM_BYTES;
    put(&sum, XXH3_64bits_withSeed(bytes, length - SUM_BYTES, salt), SUM_BYTES);
}

static bool has_valid_checksum(const uint8_t *bytes, size_t length, uint64_t salt)
{
    const uint8_t *sum = bytes + length - SUM_BYTES;
    return take(&sum, SUM_BYTES) == XXH3_64bits_withSeed(bytes, length - SUM_BYTES, salt);
}

uint64_t payload_sum(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}

void head_encode(const struct journal_head *head, uint8_t bytes[HEAD_BYTES])
{
    uint8_t *cursor = mempcpy(bytes, MAGIC, MAGIC_BYTES);
    put(&cursor, JOURNAL_FORMAT, 8);
    put(&cursor, head->identity, 8);
    put(&cursor, head->synced, 8);
    put(&cursor, head->kept, 8);
    put_checksum(bytes, HEAD_BYTES, 0);
}

int head_decode(const uint8_t bytes[HEAD_BYTES], struct journal_head *head)
{
    if (memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return -EBADMSG;
    const uint8_t *cursor = bytes + MAGIC_BYTES;
    uint64_t format = take(&cursor, 8);
    if (format > JOURNAL_FORMAT)
        return -EPROTONOSUPPORT;
    if (!has_valid_checksum(bytes, HEAD_BYTES, 0))
        return -EBADMSG;
    head->identity = take(&cursor, 8);
    head->synced = take(&cursor, 8);
    head->kept = take(&cursor, 8);
    head->is_older = format < JOURNAL_FORMAT;
    return 0;
}

static void put_subject(uint8_t **cursor, const struct change_subject *subject)
{
    put(cursor, (uint64_t)subject->base.mtime, 8);
    put(cursor, subject->base.size, 8);
    put(cursor, subject->base.id, 8);
    put(cursor, subject->base.flags, 4);
    put(cursor, (uint64_t)subject->diverted_at, 8);
}

static void take_subject(const uint8_t **cursor, struct change_subject *subject)
{
    subject->base = (struct attr){.mtime = (int64_t)take(cursor, 8)};
    subject->base.size = take(cursor, 8);
    subject->base.id = take(cursor, 8);
    subject->base.flags = (uint32_t)take(cursor, 4);
    subject->diverted_at = (int64_t)take(cursor, 8);
}

void header_encode(const struct record_header *header, uint64_t salt, uint8_t bytes[HEADER_BYTES])
{
    uint8_t *cursor = bytes;
    put(&cursor, header->type, 1);
    put(&cursor, header->kind, 1);
    put(&cursor, header->progress.state, 1);
    put(&cursor, header->finished, 1);
    put(&cursor, header->flags, 4);
    put(&cursor, header->length, 8);
    put(&cursor, (uint64_t)header->time, 8);
    put(&cursor, header->id, 8);
    /* Each type keeps what format 2 has added in fields that it had no use for. */
    bool is_edit = header->type == RECORD_EDIT;
    const struct change_subject more = {.base = {header->atime, header->span}};

    put(&cursor, is_edit ? header->value : (uint64_t)header->atime, 8);
    put_subject(&cursor, is_edit ? &more : &header->progress.subject);
    put_subject(&cursor, &header->progress.victim);
    put(&cursor, header->payload_sum, 8);
    put_checksum(bytes, HEADER_BYTES, salt);
}

bool header_is_valid(const struct record_header *header)
{
    switch (header->type) {
    case RECORD_CHANGE:
        return header->kind >= CHANGE_FILE && header->kind <= CHANGE_XATTR &&
               header->length <= CHANGE_PAYLOAD_MAX;
    case RECORD_EDIT:
        if (header->kind == EDIT_WRITE)
            return header->length <= EDIT_BYTES_MAX && header->value <= INT64_MAX - header->length;
        return header->kind >= EDIT_TRUNCATE && header->kind <= EDIT_ATIME && header->length == 0 &&
               header->value <= INT64_MAX && header->span <= INT64_MAX - header->value;
    case RECORD_GAP:
        return header->length <= INT64_MAX;
    }
    return false;
}

bool header_decode(const uint8_t bytes[HEADER_BYTES], uint64_t salt, struct record_header *header)
{
    const uint8_t *cursor = bytes;
    header->type = (enum record_type)take(&cursor, 1);
    header->kind = (unsigned)take(&cursor, 1);
    header->progress.state = (enum change_state)take(&cursor, 1);
    header->finished = take(&cursor, 1) != 0;
    header->flags = (uint32_t)take(&cursor, 4);
    header->length = take(&cursor, 8);
    header->time = (int64_t)take(&cursor, 8);
    header->id = take(&cursor, 8);
    header->value = take(&cursor, 8);
    take_subject(&cursor, &header->progress.subject);
    take_subject(&cursor, &header->progress.victim);
    header->payload_sum = take(&cursor, 8);

    bool is_edit = header->type == RECORD_EDIT;
    header->atime = is_edit ? header->progress.subject.base.mtime : (int64_t)header->value;
    header->span = is_edit ? header->progress.subject.base.size : 0;
    return header_is_valid(header) && has_valid_checksum(bytes, HEADER_BYTES, salt);
}

GString *paths_encode(const struct change_record *record)
{
    STRINGS_OF(strings, record);
    GString *payload = g_string_new(NULL);
    size_t count = RECORD_STRINGS;

    while (count > STRINGS_OF_FORMAT_1 && !*strings[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        if (*strings[i])
            g_string_append(g_string_append_c(payload, '/'), *strings[i]);
        g_string_append_c(payload, '\0');
    }
    return payload;
}

bool paths_decode(char *payload, size_t length, struct change_record *record)
{
    STRINGS_OF(strings, record);

    for (size_t i = 0; i < RECORD_STRINGS; i++) {
        size_t used = length ? strnlen(payload, length) : 0;

        *strings[i] = NULL;
        if (!length && i >= STRINGS_OF_FORMAT_1)
            continue;
        if (used == length ||
            (used > 0 && (payload[0] != '/' || (i < RECORD_PATHS && !path_is_valid(payload + 1)))))
            return false;
        *strings[i] = used > 0 ? payload + 1 : NULL;
        payload += used + 1;
        length -= used + 1;
    }
    if (record->kind == CHANGE_XATTR && !(record->xattr && xattr_name_is_valid(record->xattr)))
        return false;
    return length == 0 && record->path && (record->to || record->kind != CHANGE_LINK);
}
