/* The FUSE device, for the parts of the kernel's protocol that older libfuse does not offer. */
#include <linux/fuse.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "session.h"

/* FUSE_DIRECT_IO_ALLOW_MMAP, of Linux 6.6. */
#define FLAG2_MAPS_DIRECT_FILES (1U << 4)

static ssize_t read_request(int fd, void *buffer, size_t size, void *context)
{
    struct session *session = context;
    ssize_t length = read(fd, buffer, size);
    const struct {
        struct fuse_in_header head;
        struct fuse_init_in init;
    } *request = buffer;

    if (length >= (ssize_t)sizeof(*request) && request->head.opcode == FUSE_INIT) {
        session->maps_direct_files = session->config->cache == CACHE_NONE &&
                                     request->init.flags & FUSE_INIT_EXT &&
                                     request->init.flags2 & FLAG2_MAPS_DIRECT_FILES;
        session->init_request = request->head.unique;
    }
    return length;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    struct session *session = context;
    const struct fuse_out_header *head = parts[0].iov_base;

    if (head->unique && head->unique == session->init_request) {
        session->init_request = 0;
        if (count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out)) {
            struct fuse_init_out *init = parts[1].iov_base;

            /* Or the kernel would ask for security.capability before every write. */
            init->flags |= FUSE_HANDLE_KILLPRIV_V2;
            init->flags |= session->maps_direct_files ? FUSE_INIT_EXT : 0;
            init->flags2 |= session->maps_direct_files ? FLAG2_MAPS_DIRECT_FILES : 0;
        }
    }
    return writev(fd, parts, count);
}

int device_attach(struct session *session)
{
    static const struct fuse_custom_io calls = {.writev = write_reply, .read = read_request};

    return fuse_session_custom_io(session->fuse, &calls, fuse_session_fd(session->fuse));
}
