/* Files and disguises are counted references, since requests and handles end in any order. */
#include "files.h"

#define WRITING_ACCESS 0x50000006U /* write data, append, and the generic rights that hold them */
#define DELETE_ON_CLOSE 0x1000
#define ACTION_OPENED 1
#define INFO_ABOUT_FILE 1
#define FILE_DISPOSITION_INFORMATION 13
#define RENAME_FIXED 20

/* The size of the fixed part of each request's body, and where in it the handle is. */
static const struct {
    uint8_t size;
    uint8_t handle;
} layouts[SMB2_COMMANDS] = {
    [CREATE] = {56, 0},          [CLOSE] = {24, 8},       [FLUSH] = {24, 8},
    [READ] = {48, 16},           [WRITE] = {48, 16},      [LOCK] = {24, 8},
    [IOCTL] = {56, 8},           [QUERY_INFO] = {40, 24}, [SET_INFO] = {32, 16},
    [QUERY_DIRECTORY] = {32, 8},
};

static void disguise_clear(void *disguise)
{
    g_free(((struct disguise *)disguise)->target);
}

static void disguise_release(void *disguise)
{
    g_rc_box_release_full(disguise, disguise_clear);
}

struct disguise *disguise_of(const struct files *files, const char *path)
{
    g_autofree char *key = g_ascii_strdown(path, -1);

    return files->disguises ? g_hash_table_lookup(files->disguises, key) : NULL;
}

struct disguise *disguise_add(struct files *files, const char *path)
{
    struct disguise *disguise = disguise_of(files, path);

    if (!files->disguises)
        files->disguises = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, disguise_release);
    if (!disguise) {
        disguise = g_rc_box_new0(struct disguise);
        g_hash_table_insert(files->disguises, g_ascii_strdown(path, -1), disguise);
    }
    return disguise;
}

static void disguise_remove(struct files *files, const char *path)
{
    g_autofree char *key = g_ascii_strdown(path, -1);

    if (files->disguises)
        g_hash_table_remove(files->disguises, key);
}

static void disguise_move(struct files *files, const char *from, const char *to)
{
    struct disguise *disguise = disguise_of(files, from);

    if (!disguise) {
        disguise_remove(files, to);
        return;
    }
    disguise = g_rc_box_acquire(disguise);
    disguise_remove(files, from);
    g_hash_table_replace(files->disguises, g_ascii_strdown(to, -1), disguise);
}

char *text_at(const uint8_t *message, size_t size, size_t offset, size_t length)
{
    if (!length || offset > size || length > size - offset)
        return g_strdup("");

    g_autofree gunichar2 *units = g_new(gunichar2, length / 2 + 1);

    for (size_t i = 0; i < length / 2; i++)
        units[i] = get_field(message, offset + 2 * i, 2);

    char *text = g_utf16_to_utf8(units, (glong)length / 2, NULL, NULL, NULL);
    return text ? text : g_strdup("");
}

static void file_clear(void *file)
{
    g_free(((struct file *)file)->path);
}

static void file_release(void *file)
{
    g_rc_box_release_full(file, file_clear);
}

static void file_close(void *pointer)
{
    struct file *file = pointer;

    if (file->written)
        file->written->writers--;
    g_clear_pointer(&file->written, disguise_release);
    file_release(file);
}

void request_free(void *pointer)
{
    struct request *request = pointer;

    file_release(request->file);
    g_free(request->destination);
    g_free(request);
}

/* Returns a new reference, or NULL. */
static struct file *file_meant(struct tracker *tracker, const uint8_t *message, size_t size)
{
    const uint8_t *body = message + SMB2_HEADER;
    struct file *file = tracker->latest;

    if (command_of(message) == CREATE) {
        file = g_rc_box_new0(struct file);
        file->path = text_at(message, size, get_field(body, 44, 2), get_field(body, 46, 2));
        file->access = field(body, 24);
        file->options = field(body, 40);
        return file;
    }
    if (!(field(message, AT_FLAGS) & FLAG_RELATED)) {
        uint64_t handle = get_field(body, layouts[command_of(message)].handle + 8, 8);

        file = g_hash_table_lookup(tracker->handles, &handle);
    }
    return file ? g_rc_box_acquire(file) : NULL;
}

const struct request *track_request(struct tracker *tracker, const uint8_t *message, size_t size)
{
    const uint8_t *body = message + SMB2_HEADER;
    unsigned command = command_of(message);

    if (command >= SMB2_COMMANDS || !layouts[command].size ||
        size - SMB2_HEADER < layouts[command].size)
        return NULL;
    if (!tracker->requests) {
        tracker->requests = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, request_free);
        tracker->handles = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, file_close);
    }

    struct file *file = file_meant(tracker, message, size);

    g_clear_pointer(&tracker->latest, file_release);
    if (!file)
        return NULL;
    tracker->latest = g_rc_box_acquire(file);

    struct request *request = g_new0(struct request, 1);

    request->message_id = get_field(message, AT_MESSAGE_ID, 8);
    request->file = file;
    if (command == IOCTL)
        request->class = field(body, 4);
    else if (command == QUERY_DIRECTORY)
        request->class = body[2];
    else if ((command == QUERY_INFO || command == SET_INFO) && body[2] == INFO_ABOUT_FILE)
        request->class = body[3];
    if (command == SET_INFO && request->class == FILE_RENAME_INFORMATION) {
        size_t name = get_field(body, 8, 2) + RENAME_FIXED;

        if (name <= size)
            request->destination = text_at(message, size, name, field(message, name - 4));
    }
    g_hash_table_replace(tracker->requests, &request->message_id, request);
    return request;
}

static void note_open(struct tracker *tracker, struct files *files, struct file *file,
                      const uint8_t *body)
{
    file->is_open = true;
    file->changed = field(body, 4) != ACTION_OPENED;
    file->handle = get_field(body, 72, 8);
    g_hash_table_replace(tracker->handles, &file->handle, g_rc_box_acquire(file));
    if (!files->listings_lag || !(file->access & WRITING_ACCESS) ||
        field(body, 56) & ATTRIBUTE_DIRECTORY)
        return;
    file->written = g_rc_box_acquire(disguise_add(files, file->path));
    if (!file->written->writers++ && !file->written->frozen) {
        file->written->mtime = get_field(body, 24, 8);
        file->written->size = get_field(body, 48, 8);
    }
}

struct request *track_reply(struct tracker *tracker, struct files *files, const uint8_t *reply,
                            size_t size)
{
    uint64_t id = get_field(reply, AT_MESSAGE_ID, 8);
    struct request *request =
        tracker->requests ? g_hash_table_lookup(tracker->requests, &id) : NULL;
    unsigned command = command_of(reply);

    if (!request)
        return NULL;
    g_hash_table_steal(tracker->requests, &id);
    if (field(reply, AT_STATUS))
        return request;

    struct file *file = request->file;

    file->changed |= command == WRITE || command == SET_INFO;
    if (command == CREATE && size >= SMB2_HEADER + CREATE_REPLY)
        note_open(tracker, files, file, reply + SMB2_HEADER);
    if (command == CLOSE)
        g_hash_table_remove(tracker->handles, &file->handle);
    if ((command == CLOSE && file->options & DELETE_ON_CLOSE) ||
        (command == SET_INFO && request->class == FILE_DISPOSITION_INFORMATION))
        disguise_remove(files, file->path);
    if (request->destination) {
        disguise_move(files, file->path, request->destination);
        g_free(file->path);
        file->path = g_steal_pointer(&request->destination);
    }
    return request;
}

void tracker_clear(struct tracker *tracker)
{
    g_clear_pointer(&tracker->requests, g_hash_table_unref);
    g_clear_pointer(&tracker->handles, g_hash_table_unref);
    g_clear_pointer(&tracker->latest, file_release);
}
