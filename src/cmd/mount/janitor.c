#include "janitor.h"

#include <dirent.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/mount.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cifscache/seqpacket.h"

#define KERNEL_MINOR_BITS 20
#define LOOK_INTERVAL_US 1000
#define KEPT_FROM 60

enum remains {
    REMAINS_NONE,
    REMAINS_BLOCKED, /* threads that may wait for the mount, and write no file */
    REMAINS_ACTIVE,
};

static enum remains thread_remains(int threads, const char *id)
{
    char path[NAME_MAX + sizeof("/stat")];
    char line[128] = "";

    stpcpy(stpcpy(path, id), "/stat");

    int file = openat(threads, path, O_RDONLY | O_CLOEXEC);
    bool is_read = file >= 0 && read(file, line, sizeof(line) - 1) > 0;
    descriptors_close(&file, 1);
    if (!is_read || strstr(line, ") Z ") || strstr(line, ") X "))
        return REMAINS_NONE;
    return strstr(line, "(invalidate)") || strstr(line, "(replay)") ? REMAINS_BLOCKED
                                                                    : REMAINS_ACTIVE;
}

static enum remains process_remains(int threads)
{
    _Alignas(struct dirent64) char entries[4096];
    enum remains most = REMAINS_NONE;
    struct stat status;
    /* Its count of links is that of the threads, and of "." and "..". */
    nlink_t expected = fstat(threads, &status) == 0 && status.st_nlink > 2 ? status.st_nlink : 0;
    nlink_t seen = 0;

    lseek(threads, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(threads, entries, sizeof(entries))) > 0;) {
        for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *id = ((struct dirent64 *)(entries + at))->d_name;
            enum remains each = *id == '.' ? REMAINS_NONE : thread_remains(threads, id);

            most = MAX(most, each);
            seen++;
        }
    }
    /* The listing skips threads while others are ending. */
    return seen < expected ? REMAINS_ACTIVE : most;
}

static void close_all_but(int first, int last)
{
    close_range(0, first - 1, 0);
    close_range(last + 1, ~0U, 0);
}

/* glibc knows nothing of this process, so it allocates nothing. */
static _Noreturn void sweep(pid_t daemon, int guardian, int threads, int abort_file)
{
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_NAME, "cifscache-sweep");
    /* It comes when the daemon's main thread ends, whatever the others do. */
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    while (getppid() == daemon && sigwaitinfo(&signals, NULL) < 0)
        continue;

    for (enum remains remains; (remains = process_remains(threads)); usleep(LOOK_INTERVAL_US)) {
        if (poll(&(struct pollfd){guardian, POLLIN, 0}, 1, 0) > 0 && write(abort_file, "1", 1) > 0)
            break;
        if (remains == REMAINS_BLOCKED)
            close_all_but(guardian, abort_file);
    }
    _exit(0);
}

/* The three descriptors that it keeps lie in a row. */
int janitor_start(void)
{
    pid_t daemon = getpid();
    int opened[] = {(int)syscall(SYS_pidfd_open, getppid(), 0),
                    open("/proc/self/task", O_RDONLY | O_DIRECTORY), open("/dev/null", O_RDONLY)};
    int guardian = fcntl(opened[0], F_DUPFD_CLOEXEC, KEPT_FROM);
    int threads = fcntl(opened[1], F_DUPFD_CLOEXEC, KEPT_FROM);
    int abort_file = fcntl(opened[2], F_DUPFD_CLOEXEC, KEPT_FROM);

    descriptors_close(opened, G_N_ELEMENTS(opened));
    if (guardian < 0 || threads != guardian + 1 || abort_file != guardian + 2)
        return -1;
    if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0)
        sweep(daemon, guardian, threads, abort_file);
    return abort_file;
}

static int open_connections(void)
{
    /* glibc wraps these calls only from 2.36 on. */
    int context = (int)syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC);
    /* Root need not rely on fusectl being mounted. */
    int root =
        context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
            ? (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0)
            : open("/sys/fs/fuse/connections", O_PATH | O_DIRECTORY | O_CLOEXEC);

    descriptors_close(&context, 1);
    return root;
}

/* The file is opened now: later the number might be that of another mount. */
void janitor_watch(int janitor, dev_t device)
{
    g_autofree char *path =
        g_strdup_printf("%u/abort", major(device) << KERNEL_MINOR_BITS | minor(device));
    int fds[2] = {open_connections()};

    fds[1] = openat(fds[0], path, O_WRONLY | O_CLOEXEC);
    if (janitor >= 0 && fds[1] >= 0)
        dup3(fds[1], janitor, O_CLOEXEC);
    descriptors_close(fds, G_N_ELEMENTS(fds));
}
