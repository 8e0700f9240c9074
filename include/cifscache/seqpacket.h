/* Messages with descriptors, on a SOCK_SEQPACKET socket. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#define SEQPACKET_FDS_MAX 8

/* Two connected ends. */
int seqpacket_open(int ends[2]);

/* The descriptors end at the first that is negative. `flags` are those of send(2). */
int seqpacket_send(int socket, const void *bytes, size_t length, const int *fds, size_t count,
                   int flags);
/* Returns the length, which is 0 once the peer is gone. Descriptors that did not come are -1. */
ssize_t seqpacket_receive(int socket, void *bytes, size_t room, int *fds, size_t count);

/* Closes those that are not negative, and sets them to -1. */
void descriptors_close(int *fds, size_t count);

/* For a value of any size: a file in memory that holds it. Takes over a floating reference. */
int variant_to_descriptor(GVariant *value);
/* What makes no sense in the file counts as empty. */
GVariant *variant_from_descriptor(int fd, const char *type);
