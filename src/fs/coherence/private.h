#pragma once

#include "coherence.h"

struct coherence {
    bool watch_live;
    usec_t distrust_before; /* older answers count as unverified */
    bool distrust_due;
    GQueue events; /* from the watch */
    uint64_t events_applied;
    bool root_has_new_id; /* since its last listing */
    bool case_is_probed;
    GHashTable *by_id; /* the number of one file for each of the server's ids */
};

struct __attribute__((may_alias)) coherence_node {
    usec_t verified_at;       /* when the latest answer about it was asked for */
    usec_t confirmed_at;      /* the same for one that came from a stat or a handle */
    usec_t doubted_at;        /* when the watch last spoke of it */
    usec_t echoed_at;         /* the same, if that was probably about our own change */
    usec_t altered_at;        /* when this mount last changed it: older answers are void */
    usec_t marked_at;         /* when it last had the server mark it as sparse, for a read */
    usec_t handle_until;      /* a worker may hold it open until then */
    uint64_t floor;           /* if has_floor */
    uint64_t disputed_id;     /* a stat has given the same version this other id */
    usec_t counted_at;        /* when the server was last asked for its count of links */
    usec_t xattrs_at;         /* and for its extended attributes */
    usec_t xattrs_changed_at; /* by this mount, here or on the server */
    struct inquiry *inquiry;  /* a stat on its way */
    bool shares_id;           /* with a file that has appeared since */
    bool is_compared;         /* with the file that had its id before it */
    bool has_old_xattrs;
    bool has_floor;
    bool in_flux;
    bool firsthand;      /* a handle or a stat has told the version, and no listing since */
    bool contradicted;   /* and a later listing has said the old thing again */
    bool id_is_examined; /* so that the next stat counts, whatever id it gives */
    bool awaits_reason;  /* MARK_RACY stands for an event that a new attribute would explain */
    bool may_be_removed; /* it has appeared after this mount had changed the directory */
    bool was_removed;    /* or had removed this very name */
    bool rechecking;
    bool leased;
    bool listed; /* scratch, for merging a listing */
};

struct __attribute__((may_alias)) coherence_directory {
    usec_t listed_at;
    usec_t doubted_at;
    struct inquiry *inquiry; /* a listing on its way */
    uint32_t stats;          /* single entries asked for since the last listing */
    bool was_seen;
    bool is_writable;  /* as far as the last listing has told */
    usec_t fenced_at;  /* no listing counts that was asked for before */
    usec_t changed_at; /* when this mount last added or removed an entry, here or on the server */
    uint32_t unsent_changes; /* of its entries */
};

DEFINE_PART(trust_of, coherence_node, node, coherence_part)
DEFINE_PART(listing_of, coherence_directory, directory, coherence_part)

/* trust.c */

/* An answer asked for after the call began serves it, however long it took to come. */
bool listing_serves(const struct fs *fs, const struct fs_call *call, const struct node *node);
bool name_is_of_snapshots(const char *name);
/* Whether what was asked about the node at `time`, apart from its version, still holds. */
bool detail_serves(const struct fs *fs, const struct fs_call *call, const struct node *node,
                   usec_t time);

/* version.c */

/* Whether a change of ours to the entries is missing from an answer asked for at `asked_at`. */
bool version_of_directory_is_ahead(const struct node *node, usec_t asked_at);
/* Takes on what the server has reported. */
void version_set(struct node *node, const struct attr *attr);
/* Whether an edit could follow an answer that was asked for at `sent_at`, and keep the mtime. */
bool version_is_racy(const struct fs *fs, const struct attr *attr, usec_t sent_at);

/* merge.c */

void merge_listing(struct fs *fs, struct node *node, const struct remote_request *listing);
/* merge_attr() for the answer to a stat, which counts for more than a listing. */
void merge_stat(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at);

/* inquiry.c */

void stat_start(struct fs *fs, struct node *node, enum remote_priority priority);

/* Asks once, by REMOTE_STAT or REMOTE_LIST; the caller then looks again. Sleeps; -ETIME if late. */
int inquire_until(struct fs *fs, struct fs_call *call, struct node *node, enum remote_op op,
                  usec_t deadline);

static inline int inquire(struct fs *fs, struct fs_call *call, struct node *node, enum remote_op op)
{
    return inquire_until(fs, call, node, op, NEVER);
}

/* verify.c */

/* Starts asking about the node in the cheapest way. */
void node_verify_soon(struct fs *fs, struct node *node);

/* confirm.c */

/* Whether a stat, and not a listing, has lately found the name missing. */
bool absence_is_confirmed(const struct fs *fs, const struct fs_call *call, const struct node *node);

/* case.c */

/* Finds out what the name of `absence` means, which a live node has in another case. Sleeps. */
int case_resolve(struct fs *fs, struct fs_call *call, struct node *absence);
/* Learns in the background how the server treats case, if a mount may need that offline. */
void case_probe_soon(struct fs *fs, struct node *directory);

/* hard_links.c */

/*
 * Its name is about to go. Moves each file at or below it to a name that stays, if it has one, and
 * returns the node that is then at this name.
 */
struct node *hard_links_rescue(struct fs *fs, struct node *node);

/* ids.c */

/* Whether `found` differs from the node's version in the id alone. */
bool is_twin(struct fs *fs, const struct node *node, const struct attr *found);
void ids_note_root(struct fs *fs, const struct attr *found);
/* Looks for ids that have changed though the files have not. Call it before the merge. */
void ids_weigh_listing(struct fs *fs, struct node *node, const struct remote_request *listing);

/* watch.c */

/* Sleeps until the events that have arrived so far are applied. */
int watch_await_events(struct fs *fs, struct fs_call *call);
