#include "puppets.h"

#define TEST(name) cmocka_unit_test_teardown(name, puppets_stop)
#define FINAL (REMOTE_EXCLUSIVE | REMOTE_ONCE)

static const struct remote_intent SET_MTIME = {.steps = INTENT_SET_MTIME};

/* Leaves a written handle on each of the first `count` workers. */
static void write_on(unsigned count, uint64_t *connections)
{
    struct remote_request *writes[PUPPETS_MAX];

    for (unsigned i = 0; i < count; i++)
        writes[i] = submit(REMOTE_WRITE, "file", 0);
    for (unsigned i = 0; i < count; i++) {
        puppet_answer(&puppets[i], 0);
        assert_int_not_equal(writes[i]->connection, 0);
        if (connections)
            connections[i] = writes[i]->connection;
    }
}

static struct remote_request *follow(uint64_t connection, unsigned flags)
{
    return submit_intent("other", flags, (struct remote_intent){.follows = connection});
}

static void an_exclusive_write_spares_one_handle(void **state G_GNUC_UNUSED)
{
    puppets_start(4);
    write_on(2, NULL);
    submit_read("file", PRIORITY_DEMAND, 1);
    puppet_answer(&puppets[2], 0);

    uint32_t handle = puppets[0].request.handle;
    struct remote_request *last = submit_intent("file", FINAL, SET_MTIME);
    assert_int_equal(puppet_op(&puppets[0]), NO_REQUEST);
    assert_int_equal(puppet_op(&puppets[1]), WIRE_CLOSE);
    assert_int_equal(puppet_op(&puppets[2]), WIRE_CLOSE);
    puppet_answer(&puppets[1], 0);
    assert_int_equal(puppet_op(&puppets[0]), NO_REQUEST);
    puppet_answer(&puppets[2], 0);
    assert_int_equal(puppet_op(&puppets[0]), REMOTE_WRITE);
    assert_int_equal(puppets[0].request.handle, handle);
    assert_int_equal(puppets[0].worker->open_handles, 1);
    puppet_reply(&puppets[0], (struct wire_reply){.born_by = 7});
    assert_int_equal(last->born_by, 7);
    assert_int_equal(puppets[0].worker->open_handles, 0);
}

static void it_waits_for_the_holder_of_the_spared_handle(void **state G_GNUC_UNUSED)
{
    puppets_start(1);
    write_on(1, NULL);
    submit(REMOTE_STAT, "other", 0);
    puppet_join(&puppets[1]);
    submit_intent("file", FINAL, SET_MTIME);
    assert_null(puppet_doing(REMOTE_WRITE, NULL));
    puppet_answer(&puppets[0], 0);
    assert_int_equal(puppet_op(&puppets[0]), REMOTE_WRITE);
}

static void a_create_or_another_key_spares_none(void **state G_GNUC_UNUSED)
{
    puppets_start(1);
    write_on(1, NULL);
    submit_intent("file", REMOTE_EXCLUSIVE, (struct remote_intent){.steps = INTENT_CREATE});
    puppet_answer(puppet_doing(WIRE_CLOSE, NULL), 0);
    puppet_answer(puppet_doing(REMOTE_WRITE, "file"), 0);

    struct remote_request *stranger = prepare(REMOTE_WRITE, "file", FINAL);
    stranger->key = 1;
    remote_submit(pool, stranger);
    assert_non_null(puppet_doing(WIRE_CLOSE, NULL));
}

static void a_failed_close_fails_the_barrier_and_breaks_the_connection(void **state G_GNUC_UNUSED)
{
    uint64_t connections[2];

    puppets_start(2);
    write_on(2, connections);

    struct remote_request *last = submit_intent("file", FINAL, SET_MTIME);
    puppet_answer(&puppets[1], -EDQUOT);
    assert_int_equal(last->error, -EDQUOT);
    assert_int_equal(remote_epoch(pool), 1);
    assert_false(remote_connection_survived(pool, connections[1]));
    assert_int_equal(follow(connections[1], 0)->error, -ECONNRESET);
    assert_int_not_equal(puppets[1].worker->connection, connections[1]);

    submit_intent("file", FINAL, SET_MTIME);
    puppet_reply(&puppets[0], (struct wire_reply){.error = -ENOSPC, .flags = REPLY_CLOSE_FAILED});
    assert_int_equal(remote_epoch(pool), 2);
    assert_false(remote_connection_survived(pool, connections[0]));
}

static void a_change_is_repeated_only_if_it_never_began(void **state G_GNUC_UNUSED)
{
    puppets_start(3);
    struct remote_request *write = submit(REMOTE_WRITE, "file", 0);

    puppet_lose(puppet_doing(REMOTE_WRITE, "file"), false);
    puppet_lose(puppet_doing(REMOTE_WRITE, "file"), true);
    assert_int_equal(write->error, -ECONNRESET);
    assert_int_equal(puppets_busy(), 0);
}

static void a_write_that_only_identifies_can_be_cancelled_after_a_try(void **state G_GNUC_UNUSED)
{
    puppets_start(1);
    struct remote_request *identify = submit_intent("file", 0, (struct remote_intent){0});

    puppet_lose(puppets, false);
    assert_true(remote_cancel(pool, identify));
}

static void a_write_fails_if_it_follows_a_broken_connection(void **state G_GNUC_UNUSED)
{
    uint64_t connections[2];

    puppets_start(2);
    write_on(2, connections);
    submit(REMOTE_STAT, "busy", 0);
    submit(REMOTE_STAT, "busy", 0);

    struct remote_request *queued = follow(connections[0], 0);
    puppet_lose(&puppets[0], false);
    puppet_join(&puppets[0]);
    puppet_answer(&puppets[1], 0);
    assert_int_equal(queued->error, -ECONNRESET);
    assert_int_equal(queued->sent_at, 0);

    /* A second break in the same slot does not hide the first. */
    puppet_answer(&puppets[0], 0);
    puppet_lose(&puppets[0], false);
    assert_int_equal(follow(connections[0], REMOTE_EXCLUSIVE)->error, -ECONNRESET);
    follow(connections[1], 0);
    assert_non_null(puppet_doing(REMOTE_WRITE, "other"));
}

static void retirement_is_no_break_but_an_outage_is(void **state G_GNUC_UNUSED)
{
    puppets_start(2);
    uint64_t retired = puppets[1].worker->connection;

    LOCKED(growth_shrink(pool, clock_now() + 60 * SECOND));
    assert_int_equal(puppets[1].worker->state, WORKER_DYING);
    assert_false(remote_connection_survived(pool, retired));

    struct remote_request *patient = follow(retired, REMOTE_PATIENT);
    assert_int_equal(puppet_op(&puppets[0]), REMOTE_WRITE);
    for (usec_t now = clock_now(); pool->health.state == REMOTE_ONLINE; now += SECOND)
        LOCKED(health_check(pool, now));
    assert_false(is_finished(patient));
    puppet_join(&puppets[2]);
    assert_int_equal(patient->error, -ECONNRESET);
}

static void a_connection_survives_by_answering_in_the_new_epoch(void **state G_GNUC_UNUSED)
{
    uint64_t connections[2];

    puppets_start(2);
    write_on(2, connections);
    assert_true(remote_connection_survived(pool, connections[0]));
    assert_false(remote_connection_survived(pool, 0));
    puppet_lose(&puppets[1], false);
    assert_false(remote_connection_survived(pool, connections[0]));
    write_on(1, NULL);
    assert_true(remote_connection_survived(pool, connections[0]));
    puppet_join(&puppets[1]);
    write_on(2, NULL);
    assert_false(remote_connection_survived(pool, connections[1]));
}

static void a_mismatch_reports_the_file_that_was_found(void **state G_GNUC_UNUSED)
{
    static const int errors[] = {-ESTALE, -REMOTE_ECHANGED};

    puppets_start(1);
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++) {
        struct remote_request *write = submit(REMOTE_WRITE, "file", 0);

        puppet_reply(puppets, (struct wire_reply){.error = errors[i], .attr.id = 5});
        assert_int_equal(write->error, errors[i]);
        assert_int_equal(write->attr.id, 5);
    }
    assert_int_equal(submit_intent("file", 0, SET_MTIME)->error, -EINVAL);
}

static void writes_use_compounds_once_a_stat_has_proven_them(void **state G_GNUC_UNUSED)
{
    const struct wire_reply offer = {.flags = REPLY_COMPOUNDS};

    puppets_start(1);
    submit(REMOTE_WRITE, "early", REMOTE_ONCE);
    puppet_reply(puppets, offer);
    assert_true(puppets->request.flags & REMOTE_IN_STEPS);
    submit(REMOTE_STAT, "", 0);
    puppet_reply(puppets, (struct wire_reply){.flags = REPLY_COMPOUNDS | REPLY_WAS_COMPOUND});

    struct remote_request *create =
        submit_intent("file", 0, (struct remote_intent){.steps = INTENT_CREATE});
    puppet_reply(puppets, offer);
    assert_false(puppets->request.flags & REMOTE_IN_STEPS);
    assert_int_equal(job_of(create)->flight.trips, 1);
    assert_int_equal(job_of(submit_intent("file", FINAL, SET_MTIME))->flight.trips, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_exclusive_write_spares_one_handle),
        TEST(it_waits_for_the_holder_of_the_spared_handle),
        TEST(a_create_or_another_key_spares_none),
        TEST(a_failed_close_fails_the_barrier_and_breaks_the_connection),
        TEST(a_change_is_repeated_only_if_it_never_began),
        TEST(a_write_that_only_identifies_can_be_cancelled_after_a_try),
        TEST(a_write_fails_if_it_follows_a_broken_connection),
        TEST(retirement_is_no_break_but_an_outage_is),
        TEST(a_connection_survives_by_answering_in_the_new_epoch),
        TEST(a_mismatch_reports_the_file_that_was_found),
        TEST(writes_use_compounds_once_a_stat_has_proven_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
