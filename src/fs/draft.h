/*
 * A draft is a batch of edits to a file that the server does not have yet. It can lie over any
 * version: it cuts that at `floor`, and puts its extents on top. Once a transfer has started on a
 * draft nothing changes it, so it can be read without the lock.
 */
#pragma once

#include "node.h"

#define NO_FLOOR UINT64_MAX

enum extent_source {
    SOURCE_MEMORY,
    SOURCE_JOURNAL,
    SOURCE_CACHE, /* the file's cached content, at the same offset */
};

struct extent {
    uint64_t offset;
    uint64_t length;
    enum extent_source source;
    struct buffer *buffer;
    uint64_t position; /* of the first byte, in the buffer or the journal */
};

typedef struct draft {
    struct fs *fs;
    unsigned references;
    GTree *extents;     /* by offset; they never overlap */
    uint64_t floor;     /* the lowest size to which the file was cut */
    uint64_t end;       /* the size, if it was cut; otherwise the end of the furthest write */
    uint64_t bytes;     /* written, counting overwrites */
    uint64_t change_id; /* the journal keeps this change's data for as long as the draft lives */
    bool sealed;
} Draft;

struct draft *draft_new(struct fs *fs);
struct draft *draft_ref(struct draft *draft);
void draft_unref(struct draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_unref)

/* Takes a reference of its own to the extent's buffer. */
void draft_write(struct draft *draft, const struct extent *extent);
void draft_truncate(struct draft *draft, uint64_t size);

bool draft_changes_data(const struct draft *draft);
uint64_t draft_size(const struct draft *draft, uint64_t base_size);

/* The first extent that ends after `offset`, or NULL. */
const struct extent *draft_extent_after(const struct draft *draft, uint64_t offset);

/* How far from `start` its extents reach without a gap, up to `limit`. */
uint64_t draft_run_end(const struct draft *draft, uint64_t start, uint64_t limit);

/* Whether its extents leave no gap in a range. */
bool draft_covers(const struct draft *draft, uint64_t start, uint64_t end);

/* Lays the part of `top` that is within a range over `draft`, and all of its effect on the size. */
void draft_absorb(struct draft *draft, const struct draft *top, uint64_t start, uint64_t end);

/* Copies the extents within a range over `bytes`, which begin at `start`. Sleeps on the disk. */
int draft_read(const struct draft *draft, struct node *node, uint64_t start, uint64_t end,
               uint8_t *bytes);
