/* The daemon's own walk over parts of the tree, for cifscachectl and for pins. */
#pragma once

#include "private.h"

enum traversal_mode {
    TRAVERSAL_SERVER, /* verifies every listing, several at a time */
    TRAVERSAL_CACHE,  /* goes by what is cached alone */
};

struct traversal {
    struct fs *fs;
    struct fs_job *job;
    enum traversal_mode mode;
    struct fs_call call;
    GQueue directories; /* still to be entered, and held */
    usec_t reported_at;
    int error; /* ends the traversal */
};

/* What the file takes in the cache. */
static inline uint64_t node_data_bytes(const struct node *node)
{
    return node->attr.size -
           (node->attr.flags & ATTR_SPARSE ? MIN(node->attr.unallocated, node->attr.size) : 0);
}

/* All of these sleep. */

void traversal_start(struct traversal *traversal, struct fs *fs, struct fs_job *job,
                     enum traversal_mode mode);

/* Finds a path. A directory is queued; a file is returned, held. */
struct node *traversal_add(struct traversal *traversal, const char *path);

/* The next directory, held and listed, or NULL at the end. Counts its files into the totals. */
struct node *traversal_next(struct traversal *traversal);

/* The files of a directory, held. */
GPtrArray *traversal_files(struct traversal *traversal, struct node *node);

/* Calls `visit` for every file and directory at or below the paths. */
int traversal_all(struct traversal *traversal, char *const *paths,
                  void (*visit)(struct traversal *traversal, struct node *node));

void traversal_fail(struct traversal *traversal, const struct node *node, int error);
void traversal_fail_path(struct traversal *traversal, const char *path, int error);

/* Reports progress now and then. False once the traversal is to end. */
bool traversal_goes_on(struct traversal *traversal);
int traversal_end(struct traversal *traversal);

/* warm.c */

/* Fetches all that is missing. `prepare`, if given, sees each file first, and may refuse it. */
int warm_paths(struct fs *fs, struct fs_job *job, char *const *paths,
               bool (*prepare)(struct fs *fs, struct node *node));
