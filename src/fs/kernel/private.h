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
    usec_t invalidated_at; /* when the last invalidation of its inode set out */
    usec_t held_until;     /* no invalidation sets out before, nor during a GETATTR */
    usec_t truncated_at;
    struct backing *backing; /* while it is open by passthrough */
    uint32_t cached_opens;
    uint32_t edits;       /* under way */
    uint32_t edit_serial; /* rises with each */
    uint32_t truncations; /* under way */
    uint32_t getattrs;    /* under way */
    bool executing;
    bool storing;         /* its data is being pushed into the kernel */
    bool opener_stores;   /* by the thread that serves its only open */
    bool read_through;    /* read to its end before */
    bool shrunk;          /* the kernel may still believe a larger size */
    bool resized;         /* by another client, since the last GETATTR */
    bool has_stale_pages; /* their invalidation is not through yet */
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
/* After a GETATTR. With `awaits_pages`, sleeps until stale ones are gone, unless a hold lasts. */
int invalidations_resume(struct fs *fs, struct fs_call *call, struct node *node, bool awaits_pages);
/* Ends every hold on those that are due now. */
void invalidations_hurry(struct fs *fs);
