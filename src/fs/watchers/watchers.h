/*
 * With `inotify`: what other clients have changed, for the programs that watch the mount.
 *
 * The kernel raises events only for calls that pass through it. So the layer above makes such a
 * call for each change, and answers it from here, with no request to the server.
 *
 * Invariants:
 * - Changes are replayed in the order in which they became known, and only in directories that the
 *   kernel knows.
 * - What a stat or a listing finds is left out while the same name has a change in the queue.
 * - A removal is never replayed on the inode of a live node.
 */
#pragma once

#include "cifscache/fs_replay.h"
#include "coherence/coherence.h"

/* queue.c */

void watchers_start(struct fs *fs);
void watchers_free(struct fs *fs);
void watchers_note_change(struct fs *fs, const struct foreign_change *change);

/* sweep.c */

/* Changes may have gone unreported, so the directories that the kernel knows are listed again. */
void watchers_sweep_soon(struct fs *fs);
