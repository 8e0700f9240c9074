/* Warming: fetches whole trees behind demand, while their directories are still being listed. */
#include "traversal.h"

#define SLICE_BYTES (UINT64_C(4) << 20)
#define LINKFULS_IN_FLIGHT 4
#define WINDOWS_IN_FLIGHT 3
/* A file that another client is writing or has locked is tried this often, for `timeout`. */
#define RETRY_PAUSE (300 * MILLISECOND)
#define POLL_INTERVAL (10 * MILLISECOND)

struct warm_file {
    struct node *node;
    uint64_t size;
    uint64_t content;
    uint64_t requested; /* up to here */
    uint64_t counted;   /* of its bytes, in the progress */
    unsigned buffers;   /* in flight */
    usec_t first_failed_at;
    usec_t retry_at;
    int error;
};

struct held_buffer {
    struct warm_file *file;
    struct read_buffer *buffer;
};

struct warming {
    struct traversal traversal;
    bool (*prepare)(struct fs *fs, struct node *node);
    GQueue directories; /* listed, and held */
    GQueue files;       /* of struct warm_file: not yet wholly requested */
    GQueue postponed;   /* the same, by retry_at */
    GQueue flight;      /* of struct held_buffer */
    uint64_t bytes_in_flight;
    ticket_t ticket;
};

static void add_file(struct warming *warming, struct node *node)
{
    struct warm_file *file = g_new0(struct warm_file, 1);

    file->node = node_ref(node);
    file->size = node_data_bytes(node);
    g_queue_push_tail(&warming->files, file);
}

static void file_free(struct warm_file *file)
{
    node_unref(file->node);
    g_free(file);
}

static void count_bytes(struct warming *warming, struct warm_file *file, uint64_t bytes)
{
    bytes = MIN(bytes, file->size - file->counted);
    file->counted += bytes;
    warming->traversal.job->progress.bytes += bytes;
}

/* All of it has been requested, and has come back. */
static void conclude(struct warming *warming, struct warm_file *file)
{
    struct traversal *traversal = &warming->traversal;
    bool is_in_use =
        file->error == -EAGAIN || file->error == -EBUSY || file->error == -READ_ELOCKED;
    usec_t now = clock_now();

    if (is_in_use && !file->first_failed_at)
        file->first_failed_at = now;
    if (is_in_use && !file->node->gone &&
        now - file->first_failed_at < traversal->fs->config->timeout) {
        file->retry_at = now + RETRY_PAUSE;
        g_queue_push_tail(&warming->postponed, file);
        return;
    }
    file->error = is_in_use ? -EBUSY : file->error;
    if (file->error && !traversal->error)
        traversal_fail(traversal, file->node, file->error);
    count_bytes(warming, file, file->size);
    traversal->job->progress.files++;
    file_free(file);
}

static void request_slice(struct warming *warming, struct warm_file *file)
{
    struct fs *fs = warming->traversal.fs;
    struct node *node = file->node;
    uint64_t start = file->requested;

    if (fs->state != REMOTE_ONLINE)
        file->error = -EHOSTDOWN;
    else
        file->error = node_await_rest(fs, &warming->traversal.call, node);
    if (!file->error && !start)
        file->error = holes_verify(fs, &warming->traversal.call, node);
    /* If it has grown since its end was requested, that end is in the middle of a block. */
    if (!file->error && start && (start % SLICE_BYTES || node->content != file->content))
        file->error = -EAGAIN;
    if (file->error || start >= node->attr.size)
        return;

    uint64_t hole_end = ranges_run_end(node->holes, start);
    uint64_t end =
        MIN(MAX(start, hole_end - hole_end % SLICE_BYTES) + SLICE_BYTES, node->attr.size);
    uint64_t cached = end - MIN(end, hole_end);
    file->requested = end;
    fetch_missing(fs, node, start, end, PRIORITY_BULK);
    if (start == 0)
        file->content = node->content;
    if (node->content != file->content)
        file->error = -EAGAIN;

    g_autoptr(GPtrArray) held = read_hold_range(node, start, end);
    for (unsigned i = 0; i < held->len; i++) {
        struct held_buffer entry = {file, held->pdata[i]};
        uint64_t length = read_buffer_length(entry.buffer);

        file->buffers++;
        cached -= MIN(cached, length);
        warming->bytes_in_flight += length;
        g_queue_push_tail(&warming->flight, g_memdup2(&entry, sizeof(entry)));
    }
    count_bytes(warming, file, cached);
}

static void request_next(struct warming *warming)
{
    struct fs *fs = warming->traversal.fs;
    struct warm_file *file = g_queue_peek_head(&warming->files);
    struct node *node = file->node;
    bool wanted = !node->gone && !node_is_ours(node) && file->requested < node->attr.size &&
                  node_is_cacheable(fs, node) && !file->error &&
                  (file->requested || !warming->prepare || warming->prepare(fs, node));

    if (wanted) {
        request_slice(warming, file);
        return;
    }
    g_queue_pop_head(&warming->files);
    file->requested = UINT64_MAX;
    if (!file->buffers)
        conclude(warming, file);
}

/* A reader may leave data uncached when the cache is behind; warming is there to store it. */
static int persist(struct warming *warming, struct read_buffer *buffer)
{
    struct traversal *traversal = &warming->traversal;
    ticket_t ticket = 0;
    int error;

    while ((error = read_buffer_persist(buffer, &ticket)) == -ENOBUFS &&
           traversal_goes_on(traversal))
        sleep_until(traversal->fs, &traversal->call, warming, clock_now() + POLL_INTERVAL);
    warming->ticket = MAX(warming->ticket, ticket);
    return error == -ENOBUFS ? -EAGAIN : error;
}

static void land(struct warming *warming, GList *link)
{
    g_autofree struct held_buffer *entry = link->data;
    struct warm_file *file = entry->file;
    struct read_buffer *buffer = entry->buffer;
    bool abandoned = read_buffer_is_in_flight(buffer);
    int error = abandoned ? 0 : persist(warming, buffer);

    g_queue_delete_link(&warming->flight, link);
    warming->bytes_in_flight -= read_buffer_length(buffer);
    if (!file->error)
        file->error = error;
    if (!error && !abandoned)
        count_bytes(warming, file, read_buffer_length(buffer));
    read_buffer_unhold(buffer);
    if (--file->buffers == 0 && file->requested == UINT64_MAX)
        conclude(warming, file);
}

static void collect(struct warming *warming)
{
    for (GList *link = warming->flight.head, *next; link; link = next) {
        next = link->next;
        if (!read_buffer_is_in_flight(((struct held_buffer *)link->data)->buffer) ||
            warming->traversal.error)
            land(warming, link);
    }
}

static bool has_room(struct warming *warming)
{
    struct fs *fs = warming->traversal.fs;
    struct remote_link link = remote_link(fs->remote, DOWNLOAD);

    return warming->flight.length < LINKFULS_IN_FLIGHT * link.requests &&
           warming->bytes_in_flight < MAX(SLICE_BYTES, WINDOWS_IN_FLIGHT * link.window) &&
           !(warming->flight.length && cache_is_behind(fs->cache));
}

static void fill(struct warming *warming)
{
    while (has_room(warming) && traversal_goes_on(&warming->traversal)) {
        if (warming->files.length) {
            request_next(warming);
            continue;
        }

        g_autoptr(Node) node = g_queue_pop_head(&warming->directories);
        if (!node)
            return;

        g_autoptr(GPtrArray) files = traversal_files(&warming->traversal, node);
        for (unsigned i = 0; i < files->len; i++)
            add_file(warming, files->pdata[i]);
    }
}

static void resume_postponed(struct warming *warming)
{
    struct traversal *traversal = &warming->traversal;

    for (struct warm_file *file;
         (file = g_queue_peek_head(&warming->postponed)) && file->retry_at <= clock_now();) {
        g_queue_pop_head(&warming->postponed);
        traversal->call.began = clock_now();
        file->error = node_verify(traversal->fs, &traversal->call, file->node);
        file->requested = 0;
        g_queue_push_tail(&warming->files, file);
    }
}

static bool step(struct warming *warming)
{
    struct traversal *traversal = &warming->traversal;

    collect(warming);
    resume_postponed(warming);
    fill(warming);

    struct node *listed = traversal_next(traversal);
    if (listed) {
        g_queue_push_tail(&warming->directories, listed);
    } else if (warming->flight.length && !traversal->error) {
        struct read_buffer *oldest = ((struct held_buffer *)warming->flight.head->data)->buffer;

        if (read_buffer_is_in_flight(oldest))
            sleep_until(traversal->fs, &traversal->call, oldest, clock_now() + POLL_INTERVAL);
    } else if (warming->postponed.length && !warming->files.length &&
               !warming->directories.length) {
        sleep_until(traversal->fs, &traversal->call, warming, clock_now() + POLL_INTERVAL);
    }
    return warming->flight.length || warming->files.length || warming->postponed.length ||
           warming->directories.length;
}

int warm_paths(struct fs *fs, struct fs_job *job, char *const *paths,
               bool (*prepare)(struct fs *fs, struct node *node))
{
    struct warming warming = {.prepare = prepare};
    struct traversal *traversal = &warming.traversal;

    traversal_start(traversal, fs, job, TRAVERSAL_SERVER);
    for (; *paths && traversal_goes_on(traversal); paths++) {
        g_autoptr(Node) file = traversal_add(traversal, *paths);

        if (file)
            add_file(&warming, file);
    }
    while (step(&warming) && traversal_goes_on(traversal))
        continue;
    collect(&warming);
    g_queue_clear_full(&warming.files, (GDestroyNotify)file_free);
    g_queue_clear_full(&warming.postponed, (GDestroyNotify)file_free);
    g_queue_clear_full(&warming.directories, (GDestroyNotify)node_unref);

    fs_unlock(fs);
    int error = cache_wait(fs->cache, warming.ticket);
    fs_lock(fs);
    if (!traversal->error)
        traversal->error = error;
    return traversal_end(traversal);
}

int fs_warm(struct fs *fs, struct fs_job *job, char *const *paths, bool metadata_only)
{
    struct traversal traversal;

    LOCKED(fs);
    if (!metadata_only)
        return warm_paths(fs, job, paths, NULL);
    traversal_start(&traversal, fs, job, TRAVERSAL_SERVER);
    return traversal_all(&traversal, paths, NULL);
}
