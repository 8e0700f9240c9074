/* Requests about file locks. Without these, the kernel keeps locks by itself. */
#include <fcntl.h>
#include <sys/file.h>

#include "session.h"

static const short fcntl_types[] = {
    [LOCK_TYPE_NONE] = F_UNLCK,
    [LOCK_TYPE_SHARED] = F_RDLCK,
    [LOCK_TYPE_EXCLUSIVE] = F_WRLCK,
};

static enum lock_type type_of(bool is_shared, bool is_exclusive)
{
    return is_exclusive ? LOCK_TYPE_EXCLUSIVE : is_shared ? LOCK_TYPE_SHARED : LOCK_TYPE_NONE;
}

static struct fs_file_lock lock_from_fuse(const struct fuse_file_info *file,
                                          const struct flock *lock)
{
    uint64_t start = lock->l_start;

    return (struct fs_file_lock){
        .owner = file->lock_owner,
        .range = {start, lock->l_len ? start + lock->l_len : LOCK_TO_END,
                  type_of(lock->l_type == F_RDLCK, lock->l_type == F_WRLCK)},
        .pid = lock->l_pid,
    };
}

static void on_getlk(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file,
                     struct flock *wanted)
{
    struct fs_file_lock lock = lock_from_fuse(file, wanted);
    struct request request;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    if (!request_end(&request, fs_test_lock(request.fs, &request.call, ino, &lock)))
        return;

    const struct flock found = {
        .l_type = fcntl_types[lock.range.type],
        .l_start = (off_t)lock.range.start,
        .l_len = lock.range.end == LOCK_TO_END ? 0 : (off_t)(lock.range.end - lock.range.start),
        .l_pid = lock.pid,
    };
    fuse_reply_lock(fuse, &found);
}

static void set_lock(fuse_req_t fuse, fuse_ino_t ino, const struct fuse_file_info *file,
                     const struct fs_file_lock *lock, bool waits)
{
    struct request request;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    request_end_plain(&request, fs_set_lock(request.fs, &request.call, ino, lock, waits));
}

static void on_setlk(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file,
                     struct flock *wanted, int waits)
{
    const struct fs_file_lock lock = lock_from_fuse(file, wanted);

    set_lock(fuse, ino, file, &lock, waits);
}

static void on_flock(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file, int operation)
{
    const struct fs_file_lock lock = {
        .owner = file->lock_owner,
        .is_flock = true,
        .range.type = type_of(operation & LOCK_SH, operation & LOCK_EX),
    };

    set_lock(fuse, ino, file, &lock, !(operation & LOCK_NB));
}

void add_lock_operations(struct fuse_lowlevel_ops *operations)
{
    operations->getlk = on_getlk;
    operations->setlk = on_setlk;
    operations->flock = on_flock;
}
