#pragma once

#include "read.h"

struct reads {
    struct {
        GQueue buffers;
        uint64_t bytes;
        usec_t pause_until;
    } backlog;
    GQueue arrived;
    GQueue mapping;        /* the nodes whose holes are being asked for */
    unsigned prefetches;   /* buffers that prefetch has in flight */
    uint64_t buffer_bytes; /* arrived or on their way */
};

struct read_buffer {
    struct fs *fs;
    struct node *node;
    uint64_t offset;
    uint64_t length;
    struct remote_request *request; /* while in flight */
    usec_t asked_at;
    struct buffer *data;
    int error; /* -EAGAIN: overtaken, so look again */

    bool attached; /* in its node, and of the node's present version */
    bool from_disk;
    bool prefetched;
    unsigned users;
    uint64_t served;
    ticket_t ticket;
    usec_t arrived_at;
    GList node_link;
    GList arrival_link;
    GList backlog_link; /* its data is NULL unless it waits for the cache */
};

struct stream {
    uint64_t next;    /* the end of the furthest read */
    uint64_t run;     /* bytes read in sequence so far */
    uint64_t ahead;   /* the end of what was requested ahead */
    uint64_t fetched; /* the same, as far as it needed the network */
    usec_t used_at;
};

#define STREAMS_PER_FILE 8

/* Exists while a file is being read. */
struct reading {
    GQueue buffers;
    usec_t used_at;
    bool expiring;
    struct stream *streams;
};

struct __attribute__((may_alias)) read_node {
    struct reading *reading;
};

DEFINE_PART(read_of, read_node, node, read_part)

static inline GList *first_buffer(const struct node *node)
{
    return read_of(node)->reading ? read_of(node)->reading->buffers.head : NULL;
}

/* buffer.c */

struct reading *reading_of(struct fs *fs, struct node *node);

/* The buffer that holds `offset`. If there is none, lowers `*end` to the start of the next. */
struct read_buffer *read_buffer_at(const struct node *node, uint64_t offset, uint64_t *end);

struct read_buffer *read_buffer_new(struct fs *fs, struct node *node, uint64_t offset,
                                    uint64_t length);
void read_buffer_arrive(struct read_buffer *buffer, struct buffer *data);
void read_buffer_detach(struct read_buffer *buffer);
void read_buffer_forget_request(struct read_buffer *buffer);

/* Ends one use, of which `served` bytes went to the kernel. */
void read_buffer_release(struct read_buffer *buffer, uint64_t served);

/* backlog.c */

/* Has the cache take the buffer, now or when it has room. */
void backlog_store(struct fs *fs, struct read_buffer *buffer);
void backlog_forget(struct read_buffer *buffer);
void backlog_offer(struct fs *fs);

/* fetch.c */

/* Requests all of an aligned range that no buffer holds, cached or not. */
void fetch_range(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                 enum remote_priority priority);

/* Sleeps until the buffer, of which the caller is a user, has arrived. */
int fetch_await(struct fs *fs, struct fs_call *call, struct read_buffer *buffer);
