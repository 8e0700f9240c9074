#include "guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arguments.h"
#include "background.h"
#include "cifscache/mount.h"
#include "cifscache/seqpacket.h"
#include "service.h"

#define GUARDIAN_FD 3
/* So many failures within a minute end the mount. A daemon that serves may be killed at will. */
#define FAILURES_MAX 5
#define FAILURES_WINDOW (60 * SECOND)
#define FAILED_START_PAUSE (200 * MILLISECOND)
/* Its descriptors close a moment before its end is reported. */
#define REAPING_TIME (200 * MILLISECOND)
#define NO_STATUS (-1)

struct child {
    pid_t pid;
    int socket; /* -1 if there is none */
    int status; /* of waitpid() */
    bool has_served;
    bool is_stopping;
    bool is_leaving;
};

struct guardian {
    const char *source;
    const char *mount_point;
    char *program;
    bool must_report; /* to the caller that waits for the mount */
    bool is_told_to_end;
    struct child serving;
    struct child successor;
    int estate[ESTATE_COUNT];
    struct note count;              /* the device, and how often a daemon has taken over */
    usec_t failed_at[FAILURES_MAX]; /* the latest first */
};

static const struct child no_child = {.socket = -1, .status = NO_STATUS};

int note_send(int socket, struct note note, const int *fds, size_t count)
{
    return seqpacket_send(socket, &note, sizeof(note), fds, count, 0);
}

int note_send_text(int socket, enum note_kind kind, const char *text)
{
    struct note note = {.kind = kind};

    g_strlcpy(note.text, text, sizeof(note.text));
    return note_send(socket, note, NULL, 0);
}

struct note note_receive(int socket, int *fds, size_t count)
{
    struct note note = {0};

    seqpacket_receive(socket, &note, sizeof(note) - 1, fds, count);
    return note;
}

/* From the installed program, which an upgrade may have replaced. `predecessor` may be -1. */
static int start_successor(struct guardian *guardian, int predecessor)
{
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), GUARDIAN_VARIABLE, G_STRINGIFY(GUARDIAN_FD), true);
    char *arguments[] = {guardian->program, (char *)guardian->source, (char *)guardian->mount_point,
                         NULL};
    const int fds[] = {guardian->estate[ESTATE_LEDGER], guardian->estate[ESTATE_RECIPE],
                       predecessor};
    posix_spawn_file_actions_t files;
    int ends[2];
    pid_t pid;
    int error = seqpacket_open(ends);

    if (error)
        return error;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], GUARDIAN_FD);
    error = -posix_spawn(&pid, guardian->program, &files, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }
    guardian->successor = (struct child){pid, ends[0], .status = NO_STATUS};
    note_send(ends[0], (struct note){.kind = NOTE_STAND_BY}, fds, G_N_ELEMENTS(fds));
    return 0;
}

static void dismiss_successor(struct guardian *guardian)
{
    if (guardian->successor.pid && guardian->successor.status == NO_STATUS)
        kill(guardian->successor.pid, SIGKILL);
    descriptors_close(&guardian->successor.socket, 1);
    guardian->successor = no_child;
}

static void call_successor(struct guardian *guardian, int predecessor)
{
    dismiss_successor(guardian);

    int error = start_successor(guardian, predecessor);
    if (error) {
        g_autofree char *cause =
            g_strdup_printf("cannot run %s: %s", guardian->program, g_strerror(-error));

        note_send_text(predecessor, NOTE_REFUSAL, cause);
    }
}

static void signal_daemon(const struct guardian *guardian)
{
    if (guardian->is_told_to_end && guardian->serving.status == NO_STATUS)
        kill(guardian->serving.pid, SIGTERM);
}

static void take_estate(struct guardian *guardian, const struct note *note, int *fds)
{
    descriptors_close(guardian->estate, ESTATE_COUNT);
    for (int i = 0; i < ESTATE_COUNT; i++) {
        guardian->estate[i] = fds[i];
        fds[i] = -1;
    }
    guardian->count.device = note->device;
    guardian->serving.has_served = true;
    if (guardian->must_report && !background_report(EXIT_SUCCESS))
        guardian->is_told_to_end = true;
    guardian->must_report = false;
    signal_daemon(guardian);
}

/* False once the daemon's descriptors are closed, and so its cache and its journal free. */
static bool take_note(struct guardian *guardian)
{
    int fds[ESTATE_COUNT];
    struct note note = note_receive(guardian->serving.socket, fds, ESTATE_COUNT);

    if (note.kind == NOTE_SERVING)
        take_estate(guardian, &note, fds);
    if (note.kind == NOTE_NOTIFY)
        service_notify(note.text);
    if (note.kind == NOTE_CALL_SUCCESSOR)
        call_successor(guardian, fds[0]);
    if (note.kind == NOTE_DISMISS_SUCCESSOR || note.kind == NOTE_STOPPING)
        dismiss_successor(guardian);
    /* The listener stays with the daemon, for `sync`. */
    if (note.kind == NOTE_STOPPING)
        descriptors_close(guardian->estate, ESTATE_COUNT);
    guardian->serving.is_stopping |= note.kind == NOTE_STOPPING;
    guardian->serving.is_leaving |= note.kind == NOTE_LEAVING;
    descriptors_close(fds, ESTATE_COUNT);
    return note.kind;
}

/* As the subreaper it also gets what its daemons leave behind. */
static void reap(struct guardian *guardian)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == guardian->serving.pid)
            guardian->serving.status = status;
        if (pid == guardian->successor.pid)
            guardian->successor.status = status;
    }
}

static void await_end_of_daemon(struct guardian *guardian, int signals)
{
    struct pollfd fds[] = {{guardian->serving.socket, POLLIN, 0}, {signals, POLLIN, 0}};
    struct signalfd_siginfo signal;

    while (TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) > 0 &&
           (!fds[0].revents || take_note(guardian))) {
        if (!fds[1].revents || read(signals, &signal, sizeof(signal)) < 0)
            continue;
        reap(guardian);
        if (signal.ssi_signo != SIGCHLD) {
            guardian->is_told_to_end = true;
            signal_daemon(guardian);
        }
    }
    usec_t deadline = clock_now() + REAPING_TIME;
    for (reap(guardian); guardian->serving.status == NO_STATUS && !guardian->serving.is_leaving &&
                         clock_now() < deadline;
         reap(guardian))
        g_usleep(MILLISECOND);
    descriptors_close(&guardian->serving.socket, 1);
}

/* A thread that is blocked in the kernel keeps a daemon from being reaped until the next serves. */
static char *describe_end(int status)
{
    if (status == NO_STATUS)
        return g_strdup("was killed");
    if (WIFSIGNALED(status))
        return g_strdup_printf("died of SIG%s", sigabbrev_np(WTERMSIG(status)));
    return g_strdup_printf("exited with code %d", WEXITSTATUS(status));
}

/* Returns whether there have been too many. */
static bool count_failure(struct guardian *guardian)
{
    usec_t *times = guardian->failed_at;

    memmove(times + 1, times, (FAILURES_MAX - 1) * sizeof(*times));
    times[0] = clock_now();
    return times[FAILURES_MAX - 1] && times[0] - times[FAILURES_MAX - 1] < FAILURES_WINDOW;
}

/* Gets a successor ready. On failure `*cause` says why the mount has to end. */
static bool recover(struct guardian *guardian, char **cause)
{
    const struct child *dead = &guardian->serving;
    g_autofree char *end = describe_end(dead->status);
    bool was_killed = dead->status == NO_STATUS ||
                      (WIFSIGNALED(dead->status) && WTERMSIG(dead->status) == SIGKILL);

    dismiss_successor(guardian);
    guardian->count.crashes++;
    if (!(was_killed && dead->has_served) && count_failure(guardian)) {
        *cause =
            g_strdup_printf("the daemon has failed %d times within a minute, and the last one %s",
                            FAILURES_MAX, end);
        return false;
    }
    log_warning("the daemon %s; starting another", end);
    if (!dead->has_served)
        g_usleep(FAILED_START_PAUSE);

    /* Closing the clone fails the requests that were read from it. Without one they would hang. */
    bool has_clone = guardian->estate[ESTATE_REQUESTS] >= 0;
    if (!mount_resend_requests(guardian->estate[ESTATE_DEVICE])) {
        descriptors_close(&guardian->estate[ESTATE_REQUESTS], 1);
        if (!has_clone && dead->has_served) {
            *cause =
                g_strdup_printf("the daemon %s, and its requests can only be failed that way", end);
            return false;
        }
    }

    int error = start_successor(guardian, -1);
    if (error)
        *cause = g_strdup_printf("the daemon %s, and %s cannot be run: %s", end, guardian->program,
                                 g_strerror(-error));
    return !error;
}

static int give_up(struct guardian *guardian, const char *cause)
{
    log_error("unmounting %s: %s", guardian->mount_point, cause);
    service_failed(-1, cause);
    descriptors_close(guardian->estate, ESTATE_COUNT);
    mount_abandon(guardian->mount_point, guardian->count.device);
    return EXIT_SYSTEM;
}

static int exit_code_of(struct child *daemon)
{
    if (daemon->status == NO_STATUS)
        waitpid(daemon->pid, &daemon->status, 0);
    if (WIFEXITED(daemon->status))
        return WEXITSTATUS(daemon->status);

    g_autofree char *end = describe_end(daemon->status);
    log_error("the daemon %s", end);
    return EXIT_SYSTEM;
}

static int guard(struct guardian *guardian, int signals)
{
    for (;;) {
        g_autofree char *cause = NULL;

        await_end_of_daemon(guardian, signals);
        if (guardian->estate[ESTATE_DEVICE] < 0)
            return exit_code_of(&guardian->serving);

        struct note order = guardian->count;
        order.is_orderly = guardian->serving.is_leaving && guardian->successor.pid;
        if (!order.is_orderly && !recover(guardian, &cause))
            return give_up(guardian, cause);
        order.kind = NOTE_TAKE_OVER;
        order.restarts = ++guardian->count.restarts;
        order.crashes = guardian->count.crashes;
        guardian->serving = guardian->successor;
        guardian->successor = no_child;
        note_send(guardian->serving.socket, order, guardian->estate, ESTATE_COUNT);
    }
}

int guardian_run(const char *source, const char *mount_point, bool foreground, int *socket)
{
    sigset_t heeded;
    int ends[2];

    sigprocmask(SIG_BLOCK, NULL, &heeded);
    sigaddset(&heeded, SIGCHLD);
    sigprocmask(SIG_BLOCK, &heeded, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t pid = seqpacket_open(ends) ? -1 : fork();
    if (pid == 0) {
        close(ends[0]);
        *socket = ends[1];
        return GO_ON;
    }

    int signals = pid < 0 ? -1 : signalfd(-1, &heeded, SFD_CLOEXEC);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    struct guardian guardian = {source,
                                mount_point,
                                program ? program : program_invocation_name,
                                .must_report = !foreground,
                                .successor = no_child,
                                .estate = {-1, -1, -1, -1, -1}};
    int code = EXIT_SYSTEM;

    if (signals < 0) {
        log_error("cannot start the daemon: %s", g_strerror(errno));
    } else {
        close(ends[1]);
        prctl(PR_SET_NAME, "cifscache-guard");
        guardian.serving = (struct child){pid, ends[0], .status = NO_STATUS};
        code = guard(&guardian, signals);
    }
    if (guardian.must_report)
        background_report(code);
    return code;
}
