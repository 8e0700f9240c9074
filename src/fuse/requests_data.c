/* Requests about open files. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "session.h"

static void describe_open(const struct fs_opened *opened, struct fuse_file_info *file)
{
    file->fh = opened->number;
    file->direct_io = opened->direct;
    file->keep_cache = opened->keep_pages;
    file->noflush = opened->closes_silently;
    passthrough_describe(opened, file);
}

/* Refusing the first makes the kernel open files by itself, and keep their pages. */
static void on_open(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file)
{
    struct request request;
    struct fs_opened opened = {0};

    request_begin_quick(&request, fuse);

    int error = request.session->hides_opens
                    ? -ENOSYS
                    : fs_open(request.fs, &request.call, ino, file->flags, &opened);
    if (!request_end(&request, error))
        return;
    describe_open(&opened, file);
    if (fuse_reply_open(fuse, file))
        fs_release(request.fs, opened.handle);
}

static void on_create(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    struct request request;
    struct fs_entry entry;
    struct fs_opened opened;

    request_begin(&request, fuse);
    if (!request_end(&request, fs_create(request.fs, &request.call, parent, name, mode, file->flags,
                                         &entry, &opened)))
        return;

    struct fuse_entry_param reply = entry_to_fuse(&entry);
    describe_open(&opened, file);
    if (fuse_reply_create(fuse, &reply, file)) {
        fs_release(request.fs, opened.handle);
        fs_forget(request.fs, reply.ino, 1);
    }
}

static void on_release(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
    struct session *session = fuse_req_userdata(fuse);
    struct fs_handle *handle = handle_of(fuse, file);

    if (handle)
        fs_release(session->fs, handle);
    fuse_reply_err(fuse, 0);
}

static void on_read(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    struct request request;
    struct fs_data data;
    /* Only a read that goes straight to a program names an owner. With O_DIRECT, not all do. */
    bool fills_pages = !file->lock_owner;

    request_begin_quick(&request, fuse);
    request.call.handle = handle_of(fuse, file);

    int error = fs_read(request.fs, &request.call, ino, offset, size, fills_pages, &data);
    if (!request_end(&request, error))
        return;
    fuse_reply_buf(fuse, (const char *)data.bytes, data.length);
    buffer_unref(data.owner);
}

static void on_write(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, const char *bytes, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
    int flags = file->writepage ? 0 : file->flags;
    struct request request;
    int error = -EROFS;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    if (request.call.handle)
        error =
            fs_write(request.fs, &request.call, request.call.handle, offset, bytes, size, flags);
    if (request_end(&request, error))
        fuse_reply_write(fuse, size);
}

static void on_flush(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
    struct request request;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    /* Without opens there is nothing to flush, and the kernel stops asking. */
    int error = request.session->hides_opens ? -ENOSYS : file->fh ? -EIO : 0;
    if (request.call.handle)
        error = fs_flush(request.fs, &request.call, request.call.handle, file->lock_owner);
    request_end_plain(&request, error);
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t ino, G_GNUC_UNUSED int data_only,
                     struct fuse_file_info *file)
{
    struct request request;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    request_end_plain(&request, fs_fsync(request.fs, &request.call, ino, handle_of(fuse, file)));
}

static void on_copy_file_range(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, off_t offset,
                               struct fuse_file_info *from, G_GNUC_UNUSED fuse_ino_t to_ino,
                               off_t to_offset, struct fuse_file_info *to, size_t size,
                               G_GNUC_UNUSED int flags)
{
    struct request request;
    uint64_t length = size;
    int error = -EROFS;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, to);
    if (handle_of(fuse, from) && request.call.handle)
        error = fs_copy(request.fs, &request.call, handle_of(fuse, from), offset,
                        handle_of(fuse, to), to_offset, &length);
    if (request_end(&request, error))
        fuse_reply_write(fuse, length);
}

static void on_fallocate(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, int mode, off_t offset,
                         off_t length, struct fuse_file_info *file)
{
    struct request request;

    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    request_end_plain(&request, request.call.handle
                                    ? fs_fallocate(request.fs, &request.call, request.call.handle,
                                                   mode, offset, length)
                                    : -EROFS);
}

static void on_lseek(fuse_req_t fuse, fuse_ino_t ino, off_t offset, int whence,
                     G_GNUC_UNUSED struct fuse_file_info *file)
{
    struct request request;
    uint64_t found = offset;

    request_begin_quick(&request, fuse);
    if (request_end(&request, fs_seek(request.fs, &request.call, ino, whence == SEEK_HOLE, &found)))
        fuse_reply_lseek(fuse, (off_t)found);
}

void add_data_operations(struct fuse_lowlevel_ops *operations)
{
    operations->open = on_open;
    operations->create = on_create;
    operations->release = on_release;
    operations->read = on_read;
    operations->write = on_write;
    operations->flush = on_flush;
    operations->fsync = on_fsync;
    operations->fallocate = on_fallocate;
    operations->lseek = on_lseek;
    operations->copy_file_range = on_copy_file_range;
}
