/* The commands that list conflicts, and end them. */
#include "core/job.h"
#include "private.h"

/* What the server has now, or in an outage what is known. Zeros for nothing. */
static int look(struct fs *fs, struct fs_call *call, const char *path, struct attr *attr)
{
    struct node *node = NULL;
    int error =
        path ? core_query_path(fs, call, REMOTE_STAT, REMOTE_EXCLUSIVE, path, attr) : -ENOENT;

    if (is_unanswered(error))
        node = node_load_path(fs, path);
    if (error)
        *attr = node ? node_view(node) : (struct attr){0};
    return is_missing(error) ? 0 : error;
}

static bool is_named(const struct fs *fs, const struct fs_problem *conflict, char *const *paths)
{
    for (; *paths; paths++) {
        const char *rest =
            conflict->copy ? profile_path_below(&fs->profile, conflict->copy, *paths) : NULL;

        if (profile_path_below(&fs->profile, conflict->path, *paths) || (rest && !*rest))
            return true;
    }
    return false;
}

static GArray *named_conflicts(struct fs *fs, char *const *paths)
{
    GArray *conflicts = changes_problems(fs, UINT_MAX, 0);
    unsigned kept = 0;

    for (unsigned i = 0; i < conflicts->len; i++) {
        struct fs_problem *all = (struct fs_problem *)conflicts->data;
        struct fs_problem conflict = all[i];

        if (!is_named(fs, &conflict, paths))
            continue;
        all[i] = all[kept];
        all[kept++] = conflict;
    }
    return g_array_set_size(conflicts, kept);
}

int fs_list_conflicts(struct fs *fs, struct fs_job *job, char *const *paths, GArray **conflicts)
{
    OWN_CALL(call);
    usec_t reported_at = 0;
    int error = 0;

    LOCKED(fs);
    conflicts_review(fs, &call);
    *conflicts = named_conflicts(fs, paths);
    for (unsigned i = 0; i < (*conflicts)->len && !error; i++) {
        struct fs_problem *conflict = &g_array_index(*conflicts, struct fs_problem, i);
        struct attr theirs;

        look(fs, &call, conflict->copy, &conflict->ours);
        if (!look(fs, &call, conflict->path, &theirs))
            conflict->theirs = theirs;
        error = job_report_if_due(fs, job, &reported_at);
    }
    return error;
}

/* Holds the node at `path`, or NULL if the server has none. */
static int find(struct fs *fs, struct fs_call *call, const char *path, struct node **node)
{
    struct node *found = NULL;
    g_autofree char *parent = path_parent(path);
    int error = path_verify(fs, call, parent, &found);

    if (!error && found->directory) {
        name_doubt(fs, found, path_name(path));
        listing_void(fs, found);
        call->began = clock_now();
        error = path_verify(fs, call, path, &found);
    }
    if (!error && found->file && !node_is_ours(found)) {
        struct node *name = found;

        found = name->file;
        node_trade_places(fs, found, name);
    }
    *node = error ? NULL : node_ref(found);
    if (*node && found->file)
        return -EBUSY;
    return is_missing(error) ? 0 : error;
}

/* No program has asked for it, so the kernel has to be told. */
static int carry_out(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    g_autoptr(Node) parent = node_ref(mutation->node->parent);
    g_autofree char *name = g_strdup(mutation->node->name);
    int error = parent ? mutate(fs, call, mutation) : -ENOENT;

    if (!node_is_live(parent))
        return error;
    kernel_invalidate_name(fs, node_absence(fs, parent, name), true);
    if (mutation->name)
        kernel_invalidate_name(fs, node_absence(fs, parent, mutation->name), true);
    kernel_invalidate(fs, parent, INVALIDATE_DATA);
    return error;
}

static int remove_file(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_auto(Mutation) mutation = {CHANGE_UNLINK, .node = node_ref(node)};

    if (!node)
        return 0;
    if (node->directory || node->opens)
        return node->directory ? -EISDIR : -EBUSY;
    return fs->config->nodelete ? -EACCES : carry_out(fs, call, &mutation);
}

/* One step on the server, so that no failure leaves a part of either version. */
static int move_back(struct fs *fs, struct fs_call *call, struct node *copy, const char *name,
                     struct node *theirs)
{
    g_auto(Mutation) mutation = {
        .kind = CHANGE_RENAME,
        .flags = theirs ? CHANGE_REPLACES : 0,
        .parent = node_ref(copy->parent),
        .name = g_strdup(name),
        .node = node_ref(copy),
        .victim = node_ref(theirs),
        .exclusive = !theirs,
    };

    return carry_out(fs, call, &mutation);
}

static int put_ours_back(struct fs *fs, struct fs_call *call, const struct fs_problem *conflict,
                         struct node *copy)
{
    g_autoptr(Node) theirs = NULL;
    struct attr found;

    if (conflict->theirs.mtime == MTIME_OF_NO_SIDE ||
        (!copy && !g_str_equal(conflict->operation, "delete")))
        return -EOPNOTSUPP;

    int error = find(fs, call, conflict->path, &theirs) ?: look(fs, call, conflict->path, &found);
    if (error)
        return error;
    if (found.mtime &&
        (found.mtime != conflict->theirs.mtime || found.size != conflict->theirs.size)) {
        conflict_renew(fs, conflict, &found);
        return -ESTALE;
    }
    if (theirs && (theirs->directory || theirs->opens || node_is_ours(theirs)))
        return theirs->directory ? -EISDIR : -EBUSY;
    /* With `writeback`, the upload checks that version once more. */
    if (theirs && found.mtime)
        version_adopt(fs, theirs, &found);
    return copy ? move_back(fs, call, copy, path_name(conflict->path), theirs)
                : remove_file(fs, call, theirs);
}

static int resolve(struct fs *fs, struct fs_call *call, const struct fs_problem *conflict,
                   enum fs_side side)
{
    g_autoptr(Node) copy = NULL;
    int error = 0;

    if (side != SIDE_BOTH && fs->state != REMOTE_ONLINE)
        return -EHOSTDOWN;
    if (side != SIDE_BOTH)
        error = changes_await_path(fs, call, conflict->path, true);
    if (!error && side != SIDE_BOTH && conflict->copy)
        error = changes_await_path(fs, call, conflict->copy, true)
                    ?: find(fs, call, conflict->copy, &copy);
    if (!error && side == SIDE_OURS && (copy || !conflict->copy))
        error = put_ours_back(fs, call, conflict, copy);
    else if (!error && side == SIDE_THEIRS)
        error = remove_file(fs, call, copy);
    if (!error)
        conflict_forget(fs, conflict);
    if (error || side == SIDE_BOTH)
        return error;
    error = conflict->copy ? changes_await_path(fs, call, conflict->copy, true) : 0;
    return error ? error : changes_await_path(fs, call, conflict->path, true);
}

int fs_resolve(struct fs *fs, struct fs_job *job, char *const *paths, enum fs_side side)
{
    OWN_CALL(call);
    int error = 0;

    LOCKED(fs);
    if (fs->config->read_only && side != SIDE_BOTH)
        return -EROFS;

    g_autoptr(GArray) conflicts = named_conflicts(fs, paths);
    for (unsigned i = 0; i < conflicts->len && !error; i++) {
        const struct fs_problem *conflict = &g_array_index(conflicts, struct fs_problem, i);
        int failure = resolve(fs, &call, conflict, side);

        job->progress.files += !failure;
        if (failure)
            job_fail(fs, job, conflict->path, admin_error(failure));
        error = job_report(fs, job);
    }
    conflicts_save(fs);
    kernel_await_invalidations(fs);
    return error || conflicts->len ? error : -ENODATA;
}
