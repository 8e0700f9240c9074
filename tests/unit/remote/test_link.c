/* The window, against a simulated link that carries one transfer after another. */
#include "link.h"
#include "testing.h"

#define STEP 100 /* microseconds */
#define TRANSFERS 31
#define MBIT UINT64_C(125000)

struct transfer {
    struct flight flight;
    double left; /* bytes; 0 while unused */
};

struct simulation {
    struct link link;
    usec_t now;
    struct transfer transfers[TRANSFERS];
};

static void measure_trip(struct simulation *run, usec_t trip)
{
    struct flight stat = {0};

    link_depart(&run->link, &stat, run->now);
    run->now += 3 * trip;
    link_arrive(&run->link, &stat, 0, 3, run->now);
}

static void fill_window(struct simulation *run)
{
    for (struct transfer *each = run->transfers; each < run->transfers + TRANSFERS; each++) {
        if (each->left > 0 || link_is_draining(&run->link, run->now) ||
            (run->link.flights >= 2 && !link_room(&run->link, DOWNLOAD)))
            continue;
        each->flight = (struct flight){.bytes = link_advice(&run->link, DOWNLOAD).request_size};
        each->left = (double)each->flight.bytes;
        link_depart(&run->link, &each->flight, run->now);
    }
}

static struct transfer *on_the_wire(struct simulation *run, usec_t trip)
{
    struct transfer *first = NULL;

    for (struct transfer *each = run->transfers; each < run->transfers + TRANSFERS; each++) {
        if (each->left > 0 && run->now >= each->flight.sent_at + trip &&
            (!first || each->flight.sent_at < first->flight.sent_at))
            first = each;
    }
    return first;
}

/* The share of the link's rate that a stream gets, in percent. */
static unsigned stream(struct simulation *run, uint64_t rate, usec_t trip, usec_t duration)
{
    usec_t busy = 0;

    for (usec_t end = run->now + duration; run->now < end; run->now += STEP) {
        if (link_is_draining(&run->link, run->now) && !run->link.flights)
            measure_trip(run, trip);
        fill_window(run);

        struct transfer *transfer = on_the_wire(run, trip);
        if (!transfer)
            continue;
        busy += STEP;
        transfer->left -= (double)rate * STEP / SECOND;
        if (transfer->left <= 0)
            link_arrive(&run->link, &transfer->flight, transfer->flight.bytes, 1, run->now + STEP);
    }
    return busy * 100 / duration;
}

static void assert_converges(struct simulation *run, uint64_t rate, usec_t trip)
{
    uint64_t product = rate * trip / SECOND;

    stream(run, rate, trip, 20 * SECOND);
    assert_in_range(stream(run, rate, trip, 10 * SECOND), 90, 100);
    assert_in_range(link_advice(&run->link, DOWNLOAD).window, product,
                    MAX(2 * product + rate / 50, 128 * 1024));
}

static void fills_each_link_with_a_short_queue(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint64_t rate;
        usec_t trip;
    } links[] = {
        {1000 * MBIT, 500},  {1000 * MBIT, 20000}, {100 * MBIT, 500},
        {100 * MBIT, 20000}, {2 * MBIT, 150000},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
        struct simulation run = {.now = SECOND};

        measure_trip(&run, links[i].trip);
        assert_converges(&run, links[i].rate, links[i].trip);
    }
}

static void ramps_up_within_a_few_round_trips(void **state G_GNUC_UNUSED)
{
    struct simulation run = {.now = SECOND};

    measure_trip(&run, 20 * MILLISECOND);
    stream(&run, 1000 * MBIT, 20 * MILLISECOND, 200 * MILLISECOND);
    assert_in_range(link_advice(&run.link, DOWNLOAD).window, 2500000, 16000000);
    assert_in_range(link_advice(&run.link, DOWNLOAD).request_size, 512 * 1024, REMOTE_IO_MAX);
}

static void requests_grow_again_after_a_slow_spell(void **state G_GNUC_UNUSED)
{
    const usec_t trip = 40 * MILLISECOND;
    struct simulation run = {.now = SECOND};

    measure_trip(&run, trip);
    stream(&run, 8 * MBIT, trip, 5 * SECOND);
    assert_int_equal(link_advice(&run.link, DOWNLOAD).request_size, 64 * 1024);
    stream(&run, 1000 * MBIT, trip, 2 * SECOND);
    assert_int_equal(link_advice(&run.link, DOWNLOAD).request_size, REMOTE_IO_MAX);
}

static void follows_a_link_that_changes(void **state G_GNUC_UNUSED)
{
    struct simulation run = {.now = SECOND};

    measure_trip(&run, 500);
    assert_converges(&run, 1000 * MBIT, 500);
    assert_converges(&run, 100 * MBIT, 50 * MILLISECOND);
    assert_converges(&run, 20 * MBIT, 50 * MILLISECOND);
    assert_converges(&run, 500 * MBIT, 50 * MILLISECOND);
}

static void answers_that_come_together_are_no_fast_link(void **state G_GNUC_UNUSED)
{
    struct link link = {.round_trip = 20 * MILLISECOND};
    struct flight flights[] = {{.bytes = 1000}, {.bytes = 9000}, {.bytes = 1000}};

    link_depart(&link, &flights[0], SECOND);
    link_depart(&link, &flights[1], SECOND);
    link_arrive(&link, &flights[0], 1000, 1, 2 * SECOND);
    link_depart(&link, &flights[2], 2 * SECOND);
    link_arrive(&link, &flights[1], 9000, 1, 3 * SECOND);
    link_arrive(&link, &flights[2], 1000, 1, 3 * SECOND + 1);
    assert_in_range(link_advice(&link, DOWNLOAD).window, 1, REMOTE_IO_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_each_link_with_a_short_queue),
        cmocka_unit_test(ramps_up_within_a_few_round_trips),
        cmocka_unit_test(requests_grow_again_after_a_slow_spell),
        cmocka_unit_test(follows_a_link_that_changes),
        cmocka_unit_test(answers_that_come_together_are_no_fast_link),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
