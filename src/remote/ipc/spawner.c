#include "spawner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cifscache/seqpacket.h"
#include "identity.h"

#define WORKER_NAME "cifscache-worker"
#define NOBODY 65534
#define STOP_WAIT_MS 1000

/* Beside the running program: in a build tree, or in an installed one wherever it was moved. */
static char *find_program(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(self ? self : "/");
    const char *installed = INSTALLED_WORKER_DIR;
    const char *below_prefix =
        g_str_has_prefix(installed, INSTALLED_PREFIX) ? installed + strlen(INSTALLED_PREFIX) : "";
    const char *const places[] = {"worker", below_prefix};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(directory, "..", places[i], WORKER_NAME, NULL);

        if (access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return g_build_filename(installed, WORKER_NAME, NULL);
}

static void choose_user(struct wire_setup *setup, const struct config *config)
{
    bool as_cruid = config->security == SECURITY_KERBEROS && config->cruid != 0;
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];

    if (as_cruid)
        getpwuid_r(config->cruid, &entry, strings, sizeof(strings), &found);
    else
        getpwnam_r("nobody", &entry, strings, sizeof(strings), &found);
    setup->uid = as_cruid ? config->cruid : found ? found->pw_uid : NOBODY;
    setup->gid = found ? found->pw_gid : NOBODY;
    setup->copies_tickets = !as_cruid && geteuid() == 0 && ticket_file(config->ticket_cache);
}

int spawner_init(struct spawner *spawner, const struct config *config)
{
    struct wire_setup *setup = &spawner->setup;

    memset(spawner, 0, sizeof(*spawner));
    spawner->program = find_program();
    spawner->keeps_stderr = config->foreground;
    setup->port = config->port ? config->port : SMB_PORT;
    setup->security = config->security;
    setup->sign = config->sign;
    setup->seal = config->seal;
    setup->leases = config->leases;
    setup->domain_auto = config->domain_auto;
    setup->timeout = config->timeout;
    setup->snapshot = config->snapshot;
    setup->read_max = MIN(config->read_max, UINT32_MAX);
    setup->write_max = MIN(config->write_max, UINT32_MAX);
    choose_user(setup, config);

    bool fits =
        WIRE_SET_TEXT(setup->version, CIFSCACHE_VERSION) &&
        WIRE_SET_TEXT(setup->server, config->server) &&
        WIRE_SET_TEXT(setup->address, config->address ? config->address : config->server) &&
        WIRE_SET_TEXT(setup->ticket_cache, config->ticket_cache ? config->ticket_cache : "") &&
        WIRE_SET_TEXT(setup->min_protocol, config->min_protocol) &&
        WIRE_SET_TEXT(setup->max_protocol, config->max_protocol);
    return fits ? 0 : -ENAMETOOLONG;
}

void spawner_clear(struct spawner *spawner)
{
    g_free(spawner->program);
}

static char **worker_environment(void)
{
    static const char *const kept[] = {
        "KRB5_CONFIG",         "LD_LIBRARY_PATH", "LOCALDOMAIN",   "RES_OPTIONS",
#ifdef CIFSCACHE_FAULTS
        "CIFSCACHE_SMB_FAULT", "ASAN_OPTIONS",    "UBSAN_OPTIONS", "TSAN_OPTIONS",
#endif
    };
    char **environment = g_new0(char *, 1);

    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (g_getenv(kept[i]))
            environment = g_environ_setenv(environment, kept[i], g_getenv(kept[i]), TRUE);
    }
    return environment;
}

static int execute(struct spawner *spawner, int control)
{
    g_auto(GStrv) environment = worker_environment();
    char *arguments[] = {WORKER_NAME, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;
    pid_t pid;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, control, WIRE_CONTROL_FD);
    for (int fd = 0; fd <= (spawner->keeps_stderr ? STDOUT_FILENO : STDERR_FILENO); fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);

    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);

    int error = -posix_spawn(&pid, spawner->program, &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (!error)
        spawner->pid = pid;
    return error;
}

static int start_zygote(struct spawner *spawner)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    int error = send(ends[0], &spawner->setup, sizeof(spawner->setup), 0) < 0
                    ? -errno
                    : execute(spawner, ends[1]);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        spawner->socket = ends[0];
    return error;
}

void spawner_abandon(struct spawner *spawner)
{
    if (!spawner->pid)
        return;
    /* Kill the whole group: a newly forked worker has not yet set its parent-death signal. */
    kill(-spawner->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(spawner->pid, NULL, 0));
    close(spawner->socket);
    spawner->pid = 0;
}

void spawner_stop(struct spawner *spawner)
{
    if (!spawner->pid)
        return;
    shutdown(spawner->socket, SHUT_WR);
    poll(&(struct pollfd){.fd = spawner->socket, .events = POLLIN}, 1, STOP_WAIT_MS);
    spawner_abandon(spawner);
}

static int send_command(struct spawner *spawner, struct wire_command *command, size_t size,
                        const int *fds, size_t count)
{
    int error = seqpacket_send(spawner->socket, command, size, fds, count, MSG_DONTWAIT);

    if (error == -EPIPE || error == -ECONNRESET)
        spawner_abandon(spawner);
    return error;
}

void spawner_kill(struct spawner *spawner, unsigned slot)
{
    struct wire_command command = {.slot = slot};

    if (spawner->pid && send_command(spawner, &command, sizeof(command.slot), NULL, 0) < 0)
        spawner_abandon(spawner);
}

/* The size is fixed with memfd seals, since shrinking it would crash the daemon with SIGBUS. */
static int make_shared(struct ipc *ipc)
{
    int *fd = &ipc->memory;

    *fd = memfd_create(WORKER_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, sizeof(*ipc->shared)) < 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;

    return ipc_map(ipc);
}

int spawner_spawn(struct spawner *spawner, unsigned slot, const struct wire_login *login,
                  struct ipc *ipc)
{
    int error = spawner->pid ? 0 : start_zygote(spawner);
    int ends[2];

    if (error)
        return error;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    struct wire_command command = {.slot = slot, .login = *login};
    int fds[WIRE_FD_COUNT] = {ends[1], -1, -1};
    *ipc = (struct ipc){.socket = ends[0], .zygote = -1};
    if (spawner->setup.copies_tickets)
        fds[WIRE_FD_TICKETS] = open(ticket_file(spawner->setup.ticket_cache),
                                    O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    error = make_shared(ipc);
    fds[WIRE_FD_SHARED] = ipc->memory;
    if (!error)
        error = send_command(spawner, &command, sizeof(command), fds, WIRE_FD_COUNT);

    explicit_bzero(&command, sizeof(command));
    fds[WIRE_FD_SHARED] = -1;
    descriptors_close(fds, WIRE_FD_COUNT);
    if (error)
        ipc_close(ipc);
    return error;
}

int ipc_map(struct ipc *ipc)
{
    void *shared =
        mmap(NULL, sizeof(*ipc->shared), PROT_READ | PROT_WRITE, MAP_SHARED, ipc->memory, 0);

    if (shared == MAP_FAILED)
        return -errno;
    ipc->shared = shared;
    return 0;
}

void ipc_close(struct ipc *ipc)
{
    descriptors_close((int[]){ipc->socket, ipc->memory, ipc->zygote}, 3);
    if (ipc->shared)
        munmap(ipc->shared, sizeof(*ipc->shared));
    *ipc = (struct ipc){.socket = -1};
}
