/*
 * The uploader: the one way in which a file's edits reach the server.
 *
 * A job takes the file's oldest batch through the states below. docs/design.md draws them. The
 * caller's policy decides what a conflict does; the batch's extents say where its data waits.
 */
#pragma once

#include "extents.h"

enum upload_state {
    /* Between jobs. */
    UPLOAD_CLOSED, /* no handle of ours is open for writing */
    UPLOAD_OPEN,   /* handles may be open, and a later job will close them */
    /* Within a job. */
    UPLOAD_EXAMINE,  /* looks at what the server has, and plans what is left to send */
    UPLOAD_CONFLICT, /* it is not what we expected: the policy decides */
    UPLOAD_DIVERT,   /* plans a copy under another name instead */
    UPLOAD_IDENTIFY, /* the first intent, alone: creates the file or checks its version */
    UPLOAD_STAGE,    /* sends the data to a hidden file beside it, before IDENTIFY */
    UPLOAD_COPY,     /* has the server copy it from there */
    UPLOAD_WRITE,    /* the data, in parallel */
    UPLOAD_CLOSE,    /* sets the attributes, flushes, closes the handles, and learns the version */
    UPLOAD_COMMIT,   /* merges the batch into the cache */
};

enum upload_conflict {
    CONFLICT_GONE,    /* the name leads to another file, or to none */
    CONFLICT_CHANGED, /* the same file, which another client has changed */
    CONFLICT_UNCLEAR, /* either the server has lost our bytes, or another client replaced them */
};

enum upload_resolution {
    RESOLVE_PROCEED, /* only the mtime has moved: the bytes are those that we know */
    RESOLVE_ADOPT,   /* put the batch on top of their version */
    RESOLVE_DIVERT,  /* leave their file alone, and build ours at job->copy */
    RESOLVE_SKIP,    /* leave their file alone, and send nothing */
};

struct upload_job;

/* These calls may sleep. */
struct upload_policy {
    /*
     * Whether our edits may be mixed with another client's. If not, each job looks at the server
     * before its checkpoint, and a foreign byte anywhere in the file is a conflict.
     */
    bool merges;
    /* Runs before the job first changes anything on the server. May be NULL. */
    int (*checkpoint)(struct upload_job *job);
    /* Runs when the copy is whole, before the cache lets go of the version that it was built on. */
    int (*copy_done)(struct upload_job *job, const struct attr *copy);
    /* Returns an enum upload_resolution, or the error that ends the job. */
    int (*resolve)(struct upload_job *job, enum upload_conflict conflict, const struct attr *found);
};

/* The version that a job expects to find is the node's. */
struct upload_job {
    const struct upload_policy *policy;
    void *owner;
    struct fs *fs;
    struct fs_call *call;
    struct node *node;
    const char *path;
    const char *copy;  /* if not NULL, the file is built from scratch here, and not at `path` */
    bool copy_is_new;  /* nothing of ours can have that name yet: -EEXIST if something has */
    const char *stage; /* if not NULL, the data may wait there until all of it has arrived */
    bool has_stage;    /* that file may exist. The job keeps this up to date */
    unsigned flags;    /* enum remote_flag, for every request */

    bool creates;
    bool by_name; /* the edits are meant for whatever file has the name: see INTENT_BY_NAME */
    bool closes;
    bool flushes;                /* the close waits for the server's disk */
    bool follows_unflushed_data; /* which earlier jobs have sent */
    bool vouches; /* the caller will report the data as safe, so no doubt may be left */
    /* What the close sets. */
    unsigned attribute_steps; /* enum intent_step */
    int64_t mtime;
    int64_t atime; /* 0 leaves it */
    bool readonly;

    /* The server may have any part of the batch. The job keeps this up to date. */
    bool started;
    bool skipped; /* on return: the batch is still queued, and the server does not have it */
};

/* Runs a job on the file's oldest batch, which is frozen. After an error it is still queued. */
int upload_run(struct upload_job *job);

/* Whether the batch is too large to arrive in one piece. */
bool upload_may_stage(const struct extents *batch);
/* Fails only if the server is not heard. Sleeps. */
int upload_remove_stage(struct upload_job *job);

/* Whether a file that an interrupted job was writing holds only the old bytes and ours. Sleeps. */
int upload_owns_remains(struct upload_job *job, const struct attr *found, bool *ours);

/* Whether all of the node's version is cached, and the server has the same bytes. Sleeps. */
int upload_matches_cache(struct upload_job *job, const struct attr *found, bool *same);

/* An empty file that has been created on the server, before its node exists. */
struct upload_creation {
    uint64_t ino; /* that the node is to have */
    struct attr attr;
    uint64_t epoch;
    uint64_t connection;
    uint64_t tenure;
};

/* Leaves a handle open. Sleeps. */
int upload_create(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                  struct upload_creation *creation);
