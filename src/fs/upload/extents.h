/*
 * Dirty extents: edits to a file, which can lie over any version of it. They cut that version at
 * `floor`, make holes in it, and put their data on top. Those that are sent together are called a
 * batch. Nothing adds to a frozen batch, so its job can read it without the lock.
 */
#pragma once

#include "read/read.h"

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
    uint64_t position;     /* of the first byte, in the buffer or the journal */
    struct extents *owner; /* the batch that the write belongs to; not a reference */
};

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->offset + extent->length;
}

typedef struct extents {
    struct fs *fs;
    unsigned references;
    GTree *tree;          /* by offset; they never overlap */
    GArray *zeroed;       /* the holes; all lie below the floor, and apart from the extents */
    uint64_t floor;       /* the lowest size to which the file was cut */
    uint64_t end;         /* the size, if it was cut; otherwise the end of the furthest write */
    uint64_t bytes;       /* written, counting overwrites */
    uint64_t append_from; /* all from here on was appended, and moves with the end of the file */
    uint64_t change_id;   /* the journal keeps this change's data for as long as these live */
    bool extends;         /* a program has asked for room up to `end` */
    bool is_punched;      /* also where `zeroed` does not show it, as above the floor */
    bool frozen;
    bool queued; /* among its file's batches */
} Extents;

struct extents *extents_new(struct fs *fs);
struct extents *extents_ref(struct extents *extents);
void extents_unref(struct extents *extents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Extents, extents_unref)

/* Takes a reference of its own to the extent's buffer. */
void extents_write(struct extents *extents, const struct extent *extent);
void extents_truncate(struct extents *extents, uint64_t size);
void extents_zero(struct extents *extents, uint64_t start, uint64_t end);
void extents_extend(struct extents *extents, uint64_t size);
void extents_erase(struct extents *extents, uint64_t start, uint64_t end);

/* Takes out the extents that belong to `owner`. */
void extents_erase_owned(struct extents *extents, const struct extents *owner);

/* Whether its place in the file depends on the size of the version below it. */
static inline bool extents_appends(const struct extents *extents)
{
    return extents->append_from != NO_APPEND && extents->floor == NO_FLOOR;
}

/* Moves what it appends to the end of a version of `base_size` bytes. */
void extents_rebase(struct extents *extents, uint64_t base_size);

bool extents_changes_data(const struct extents *extents);
uint64_t extents_size(const struct extents *extents, uint64_t base_size);

/* The first extent that ends after `offset`, or NULL. */
const struct extent *extents_find_after(const struct extents *extents, uint64_t offset);

#define FOR_EACH_EXTENT(name, extents, start, end)                                                 \
    for (const struct extent *(name) = extents_find_after(extents, start);                         \
         (name) && (name)->offset < (end); (name) = extents_find_after(extents, extent_end(name)))

/* How far from `start` its extents reach without a gap, up to `limit`. */
uint64_t extents_run_end(const struct extents *extents, uint64_t start, uint64_t limit);

/* The first hole from `offset` on that the file has with these edits, which may be NULL. */
bool extents_find_hole(const struct extents *extents, const struct node *node, uint64_t offset,
                       struct byte_range *hole);
/* No more of the file takes no room, once it has these edits. */
uint64_t extents_unallocated(const struct extents *extents, const struct attr *base);
/* Whether its extents and its holes leave no gap in a range. */
bool extents_covers(const struct extents *extents, uint64_t start, uint64_t end);

/* Writes the parts of the extents and the holes of `top` that are within a range. */
void extents_copy_range(struct extents *extents, const struct extents *top, uint64_t start,
                        uint64_t end);

/* Lays the part of `top` that is within a range over `extents`, and all of its effect on the size.
 */
void extents_absorb(struct extents *extents, const struct extents *top, uint64_t start,
                    uint64_t end);

/*
 * Copies the extents and the holes within a range over `bytes`, which begin at `start`. -ENODATA if
 * the cache has lost one. Sleeps on the disk.
 */
int extents_read(const struct extents *extents, struct node *node, uint64_t start, uint64_t end,
                 uint8_t *bytes);
