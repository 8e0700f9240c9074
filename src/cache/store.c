/* Opening and closing the cache, and the calls that only queue a job. */
#include <errno.h>
#include <string.h>

#include "cifscache/disk.h"
#include "writer.h"

static void free_store(struct store *store)
{
    index_vfs_unregister(&store->vfs);
    queue_clear(&store->queue);
    files_clear(&store->files);
    folder_clear(&store->folder);
    pthread_mutex_destroy(&store->reader_lock);
    g_free(store);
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

int store_open(const struct config *config, struct store **store, char **cause)
{
    struct store *opened = g_new0(struct store, 1);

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
        free_store(opened);
        return error;
    }
    *store = opened;
    return 0;
}

void store_announce_exit(struct store *store)
{
    folder_announce_exit(&store->folder);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store_announce_exit(store);
    writer_stop(store);
    free_store(store);
}

uint64_t store_new_number(struct store *store)
{
    return store->next_number++;
}

uint64_t store_generation(struct store *store)
{
    return store->generation;
}

bool store_is_done(struct store *store, ticket_t ticket)
{
    return ticket <= store->queue.done;
}

int store_wait(struct store *store, ticket_t ticket)
{
    MAY_BLOCK();
    return queue_wait(&store->queue, ticket);
}

bool store_is_behind(struct store *store)
{
    return queue_is_behind(&store->queue);
}

static ticket_t add(struct store *store, enum job_kind kind, uint64_t number)
{
    return queue_add(&store->queue, &(struct job){.kind = kind, .number = number});
}

static ticket_t add_range(struct store *store, enum job_kind kind, uint64_t content,
                          uint64_t offset, uint64_t length)
{
    struct job job = {.kind = kind, .number = content, .offset = offset, .length = length};

    return queue_add(&store->queue, &job);
}

ticket_t store_save_entry(struct store *store, const struct store_entry *entry)
{
    size_t name_bytes = strlen(entry->name) + 1;
    size_t link_bytes = entry->link ? strlen(entry->link) + 1 : 0;
    struct job job = {.kind = JOB_SAVE_ENTRY, .weight = sizeof(*entry) + name_bytes + link_bytes};

    job.entry = g_malloc(job.weight);
    *job.entry = *entry;
    job.entry->name = memcpy(job.entry + 1, entry->name, name_bytes);
    if (entry->link)
        job.entry->link = memcpy(job.entry->name + name_bytes, entry->link, link_bytes);
    return queue_add(&store->queue, &job);
}

ticket_t store_remove_entry(struct store *store, uint64_t ino)
{
    return add(store, JOB_REMOVE_ENTRY, ino);
}

void store_begin_listing(struct store *store, uint64_t directory)
{
    add(store, JOB_BEGIN_LISTING, directory);
}

ticket_t store_end_listing(struct store *store, uint64_t directory)
{
    return add(store, JOB_END_LISTING, directory);
}

static bool is_storable(uint64_t size, uint64_t offset, uint64_t length)
{
    if (size <= SMALL_FILE_MAX)
        return size && !offset && length == size;
    return size <= INT64_MAX / 4 && offset % BLOCK_BYTES == 0 && offset + length <= size &&
           (length % BLOCK_BYTES == 0 || offset + length == size);
}

ticket_t store_put(struct store *store, uint64_t content, uint64_t size, uint64_t offset,
                   struct buffer *data)
{
    struct job job = {.kind = JOB_PUT, .number = content, .size = size, .offset = offset};

    job.length = data->length;
    if (store->keeps_data && is_storable(size, offset, data->length))
        job.data = data;
    return queue_add(&store->queue, &job);
}

ticket_t store_drop_range(struct store *store, uint64_t content, uint64_t offset, uint64_t length)
{
    return add_range(store, JOB_DROP_RANGE, content, offset, length);
}

ticket_t store_drop(struct store *store, uint64_t content)
{
    return add(store, JOB_DROP, content);
}

/* Widened to whole chunks, so that the queue can merge the touches of one sequential read. */
void store_touch(struct store *store, uint64_t content, uint64_t offset, uint64_t length)
{
    uint64_t chunk_bytes = store->chunk_blocks * BLOCK_BYTES;

    if (!chunk_bytes || !length)
        return;
    uint64_t start = offset - offset % chunk_bytes;
    add_range(store, JOB_TOUCH, content, start,
              round_up(range_end(offset, length), chunk_bytes) - start);
}

ticket_t store_pin(struct store *store, uint64_t content, bool pinned)
{
    return add(store, pinned ? JOB_PIN : JOB_UNPIN, content);
}

void store_status(struct store *store, struct store_status *status)
{
    uint64_t index_bytes = store->vfs.index_bytes + store->vfs.log_bytes;

    *status = (struct store_status){
        .failing = !queue_is_working(&store->queue) || store->writes_fail,
        .io_engine = disk_engine(),
        .limit = store->limit,
        .pinnable = store->pinnable,
        .used = store->data_bytes + index_bytes,
        .live = store->live_bytes,
        .index_bytes = index_bytes,
        .evicted_bytes = store->evicted_bytes,
        .damaged_blocks = store->damaged_blocks,
        .disk_errors = store->disk_errors,
    };
}
