#pragma once

#include "watchers.h"

struct watchers {
    GQueue queue;       /* of struct news */
    GQueue taken;       /* the batch that is being replayed */
    GHashTable *latest; /* the last news of each name that has any */
    usec_t taken_at;

    bool sweep_is_due;
    bool sweeps; /* or is about to */
};
