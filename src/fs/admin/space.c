/* The share's size, which the state folder keeps for outages along with what the folder is for. */
#include <unistd.h>

#include "cifscache/state_file.h"
#include "private.h"

#define SPACE_BLOCK_BYTES 4096
#define SPACE_LIFETIME SECOND
/* The note is written again when the free space has moved by one part in this many. */
#define NOTED_PRECISION 100

struct space {
    struct share_note note;
    usec_t asked_at;
    uint64_t total_bytes;
    uint64_t free_bytes;
    bool is_saving;
};

int space_start(struct fs *fs, char **cause)
{
    struct space *space = fs->space = g_new0(struct space, 1);
    int error = share_note_load(fs->config->state_dir, &space->note, cause);

    space->total_bytes = space->note.total_bytes;
    space->free_bytes = space->note.free_bytes;
    return error;
}

void space_free(struct fs *fs)
{
    if (fs->space)
        share_note_clear(&fs->space->note);
    g_free(fs->space);
}

/* A snapshot counts as a folder of its own, so that no other mount adopts its cache. */
static char *noted_source(const struct config *config)
{
    g_autofree char *snapshot = config->snapshot ? snapshot_name(config->snapshot) : NULL;

    return g_strjoin("/", config->source, snapshot, NULL);
}

void space_save_note(struct fs *fs)
{
    struct space *space = fs->space;
    struct share_note *note = &space->note;
    uint64_t moved =
        MAX(note->free_bytes, space->free_bytes) - MIN(note->free_bytes, space->free_bytes);

    if (space->is_saving ||
        (!g_strcmp0(note->cache_dir, fs->config->cache_dir) &&
         note->total_bytes == space->total_bytes && moved <= note->total_bytes / NOTED_PRECISION))
        return;
    g_free(note->cache_dir);
    *note =
        (struct share_note){note->source ? note->source : noted_source(fs->config),
                            g_strdup(fs->config->cache_dir), space->total_bytes, space->free_bytes};
    space->is_saving = true;
    fs_unlock(fs);
    /* A mount without `writeback` does without a state folder that it may not write. */
    if (access(fs->config->state_dir, W_OK) == 0)
        share_note_save(fs->config->state_dir, note);
    fs_lock(fs);
    space->is_saving = false;
}

int space_verify(struct fs *fs, struct fs_call *call)
{
    struct space *space = fs->space;

    if (space->asked_at && clock_now() - space->asked_at <= SPACE_LIFETIME)
        return 0;

    g_autoptr(Request) request = remote_request_new(REMOTE_STATFS, "");
    int error = core_send_request(fs, call, &request);
    if (error)
        return error;
    space->asked_at = clock_now();
    space->total_bytes = request->total_bytes;
    space->free_bytes = request->free_bytes;
    space_save_note(fs);
    return 0;
}

int space_check(struct fs *fs, struct fs_call *call, uint64_t bytes)
{
    int error = space_verify(fs, call);

    if (error)
        return error == -EINTR || error == -ESHUTDOWN ? error : 0;
    return bytes > fs->space->free_bytes ? -ENOSPC : 0;
}

int fs_statfs(struct fs *fs, struct fs_call *call, struct statvfs *usage)
{
    LOCKED(fs);
    int error = space_verify(fs, call);

    /* Offline, the last figures or none are better than a df that fails. */
    if (error && !may_serve_offline(fs, error))
        return public_error(error);
    *usage = (struct statvfs){
        .f_bsize = SPACE_BLOCK_BYTES,
        .f_frsize = SPACE_BLOCK_BYTES,
        .f_blocks = fs->space->total_bytes / SPACE_BLOCK_BYTES,
        .f_bfree = fs->space->free_bytes / SPACE_BLOCK_BYTES,
        .f_bavail = fs->space->free_bytes / SPACE_BLOCK_BYTES,
        .f_namemax = NAME_MAX,
    };
    return 0;
}
