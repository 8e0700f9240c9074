/* Starting and ending the filesystem. */
#include <malloc.h>

#include "private.h"

/* Buffers of a megabyte come and go all the time; mapping each costs more than its use. */
static void tune_allocator(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_ARENA_MAX, 2);
}

static struct fs *allocate(const struct config *config)
{
    struct fs *fs = core_new(config, &room_events);

    tree_start(fs);
    kernel_start(fs);
    coherence_start(fs);
    reads_start(fs);
    uploads_start(fs);
    changes_start(fs);
    locks_start(fs);
    watchers_start(fs);
    walks_start(fs);
    traffic_start(fs);
    fs->top = g_new0(struct top, 1);
    handles_start(fs);
    fs->top->editing = g_hash_table_new(NULL, NULL);
    return fs;
}

static int start_tree(struct fs *fs, const struct fs_legacy *legacy)
{
    LOCKED(fs);
    bool known = tree_load_root(fs);

    tree_recall_profile(fs);
    if (fs->top->was_reached)
        merge_attr(fs, tree_root(fs), &fs->top->root, clock_now());
    else if (fs->state == REMOTE_ONLINE && !fs->answered_at)
        core_set_state(fs, REMOTE_OFFLINE);
    succession_begin(fs, legacy);
    if (!fs->top->was_reached && !known && !legacy && !changes_count(fs))
        return -EHOSTDOWN;
    node_save(fs, tree_root(fs));
    space_save_note(fs);
    return 0;
}

static int open_stores(struct fs *fs, char **cause)
{
    int error;

    if ((error = cache_open(fs->config, &fs->cache, cause)) ||
        (error = journal_open(fs->config, &fs->journal, cause)) ||
        (error = pins_start(fs, cause)) || (error = space_start(fs, cause)))
        return error;
    return conflicts_load(fs, cause);
}

/* The login comes first, so that one who is refused opens no cache. */
static int log_in(const struct config *config, struct fs **result)
{
    tune_allocator();

    struct fs *fs = *result = allocate(config);
    const struct remote_events events = link_events(fs);

    fs->remote = remote_new(config, &fs->profile, &events);

    int error = remote_start(fs->remote, &fs->top->root, &fs->top->outage);
    fs->top->was_reached = !error;
    return error;
}

int fs_log_in(const struct config *config, bool must_answer, struct fs **result, char **cause)
{
    int error = log_in(config, result);

    if (!error || !must_answer)
        return 0;
    *cause = g_steal_pointer(&(*result)->top->outage);
    g_clear_pointer(result, fs_free);
    return error;
}

int fs_take_over(struct fs *fs, const struct fs_legacy *legacy, char **cause)
{
    int error = open_stores(fs, cause);

    if (error)
        return error;
    journal_report_strays(fs->config);
    if ((error = start_tree(fs, legacy))) {
        *cause = g_steal_pointer(&fs->top->outage);
        return error;
    }
    if (!fs->top->was_reached)
        log_warning("%s; serving %s from the cache until it answers", fs->top->outage,
                    fs->config->source);
    error = housekeeping_start(fs);
    if (error)
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
    return error;
}

int fs_new(const struct config *config, struct fs **result, char **cause)
{
    struct fs *fs;
    int error = log_in(config, &fs);

    if (error && !may_serve_offline(fs, error))
        *cause = g_steal_pointer(&fs->top->outage);
    else
        error = fs_take_over(fs, NULL, cause);
    if (error)
        fs_free(fs);
    else
        *result = fs;
    return error;
}

int fs_new_serverless(const struct config *config, struct fs **result, char **cause)
{
    struct fs *fs = allocate(config);
    const struct remote_events events = link_events(fs);

    fs->remote = remote_new(config, &fs->profile, &events);

    int error = open_stores(fs, cause);
    if (error) {
        fs_free(fs);
        return error;
    }

    LOCKED(fs);
    core_set_state(fs, REMOTE_OFFLINE);
    tree_load_root(fs);
    tree_recall_profile(fs);
    g_ptr_array_unref(replay_journal(fs, UINT64_MAX));
    *result = fs;
    return 0;
}

void fs_attach(struct fs *fs, const struct fs_kernel *kernel)
{
    LOCKED(fs);
    kernel_attach(fs, kernel);
    succession_tell_kernel(fs);
    fs->events->everything_doubted(fs);
}

void fs_detach(struct fs *fs)
{
    cache_announce_exit(fs->cache);

    LOCKED(fs);
    core_detach(fs);
    kernel_detach(fs);
}

void fs_drain(struct fs *fs)
{
    OWN_CALL(call);

    LOCKED(fs);
    handles_release_all(fs);
    backlog_drain(fs, &call);
    tree_resave(fs);
    tree_save_profile(fs);
    while ((through_count_files(fs) || fs->top->errands) && fs->state == REMOTE_ONLINE) {
        if (fs->top->errands)
            errands_await(fs, &call);
        else
            through_await_file(fs, &call);
    }
    if (through_count_files(fs))
        log_error("%u files were still being written, and the server cannot be reached",
                  through_count_files(fs));
    if (changes_count(fs))
        log_info("uploading %u pending changes before exiting", changes_count(fs));
    changes_await(fs, &call, NULL);
    conflicts_save(fs);
    if (changes_count(fs))
        log_warning("%u changes could not be uploaded; they are kept in the journal under %s for "
                    "the next mount of %s",
                    changes_count(fs), fs->config->state_dir, fs->config->source);
}

static void free_rooms(struct fs *fs)
{
    LOCKED(fs);
    handles_free(fs);
    g_clear_pointer(&fs->top->heirlooms, g_array_unref);
    g_free(fs->top->outage);
    g_hash_table_unref(fs->top->editing);
    g_free(fs->top);
    traffic_free(fs);
    space_free(fs);
    pins_free(fs);
    walks_free(fs);
    watchers_free(fs);
    locks_free(fs);
    changes_free(fs);
    reads_free(fs);
    tree_free(fs);
    uploads_free(fs);
    coherence_free(fs);
}

void fs_free(struct fs *fs)
{
    fs_lock(fs);
    core_end(fs);
    fs_unlock(fs);

    /* With `ending` set nothing is submitted any more, and this ends every wait for the server. */
    housekeeping_stop(fs);
    remote_stop(fs->remote);
    changes_stop(fs);
    tasks_free(fs->pushers);
    tasks_free(fs->tasks);
    kernel_free(fs);
    remote_free(fs->remote);

    free_rooms(fs);
    /* The next mount waits for the cache, and must then find the journal free. */
    if (fs->journal) {
        journal_sync(fs->journal);
        journal_close(fs->journal);
    }
    if (fs->cache)
        cache_close(fs->cache);
    core_free(fs);
}
