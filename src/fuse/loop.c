/*
 * The threads that serve requests. A thread counts as listening while it waits for a request, and
 * while it answers one from memory. Before it may block it steps aside, and if it was the last to
 * listen another takes its place, so a hit never waits behind a miss.
 *
 * The kernel wakes a waiting thread for every request, even if one that is awake is about to ask
 * for it, and that costs more than the answer to an open. So in a run of quick answers all
 * listeners but one leave. While a program sends one small request after another, that one
 * stays awake between them, unless others need its core.
 */
#include <errno.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "cifscache/tasks.h"
#include "session.h"

#define THREADS_MAX 4096
#define LISTENERS_MAX 8
#define THREADS_IN_A_CROWD 32
#define QUICK_ANSWERS_BEFORE_LEAVING 8
#define LINGER 60 /* microseconds */
#define SMALL_READ_MAX 65536
/* Each small request earns a point. Any other costs some, as do a preemption and a vain wait. */
#define POINTS_TO_LINGER 128U
#define POINTS_MAX 256U
#define POINTS_LOST 16U
#define WAKE_SIGNAL SIGUSR2

struct loop {
    struct session *session;
    struct fuse_session *fuse;
    int ended_fd;
    atomic_bool is_stopping;
    struct tasks *threads;
    atomic_uint listeners; /* those about to start included */

    pthread_mutex_t lock; /* a leaf; guards what follows */
    GQueue servers;
};

struct server {
    struct loop *loop;
    pthread_t thread;
    bool listening;
    GList link;
};

static _Thread_local struct server *this_server;

static void serve(void *argument);

/* Changes the count by `step`, unless it has come to `bound`. */
static bool count_listener(struct loop *loop, int step, unsigned bound)
{
    unsigned count = loop->listeners;

    while (count != bound && !atomic_compare_exchange_weak(&loop->listeners, &count, count + step))
        continue;
    return count != bound;
}

void loop_step_aside(void)
{
    struct server *server = this_server;

    if (!server || !server->listening)
        return;
    server->listening = false;
    /* The last one's place in the count passes to its successor. */
    if (!count_listener(server->loop, -1, 1) &&
        !tasks_start(server->loop->threads, serve, server->loop))
        server->loop->listeners--;
}

static bool is_small(const struct fuse_in_header *request)
{
    return request->opcode != FUSE_READ ||
           ((const struct fuse_read_in *)(request + 1))->size <= SMALL_READ_MAX;
}

/* Whether another thread has needed this one's core since `count` was taken. */
static bool was_preempted(long *count)
{
    struct rusage usage = {0};
    long before = *count;

    getrusage(RUSAGE_THREAD, &usage);
    *count = usage.ru_nivcsw;
    return *count != before;
}

/* Returns whether a request has come. */
static bool linger(const struct loop *loop)
{
    struct pollfd device = {loop->session->requests_fd, POLLIN, 0};
    usec_t deadline = clock_now() + LINGER;

    while (!poll(&device, 1, 0)) {
        if (clock_now() > deadline)
            return false;
    }
    return true;
}

static void answer_requests(struct server *server)
{
    struct loop *loop = server->loop;
    struct fuse_buf request = {0};
    unsigned quick_answers = 0;
    unsigned points = 0;
    long preemptions = 0;

    while (server->listening && !loop->is_stopping && !fuse_session_exited(loop->fuse)) {
        if (points >= POINTS_TO_LINGER && (was_preempted(&preemptions) || !linger(loop)))
            points -= POINTS_LOST;

        int size = fuse_session_receive_buf(loop->fuse, &request);

        if (size == -EINTR)
            continue;
        if (size <= 0) {
            fuse_session_exit(loop->fuse);
            break;
        }
        device_serve(loop->session, &(struct fuse_buf){.size = size, .mem = request.mem});
        points = is_small(request.mem) && server->listening ? MIN(points + 1, POINTS_MAX)
                                                            : points - MIN(points, POINTS_LOST);
        if (!server->listening) {
            quick_answers = 0;
            server->listening = count_listener(loop, 1, LISTENERS_MAX);
        } else if (++quick_answers >= QUICK_ANSWERS_BEFORE_LEAVING) {
            server->listening = !count_listener(loop, -1, 1);
        }
    }
    free(request.mem);
}

static void serve(void *argument)
{
    struct loop *loop = argument;
    struct server server = {loop, pthread_self(), .listening = true, .link.data = &server};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    pthread_mutex_lock(&loop->lock);
    g_queue_push_tail_link(&loop->servers, &server.link);
    device_begin_reading(loop->servers.length > THREADS_IN_A_CROWD);
    pthread_mutex_unlock(&loop->lock);

    this_server = &server;
    answer_requests(&server);
    this_server = NULL;
    if (fuse_session_exited(loop->fuse))
        eventfd_write(loop->ended_fd, 1);

    pthread_mutex_lock(&loop->lock);
    g_queue_unlink(&loop->servers, &server.link);
    pthread_mutex_unlock(&loop->lock);
}

static void on_wake_signal(G_GNUC_UNUSED int number)
{
}

struct parked {
    struct session *session;
    struct request_record *record;
};

static void serve_parked(void *argument)
{
    g_autofree struct parked *parked = argument;

    device_serve_parked(parked->session, parked->record);
    g_free(parked->record);
}

struct loop *loop_start(struct session *session, const GPtrArray *parked, int ended_fd)
{
    struct loop *loop = g_new0(struct loop, 1);

    loop->session = session;
    loop->fuse = session->fuse;
    loop->ended_fd = ended_fd;
    loop->threads = tasks_new("fuse", THREADS_MAX);
    loop->listeners = 1;
    pthread_mutex_init(&loop->lock, NULL);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake_signal}, NULL);
    if (!tasks_start(loop->threads, serve, loop))
        loop_stop(g_steal_pointer(&loop));
    for (unsigned i = 0; loop && parked && i < parked->len; i++) {
        const struct request_record *record = parked->pdata[i];
        const struct parked copy = {session, g_memdup2(record, sizeof(*record) + record->length)};

        tasks_add(loop->threads, serve_parked, g_memdup2(&copy, sizeof(copy)));
    }
    return loop;
}

/* A thread looks at the flag only when a signal interrupts its wait. */
static bool interrupt_servers(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    bool any = loop->servers.length;
    for (GList *link = loop->servers.head; link; link = link->next)
        pthread_kill(((struct server *)link->data)->thread, WAKE_SIGNAL);
    pthread_mutex_unlock(&loop->lock);
    return any;
}

void loop_stop(struct loop *loop)
{
    if (!loop)
        return;
    /* Not libfuse's own flag, with which it would drop a request that it has just read. */
    loop->is_stopping = true;
    while (interrupt_servers(loop))
        g_usleep(2 * MILLISECOND);
    tasks_free(loop->threads);
    pthread_mutex_destroy(&loop->lock);
    g_free(loop);
}
