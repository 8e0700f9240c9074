#pragma once

#include "core.h"

struct core {
    GQueue sleepers; /* of struct fs_call */
    GSequence *timers;
    usec_t tick_at; /* when the housekeeper wakes next */
    usec_t rename_heard_at;
};

void wake_all(struct fs *fs);
