/* Several requests of one caller that are under way at once. */
#pragma once

#include "core.h"

struct flight {
    struct fs *fs;
    unsigned requests; /* submitted and not taken yet */
    GQueue answered;
    bool is_abandoned;
};

/* Takes over the request. -ESHUTDOWN if the filesystem is ending. */
int flight_submit(struct flight *flight, struct remote_request *request);

/*
 * Sleeps until a request is answered, and returns it. The pool answers every request, so this wait
 * cannot be cut short, and need not be.
 */
struct remote_request *flight_take(struct flight *flight);

/* For a caller that a signal may end: a flight on the heap, which can be left to land by itself. */
struct flight *flight_new(struct fs *fs);
/* Sleeps until all are in `answered`, where they stay the flight's. */
int flight_await(struct flight *flight, struct fs_call *call);
void flight_abandon(struct flight *flight);

typedef struct flight Flight;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flight, flight_abandon)
