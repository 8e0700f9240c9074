/* The private functions that are used here have the same parameters from Samba 4.17 to 4.24. */
#include "transport.h"

#include <endian.h>
#include <string.h>
#include <sys/uio.h>

#include "samba.h"

#define HEADER_BYTES 64
#define HEADER_COMMAND_OFFSET 12
#define FLAG_RELATED 0x4
#define FLAG_DFS_PATH 0x10000000
#define CAPABILITY_LARGE_MTU 0x4
#define SHARE_FLAG_ACCESS_BASED_LISTINGS 0x800
#define CAPABILITY_LEASING 0x2
#define SINGLE_CREDIT_BYTES 65536
#define COMMAND_BREAK 18
#define EVENT_READABLE 1

typedef void fd_handler(void *events, void *watcher, uint16_t flags, void *data);

void *smb2cli_tcon_send(void *memory, void *events, void *connection, uint32_t timeout,
                        void *session, void *tree, uint16_t flags, const char *unc);
bool smbXcli_conn_dfs_supported(void *connection);
bool smbXcli_tcon_is_dfs_share(void *tree);
bool smbXcli_req_set_pending(void *request);
uint32_t smb2cli_tcon_flags(void *tree);
uint16_t smb2cli_conn_get_cur_credits(void *connection);
uint32_t smb2cli_conn_server_capabilities(void *connection);
uint32_t smb2cli_conn_max_read_size(void *connection);
uint32_t smb2cli_conn_max_write_size(void *connection);
uint32_t smb2cli_conn_max_trans_size(void *connection);
void *smb2cli_req_create(void *memory, void *events, void *connection, uint16_t command,
                         uint32_t set_flags, uint32_t clear_flags, uint32_t timeout, void *tree,
                         void *session, const uint8_t *body, uint16_t body_bytes,
                         const uint8_t *tail, uint32_t tail_bytes, uint32_t room);
void smb2cli_req_set_notify_async(void *request);
uint32_t smb2cli_req_compound_submit(void **requests, int count);
uint32_t smb2cli_req_recv(void *request, void *memory, struct iovec **parts, const void *expected,
                          size_t expected_count);
void *tevent_context_init_byname(void *memory, const char *backend);
void tevent_req_set_callback(void *request, void (*callback)(void *request), void *data);
int talloc_unlink(const void *memory, void *child);
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *_tevent_req_callback_data(void *request);
void *_tevent_add_fd(void *events, void *memory, int fd, uint16_t flags, fd_handler *handler,
                     void *data, const char *handler_name, const char *location);
int _tevent_loop_once(void *events, const char *location);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct transport transport;

/* The last share that the library has connected to. */
static struct {
    void *connection;
    void *session;
    void *tree;
    char *unc;
} share;

static void *event_loop;

void *smb2cli_tcon_send(void *memory, void *events, void *connection, uint32_t timeout,
                        void *session, void *tree, uint16_t flags, const char *unc)
{
    share.connection = connection;
    share.session = session;
    share.tree = g_str_has_suffix(unc, "\\IPC$") ? NULL : tree;
    g_free(share.unc);
    share.unc = g_strdup(unc);
    return ORIGINAL(smb2cli_tcon_send)(memory, events, connection, timeout, session, tree, flags,
                                       unc);
}

bool transport_is_possible(void)
{
    return share.tree;
}

bool transport_share_hides_names(void)
{
    return share.tree && ORIGINAL(smb2cli_tcon_flags) &&
           ORIGINAL(smb2cli_tcon_flags)(share.tree) & SHARE_FLAG_ACCESS_BASED_LISTINGS;
}

static bool has_every_function(void)
{
    return ORIGINAL(smbXcli_conn_dfs_supported) && ORIGINAL(smbXcli_tcon_is_dfs_share) &&
           ORIGINAL(smbXcli_req_set_pending) && ORIGINAL(smb2cli_conn_get_cur_credits) &&
           ORIGINAL(smb2cli_conn_server_capabilities) && ORIGINAL(smb2cli_conn_max_read_size) &&
           ORIGINAL(smb2cli_conn_max_write_size) && ORIGINAL(smb2cli_conn_max_trans_size) &&
           ORIGINAL(smb2cli_req_create) && ORIGINAL(smb2cli_req_set_notify_async) &&
           ORIGINAL(smb2cli_req_compound_submit) && ORIGINAL(smb2cli_req_recv) &&
           ORIGINAL(tevent_context_init_byname) && ORIGINAL(tevent_req_set_callback) &&
           ORIGINAL(_tevent_req_callback_data) && ORIGINAL(_tevent_add_fd) &&
           ORIGINAL(_tevent_loop_once) && ORIGINAL(talloc_unlink);
}

bool transport_open(void)
{
    void *connection = share.connection;

    if (!has_every_function())
        return false;

    uint32_t capabilities = ORIGINAL(smb2cli_conn_server_capabilities)(connection);
    bool large = capabilities & CAPABILITY_LARGE_MTU;
    uint32_t most = large ? UINT32_MAX : SINGLE_CREDIT_BYTES;
    uint32_t read_max = ORIGINAL(smb2cli_conn_max_read_size)(connection);
    uint32_t write_max = ORIGINAL(smb2cli_conn_max_write_size)(connection);
    uint32_t transact_max = ORIGINAL(smb2cli_conn_max_trans_size)(connection);
    transport = (struct transport){
        .read_max = MIN(MIN(read_max, most), transfer_limit(setup->read_max)),
        .write_max = MIN(MIN(write_max, most), transfer_limit(setup->write_max)),
        .transact_max = MIN(transact_max, most),
        .charges_by_size = large,
        .offers_leases = capabilities & CAPABILITY_LEASING,
    };
    if (ORIGINAL(smbXcli_conn_dfs_supported)(connection) &&
        ORIGINAL(smbXcli_tcon_is_dfs_share)(share.tree))
        transport.dfs_prefix = share.unc + strspn(share.unc, "\\");
    event_loop = ORIGINAL(tevent_context_init_byname)(NULL, "poll");
    return event_loop && transport_credits() && read_max >= TRANSFER_MIN &&
           write_max >= TRANSFER_MIN && transact_max >= TRANSFER_MIN;
}

unsigned transport_credits(void)
{
    return ORIGINAL(smb2cli_conn_get_cur_credits)(share.connection);
}

/* Samba has checked this too, so a header that fails here shows that we misread its structures. */
static bool is_header_for(const struct iovec *header, const struct packet *packet)
{
    uint16_t command;

    if (header->iov_len != HEADER_BYTES || memcmp(header->iov_base, "\xfeSMB", 4) != 0)
        return false;
    memcpy(&command, (const uint8_t *)header->iov_base + HEADER_COMMAND_OFFSET, sizeof(command));
    return le16toh(command) == packet->command;
}

static void receive(void *request)
{
    struct packet *packet = ORIGINAL(_tevent_req_callback_data)(request);
    struct iovec *parts = NULL; /* header, body and tail */
    uint32_t status = ORIGINAL(smb2cli_req_recv)(request, request, &parts, NULL, 0);

    packet->answer = (struct answer){.status = status};
    if (parts) {
        if (!is_header_for(&parts[0], packet))
            _exit(1);
        packet->answer.body = (struct bytes){parts[1].iov_base, parts[1].iov_len};
        packet->answer.tail = (struct bytes){parts[2].iov_base, parts[2].iov_len};
        /* As a final answer it would leave its caller waiting. */
        if (status == STATUS_PENDING)
            ipc_report_loss();
    } else if (status != STATUS_PENDING) {
        ipc_report_loss();
    }
    packet->answered(packet);
}

static void *prepare(struct packet *packet, uint32_t flags, void *tree, void *session)
{
    ASSERT_MAIN_THREAD();
    INVARIANT(!packet->request);
    packet->request = ORIGINAL(smb2cli_req_create)(
        event_loop, event_loop, share.connection, packet->command, flags, 0, 0, tree, session,
        packet->body.start, packet->body.length, packet->tail.start, packet->tail.length,
        packet->room);
    if (!packet->request)
        ipc_report_loss();
    ORIGINAL(tevent_req_set_callback)(packet->request, receive, packet);
    if (packet->reports_pending)
        ORIGINAL(smb2cli_req_set_notify_async)(packet->request);
    return packet->request;
}

void transport_send(struct packet *const *packets, unsigned count)
{
    void *requests[COMPOUND_PARTS_MAX];

    INVARIANT(count && count <= COMPOUND_PARTS_MAX);
    for (unsigned i = 0; i < count; i++) {
        uint32_t flags = (i ? FLAG_RELATED : 0) | (packets[i]->names_dfs_path ? FLAG_DFS_PATH : 0);

        requests[i] = prepare(packets[i], flags, share.tree, share.session);
    }
    /* A failure here leaves message numbers used and unsent, which spoils the connection. */
    if (ORIGINAL(smb2cli_req_compound_submit)(requests, (int)count))
        ipc_report_loss();
}

void transport_await_break(struct packet *packet)
{
    packet->command = COMMAND_BREAK;
    if (!ORIGINAL(smbXcli_req_set_pending)(prepare(packet, 0, NULL, NULL)))
        ipc_report_loss();
}

void packet_release(struct packet *packet)
{
    if (packet->request)
        ORIGINAL(talloc_unlink)(event_loop, packet->request);
    packet->request = NULL;
    packet->answer = (struct answer){.status = packet->answer.status};
}

static void note_readable(void *events G_GNUC_UNUSED, void *watcher G_GNUC_UNUSED,
                          uint16_t flags G_GNUC_UNUSED, void *readable)
{
    *(bool *)readable = true;
}

void transport_watch(int fd, bool *readable)
{
    if (!ORIGINAL(_tevent_add_fd)(event_loop, event_loop, fd, EVENT_READABLE, note_readable,
                                  readable, "note_readable", G_STRLOC))
        _exit(1);
}

void transport_turn(void)
{
    if (ORIGINAL(_tevent_loop_once)(event_loop, G_STRLOC) != 0)
        ipc_report_loss();
}
