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
    struct guardian guardian;
    dev_t device;
    int ended_fd;
    struct loop *loop;
    bool mounted;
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

static bool has_option(const struct config *config, const char *name)
{
    return g_ptr_array_find_with_equal_func(config->fuse_options, name, g_str_equal, NULL);
}

static char *mount_options(const struct config *config)
{
    g_autofree char *source = g_strconcat("fsname=", config->source, NULL);
    char *options = NULL;

    fuse_opt_add_opt_escaped(&options, source);
    fuse_opt_add_opt(&options, "subtype=cifscache");
    /* The kernel would refuse the replayed calls, so then the filesystem refuses the others. */
    if (config->read_only && !config->inotify)
        fuse_opt_add_opt(&options, "ro");
    if (geteuid() == 0 && !has_option(config, "allow_root"))
        fuse_opt_add_opt(&options, "allow_other");
    /* Wherever other users can come in, the modes must hold for them. */
    if (!config->noperm &&
        (geteuid() == 0 || has_option(config, "allow_other") || has_option(config, "allow_root")))
        fuse_opt_add_opt(&options, "default_permissions");
    for (unsigned i = 0; i < config->fuse_options->len; i++)
        fuse_opt_add_opt_escaped(&options, config->fuse_options->pdata[i]);
    return options;
}

static int open_session(struct mount *mount, char **cause)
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
    collecting_messages = true;
    session->fuse = fuse_session_new(&arguments, &operations, sizeof(operations), session);
    fuse_opt_free_args(&arguments);
    mount->mounted =
        session->fuse && !fuse_session_mount(session->fuse, session->config->mount_point);
    collecting_messages = false;
    if (mount->mounted && !device_attach(session))
        return 0;
    *cause = g_strdup_printf("FUSE is unavailable, or refuses to mount on %s%s%s",
                             session->config->mount_point, *libfuse_message ? ": " : "",
                             libfuse_message);
    return -ENODEV;
}

static int start_serving(struct mount *mount, char **cause)
{
    const char *path = mount->session.config->mount_point;
    struct statx status;

    mount->ended_fd = eventfd(0, EFD_CLOEXEC);

    int error = mount->ended_fd < 0 ? errno : 0;
    if (!error && !(mount->loop = loop_start(mount->session.fuse, mount->ended_fd)))
        error = EAGAIN;
    /* Its answer follows that to INIT, which would undo the wider read-ahead. */
    if (!error && statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_TYPE, &status) < 0 &&
        errno == ENOTCONN)
        error = errno;
    if (error) {
        *cause = g_strdup_printf("the mount on %s does not answer: %s", path, g_strerror(error));
        return -error;
    }
    mount->device = mount_point_device(path);
    fs_set_device(mount->session.fs, mount->device);
    guardian_watch(&mount->guardian, mount->device);
    kernel_widen_readahead(mount->device);
    if (mount->session.replayer && (error = replayer_start(mount->session.replayer, mount->device)))
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
    return error;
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

    struct mount *mount = g_new0(struct mount, 1);
    mount->session.config = config;
    mount->ended_fd = -1;
    guardian_start(&mount->guardian);
    if ((error = fs_new(config, &mount->session.fs, cause)) ||
        (error = open_session(mount, cause)) || (error = start_serving(mount, cause))) {
        mount_free(mount);
        return error;
    }
    *result = mount;
    return 0;
}

struct fs *mount_fs(struct mount *mount)
{
    return mount->session.fs;
}

dev_t mount_device(const struct mount *mount)
{
    return mount->device;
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

    struct pollfd connection = {.fd = fuse_session_fd(mount->session.fuse)};
    bool ended = poll(&connection, 1, 0) > 0;
    loop_stop(g_steal_pointer(&mount->loop));
    /* After `umount -l` another mount may have taken the place; closing our end is then enough. */
    if (ended || !mount->device ||
        mount_point_device(mount->session.config->mount_point) == mount->device)
        fuse_session_unmount(mount->session.fuse);
    fuse_session_destroy(g_steal_pointer(&mount->session.fuse));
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
    guardian_stop(&mount->guardian);
    if (mount->ended_fd >= 0)
        close(mount->ended_fd);
    g_free(mount);
}
