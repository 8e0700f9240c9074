#include "smb2_parse.h"

#include <endian.h>
#include <string.h>

#include "cifscache/path.h"
#include "smb2.h"

#define TICKS_BEFORE_1970 (UINT64_C(11644473600) * TICKS_PER_SECOND)
#define TICKS_BEFORE_2500 (UINT64_C(28370000000) * TICKS_PER_SECOND)

static bool take(struct bytes data, void *structure, size_t size)
{
    if (data.length < size)
        return false;
    memcpy(structure, data.start, size);
    return true;
}

static bool locate(const struct chain_link *link, size_t offset, size_t length, struct bytes *data)
{
    size_t tail_offset = SMB2_HEADER_BYTES + link->reply_body.length;
    struct bytes tail = link->reply_tail;

    if (!length || offset < tail_offset || offset - tail_offset > tail.length ||
        length > tail.length - (offset - tail_offset))
        return false;
    *data = (struct bytes){tail.start + (offset - tail_offset), length};
    return true;
}

bool parse_read_reply(const struct chain_link *link, struct bytes *data)
{
    struct smb2_read_reply reply;

    return take(link->reply_body, &reply, sizeof(reply)) &&
           locate(link, reply.offset, le32toh(reply.length), data);
}

bool parse_query_reply(const struct chain_link *link, struct bytes *data)
{
    struct smb2_query_reply reply;

    return take(link->reply_body, &reply, sizeof(reply)) &&
           locate(link, le16toh(reply.offset), le32toh(reply.length), data);
}

/* The version must be the one that the library reports, and it has its own ways with odd times. */
static bool convert(uint64_t written, uint64_t size, uint64_t id, uint32_t dos, struct attr *attr)
{
    if (written < TICKS_BEFORE_1970 + TICKS_PER_SECOND || written > TICKS_BEFORE_2500 ||
        size > INT64_MAX)
        return false;
    *attr = (struct attr){
        .mtime = (int64_t)(written - TICKS_BEFORE_1970),
        .size = dos & DOS_DIRECTORY ? 0 : size,
        .id = id == UINT64_MAX ? 0 : id,
        .flags = dos & DOS_DIRECTORY ? ATTR_DIRECTORY : 0,
    };
    attr_set_readonly(attr, dos & DOS_READONLY);
    return true;
}

bool parse_file_information(struct bytes data, struct attr *attr)
{
    struct file_all_information file;

    return take(data, &file, sizeof(file)) &&
           convert(le64toh(file.written), le64toh(file.size), le64toh(file.id),
                   le32toh(file.attributes), attr);
}

static char *parse_name(const uint8_t *bytes, size_t size)
{
    gunichar2 units[NAME_BYTES_MAX];
    size_t count = size / sizeof(*units);
    glong converted = 0;

    if (!size || size % sizeof(*units) || size > sizeof(units))
        return NULL;
    memcpy(units, bytes, size);
    for (size_t i = 0; i < count; i++)
        units[i] = le16toh(units[i]);

    g_autofree char *name = g_utf16_to_utf8(units, (glong)count, &converted, NULL, NULL);
    return (size_t)converted == count ? g_steal_pointer(&name) : NULL;
}

bool parse_directory_information(struct bytes data, GArray *entries)
{
    for (struct file_id_full_directory_information file; take(data, &file, sizeof(file));) {
        uint32_t dos = le32toh(file.attributes);
        size_t next = le32toh(file.next);
        size_t length = next ? next : data.length;
        struct remote_entry entry;

        /* A listing gives the id of a link, and a stat that of its target. */
        if (length > data.length || length < sizeof(file) ||
            le32toh(file.name_bytes) > length - sizeof(file) ||
            !convert(le64toh(file.written), le64toh(file.size),
                     dos & DOS_REPARSE_POINT ? 0 : le64toh(file.id), dos, &entry.attr) ||
            !(entry.name = parse_name(data.start + sizeof(file), le32toh(file.name_bytes))))
            return false;
        g_array_append_val(entries, entry);
        if (!next)
            return true;
        data = (struct bytes){data.start + next, data.length - next};
    }
    return false;
}
