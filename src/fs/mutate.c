/*
 * Carries out a mutation in the mount's way. Without `writeback` each runs as a task, an "errand",
 * so that a signal can release the program without leaving a rename half done.
 */
#include "private.h"

struct errand {
    struct fs *fs;
    struct fs_call *call; /* NULL once that has given up */
    struct mutation mutation;
    struct node
        *kept[2]; /* directories whose locks must outlast it, now that its caller has gone */
    int error;
    bool done;
};

struct leftover {
    struct fs *fs;
    struct node *node; /* or NULL */
    char *path;
};

static void end_errand(struct fs *fs)
{
    fs->top->errands--;
    wake(fs, &fs->top->errands);
}

int errands_await(struct fs *fs, struct fs_call *call)
{
    return sleep_on(fs, call, &fs->top->errands);
}

/* The journal of an earlier mount may have changes for the same paths. */
static int await_journal(struct fs *fs, const struct mutation *mutation)
{
    __attribute__((cleanup(record_clear))) struct change_record record = record_of(fs, mutation);
    OWN_CALL(call);
    int error = changes_await_path(fs, &call, record.path, mutation->kind != CHANGE_DIRTIME);
    const struct node *const files[] = {mutation->node, mutation->victim};

    for (size_t i = 0; !error && i < G_N_ELEMENTS(files); i++) {
        if (files[i] && files[i]->next_name)
            error = changes_await_file(fs, &call, files[i]);
    }
    return error || !record.to ? error : changes_await_path(fs, &call, record.to, true);
}

/* `errand` is NULL for the daemon's own work. */
static int mutate_now(struct fs *fs, struct mutation *mutation, const struct errand *errand)
{
    struct unfinished_rename unfinished = {0};
    OWN_CALL(call);
    /* A server removes and replaces no file that we still hold open for a lock. */
    int error = locks_await_releases(fs, &call, mutation->node);

    if (!error)
        error = locks_await_releases(fs, &call, mutation->victim);
    changes_fence(fs, mutation);
    if (!error)
        error = await_journal(fs, mutation);
    if (!error && errand && !errand->call)
        error = -EINTR;
    if (!error && errand)
        errand->call->is_committed = true;
    if (!error)
        error = mutate_directly(fs, mutation, &unfinished);
    if (unfinished.id)
        changes_add_unfinished(fs, &unfinished);
    record_clear(&unfinished.record);
    changes_unfence(fs, mutation);
    return error;
}

/* A rename has just hidden a node, and its last close may have come meanwhile. */
static void silly_release_closed(struct fs *fs, const struct mutation *mutation)
{
    struct node *node = mutation->keep_name ? mutation->victim : mutation->node;

    if (mutation->kind == CHANGE_RENAME && node->hidden && !node->opens)
        silly_release(fs, node);
}

/* The server disagrees with the tree, or the kernel has not been told the outcome. */
static void doubt_names(struct fs *fs, const struct mutation *mutation)
{
    if (node_is_live(mutation->parent)) {
        name_doubt(fs, mutation->parent, mutation->name);
        kernel_invalidate(fs, mutation->parent, INVALIDATE_DATA);
    }
    if (node_is_live(mutation->node)) {
        node_doubt(fs, mutation->node);
        if (mutation->node->directory)
            listing_doubt(fs, mutation->node);
    }
}

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    struct fs *fs = errand->fs;

    LOCKED(fs);
    errand->error = mutate_now(fs, &errand->mutation, errand);
    errand->done = true;
    end_errand(fs);
    if (errand->error)
        doubt_names(fs, &errand->mutation);
    if (errand->call) {
        wake(fs, errand);
        return;
    }
    if (!errand->error) {
        doubt_names(fs, &errand->mutation);
        silly_release_closed(fs, &errand->mutation);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(errand->kept); i++) {
        if (errand->kept[i])
            locks_stop_keeping(fs, errand->kept[i]);
    }
    doubt_everything(fs);
    mutation_clear(&errand->mutation);
    g_free(errand);
}

/* Only once it is committed: before that it may be waiting for those very locks to go. */
static void keep_locks(struct errand *errand)
{
    const struct mutation *mutation = &errand->mutation;

    errand->kept[0] = mutation->parent;
    errand->kept[1] = mutation->node ? mutation->node->parent : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(errand->kept); i++) {
        if (errand->kept[i])
            locks_keep(errand->fs, errand->kept[i]);
    }
}

static int mutate_through(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    if (!call->pid)
        return mutate_now(fs, mutation, NULL);

    struct errand *errand = g_new0(struct errand, 1);
    int error = 0;
    errand->fs = fs;
    errand->call = call;
    errand->mutation = *mutation;
    fs->top->errands++;
    tasks_add(fs->pushers, run_errand, errand);
    while (!errand->done && !error)
        error = sleep_on(fs, call, errand);
    if (call->is_committed && !errand->done) {
        call->may_have_acted = true;
        if (mutation->tenure)
            keep_locks(errand);
    }
    call->is_committed = false;
    if (!errand->done) {
        /* The nodes and names are the errand's now. */
        *mutation = (struct mutation){0};
        errand->call = NULL;
        return error;
    }
    *mutation = errand->mutation;
    error = errand->error;
    g_free(errand);
    return error;
}

static int bind_to_locks(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    int error = locks_bind(fs, call, NULL, mutation->parent);

    if (!error && mutation->node && mutation->node->parent && mutation->kind != CHANGE_DIRTIME)
        error = locks_bind(fs, call, NULL, mutation->node->parent);
    mutation->tenure = call->tenure;
    call->tenure = 0;
    return error;
}

int await_edits(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = node ? through_flush(fs, call, node, NULL) : 0;

    return error == -ESHUTDOWN || error == -EINTR ? error : 0;
}

/* The journal needs the version that edits on their way will leave. */
static int mutate_later(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    INVARIANT(!mutation->tenure);

    int error = await_edits(fs, call, mutation->node) ?: await_edits(fs, call, mutation->victim);

    return error ? error : record_mutation(fs, call, mutation);
}

int mutate(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    int error = fs->config->read_only && call->pid ? -EROFS : bind_to_locks(fs, call, mutation);

    if (error)
        return error;
    if (mutation->kind != CHANGE_DIRTIME)
        mutation->time = clock_date();

    bool is_followed = (pins_exist(fs) || conflicts_exist(fs)) && mutation_is_possible(mutation) &&
                       !change_is_in_place(mutation->kind) && mutation->kind != CHANGE_LINK;
    g_autofree char *from = is_followed && mutation->node ? node_path(mutation->node) : NULL;
    g_autofree char *to = is_followed && mutation->parent && !name_is_hidden(fs, mutation->name)
                              ? node_child_path(mutation->parent, mutation->name)
                              : NULL;
    if (fs->config->writeback && !mutation->tenure &&
        !(call->pid && forecast_is_doubtful(fs, call, mutation)))
        error = mutate_later(fs, call, mutation);
    else
        error = mutate_through(fs, call, mutation);
    if (error)
        return error;
    call->may_have_acted = true;
    if (is_followed)
        note_move(fs, from, to, mutation->node->directory);
    silly_release_closed(fs, mutation);
    return 0;
}

static void remove_leftover(void *argument)
{
    g_autofree struct leftover *leftover = argument;
    struct fs *fs = leftover->fs;
    OWN_CALL(call);

    LOCKED(fs);
    g_auto(Mutation) mutation = {.kind = CHANGE_UNLINK, .node = leftover->node};
    if (mutation.node)
        mutate(fs, &call, &mutation);
    else
        core_change_name(fs, &call, REMOTE_UNLINK, 0, leftover->path, NULL);
    g_free(leftover->path);
    end_errand(fs);
}

static void remove_later(struct fs *fs, struct node *node, char *path)
{
    struct leftover *leftover = g_new(struct leftover, 1);

    *leftover = (struct leftover){fs, node_ref(node), path};
    fs->top->errands++;
    tasks_add(fs->pushers, remove_leftover, leftover);
}

void silly_collect(struct fs *fs, struct node *parent, const char *name)
{
    /* A pending change may still need it. */
    if (!fs->config->read_only && !changes_count(fs) && silly_is_left_over(fs, name))
        remove_later(fs, NULL, node_child_path(parent, name));
}

void silly_release(struct fs *fs, struct node *node)
{
    if (!node->gone)
        remove_later(fs, node, NULL);
}
