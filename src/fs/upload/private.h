#pragma once

#include "sent.h"
#include "upload.h"

struct uploads {
    uint64_t dirty_bytes; /* written, and only in memory */
    uint64_t bytes_in_transfer;
    GQueue written; /* nodes with edits that nobody has vouched for, without `writeback` */
};

/* Exists while a file is open for writing, or differs from the server's. */
struct upload {
    GQueue batches;       /* the oldest first */
    struct extents *view; /* all of them in one; NULL until it is needed */
    GQueue cuts;          /* the batches whose floor is below that of every later one */
    unsigned writers;
    bool overrides; /* programs see the next three, and not the server's */
    int64_t mtime;
    int64_t atime; /* unless it is 0 */
    bool readonly;
    usec_t edited_at;

    enum upload_state state;
    struct sent sent;
    int64_t born_by; /* tells a reused id: see struct remote_intent */

    /* Without writeback. */
    int error;
    uint64_t errors;   /* how many there were: each writer is told of the latest once */
    GList link;        /* in uploads->written */
    uint64_t edits;    /* counts them */
    uint64_t finished; /* the count that the server has, with its handles closed */
    uint64_t wanted;   /* the count that someone waits for */
    uint64_t vouched;  /* the count that a close or fsync has vouched for */
    uint64_t opening;  /* the count after the creation or truncation that an open has made */
    uint64_t by_name;  /* the count after edits that named the file, and were the only ones due */
    uint64_t tenure;   /* of the locks on which the edits that are not vouched for rely, or 0 */
    bool is_urgent;    /* someone waits for the newest batch to be sent */
    bool wants_flush;
    bool may_be_lost; /* a connection has broken that carried edits which are not vouched for */
    struct attr unflushed_version; /* what the last close has left; the size is 0 after a flush */
    uint64_t unflushed_epoch;
    usec_t burst_began; /* the first edit that is not finished */
    usec_t pushed_at;
    bool owes_mtime;
    bool owes_readonly;
    unsigned waiters;
    bool pusher_running;
    bool timer_set;
};

struct __attribute__((may_alias)) upload_node {
    struct upload *upload;
    /* Of the last cached version whose data we have changed; the size only in part. */
    int64_t edited_mtime;
    uint32_t edited_size;
    bool unflushed; /* this mount has changed it since the last fsync */
    bool has_unflushed_data;
};

DEFINE_PART(upload_part_of, upload_node, node, upload_part)

/* NULL if the file has none. */
static inline struct upload *upload_of(const struct node *node)
{
    return upload_part_of(node)->upload;
}

/* batches.c */

struct upload *upload_ensure(struct node *node);

/* Tells the ledger what a crash would lose now. */
void upload_record_risk(struct node *node);

/* Frees the node's state if nothing needs it. */
void upload_tidy(struct fs *fs, struct node *node);

/* From now on programs see our mtime and mode. */
void upload_override(struct node *node);

/* Takes a batch out, if it is there. `committed` says that the node's version now includes it. */
void upload_remove_batch(struct node *node, struct extents *batch, bool committed);

/* All the batches in one, or NULL if there are none. */
const struct extents *upload_view(const struct node *node);

/* The version below the batches has another size, so their appends move to its end. */
void upload_rebase(struct node *node);

/* commit.c */

/* The server has the oldest batch: merges it into the cached content and drops it. Sleeps. */
void commit_batch(struct fs *fs, struct node *node);

/* Gives up the batches, and all that is cached of a file whose state on the server is unknown. */
void discard_batches(struct fs *fs, struct node *node);

/* pusher.c */

/* Reports to the file's writers if `found` is what a server leaves that has lost unflushed data. */
void push_check_for_loss(struct fs *fs, struct node *node, const struct attr *found);

/* Starts sending if it is time to. */
void push_consider(struct fs *fs, struct node *node);
/* Logs an error, unless a writer is left to get it. */
void push_log_unheard(const struct node *node, int error);

/* Has everything so far sent and vouched for. */
void through_hurry(struct fs *fs, struct node *node);

/* send.c */

void upload_take_creation(struct node *node, const struct upload_creation *creation);

/*
 * Opens the file for writing, which checks the permission and tells the version. Without
 * REMOTE_ONCE the handle stays open for a job that is about to follow. -ESTALE if it is another
 * file. Sleeps.
 */
int upload_probe(struct fs *fs, struct fs_call *call, struct node *node, unsigned flags,
                 struct attr *found);
