#include "parse.h"

#include <string.h>

#define REFERRAL_V2_EXTRA_BYTES 4

static bool take(struct bytes data, void *structure, size_t size)
{
    if (data.length < size)
        return false;
    memcpy(structure, data.start, size);
    return true;
}

static bool slice(struct bytes whole, size_t offset, size_t length, struct bytes *part)
{
    if (offset > whole.length || length > whole.length - offset)
        return false;
    *part = (struct bytes){whole.start + offset, length};
    return true;
}

static bool skip(struct bytes *data, size_t count)
{
    return count <= data->length && slice(*data, count, data->length - count, data);
}

/* `offset` counts from the start of the header. */
static bool locate(const struct answer *answer, size_t offset, size_t length, struct bytes *data)
{
    size_t tail_offset = SMB2_HEADER_BYTES + answer->body.length;

    if (!length)
        return slice(answer->tail, 0, 0, data);
    return offset >= tail_offset && slice(answer->tail, offset - tail_offset, length, data);
}

bool parse_output(enum smb2_command command, const struct answer *answer, struct bytes *data)
{
    struct smb2_read_reply read;
    struct smb2_ioctl_reply ioctl;
    struct smb2_query_reply query;

    if (command == SMB2_READ)
        return take(answer->body, &read, sizeof(read)) &&
               locate(answer, read.offset, le32toh(read.length), data);
    if (command == SMB2_IOCTL)
        return take(answer->body, &ioctl, sizeof(ioctl)) &&
               locate(answer, le32toh(ioctl.offset), le32toh(ioctl.length), data);
    return take(answer->body, &query, sizeof(query)) &&
           locate(answer, le16toh(query.offset), le32toh(query.length), data);
}

bool parse_write_reply(const struct answer *answer, uint32_t sent, uint32_t *taken)
{
    struct smb2_write_reply reply;

    if (!take(answer->body, &reply, sizeof(reply)) || !reply.length || le32toh(reply.length) > sent)
        return false;
    *taken = le32toh(reply.length);
    return true;
}

bool parse_lease_break(const struct answer *answer, struct lease_break *lease)
{
    struct smb2_lease_break notification;

    if (answer->body.length != sizeof(notification) ||
        !take(answer->body, &notification, sizeof(notification)))
        return false;
    *lease = (struct lease_break){notification.key,
                                  le32toh(notification.flags) & BREAK_NEEDS_ACKNOWLEDGEMENT};
    return true;
}

/* SMB has no time of 0, and gives special meanings to negative ones. */
static int64_t ticks_from_smb2_time(uint64_t time)
{
    return time && time <= INT64_MAX ? (int64_t)time - TICKS_BEFORE_1970 : 0;
}

uint64_t smb2_time_from_ticks(int64_t ticks)
{
    /* Samba takes the first moment of 1970 to mean "leave it". */
    if (!ticks)
        ticks = TICKS_PER_SECOND / SECOND;
    return CLAMP(ticks, 1 - TICKS_BEFORE_1970, INT64_MAX - TICKS_BEFORE_1970) + TICKS_BEFORE_1970;
}

static bool convert(const struct file_all_information *file, struct attr *attr)
{
    uint32_t dos = le32toh(file->attributes);
    uint64_t size = le64toh(file->size);
    uint64_t id = le64toh(file->id);
    /* Such a file takes little room without having holes. */
    bool is_shrunk = dos & (DOS_COMPRESSED | DOS_REPARSE_POINT) || dos_is_offline(dos);

    if (size > INT64_MAX)
        return false;
    *attr = (struct attr){
        .mtime = ticks_from_smb2_time(le64toh(file->written)),
        .size = dos & DOS_DIRECTORY ? 0 : size,
        .id = id == UINT64_MAX ? 0 : id,
        .flags = (dos & DOS_DIRECTORY ? ATTR_DIRECTORY : 0) |
                 (dos_is_offline(dos) ? ATTR_OFFLINE : 0) |
                 (dos & (DOS_HIDDEN | DOS_SYSTEM) ? ATTR_HIDDEN : 0) |
                 (dos & DOS_SPARSE ? ATTR_SPARSE : 0),
        .links = le32toh(file->links),
        .atime = ticks_from_smb2_time(le64toh(file->accessed)),
        .born = MAX(ticks_from_smb2_time(le64toh(file->created)), 0),
    };
    attr->unallocated = is_shrunk ? 0 : attr->size - MIN(attr->size, le64toh(file->allocated));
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
    if (!convert(file, &facts->attr))
        return false;
    facts->born_may_be_derived = is_same_second(file->created, file->accessed) ||
                                 is_same_second(file->created, file->written) ||
                                 is_same_second(file->created, file->changed);
    facts->dos = le32toh(file->attributes);
    return true;
}

/* The replies to CREATE and to CLOSE, and the entries of a listing, have these fields too. */
#define INFORMATION_IN(reply)                                                                      \
    ((struct file_all_information){.created = (reply).created,                                     \
                                   .accessed = (reply).accessed,                                   \
                                   .written = (reply).written,                                     \
                                   .changed = (reply).changed,                                     \
                                   .attributes = (reply).attributes,                               \
                                   .allocated = (reply).allocated,                                 \
                                   .size = (reply).size})

bool parse_file_information(struct bytes data, struct file_facts *facts)
{
    struct file_all_information file;

    if (!take(data, &file, sizeof(file)) || !convert_facts(&file, facts))
        return false;
    facts->attr.has_xattrs = file.xattr_bytes ? KNOWN_TRUE : KNOWN_FALSE;
    return true;
}

bool parse_link_count(struct bytes data, uint32_t *links)
{
    struct file_standard_information file;

    if (!take(data, &file, sizeof(file)))
        return false;
    *links = le32toh(file.links);
    return true;
}

bool parse_xattrs(struct bytes data, GVariantBuilder *xattrs)
{
    for (struct file_full_ea_information xattr; take(data, &xattr, sizeof(xattr));) {
        struct bytes name;
        struct bytes value;

        if (!slice(data, sizeof(xattr), xattr.name_bytes, &name) ||
            !slice(data, sizeof(xattr) + name.length + 1, le16toh(xattr.value_bytes), &value))
            return false;

        g_autofree char *text = g_strndup((const char *)name.start, name.length);
        if (*text && value.length && g_utf8_validate(text, (gssize)name.length, NULL))
            g_variant_builder_add(
                xattrs, "{s@ay}", text,
                g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value.start, value.length, 1));
        if (!xattr.next)
            return true;
        if (le32toh(xattr.next) <= sizeof(xattr) + name.length + value.length ||
            !skip(&data, le32toh(xattr.next)))
            return false;
    }
    /* ksmbd sends four zeros for none. */
    return data.length <= sizeof(uint32_t);
}

bool parse_holes(struct bytes data, uint64_t size, GArray **holes)
{
    uint64_t position = 0;

    for (struct file_allocated_range range; take(data, &range, sizeof(range));
         skip(&data, sizeof(range))) {
        uint64_t start = le64toh(range.offset);

        if (start < position || start > INT64_MAX || le64toh(range.length) > INT64_MAX)
            return false;
        ranges_add(holes, position, MIN(start, size));
        position = start + le64toh(range.length);
    }
    ranges_add(holes, position, size);
    return !data.length;
}

static bool take_context(struct bytes contexts, const char *wanted, void *value, size_t size)
{
    for (struct smb2_create_context context; take(contexts, &context, sizeof(context));) {
        struct bytes name;
        struct bytes data;

        if (slice(contexts, le16toh(context.name_offset), le16toh(context.name_bytes), &name) &&
            name.length == strlen(wanted) && memcmp(name.start, wanted, name.length) == 0)
            return slice(contexts, le16toh(context.data_offset), le32toh(context.data_bytes),
                         &data) &&
                   take(data, value, size);
        if (!context.next || !skip(&contexts, le32toh(context.next)))
            break;
    }
    return false;
}

bool parse_create_reply(const struct answer *answer, struct opened *opened)
{
    struct smb2_create_reply reply;
    struct smb2_rights_reply rights;
    struct smb2_lease lease;
    struct bytes contexts = {0};
    uint64_t id = 0;
    uint64_t place[2] = {0}; /* the id and the volume */

    if (!take(answer->body, &reply, sizeof(reply)))
        return false;
    opened->file = reply.file;
    locate(answer, le32toh(reply.contexts_offset), le32toh(reply.contexts_bytes), &contexts);
    opened->tells_id = take_context(contexts, CONTEXT_FILE_ID, &id, sizeof(id));
    opened->lease = reply.oplock == OPLOCK_IS_LEASE &&
                            take_context(contexts, CONTEXT_LEASE, &lease, sizeof(lease))
                        ? le32toh(lease.state)
                        : 0;
    opened->rights =
        take_context(contexts, CONTEXT_RIGHTS, &rights, sizeof(rights)) && !rights.status
            ? le32toh(rights.access)
            : 0;

    struct file_all_information file = INFORMATION_IN(reply);
    file.id = id;
    if (!convert_facts(&file, &opened->facts))
        return false;
    take_context(contexts, CONTEXT_FILE_ID, place, sizeof(place));
    opened->facts.attr.volume = (uint32_t)(place[1] ^ place[1] >> 32);
    return true;
}

bool parse_close_reply(const struct answer *answer, struct file_facts *facts)
{
    struct smb2_close_reply reply;

    return take(answer->body, &reply, sizeof(reply)) &&
           le16toh(reply.flags) & CLOSE_WITH_ATTRIBUTES && reply.written &&
           convert_facts(&INFORMATION_IN(reply), facts);
}

bool parse_space(struct bytes data, uint64_t *total_bytes, uint64_t *free_bytes)
{
    struct file_fs_full_size_information space;

    if (!take(data, &space, sizeof(space)))
        return false;

    uint64_t unit = (uint64_t)le32toh(space.sectors_per_unit) * le32toh(space.bytes_per_sector);
    return !__builtin_mul_overflow(unit, le64toh(space.total_units), total_bytes) &&
           !__builtin_mul_overflow(unit, le64toh(space.available_units), free_bytes);
}

bool parse_copied_bytes(struct bytes data, uint32_t *bytes)
{
    struct copy_chunks_reply reply;

    if (!take(data, &reply, sizeof(reply)))
        return false;
    *bytes = le32toh(reply.bytes);
    return true;
}

/* Converts as far as the first NUL, and says in `units` how far that was. NULL if it is invalid. */
static char *decode(struct bytes text, size_t *units)
{
    size_t count = text.length / sizeof(gunichar2);
    g_autofree gunichar2 *native = g_new(gunichar2, count + 1);

    for (*units = 0; *units < count; (*units)++) {
        const uint8_t *unit = text.start + *units * sizeof(gunichar2);

        if (!(native[*units] = unit[0] | unit[1] << 8))
            break;
    }
    return g_utf16_to_utf8(native, (glong)*units, NULL, NULL, NULL);
}

GBytes *path_encode(const char *path)
{
    glong count;
    gunichar2 *units = g_utf8_to_utf16(path, -1, NULL, &count, NULL);

    for (gunichar2 *unit = units; unit && *unit; unit++)
        *unit = htole16(*unit == '/' ? '\\' : *unit);
    /* The NUL stays behind the bytes, for the requests that need it. */
    return units ? g_bytes_new_take(units, count * sizeof(*units)) : NULL;
}

bool parse_snapshots(struct bytes data, GArray *times)
{
    struct snapshots_reply reply;
    size_t units;

    if (!take(data, &reply, sizeof(reply)) || !skip(&data, sizeof(reply)))
        return false;
    for (uint32_t left = le32toh(reply.returned); left; left--) {
        g_autofree char *name =
            decode((struct bytes){data.start, MIN(data.length, NAME_MAX)}, &units);
        int64_t time;

        if (!name || !skip(&data, (units + 1) * sizeof(gunichar2)))
            return false;
        if (snapshot_parse_name(name, &time))
            g_array_append_val(times, time);
    }
    return reply.returned == reply.count;
}

static bool is_symlink_tag(uint32_t tag)
{
    return tag == REPARSE_TAG_SYMLINK || tag == REPARSE_TAG_WSL_SYMLINK;
}

char *parse_symlink(struct bytes data)
{
    struct reparse_head head;
    struct reparse_symlink link;
    struct bytes target;
    size_t units;

    if (!take(data, &head, sizeof(head)) || !is_symlink_tag(le32toh(head.tag)) ||
        !slice(data, sizeof(head), le16toh(head.data_bytes), &data))
        return NULL;
    /* WSL has a version number, and then a POSIX path in UTF-8. */
    if (le32toh(head.tag) == REPARSE_TAG_WSL_SYMLINK)
        return skip(&data, sizeof(uint32_t)) ? g_strndup((const char *)data.start, data.length)
                                             : NULL;
    if (!take(data, &link, sizeof(link)) || !slice(data, sizeof(link) + le16toh(link.target_offset),
                                                   le16toh(link.target_bytes), &target))
        return NULL;
    return decode(target, &units);
}

char *parse_symlink_error(const struct answer *answer)
{
    /* Where it begins depends on whether the dialect wraps it in an error context. */
    const uint8_t *mark =
        answer->tail.length ? memmem(answer->tail.start, answer->tail.length, "SYML", 4) : NULL;
    struct bytes data = answer->tail;
    struct reparse_head head;

    if (!mark || !skip(&data, mark + 4 - data.start) || !take(data, &head, sizeof(head)))
        return NULL;
    return head.unparsed_bytes ? NULL : parse_symlink(data);
}

/* Both kinds of record start with the distance to the next, and end with a name. */
static bool take_record(struct bytes *data, size_t size, size_t next, size_t name_bytes,
                        char **name)
{
    struct bytes record;
    struct bytes text;
    size_t units;

    if (!slice(*data, 0, next ? next : data->length, &record) ||
        !slice(record, size, name_bytes, &text) || !name_bytes || name_bytes % sizeof(gunichar2))
        return false;
    *name = decode(text, &units);
    if (units * sizeof(gunichar2) != name_bytes)
        g_clear_pointer(name, g_free);
    return skip(data, record.length);
}

bool parse_directory_information(struct bytes data, record_visitor *visit, void *context)
{
    for (struct file_id_full_directory_information file; take(data, &file, sizeof(file));) {
        uint32_t dos = le32toh(file.attributes);
        struct file_all_information information = INFORMATION_IN(file);
        struct wire_record record = {0};
        g_autofree char *name = NULL;

        information.id = file.id;

        if (!take_record(&data, sizeof(file), le32toh(file.next), le32toh(file.name_bytes),
                         &name) ||
            !convert(&information, &record.attr))
            return false;
        if (!(dos & DOS_REPARSE_POINT))
            record.attr.has_xattrs = file.reparse_tag ? KNOWN_TRUE : KNOWN_FALSE;
        attr_take_listed_dos(&record.attr, dos);
        if (dos & DOS_REPARSE_POINT && is_symlink_tag(le32toh(file.reparse_tag)))
            record.attr = symlink_attr(record.attr.mtime);
        if (name)
            visit(context, record, name);
        if (!file.next)
            return true;
    }
    return false;
}

bool parse_changes(struct bytes data, record_visitor *visit, void *context)
{
    for (struct file_notify_information change; take(data, &change, sizeof(change));) {
        struct wire_record record = {.action = le32toh(change.action)};
        g_autofree char *path = NULL;

        if (!take_record(&data, sizeof(change), le32toh(change.next), le32toh(change.name_bytes),
                         &path))
            return false;
        if (path && record.action >= ACTION_ADDED && record.action <= ACTION_NEW_NAME)
            visit(context, record, path);
        if (!change.next)
            return true;
    }
    return false;
}

/* `data` begins with the entry, and runs to the end of the reply. */
static bool take_target(struct bytes data, const struct referral_entry *entry,
                        struct referral *referral)
{
    unsigned version = le16toh(entry->version);
    struct bytes rest = data;
    struct referral_places places;
    size_t units;

    if (!version || version > REFERRAL_VERSION_MAX ||
        !skip(&rest, sizeof(*entry) + (version == 2 ? REFERRAL_V2_EXTRA_BYTES : 0)))
        return false;
    if (version > 2 && le16toh(entry->flags) & REFERRAL_IS_NAME_LIST)
        return true;
    if (version > 1) {
        if (!take(rest, &places, sizeof(places)) || !skip(&data, le16toh(places.target_offset)))
            return false;
        referral->lifetime = le32toh(places.lifetime);
        rest = data;
    }
    rest.length = MIN(rest.length, PATH_MAX);

    char *target = decode(rest, &units);
    if (target)
        g_ptr_array_add(referral->targets, target);
    return target;
}

bool parse_referral(struct bytes data, struct referral *referral)
{
    struct referral_reply reply;

    if (!take(data, &reply, sizeof(reply)) || !skip(&data, sizeof(reply)))
        return false;
    referral->consumed = le16toh(reply.path_consumed) / sizeof(gunichar2);
    for (unsigned left = MIN(le16toh(reply.count), WIRE_TARGETS_MAX); left; left--) {
        struct referral_entry entry;

        if (!take(data, &entry, sizeof(entry)) || !take_target(data, &entry, referral) ||
            le16toh(entry.size) < sizeof(entry) || !skip(&data, le16toh(entry.size)))
            return false;
    }
    return referral->targets->len;
}
