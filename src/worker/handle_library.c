/* Handles of libsmbclient: for every read, and for writes where compounds cannot be used. */
#include "handle.h"

int library_open(struct call *call, struct handle *handle, const char *url, int flags)
{
    SMBCFILE *file = SMB(Open, url, flags, 0666);

    call->reply.trips++;
    if (!file)
        return session_error();
    *handle = (struct handle){.ops = &library_handle_ops, .file = file, .written = flags & O_CREAT};
    return 0;
}

int library_seek(const struct handle *handle, uint64_t offset)
{
    return offset > INT64_MAX || SMB(Lseek, handle->file, (off_t)offset, SEEK_SET) < 0 ? -EFBIG : 0;
}

static int identify(struct call *call, struct handle *handle)
{
    struct stat status = {0};

    call->reply.trips++;
    if (SMB(Fstat, handle->file, &status) < 0)
        return session_error();
    handle->facts.attr = attr_from_stat(&status);
    handle->identified = handle->facts_are_current = true;
    return 0;
}

static int open_file(struct call *call, struct handle *handle, enum handle_purpose purpose)
{
    int error;

    /* The library sets attributes only by path, so nothing is opened for that. */
    if (purpose == OPEN_FOR_ATTRIBUTES) {
        error = name_describe(call, &handle->facts.attr);
        handle->identified = handle->facts_are_current = !error;
        return error;
    }
    error = library_open(call, handle, call->url,
                         purpose == OPEN_TO_CREATE ? O_RDWR | O_CREAT | O_EXCL : O_RDWR);
    return error ? error : identify(call, handle);
}

static int write_data(struct call *call, struct handle *handle)
{
    size_t length = call->request.length;
    int error = library_seek(handle, call->request.offset);

    if (error)
        return error;
    call->reply.trips++;
    return SMB(Write, handle->file, shared->data, length) == (ssize_t)length ? 0 : session_error();
}

static int set_size(struct call *call, struct handle *handle, uint64_t size)
{
    call->reply.trips++;
    return SMB(Ftruncate, handle->file, (off_t)size) < 0 ? session_error() : 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static int close_file(struct call *call, struct handle *handle, unsigned *steps G_GNUC_UNUSED)
{
    int error = SMB(Close, handle->file) < 0 ? session_error() : 0;

    call->reply.trips++;
    handle->file = NULL;
    /* The server may set the mtime of a written file only now. */
    if (handle->written)
        handle->facts_are_current = false;
    return handle_note_close(call, handle, error);
}

const struct handle_ops library_handle_ops = {
    .open = open_file,
    .identify = identify,
    .write = write_data,
    .set_size = set_size,
    .close = close_file,
};
