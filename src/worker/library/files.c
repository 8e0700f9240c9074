/* Open files, and the requests that read or copy them. */
#include "private.h"

/* The server answers after each step, so a long copy is never taken for silence. */
#define COPY_STEP (UINT64_C(8) << 20)

int handle_open(struct task *task, struct handle *handle, const char *url, int flags)
{
    SMBCFILE *file = SMB(Open, url, flags, 0666);

    task->reply->trips++;
    if (!file)
        return session_error();
    *handle = (struct handle){.file = file, .written = flags & O_CREAT};
    return 0;
}

int handle_identify(struct task *task, struct handle *handle)
{
    struct stat status = {0};

    task->reply->trips++;
    if (SMB(Fstat, handle->file, &status) < 0)
        return session_error();
    handle->attr = attr_from_stat(&status);
    handle->identified = true;
    return 0;
}

int handle_seek(const struct handle *handle, uint64_t offset)
{
    return offset > INT64_MAX || SMB(Lseek, handle->file, (off_t)offset, SEEK_SET) < 0 ? -EFBIG : 0;
}

int handle_close(struct task *task, struct handle *handle)
{
    if (!handle->file)
        return 0;

    int error = SMB(Close, g_steal_pointer(&handle->file)) < 0 ? session_error() : 0;
    task->reply->trips++;
    if (!error || !handle->written)
        return 0;
    task->reply->flags |= REPLY_CLOSE_FAILED;
    return error;
}

static int report_attr(struct task *task, struct handle *handle)
{
    int error = handle->identified ? 0 : handle_identify(task, handle);

    if (!error)
        task->reply->attr = handle->attr;
    return error;
}

static int read_range(struct task *task, struct handle *handle)
{
    size_t most = transfer_limit(setup->read_max);
    int error = handle_seek(handle, task->request->offset);

    if (error)
        return error;
    for (size_t done = 0; done < task->request->length; done += most) {
        size_t length = MIN(task->request->length - done, most);
        ssize_t count = SMB(Read, handle->file, task->call->data + done, length);

        if (count < 0)
            return session_error();
        task->reply->value = done + count;
        task->reply->trips++;
        if ((size_t)count < length)
            break;
    }
    return report_attr(task, handle);
}

static int with_read_handle(struct task *task, int (*use)(struct task *task, struct handle *handle))
{
    struct handle *handle = task->handle;
    int error = handle->file ? 0 : handle_open(task, handle, task->url, O_RDONLY);

    if (!error)
        error = use(task, handle);
    if (call_closes_file(task->call))
        handle_close(task, handle);
    return error;
}

int file_open(struct task *task)
{
    return with_read_handle(task, report_attr);
}

int file_read(struct task *task)
{
    return with_read_handle(task, read_range);
}

int file_close(struct task *task)
{
    return handle_close(task, task->handle);
}

static int keep_copying(off_t copied G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
    return true;
}

static int copy_range(const struct wire_request *request, struct handle *from, struct handle *to)
{
    if (handle_seek(from, request->offset) || handle_seek(to, request->to_offset))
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

static int open_expected(struct task *task, struct handle *handle, const char *url, int flags,
                         uint64_t id)
{
    int error = handle_open(task, handle, url, flags);

    if (error == -EISDIR) {
        task->reply->attr = (struct attr){.flags = ATTR_DIRECTORY};
        return -ESTALE;
    }
    if (!error && id)
        error = report_attr(task, handle);
    if (error)
        return error;
    return attr_same_file(&handle->attr, &(struct attr){.id = id}) ? 0 : -ESTALE;
}

int file_copy(struct task *task)
{
    const struct wire_request *request = task->request;
    struct handle from = {0};
    struct handle to = {0};
    int error = open_expected(task, &from, task->url, O_RDONLY, request->source_id);

    if (!error)
        error = open_expected(task, &to, task->to_url, O_RDWR, request->intent.expected.id);
    if (!error) {
        shared->committed = request->id;
        to.written = true;
        error = copy_range(request, &from, &to);
    }
    if (!error && request->intent.steps & INTENT_RESIZE &&
        SMB(Ftruncate, to.file, (off_t)request->intent.size) < 0)
        error = session_error();
    handle_close(task, &from);

    int close_error = handle_close(task, &to);
    return error ? error : close_error;
}
