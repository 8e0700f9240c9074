#include "smb2_parse.h"

#include <endian.h>
#include <string.h>

#include "cifscache/path.h"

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

bool parse_create_reply(const struct chain_link *link, struct smb2_file_id *file)
{
    struct smb2_create_reply reply;

    if (!take(link->reply_body, &reply, sizeof(reply)))
        return false;
    *file = reply.file;
    return true;
}

bool parse_write_reply(const struct chain_link *link, uint32_t sent, uint32_t *taken)
{
    struct smb2_write_reply reply;

    if (!take(link->reply_body, &reply, sizeof(reply)) || !reply.length ||
        le32toh(reply.length) > sent)
        return false;
    *taken = le32toh(reply.length);
    return true;
}

/*
 * Returns 0 for a time before 1970 or far in the future. The library has its own rules for those,
 * and a file must have the same version whichever way it was read.
 */
static int64_t ticks_from_smb2_time(uint64_t time)
{
    if (time < TICKS_BEFORE_1970 + TICKS_PER_SECOND || time > TICKS_BEFORE_2500)
        return 0;
    return (int64_t)(time - TICKS_BEFORE_1970);
}

uint64_t smb2_time_from_ticks(int64_t ticks)
{
    uint64_t time = (uint64_t)ticks + TICKS_BEFORE_1970;

    return ticks_from_smb2_time(time) ? time : 0;
}

static bool convert(uint64_t written, uint64_t size, uint64_t id, uint32_t dos, struct attr *attr)
{
    if (size > INT64_MAX)
        return false;
    *attr = (struct attr){
        .mtime = ticks_from_smb2_time(written),
        .size = dos & DOS_DIRECTORY ? 0 : size,
        .id = id == UINT64_MAX ? 0 : id,
        .flags = dos & DOS_DIRECTORY ? ATTR_DIRECTORY : 0,
    };
    attr_set_readonly(attr, dos & DOS_READONLY);
    return true;
}

/* Samba 4.17 can take the second of a derived time from one time, and its fraction from another. */
static bool is_same_second(uint64_t one, uint64_t other)
{
    return le64toh(one) / TICKS_PER_SECOND == le64toh(other) / TICKS_PER_SECOND;
}

static bool convert_facts(const struct file_all_information *file, struct file_facts *facts)
{
    uint32_t dos = le32toh(file->attributes);

    if (!convert(le64toh(file->written), le64toh(file->size), le64toh(file->id), dos, &facts->attr))
        return false;
    facts->odd_mtime = !facts->attr.mtime;
    facts->born = ticks_from_smb2_time(le64toh(file->created));
    facts->born_may_be_derived = is_same_second(file->created, file->accessed) ||
                                 is_same_second(file->created, file->written) ||
                                 is_same_second(file->created, file->changed);
    facts->dos = dos;
    return true;
}

bool parse_file_information(struct bytes data, struct file_facts *facts)
{
    struct file_all_information file;

    return take(data, &file, sizeof(file)) && convert_facts(&file, facts);
}

bool parse_close_reply(const struct chain_link *link, struct file_facts *facts)
{
    struct smb2_close_reply reply;

    if (!take(link->reply_body, &reply, sizeof(reply)) ||
        !(le16toh(reply.flags) & CLOSE_WITH_ATTRIBUTES))
        return false;

    const struct file_all_information file = {
        .created = reply.created,
        .accessed = reply.accessed,
        .written = reply.written,
        .changed = reply.changed,
        .attributes = reply.attributes,
        .size = reply.size,
    };
    return convert_facts(&file, facts);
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
            !entry.attr.mtime ||
            !(entry.name = parse_name(data.start + sizeof(file), le32toh(file.name_bytes))))
            return false;
        g_array_append_val(entries, entry);
        if (!next)
            return true;
        data = (struct bytes){data.start + next, data.length - next};
    }
    return false;
}
