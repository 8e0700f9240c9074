/* A worker's socket to the daemon, and the memory that they share. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base.h"

struct wire_shared *shared;

static int daemon_socket;
static uint8_t batch[WIRE_MESSAGE_MAX];
static size_t batch_size;

void ipc_open(int socket, int memory)
{
    daemon_socket = socket;
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (shared == MAP_FAILED)
        _exit(1);
    close(memory);
}

int ipc_socket(void)
{
    return daemon_socket;
}

static void send_or_exit(const void *message, size_t size)
{
    if (TEMP_FAILURE_RETRY(send(daemon_socket, message, size, MSG_NOSIGNAL)) < 0)
        _exit(1);
}

void ipc_send(const struct wire_reply *reply)
{
    send_or_exit(reply, sizeof(*reply));
}

static void append(const void *bytes, size_t size)
{
    memcpy(batch + batch_size, bytes, size);
    batch_size += size;
}

void call_add_record(const struct call *call, enum wire_kind kind, struct wire_record record,
                     const char *name)
{
    const struct wire_reply header = {
        .kind = kind, .id = call->request.id, .value = call->reply.value};
    size_t name_size = strlen(name) + 1;

    ASSERT_MAIN_THREAD();
    if (sizeof(header) + sizeof(record) + name_size > sizeof(batch))
        return;
    if (batch_size + sizeof(record) + name_size > sizeof(batch))
        ipc_flush_records();
    if (!batch_size)
        append(&header, sizeof(header));
    record.name_size = name_size;
    append(&record, sizeof(record));
    append(name, name_size);
}

void ipc_flush_records(void)
{
    if (batch_size)
        send_or_exit(batch, batch_size);
    batch_size = 0;
}

struct call *call_receive(void)
{
    static char message[WIRE_MESSAGE_MAX + 2];
    struct wire_request request;
    ssize_t size = TEMP_FAILURE_RETRY(recv(daemon_socket, message, WIRE_MESSAGE_MAX, MSG_DONTWAIT));

    if (size < 0 && errno == EAGAIN)
        return NULL;
    if (size < (ssize_t)sizeof(request))
        _exit(0);
    message[size] = message[size + 1] = '\0';
    memcpy(&request, message, sizeof(request));
    if (request.op >= WIRE_OP_COUNT || request.handle > WIRE_NO_HANDLE ||
        request.data > WIRE_DATA_BYTES - REMOTE_IO_MAX ||
        (request.op != REMOTE_COPY && request.length > REMOTE_IO_MAX))
        _exit(1);

    const char *path = message + sizeof(request);
    struct call *call = g_new(struct call, 1);
    *call = (struct call){
        .request = request,
        .path = g_strdup(path),
        .to = g_strdup(path + strlen(path) + 1),
        .data = shared->data + request.data,
        .reply = {.kind = WIRE_DONE, .id = request.id},
    };
    return call;
}

struct call *call_new_own(const char *path)
{
    struct call *call = g_new(struct call, 1);

    *call = (struct call){.request.flags = WIRE_IN_STEPS, .path = g_strdup(path)};
    return call;
}

void call_report(const struct call *call, enum wire_kind kind)
{
    ipc_send(&(struct wire_reply){.kind = kind, .id = call->request.id});
}

void call_finish(struct call *call, int error)
{
    call->reply.error = error;
    if (call->before_reply)
        call->before_reply(call);
    ipc_flush_records();
    /* A call of the worker's own has no id. */
    if (call->request.id)
        ipc_send(&call->reply);
    g_free(call->path);
    g_free(call->to);
    g_free(call);
}

int call_check_expected(struct call *call, const struct attr *found, int64_t born)
{
    const struct remote_intent *intent = &call->request.intent;
    const struct attr *expected = &intent->expected;

    call->reply.attr = *found;
    if (!attr_same_file(found, &(struct attr){.id = expected->id}) ||
        (intent->born_by && born > intent->born_by))
        return -ESTALE;
    if (intent->steps & INTENT_IF_UNCHANGED &&
        (found->size != expected->size || (expected->mtime && found->mtime != expected->mtime)))
        return -REMOTE_ECHANGED;
    return 0;
}

void ipc_report_loss(void)
{
    ipc_send(&(struct wire_reply){.kind = WIRE_LOST});
    _exit(0);
}
