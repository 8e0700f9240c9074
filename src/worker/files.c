/* Requests on open files. The daemon chooses the handles, and says when to close them. */
#include <errno.h>

#include "handle.h"

/* The server answers after each step, so a long copy is never taken for silence. */
#define COPY_STEP (UINT64_C(8) << 20)

static struct handle handles[WIRE_HANDLES];

static int report_attr(struct call *call, struct handle *handle)
{
    int error = handle->identified ? 0 : handle->ops->identify(call, handle);

    if (!error)
        call->reply.attr = handle->facts.attr;
    return error;
}

static int read_range(struct call *call, struct handle *handle)
{
    size_t length = MIN(call->request.length, REMOTE_IO_MAX);
    int error = library_seek(handle, call->request.offset);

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

static int with_read_handle(struct call *call, int (*use)(struct call *call, struct handle *handle))
{
    struct handle *handle = &handles[call->request.handle];
    int error = handle->ops ? 0 : library_open(call, handle, call->url, O_RDONLY);

    INVARIANT(error || handle->ops == &library_handle_ops);
    if (!error)
        error = use(call, handle);
    if (call->request.flags & REMOTE_ONCE)
        handle_close(call, handle);
    return error;
}

bool file_is_open(unsigned handle)
{
    return handles[handle].ops != NULL;
}

int file_open(struct call *call)
{
    return with_read_handle(call, report_attr);
}

int file_read(struct call *call)
{
    if (call->request.flags & REMOTE_ONCE && !file_is_open(call->request.handle) &&
        compound_read(call))
        return 0;
    return with_read_handle(call, read_range);
}

int file_write(struct call *call)
{
    return intent_run(call, &handles[call->request.handle]);
}

int file_close(struct call *call)
{
    return handle_close(call, &handles[call->request.handle]);
}

static int keep_copying(off_t copied G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
    return true;
}

static int copy_range(const struct wire_request *request, struct handle *from, struct handle *to)
{
    if (library_seek(from, request->offset) || library_seek(to, request->to_offset))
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

static int open_expected(struct call *call, struct handle *handle, const char *url, int flags,
                         uint64_t id)
{
    int error = library_open(call, handle, url, flags);

    if (error == -EISDIR) {
        call->reply.attr = (struct attr){.flags = ATTR_DIRECTORY};
        return -ESTALE;
    }
    if (!error && id)
        error = report_attr(call, handle);
    if (error)
        return error;
    return attr_same_file(&handle->facts.attr, &(struct attr){.id = id}) ? 0 : -ESTALE;
}

int file_copy(struct call *call)
{
    const struct wire_request *request = &call->request;
    struct handle from = {0};
    struct handle to = {0};
    int error = open_expected(call, &from, call->url, O_RDONLY, request->source_id);

    if (!error)
        error = open_expected(call, &to, call->to_url, O_RDWR, request->intent.expected.id);
    if (!error) {
        to.written = true;
        error = copy_range(request, &from, &to);
    }
    handle_close(call, &from);

    int close_error = handle_close(call, &to);
    return error ? error : close_error;
}
