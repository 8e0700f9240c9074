/*
 * The control protocol: one JSON object a line, one request a connection.
 *
 *   daemon  {"version": 1, "mount_point": "/mnt", "mounted": true}
 *   client  {"command": "warm", "paths": ["a/b"], "metadata": false}
 *   daemon  {"progress": {…}} and {"failed": "a/b/c", "errno": 13}, any number of times
 *   daemon  {"event": {…}}, for "events"
 *   daemon  {"errno": 0, "result": …}
 *
 * ERESTART means that a successor is taking over, and that the client is to ask again.
 *
 * The socket is abstract, so a crash leaves nothing behind, and is called
 * "cifscache/DEVICE/POINT/RANDOM": the mount's device, a hash of its mount point, and a part that
 * nobody can take beforehand. Anyone may bind such a name or connect to it, so both sides check
 * who the other is before they read or write.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "cifscache/clock.h"
#include "cifscache/control_client.h"

#define WIRE_VERSION 1
#define WIRE_PREFIX "cifscache/"
#define WIRE_REQUEST_MAX ((size_t)128 << 20)
#define WIRE_REPLY_MAX ((size_t)512 << 20)

struct wire {
    int fd;
    GString *input;
};

struct wire wire_open(int fd);
void wire_close(struct wire *wire);

/* These block. -ECONNRESET if the peer is gone, -EMSGSIZE past `limit`, or -ETIMEDOUT. */
int wire_send(struct wire *wire, const json_t *message);
int wire_receive_line(struct wire *wire, size_t limit, usec_t deadline, char **line);

/* The peer's user, or (uid_t)-1. */
uid_t wire_peer(int fd);

/* The middle parts of a socket's name. */
char *wire_device_part(dev_t device);
char *wire_point_part(const char *mount_point);

socklen_t wire_address(const char *name, struct sockaddr_un *address);

/* A JSON string of any bytes, or null for NULL. */
json_t *json_text(const char *text);
