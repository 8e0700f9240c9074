/* Puts a read together from drafts, pieces in memory, the store and the server, in that order. */
#include <string.h>

#include "notice.h"
#include "verify.h"
#include "walk.h"
#include "write.h"

/* A file that changes under this many attempts in a row is given up on. */
#define ATTEMPTS_MAX 16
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
};

/* Widens a range to what can be fetched and stored. */
static void align_range(const struct node *node, uint64_t *start, uint64_t *end)
{
    bool small = node->attr.size <= SMALL_FILE_MAX;

    *start = small ? 0 : block_floor(*start);
    *end = small ? node->attr.size : MIN(block_ceiling(*end), node->attr.size);
}

/* Page-aligned, so that the store may read into it directly. */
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

/* Ends the caller's use of the piece. */
static void copy_piece(struct fs *fs, struct gather *gather, struct piece *piece)
{
    uint64_t from = gather->position;
    uint64_t to = MIN(gather->end, piece->offset + piece->length);
    uint64_t served = wanted_within(gather, from, to);
    bool large = to - from > BLOCK_BYTES;

    if (large)
        fs_unlock(fs);
    memcpy(gather->bytes + (from - gather->start), piece->data->bytes + (from - piece->offset),
           to - from);
    if (large)
        fs_lock(fs);
    gather->position = to;
    /* What has been served once stays in memory only until the store has it. */
    if (!piece->from_disk && piece->served < piece->length)
        gather->network_bytes += served;
    piece_release(piece, served);
}

static bool copy_stored(struct fs *fs, struct gather *gather, uint64_t stop)
{
    uint64_t from = gather->position;

    if (!gather->content || fs->config->cache == CACHE_NONE)
        return false;
    fs_unlock(fs);
    uint64_t got = store_read(fs->store, gather->content, gather->size, from, stop - from,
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
        uint64_t stop = gather->end;
        struct piece *piece = piece_at(gather->node, gather->position, &stop);

        if (piece && piece->data) {
            piece->users++;
            copy_piece(fs, gather, piece);
        } else if (piece || !copy_stored(fs, gather, stop)) {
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

/* Sees to it that a piece covers the next byte, unless the file changes meanwhile. */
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
    walk_note_miss(fs, node);
    if (gather->size > SMALL_FILE_MAX)
        fetch_missing(fs, node, gather->position, gather->end, PRIORITY_DEMAND);
    if (!gather->content && node->attr.size == gather->size)
        gather->content = node_content(fs, node);
    /* The index has it and the disk does not: what follows is likely to be damaged too. */
    if (is_current(gather) && !piece_at(node, gather->position, &stop))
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
        struct piece *piece = piece_at(gather->node, gather->position, &stop);
        if (!piece && is_current(gather)) {
            int error = request_rest(fs, call, gather);

            if (error)
                return error;
            piece = piece_at(gather->node, gather->position, &stop);
        }
        if (!piece || !is_current(gather))
            return -EAGAIN;

        piece->users++;
        int error = fetch_await(fs, call, piece, true);
        if (error) {
            piece_release(piece, 0);
            return error;
        }
        copy_piece(fs, gather, piece);
    }
}

/* What the drafts say about a range now, whatever happens to them while the read sleeps. */
struct overlay {
    struct draft *view;
    GPtrArray *drafts; /* keeps their data in the journal */
};

static void overlay_clear(struct overlay *overlay)
{
    draft_unref(overlay->view);
    if (overlay->drafts)
        g_ptr_array_unref(overlay->drafts);
}

static struct overlay overlay_of(struct fs *fs, const struct node *node, uint64_t start,
                                 uint64_t end)
{
    const struct draft *view = writing_view(node);
    struct overlay overlay = {0};

    if (!view)
        return overlay;
    overlay.view = draft_new(fs);
    overlay.drafts = g_ptr_array_new_with_free_func((GDestroyNotify)draft_unref);
    draft_copy_range(overlay.view, view, start, end);
    FOR_EACH_EXTENT(extent, view, start, end)
    g_ptr_array_add(overlay.drafts, draft_ref(extent->owner));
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
    uint64_t base_end = CLAMP(node_base_limit(node), offset, end);
    struct gather gather = {node,   node->content,          node->attr.size,       offset,
                            offset, .wanted_start = offset, .wanted_end = base_end};
    if (base_end > offset && !(overlay.view && draft_covers(overlay.view, offset, base_end))) {
        gather.end = base_end;
        align_range(node, &gather.start, &gather.end);
    }

    g_autoptr(Buffer) buffer = gather_allocate(&gather, MAX(gather.end, end));
    if (!buffer)
        return -ENOMEM;

    uint8_t *bytes = gather.bytes + (offset - gather.start);
    int error = gather_all(fs, call, &gather);
    memset(bytes + (base_end - offset), 0, end - base_end);
    if (!error && overlay.view)
        error = draft_read(overlay.view, node, offset, end, bytes);
    if (error)
        return error;
    fs->counters.miss_bytes += gather.network_bytes;
    fs->counters.hit_bytes += end - offset - gather.network_bytes;
    *data = (struct fs_data){bytes, end - offset, g_steal_pointer(&buffer)};
    return 0;
}

int read_file(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
              size_t length, struct fs_data *data)
{
    for (unsigned attempt = 0; attempt < ATTEMPTS_MAX;) {
        int error = node_verify(fs, call, node);

        /* Of a file that is gone, what is cached can still be read. */
        if (!error || error == -ESTALE)
            error = read_once(fs, call, node, offset, length, data);
        if (error == -EAGAIN) {
            attempt++;
            /* Whatever the call was told so far has been disproved. */
            call->began = clock_now();
        } else if (!error || (error = outlast(fs, call, error))) {
            return error;
        }
    }
    return -ESTALE;
}

int fs_read(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t offset, size_t length,
            struct fs_data *data)
{
    usec_t began = call->began;

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (!node || node->directory)
        return -ESTALE;
    if (offset == 0)
        walk_note_file(fs, call->pid, node, true);
    backlog_limit(fs, call);
    readahead_follow(fs, node, offset, length);

    int error = read_file(fs, call, node, offset, length, data);
    /* We cannot refuse the next open, so the name must no longer lead to this inode by then. */
    if (error == -ESTALE && fs->kernel.hides_opens)
        notices_await_removals(fs, call);
    if (error)
        return public_error(error);
    if (offset == 0)
        node->in_kernel_at = clock_now();
    if (offset + data->length >= node->attr.size) {
        node->read_through = true;
        walk_note_end(fs, node);
    }
    fs->counters.reads++;
    fs->counters.read_time += clock_now() - began;
    count_traffic(fs, node, data->length);
    return 0;
}
