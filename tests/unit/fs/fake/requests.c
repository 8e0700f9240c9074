/* What each request does to the fake server, as remote.h describes it. */
#include "cifscache/path.h"
#include "private.h"

#define SHARE_BYTES (UINT64_C(1) << 40)
#define TICKS_PER_MICROSECOND 10
#define ATTRIBUTE_STEPS (INTENT_SET_READONLY | INTENT_SET_MTIME)

struct handle {
    uint64_t connection;
    char *path; /* under which it was opened */
    uint64_t key;
    bool writable;
    bool may_write; /* the file was not read-only at the open */
    bool written;
    bool superseded; /* a newer one serves its key */
    struct server_file *file;
    struct attr reported; /* what it last learned about the file */
};

static GList *handles;

static bool has_data(const struct remote_request *request)
{
    return request->op == REMOTE_WRITE && request->data && request->data->length;
}

static bool opens_anew(const struct remote_request *request)
{
    return request->op == REMOTE_OPEN ||
           (request->op == REMOTE_WRITE && request->intent.steps & INTENT_CREATE);
}

bool request_changes(const struct remote_request *request)
{
    if (request->op == REMOTE_WRITE)
        return has_data(request) || request->intent.steps & ~(INTENT_IF_UNCHANGED | INTENT_BY_NAME);
    return !(1U << request->op &
             (OP(STAT) | OP(LIST) | OP(STATFS) | OP(SYNC) | OP(OPEN) | OP(READ)));
}

static bool covers(const struct remote_request *exclusive, const char *path)
{
    return path && (path_below(path, exclusive->path) ||
                    (exclusive->to && path_below(path, exclusive->to)));
}

bool request_is_excluded(const struct remote_request *request,
                         const struct remote_request *exclusive)
{
    bool removes = 1U << exclusive->op & (OP(RENAME) | OP(UNLINK) | OP(RMDIR));
    bool opens = 1U << request->op & (OP(OPEN) | OP(READ) | OP(WRITE) | OP(COPY));

    return exclusive->flags & REMOTE_EXCLUSIVE &&
           (removes || opens || request->flags & REMOTE_EXCLUSIVE) &&
           (covers(exclusive, request->path) || covers(exclusive, request->to));
}

/* On one connection, or on any for 0. */
static struct handle *handle_find(const struct remote_request *request, uint64_t connection)
{
    if (!(1U << request->op & (OP(OPEN) | OP(READ) | OP(WRITE))))
        return NULL;
    for (GList *link = handles; link; link = link->next) {
        struct handle *handle = link->data;

        if ((!connection || handle->connection == connection) && !handle->superseded &&
            handle->key == request->key && handle->writable == (request->op == REMOTE_WRITE) &&
            g_str_equal(handle->path, request->path))
            return handle;
    }
    return NULL;
}

uint64_t request_handle_holder(const struct remote_request *request)
{
    const struct handle *handle = opens_anew(request) ? NULL : handle_find(request, 0);

    return handle ? handle->connection : 0;
}

static struct handle *handle_add(const struct remote_request *request, uint64_t connection,
                                 struct server_file *file)
{
    struct handle *older = handle_find(request, connection);
    struct handle *handle = g_new(struct handle, 1);

    if (older)
        older->superseded = true;
    *handle = (struct handle){
        .connection = connection,
        .path = g_strdup(request->path),
        .key = request->key,
        .writable = request->op == REMOTE_WRITE,
        .may_write = !(file->attr.flags & ATTR_READONLY),
        .written = request->op == REMOTE_WRITE && opens_anew(request),
        .file = file,
        .reported = file->attr,
    };
    handles = g_list_append(handles, handle);
    return handle;
}

static void handle_close(struct handle *handle)
{
    server_file_keep_changes(handle->file, handle);
    handles = g_list_remove(handles, handle);
    g_free(handle->path);
    g_free(handle);
}

void server_close_handles(uint64_t connection)
{
    g_autoptr(GList) all = g_list_copy(handles);

    for (GList *link = all; link; link = link->next) {
        if (!connection || ((struct handle *)link->data)->connection == connection)
            handle_close(link->data);
    }
}

void server_lose_handles(bool sizes_too)
{
    for (GList *link = handles; link; link = link->next)
        server_file_lose_changes(((struct handle *)link->data)->file, link->data, sizes_too);
    server_close_handles(0);
}

unsigned server_open_handles(void)
{
    FAKE_LOCKED();
    return g_list_length(handles);
}

static void close_covered_handles(const struct remote_request *exclusive, uint64_t connection)
{
    bool spares = exclusive->op == REMOTE_WRITE && !opens_anew(exclusive);
    const struct handle *spared = spares ? handle_find(exclusive, connection) : NULL;
    g_autoptr(GList) all = g_list_copy(handles);

    for (GList *link = all; link; link = link->next) {
        if (link->data != spared && covers(exclusive, ((struct handle *)link->data)->path))
            handle_close(link->data);
    }
}

static int open_or_read(struct remote_request *request, uint64_t connection)
{
    struct handle *handle = opens_anew(request) ? NULL : handle_find(request, connection);

    if (!handle) {
        struct server_file *file;
        int error = server_find(request->path, &file);

        if (error || attr_is_directory(&file->attr))
            return error ? error : -EISDIR;
        handle = handle_add(request, connection, file);
    }
    if (request->op == REMOTE_READ)
        request->data = server_file_read(handle->file, request->offset, request->length);
    request->attr = handle->reported;
    if (request->flags & REMOTE_ONCE)
        handle_close(handle);
    return 0;
}

static int open_for_writing(struct remote_request *request, uint64_t connection,
                            struct handle **handle)
{
    unsigned steps = request->intent.steps;
    bool keeps_data = !has_data(request) && !(steps & (INTENT_CUT | INTENT_RESIZE)) &&
                      (steps & ATTRIBUTE_STEPS || request->flags & REMOTE_FLUSH);
    struct server_file *file;
    int error = steps & INTENT_CREATE ? server_create(request->path, false, &file)
                                      : server_find(request->path, &file);

    if (error)
        return error;
    if (attr_is_directory(&file->attr)) {
        request->attr = file->attr;
        return -ESTALE;
    }
    if (file->attr.flags & ATTR_READONLY && !keeps_data)
        return -EACCES;
    *handle = handle_add(request, connection, file);
    return 0;
}

static int check_expected(const struct remote_intent *intent, const struct handle *handle)
{
    const struct attr *expected = &intent->expected;
    const struct attr *found = &handle->reported;

    if ((expected->id && expected->id != found->id) ||
        (intent->born_by && handle->file->born > intent->born_by))
        return -ESTALE;
    if (intent->steps & INTENT_IF_UNCHANGED &&
        (found->size != expected->size || (expected->mtime && found->mtime != expected->mtime)))
        return -REMOTE_ECHANGED;
    return 0;
}

static void change_file(const struct remote_request *request, struct handle *handle)
{
    const struct remote_intent *intent = &request->intent;
    struct server_file *file = handle->file;

    if (intent->steps & INTENT_CUT)
        server_file_resize(file, handle, intent->cut);
    if (has_data(request))
        server_file_write(file, handle, request->offset, request->data);
    if (intent->steps & INTENT_RESIZE)
        server_file_resize(file, handle, intent->size);
    if (intent->steps & INTENT_SET_READONLY)
        attr_set_readonly(&file->attr, intent->readonly);
    if (intent->steps & INTENT_SET_MTIME)
        file->attr.mtime = intent->mtime - intent->mtime % TICKS_PER_MICROSECOND;
    handle->written |= has_data(request) || intent->steps & (INTENT_CUT | INTENT_RESIZE);
    if (request->flags & REMOTE_FLUSH && !network.ignores_flushes && handle->may_write)
        file->unflushed = false;
}

static int write_intent(struct remote_request *request, uint64_t connection)
{
    unsigned steps = request->intent.steps;
    bool closes = request->flags & REMOTE_ONCE;
    struct handle *handle = opens_anew(request) ? NULL : handle_find(request, connection);
    bool was_open = handle;
    /* A backend that may check the file after the change does so, as the smb2 one does. */
    bool checks_late = !was_open && steps & INTENT_BY_NAME && !(steps & INTENT_SET_READONLY);
    int error = handle ? 0 : open_for_writing(request, connection, &handle);

    request->untouched = error;
    if (error)
        return error;
    if (steps & INTENT_IF_UNCHANGED || (!steps && !has_data(request) && !closes))
        handle->reported = handle->file->attr;
    request->attr = handle->reported;
    error = check_expected(&request->intent, handle);
    request->untouched = error && !checks_late;
    if (!request->untouched)
        change_file(request, handle);
    if (!error && closes) {
        request->attr = handle->file->attr;
        request->born_by = handle->written ? handle->file->born : 0;
    }
    if (closes || (error == -ESTALE && !was_open))
        handle_close(handle);
    return error;
}

static int find_expected(const char *path, uint64_t id, struct server_file **file)
{
    int error = server_find(path, file);

    return error || attr_same_file(&(*file)->attr, &(struct attr){.id = id}) ? error : -ESTALE;
}

static int copy(const struct remote_request *request)
{
    struct server_file *from = NULL;
    struct server_file *to = NULL;
    int error = find_expected(request->path, request->attr.id, &from);

    if (error || (error = find_expected(request->to, request->intent.expected.id, &to)))
        return error;
    if (to->attr.flags & ATTR_READONLY)
        return -EACCES;

    g_autoptr(Buffer) data = server_file_read(from, request->offset, request->length);
    if (data->length != request->length)
        return -EINVAL;
    if (request->intent.steps & INTENT_RESIZE)
        server_file_resize(to, NULL, request->intent.size);
    server_file_write(to, NULL, request->to_offset, data);
    return 0;
}

static int stat_or_touch(struct remote_request *request)
{
    struct server_file *file;
    int error = server_find(request->path, &file);

    if (!error && request->op == REMOTE_SET_MTIME)
        file->attr.mtime = request->intent.mtime - request->intent.mtime % TICKS_PER_MICROSECOND;
    else if (!error)
        request->attr = file->attr;
    return error;
}

static bool is_malformed(const struct remote_request *request)
{
    if (request->op == REMOTE_WRITE)
        return (has_data(request) && request->data->length > REMOTE_IO_MAX) ||
               (request->intent.steps & ATTRIBUTE_STEPS && !(request->flags & REMOTE_ONCE));
    if (request->op == REMOTE_READ)
        return request->length > REMOTE_IO_MAX;
    return 1U << request->op & (OP(RENAME) | OP(COPY)) && !request->to;
}

int request_carry_out(struct remote_request *request, uint64_t connection)
{
    struct server_file *made;

    if (is_malformed(request))
        g_error("a request for %s breaks the rules of remote.h", request->path);
    if (request->flags & REMOTE_EXCLUSIVE)
        close_covered_handles(request, connection);
    switch (request->op) {
    case REMOTE_STAT:
    case REMOTE_SET_MTIME:
        return stat_or_touch(request);
    case REMOTE_LIST:
        stat_or_touch(request);
        return server_list(request->path, &request->listing);
    case REMOTE_LINK:
    case REMOTE_SET_XATTR:
    case REMOTE_XATTRS:
    case REMOTE_HOLES:
    case REMOTE_SNAPSHOTS:
    case REMOTE_LOCK:
        return -EOPNOTSUPP;
    case REMOTE_READLINK:
        return -EINVAL;
    case REMOTE_STATFS:
        request->total_bytes = request->free_bytes = SHARE_BYTES;
        return 0;
    case REMOTE_OPEN:
    case REMOTE_READ:
        return open_or_read(request, connection);
    case REMOTE_WRITE:
        return write_intent(request, connection);
    case REMOTE_SYNC:
        return 0;
    case REMOTE_MKDIR:
        return server_create(request->path, true, &made);
    case REMOTE_RMDIR:
    case REMOTE_UNLINK:
        return server_remove(request->path, request->op == REMOTE_RMDIR);
    case REMOTE_RENAME:
        return server_rename(request->path, request->to, request->flags & REMOTE_REPLACE);
    case REMOTE_COPY:
        return copy(request);
    }
    return -EINVAL;
}
