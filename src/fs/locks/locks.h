/*
 * File locks. POSIX's rules hold between the owners on this machine, and the server has the union
 * of their locks.
 *
 * Invariants:
 * - The locks of two owners of one file do not conflict, unless one has lost its own.
 * - The server has all that an owner holds through it. It gives up nothing before it has the edits
 *   made so far.
 * - One task for each file, its keeper, talks to the server. A program only waits for it, so a
 *   signal leaves nothing half done.
 * - When a call has gained a lock, nothing that was known of the file or of its directory's entries
 *   is still trusted, here or in the kernel, unless a lease shows that nobody else has been there.
 * - An owner that has lost its locks gains none, and does no I/O, until it has let go of them all.
 */
#pragma once

#include "writeback/writeback.h"

/* table.c */

void locks_start(struct fs *fs);
void locks_free(struct fs *fs);

/* Whether the server has locks of ours on the file, or a lease stands in for them. */
bool locks_are_held(const struct fs *fs, const struct node *node);
bool locks_are_lost(const struct fs *fs, const struct node *node);

/* -EIO if the caller has lost a lock on the file. */
int locks_check(struct fs *fs, const struct fs_call *call, const struct node *node);

/*
 * The same for a change to the file, or with NULL to an entry of `directory`. An exclusive lock
 * also covers its holder's changes to the files beside it, such as a database's journal. Sets the
 * call's tenure, so that nothing of the change is sent once that lock is lost. May sleep.
 */
int locks_bind(struct fs *fs, struct fs_call *call, const struct node *node,
               const struct node *directory);

/* Between these, a change that relies on the directory's locks goes on without its caller. */
void locks_keep(struct fs *fs, struct node *directory);
void locks_stop_keeping(struct fs *fs, struct node *directory);

/* calls.c: those with a call sleep. */

int locks_test(struct fs *fs, struct fs_call *call, struct node *node, struct fs_file_lock *lock);
int locks_set(struct fs *fs, struct fs_call *call, struct node *node,
              const struct fs_file_lock *lock, bool waits);

/* A descriptor of call->handle is closed by that owner of fcntl() locks. */
int locks_note_close(struct fs *fs, struct fs_call *call, struct node *node, uint64_t owner);
/* The last descriptor of the handle is gone. */
void locks_note_release(struct fs *fs, struct node *node, const struct fs_handle *handle);

/* Waits for the locks at or below the node that are being given up. Takes NULL. */
int locks_await_releases(struct fs *fs, struct fs_call *call, const struct node *node);

/* succession.c */

/* Sleeps until the server has what the owners hold, and adds that to the ledger. */
void locks_hand_over(struct fs *fs, struct fs_call *call);
/* `handles` maps the address that each handle had to the one that it has now. */
void locks_inherit(struct fs *fs, const struct ledger *ledger, GHashTable *handles);

/* keeper.c: what the pool reports. */

void locks_note_lease(struct fs *fs, uint64_t ino, bool breaking);
void locks_note_state(struct fs *fs);
