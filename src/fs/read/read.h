/*
 * The server's version of a file, on its way from the server or the disk to a program.
 *
 * Invariants:
 * - A read buffer is a block-aligned range of one content, in flight or in memory. The attached
 *   buffers of a node do not overlap, and all belong to its present version.
 * - A buffer stays attached until the cache has it and a program has read it, so a reader waits
 *   for neither a second fetch nor the disk.
 * - Data whose handle reported another file or version is never used, and data that was fetched
 *   while the version was in flux is never stored.
 */
#pragma once

#include "coherence/coherence.h"

/* Another client has locked some of the bytes that were fetched, perhaps not the wanted ones. */
#define READ_ELOCKED EBADSLT

struct read_buffer;

static inline uint64_t block_floor(uint64_t offset)
{
    return offset / BLOCK_BYTES * BLOCK_BYTES;
}

static inline uint64_t block_ceiling(uint64_t offset)
{
    return block_floor(offset + BLOCK_BYTES - 1);
}

/* buffer.c */

void reads_start(struct fs *fs);
void reads_free(struct fs *fs);
void read_free_node(struct node *node);

/* Adds data of the node's version that the cache has, or has been given with `ticket`. */
void read_add_stored(struct fs *fs, struct node *node, uint64_t offset, struct buffer *data,
                     ticket_t ticket);

/* Whether any buffer overlaps a range. */
bool read_has_buffers(const struct node *node, uint64_t start, uint64_t end);

void read_buffers_detach(struct node *node);

/* Frees those that have served their purpose. */
void read_buffers_retire(struct fs *fs);

bool read_is_idle(const struct fs *fs);

/* Whether memory allows fetching more that nobody has asked for yet. */
bool read_buffers_have_room(const struct fs *fs);

/* Pushes the file's buffers into the kernel, from its start. Sleeps. */
void read_push_to_kernel(struct fs *fs, struct node *node);

/* backlog.c: both may sleep, briefly. They make room for more, or store all before the end. */

void backlog_limit(struct fs *fs, struct fs_call *call);
void backlog_drain(struct fs *fs, struct fs_call *call);

/* fetch.c */

/* Requests what neither a buffer nor the cache holds. Sleeps on the disk. */
void fetch_missing(struct fs *fs, struct node *node, uint64_t start, uint64_t end,
                   enum remote_priority priority);

/* Requests a whole file for prefetch. Each answer raises prefetch_arrived. Sleeps on the disk. */
void fetch_ahead(struct fs *fs, struct node *node);
unsigned fetch_count_ahead(const struct fs *fs);

/* Waits for the file's first buffer, and requests it if the file is small and has none. Sleeps. */
int fetch_start_of_file(struct fs *fs, struct fs_call *call, struct node *node);

/* hold.c: for one who fetches only in order to fill the cache. */

/* Holds the buffers of a range that come from the server. The array does not own them. */
GPtrArray *read_hold_range(struct node *node, uint64_t start, uint64_t end);
uint64_t read_buffer_length(const struct read_buffer *buffer);

/* A buffer that is in flight is the wait key for its arrival. */
bool read_buffer_is_in_flight(const struct read_buffer *buffer);

/*
 * Offers an arrived buffer to the cache. Returns 0 with its ticket, which is 0 if the file is being
 * changed; -ENOBUFS if the cache has no room yet; -EAGAIN if it is outdated; or the fetch's error.
 */
int read_buffer_persist(struct read_buffer *buffer, ticket_t *ticket);

/* Ends the hold, and cancels the request if nobody else waits for it. */
void read_buffer_unhold(struct read_buffer *buffer);

/* gather.c: these sleep. */

/* Reads a range from memory and disk alone, if they have all of it. */
bool read_cached(struct fs *fs, struct node *node, uint64_t start, uint64_t end, uint8_t *bytes);

/*
 * Gives `start` to `end`, with the version's bytes up to `kept` and zeros after it. `*bytes` is the
 * data, which the caller may write on if it `is_private`. -EAGAIN if the version changes meanwhile.
 */
int read_version(struct fs *fs, struct fs_call *call, struct node *node, uint64_t start,
                 uint64_t kept, uint64_t end, bool is_private, struct buffer **owner,
                 uint8_t **bytes);

/* holes.c */

/* Whether the file looks sparse, and the server is still to be asked where its holes are. */
bool holes_are_unknown(const struct fs *fs, const struct node *node);
/* Asks if so. Without an answer all of the file counts as data. Sleeps. */
int holes_verify(struct fs *fs, struct fs_call *call, struct node *node);
/* Shrinks a range of a file of that size to whole blocks. False if none is left. */
bool hole_align(struct byte_range *hole, uint64_t size);

/* uncached.c */

/* Reads exactly this range from the server, whatever version the file has by now. Sleeps. */
int read_uncached(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
                  size_t length, struct fs_data *data);

/* readahead.c */

/* Notes a read, and fetches ahead of it if it continues a stream. Sleeps on the disk. */
void readahead_follow(struct fs *fs, struct node *node, uint64_t offset, uint64_t length);

/* How much of the file its first stream has read in sequence. */
uint64_t readahead_first_run(const struct node *node);
