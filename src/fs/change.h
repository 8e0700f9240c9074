/*
 * The changes in the journal, and their way to the server.
 *
 * A change names paths as they were when it was made. It waits for every earlier change to the same
 * path, to one above it or to one below it; all others run in parallel. Until it is done it holds
 * its nodes, and the tree shows its outcome whatever the server says.
 *
 * One call at a time is "recording": it alone writes changes and edits to the journal, so that the
 * order there is the order in the tree.
 */
#pragma once

#include "namespace.h"

struct change {
    struct fs *fs;
    uint64_t id;
    struct change_record record;
    struct change_record on_server; /* the same, with the paths that the server has while it runs */
    struct change_progress progress;
    struct node *node;
    struct node *victim;
    struct node *absence; /* keeps a listing from bringing the old name back */

    /* For a file. */
    struct draft *draft;
    int64_t mtime;
    bool readonly;
    bool sets_readonly;
    bool has_edits;
    bool started; /* the server may have any part of it */
    usec_t began_at;

    unsigned blockers;
    GArray *dependents; /* ids */
    bool running;
    bool superseded;  /* its file has been deleted since, so its data need not be sent */
    bool cancelled;   /* about a file that the server has never had, and never will */
    bool carried_out; /* on the server, though the journal does not say so yet */
    bool overruled;   /* the server's side was left as it is */
    usec_t timer_at;
    int refusal;
    usec_t retry_at;
    usec_t retry_delay;
    GList link; /* in changes->all */
};

struct changes {
    GQueue all; /* the oldest first */
    GHashTable *by_id;
    GTree *moves;                 /* what the pending renames do */
    GQueue stand_ins;             /* directories that the server has under a stand-in name */
    GHashTable *claims;           /* by folded path: what the next change there waits for */
    GHashTable *stand_in_times;   /* that tell the stand-in names of this mount */
    GHashTable *inherited_asides; /* the names that earlier runs chose for replaced targets */
    struct tasks *uploaders;
    bool recording;
    unsigned held;    /* while not 0, no upload starts */
    unsigned running; /* those waiting for a thread included */
    unsigned refused;
    unsigned hurried; /* callers who wait for uploads */
    usec_t hurried_at;
    uint64_t bytes;
    GQueue conflicts; /* of struct fs_problem */
};

/* change.c */

void changes_start(struct fs *fs);
void changes_free(struct fs *fs);

struct change *change_get(struct fs *fs, uint64_t id);

/* Enters a change that the journal has. Copies the record. */
struct change *change_add(struct fs *fs, uint64_t id, const struct change_record *record,
                          const struct change_progress *progress, const struct mutation *mutation,
                          struct node *absence);
void change_apply_edit(struct change *change, const struct change_edit *edit);

/* Takes out a change that the journal has marked finished, and starts those that waited for it. */
void change_remove(struct change *change);

/* Starts its upload if nothing stands in the way. */
void change_consider(struct change *change);
void changes_consider_all(struct fs *fs);

/* Whether it gives its node a name: by creating it, or by a rename. */
bool change_places_node(const struct change *change);

/* The newest change to the node, or NULL. */
struct change *change_latest(const struct node *node);

/* Whether the node, or any below it, has a change. */
bool change_is_within(const struct node *node);

/* Moves a node that no program has renamed, and has the kernel look both names up again. */
void change_relocate(struct fs *fs, struct node *node, struct node *parent, const char *name);

/* change_order.c */

void order_start(struct changes *changes);
void order_add(struct change *change);
void order_remove(struct change *change);

/* A change stands in for those that it waits for, so this must follow if it leaves before them. */
void order_rebuild(struct fs *fs);

/* Whether a pending change concerns `path`, one above it, or if `below` is set one below it. */
bool order_concerns(struct fs *fs, const char *path, bool below);

/* change_origin.c */

void origins_start(struct changes *changes);
/* These two take a rename. */
void origins_add(const struct change *change);
void origins_remove(const struct change *change);

/* The change is the next of a directory that the server has under a stand-in name, or no longer. */
void origins_add_stand_in(const struct change *change, int64_t diverted_at);
void origins_remove_stand_in(const struct change *change);

/* Replaces the directories above `path` that have a stand-in name. Takes NULL. */
char *origins_apply_stand_ins(struct fs *fs, const char *path);

/* Where the server has the node now, while changes that move it are pending. */
char *server_path(struct fs *fs, const struct node *node);

/*
 * Until its rename is uploaded, the server has a node below directories that the tree no longer
 * shows above it. Whether one of those may have been renamed there since `time`, or is being so.
 */
bool change_origin_moved_since(const struct node *node, usec_t time);

/* change_record.c: those with a call sleep. */

int recording_begin(struct fs *fs, struct fs_call *call);
void recording_end(struct fs *fs);

/* The paths of a mutation. */
struct change_record record_of(struct fs *fs, const struct mutation *mutation);
void record_clear(struct change_record *record);

/* Ends a record in the journal that no change was made of. Sleeps. */
void record_withdraw(struct fs *fs, uint64_t id);

int record_mutation(struct fs *fs, struct fs_call *call, struct mutation *mutation);
int record_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                const void *bytes, bool append);

/* change_conflict.c */

/* `path` itself if `diverted_at` is 0, a conflict name if it is above, and a stand-in if below. */
char *conflict_path(const char *path, int64_t diverted_at);

/* Whether listings leave out the stand-in name of this time. Any other time is ignored. */
void stand_in_set_hidden(struct fs *fs, int64_t diverted_at, bool hidden);
bool stand_in_is_hidden(struct fs *fs, const char *name);

/* Finds a time whose conflict name is free on the server. Sleeps. */
int conflict_choose(struct fs *fs, struct fs_call *call, const char *path, int64_t *diverted_at);
void conflict_report(struct fs *fs, const char *operation, const char *path, int64_t diverted_at);
void problem_free(struct fs_problem *problem);

/* Whether the file at `path` is still `base`, the node's version that a change started from.
 * Sleeps. */
int conflict_check(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                   const struct attr *base, const struct attr *found, bool *unchanged);
const char *change_verb(const struct change *change);

/* status.c */

/* The conflicts and the refused changes, as struct fs_problem. */
GArray *changes_problems(struct fs *fs, unsigned refusals_max);

/* change_wait.c */

/* Sleeps until the server has every change so far, or only refused ones are left. `job` may be
 * NULL. */
int changes_await(struct fs *fs, struct fs_call *call, struct fs_job *job);

/* Sleeps until no change concerns the path, as order_concerns() has it. */
int changes_await_path(struct fs *fs, struct fs_call *call, const char *path, bool below);

/* Has every change start now, and sleeps until one ends. -ENOSPC if none can. */
int changes_await_room(struct fs *fs, struct fs_call *call);

/* change_refusal.c */

/*
 * The server has refused the change. If later ones undo it, prepares a way past it and returns
 * -EAGAIN, or 0 if it can count as done. Otherwise returns `error`. Sleeps.
 */
int refusal_bypass(struct fs *fs, struct fs_call *call, struct change *change, int error);

/* upload.c */

/* A task that carries out one change. */
void change_run(void *argument);

/* Marks it finished in the journal, and takes it out. The caller is recording. Sleeps. */
int upload_finish(struct change *change);

/* journal_sync(). Sleeps. */
int upload_sync(struct fs *fs);

/* Writes its progress to the journal, durably. Sleeps. */
int change_save_progress(struct change *change);

/* Makes the change's progress durable, before the server is touched. Sleeps. */
int upload_checkpoint(struct change *change);

/* upload_file.c: these sleep. */

int upload_file(struct fs *fs, struct fs_call *call, struct change *change);

/* Creates the directories above `path`, which someone has removed. */
int upload_make_parents(struct fs *fs, struct fs_call *call, const char *path);

/* replay.c: these sleep on the disk. */

/* Lays the journal's unfinished changes over the tree. */
void replay_journal(struct fs *fs);

/* The directory that holds `path`, made up if need be. On a running mount it can be gone. */
struct node *replay_parent(struct fs *fs, const char *path);
