#include "puppets.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

struct remote *pool;
struct config *settings;
struct puppet puppets[PUPPETS_MAX];

static GPtrArray *requests;

void puppet_join(struct puppet *puppet)
{
    struct worker *worker = &pool->workers[puppet - puppets];
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    worker->ipc.socket = ends[0];
    worker->ipc.shared = mmap(NULL, sizeof(struct wire_shared), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    worker->ipc.shared->alive_at = NEVER;
    worker->worked_at = clock_now();
    LOCKED(connection_number(pool, worker));
    worker_enter(worker, WORKER_IDLE, clock_now());
    *puppet = (struct puppet){.worker = worker, .socket = ends[1]};
    LOCKED(health_login_succeeded(pool, clock_now()));
    LOCKED(dispatch(pool, clock_now()));
}

void puppets_start(unsigned count)
{
    log_set_level(LEVEL_ERROR);
    settings = config_new();
    settings->source = g_strdup("//server/share");
    settings->server = g_strdup("server");
    g_free(settings->folder);
    settings->folder = g_strdup("");
    settings->watch = false;
    requests = g_ptr_array_new_with_free_func((GDestroyNotify)remote_request_free);
    pool = remote_new(settings, &(struct remote_events){0});
    memset(puppets, 0, sizeof(puppets));
    for (unsigned i = 0; i < count; i++)
        puppet_join(&puppets[i]);
}

int puppets_stop(void **state G_GNUC_UNUSED)
{
    remote_free(pool);
    for (unsigned i = 0; i < PUPPETS_MAX; i++) {
        if (puppets[i].worker)
            close(puppets[i].socket);
    }
    g_ptr_array_unref(requests);
    config_free(settings);
    return 0;
}

int puppet_op(struct puppet *puppet)
{
    struct iovec parts[] = {
        {&puppet->request, sizeof(puppet->request)},
        {puppet->path, sizeof(puppet->path)},
    };

    if (puppet->worker && !puppet->has_request)
        puppet->has_request = readv(puppet->socket, parts, G_N_ELEMENTS(parts)) > 0;
    return puppet->has_request ? (int)puppet->request.op : NO_REQUEST;
}

struct puppet *puppet_doing(int op, const char *path)
{
    for (struct puppet *puppet = puppets; puppet < puppets + PUPPETS_MAX; puppet++) {
        if (puppet_op(puppet) == op && (!path || g_str_equal(puppet->path, path)))
            return puppet;
    }
    return NULL;
}

unsigned puppets_busy(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < PUPPETS_MAX; i++)
        count += puppet_op(&puppets[i]) != NO_REQUEST;
    return count;
}

static void say(struct puppet *puppet, struct wire_reply reply)
{
    assert_int_equal(send(puppet->socket, &reply, sizeof(reply), 0), sizeof(reply));
    worker_receive(pool, puppet->worker);
}

void puppet_answer(struct puppet *puppet, int error)
{
    puppet_reply(puppet, (struct wire_reply){.error = error});
}

void puppet_reply(struct puppet *puppet, struct wire_reply reply)
{
    assert_non_null(puppet);
    assert_int_not_equal(puppet_op(puppet), NO_REQUEST);

    const struct wire_request *request = &puppet->request;
    bool keeps_handle =
        !reply.error && request->op != WIRE_CLOSE && !(request->flags & REMOTE_ONCE);
    puppet->has_request = false;
    reply.kind = WIRE_DONE;
    reply.id = request->id;
    reply.value = request->op == REMOTE_READ && !reply.error ? request->length : 0;
    reply.flags |= keeps_handle ? REPLY_HANDLE_OPEN : 0;
    say(puppet, reply);
    LOCKED(dispatch(pool, clock_now()));
}

void puppet_report_change(struct puppet *puppet)
{
    say(puppet, (struct wire_reply){.kind = WIRE_CHANGES});
}

void puppet_lose(struct puppet *puppet, bool committed)
{
    assert_non_null(puppet);
    if (puppet_op(puppet) != NO_REQUEST && committed)
        puppet->worker->ipc.shared->committed = puppet->request.id;
    say(puppet, (struct wire_reply){.kind = WIRE_LOST});
    close(puppet->socket);
    worker_receive(pool, puppet->worker);
    *puppet = (struct puppet){0};
    LOCKED(dispatch(pool, clock_now()));
}

static void ignore(struct remote_request *request G_GNUC_UNUSED)
{
}

struct remote_request *prepare(enum remote_op op, const char *path, unsigned flags)
{
    struct remote_request *request = remote_request_new(op, path);

    request->flags = flags;
    request->done = ignore;
    if (op == REMOTE_WRITE)
        request->data = buffer_copy("data", 4);
    if (op == REMOTE_RENAME)
        request->to = g_strdup("target");
    g_ptr_array_add(requests, request);
    return request;
}

struct remote_request *submit(enum remote_op op, const char *path, unsigned flags)
{
    struct remote_request *request = prepare(op, path, flags);

    remote_submit(pool, request);
    return request;
}

struct remote_request *submit_intent(const char *path, unsigned flags, struct remote_intent intent)
{
    struct remote_request *request = prepare(REMOTE_WRITE, path, flags);

    g_clear_pointer(&request->data, buffer_unref);
    request->intent = intent;
    remote_submit(pool, request);
    return request;
}

struct remote_request *submit_read(const char *path, enum remote_priority priority, uint64_t length)
{
    struct remote_request *request = prepare(REMOTE_READ, path, 0);

    request->priority = priority;
    request->length = length;
    remote_submit(pool, request);
    return request;
}

bool is_finished(struct remote_request *request)
{
    return g_queue_find(&pool->finished, request) != NULL;
}
