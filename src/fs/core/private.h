#pragma once

#include "core.h"

#define EVENTS_KEPT 1024

struct core {
    GQueue sleepers; /* of struct fs_call */
    GSequence *timers;
    usec_t tick_at; /* when the housekeeper wakes next */
    usec_t rename_heard_at;
    usec_t pause_at;                     /* or 0 */
    struct fs_event events[EVENTS_KEPT]; /* a ring */
    uint64_t announced;
};

void wake_all(struct fs *fs);
