/*
 * The TCP connections that libsmbclient makes and does not show. This program's getaddrinfo(),
 * connect() and close() take the place of the C library's, to steer and follow those connections.
 * A thread publishes their progress, so that the daemon can tell a slow call from a silent server.
 */
#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base.h"

struct connection {
    int fd; /* -1 once the library has closed it */
    bool established;
    uint64_t acknowledged;
    unsigned beats_sending;
};

static const struct wire_setup *setup;
static bool host_unknown;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two */
static struct connection connections[SOCKETS_MAX];
static unsigned connection_count;

void sockets_prepare(const struct wire_setup *given)
{
    setup = given;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *next = ORIGINAL(getaddrinfo);

    /* Kerberos asks for the canonical name, which the address would hide. */
    if (!setup || !name || service || !hints || hints->ai_flags & AI_CANONNAME ||
        g_ascii_strcasecmp(name, setup->server) != 0)
        return next(name, service, hints, found);

    /* Only ip= can name a family that AI_ADDRCONFIG would hide, such as ::1 on an IPv4 host. */
    struct addrinfo any_family = *hints;
    any_family.ai_flags &= ~AI_ADDRCONFIG;

    int error = next(setup->address, NULL, &any_family, found);
    if (!(hints->ai_flags & AI_NUMERICHOST))
        host_unknown = error != 0;
    return error;
}

bool sockets_host_unknown(void)
{
    return host_unknown;
}

static bool is_open(const struct connection *connection)
{
    return connection->fd >= 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int close(int fd)
{
    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < connection_count; i++) {
        if (connections[i].fd == fd)
            connections[i].fd = -1;
    }
    pthread_mutex_unlock(&lock);
    return ORIGINAL(close)(fd);
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof(value));
}

static void adopt(int fd)
{
    /* What a killed worker had queued must not reach the server after the request's next try. */
    const struct linger discard = {.l_onoff = 1};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &discard, sizeof(discard));
    /* An idle connection sends nothing, so only TCP keepalives can tell that its server is gone. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 6);

    pthread_mutex_lock(&lock);
    if (connection_count < SOCKETS_MAX)
        connections[connection_count++] = (struct connection){.fd = fd};
    pthread_mutex_unlock(&lock);
}

/* Whether `address`, with the mount's port, is that of the mount's own server. */
static bool is_own_server(const struct sockaddr_storage *address, socklen_t size)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    g_autofree char *port = g_strdup_printf("%u", setup->port);
    struct addrinfo *found;
    bool same = false;

    if (ORIGINAL(getaddrinfo)(setup->address, port, &hints, &found) != 0)
        return false;
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        same |= each->ai_addrlen == size && memcmp(each->ai_addr, address, size) == 0;
    freeaddrinfo(found);
    return same;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int connect(int fd, __CONST_SOCKADDR_ARG target, socklen_t size)
{
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "connect");
    const struct sockaddr *given = target.__sockaddr__;
    struct sockaddr_storage address = {0};
    in_port_t *port = &((struct sockaddr_in *)&address)->sin_port; /* IPv6 has it there too */

    if (!setup || size > sizeof(address) ||
        (given->sa_family != AF_INET && given->sa_family != AF_INET6))
        return next(fd, given, size);
    memcpy(&address, given, size);

    /* A DFS link names no port, so port= holds for those that lead back to the same server. */
    bool is_smb = ntohs(*port) == SMB_PORT;
    in_port_t requested = *port;
    *port = htons(setup->port);
    if (*port == requested)
        is_smb = true;
    else if (!is_smb || !is_own_server(&address, size))
        *port = requested;
    if (is_smb)
        adopt(fd);
    return next(fd, &address, size);
}

unsigned sockets_mark_established(struct pollfd fds[SOCKETS_MAX])
{
    unsigned kept = 0;

    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < connection_count; i++) {
        struct connection connection = connections[i];

        if (!connection.established && !is_open(&connection))
            continue;
        connection.established = true;
        fds[kept] = (struct pollfd){.fd = connection.fd, .events = POLLRDHUP};
        connections[kept++] = connection;
    }
    connection_count = kept;
    pthread_mutex_unlock(&lock);
    return kept;
}

bool sockets_broken(void)
{
    bool broken = false;

    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < connection_count && !broken; i++) {
        struct pollfd hangup = {.fd = connections[i].fd, .events = POLLRDHUP};

        broken =
            connections[i].established && (!is_open(&connections[i]) || poll(&hangup, 1, 0) > 0);
    }
    pthread_mutex_unlock(&lock);
    return broken;
}

static bool read_info(const struct connection *connection, struct tcp_info *info)
{
    socklen_t size = sizeof(*info);

    *info = (struct tcp_info){0};
    return is_open(connection) &&
           getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, info, &size) == 0;
}

static bool has_queued(const struct connection *connection, unsigned long queue)
{
    int bytes = 0;

    return ioctl(connection->fd, queue, &bytes) == 0 && bytes > 0;
}

struct traffic sockets_traffic(void)
{
    struct traffic traffic = {.drained = true};
    struct tcp_info info;

    pthread_mutex_lock(&lock);
    for (const struct connection *each = connections; each < connections + connection_count;
         each++) {
        if (!read_info(each, &info))
            continue;
        traffic.segments_in += info.tcpi_data_segs_in;
        traffic.segments_out += info.tcpi_data_segs_out - info.tcpi_total_retrans;
        traffic.drained &= !has_queued(each, SIOCINQ) && !has_queued(each, SIOCOUTQ);
    }
    pthread_mutex_unlock(&lock);
    return traffic;
}

static usec_t last_heard(struct connection *connection, usec_t now)
{
    struct tcp_info info;

    if (!read_info(connection, &info) || !info.tcpi_data_segs_in)
        return 0;

    /* The kernel of a hung server acknowledges a bufferful too: only a steady flow counts. */
    bool sending =
        info.tcpi_bytes_acked > connection->acknowledged && has_queued(connection, SIOCOUTQ);
    connection->acknowledged = info.tcpi_bytes_acked;
    connection->beats_sending = sending ? connection->beats_sending + 1 : 0;
    return connection->beats_sending > 1 ? now : now - info.tcpi_last_data_recv * MILLISECOND;
}

static usec_t cpu_time(void)
{
    struct timespec used = {0};

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static void *monitor(void *unused G_GNUC_UNUSED)
{
    usec_t heard_at = 0;

    for (;;) {
        usec_t now = clock_now();

        pthread_mutex_lock(&lock);
        for (unsigned i = 0; i < connection_count; i++) {
            usec_t heard = last_heard(&connections[i], now);

            heard_at = MAX(heard_at, heard);
        }
        pthread_mutex_unlock(&lock);
        shared->heard_at = heard_at;
        shared->cpu_time = cpu_time();
        shared->alive_at = now;
        g_usleep(WIRE_BEAT);
    }
    return NULL;
}

int sockets_start_monitor(void)
{
    pthread_t thread;

    return -pthread_create(&thread, NULL, monitor, NULL);
}
