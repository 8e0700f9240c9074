/*
 * The store's thread, which alone changes the cache.
 *
 * A batch that fails is undone and tried again, without the data of its puts. Damage to the index,
 * a folder that has vanished or too long a backlog make the cache start empty. If that fails too,
 * the store keeps nothing until a later attempt succeeds.
 */
#pragma once

#include "private.h"

/* Fails only with -EBUSY, -EPERM or -EPROTO from attach(), or for want of a thread. */
int writer_start(struct store *store);

/* Applies what is queued, and closes the index. */
void writer_stop(struct store *store);
