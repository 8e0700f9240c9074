#include "cifscache/seqpacket.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONTROL_BYTES CMSG_SPACE(SEQPACKET_FDS_MAX * sizeof(int))

int seqpacket_open(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

int seqpacket_send(int socket, const void *bytes, size_t length, const int *fds, size_t count,
                   int flags)
{
    _Alignas(struct cmsghdr) char control[CONTROL_BYTES] = {0};
    struct iovec part = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    size_t sent = 0;

    while (sent < count && fds[sent] >= 0)
        sent++;
    if (sent) {
        struct cmsghdr *header = (struct cmsghdr *)control;

        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(sent * sizeof(int));
        header->cmsg_len = CMSG_LEN(sent * sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), fds, sent * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t seqpacket_receive(int socket, void *bytes, size_t room, int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CONTROL_BYTES];
    struct iovec part = {bytes, room};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_LEN(count * sizeof(int)),
    };
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    /* If the peer has left a message unread, this comes once, before its own last messages. */
    if (length < 0 && errno == ECONNRESET)
        length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    const struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    for (size_t i = 0; i < count; i++)
        fds[i] = -1;
    if (header && count)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return MAX(length, 0);
}

void descriptors_close(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            g_close(fds[i], NULL); /* a worker has a close() of its own */
        fds[i] = -1;
    }
}

int variant_to_descriptor(GVariant *value)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(value);
    size_t size = g_variant_get_size(owned);
    int fd = memfd_create("cifscache-value", MFD_CLOEXEC);

    if (fd >= 0 && write(fd, g_variant_get_data(owned), size) != (ssize_t)size)
        descriptors_close(&fd, 1);
    return fd;
}

GVariant *variant_from_descriptor(int fd, const char *type)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GBytes) bytes = file ? g_mapped_file_get_bytes(file) : g_bytes_new(NULL, 0);

    return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), bytes, false));
}
