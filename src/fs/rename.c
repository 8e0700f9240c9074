/*
 * Renaming over a file without ever putting it at risk. libsmbclient would delete the target and
 * then try the rename; we move it aside, and delete it only once the new file has its name.
 */
#include "change.h"

static int dispose(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags)
{
    if (record->keep)
        return act(fs, call, REMOTE_RENAME, flags, record->aside, record->keep);

    int error = act(fs, call, REMOTE_UNLINK, flags, record->aside, NULL);
    return error == -EISDIR ? aside_remove_directory(fs, call, flags, record->aside) : error;
}

static int put_back(struct fs *fs, struct fs_call *call, const struct change_record *record,
                    unsigned flags)
{
    return act(fs, call, REMOTE_RENAME, flags, record->aside, record->to);
}

int rename_on_server(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     unsigned flags, bool *settled)
{
    int error =
        record->aside ? act(fs, call, REMOTE_RENAME, flags, record->to, record->aside) : -ENOENT;

    *settled = !record->aside || !is_unanswered(error);
    if (error == -ENOENT)
        return act(fs, call, REMOTE_RENAME, flags, record->path, record->to);
    if (error)
        return error;

    error = act(fs, call, REMOTE_RENAME, flags, record->path, record->to);
    if (!error) {
        error = dispose(fs, call, record, flags);
        *settled = !error;
        /* Someone has put a file into the directory that we took for empty. */
        if (error != -ENOTEMPTY || act(fs, call, REMOTE_RENAME, flags, record->to, record->path))
            return 0;
    }
    *settled = !is_unanswered(error) && !put_back(fs, call, record, flags);
    return error;
}

/* It cannot go back and must not be deleted, so it gets a name that its owner will notice. */
static int keep_as_conflict(struct fs *fs, struct fs_call *call, const struct change_record *record,
                            unsigned flags)
{
    int64_t diverted_at;
    int error = conflict_choose(fs, call, record->to, &diverted_at);

    if (error)
        return error;

    g_autofree char *copy = conflict_path(record->to, diverted_at);
    error = act(fs, call, REMOTE_RENAME, flags, record->aside, copy);
    if (!error)
        conflict_report(fs, "rename", record->to, diverted_at);
    return error;
}

int rename_recover(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags)
{
    int error =
        record->aside ? ask_about(fs, call, REMOTE_STAT, flags, record->aside, NULL) : -ENOENT;

    if (error)
        return error == -ENOENT ? 0 : error;
    error = ask_about(fs, call, REMOTE_STAT, flags, record->to, NULL);
    if (error)
        return error == -ENOENT ? put_back(fs, call, record, flags) : error;
    error = ask_about(fs, call, REMOTE_STAT, flags, record->path, NULL);
    if (error == -ENOENT) {
        error = dispose(fs, call, record, flags);
        if (error != -ENOTEMPTY)
            return error;
    } else if (error) {
        return error;
    }
    return keep_as_conflict(fs, call, record, flags);
}
