#pragma once

#include "cifscache/state_file.h"
#include "writeback.h"

struct change {
    struct fs *fs;
    uint64_t id;
    struct change_record record;
    struct change_record on_server; /* the same, with the paths that the server has while it runs */
    struct change_progress progress;
    struct node *node;
    struct node *victim;
    struct node *absence;        /* keeps a listing from bringing the old name back */
    struct node *directories[2]; /* which gain an entry, and lose one */

    /* For a file. */
    struct extents *batch;
    int64_t mtime;
    int64_t atime;
    bool readonly;
    bool sets_readonly;
    bool has_edits;
    bool started;   /* the server may have any part of it */
    bool has_stage; /* there may be one on the server */
    usec_t began_at;

    unsigned blockers;
    GArray *dependents; /* ids */
    bool running;
    bool superseded;  /* its file has been deleted since, so its data need not be sent */
    bool is_dropped;  /* nor may it be, since that of an earlier change was not */
    bool cancelled;   /* about a file that the server has never had, and never will */
    bool carried_out; /* on the server, though the journal does not say so yet */
    bool overruled;   /* the server's side was left as it is */
    usec_t timer_at;
    int refusal;
    usec_t retry_at;
    usec_t retry_delay;
    GList link; /* in changes->all */
};

struct conflicts {
    GQueue all;             /* of struct fs_problem, the oldest first */
    GHashTable *by_subject; /* its links, by the copy, or the path of one that has none */
    uint64_t edits;
    uint64_t saved;
    bool is_saving;
    bool review_is_due;
};

struct changes {
    GQueue all; /* the oldest first */
    GHashTable *by_id;
    GHashTable *claims;    /* by folded path: what the next change there waits for */
    bool claims_are_exact; /* and not folded */
    struct tasks *uploaders;
    bool recording;
    GList *fences; /* direct mutations, about whose nodes nothing is recorded for now */
    uint64_t ends; /* of changes, as written to the journal */
    uint64_t synced_ends;
    unsigned held; /* while not 0, no upload starts */
    bool is_held_back;
    unsigned running; /* those waiting for a thread included */
    unsigned refused;
    unsigned hurried; /* callers who wait for uploads */
    usec_t hurried_at;
    uint64_t bytes;
    usec_t stalled_at; /* when a forecast last got no answer in time */
    struct conflicts conflicts;
    GHashTable *copy_names; /* folded paths of conflict copies, since `all` was last empty */
};

struct __attribute__((may_alias)) writeback_node {
    GQueue *changes;       /* the oldest first; NULL if there are none */
    usec_t writable_until; /* of a directory: nobody asks for our rights before then */
};

DEFINE_PART(writeback_of, writeback_node, node, writeback_part)

/* The node's oldest change, as a link to the others, and its newest. NULL if it has none. */
static inline GList *first_change(const struct node *node)
{
    return writeback_of(node)->changes ? writeback_of(node)->changes->head : NULL;
}

static inline struct change *change_latest(const struct node *node)
{
    return writeback_of(node)->changes ? g_queue_peek_tail(writeback_of(node)->changes) : NULL;
}

static inline struct change *change_get(struct fs *fs, uint64_t id)
{
    return g_hash_table_lookup(fs->changes->by_id, &id);
}

/* Whether it replaces what the server has of a file, so that a part of it would be a stump. */
static inline bool change_rewrites(const struct change *change)
{
    return change->batch && change->batch->floor < change->node->attr.size;
}

/* Whether it gives its node a name: by creating it, by a link, or by a rename. */
static inline bool change_places_node(const struct change *change)
{
    return change->record.kind == CHANGE_MKDIR || change->record.kind == CHANGE_RENAME ||
           change->record.kind == CHANGE_LINK || change->record.flags & CHANGE_CREATES;
}

/* change.c */

/* Enters a change that the journal has. Copies the record. */
struct change *change_add(struct fs *fs, uint64_t id, const struct change_record *record,
                          const struct change_progress *progress, const struct mutation *mutation,
                          struct node *absence);
void change_apply_edit(struct change *change, const struct change_edit *edit);

/* Takes out a change that the journal has marked finished, and starts those that waited for it. */
void change_remove(struct change *change);

/* It is the oldest change of a directory that the server has under a stand-in name. */
void change_note_stand_in(const struct change *change);

/* Starts its upload if nothing stands in the way. */
void change_consider(struct change *change);

/* Moves a node that no program has renamed, and has the kernel look both names up again. */
void change_relocate(struct fs *fs, struct node *node, struct node *parent, const char *name);

/* order.c */

void order_start(struct changes *changes);
void order_add(struct change *change);
void order_remove(struct change *change);

/*
 * A change stands in for those that it waits for, so this must follow if it leaves before them.
 * Unless `exact`, it also waits for changes to its path in another letter case.
 */
void order_rebuild(struct fs *fs, bool exact);

/* Whether a pending change concerns `path`, one above it, or if `below` is set one below it. */
bool order_concerns(struct fs *fs, const char *path, bool below);

/* progress.c: all but recording_end() sleep. */

int recording_begin(struct fs *fs, struct fs_call *call);
void recording_end(struct fs *fs);

/* Writes its progress to the journal, durably. The second first marks it as started. */
int change_save_progress(struct change *change);
int change_checkpoint(struct change *change);

/* conflict.c: those with a call sleep. */

/* False if a pending change may be using that conflict name. */
bool conflict_reserve(struct fs *fs, const char *path, int64_t diverted_at);
/* Finds and reserves a time whose conflict name is free on the server. */
int conflict_choose(struct fs *fs, struct fs_call *call, const char *path, int64_t *diverted_at);
void problem_free(struct fs_problem *problem);

/* Whether the file at `path` is still `base`, the node's version that a change started from. */
int conflict_check(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                   const struct attr *base, const struct attr *found, bool *unchanged);
const char *change_verb(const struct change *change);

/* conflict_list.c */

/* Enters it durably. `theirs` may be NULL. Sleeps. */
void conflict_report(struct fs *fs, const char *operation, const char *path, int64_t diverted_at,
                     const struct attr *theirs);

/* forecast.c */

void forecast_note_writable(struct node *node);

/* refusal.c */

/*
 * The server has refused the change. If later ones undo it, prepares a way past it and returns
 * -EAGAIN, or 0 if it can count as done. Otherwise returns `refusal`. Sleeps.
 */
int refusal_bypass(struct fs *fs, struct fs_call *call, struct change *change, int refusal);

/* wait.c */

/* Has every change start now, and sleeps until one ends. -ENOSPC if none can. */
int changes_await_room(struct fs *fs, struct fs_call *call);

/* run.c */

/* A task that carries out one change. */
void change_run(void *argument);

/* Tells the next change of each of its nodes which version that starts from. Sleeps. */
int change_hand_over(struct change *change, bool only_if_new);
/* Marks it finished in the journal, and takes it out. The caller is recording. Sleeps. */
int change_finish(struct change *change);

/* file.c and names.c: these sleep, and return -EAGAIN to be run again at once. */

int carry_out_file_change(struct fs *fs, struct fs_call *call, struct change *change);
int carry_out_name_change(struct fs *fs, struct fs_call *call, struct change *change);

/* After a file change has been carried out or refused. */
int change_remove_stage(struct fs_call *call, struct change *change);

/* Creates the directories above `path`, which someone has removed. */
int make_parents(struct fs *fs, struct fs_call *call, const char *path);

/* replay.c */

/* The directory that holds `path`, made up if need be. It can be gone. Sleeps on the disk. */
struct node *replay_parent(struct fs *fs, const char *path);
