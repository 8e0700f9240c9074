/*
 * Read-ahead. Streams belong to the file, not to a descriptor, so they survive a player that closes
 * the file between reads. The kernel sends the reads of one stream from several threads, a little
 * out of order, so a read continues a stream if it is merely near its end.
 */
#include "private.h"

/* The kernel's own read-ahead stays below this for a program that reads only a header. */
#define STREAM_THRESHOLD (UINT64_C(640) << 10)
#define REORDER_SPAN (UINT64_C(2) << 20)
/* Enough to ride out a hiccup even where the link's window is tiny. */
#define WINDOW_FLOOR (UINT64_C(4) << 20)
#define WINDOWS_AHEAD 4
/* Beyond what is in flight. More would only cycle through memory that no processor has cached. */
#define RESERVE_MAX (UINT64_C(8) << 20)

static bool continues(const struct stream *stream, uint64_t offset, uint64_t length)
{
    /* Small random reads must not add up to a stream, so the span grows with the evidence. */
    uint64_t span = MIN(REORDER_SPAN, MIN(stream->run, 4 * length));

    return stream->run && offset <= stream->next + span && offset + length + span >= stream->next;
}

static struct stream *stream_for(struct reading *reading, uint64_t offset, uint64_t length)
{
    if (!reading->streams)
        reading->streams = g_new0(struct stream, STREAMS_PER_FILE);

    struct stream *oldest = reading->streams;
    for (struct stream *stream = oldest; stream < reading->streams + STREAMS_PER_FILE; stream++) {
        if (continues(stream, offset, length))
            return stream;
        if (stream->used_at < oldest->used_at)
            oldest = stream;
    }
    *oldest = (struct stream){.next = offset};
    return oldest;
}

/* Using a range again is what keeps it in the cache; the first pass over it does not count. */
static void note_reuse(struct fs *fs, struct node *node, uint64_t offset, uint64_t length,
                       bool fetched_ahead)
{
    uint64_t end = offset + length;

    if (node->content && !fetched_ahead && !read_buffer_at(node, offset, &end))
        cache_touch(fs->cache, node->content, offset, length);
}

void readahead_follow(struct fs *fs, struct node *node, uint64_t offset, uint64_t length)
{
    if (node->attr.size <= SMALL_FILE_MAX) {
        note_reuse(fs, node, 0, node->attr.size, false);
        return;
    }

    struct stream *stream = stream_for(reading_of(fs, node), offset, length);
    uint64_t end = offset + length;
    note_reuse(fs, node, offset, length, offset < stream->fetched);
    if (end > stream->next) {
        stream->run += MIN(length, end - stream->next);
        stream->next = end;
    }
    stream->used_at = clock_now();
    if (stream->run < STREAM_THRESHOLD || fs->state != REMOTE_ONLINE ||
        !read_buffers_have_room(fs) || node->gone || node_moved_since(fs, node, NEVER))
        return;

    struct remote_link link = remote_link(fs->remote, DOWNLOAD);
    uint64_t reserve = MIN((WINDOWS_AHEAD - 1) * link.window, RESERVE_MAX);
    uint64_t window = MIN(4 * stream->run, MAX(WINDOW_FLOOR, link.window + reserve));
    uint64_t limit = version_kept_size(node);
    uint64_t from = MAX(stream->ahead, block_floor(offset));
    uint64_t to = block_floor(stream->next + MIN(window, fs->config->readahead));

    /* Buffers that end where the kernel's reads do can answer them without a copy. */
    if (to >= limit)
        to = MIN(block_ceiling(limit), node->attr.size);
    else if (to > from)
        to -= (to - block_floor(stream->next)) %
              MIN(link.request_size, MAX(block_floor(fs->config->readahead), BLOCK_BYTES));
    if (to <= from)
        return;

    stream->ahead = to;
    fetch_missing(fs, node, from, to, PRIORITY_STREAM);
    if (read_has_buffers(node, from, to))
        stream_for(reading_of(fs, node), offset, length)->fetched = to;
}

uint64_t readahead_first_run(const struct node *node)
{
    return read_of(node)->reading && read_of(node)->reading->streams
               ? read_of(node)->reading->streams->run
               : 0;
}
