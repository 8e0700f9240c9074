/* Starting and ending the filesystem. */
#include <malloc.h>

#include "change.h"
#include "notice.h"
#include "pin.h"
#include "verify.h"
#include "walk.h"

#define TASK_THREADS_MAX 32
#define PUSHER_THREADS_MAX 1024

/* Buffers of a megabyte come and go all the time; mapping each costs more than its use. */
static void tune_allocator(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_ARENA_MAX, 2);
}

static struct fs *allocate(const struct config *config)
{
    struct fs *fs = g_new0(struct fs, 1);

    fs->config = config;
    pthread_mutex_init(&fs->lock, NULL);
    fs->tasks = tasks_new("task", TASK_THREADS_MAX);
    fs->pushers = tasks_new("push", PUSHER_THREADS_MAX);
    fs->timers = g_sequence_new(g_free);
    fs->nodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    fs->handles = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(fs->traffic); i++)
        fs->traffic[i] = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    fs->run = g_random_int();
    notices_start(fs);
    walks_start(fs);
    changes_start(fs);
    return fs;
}

/* `root` is NULL if the server could not be reached. */
static int start_tree(struct fs *fs, const struct attr *root)
{
    LOCKED(fs);
    fs->store_generation = store_generation(fs->store);
    root_load(fs);

    bool known = fs->root;
    if (!known) {
        fs->root = node_add(fs, NULL, "", ROOT_INO, &(struct attr){.flags = ATTR_DIRECTORY});
        fs->root->attr.mtime = clock_date();
    }
    fs->root->lookups = 1;
    if (root)
        merge_attr(fs, fs->root, root, clock_now());
    else if (fs->state == REMOTE_ONLINE && !fs->answered_at)
        fs->state = REMOTE_OFFLINE;
    replay_journal(fs);
    if (!root && !known && !fs->changes->all.length)
        return -EHOSTDOWN;
    node_save(fs, fs->root);
    return 0;
}

static int start(struct fs *fs, char **cause)
{
    const struct config *config = fs->config;
    const struct remote_events events = watch_events(fs);
    g_autofree char *outage = NULL;
    struct attr root;

    /* The login comes first, so that one who is refused opens no cache. */
    fs->remote = remote_new(config, &events);
    int error = remote_start(fs->remote, &root, &outage);
    bool reached = !error;
    if (error && !may_serve_offline(fs, error)) {
        *cause = g_steal_pointer(&outage);
        return error;
    }
    if ((error = store_open(config, &fs->store, cause)) ||
        (error = journal_open(config, &fs->journal, cause)) || (error = pins_start(fs, cause)))
        return error;
    journal_report_strays(config);
    error = start_tree(fs, reached ? &root : NULL);
    if (error) {
        *cause = g_steal_pointer(&outage);
        return error;
    }
    if (!reached)
        log_warning("%s; serving %s from the cache until it answers", outage, config->source);
    error = housekeeping_start(fs);
    if (error)
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
    return error;
}

int fs_new(const struct config *config, struct fs **result, char **cause)
{
    tune_allocator();

    struct fs *fs = allocate(config);
    int error = start(fs, cause);
    if (error)
        fs_free(fs);
    else
        *result = fs;
    return error;
}

void fs_attach(struct fs *fs, const struct fs_kernel *kernel)
{
    LOCKED(fs);
    fs->kernel = *kernel;
    fs->attached = true;
    pins_note_change(fs, NULL, NULL);
}

void fs_set_device(struct fs *fs, dev_t device)
{
    LOCKED(fs);
    fs->device = device;
}

void fs_detach(struct fs *fs)
{
    store_announce_exit(fs->store);

    LOCKED(fs);
    fs->detached = true;
    wake_all(fs);
    notices_stop(fs);
}

void fs_drain(struct fs *fs)
{
    OWN_CALL(call);

    LOCKED(fs);
    handles_release_all(fs);
    backlog_drain(fs, &call);
    tree_resave(fs);
    while ((fs->written.length || fs->errands) && fs->state == REMOTE_ONLINE)
        sleep_on(fs, &call, &fs->written);
    if (fs->written.length)
        log_error("%u files were still being written, and the server cannot be reached",
                  fs->written.length);
    if (fs->changes->all.length)
        log_info("uploading %u pending changes before exiting", fs->changes->all.length);
    changes_await(fs, &call, NULL);
    if (fs->changes->all.length)
        log_warning("%u changes could not be uploaded; they are kept in the journal under %s for "
                    "the next mount of %s",
                    fs->changes->all.length, fs->config->state_dir, fs->config->source);
}

void fs_free(struct fs *fs)
{
    fs_lock(fs);
    fs->ending = true;
    wake_all(fs);
    fs_unlock(fs);

    /* With `ending` set nothing is submitted any more, and this ends every wait for the server. */
    housekeeping_stop(fs);
    remote_stop(fs->remote);
    tasks_free(fs->changes->uploaders);
    tasks_free(fs->pushers);
    tasks_free(fs->tasks);
    notices_free(fs);
    remote_free(fs->remote);

    pieces_retire(fs);
    g_sequence_free(fs->timers);
    changes_free(fs);
    walks_free(fs);
    pins_free(fs);
    tree_free(fs);
    g_hash_table_unref(fs->nodes);
    g_hash_table_unref(fs->handles);
    for (size_t i = 0; i < G_N_ELEMENTS(fs->traffic); i++)
        g_hash_table_unref(fs->traffic[i]);
    /* The next mount waits for the cache, and must then find the journal free. */
    if (fs->journal) {
        journal_sync(fs->journal);
        journal_close(fs->journal);
    }
    if (fs->store)
        store_close(fs->store);
    g_free(fs);
}
