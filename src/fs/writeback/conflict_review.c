/* Notices the conflicts whose copy has left the server. */
#include "private.h"

static bool is_quiescent(struct fs *fs, const struct fs_problem *conflict)
{
    return !order_concerns(fs, conflict->path, false) && !order_concerns(fs, conflict->copy, false);
}

void conflicts_review(struct fs *fs, struct fs_call *call)
{
    g_autoptr(GArray) conflicts = changes_problems(fs, UINT_MAX, 0);
    int error = 0;

    for (unsigned i = 0; i < conflicts->len && !is_unanswered(error); i++) {
        const struct fs_problem *conflict = &g_array_index(conflicts, struct fs_problem, i);

        if (!conflict->copy || fs->state != REMOTE_ONLINE || !is_quiescent(fs, conflict))
            continue;
        error = core_query_path(fs, call, REMOTE_STAT, 0, conflict->copy, NULL);
        if (is_missing(error) && is_quiescent(fs, conflict))
            conflict_forget(fs, conflict);
    }
    conflicts_save(fs);
}

static void review_as_task(void *argument)
{
    struct fs *fs = argument;
    OWN_CALL(call);

    LOCKED(fs);
    call.priority = PRIORITY_BULK;
    fs->changes->conflicts.review_is_due = false;
    conflicts_review(fs, &call);
}

static void start_review(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    tasks_add(fs->tasks, review_as_task, fs);
}

void conflicts_review_soon(struct fs *fs, const char *copy)
{
    struct conflicts *conflicts = &fs->changes->conflicts;

    if (conflicts->review_is_due || !conflicts->all.length ||
        (copy && !g_hash_table_contains(conflicts->by_subject, copy)))
        return;
    conflicts->review_is_due = true;
    node_set_timer(fs, clock_now() + SECOND, start_review, tree_root(fs));
}
