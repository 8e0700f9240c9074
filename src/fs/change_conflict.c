/* Conflicts: how they are told from our own changes, named and reported. */
#include <inttypes.h>
#include <string.h>

#include "change.h"

#define CONFLICTS_LISTED 100
#define HOST_CHARACTERS_MAX 32
#define STAND_IN_PREFIX "cifscache-"
#define HINT_BYTES_MAX 48
#define EXTENSION_BYTES_MAX 16
/* Leaves room for the rest within the 255 bytes that most servers allow. */
#define STEM_BYTES_MAX 170
#define COARSEST_MTIME (2 * TICKS_PER_SECOND)

/* It keeps nothing that a server might refuse: no dot, no unusual letter, no great length. */
static char *stand_in_path(const char *path, int64_t diverted_at)
{
    const char *name = path_name(path);
    g_autofree char *hint = g_strndup(name, HINT_BYTES_MAX);

    g_strcanon(hint, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    return g_strdup_printf("%.*s" STAND_IN_PREFIX "%s-%" PRIx64, (int)(name - path), path, hint,
                           -(uint64_t)diverted_at);
}

char *conflict_path(const char *path, int64_t diverted_at)
{
    if (diverted_at <= 0)
        return diverted_at ? stand_in_path(path, diverted_at) : g_strdup(path);

    const char *name = path_name(path);
    const char *extension = strrchr(name, '.');
    if (!extension || extension == name || strlen(extension) > EXTENSION_BYTES_MAX)
        extension = name + strlen(name);

    const char *stem_end = extension;
    while (stem_end - name > STEM_BYTES_MAX)
        stem_end = g_utf8_prev_char(stem_end);

    g_autofree char *host = g_strndup(g_get_host_name(), HOST_CHARACTERS_MAX);
    host[strcspn(host, ".")] = '\0';
    g_strcanon(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_", '_');

    time_t seconds = ticks_to_timespec(diverted_at).tv_sec;
    struct tm date = {0};
    char stamp[32] = "";
    gmtime_r(&seconds, &date);
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &date);
    return g_strdup_printf("%.*s.conflict-%s-%s%s", (int)(stem_end - path), path, host, stamp,
                           extension);
}

void stand_in_set_hidden(struct fs *fs, int64_t diverted_at, bool hidden)
{
    if (hidden && diverted_at < 0)
        g_hash_table_add(fs->changes->stand_in_times, g_memdup2(&diverted_at, sizeof(diverted_at)));
    else
        g_hash_table_remove(fs->changes->stand_in_times, &diverted_at);
}

bool stand_in_is_hidden(struct fs *fs, const char *name)
{
    if (!g_str_has_prefix(name, STAND_IN_PREFIX))
        return false;

    int64_t diverted_at = (int64_t)-g_ascii_strtoull(strrchr(name, '-') + 1, NULL, 16);
    return g_hash_table_contains(fs->changes->stand_in_times, &diverted_at);
}

int conflict_choose(struct fs *fs, struct fs_call *call, const char *path, int64_t *diverted_at)
{
    for (int64_t time = clock_date();; time += TICKS_PER_SECOND) {
        g_autofree char *copy = conflict_path(path, time);
        int error = ask_about(fs, call, REMOTE_STAT, 0, copy, NULL);

        if (error == -ENOENT) {
            *diverted_at = time;
            return 0;
        }
        if (error)
            return error;
    }
}

static void clear_problem(void *pointer)
{
    struct fs_problem *problem = pointer;

    g_free(problem->path);
    g_free(problem->copy);
}

void problem_free(struct fs_problem *problem)
{
    clear_problem(problem);
    g_free(problem);
}

void conflict_report(struct fs *fs, const char *operation, const char *path, int64_t diverted_at)
{
    struct fs_problem *problem = g_new(struct fs_problem, 1);

    *problem = (struct fs_problem){PROBLEM_CONFLICT, operation, g_strdup(path),
                                   diverted_at ? conflict_path(path, diverted_at) : NULL, 0};
    if (problem->copy)
        log_warning("%s was changed on the server too; our version is kept as %s", path,
                    problem->copy);
    else
        log_warning("%s was changed on the server, so our %s was left undone", path, operation);
    fs->counters.conflicts++;
    g_queue_push_tail(&fs->changes->conflicts, problem);
    if (fs->changes->conflicts.length > CONFLICTS_LISTED)
        problem_free(g_queue_pop_head(&fs->changes->conflicts));
}

static bool is_same_version(const struct attr *base, const struct attr *found)
{
    if (attr_is_directory(base) || attr_same_version(base, found))
        return attr_is_directory(base) == attr_is_directory(found);
    /* Some disks keep whole seconds only, and so round the time that we set. */
    return attr_same_file(base, found) && base->size == found->size &&
           found->mtime % TICKS_PER_SECOND == 0 && base->mtime % TICKS_PER_SECOND != 0 &&
           found->mtime > base->mtime - COARSEST_MTIME &&
           found->mtime < base->mtime + COARSEST_MTIME;
}

/*
 * The mtime can move with no change of the bytes: a server sets it when it closes a written handle,
 * and that of a broken connection may close long after our upload has ended.
 */
int conflict_check(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                   const struct attr *base, const struct attr *found, bool *unchanged)
{
    struct upload_job job = {.fs = fs, .call = call, .node = node, .path = path};

    *unchanged = is_same_version(base, found);
    if (*unchanged || !attr_same_file(base, found) || !attr_same_version(base, &node->attr))
        return 0;
    return upload_matches_cache(&job, found, unchanged);
}

const char *change_verb(const struct change *change)
{
    static const char *const verbs[] = {
        [CHANGE_FILE] = "write",    [CHANGE_MKDIR] = "mkdir", [CHANGE_DIRTIME] = "touch",
        [CHANGE_UNLINK] = "delete", [CHANGE_RMDIR] = "rmdir", [CHANGE_RENAME] = "rename",
        [CHANGE_INTENT] = "rename",
    };

    return verbs[change->record.kind];
}

GArray *changes_problems(struct fs *fs, unsigned refusals_max)
{
    GArray *problems = g_array_new(FALSE, FALSE, sizeof(struct fs_problem));
    unsigned left = MIN(fs->changes->refused, refusals_max);

    g_array_set_clear_func(problems, clear_problem);
    for (GList *link = fs->changes->conflicts.head; link; link = link->next) {
        struct fs_problem problem = *(struct fs_problem *)link->data;

        problem.path = g_strdup(problem.path);
        problem.copy = g_strdup(problem.copy);
        g_array_append_val(problems, problem);
    }
    for (GList *link = fs->changes->all.head; link && left; link = link->next) {
        const struct change *change = link->data;

        if (!change->refusal)
            continue;
        /* Its present name, under which the data can be read. */
        char *path = node_is_live(change->node) && !change->node->hidden
                         ? node_path(change->node)
                         : g_strdup(change->record.path);
        struct fs_problem problem = {PROBLEM_REFUSED, change_verb(change), path, NULL,
                                     change->refusal};
        g_array_append_val(problems, problem);
        left--;
    }
    return problems;
}
