/* Keeps the journal in step with a change. */
#include "private.h"

int recording_begin(struct fs *fs, struct fs_call *call)
{
    while (fs->changes->recording) {
        int error = sleep_on(fs, call, &fs->changes->recording);

        if (error)
            return error;
    }
    fs->changes->recording = true;
    return 0;
}

void recording_end(struct fs *fs)
{
    fs->changes->recording = false;
    wake(fs, &fs->changes->recording);
}

int change_save_progress(struct change *change)
{
    struct fs *fs = change->fs;
    struct change_progress progress = change->progress;

    fs_unlock(fs);
    int error = journal_update(fs->journal, change->id, &progress);
    fs_lock(fs);
    return error ? error : core_sync_journal(fs);
}

int change_checkpoint(struct change *change)
{
    change->progress.state = CHANGE_STARTED;
    return change_save_progress(change);
}
