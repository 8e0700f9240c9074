/*
 * The conflicts that nobody has resolved. They are kept in the state folder, in a file with a line
 * for the format's version and then one for each.
 */
#include <inttypes.h>
#include <string.h>

#include "private.h"

#define FILE_NAME "conflicts"
#define CONFLICTS_MAX 100000

enum field {
    FIELD_OPERATION,
    FIELD_SIZE,
    FIELD_MTIME,
    FIELD_PATH,
    FIELD_COPY,
    FIELD_COUNT,
};

static const char *subject_of(const struct fs_problem *conflict)
{
    return conflict->copy ? conflict->copy : conflict->path;
}

static void drop(struct conflicts *conflicts, GList *link)
{
    g_hash_table_remove(conflicts->by_subject, subject_of(link->data));
    problem_free(link->data);
    g_queue_delete_link(&conflicts->all, link);
    conflicts->edits++;
}

static void enter(struct conflicts *conflicts, struct fs_problem conflict)
{
    GList *earlier = g_hash_table_lookup(conflicts->by_subject, subject_of(&conflict));

    if (earlier || conflicts->all.length >= CONFLICTS_MAX)
        drop(conflicts, earlier ? earlier : conflicts->all.head);
    g_queue_push_tail(&conflicts->all, g_memdup2(&conflict, sizeof(conflict)));
    g_hash_table_insert(conflicts->by_subject, g_strdup(subject_of(&conflict)),
                        conflicts->all.tail);
    conflicts->edits++;
}

static void parse_line(struct conflicts *conflicts, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", -1);

    if (g_strv_length(fields) != FIELD_COUNT)
        return;

    g_autofree char *path = g_uri_unescape_string(fields[FIELD_PATH], NULL);
    g_autofree char *copy = g_uri_unescape_string(fields[FIELD_COPY], NULL);
    if (path && copy && path_is_valid(path) && path_is_valid(copy))
        enter(conflicts, (struct fs_problem){
                             PROBLEM_CONFLICT, g_intern_string(fields[FIELD_OPERATION]),
                             g_steal_pointer(&path), *copy ? g_steal_pointer(&copy) : NULL,
                             .theirs = {.size = g_ascii_strtoull(fields[FIELD_SIZE], NULL, 10),
                                        .mtime = g_ascii_strtoll(fields[FIELD_MTIME], NULL, 10)}});
}

int conflicts_load(struct fs *fs, char **cause)
{
    struct conflicts *conflicts = &fs->changes->conflicts;
    g_auto(GStrv) lines = NULL;
    int error = state_file_load(fs->config->state_dir, FILE_NAME, &lines, cause);

    for (char **line = lines; line && *line; line++)
        parse_line(conflicts, *line);
    conflicts->saved = conflicts->edits;
    return error;
}

static char *format_all(const struct conflicts *conflicts)
{
    GString *text = g_string_new(NULL);

    for (GList *link = conflicts->all.head; link; link = link->next) {
        const struct fs_problem *conflict = link->data;

        g_string_append_printf(text, "%s\t%" PRIu64 "\t%" PRId64 "\t", conflict->operation,
                               conflict->theirs.size, conflict->theirs.mtime);
        g_string_append_uri_escaped(text, conflict->path, "/ ", TRUE);
        g_string_append_c(text, '\t');
        g_string_append_uri_escaped(text, conflict->copy ? conflict->copy : "", "/ ", TRUE);
        g_string_append_c(text, '\n');
    }
    return g_string_free(text, FALSE);
}

/* Callers share one write. A failure is logged, and the next save makes it good. */
void conflicts_save(struct fs *fs)
{
    struct conflicts *conflicts = &fs->changes->conflicts;
    uint64_t goal = conflicts->edits;
    OWN_CALL(call);

    while (conflicts->is_saving && conflicts->saved < goal && !sleep_on(fs, &call, conflicts))
        continue;
    if (conflicts->is_saving || conflicts->saved >= goal)
        return;

    g_autofree char *text = format_all(conflicts);
    goal = conflicts->edits;
    conflicts->is_saving = true;
    fs_unlock(fs);
    state_file_save(fs->config->state_dir, FILE_NAME, text);
    fs_lock(fs);
    conflicts->is_saving = false;
    conflicts->saved = goal;
    wake(fs, conflicts);
}

void conflict_report(struct fs *fs, const char *operation, const char *path, int64_t diverted_at,
                     const struct attr *theirs)
{
    struct conflicts *conflicts = &fs->changes->conflicts;
    g_autofree char *copy = diverted_at ? diverted_path(path, diverted_at) : NULL;

    if (copy && g_hash_table_contains(conflicts->by_subject, copy))
        return;
    if (copy)
        log_warning("%s was changed on the server too; our version is kept as %s", path, copy);
    else
        log_warning("%s was changed on the server, so our %s was left undone", path, operation);
    fs->counters.conflicts++;
    core_announce(fs, FS_EVENT_CONFLICT, path, 0);
    enter(conflicts,
          (struct fs_problem){PROBLEM_CONFLICT, operation, g_strdup(path), g_steal_pointer(&copy),
                              .theirs = theirs ? *theirs : (struct attr){0}});
    conflicts_save(fs);
}

void conflict_forget(struct fs *fs, const struct fs_problem *conflict)
{
    GList *link = g_hash_table_lookup(fs->changes->conflicts.by_subject, subject_of(conflict));

    if (link)
        drop(&fs->changes->conflicts, link);
}

void conflict_renew(struct fs *fs, const struct fs_problem *conflict, const struct attr *theirs)
{
    GList *link = g_hash_table_lookup(fs->changes->conflicts.by_subject, subject_of(conflict));

    if (!link)
        return;
    ((struct fs_problem *)link->data)->theirs = *theirs;
    fs->changes->conflicts.edits++;
    fs->counters.conflicts++;
    core_announce(fs, FS_EVENT_CONFLICT, conflict->path, 0);
}

static char *moved_path(const char *path, const char *from, const char *to)
{
    const char *rest = path ? path_below(path, from) : NULL;

    return rest ? g_strconcat(to, rest, NULL) : g_strdup(path);
}

static void follow_directory(struct fs *fs, const char *from, const char *to)
{
    struct conflicts *conflicts = &fs->changes->conflicts;
    g_autoptr(GList) all = g_list_copy(conflicts->all.head);

    for (GList *each = all; each; each = each->next) {
        const struct fs_problem *conflict = each->data;
        struct fs_problem moved = *conflict;

        if (!profile_path_below(&fs->profile, conflict->path, from))
            continue;
        moved.path = moved_path(conflict->path, from, to);
        moved.copy = moved_path(conflict->copy, from, to);
        drop(conflicts, g_hash_table_lookup(conflicts->by_subject, subject_of(conflict)));
        if (!g_hash_table_contains(conflicts->by_subject, subject_of(&moved))) {
            enter(conflicts, moved);
        } else {
            g_free(moved.path);
            g_free(moved.copy);
        }
    }
}

static void save_as_task(void *argument)
{
    LOCKED(argument);
    conflicts_save(argument);
}

void conflicts_note_move(struct fs *fs, const char *from, const char *to, bool is_directory)
{
    struct conflicts *conflicts = &fs->changes->conflicts;
    GList *link = g_hash_table_lookup(conflicts->by_subject, from);
    uint64_t edits = conflicts->edits;

    if (link)
        drop(conflicts, link);
    if (to && is_directory)
        follow_directory(fs, from, to);
    if (edits != conflicts->edits && !fs->ending)
        tasks_add(fs->tasks, save_as_task, fs);
}

bool conflicts_exist(const struct fs *fs)
{
    return fs->changes->conflicts.all.length;
}
