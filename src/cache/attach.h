/* Opens and closes the cache folder and its index. For the writer thread only. */
#pragma once

#include "batch.h"

/*
 * Locks the folder and opens its index for `batch` and for readers. An existing index is kept only
 * if it is usable and `first` is true; otherwise the cache starts empty. Sets `*unclean` if the
 * last daemon did not exit cleanly, in which case the caller must sweep.
 *
 * Returns -EBUSY or -EPERM as folder_lock() does, and -EPROTO for a newer format.
 */
int attach(struct batch *batch, bool first, bool *unclean);

/* Closes the index without writing to it. Afterwards every read misses. */
void detach(struct batch *batch);
