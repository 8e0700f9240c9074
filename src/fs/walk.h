/*
 * Tree prefetch. A walk is what one process group does to the tree. Listing a directory below one
 * that it listed starts listings ahead of it; reading a third file starts files ahead of it. Both
 * follow the depth-first order of our own listings, and go further the more the walk has used.
 */
#pragma once

#include "node.h"

/* Larger files are fetched ahead only for a walk that reads such files to their end. */
#define PREFETCH_FILE_MAX (UINT64_C(1) << 20)

struct walk {
    pid_t group;
    uint32_t serial;
    usec_t active_at;
    uint64_t scope;    /* the directory that prefetch stays within, or 0 */
    uint64_t position; /* the directory that the walk is in */

    unsigned visits;
    bool listings_due;
    unsigned visits_at_scan;

    unsigned files_read;
    uint64_t first_read_in;
    bool missed;            /* it has needed the network */
    bool reads_large_files; /* to their end */
    usec_t kernel_since;    /* pages pushed before then are believed evicted */
    uint64_t cursor;        /* the directory whose files are in `queue` */
    uint64_t start_after;   /* the file at which to start in it */
    GArray *queue;          /* inode numbers; NULL until the directory is listed */
    unsigned queue_head;
    uint64_t awaited; /* the directory whose listing it last asked for */
    unsigned barren_directories;
    uint64_t unused; /* charged for files ahead of the walk */
    uint64_t used;
    uint64_t unmarked; /* the part of `unused` that no file's credit covers yet */
    unsigned unmarked_files;
};

/* walk.c */

void walks_start(struct fs *fs);
void walks_free(struct fs *fs);
void walk_drop_queue(struct walk *walk);

void walk_note_listing(struct fs *fs, pid_t pid, struct node *node);

/* The kernel now knows the entries of this directory, so their data can be pushed. */
void walk_note_entries_known(struct fs *fs, struct node *node, uint64_t up_to);

/* A program opens a file, or reads its start. */
void walk_note_file(struct fs *fs, pid_t pid, struct node *node, bool reading);

/* A read of the file needed the network, or reached the end of a large file. */
void walk_note_miss(struct fs *fs, const struct node *node);
void walk_note_end(struct fs *fs, const struct node *node);

/* A listing or a prefetched piece has arrived. */
void walks_resume(struct fs *fs, bool new_directories);

/* prefetch_listings.c */

/* The directory after `node` in depth-first order within `scope`, or NULL. */
struct node *next_directory(struct node *node, const struct node *scope, bool descend);

/* Whether the server, following a symlink, shows an ancestor here again. */
bool directory_is_loop(const struct node *node);

/* Sleeps on the disk. */
void prefetch_listings(struct fs *fs, struct walk *walk);

/* prefetch_files.c */

/* Takes one step, and returns whether there is more to do at once. Sleeps on the disk. */
bool prefetch_files(struct fs *fs, struct walk *walk);

/* Whether the walk has used enough for another step to be worth it. */
bool prefetch_is_hungry(const struct walk *walk);

/* Pushes a file that was fetched ahead into the kernel, if it can take it. */
void prefetch_push(struct fs *fs, struct node *node);
