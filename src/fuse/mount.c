/* Mounts, serves and unmounts. */
#include "cifscache/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "session.h"

struct mount {
    struct session session;

    dev_t device;
    int ended_fd;
    struct loop *loop;
    bool mounted;
    bool is_inherited;
};

/* What libfuse last said, which is all that it tells of why a mount failed. */
static _Thread_local char libfuse_message[256];
static _Thread_local bool collecting_messages;

G_GNUC_PRINTF(2, 0)
static void on_libfuse_message(enum fuse_log_level level, const char *format, va_list arguments)
{
    g_vsnprintf(libfuse_message, sizeof(libfuse_message), format, arguments);
    g_strchomp(libfuse_message);
    if (!collecting_messages)
        log_message(level <= FUSE_LOG_WARNING ? LEVEL_WARNING : LEVEL_DEBUG, "%s", libfuse_message);
}

static char *mount_options(const struct config *config)
{
    g_autofree char *source = g_strconcat("fsname=", config->source, NULL);
    char *options = NULL;

    fuse_opt_add_opt_escaped(&options, source);
    fuse_opt_add_opt(&options, "subtype=cifscache");
    g_autoptr(GPtrArray) flags = config_kernel_flags(config);
    for (unsigned i = 0; i < flags->len; i++)
        fuse_opt_add_opt_escaped(&options, flags->pdata[i]);
    return options;
}

static bool make_session(struct mount *mount)
{
    struct session *session = &mount->session;
    g_autofree char *options = mount_options(session->config);
    char *words[] = {"cifscache", "-o", options};
    struct fuse_args arguments = FUSE_ARGS_INIT(G_N_ELEMENTS(words), words);
    struct fuse_lowlevel_ops operations = {.init = kernel_negotiate};

    add_attribute_operations(&operations);
    add_name_operations(&operations);
    add_data_operations(&operations);
    if (!session->config->nobrl)
        add_lock_operations(&operations);
    if (session->config->inotify)
        session->replayer = replayer_new(session, &operations);
    fuse_set_log_func(on_libfuse_message);
    session->fuse = fuse_session_new(&arguments, &operations, sizeof(operations), session);
    fuse_opt_free_args(&arguments);
    return session->fuse;
}

static int open_session(struct mount *mount, char **cause)
{
    struct session *session = &mount->session;

    collecting_messages = true;
    mount->mounted =
        make_session(mount) && !fuse_session_mount(session->fuse, session->config->mount_point);
    collecting_messages = false;
    if (mount->mounted && !device_attach(session, fuse_session_fd(session->fuse)))
        return 0;
    *cause = g_strdup_printf("FUSE is unavailable, or refuses to mount on %s%s%s",
                             session->config->mount_point, *libfuse_message ? ": " : "",
                             libfuse_message);
    return -ENODEV;
}

static int start_loop(struct mount *mount, const GPtrArray *parked)
{
    mount->ended_fd = eventfd(0, EFD_CLOEXEC);
    if (mount->ended_fd < 0)
        return -errno;
    mount->loop = loop_start(&mount->session, parked, mount->ended_fd);
    return mount->loop ? 0 : -EAGAIN;
}

static int start_replayer(struct mount *mount)
{
    return mount->session.replayer ? replayer_start(mount->session.replayer, mount->device) : 0;
}

static int explain(const struct mount *mount, int error, char **cause)
{
    if (error)
        *cause = g_strdup_printf("the mount on %s does not answer: %s",
                                 mount->session.config->mount_point, g_strerror(-error));
    return error;
}

static int start_serving(struct mount *mount)
{
    const char *path = mount->session.config->mount_point;
    struct statx status;
    int error = start_loop(mount, NULL);

    if (error)
        return error;
    /* Its answer follows that to INIT, which would undo the wider read-ahead. */
    if (statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_TYPE, &status) < 0 && errno == ENOTCONN)
        return -errno;
    mount->device = mount_point_device(path);
    fs_set_device(mount->session.fs, mount->device);
    kernel_widen_readahead(mount->device);
    return start_replayer(mount);
}

static struct mount *mount_new(const struct config *config)
{
    return g_memdup2(
        &(struct mount){.session = {.config = config, .requests_fd = -1}, .ended_fd = -1},
        sizeof(struct mount));
}

static int check_fuse(char **cause)
{
    int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    /* fusermount3 may be able to open what we cannot. */
    if (device < 0 && errno != EACCES) {
        *cause =
            g_strdup_printf("FUSE is unavailable: cannot open /dev/fuse: %s", g_strerror(errno));
        return -ENODEV;
    }
    if (device >= 0)
        close(device);
    return 0;
}

int mount_start(const struct config *config, struct mount **result, char **cause)
{
    int error = check_fuse(cause);

    if (error || (error = mount_point_prepare(config->mount_point, cause)))
        return error;

    struct mount *mount = mount_new(config);
    if ((error = fs_new(config, &mount->session.fs, cause)) ||
        (error = open_session(mount, cause)) ||
        (error = explain(mount, start_serving(mount), cause))) {
        mount_free(mount);
        return error;
    }
    *result = mount;
    return 0;
}

int mount_inherit(const struct config *config, struct fs *fs, struct mount_device device,
                  const struct fs_legacy *legacy, struct mount **result, char **cause)
{
    struct mount *mount = *result = mount_new(config);

    mount->session.fs = fs;
    mount->session.requests_fd = device.requests_fd;
    mount->device = device.number;
    mount->is_inherited = true;
    fs_set_device(fs, device.number);

    int error = fs_take_over(fs, legacy, cause);
    if (error)
        return error;
    if (!make_session(mount) || device_attach(&mount->session, device.fd))
        return explain(mount, -ENODEV, cause);
    device_inherit(&mount->session, legacy->ledger);
    return 0;
}

int mount_resume(struct mount *mount, const struct fs_legacy *legacy, char **cause)
{
    /* After a crash the kernel sends those again too, or has failed them. */
    g_autoptr(GPtrArray) parked =
        legacy->is_orderly ? ledger_list(legacy->ledger, LEDGER_REQUEST) : NULL;

    mount->mounted = true;
    return explain(mount, start_loop(mount, parked) ?: start_replayer(mount), cause);
}

GArray *mount_hand_over(struct mount *mount)
{
    mount->session.is_pausing = true;
    fs_pause(mount->session.fs);
    loop_stop(g_steal_pointer(&mount->loop));
    return fs_hand_over(mount->session.fs);
}

void mount_abandon(const char *mount_point, dev_t device)
{
    mount_point_detach(mount_point, device);
}

struct fs *mount_fs(struct mount *mount)
{
    return mount->session.fs;
}

struct mount_device mount_device(const struct mount *mount)
{
    int fd = fuse_session_fd(mount->session.fuse);

    return (struct mount_device){
        fd, mount->session.requests_fd == fd ? -1 : mount->session.requests_fd, mount->device};
}

int mount_ended_fd(const struct mount *mount)
{
    return mount->ended_fd;
}

static void unmount(struct mount *mount)
{
    if (!mount->mounted)
        return;
    fs_detach(mount->session.fs);
    replayer_stop(mount->session.replayer);

    struct session *session = &mount->session;
    struct pollfd connection = {.fd = fuse_session_fd(session->fuse)};
    bool ended = poll(&connection, 1, 0) > 0;
    loop_stop(g_steal_pointer(&mount->loop));
    if (session->requests_fd >= 0 && session->requests_fd != connection.fd)
        close(session->requests_fd);
    /* After `umount -l` another mount may have taken the place; closing our end is then enough. */
    if (!mount->is_inherited && (ended || !mount->device ||
                                 mount_point_device(session->config->mount_point) == mount->device))
        fuse_session_unmount(session->fuse);
    fuse_session_destroy(g_steal_pointer(&session->fuse));
    if (mount->is_inherited && !ended)
        mount_point_detach(session->config->mount_point, mount->device);
    mount->mounted = false;
}

void mount_stop(struct mount *mount)
{
    unmount(mount);
    fs_drain(mount->session.fs);
}

void mount_free(struct mount *mount)
{
    unmount(mount);
    if (mount->session.fuse)
        fuse_session_destroy(mount->session.fuse);
    if (mount->session.fs)
        fs_free(mount->session.fs);
    replayer_free(mount->session.replayer);

    if (mount->ended_fd >= 0)
        close(mount->ended_fd);
    g_free(mount);
}
