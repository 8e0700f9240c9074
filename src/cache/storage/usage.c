/* Caches that this process has not opened. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/file.h>
#include <unistd.h>

#include "cifscache/cache_usage.h"
#include "folder.h"

uint64_t cache_usage(const char *cache_dir, bool *is_in_use)
{
    int fd = open(cache_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t bytes = 0;

    *is_in_use = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
    if (fd < 0)
        return 0;
    close(fd);

    FTS *walk = fts_open((char *[]){(char *)cache_dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            bytes += (uint64_t)entry->fts_statp->st_blocks * S_BLKSIZE;
    }
    if (walk)
        fts_close(walk);
    return bytes;
}

int cache_remove(const char *cache_dir, const char *state_dir, bool (*may_go)(void *context),
                 void *context)
{
    struct folder folder;

    folder_init(&folder, cache_dir);

    int error = folder_lock(&folder, false);
    if (!error && !may_go(context))
        error = -ECANCELED;
    if (!error)
        error = remove_tree(state_dir) ?: remove_tree(cache_dir);
    folder_clear(&folder);
    return error;
}
