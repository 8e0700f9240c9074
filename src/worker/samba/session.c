/* The context of libsmbclient: its settings, and what its errors mean. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "samba.h"

#define NETBIOS_PORT 139

SMBCCTX *smb;

const struct wire_setup *setup;
static char *share_url;

/* With these two callbacks the library sends no echoes, and never replaces its connection. */
static int assume_alive(SMBCCTX *context G_GNUC_UNUSED, SMBCSRV *connection G_GNUC_UNUSED)
{
    return 0;
}

static int keep_connection(SMBCCTX *context G_GNUC_UNUSED, SMBCSRV *connection G_GNUC_UNUSED)
{
    return 1;
}

/* Connections to the targets of DFS links obey only this file, not the context's options. */
static int load_settings(void)
{
    const char *signing = setup->sign || setup->seal ? "required" : "default";
    int file = memfd_create("smb.conf", 0);

    if (file < 0)
        return -errno;
    dprintf(file,
            "[global]\n"
            "client min protocol = %s\n"
            "client max protocol = %s\n"
            "client signing = %s\n"
            "client smb encrypt = %s\n"
            "disable netbios = %s\n"
            "name resolve order = host\n"
            /* Without a place for its database, Samba shares no cached names with smbclient. */
            "name cache timeout = 0\n"
            "lock directory = /dev/null/none\n"
            "unix charset = UTF-8\n"
            "socket options = TCP_NODELAY\n"
            /* So that chmod can write back what stat reported. */
            "map archive = yes\n"
            "map system = yes\n"
            "map hidden = yes\n",
            setup->min_protocol, setup->max_protocol, signing, setup->seal ? "required" : "default",
            setup->port == NETBIOS_PORT ? "no" : "yes");

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    int error = smbc_setConfiguration(smb, path) < 0 ? -ENOEXEC : 0;
    close(file);
    return error;
}

/* Each call of the library makes an event loop of its own, which is costly with epoll. */
static void prefer_poll(void)
{
    void (*set_backend)(const char *name) = dlsym(RTLD_DEFAULT, "tevent_set_default_backend");

    if (set_backend)
        set_backend("poll");
}

int session_prepare(const struct wire_setup *given)
{
    int error = overrides_check();

    if (error)
        return error;
    setup = given;
    prefer_poll();
    smb = smbc_new_context();
    if (!smb)
        return -ENOMEM;

    error = load_settings();
    if (error)
        return error;
    smbc_setTimeout(smb, 0); /* the daemon keeps the deadlines */
    smbc_setFunctionCheckServer(smb, assume_alive);
    smbc_setFunctionRemoveUnusedServer(smb, keep_connection);
    login_prepare();
    if (!smbc_init_context(smb))
        return -errno;

    sockets_prepare(setup);
    return 0;
}

void session_choose_share(const struct wire_login *login)
{
    /* Escaped, the colons of an IPv6 address are not taken for a port. */
    g_autofree char *server = g_uri_escape_string(login->server, NULL, FALSE);
    g_autofree char *share = g_uri_escape_string(login->share, NULL, FALSE);

    share_url = g_strdup_printf("smb://%s/%s", server, share);
    smbc_setPort(smb, g_ascii_strcasecmp(login->server, setup->server) ? SMB_PORT : setup->port);
}

char *session_url(const char *path)
{
    GString *url = g_string_new(share_url);

    if (*path)
        g_string_append_uri_escaped(g_string_append_c(url, '/'), path, "/", FALSE);
    return g_string_free(url, FALSE);
}

bool is_network_error(int error)
{
    return error == ECONNREFUSED || error == ECONNABORTED || error == ENETRESET || error == EPIPE ||
           error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH ||
           error == ESHUTDOWN;
}

void session_begin_call(void)
{
    ASSERT_MAIN_THREAD();
    overrides = (struct overrides){0};
    errno = 0;
}

static uint32_t last_status(void)
{
    if (overrides.resolve_status)
        return overrides.resolve_status;
    if (overrides.rename_status)
        return overrides.rename_status;
    return overrides.times_status ? overrides.times_status : overrides.status;
}

/* Whether a DFS lookup failed on the path itself, and not on the way to another server. */
static bool is_about_path(uint32_t status)
{
    return status == STATUS_OBJECT_PATH_NOT_FOUND || status == STATUS_OBJECT_NAME_INVALID ||
           status == STATUS_NOT_A_DIRECTORY || status == STATUS_DELETE_PENDING ||
           status_errno(status) == EACCES || status_errno(status) == EBUSY;
}

/* A target that cannot be reached says nothing about our own session. */
static bool is_about_session(uint32_t status)
{
    return status_meaning(status) == MEANS_LOST && status != STATUS_CONNECTION_REFUSED &&
           status != STATUS_NETWORK_UNREACHABLE && status != STATUS_HOST_UNREACHABLE &&
           status != STATUS_IO_TIMEOUT;
}

bool session_answers(void)
{
    struct stat status;

    if (SMB(Stat, share_url, &status) == 0)
        return true;
    if (status_is_transient(overrides.status))
        ipc_report_loss();
    return errno == EACCES && !sockets_broken();
}

/* The library cannot repeat one step of a call, so "try again" takes a new connection. */
int session_error(void)
{
    uint32_t status = last_status();
    int error = status ? status_errno(status) : errno;

    if (sockets_broken())
        ipc_report_loss();
    if (overrides.resolve_status && !is_about_path(status) && !is_about_session(status))
        return -EHOSTUNREACH;
    if (is_network_error(error) || status_meaning(status) == MEANS_LOST ||
        status_is_transient(status))
        ipc_report_loss();
    if (status && error != EIO)
        return -error;

    /* The library made the errno up, or the status is a strange one. */
    if (!session_answers())
        ipc_report_loss();
    return error > 0 && error != EINVAL ? -error : -EIO;
}

bool session_met_deleted_file(void)
{
    return last_status() == STATUS_DELETE_PENDING;
}

int session_status_error(uint32_t status)
{
    if (status_meaning(status) == MEANS_LOST)
        ipc_report_loss();
    return status_is_transient(status) ? -EHOSTDOWN : -status_errno(status);
}
