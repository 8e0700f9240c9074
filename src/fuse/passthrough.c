/* Lets the kernel read files of the cache by itself, where it and libfuse can. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cifscache/log.h"
#include "session.h"

#define UNAVAILABLE "passthrough is unavailable: "

#ifdef FUSE_CAP_PASSTHROUGH

/* From <linux/fuse.h> of Linux 6.9. libfuse's wrappers need a request, which a close may lack. */
struct backing_map {
    int32_t fd;
    uint32_t flags;
    uint64_t padding;
};
#define DEVICE_MAGIC 229
#define BACKING_OPEN _IOW(DEVICE_MAGIC, 1, struct backing_map)
#define BACKING_CLOSE _IOW(DEVICE_MAGIC, 2, uint32_t)

static int open_backing(void *context, int fd)
{
    struct session *session = context;
    int id = ioctl(fuse_session_fd(session->fuse), BACKING_OPEN, &(struct backing_map){.fd = fd});
    int error = errno;

    if (id > 0)
        return id;
    if (!atomic_exchange(&session->backing_refused, true))
        log_warning(UNAVAILABLE "the kernel refuses the files of the cache: %s",
                    error == ELOOP ? "they are on a stacked filesystem, such as overlayfs"
                                   : g_strerror(error));
    return 0;
}

/* It only drops a reference, and never waits. */
static void close_backing(void *context, int id)
{
    const struct session *session = context;

    ioctl(fuse_session_fd(session->fuse), BACKING_CLOSE, &(uint32_t){id});
}

void passthrough_negotiate(struct fuse_conn_info *connection, struct fs_kernel *kernel)
{
    if (!(connection->capable & FUSE_CAP_PASSTHROUGH)) {
        log_warning(UNAVAILABLE "it needs Linux 6.9, built with CONFIG_FUSE_PASSTHROUGH");
    } else if (geteuid() != 0) {
        log_warning(UNAVAILABLE "it needs root");
    } else {
        connection->want |= FUSE_CAP_PASSTHROUGH;
        kernel->open_backing = open_backing;
        kernel->close_backing = close_backing;
    }
}

void passthrough_describe(const struct fs_opened *opened, struct fuse_file_info *file)
{
    file->backing_id = opened->backing_id;
}

#else

void passthrough_negotiate(G_GNUC_UNUSED struct fuse_conn_info *connection,
                           G_GNUC_UNUSED struct fs_kernel *kernel)
{
    log_warning(UNAVAILABLE "it needs libfuse 3.17, and this program was built with %d.%d",
                FUSE_MAJOR_VERSION, FUSE_MINOR_VERSION);
}

void passthrough_describe(G_GNUC_UNUSED const struct fs_opened *opened,
                          G_GNUC_UNUSED struct fuse_file_info *file)
{
}

#endif
