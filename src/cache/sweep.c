#include "sweep.h"

#include <fcntl.h>

#include "chunk.h"
#include "evict.h"
#include "pack.h"

#define FILES_A_STEP 256

static int64_t counted_bytes(struct batch *batch, int64_t file)
{
    return index_value(batch->index,
                       SQL("SELECT sum((bytes + ?2 - 1) / ?2 * ?2 + ?2) FROM units WHERE file = ?1",
                           file, batch->meta.grain));
}

static void sweep_file(struct batch *batch, DIR *directory, const char *name)
{
    int64_t file = files_parse_name(name);
    int64_t counted = file ? counted_bytes(batch, file) : 0;
    struct stat status;

    if (!batch_ok(batch) || fstatat(dirfd(directory), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (!counted || !S_ISREG(status.st_mode)) {
        g_autofree char *path = g_build_filename(batch->cache->folder.data_path, name, NULL);

        index_fail(batch->index, remove_tree(path));
    } else if (status.st_blocks * 512 <= counted) {
        /* The holds of the daemon that died were never released. */
        if (file > 0)
            evict_reconsider(batch, file);
    } else if (file < 0) {
        pack_remove(batch, file);
    } else {
        chunks_drop(batch, file);
    }
}

bool sweep_step(struct batch *batch, DIR *directory)
{
    INVARIANT(batch->writes->len == 0);
    for (int i = 0; i < FILES_A_STEP && batch_ok(batch); i++) {
        const struct dirent *entry = readdir(directory);

        if (!entry)
            return false;
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            sweep_file(batch, directory, entry->d_name);
        batch_pace(batch);
    }
    return true;
}
