#include "link.h"

#define KIB UINT64_C(1024)
#define PIECE_MIN (64 * KIB)
#define WINDOW_MIN (2 * PIECE_MIN)
#define WINDOW_FIRST (512 * KIB)
#define WINDOW_MAX (64 * KIB * KIB)
#define PIECES_A_WINDOW 4
/* Covers the time that the server, the workers and the pool take to turn a request round. */
#define TURNAROUND (12 * MILLISECOND)
#define LONG_TRIP (3 * MILLISECOND)
#define SMALL_REQUEST (32 * KIB)
#define RATE_PERIOD (2 * SECOND)
#define FLAT_ROUNDS_TO_SETTLE 3

static uint64_t rate_of(const struct flow *flow)
{
    return MAX(flow->rates[0], flow->rates[1]);
}

static uint64_t window_of(const struct link *link, const struct flow *flow)
{
    bool ramping = flow->flat_rounds < FLAT_ROUNDS_TO_SETTLE;
    usec_t span = link->round_trip * (ramping ? 6 : 3) / 2 + TURNAROUND;
    uint64_t window = (uint64_t)((double)rate_of(flow) * (double)span / SECOND);

    return CLAMP(window, flow->plateau ? WINDOW_MIN : WINDOW_FIRST, WINDOW_MAX);
}

struct remote_link link_advice(const struct link *link, enum direction direction)
{
    uint64_t window = window_of(link, &link->flows[direction]);
    uint64_t piece = window / PIECES_A_WINDOW / PIECE_MIN * PIECE_MIN;

    return (struct remote_link){window, CLAMP(piece, PIECE_MIN, REMOTE_IO_MAX)};
}

uint64_t link_room(const struct link *link, enum direction direction)
{
    const struct flow *flow = &link->flows[direction];
    uint64_t window = window_of(link, flow);

    return window - MIN(window, flow->load);
}

/* While a request opens, checks or closes its file, its bytes are not on the wire. */
uint64_t link_load(const struct link *link, const struct flight *flight)
{
    uint64_t rate = rate_of(&link->flows[flight->direction]);
    double transfer = rate ? (double)flight->bytes * SECOND / (double)rate : 0;
    double trip = (double)MAX(link->round_trip, 1);

    return (uint64_t)((double)flight->bytes * (trip + transfer) /
                      (trip * MAX(flight->trips, 1) + transfer));
}

void link_depart(struct link *link, struct flight *flight, usec_t now)
{
    struct flow *flow = &link->flows[flight->direction];

    if (!flow->bytes)
        flow->delivered_at = now;
    flight->load = link_load(link, flight);
    flow->bytes += flight->bytes;
    flow->load += flight->load;

    flight->sent_at = now;
    flight->bytes_ahead = flow->bytes;
    flight->delivered_before = flow->delivered;
    flight->delivered_at = flow->delivered_at;
    flight->alone = link->flights++ == 0;
    flight->window_full = flow->load >= window_of(link, flow) * 3 / 4;
}

static void sample_trip(struct link *link, const struct flight *flight, usec_t trip)
{
    bool small = flight->bytes <= SMALL_REQUEST;

    if (!link->round_trip || trip < link->round_trip)
        link->round_trip = trip;
    else if (small && flight->alone && !link->flights) /* only an idle link shows a longer route */
        link->round_trip += MIN(trip - link->round_trip, link->round_trip) / 8;
    if (small)
        link->loaded_trip += (trip - link->loaded_trip) / 8;
}

/* A rate seen with the window half empty says what was asked for, not what the link can do. */
static void sample_rate(struct flow *flow, const struct flight *flight, uint64_t rate, usec_t now)
{
    usec_t period = MAX(RATE_PERIOD, 4 * (now - flight->sent_at));

    if (flight->window_full && now - flow->period_start > period) {
        flow->rates[1] = flow->rates[0];
        flow->rates[0] = 0;
        flow->period_start = now;
    }
    flow->rates[0] = MAX(flow->rates[0], rate);

    if (!flight->window_full || flight->sent_at < flow->round_start)
        return;
    flow->round_start = now;
    if (rate_of(flow) > flow->plateau + flow->plateau / 4) {
        flow->plateau = rate_of(flow);
        if (flow->flat_rounds < FLAT_ROUNDS_TO_SETTLE)
            flow->flat_rounds = 0;
    } else if (flow->flat_rounds < FLAT_ROUNDS_TO_SETTLE) {
        flow->flat_rounds++;
    }
}

void link_arrive(struct link *link, const struct flight *flight, uint64_t bytes, unsigned trips,
                 usec_t now)
{
    struct flow *flow = &link->flows[flight->direction];
    usec_t elapsed = MAX(now - flight->sent_at, 1);

    link->flights--;
    flow->bytes -= flight->bytes;
    flow->load -= flight->load;
    if (!trips)
        return;
    sample_trip(link, flight, MAX(elapsed / trips, 1));
    if (!bytes)
        return;
    flow->delivered += bytes;
    flow->delivered_at = now;

    /* Answers that come in bursts inflate the first, and small ones that overtake the second. */
    uint64_t by_arrivals =
        (flow->delivered - flight->delivered_before) * SECOND / MAX(now - flight->delivered_at, 1);
    uint64_t by_queue = flight->bytes_ahead * SECOND / elapsed;
    sample_rate(flow, flight, MIN(by_arrivals, by_queue), now);
}

usec_t link_backlog(const struct link *link)
{
    usec_t backlog = 0;

    for (const struct flow *flow = link->flows; flow < link->flows + DIRECTION_COUNT; flow++)
        backlog += (usec_t)(flow->bytes * SECOND / MAX(rate_of(flow), WINDOW_MIN));
    return backlog;
}

bool link_is_long(const struct link *link)
{
    return link->round_trip >= LONG_TRIP;
}

bool link_is_congested(const struct link *link)
{
    return link->loaded_trip > 3 * link->round_trip + LONG_TRIP;
}
