/* The calls about file locks. */
#include "core/process.h"
#include "private.h"

int fs_test_lock(struct fs *fs, struct fs_call *call, uint64_t ino, struct fs_file_lock *lock)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));

    return node ? locks_test(fs, call, node, lock) : -ESTALE;
}

int fs_set_lock(struct fs *fs, struct fs_call *call, uint64_t ino, const struct fs_file_lock *lock,
                bool waits)
{
    struct fs_handle *handle = call->handle;
    struct fs_file_lock described = *lock;

    if (lock->is_flock && lock->range.type != LOCK_TYPE_NONE)
        described.pid = thread_process(call->pid);

    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    if (!node)
        return -ESTALE;
    described.closes_silently = handle && handle->closes_silently;

    bool had_locks = locks_are_held(fs, node) || locks_are_lost(fs, node);
    int error = locks_set(fs, call, node, &described, waits);
    if (error || !had_locks || lock->range.type != LOCK_TYPE_NONE || !handle || !handle->writable)
        return error;
    /* Writes that were lost under the lock are reported now, so that the next lock starts afresh.
     */
    return through_check_writer(&handle->writer)
               ? public_error(through_flush(fs, call, node, &handle->writer))
               : 0;
}
