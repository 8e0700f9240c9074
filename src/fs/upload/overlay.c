/* Reads a file as programs see it: the version that the server has, with our batches on top. */
#include "private.h"

/* A file that changes under this many attempts in a row is given up on. */
#define ATTEMPTS_MAX 16

/* What the batches say about a range now, whatever happens to them while the read sleeps. */
struct overlay {
    struct extents *view;
    GPtrArray *batches; /* keeps their data in the journal */
};

static void overlay_clear(struct overlay *overlay)
{
    extents_unref(overlay->view);
    if (overlay->batches)
        g_ptr_array_unref(overlay->batches);
}

static struct overlay overlay_of(struct fs *fs, const struct node *node, uint64_t start,
                                 uint64_t end)
{
    const struct extents *view = upload_view(node);
    struct overlay overlay = {0};

    if (!view)
        return overlay;
    overlay.view = extents_new(fs);
    overlay.batches = g_ptr_array_new_with_free_func((GDestroyNotify)extents_unref);
    extents_copy_range(overlay.view, view, start, end);
    FOR_EACH_EXTENT(extent, view, start, end)
        g_ptr_array_add(overlay.batches, extents_ref(extent->owner));
    return overlay;
}

static int read_once(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
                     size_t length, struct fs_data *data)
{
    uint64_t end = MIN(offset + length, node_view(node).size);

    if (offset >= end) {
        *data = (struct fs_data){0};
        return 0;
    }

    __attribute__((cleanup(overlay_clear))) struct overlay overlay =
        overlay_of(fs, node, offset, end);
    uint64_t kept = CLAMP(version_kept_size(node), offset, end);
    if (overlay.view && extents_covers(overlay.view, offset, kept))
        kept = offset;

    g_autoptr(Buffer) buffer = NULL;
    uint8_t *bytes;
    int error = read_version(fs, call, node, offset, kept, end, overlay.view, &buffer, &bytes);
    /* What a truncation has taken away meanwhile may have come as zeros. */
    if (!error && kept > MAX(offset, version_kept_size(node)))
        return -EAGAIN;
    if (!error && overlay.view)
        error = extents_read(overlay.view, node, offset, end, bytes);
    if (!error)
        *data = (struct fs_data){bytes, end - offset, g_steal_pointer(&buffer)};
    return error;
}

int read_file(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
              size_t length, struct fs_data *data)
{
    for (unsigned attempt = 0; attempt < ATTEMPTS_MAX;) {
        int error = node_verify(fs, call, node);

        /* Of a file that is gone, what is cached can still be read. */
        if (!error || error == -ESTALE)
            error = read_once(fs, call, node, offset, length, data);
        if (error == -READ_ELOCKED) {
            error = node->changes || length > REMOTE_IO_MAX ? -EBUSY
                                                            : through_flush(fs, call, node, NULL);
            return error ? error : read_uncached(fs, call, node, offset, length, data);
        }
        if (error == -EAGAIN) {
            /* While we hold the file, only sending our edits takes on another client's version. */
            if (++attempt > 1 && (error = through_flush(fs, call, node, NULL)))
                return error;
            /* Whatever the call was told so far has been disproved. */
            call->began = clock_now();
        } else if (!error || (error = core_wait_out_outage(fs, call, error))) {
            return error;
        }
    }
    return -ESTALE;
}
