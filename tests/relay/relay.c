/*
 * Bytes read from one end become a packet, which waits its turn in its lane's queue, takes its
 * time on the wire, and is written to the other end half a round trip later.
 *
 * The queue holds `queue_time` of traffic. Ends with more to send take turns, as TCP flows share a
 * bottleneck, while one that was idle gets its first few segments in at once: a short reply waits
 * for the queue, not for the other connections' socket buffers. Nothing is lost or reordered.
 *
 * A closed connection is freed only by relay_advance(), once no packet refers to it.
 */
#include "relay.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define SEGMENT ((size_t)1460)
#define LARGEST_PACKET ((size_t)256 * 1024)
#define PACKET_TIME 1e6
#define RECEIVE_WINDOW ((size_t)16 * 1024 * 1024)

enum packet_kind {
    DATA,
    SYN,
    SYN_ACK,
    FIN,
    CUT
};

struct end {
    struct connection *connection;
    enum side side;
    int fd;
    bool may_send; /* after the handshake, and until its FIN */
    bool readable;
    bool hung_up;
    bool waiting;
    size_t unreceived; /* bytes on their way to this end */
    GQueue arrived;    /* of packets not yet written to it */
    struct stream stream;
};

struct connection {
    struct end ends[SIDES];
    unsigned number;
    unsigned packets;
    bool closed;
    bool stalled;       /* the client hears nothing */
    bool extra;         /* over the session limit */
    bool watch;         /* has asked for change notifications */
    unsigned in_flight; /* requests about files whose replies the client does not have */
    struct listed listed;
    struct editor editor;
};

struct packet {
    struct end *to;
    enum packet_kind kind;
    int64_t arrival;
    size_t size;
    size_t written;
    size_t answers; /* how many requests in flight it ends */
    uint8_t data[];
};

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static struct end *peer_of(struct end *end)
{
    return &end->connection->ends[end->side == CLIENT ? SERVER : CLIENT];
}

static void packet_free(void *pointer)
{
    struct packet *packet = pointer;

    packet->to->unreceived -= packet->size;
    packet->to->connection->packets--;
    g_free(packet);
}

static void half_close(struct relay *relay, int fd)
{
    epoll_ctl(relay->epoll, EPOLL_CTL_DEL, fd, NULL);
    shutdown(fd, SHUT_WR);
    g_queue_push_tail(&relay->half_closed, GINT_TO_POINTER(fd));
    if (relay->half_closed.length > HALF_CLOSED_MAX)
        close(GPOINTER_TO_INT(g_queue_pop_head(&relay->half_closed)));
}

static void connection_close(struct relay *relay, struct connection *connection, bool reset)
{
    struct linger linger = {.l_onoff = reset};

    if (connection->closed)
        return;
    connection->closed = true;
    editor_clear(&connection->editor);
    relay->sessions -= !connection->extra;
    for (int side = 0; side < SIDES; side++) {
        struct end *end = &connection->ends[side];

        if (side == SERVER && relay->spares_server) {
            half_close(relay, end->fd);
        } else {
            setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
            close(end->fd);
        }
        end->may_send = false;
        g_queue_remove(&relay->lanes[side].waiting, end);
        g_queue_clear_full(&end->arrived, packet_free);
    }
}

static void transmit(struct relay *relay, struct end *from, struct packet *packet)
{
    struct lane *lane = &relay->lanes[from->side];
    int64_t time = now();

    lane->busy_until = MAX(lane->busy_until, time);
    if (relay->bytes_per_ns > 0)
        lane->busy_until += (int64_t)((double)packet->size / relay->bytes_per_ns);
    lane->bytes += packet->size;
    packet->arrival = lane->busy_until + relay->round_trip / 2;
    packet->to = peer_of(from);
    packet->to->unreceived += packet->size;
    from->connection->packets++;
    g_queue_push_tail(&lane->in_flight, packet);
}

static void transmit_signal(struct relay *relay, struct end *from, enum packet_kind kind)
{
    struct packet *packet = g_new0(struct packet, 1);

    packet->kind = kind;
    transmit(relay, from, packet);
}

/* Returns a bit for each command that the packet holds. */
static uint32_t inspect(struct relay *relay, struct end *from, struct packet *packet)
{
    struct connection *connection = from->connection;

    if (connection->extra && from->side == SERVER)
        smb2_refuse_session(packet->data, packet->size);

    uint64_t asked = relay->census.asked;
    uint64_t answered = relay->census.answered;
    uint32_t seen = census_count(&relay->census, &from->stream, packet->data, packet->size);

    packet->answers = relay->census.answered - answered;
    connection->in_flight += relay->census.asked - asked;
    relay->peak_in_flight = MAX(relay->peak_in_flight, connection->in_flight);
    if (relay->unrelates_compounds && from->side == CLIENT)
        smb2_unrelate(packet->data, packet->size);
    if (seen & 1U << CHANGE_NOTIFY)
        connection->watch = true;
    if (relay->stalls_left && !connection->stalled && seen & 1U << relay->stall_command) {
        relay->stalls_left--;
        connection->stalled = true;
    }
    return seen;
}

static struct packet *packet_of(const GByteArray *bytes)
{
    struct packet *packet = g_malloc(sizeof *packet + bytes->len);

    *packet = (struct packet){.kind = DATA, .size = bytes->len};
    if (bytes->len)
        memcpy(packet->data, bytes->data, bytes->len);
    return packet;
}

/* Returns the packet, or the one that replaces it. */
static struct packet *apply_habits(struct relay *relay, struct end *from, struct packet *packet)
{
    g_autoptr(GByteArray) bytes = editor_pass(&from->connection->editor, &relay->habits,
                                              from->side == CLIENT, packet->data, packet->size);

    if (!bytes)
        return packet;

    struct packet *edited = packet_of(bytes);

    edited->answers = packet->answers;
    g_free(packet);
    return edited;
}

static bool has_data(struct end *end)
{
    return end->may_send && end->readable && peer_of(end)->unreceived < RECEIVE_WINDOW;
}

/* Sends one packet of at most `limit` bytes, and queues the end for a turn if it has more. */
static void take_from(struct relay *relay, struct end *end, size_t limit)
{
    struct lane *lane = &relay->lanes[end->side];

    if (end->waiting || !has_data(end))
        return;
    if (lane->cut_after)
        limit = MIN(limit, lane->cut_after);

    struct packet *packet = g_malloc(sizeof *packet + limit);
    ssize_t size = read(end->fd, packet->data, limit);

    if (size <= 0) {
        end->readable = false;
        if (!size || errno != EAGAIN) {
            end->may_send = false;
            transmit_signal(relay, end, FIN);
        }
        g_free(packet);
        return;
    }
    if ((size_t)size < limit) {
        packet = g_realloc(packet, sizeof *packet + size);
        end->readable = end->hung_up;
    }
    *packet = (struct packet){.kind = DATA, .size = size};

    uint64_t related = relay->census.related;
    uint32_t seen = inspect(relay, end, packet);
    transmit(relay, end, apply_habits(relay, end, packet));
    if ((lane->cut_after && !(lane->cut_after -= size)) || seen & relay->fatal_commands ||
        (end->side == SERVER && end->connection->editor.broken) ||
        (relay->cuts_compounds && relay->census.related > related)) {
        end->may_send = false;
        transmit_signal(relay, end, CUT);
    }
    if (has_data(end)) {
        end->waiting = true;
        g_queue_push_tail(&lane->waiting, end);
    }
}

static size_t turn_size(const struct relay *relay)
{
    size_t size = (size_t)(relay->bytes_per_ns * PACKET_TIME);

    return size ? CLAMP(size, SEGMENT, LARGEST_PACKET) : LARGEST_PACKET;
}

static void start_sending(struct relay *relay, struct end *end)
{
    take_from(relay, end, turn_size(relay));
}

/* Whether the end has taken all of the packet. */
static bool write_packet(struct end *end, struct packet *packet)
{
    ssize_t size =
        send(end->fd, packet->data + packet->written, packet->size - packet->written, MSG_NOSIGNAL);

    if (size < 0)
        return errno != EAGAIN; /* reading from this end will notice that it is gone */
    packet->written += size;
    return packet->written == packet->size;
}

static void deliver(struct relay *relay, struct end *end)
{
    struct connection *connection = end->connection;
    struct packet *packet;

    if (relay->silent || (connection->stalled && end->side == CLIENT))
        return;
    while ((packet = g_queue_peek_head(&end->arrived))) {
        enum packet_kind kind = packet->kind;

        if (kind == DATA && !write_packet(end, packet))
            break;
        connection->in_flight -= MIN(packet->answers, connection->in_flight);
        packet_free(g_queue_pop_head(&end->arrived));
        if (kind == SYN || kind == SYN_ACK) {
            end->may_send = true;
            if (kind == SYN)
                transmit_signal(relay, end, SYN_ACK);
            start_sending(relay, end);
        } else if (kind != DATA) {
            relay->cuts += kind == CUT;
            connection_close(relay, connection, kind == CUT);
        }
    }
    start_sending(relay, peer_of(end));
}

/* Returns when the lane next needs attention, or INT64_MAX. */
static int64_t lane_deadline(const struct relay *relay, struct lane *lane)
{
    const struct packet *packet = g_queue_peek_head(&lane->in_flight);
    int64_t deadline = packet ? packet->arrival : INT64_MAX;

    /* Arrivals wake us often enough to keep a queue full; this only keeps it from running dry. */
    if (lane->waiting.length)
        deadline = MIN(deadline, lane->busy_until - relay->queue_time / 2);
    return deadline;
}

static void lane_advance(struct relay *relay, struct lane *lane)
{
    int64_t time = now();
    struct packet *packet;

    while ((packet = g_queue_peek_head(&lane->in_flight)) && packet->arrival <= time) {
        struct end *end = packet->to;

        g_queue_pop_head(&lane->in_flight);
        if (end->connection->closed) {
            packet_free(packet);
            continue;
        }
        g_queue_push_tail(&end->arrived, packet);
        deliver(relay, end);
    }
    /* Without a bandwidth the queue never fills, so one round of turns is all that it gets. */
    for (unsigned turns = lane->waiting.length; lane->waiting.length &&
                                                lane->busy_until - time < relay->queue_time &&
                                                (relay->bytes_per_ns > 0 || turns--);) {
        struct end *end = g_queue_pop_head(&lane->waiting);

        end->waiting = false;
        start_sending(relay, end);
    }
}

static void free_closed(struct relay *relay)
{
    if (relay->connections.length == relay->sessions)
        return;
    for (GList *link = relay->connections.head, *next; link; link = next) {
        struct connection *connection = link->data;

        next = link->next;
        if (connection->closed && !connection->packets) {
            g_queue_delete_link(&relay->connections, link);
            g_free(connection);
        }
    }
}

int64_t relay_advance(struct relay *relay)
{
    lane_advance(relay, &relay->lanes[CLIENT]);
    lane_advance(relay, &relay->lanes[SERVER]);
    free_closed(relay);

    int64_t up = lane_deadline(relay, &relay->lanes[CLIENT]);
    int64_t down = lane_deadline(relay, &relay->lanes[SERVER]);

    return MIN(up, down) == INT64_MAX ? 0 : MAX(MIN(up, down), 1);
}

void relay_handle(struct relay *relay, void *pointer, uint32_t events)
{
    struct end *end = pointer;

    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
        end->hung_up = true;
    if (events & EPOLLIN || end->hung_up) {
        end->readable = true;
        start_sending(relay, end);
    }
    if (events & EPOLLOUT && end->arrived.length)
        deliver(relay, end);
}

void relay_add(struct relay *relay, int client)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(relay->server_port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fds[SIDES] = {client, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    struct connection *connection = g_new0(struct connection, 1);
    int on = 1;

    if (fds[SERVER] < 0)
        g_error("socket: %s", g_strerror(errno));

    bool failed = connect(fds[SERVER], (struct sockaddr *)&address, sizeof address) < 0 &&
                  errno != EINPROGRESS;

    for (int side = 0; side < SIDES; side++) {
        struct end *end = &connection->ends[side];
        struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = end}};

        *end = (struct end){.connection = connection, .side = side, .fd = fds[side]};
        end->stream.from_client = side == CLIENT;
        end->stream.listed = &connection->listed;
        setsockopt(end->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        epoll_ctl(relay->epoll, EPOLL_CTL_ADD, end->fd, &event);
    }
    connection->number = ++relay->total_connections;
    connection->extra = relay->session_limit && relay->sessions >= relay->session_limit;
    relay->refused_connections += connection->extra;
    relay->sessions += !connection->extra;
    relay->peak_sessions = MAX(relay->peak_sessions, relay->sessions);
    g_queue_push_tail(&relay->connections, connection);
    if (failed || (connection->extra && relay->reset_extra))
        connection_close(relay, connection, true);
    else
        transmit_signal(relay, &connection->ends[CLIENT], SYN);
}

void relay_reset(struct relay *relay, unsigned number)
{
    for (GList *link = relay->connections.head; link; link = link->next) {
        struct connection *connection = link->data;

        if (!number || connection->number == number)
            connection_close(relay, connection, true);
    }
}

void relay_stall(struct relay *relay, unsigned number)
{
    for (GList *link = relay->connections.head; link; link = link->next) {
        struct connection *connection = link->data;

        if (!number || connection->number == number)
            connection->stalled = true;
    }
}

void relay_resume(struct relay *relay)
{
    relay->silent = false;
    relay->stalls_left = 0;
    relay->fatal_commands = 0;
    relay->habits.trap.left = 0;
    for (GList *link = relay->connections.head; link; link = link->next) {
        struct connection *connection = link->data;
        g_autoptr(GByteArray) withheld = editor_release(&connection->editor);

        if (withheld)
            transmit(relay, &connection->ends[SERVER], packet_of(withheld));
        connection->stalled = false;
        deliver(relay, &connection->ends[SERVER]);
        deliver(relay, &connection->ends[CLIENT]);
    }
}

void relay_describe(const struct relay *relay, GString *json)
{
    const char *separator = "";

    census_describe(&relay->census, json);
    g_string_append_printf(json, ",\"accounts\":[%s]",
                           relay->habits.accounts ? relay->habits.accounts->str : "");
    g_string_append_printf(json,
                           ",\"bytes_up\":%" PRIu64 ",\"bytes_down\":%" PRIu64
                           ",\"connections\":%u,\"peak_connections\":%u,\"total_connections\":%u"
                           ",\"refused_connections\":%u,\"cuts\":%u,\"strikes\":%u"
                           ",\"trapped\":%u,\"peak_in_flight\":%u,\"open\":[",
                           relay->lanes[CLIENT].bytes, relay->lanes[SERVER].bytes, relay->sessions,
                           relay->peak_sessions, relay->total_connections,
                           relay->refused_connections, relay->cuts, relay->habits.strikes,
                           relay->habits.trapped, relay->peak_in_flight);
    for (GList *link = relay->connections.head; link; link = link->next) {
        const struct connection *connection = link->data;

        if (connection->closed)
            continue;
        g_string_append_printf(json, "%s{\"number\":%u,\"stalled\":%d,\"watch\":%d}", separator,
                               connection->number, connection->stalled, connection->watch);
        separator = ",";
    }
    g_string_append_c(json, ']');
}
