/* A worker's socket to the daemon, and the memory that they share. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "worker.h"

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

void ipc_add_record(enum wire_kind kind, struct wire_record record, const char *name)
{
    const struct wire_reply header = {.kind = kind};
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

void ipc_report_loss(void)
{
    ipc_send(&(struct wire_reply){.kind = WIRE_LOST});
    _exit(0);
}
