#include "census.h"

#include <inttypes.h>
#include <string.h>

/* Where a READ reply and a WRITE request have their length, and a NEGOTIATE reply its dialect. */
#define AT_DETAIL (SMB2_HEADER + 4)
/* The volatile half of a handle, in a CREATE reply and in a QUERY_DIRECTORY request. */
#define AT_OPENED (SMB2_HEADER + 72)
#define AT_LISTED (SMB2_HEADER + 16)

static const char *const command_names[SMB2_COMMANDS] = {
    "NEGOTIATE",     "SESSION_SETUP", "LOGOFF",   "TREE_CONNECT", "TREE_DISCONNECT",
    "CREATE",        "CLOSE",         "FLUSH",    "READ",         "WRITE",
    "LOCK",          "IOCTL",         "CANCEL",   "ECHO",         "QUERY_DIRECTORY",
    "CHANGE_NOTIFY", "QUERY_INFO",    "SET_INFO", "OPLOCK_BREAK",
};

/* Returns whether the handle is new. */
static bool note_listed(struct listed *listed, uint64_t id)
{
    for (unsigned i = 0; i < MIN(listed->count, LISTINGS_KEPT); i++)
        if (listed->ids[i] == id)
            return false;
    listed->ids[listed->count++ % LISTINGS_KEPT] = id;
    return true;
}

static bool starts_listing(struct stream *stream)
{
    bool first = !stream->listing;

    stream->listing = true;
    if (field(stream->head, AT_FLAGS) & FLAG_RELATED)
        return first;
    return note_listed(stream->listed, get_field(stream->head, AT_LISTED, 8));
}

static void count_reply(struct census *census, struct stream *stream)
{
    const uint8_t *message = stream->head;
    uint32_t status = field(message, AT_STATUS);
    unsigned command = command_of(message);

    if (status == STATUS_PENDING || status == STATUS_MORE_PROCESSING_REQUIRED)
        return;
    census->answered += is_about_files(command);
    if (command == CREATE && !status)
        stream->opened = get_field(message, AT_OPENED, 8);
    else if (command == QUERY_DIRECTORY && field(message, AT_FLAGS) & FLAG_RELATED)
        note_listed(stream->listed, stream->opened);
    else if (command == SESSION_SETUP && status)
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
    census->asked += is_about_files(command);
    if (is_about_files(command) && field(stream->head, AT_FLAGS) & FLAG_RELATED)
        census->related++;
    if (command == WRITE)
        census->written_bytes += field(stream->head, AT_DETAIL);
    if (command == CREATE)
        stream->listing = false;
    if (command == QUERY_DIRECTORY)
        census->listings += starts_listing(stream);
    return 1U << command;
}

/* The length of the current message, as far as it is known by now. */
static size_t message_length(const struct stream *stream)
{
    bool has_header = stream->head[0] == MAGIC_SMB2 && stream->collected >= SMB2_HEADER;
    size_t next = has_header ? field(stream->head, AT_NEXT) : 0;

    return next >= SMB2_HEADER && next < stream->frame_left ? next : stream->frame_left;
}

static size_t bytes_wanted(const struct stream *stream)
{
    if (!stream->frame_left)
        return FRAME_PREFIX;
    return MIN(message_length(stream),
               stream->collected < SMB2_HEADER ? SMB2_HEADER : sizeof stream->head);
}

static uint32_t count_message(struct census *census, struct stream *stream)
{
    size_t length = message_length(stream);
    uint32_t seen = 0;

    if (stream->head[0] == MAGIC_SMB2 && stream->collected >= SMB2_HEADER) {
        if (field(stream->head, AT_FLAGS) & FLAG_REPLY)
            count_reply(census, stream);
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

        size_t taken = MIN(size, bytes_wanted(stream) - stream->collected);

        memcpy(stream->head + stream->collected, data, taken);
        stream->collected += taken;
        data += taken;
        size -= taken;
        if (stream->collected < bytes_wanted(stream))
            continue;
        if (stream->frame_left)
            seen |= count_message(census, stream);
        else
            stream->frame_left = frame_length(stream->head);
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
