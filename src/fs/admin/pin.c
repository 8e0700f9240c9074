/* The keeper warms pinned paths again when they may have changed, and sweeps all now and then. */
#include "cifscache/state_file.h"
#include "core/job.h"
#include "pins.h"
#include "traversal.h"

#define QUIET_DELAY SECOND
#define SWEEP_INTERVAL_MIN (5 * SECOND)
/* Sweeps take no more than one part in this many of the time. */
#define SWEEP_DUTY 10
/* With a watch, a sweep only looks for what that cannot report: once in so many actimeo. */
#define SWEEP_WATCHED_LIFETIMES 20
#define SWEEP_INTERVAL_MAX (600 * SECOND)
#define FILE_NAME "pins"
#define CHANGED_PATHS_MAX 1000

/* The file has one escaped path a line, each behind a slash. */
static int load_paths(const char *state_dir, GPtrArray *paths, char **cause)
{
    g_auto(GStrv) lines = NULL;
    int error = state_file_load(state_dir, FILE_NAME, &lines, cause);

    for (char **line = lines; line && *line; line++) {
        char *path = **line == '/' ? g_uri_unescape_string(*line + 1, NULL) : NULL;

        if (path)
            g_ptr_array_add(paths, path);
    }
    return error;
}

static int save_paths(const char *state_dir, const GPtrArray *paths)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 0; i < paths->len; i++) {
        g_string_append_c(text, '/');
        g_string_append_uri_escaped(text, paths->pdata[i], "/ ", TRUE);
        g_string_append_c(text, '\n');
    }
    return state_file_save(state_dir, FILE_NAME, text->str);
}

static void set_paths(struct pins *pins, GPtrArray *paths)
{
    if (pins->paths)
        g_ptr_array_unref(pins->paths);
    pins->paths = paths;
    g_hash_table_remove_all(pins->folded);
    for (unsigned i = 0; i < paths->len; i++)
        g_hash_table_insert(pins->folded, name_fold(paths->pdata[i]), paths->pdata[i]);
}

int pins_start(struct fs *fs, char **cause)
{
    struct pins *pins = g_new0(struct pins, 1);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    int error = load_paths(fs->config->state_dir, paths, cause);
    struct cache_status cache;

    cache_status(fs->cache, &cache);
    pins->room = cache.pinnable;
    pins->folded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    pins->changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    set_paths(pins, paths);
    audit_start(pins);
    moves_start(pins);
    pins->is_audited = !paths->len;
    fs->pins = pins;
    return error;
}

void pins_free(struct fs *fs)
{
    if (!fs->pins)
        return;
    g_ptr_array_unref(fs->pins->paths);
    g_hash_table_unref(fs->pins->folded);
    g_hash_table_unref(fs->pins->changed);
    audit_free(fs->pins);
    moves_free(fs->pins);
    g_free(fs->pins);
}

/* What a table by path has for `key`, or for a directory above it. Takes over `key`. */
static const char *set_covers(GHashTable *set, char *key)
{
    while (*key && !g_hash_table_contains(set, key)) {
        char *slash = strrchr(key, '/');

        *(slash ? slash : key) = '\0';
    }

    const char *found = g_hash_table_lookup(set, key);
    g_free(key);
    return found;
}

const char *pin_over(const struct pins *pins, const char *path)
{
    return set_covers(pins->folded, name_fold(path));
}

bool pins_cover(const struct fs *fs, const struct node *node)
{
    FOR_EACH_NAME(name, node) {
        g_autofree char *path = fs->pins->paths->len ? node_path(name) : NULL;

        if (path && pin_over(fs->pins, path))
            return true;
    }
    return false;
}

GPtrArray *pins_list(const struct fs *fs)
{
    return g_ptr_array_copy(fs->pins->paths, (GCopyFunc)(void (*)(void))g_strdup, NULL);
}

/* The cache may have evicted entries that memory still holds, and a pin needs them offline. */
static void save_way_to(struct fs *fs, const struct node *node)
{
    if (!node->parent || node->parent->ino == fs->pins->last_directory)
        return;
    fs->pins->last_directory = node->parent->ino;
    for (struct node *above = node->parent; above; above = above->parent)
        node_save(fs, above);
    directory_save(fs, node->parent);
}

bool pin_node(struct fs *fs, struct node *node)
{
    struct pins *pins = fs->pins;

    if (node->marks & MARK_PINNED && !pins->counting)
        return true;
    if (!(node->marks & MARK_PINNED) && pins->bytes + node_data_bytes(node) > pins->room) {
        g_autofree char *path = node_path(node);

        log_seldom("the pinned files have outgrown cache_size, so some are not kept");
        audit_note_failure(pins, path, -ENOSPC);
        return false;
    }
    pins->bytes += node_data_bytes(node);
    if (node->marks & MARK_PINNED)
        return true;
    FOR_EACH_NAME(name, node)
        save_way_to(fs, name);
    cache_pin(fs->cache, node_content(fs, node), true);
    node_mark(node, MARK_PINNED);
    node_save(fs, node);
    return true;
}

static void unpin_node(struct fs *fs, struct node *node)
{
    if (!(node->marks & MARK_PINNED) || pins_cover(fs, node))
        return;
    cache_pin(fs->cache, node->content, false);
    fs->pins->bytes -= MIN(fs->pins->bytes, node_data_bytes(node));
    node_unmark(node, MARK_PINNED);
    node_save(fs, node);
}

static void take_turn(struct fs *fs)
{
    OWN_CALL(call);

    while (fs->pins->busy && !sleep_on(fs, &call, fs->pins))
        continue;
    fs->pins->busy = true;
}

/* The keeper gives way to these, but not to its own next round, or a sweep might never end. */
int pins_take_turn_for_command(struct fs *fs, struct fs_job *job)
{
    int error = 0;

    fs->pins->waiting++;
    while (fs->pins->busy && !error)
        error = job_sleep_on(fs, job, fs->pins);
    fs->pins->waiting--;
    if (!error)
        fs->pins->busy = true;
    return error;
}

void pins_end_turn(struct fs *fs)
{
    INVARIANT(fs->pins->busy);
    fs->pins->busy = false;
    wake(fs, fs->pins);
}

static bool keeper_report(struct fs_job *job)
{
    struct fs *fs = job->context;

    LOCKED(fs);
    return !fs->pins->waiting;
}

static void log_failure(G_GNUC_UNUSED struct fs_job *job, const char *path, int error)
{
    if (error != -ENOENT)
        log_seldom("cannot keep the pinned %s current: %s", path, g_strerror(-error));
}

static void keeper_failed(struct fs_job *job, const char *path, int error)
{
    struct fs *fs = job->context;

    log_failure(job, path, error);

    LOCKED(fs);
    audit_note_failure(fs->pins, path, error);
}

/* Somebody who is offline has to browse to a pin, and may ask how full the share is. */
static void list_ways_to(struct fs *fs, char *const *paths)
{
    OWN_CALL(call);

    call.priority = PRIORITY_STREAM;
    for (; *paths && fs->state == REMOTE_ONLINE; paths++) {
        g_autoptr(Node) node = node_ref(node_load_path(fs, *paths));

        while (node && node->parent) {
            struct node *parent = node_ref(node->parent);

            node_unref(node);
            node = parent;
            directory_load(fs, node);
            if (!node->directory->complete || node->directory->size_hint <= SMALL_DIRECTORY_MAX)
                listing_verify(fs, &call, node);
        }
    }
    space_verify(fs, &call);
}

static char **copy_paths(const GPtrArray *paths)
{
    char **copy = g_new0(char *, paths->len + 1);

    for (unsigned i = 0; i < paths->len; i++)
        copy[i] = g_strdup(paths->pdata[i]);
    return copy;
}

static void sweep_when_due(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    if (!fs->pins->sweep_at || clock_now() < fs->pins->sweep_at)
        return;
    fs->pins->sweep_at = 0;
    pins_note_change(fs, NULL, NULL);
}

static void schedule_sweep(struct fs *fs)
{
    struct pins *pins = fs->pins;
    usec_t lifetime = actimeo(fs, true) * (watch_is_live(fs) ? SWEEP_WATCHED_LIFETIMES : 1);
    usec_t pause = MAX(MAX(SWEEP_INTERVAL_MIN, lifetime), SWEEP_DUTY * pins->sweep_time);
    usec_t when = clock_now() + MIN(pause, SWEEP_INTERVAL_MAX);

    if (pins->sweep_at && pins->sweep_at <= when)
        return;
    pins->sweep_at = when;
    node_set_timer(fs, when, sweep_when_due, tree_root(fs));
}

static void keep_current(void *argument)
{
    struct fs *fs = argument;
    struct pins *pins = fs->pins;
    struct fs_job job = {keeper_report, keeper_failed, fs, {0}};

    LOCKED(fs);
    take_turn(fs);

    g_autofree char **changed = (char **)g_hash_table_get_keys_as_array(pins->changed, NULL);
    g_auto(GStrv) paths = pins->all_changed ? copy_paths(pins->paths) : g_strdupv(changed);
    usec_t began = clock_now();
    pins->counting = pins->all_changed;
    pins->keeps = true;
    if (pins->counting && fs->state == REMOTE_ONLINE) {
        pins->bytes = 0;
        g_hash_table_remove_all(pins->failures);
    }
    pins->all_changed = false;
    pins->timer_set = false;
    g_hash_table_remove_all(pins->changed);

    int error = fs->state == REMOTE_ONLINE ? warm_paths(fs, &job, paths, pin_node) : 0;
    if (pins->counting && !error)
        list_ways_to(fs, paths);
    if (error != -EINTR)
        error = audit_paths(fs, &job, TRAVERSAL_CACHE, pins->counting ? NULL : paths);
    /* Fetching is not what makes a sweep costly to repeat. */
    if (pins->counting)
        pins->sweep_time =
            MIN(clock_now() - began, SECOND + job.progress.total_files * MILLISECOND);
    pins->counting = pins->keeps = false;
    if (error == -EINTR)
        pins_note_change(fs, NULL, NULL);
    /* The end of an outage starts the next one. */
    if (pins->paths->len && fs->state == REMOTE_ONLINE)
        schedule_sweep(fs);
    pins_end_turn(fs);
}

static void keep_when_due(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    tasks_add(fs->tasks, keep_current, fs);
}

void pins_note_change(struct fs *fs, const struct node *parent, const char *name)
{
    struct pins *pins = fs->pins;

    if (!pins->paths->len || (parent && fs->config->cache == CACHE_NONE))
        return;
    if (parent) {
        g_autofree char *path = node_child_path(parent, name);
        struct node *node = node_find_likely(fs, parent, name);

        if (!pin_over(pins, path)) {
            if (node)
                unpin_node(fs, node_file(node));
            return;
        }
        g_hash_table_add(pins->changed, g_steal_pointer(&path));
    }
    if (!parent || g_hash_table_size(pins->changed) > CHANGED_PATHS_MAX) {
        pins->all_changed = true;
        g_hash_table_remove_all(pins->changed);
    }
    if (!pins->timer_set)
        node_set_timer(fs, clock_now() + QUIET_DELAY, keep_when_due, tree_root(fs));
    pins->timer_set = true;
}

/*
 * Where case counts, a pin never replaces one of another spelling. It still covers the files there,
 * since such a share may also have folders that fold case.
 */
static char *key_of(const struct fs *fs, const char *path)
{
    return profile_has(&fs->profile, TRAIT_CASE_SENSITIVE) ? g_strdup(path) : name_fold(path);
}

static GHashTable *set_of(const struct fs *fs, char *const *paths)
{
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (; *paths; paths++)
        g_hash_table_add(set, key_of(fs, *paths));
    return set;
}

/* The pins without those at or below `paths`. */
static GPtrArray *pins_outside(const struct fs *fs, char *const *paths)
{
    const struct pins *pins = fs->pins;
    g_autoptr(GHashTable) given = set_of(fs, paths);
    GPtrArray *kept = g_ptr_array_new_with_free_func(g_free);

    for (unsigned i = 0; i < pins->paths->len; i++) {
        if (!set_covers(given, key_of(fs, pins->paths->pdata[i])))
            g_ptr_array_add(kept, g_strdup(pins->paths->pdata[i]));
    }
    return kept;
}

/* Those of `paths` that add to `pinned`: each once, and none that lies below another. */
static char **outermost(const struct fs *fs, char *const *paths, char *const *pinned)
{
    g_autoptr(GHashTable) given = set_of(fs, paths);
    g_autoptr(GHashTable) taken = set_of(fs, pinned);
    g_autoptr(GStrvBuilder) added = g_strv_builder_new();

    for (; *paths; paths++) {
        g_autofree char *parent = path_parent(*paths);

        if (set_covers(taken, key_of(fs, *paths)) ||
            (**paths && set_covers(given, key_of(fs, parent))))
            continue;
        g_hash_table_add(taken, key_of(fs, *paths));
        g_strv_builder_add(added, *paths);
    }
    return g_strv_builder_end(added);
}

/* Takes over `paths`. */
int pins_replace(struct fs *fs, GPtrArray *paths)
{
    fs_unlock(fs);
    int error = save_paths(fs->config->state_dir, paths);
    fs_lock(fs);
    if (error)
        g_ptr_array_unref(paths);
    else
        set_paths(fs->pins, paths);
    return error;
}

static bool report_to_command(struct fs_job *job)
{
    struct fs_job *command = job->context;

    return command->report(command);
}

/* Adds up the files that are known at or below `paths`. The command can stop it. */
static int measure(struct fs *fs, struct fs_job *command, char *const *paths, uint64_t *bytes)
{
    struct fs_job job = {report_to_command, log_failure, command, {0}};
    struct traversal traversal;

    traversal_start(&traversal, fs, &job, TRAVERSAL_CACHE);

    int error = traversal_all(&traversal, paths, NULL);
    *bytes = job.progress.total_bytes;
    return error;
}

static int pin(struct fs *fs, struct fs_job *job, char *const *paths)
{
    g_autoptr(GPtrArray) wanted = pins_outside(fs, paths);
    g_auto(GStrv) others = copy_paths(wanted);
    uint64_t other_bytes;
    struct traversal traversal;
    int error = measure(fs, job, others, &other_bytes);

    if (error)
        return error;
    traversal_start(&traversal, fs, job, TRAVERSAL_SERVER);

    g_auto(GStrv) added = outermost(fs, paths, others);
    error = traversal_all(&traversal, added, NULL);
    if (error || job->progress.failures)
        return error ? error : -ECANCELED;

    for (char **path = added; *path; path++)
        g_ptr_array_add(wanted, g_strdup(*path));
    if (fs->config->cache == CACHE_NONE ||
        (*added && job->progress.total_bytes + other_bytes > fs->pins->room))
        return -ENOSPC;
    error = pins_replace(fs, g_steal_pointer(&wanted));
    if (error)
        return error == -ENOSPC ? -EIO : error;
    fs->pins->bytes = other_bytes;
    job->progress = (struct fs_progress){0};
    schedule_sweep(fs);
    fs->pins->is_audited = false;
    error = warm_paths(fs, job, paths, pin_node);
    if (!error)
        list_ways_to(fs, paths);
    /* After a failure the keeper tries again, and notes why. */
    if (error || job->progress.failures || audit_paths(fs, job, TRAVERSAL_CACHE, NULL))
        pins_note_change(fs, NULL, NULL);
    return error;
}

int fs_pin(struct fs *fs, struct fs_job *job, char *const *paths)
{
    LOCKED(fs);
    int error = pins_take_turn_for_command(fs, job);

    if (error)
        return error;
    error = pin(fs, job, paths);
    pins_end_turn(fs);
    return error;
}

static void visit_to_unpin(struct traversal *traversal, struct node *node)
{
    unpin_node(traversal->fs, node);
}

int pins_release(struct traversal *traversal, char *const *paths)
{
    return traversal_all(traversal, paths, visit_to_unpin);
}

int fs_unpin(struct fs *fs, struct fs_job *job, char *const *paths)
{
    struct traversal traversal;

    LOCKED(fs);
    int error = pins_take_turn_for_command(fs, job);

    if (error)
        return error;

    unsigned before = fs->pins->paths->len;
    error = pins_replace(fs, pins_outside(fs, paths));
    traversal_start(&traversal, fs, job, TRAVERSAL_CACHE);
    /* What lies within a larger pin stays pinned. */
    for (char *const *path = paths; *path && !error; path++) {
        const char *cover = pin_over(fs->pins, *path);

        if (cover &&
            (fs->pins->paths->len == before || profile_path_below(&fs->profile, *path, cover)))
            traversal_fail_path(&traversal, *path, -EBUSY);
    }
    if (!error)
        error = pins_release(&traversal, paths);
    pins_end_turn(fs);
    return error;
}
