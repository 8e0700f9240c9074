/*
 * The changes in the journal, and the order in which they reach the server.
 *
 * Invariants:
 * - A change names paths as they were when it was made. It waits for every earlier change to the
 *   same path, to one above it or to one below it; all others run in parallel.
 * - So a change that runs is the oldest of each of its nodes.
 * - Until it is done it holds its nodes, and the tree shows its outcome whatever the server says.
 * - It is marked as started, durably, before it touches the server, and can be run again from any
 *   point. The next change of each node knows its outcome, durably, before it is marked finished.
 * - One call at a time is "recording": it alone writes changes and edits to the journal, so that
 *   the order there is the order in the tree.
 * - What passes the journal by waits for the changes to its paths to end durably.
 */
#pragma once

#include "names/names.h"

/* change.c */

void changes_start(struct fs *fs);
/* Waits for the upload threads. Called without the lock. */
void changes_stop(struct fs *fs);
void changes_free(struct fs *fs);

unsigned changes_count(const struct fs *fs);
/* Between these two no upload starts. They nest. */
void changes_hold(struct fs *fs);
void changes_release(struct fs *fs);
/* From now on uploads start only while somebody waits for one. */
void changes_hold_back(struct fs *fs);
/* Sleeps until no upload runs. */
int changes_await_rest(struct fs *fs, struct fs_call *call);
/* Lays the pending changes of its extended attributes over those that the server has told. */
void changes_apply_xattrs(struct node *node);

/* Starts every upload that nothing stands in the way of, or the newest of one node. */
void changes_consider_all(struct fs *fs);
void changes_consider_node(struct node *node);

/* Takes on a rename that the journal has, and that a direct attempt has left unfinished. */
void changes_add_unfinished(struct fs *fs, const struct unfinished_rename *rename);

/* record.c: these sleep. */

int record_mutation(struct fs *fs, struct fs_call *call, struct mutation *mutation);
int record_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                const void *bytes, bool append);

/* Around a mutation that passes the journal by: nothing is recorded under a path that it ends. */
void changes_fence(struct fs *fs, const struct mutation *mutation);
void changes_unfence(struct fs *fs, const struct mutation *mutation);

/* conflict.c */

/* Fills in the counts of changes, and the problems. */
void changes_describe(struct fs *fs, struct fs_status *status);

/* The conflicts and the refused changes, as struct fs_problem. */
GArray *changes_problems(struct fs *fs, unsigned conflicts_max, unsigned refusals_max);

/* The live nodes that have changes, each once. */
GPtrArray *changes_list_nodes(struct fs *fs);
/* Whether the journal's disk may have lost an edit of the file. */
bool changes_are_damaged(const struct node *node);

/* conflict_list.c: the conflicts that nobody has resolved. */

/* For `theirs`, where the copy is a file that our rename had replaced, and not our version. */
#define MTIME_OF_NO_SIDE (-1)

/* Needs no lock. Fails, with a cause, on a newer format. */
int conflicts_load(struct fs *fs, char **cause);
bool conflicts_exist(const struct fs *fs);

/* Both take a copy of the conflict, and leave the saving to the caller. */
void conflict_forget(struct fs *fs, const struct fs_problem *conflict);
void conflict_renew(struct fs *fs, const struct fs_problem *conflict, const struct attr *theirs);
/* Sleeps. */
void conflicts_save(struct fs *fs);

/* Something has been renamed, or removed if `to` is NULL. Either ends the conflict of a copy. */
void conflicts_note_move(struct fs *fs, const char *from, const char *to, bool is_directory);

/* conflict_review.c */

/* Forgets those whose copy has left the server. Sleeps. */
void conflicts_review(struct fs *fs, struct fs_call *call);
/* The same in the background, if `copy` is one of theirs or NULL. */
void conflicts_review_soon(struct fs *fs, const char *copy);

/* forecast.c: both sleep, but not for long. */

/* The error with which the server would refuse to open the file for writing, or 0. */
int forecast_write(struct fs *fs, struct fs_call *call, struct node *node);
/* Whether only the server can tell if it will take the mutation. */
bool forecast_is_doubtful(struct fs *fs, struct fs_call *call, const struct mutation *mutation);

/* wait.c */

/* Sleeps until the server has every change so far, or only refused ones are left. Takes no job too.
 */
int changes_await(struct fs *fs, struct fs_call *call, struct fs_job *job);

/* Sleeps until no change concerns `path`, one above it, or if `below` is set one below it. */
int changes_await_path(struct fs *fs, struct fs_call *call, const char *path, bool below);

/* The same for a file. Without `writeback`, the journal of an earlier mount may have such changes.
 */
int changes_await_file(struct fs *fs, struct fs_call *call, const struct node *node);

/* replay.c */

/*
 * Lays the journal's unfinished changes over the tree, and withdraws those after `last_shown`.
 * Returns the files that were unlinked while open, each with a reference. Sleeps on the disk.
 */
GPtrArray *replay_journal(struct fs *fs, uint64_t last_shown);
