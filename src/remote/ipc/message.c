#include "message.h"

#include <string.h>

#include "cifscache/path.h"
#include "names.h"

#define ERRNO_MAX 511 /* FUSE rejects a reply with a higher one */

static void clear_entry(void *entry)
{
    g_free(((struct remote_entry *)entry)->name);
}

static void clear_change(void *element)
{
    struct change *change = element;

    g_free(change->path);
    g_free(change->to);
}

static void clear_target(void *element)
{
    struct target *target = element;

    g_free(target->server);
    g_free(target->share);
    g_free(target->folder);
}

static GArray *array_new(size_t element_size, GDestroyNotify clear)
{
    GArray *array = g_array_new(FALSE, FALSE, element_size);

    g_array_set_clear_func(array, clear);
    return array;
}

GArray *targets_new(void)
{
    return array_new(sizeof(struct target), clear_target);
}

GArray *listing_new(void)
{
    return array_new(sizeof(struct remote_entry), clear_entry);
}

void listing_take(GArray *listing, GArray *part)
{
    gsize count;
    g_autofree void *entries = g_array_steal(part, &count);

    g_array_append_vals(listing, entries, count);
}

static bool attr_is_sane(const struct attr *attr)
{
    unsigned kind = attr->flags & (ATTR_DIRECTORY | ATTR_SYMLINK);

    return !(attr->flags & ~ATTR_ALL_FLAGS) && kind != (ATTR_DIRECTORY | ATTR_SYMLINK) &&
           attr->size <= (kind ? 0 : INT64_MAX) && attr->unallocated <= attr->size &&
           attr->has_xattrs <= KNOWN_TRUE;
}

static void add_entry(GArray *entries, const struct wire_record *record, char *name)
{
    struct remote_entry entry = {name, record->attr};

    if (name)
        g_array_append_val(entries, entry);
}

/* An old name counts as removed until the next record gives its new one. */
static void add_change(GArray *changes, uint32_t action, char *path, bool follows_old_name)
{
    struct change change = {.kind = CHANGED_ADDED, .path = path};

    if (!path)
        return;
    if (action == ACTION_NEW_NAME && follows_old_name) {
        struct change *old = &g_array_index(changes, struct change, changes->len - 1);

        old->kind = CHANGED_RENAMED;
        old->to = path;
        return;
    }
    if (action == ACTION_REMOVED || action == ACTION_OLD_NAME)
        change.kind = CHANGED_REMOVED;
    else if (action == ACTION_MODIFIED)
        change.kind = CHANGED_MODIFIED;
    else if (action == ACTION_ATTRIBUTES)
        change.kind = CHANGED_ATTRIBUTES;
    g_array_append_val(changes, change);
}

/* The names reach the log, so they may hold no control characters. */
static bool is_plain_path(const char *path)
{
    for (const char *each = path; *each; each++) {
        if (g_ascii_iscntrl(*each))
            return false;
    }
    return *path && path_is_valid(path);
}

/* Takes "\server\share\folder". One that makes no sense is left out. */
static void add_target(GArray *targets, const char *unc)
{
    g_autofree char *path = g_strdelimit(g_strdup(unc + strspn(unc, "\\/")), "\\", '/');

    if (g_str_has_suffix(path, "/"))
        path[strlen(path) - 1] = '\0';

    g_auto(GStrv) parts = g_strsplit(path, "/", 3);
    if (!is_plain_path(path) || !parts[1] || targets->len == WIRE_TARGETS_MAX)
        return;

    struct target target = {g_strdup(parts[0]), g_strdup(parts[1]),
                            g_strdup(parts[2] ? parts[2] : "")};
    g_array_append_val(targets, target);
}

static bool parse_records(const char *next, const char *end, enum name_mapping mapping,
                          struct message *message)
{
    bool follows_old_name = false;

    while (next < end) {
        struct wire_record record;

        if ((size_t)(end - next) < sizeof(record))
            return false;
        memcpy(&record, next, sizeof(record));

        const char *name = next + sizeof(record);
        if (!record.name_size || record.name_size > (size_t)(end - name) ||
            strnlen(name, record.name_size) != record.name_size - 1 || !attr_is_sane(&record.attr))
            return false;
        next = name + record.name_size;

        if (message->entries) {
            add_entry(message->entries, &record, name_from_server(mapping, name));
            continue;
        }
        if (message->targets) {
            if (message->link)
                add_target(message->targets, name);
            else
                message->link = g_strdup(name);
            continue;
        }
        if (record.action < ACTION_ADDED || record.action > ACTION_ATTRIBUTES)
            return false;
        char *path = path_from_server(mapping, name);
        add_change(message->changes, record.action, path, follows_old_name);
        follows_old_name = path && record.action == ACTION_OLD_NAME;
    }
    return true;
}

static bool reply_is_sane(const struct wire_reply *reply)
{
    uint32_t most = reply->kind == WIRE_LOGIN ? LOGIN_OUTCOME_COUNT - 1 : REMOTE_IO_MAX;

    return reply->kind < WIRE_KIND_COUNT && reply->error <= 0 && reply->error >= -ERRNO_MAX &&
           reply->value <= most && !(reply->flags & ~REPLY_ALL_FLAGS) && reply->born_by >= 0 &&
           !((reply->has_traits | reply->lacks_traits) >> TRAIT_COUNT) &&
           attr_is_sane(&reply->attr);
}

bool message_parse(const void *bytes, size_t size, enum name_mapping mapping,
                   struct message *message)
{
    const char *text = bytes;

    *message = (struct message){0};
    if (size < sizeof(message->reply) || size > WIRE_MESSAGE_MAX)
        return false;
    memcpy(&message->reply, bytes, sizeof(message->reply));
    if (!reply_is_sane(&message->reply))
        return false;

    if (message->reply.kind == WIRE_ENTRIES)
        message->entries = listing_new();
    else if (message->reply.kind == WIRE_CHANGES)
        message->changes = array_new(sizeof(struct change), clear_change);
    else if (message->reply.kind == WIRE_REFERRAL)
        message->targets = targets_new();
    else
        return size == sizeof(message->reply);

    bool parsed = parse_records(text + sizeof(message->reply), text + size, mapping, message);
    /* A referral that leads nowhere is the server's fault, and the request fails without it. */
    if (!parsed || (message->link && (!path_is_valid(message->link) || !message->targets->len)))
        message_clear(message);
    return parsed;
}

void message_clear(struct message *message)
{
    g_clear_pointer(&message->entries, g_array_unref);
    g_clear_pointer(&message->changes, g_array_unref);
    g_clear_pointer(&message->targets, g_array_unref);
    g_clear_pointer(&message->link, g_free);
}
