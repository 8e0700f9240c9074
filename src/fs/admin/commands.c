/* The commands that look at the cache, or take from it. */
#include "read/block_runs.h"
#include "traversal.h"

/* Waits until the index shows all that has been stored or dropped so far. Sleeps. */
static int catch_up(struct fs *fs)
{
    node_save(fs, tree_root(fs));
    return wait_for_cache(fs, tree_root(fs)->ticket) ? -EUCLEAN : 0;
}

static void map_cached(struct fs *fs, const struct node *node, struct fs_file_state *file)
{
    double cell_bytes = (double)node->attr.size / FS_MAP_CELLS;
    double filled[FS_MAP_CELLS] = {0};
    struct block_runs runs;

    block_runs_start(&runs, fs, node, 0, node->attr.size);
    while (block_runs_next(&runs)) {
        double start = (double)runs.start;
        double end = (double)runs.end;

        if (!runs.cached)
            continue;
        file->cached_bytes += runs.end - runs.start;
        for (int cell = (int)(start / cell_bytes); cell < FS_MAP_CELLS && cell * cell_bytes < end;
             cell++)
            filled[cell] += MIN(end, (cell + 1) * cell_bytes) - MAX(start, cell * cell_bytes);
    }
    for (int cell = 0; cell < FS_MAP_CELLS; cell++) {
        double share = filled[cell] / cell_bytes * UINT8_MAX;

        file->map[cell] = share > 1e-6 ? (uint8_t)CLAMP(share + 0.5, 1, UINT8_MAX) : 0;
    }
}

static void describe(struct fs *fs, const struct node *name, GArray *files)
{
    g_autoptr(Node) node = node_ref(node_file(name));
    struct fs_file_state file = {
        .name = g_strdup(name->name),
        .is_directory = node->directory,
        .pinned = pins_cover(fs, node),
        .pending = node_is_ours(node),
        .size = node_view(node).size,
    };

    if (node->attr.size)
        map_cached(fs, node, &file);
    g_array_append_val(files, file);
}

static void clear_file_state(void *file)
{
    g_free(((struct fs_file_state *)file)->name);
}

int fs_describe(struct fs *fs, G_GNUC_UNUSED struct fs_job *job, const char *path, GArray **files)
{
    OWN_CALL(call);
    struct node *found;

    LOCKED(fs);
    int error = path_verify(fs, &call, path, &found);
    if (error)
        return admin_error(error);

    g_autoptr(Node) node = node_ref(found);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);
    if (!node->directory) {
        g_ptr_array_add(nodes, node_ref(node));
    } else {
        error = listing_verify(fs, &call, node);
        if (error)
            return admin_error(error);
        FOR_EACH_CHILD(child, node->directory->children) {
            if (node_is_listed(child))
                g_ptr_array_add(nodes, node_ref(child));
        }
    }
    catch_up(fs);
    *files = g_array_new(FALSE, FALSE, sizeof(struct fs_file_state));
    g_array_set_clear_func(*files, clear_file_state);
    for (unsigned i = 0; i < nodes->len; i++)
        describe(fs, nodes->pdata[i], *files);
    return 0;
}

int fs_list_snapshots(struct fs *fs, const char *path, GArray **times)
{
    g_autoptr(Request) request = remote_request_new(REMOTE_SNAPSHOTS, path);
    OWN_CALL(call);
    LOCKED(fs);
    int error =
        remote_can_list_snapshots(fs->remote) ? core_send_request(fs, &call, &request) : -EPROTO;

    /* That is how a share without any answers. */
    if (error && error != -EOPNOTSUPP)
        return error == -EPROTO ? -EOPNOTSUPP : admin_error(error);
    *times = g_array_new(FALSE, FALSE, sizeof(int64_t));
    if (!error)
        g_array_append_vals(*times, request->data->bytes, request->data->length / sizeof(int64_t));
    g_array_sort_with_data(*times, compare_numbers, NULL);
    return 0;
}

static int visit_cached(struct fs *fs, struct fs_job *job, char *const *paths,
                        void (*visit)(struct traversal *traversal, struct node *node))
{
    struct traversal traversal;

    LOCKED(fs);
    catch_up(fs);
    traversal_start(&traversal, fs, job, TRAVERSAL_CACHE);

    int error = traversal_all(&traversal, paths, visit);
    int index_error = catch_up(fs);
    kernel_await_invalidations(fs);
    return error ? error : index_error;
}

static void drop_data(struct fs *fs, struct node *node)
{
    if (node->directory || node_is_ours(node) || !(node->content || kernel_pages_since(node)))
        return;
    node_drop_data(fs, node);
    node_save(fs, node);
}

static void evict(struct traversal *traversal, struct node *node)
{
    if (node->marks & MARK_PINNED && pins_cover(traversal->fs, node))
        traversal_fail(traversal, node, -EBUSY);
    else
        drop_data(traversal->fs, node);
}

int fs_evict(struct fs *fs, struct fs_job *job, char *const *paths)
{
    return visit_cached(fs, job, paths, evict);
}

static void refresh(struct traversal *traversal, struct node *node)
{
    struct fs *fs = traversal->fs;

    drop_data(fs, node);
    node_doubt(fs, node);
    if (!node->directory)
        return;
    listing_void(fs, node);
    kernel_invalidate(fs, node, INVALIDATE_DATA);
}

int fs_refresh(struct fs *fs, struct fs_job *job, char *const *paths)
{
    fs_lock(fs);
    /* Missing names are not part of any traversal. */
    doubt_everything(fs);
    fs_unlock(fs);
    return visit_cached(fs, job, paths, refresh);
}

/* Reads the cached blocks of a run, since the cache forgets those that it finds damaged. */
static void verify_run(struct traversal *traversal, struct node *node,
                       const struct block_runs *runs, uint8_t *bytes)
{
    struct fs *fs = traversal->fs;
    struct fs_progress *progress = &traversal->job->progress;
    uint64_t step = runs->size <= SMALL_FILE_MAX ? runs->size : BLOCK_BYTES;

    for (uint64_t offset = runs->start; offset < runs->end && node->content == runs->content &&
                                        !node_is_ours(node) && traversal_goes_on(traversal);
         offset += step) {
        uint64_t length = MIN(step, runs->end - offset);

        fs_unlock(fs);
        progress->failures +=
            !cache_read(fs->cache, runs->content, runs->size, offset, length, bytes);
        fs_lock(fs);
        progress->bytes += length;
    }
}

static void verify(struct traversal *traversal, struct node *node)
{
    g_autoptr(Buffer) buffer = node->content ? buffer_new(SMALL_FILE_MAX) : NULL;
    struct block_runs runs;

    block_runs_start(&runs, traversal->fs, node, 0, node->attr.size);
    while (buffer && traversal_goes_on(traversal) && block_runs_next(&runs)) {
        if (runs.cached && !runs.is_hole)
            verify_run(traversal, node, &runs, buffer->bytes);
        else
            traversal->job->progress.bytes += runs.end - runs.start;
    }
}

int fs_verify(struct fs *fs, struct fs_job *job, char *const *paths)
{
    return visit_cached(fs, job, paths, verify);
}
