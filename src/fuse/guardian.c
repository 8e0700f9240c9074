/*
 * A small process that aborts the FUSE connection if the daemon is killed.
 *
 * Normally the daemon's death does that. But a thread that is sending an invalidation can be
 * waiting, beyond the reach of any signal, for a page whose read the dying daemon will never
 * answer. Then the daemon never finishes dying, and every program that uses the mount hangs with
 * it.
 */
#include <fcntl.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "session.h"

#define KERNEL_MINOR_BITS 20

static int open_connections(void)
{
    /* glibc wraps these calls only from 2.36 on. */
    int context = (int)syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC);

    /* Root need not rely on fusectl being mounted. */
    if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    return open("/sys/fs/fuse/connections", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static _Noreturn void guard(pid_t daemon, int ipc)
{
    sigset_t signals;
    dev_t device;
    char path[32];

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_NAME, "cifscache-guard");
    /* It comes when the daemon's main thread ends, whatever the others do. */
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    dup2(ipc, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    if (read(STDIN_FILENO, &device, sizeof(device)) != sizeof(device))
        _exit(0);

    /* Opened now: later the number might be that of another mount. */
    snprintf(path, sizeof(path), "%u/abort", major(device) << KERNEL_MINOR_BITS | minor(device));
    int abort_file = openat(open_connections(), path, O_WRONLY | O_CLOEXEC);

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    if (getppid() == daemon)
        while (sigwaitinfo(&signals, NULL) < 0)
            continue;
    _exit(write(abort_file, "1", 1) < 0);
}

void guardian_start(struct guardian *guardian)
{
    pid_t daemon = getpid();
    int ipc[2];

    *guardian = (struct guardian){.pid = -1, .ipc = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ipc) < 0)
        return;
    guardian->pid = fork();
    if (guardian->pid == 0)
        guard(daemon, ipc[1]);
    close(ipc[1]);
    guardian->ipc = ipc[0];
}

void guardian_watch(const struct guardian *guardian, dev_t device)
{
    send(guardian->ipc, &device, sizeof(device), MSG_NOSIGNAL);
}

void guardian_stop(struct guardian *guardian)
{
    if (guardian->pid > 0) {
        kill(guardian->pid, SIGKILL);
        waitpid(guardian->pid, NULL, 0);
    }
    if (guardian->ipc >= 0)
        close(guardian->ipc);
}
