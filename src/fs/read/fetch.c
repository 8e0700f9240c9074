/* Fetches buffers from the server, and accepts only those that belong to the version we know. */
#include <string.h>

#include "block_runs.h"
#include "private.h"

/* Our own edits reach the server before we learn the version that they make. */
static bool overlaps_own_edit(const struct read_buffer *buffer)
{
    const struct node *node = buffer->node;

    return version_is_in_flux(node) || version_changed_since(node, buffer->asked_at + 1);
}

static int judge_failure(struct fs *fs, struct read_buffer *buffer,
                         const struct remote_request *request)
{
    struct node *node = buffer->node;
    int error = request->error;

    if (is_unanswered(error))
        return error;
    if (node->gone || node_moved_since(fs, node, buffer->asked_at))
        return -EAGAIN;
    if (request->hit_lock)
        return -READ_ELOCKED;
    if (error == -EACCES)
        merge_denial(fs, node);
    if (error != -ENOENT && error != -ENOTDIR && error != -EISDIR)
        return error;
    node_doubt(fs, node);
    return -EAGAIN;
}

static int judge(struct fs *fs, struct read_buffer *buffer, const struct remote_request *request)
{
    struct node *node = buffer->node;

    if (request->error)
        return judge_failure(fs, buffer, request);

    uint64_t got = buffer->offset + request->data->length;
    bool whole = got >= MIN(buffer->offset + buffer->length, version_kept_size(node));
    /* After a move the path may have led to another file, and only the id can rule that out. */
    bool has_moved = node_moved_since(fs, node, buffer->asked_at);
    if (has_moved && !(node->attr.id && request->attr.id))
        return -EAGAIN;
    if (overlaps_own_edit(buffer))
        return whole && attr_same_file(&node->attr, &request->attr) ? 0 : -EAGAIN;
    if (!buffer->attached || (has_moved && !attr_same_version(&node->attr, &request->attr)))
        return -EAGAIN;
    if (attr_same_version(&node->attr, &request->attr)) {
        if (request->flags & REMOTE_ONCE)
            node_take_as_confirmed(node, request->sent_at);
        if (request->data->length == buffer->length)
            return 0;
        /* It has shrunk since the handle was opened. */
        node_doubt(fs, node);
        return -EAGAIN;
    }
    version_note_mismatch(fs, node);
    return -EAGAIN;
}

/* Bytes beyond our own truncation are never used, but a buffer has its full length. */
static struct buffer *take_data(struct remote_request *request, uint64_t length)
{
    if (request->data->length == length)
        return g_steal_pointer(&request->data);

    struct buffer *padded = buffer_new(length);
    if (padded) {
        memset(padded->bytes, 0, length);
        memcpy(padded->bytes, request->data->bytes, MIN(length, request->data->length));
    }
    return padded;
}

static void keep(struct fs *fs, struct read_buffer *buffer, usec_t sent_at)
{
    struct node *node = buffer->node;

    if (!buffer->attached || overlaps_own_edit(buffer) || !node_is_cacheable(fs, node))
        return;
    version_check_racy(fs, node, sent_at);
    backlog_store(fs, buffer);
}

static void buffer_fetched(struct remote_request *request)
{
    struct read_buffer *buffer = request->owner;
    struct fs *fs = buffer->fs;
    struct node *node = buffer->node;

    LOCKED(fs);
    core_note_answer(fs, request);
    buffer->users++;
    buffer->error = judge(fs, buffer, request);
    if (!buffer->error) {
        struct buffer *data = take_data(request, buffer->length);

        if (data) {
            read_buffer_arrive(buffer, data);
            keep(fs, buffer, request->sent_at);
        } else {
            buffer->error = -ENOMEM;
        }
    }
    if (!(request->flags & REMOTE_ONCE))
        version_note_handle(node);
    read_buffer_forget_request(buffer);
    wake(fs, buffer);
    if (buffer->error)
        read_buffer_detach(buffer);
    if (buffer->prefetched && !buffer->error)
        fs->counters.prefetched_bytes += buffer->length;
    if (buffer->prefetched)
        fs->events->prefetch_arrived(fs, node, !buffer->error);
    read_buffer_release(buffer, 0);
}

/* Requests one aligned range that no buffer overlaps. */
static struct read_buffer *fetch_buffer(struct fs *fs, struct node *node, uint64_t offset,
                                        uint64_t length, enum remote_priority priority)
{
    g_autofree char *path = server_path(fs, node);
    struct remote_request *request = remote_request_new(REMOTE_READ, path);
    struct read_buffer *buffer = read_buffer_new(fs, node, offset, length);

    request->priority = priority;
    request->key = node_content(fs, node);
    request->offset = offset;
    request->length = length;
    request->done = buffer_fetched;
    request->owner = buffer;
    request->ino = node->ino;
    request->flags = REMOTE_GIVES_WAY;
    if (length == node->attr.size)
        request->flags |= REMOTE_ONCE;
    else
        version_note_handle(node);
    buffer->request = request;
    buffer->asked_at = clock_now();
    core_submit(fs, request);
    return buffer;
}

void fetch_range(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                 enum remote_priority priority)
{
    /* A file that fits one request needs one handle, not one for each buffer. */
    bool small = node->attr.size <= SMALL_FILE_MAX;
    uint64_t step = small || priority == PRIORITY_DEMAND
                        ? REMOTE_IO_MAX
                        : remote_link(fs->remote, DOWNLOAD).request_size;

    while (start < end && !node->gone && !fs->ending) {
        const struct byte_range *hole = ranges_find_after(node->holes, start);
        uint64_t stop = MIN(MIN(end, start + step), hole ? hole->start : UINT64_MAX);

        if (hole && stop <= start) {
            start = hole->end;
            continue;
        }

        struct read_buffer *buffer = read_buffer_at(node, start, &stop);

        if (!buffer)
            buffer = fetch_buffer(fs, node, start, stop - start, priority);
        start = buffer->offset + buffer->length;
    }
}

void fetch_missing(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                   enum remote_priority priority)
{
    uint64_t content = node->content;
    uint64_t size = node->attr.size;

    if (!content || fs->config->cache == CACHE_NONE) {
        fetch_range(fs, node, start, end, priority);
        return;
    }
    while (start < end) {
        uint64_t stop = end;
        struct read_buffer *buffer = read_buffer_at(node, start, &stop);

        if (buffer) {
            start = buffer->offset + buffer->length;
            continue;
        }

        struct block_runs runs;
        block_runs_start(&runs, fs, node, start, stop);
        while (block_runs_next(&runs)) {
            if (node->content != content || node->attr.size != size)
                return;
            if (!runs.cached)
                fetch_range(fs, node, runs.start, runs.end, priority);
        }
        start = stop;
    }
}

int fetch_await(struct fs *fs, struct fs_call *call, struct read_buffer *buffer)
{
    int error = 0;

    if (buffer->request)
        remote_promote(fs->remote, buffer->request);
    while (buffer->request && !error)
        error = sleep_on(fs, call, buffer);
    return error ? error : buffer->error;
}

void fetch_ahead(struct fs *fs, struct node *node)
{
    if (node->gone || node->file || holes_are_unknown(fs, node) ||
        node->attr.flags & ATTR_OFFLINE || node_moved_since(fs, node, NEVER))
        return;
    if (node->attr.size > SMALL_FILE_MAX)
        fetch_missing(fs, node, 0, node->attr.size, PRIORITY_BULK);
    else
        fetch_range(fs, node, 0, node->attr.size, PRIORITY_BULK);
    for (GList *link = first_buffer(node); link; link = link->next) {
        struct read_buffer *buffer = link->data;

        if (buffer->request && !buffer->prefetched) {
            buffer->prefetched = true;
            fs->reads->prefetches++;
        }
    }
}

unsigned fetch_count_ahead(const struct fs *fs)
{
    return fs->reads->prefetches;
}

int fetch_start_of_file(struct fs *fs, struct fs_call *call, struct node *node)
{
    uint64_t end = node->attr.size;
    struct read_buffer *buffer = read_buffer_at(node, 0, &end);

    if (fs->ending)
        return -ESHUTDOWN;
    if (!buffer)
        buffer = fetch_buffer(fs, node, 0, node->attr.size, PRIORITY_DEMAND);
    buffer->users++;

    int error = fetch_await(fs, call, buffer);
    read_buffer_release(buffer, 0);
    return error;
}
