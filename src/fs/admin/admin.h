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

/* status.c */

void traffic_start(struct fs *fs);
void traffic_free(struct fs *fs);
void count_traffic(struct fs *fs, const struct node *node, uint64_t bytes);
