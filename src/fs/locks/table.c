/* Who has which locks. */
#include "core/process.h"
#include "private.h"

#define PUSH_POLL (5 * MILLISECOND)

void locks_start(struct fs *fs)
{
    fs->locks = g_new0(struct locks, 1);
    fs->locks->files = g_hash_table_new(g_int64_hash, g_int64_equal);
}

void locks_free(struct fs *fs)
{
    g_autoptr(GList) files = g_hash_table_get_values(fs->locks->files);

    for (GList *link = files; link; link = link->next)
        locked_file_free(link->data);
    g_hash_table_unref(fs->locks->files);
    g_free(fs->locks);
}

struct locked_file *locked_file_find(const struct fs *fs, uint64_t ino)
{
    return g_hash_table_size(fs->locks->files) ? g_hash_table_lookup(fs->locks->files, &ino) : NULL;
}

struct locked_file *locked_file_new(struct fs *fs, struct node *node)
{
    struct locked_file *file = g_new(struct locked_file, 1);

    *file = (struct locked_file){
        .fs = fs, .ino = node->ino, .node = node_ref(node), .on_server = lock_ranges_new()};
    g_hash_table_insert(fs->locks->files, &file->ino, file);
    return file;
}

void locked_file_free(struct locked_file *file)
{
    g_hash_table_remove(file->fs->locks->files, &file->ino);
    FOR_EACH_OWNER(owner, file)
        owner_remove(file, owner);
    node_set_leased(file->node, false);
    node_unref(file->node);
    g_array_unref(file->on_server);
    g_free(file->attempt);
    g_free(file->path);
    g_free(file);
}

struct owner *owner_find(const struct locked_file *file, uint64_t id, bool is_flock)
{
    FOR_EACH_OWNER(owner, file) {
        if (owner->id == id && owner->is_flock == is_flock)
            return owner;
    }
    return NULL;
}

struct owner *owner_in_the_way(const struct locked_file *file, const struct owner *wish,
                               struct lock_range range)
{
    FOR_EACH_OWNER(owner, file) {
        if (owner->id != wish->id && owner->standing != STANDING_LOST &&
            lock_ranges_conflict(owner->ranges, range))
            return owner;
    }
    return NULL;
}

void owner_set(struct locked_file *file, const struct owner *wish, struct lock_range range)
{
    struct owner *owner = owner_find(file, wish->id, wish->is_flock);
    GArray *ranges = owner ? owner->ranges : lock_ranges_new();
    struct lock_record *record = owner ? owner->record : NULL;
    uint64_t request = owner ? owner->request : wish->request;

    if (!owner) {
        owner = g_new(struct owner, 1);
        g_queue_push_tail(&file->owners, owner);
    }
    *owner = *wish;
    owner->ranges = ranges;
    owner->record = record;
    owner->request = request;
    owner->serial = ++file->fs->locks->serial;
    lock_ranges_set(ranges, range);
    if (!ranges->len)
        owner_remove(file, owner);
    else
        owner_record(file, owner);
    wake(file->fs, file);
}

void owner_remove(struct locked_file *file, struct owner *owner)
{
    g_queue_remove(&file->owners, owner);
    g_array_unref(owner->ranges);
    ledger_remove(file->fs->ledger, owner->record);
    g_free(owner);
    wake(file->fs, file);
}

GArray *owners_union(const struct locked_file *file, enum standing standing)
{
    GArray *ranges = lock_ranges_new();

    FOR_EACH_OWNER(owner, file) {
        if (owner->standing == standing)
            lock_ranges_raise(ranges, owner->ranges);
    }
    return ranges;
}

bool owners_have(const struct locked_file *file, enum standing standing)
{
    FOR_EACH_OWNER(owner, file) {
        if (owner->standing == standing)
            return true;
    }
    return false;
}

void owners_change_standing(struct locked_file *file, enum standing from, enum standing to)
{
    struct fs *fs = file->fs;

    if (to == STANDING_LOST && owners_have(file, from)) {
        g_autofree char *path = node_path(file->node);

        log_warning("the lock on %s is lost; its holder gets errors until it lets go",
                    file->node->gone ? file->node->name : path);
        kernel_drop_pages(fs, file->node);
    }
    FOR_EACH_OWNER(owner, file) {
        if (owner->standing == from) {
            owner->standing = to;
            owner_record(file, owner);
        }
    }
    wake(fs, file);
}

bool locked_file_is_to_push(const struct locked_file *file)
{
    return file->fs->state == REMOTE_ONLINE && clock_now() >= file->push_after &&
           owners_have(file, STANDING_OFFLINE);
}

void locked_file_check_tenure(struct locked_file *file)
{
    if (!file->tenure || !remote_tenure_is_lost(file->fs->remote, file->tenure))
        return;
    file->tenure = 0;
    g_array_set_size(file->on_server, 0);
    node_set_leased(file->node, false);
    owners_change_standing(file, STANDING_HELD, STANDING_LOST);
}

bool locks_are_held(const struct fs *fs, const struct node *node)
{
    const struct locked_file *file = locked_file_find(fs, node->ino);

    return file && file->tenure;
}

bool locks_are_lost(const struct fs *fs, const struct node *node)
{
    const struct locked_file *file = locked_file_find(fs, node->ino);

    return file && owners_have(file, STANDING_LOST);
}

static bool is_callers(const struct owner *owner, const struct fs_call *call)
{
    if (call->handle && call->handle == owner->handle)
        return true;
    return owner->is_flock ? thread_is_in_group(call->pid, owner->group)
                           : thread_is_in_process(call->pid, owner->pid);
}

static bool is_exclusive(const struct owner *owner)
{
    return lock_ranges_conflict(owner->ranges,
                                (struct lock_range){0, UINT64_MAX, LOCK_TYPE_SHARED});
}

/*
 * Sets `*tenure` if the caller has a lock there that counts. Only the journal checks a change made
 * under a lock that the server has not confirmed: -EAGAIN if it is about to, else -EHOSTDOWN.
 */
static int find_tenure(struct locked_file *file, const struct fs_call *call, bool any_counts,
                       uint64_t *tenure)
{
    locked_file_check_tenure(file);
    FOR_EACH_OWNER(owner, file) {
        if ((!any_counts && !is_exclusive(owner)) || !is_callers(owner, call))
            continue;
        if (owner->standing == STANDING_LOST)
            return -EIO;
        if (owner->standing == STANDING_HELD)
            *tenure = file->tenure;
        if (owner->standing == STANDING_OFFLINE && locked_file_is_to_push(file))
            return -EAGAIN;
        if (owner->standing == STANDING_OFFLINE && (file->tenure || !file->fs->config->writeback))
            return -EHOSTDOWN;
    }
    return 0;
}

int locks_check(struct fs *fs, const struct fs_call *call, const struct node *node)
{
    struct locked_file *file = locked_file_find(fs, node->ino);
    uint64_t tenure;

    return file && find_tenure(file, call, true, &tenure) == -EIO ? -EIO : 0;
}

static int try_to_bind(struct fs *fs, struct fs_call *call, const struct node *node,
                       const struct node *directory)
{
    struct locked_file *own = node ? locked_file_find(fs, node->ino) : NULL;
    GHashTableIter files;
    void *each;
    int error = 0;

    if (own && (error = find_tenure(own, call, true, &call->tenure)))
        return error;
    /* A file that has locks of its own does not depend on those beside it. */
    if (own && own->tenure) {
        call->tenure = own->tenure;
        return 0;
    }
    g_hash_table_iter_init(&files, fs->locks->files);
    while (!error && directory && g_hash_table_iter_next(&files, NULL, &each)) {
        if (((struct locked_file *)each)->node->parent == directory)
            error = find_tenure(each, call, false, &call->tenure);
    }
    return error;
}

int locks_bind(struct fs *fs, struct fs_call *call, const struct node *node,
               const struct node *directory)
{
    int error;

    while ((error = try_to_bind(fs, call, node, directory)) == -EAGAIN &&
           !(error = sleep_until(fs, call, call, clock_now() + PUSH_POLL)))
        continue;
    return error;
}

void locks_keep(struct fs *fs, struct node *directory)
{
    g_queue_push_tail(&fs->locks->kept, node_ref(directory));
}

void locks_stop_keeping(struct fs *fs, struct node *directory)
{
    g_queue_remove(&fs->locks->kept, directory);
    node_unref(directory);
    wake(fs, &fs->locks->kept);
}
