/* The bodies of requests. */
#include <string.h>

#include "chain.h"

#define CONTEXT_BYTES 24
#define CONTEXT_ALIGNMENT 8

/* An odd structure size says that a tail follows, and it may then not be empty. */
#define SIZE_WITH_TAIL(body) htole16(sizeof(body) + 1)
#define TAIL_OFFSET(body) (SMB2_HEADER_BYTES + sizeof(body))

static const uint8_t NO_TAIL[1];
static const uint8_t EVERY_NAME[] = {'*', 0};

static size_t padded_name_bytes(size_t name_bytes)
{
    return (name_bytes / CONTEXT_ALIGNMENT + 1) * CONTEXT_ALIGNMENT;
}

static void append_padded(GByteArray *input, const void *bytes, size_t length, size_t padded)
{
    static const uint8_t zeros[CONTEXT_ALIGNMENT];

    g_byte_array_append(input, bytes, length);
    g_byte_array_append(input, zeros, padded - length);
}

/* The size of `data` is a multiple of the alignment. */
static void add_context(GByteArray *input, const char *name, struct bytes data, bool is_last)
{
    const struct smb2_create_context context = {
        .next = htole32(is_last ? 0 : CONTEXT_BYTES + data.length),
        .name_offset = htole16(sizeof(context)),
        .name_bytes = htole16(strlen(name)),
        .data_offset = htole16(data.length ? CONTEXT_BYTES : 0),
        .data_bytes = htole32(data.length),
    };

    g_byte_array_append(input, (const uint8_t *)&context, sizeof(context));
    append_padded(input, name, strlen(name), CONTEXT_ALIGNMENT);
    g_byte_array_append(input, data.start, data.length);
}

GBytes *encode_create_input(const struct opening *opening, const struct smb2_lease_key *key,
                            uint32_t *name_bytes)
{
    const char *path = opening->path;
    const uint64_t snapshot = htole64(smb2_time_from_ticks(setup->snapshot));
    const struct smb2_lease lease = {.key = *key, .state = htole32(opening->lease)};
    g_autofree char *whole = transport.dfs_prefix
                                 ? g_strconcat(transport.dfs_prefix, *path ? "/" : "", path, NULL)
                                 : NULL;
    g_autoptr(GBytes) name = path_encode(whole ? whole : path);

    if (!name || g_bytes_get_size(name) > UINT16_MAX)
        return NULL;
    *name_bytes = g_bytes_get_size(name);

    GByteArray *input = g_byte_array_new();
    append_padded(input, g_bytes_get_data(name, NULL), *name_bytes, padded_name_bytes(*name_bytes));
    if (opening->lease)
        add_context(input, CONTEXT_LEASE, BYTES_OF(lease), false);
    if (setup->snapshot && !opening->is_of_today)
        add_context(input, CONTEXT_SNAPSHOT, BYTES_OF(snapshot), false);
    if (opening->asks_rights)
        add_context(input, CONTEXT_RIGHTS, (struct bytes){0}, false);
    add_context(input, CONTEXT_FILE_ID, (struct bytes){0}, true);
    return g_byte_array_free_to_bytes(input);
}

static struct bytes encode_create(struct step *step)
{
    const struct opening *opening = &step->chain->opening;
    bool creates = opening->creates && !step->chain->reopens;
    size_t contexts_at = padded_name_bytes(step->length);

    step->packet.names_dfs_path = transport.dfs_prefix;
    step->body.create = (struct smb2_create){
        .structure_size = SIZE_WITH_TAIL(step->body.create),
        .oplock = opening->lease ? OPLOCK_IS_LEASE : 0,
        .impersonation = htole32(IMPERSONATE),
        .access = htole32(opening->access | ACCESS_READ_ATTRIBUTES),
        .attributes = htole32(creates ? DOS_NORMAL : 0),
        .share = htole32(SHARE_ALL),
        .disposition = htole32(creates ? DISPOSITION_CREATE : DISPOSITION_OPEN),
        .options = htole32(opening->options),
        .name_offset = htole16(TAIL_OFFSET(step->body.create)),
        .name_bytes = htole16(step->length),
        .contexts_offset = htole32(TAIL_OFFSET(step->body.create) + contexts_at),
        .contexts_bytes = htole32(g_bytes_get_size(step->input) - contexts_at),
    };
    return BYTES_OF(step->body.create);
}

static struct bytes encode_transfer(struct step *step, struct smb2_file_id file)
{
    if (step->command == SMB2_READ) {
        step->packet.room = step->length;
        step->body.read = (struct smb2_read){
            .structure_size = SIZE_WITH_TAIL(step->body.read),
            .length = htole32(step->length),
            .offset = htole64(step->offset),
            .file = file,
        };
        return BYTES_OF(step->body.read);
    }
    step->packet.tail = (struct bytes){step->data, step->length};
    step->body.write = (struct smb2_write){
        .structure_size = SIZE_WITH_TAIL(step->body.write),
        .data_offset = htole16(TAIL_OFFSET(step->body.write)),
        .length = htole32(step->length),
        .offset = htole64(step->offset),
        .file = file,
    };
    return BYTES_OF(step->body.write);
}

static struct bytes encode_question(struct step *step, struct smb2_file_id file)
{
    if (step->command == SMB2_QUERY_INFO) {
        step->body.query = (struct smb2_query_info){
            .structure_size = SIZE_WITH_TAIL(step->body.query),
            .type = step->type,
            .class = step->class,
            .room = htole32(step->room),
            .file = file,
        };
        return BYTES_OF(step->body.query);
    }
    if (step->command == SMB2_CHANGE_NOTIFY) {
        step->packet.tail = (struct bytes){0};
        step->packet.reports_pending = true;
        step->body.notify = (struct smb2_change_notify){
            .structure_size = htole16(sizeof(step->body.notify)),
            .flags = htole16(WATCH_TREE),
            .room = htole32(step->room),
            .file = file,
            .filter = htole32(step->class),
        };
        return BYTES_OF(step->body.notify);
    }
    step->packet.tail = BYTES_OF(EVERY_NAME);
    step->body.list = (struct smb2_query_directory){
        .structure_size = SIZE_WITH_TAIL(step->body.list),
        .class = FILE_ID_FULL_DIRECTORY_INFORMATION,
        .file = file,
        .pattern_offset = htole16(TAIL_OFFSET(step->body.list)),
        .pattern_bytes = htole16(sizeof(EVERY_NAME)),
        .room = htole32(step->room),
    };
    return BYTES_OF(step->body.list);
}

static struct bytes encode_command(struct step *step, struct smb2_file_id file)
{
    uint32_t input_bytes = step->input ? g_bytes_get_size(step->input) : 0;

    if (step->command == SMB2_SET_INFO) {
        step->body.set = (struct smb2_set_info){
            .structure_size = SIZE_WITH_TAIL(step->body.set),
            .type = INFO_OF_FILE,
            .class = step->class,
            .length = htole32(input_bytes),
            .offset = htole16(TAIL_OFFSET(step->body.set)),
            .file = file,
        };
        return BYTES_OF(step->body.set);
    }
    step->body.ioctl = (struct smb2_ioctl){
        .structure_size = SIZE_WITH_TAIL(step->body.ioctl),
        .code = htole32(step->class),
        .file = file,
        .input_offset = htole32(input_bytes ? TAIL_OFFSET(step->body.ioctl) : 0),
        .input_bytes = htole32(input_bytes),
        .room = htole32(step->room),
        .flags = htole32(IOCTL_IS_FSCTL),
    };
    return BYTES_OF(step->body.ioctl);
}

GBytes *encode_lock_input(const struct lock_range *ranges, unsigned count, bool unlocks)
{
    struct smb2_lock_element *elements = g_new(struct smb2_lock_element, count);

    for (unsigned i = 0; i < count; i++) {
        uint32_t type = ranges[i].type == LOCK_TYPE_SHARED ? SMB2_LOCK_SHARED : SMB2_LOCK_EXCLUSIVE;

        elements[i] = (struct smb2_lock_element){
            .offset = htole64(ranges[i].start),
            .length = htole64(ranges[i].end - ranges[i].start),
            .flags = htole32(unlocks ? SMB2_UNLOCK : type | SMB2_LOCK_NO_WAIT),
        };
    }
    return g_bytes_new_take(elements, count * sizeof(*elements));
}

static struct bytes encode_lock(struct step *step, struct smb2_file_id file)
{
    struct smb2_lock *lock = &step->body.lock;
    struct bytes *tail = &step->packet.tail;

    *lock = (struct smb2_lock){
        .structure_size = htole16(sizeof(*lock)),
        .count = htole16(tail->length / sizeof(lock->first)),
        .file = file,
    };
    memcpy(&lock->first, tail->start, sizeof(lock->first));
    *tail = (struct bytes){tail->start + sizeof(lock->first), tail->length - sizeof(lock->first)};
    return BYTES_OF(*lock);
}

/* It gives up all of the lease. */
static struct bytes encode_acknowledgement(struct step *step)
{
    step->packet.tail = (struct bytes){0};
    step->body.acknowledgement = (struct smb2_lease_acknowledgement){
        .structure_size = htole16(sizeof(step->body.acknowledgement)),
        .key = step->chain->file->lease_key,
    };
    return BYTES_OF(step->body.acknowledgement);
}

/* CLOSE and FLUSH. */
static struct bytes encode_plain(struct step *step, struct smb2_file_id file)
{
    enum remote_op op = step->chain->call->request.op;
    bool wants_facts = step->command == SMB2_CLOSE && (op == REMOTE_READ || op == REMOTE_WRITE);

    step->packet.tail = (struct bytes){0};
    step->body.close = (struct smb2_close){
        .structure_size = htole16(sizeof(step->body.close)),
        .flags = htole16(wants_facts ? CLOSE_WITH_ATTRIBUTES : 0),
        .file = file,
    };
    return BYTES_OF(step->body.close);
}

static struct bytes encode_body(struct step *step, struct smb2_file_id file)
{
    switch (step->command) {
    case SMB2_CREATE:
        return encode_create(step);
    case SMB2_READ:
    case SMB2_WRITE:
        return encode_transfer(step, file);
    case SMB2_QUERY_INFO:
    case SMB2_QUERY_DIRECTORY:
    case SMB2_CHANGE_NOTIFY:
        return encode_question(step, file);
    case SMB2_SET_INFO:
    case SMB2_IOCTL:
        return encode_command(step, file);
    case SMB2_LOCK:
        return encode_lock(step, file);
    case SMB2_OPLOCK_BREAK:
        return encode_acknowledgement(step);
    default:
        return encode_plain(step, file);
    }
}

void step_encode(struct step *step, struct smb2_file_id file)
{
    step->packet =
        (struct packet){.command = step->command, .tail = BYTES_OF(NO_TAIL), .room = step->room};
    if (step->input)
        step->packet.tail.start = g_bytes_get_data(step->input, &step->packet.tail.length);
    step->packet.body = encode_body(step, file);
}
