/* Opening and closing the cache, and the calls that only queue a job. */
#include <errno.h>
#include <string.h>

#include "cifscache/disk.h"
#include "writer.h"

static void free_cache(struct cache *cache)
{
    index_vfs_unregister(&cache->vfs);
    queue_clear(&cache->queue);
    files_clear(&cache->files);
    folder_clear(&cache->folder);
    pthread_mutex_destroy(&cache->reader_lock);
    g_free(cache);
}

static char *explain(int error, const char *path)
{
    switch (error) {
    case -EBUSY:
        return g_strdup_printf("cache in use: another mount has %s", path);
    case -EPERM:
        return g_strdup_printf(
            "the cache folder %s is not private: another user owns it, or it is a symbolic link",
            path);
    case -EPROTO:
        return g_strdup_printf("the cache in %s has a newer format: upgrade cifscache, remove that "
                               "folder or choose another cache_dir",
                               path);
    default:
        return g_strdup_printf("cannot start the cache in %s: %s", path, g_strerror(-error));
    }
}

int cache_open(const struct config *config, struct cache **cache, char **cause)
{
    struct cache *opened = g_new0(struct cache, 1);

    opened->limit = MIN(config->cache_size, INT64_MAX / 16);
    opened->min_free_bytes = config->min_free_bytes;
    opened->min_free_percent = config->min_free_percent;
    opened->keeps_data = config->cache != CACHE_NONE;
    opened->passthrough = config->passthrough;
    opened->next_number = ROOT_INO + 1;
    pthread_mutex_init(&opened->reader_lock, NULL);
    folder_init(&opened->folder, config->cache_dir);
    files_init(&opened->files, opened->folder.data_path);
    queue_init(&opened->queue);
    index_vfs_register(&opened->vfs);

    int error = writer_start(opened);
    if (error < 0) {
        *cause = explain(error, config->cache_dir);
        free_cache(opened);
        return error;
    }
    *cache = opened;
    return 0;
}

void cache_announce_exit(struct cache *cache)
{
    folder_announce_exit(&cache->folder);
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    cache_announce_exit(cache);
    writer_stop(cache);
    free_cache(cache);
}

uint64_t cache_new_number(struct cache *cache)
{
    return cache->next_number++;
}

void cache_skip_numbers(struct cache *cache, uint64_t highest)
{
    cache->next_number = MAX(cache->next_number, highest + 1);
}

uint64_t cache_generation(struct cache *cache)
{
    return cache->generation;
}

bool cache_is_done(struct cache *cache, ticket_t ticket)
{
    return ticket <= cache->queue.done;
}

int cache_wait(struct cache *cache, ticket_t ticket)
{
    MAY_BLOCK();
    return queue_wait(&cache->queue, ticket);
}

bool cache_is_behind(struct cache *cache)
{
    return queue_is_behind(&cache->queue);
}

static ticket_t add(struct cache *cache, enum job_kind kind, uint64_t number)
{
    return queue_add(&cache->queue, &(struct job){.kind = kind, .number = number});
}

static ticket_t add_range(struct cache *cache, enum job_kind kind, uint64_t content,
                          uint64_t offset, uint64_t length)
{
    struct job job = {.kind = kind, .number = content, .offset = offset, .length = length};

    return queue_add(&cache->queue, &job);
}

static GBytes *copy_bytes(GBytes *bytes)
{
    return bytes ? g_bytes_new(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) : NULL;
}

ticket_t cache_save_entry(struct cache *cache, const struct cache_entry *entry)
{
    size_t name_bytes = strlen(entry->name) + 1;
    size_t link_bytes = entry->link ? strlen(entry->link) + 1 : 0;
    struct job job = {.kind = JOB_SAVE_ENTRY, .weight = sizeof(*entry) + name_bytes + link_bytes};

    job.entry = g_malloc(job.weight);
    *job.entry = *entry;
    job.entry->name = memcpy(job.entry + 1, entry->name, name_bytes);
    if (entry->link)
        job.entry->link = memcpy(job.entry->name + name_bytes, entry->link, link_bytes);
    job.entry->holes = copy_bytes(entry->holes);
    job.entry->xattrs = copy_bytes(entry->xattrs);
    job.weight += (entry->holes ? g_bytes_get_size(entry->holes) : 0) +
                  (entry->xattrs ? g_bytes_get_size(entry->xattrs) : 0);
    return queue_add(&cache->queue, &job);
}

ticket_t cache_remove_entry(struct cache *cache, uint64_t ino)
{
    return add(cache, JOB_REMOVE_ENTRY, ino);
}

void cache_begin_listing(struct cache *cache, uint64_t directory)
{
    add(cache, JOB_BEGIN_LISTING, directory);
}

ticket_t cache_end_listing(struct cache *cache, uint64_t directory)
{
    return add(cache, JOB_END_LISTING, directory);
}

static bool is_storable(uint64_t size, uint64_t offset, uint64_t length)
{
    if (size <= SMALL_FILE_MAX)
        return size && !offset && length == size;
    return size <= INT64_MAX / 4 && offset % BLOCK_BYTES == 0 && offset + length <= size &&
           (length % BLOCK_BYTES == 0 || offset + length == size);
}

ticket_t cache_put(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                   struct buffer *data)
{
    struct job job = {.kind = JOB_PUT, .number = content, .size = size, .offset = offset};

    job.length = data->length;
    if (cache->keeps_data && is_storable(size, offset, data->length))
        job.data = data;
    return queue_add(&cache->queue, &job);
}

ticket_t cache_drop_range(struct cache *cache, uint64_t content, uint64_t offset, uint64_t length)
{
    return add_range(cache, JOB_DROP_RANGE, content, offset, length);
}

ticket_t cache_drop(struct cache *cache, uint64_t content)
{
    return add(cache, JOB_DROP, content);
}

void cache_drop_unless_linked(struct cache *cache, uint64_t content, uint64_t file)
{
    queue_add(&cache->queue, &(struct job){.kind = JOB_DROP, .number = content, .file = file});
}

/* Widened to whole chunks, so that the queue can merge the touches of one sequential read. */
void cache_touch(struct cache *cache, uint64_t content, uint64_t offset, uint64_t length)
{
    uint64_t chunk_bytes = cache->chunk_blocks * BLOCK_BYTES;

    if (!chunk_bytes || !length)
        return;
    uint64_t start = offset - offset % chunk_bytes;
    add_range(cache, JOB_TOUCH, content, start,
              round_up(range_end(offset, length), chunk_bytes) - start);
}

ticket_t cache_sync(struct cache *cache)
{
    return add(cache, JOB_SYNC, 0);
}

ticket_t cache_pin(struct cache *cache, uint64_t content, bool pinned)
{
    return add(cache, pinned ? JOB_PIN : JOB_UNPIN, content);
}

void cache_status(struct cache *cache, struct cache_status *status)
{
    uint64_t index_bytes = cache->vfs.index_bytes + cache->vfs.log_bytes;

    *status = (struct cache_status){
        .failing = !queue_is_working(&cache->queue) || cache->writes_fail,
        .io_engine = disk_engine(),
        .limit = cache->limit,
        .pinnable = cache->pinnable,
        .used = cache->data_bytes + index_bytes,
        .live = cache->live_bytes,
        .index_bytes = index_bytes,
        .evicted_bytes = cache->evicted_bytes,
        .damaged_blocks = cache->damaged_blocks,
        .disk_errors = cache->disk_errors,
    };
}
