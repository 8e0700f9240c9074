/* Whatever a worker sends, what the daemon takes from it is safe to use as a path. */
#include <stdlib.h>
#include <string.h>

#include "cifscache/path.h"
#include "ipc/message.h"
#include "ipc/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_path(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    require(*names);
    for (char **name = names; *name; name++)
        require(name_is_valid(*name) && !strchr(*name, '\\'));
}

/* A name that the server is asked for must be the one that it then lists. */
static void check_round_trip(enum name_mapping mapping, const char *name)
{
    g_autofree char *mapped = NULL;

    if (path_to_server(mapping, name, &mapped) < 0)
        return;

    g_autofree char *back = name_from_server(mapping, mapped);
    require(g_strcmp0(back, name) == 0);
}

static void check_message(const uint8_t *bytes, size_t size, enum name_mapping mapping)
{
    struct message message;

    if (!message_parse(bytes, size, mapping, &message))
        return;
    require(message.reply.error <= 0 && message.reply.value <= REMOTE_IO_MAX);
    require(message.reply.born_by >= 0 && message.reply.attr.size <= INT64_MAX);
    for (unsigned i = 0; message.entries && i < message.entries->len; i++) {
        const char *name = g_array_index(message.entries, struct remote_entry, i).name;

        require(name_is_valid(name));
        check_round_trip(mapping, name);
    }
    for (unsigned i = 0; message.changes && i < message.changes->len; i++) {
        const struct change *change = &g_array_index(message.changes, struct change, i);

        check_path(change->path);
        require((change->kind == CHANGED_RENAMED) == (change->to != NULL));
        if (change->to)
            check_path(change->to);
    }
    for (unsigned i = 0; message.link && i < message.targets->len; i++) {
        const struct target *target = &g_array_index(message.targets, struct target, i);

        require(path_is_valid(message.link) && path_is_valid(target->folder));
        require(name_is_valid(target->server) && name_is_valid(target->share));
    }
    message_clear(&message);
}

static void append_record(GByteArray *message, const uint8_t *name, size_t size)
{
    const struct wire_record record = {.action = ACTION_ADDED, .name_size = size + 1};

    g_byte_array_append(message, (const uint8_t *)&record, sizeof(record));
    g_byte_array_append(message, name, size);
    g_byte_array_append(message, (const uint8_t *)"", 1);
}

/* The input as the name in a well-formed message, which chance alone seldom builds. */
static void check_as_name(const uint8_t *bytes, size_t size, enum name_mapping mapping,
                          enum wire_kind kind)
{
    const struct wire_reply reply = {.kind = kind};
    g_autoptr(GByteArray) message = g_byte_array_new();

    g_byte_array_append(message, (const uint8_t *)&reply, sizeof(reply));
    if (kind == WIRE_REFERRAL)
        append_record(message, (const uint8_t *)"link", strlen("link"));
    append_record(message, bytes, size);
    check_message(message->data, message->len, mapping);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (enum name_mapping mapping = MAPPING_POSIX; mapping <= MAPPING_NONE; mapping++) {
        check_message(bytes, size, mapping);
        check_as_name(bytes, size, mapping, WIRE_ENTRIES);
        check_as_name(bytes, size, mapping, WIRE_CHANGES);
        check_as_name(bytes, size, mapping, WIRE_REFERRAL);
    }
    return 0;
}
