/* Mutations without `writeback`: the server first, then the tree. */
#include "names.h"

#define CREATE_ATTEMPTS 8

static int create_file(struct fs *fs, struct fs_call *call, struct mutation *mutation,
                       const char *path)
{
    int error = -ECONNRESET;

    mutation->creation.ino = cache_new_number(fs->cache);
    for (int attempt = 0; attempt < CREATE_ATTEMPTS && error == -ECONNRESET; attempt++) {
        error = upload_create(fs, call, path, core_program_flags(fs), &mutation->creation);
        /* It may be the file of our lost request, or another client's: nobody can say who won. */
        if (attempt && error == -EEXIST && mutation->exclusive)
            return -EIO;
    }
    return error;
}

/* The record lets the next mount put the target back if we die with it moved aside. */
static int rename_with_intent(struct fs *fs, struct fs_call *call, struct change_record *record,
                              const struct attr *subject, struct unfinished_rename *unfinished)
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

    bool finished;
    error = rename_on_server(fs, call, record, attr_is_directory(subject) ? NULL : subject,
                             core_program_flags(fs), &finished);
    if (id && !finished) {
        *unfinished = (struct unfinished_rename){id, *record};
        *record = (struct change_record){0};
    } else if (id) {
        record_withdraw(fs, id);
    }
    return error;
}

/*
 * Samba renames over a deleted file that is still open, and at its last close deletes whatever has
 * the name. On a long link it takes a suspicion to spend a round trip on that.
 */
static int avoid_deleted_victim(struct fs *fs, struct fs_call *call, const struct node *victim,
                                const char *path)
{
    if (remote_link(fs->remote, UPLOAD).is_long && !node_may_be_removed(victim))
        return 0;

    int error = core_await_deletion(fs, call, path, core_program_flags(fs));
    return error == -EEXIST ? 0 : error;
}

static int rename_over(struct fs *fs, struct fs_call *call, const struct node *victim,
                       const struct attr *subject, struct change_record *record,
                       struct unfinished_rename *unfinished)
{
    struct rename_wait wait = {0};
    int error;

    do
        error = avoid_deleted_victim(fs, call, victim, record->to)
                    ?: rename_replace(fs, call, record, subject, victim, core_program_flags(fs));
    while (error == -REMOTE_EHELD && rename_await_target(fs, call, record, victim, &wait));
    return error == -REMOTE_EHELD ? rename_with_intent(fs, call, record, subject, unfinished)
                                  : error;
}

static int rename_node(struct fs *fs, struct fs_call *call, const struct mutation *mutation,
                       const struct attr *subject, struct change_record *record,
                       struct unfinished_rename *unfinished)
{
    /* Another client may have made the target since we last looked. */
    bool wins = !mutation->exclusive && !attr_is_directory(subject) &&
                !name_equal_folded(record->path, record->to);

    if (mutation->victim)
        return rename_over(fs, call, mutation->victim, subject, record, unfinished);
    return rename_take_name(fs, call, record, subject, wins, core_program_flags(fs));
}

static int carry_out(struct fs *fs, struct fs_call *call, struct mutation *mutation,
                     struct unfinished_rename *unfinished)
{
    __attribute__((cleanup(record_clear))) struct change_record record = record_of(fs, mutation);
    const struct attr subject = mutation->node ? mutation->node->attr : (struct attr){0};
    unsigned flags = core_program_flags(fs);
    /* Otherwise the program has given this very name, and means whatever file has it. */
    bool may_be_elsewhere = mutation->node && (mutation->node->opens || mutation->node->next_name);

    switch (mutation->kind) {
    case CHANGE_FILE:
        return create_file(fs, call, mutation, record.path);
    case CHANGE_MKDIR:
        return core_change_name(fs, call, REMOTE_MKDIR, flags, record.path, NULL);
    case CHANGE_DIRTIME:
    case CHANGE_XATTR:
        return core_change_in_place(fs, call, &record, record.path,
                                    may_be_elsewhere ? subject.id : 0, flags);
    case CHANGE_LINK:
        return core_send_name_change(fs, call,
                                     (struct name_change){REMOTE_LINK, flags, record.path,
                                                          record.to, &subject, may_be_elsewhere});
    case CHANGE_UNLINK:
        return core_send_name_change(
            fs, call,
            (struct name_change){REMOTE_UNLINK, flags, record.path, NULL, .subject = &subject});
    case CHANGE_RMDIR:
        return remove_directory(fs, call, flags, record.path);
    default:
        return rename_node(fs, call, mutation, &subject, &record, unfinished);
    }
}

static void record_success(struct fs *fs, struct mutation *mutation, struct node *source)
{
    /* A report from the watch may have taken it out of the tree already. */
    if (!mutation_is_possible(mutation))
        return;
    mutation_apply(fs, mutation);

    struct node *node = mutation->node;
    if (mutation->kind == CHANGE_FILE)
        through_take_creation(fs, node, &mutation->creation);
    if (mutation->kind == CHANGE_RENAME)
        node_save_move(fs, node, source);
    else
        node_save(fs, node);
    if (mutation->kind == CHANGE_LINK)
        node_save(fs, node->next_name);
    if (mutation->kind == CHANGE_MKDIR)
        directory_save(fs, node);
}

/* Runs with the directories' paths locked, so that no path changes under it. */
static int mutate_locked(struct fs *fs, struct fs_call *call, struct mutation *mutation,
                         struct node *source, struct unfinished_rename *unfinished)
{
    struct node *moving = change_is_in_place(mutation->kind) ? NULL : mutation->node;
    g_autoptr(Node) place =
        mutation->parent ? node_ref(node_absence(fs, mutation->parent, mutation->name)) : NULL;
    /* The watch reports our own change before the answer comes, and must leave these alone. */
    struct node *const involved[] = {place, mutation->node, mutation->victim};

    nodes_hold(involved, G_N_ELEMENTS(involved));
    path_lock_exclusive(fs, moving, mutation->victim);
    /* A directory may have left the tree during that wait, and then has no path. */
    int error =
        mutation_is_possible(mutation) ? carry_out(fs, call, mutation, unfinished) : -ENOENT;
    nodes_release(involved, G_N_ELEMENTS(involved));
    if (!error)
        record_success(fs, mutation, source);
    /* Its directory has left the tree meanwhile, so only a new lookup can find it. */
    if (!error && !mutation->node)
        error = -ESTALE;
    path_unlock_exclusive(fs, moving, mutation->victim);
    return error;
}

static bool is_contended(const struct mutation *mutation)
{
    return (mutation->node && mutation->node->moved_at == NEVER) ||
           (mutation->victim && mutation->victim->moved_at == NEVER);
}

int mutate_directly(struct fs *fs, struct mutation *mutation, struct unfinished_rename *unfinished)
{
    OWN_CALL(call);
    int error = 0;

    call.tenure = mutation->tenure;
    while (!error && !(error = mutation_check_places(mutation))) {
        struct node *node = mutation->node;
        bool in_place = change_is_in_place(mutation->kind);
        g_autoptr(Node) source = node_ref(!node      ? mutation->parent
                                          : in_place ? node
                                                     : node->parent);
        error = path_lock_shared(fs, &call, source, mutation->parent);
        if (error)
            break;
        /* The kernel keeps two mutations of one name apart, but not ours, nor an abandoned one. */
        bool ready = !mutation_check_places(mutation) && !is_contended(mutation) &&
                     (!node || in_place || node->parent == source);
        if (ready)
            error = mutate_locked(fs, &call, mutation, source, unfinished);
        path_unlock_shared(fs, source, mutation->parent);
        if (ready)
            break;
        if (is_contended(mutation))
            error = path_await_unlock(fs, &call);
    }
    return error;
}
