/* The layouts are those of [MS-FSCC] 2.4. */
#include "attributes.h"

#include <string.h>

#include "reparse.h"

#define STATUS_BUFFER_OVERFLOW 0x80000005U
#define STATUS_NO_MORE_FILES 0x80000006U
#define ATTRIBUTE_NORMAL 0x80
#define ATTRIBUTE_REPARSE_POINT 0x400
#define HIGH_SURROGATE 0xd800
#define CLOSE_REPLY 60
#define OUTPUT_REPLY 8
#define NONE (-1)

/* Offsets in the four times of a file. */
enum {
    AT_MTIME = 16,
    TIMES = 32
};

/* Offsets in every entry of a listing. */
enum {
    AT_ENTRY_TIMES = 8,
    AT_ENTRY_SIZE = 40,
    AT_ENTRY_ATTRIBUTES = 56,
    AT_ENTRY_NAME_LENGTH = 60
};

/* Where a class of information has each thing. `size` is that of its fixed part. */
struct layout {
    unsigned class;
    size_t size;
    int times;
    int attributes;
    int tag;
    int id;
};

static const struct layout of_handles[] = {
    {4, 36, 0, 32, NONE, NONE},
    {6, 8, NONE, NONE, NONE, 0},
    {18, 72, 0, 32, NONE, 64},
    {34, 52, 0, 48, NONE, NONE},
    {35, 8, NONE, 0, 4, NONE},
    {59, 24, NONE, NONE, NONE, 8},
    {0},
};
static const struct layout of_entries[] = {
    {1, 64, 8, 56, NONE, NONE},
    {2, 68, 8, 56, 64, NONE},
    {3, 94, 8, 56, 64, NONE},
    {37, 104, 8, 56, 64, 96},
    {38, 80, 8, 56, 64, 72},
    {60, 88, 8, 56, 68, 72},
    {0},
};
static const struct layout of_create_and_close = {0, CLOSE_REPLY, 8, 56, NONE, NONE};

static const struct layout *layout_of(const struct layout *layout, unsigned class)
{
    while (layout->class && layout->class != class)
        layout++;
    return layout->class ? layout : NULL;
}

static void shift_id(uint8_t *id, uint64_t shift)
{
    set_field(id, 0, 8, get_field(id, 0, 8) + shift);
}

static void round_times(uint8_t *times, uint64_t step, bool keeps_mtime)
{
    for (size_t at = 0; step && at < (keeps_mtime ? AT_MTIME : TIMES); at += 8)
        set_field(times, at, 8, get_field(times, at, 8) / step * step);
}

static void show_tag(uint8_t *data, const struct layout *layout, uint32_t tag)
{
    if (tag && layout->attributes != NONE) {
        uint32_t others = field(data, layout->attributes) & ~ATTRIBUTE_NORMAL;

        set_field(data, layout->attributes, 4, others | ATTRIBUTE_REPARSE_POINT);
    }
    if (tag && layout->tag != NONE)
        set_field(data, layout->tag, 4, tag);
}

static void edit_handle(const struct files *files, const struct file *file, uint8_t *data,
                        const struct layout *layout)
{
    if (layout->times != NONE)
        round_times(data + layout->times, files->time_step, files->rounds_late && file->changed);
    if (layout->id != NONE)
        shift_id(data + layout->id, files->handle_id_shift);
    show_tag(data, layout, reparse_tag(files, file));
}

static void edit_qfid(const struct files *files, uint8_t *reply, size_t size)
{
    for (size_t at = field(reply, SMB2_HEADER + 80), next = at; next && at + CONTEXT_HEADER <= size;
         at += next) {
        size_t name = at + get_field(reply, at + 4, 2);
        size_t data = at + get_field(reply, at + 10, 2);

        if (name + 4 <= size && data + 8 <= size && memcmp(reply + name, "QFid", 4) == 0)
            shift_id(reply + data, files->handle_id_shift);
        next = field(reply, at);
    }
}

/* Returns whether the entry is listed. */
static bool edit_entry(const struct files *files, const char *folder, uint8_t *entry, size_t size,
                       const struct layout *layout)
{
    g_autofree char *name = text_at(entry, size, layout->size, field(entry, AT_ENTRY_NAME_LENGTH));
    g_autofree char *path = g_strconcat(folder, *folder ? "\\" : "", name, NULL);
    const struct disguise *disguise = *name ? disguise_of(files, path) : NULL;

    if (disguise && (disguise->frozen || disguise->writers)) {
        set_field(entry, AT_ENTRY_TIMES + AT_MTIME, 8, disguise->mtime);
        set_field(entry, AT_ENTRY_TIMES + AT_MTIME + 8, 8, disguise->mtime);
        set_field(entry, AT_ENTRY_SIZE, 8, disguise->size);
    }
    round_times(entry + layout->times, files->time_step, false);
    if (layout->id != NONE)
        shift_id(entry + layout->id, files->listed_id_shift);
    if (!disguise)
        return true;
    show_tag(entry, layout, disguise->tag);
    if (disguise->tag == TAG_SYMLINK)
        set_field(entry, AT_ENTRY_SIZE, 8, 0);
    if (disguise->surrogate)
        set_field(entry, layout->size, 2, HIGH_SURROGATE);
    return !disguise->hidden;
}

/* Moves the entries that stay over those that go. Returns the new length. */
static size_t edit_entries(const struct files *files, const char *folder, uint8_t *data,
                           size_t length, const struct layout *layout)
{
    size_t kept = 0;
    size_t last = 0;

    for (size_t at = 0, size; at + layout->size <= length; at += size) {
        size_t next = field(data, at);

        size = next >= layout->size && next < length - at ? next : length - at;
        if (edit_entry(files, folder, data + at, size, layout)) {
            memmove(data + kept, data + at, size);
            last = kept;
            kept += size;
        }
    }
    if (kept)
        set_field(data, last, 4, 0);
    return kept;
}

static void edit_output(const struct files *files, const struct request *request, GByteArray *reply)
{
    bool is_listing = command_of(reply->data) == QUERY_DIRECTORY;
    const struct layout *layout = layout_of(is_listing ? of_entries : of_handles, request->class);
    size_t at = get_field(reply->data, SMB2_HEADER + 2, 2);
    size_t length = field(reply->data, SMB2_HEADER + 4);

    if (!layout || length < layout->size || at + length > reply->len)
        return;
    if (!is_listing) {
        edit_handle(files, request->file, reply->data + at, layout);
        return;
    }
    length = edit_entries(files, request->file->path, reply->data + at, length, layout);
    set_field(reply->data, SMB2_HEADER + 4, 4, length);
    g_byte_array_set_size(reply, at + MAX(length, 1));
    if (!length) {
        set_field(reply->data, AT_STATUS, 4, STATUS_NO_MORE_FILES);
        set_field(reply->data, SMB2_HEADER + 2, 2, 0);
    }
}

void attributes_edit(const struct files *files, const struct request *request, GByteArray *reply)
{
    uint32_t status = field(reply->data, AT_STATUS);
    unsigned command = command_of(reply->data);
    uint8_t *body = reply->data + SMB2_HEADER;
    size_t size = reply->len - SMB2_HEADER;

    if (status && status != STATUS_BUFFER_OVERFLOW)
        return;
    if (command == CREATE && size >= CREATE_REPLY) {
        edit_handle(files, request->file, body, &of_create_and_close);
        edit_qfid(files, reply->data, reply->len);
    } else if (command == CLOSE && size >= CLOSE_REPLY && get_field(body, 2, 2)) {
        edit_handle(files, request->file, body, &of_create_and_close);
    } else if ((command == QUERY_DIRECTORY || command == QUERY_INFO) && size >= OUTPUT_REPLY) {
        edit_output(files, request, reply);
    }
}
