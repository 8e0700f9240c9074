/* Asks where a sparse file has its holes, which then are neither fetched nor stored. */
#include <string.h>

#include "private.h"

/* A file that lacks the mark gets it only if most of it, and at least this much, takes no room. */
#define UNMARKED_HOLES_MIN (UINT64_C(16) << 20)

bool holes_are_unknown(const struct fs *fs, const struct node *node)
{
    const struct attr *attr = &node->attr;

    if (attr->size <= SMALL_FILE_MAX || attr->unallocated < BLOCK_BYTES ||
        node->marks & MARK_MAPPED || node->gone || node->file || node_is_ours(node) ||
        fs->state != REMOTE_ONLINE)
        return false;
    return attr->flags & ATTR_SPARSE ||
           attr->unallocated >= MAX(UNMARKED_HOLES_MIN, attr->size / 2);
}

bool hole_align(struct byte_range *hole, uint64_t size)
{
    hole->end = hole->end >= size ? size : block_floor(hole->end);
    hole->start = block_ceiling(MIN(hole->start, size));
    return hole->start < hole->end && size > SMALL_FILE_MAX;
}

static GArray *aligned_holes(const struct buffer *data, uint64_t size)
{
    GArray *holes = NULL;

    for (size_t at = 0; at + sizeof(struct byte_range) <= data->length;
         at += sizeof(struct byte_range)) {
        struct byte_range hole;

        memcpy(&hole, data->bytes + at, sizeof(hole));
        if (hole_align(&hole, size))
            ranges_add(&holes, hole.start, hole.end);
    }
    return holes;
}

static int holes_fetch(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_autofree char *path = server_path(fs, node);
    g_autoptr(Request) request = remote_request_new(REMOTE_HOLES, path);
    uint64_t content = node_content(fs, node);
    usec_t asked_at = clock_now();

    if (!(node->attr.flags & ATTR_SPARSE) && fs->config->sparse && !fs->config->read_only) {
        request->flags = REMOTE_MARKS_SPARSE;
        watch_expect_mark(node);
    }

    int error = core_send_request(fs, call, &request);
    if (is_unanswered(error))
        return error == -EINTR || error == -ESHUTDOWN ? error : 0;
    if (node->content != content || node_is_ours(node) || version_changed_since(node, asked_at) ||
        node_moved_since(fs, node, asked_at))
        return 0;
    if (!error && !attr_same_version(&node->attr, &request->attr)) {
        version_note_mismatch(fs, node);
        return 0;
    }
    if (!error) {
        node_set_holes(node, aligned_holes(request->data, node->attr.size));
        version_check_racy(fs, node, request->sent_at);
    }
    node_mark(node, MARK_MAPPED);
    if (node_is_cacheable(fs, node))
        node_save(fs, node);
    return 0;
}

int holes_verify(struct fs *fs, struct fs_call *call, struct node *node)
{
    GQueue *mapping = &fs->reads->mapping;
    int error = 0;

    while (!error && holes_are_unknown(fs, node) && g_queue_find(mapping, node))
        error = sleep_on(fs, call, mapping);
    if (error || !holes_are_unknown(fs, node))
        return error;
    g_queue_push_tail(mapping, node);
    error = holes_fetch(fs, call, node);
    g_queue_remove(mapping, node);
    wake(fs, mapping);
    return error;
}
