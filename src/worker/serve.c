/*
 * The main loop of a worker: log in, then answer requests until the daemon or the server hangs up.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "chain.h"
#include "worker.h"

static int (*const operations[])(struct call *call) = {
    [REMOTE_STAT] = name_stat,           [REMOTE_LIST] = name_list,
    [REMOTE_STATFS] = name_statfs,       [REMOTE_OPEN] = file_open,
    [REMOTE_READ] = file_read,           [REMOTE_WRITE] = file_write,
    [REMOTE_SET_MTIME] = name_set_mtime, [REMOTE_MKDIR] = name_mkdir,
    [REMOTE_RMDIR] = name_rmdir,         [REMOTE_UNLINK] = name_unlink,
    [REMOTE_RENAME] = name_rename,       [REMOTE_COPY] = file_copy,
    [WIRE_CLOSE] = file_close,           [WIRE_WATCH] = notify_watch,
};

/* A connection that breaks while idle is noticed here, before a request is risked on it. */
static void wait_for_request(void)
{
    struct pollfd fds[1 + SOCKETS_MAX] = {{.fd = ipc_socket(), .events = POLLIN}};
    unsigned count = 1 + sockets_mark_established(fds + 1);

    if (sockets_broken() || TEMP_FAILURE_RETRY(poll(fds, count, -1)) != 1 || !fds[0].revents)
        ipc_report_loss();
}

static void receive_request(struct call *call)
{
    static char message[WIRE_MESSAGE_MAX + 2];
    struct wire_request *request = &call->request;
    ssize_t size = TEMP_FAILURE_RETRY(recv(ipc_socket(), message, WIRE_MESSAGE_MAX, 0));

    if (size < (ssize_t)sizeof(*request))
        _exit(0);
    message[size] = message[size + 1] = '\0';
    memcpy(request, message, sizeof(*request));
    if (request->op >= G_N_ELEMENTS(operations) || request->handle >= WIRE_HANDLES)
        _exit(1);

    call->path = message + sizeof(*request);
    call->url = session_url(call->path);
    call->to_url = session_url(call->path + strlen(call->path) + 1);
    call->reply = (struct wire_reply){.kind = WIRE_DONE, .id = request->id};
}

void serve(const struct wire_login *login)
{
    struct wire_reply greeting = {.kind = WIRE_LOGIN, .value = LOGIN_NO_WORKER};

    greeting.error = sockets_start_monitor();
    if (!greeting.error)
        login_perform(login, &greeting);
    ipc_send(&greeting);
    if (greeting.value != LOGIN_OK)
        _exit(0);

    for (;;) {
        struct call call;

        wait_for_request();
        receive_request(&call);
        call.reply.error = faults_run(operations[call.request.op], &call);
        call.reply.flags |= file_is_open(call.request.handle) ? REPLY_HANDLE_OPEN : 0;
        call.reply.flags |= chain_is_enabled() ? REPLY_COMPOUNDS : 0;
        ipc_flush_records();
        ipc_send(&call.reply);
        g_free(call.url);
        g_free(call.to_url);
    }
}
