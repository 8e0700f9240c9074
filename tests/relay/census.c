#include "census.h"

#include <inttypes.h>
#include <string.h>

#define FRAME_PREFIX 4

/* Offsets in a message. */
enum {
    AT_STATUS = 8,
    AT_COMMAND = 12,
    AT_FLAGS = 16,
    AT_NEXT = 20
};
/* Where a READ reply and a WRITE request have their length, and a NEGOTIATE reply its dialect. */
#define AT_DETAIL (SMB2_HEADER + 4)

enum {
    NEGOTIATE = 0,
    SESSION_SETUP = 1,
    CREATE = 5,
    READ = 8,
    WRITE = 9,
    QUERY_DIRECTORY = 14
};
enum {
    FLAG_REPLY = 1,
    FLAG_RELATED = 4,
    FLAG_SIGNED = 8
};
enum {
    MAGIC_ENCRYPTED = 0xfd,
    MAGIC_SMB2 = 0xfe,
    MAGIC_SMB1 = 0xff
};

#define STATUS_PENDING 0x103U
#define STATUS_MORE_PROCESSING_REQUIRED 0xc0000016U
#define STATUS_REQUEST_NOT_ACCEPTED 0xc00000d0U

static const char *const command_names[SMB2_COMMANDS] = {
    "NEGOTIATE",     "SESSION_SETUP", "LOGOFF",   "TREE_CONNECT", "TREE_DISCONNECT",
    "CREATE",        "CLOSE",         "FLUSH",    "READ",         "WRITE",
    "LOCK",          "IOCTL",         "CANCEL",   "ECHO",         "QUERY_DIRECTORY",
    "CHANGE_NOTIFY", "QUERY_INFO",    "SET_INFO", "OPLOCK_BREAK",
};

static uint32_t field(const uint8_t *message, size_t offset)
{
    uint32_t value;

    memcpy(&value, message + offset, sizeof value);
    return GUINT32_FROM_LE(value);
}

static unsigned command_of(const uint8_t *message)
{
    return field(message, AT_COMMAND) & 0xffff;
}

static void count_reply(struct census *census, const uint8_t *message)
{
    uint32_t status = field(message, AT_STATUS);
    unsigned command = command_of(message);

    if (status == STATUS_PENDING || status == STATUS_MORE_PROCESSING_REQUIRED)
        return;
    if (command == SESSION_SETUP && status)
        census->failed_logins++;
    else if (command == SESSION_SETUP)
        census->logins++;
    else if (command == READ && !status)
        census->read_bytes += field(message, AT_DETAIL);
    else if (command == NEGOTIATE && !status)
        census->dialect = field(message, AT_DETAIL) & 0xffff;
}

static uint32_t count_request(struct census *census, struct stream *stream)
{
    unsigned command = command_of(stream->head);

    if (command >= SMB2_COMMANDS)
        return 0;
    census->requests[command]++;
    if (field(stream->head, AT_FLAGS) & FLAG_SIGNED)
        census->signed_requests++;
    if (field(stream->head, AT_FLAGS) & FLAG_RELATED)
        census->related++;
    if (command == WRITE)
        census->written_bytes += field(stream->head, AT_DETAIL);
    if (command == CREATE)
        stream->listing = false;
    if (command == QUERY_DIRECTORY && !stream->listing) {
        stream->listing = true;
        census->listings++;
    }
    return 1U << command;
}

static uint32_t count_message(struct census *census, struct stream *stream)
{
    size_t length = stream->frame_left;
    uint32_t seen = 0;

    if (stream->head[0] == MAGIC_SMB2 && stream->collected >= SMB2_HEADER) {
        size_t next = field(stream->head, AT_NEXT);

        if (next >= stream->collected && next < length)
            length = next;
        if (field(stream->head, AT_FLAGS) & FLAG_REPLY)
            count_reply(census, stream->head);
        else
            seen = count_request(census, stream);
    } else if (stream->from_client) {
        census->encrypted += stream->head[0] == MAGIC_ENCRYPTED;
        census->smb1 += stream->head[0] == MAGIC_SMB1;
    }
    stream->skip = length - stream->collected;
    stream->frame_left -= length;
    return seen;
}

uint32_t census_count(struct census *census, struct stream *stream, const uint8_t *data,
                      size_t size)
{
    uint32_t seen = 0;

    while (size > stream->skip) {
        data += stream->skip;
        size -= stream->skip;
        stream->skip = 0;

        size_t wanted =
            stream->frame_left ? MIN(stream->frame_left, sizeof stream->head) : FRAME_PREFIX;
        size_t taken = MIN(size, wanted - stream->collected);

        memcpy(stream->head + stream->collected, data, taken);
        stream->collected += taken;
        data += taken;
        size -= taken;
        if (stream->collected < wanted)
            break;
        if (stream->frame_left)
            seen |= count_message(census, stream);
        else
            stream->frame_left = GUINT32_SWAP_LE_BE(field(stream->head, 0)) & 0xffffff;
        stream->collected = 0;
    }
    stream->skip -= size;
    return seen;
}

void census_describe(const struct census *census, GString *json)
{
    g_string_append(json, "\"commands\":{");
    for (int i = 0; i < SMB2_COMMANDS; i++)
        g_string_append_printf(json, "%s\"%s\":%" PRIu64, i ? "," : "", command_names[i],
                               census->requests[i]);
    g_string_append_printf(
        json,
        "},\"related\":%" PRIu64 ",\"read_bytes\":%" PRIu64 ",\"written_bytes\":%" PRIu64
        ",\"listings\":%" PRIu64 ",\"logins\":%" PRIu64 ",\"failed_logins\":%" PRIu64
        ",\"encrypted\":%" PRIu64 ",\"signed\":%" PRIu64 ",\"smb1\":%" PRIu64 ",\"dialect\":%u",
        census->related, census->read_bytes, census->written_bytes, census->listings,
        census->logins, census->failed_logins, census->encrypted, census->signed_requests,
        census->smb1, census->dialect);
}

int smb2_command_named(const char *name)
{
    for (int i = 0; i < SMB2_COMMANDS; i++)
        if (g_str_equal(name, command_names[i]))
            return i;
    return -1;
}

void smb2_refuse_session(uint8_t *data, size_t size)
{
    uint32_t status = GUINT32_TO_LE(STATUS_REQUEST_NOT_ACCEPTED);
    uint8_t *message = data + FRAME_PREFIX;

    if (size >= FRAME_PREFIX + SMB2_HEADER && message[0] == MAGIC_SMB2 &&
        command_of(message) == SESSION_SETUP)
        memcpy(message + AT_STATUS, &status, sizeof status);
}

void smb2_unrelate(uint8_t *data, size_t size)
{
    for (size_t at = FRAME_PREFIX, next = 1;
         next && at + SMB2_HEADER <= size && data[at] == MAGIC_SMB2; at += next) {
        data[at + AT_FLAGS] &= ~FLAG_RELATED;
        next = field(data + at, AT_NEXT);
    }
}
