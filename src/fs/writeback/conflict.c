/* Conflicts: how they are told from our own changes, and reported. */
#include "private.h"

#define CONFLICTS_LISTED 100
#define REFUSALS_LISTED 100

bool conflict_reserve(struct fs *fs, const char *path, int64_t diverted_at)
{
    g_autofree char *copy = diverted_path(path, diverted_at);

    return g_hash_table_add(fs->changes->copy_names, name_fold(copy));
}

int conflict_choose(struct fs *fs, struct fs_call *call, const char *path, int64_t *diverted_at)
{
    for (int64_t time = clock_date();; time += TICKS_PER_SECOND) {
        /* Long names are shortened, so two files can ask for the same. */
        if (!conflict_reserve(fs, path, time))
            continue;

        g_autofree char *copy = diverted_path(path, time);
        int error = core_query_path(fs, call, REMOTE_STAT, 0, copy, NULL);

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

/*
 * The mtime can move with no change of the bytes: a server sets it when it closes a written handle,
 * and that of a broken connection may close long after our upload has ended.
 */
int conflict_check(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                   const struct attr *base, const struct attr *found, bool *unchanged)
{
    struct upload_job job = {.fs = fs, .call = call, .node = node, .path = path};
    struct attr judged = *found;

    if (attr_is_directory(base)) {
        *unchanged = attr_is_directory(found);
        return 0;
    }
    if (ids_explain_mismatch(fs, call, node, path, found))
        judged.id = 0;
    *unchanged = version_matches(fs, node, base, &judged);
    if (*unchanged || !attr_same_file(base, &judged) || !attr_same_version(base, &node->attr))
        return 0;
    return upload_matches_cache(&job, &judged, unchanged);
}

const char *change_verb(const struct change *change)
{
    static const char *const verbs[] = {
        [CHANGE_FILE] = "write",    [CHANGE_MKDIR] = "mkdir", [CHANGE_DIRTIME] = "touch",
        [CHANGE_UNLINK] = "delete", [CHANGE_RMDIR] = "rmdir", [CHANGE_RENAME] = "rename",
        [CHANGE_INTENT] = "rename", [CHANGE_LINK] = "link",   [CHANGE_XATTR] = "setxattr",
    };

    return verbs[change->record.kind];
}

GArray *changes_problems(struct fs *fs, unsigned conflicts_max, unsigned refusals_max)
{
    GArray *problems = g_array_new(FALSE, FALSE, sizeof(struct fs_problem));
    unsigned left = MIN(fs->changes->refused, refusals_max);
    GQueue *conflicts = &fs->changes->conflicts.all;
    unsigned skipped = conflicts->length - MIN(conflicts->length, conflicts_max);

    g_array_set_clear_func(problems, clear_problem);
    for (GList *link = g_queue_peek_nth_link(conflicts, skipped); link; link = link->next) {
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
        struct fs_problem problem = {PROBLEM_REFUSED, change_verb(change), path,
                                     .error = change->refusal};
        g_array_append_val(problems, problem);
        left--;
    }
    return problems;
}

void changes_describe(struct fs *fs, struct fs_status *status)
{
    status->pending_changes = fs->changes->all.length;
    status->pending_bytes = fs->changes->bytes;
    status->refused_changes = fs->changes->refused;
    status->problems = changes_problems(fs, CONFLICTS_LISTED, REFUSALS_LISTED);
    status->open_conflicts = fs->changes->conflicts.all.length;
}

GPtrArray *changes_list_nodes(struct fs *fs)
{
    GPtrArray *nodes = g_ptr_array_new();

    for (GList *link = fs->changes->all.head; link; link = link->next) {
        const struct change *change = link->data;
        struct node *node = change->node;

        if (node_is_live(node) && !node->hidden && change_latest(node) == change &&
            (!node->directory || !change_is_in_place(change->record.kind) || node->misplaced))
            g_ptr_array_add(nodes, node);
    }
    return nodes;
}

bool changes_are_damaged(const struct node *node)
{
    for (GList *link = first_change(node); link; link = link->next) {
        if (((struct change *)link->data)->record.flags & CHANGE_DAMAGED)
            return true;
    }
    return false;
}
