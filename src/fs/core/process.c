#include "process.h"

#include <glib.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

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
