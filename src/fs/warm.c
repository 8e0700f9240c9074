/* Warming: fetches whole trees behind demand, while their directories are still being listed. */
#include "read.h"
#include "survey.h"
#include "verify.h"

#define SLICE_BYTES (UINT64_C(4) << 20)
#define REQUESTS_PER_WORKER 4
#define WINDOWS_IN_FLIGHT 3
#define ATTEMPTS_MAX 3
#define POLL_INTERVAL (10 * MILLISECOND)

struct warm_file {
    struct node *node;
    uint64_t size;
    uint64_t content;
    uint64_t requested; /* up to here */
    uint64_t counted;   /* of its bytes, in the progress */
    unsigned pieces;    /* in flight */
    unsigned attempts;
    int error;
};

struct warm_piece {
    struct warm_file *file;
    struct piece *piece;
};

struct warming {
    struct survey survey;
    bool (*prepare)(struct fs *fs, struct node *node);
    GQueue directories; /* listed, and held */
    GQueue files;       /* of struct warm_file: not yet wholly requested */
    GQueue flight;      /* of struct warm_piece */
    uint64_t bytes_in_flight;
    ticket_t ticket;
};

static void add_file(struct warming *warming, struct node *node)
{
    struct warm_file *file = g_new0(struct warm_file, 1);

    file->node = node_ref(node);
    file->size = node->attr.size;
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
    warming->survey.job->progress.bytes += bytes;
}

/* All of it has been requested, and has come back. */
static void conclude(struct warming *warming, struct warm_file *file)
{
    struct survey *survey = &warming->survey;

    if (file->error == -EAGAIN && !file->node->gone && ++file->attempts < ATTEMPTS_MAX) {
        survey->call.began = clock_now();
        file->error = node_verify(survey->fs, &survey->call, file->node);
        file->requested = 0;
        if (!file->error) {
            g_queue_push_tail(&warming->files, file);
            return;
        }
    }
    if (file->error && !survey->error)
        survey_fail(survey, file->node, file->error);
    count_bytes(warming, file, file->size);
    survey->job->progress.files++;
    file_free(file);
}

static void request_slice(struct warming *warming, struct warm_file *file)
{
    struct fs *fs = warming->survey.fs;
    struct node *node = file->node;
    uint64_t start = file->requested;

    if (fs->state != REMOTE_ONLINE)
        file->error = -EHOSTDOWN;
    else
        file->error = node_await_rest(fs, &warming->survey.call, node);
    /* If it has grown since its end was requested, that end is in the middle of a block. */
    if (!file->error && start && (start % SLICE_BYTES || node->content != file->content))
        file->error = -EAGAIN;
    if (file->error || start >= node->attr.size)
        return;

    uint64_t end = MIN(start + SLICE_BYTES, node->attr.size);
    uint64_t cached = end - start;
    file->requested = end;
    fetch_missing(fs, node, start, end, PRIORITY_BULK);
    if (start == 0)
        file->content = node->content;
    if (node->content != file->content)
        file->error = -EAGAIN;
    for (GList *link = node->reading ? node->reading->pieces.head : NULL; link; link = link->next) {
        struct piece *piece = link->data;
        struct warm_piece entry = {file, piece};

        if (piece->offset >= end || piece->offset + piece->length <= start || piece->from_disk)
            continue;
        piece->users++;
        file->pieces++;
        cached -= MIN(cached, piece->length);
        warming->bytes_in_flight += piece->length;
        g_queue_push_tail(&warming->flight, g_memdup2(&entry, sizeof(entry)));
    }
    count_bytes(warming, file, cached);
}

static void request_next(struct warming *warming)
{
    struct fs *fs = warming->survey.fs;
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
    if (!file->pieces)
        conclude(warming, file);
}

/* A reader may leave data uncached when the store is behind; warming is there to store it. */
static int store_piece(struct warming *warming, struct piece *piece)
{
    struct fs *fs = warming->survey.fs;

    if (!piece->ticket && !piece->backlog_link.data && piece->attached &&
        !node_is_ours(piece->node))
        backlog_store(fs, piece);
    while (piece->backlog_link.data && survey_goes_on(&warming->survey)) {
        sleep_until(fs, &warming->survey.call, warming, clock_now() + POLL_INTERVAL);
        backlog_offer(fs);
    }
    warming->ticket = MAX(warming->ticket, piece->ticket);
    return piece->ticket || node_is_ours(piece->node) ? 0 : -EAGAIN;
}

static void land(struct warming *warming, GList *link)
{
    g_autofree struct warm_piece *entry = link->data;
    struct warm_file *file = entry->file;
    struct piece *piece = entry->piece;
    bool abandoned = piece->request;
    int error = abandoned || piece->error ? piece->error : store_piece(warming, piece);

    g_queue_delete_link(&warming->flight, link);
    warming->bytes_in_flight -= piece->length;
    if (!file->error)
        file->error = error;
    if (!error && !abandoned)
        count_bytes(warming, file, piece->length);
    if (abandoned && piece->users == 1)
        piece_detach(piece);
    piece_release(piece, piece->data && piece->ticket ? piece->length : 0);
    if (--file->pieces == 0 && file->requested == UINT64_MAX)
        conclude(warming, file);
}

static void collect(struct warming *warming)
{
    for (GList *link = warming->flight.head, *next; link; link = next) {
        next = link->next;
        if (!((struct warm_piece *)link->data)->piece->request || warming->survey.error)
            land(warming, link);
    }
}

static bool has_room(struct warming *warming)
{
    struct fs *fs = warming->survey.fs;

    return warming->flight.length < REQUESTS_PER_WORKER * fs->config->connections &&
           warming->bytes_in_flight <
               MAX(SLICE_BYTES, WINDOWS_IN_FLIGHT * remote_link(fs->remote).window) &&
           !(warming->flight.length && store_is_behind(fs->store));
}

static void fill(struct warming *warming)
{
    while (has_room(warming) && survey_goes_on(&warming->survey)) {
        if (warming->files.length) {
            request_next(warming);
            continue;
        }

        g_autoptr(Node) node = g_queue_pop_head(&warming->directories);
        if (!node)
            return;

        g_autoptr(GPtrArray) files = survey_files(&warming->survey, node);
        for (unsigned i = 0; i < files->len; i++)
            add_file(warming, files->pdata[i]);
    }
}

static bool step(struct warming *warming)
{
    struct survey *survey = &warming->survey;

    collect(warming);
    fill(warming);

    struct node *listed = survey_next(survey);
    if (listed) {
        g_queue_push_tail(&warming->directories, listed);
    } else if (warming->flight.length && !survey->error) {
        struct piece *oldest = ((struct warm_piece *)warming->flight.head->data)->piece;

        if (oldest->request)
            sleep_until(survey->fs, &survey->call, oldest, clock_now() + POLL_INTERVAL);
    }
    return warming->flight.length || warming->files.length || warming->directories.length;
}

int warm_paths(struct fs *fs, struct fs_job *job, char *const *paths,
               bool (*prepare)(struct fs *fs, struct node *node))
{
    struct warming warming = {.prepare = prepare};
    struct survey *survey = &warming.survey;

    survey_start(survey, fs, job, SURVEY_SERVER);
    for (; *paths && survey_goes_on(survey); paths++) {
        g_autoptr(Node) file = survey_add(survey, *paths);

        if (file)
            add_file(&warming, file);
    }
    while (step(&warming) && survey_goes_on(survey))
        continue;
    collect(&warming);
    g_queue_clear_full(&warming.files, (GDestroyNotify)file_free);
    g_queue_clear_full(&warming.directories, (GDestroyNotify)node_unref);

    fs_unlock(fs);
    int error = store_wait(fs->store, warming.ticket);
    fs_lock(fs);
    if (!survey->error)
        survey->error = error;
    return survey_end(survey);
}

int fs_warm(struct fs *fs, struct fs_job *job, char *const *paths, bool metadata_only)
{
    struct survey survey;

    LOCKED(fs);
    if (!metadata_only)
        return warm_paths(fs, job, paths, NULL);
    survey_start(&survey, fs, job, SURVEY_SERVER);
    return survey_all(&survey, paths, NULL);
}
