/*
 * cifscache-worker. The daemon starts it once; it loads libsmbclient, gives up its privileges, and
 * forks a worker for each command, which is ten times quicker than starting one afresh.
 *
 * It stays single-threaded, never touches the network, and holds a secret only while it forks.
 * It ends, and its workers with it, when no daemon holds its socket any more.
 */
#include <errno.h>
#include <grp.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cifscache/seqpacket.h"
#include "worker.h"

static struct wire_setup settings;
static pid_t workers[WIRE_SLOTS]; /* Only this process reaps them, so a number is never stale. */
static int setup_error;

static void die_with(pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(1);
}

/*
 * Kerberos reads tickets only from a real file. A tmpfs that is mounted nowhere keeps the copies
 * from other processes of the same user, and vanishes with the last worker.
 */
static int enter_private_directory(void)
{
    int context = (int)syscall(SYS_fsopen, "tmpfs", 0);

    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "size", "64m", 0) < 0 ||
        syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;

    /* It stays open: closing it would dissolve the mount. */
    int root = (int)syscall(SYS_fsmount, context, 0, MOUNT_ATTR_NOEXEC);
    if (root < 0 || fchdir(root) < 0 || chown(".", settings.uid, settings.gid) < 0 ||
        chmod(".", 0700) < 0)
        return -errno;
    close(context);
    return 0;
}

static int drop_privileges(void)
{
    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setgid(settings.gid) < 0 || setuid(settings.uid) < 0))
        return -errno;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
}

static int prepare(void)
{
    int error = chdir("/") < 0 ? -errno : 0;

    if (!error && settings.copies_tickets)
        error = enter_private_directory();
    if (!error)
        error = drop_privileges();
    return error ? error : session_prepare(&settings);
}

static void copy_tickets(unsigned slot, int original)
{
    char *name = settings.ticket_cache;

    g_snprintf(name, sizeof(settings.ticket_cache), "FILE:./tickets.%u", slot);

    int copy = open(strchr(name, ':') + 1, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    while (copy >= 0 && sendfile(copy, original, NULL, 1 << 20) > 0)
        continue;
    if (copy >= 0)
        close(copy);
    close(original);
}

static void refuse_spawn(int socket, int error)
{
    struct wire_reply reply = {.kind = WIRE_LOGIN, .value = LOGIN_NO_WORKER, .error = error};

    send(socket, &reply, sizeof(reply), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void spawn(struct wire_command *command, const int fds[WIRE_FD_COUNT], int child_signals)
{
    pid_t zygote = getpid();
    pid_t pid = setup_error ? -1 : fork();

    if (pid < 0) {
        refuse_spawn(fds[WIRE_FD_SOCKET], setup_error ? setup_error : -errno);
        return;
    }
    if (pid > 0) {
        workers[command->slot] = pid;
        return;
    }
    die_with(zygote);
    close(WIRE_CONTROL_FD);
    close(child_signals);
    if (fds[WIRE_FD_TICKETS] >= 0)
        copy_tickets(command->slot, fds[WIRE_FD_TICKETS]);
    ipc_open(fds[WIRE_FD_SOCKET], fds[WIRE_FD_SHARED]);
    serve(&command->login);
}

/* False once the daemon has hung up. */
static bool obey_command(int child_signals)
{
    int fds[WIRE_FD_COUNT];
    struct wire_command command;

    if (seqpacket_receive(WIRE_CONTROL_FD, &command, sizeof(command), fds, WIRE_FD_COUNT) <
            (ssize_t)sizeof(command.slot) ||
        command.slot >= WIRE_SLOTS)
        return false;
    if (workers[command.slot])
        kill(workers[command.slot], SIGKILL);
    workers[command.slot] = 0;
    if (fds[WIRE_FD_SHARED] >= 0)
        spawn(&command, fds, child_signals);

    explicit_bzero(&command, sizeof(command));
    descriptors_close(fds, WIRE_FD_COUNT);
    return true;
}

static void reap(int child_signals)
{
    struct signalfd_siginfo signal;
    pid_t pid;
    int status;

    if (read(child_signals, &signal, sizeof(signal)) < 0)
        return;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
            log_warning("a worker died of signal %d", WTERMSIG(status));
        for (unsigned slot = 0; slot < WIRE_SLOTS; slot++) {
            if (workers[slot] == pid)
                workers[slot] = 0;
        }
    }
}

/* A service manager signals the whole group, but the daemon needs its workers to finish. */
static int take_signals(void)
{
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGPIPE};
    sigset_t children;

    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    return signalfd(-1, &children, 0);
}

int main(void)
{
    closefrom(WIRE_CONTROL_FD + 1);
    if (recv(WIRE_CONTROL_FD, &settings, sizeof(settings), 0) != sizeof(settings) ||
        strncmp(settings.version, CIFSCACHE_VERSION, sizeof(settings.version)) != 0) {
        (void)fputs("cifscache-worker is run by cifscache-mount " CIFSCACHE_VERSION "\n", stderr);
        return 1;
    }
    int child_signals = take_signals();
    setup_error = child_signals < 0 ? -errno : prepare();

    faults_prepare();

    struct pollfd fds[] = {{WIRE_CONTROL_FD, POLLIN, 0}, {child_signals, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) > 0) {
        if (fds[1].revents)
            reap(child_signals);
        if (fds[0].revents && !obey_command(child_signals))
            break;
    }
    for (unsigned slot = 0; slot < WIRE_SLOTS; slot++) {
        if (workers[slot])
            kill(workers[slot], SIGKILL);
    }
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}
