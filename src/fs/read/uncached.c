/* Reads that ask the server for exactly their bytes: with cache=none, or beside another's lock. */
#include <unistd.h>

#include "private.h"

#define ATTEMPTS_MAX 8
/* The kernel reads whole pages, so it may want locked bytes that the program does not. */
#define PAGE_PATIENCE (2 * SECOND)
#define PAGE_POLL (10 * MILLISECOND)

/* -EAGAIN if the path may have led to another file. */
static int read_once(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
                     size_t length, struct fs_data *data)
{
    g_autofree char *path = server_path(fs, node);
    g_autoptr(Request) request = remote_request_new(REMOTE_READ, path);
    usec_t asked_at = clock_now();

    request->key = request->ino = node->ino;
    request->offset = offset;
    request->length = length;

    int error = core_send_request(fs, call, &request);
    version_note_handle(node);
    if (is_unanswered(error))
        return error;
    if (node_moved_since(fs, node, asked_at) || is_missing(error) || error == -EISDIR ||
        (!error && !attr_same_file(&node->attr, &request->attr))) {
        version_note_mismatch(fs, node);
        return -EAGAIN;
    }
    if (error)
        return request->hit_lock ? -READ_ELOCKED : error;

    uint64_t expected = MIN(length, node->attr.size - MIN(node->attr.size, offset));
    if (request->data->length > expected)
        version_note_mismatch(fs, node);
    /* The short answer tells the kernel the new end, unless an invalidation overtakes it. */
    if (request->data->length < expected) {
        kernel_note_shrink(node);
        node_set_timer(fs, clock_now() + KERNEL_TRANSIT, version_note_mismatch, node);
    }
    fs->counters.miss_bytes += request->data->length;
    *data = (struct fs_data){request->data->bytes, request->data->length, request->data};
    request->data = NULL;
    return 0;
}

int read_uncached(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
                  size_t length, struct fs_data *data)
{
    usec_t deadline = length <= (size_t)getpagesize() ? clock_now() + PAGE_PATIENCE : 0;

    for (unsigned attempt = 0; attempt < ATTEMPTS_MAX;) {
        int error = node_verify(fs, call, node);

        if (!error)
            error = node_await_rest(fs, call, node);
        if (!error)
            error = read_once(fs, call, node, offset, length, data);
        if (error == -EAGAIN) {
            attempt++;
            call->began = clock_now();
        } else if (error == -READ_ELOCKED) {
            error = clock_now() < deadline ? sleep_until(fs, call, call, clock_now() + PAGE_POLL)
                                           : -EBUSY;
            if (error)
                return error;
        } else if (!error || (error = core_wait_out_outage(fs, call, error))) {
            return error;
        }
    }
    return -ESTALE;
}
