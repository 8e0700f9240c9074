#pragma once

#include "coherence.h"

struct coherence {
    bool watch_live;
    usec_t distrust_before; /* older answers count as unverified */
    bool distrust_due;
    GQueue events; /* from the watch */
};

struct __attribute__((may_alias)) coherence_node {
    usec_t verified_at;      /* when the latest answer about it was asked for */
    usec_t doubted_at;       /* when the watch last spoke of it */
    usec_t echoed_at;        /* the same, if that was probably about our own change */
    usec_t altered_at;       /* when this mount last changed it: older answers are void */
    usec_t handle_until;     /* a worker may hold it open until then */
    uint64_t floor;          /* if has_floor */
    struct inquiry *inquiry; /* a stat on its way */
    bool has_floor;
    bool in_flux;
    bool firsthand; /* a handle or a stat corrected what a listing said */
    bool rechecking;
    bool listed; /* scratch, for merging a listing */
};

struct __attribute__((may_alias)) coherence_directory {
    usec_t listed_at;
    usec_t doubted_at;
    struct inquiry *inquiry; /* a listing on its way */
    uint32_t stats;          /* single entries asked for since the last listing */
};

DEFINE_PART(trust_of, coherence_node, node, coherence_part)
DEFINE_PART(listing_of, coherence_directory, directory, coherence_part)

/* Takes on what the server has reported. */
void version_set(struct node *node, const struct attr *attr);
void merge_listing(struct fs *fs, struct node *node, GArray *entries, usec_t asked_at);

/* Starts asking about the node in the cheapest way. */
void node_verify_soon(struct fs *fs, struct node *node);
