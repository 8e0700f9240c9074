/* Opening and closing what lies in the cache folder. For the store's thread. */
#pragma once

#include "batch.h"

/*
 * Locks the folder and opens its index for `batch` and for readers. It starts empty if the index is
 * of no use, and always unless this is the `first` time. `*unclean` calls for a sweep.
 *
 * Gives -EBUSY or -EPERM as folder_lock() does, and -EPROTO for a newer format.
 */
int attach(struct batch *batch, bool first, bool *unclean);

/* Writes nothing. Afterwards every read misses. */
void detach(struct batch *batch);
