/*
 * A draft is a batch of edits to a file that the server does not have yet. It can lie over any
 * version: it cuts that at `floor`, and puts its extents on top. Once a transfer has started on a
 * draft nothing changes it, so it can be read without the lock.
 */
#pragma once

#include "node.h"

#define NO_FLOOR UINT64_MAX
#define NO_APPEND UINT64_MAX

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
    uint64_t position;   /* of the first byte, in the buffer or the journal */
    struct draft *owner; /* the batch that the write belongs to; not a reference */
};

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->offset + extent->length;
}

typedef struct draft {
    struct fs *fs;
    unsigned references;
    GTree *extents;       /* by offset; they never overlap */
    uint64_t floor;       /* the lowest size to which the file was cut */
    uint64_t end;         /* the size, if it was cut; otherwise the end of the furthest write */
    uint64_t bytes;       /* written, counting overwrites */
    uint64_t append_from; /* all from here on was appended, and moves with the end of the file */
    uint64_t change_id;   /* the journal keeps this change's data for as long as the draft lives */
    bool sealed;
    bool queued; /* among its file's batches */
} Draft;

struct draft *draft_new(struct fs *fs);
struct draft *draft_ref(struct draft *draft);
void draft_unref(struct draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_unref)

/* Takes a reference of its own to the extent's buffer. */
void draft_write(struct draft *draft, const struct extent *extent);
void draft_truncate(struct draft *draft, uint64_t size);
void draft_erase(struct draft *draft, uint64_t start, uint64_t end);

/* Takes out the extents that belong to `owner`. */
void draft_erase_owned(struct draft *draft, const struct draft *owner);

/* Whether its place in the file depends on the size of the version below it. */
static inline bool draft_appends(const struct draft *draft)
{
    return draft->append_from != NO_APPEND && draft->floor == NO_FLOOR;
}

/* Moves what it appends to the end of a version of `base_size` bytes. */
void draft_rebase(struct draft *draft, uint64_t base_size);

bool draft_changes_data(const struct draft *draft);
uint64_t draft_size(const struct draft *draft, uint64_t base_size);

/* The first extent that ends after `offset`, or NULL. */
const struct extent *draft_extent_after(const struct draft *draft, uint64_t offset);

#define FOR_EACH_EXTENT(name, draft, start, end)                                                   \
    for (const struct extent *(name) = draft_extent_after(draft, start);                           \
         (name) && (name)->offset < (end); (name) = draft_extent_after(draft, extent_end(name)))

/* How far from `start` its extents reach without a gap, up to `limit`. */
uint64_t draft_run_end(const struct draft *draft, uint64_t start, uint64_t limit);

/* Whether its extents leave no gap in a range. */
bool draft_covers(const struct draft *draft, uint64_t start, uint64_t end);

/* Writes the parts of the extents of `top` that are within a range. */
void draft_copy_range(struct draft *draft, const struct draft *top, uint64_t start, uint64_t end);

/* Lays the part of `top` that is within a range over `draft`, and all of its effect on the size. */
void draft_absorb(struct draft *draft, const struct draft *top, uint64_t start, uint64_t end);

/* Copies the extents within a range over `bytes`, which begin at `start`. Sleeps on the disk. */
int draft_read(const struct draft *draft, struct node *node, uint64_t start, uint64_t end,
               uint8_t *bytes);
