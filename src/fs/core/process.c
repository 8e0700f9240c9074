#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "cifscache/path.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

static char *read_proc(pid_t pid, const char *file)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return g_steal_pointer(&text);
}

static uint64_t signal_set(const char *status, const char *label)
{
    const char *line = strstr(status, label);

    return line ? g_ascii_strtoull(line + strlen(label), NULL, 16) : 0;
}

bool process_is_told_to_end(pid_t pid)
{
    const uint64_t ending = SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) |
                            SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGHUP);
    g_autofree char *status = read_proc(pid, "status");

    if (!status)
        return false;
    uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
    return pending & ~signal_set(status, "\nSigBlk:") & ending;
}

/* The number of the system call that it is blocked in, and then its arguments. */
static char **blocked_call(pid_t pid)
{
    /* Its request can reach us before it has gone to sleep. */
    for (int attempt = 0; attempt < 100; attempt++) {
        g_autofree char *text = read_proc(pid, "syscall");

        if (!text)
            break;
        if (!g_str_has_prefix(text, "running"))
            return g_strsplit(text, " ", -1);
        g_usleep(1000);
    }
    return NULL;
}

static char *last_component_at(pid_t pid, const char *address)
{
    char path[PATH_MAX + 1] = "";
    struct iovec local = {path, PATH_MAX};
    struct iovec remote = {GSIZE_TO_POINTER(g_ascii_strtoull(address, NULL, 16)), PATH_MAX};

    process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return g_path_get_basename(path);
}

/* Where the old and the new path are among the words of blocked_call(). */
static bool find_rename_paths(long number, int *from, int *to)
{
    switch (number) {
#ifdef SYS_rename
    case SYS_rename:
        *from = 1;
        *to = 2;
        return true;
#endif
#ifdef SYS_renameat
    case SYS_renameat:
#endif
    case SYS_renameat2:
        *from = 2;
        *to = 4;
        return true;
    default:
        return false;
    }
}

bool process_is_changing_case(pid_t pid, const char *name)
{
    g_auto(GStrv) words = blocked_call(pid);
    int from;
    int to;

    if (!words || g_strv_length(words) < 5 ||
        !find_rename_paths(g_ascii_strtoll(words[0], NULL, 10), &from, &to))
        return false;

    g_autofree char *old_name = last_component_at(pid, words[from]);
    g_autofree char *new_name = last_component_at(pid, words[to]);
    return g_str_equal(new_name, name) && !g_str_equal(old_name, name) &&
           name_equal_folded(old_name, name);
}

static pid_t related_process(pid_t pid, const char *label)
{
    g_autofree char *status = read_proc(pid, "status");
    const char *line = status ? strstr(status, label) : NULL;

    return line ? (pid_t)g_ascii_strtoll(line + strlen(label), NULL, 10) : -1;
}

pid_t thread_process(pid_t thread)
{
    return related_process(thread, "\nTgid:");
}

pid_t thread_group(pid_t thread)
{
    return thread > 0 ? getpgid(thread) : -1;
}

bool thread_is_in_process(pid_t thread, pid_t process)
{
    return thread > 0 && process > 0 && (tgkill(process, thread, 0) == 0 || errno == EPERM);
}

bool thread_is_in_group(pid_t thread, pid_t group)
{
    return group > 0 && thread_group(thread) == group;
}

/* It sends no request to the file's filesystem, which may be this one. */
static bool leads_to(pid_t pid, int fd, dev_t device, uint64_t ino)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", pid, fd);
    struct statx status;

    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
           status.stx_ino == ino && makedev(status.stx_dev_major, status.stx_dev_minor) == device;
}

int process_find_file(pid_t pid, dev_t device, uint64_t ino, int likely)
{
    if (likely >= 0 && leads_to(pid, likely, device, ino))
        return likely;

    g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) descriptors = g_dir_open(path, 0, NULL);
    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
        int fd = (int)g_ascii_strtoll(name, NULL, 10);

        if (leads_to(pid, fd, device, ino))
            return fd;
    }
    return -1;
}

/* Where the kernel cannot compare them, the caller's check of the file has to do. */
pid_t process_parent_sharing(pid_t pid, int fd)
{
    pid_t parent = related_process(pid, "\nPPid:");
    long order = parent > 0 ? syscall(SYS_kcmp, pid, parent, KCMP_FILE, fd, fd) : 1;

    return order == 0 || (order < 0 && errno != EBADF) ? parent : -1;
}
