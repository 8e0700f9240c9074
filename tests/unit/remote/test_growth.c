/* When workers are started and retired. */
#include "puppets.h"

static void never_log_in(struct puppet *puppet G_GNUC_UNUSED)
{
}

static void be_crowded(struct puppet *puppet)
{
    puppet_log_in(puppet, LOGIN_CROWDED);
}

static void submit_listings(unsigned count, enum remote_priority priority)
{
    while (count--) {
        struct remote_request *request = prepare(REMOTE_LIST, "dir", 0);

        request->priority = priority;
        submit_prepared(request);
    }
}

static void measure_trip(usec_t trip)
{
    submit(REMOTE_STAT, "", 0);
    let_pass(trip);
    answer_with(sent(REMOTE_STAT, ""), (struct wire_reply){.trips = 1});
}

TEST(an_idle_mount_has_one_connection_and_sleeps)
{
    settings->watch = true;
    start_pool();
    unsigned turns = thread_turns();

    let_pass(100 * SECOND);
    assert_int_equal(puppets_started, 1);
    assert_string_equal(events->str, "watch ");
    assert_in_range(thread_turns() - turns, 1, 101);
}

TEST(one_connection_carries_all_demand)
{
    start_pool();
    submit_listings(200, PRIORITY_DEMAND);
    let_pass(2 * SECOND);
    assert_int_equal(puppets_started, 1);
}

TEST(only_lasting_background_work_gets_a_second_connection)
{
    start_pool();
    submit_listings(1, PRIORITY_BULK);
    let_pass(300 * MILLISECOND);
    answer(sent(REMOTE_LIST, NULL), 0);
    let_pass(SECOND);
    assert_int_equal(puppets_started, 1);
    submit_listings(1, PRIORITY_BULK);
    let_pass(2 * SECOND);
    assert_int_equal(puppets_started, 2);
}

TEST(a_backlog_on_a_short_link_grows_the_pool_to_its_limit_and_back)
{
    start_pool();
    measure_trip(200);
    submit_listings(200, PRIORITY_BULK);
    let_pass(2 * SECOND);
    assert_int_equal(puppets_started, settings->connections);

    script.respond = answer_at_once;
    while (unanswered.length)
        answer(sent(ANY_OP, NULL), 0);
    let_pass(10 * SECOND);
    assert_int_equal(status().connections, 1);
    assert_false(puppets[0].killed);
    assert_int_equal(remote_epoch(remote), 0);
}

TEST(a_backlog_on_a_long_link_needs_only_two_connections)
{
    start_pool();
    measure_trip(10 * MILLISECOND);
    submit_listings(200, PRIORITY_BULK);
    let_pass(2 * SECOND);
    assert_true(status().queued > 0);
    assert_int_equal(puppets_started, 2);
}

TEST(a_worker_that_keeps_a_processor_busy_gets_help)
{
    start_pool();
    submit_listings(1, PRIORITY_BULK);
    let_pass(SECOND);
    assert_int_equal(puppets_started, 2);
    for (int i = 0; i < 20; i++) {
        puppets[1].worker->ipc.shared->cpu_time += 50 * MILLISECOND;
        let_pass(50 * MILLISECOND);
    }
    assert_int_equal(puppets_started, 3);
}

TEST(the_library_has_a_worker_for_each_request_and_one_for_the_watch)
{
    settings->watch = true;
    script.speaks_smb2 = false;
    start_pool();
    assert_int_equal(puppets_started, 2);
    assert_true(puppets[1].watch_id);
    submit_listings(2, PRIORITY_DEMAND);
    assert_int_equal(puppets_started, 3);
    submit_listings(10, PRIORITY_DEMAND);
    assert_int_equal(puppets_started, settings->connections);
    assert_int_equal(unanswered.length, settings->connections - 1);
}

TEST(after_a_break_one_login_goes_alone)
{
    start_library(4);
    submit_listings(10, PRIORITY_DEMAND);
    script.log_in = never_log_in;
    for (int i = 0; i < 3; i++)
        puppet_hang_up(&puppets[i]);
    let_pass(2 * SECOND);
    assert_int_equal(puppets_started, 5);
    puppet_log_in(&puppets[4], LOGIN_OK);
    assert_int_equal(puppets_started, 7);
}

TEST(an_old_login_vouches_for_only_two)
{
    settings->backend = BACKEND_LIBRARY;
    settings->connections = 8;
    start_pool();
    let_pass(3 * SECOND);
    script.log_in = never_log_in;
    submit_listings(20, PRIORITY_DEMAND);
    assert_int_equal(puppets_started, 3);
    puppet_log_in(&puppets[1], LOGIN_OK);
    assert_int_equal(puppets_started, 8);
}

TEST(a_full_server_is_not_asked_again_soon)
{
    start_pool();
    script.log_in = be_crowded;
    puppets[0].flows = true;
    submit_listings(200, PRIORITY_BULK);
    let_pass(50 * SECOND);
    assert_int_equal(puppets_started, 2);
    let_pass(20 * SECOND);
    assert_int_equal(puppets_started, 3);
    assert_int_equal(remote_epoch(remote), 0);
}

TEST(workers_that_die_at_once_are_started_slowly)
{
    script.log_in = puppet_crash;
    start_pool();
    submit(REMOTE_STAT, "file", REMOTE_PATIENT);
    let_pass(60 * SECOND);
    assert_in_range(puppets_started, 10, 40);
}

TEST(an_idle_worker_gives_its_memory_back)
{
    start_smb2(1);
    submit(REMOTE_WRITE, "file", REMOTE_ONCE);
    const uint8_t *data = call_data(sent(REMOTE_WRITE, "file"));

    let_pass(3 * SECOND);
    assert_memory_equal(data, "data", 4);
    answer(sent(REMOTE_WRITE, "file"), 0);
    let_pass(3 * SECOND);
    assert_memory_equal(data, "\0\0\0\0", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_idle_mount_has_one_connection_and_sleeps),
        CASE(one_connection_carries_all_demand),
        CASE(only_lasting_background_work_gets_a_second_connection),
        CASE(a_backlog_on_a_short_link_grows_the_pool_to_its_limit_and_back),
        CASE(a_backlog_on_a_long_link_needs_only_two_connections),
        CASE(a_worker_that_keeps_a_processor_busy_gets_help),
        CASE(the_library_has_a_worker_for_each_request_and_one_for_the_watch),
        CASE(after_a_break_one_login_goes_alone),
        CASE(an_old_login_vouches_for_only_two),
        CASE(a_full_server_is_not_asked_again_soon),
        CASE(workers_that_die_at_once_are_started_slowly),
        CASE(an_idle_worker_gives_its_memory_back),
    };

    return RUN_TESTS(tests);
}
