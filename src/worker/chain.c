/* The private functions of Samba that are used here have the same parameters in 4.17 and 4.22. */
#include "chain.h"

#include <sys/uio.h>

#include "smb2.h"
#include "worker.h"

void *smb2cli_tcon_send(void *memory, void *events, void *connection, uint32_t timeout,
                        void *session, void *tree, uint16_t flags, const char *unc);
bool smbXcli_tcon_is_dfs_share(void *tree);
uint16_t smb2cli_conn_get_cur_credits(void *connection);
uint32_t smb2cli_conn_max_read_size(void *connection);
uint32_t smb2cli_conn_max_write_size(void *connection);
uint32_t smb2cli_conn_max_trans_size(void *connection);
bool smb2cli_conn_req_possible(void *connection, uint32_t *room);
void *smb2cli_req_create(void *memory, void *events, void *connection, uint16_t command,
                         uint32_t set_flags, uint32_t clear_flags, uint32_t timeout, void *tree,
                         void *session, const uint8_t *body, uint16_t body_bytes,
                         const uint8_t *tail, uint32_t tail_bytes, uint32_t room);
uint32_t smb2cli_req_compound_submit(void **requests, int count);
uint32_t smb2cli_req_recv(void *request, void *memory, struct iovec **parts, const void *expected,
                          size_t expected_count);
void *tevent_context_init_byname(void *memory, const char *backend);
bool tevent_req_poll(void *request, void *events);
int talloc_unlink(const void *memory, void *child);

/* The last share that the library has connected to. */
static struct {
    void *connection;
    void *session;
    void *tree;
} share;

static void *event_loop;
static bool enabled;
/* The library has connected to another share since the login, so our own handles are lost. */
static bool share_replaced;

/*
 * Records the tree connection. A call after the login is for another share, and the library may
 * then drop the first one, so chains are disabled.
 */
void *smb2cli_tcon_send(void *memory, void *events, void *connection, uint32_t timeout,
                        void *session, void *tree, uint16_t flags, const char *unc)
{
    enabled = false;
    share_replaced = event_loop;
    share.connection = connection;
    share.session = session;
    share.tree = g_str_has_suffix(unc, "\\IPC$") ? NULL : tree;
    return ORIGINAL(smb2cli_tcon_send)(memory, events, connection, timeout, session, tree, flags,
                                       unc);
}

static bool library_is_complete(void)
{
    return ORIGINAL(smbXcli_tcon_is_dfs_share) && ORIGINAL(smb2cli_conn_get_cur_credits) &&
           ORIGINAL(smb2cli_conn_max_read_size) && ORIGINAL(smb2cli_conn_max_write_size) &&
           ORIGINAL(smb2cli_conn_max_trans_size) && ORIGINAL(smb2cli_conn_req_possible) &&
           ORIGINAL(smb2cli_req_create) && ORIGINAL(smb2cli_req_compound_submit) &&
           ORIGINAL(smb2cli_req_recv) && ORIGINAL(tevent_context_init_byname) &&
           ORIGINAL(tevent_req_poll) && ORIGINAL(talloc_unlink);
}

/* Only the library can follow the links of a DFS share. SMB1 leaves no tree here. */
void chain_enable(void)
{
    if (share.tree && library_is_complete() && !ORIGINAL(smbXcli_tcon_is_dfs_share)(share.tree))
        event_loop = ORIGINAL(tevent_context_init_byname)(NULL, "poll");
    enabled = event_loop;
}

void chain_disable(void)
{
    enabled = false;
}

bool chain_is_enabled(void)
{
    return enabled;
}

uint32_t chain_room(void)
{
    uint32_t room = 0;

    if (!enabled || !ORIGINAL(smb2cli_conn_req_possible)(share.connection, &room))
        return 0;

    uint32_t credits = ORIGINAL(smb2cli_conn_get_cur_credits)(share.connection);
    uint32_t read = ORIGINAL(smb2cli_conn_max_read_size)(share.connection);
    uint32_t query = ORIGINAL(smb2cli_conn_max_trans_size)(share.connection);
    credits -= MIN(credits, CHAIN_LINKS_MAX - 1);
    room = MIN(room, credits * SMB2_CREDIT_BYTES);
    return MIN(room, MIN(read, query));
}

uint32_t chain_write_room(void)
{
    uint32_t room = 0;

    if (share_replaced || !ORIGINAL(smb2cli_conn_req_possible)(share.connection, &room))
        return 0;

    uint32_t most = ORIGINAL(smb2cli_conn_max_write_size)(share.connection);
    return MIN(room, most);
}

struct chain_link *chain_add(struct chain *chain, uint16_t command, struct bytes body,
                             struct bytes tail, uint32_t room)
{
    INVARIANT(chain->count < CHAIN_LINKS_MAX);
    chain->links[chain->count] = (struct chain_link){command, body, tail, .room = room};
    return &chain->links[chain->count++];
}

static void receive(struct chain_link *link)
{
    struct iovec *parts = NULL; /* header, body and tail */

    if (!ORIGINAL(tevent_req_poll)(link->request, event_loop))
        ipc_report_loss();
    link->status = ORIGINAL(smb2cli_req_recv)(link->request, link->request, &parts, NULL, 0);
    if (link->status || !parts)
        return;
    link->reply_body = (struct bytes){parts[1].iov_base, parts[1].iov_len};
    link->reply_tail = (struct bytes){parts[2].iov_base, parts[2].iov_len};
}

void chain_run(struct chain *chain)
{
    void *requests[CHAIN_LINKS_MAX];

    ASSERT_MAIN_THREAD();
    if (share_replaced)
        ipc_report_loss();
    for (unsigned i = 0; i < chain->count; i++) {
        struct chain_link *link = &chain->links[i];

        link->request = requests[i] = ORIGINAL(smb2cli_req_create)(
            event_loop, event_loop, share.connection, link->command, i ? SMB2_RELATED : 0, 0, 0,
            share.tree, share.session, link->body.start, link->body.length, link->tail.start,
            link->tail.length, link->room);
        if (!link->request)
            ipc_report_loss();
    }
    /* A failure here leaves message numbers used and unsent, which spoils the connection. */
    if (ORIGINAL(smb2cli_req_compound_submit)(requests, (int)chain->count))
        ipc_report_loss();
    for (unsigned i = 0; i < chain->count; i++)
        receive(&chain->links[i]);
    if (chain->links[chain->count - 1].status && sockets_broken())
        ipc_report_loss();
}

void chain_clear(struct chain *chain)
{
    for (unsigned i = 0; i < chain->count; i++) {
        if (chain->links[i].request)
            ORIGINAL(talloc_unlink)(event_loop, chain->links[i].request);
    }
}
