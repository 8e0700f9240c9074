#include "passthrough.h"

#include "notice.h"
#include "verify.h"

/* The kernel tries an open only twice, so no reader may get in a writer's way again meanwhile. */
#define WRITER_HEAD_START SECOND

struct backing {
    struct store *store;
    uint64_t content;
    struct attr attr;
    int fd;
    int id;
    GHashTable *handles;
};

static void backing_free(void *argument)
{
    struct backing *backing = argument;

    store_close_whole(backing->store, backing->content, backing->fd);
    g_hash_table_unref(backing->handles);
    g_free(backing);
}

static void backing_close(struct fs *fs, struct backing *backing)
{
    if (fs->attached)
        fs->kernel.close_backing(fs->kernel.context, backing->id);
    /* The last close of a file that has been dropped frees its blocks, which takes a while. */
    tasks_add(fs->tasks, backing_free, backing);
}

/* NULL unless the store has all of the content and the kernel takes it. Sleeps. */
static struct backing *backing_open(struct fs *fs, const struct node *node)
{
    struct backing backing = {.store = fs->store, .content = node->content, .attr = node->attr};

    fs_unlock(fs);
    backing.fd = store_open_whole(fs->store, backing.content, backing.attr.size);
    if (backing.fd >= 0) {
        backing.id = fs->kernel.open_backing(fs->kernel.context, backing.fd);
        if (!backing.id)
            store_close_whole(fs->store, backing.content, backing.fd);
    }
    fs_lock(fs);
    if (!backing.id)
        return NULL;
    backing.handles = g_hash_table_new(NULL, NULL);
    return g_memdup2(&backing, sizeof(backing));
}

static bool may_get_backing(const struct fs *fs, const struct node *node)
{
    return fs->kernel.open_backing && !node->backing && !node->cached_opens && !node->writing &&
           !node->truncating && node->content && node->attr.size > SMALL_FILE_MAX &&
           !(node->marks & MARK_RACY) && clock_now() >= node->no_backing_until &&
           node_is_cacheable(fs, node);
}

static void try_backing(struct fs *fs, struct node *node, uint64_t ino)
{
    usec_t altered_at = node->altered_at;
    struct backing *backing = may_get_backing(fs, node) ? backing_open(fs, node) : NULL;

    if (!backing)
        return;
    /* Our own edits keep the content's number. */
    if (!may_get_backing(fs, node) || node->ino != ino || node->content != backing->content ||
        node->altered_at != altered_at) {
        backing_close(fs, backing);
        return;
    }
    node->backing = backing;
    store_touch(fs->store, backing->content, 0, backing->attr.size);
}

static void leave_readers_behind(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || node->hidden)
        return;
    notice_name(fs, node, false);
    if (node->parent->directory->kernel_until)
        notice_inode(fs, node->parent, NOTICE_DATA);

    struct node *former = node_renumber(fs, node);
    GHashTableIter handles;
    void *key;

    former->backing = g_steal_pointer(&node->backing);
    former->attr = former->backing->attr;
    node->executing = false;
    g_hash_table_iter_init(&handles, former->backing->handles);
    while (g_hash_table_iter_next(&handles, &key, NULL)) {
        ((struct fs_handle *)key)->node = node_ref(former);
        former->opens++;
        node->opens--;
        node_unref(node);
    }
    wake(fs, node);
}

int passthrough_open(struct fs *fs, struct fs_handle *handle, uint64_t ino)
{
    struct node *node = handle->node;

    try_backing(fs, node, ino);
    if (node->ino != ino)
        return -ESTALE;
    if (!node->backing) {
        handle->cached = true;
        node->cached_opens++;
        return 0;
    }
    if (node->backing->content != node->content) {
        leave_readers_behind(fs, node);
        return -ESTALE;
    }
    g_hash_table_add(node->backing->handles, handle);
    return 0;
}

void passthrough_release(struct fs *fs, struct fs_handle *handle)
{
    struct node *node = handle->node;

    node->cached_opens -= handle->cached;
    if (node->backing && g_hash_table_remove(node->backing->handles, handle) &&
        !g_hash_table_size(node->backing->handles))
        backing_close(fs, g_steal_pointer(&node->backing));
}

int passthrough_id(const struct fs_handle *handle)
{
    const struct backing *backing = handle->node->backing;

    return backing ? backing->id : 0;
}

int passthrough_yield(struct fs *fs, struct fs_call *call, struct node *node, uint64_t ino)
{
    if (node->backing)
        node_stays_open(fs, call, node);
    if (node->ino == ino && !node->backing)
        return 0;
    if (node->backing)
        leave_readers_behind(fs, node);
    node->no_backing_until = clock_now() + WRITER_HEAD_START;
    return -ESTALE;
}
