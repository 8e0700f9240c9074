#include "attach.h"

#include <errno.h>

#include "cifscache/log.h"
#include "space.h"
#include "trim.h"

#define OPEN_ATTEMPTS 3

/* A version above this is taken for damage, not for a future release. */
#define FORMAT_VERSION_MAX 0xffff

static bool is_newer(int64_t version)
{
    return version > FORMAT_VERSION && version <= FORMAT_VERSION_MAX;
}

void detach(struct batch *batch)
{
    struct cache *cache = batch->cache;

    reader_replace(cache, NULL);
    index_close(batch->index);
    files_close_idle(&cache->files);
    *batch = (struct batch){.cache = cache, .writes = g_array_set_size(batch->writes, 0)};
    cache->data_bytes = 0;
    cache->live_bytes = 0;
    cache->pinnable = 0;
    cache->vfs.index_bytes = 0;
    cache->vfs.log_bytes = 0;
}

static int start(struct batch *batch, struct meta meta)
{
    struct cache *cache = batch->cache;

    batch_restart(batch);
    batch->meta = meta;
    batch->meta.clean = false;
    cache->chunk_blocks = meta.chunk_blocks;
    /* This is synced, so that a power cut cannot leave the cache marked as clean. */
    batch_checkpoint(batch);
    if (batch_ok(batch))
        index_fail(batch->index, folder_watch(&cache->folder));
    space_measure_disk(batch);
    trim_fully(batch);
    batch_commit(batch);
    if (!batch_ok(batch))
        return batch->index->error;

    struct index *reader = index_open(cache->folder.index_path, &cache->vfs, false);
    int error = reader->error;
    reader_replace(cache, reader);
    return error;
}

static int open_existing(struct batch *batch, bool *unclean)
{
    struct cache *cache = batch->cache;
    struct meta meta;

    batch->index = index_open(cache->folder.index_path, &cache->vfs, true);
    int64_t version = index_value(batch->index, SQL("PRAGMA user_version"));
    if (is_newer(version))
        return -EPROTO;
    if (version == 1)
        index_upgrade(batch->index);
    if ((version != 1 && version != FORMAT_VERSION) || !meta_load(batch->index, &meta))
        return batch_ok(batch) ? -EUCLEAN : batch->index->error;
    if (!space_adopt(cache, &meta))
        return -ERANGE;
    cache->next_number = MAX(cache->next_number, (uint64_t)meta.next_number);
    *unclean |= !meta.clean;
    return start(batch, meta);
}

static int open_empty(struct batch *batch)
{
    struct cache *cache = batch->cache;
    struct meta meta;
    int error = folder_empty(&cache->folder);

    if (error < 0)
        return error;
    files_release_all(&cache->files);
    batch->index = index_open(cache->folder.index_path, &cache->vfs, true);
    index_create_tables(batch->index);
    if (!batch_ok(batch))
        return batch->index->error;
    space_plan(cache, &meta);
    return start(batch, meta);
}

static int reopen(struct batch *batch, bool *unclean)
{
    const char *path = batch->cache->folder.path;
    int error = -EIO;

    for (int i = 0; i < OPEN_ATTEMPTS && error == -EIO; i++) {
        error = open_existing(batch, unclean);
        if (error < 0)
            detach(batch);
    }
    if (error == -ERANGE)
        log_info("the cache in %s does not suit this cache_size, and starts empty", path);
    else if (error < 0 && error != -EPROTO)
        log_warning("cannot use the index in %s (%s): the cache starts empty", path,
                    error == -EUCLEAN ? "it is damaged" : g_strerror(-error));
    return error;
}

int attach(struct batch *batch, bool first, bool *unclean)
{
    struct folder *folder = &batch->cache->folder;
    int error = folder_lock(folder, first);

    *unclean = false;
    if (error < 0)
        return error;
    uint32_t version = index_peek_version(folder->index_path);
    if (is_newer(version))
        return -EPROTO;
    folder_announce_running(folder);
    if (batch->cache->limit < CAPACITY_MIN)
        return -ENOSPC;
    batch->cache->vfs.log_cap = space_log_cap(batch->cache);
    if (first && version) {
        error = reopen(batch, unclean);
        if (!error || error == -EPROTO)
            return error;
    }
    *unclean = false;
    error = open_empty(batch);
    if (error < 0)
        detach(batch);
    return error == -EPERM || error == -EBUSY ? -EACCES : error;
}
