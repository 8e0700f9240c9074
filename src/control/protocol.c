#include "protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

struct wire wire_open(int fd)
{
    return (struct wire){fd, g_string_new(NULL)};
}

void wire_close(struct wire *wire)
{
    close(wire->fd);
    g_string_free(wire->input, TRUE);
}

int wire_send(struct wire *wire, const json_t *message)
{
    g_autofree char *line = json_dumps(message, JSON_COMPACT);

    if (!line)
        return -ENOMEM;

    size_t length = strlen(line);
    line[length++] = '\n';
    for (size_t sent = 0; sent < length;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(send(wire->fd, line + sent, length - sent, MSG_NOSIGNAL));

        if (count < 0)
            return errno == EAGAIN ? -ETIMEDOUT : -ECONNRESET;
        sent += count;
    }
    return 0;
}

static int receive_more(struct wire *wire, usec_t deadline)
{
    struct pollfd readable = {wire->fd, POLLIN, 0};
    int wait = deadline == NEVER ? -1 : (int)(clock_left_until(deadline) / MILLISECOND);
    char bytes[16384];

    if (TEMP_FAILURE_RETRY(poll(&readable, 1, wait)) == 0)
        return -ETIMEDOUT;

    ssize_t count = TEMP_FAILURE_RETRY(read(wire->fd, bytes, sizeof(bytes)));
    if (count <= 0)
        return -ECONNRESET;
    g_string_append_len(wire->input, bytes, count);
    return 0;
}

int wire_receive_line(struct wire *wire, size_t limit, usec_t deadline, char **line)
{
    GString *input = wire->input;
    size_t searched = 0;
    const char *end;

    while (!(end = memchr(input->str + searched, '\n', input->len - searched))) {
        searched = input->len;

        int error = searched > limit ? -EMSGSIZE : receive_more(wire, deadline);
        if (error)
            return error;
    }
    *line = g_strndup(input->str, end - input->str);
    g_string_erase(input, 0, end + 1 - input->str);
    return 0;
}

uid_t wire_peer(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.uid : (uid_t)-1;
}

char *wire_device_part(dev_t device)
{
    return g_strdup_printf("%u:%u", major(device), minor(device));
}

char *wire_point_part(const char *mount_point)
{
    return g_strdup_printf("%016" PRIx64, XXH3_64bits(mount_point, strlen(mount_point)));
}

socklen_t wire_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_strlcpy(address->sun_path + 1, name, sizeof(address->sun_path) - 1);
    return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

json_t *json_text(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

    return valid ? json_string(valid) : json_null();
}
