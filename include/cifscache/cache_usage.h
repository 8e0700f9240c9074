/* For a cache that this process has not opened. Both block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What it takes on disk, and whether a mount has it. */
uint64_t cache_usage(const char *cache_dir, bool *is_in_use);
/*
 * Removes it along with `state_dir`, if `may_go` agrees once no mount can start on it. -EBUSY if a
 * mount has it, and -ECANCELED if that refuses.
 */
int cache_remove(const char *cache_dir, const char *state_dir, bool (*may_go)(void *context),
                 void *context);
