/*
 * The cache on disk: directory entries, and file data with a checksum for every block.
 *
 * Data belongs to a "content": a number that the caller takes for one version of one file. A
 * content of up to SMALL_FILE_MAX bytes is stored whole or not at all; a larger one block by block.
 * Calls that take `size` mean the size of the whole file.
 *
 * Changes are queued, applied in order by the cache's thread, and visible to the loading and
 * reading calls once their ticket is done. Those calls and cache_wait() block on the disk; no other
 * call does, and the lock that they take is below every lock of the caller. Nothing here is needed
 * for a right answer: when the disk fails, changes are lost and reads miss.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "cifscache/attr.h"
#include "cifscache/buffer.h"
#include "cifscache/config.h"

#define BLOCK_BYTES (UINT64_C(64) << 10)
#define SMALL_FILE_MAX (UINT64_C(128) << 10)
#define ROOT_INO UINT64_C(1)

struct cache;

/* Tickets rise; 0 is always done. */
typedef uint64_t ticket_t;

/*
 * Opens config->cache_dir, first waiting for a daemon that is exiting. It fails, with a sentence in
 * `*cause`, only if the cache is in use, is not private or has a newer format. A cache that is
 * damaged starts empty, and one that cannot be written gives a cache that keeps nothing.
 */
int cache_open(const struct config *config, struct cache **cache, char **cause);

/* From now on a new mount waits for this daemon, and is not refused. */
void cache_announce_exit(struct cache *cache);

/* Applies what is queued. */
void cache_close(struct cache *cache);
/* Leaves the disk as that does, but frees nothing: for a process that is about to exit. */
void cache_freeze(struct cache *cache);

/* A number for an inode or a content: above ROOT_INO, rising, and used by nothing stored. */
uint64_t cache_new_number(struct cache *cache);
/* New numbers are above this one, which the index may not have heard of. */
void cache_skip_numbers(struct cache *cache, uint64_t highest);

/* Rises when the cache has lost everything, so that the caller can save what it still knows. */
uint64_t cache_generation(struct cache *cache);

/* Also true for a change that was lost for good. */
bool cache_is_done(struct cache *cache, ticket_t ticket);

/* Hurries the change along. Fails at once while the cache is failing, or if the change was lost. */
int cache_wait(struct cache *cache, ticket_t ticket);

/* Once this is done, a power cut undoes no earlier change of the index. */
ticket_t cache_sync(struct cache *cache);

/* Whether so much is queued that work which can wait should wait. */
bool cache_is_behind(struct cache *cache);

/* Entries */

/* The marks in which the hard links of a file can differ. */
#define MARKS_OF_NAME 0x14

struct cache_entry {
    uint64_t ino;
    uint64_t parent; /* 0 for the root, whose name is "" */
    char *name;
    struct attr attr;
    uint64_t content; /* 0 for none */
    /* Entries with one `file` other than 0 are its hard links, and differ in their names alone. */
    uint64_t file;
    bool speaks_for_links; /* saving it brings the others up to date */
    /* Kept for the caller, and not interpreted. */
    uint32_t marks;
    uint32_t children;
    int64_t used_at;
    /* These may be NULL. */
    char *link;
    GBytes *holes;
    GBytes *xattrs;
};

/* Replaces the entry with this number, and any other with this parent and name. Takes copies. */
ticket_t cache_save_entry(struct cache *cache, const struct cache_entry *entry);

/* Removes the entry, and for a directory all entries and data below it. A file's data stays. */
ticket_t cache_remove_entry(struct cache *cache, uint64_t ino);

/*
 * Saving every entry of a directory between these two makes its listing complete. It stays so
 * through later saves and removals, until the cache evicts it.
 */
void cache_begin_listing(struct cache *cache, uint64_t directory);
ticket_t cache_end_listing(struct cache *cache, uint64_t directory);

/* Both give an array of struct cache_entry that frees its strings: empty on any failure. */
GArray *cache_load_directory(struct cache *cache, uint64_t directory, bool *complete);
/* The entries whose name_key() equals that of `name`. */
GArray *cache_load_name(struct cache *cache, uint64_t directory, const char *name);

/* Data */

/*
 * Stores `data`, which starts at a block and ends at a block or at `size`, in place of what those
 * blocks held. Returns 0, and changes nothing, if too much is queued or the cache is failing.
 */
ticket_t cache_put(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                   struct buffer *data);

/* Forgets the blocks that overlap a range of a large content. `length` may be UINT64_MAX. */
ticket_t cache_drop_range(struct cache *cache, uint64_t content, uint64_t offset, uint64_t length);
ticket_t cache_drop(struct cache *cache, uint64_t content);
/* The same, unless an entry of that `file` has the content. */
void cache_drop_unless_linked(struct cache *cache, uint64_t content, uint64_t file);

/* Tells eviction that a range was used again. Reads alone do not count. */
void cache_touch(struct cache *cache, uint64_t content, uint64_t offset, uint64_t length);

/* A pinned content is never evicted, nor are the entries that lead to it. Dropping it unpins it. */
ticket_t cache_pin(struct cache *cache, uint64_t content, bool pinned);

/*
 * Reads and verifies a range that is aligned as for cache_put(). Returns how many bytes from its
 * start were cached and sound, in whole blocks. A damaged block is forgotten.
 */
uint64_t cache_read(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                    uint64_t length, void *bytes);

struct cache_small_read {
    uint64_t content;
    uint64_t size;
    struct buffer *data; /* out: the whole content, or NULL */
    bool well_used;      /* out: cache_touch() would change nothing */
};

/* cache_read() for many small contents, with few calls to the index and the disk. */
void cache_read_small(struct cache *cache, struct cache_small_read *reads, size_t count);

/* Sets cached[i] for `count` blocks from `first`, without reading them. */
void cache_blocks(struct cache *cache, uint64_t content, uint64_t size, uint64_t first,
                  size_t count, bool *cached);

/* For passthrough: the synced file of a large content that is wholly cached and verified. */
int cache_open_whole(struct cache *cache, uint64_t content, uint64_t size);
/* Until this call, nothing changes the file that cache_open_whole() returned. Closes `fd`. */
void cache_close_whole(struct cache *cache, uint64_t content, int fd);

struct cache_status {
    bool failing;
    const char *io_engine; /* "io_uring" or "pread" */
    uint64_t limit;
    uint64_t pinnable; /* the most data that may be pinned */
    uint64_t used;     /* as du counts it */
    uint64_t live;     /* file data that a read can reach */
    uint64_t index_bytes;
    uint64_t evicted_bytes;
    uint64_t damaged_blocks;
    uint64_t disk_errors;
};

void cache_status(struct cache *cache, struct cache_status *status);
