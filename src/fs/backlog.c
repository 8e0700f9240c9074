/*
 * Fetched pieces that the store had no room for yet. They wait in memory, and are offered again.
 *
 * A reader does not wait for a slow disk: what does not fit stays uncached. But a very fast link
 * can outrun even a good disk for a moment, and then a short pause is cheaper than fetching again
 * later.
 */
#include "write.h"

#define BACKLOG_BYTES_MAX (UINT64_C(40) << 20)
/* A backlog that took longer than this to build up comes from a slow disk, not a fast link. */
#define BURST (250 * MILLISECOND)
#define PAUSE_MAX (1500 * MILLISECOND)
#define PAUSE_PERIOD (60 * SECOND)
#define POLL_INTERVAL (2 * MILLISECOND)

static bool put(struct fs *fs, struct piece *piece)
{
    const struct node *node = piece->node;

    piece->ticket =
        store_put(fs->store, node->content, node->attr.size, piece->offset, piece->data);
    return piece->ticket;
}

void backlog_forget(struct piece *piece)
{
    if (!piece->backlog_link.data)
        return;
    g_queue_unlink(&piece->fs->backlog.pieces, &piece->backlog_link);
    piece->backlog_link.data = NULL;
    piece->fs->backlog.bytes -= piece->length;
}

void backlog_offer(struct fs *fs)
{
    struct piece *piece;

    while ((piece = g_queue_peek_head(&fs->backlog.pieces))) {
        bool outdated = piece->node->writing && piece->node->writing->unsettled;

        if (!outdated && !piece->ticket && !put(fs, piece) && store_is_behind(fs->store))
            return;
        backlog_forget(piece);
    }
}

void backlog_store(struct fs *fs, struct piece *piece)
{
    piece->backlog_link.data = piece;
    g_queue_push_tail_link(&fs->backlog.pieces, &piece->backlog_link);
    fs->backlog.bytes += piece->length;
    backlog_offer(fs);
}

static void pause_while_above(struct fs *fs, struct fs_call *call, uint64_t bytes, usec_t deadline)
{
    while (fs->backlog.bytes > bytes && clock_now() < deadline &&
           !sleep_until(fs, call, &fs->backlog, clock_now() + POLL_INTERVAL))
        backlog_offer(fs);
}

void backlog_limit(struct fs *fs, struct fs_call *call)
{
    if (fs->backlog.bytes <= BACKLOG_BYTES_MAX)
        return;

    usec_t now = clock_now();
    const struct piece *oldest = g_queue_peek_head(&fs->backlog.pieces);
    if (now - oldest->arrived_at < BURST &&
        (!fs->backlog.pause_until || now > fs->backlog.pause_until + PAUSE_PERIOD))
        fs->backlog.pause_until = now + PAUSE_MAX;
    pause_while_above(fs, call, BACKLOG_BYTES_MAX, fs->backlog.pause_until);
    while (fs->backlog.bytes > BACKLOG_BYTES_MAX)
        backlog_forget(g_queue_peek_head(&fs->backlog.pieces));
}

void backlog_drain(struct fs *fs, struct fs_call *call)
{
    pause_while_above(fs, call, 0, clock_now() + PAUSE_MAX);
}
