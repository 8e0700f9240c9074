/* Requests on open files. The daemon chooses the handles, and says when to close them. */
#include <errno.h>

#include "worker.h"

/* The server answers after each step, so a long copy is never taken for silence. */
#define COPY_STEP (UINT64_C(8) << 20)

struct handle {
    SMBCFILE *file;
    bool writable;
    bool has_attr;
    struct attr attr;
};

static struct handle handles[WIRE_HANDLES];

static int open_flags(const struct wire_request *request)
{
    if (!(request->flags & REMOTE_OPENS_TO_WRITE))
        return O_RDONLY;
    if (request->flags & REMOTE_MUST_CREATE)
        return O_RDWR | O_CREAT | O_EXCL;
    return O_RDWR | (request->flags & REMOTE_CREATE ? O_CREAT : 0) |
           (request->flags & REMOTE_EMPTY ? O_TRUNC : 0);
}

static int open_handle(struct call *call, struct handle *handle, const char *url, int flags)
{
    call->reply.trips++;
    *handle = (struct handle){.file = SMB(Open, url, flags, 0666), .writable = flags != O_RDONLY};
    return handle->file ? 0 : session_error();
}

static int close_handle(struct call *call, struct handle *handle)
{
    if (!handle->file)
        return 0;
    call->reply.trips++;

    int error = SMB(Close, handle->file) < 0 ? session_error() : 0;
    handle->file = NULL;
    return handle->writable ? error : 0;
}

static int seek(const struct handle *handle, uint64_t offset)
{
    return offset > INT64_MAX || SMB(Lseek, handle->file, (off_t)offset, SEEK_SET) < 0 ? -EFBIG : 0;
}

static int report_attr(struct call *call, struct handle *handle)
{
    struct stat status = {0};

    if (!handle->has_attr) {
        call->reply.trips++;
        if (SMB(Fstat, handle->file, &status) < 0)
            return session_error();
        handle->attr = attr_from_stat(&status);
        handle->has_attr = true;
    }
    call->reply.attr = handle->attr;
    return 0;
}

static int with_handle(struct call *call, int (*use)(struct call *call, struct handle *handle))
{
    const struct wire_request *request = &call->request;
    struct handle *handle = &handles[request->handle];
    int error = 0;

    shared->committed = request->id;
    if (!handle->file)
        error = open_handle(call, handle, call->url, open_flags(request));
    if (!error)
        error = use(call, handle);
    if (request->flags & REMOTE_ONCE) {
        int close_error = close_handle(call, handle);

        error = error ? error : close_error;
    }
    return error;
}

static int describe(struct call *call, struct handle *handle)
{
    return call->request.flags & REMOTE_WANT_ATTR ? report_attr(call, handle) : 0;
}

static int read_range(struct call *call, struct handle *handle)
{
    size_t length = MIN(call->request.length, REMOTE_IO_MAX);
    int error = seek(handle, call->request.offset);

    if (error)
        return error;
    if (length) {
        ssize_t count = SMB(Read, handle->file, shared->data, length);

        if (count < 0)
            return session_error();
        call->reply.value = count;
        call->reply.trips++;
    }
    return report_attr(call, handle);
}

static int write_range(struct call *call, struct handle *handle)
{
    size_t length = MIN(call->request.length, REMOTE_IO_MAX);
    int error = seek(handle, call->request.offset);

    if (error || !length)
        return error;
    call->reply.trips++;
    return SMB(Write, handle->file, shared->data, length) == (ssize_t)length ? 0 : session_error();
}

static int set_size(struct call *call, struct handle *handle)
{
    if (call->request.offset > INT64_MAX)
        return -EFBIG;
    call->reply.trips++;
    return SMB(Ftruncate, handle->file, (off_t)call->request.offset) < 0 ? session_error() : 0;
}

bool file_is_open(unsigned handle)
{
    return handles[handle].file != NULL;
}

int file_open(struct call *call)
{
    return with_handle(call, describe);
}

int file_read(struct call *call)
{
    if (call->request.flags & REMOTE_ONCE && !file_is_open(call->request.handle) &&
        compound_read(call))
        return 0;
    return with_handle(call, read_range);
}

int file_write(struct call *call)
{
    return with_handle(call, write_range);
}

int file_truncate(struct call *call)
{
    return with_handle(call, set_size);
}

int file_close(struct call *call)
{
    return close_handle(call, &handles[call->request.handle]);
}

static int keep_copying(off_t copied G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
    return true;
}

static int copy_range(const struct wire_request *request, struct handle *from, struct handle *to)
{
    if (seek(from, request->offset) || seek(to, request->to_offset))
        return -EFBIG;
    for (uint64_t left = request->length; left;) {
        off_t step = (off_t)MIN(left, COPY_STEP);
        off_t copied = SMB(Splice, from->file, to->file, step, keep_copying, NULL);

        if (copied <= 0 || copied > step)
            return session_error();
        left -= copied;
    }
    return 0;
}

int file_copy(struct call *call)
{
    struct handle from = {0};
    struct handle to = {0};
    int error = open_handle(call, &from, call->url, O_RDONLY);

    if (!error)
        error = open_handle(call, &to, call->to_url, O_RDWR);
    if (!error)
        error = copy_range(&call->request, &from, &to);
    close_handle(call, &from);

    int close_error = close_handle(call, &to);
    return error ? error : close_error;
}
