/* The connections of the fake, and the thread that takes requests through them. */
#include "private.h"

struct event {
    enum {
        EVENT_STATE,
        EVENT_WATCH,
        EVENT_MISSED,
        EVENT_CHANGE,
    } kind;
    int value;
    const char *path;
    const char *to;
};

pthread_mutex_t fake_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct remote *pool; /* NULL while nothing is mounted */
struct network network;

struct connection *connection_find(uint64_t number)
{
    for (unsigned i = 0; i < CONNECTIONS; i++) {
        if (network.connections[i].number == number)
            return &network.connections[i];
    }
    return NULL;
}

static void drop_results(struct remote_request *request)
{
    g_clear_pointer(&request->listing, g_array_unref);
    if (request->op == REMOTE_READ)
        g_clear_pointer(&request->data, buffer_unref);
    request->born_by = 0;
}

static void enter(struct job *job, enum stage stage)
{
    job->stage = stage;
    job->held = job->trapped = false;
    pthread_cond_broadcast(&changed);
}

static void leave_connection(struct job *job, int error)
{
    struct logged *entry = g_steal_pointer(&job->entry);

    if (error)
        drop_results(&job->request);
    if (!entry)
        return;
    entry->error = error;
    entry->answered = ++network.events;
    if (entry->op == REMOTE_READ && !error)
        entry->bytes = job->request.data->length;
}

static void answer(struct job *job, int error)
{
    leave_connection(job, error);
    job->request.error = error;
    enter(job, STAGE_ANSWERED);
}

static void answer_from_server(struct job *job, int error)
{
    job->request.connection = job->entry->connection;
    connection_find(job->entry->connection)->answered_epoch = network.epoch;
    answer(job, error);
}

static void lose(struct job *job)
{
    const struct remote_request *request = &job->request;

    if (request_changes(request) && !(1U << request->op & (OP(SET_MTIME) | OP(COPY)))) {
        answer(job, -ECONNRESET);
        return;
    }
    leave_connection(job, -ECONNRESET);
    enter(job, STAGE_QUEUED);
}

static void connection_break(struct connection *connection)
{
    for (GList *link = pool ? pool->jobs.head : NULL; link; link = link->next) {
        struct job *job = link->data;

        if (job->entry && job->entry->connection == connection->number)
            lose(job);
    }
    server_close_handles(connection->number);
    network.epoch++;
    *connection = (struct connection){.number = ++network.connections_made};
}

static void break_all(void)
{
    for (unsigned i = 0; i < CONNECTIONS; i++)
        connection_break(&network.connections[i]);
}

static uint64_t choose_connection(const struct remote_request *request)
{
    bool spreads = request->op == REMOTE_WRITE && request->data &&
                   !(request->flags & (REMOTE_EXCLUSIVE | REMOTE_ONCE));
    uint64_t holder = spreads ? 0 : request_handle_holder(request);

    return holder ? holder : network.connections[network.turn++ % CONNECTIONS].number;
}

static int error_of_state(const struct remote *remote)
{
    if (remote->stopping)
        return -ESHUTDOWN;
    if (network.state == REMOTE_REFUSED)
        return -EKEYREJECTED;
    return network.state == REMOTE_OFFLINE ? -EHOSTDOWN : 0;
}

static void send_job(const struct remote *remote, struct job *job)
{
    struct remote_request *request = &job->request;
    int error = error_of_state(remote);

    if (!error && request->intent.follows && !connection_find(request->intent.follows))
        error = -ECONNRESET;
    if (error) {
        answer(job, error);
        return;
    }
    request->sent_at = clock_now();
    job->entry = log_add(request, choose_connection(request));
    job->entry->submitted = job->submitted;
    enter(job, STAGE_SENT);
}

static void spring_trap(struct job *job)
{
    struct trap trap;

    job->trapped = true;
    if (!trap_spring(job->entry, job->stage == STAGE_DONE, &trap))
        return;
    if (trap.run)
        trap.run();
    if (job->entry && trap.breaks)
        connection_break(connection_find(job->entry->connection));
    if (job->entry && trap.error) {
        job->request.untouched = !trap.after;
        answer_from_server(job, trap.error);
    }
    job->held = job->entry && trap.holds;
}

static void call_back(struct remote *remote, struct job *job)
{
    g_queue_remove(&remote->jobs, job);
    remote->in_callback = true;
    pthread_mutex_unlock(&fake_lock);
    job->request.done(&job->request);
    pthread_mutex_lock(&fake_lock);
    remote->in_callback = false;
}

static void advance(struct remote *remote, struct job *job)
{
    if (job->stage == STAGE_QUEUED) {
        send_job(remote, job);
    } else if (job->stage == STAGE_ANSWERED) {
        call_back(remote, job);
    } else if (!job->trapped) {
        spring_trap(job);
    } else if (job->stage == STAGE_SENT) {
        job->request.error = request_carry_out(&job->request, job->entry->connection);
        enter(job, STAGE_DONE);
    } else {
        answer_from_server(job, job->request.error);
    }
}

static bool can_advance(const struct remote *remote, const GList *link)
{
    const struct job *job = link->data;
    int error = error_of_state(remote);

    if (job->stage != STAGE_QUEUED)
        return !job->held;
    if (error)
        return error != -EHOSTDOWN || !(job->request.flags & REMOTE_PATIENT);
    while ((link = link->prev)) {
        const struct remote_request *earlier = link->data;

        if (request_is_excluded(&job->request, earlier) ||
            request_is_excluded(earlier, &job->request))
            return false;
    }
    return true;
}

static struct job *next_job(const struct remote *remote)
{
    for (const GList *link = remote->jobs.head; link; link = link->next) {
        if (can_advance(remote, link))
            return link->data;
    }
    return NULL;
}

static void deliver_notice(struct remote *remote)
{
    g_autofree struct event *event = g_queue_pop_head(&remote->events_due);
    const struct remote_events *events = &remote->events;

    remote->in_callback = true;
    pthread_mutex_unlock(&fake_lock);
    if (event->kind == EVENT_STATE)
        events->state(events->context, event->value);
    else if (event->kind == EVENT_WATCH)
        events->watch(events->context, event->value);
    else if (event->kind == EVENT_MISSED)
        events->missed(events->context);
    else
        events->change(events->context, event->value, event->path, event->to);
    pthread_mutex_lock(&fake_lock);
    remote->in_callback = false;
}

static void *serve(void *argument)
{
    struct remote *remote = argument;

    FAKE_LOCKED();
    while (!remote->stopping || remote->jobs.length || remote->events_due.length) {
        struct job *job = next_job(remote);

        if (remote->events_due.length) {
            deliver_notice(remote);
        } else if (job) {
            advance(remote, job);
        } else {
            pthread_cond_broadcast(&changed);
            pthread_cond_wait(&changed, &fake_lock);
        }
    }
    return NULL;
}

static void notify(struct event event)
{
    if (pool && (event.kind == EVENT_STATE || pool->config->watch))
        g_queue_push_tail(&pool->events_due, g_memdup2(&event, sizeof(event)));
}

/* The caller holds the lock exactly once, unless it is a trap. */
static void await_callbacks(void)
{
    pthread_cond_broadcast(&changed);
    if (!pool || pthread_equal(pool->thread, pthread_self()))
        return;
    while (pool->in_callback || pool->events_due.length || next_job(pool))
        pthread_cond_wait(&changed, &fake_lock);
}

void pool_submit(struct remote *remote, struct job *job)
{
    drop_results(&job->request);
    job->request.error = 0;
    job->request.sent_at = 0;
    job->request.connection = 0;
    job->submitted = ++network.events;
    g_queue_push_tail(&remote->jobs, job);
    enter(job, STAGE_QUEUED);
}

int pool_start(struct remote *remote)
{
    FAKE_LOCKED();
    pool = remote;
    pthread_create(&remote->thread, NULL, serve, remote);
    if (network.state == REMOTE_ONLINE)
        notify((struct event){.kind = EVENT_WATCH, .value = true});
    else
        notify((struct event){.kind = EVENT_STATE, .value = network.state});
    await_callbacks();
    return error_of_state(remote);
}

void pool_stop(struct remote *remote)
{
    pthread_mutex_lock(&fake_lock);
    remote->stopping = true;
    for (GList *link = remote->jobs.head; link; link = link->next) {
        if (((struct job *)link->data)->stage != STAGE_ANSWERED)
            answer(link->data, -ESHUTDOWN);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&fake_lock);
    pthread_join(remote->thread, NULL);

    FAKE_LOCKED();
    remote->stopped = true;
    pool = NULL;
    break_all();
}

void fake_reset(void)
{
    FAKE_LOCKED();
    server_close_handles(0);
    server_reset();
    traps_clear();
    log_reset();
    network = (struct network){.state = REMOTE_ONLINE};
    break_all();
}

static void reconnect_watch(void)
{
    notify((struct event){.kind = EVENT_WATCH, .value = false});
    notify((struct event){.kind = EVENT_WATCH, .value = true});
    await_callbacks();
}

void fake_break_connections(void)
{
    FAKE_LOCKED();
    break_all();
    reconnect_watch();
}

void fake_break_watch(void)
{
    FAKE_LOCKED();
    network.epoch++;
    reconnect_watch();
}

static void restart(bool loses_sizes)
{
    FAKE_LOCKED();
    server_lose_handles(loses_sizes);
    break_all();
    reconnect_watch();
}

void fake_restart_losing_data(void)
{
    restart(false);
}

void fake_restart_losing_sizes(void)
{
    restart(true);
}

static void set_state(enum remote_state state)
{
    FAKE_LOCKED();
    if (network.state == state)
        return;
    network.state = state;
    if (state != REMOTE_ONLINE)
        break_all();
    notify((struct event){.kind = EVENT_STATE, .value = state});
    notify((struct event){.kind = EVENT_WATCH, .value = state == REMOTE_ONLINE});
    await_callbacks();
}

void fake_go_offline(void)
{
    set_state(REMOTE_OFFLINE);
}

void fake_go_online(void)
{
    set_state(REMOTE_ONLINE);
}

void fake_refuse_login(void)
{
    set_state(REMOTE_REFUSED);
}

void fake_ignore_flushes(void)
{
    FAKE_LOCKED();
    network.ignores_flushes = true;
}

void fake_close_handles(void)
{
    FAKE_LOCKED();
    server_close_handles(0);
}

void fake_report(enum remote_change change, const char *path, const char *to)
{
    FAKE_LOCKED();
    notify((struct event){EVENT_CHANGE, change, g_intern_string(path), g_intern_string(to)});
    await_callbacks();
}

void fake_report_overflow(void)
{
    FAKE_LOCKED();
    notify((struct event){.kind = EVENT_MISSED});
    await_callbacks();
}

void fake_release(void)
{
    FAKE_LOCKED();
    traps_clear();
    for (GList *link = pool ? pool->jobs.head : NULL; link; link = link->next)
        ((struct job *)link->data)->held = false;
    pthread_cond_broadcast(&changed);
}
