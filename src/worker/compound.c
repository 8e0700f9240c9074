/*
 * A stat, a listing or the read of a whole file in one round trip: the open, the query and the
 * close go as one message. They change nothing, so after anything but a plain success the request
 * is repeated through libsmbclient, which then determines the error.
 */
#include "compound.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "ntstatus.h"

/* About 18,000 entries. A longer listing is fetched again in steps. */
#define LISTING_ROOM (UINT32_C(2) << 20)
#define SMALL_ROOM 16384
#define PATH_UNITS_MAX 4096
/* Compounds are disabled after the server has refused this many in a row. */
#define REFUSALS_MAX 3

static const uint8_t NO_TAIL[1]; /* a tail may not be empty */
static const uint8_t EVERY_NAME[] = {'*', 0};

static unsigned refusals;

void compound_clear(struct compound *compound)
{
    chain_clear(&compound->chain);
    g_free(compound->path);
}

/* To the library, "@GMT-" in a path names a snapshot. */
bool compound_begin(struct compound *compound, const struct call *call, uint32_t access,
                    uint32_t options, uint32_t room)
{
    glong count = 0;

    if (call->request.flags & REMOTE_IN_STEPS || chain_room() < MAX(room, SMALL_ROOM) ||
        strstr(call->path, "@GMT-"))
        return false;
    compound->path = g_utf8_to_utf16(call->path, -1, NULL, &count, NULL);
    if (!compound->path || count > PATH_UNITS_MAX)
        return false;
    for (gunichar2 *unit = compound->path; *unit; unit++)
        *unit = htole16(*unit == '/' ? '\\' : *unit);

    size_t path_bytes = count * sizeof(gunichar2);
    compound->create = (struct smb2_create){
        .structure_size = htole16(sizeof(struct smb2_create) + 1),
        .impersonation = htole32(IMPERSONATE),
        .access = htole32(access | ACCESS_READ_ATTRIBUTES),
        .share = htole32(SHARE_ALL),
        .disposition = htole32(DISPOSITION_OPEN),
        .options = htole32(options),
        .name_offset = htole16(SMB2_HEADER_BYTES + sizeof(struct smb2_create)),
        .name_bytes = htole16(path_bytes),
    };
    chain_add(&compound->chain, SMB2_CREATE, BYTES_OF(compound->create),
              (struct bytes){(const uint8_t *)compound->path, MAX(path_bytes, 1)}, 0);
    return true;
}

static uint32_t close_and_run(struct chain *chain, struct smb2_file_id file)
{
    struct smb2_close request = {.structure_size = htole16(sizeof(request)), .file = file};
    struct chain_link *link = chain_add(chain, SMB2_CLOSE, BYTES_OF(request), (struct bytes){0}, 0);

    chain_run(chain);
    link->body = (struct bytes){0};
    return link->status;
}

void compound_close_and_run(struct compound *compound)
{
    struct smb2_file_id file;
    CHAIN(alone);

    if (close_and_run(&compound->chain, OPENED_FILE) != 0 &&
        parse_create_reply(&compound->chain.links[0], &file))
        close_and_run(&alone, file);
}

bool compound_is_refusal(uint32_t status)
{
    return status == STATUS_INTERNAL_ERROR || status == STATUS_NOT_SUPPORTED ||
           status == STATUS_INVALID_PARAMETER || status == STATUS_FILE_CLOSED;
}

static bool was_refused(const struct chain *chain)
{
    for (const struct chain_link *link = chain->links; link < chain->links + chain->count; link++) {
        if (link->status)
            return compound_is_refusal(link->status);
    }
    return false;
}

static bool note_outcome(const struct compound *compound, struct call *call, bool answered)
{
    call->reply.trips++;
    call->reply.flags |= REPLY_WAS_COMPOUND;
    if (answered)
        refusals = 0;
    else if (was_refused(&compound->chain) && ++refusals >= REFUSALS_MAX)
        chain_disable();
    return answered;
}

struct chain_link *compound_add_query(struct chain *chain, struct smb2_query_info *query,
                                      struct smb2_file_id file)
{
    *query = (struct smb2_query_info){
        .structure_size = htole16(sizeof(*query) + 1),
        .type = INFO_OF_FILE,
        .class = FILE_ALL_INFORMATION,
        .room = htole32(SMALL_ROOM),
        .file = file,
    };
    return chain_add(chain, SMB2_QUERY_INFO, BYTES_OF(*query), BYTES_OF(NO_TAIL), SMALL_ROOM);
}

/* Ends the compound with a query of the file's attributes, and runs it. */
static bool run_for_attr(struct compound *compound, struct attr *attr)
{
    struct smb2_query_info query;
    struct chain_link *link = compound_add_query(&compound->chain, &query, OPENED_FILE);
    struct file_facts facts;
    struct bytes data;

    compound_close_and_run(compound);
    link->body = (struct bytes){0};
    if (!parse_query_reply(link, &data) || !parse_file_information(data, &facts) || facts.odd_mtime)
        return false;
    *attr = facts.attr;
    return true;
}

bool compound_stat(struct call *call, int *error)
{
    COMPOUND(compound);

    if (!compound_begin(&compound, call, 0, 0, 0))
        return false;

    bool found = run_for_attr(&compound, &call->reply.attr);
    bool missing = compound.chain.links[0].status == STATUS_OBJECT_NAME_NOT_FOUND;
    *error = missing ? -ENOENT : 0;
    return note_outcome(&compound, call, found || missing);
}

/* The attributes come after the data, so that they show an edit that the data may hold. */
bool compound_read(struct call *call)
{
    uint32_t length = MIN(call->request.length, REMOTE_IO_MAX);
    struct smb2_read request = {
        .structure_size = htole16(sizeof(request) + 1),
        .length = htole32(length),
        .offset = htole64(call->request.offset),
        .file = OPENED_FILE,
    };
    struct bytes data;
    COMPOUND(compound);

    if (!length || !compound_begin(&compound, call, ACCESS_READ_DATA, MUST_BE_FILE, length))
        return false;

    struct chain_link *read =
        chain_add(&compound.chain, SMB2_READ, BYTES_OF(request), BYTES_OF(NO_TAIL), length);
    bool whole = run_for_attr(&compound, &call->reply.attr) && parse_read_reply(read, &data) &&
                 data.length == length;
    if (whole) {
        memcpy(shared->data, data.start, length);
        call->reply.value = length;
    }
    return note_outcome(&compound, call, whole);
}

static struct smb2_query_directory directory_query(uint32_t room)
{
    return (struct smb2_query_directory){
        .structure_size = htole16(sizeof(struct smb2_query_directory) + 1),
        .class = FILE_ID_FULL_DIRECTORY_INFORMATION,
        .file = OPENED_FILE,
        .pattern_offset = htole16(SMB2_HEADER_BYTES + sizeof(struct smb2_query_directory)),
        .pattern_bytes = htole16(sizeof(EVERY_NAME)),
        .room = htole32(room),
    };
}

static void clear_entry(void *entry)
{
    g_free(((struct remote_entry *)entry)->name);
}

/* Only a second query that finds nothing proves the first complete. */
bool compound_list(struct call *call, size_t *count)
{
    uint32_t room = MIN(chain_room(), LISTING_ROOM);
    struct smb2_query_directory queries[] = {directory_query(room), directory_query(SMALL_ROOM)};
    struct bytes data;
    COMPOUND(compound);

    if (!compound_begin(&compound, call, ACCESS_READ_DATA, MUST_BE_DIRECTORY, room))
        return false;

    struct chain *chain = &compound.chain;
    struct chain_link *all =
        chain_add(chain, SMB2_QUERY_DIRECTORY, BYTES_OF(queries[0]), BYTES_OF(EVERY_NAME), room);
    struct chain_link *rest = chain_add(chain, SMB2_QUERY_DIRECTORY, BYTES_OF(queries[1]),
                                        BYTES_OF(EVERY_NAME), SMALL_ROOM);
    compound_close_and_run(&compound);

    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct remote_entry));
    g_array_set_clear_func(entries, clear_entry);
    bool whole = rest->status == STATUS_NO_MORE_FILES && parse_query_reply(all, &data) &&
                 parse_directory_information(data, entries);
    for (unsigned i = 0; whole && i < entries->len; i++) {
        const struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);

        ipc_add_record(WIRE_ENTRIES, (struct wire_record){.attr = entry->attr}, entry->name);
    }
    *count = whole ? entries->len : 0;
    return note_outcome(&compound, call, whole);
}
