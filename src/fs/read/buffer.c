/* The life of buffers in memory. */
#include "private.h"

/* Unread data waits this long in memory; longer if the cache does not have it. */
#define STORED_LIFETIME (3 * SECOND)
#define UNSTORED_LIFETIME (10 * SECOND)
#define BUFFER_MEMORY_MIN (UINT64_C(120) << 20)
/* How long a stream is remembered, for a player that closes the file between reads. */
#define READING_LIFETIME (15 * SECOND)

void reads_start(struct fs *fs)
{
    fs->reads = g_new0(struct reads, 1);
}

void reads_free(struct fs *fs)
{
    read_buffers_retire(fs);
    g_free(fs->reads);
}

void read_free_node(struct node *node)
{
    if (read_of(node)->reading)
        g_free(read_of(node)->reading->streams);
    g_clear_pointer(&read_of(node)->reading, g_free);
}

static void expire_reading(struct fs *fs, struct node *node)
{
    struct reading *reading = read_of(node)->reading;

    if (reading->buffers.length || clock_now() - reading->used_at < READING_LIFETIME) {
        node_set_timer(fs, clock_now() + READING_LIFETIME, expire_reading, node);
        return;
    }
    read_free_node(node);
}

struct reading *reading_of(struct fs *fs, struct node *node)
{
    if (!read_of(node)->reading)
        read_of(node)->reading = g_new0(struct reading, 1);

    struct reading *reading = read_of(node)->reading;
    reading->used_at = clock_now();
    if (!reading->expiring && node->attr.size > SMALL_FILE_MAX) {
        reading->expiring = true;
        node_set_timer(fs, reading->used_at + READING_LIFETIME, expire_reading, node);
    }
    return reading;
}

struct read_buffer *read_buffer_at(const struct node *node, uint64_t offset, uint64_t *end)
{
    for (GList *link = first_buffer(node); link; link = link->next) {
        struct read_buffer *buffer = link->data;

        if (buffer->offset > offset)
            *end = MIN(*end, buffer->offset);
        else if (offset < buffer->offset + buffer->length)
            return buffer;
    }
    return NULL;
}

bool read_has_buffers(const struct node *node, uint64_t start, uint64_t end)
{
    uint64_t stop = end;

    return read_buffer_at(node, start, &stop) || stop < end;
}

struct read_buffer *read_buffer_new(struct fs *fs, struct node *node, uint64_t offset,
                                    uint64_t length)
{
    struct read_buffer *buffer = g_new0(struct read_buffer, 1);

    INVARIANT(offset % BLOCK_BYTES == 0 && !read_has_buffers(node, offset, offset + length));
    buffer->fs = fs;
    buffer->node = node_ref(node);
    buffer->offset = offset;
    buffer->length = length;
    buffer->attached = true;
    buffer->node_link.data = buffer;
    buffer->arrival_link.data = buffer;
    g_queue_push_tail_link(&reading_of(fs, node)->buffers, &buffer->node_link);
    if (!fs->reads->buffer_bytes)
        core_hurry_housekeeper(fs);
    fs->reads->buffer_bytes += length;
    return buffer;
}

void read_buffer_arrive(struct read_buffer *buffer, struct buffer *data)
{
    buffer->data = data;
    buffer->arrived_at = clock_now();
    if (buffer->attached)
        g_queue_push_tail_link(&buffer->fs->reads->arrived, &buffer->arrival_link);
}

void read_add_stored(struct fs *fs, struct node *node, uint64_t offset, struct buffer *data,
                     ticket_t ticket)
{
    struct read_buffer *buffer = read_buffer_new(fs, node, offset, data->length);

    buffer->from_disk = true;
    /* What a program has just written is kept only until the cache has it. */
    buffer->served = ticket ? buffer->length : 0;
    buffer->ticket = ticket;
    read_buffer_arrive(buffer, data);
}

void read_buffer_forget_request(struct read_buffer *buffer)
{
    if (buffer->prefetched)
        buffer->fs->reads->prefetches--;
    g_clear_pointer(&buffer->request, remote_request_free);
}

static void free_if_unused(struct read_buffer *buffer)
{
    if (buffer->attached || buffer->users || buffer->request)
        return;
    buffer->fs->reads->buffer_bytes -= buffer->length;
    buffer_unref(buffer->data);
    node_unref(buffer->node);
    g_free(buffer);
}

void read_buffer_detach(struct read_buffer *buffer)
{
    struct node *node = buffer->node;

    if (buffer->attached) {
        buffer->attached = false;
        backlog_forget(buffer);
        g_queue_unlink(&read_of(node)->reading->buffers, &buffer->node_link);
        if (buffer->data)
            g_queue_unlink(&buffer->fs->reads->arrived, &buffer->arrival_link);
        if (!read_of(node)->reading->buffers.length && !read_of(node)->reading->expiring)
            g_clear_pointer(&read_of(node)->reading, g_free);
    }
    if (buffer->request && !buffer->users && remote_cancel(buffer->fs->remote, buffer->request))
        read_buffer_forget_request(buffer);
    free_if_unused(buffer);
}

static bool awaits_cache(const struct read_buffer *buffer)
{
    return buffer->backlog_link.data || !cache_is_done(buffer->fs->cache, buffer->ticket);
}

void read_buffer_release(struct read_buffer *buffer, uint64_t served)
{
    buffer->users--;
    buffer->served += served;
    if (buffer->served >= buffer->length && !awaits_cache(buffer))
        read_buffer_detach(buffer);
    else
        free_if_unused(buffer);
}

void read_buffers_detach(struct node *node)
{
    while (read_of(node)->reading && read_of(node)->reading->buffers.head)
        read_buffer_detach(read_of(node)->reading->buffers.head->data);
    for (int i = 0;
         read_of(node)->reading && read_of(node)->reading->streams && i < STREAMS_PER_FILE; i++)
        read_of(node)->reading->streams[i].ahead = 0;
}

static uint64_t memory_limit(const struct fs *fs)
{
    return MAX(BUFFER_MEMORY_MIN, fs->config->readahead);
}

bool read_is_idle(const struct fs *fs)
{
    return !fs->reads->buffer_bytes;
}

bool read_buffers_have_room(const struct fs *fs)
{
    return fs->reads->buffer_bytes < memory_limit(fs);
}

void read_buffers_retire(struct fs *fs)
{
    usec_t now = clock_now();

    backlog_offer(fs);
    for (GList *link = fs->reads->arrived.head, *next; link; link = next) {
        struct read_buffer *buffer = link->data;
        bool stored = buffer->ticket || buffer->from_disk;
        bool expired = now - buffer->arrived_at > (stored ? STORED_LIFETIME : UNSTORED_LIFETIME);
        bool crowded = !read_buffers_have_room(fs) && (stored || buffer->served);

        next = link->next;
        if (fs->ending ||
            ((buffer->served >= buffer->length || expired || crowded) && !awaits_cache(buffer)))
            read_buffer_detach(buffer);
    }
}

/* The buffers are looked up now, so they are current; a later change is sent after this. */
void read_push_to_kernel(struct fs *fs, struct node *node)
{
    uint64_t offset = 0;
    uint64_t end = UINT64_MAX;

    while (node_is_live(node) && !kernel_is_edited(node) && offset < node->attr.size) {
        struct read_buffer *buffer = read_buffer_at(node, offset, &end);

        if (!buffer || !buffer->data || buffer->offset != offset)
            return;

        bool from_disk = buffer->from_disk;
        uint64_t length = buffer->length;
        buffer->users++;
        bool stored = kernel_push_data(fs, node, offset, buffer->data);
        if (stored && buffer->attached)
            kernel_note_pages(node);
        read_buffer_release(buffer, stored ? length : 0);
        if (!stored)
            return;
        *(from_disk ? &fs->counters.hit_bytes : &fs->counters.miss_bytes) += length;
        offset += length;
    }
}
