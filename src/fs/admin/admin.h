/*
 * The commands of cifscachectl that concern the cache, with pins and the status report.
 *
 * Invariants:
 * - A command's callbacks run without the lock, and it stops soon after its owner asks it to.
 * - No command drops the data of a node that is held.
 * - One of the pin keeper, `pin` and `unpin` is at work at a time, and the list of pins is on disk
 *   before it takes effect.
 */
#pragma once

#include "writeback/writeback.h"

/* pin.c: pins are paths whose files are fetched, never evicted, and kept current. */

/* Loads the pins of earlier mounts, without the lock. Fails, with a cause, on a newer format. */
int pins_start(struct fs *fs, char **cause);
void pins_free(struct fs *fs);

/* An entry may have changed, or anything if `parent` is NULL. */
void pins_note_change(struct fs *fs, const struct node *parent, const char *name);

/* pin_audit.c */

/* The data of a pinned file has been dropped. */
void pins_note_loss(struct fs *fs, const struct node *node);

/* pin_moves.c */

bool pins_exist(const struct fs *fs);
/* Something has been renamed, or created if `from` is NULL. */
void pins_note_move(struct fs *fs, const char *from, const char *to, bool is_directory);

/* space.c */

/* Loads the note in the state folder, without the lock. Fails, with a cause, on a newer format. */
int space_start(struct fs *fs, char **cause);
void space_free(struct fs *fs);
/* -ENOSPC if the server says that it has not so much room. Sleeps. */
int space_check(struct fs *fs, struct fs_call *call, uint64_t bytes);
/* Writes the note if it is missing or out of date. Sleeps. */
void space_save_note(struct fs *fs);

/* status.c */

void traffic_start(struct fs *fs);
void traffic_free(struct fs *fs);
void count_traffic(struct fs *fs, const struct node *node, uint64_t bytes);
