/* The life of pieces in memory. */
#include "read.h"

/* Unread data waits this long in memory; longer if the store does not have it. */
#define STORED_LIFETIME (3 * SECOND)
#define UNSTORED_LIFETIME (10 * SECOND)
#define PIECE_MEMORY_MIN (UINT64_C(120) << 20)
/* How long a stream is remembered, for a player that closes the file between reads. */
#define READING_LIFETIME (15 * SECOND)

static void expire_reading(struct fs *fs, struct node *node)
{
    struct reading *reading = node->reading;

    if (reading->pieces.length || clock_now() - reading->used_at < READING_LIFETIME) {
        set_timer(fs, clock_now() + READING_LIFETIME, expire_reading, node);
        return;
    }
    g_free(reading->streams);
    g_clear_pointer(&node->reading, g_free);
}

struct reading *reading_of(struct fs *fs, struct node *node)
{
    if (!node->reading)
        node->reading = g_new0(struct reading, 1);

    struct reading *reading = node->reading;
    reading->used_at = clock_now();
    if (!reading->expiring && node->attr.size > SMALL_FILE_MAX) {
        reading->expiring = true;
        set_timer(fs, reading->used_at + READING_LIFETIME, expire_reading, node);
    }
    return reading;
}

struct piece *piece_at(const struct node *node, uint64_t offset, uint64_t *end)
{
    for (GList *link = node->reading ? node->reading->pieces.head : NULL; link; link = link->next) {
        struct piece *piece = link->data;

        if (piece->offset > offset)
            *end = MIN(*end, piece->offset);
        else if (offset < piece->offset + piece->length)
            return piece;
    }
    return NULL;
}

struct piece *piece_new(struct fs *fs, struct node *node, uint64_t offset, uint64_t length)
{
    struct piece *piece = g_new0(struct piece, 1);

    piece->fs = fs;
    piece->node = node_ref(node);
    piece->offset = offset;
    piece->length = length;
    piece->attached = true;
    piece->node_link.data = piece;
    piece->arrival_link.data = piece;
    g_queue_push_tail_link(&reading_of(fs, node)->pieces, &piece->node_link);
    if (!fs->piece_bytes)
        housekeeping_hurry(fs);
    fs->piece_bytes += length;
    return piece;
}

void piece_arrive(struct piece *piece, struct buffer *data)
{
    piece->data = data;
    piece->arrived_at = clock_now();
    if (piece->attached)
        g_queue_push_tail_link(&piece->fs->arrived_pieces, &piece->arrival_link);
}

static void free_if_unused(struct piece *piece)
{
    if (piece->attached || piece->users || piece->request)
        return;
    piece->fs->piece_bytes -= piece->length;
    buffer_unref(piece->data);
    node_unref(piece->node);
    g_free(piece);
}

void piece_detach(struct piece *piece)
{
    struct node *node = piece->node;

    if (piece->attached) {
        piece->attached = false;
        backlog_forget(piece);
        g_queue_unlink(&node->reading->pieces, &piece->node_link);
        if (piece->data)
            g_queue_unlink(&piece->fs->arrived_pieces, &piece->arrival_link);
        if (!node->reading->pieces.length && !node->reading->expiring)
            g_clear_pointer(&node->reading, g_free);
    }
    if (piece->request && !piece->users && remote_cancel(piece->fs->remote, piece->request))
        fetch_forget_request(piece);
    free_if_unused(piece);
}

static bool awaits_store(const struct piece *piece)
{
    return piece->backlog_link.data || !store_is_done(piece->fs->store, piece->ticket);
}

void piece_release(struct piece *piece, uint64_t served)
{
    piece->users--;
    piece->served += served;
    if (piece->served >= piece->length && !awaits_store(piece))
        piece_detach(piece);
    else
        free_if_unused(piece);
}

void pieces_detach(struct node *node)
{
    while (node->reading && node->reading->pieces.head)
        piece_detach(node->reading->pieces.head->data);
    for (int i = 0; node->reading && node->reading->streams && i < STREAMS_PER_FILE; i++)
        node->reading->streams[i].ahead = 0;
}

static uint64_t memory_limit(const struct fs *fs)
{
    return MAX(PIECE_MEMORY_MIN, fs->config->readahead);
}

bool pieces_have_room(const struct fs *fs)
{
    return fs->piece_bytes < memory_limit(fs);
}

void pieces_retire(struct fs *fs)
{
    usec_t now = clock_now();

    backlog_offer(fs);
    for (GList *link = fs->arrived_pieces.head, *next; link; link = next) {
        struct piece *piece = link->data;
        bool stored = piece->ticket || piece->from_disk;
        bool expired = now - piece->arrived_at > (stored ? STORED_LIFETIME : UNSTORED_LIFETIME);
        bool crowded = !pieces_have_room(fs) && (stored || piece->served);

        next = link->next;
        if (fs->ending ||
            ((piece->served >= piece->length || expired || crowded) && !awaits_store(piece)))
            piece_detach(piece);
    }
}
