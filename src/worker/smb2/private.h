/* The first continuation of each operation. */
#pragma once

#include "chain.h"
#include "smb2.h"

/* read.c */
continuation start_stat, start_list, start_statfs, start_open, start_read, start_close;
/* The continuation for a chain whose first failure is the outcome of the call. */
continuation end_with_status;

/* write.c */
continuation start_write;
/* Sets those times of the intent that `steps` name. */
void add_times(struct chain *chain, unsigned steps);
void add_sparse_mark(struct chain *chain);
void add_attributes(struct chain *chain, uint32_t dos);

/* names.c */
continuation start_set_mtime, start_sync, start_mkdir, start_remove, start_rename, start_link;
/* Opens the file and goes on with `change`, unless the intent expects another id. */
int change_expected_file(struct chain *chain, struct opening opening, continuation *change);
/* Ends a call that has succeeded. If it asks for a flush, its directory gets one first. */
continuation flush_directory;

/* details.c */
continuation start_xattrs, start_set_xattr, start_holes, start_snapshots;

/* link.c */
continuation start_readlink;
/* For a stat that has stopped on a symlink. */
continuation describe_symlink;

/* copy.c */
continuation start_copy;

/* lock.c */
continuation start_lock, start_yield;
/* Around a write that our own shared locks hinder. The first finds its range in the request. */
continuation locks_lift, locks_restore;
bool locks_hinder_write(const struct file *file, const struct wire_request *write);
bool locks_are_lost(const struct file *file);
void locks_free(struct locks *locks);
/* The step is optional. Its error is -EAGAIN if another client is in the way. */
void add_lock(struct chain *chain, const struct lock_range *ranges, unsigned count, bool unlocks);
int lock_step_error(const struct step *step);

/* handles.c */
/* Starts a call on one of the daemon's handles, when its turn comes. */
void handle_serve(struct call *call, continuation *first);
void handles_await_breaks(void);

/* watch.c */
continuation start_watch;

/* referral.c: asks where the DFS link on the chain's path leads, and ends the call. */
continuation ask_for_referral;
