/* Counts what an SMB2 byte stream carries, in whatever pieces it arrives. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "smb2.h"

#define LISTINGS_KEPT 1024

struct census {
    uint64_t requests[SMB2_COMMANDS];
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t listings;
    uint64_t asked;    /* requests about files */
    uint64_t answered; /* final replies to those */
    uint64_t related;  /* those that rode in one message with the one before */
    uint64_t logins;
    uint64_t failed_logins;
    uint64_t encrypted; /* these three count requests; encrypted ones are counted nowhere else */
    uint64_t signed_requests;
    uint64_t smb1;
    unsigned dialect; /* the latest that was negotiated */
};

/* The latest handles of one connection that have been asked for their entries. */
struct listed {
    uint64_t ids[LISTINGS_KEPT];
    unsigned count;
};

/* One direction of one connection. Starts zeroed but for its first two members. */
struct stream {
    bool from_client;
    struct listed *listed;
    size_t frame_left; /* from the start of the current message to the end of its frame */
    size_t skip;
    size_t collected;
    uint8_t head[SMB2_HEADER + 80]; /* a frame's length, or the start of a message */
    bool listing;                   /* the latest CREATE was followed by a request for entries */
    uint64_t opened;                /* the handle that the latest CREATE returned */
};

/* Returns a mask with a bit for each command of which it saw a request. */
uint32_t census_count(struct census *census, struct stream *stream, const uint8_t *data,
                      size_t size);

/* Appends the members of a JSON object. */
void census_describe(const struct census *census, GString *json);

/* The number of a command such as "READ", or -1. */
int smb2_command_named(const char *name);

/* If `data` starts with a reply to a login, makes it that of a Windows with no session to spare. */
void smb2_refuse_session(uint8_t *data, size_t size);

/* If `data` starts with a compound, makes its later requests forget the file of the first. */
void smb2_unrelate(uint8_t *data, size_t size);
