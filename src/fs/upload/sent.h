/*
 * What the server has accepted, and nobody has vouched for yet.
 *
 * A server that restarts may lose it. So it is remembered until a close or an fsync has returned,
 * together with the connections that carried it. The first few megabytes stay in memory, and the
 * rest is read from the cache when it is needed.
 */
#pragma once

#include "extents.h"

struct sent {
    GArray *carriers; /* numbers of connections; NULL if nothing is remembered */
    uint64_t epoch;   /* the connection epoch at which the server was known to have it all */

    struct attr origin; /* the version before the first of these edits */
    bool created;       /* or there was no file */
    usec_t began_at;
    struct extents *edits;
    uint64_t memory;      /* that the edits hold, or would hold without the limit */
    uint64_t content;     /* in which the cache has the others */
    bool cache_lost;      /* that content has been dropped */
    uint64_t largest;     /* of the sizes that the file has had */
    uint64_t overwritten; /* below here, the server may have earlier bytes of ours */
    GArray *erased;       /* the ranges of those that a later cut or hole has removed */

    struct attr version; /* what the edits led to; the mtime counts only if `closed` */
    int64_t closed_on;   /* the date, by the clock that gave that mtime */
    int64_t began_on;    /* by the same clock, no later than the first edit */
    bool closed;
    bool released;  /* the handles have been closed at least once */
    bool set_mtime; /* that mtime was a program's choice */
    bool shared;    /* another client has added to the file since the first edit */
    bool blind;     /* the rest of the file may not be what we have read */
};

/* Call this before a request that changes the file, and the next with its answer. */
void sent_prepare(struct fs *fs, struct sent *sent, const struct attr *origin);
void sent_note_carrier(struct sent *sent, uint64_t connection);
uint64_t sent_last_carrier(const struct sent *sent);

/* Whether a connection that carried any of it may have broken. */
bool sent_is_in_doubt(struct fs *fs, const struct sent *sent);

/* An examination begins through `connection`, and ends the doubt that arose before `epoch`. */
void sent_renew(struct sent *sent, uint64_t epoch, uint64_t connection);

/* Call these before and after a batch is merged into the cache. */
void sent_add(struct sent *sent, const struct node *node, const struct extents *batch);
void sent_note_commit(struct sent *sent, const struct node *node, bool closed, bool set_mtime);

/* Whether the edits can still be read. */
bool sent_is_readable(const struct sent *sent, const struct node *node);

/* Whether the cached data has to go now. It is kept for as long as the edits depend on it. */
bool sent_take_blindness(struct sent *sent, bool vouched);

/* Another client has changed the file, so our bytes must never be sent over theirs. */
void sent_note_foreign_version(struct sent *sent, const struct attr *version);

void sent_forget(struct sent *sent);
