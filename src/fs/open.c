/* Opening and closing files. */
#include <fcntl.h>

#include "change.h"
#include "notice.h"
#include "passthrough.h"
#include "verify.h"
#include "walk.h"

/* The kernel's mark on the open of an execve(). */
#define O_EXECUTE 040
/* A running program is fetched whole up to this size, so that it survives being replaced. */
#define EXECUTABLE_FETCH_MAX (UINT64_C(32) << 20)
/* The kernel tells of a close only after it has returned, so a file can look open for a moment. */
#define RELEASE_LAG (20 * MILLISECOND)

struct fs_handle *handle_new(struct fs *fs, struct node *node, bool writable)
{
    struct fs_handle *handle = g_new0(struct fs_handle, 1);

    handle->node = node_ref(node);
    handle->writable = writable;
    node->opens++;
    g_hash_table_add(fs->handles, handle);
    if (writable)
        writing_of(node)->writers++;
    if (node->writing)
        handle->errors_seen = node->writing->errors;
    return handle;
}

bool node_stays_open(struct fs *fs, struct fs_call *call, struct node *node)
{
    usec_t deadline = clock_now() + RELEASE_LAG;

    while (node->opens && clock_now() < deadline && !sleep_until(fs, call, node, deadline))
        continue;
    return node->opens;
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
    request->key = flags & REMOTE_ONCE ? 0 : node_content(fs, node);
    error = ask(fs, call, &request);
    if (!is_unanswered(error) && node_moved_since(node, asked_at))
        return 0;
    if (error == -EACCES)
        merge_denial(fs, node);
    if (error == -ENOENT || error == -ENOTDIR || error == -EISDIR) {
        node_doubt(fs, node);
        return -ESTALE;
    }
    if (!error && (flags & REMOTE_ONCE || !attr_same_version(&node->attr, &request->attr)))
        merge_attr(fs, node, &request->attr, request->sent_at);
    return error;
}

/*
 * With nothing cached, a read is about to ask the server anyway. Asking now lets the kernel retry
 * the open if the file has been replaced, where a read could only fail.
 */
static int ask_early(struct fs *fs, struct fs_call *call, struct node *node)
{
    uint64_t end = node->attr.size;
    struct piece *piece = piece_at(node, 0, &end);

    if ((node->content && !piece) || !node->attr.size || fs->state != REMOTE_ONLINE)
        return 0;
    if (!piece)
        walk_note_miss(fs, node);
    if (!piece && node->attr.size > SMALL_FILE_MAX)
        return open_on_server(fs, call, node, 0);
    if (!piece)
        piece = fetch_piece(fs, node, 0, node->attr.size, PRIORITY_DEMAND);

    piece->users++;
    int error = fetch_await(fs, call, piece, true);
    piece_release(piece, 0);
    if (error != -EAGAIN)
        return error;
    call->began = clock_now();
    return node_verify(fs, call, node);
}

static int check_for_reading(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error;

    if (node_is_ours(node))
        return 0;
    do {
        if (fs->config->cache == CACHE_STRICT)
            error = open_on_server(fs, call, node, REMOTE_EXCLUSIVE | REMOTE_ONCE);
        else
            error = ask_early(fs, call, node);
    } while (error && !(error = outlast(fs, call, error)));
    return error;
}

static void note_open_for_reading(struct fs *fs, struct node *node, int flags)
{
    /* The kernel may serve all of this pass by itself, and eviction would never hear of it. */
    if (node->read_through && node->content)
        store_touch(fs->store, node->content, 0, node->attr.size);
    node->read_through = node->read_through && node->in_kernel_at;
    if (!(flags & O_EXECUTE))
        return;
    node->executing = true;
    if (node->attr.size <= EXECUTABLE_FETCH_MAX && !node_is_ours(node) &&
        fs->state == REMOTE_ONLINE && node_is_cacheable(fs, node))
        fetch_missing(fs, node, 0, node->attr.size, PRIORITY_STREAM);
}

static void release(struct fs *fs, struct fs_handle *handle)
{
    struct node *node = handle->node;

    g_hash_table_remove(fs->handles, handle);
    passthrough_release(fs, handle);
    if (--node->opens == 0) {
        node->executing = false;
        wake(fs, node);
    }
    if (handle->writable)
        write_release(fs, node);
    if (node->hidden && !node->opens)
        aside_release(fs, node);
    node_unref(node);
    g_free(handle);
}

int fs_open(struct fs *fs, struct fs_call *call, uint64_t ino, int flags, struct fs_opened *opened)
{
    bool writable = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (!node || node->directory)
        return -ESTALE;
    if (!writable)
        walk_note_file(fs, call->pid, node, false);

    struct attr before = node->attr;
    int error = node_verify(fs, call, node);
    if (!error && writable)
        error = passthrough_yield(fs, call, node, ino);
    if (error)
        return public_error(error);

    struct fs_handle *handle = handle_new(fs, node, writable);
    error =
        writable ? write_open(fs, call, node, flags & O_TRUNC) : check_for_reading(fs, call, node);
    if (!error && node->gone)
        error = -ESTALE;
    if (!error && !writable)
        error = passthrough_open(fs, handle, ino);
    if (error) {
        release(fs, handle);
        return public_error(error);
    }
    if (!writable)
        note_open_for_reading(fs, node, flags);

    bool changed = !attr_same_version(&before, &node->attr);
    if (changed)
        notice_attr_now(fs, node);

    int backing_id = passthrough_id(handle);
    bool keep_pages = !changed && !backing_id && node_is_cacheable(fs, node);
    *opened = (struct fs_opened){handle, keep_pages, backing_id};
    return 0;
}

void fs_release(struct fs *fs, struct fs_handle *handle)
{
    LOCKED(fs);
    release(fs, handle);
}

void handles_release_all(struct fs *fs)
{
    g_autoptr(GList) handles = g_hash_table_get_keys(fs->handles);

    for (GList *link = handles; link; link = link->next)
        release(fs, link->data);
}
