#pragma once

#include "prefetch.h"

/* Larger files are fetched ahead only for a walk that reads such files to their end. */
#define PREFETCH_FILE_MAX (UINT64_C(1) << 20)

struct walk {
    pid_t group;
    uint32_t serial;
    usec_t active_at;
    uint64_t scope;    /* the directory that prefetch stays within, or 0 */
    uint64_t position; /* the directory that the walk is in */

    usec_t descended_at;
    unsigned files_opened;   /* of the first few */
    usec_t confirms_from[2]; /* when it may next have a listing confirmed: for a file, for a miss */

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
    unsigned rivals;   /* the walks that are fed, this one included */
    uint64_t unmarked; /* the part of `unused` that no file's refund covers yet */
    unsigned unmarked_files;
};

struct __attribute__((may_alias)) prefetch_node {
    uint32_t walk;   /* the walk that last read it or fetched it ahead */
    uint32_t refund; /* what reading it gives back to that walk's budget */
};

struct __attribute__((may_alias)) prefetch_directory {
    usec_t noted_at;       /* when its date of use was set */
    uint64_t pushed_up_to; /* the last child whose data was offered to the kernel */
    uint32_t visitor;      /* the walk that last listed it */
    uint32_t scout;        /* the walk that last had it listed ahead */
};

DEFINE_PART(prefetch_of, prefetch_node, node, prefetch_part)
DEFINE_PART(visits_of, prefetch_directory, directory, prefetch_part)

/* listings.c */

/* The directory after `node` in depth-first order within `scope`, or NULL. */
struct node *next_directory(struct node *node, const struct node *scope, bool descend);

/* Sleeps on the disk. */
void prefetch_listings(struct fs *fs, struct walk *walk);

/* files.c */

void walk_drop_queue(struct walk *walk);

/* Takes one step, and returns whether there is more to do at once. Sleeps on the disk. */
bool prefetch_files(struct fs *fs, struct walk *walk);

/* Whether the walk has used enough for another step to be worth it. */
bool prefetch_is_hungry(const struct walk *walk);
