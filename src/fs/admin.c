/* The commands that look at the cache, or take from it. */
#include "notice.h"
#include "pin.h"
#include "survey.h"
#include "verify.h"
#include "write.h"

#define BLOCKS_PER_QUERY 4096

/* Waits until the index shows all that has been stored or dropped so far. */
static void catch_up(struct fs *fs)
{
    node_save(fs, fs->root);

    ticket_t ticket = fs->root->ticket;
    fs_unlock(fs);
    store_wait(fs->store, ticket);
    fs_lock(fs);
}

/* Runs without the lock. */
static void map_cached(struct store *store, uint64_t content, uint64_t size,
                       struct fs_file_state *file)
{
    double cell_bytes = (double)size / FS_MAP_CELLS;
    double filled[FS_MAP_CELLS] = {0};
    uint64_t blocks = block_ceiling(size) / BLOCK_BYTES;

    for (uint64_t first = 0; first < blocks; first += BLOCKS_PER_QUERY) {
        size_t count = MIN(BLOCKS_PER_QUERY, blocks - first);
        bool cached[BLOCKS_PER_QUERY];

        store_blocks(store, content, size, first, count, cached);
        for (size_t i = 0; i < count; i++) {
            uint64_t start = (first + i) * BLOCK_BYTES;
            uint64_t end = cached[i] ? MIN(start + BLOCK_BYTES, size) : start;

            file->cached_bytes += end - start;
            for (int cell = (int)((double)start / cell_bytes);
                 cell < FS_MAP_CELLS && cell * cell_bytes < (double)end; cell++)
                filled[cell] += MIN((double)end, (cell + 1) * cell_bytes) -
                                MAX((double)start, cell * cell_bytes);
        }
    }
    for (int cell = 0; cell < FS_MAP_CELLS; cell++) {
        double share = filled[cell] / cell_bytes * UINT8_MAX;

        file->map[cell] = share > 1e-6 ? (uint8_t)CLAMP(share + 0.5, 1, UINT8_MAX) : 0;
    }
}

static void describe(struct fs *fs, struct node *node, GArray *files)
{
    uint64_t content = node->content;
    uint64_t size = node->attr.size;
    struct fs_file_state file = {
        .name = g_strdup(node->name),
        .is_directory = node->directory,
        .pinned = pins_cover(fs, node),
        .pending = node_is_ours(node),
        .size = node_view(node).size,
    };

    fs_unlock(fs);
    if (content && size)
        map_cached(fs->store, content, size, &file);
    fs_lock(fs);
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
        return public_error(error);

    g_autoptr(Node) node = node_ref(found);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);
    if (!node->directory) {
        g_ptr_array_add(nodes, node_ref(node));
    } else {
        error = listing_verify(fs, &call, node);
        if (error)
            return public_error(error);
        FOR_EACH_CHILD(child, node->directory->children)
        {
            if (!child->hidden)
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

static int visit_cached(struct fs *fs, struct fs_job *job, char *const *paths,
                        void (*visit)(struct survey *survey, struct node *node))
{
    struct survey survey;

    LOCKED(fs);
    catch_up(fs);
    survey_start(&survey, fs, job, SURVEY_CACHE);

    int error = survey_all(&survey, paths, visit);
    catch_up(fs);
    notices_await(fs);
    return error;
}

static void drop_data(struct fs *fs, struct node *node)
{
    if (node->directory || node_is_ours(node) || !(node->content || node->in_kernel_at))
        return;
    node_drop_data(fs, node);
    node_save(fs, node);
}

static void evict(struct survey *survey, struct node *node)
{
    if (node->marks & MARK_PINNED && pins_cover(survey->fs, node))
        survey_fail(survey, node, -EBUSY);
    else
        drop_data(survey->fs, node);
}

int fs_evict(struct fs *fs, struct fs_job *job, char *const *paths)
{
    return visit_cached(fs, job, paths, evict);
}

static void refresh(struct survey *survey, struct node *node)
{
    struct fs *fs = survey->fs;

    drop_data(fs, node);
    node_doubt(fs, node);
    if (!node->directory)
        return;
    node->directory->listed_at = 0;
    listing_doubt(fs, node);
    notice_inode(fs, node, NOTICE_DATA);
}

int fs_refresh(struct fs *fs, struct fs_job *job, char *const *paths)
{
    fs_lock(fs);
    /* Missing names are not part of any survey. */
    doubt_everything(fs);
    fs_unlock(fs);
    return visit_cached(fs, job, paths, refresh);
}

/* Runs without the lock. The store forgets what it finds damaged. Returns how many blocks were. */
static uint64_t verify_range(struct store *store, uint64_t content, uint64_t size, uint64_t start,
                             uint64_t end, uint8_t *bytes)
{
    bool cached[REMOTE_IO_MAX / BLOCK_BYTES];
    uint64_t step = size <= SMALL_FILE_MAX ? size : BLOCK_BYTES;
    uint64_t damaged = 0;

    store_blocks(store, content, size, start / BLOCK_BYTES,
                 block_ceiling(end - start) / BLOCK_BYTES, cached);
    for (uint64_t offset = start; offset < end; offset += step) {
        if (cached[(offset - start) / BLOCK_BYTES])
            damaged += !store_read(store, content, size, offset, MIN(step, end - offset), bytes);
    }
    return damaged;
}

static void verify(struct survey *survey, struct node *node)
{
    struct fs *fs = survey->fs;
    uint64_t content = node->content;
    uint64_t size = node->attr.size;
    g_autoptr(Buffer) buffer = content ? buffer_new(SMALL_FILE_MAX) : NULL;

    for (uint64_t start = 0; buffer && start < size && node->content == content &&
                             !node_is_ours(node) && survey_goes_on(survey);
         start += REMOTE_IO_MAX) {
        uint64_t end = MIN(start + REMOTE_IO_MAX, size);

        fs_unlock(fs);
        survey->job->progress.failures +=
            verify_range(fs->store, content, size, start, end, buffer->bytes);
        fs_lock(fs);
        survey->job->progress.bytes += end - start;
    }
}

int fs_verify(struct fs *fs, struct fs_job *job, char *const *paths)
{
    return visit_cached(fs, job, paths, verify);
}
