/* What the pins lack, by what the cache really has, and why. */
#include "core/job.h"
#include "pins.h"
#include "read/block_runs.h"

#define LACKS_MAX 100000
#define LACKS_NAMED 10

struct lack {
    enum fs_lack_reason reason;
    int error;
    uint64_t bytes;
};

struct audit {
    struct traversal traversal;
    struct fs_job *command;
    GHashTable *lacks;
};

static GHashTable *table_by_path(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

void audit_start(struct pins *pins)
{
    pins->lacks = table_by_path(g_free);
    pins->failures = table_by_path(g_free);
    pins->announced = table_by_path(NULL);
}

void audit_free(struct pins *pins)
{
    g_hash_table_unref(pins->lacks);
    g_hash_table_unref(pins->failures);
    g_hash_table_unref(pins->announced);
}

void audit_note_failure(struct pins *pins, const char *path, int error)
{
    if (g_hash_table_size(pins->failures) < LACKS_MAX)
        g_hash_table_insert(pins->failures, g_strdup(path), g_memdup2(&error, sizeof(error)));
}

void pins_note_loss(struct fs *fs, const struct node *node)
{
    g_autofree char *path = node_path(node);
    const struct lack lack = {LACK_NOT_FETCHED, 0, node->attr.size};

    if (pin_over(fs->pins, path) && g_hash_table_size(fs->pins->lacks) < LACKS_MAX)
        g_hash_table_insert(fs->pins->lacks, g_strdup(path), g_memdup2(&lack, sizeof(lack)));
    pins_note_change(fs, node->parent, node->name);
}

/* Past the limit, the pins that have lacks already are incomplete anyway. */
static void add_lack(struct audit *audit, const char *path, struct lack lack)
{
    struct fs *fs = audit->traversal.fs;
    const int *failure = g_hash_table_lookup(fs->pins->failures, path);
    const char *pin = pin_over(fs->pins, path);

    if (!pin)
        return;
    if (lack.reason == LACK_NOT_FETCHED && failure) {
        lack.reason = *failure == -ENOSPC ? LACK_NO_ROOM : LACK_FAILED;
        lack.error = *failure;
    }
    g_hash_table_insert(audit->lacks,
                        g_strdup(g_hash_table_size(audit->lacks) < LACKS_MAX ? path : pin),
                        g_memdup2(&lack, sizeof(lack)));
}

static uint64_t missing_bytes(struct fs *fs, const struct node *node)
{
    struct block_runs runs;
    uint64_t missing = 0;

    block_runs_start(&runs, fs, node, 0, version_kept_size(node));
    while (block_runs_next(&runs))
        missing += runs.cached ? 0 : runs.end - runs.start;
    return missing;
}

static void inspect(struct traversal *traversal, struct node *node)
{
    struct audit *audit = (struct audit *)traversal;
    struct fs *fs = traversal->fs;
    struct lack lack = {LACK_NOT_FETCHED};

    if (!node->directory) {
        wait_for_cache(fs, node->data_ticket);
        lack.bytes = missing_bytes(fs, node);
    }
    if (node->gone || !node_is_listed(node) || (node->directory && node->directory->complete))
        return;
    /* What is cached and not pinned can be evicted at any time. */
    if (!node->directory && !lack.bytes &&
        (!node->content || node->marks & MARK_PINNED || !pins_cover(fs, node) ||
         pin_node(fs, node)))
        return;
    if (!node->directory && !node_is_cacheable(fs, node))
        lack.reason = LACK_EXCLUDED;

    FOR_EACH_NAME(name, node) {
        g_autofree char *path = node_path(name);

        if (pin_over(fs->pins, path) || !name->next_name) {
            add_lack(audit, path, lack);
            break;
        }
    }
}

static bool report(struct fs_job *job)
{
    struct fs_job *command = ((struct audit *)job->context)->command;

    return command->report(command);
}

/* What a pin held may well be gone. Only the pin itself must not be. */
static void note_failure(struct fs_job *job, const char *path, int error)
{
    struct audit *audit = job->context;
    struct fs *fs = audit->traversal.fs;

    LOCKED(fs);
    if (!is_missing(error) || !g_strcmp0(pin_over(fs->pins, path), path))
        add_lack(audit, path, (struct lack){LACK_FAILED, error, 0});
}

static gboolean is_within(void *path, G_GNUC_UNUSED void *value, void *paths)
{
    for (char *const *top = paths; *top; top++) {
        if (path_below(path, *top))
            return true;
    }
    return false;
}

static void announce_incomplete(struct fs *fs)
{
    struct pins *pins = fs->pins;
    g_autoptr(GHashTable) before = g_steal_pointer(&pins->announced);
    GHashTableIter lacks;
    void *path;
    void *value;

    pins->announced = table_by_path(NULL);
    g_hash_table_iter_init(&lacks, pins->lacks);
    while (g_hash_table_iter_next(&lacks, &path, &value)) {
        const struct lack *lack = value;
        const char *pin = pin_over(pins, path);
        bool is_only_late = lack->reason == LACK_NOT_FETCHED && fs->state == REMOTE_ONLINE;

        if (pin && !is_only_late && g_hash_table_add(pins->announced, g_strdup(pin)) &&
            !g_hash_table_contains(before, pin))
            core_announce(fs, FS_EVENT_PIN_INCOMPLETE, pin, lack->error);
    }
}

/* A pin that nothing is known of cannot be found offline. */
static void note_unknown_pins(struct audit *audit)
{
    struct fs *fs = audit->traversal.fs;

    for (unsigned i = 0; i < fs->pins->paths->len; i++) {
        const char *pin = fs->pins->paths->pdata[i];

        if (!node_load_path(fs, pin) && !g_hash_table_contains(audit->lacks, pin))
            add_lack(audit, pin, (struct lack){LACK_NOT_FETCHED});
    }
}

int audit_paths(struct fs *fs, struct fs_job *job, enum traversal_mode mode, char *const *paths)
{
    struct pins *pins = fs->pins;
    g_autoptr(GHashTable) found = table_by_path(g_free);
    g_autoptr(GPtrArray) all = pins_list(fs);
    struct audit audit = {.command = job, .lacks = found};
    struct fs_job own = {report, note_failure, &audit, {0}};
    GHashTableIter lacks;
    void *path;
    void *lack;

    g_ptr_array_add(all, NULL);
    traversal_start(&audit.traversal, fs, &own, mode);

    int error = traversal_all(&audit.traversal, paths ? paths : (char **)all->pdata, inspect);
    if (error)
        return error;
    if (paths) {
        g_hash_table_foreach_remove(pins->lacks, is_within, (void *)paths);
    } else {
        note_unknown_pins(&audit);
        g_hash_table_remove_all(pins->lacks);
        pins->is_audited = true;
    }
    g_hash_table_iter_init(&lacks, found);
    while (g_hash_table_iter_next(&lacks, &path, &lack)) {
        g_hash_table_iter_steal(&lacks);
        g_hash_table_replace(pins->lacks, path, lack);
    }
    announce_incomplete(fs);
    return 0;
}

int fs_audit_pins(struct fs *fs, struct fs_job *job)
{
    LOCKED(fs);
    int error = pins_take_turn_for_command(fs, job);

    if (error)
        return error;
    error = fs->state == REMOTE_ONLINE ? audit_paths(fs, job, TRAVERSAL_SERVER, NULL) : -EHOSTDOWN;
    if (error == -EHOSTDOWN || error == -EKEYREJECTED)
        error = audit_paths(fs, job, TRAVERSAL_CACHE, NULL);
    pins_end_turn(fs);
    return error;
}

static void clear_lack(void *lack)
{
    g_free(((struct fs_lack *)lack)->path);
}

static void clear_pin(void *pointer)
{
    struct fs_pin *pin = pointer;

    g_free(pin->path);
    g_array_unref(pin->lacks);
}

static void count_lack(struct fs_pin *pin, const char *path, const struct lack *lack)
{
    pin->is_complete = pin->is_current = false;
    pin->missing_bytes += lack->bytes;
    if (pin->missing++ < LACKS_NAMED)
        g_array_append_vals(pin->lacks,
                            &(struct fs_lack){g_strdup(path), lack->reason, lack->error}, 1);
}

GArray *pins_describe(struct fs *fs)
{
    const struct pins *pins = fs->pins;
    GArray *states = g_array_sized_new(FALSE, FALSE, sizeof(struct fs_pin), pins->paths->len);
    g_autoptr(GHashTable) by_pin = g_hash_table_new(NULL, NULL);
    bool is_current = pins->is_audited && fs->state == REMOTE_ONLINE && !pins->all_changed;
    struct fs_pin *state;
    GHashTableIter entries;
    void *path;
    void *lack;

    g_array_set_clear_func(states, clear_pin);
    g_array_set_size(states, pins->paths->len);
    for (unsigned i = 0; i < pins->paths->len; i++) {
        state = &g_array_index(states, struct fs_pin, i);
        *state = (struct fs_pin){g_strdup(pins->paths->pdata[i]), pins->is_audited,
                                 is_current && !pins->keeps,
                                 .lacks = g_array_new(FALSE, FALSE, sizeof(struct fs_lack))};
        g_array_set_clear_func(state->lacks, clear_lack);
        g_hash_table_insert(by_pin, pins->paths->pdata[i], state);
    }
    g_hash_table_iter_init(&entries, pins->changed);
    while (g_hash_table_iter_next(&entries, &path, NULL)) {
        if ((state = g_hash_table_lookup(by_pin, pin_over(pins, path))))
            state->is_current = false;
    }
    g_hash_table_iter_init(&entries, pins->lacks);
    while (g_hash_table_iter_next(&entries, &path, &lack)) {
        if ((state = g_hash_table_lookup(by_pin, pin_over(pins, path))))
            count_lack(state, path, lack);
    }
    return states;
}
