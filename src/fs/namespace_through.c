/*
 * Mutations without `writeback`: the server first, then the tree. Each runs as a task, so that a
 * signal can release the program without leaving a rename half done.
 */
#include "change.h"
#include "notice.h"
#include "verify.h"

#define CREATE_ATTEMPTS 8

struct errand {
    struct fs *fs;
    struct mutation mutation;
    int error;
    bool done;
    bool abandoned;
};

static int create_file(struct fs *fs, struct fs_call *call, struct mutation *mutation,
                       const char *path)
{
    int error = -ECONNRESET;

    mutation->creation.ino = store_new_number(fs->store);
    for (int attempt = 0; attempt < CREATE_ATTEMPTS && error == -ECONNRESET; attempt++) {
        error = upload_create(fs, call, path, through_flags(fs), &mutation->creation);
        /* It may be the file of our lost request, or another client's: nobody can say who won. */
        if (attempt && error == -EEXIST && mutation->exclusive)
            return -EIO;
    }
    return error;
}

/* The record lets the next mount put the target back if we die with it moved aside. */
static int rename_with_intent(struct fs *fs, struct fs_call *call, struct change_record *record)
{
    const struct change_progress progress = {.state = CHANGE_STARTED};
    uint64_t id = 0;

    record->kind = CHANGE_INTENT;
    fs_unlock(fs);
    int error = journal_begin(fs->journal, record, &progress, &id);
    if (!error)
        error = journal_sync(fs->journal);
    if (error)
        log_seldom("cannot record a rename in the journal: %s", g_strerror(-error));
    fs_lock(fs);

    bool settled;
    error = rename_on_server(fs, call, record, through_flags(fs), &settled);
    if (id && !settled) {
        change_consider(change_add(fs, id, record, &progress, &(struct mutation){0}, NULL));
    } else if (id) {
        record_withdraw(fs, id);
    }
    return error;
}

static int carry_out(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    __attribute__((cleanup(record_clear))) struct change_record record = record_of(fs, mutation);
    unsigned flags = through_flags(fs);

    switch (mutation->kind) {
    case CHANGE_FILE:
        return create_file(fs, call, mutation, record.path);
    case CHANGE_MKDIR:
        return act(fs, call, REMOTE_MKDIR, flags, record.path, NULL);
    case CHANGE_DIRTIME:
        return set_directory_mtime(fs, call, record.path, flags, record.time);
    case CHANGE_UNLINK:
        return act(fs, call, REMOTE_UNLINK, flags, record.path, NULL);
    case CHANGE_RMDIR:
        return aside_remove_directory(fs, call, flags, record.path);
    default:
        if (record.aside)
            return rename_with_intent(fs, call, &record);
        return act(fs, call, REMOTE_RENAME, flags, record.path, record.to);
    }
}

static void record_success(struct fs *fs, struct mutation *mutation, struct node *source)
{
    /* A report from the watch may have taken it out of the tree already. */
    if (!mutation_is_possible(mutation))
        return;
    mutation_apply(fs, mutation);

    struct node *node = mutation->node;
    node_save(fs, node);
    if (mutation->kind == CHANGE_RENAME)
        source->directory->removal_ticket = MAX(source->directory->removal_ticket, node->ticket);
    if (mutation->kind == CHANGE_MKDIR)
        directory_save(fs, node);
    if (mutation->kind == CHANGE_FILE) {
        writing_override(node);
        upload_take_creation(node, &mutation->creation);
        through_count_edit(fs, node);
    }
}

/* Runs with the directories leased, so that no path changes under it. */
static int mutate_leased(struct fs *fs, struct fs_call *call, struct mutation *mutation,
                         struct node *source)
{
    struct node *moving = mutation->kind == CHANGE_DIRTIME ? NULL : mutation->node;
    g_autoptr(Node) place =
        mutation->parent ? node_ref(node_absence(fs, mutation->parent, mutation->name)) : NULL;
    /* The watch reports our own change before the answer comes, and must leave these alone. */
    struct node *const involved[] = {place, mutation->node, mutation->victim};

    nodes_add_pending(involved, G_N_ELEMENTS(involved), 1);
    path_claim(fs, moving);
    path_claim(fs, mutation->victim);
    int error = carry_out(fs, call, mutation);
    nodes_add_pending(involved, G_N_ELEMENTS(involved), -1);
    if (!error)
        record_success(fs, mutation, source);
    /* Its directory has left the tree meanwhile, so only a new lookup can find it. */
    if (!error && !mutation->node)
        error = -ESTALE;
    path_unclaim(fs, moving);
    path_unclaim(fs, mutation->victim);
    return error;
}

static int await_turn(struct fs *fs, struct fs_call *call, const struct mutation *mutation)
{
    int error = 0;

    if (fs->changes->all.length) {
        __attribute__((cleanup(record_clear))) struct change_record record =
            record_of(fs, mutation);

        error = changes_await_path(fs, call, record.path, mutation->kind != CHANGE_DIRTIME);
        if (!error && record.to)
            error = changes_await_path(fs, call, record.to, true);
    }
    return error;
}

static bool is_contended(const struct mutation *mutation)
{
    return (mutation->node && mutation->node->moved_at == NEVER) ||
           (mutation->victim && mutation->victim->moved_at == NEVER);
}

static int mutate_now(struct fs *fs, struct mutation *mutation)
{
    OWN_CALL(call);
    int error = await_turn(fs, &call, mutation);

    while (!error) {
        if (!mutation_is_possible(mutation))
            return -ENOENT;

        struct node *node = mutation->node;
        bool in_place = mutation->kind == CHANGE_DIRTIME;
        g_autoptr(Node) source = node_ref(!node      ? mutation->parent
                                          : in_place ? node
                                                     : node->parent);
        error = path_lease(fs, &call, source, mutation->parent);
        if (error)
            break;
        /* The kernel keeps two mutations of one name apart, but not ours, nor an abandoned one. */
        bool ready = mutation_is_possible(mutation) && !is_contended(mutation) &&
                     (!node || in_place || node->parent == source);
        if (ready)
            error = mutate_leased(fs, &call, mutation, source);
        path_return(fs, source, mutation->parent);
        if (ready)
            break;
        if (is_contended(mutation))
            error = sleep_on(fs, &call, &fs->leases);
    }
    return error;
}

/* The server disagrees with the tree, or the kernel has not been told the outcome. */
static void doubt_names(struct fs *fs, const struct mutation *mutation)
{
    if (node_is_live(mutation->parent)) {
        name_doubt(fs, mutation->parent, mutation->name);
        notice_inode(fs, mutation->parent, NOTICE_DATA);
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
    errand->error = mutate_now(fs, &errand->mutation);
    errand->done = true;
    fs->errands--;
    wake(fs, &fs->written);
    if (errand->error)
        doubt_names(fs, &errand->mutation);
    if (!errand->abandoned) {
        wake(fs, errand);
        return;
    }
    if (!errand->error) {
        doubt_names(fs, &errand->mutation);
        aside_release_closed(fs, &errand->mutation);
    }
    doubt_everything(fs);
    mutation_clear(&errand->mutation);
    g_free(errand);
}

int mutate_through(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    if (!call->pid)
        return mutate_now(fs, mutation);

    struct errand *errand = g_new0(struct errand, 1);
    int error = 0;
    errand->fs = fs;
    errand->mutation = *mutation;
    fs->errands++;
    tasks_add(fs->pushers, run_errand, errand);
    while (!errand->done && !error)
        error = sleep_on(fs, call, errand);
    if (!errand->done) {
        /* The nodes and names are the errand's now. */
        *mutation = (struct mutation){0};
        errand->abandoned = true;
        return error;
    }
    *mutation = errand->mutation;
    error = errand->error;
    g_free(errand);
    return error;
}
