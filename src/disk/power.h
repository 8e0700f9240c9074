/* A simulated power cut, for tests. The caller lets one thread at a time into this module. */
#pragma once

#include "faults.h"

#define SECTOR 512

/* Before a call: remembers how to undo it. */
void power_note(const struct disk_call *call);

/* After a call that succeeded: what it has synced can no longer be lost. */
void power_commit(const struct disk_call *call);

/* Undoes some of what is not synced. The process must not touch those files again. */
void power_cut(uint32_t seed);
