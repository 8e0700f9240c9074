/*
 * Fetches listings and files before programs ask for them.
 *
 * A walk is what one process group does to the tree. Listing a directory below one that it listed
 * starts listings ahead of it; reading a third file starts files ahead of it. Both follow the
 * depth-first order of our own listings, and go further the more the walk has used.
 *
 * Invariants:
 * - Prefetch changes no answer, and no program waits for it.
 * - Each file that is fetched ahead is charged to a walk's budget until it is read, so what is not
 *   used stops by itself.
 * - One task at a time plans for all walks.
 */
#pragma once

#include "upload/upload.h"

/* walk.c */

void walks_start(struct fs *fs);
void walks_free(struct fs *fs);

void walk_note_listing(struct fs *fs, pid_t pid, struct node *node);

/* The kernel now knows the entries of this directory, so their data can be pushed. */
void walk_note_entries_known(struct fs *fs, struct node *node, uint64_t up_to);

/* A program opens a file, or reads its start. Returns whether it had been fetched ahead. */
bool walk_note_file(struct fs *fs, pid_t pid, struct node *node, bool reading);

/*
 * Whether the program may wait for a stat of this file or missing name, which a listing has
 * answered for. A few in a row may; a walk, or a search along a path, soon may not.
 */
bool walk_may_confirm(struct fs *fs, pid_t pid, const struct node *node);
/* The same for a file that is being opened, and false if it needs no stat. */
bool walk_confirms_open(struct fs *fs, const struct fs_call *call, struct node *node);

/* A read of the file needed the network, or reached the end of a large file. */
void walk_note_miss(struct fs *fs, const struct node *node);
void walk_note_end(struct fs *fs, const struct node *node);

/* The kernel no longer knows the inode. */
void walk_note_forget(struct node *node);

/* A listing or prefetched data has arrived. */
void walks_resume(struct fs *fs, bool new_directories);

/* files.c */

/* Pushes a file that was fetched ahead into the kernel, if it can take it. */
void prefetch_push(struct fs *fs, struct node *node);
/* For a file that the kernel did not know until now. It spares the program a request. Sleeps. */
void prefetch_push_at_open(struct fs *fs, struct node *node);

/* related.c */

/* A program needs this directory: lists those below it that were needed along with it before. */
void related_note_use(struct fs *fs, struct node *node);
