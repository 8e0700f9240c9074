/*
 * Fetched buffers that the cache had no room for yet. They wait in memory, and are offered again.
 *
 * A reader does not wait for a slow disk: what does not fit stays uncached. But a very fast link
 * can outrun even a good disk for a moment, and then a short pause is cheaper than fetching again
 * later.
 */
#include "private.h"

#define BACKLOG_BYTES_MAX (UINT64_C(16) << 20)
/* A backlog that took longer than this to build up comes from a slow disk, not a fast link. */
#define BURST (100 * MILLISECOND)
#define PAUSE_MAX (1500 * MILLISECOND)
#define PAUSE_PERIOD (60 * SECOND)
#define POLL_INTERVAL (2 * MILLISECOND)

static bool put(struct fs *fs, struct read_buffer *buffer)
{
    const struct node *node = buffer->node;

    buffer->ticket =
        cache_put(fs->cache, node->content, node->attr.size, buffer->offset, buffer->data);
    return buffer->ticket;
}

void backlog_forget(struct read_buffer *buffer)
{
    if (!buffer->backlog_link.data)
        return;
    g_queue_unlink(&buffer->fs->reads->backlog.buffers, &buffer->backlog_link);
    buffer->backlog_link.data = NULL;
    buffer->fs->reads->backlog.bytes -= buffer->length;
}

void backlog_offer(struct fs *fs)
{
    struct read_buffer *buffer;

    while ((buffer = g_queue_peek_head(&fs->reads->backlog.buffers))) {
        bool outdated = version_is_in_flux(buffer->node);

        if (!outdated && !buffer->ticket && !put(fs, buffer) && cache_is_behind(fs->cache))
            return;
        backlog_forget(buffer);
    }
}

void backlog_store(struct fs *fs, struct read_buffer *buffer)
{
    buffer->backlog_link.data = buffer;
    g_queue_push_tail_link(&fs->reads->backlog.buffers, &buffer->backlog_link);
    fs->reads->backlog.bytes += buffer->length;
    backlog_offer(fs);
}

static void pause_while_above(struct fs *fs, struct fs_call *call, uint64_t bytes, usec_t deadline)
{
    while (fs->reads->backlog.bytes > bytes && clock_now() < deadline &&
           !sleep_until(fs, call, &fs->reads->backlog, clock_now() + POLL_INTERVAL))
        backlog_offer(fs);
}

void backlog_limit(struct fs *fs, struct fs_call *call)
{
    if (fs->reads->backlog.bytes <= BACKLOG_BYTES_MAX)
        return;

    usec_t now = clock_now();
    const struct read_buffer *oldest = g_queue_peek_head(&fs->reads->backlog.buffers);
    if (now - oldest->arrived_at < BURST &&
        (!fs->reads->backlog.pause_until || now > fs->reads->backlog.pause_until + PAUSE_PERIOD))
        fs->reads->backlog.pause_until = now + PAUSE_MAX;
    pause_while_above(fs, call, BACKLOG_BYTES_MAX, fs->reads->backlog.pause_until);
    while (fs->reads->backlog.bytes > BACKLOG_BYTES_MAX)
        backlog_forget(g_queue_peek_head(&fs->reads->backlog.buffers));
}

void backlog_drain(struct fs *fs, struct fs_call *call)
{
    pause_while_above(fs, call, 0, clock_now() + PAUSE_MAX);
}
