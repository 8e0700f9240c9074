/* Open files, and those that the kernel reads straight from the disk of the cache. */
#include "private.h"

/* The kernel tries an open only twice, so no reader may get in a writer's way again meanwhile. */
#define WRITER_HEAD_START SECOND
/* The kernel tells of a close only after it has returned, so a file can look open for a moment. */
#define RELEASE_LAG (20 * MILLISECOND)

struct backing {
    struct cache *cache;
    uint64_t content;
    struct attr attr;
    int fd;
    int id;
    GHashTable *handles;
};

static void backing_free(void *argument)
{
    struct backing *backing = argument;

    if (backing->fd >= 0)
        cache_close_whole(backing->cache, backing->content, backing->fd);
    g_hash_table_unref(backing->handles);
    g_free(backing);
}

static void backing_close(struct fs *fs, struct backing *backing)
{
    if (kernel_is_attached(fs))
        fs->kernel.close_backing(fs->kernel.context, backing->id);
    /* The last close of a file that has been dropped frees its blocks, which takes a while. */
    tasks_add(fs->tasks, backing_free, backing);
}

/* NULL unless the cache has all of the content and the kernel takes it. Sleeps. */
static struct backing *backing_open(struct fs *fs, const struct node *node)
{
    struct backing backing = {.cache = fs->cache, .content = node->content, .attr = node->attr};

    fs_unlock(fs);
    backing.fd = cache_open_whole(fs->cache, backing.content, backing.attr.size);
    if (backing.fd >= 0) {
        backing.id = fs->kernel.open_backing(fs->kernel.context, backing.fd);
        if (!backing.id)
            cache_close_whole(fs->cache, backing.content, backing.fd);
    }
    fs_lock(fs);
    if (!backing.id)
        return NULL;
    backing.handles = g_hash_table_new(NULL, NULL);
    return g_memdup2(&backing, sizeof(backing));
}

static bool may_get_backing(const struct fs *fs, const struct node *node)
{
    return fs->kernel.open_backing && !kernel_of(node)->backing && !kernel_of(node)->cached_opens &&
           !kernel_of(node)->edits && node->content && node->attr.size > SMALL_FILE_MAX &&
           !(node->marks & MARK_RACY) && clock_now() >= kernel_of(node)->no_backing_until &&
           node_is_cacheable(fs, node);
}

static void try_backing(struct fs *fs, struct node *node, uint64_t ino)
{
    uint32_t edit_serial = kernel_of(node)->edit_serial;
    struct backing *backing = may_get_backing(fs, node) ? backing_open(fs, node) : NULL;

    if (!backing)
        return;
    /* Our own edits keep the content's number. */
    if (!may_get_backing(fs, node) || node->ino != ino || node->content != backing->content ||
        kernel_of(node)->edit_serial != edit_serial) {
        backing_close(fs, backing);
        return;
    }
    kernel_of(node)->backing = backing;
    cache_touch(fs->cache, backing->content, 0, backing->attr.size);
}

static void leave_readers_behind(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || node->hidden)
        return;
    FOR_EACH_NAME(name, node) {
        kernel_invalidate_name(fs, name, false);
        kernel_invalidate_listing(fs, name->parent);
    }

    struct node *former = node_renumber(fs, node, &kernel_of(node)->backing->attr);
    GHashTableIter handles;
    void *key;

    kernel_of(former)->backing = g_steal_pointer(&kernel_of(node)->backing);
    kernel_note_forget(node);
    kernel_of(node)->executing = false;
    g_hash_table_iter_init(&handles, kernel_of(former)->backing->handles);
    while (g_hash_table_iter_next(&handles, &key, NULL)) {
        ((struct open_file *)key)->node = former;
        node_open(former);
        node_close(fs, node);
    }
    wake(fs, node);
}

int passthrough_open(struct fs *fs, struct open_file *file, uint64_t ino)
{
    struct node *node = file->node;

    try_backing(fs, node, ino);
    if (node->ino != ino)
        return -ESTALE;
    if (!kernel_of(node)->backing) {
        file->cached = true;
        kernel_of(node)->cached_opens++;
        return 0;
    }
    if (kernel_of(node)->backing->content != node->content) {
        leave_readers_behind(fs, node);
        return -ESTALE;
    }
    g_hash_table_add(kernel_of(node)->backing->handles, file);
    return 0;
}

static struct backing *backing_inherit(struct fs *fs, struct node *node, int id, uint64_t content)
{
    struct backing backing = {fs->cache, content, node->attr, .id = id,
                              .handles = g_hash_table_new(NULL, NULL)};

    fs_unlock(fs);
    backing.fd = cache_open_whole(fs->cache, content, backing.attr.size);
    fs_lock(fs);
    /* The kernel's file must not change. Once it is dropped from the cache, nothing reaches it. */
    if (backing.fd < 0 && node->content == content)
        node_drop_content(fs, node);
    else if (backing.fd < 0)
        cache_drop(fs->cache, content);
    return g_memdup2(&backing, sizeof(backing));
}

void passthrough_inherit(struct fs *fs, struct open_file *file, int backing_id, uint64_t content)
{
    struct kernel_node *known = kernel_of(file->node);

    file->cached = !backing_id;
    known->cached_opens += file->cached;
    if (backing_id && !known->backing)
        known->backing = backing_inherit(fs, file->node, backing_id, content);
    if (backing_id)
        g_hash_table_add(known->backing->handles, file);
}

void kernel_open(struct open_file *file, struct node *node)
{
    *file = (struct open_file){.node = node};
    node_open(node);
}

void kernel_close(struct fs *fs, struct open_file *file)
{
    struct node *node = file->node;

    kernel_of(node)->cached_opens -= file->cached;
    if (kernel_of(node)->backing && g_hash_table_remove(kernel_of(node)->backing->handles, file) &&
        !g_hash_table_size(kernel_of(node)->backing->handles))
        backing_close(fs, g_steal_pointer(&kernel_of(node)->backing));
    node_close(fs, node);
    kernel_of(node)->executing &= node->opens > 0;
}

bool node_stays_open(struct fs *fs, struct fs_call *call, struct node *node)
{
    usec_t deadline = clock_now() + RELEASE_LAG;

    while (node->opens && clock_now() < deadline && !sleep_until(fs, call, node, deadline))
        continue;
    return node->opens;
}

void kernel_note_execution(struct node *node)
{
    kernel_of(node)->executing = true;
}

bool kernel_is_executing(const struct node *node)
{
    return kernel_of(node)->executing;
}

bool kernel_has_backing(const struct node *node)
{
    return kernel_of(node)->backing;
}

int passthrough_id(const struct open_file *file)
{
    const struct backing *backing = kernel_of(file->node)->backing;

    return backing ? backing->id : 0;
}

int passthrough_yield(struct fs *fs, struct fs_call *call, struct node *node, uint64_t ino)
{
    if (kernel_of(node)->backing)
        node_stays_open(fs, call, node);
    if (node->ino == ino && !kernel_of(node)->backing)
        return 0;
    if (kernel_of(node)->backing)
        leave_readers_behind(fs, node);
    kernel_of(node)->no_backing_until = clock_now() + WRITER_HEAD_START;
    return -ESTALE;
}
