/*
 * A node's version: how long it is trusted, how it is checked, and how it changes.
 *
 * Invariants:
 * - Every answer carries the time at which it was asked for. One that is older than a change of
 *   ours, or than an answer already taken, is void. So is any answer about a node that is held.
 * - While the server is reachable, nothing is trusted for longer than `actimeo` after that time,
 *   except the version of a file on which we hold a lease.
 * - A node's content holds bytes of its version alone: a new version drops the data, unless it
 *   comes from an edit of ours that has been merged in.
 * - A name in another case leads to a node only where the server has shown that it does.
 * - A listing removes no node that only a stat has found.
 * - A version is in flux only while its node is held.
 */
#pragma once

#include "kernel/kernel.h"

/* trust.c */

void coherence_start(struct fs *fs);
void coherence_free(struct fs *fs);

usec_t actimeo(const struct fs *fs, bool directory);

/* Until when the node's attributes, or its absence, may be given out. */
usec_t node_trusted_until(const struct fs *fs, const struct node *node);
usec_t listing_trusted_until(const struct fs *fs, const struct node *node);

/* Whether a listing that was asked for at `time` would still be trusted. */
bool listing_time_is_trusted(const struct fs *fs, usec_t time);
bool listing_is_newer_than(const struct node *node, usec_t time);
/* With `writeback`: whether such a listing has not denied that we may add entries. */
bool listing_shows_writable(const struct node *node, usec_t since);
/* Whether this run has known all its entries, so that a difference is news. */
bool listing_was_seen(const struct node *node);
/* By programs, under an earlier daemon. */
void listing_note_seen(struct node *node);

/* Makes the next use ask the server, in the kernel too. */
void node_doubt(struct fs *fs, struct node *node);
void name_doubt(struct fs *fs, struct node *parent, const char *name);
void doubt_everything(struct fs *fs);

/* Doubts its entries, and the names that it is known to lack. */
void directory_doubt_entries(struct fs *fs, struct node *node);
/* Doubts all its entries, and all names that it lacks, but no lease. Takes NULL. */
void directory_fence(struct fs *fs, struct node *node);

/* While a file is leased, its version needs no check. Its name still does. A doubt ends that. */
void node_set_leased(struct node *node, bool leased);
bool node_is_leased(const struct node *node);

/* A listing that is doubted holds for a moment longer. One that is voided does not. */
void listing_doubt(struct fs *fs, struct node *node);
void listing_void(struct fs *fs, struct node *node);

/* This mount has just made the directory, so its entries are known without asking. */
void listing_assume_current(struct node *node);

/* The kernel was given a part of the listing, which it keeps until told otherwise. */
void listing_grant_to_kernel(struct fs *fs, struct node *node);

/* Whether the tree may free this absent node, or unload this directory. */
bool coherence_is_idle(const struct node *node);

/* A handle has shown the node's version. */
void node_take_as_confirmed(struct node *node, usec_t asked_at);

/* verify.c: those with a call sleep. Offline they succeed if the cache can answer. */

/* -ESTALE if the file turns out to be removed or replaced. */
int node_verify(struct fs *fs, struct fs_call *call, struct node *node);
int listing_verify(struct fs *fs, struct fs_call *call, struct node *node);

/* Gives the live node of that name, or its absent node. */
int name_verify(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                struct node **found);

/* Starts asking about the name, unless what is known of it is trusted. */
void name_verify_soon(struct fs *fs, struct node *parent, const char *name);

/* The live node at `path`, or -ENOENT or -ENOTDIR. */
int path_verify(struct fs *fs, struct fs_call *call, const char *path, struct node **found);

/* inquiry.c */

/* Starts a listing of a loaded directory unless one is on its way. */
void listing_start(struct fs *fs, struct node *node, enum remote_priority priority);
bool listing_is_on_its_way(const struct node *node);

/* confirm.c: a listing can lag behind a file that is being written, and can leave names out. */

/* Whether only a listing vouches for this file's version, or for this absence, and may be wrong. */
bool node_is_unconfirmed(const struct fs *fs, const struct fs_call *call, const struct node *node);
/* Whether the listing is so likely to be wrong that even a walk should ask. */
bool node_is_suspect(const struct fs *fs, const struct node *node);

/* A listing still shows a file that we have removed, while another client has it open. */
bool node_may_be_removed(const struct node *node);
/* The same, where this mount has removed that very name. */
bool node_is_likely_removed(const struct fs *fs, const struct node *node);

/* Asks with a stat. The first sleeps, and gives -ESTALE if a live node turns out to be gone. */
int node_confirm(struct fs *fs, struct fs_call *call, struct node *node);
void node_confirm_soon(struct fs *fs, struct node *node);

/* ids.c */

/*
 * The server has `found` where the node was expected. If they differ in the id alone, finds out
 * whether the server's ids are at fault, and returns true if they have been dropped. `path` is
 * where it was found, or NULL for the node's own place. Sleeps.
 */
bool ids_explain_mismatch(struct fs *fs, struct fs_call *call, struct node *node, const char *path,
                          const struct attr *found);

/* hard_links.c */

/* Where it is in doubt, asks if a name is a hard link; or each in a directory. Both sleep. */
int hard_links_verify(struct fs *fs, struct fs_call *call, struct node *node);
int hard_links_verify_all(struct fs *fs, struct fs_call *call, struct node *directory);
/* Enters a node that has just appeared, so that its other names find it. */
void hard_links_note_id(struct fs *fs, struct node *node);
void hard_links_forget(struct fs *fs, const struct node *node);

/* xattrs.c: these sleep. */

/* Brings node->xattrs up to date. `with_neighbours` asks for the next files' too, if it must ask.
 */
int xattrs_verify(struct fs *fs, struct fs_call *call, struct node *node, bool with_neighbours);
/* Fetches those of all its entries that are known to have some, for use offline. */
int xattrs_fetch_all(struct fs *fs, struct fs_call *call, struct node *directory);
/* This mount has set one, or with a `value` of NULL removed it. Does not sleep. */
void xattrs_take_own(struct node *node, const char *name, GBytes *value);
/* Such a change has reached the server, so an answer on its way may lack it. */
void xattrs_note_upload(struct node *node);
/* What the index has of them may be older than changes that were uploaded before a crash. */
void xattrs_doubt(struct node *node);

/* links.c: these sleep until the targets of the server's own symlinks are known. */

static inline bool link_is_unread(const struct node *node)
{
    return node->attr.flags & ATTR_SYMLINK && !node->link;
}

int link_read(struct fs *fs, struct fs_call *call, struct node *node);
void links_read_all(struct fs *fs, struct node *directory);

/* merge.c: takes in what the server said. `asked_at` is when the answer was asked for. */

/* Returns the node that now has its name. */
struct node *merge_attr(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at);
void merge_absence(struct fs *fs, struct node *node, usec_t asked_at);
void merge_denial(struct fs *fs, struct node *node);

/* The name no longer leads to this file, though it may lead to one with the same id. */
void merge_displacement(struct fs *fs, struct node *node);

/* A name has come into being: no absence that resembles it holds any longer. */
void void_absences(struct fs *fs, struct node *parent, const char *name);

/* version.c: the ways in which this mount itself changes what is known of a version. */

/* Whether `found` is `known`, a version of this node, though the server may have rounded it. */
bool version_matches(struct fs *fs, const struct node *node, const struct attr *known,
                     const struct attr *found);

/* Forgets the data of a file, here and in the kernel. */
void node_drop_data(struct fs *fs, struct node *node);

/* Takes on another version, without its data, even though the node is held. Saves the node. */
void version_adopt(struct fs *fs, struct node *node, const struct attr *attr);

/* The server is going to report a new attribute of this file, which leaves its data as it is. */
void watch_expect_mark(struct node *node);

/* This mount has changed the node, so older answers are void. The second also trusts the result. */
void version_note_own_change(struct node *node);
void version_confirm_own_change(struct node *node);
bool version_changed_since(const struct node *node, usec_t time);

/* In flux, the server has some of our edits, and a version that we do not know. */
void version_set_in_flux(struct node *node, bool in_flux);
bool version_is_in_flux(const struct node *node);

/* What the answers to an upload tell along the way. An id of 0 is unknown. */
void version_learn_id(struct node *node, uint64_t id);
void version_learn_size(struct node *node, uint64_t size, uint64_t unallocated);
void version_learn_writable(struct node *node);

/* Our edits are over, and the server calls the result `attr`. Ends the flux. */
void version_commit(struct fs *fs, struct node *node, const struct attr *attr);

#define COARSEST_TIME_STEP (2 * TICKS_PER_SECOND)

/* Whether a disk that keeps only seconds may have given this mtime to an edit after `date`. */
bool version_may_hide_edit(const struct attr *attr, int64_t date);

/* An atime of 0 leaves it. */
void version_set_directory_times(struct node *node, int64_t mtime, int64_t atime);

/* This mount has added or removed an entry at `time`. Older answers do not undo the new mtime. */
void version_touch_directory(struct node *node, int64_t time);

/* Nor does any answer, while the server has yet to get such a change. `step` is 1 or -1. */
void version_count_unsent_change(struct node *node, int step);

/* Unsent edits cut the version at `floor`, or nowhere if that is UINT64_MAX. */
void version_set_floor(struct node *node, uint64_t floor);

/* How much of the version those edits leave in place. */
uint64_t version_kept_size(const struct node *node);

/* A worker has the file open, which freezes its mtime for a while. */
void version_note_handle(struct node *node);

/* A handle has reported another version, so a listing that disagrees may be lagging. */
void version_note_mismatch(struct fs *fs, struct node *node);

/* Marks data whose version an edit could share, since it was asked for so soon after the mtime. */
void version_check_racy(struct fs *fs, struct node *node, usec_t sent_at);

/* watch.c: what the watch reports. */

void watch_note_change(struct fs *fs, enum remote_change change, const char *path, const char *to);
void watch_note_overflow(struct fs *fs);
void watch_set_live(struct fs *fs, bool live);
bool watch_is_live(const struct fs *fs);
