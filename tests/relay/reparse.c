/* The layouts are those of [MS-FSCC] 2.1.2, and of [MS-SMB2] 2.2.2 and 2.2.32. */
#include "reparse.h"

#include <string.h>

#define FSCTL_GET_REPARSE_POINT 0x900a8
#define SYMLINK_ERROR_TAG 0x4c4d5953
#define IOCTL_REPLY 48
#define OPAQUE_DATA 16

const struct disguise *reparse_stop(const struct files *files, const struct file *file,
                                    const char **rest)
{
    for (const char *end = file->path; *end;) {
        end += 1 + strcspn(end + 1, "\\");

        g_autofree char *start = g_strndup(file->path, end - file->path);
        const struct disguise *link = disguise_of(files, start);

        if (link && link->tag == TAG_SYMLINK && (*end || !(file->options & OPEN_REPARSE_POINT))) {
            *rest = end;
            return link;
        }
    }
    return NULL;
}

uint32_t reparse_tag(const struct files *files, const struct file *file)
{
    const struct disguise *point = disguise_of(files, file->path);

    /* An open that follows a junction has the folder behind it. */
    if (!point || (point->tag == TAG_JUNCTION && !(file->options & OPEN_REPARSE_POINT)))
        return 0;
    return point->tag;
}

static void append_number(GByteArray *bytes, size_t width, uint64_t value)
{
    g_byte_array_set_size(bytes, bytes->len + width);
    set_field(bytes->data, bytes->len - width, width, value);
}

static GByteArray *utf16_of(const char *text)
{
    g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, NULL, NULL);
    GByteArray *bytes = g_byte_array_new();

    for (size_t i = 0; units && units[i]; i++)
        append_number(bytes, 2, units[i]);
    return bytes;
}

/* The print name comes first, so that a client which ignores the offsets is caught. */
static void append_names(GByteArray *data, const struct disguise *point)
{
    bool has_drive = point->target[0] && point->target[1] == ':';
    bool is_unc = g_str_has_prefix(point->target, "\\\\");
    g_autofree char *full = is_unc ? g_strconcat("\\??\\UNC", point->target + 1, NULL)
                                   : g_strconcat(has_drive ? "\\??\\" : "", point->target, NULL);
    g_autoptr(GByteArray) substitute = utf16_of(full);
    g_autoptr(GByteArray) print = utf16_of(point->target);
    size_t terminator = point->tag == TAG_JUNCTION ? 2 : 0;

    append_number(data, 2, print->len + terminator);
    append_number(data, 2, substitute->len);
    append_number(data, 2, 0);
    append_number(data, 2, print->len);
    if (point->tag == TAG_SYMLINK)
        append_number(data, 4, !has_drive && !is_unc);
    g_byte_array_append(data, print->data, print->len);
    append_number(data, terminator, 0);
    g_byte_array_append(data, substitute->data, substitute->len);
    append_number(data, terminator, 0);
}

static GByteArray *reparse_data(const struct disguise *point, const char *rest)
{
    g_autoptr(GByteArray) unparsed = utf16_of(rest);
    GByteArray *data = g_byte_array_new();

    append_number(data, 4, point->tag);
    append_number(data, 2, 0);
    append_number(data, 2, unparsed->len);
    if (point->tag == TAG_SYMLINK || point->tag == TAG_JUNCTION)
        append_names(data, point);
    else
        for (int i = 0; i < OPAQUE_DATA; i++)
            append_number(data, 1, i);
    set_field(data->data, 4, 2, data->len - 8);
    return data;
}

static void answer_stop(GByteArray *reply, const GByteArray *data, bool has_context)
{
    size_t error = 8 + data->len;

    g_byte_array_set_size(reply, SMB2_HEADER);
    append_number(reply, 2, 9);
    append_number(reply, 2, has_context);
    append_number(reply, 4, error + (has_context ? 8 : 0));
    if (has_context) {
        append_number(reply, 4, error);
        append_number(reply, 4, 0);
    }
    append_number(reply, 4, error - 4);
    append_number(reply, 4, SYMLINK_ERROR_TAG);
    g_byte_array_append(reply, data->data, data->len);
}

static void answer_ioctl(GByteArray *reply, const GByteArray *data, uint64_t handle)
{
    g_byte_array_set_size(reply, SMB2_HEADER);
    set_field(reply->data, AT_STATUS, 4, 0);
    append_number(reply, 4, IOCTL_REPLY + 1);
    append_number(reply, 4, FSCTL_GET_REPARSE_POINT);
    append_number(reply, 8, 0);
    append_number(reply, 8, handle);
    append_number(reply, 4, SMB2_HEADER + IOCTL_REPLY);
    append_number(reply, 4, 0);
    append_number(reply, 4, SMB2_HEADER + IOCTL_REPLY);
    append_number(reply, 4, data->len);
    append_number(reply, 8, 0);
    g_byte_array_append(reply, data->data, data->len);
}

bool reparse_answer(const struct files *files, const struct request *request, unsigned dialect,
                    GByteArray *reply)
{
    const struct file *file = request->file;
    unsigned command = command_of(reply->data);
    g_autoptr(GByteArray) data = NULL;

    if (command == CREATE && field(reply->data, AT_STATUS) == STATUS_STOPPED_ON_SYMLINK) {
        const char *rest = "";
        const struct disguise *link = reparse_stop(files, file, &rest);

        if (link) {
            data = reparse_data(link, rest);
            answer_stop(reply, data, dialect == 0x311);
        }
    } else if (command == IOCTL && request->class == FSCTL_GET_REPARSE_POINT && file->is_open &&
               reparse_tag(files, file)) {
        data = reparse_data(disguise_of(files, file->path), "");
        answer_ioctl(reply, data, file->handle);
    }
    return data != NULL;
}
