/*
 * Renaming over a file without ever putting it at risk. A server does that in one step, unless the
 * target is open or is a directory. Then it gets a silly name, and is deleted only once the new
 * file has its name.
 */
#include "names.h"

/* Most programs hold a file open only for a moment, and so do other mounts' idle handles. */
#define HELD_PATIENCE SECOND
#define HELD_ATTEMPTS_MIN 3
#define HELD_PAUSE_MAX (50 * MILLISECOND)

int remove_directory(struct fs *fs, struct fs_call *call, unsigned flags, const char *path)
{
    int error = core_change_name(fs, call, REMOTE_RMDIR, flags, path, NULL);

    if (error != -ENOTEMPTY)
        return error;

    g_autoptr(Request) request = remote_request_new(REMOTE_LIST, path);
    request->flags = flags;
    error = core_send_request(fs, call, &request);
    for (unsigned i = 0; !error && i < request->listing->len; i++) {
        const char *name = g_array_index(request->listing, struct remote_entry, i).name;
        g_autofree char *file = path_join(path, name);

        error = silly_is_left_over(fs, name)
                    ? core_change_name(fs, call, REMOTE_UNLINK, flags, file, NULL)
                    : -ENOTEMPTY;
        if (error == -ENOENT)
            error = 0;
    }
    if (error)
        return is_unanswered(error) ? error : -ENOTEMPTY;
    return core_change_name(fs, call, REMOTE_RMDIR, flags, path, NULL);
}

static int dispose(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags)
{
    if (record->keep)
        return core_change_name(fs, call, REMOTE_RENAME, flags, record->silly, record->keep);

    int error = core_change_name(fs, call, REMOTE_UNLINK, flags, record->silly, NULL);
    return error == -EISDIR ? remove_directory(fs, call, flags, record->silly) : error;
}

static int put_back(struct fs *fs, struct fs_call *call, const struct change_record *record,
                    unsigned flags)
{
    return core_change_name(fs, call, REMOTE_RENAME, flags, record->silly, record->to);
}

static int replace_in_one_step(struct fs *fs, struct fs_call *call,
                               const struct change_record *record, const struct attr *subject,
                               unsigned flags)
{
    return core_send_name_change(fs, call,
                                 (struct name_change){REMOTE_RENAME, flags | REMOTE_REPLACE,
                                                      record->path, record->to,
                                                      .subject = subject});
}

int rename_replace(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   const struct attr *subject, const struct node *victim, unsigned flags)
{
    if (record->keep || victim->directory)
        return -REMOTE_EHELD;
    return replace_in_one_step(fs, call, record, subject, flags);
}

bool rename_await_target(struct fs *fs, struct fs_call *call, const struct change_record *record,
                         const struct node *victim, struct rename_wait *wait)
{
    if (!wait->attempts++)
        wait->deadline = clock_now() + HELD_PATIENCE;
    if (record->keep || victim->directory || victim->attr.flags & ATTR_READONLY ||
        (wait->attempts >= HELD_ATTEMPTS_MIN && clock_now() >= wait->deadline))
        return false;

    usec_t longest = MIN(wait->attempts * MILLISECOND, HELD_PAUSE_MAX);
    return !sleep_until(fs, call, call, clock_now() + g_random_int_range(0, (int)longest));
}

int rename_take_name(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     const struct attr *subject, bool wins, unsigned flags)
{
    int error = core_send_name_change(
        fs, call,
        (struct name_change){REMOTE_RENAME, flags, record->path, record->to, .subject = subject});

    /* Not at first: some servers refuse every such rename, and the name may be a deleted file's. */
    if (error == -EEXIST && wins)
        error = replace_in_one_step(fs, call, record, subject, flags);
    return error == -REMOTE_EHELD ? -EEXIST : error;
}

int rename_on_server(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     const struct attr *winner, unsigned flags, bool *finished)
{
    int error = record->silly
                    ? core_change_name(fs, call, REMOTE_RENAME, flags, record->to, record->silly)
                    : -ENOENT;

    *finished = !record->silly || !is_unanswered(error);
    if (error == -ENOENT)
        return rename_take_name(fs, call, record, winner, winner, flags);
    if (error)
        return error;

    error = rename_take_name(fs, call, record, winner, winner, flags);
    if (!error) {
        error = dispose(fs, call, record, flags);
        *finished = !error;
        /* Someone has put a file into the directory that we took for empty. */
        if (error != -ENOTEMPTY ||
            core_change_name(fs, call, REMOTE_RENAME, flags, record->to, record->path))
            return 0;
    }
    *finished = !is_unanswered(error) && !put_back(fs, call, record, flags);
    return error;
}

int rename_recover(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags)
{
    int error = record->silly ? core_query_path(fs, call, REMOTE_STAT, flags, record->silly, NULL)
                              : -ENOENT;

    if (error)
        return error == -ENOENT ? 0 : error;
    error = core_query_path(fs, call, REMOTE_STAT, flags, record->to, NULL);
    if (error)
        return error == -ENOENT ? put_back(fs, call, record, flags) : error;
    error = core_query_path(fs, call, REMOTE_STAT, flags, record->path, NULL);
    if (error == -ENOENT) {
        error = dispose(fs, call, record, flags);
        if (error != -ENOTEMPTY)
            return error;
    } else if (error) {
        return error;
    }
    return -EEXIST;
}
