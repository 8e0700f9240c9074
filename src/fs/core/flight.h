/* Several requests of one caller that are under way at once. */
#pragma once

#include "core.h"

struct flight {
    struct fs *fs;
    unsigned requests; /* submitted and not taken yet */
    GQueue answered;
};

/* Takes over the request. -ESHUTDOWN if the filesystem is ending. */
int flight_submit(struct flight *flight, struct remote_request *request);

/*
 * Sleeps until a request is answered, and returns it. The pool answers every request, so this wait
 * cannot be cut short, and need not be.
 */
struct remote_request *flight_take(struct flight *flight);
