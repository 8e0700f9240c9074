/* The clock, the turns of the pools' thread, and the test's requests. */
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "puppets.h"

/* A thread that goes round this often without sleeping is in a busy loop. */
#define SPINS_MAX 10000

struct remote *remote;
struct config *settings;
GString *events;

static GPtrArray *requests;
static usec_t now;

static struct {
    sem_t may_run;
    sem_t sleeps;
    usec_t wakes_at;
    unsigned turns;
    unsigned spins;
    bool runs_freely;
} thread;

/* The linker's --wrap gives these their names. */
usec_t stage_clock(void) __asm__("__wrap_clock_now");
int stage_poll(struct pollfd *fds, nfds_t count, int timeout) __asm__("__wrap_poll");
int stage_fortified_poll(struct pollfd *fds, nfds_t count, int timeout,
                         size_t size) __asm__("__wrap___poll_chk");
int real_poll(struct pollfd *fds, nfds_t count, int timeout) __asm__("__real_poll");

usec_t stage_clock(void)
{
    return now;
}

int stage_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    thread.wakes_at = now + timeout * MILLISECOND;
    thread.turns++;
    if (!thread.runs_freely && ++thread.spins > SPINS_MAX)
        g_error("the pools' thread never sleeps");
    while (!thread.runs_freely) {
        int ready = real_poll(fds, count, 0);

        if (ready || now >= thread.wakes_at)
            return ready;
        thread.spins = 0;
        sem_post(&thread.sleeps);
        TEMP_FAILURE_RETRY(sem_wait(&thread.may_run));
    }
    return real_poll(fds, count, timeout);
}

int stage_fortified_poll(struct pollfd *fds, nfds_t count, int timeout, size_t size G_GNUC_UNUSED)
{
    return stage_poll(fds, count, timeout);
}

static bool settling;

void settle(void)
{
    if (settling)
        return;
    settling = true;
    do {
        now++; /* so that what happens later has a later time */
        sem_post(&thread.may_run);
        TEMP_FAILURE_RETRY(sem_wait(&thread.sleeps));
    } while (puppets_act());
    settling = false;
}

void let_pass(usec_t duration)
{
    for (usec_t end = now + duration; now < end; settle())
        now = MIN(end, thread.wakes_at);
}

unsigned thread_turns(void)
{
    return thread.turns;
}

static void note_state(void *context G_GNUC_UNUSED, enum remote_state state)
{
    g_string_append(events, ((const char *[]){"online ", "offline ", "refused "})[state]);
}

static void note_watch(void *context G_GNUC_UNUSED, bool live)
{
    g_string_append(events, live ? "watch " : "no-watch ");
}

static void note_missed(void *context G_GNUC_UNUSED)
{
    g_string_append(events, "missed ");
}

static void note_change(void *context G_GNUC_UNUSED, enum remote_change change G_GNUC_UNUSED,
                        const char *path, const char *to G_GNUC_UNUSED)
{
    g_string_append_printf(events, "changed:%s ", path);
}

int stage_setup(void **state G_GNUC_UNUSED)
{
    log_set_level(LEVEL_ERROR);
    g_random_set_seed(1);
    now = 1000 * SECOND;
    settling = thread.runs_freely = false;
    sem_init(&thread.may_run, 0, 0);
    sem_init(&thread.sleeps, 0, 0);
    settings = config_new();
    settings->source = g_strdup("//server/share");
    settings->server = g_strdup("server");
    settings->share = g_strdup("share");
    g_free(settings->folder);
    settings->folder = g_strdup("");
    settings->watch = false;
    requests = g_ptr_array_new_with_free_func((GDestroyNotify)remote_request_free);
    events = g_string_new("");
    puppets_clear();
    return 0;
}

int stage_teardown(void **state G_GNUC_UNUSED)
{
    thread.runs_freely = true;
    sem_post(&thread.may_run);
    remote_free(remote);
    remote = NULL;
    puppets_clear();
    for (unsigned i = 0; i < requests->len; i++)
        g_assert(is_finished(requests->pdata[i]));
    g_ptr_array_unref(requests);
    g_string_free(events, TRUE);
    config_free(settings);
    sem_destroy(&thread.may_run);
    sem_destroy(&thread.sleeps);
    return 0;
}

void select_tests(void)
{
    const char *glob = g_getenv("CIFSCACHE_TEST");

    if (glob)
        cmocka_set_test_filter(glob);
}

void start_pool(void)
{
    static struct profile profile;

    profile = (struct profile){0};
    remote = remote_new(
        settings, &profile,
        &(struct remote_events){note_state, note_watch, note_missed, note_change, .context = NULL});
    remote_lock(remote);
    int error = thread_start(remote);
    remote_unlock(remote);
    assert_int_equal(error, 0);
    TEMP_FAILURE_RETRY(sem_wait(&thread.sleeps));
    settle();
}

void start_smb2(unsigned count)
{
    settings->connections = count;
    start_pool();
    while (puppets_started < count) {
        struct worker *worker = worker_new(remote->home, now);

        spawner_spawn(&remote->spawner, worker->slot, &puppets[0].login, &worker->ipc);
    }
    eventfd_write(remote->wakeup, 1);
    settle();
}

void start_library(unsigned count)
{
    settings->backend = BACKEND_LIBRARY;
    start_smb2(count);
}

struct remote_status status(void)
{
    struct remote_status result;

    remote_status(remote, &result);
    return result;
}

/* `owner` is set while the request is the pool's. */
static void take_back(struct remote_request *request)
{
    g_assert(request->owner);
    request->owner = NULL;
}

struct remote_request *prepare(enum remote_op op, const char *path, unsigned flags)
{
    struct remote_request *request = remote_request_new(op, path);

    request->flags = flags;
    request->done = take_back;
    if (op == REMOTE_WRITE)
        request->data = buffer_copy("data", 4);
    if (op == REMOTE_RENAME)
        request->to = g_strdup("target");
    g_ptr_array_add(requests, request);
    return request;
}

struct remote_request *submit_prepared(struct remote_request *request)
{
    request->owner = remote;
    remote_submit(remote, request);
    settle();
    return request;
}

struct remote_request *submit(enum remote_op op, const char *path, unsigned flags)
{
    return submit_prepared(prepare(op, path, flags));
}

struct remote_request *submit_intent(const char *path, unsigned flags, struct remote_intent intent)
{
    struct remote_request *request = prepare(REMOTE_WRITE, path, flags);

    g_clear_pointer(&request->data, buffer_unref);
    request->intent = intent;
    return submit_prepared(request);
}

struct remote_request *submit_read(const char *path, enum remote_priority priority, uint64_t length)
{
    struct remote_request *request = prepare(REMOTE_READ, path, 0);

    request->priority = priority;
    request->length = length;
    return submit_prepared(request);
}

bool cancel(struct remote_request *request)
{
    bool cancelled = remote_cancel(remote, request);

    if (cancelled) {
        request->error = -ECANCELED;
        take_back(request);
    }
    settle();
    return cancelled;
}

bool is_finished(struct remote_request *request)
{
    return !request->owner;
}

int outcome_of(struct remote_request *request)
{
    return is_finished(request) ? request->error : 1;
}
