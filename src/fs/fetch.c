/* Fetches pieces from the server, and accepts only those that belong to the version we know. */
#include <string.h>

#include "block_runs.h"
#include "change.h"
#include "pin.h"
#include "verify.h"
#include "walk.h"

bool node_is_cacheable(const struct fs *fs, const struct node *node)
{
    const struct config *config = fs->config;

    if (config->cache == CACHE_NONE)
        return false;
    if (!config->nocache || !config->nocache->len)
        return true;

    g_autofree char *path = node_path(node);
    return !config_is_nocache(config, path);
}

uint64_t node_content(struct fs *fs, struct node *node)
{
    if (!node->content) {
        node->content = store_new_number(fs->store);
        if (node_is_cacheable(fs, node))
            node_save(fs, node);
    }
    return node->content;
}

/* Whether a second edit could have followed the fetch within one tick of the server's clock. */
static bool is_racy(const struct attr *attr, usec_t sent_at)
{
    int64_t tick = attr->mtime % TICKS_PER_SECOND ? TICKS_PER_SECOND / 50 : 2 * TICKS_PER_SECOND;
    int64_t sent_on = clock_date() - (clock_now() - sent_at) * (TICKS_PER_SECOND / SECOND);

    return attr->mtime > sent_on - tick && attr->mtime < sent_on + tick;
}

/* Our own edits reach the server before we learn the version that they make. */
static bool version_is_in_flux(const struct piece *piece)
{
    const struct node *node = piece->node;

    return (node->writing && node->writing->unsettled) || piece->asked_at < node->altered_at;
}

static int judge_failure(struct fs *fs, struct piece *piece, const struct remote_request *request)
{
    struct node *node = piece->node;
    int error = request->error;

    if (is_unanswered(error))
        return error;
    if (node->gone || node_moved_since(node, piece->asked_at))
        return -EAGAIN;
    if (error == -EACCES)
        merge_denial(fs, node);
    if (error != -ENOENT && error != -ENOTDIR && error != -EISDIR)
        return error;
    node_doubt(fs, node);
    return -EAGAIN;
}

static int judge(struct fs *fs, struct piece *piece, const struct remote_request *request)
{
    struct node *node = piece->node;

    if (request->error)
        return judge_failure(fs, piece, request);

    uint64_t got = piece->offset + request->data->length;
    bool whole = got >= MIN(piece->offset + piece->length, node_base_limit(node));
    if (version_is_in_flux(piece))
        return whole && attr_same_file(&node->attr, &request->attr) ? 0 : -EAGAIN;
    /* After a move the path may have led to another file, and only the id can rule that out. */
    bool identified =
        node->attr.id && request->attr.id && attr_same_version(&node->attr, &request->attr);
    if (!piece->attached || (!identified && node_moved_since(node, piece->asked_at)))
        return -EAGAIN;
    if (attr_same_version(&node->attr, &request->attr)) {
        if (request->data->length == piece->length)
            return 0;
        /* It has shrunk since the handle was opened. */
        node_doubt(fs, node);
        return -EAGAIN;
    }
    /* What a handle reports can be as old as the handle, so only a later stat settles it. */
    if (!node->gone && !node_is_ours(node)) {
        node->firsthand = true;
        node_doubt(fs, node);
    }
    return -EAGAIN;
}

/* Bytes beyond our own truncation are never used, but a piece has its full length. */
static struct buffer *take_data(struct remote_request *request, uint64_t length)
{
    if (request->data->length == length)
        return g_steal_pointer(&request->data);

    struct buffer *padded = buffer_new(length);
    if (padded) {
        memset(padded->bytes, 0, length);
        memcpy(padded->bytes, request->data->bytes, MIN(length, request->data->length));
    }
    return padded;
}

static void keep(struct fs *fs, struct piece *piece, usec_t sent_at)
{
    struct node *node = piece->node;

    if (!piece->attached || version_is_in_flux(piece) || !node_is_cacheable(fs, node))
        return;
    if (!(node->marks & MARK_RACY) && !node->altered_at && is_racy(&node->attr, sent_at)) {
        node->marks |= MARK_RACY;
        node_save(fs, node);
    }
    backlog_store(fs, piece);
}

void fetch_forget_request(struct piece *piece)
{
    if (piece->prefetched)
        piece->fs->prefetches--;
    g_clear_pointer(&piece->request, remote_request_free);
}

static void piece_fetched(struct remote_request *request)
{
    struct piece *piece = request->owner;
    struct fs *fs = piece->fs;
    struct node *node = piece->node;

    LOCKED(fs);
    note_answer(fs, request);
    piece->users++;
    piece->error = judge(fs, piece, request);
    if (!piece->error) {
        struct buffer *data = take_data(request, piece->length);

        if (data) {
            piece_arrive(piece, data);
            keep(fs, piece, request->sent_at);
        } else {
            piece->error = -ENOMEM;
        }
    }
    if (node->reading && !(request->flags & REMOTE_ONCE))
        node->reading->handle_until = clock_now() + HANDLE_LINGER;
    fetch_forget_request(piece);
    wake(fs, piece);
    if (piece->error)
        piece_detach(piece);
    if (piece->prefetched && !piece->error) {
        fs->counters.prefetched_bytes += piece->length;
        prefetch_push(fs, node);
    }
    if (piece->prefetched)
        walks_resume(fs, false);
    piece_release(piece, 0);
}

struct piece *fetch_piece(struct fs *fs, struct node *node, uint64_t offset, uint64_t length,
                          enum remote_priority priority)
{
    g_autofree char *path = server_path(fs, node);
    struct remote_request *request = remote_request_new(REMOTE_READ, path);
    struct piece *piece = piece_new(fs, node, offset, length);

    request->priority = priority;
    request->key = node_content(fs, node);
    request->offset = offset;
    request->length = length;
    request->done = piece_fetched;
    request->owner = piece;
    if (length == node->attr.size)
        request->flags = REMOTE_ONCE;
    else
        node->reading->handle_until = clock_now() + HANDLE_LINGER;
    piece->request = request;
    piece->asked_at = clock_now();
    remote_submit(fs->remote, request);
    return piece;
}

void fetch_range(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                 enum remote_priority priority)
{
    /* A file that fits one request needs one handle, not one for each piece. */
    bool small = node->attr.size <= SMALL_FILE_MAX;
    uint64_t step =
        small || priority == PRIORITY_DEMAND ? REMOTE_IO_MAX : remote_link(fs->remote).request_size;

    while (start < end && !node->gone && !fs->ending) {
        uint64_t stop = MIN(end, start + step);
        struct piece *piece = piece_at(node, start, &stop);

        if (!piece)
            piece = fetch_piece(fs, node, start, stop - start, priority);
        start = piece->offset + piece->length;
    }
}

void fetch_missing(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                   enum remote_priority priority)
{
    uint64_t content = node->content;
    uint64_t size = node->attr.size;

    if (!content || fs->config->cache == CACHE_NONE) {
        fetch_range(fs, node, start, end, priority);
        return;
    }
    while (start < end) {
        uint64_t stop = end;
        struct piece *piece = piece_at(node, start, &stop);

        if (piece) {
            start = piece->offset + piece->length;
            continue;
        }

        struct block_runs runs;
        block_runs_start(&runs, fs, node, start, stop);
        while (block_runs_next(&runs)) {
            if (node->content != content || node->attr.size != size)
                return;
            if (!runs.cached)
                fetch_range(fs, node, runs.start, runs.end, priority);
        }
        start = stop;
    }
}

int fetch_await(struct fs *fs, struct fs_call *call, struct piece *piece, bool urgent)
{
    int error = 0;

    if (piece->request && urgent)
        remote_promote(fs->remote, piece->request);
    while (piece->request && !error)
        error = sleep_on(fs, call, piece);
    return error ? error : piece->error;
}
