/* What we ask of the kernel, and what we tell its caches. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "cifscache/check.h"
#include "cifscache/journal.h"
#include "session.h"

#define READAHEAD_KIB 1024
/* The kernel's read-ahead for a hit must not queue behind that for misses. */
#define BACKGROUND_REQUESTS_MAX 2048

static struct fuse_session *fuse_of(void *session)
{
    return ((struct session *)session)->fuse;
}

static void expire_attr(void *session, uint64_t ino)
{
    MAY_BLOCK();
    fuse_lowlevel_notify_inval_inode(fuse_of(session), ino, -1, 0);
}

static void drop_data(void *session, uint64_t ino, uint64_t offset, uint64_t length)
{
    MAY_BLOCK();
    fuse_lowlevel_notify_inval_inode(fuse_of(session), ino, (off_t)offset, (off_t)length);
}

static void drop_entry(void *session, uint64_t parent, const char *name)
{
    MAY_BLOCK();
    fuse_lowlevel_notify_inval_entry(fuse_of(session), parent, name, strlen(name));
}

/* Gentler than dropping, which also evicts the pages and detaches mounts below the name. */
void kernel_expire_entry(void *session, uint64_t parent, const char *name)
{
    MAY_BLOCK();
#if defined(HAVE_EXPIRE_ENTRY)
    int error = fuse_lowlevel_notify_expire_entry(fuse_of(session), parent, name, strlen(name));
#else
    int error = fuse_lowlevel_notify_expire_entry(fuse_of(session), parent, name, strlen(name),
                                                  FUSE_LL_EXPIRE_ONLY);
#endif
    if (error == -ENOSYS)
        drop_entry(session, parent, name);
}

static bool store(void *session, uint64_t ino, uint64_t offset, const struct buffer *data)
{
    struct fuse_bufvec vector = FUSE_BUFVEC_INIT(data->length);

    MAY_BLOCK();
    vector.buf[0].mem = (void *)data->bytes;
    return !fuse_lowlevel_notify_store(fuse_of(session), ino, (off_t)offset, &vector, 0);
}

static struct fs_kernel kernel_caches(struct session *session)
{
    return (struct fs_kernel){
        .expire_attr = expire_attr,
        .drop_data = drop_data,
        .expire_entry = kernel_expire_entry,
        .drop_entry = drop_entry,
        .store = store,
        .before_blocking = loop_step_aside,
        .context = session,
    };
}

void kernel_negotiate(void *context, struct fuse_conn_info *connection)
{
    struct session *session = context;
    const struct config *config = session->config;
    struct fs_kernel kernel = kernel_caches(session);

    if (config->passthrough)
        passthrough_negotiate(connection, &kernel);

    bool strict = config->cache == CACHE_STRICT;
    bool needs_opens = !config->read_only || config->inotify || config->cache != CACHE_LOOSE ||
                       kernel.open_backing || (config->nocache && config->nocache->len);

    connection->want |= connection->capable & (FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_PARALLEL_DIROPS |
                                               FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_ATOMIC_O_TRUNC);
    connection->want &= ~(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_SPLICE_READ);
    connection->max_background = BACKGROUND_REQUESTS_MAX;
    connection->congestion_threshold = BACKGROUND_REQUESTS_MAX;
    connection->max_write =
        device_fix_max_write(session, MIN(EDIT_BYTES_MAX, config_largest_write(config)));
    connection->time_gran = 100;
    session->hides_opens = !needs_opens && connection->capable & FUSE_CAP_NO_OPEN_SUPPORT;
    session->hides_directory_opens =
        !strict && config->dir_actimeo && connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
    kernel.hides_opens = session->hides_opens;
    kernel.maps_direct_files = session->maps_direct_files;
    fs_attach(session->fs, &kernel);
}

void kernel_widen_readahead(dev_t device)
{
    g_autofree char *path =
        g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb", major(device), minor(device));
    FILE *file = fopen(path, "we");

    if (!file)
        return;
    fprintf(file, "%d\n", READAHEAD_KIB);
    fclose(file);
}
