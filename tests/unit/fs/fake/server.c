/* The files of the fake server, and the other client that changes them. */
#include <string.h>

#include "cifscache/path.h"
#include "private.h"

/* Long ago, so that no file seems to have changed just as it was read. */
#define CLOCK_START (INT64_C(1600000000) * TICKS_PER_SECOND)
#define CLOCK_STEP 10010
#define FIRST_ID 100

/* Data at `offset`; without data, a change of the size to `offset`. */
struct event {
    uint64_t offset;
    struct buffer *data;
    bool only_grows;    /* all that is left of a write whose data was lost */
    const void *handle; /* NULL once it is safe */
};

struct name {
    char *path;
    struct server_file *file;
};

static GHashTable *names; /* of struct name, by folded path */
static GPtrArray *files;
static int64_t server_clock;

static int64_t tick(void)
{
    return server_clock += CLOCK_STEP;
}

static void event_clear(void *event)
{
    buffer_unref(((struct event *)event)->data);
}

static void file_free(void *file)
{
    g_array_unref(((struct server_file *)file)->history);
    g_free(file);
}

static struct server_file *file_new(bool directory)
{
    struct server_file *file = g_new0(struct server_file, 1);

    file->born = tick();
    file->attr = (struct attr){
        .mtime = file->born, .id = FIRST_ID + files->len, .flags = directory ? ATTR_DIRECTORY : 0};
    file->history = g_array_new(FALSE, FALSE, sizeof(struct event));
    g_array_set_clear_func(file->history, event_clear);
    g_ptr_array_add(files, file);
    return file;
}

static uint64_t size_after(const struct event *event, uint64_t size)
{
    if (event->data)
        return MAX(size, event->offset + event->data->length);
    return event->only_grows ? MAX(size, event->offset) : event->offset;
}

static void file_record(struct server_file *file, struct event event)
{
    g_array_append_val(file->history, event);
    file->attr.size = size_after(&event, file->attr.size);
    file->attr.mtime = tick();
    file->unflushed = true;
}

void server_file_write(struct server_file *file, const void *handle, uint64_t offset,
                       struct buffer *data)
{
    file_record(file,
                (struct event){offset, buffer_copy(data->bytes, data->length), false, handle});
}

void server_file_resize(struct server_file *file, const void *handle, uint64_t size)
{
    file_record(file, (struct event){.offset = size, .handle = handle});
}

struct buffer *server_file_read(const struct server_file *file, uint64_t offset, uint64_t length)
{
    uint64_t end = offset + MIN(length, file->attr.size - MIN(offset, file->attr.size));
    struct buffer *result = buffer_new(end - offset);

    memset(result->bytes, 0, result->length);
    for (unsigned i = 0; i < file->history->len; i++) {
        const struct event *event = &g_array_index(file->history, struct event, i);
        uint64_t from = MAX(offset, event->offset);
        uint64_t to = event->data ? MIN(end, event->offset + event->data->length) : end;

        if (from >= to || event->only_grows)
            continue;
        if (event->data)
            memcpy(result->bytes + (from - offset), event->data->bytes + (from - event->offset),
                   to - from);
        else
            memset(result->bytes + (from - offset), 0, to - from);
    }
    return result;
}

void server_file_keep_changes(struct server_file *file, const void *handle)
{
    for (unsigned i = 0; i < file->history->len; i++) {
        struct event *event = &g_array_index(file->history, struct event, i);

        if (event->handle == handle)
            event->handle = NULL;
    }
}

void server_file_lose_changes(struct server_file *file, const void *handle, bool sizes_too)
{
    file->attr.size = 0;
    for (unsigned i = 0; i < file->history->len; i++) {
        struct event *event = &g_array_index(file->history, struct event, i);

        if (event->handle == handle && (event->data || sizes_too)) {
            uint64_t end = sizes_too ? 0 : size_after(event, 0);

            event_clear(event);
            *event = (struct event){.offset = end, .only_grows = true};
        }
        file->attr.size = size_after(event, file->attr.size);
    }
    server_file_keep_changes(file, handle);
}

static void name_free(void *name)
{
    g_free(((struct name *)name)->path);
    g_free(name);
}

static struct name *name_find(const char *path)
{
    g_autofree char *key = name_fold(path);

    return g_hash_table_lookup(names, key);
}

static void touch_parent(const char *path)
{
    g_autofree char *parent = path_parent(path);

    name_find(parent)->file->attr.mtime = tick();
}

static void name_add(const char *path, struct server_file *file)
{
    struct name *name = g_new(struct name, 1);

    *name = (struct name){g_strdup(path), file};
    g_hash_table_insert(names, name_fold(path), name);
}

static void name_remove(const char *path)
{
    g_autofree char *key = name_fold(path);

    g_hash_table_remove(names, key);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->path, ((const struct name *)b)->path);
}

/* Sorted, without `path` itself. */
static GList *names_below(const char *path)
{
    g_autoptr(GList) all = g_hash_table_get_values(names);
    GList *below = NULL;

    for (GList *link = all; link; link = link->next) {
        const char *rest = path_below(((struct name *)link->data)->path, path);

        if (rest && *rest)
            below = g_list_prepend(below, link->data);
    }
    return g_list_sort(below, compare_names);
}

void server_reset(void)
{
    g_clear_pointer(&names, g_hash_table_unref);
    g_clear_pointer(&files, g_ptr_array_unref);
    names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, name_free);
    files = g_ptr_array_new_with_free_func(file_free);
    server_clock = CLOCK_START;
    name_add("", file_new(true));
}

int server_find(const char *path, struct server_file **file)
{
    const struct name *name = name_find(path);

    if (!name)
        return -ENOENT;
    *file = name->file;
    return 0;
}

static int find_directory(const char *path)
{
    struct server_file *file;
    int error = server_find(path, &file);

    return error || attr_is_directory(&file->attr) ? error : -ENOTDIR;
}

static int check_parent(const char *path)
{
    g_autofree char *parent = path_parent(path);

    return find_directory(parent);
}

int server_create(const char *path, bool directory, struct server_file **file)
{
    int error = name_find(path) ? -EEXIST : check_parent(path);

    if (error)
        return error;
    *file = file_new(directory);
    name_add(path, *file);
    touch_parent(path);
    return 0;
}

int server_remove(const char *path, bool directory)
{
    struct server_file *file;
    int error = server_find(path, &file);

    if (error)
        return error;
    if (attr_is_directory(&file->attr) != directory)
        return directory ? -ENOTDIR : -EISDIR;

    g_autoptr(GList) below = directory ? names_below(path) : NULL;
    if (below)
        return -ENOTEMPTY;
    name_remove(path);
    touch_parent(path);
    return 0;
}

static void move(const struct name *name, const char *to)
{
    struct server_file *file = name->file;

    name_remove(name->path);
    name_add(to, file);
}

static bool can_be_replaced(const struct server_file *file)
{
    return !file->open_elsewhere && !(file->attr.flags & (ATTR_DIRECTORY | ATTR_READONLY));
}

int server_rename(const char *path, const char *to, bool replaces)
{
    const struct name *source = name_find(path);
    const struct name *target = name_find(to);
    int error = source ? check_parent(to) : -ENOENT;

    if (error)
        return error;
    if (target && target != source && !(replaces && can_be_replaced(target->file)))
        return replaces ? -REMOTE_EHELD : -EEXIST;
    if (!target && path_below(to, path))
        return -EINVAL;

    g_autoptr(GList) below = attr_is_directory(&source->file->attr) ? names_below(path) : NULL;
    for (GList *link = below; link; link = link->next) {
        const struct name *name = link->data;
        g_autofree char *moved = g_strconcat(to, path_below(name->path, path), NULL);

        move(name, moved);
    }
    move(source, to);
    touch_parent(path);
    touch_parent(to);
    return 0;
}

static void entry_clear(void *entry)
{
    g_free(((struct remote_entry *)entry)->name);
}

int server_list(const char *path, GArray **listing)
{
    int error = find_directory(path);

    if (error)
        return error;
    *listing = g_array_new(FALSE, FALSE, sizeof(struct remote_entry));
    g_array_set_clear_func(*listing, entry_clear);

    g_autoptr(GList) below = names_below(path);
    for (GList *link = below; link; link = link->next) {
        const struct name *name = link->data;
        g_autofree char *parent = path_parent(name->path);

        if (name_equal_folded(parent, path)) {
            struct remote_entry entry = {g_strdup(path_name(name->path)), name->file->attr};

            g_array_append_val(*listing, entry);
        }
    }
    return 0;
}

struct attr server_attr(const char *path)
{
    FAKE_LOCKED();
    const struct name *name = name_find(path);

    return name ? name->file->attr : (struct attr){0};
}

bool server_has_flushed(const char *path)
{
    FAKE_LOCKED();
    const struct name *name = name_find(path);

    return name && !name->file->unflushed;
}

GBytes *server_bytes(const char *path, uint64_t offset, uint64_t length)
{
    FAKE_LOCKED();
    const struct name *name = name_find(path);

    if (!name || attr_is_directory(&name->file->attr))
        return NULL;

    g_autoptr(Buffer) data = server_file_read(name->file, offset, length);
    return g_bytes_new(data->bytes, data->length);
}

char *server_paths(const char *glob)
{
    FAKE_LOCKED();
    g_autoptr(GList) all = names_below("");
    GString *paths = g_string_new("");

    for (GList *link = all; link; link = link->next) {
        const struct name *name = link->data;

        if (g_pattern_match_simple(glob, name->path))
            g_string_append_printf(paths, "%s%s", paths->len ? " " : "", name->path);
    }
    return g_string_free(paths, FALSE);
}

/* A failure here is a mistake in the test, perhaps on a thread where cmocka cannot report it. */
static void require(int error, const char *path)
{
    if (error)
        g_error("the other client cannot change %s: %s", path, g_strerror(-error));
}

static struct server_file *their_file(const char *path)
{
    struct server_file *file = NULL;

    require(server_find(path, &file), path);
    return file;
}

static struct server_file *create_with_parents(const char *path, bool directory)
{
    g_autofree char *parent = path_parent(path);
    struct server_file *file = NULL;

    if (!name_find(parent))
        create_with_parents(parent, true);
    require(server_create(path, directory, &file), path);
    return file;
}

void they_mkdir(const char *path)
{
    FAKE_LOCKED();
    create_with_parents(path, true);
}

void they_put(const char *path, GBytes *bytes)
{
    FAKE_LOCKED();
    server_remove(path, false);
    create_with_parents(path, false);
    they_write(path, 0, bytes);
}

void they_put_reusing_id(const char *path, GBytes *bytes)
{
    FAKE_LOCKED();
    uint64_t id = their_file(path)->attr.id;

    they_put(path, bytes);
    their_file(path)->attr.id = id;
}

void they_write(const char *path, uint64_t offset, GBytes *bytes)
{
    FAKE_LOCKED();
    struct buffer data = {.bytes = (uint8_t *)g_bytes_get_data(bytes, NULL),
                          .length = g_bytes_get_size(bytes)};

    if (data.length)
        server_file_write(their_file(path), NULL, offset, &data);
}

void they_append(const char *path, GBytes *bytes)
{
    FAKE_LOCKED();
    they_write(path, their_file(path)->attr.size, bytes);
}

void they_rewrite(const char *path, GBytes *bytes)
{
    FAKE_LOCKED();
    server_file_resize(their_file(path), NULL, 0);
    they_write(path, 0, bytes);
}

void they_set_mtime(const char *path, int64_t mtime)
{
    FAKE_LOCKED();
    their_file(path)->attr.mtime = mtime;
}

void they_rename(const char *path, const char *to)
{
    FAKE_LOCKED();
    require(server_rename(path, to, false), path);
}

void they_open(const char *path)
{
    FAKE_LOCKED();
    their_file(path)->open_elsewhere = true;
}

void they_close(const char *path)
{
    FAKE_LOCKED();
    their_file(path)->open_elsewhere = false;
}

void they_remove(const char *path)
{
    FAKE_LOCKED();
    g_autoptr(GList) below = names_below(path);

    for (GList *link = below; link; link = link->next)
        name_remove(((struct name *)link->data)->path);
    require(server_remove(path, attr_is_directory(&their_file(path)->attr)), path);
}
