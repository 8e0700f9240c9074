#include "service.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

#include "cifscache/fs_admin.h"
#include "guardian.h"

#define TICK_MS 1000
#define EXTENSION (90 * SECOND)

struct service {
    int guardian;
    struct fs *fs;
    pthread_t thread;
    int stop_fd;
    _Atomic bool stopping;
};

void service_notify(const char *state)
{
#ifdef HAVE_SYSTEMD
    sd_notify(0, state);
#else
    (void)state;
#endif
}

static bool notify(int guardian, const char *state)
{
    if (guardian < 0)
        service_notify(state);
    return guardian >= 0 && getenv("NOTIFY_SOCKET") &&
           !note_send_text(guardian, NOTE_NOTIFY, state);
}

void service_choose_log(void)
{
    struct stat stream;

    if (fstat(STDERR_FILENO, &stream) < 0)
        return;

    g_autofree char *identity =
        g_strdup_printf("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    if (g_strcmp0(getenv("JOURNAL_STREAM"), identity) == 0)
        log_to_system(false);
}

void service_failed(int guardian, const char *cause)
{
    g_autofree char *line = text_printable(cause);
    g_autofree char *state = g_strconcat("STATUS=", line, NULL);

    notify(guardian, state);
}

static void append_status_line(GString *state, const struct fs_status *status)
{
    static const char *const states[] = {"Online", "Offline", "Login refused"};
    g_autofree char *used = g_format_size_full(status->cache.used, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *limit = g_format_size_full(status->cache.limit, G_FORMAT_SIZE_IEC_UNITS);

    g_string_append_printf(state, "STATUS=%s; cache %s of %s", states[status->remote.state], used,
                           limit);
    if (status->pending_changes)
        g_string_append_printf(state, "; %" PRIu64 " to upload", status->pending_changes);
    if (status->refused_changes)
        g_string_append_printf(state, "; %" PRIu64 " refused", status->refused_changes);
    if (status->open_conflicts)
        g_string_append_printf(state, "; %" PRIu64 " in conflict", status->open_conflicts);
}

/* fs_status() takes the locks of every layer, so a deadlock in any stops the watchdog's pulse. */
static void *keep_reporting(void *argument)
{
    struct service *service = argument;
    struct pollfd stop = {service->stop_fd, POLLIN, 0};
    uint64_t requests = 0;

    do {
        g_autoptr(GString) state = g_string_new("WATCHDOG=1\n");
        struct fs_status status;

        fs_status(service->fs, &status);
        if (service->stopping && status.remote.requests != requests)
            g_string_append_printf(state, "EXTEND_TIMEOUT_USEC=%" PRId64 "\n", EXTENSION);
        requests = status.remote.requests;
        append_status_line(state, &status);
        fs_status_clear(&status);
        notify(service->guardian, state->str);
    } while (poll(&stop, 1, TICK_MS) <= 0);
    return NULL;
}

struct service *service_ready(int guardian, struct fs *fs)
{
    if (!notify(guardian, "READY=1"))
        return NULL;

    struct service *service = g_new0(struct service, 1);
    service->guardian = guardian;
    service->fs = fs;
    service->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (service->stop_fd < 0 || pthread_create(&service->thread, NULL, keep_reporting, service)) {
        log_warning("cannot report to systemd: out of threads or descriptors");
        close(service->stop_fd);
        g_clear_pointer(&service, g_free);
    }
    return service;
}

void service_stopping(struct service *service)
{
    if (!service)
        return;
    service->stopping = true;
    notify(service->guardian, "STOPPING=1");
}

void service_free(struct service *service)
{
    if (!service)
        return;
    eventfd_write(service->stop_fd, 1);
    pthread_join(service->thread, NULL);
    close(service->stop_fd);
    g_free(service);
}
