#include "link.h"

#define KIB UINT64_C(1024)
#define REQUEST_SIZE_MIN (64 * KIB)
#define WINDOW_MIN (2 * REQUEST_SIZE_MIN)
#define WINDOW_FIRST (512 * KIB)
#define WINDOW_MAX (64 * KIB * KIB)
#define REQUESTS_A_WINDOW 4
/* Covers the time that the server, the workers and the pool take to turn a request round. */
#define TURNAROUND (12 * MILLISECOND)
#define LONG_TRIP (3 * MILLISECOND)
#define SMALL_REQUEST (32 * KIB)
#define DRAIN_EVERY SECOND
#define TRIPS_BETWEEN_DRAINS 200
#define DRAIN_TAKES SECOND
#define RATE_PERIOD (2 * SECOND)
#define FLAT_SAMPLES_TO_END_RAMP 2
/* Answers come in bursts, so a sample must cover several times the bytes that were in flight. */
#define WINDOWS_A_SAMPLE 4

static uint64_t rate_of(const struct flow *flow)
{
    return MAX(flow->rates[0], flow->rates[1]);
}

static bool is_ramping(const struct flow *flow)
{
    return flow->flat_samples < FLAT_SAMPLES_TO_END_RAMP;
}

static uint64_t window_of(const struct link *link, const struct flow *flow)
{
    usec_t span = link->round_trip * (is_ramping(flow) ? 10 : 5) / 4 + TURNAROUND;
    uint64_t window = (uint64_t)((double)rate_of(flow) * (double)span / SECOND);

    return CLAMP(window, flow->flat_samples ? WINDOW_MIN : WINDOW_FIRST, WINDOW_MAX);
}

struct remote_link link_advice(const struct link *link, enum direction direction)
{
    uint64_t window = window_of(link, &link->flows[direction]);
    uint64_t request_size = window / REQUESTS_A_WINDOW / REQUEST_SIZE_MIN * REQUEST_SIZE_MIN;

    return (struct remote_link){
        .window = window,
        .request_size = CLAMP(request_size, REQUEST_SIZE_MIN, REMOTE_IO_MAX),
        .is_long = link_is_long(link),
    };
}

uint64_t link_room(const struct link *link, enum direction direction)
{
    const struct flow *flow = &link->flows[direction];
    uint64_t window = window_of(link, flow);

    return window - MIN(window, flow->bytes);
}

static void pass_time(struct flow *flow, usec_t now)
{
    if (flow->bytes)
        flow->sample.busy += MAX(now - flow->changed_at, 0);
    flow->changed_at = now;
}

void link_depart(struct link *link, struct flight *flight, usec_t now)
{
    struct flow *flow = &link->flows[flight->direction];

    flight->sent_at = now;
    flight->alone = link->flights++ == 0;
    pass_time(flow, now);
    flow->bytes += flight->bytes;
    flow->sample.most_in_flight = MAX(flow->sample.most_in_flight, flow->bytes);
    flow->sample.window_full |= flow->bytes >= window_of(link, flow) * 3 / 4;
}

static void sample_trip(struct link *link, const struct flight *flight, usec_t trip, usec_t now)
{
    bool small = flight->bytes <= SMALL_REQUEST;

    if (!link->round_trip || trip < link->round_trip)
        link->round_trip = trip;
    if (!small || !flight->alone || link->flights)
        return;

    /* Only an idle link shows that the route has become longer. One slow answer proves little. */
    if (link_is_draining(link, now))
        link->round_trip = trip;
    else
        link->round_trip += MIN(trip - link->round_trip, link->round_trip) / 2;
    link->measured_at = now;
    link->drain_until = 0;
}

bool link_is_draining(const struct link *link, usec_t now)
{
    return now < link->drain_until;
}

static void consider_draining(struct link *link, const struct flow *flow, usec_t now)
{
    usec_t interval = MAX(DRAIN_EVERY, TRIPS_BETWEEN_DRAINS * link->round_trip);

    if (window_of(link, flow) > WINDOW_MIN || now - link->measured_at < interval)
        return;
    link->drain_until = now + DRAIN_TAKES;
    link->measured_at = link->drain_until;
}

/*
 * Only a sample with a full window can end the ramp or lower the rate. Any other shows how much was
 * requested, not how much the link can carry.
 */
static void end_sample(struct flow *flow, usec_t now)
{
    struct rate_sample sample = flow->sample;
    uint64_t rate = sample.delivered * SECOND / MAX(sample.busy, 1);

    flow->sample = (struct rate_sample){.most_in_flight = flow->bytes};
    if (sample.window_full && is_ramping(flow)) {
        flow->flat_samples = rate > rate_of(flow) * 5 / 4 ? 0 : flow->flat_samples + 1;
    } else if (sample.window_full && rate > rate_of(flow) * 3 / 2) {
        flow->flat_samples = 0; /* the link has become faster */
    } else if (sample.window_full && now - flow->period_start > RATE_PERIOD) {
        /* The ramp's short samples overstate the rate, so the first long one replaces them. */
        flow->rates[1] = flow->period_start ? flow->rates[0] : 0;
        flow->rates[0] = 0;
        flow->period_start = now;
    }
    flow->rates[0] = MAX(flow->rates[0], rate);
}

void link_arrive(struct link *link, const struct flight *flight, uint64_t bytes, unsigned trips,
                 usec_t now)
{
    struct flow *flow = &link->flows[flight->direction];

    pass_time(flow, now);
    link->flights--;
    flow->bytes -= flight->bytes;
    if (trips)
        sample_trip(link, flight, MAX((now - flight->sent_at) / trips, 1), now);
    flow->sample.delivered += bytes;

    uint64_t enough = flow->sample.most_in_flight * (is_ramping(flow) ? 1 : WINDOWS_A_SAMPLE);
    if (!bytes || flow->sample.delivered < enough || flow->sample.busy < now - flight->sent_at)
        return;
    if (flow->sample.window_full)
        consider_draining(link, flow, now);
    end_sample(flow, now);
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
