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

    bool was_lost = locks_are_lost(fs, node);
    bool had_locks = was_lost || locks_are_held(fs, node) || call->is_repeat;
    int error = locks_set(fs, call, node, &described, waits);
    if (error || !had_locks || lock->range.type != LOCK_TYPE_NONE)
        return error;
    /* Writes that were lost with the lock are reported now, so that the next starts afresh. */
    if (was_lost)
        through_flush_bound(fs, call, node->parent);
    if (!handle || !handle->writable)
        return 0;
    if (was_lost || through_check_writer(&handle->writer))
        error = through_flush(fs, call, node, &handle->writer);
    return public_error(handle_record_outcome(handle, call, error));
}
