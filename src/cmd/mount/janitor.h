/*
 * A small process that closes the daemon's descriptors when that ends.
 *
 * A thread that sends an invalidation can be waiting, beyond the reach of any signal, for a request
 * that the dying daemon will never answer. It keeps the descriptors open, and so the cache and the
 * journal locked, while only a successor could release it. The janitor shares the table of
 * descriptors. If the guardian is dead too, it aborts the FUSE connection.
 */
#pragma once

#include <sys/types.h>

/* Call it while the process has one thread. Returns what janitor_watch() takes. */
int janitor_start(void);
void janitor_watch(int janitor, dev_t device);
