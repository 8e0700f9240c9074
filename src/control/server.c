/*
 * One thread accepts, and each client of root or of our own user gets another. A third kind keeps
 * the metrics file, so that a slow disk under it holds up no client. `lock` is a leaf.
 */
#include "cifscache/control.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cifscache/tasks.h"
#include "serve.h"

#define CLIENTS_MAX 64
#define METRICS_PERIOD (5 * SECOND)
#define LAST_ANSWERS_TIME (2 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)

struct control {
    struct subject subject;
    int stop_fd;
    struct tasks *threads;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    GPtrArray *clients;
    bool stopping;
};

struct client {
    struct control *control;
    struct wire wire;
};

/* Sleeps, and returns whether to go on. */
static bool rest(struct control *control, usec_t time)
{
    usec_t deadline = clock_now() + time;

    pthread_mutex_lock(&control->lock);
    while (!control->stopping && clock_now() < deadline)
        clock_wait(&control->changed, &control->lock, deadline);
    bool going_on = !control->stopping;
    pthread_mutex_unlock(&control->lock);
    return going_on;
}

static void run_client(void *argument)
{
    struct client *client = argument;
    struct control *control = client->control;

    serve_client(&control->subject, &client->wire);
    pthread_mutex_lock(&control->lock);
    g_ptr_array_remove_fast(control->clients, client);
    pthread_cond_broadcast(&control->changed);
    pthread_mutex_unlock(&control->lock);
    wire_close(&client->wire);
    g_free(client);
}

static bool admit(struct control *control, int fd)
{
    uid_t peer = wire_peer(fd);

    if (peer != 0 && peer != getuid())
        return false;

    pthread_mutex_lock(&control->lock);
    bool has_room = !control->stopping && control->clients->len < CLIENTS_MAX;
    if (has_room) {
        struct client *client = g_new(struct client, 1);

        *client = (struct client){control, wire_open(fd)};
        g_ptr_array_add(control->clients, client);
        tasks_add(control->threads, run_client, client);
    }
    pthread_mutex_unlock(&control->lock);
    return has_room;
}

static void accept_clients(void *argument)
{
    struct control *control = argument;
    struct pollfd fds[] = {{control->subject.setup.listener, POLLIN, 0},
                           {control->stop_fd, POLLIN, 0}};

    /* Those who are left waiting are a successor's. */
    while (TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) > 0 && !fds[1].revents) {
        int fd = accept4(fds[0].fd, NULL, NULL, SOCK_CLOEXEC);

        if (fd < 0)
            rest(control, ACCEPT_PAUSE);
        else if (!admit(control, fd))
            close(fd);
    }
}

static void write_metrics(const struct control *control)
{
    int error = report_metrics_to_file(&control->subject);

    if (error)
        log_seldom("cannot write %s: %s", control->subject.config->metrics_file,
                   g_strerror(-error));
}

static void keep_metrics(void *argument)
{
    struct control *control = argument;

    do
        write_metrics(control);
    while (rest(control, METRICS_PERIOD));
    write_metrics(control);
}

int control_listen(const char *mount_point, dev_t device)
{
    g_autofree char *device_part = wire_device_part(device);
    g_autofree char *point_part = wire_point_part(mount_point);
    g_autofree char *random_part = g_uuid_string_random();
    g_autofree char *name =
        g_strconcat(WIRE_PREFIX, device_part, "/", point_part, "/", random_part, NULL);
    struct sockaddr_un address;
    socklen_t size = wire_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0) {
        int error = -errno;

        close(fd);
        return error;
    }
    return fd;
}

int control_start(const struct control_setup *setup, struct control **control)
{
    int stop_fd = eventfd(0, EFD_CLOEXEC);

    if (stop_fd < 0)
        return -errno;

    /* Jansson would otherwise seed its tables on first use, from several threads. */
    json_object_seed(0);
    struct control *self = g_new(struct control, 1);
    *self = (struct control){
        .subject = {setup->config, setup->fs, *setup, clock_now(), true, false},
        .stop_fd = stop_fd,
        .threads = tasks_new("control", CLIENTS_MAX + 2),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .clients = g_ptr_array_new(),
    };
    tasks_add(self->threads, accept_clients, self);
    if (setup->config->metrics_file)
        tasks_add(self->threads, keep_metrics, self);
    *control = self;
    return 0;
}

void control_unmounted(struct control *control)
{
    control->subject.mounted = false;
}

void control_leave(struct control *control)
{
    control->subject.is_leaving = true;
    control_stop(control);
}

static void shut_down_clients(const struct control *control)
{
    for (unsigned i = 0; i < control->clients->len; i++)
        shutdown(((struct client *)control->clients->pdata[i])->wire.fd, SHUT_RDWR);
}

void control_stop(struct control *control)
{
    usec_t deadline = clock_now() + LAST_ANSWERS_TIME;

    if (!control)
        return;
    pthread_mutex_lock(&control->lock);
    control->stopping = true;
    pthread_cond_broadcast(&control->changed);
    eventfd_write(control->stop_fd, 1);
    /* A `sync` that waited for the last upload is about to learn that it succeeded. */
    while (control->clients->len && clock_now() < deadline)
        clock_wait(&control->changed, &control->lock, deadline);
    shut_down_clients(control);
    pthread_mutex_unlock(&control->lock);

    tasks_free(control->threads);
    close(control->stop_fd);
    g_ptr_array_unref(control->clients);
    g_free(control);
}
