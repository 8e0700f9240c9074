/* Opening, reading and closing files. */
#include <fcntl.h>

#include "private.h"

/* The kernel's mark on the open of an execve(). */
#define O_EXECUTE 040
/* A running program is fetched whole up to this size, so that it survives being replaced. */
#define EXECUTABLE_FETCH_MAX (UINT64_C(32) << 20)

bool reads_directly(const struct fs *fs)
{
    return fs->config->cache == CACHE_NONE && fs->kernel.maps_direct_files;
}

/* Opens the file on the server, which checks the permission and tells the version. */
static int open_on_server(struct fs *fs, struct fs_call *call, struct node *node, unsigned flags)
{
    int error = node_await_rest(fs, call, node);

    if (error || node->gone)
        return error;

    g_autofree char *path = server_path(fs, node);
    g_autoptr(Request) request = remote_request_new(REMOTE_OPEN, path);
    usec_t asked_at = clock_now();
    request->flags = flags;
    request->ino = node->ino;
    if (!(flags & REMOTE_ONCE)) {
        request->key = reads_directly(fs) ? node->ino : node_content(fs, node);
        version_note_handle(node);
    }
    error = core_send_request(fs, call, &request);
    if (!(flags & REMOTE_ONCE))
        version_note_handle(node);
    if (!is_unanswered(error) && node_moved_since(fs, node, asked_at))
        return 0;
    if (error == -EACCES)
        merge_denial(fs, node);
    if (error == -ENOENT || error == -ENOTDIR || error == -EISDIR) {
        node_doubt(fs, node);
        return -ESTALE;
    }
    if (error)
        return error;
    ids_explain_mismatch(fs, call, node, NULL, &request->attr);
    if (flags & REMOTE_ONCE || !attr_same_version(&node->attr, &request->attr))
        merge_attr(fs, node, &request->attr, request->sent_at);
    node_take_as_confirmed(node, request->sent_at);
    return 0;
}

int confirm_file(struct fs *fs, struct fs_call *call, struct node *node)
{
    return walk_confirms_open(fs, call, node) ? node_confirm(fs, call, node) : 0;
}

/* Whether this open, or its first read, is going to get a handle on the server anyway. */
static bool will_ask_server(const struct fs *fs, const struct node *node, bool writable, int flags)
{
    if (writable)
        return !fs->config->writeback || flags & O_TRUNC;
    return fs->config->cache == CACHE_STRICT || (!node->content && node->attr.size) ||
           reads_directly(fs);
}

/*
 * With nothing cached, a read is about to ask the server anyway. Asking now lets the kernel retry
 * the open if the file has been replaced, where a read could only fail.
 */
static int fetch_early(struct fs *fs, struct fs_call *call, struct node *node)
{
    bool requested = read_has_buffers(node, 0, 1);

    if ((node->content && !requested) || !node->attr.size || fs->state != REMOTE_ONLINE)
        return 0;
    if (!requested)
        walk_note_miss(fs, node);
    if (!requested && node->attr.size > SMALL_FILE_MAX)
        return open_on_server(fs, call, node, 0);

    int error = fetch_start_of_file(fs, call, node);
    if (error != -EAGAIN)
        return error == -READ_ELOCKED ? 0 : error;
    call->began = clock_now();
    return node_verify(fs, call, node);
}

static int check_for_reading(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error;

    if (node_is_ours(node))
        return 0;
    do {
        if (fs->config->cache == CACHE_STRICT || reads_directly(fs))
            error = open_on_server(fs, call, node,
                                   reads_directly(fs) ? 0 : REMOTE_EXCLUSIVE | REMOTE_ONCE);
        else
            error = fetch_early(fs, call, node);
    } while (error && !(error = core_wait_out_outage(fs, call, error)));
    return error;
}

static void note_open_for_reading(struct fs *fs, struct node *node, int flags)
{
    /* The kernel may serve all of this pass by itself, and eviction would never hear of it. */
    if (kernel_take_read_through(node) && node->content)
        cache_touch(fs->cache, node->content, 0, node->attr.size);
    if (!(flags & O_EXECUTE))
        return;
    kernel_note_execution(node);
    if (node->attr.size <= EXECUTABLE_FETCH_MAX && !node_is_ours(node) &&
        fs->state == REMOTE_ONLINE && node_is_cacheable(fs, node))
        fetch_missing(fs, node, 0, node->attr.size, PRIORITY_STREAM);
}

int fs_open(struct fs *fs, struct fs_call *call, uint64_t ino, int flags, struct fs_opened *opened)
{
    bool writable = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (!node || node->directory)
        return -ESTALE;
    if (writable && fs->config->read_only)
        return -EROFS;

    bool is_prefetched = !writable && walk_note_file(fs, call->pid, node, false);
    handle_release_unanswered(fs, call);

    struct attr before = node->attr;
    int error = node_verify(fs, call, node);
    if (!error && !will_ask_server(fs, node, writable, flags))
        error = confirm_file(fs, call, node);
    if (!error && writable)
        error = passthrough_yield(fs, call, node, ino);
    if (error)
        return public_error(error);

    struct fs_handle *handle = handle_new(fs, call, node, writable);
    if (!handle)
        return -ENFILE;
    error = kernel_await_first_opener(fs, call, node);
    if (!error)
        error = writable ? write_open(fs, call, &handle->writer, flags)
                         : check_for_reading(fs, call, node);
    if (!error && node->gone)
        error = -ESTALE;
    if (!error && !writable)
        error = passthrough_open(fs, &handle->file, ino);
    if (error) {
        handle_release(fs, handle);
        return public_error(error);
    }
    if (!writable)
        note_open_for_reading(fs, node, flags);
    /* The push sleeps, so the version is compared again after it. */
    if (is_prefetched && !(flags & O_DIRECT) && attr_same_version(&before, &node->attr))
        prefetch_push_at_open(fs, node);

    bool changed = !attr_same_version(&before, &node->attr);
    if (changed)
        kernel_expire_attr_now(fs, node);

    int backing_id = passthrough_id(&handle->file);
    bool keep_pages =
        !changed && !kernel_has_stale_pages(node) && !backing_id && node_is_cacheable(fs, node);
    /* Each close would cost a request, so only the end of the handle releases a reader's locks. */
    handle->closes_silently = !writable && !(flags & O_CREAT) && !locks_are_held(fs, node);
    handle->record->closes_silently = handle->closes_silently;
    handle->record->executes = flags & O_EXECUTE;
    handle->record->backing_id = backing_id;
    handle->record->backing_content = node->content;
    *opened = (struct fs_opened){handle,     handle->record->number, keep_pages,
                                 backing_id, reads_directly(fs),     handle->closes_silently};
    return 0;
}

int raise_kernel_size(struct fs *fs, struct fs_call *call, struct node *node)
{
    const struct attr version = node->attr;
    usec_t began = clock_now();
    struct fs_data data;

    if (!kernel_may_miss_growth(node, call->began) || node_is_ours(node) || !version.size ||
        fs->state != REMOTE_ONLINE)
        return 0;

    /* A read of one page would wait for another client's lock. */
    int error = read_file(fs, call, node, version.size - 1, BLOCK_BYTES, &data);
    if (error)
        return error == -ESHUTDOWN || error == -EINTR ? error : 0;
    if (data.length == 1 && attr_same_version(&version, &node->attr) && !node_is_ours(node) &&
        !version_changed_since(node, began))
        error = kernel_raise_size(fs, call, node, *(const uint8_t *)data.bytes);
    buffer_unref(data.owner);
    return error;
}

static int read_range(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
                      size_t length, bool fills_pages, struct fs_data *data)
{
    if (!reads_directly(fs) || fills_pages) {
        int error = holes_verify(fs, call, node);

        if (error)
            return error;
        backlog_limit(fs, call);
        readahead_follow(fs, node, offset, length);
    } else if (!node_is_ours(node) && length <= REMOTE_IO_MAX) {
        return read_uncached(fs, call, node, offset, length, data);
    }
    return read_file(fs, call, node, offset, length, data);
}

int fs_read(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t offset, size_t length,
            bool fills_pages, struct fs_data *data)
{
    usec_t began = call->began;

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (!node || node->directory)
        return -ESTALE;
    if (offset == 0)
        walk_note_file(fs, call->pid, node, true);
    if (fills_pages && kernel_is_edited(node))
        kernel_note_fill(node, call);

    int error = read_range(fs, call, node, offset, length, fills_pages, data);
    /* Afterwards, since the lock must have held for all of the read. */
    if (!error && (error = handle_check_read(fs, call, node)))
        buffer_unref(data->owner);
    /* We cannot refuse the next open, so the name must no longer lead to this inode by then. */
    if (error == -ESTALE && fs->kernel.hides_opens)
        kernel_await_removals(fs, call);
    if (!error && fills_pages && data->length < length) {
        uint64_t size = data->length ? offset + data->length : MIN(offset, node_view(node).size);

        error = kernel_check_short_read(fs, call, node,
                                        &(struct short_read){offset, offset + length, size, began});
        if (error)
            buffer_unref(data->owner);
    }
    if (error)
        return public_error(error);
    if (offset == 0)
        kernel_note_pages(node);
    if (offset + data->length >= node->attr.size) {
        kernel_note_read_through(node);
        walk_note_end(fs, node);
    }
    fs->counters.reads++;
    fs->counters.read_time += clock_now() - began;
    count_traffic(fs, node, data->length);
    return 0;
}
