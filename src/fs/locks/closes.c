/*
 * On a read-only mount the kernel opens and closes files without a word, and that is what makes it
 * fast. So /proc has to tell when a lock's file has been closed.
 */
#include "core/process.h"
#include "private.h"

int holders_find(struct fs *fs, uint64_t ino, struct owner *wish)
{
    dev_t device = kernel_device(fs);
    struct descriptor *own = &wish->holders[0];
    struct descriptor *parents = &wish->holders[1];

    if (wish->pid <= 0)
        return -ENOLCK;
    fs_unlock(fs);
    *own = (struct descriptor){wish->pid, process_find_file(wish->pid, device, ino, -1)};
    /* A shell opens the file, and runs flock(1) to lock it. */
    if (wish->is_flock && own->fd >= 0)
        *parents = (struct descriptor){process_parent_sharing(own->pid, own->fd), own->fd};
    fs_lock(fs);
    return 0;
}

/* The files of another user's process may be hidden from us. Then it counts for as long as it runs.
 */
static bool is_open(struct descriptor holder, dev_t device, uint64_t ino)
{
    if (holder.fd < 0)
        return thread_is_in_process(holder.pid, holder.pid);
    return holder.pid > 0 && process_find_file(holder.pid, device, ino, holder.fd) >= 0;
}

bool holders_check(struct locked_file *file)
{
    g_autoptr(GArray) closed = g_array_new(FALSE, FALSE, sizeof(struct owner));
    dev_t device = kernel_device(file->fs);
    bool any = false;

    FOR_EACH_OWNER(owner, file)
        g_array_append_val(closed, *owner);
    fs_unlock(file->fs);
    for (unsigned i = closed->len; i--;) {
        const struct descriptor *holders = g_array_index(closed, struct owner, i).holders;

        if (is_open(holders[0], device, file->ino) || is_open(holders[1], device, file->ino))
            g_array_remove_index_fast(closed, i);
    }
    fs_lock(file->fs);
    for (unsigned i = 0; i < closed->len; i++) {
        const struct owner *seen = &g_array_index(closed, struct owner, i);
        struct owner *owner = owner_find(file, seen->id, seen->is_flock);

        if (owner && owner->serial == seen->serial) {
            owner_remove(file, owner);
            any = true;
        }
    }
    return any;
}
