/* Writes mutations and edits to the journal, and then shows them in the tree. */
#include "private.h"

/* A change stops growing here, so that a huge file leaves the journal as it comes. */
#define CHANGE_BYTES_MAX (UINT64_C(128) << 20)
#define CHANGES_PER_JOURNAL 4
/* Bounds the daemon's memory: about a kilobyte each. */
#define PENDING_CHANGES_MAX 1000000

/* If an earlier change to the node is pending, it puts its own outcome here when it is done. */
static struct change_subject subject_of(const struct node *node)
{
    if (!node)
        return (struct change_subject){0};
    return (struct change_subject){node->attr, node->diverted_at};
}

static int begin_change(struct fs *fs, struct mutation *mutation, struct change **begun)
{
    int error = mutation_check_places(mutation);

    if (error)
        return error;
    if (fs->changes->all.length >= PENDING_CHANGES_MAX)
        return -ENOSPC;

    struct node *taken = mutation->parent ? node_find(mutation->parent, mutation->name) : NULL;
    if (taken && taken != mutation->victim && taken != mutation->node)
        return -EEXIST;

    __attribute__((cleanup(record_clear))) struct change_record record = record_of(fs, mutation);
    struct change_progress progress = {CHANGE_WAITING, subject_of(mutation->node),
                                       subject_of(mutation->victim)};
    g_autoptr(Node) place =
        mutation->parent ? node_ref(node_absence(fs, mutation->parent, mutation->name)) : NULL;
    /* While the journal is written, no answer from the server may change these. */
    struct node *const involved[] = {mutation->parent, mutation->node, mutation->victim, place};
    uint64_t id;

    nodes_hold(involved, G_N_ELEMENTS(involved));
    fs_unlock(fs);
    error = journal_begin(fs->journal, &record, &progress, &id);
    fs_lock(fs);

    bool possible = !error && mutation_is_possible(mutation);
    /* The ledger must name the change before it shows its outcome. */
    if (possible)
        tree_note_change(fs, id);

    struct node *absence = possible ? mutation_apply(fs, mutation) : NULL;
    nodes_release(involved, G_N_ELEMENTS(involved));
    if (error)
        return error;
    if (!possible) {
        record_withdraw(fs, id);
        return -ENOENT;
    }
    *begun = change_add(fs, id, &record, &progress, mutation, absence);
    return 0;
}

void changes_fence(struct fs *fs, const struct mutation *mutation)
{
    OWN_CALL(call);

    if (!fs->config->writeback ||
        (mutation->kind != CHANGE_RENAME && mutation->kind != CHANGE_UNLINK))
        return;
    fs->changes->fences = g_list_prepend(fs->changes->fences, (void *)mutation);
    if (!recording_begin(fs, &call))
        recording_end(fs);
}

void changes_unfence(struct fs *fs, const struct mutation *mutation)
{
    fs->changes->fences = g_list_remove(fs->changes->fences, mutation);
    wake(fs, &fs->changes->fences);
}

static bool is_fenced(const struct fs *fs, const struct node *node)
{
    for (GList *link = node ? fs->changes->fences : NULL; link; link = link->next) {
        const struct mutation *direct = link->data;

        FOR_EACH_NAME(name, node) {
            if (node_is_within(name, direct->node) || node_is_within(name, direct->victim))
                return true;
        }
    }
    return false;
}

static int take_turn(struct fs *fs, struct fs_call *call, const struct mutation *mutation)
{
    int error = recording_begin(fs, call);

    while (!error && (is_fenced(fs, mutation->node) || is_fenced(fs, mutation->victim) ||
                      is_fenced(fs, mutation->parent))) {
        recording_end(fs);
        error = sleep_on(fs, call, &fs->changes->fences) ?: recording_begin(fs, call);
    }
    return error;
}

int record_mutation(struct fs *fs, struct fs_call *call, struct mutation *mutation)
{
    for (;;) {
        struct change *change = NULL;
        int error = take_turn(fs, call, mutation);

        if (error)
            return error;
        error = begin_change(fs, mutation, &change);
        if (change)
            change_consider(change);
        recording_end(fs);
        if (error != -ENOSPC || (error = changes_await_room(fs, call)))
            return error;
    }
}

static int append_edit(struct fs *fs, const struct fs_call *call, struct node *node,
                       struct change_edit *edit, const void *bytes, bool append)
{
    struct change *change = change_latest(node);

    if (node->gone)
        return -ESTALE;
    if (!change || !change->batch || change->batch->frozen) {
        struct mutation mutation = {CHANGE_FILE, .node = node, .time = node_view(node).mtime};
        int error = begin_change(fs, &mutation, &change);

        if (error)
            return error == -ENOENT ? -ESTALE : error;
    }
    if (append)
        edit->value = node_view(node).size;
    if (call->appends_at)
        *call->appends_at = edit->value;
    fs_unlock(fs);
    int error = journal_edit(fs->journal, change->id, edit, bytes);
    fs_lock(fs);
    if (!error)
        change_apply_edit(change, edit);
    if (change->batch->bytes >= MIN(change_rewrites(change) ? UINT64_MAX : CHANGE_BYTES_MAX,
                                    fs->config->journal_size / CHANGES_PER_JOURNAL))
        change->batch->frozen = true;
    change_consider(change);
    return error;
}

int record_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                const void *bytes, bool append)
{
    for (;;) {
        int error = take_turn(fs, call, &(struct mutation){CHANGE_FILE, .node = node});

        if (error)
            return error;
        error = append_edit(fs, call, node, edit, bytes, append);
        recording_end(fs);
        if (error != -ENOSPC || (error = changes_await_room(fs, call)))
            return error;
    }
}
