#include "batch.h"

#include <string.h>
#include <sys/stat.h>

#include "cifscache/disk.h"

/* A high estimate of the log space that one changed row needs. */
#define LOG_BYTES_A_STEP (UINT64_C(4) * PAGE_BYTES)

#define PARTS_MAX 256

bool meta_load(struct index *index, struct meta *meta)
{
    int64_t columns[sizeof(*meta) / sizeof(int64_t)];

    if (!index_row(index,
                   SQL("SELECT next_number, next_turn, chunk_blocks, pack_bytes, grain,"
                       " probation_bytes, main_bytes, pinned_bytes, live_bytes, dead_bytes,"
                       " ghost_clock, clean FROM meta"),
                   columns))
        return false;
    memcpy(meta, columns, sizeof(*meta));
    return true;
}

static void save_meta(struct batch *batch)
{
    struct query query = {.text = "REPLACE INTO meta(rowid, next_number, next_turn, chunk_blocks,"
                                  " pack_bytes, grain, probation_bytes, main_bytes, pinned_bytes,"
                                  " live_bytes, dead_bytes, ghost_clock, clean)"
                                  " VALUES(1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};

    G_STATIC_ASSERT(sizeof(batch->meta) <= sizeof(query.values));
    batch->meta.next_number = (int64_t)batch->cache->next_number;
    memcpy(query.values, &batch->meta, sizeof(batch->meta));
    index_run(batch->index, &query);
}

int64_t batch_steps(const struct batch *batch)
{
    return sqlite3_total_changes64(batch->index->connection) + batch->other_steps;
}

static void begin(struct batch *batch)
{
    batch->committed_at = batch_steps(batch);
    batch->flushed_at = batch->committed_at;
    batch->last_parent = 0;
    index_run(batch->index, SQL("BEGIN"));
}

void batch_restart(struct batch *batch)
{
    index_roll_back(batch->index);
    g_array_set_size(batch->writes, 0);
    memset(batch->packs, 0, sizeof(batch->packs));
    meta_load(batch->index, &batch->meta);
    if (batch_ok(batch)) {
        /* On a full disk this fails, and only the evictions of the next batch can help. */
        index_checkpoint(batch->index);
        index_roll_back(batch->index);
    }
    begin(batch);
}

void batch_write(struct batch *batch, const struct pending_write *write)
{
    if (batch_ok(batch))
        g_array_append_vals(batch->writes, write, 1);
}

/* Does several writes to adjacent ranges of one file in one call. */
static int write_run(struct cache *cache, const struct pending_write *run, size_t count)
{
    struct iovec parts[PARTS_MAX];
    struct data_file *file;
    struct stat status;
    uint64_t size = 0;
    int error = files_get(&cache->files, run->file, true, &file);

    if (error < 0)
        return error;
    for (size_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){(void *)run[i].bytes, run[i].length};
        size = MAX(size, run[i].file_size);
    }
    /* XFS allocates ahead of a write that extends a file, and du counts that. */
    if (fstat(file->fd, &status) < 0 || (uint64_t)status.st_size < size)
        error = disk_truncate(DISK_CACHE, file->fd, size);
    if (!error)
        error = disk_writev(DISK_CACHE, file->fd, parts, count, run->position);
    files_put(file);
    return error;
}

static void give_up(struct cache *cache, const struct pending_write *write)
{
    struct job check = {.kind = JOB_CHECK_WRITE, .number = write->content};

    check.offset = write->file < 0 ? 0 : write->position;
    check.length = write->length;
    queue_lose(&cache->queue, write->ticket);
    queue_add(&cache->queue, &check);
}

static void write_pending(struct batch *batch)
{
    const struct pending_write *writes = (struct pending_write *)batch->writes->data;

    /* The rows for this data are committed. */
    INVARIANT(sqlite3_get_autocommit(batch->index->connection));
    for (size_t first = 0, end = 1; first < batch->writes->len; first = end++) {
        while (end < batch->writes->len && end - first < PARTS_MAX &&
               writes[end].file == writes[first].file &&
               writes[end].position == writes[end - 1].position + writes[end - 1].length)
            end++;

        int error = write_run(batch->cache, writes + first, end - first);
        batch->cache->writes_fail = error < 0;
        if (error < 0) {
            report_disk_error(batch->cache, "write", error);
            for (size_t i = first; i < end; i++)
                give_up(batch->cache, &writes[i]);
        }
    }
    g_array_set_size(batch->writes, 0);
}

static void commit(struct batch *batch, bool checkpoint)
{
    struct cache *cache = batch->cache;

    if (checkpoint || batch_steps(batch) != batch->committed_at)
        save_meta(batch);
    index_run(batch->index, SQL("COMMIT"));
    if (!batch_ok(batch))
        return;
    write_pending(batch);
    batch->folder_bytes = folder_own_bytes(&cache->folder);
    cache->data_bytes = batch_data_bytes(batch) + batch->folder_bytes;
    cache->live_bytes = batch->meta.live_bytes;
    queue_finish(&cache->queue, &batch->applied);
    if (checkpoint || cache->vfs.log_bytes > cache->vfs.log_cap / 4)
        index_checkpoint(batch->index);
    begin(batch);
}

void batch_commit(struct batch *batch)
{
    commit(batch, false);
}

void batch_checkpoint(struct batch *batch)
{
    commit(batch, true);
}

void batch_pace(struct batch *batch)
{
    const struct index_vfs *vfs = &batch->cache->vfs;
    uint64_t unwritten = (batch_steps(batch) - batch->flushed_at) * LOG_BYTES_A_STEP;

    if (!batch_ok(batch) || (!batch->cautious && vfs->log_bytes + unwritten <= vfs->log_cap / 2))
        return;
    /* SQLite does not tell how many pages are dirty, but the log does once they are in it. */
    index_flush(batch->index);
    batch->flushed_at = batch_steps(batch);
    if (batch->cautious || vfs->log_bytes > vfs->log_cap / 8 * 3)
        batch_commit(batch);
}

void batch_flush_file(struct batch *batch, int64_t file)
{
    for (unsigned i = batch->writes->len; i-- > 0;) {
        if (g_array_index(batch->writes, struct pending_write, i).file == file) {
            batch_commit(batch);
            return;
        }
    }
}
