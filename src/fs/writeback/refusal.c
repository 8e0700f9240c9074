/*
 * Gets past a refused change that a program has since undone.
 *
 * The changes that follow it still have to be carried out, and name the path that the server will
 * not accept. So the file or directory gets a stand-in name beside that path, until the change
 * that moves or removes it. Where the server refuses that too, two changes can still cancel out.
 */
#include "private.h"

/* The next change that takes the node away from where `change` puts it, or NULL. */
static struct change *find_undoing(const struct change *change)
{
    for (GList *link = first_change(change->node)->next; link; link = link->next) {
        struct change *later = link->data;

        if (later->record.kind != CHANGE_FILE && !change_is_in_place(later->record.kind))
            return later->node == change->node ? later : NULL;
    }
    return NULL;
}

/* A file that was created and then refused halfway has its name, and needs no other. */
static int check_name_is_unused(struct fs *fs, struct fs_call *call, const struct change *change,
                                int refusal)
{
    if (change->record.kind != CHANGE_FILE)
        return 0;

    g_autofree char *path =
        diverted_path(change->on_server.path, change->progress.victim.diverted_at);
    int error = core_query_path(fs, call, REMOTE_STAT, 0, path, NULL);
    if (is_missing(error))
        return 0;
    return is_unanswered(error) ? error : refusal;
}

/* Whether `later` renames the node straight back, with nothing in between that needs the move. */
static bool is_rename_back(struct fs *fs, const struct change *change, const struct change *later)
{
    if (change->record.kind != CHANGE_RENAME || later->record.kind != CHANGE_RENAME ||
        later->victim || change->progress.subject.diverted_at ||
        !g_str_equal(later->record.to, change->record.path) ||
        !g_str_equal(later->record.path, change->record.to))
        return false;
    for (unsigned i = 0; i < change->dependents->len; i++) {
        const struct change *other = change_get(fs, g_array_index(change->dependents, uint64_t, i));

        if (other && other->id < later->id &&
            !(change_is_in_place(other->record.kind) && other->node->directory))
            return false;
    }
    return true;
}

static int cancel_out(struct fs *fs, struct change *change, struct change *later, int refusal)
{
    if (change->record.kind == CHANGE_MKDIR && later->record.kind == CHANGE_RMDIR)
        return 0;
    if (!is_rename_back(fs, change, later))
        return refusal;

    /* A rename that has started and finds no source counts as done, also after a crash. */
    later->progress.state = CHANGE_STARTED;
    return change_save_progress(later);
}

static bool is_link_removed_again(const struct change *change, const struct change *later)
{
    return change->record.kind == CHANGE_LINK && later->record.kind == CHANGE_UNLINK &&
           first_change(change->node)->next->data == later &&
           g_str_equal(later->record.path, change->record.to);
}

int refusal_bypass(struct fs *fs, struct fs_call *call, struct change *change, int refusal)
{
    int64_t *diverted_at = &change->progress.victim.diverted_at;
    bool gives_name = change_places_node(change) && !change->victim && *diverted_at <= 0 &&
                      !(change->record.flags & CHANGE_DAMAGED);
    struct change *later = gives_name ? find_undoing(change) : NULL;

    if (!later)
        return refusal;
    /* A file has one stand-in name, which cannot serve for several. */
    if (change->node->marks & MARK_LINKED)
        return is_link_removed_again(change, later) ? 0 : refusal;

    int error = check_name_is_unused(fs, call, change, refusal);
    if (error)
        return error;
    if (!*diverted_at) {
        *diverted_at = -clock_date();
        stand_in_set_hidden(fs, *diverted_at, true);
        return -EAGAIN;
    }
    *diverted_at = 0;
    return cancel_out(fs, change, later, refusal);
}
