#pragma once

#include "kernel.h"

struct kernel_state {
    bool attached;
    dev_t device;

    GHashTable *by_node; /* of struct pending */
    GQueue ready;        /* those that no thread has taken */
    struct tasks *threads;
    unsigned removals; /* names that the kernel is still to drop */
    unsigned fences;   /* calls that wait for the end of a struct pending */
    unsigned senders;
    unsigned direct; /* callers that send a message themselves */
    usec_t progress_at;
};

struct __attribute__((may_alias)) kernel_node {
    usec_t granted_until; /* how long the kernel believes what it was told */
    usec_t in_kernel_at;  /* when it got the first bytes, or 0 */
    usec_t no_backing_until;
    usec_t invalidated_at;   /* when something last set out that overtakes replies */
    usec_t held_until;       /* no invalidation sets out before, nor during a GETATTR */
    usec_t short_read_until; /* the same, even for an urgent one */
    usec_t truncated_at;
    usec_t filled_at;        /* when it last asked for pages */
    uint64_t former_size;    /* before a shrink that no GETATTR has told of, or 0 */
    struct backing *backing; /* while it is open by passthrough */
    uint32_t cached_opens;
    uint32_t edits;       /* under way */
    uint32_t edit_serial; /* rises with each */
    uint32_t truncations; /* under way */
    uint32_t getattrs;    /* under way */
    pid_t filler;         /* the thread that did, or -1 if several did lately */
    bool executing;
    bool storing;         /* its data is being pushed into the kernel */
    bool opener_stores;   /* by the thread that serves its only open */
    bool is_raising_size; /* its last byte is being pushed */
    bool read_through;    /* read to its end before */
    bool shrunk;          /* the kernel may still believe a larger size */
    bool grown;           /* or a smaller one */
    bool has_stale_pages; /* their invalidation is not through yet */
    bool has_zero_pages;  /* beyond the end, from a short read */
    bool aliased;         /* looked up in another letter case */
};

struct __attribute__((may_alias)) kernel_directory {
    usec_t kernel_until; /* when the kernel's copy of the listing is to be dropped */
};

DEFINE_PART(kernel_of, kernel_node, node, kernel_part)
DEFINE_PART(kernel_listing_of, kernel_directory, directory, kernel_part)

#define SENDERS_MAX 256

/* invalidation.c */

bool invalidations_are_due(const struct fs *fs, const struct node *node);
/* After a GETATTR or a read, which has held them back. */
void invalidations_resume(struct fs *fs, struct node *node);
/* Ends a hold, and sleeps until the kernel has them, but not for long. */
int invalidations_await(struct fs *fs, struct fs_call *call, struct node *node);
/* Pushes it after those that are due, and sleeps likewise. */
int invalidations_push_last_byte(struct fs *fs, struct fs_call *call, struct node *node,
                                 uint8_t last_byte);
/* Ends every hold on those that are due now. */
void invalidations_hurry(struct fs *fs);
