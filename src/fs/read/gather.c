/* Puts a read together from buffers in memory, the cache and the server, in that order. */
#include <string.h>

#include "private.h"

#define PAGE_BYTES 4096

/* An aligned range of one version, as it is being filled. */
struct gather {
    struct node *node;
    uint64_t content;
    uint64_t size;
    uint64_t start;
    uint64_t end;
    uint8_t *bytes;
    uint64_t position; /* filled up to here */
    /* The part that a program asked for. */
    uint64_t wanted_start;
    uint64_t wanted_end;
    uint64_t network_bytes;
    /* Holds `bytes`. If it is set, a read buffer that has the whole range may take its place. */
    struct buffer **owner;
};

/* Widens a range to what can be fetched and stored. */
static void align_range(const struct node *node, uint64_t *start, uint64_t *end)
{
    bool small = node->attr.size <= SMALL_FILE_MAX;

    *start = small ? 0 : block_floor(*start);
    *end = small ? node->attr.size : MIN(block_ceiling(*end), node->attr.size);
}

/* Page-aligned, so that the cache may read into it directly. */
static struct buffer *gather_allocate(struct gather *gather, uint64_t end)
{
    struct buffer *buffer = buffer_new(end - gather->start + PAGE_BYTES);

    if (buffer)
        gather->bytes = buffer->bytes + (-(uintptr_t)buffer->bytes & (PAGE_BYTES - 1));
    gather->position = gather->start;
    return buffer;
}

static uint64_t wanted_within(const struct gather *gather, uint64_t start, uint64_t end)
{
    start = MAX(start, gather->wanted_start);
    end = MIN(end, gather->wanted_end);
    return end > start ? end - start : 0;
}

/* Ends the caller's use of the buffer. */
static void copy_buffer(struct fs *fs, struct gather *gather, struct read_buffer *buffer)
{
    uint64_t from = gather->position;
    uint64_t to = MIN(gather->end, buffer->offset + buffer->length);
    uint64_t served = wanted_within(gather, from, to);
    uint8_t *source = buffer->data->bytes + (from - buffer->offset);

    if (gather->owner && from == gather->start && to == gather->end) {
        buffer_unref(*gather->owner);
        *gather->owner = buffer_ref(buffer->data);
        gather->bytes = source;
    } else if (to - from > BLOCK_BYTES) {
        fs_unlock(fs);
        memcpy(gather->bytes + (from - gather->start), source, to - from);
        fs_lock(fs);
    } else {
        memcpy(gather->bytes + (from - gather->start), source, to - from);
    }
    gather->position = to;
    /* What has been served once stays in memory only until the cache has it. */
    if (!buffer->from_disk && buffer->served < buffer->length)
        gather->network_bytes += served;
    read_buffer_release(buffer, served);
}

static bool copy_stored(struct fs *fs, struct gather *gather, uint64_t stop)
{
    uint64_t from = gather->position;

    if (!gather->content || fs->config->cache == CACHE_NONE)
        return false;
    fs_unlock(fs);
    uint64_t got = cache_read(fs->cache, gather->content, gather->size, from, stop - from,
                              gather->bytes + (from - gather->start));
    fs_lock(fs);
    gather->position += got;
    return got > 0;
}

static bool is_current(const struct gather *gather)
{
    return gather->node->content == gather->content && gather->node->attr.size == gather->size;
}

/* Fills as far as memory and disk reach. */
static void gather_cached(struct fs *fs, struct gather *gather)
{
    while (gather->position < gather->end && is_current(gather)) {
        const struct byte_range *hole = ranges_find_after(gather->node->holes, gather->position);
        uint64_t stop = hole ? MIN(hole->start, gather->end) : gather->end;
        struct read_buffer *buffer = read_buffer_at(gather->node, gather->position, &stop);

        if (hole && hole->start <= gather->position) {
            stop = MIN(hole->end, gather->end);
            memset(gather->bytes + (gather->position - gather->start), 0, stop - gather->position);
            gather->position = stop;
        } else if (buffer && buffer->data) {
            buffer->users++;
            copy_buffer(fs, gather, buffer);
        } else if (buffer || !copy_stored(fs, gather, stop)) {
            return;
        }
    }
}

bool read_cached(struct fs *fs, struct node *node, uint64_t start, uint64_t end, uint8_t *bytes)
{
    struct gather gather = {node, node->content, node->attr.size, .start = start, .end = end};

    if (end > node->attr.size)
        return false;
    align_range(node, &gather.start, &gather.end);

    g_autoptr(Buffer) buffer = gather_allocate(&gather, gather.end);
    if (buffer)
        gather_cached(fs, &gather);
    if (!buffer || gather.position < gather.end)
        return false;
    memcpy(bytes, gather.bytes + (start - gather.start), end - start);
    return true;
}

/* Sees to it that a buffer covers the next byte, unless the file changes meanwhile. */
static int request_rest(struct fs *fs, struct fs_call *call, struct gather *gather)
{
    struct node *node = gather->node;
    uint64_t stop = gather->end;

    if (node->gone)
        return -ESTALE;
    if (fs->state == REMOTE_OFFLINE)
        return -EHOSTDOWN;

    int error = node_await_rest(fs, call, node);
    if (error || !is_current(gather))
        return error;
    fs->events->read_missed(fs, node);
    if (gather->size > SMALL_FILE_MAX)
        fetch_missing(fs, node, gather->position, gather->end, PRIORITY_DEMAND);
    if (!gather->content && node->attr.size == gather->size)
        gather->content = node_content(fs, node);
    /* The index has it and the disk does not: what follows is likely to be damaged too. */
    if (is_current(gather) && !read_buffer_at(node, gather->position, &stop))
        fetch_range(fs, node, gather->position, gather->end, PRIORITY_DEMAND);
    return fs->ending ? -ESHUTDOWN : 0;
}

static int gather_all(struct fs *fs, struct fs_call *call, struct gather *gather)
{
    for (;;) {
        gather_cached(fs, gather);
        if (gather->position == gather->end)
            return 0;

        uint64_t stop = gather->end;
        struct read_buffer *buffer = read_buffer_at(gather->node, gather->position, &stop);
        if (!buffer && is_current(gather)) {
            int error = request_rest(fs, call, gather);

            if (error)
                return error;
            buffer = read_buffer_at(gather->node, gather->position, &stop);
        }
        if (!buffer || !is_current(gather))
            return -EAGAIN;

        buffer->users++;
        int error = fetch_await(fs, call, buffer);
        if (error) {
            read_buffer_release(buffer, 0);
            return error;
        }
        copy_buffer(fs, gather, buffer);
    }
}

int read_version(struct fs *fs, struct fs_call *call, struct node *node, uint64_t start,
                 uint64_t kept, uint64_t end, bool is_private, struct buffer **owner,
                 uint8_t **bytes)
{
    struct gather gather = {node, node->content,         node->attr.size,   start,
                            kept, .wanted_start = start, .wanted_end = kept};

    if (kept > start)
        align_range(node, &gather.start, &gather.end);

    g_autoptr(Buffer) buffer = gather_allocate(&gather, MAX(gather.end, end));
    gather.owner = is_private || kept < end ? NULL : &buffer;

    int error = buffer ? gather_all(fs, call, &gather) : -ENOMEM;
    if (error)
        return error;
    *bytes = gather.bytes + (start - gather.start);
    memset(*bytes + (kept - start), 0, end - kept);
    *owner = g_steal_pointer(&buffer);
    fs->counters.miss_bytes += gather.network_bytes;
    fs->counters.hit_bytes += end - start - gather.network_bytes;
    return 0;
}
