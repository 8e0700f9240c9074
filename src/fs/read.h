/*
 * File data on its way from the server or the disk to a program.
 *
 * A piece is a block-aligned range of one content, in flight or in memory. It stays in its node
 * until the store has it and a program has read it, so a reader waits for neither a second fetch
 * nor the disk.
 */
#pragma once

#include "node.h"

struct piece {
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
    GList backlog_link; /* its data is NULL unless it waits for the store */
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
    GQueue pieces;
    usec_t handle_until; /* a worker may hold it open, which freezes its mtime, until then */
    usec_t used_at;
    bool expiring;
    struct stream *streams;
};

static inline uint64_t block_floor(uint64_t offset)
{
    return offset / BLOCK_BYTES * BLOCK_BYTES;
}

static inline uint64_t block_ceiling(uint64_t offset)
{
    return block_floor(offset + BLOCK_BYTES - 1);
}

/* piece.c */

struct reading *reading_of(struct fs *fs, struct node *node);

/* The piece that holds `offset`. If there is none, lowers `*end` to the start of the next. */
struct piece *piece_at(const struct node *node, uint64_t offset, uint64_t *end);

struct piece *piece_new(struct fs *fs, struct node *node, uint64_t offset, uint64_t length);
void piece_arrive(struct piece *piece, struct buffer *data);
void piece_detach(struct piece *piece);

/* Ends one use, of which `served` bytes went to the kernel. */
void piece_release(struct piece *piece, uint64_t served);

void pieces_detach(struct node *node);
void pieces_retire(struct fs *fs);

/* Whether memory allows fetching more that nobody has asked for yet. */
bool pieces_have_room(const struct fs *fs);

/* backlog.c */

/* Has the store take the piece, now or when it has room. */
void backlog_store(struct fs *fs, struct piece *piece);
void backlog_forget(struct piece *piece);
void backlog_offer(struct fs *fs);

/* Both may sleep, briefly: to make room for more, or to store all before the end. */
void backlog_limit(struct fs *fs, struct fs_call *call);
void backlog_drain(struct fs *fs, struct fs_call *call);

/* fetch.c */

/* Whether the store is to keep the file's data. */
bool node_is_cacheable(const struct fs *fs, const struct node *node);

uint64_t node_content(struct fs *fs, struct node *node);

/* Requests one aligned range that no piece overlaps. */
struct piece *fetch_piece(struct fs *fs, struct node *node, uint64_t offset, uint64_t length,
                          enum remote_priority priority);

/* Requests all of an aligned range that no piece holds, cached or not. */
void fetch_range(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                 enum remote_priority priority);

/* Requests what neither a piece nor the store holds. Sleeps on the disk. */
void fetch_missing(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                   enum remote_priority priority);

void fetch_forget_request(struct piece *piece);

/* Sleeps until the piece, of which the caller is a user, has arrived. */
int fetch_await(struct fs *fs, struct fs_call *call, struct piece *piece, bool urgent);

/* read.c: these sleep. */

/* Reads a range of the server's version from memory and disk alone, if they have all of it. */
bool read_cached(struct fs *fs, struct node *node, uint64_t start, uint64_t end, uint8_t *bytes);

/* Reads the file as programs see it. */
int read_file(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
              size_t length, struct fs_data *data);

/* readahead.c */

/* Notes a read, and fetches ahead of it if it continues a stream. Sleeps on the disk. */
void readahead_follow(struct fs *fs, struct node *node, uint64_t offset, uint64_t length);

/* open.c */

struct fs_handle {
    struct node *node;
    bool writable;
    bool cached; /* counted in its node's cached_opens */
    int failure; /* writes were lost, and no close or fsync has said so yet */
    uint64_t errors_seen;
    bool copied_into; /* by the server, since the last close or fsync */
    uint64_t breaks;  /* remote_breaks() before the first such copy */
};

struct fs_handle *handle_new(struct fs *fs, struct node *node, bool writable);

/* Whether it is open even after the releases that may be on their way. Sleeps briefly. */
bool node_stays_open(struct fs *fs, struct fs_call *call, struct node *node);

/* The kernel drops the releases that it has not sent when it is unmounted. */
void handles_release_all(struct fs *fs);
