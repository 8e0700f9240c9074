/*
 * What the link can carry, learnt from the requests that cross it. As in BBR, the highest recent
 * rate and the lowest round trip give a window that keeps the link full and its queue short.
 * No I/O and no clock: the caller says what time it is, and holds a lock.
 */
#pragma once

#include "cifscache/remote.h"

/* What has been delivered since the rate was last measured. */
struct rate_sample {
    uint64_t delivered;
    uint64_t most_in_flight;
    usec_t busy; /* time with something in flight */
    bool window_full;
};

struct flow {
    uint64_t bytes; /* in flight */
    usec_t changed_at;
    struct rate_sample sample;
    uint64_t rates[2]; /* the highest of this period and of the last, in bytes a second */
    usec_t period_start;
    /*
     * Samples in a row with a full window and no marked rise. A few of them end the ramp, which is
     * the first phase, with a larger window.
     */
    unsigned flat_samples;
};

struct link {
    usec_t round_trip;  /* 0 until measured */
    usec_t measured_at; /* when round_trip was last measured on an idle link */
    usec_t drain_until;
    unsigned flights;
    struct flow flows[DIRECTION_COUNT];
};

/* One request in flight. The caller sets the first two fields. */
struct flight {
    enum direction direction;
    uint64_t bytes; /* 0 for metadata */

    usec_t sent_at;
    bool alone;
};

void link_depart(struct link *link, struct flight *flight, usec_t now);

/* `bytes` is 0 if it failed, and `trips` if its time says nothing about the link. */
void link_arrive(struct link *link, const struct flight *flight, uint64_t bytes, unsigned trips,
                 usec_t now);

struct remote_link link_advice(const struct link *link, enum direction direction);

/* What is left of the window. */
uint64_t link_room(const struct link *link, enum direction direction);

/*
 * Whether background transfers should pause, so that a small request can cross an idle link. A
 * window that has shrunk to nothing may rest on a round trip that is out of date.
 */
bool link_is_draining(const struct link *link, usec_t now);

/* How long what is in flight will occupy the link. */
usec_t link_backlog(const struct link *link);

/* Whether requests mostly wait for the network, so that more of them at once cost nothing. */
bool link_is_long(const struct link *link);
