/* The calls of spawner.h, and the workers that they start. */
#include "puppets.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define LINK_LIFETIME 300 /* seconds */
#define HANGING_LOGINS_MAX 100

struct script script;
struct puppet puppets[PUPPETS_MAX + HANGING_LOGINS_MAX];
unsigned puppets_started;
GQueue unanswered;

static GQueue all_calls;

int spawner_init(struct spawner *spawner G_GNUC_UNUSED, const struct config *config G_GNUC_UNUSED)
{
    return 0;
}

void spawner_clear(struct spawner *spawner G_GNUC_UNUSED)
{
}

void spawner_stop(struct spawner *spawner G_GNUC_UNUSED)
{
}

int spawner_spawn(struct spawner *spawner G_GNUC_UNUSED, unsigned slot,
                  const struct wire_login *login, struct ipc *ipc)
{
    int ends[2];

    if (puppets_started == G_N_ELEMENTS(puppets) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) < 0)
        g_error("cannot start another puppet");
    ipc->socket = ends[0];
    ipc->shared =
        mmap(NULL, sizeof(*ipc->shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ipc->shared->alive_at = NEVER;
    puppets[puppets_started++] =
        (struct puppet){.worker = remote->slots[slot], .login = *login, .socket = ends[1]};
    return 0;
}

void spawner_kill(struct spawner *spawner G_GNUC_UNUSED, unsigned slot)
{
    for (struct puppet *puppet = puppets; puppet < puppets + puppets_started; puppet++)
        puppet->killed |= puppet->worker == remote->slots[slot];
}

void spawner_abandon(struct spawner *spawner G_GNUC_UNUSED)
{
    for (struct puppet *puppet = puppets; puppet < puppets + puppets_started; puppet++) {
        puppet->killed = true;
        puppet->lingers = false;
    }
}

int ipc_map(struct ipc *ipc G_GNUC_UNUSED)
{
    return -ENOSYS;
}

void ipc_close(struct ipc *ipc)
{
    for (struct puppet *puppet = puppets; puppet < puppets + puppets_started; puppet++) {
        if (puppet->worker && &puppet->worker->ipc == ipc)
            puppet->worker = NULL;
    }
    close(ipc->socket);
    munmap(ipc->shared, sizeof(*ipc->shared));
}

static void end_process(struct puppet *puppet)
{
    FOR_EACH_IN(call, call, unanswered) {
        if (call->puppet == puppet)
            g_queue_remove(&unanswered, call);
    }
    if (puppet->socket >= 0)
        close(puppet->socket);
    puppet->socket = -1;
}

static bool read_request(struct puppet *puppet)
{
    char bytes[WIRE_MESSAGE_MAX];
    struct wire_request request;

    if (recv(puppet->socket, bytes, sizeof(bytes), 0) <= 0)
        return false;
    memcpy(&request, bytes, sizeof(request));
    if (request.op == WIRE_WATCH) {
        puppet->watch_id = request.id;
        puppet_say(puppet, (struct wire_reply){.kind = WIRE_ARMED, .id = request.id}, NULL);
        return true;
    }

    const char *path = bytes + sizeof(request);
    struct call *call = g_new(struct call, 1);
    *call = (struct call){puppet, request, g_intern_string(path),
                          g_intern_string(path + strlen(path) + 1)};
    g_queue_push_tail(&all_calls, call);
    g_queue_push_tail(&unanswered, call);
    if (script.respond)
        script.respond(call);
    return true;
}

static bool act(struct puppet *puppet)
{
    if (!puppet->worker || (puppet->killed && !puppet->lingers)) {
        end_process(puppet);
        return true;
    }
    if (puppet->flows)
        puppet->worker->ipc.shared->heard_at = clock_now();
    if (puppet->has_reported_login || puppet >= puppets + PUPPETS_MAX)
        return !puppet->deaf && read_request(puppet);
    puppet->has_reported_login = true;
    if (script.log_in)
        script.log_in(puppet);
    else
        puppet_log_in(puppet, LOGIN_OK);
    return true;
}

bool puppets_act(void)
{
    bool acted = false;

    for (struct puppet *puppet = puppets; puppet < puppets + puppets_started; puppet++)
        acted |= puppet->socket >= 0 && act(puppet);
    return acted;
}

void puppets_clear(void)
{
    for (struct puppet *puppet = puppets; puppet < puppets + puppets_started; puppet++)
        end_process(puppet);
    g_queue_clear_full(&all_calls, g_free);
    puppets_started = 0;
    script = (struct script){.speaks_smb2 = true};
}

struct call *sent(int op, const char *path)
{
    FOR_EACH_IN(call, call, unanswered) {
        if ((op == ANY_OP || (int)call->request.op == op) &&
            (!path || g_str_equal(call->path, path)))
            return call;
    }
    return NULL;
}

uint8_t *call_data(const struct call *call)
{
    assert_non_null(call);
    return call->puppet->worker->ipc.shared->data + call->request.data;
}

void answer_with(struct call *call, struct wire_reply reply)
{
    assert_true(g_queue_remove(&unanswered, call));

    const struct wire_request *request = &call->request;
    bool keeps_handle = !reply.error && request->handle != WIRE_NO_HANDLE &&
                        request->op != WIRE_CLOSE && !(request->flags & REMOTE_ONCE);
    reply.kind = WIRE_DONE;
    reply.id = request->id;
    reply.value = request->op == REMOTE_READ && !reply.error ? request->length : 0;
    reply.flags |= keeps_handle ? REPLY_HANDLE_OPEN : 0;
    puppet_say(call->puppet, reply, NULL);
}

void answer(struct call *call, int error)
{
    answer_with(call, (struct wire_reply){.error = error});
}

void answer_at_once(struct call *call)
{
    answer(call, 0);
}

void refer(struct call *call, const char *link, const char *targets)
{
    g_autofree char *names = g_strconcat(link, " ", targets, NULL);

    assert_non_null(call);
    puppet_say(
        call->puppet,
        (struct wire_reply){.kind = WIRE_REFERRAL, .id = call->request.id, .value = LINK_LIFETIME},
        names);
    answer(call, -EREMOTE);
}

void lose(struct call *call, bool committed)
{
    assert_non_null(call);
    if (committed)
        call->puppet->worker->ipc.shared->committed = call->request.id;
    puppet_hang_up(call->puppet);
}

void puppet_log_in(struct puppet *puppet, enum wire_outcome outcome)
{
    bool is_smb2 = script.speaks_smb2 && puppet->login.backend != BACKEND_LIBRARY;

    puppet_say(puppet,
               (struct wire_reply){
                   .kind = WIRE_LOGIN, .value = outcome, .flags = is_smb2 ? REPLY_SMB2 : 0},
               NULL);
}

void puppet_send(struct puppet *puppet, const void *bytes, size_t size)
{
    assert_int_equal(send(puppet->socket, bytes, size, MSG_NOSIGNAL), size);
    settle();
}

void puppet_say(struct puppet *puppet, struct wire_reply reply, const char *names)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_auto(GStrv) list = g_strsplit(names ? names : "", " ", -1);

    g_byte_array_append(bytes, (const uint8_t *)&reply, sizeof(reply));
    for (char **name = list; *name; name++) {
        struct wire_record record = {.action = ACTION_MODIFIED, .name_size = strlen(*name) + 1};

        g_byte_array_append(bytes, (const uint8_t *)&record, sizeof(record));
        g_byte_array_append(bytes, (const uint8_t *)*name, record.name_size);
    }
    puppet_send(puppet, bytes->data, bytes->len);
}

void puppet_report_change(struct puppet *puppet, const char *path)
{
    puppet_say(puppet, (struct wire_reply){.kind = WIRE_CHANGES, .id = puppet->watch_id}, path);
}

void puppet_hang_up(struct puppet *puppet)
{
    puppet_say(puppet, (struct wire_reply){.kind = WIRE_LOST}, NULL);
}

void puppet_crash(struct puppet *puppet)
{
    end_process(puppet);
    settle();
}
