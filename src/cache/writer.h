/*
 * The writer thread, which applies the queued jobs in batches.
 *
 * A batch that fails is rolled back and tried again, without the data of its puts. The cache starts
 * empty if the index is damaged, its files are removed, or too many jobs wait. If that fails too,
 * the cache is off until a later attempt succeeds.
 */
#pragma once

#include "private.h"

/* Fails only with -EBUSY, -EPERM or -EPROTO from attach(), or for want of a thread. */
int writer_start(struct cache *cache);

/* Applies what is queued, and closes the index. */
void writer_stop(struct cache *cache);
