/* Which request goes next, on which connection, and how many go at once. */
#include <string.h>

#include "cifscache/path.h"
#include "puppets.h"

static struct remote_request *submit_bulk_listing(const char *path)
{
    struct remote_request *request = prepare(REMOTE_LIST, path, 0);

    request->priority = PRIORITY_BULK;
    return submit_prepared(request);
}

static void answer_all(void)
{
    while (sent(ANY_OP, NULL))
        answer(sent(ANY_OP, NULL), 0);
}

TEST(demand_goes_before_streams_and_streams_before_bulk)
{
    start_library(1);
    for (int i = 0; i < 10; i++)
        submit_read("bulk", PRIORITY_BULK, KIB);
    submit_read("stream", PRIORITY_STREAM, KIB);
    submit_read("first", PRIORITY_DEMAND, KIB);
    submit_read("second", PRIORITY_DEMAND, KIB);

    static const char *const order[] = {"bulk", "first", "second", "stream", "bulk"};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        assert_int_equal(unanswered.length, 1);
        answer(sent(REMOTE_READ, order[i]), 0);
    }
}

TEST(demand_does_not_wait_for_a_backlog_of_background_work)
{
    start_smb2(1);
    for (int i = 0; i < 100; i++)
        submit_bulk_listing("dir");
    assert_int_equal(unanswered.length, remote_link(remote, DOWNLOAD).requests);
    assert_int_equal(status().queued, 100 - unanswered.length);
    submit(REMOTE_STAT, "file", 0);
    assert_non_null(sent(REMOTE_STAT, "file"));
}

TEST(a_longer_link_takes_more_requests_up_to_a_limit)
{
    start_smb2(1);
    unsigned on_short_link = remote_link(remote, DOWNLOAD).requests;

    submit(REMOTE_STAT, "file", 0);
    let_pass(200 * MILLISECOND);
    answer_with(sent(REMOTE_STAT, "file"), (struct wire_reply){.trips = 1});
    assert_true(remote_link(remote, DOWNLOAD).is_long);
    assert_true(on_short_link < REMOTE_DEPTH_MAX);
    for (int i = 0; i < 2 * REMOTE_DEPTH_MAX; i++)
        submit_bulk_listing("dir");
    assert_int_equal(unanswered.length, REMOTE_DEPTH_MAX);
}

TEST(the_window_holds_back_data_but_not_metadata)
{
    start_smb2(1);
    for (int i = 0; i < 6; i++)
        submit_read("big", PRIORITY_BULK, REMOTE_IO_MAX);
    assert_int_equal(unanswered.length, 2);
    submit_bulk_listing("dir");
    assert_non_null(sent(REMOTE_LIST, "dir"));
}

TEST(a_waiting_request_can_be_promoted_or_cancelled)
{
    start_library(1);
    struct remote_request *running = submit_read("running", PRIORITY_BULK, KIB);
    struct remote_request *unwanted = submit_read("unwanted", PRIORITY_BULK, KIB);
    submit_read("early", PRIORITY_STREAM, KIB);
    remote_promote(remote, submit_read("late", PRIORITY_BULK, KIB));

    assert_false(cancel(running));
    assert_true(cancel(unwanted));
    answer(sent(REMOTE_READ, "running"), 0);
    answer(sent(REMOTE_READ, "late"), 0);
    answer(sent(REMOTE_READ, "early"), 0);
    assert_int_equal(unanswered.length, 0);
}

TEST(bwlimit_paces_only_bulk)
{
    settings->bwlimit = 10 * KIB;
    start_smb2(1);
    script.respond = answer_at_once;
    assert_succeeded(submit_read("a", PRIORITY_BULK, 1000 * KIB));

    struct remote_request *paced = submit_read("b", PRIORITY_BULK, KIB);
    assert_succeeded(submit_read("c", PRIORITY_STREAM, KIB));
    let_pass(99 * SECOND);
    assert_waiting(paced);
    let_pass(SECOND);
    assert_succeeded(paced);
}

TEST(answers_in_any_order_reach_their_own_requests)
{
    enum {
        COUNT = 200,
        STRIDE = 77
    };
    struct remote_request *reads[COUNT];
    struct call *calls[COUNT];

    start_smb2(1);
    for (unsigned i = 0; i < COUNT; i++) {
        reads[i] = submit_read("file", PRIORITY_DEMAND, 1 + i * 101);
        assert_int_equal(unanswered.length, i + 1);
        calls[i] = unanswered.tail->data;
        memset(call_data(calls[i]), (int)i, calls[i]->request.length);
    }
    for (unsigned step = 1; step <= COUNT; step++) {
        unsigned i = step * STRIDE % COUNT;

        assert_waiting(reads[i]);
        answer_with(calls[i], (struct wire_reply){.attr.id = i});
        assert_succeeded(reads[i]);
        assert_int_equal(reads[i]->attr.id, i);
        assert_int_equal(reads[i]->data->length, reads[i]->length);
        for (size_t at = 0; at < reads[i]->length; at++)
            assert_int_equal(reads[i]->data->bytes[at], i);
    }
    assert_int_equal(puppets[0].worker->arena.used, 0);
}

TEST(the_parts_of_two_listings_may_interleave)
{
    start_smb2(1);
    struct remote_request *first = submit(REMOTE_LIST, "first", 0);
    struct remote_request *second = submit(REMOTE_LIST, "second", 0);
    struct wire_reply of_first = {WIRE_ENTRIES, .id = sent(REMOTE_LIST, "first")->request.id};
    struct wire_reply of_second = {WIRE_ENTRIES, .id = sent(REMOTE_LIST, "second")->request.id};

    puppet_say(puppets, of_first, "a b");
    puppet_say(puppets, of_second, "x");
    puppet_say(puppets, of_first, "c");
    answer_all();
    assert_int_equal(first->listing->len, 3);
    assert_string_equal(g_array_index(first->listing, struct remote_entry, 2).name, "c");
    assert_int_equal(second->listing->len, 1);
}

TEST(a_worker_takes_no_more_than_its_capacity)
{
    start_smb2(1);
    for (int i = 0; i < SMB2_CAPACITY + 1; i++)
        submit(REMOTE_STAT, i < SMB2_CAPACITY ? "early" : "late", 0);
    assert_int_equal(unanswered.length, SMB2_CAPACITY);
    answer(unanswered.tail->data, 0);
    assert_non_null(sent(REMOTE_STAT, "late"));
}

TEST(a_read_waits_for_room_in_the_shared_memory)
{
    start_smb2(1);
    for (unsigned i = 0; i < WIRE_DATA_BYTES / REMOTE_IO_MAX; i++)
        submit_read("early", PRIORITY_DEMAND, REMOTE_IO_MAX);
    submit_read("late", PRIORITY_DEMAND, REMOTE_IO_MAX);
    assert_null(sent(REMOTE_READ, "late"));

    struct call *answered = g_queue_peek_nth(&unanswered, 7);
    answer(answered, 0);
    assert_ptr_equal(call_data(sent(REMOTE_READ, "late")), call_data(answered));
}

TEST(a_full_socket_delays_requests_and_loses_none)
{
    struct remote_request *last = NULL;
    unsigned count = 0;

    start_smb2(1);
    puppets[0].deaf = true;
    for (; !status().queued; count++)
        last = submit(REMOTE_WRITE, "file", REMOTE_ONCE);

    unsigned turns = thread_turns();
    let_pass(SECOND);
    assert_in_range(thread_turns() - turns, 1, 50);
    puppets[0].deaf = false;
    settle();
    assert_memory_equal(call_data(unanswered.tail->data), "data", 4);
    answer_all();
    assert_succeeded(last);
    assert_int_equal(status().requests, count);
}

TEST(background_work_leaves_the_first_connection_to_programs)
{
    start_smb2(2);
    for (int i = 0; i < 5; i++) {
        submit(REMOTE_STAT, "file", 0);
        submit_bulk_listing("dir");
    }
    assert_int_equal(unanswered.length, 10);
    FOR_EACH_IN(call, call, unanswered)
        assert_ptr_equal(call->puppet, &puppets[call->request.op == REMOTE_LIST]);
}

TEST(demand_avoids_a_connection_that_is_stuck)
{
    start_smb2(2);
    submit(REMOTE_STAT, "stuck", 0);
    let_pass(SECOND);
    submit(REMOTE_STAT, "next", 0);
    assert_ptr_equal(sent(REMOTE_STAT, "next")->puppet, &puppets[1]);
}

TEST(a_write_goes_to_the_holder_of_its_handle)
{
    start_library(3);
    submit(REMOTE_STAT, "other", 0);
    submit_intent("file", 0, (struct remote_intent){.steps = INTENT_CREATE});

    struct call *create = sent(REMOTE_WRITE, "file");
    answer_all();
    submit(REMOTE_WRITE, "file", 0);
    assert_ptr_equal(sent(REMOTE_WRITE, "file")->puppet, create->puppet);
    assert_int_equal(sent(REMOTE_WRITE, "file")->request.handle, create->request.handle);
}

TEST(writes_wait_for_a_handle_that_is_being_opened_and_reads_do_not)
{
    start_smb2(1);
    for (int i = 0; i < 3; i++)
        submit(REMOTE_WRITE, "file", 0);
    assert_int_equal(unanswered.length, 1);

    struct call *opener = sent(REMOTE_WRITE, "file");
    answer(opener, 0);
    assert_int_equal(unanswered.length, 2);
    FOR_EACH_IN(call, call, unanswered)
        assert_int_equal(call->request.handle, opener->request.handle);
    answer_all();

    submit_read("file", PRIORITY_DEMAND, KIB);
    submit_read("file", PRIORITY_DEMAND, KIB);
    assert_int_equal(unanswered.length, 2);
    assert_int_equal(((struct call *)unanswered.tail->data)->request.handle, WIRE_NO_HANDLE);
}

TEST(a_rename_waits_for_handles_and_reads_wait_for_it)
{
    start_smb2(1);
    submit_read("dir/file", PRIORITY_DEMAND, KIB);
    submit(REMOTE_RENAME, "DIR", REMOTE_EXCLUSIVE);
    submit_read("dir/later", PRIORITY_DEMAND, KIB);
    submit_read("dirt", PRIORITY_DEMAND, KIB);
    answer(sent(REMOTE_READ, "dirt"), 0);
    assert_int_equal(unanswered.length, 1);

    answer(sent(REMOTE_READ, "dir/file"), 0);
    assert_null(sent(REMOTE_RENAME, NULL));
    answer(sent(WIRE_CLOSE, NULL), 0);
    assert_null(sent(REMOTE_READ, NULL));
    answer(sent(REMOTE_RENAME, "DIR"), 0);
    assert_non_null(sent(REMOTE_READ, "dir/later"));
}

TEST(a_failed_idle_close_of_a_written_file_is_a_break)
{
    start_smb2(1);
    submit(REMOTE_WRITE, "file", 0);
    answer_all();
    let_pass(SECOND);
    answer(sent(WIRE_CLOSE, NULL), -ENOSPC);
    assert_int_equal(remote_epoch(remote), 1);
}

static void assert_exclusive_runs_alone(struct call *call)
{
    if (!(call->request.flags & REMOTE_EXCLUSIVE))
        return;
    FOR_EACH_WORKER(worker, remote->home) {
        FOR_EACH_IN(handle, handle, worker->handles) {
            if (worker != call->puppet->worker || handle->number != call->request.handle)
                assert_null(path_below(handle->path, call->path));
        }
    }
}

static void step_randomly(GRand *random)
{
    struct call *call =
        g_queue_peek_nth(&unanswered, g_rand_int_range(random, 0, (int)unanswered.length + 1));

    if (!call)
        let_pass(20 * MILLISECOND);
    else if (g_rand_int_range(random, 0, 50) == 0)
        lose(call, g_rand_boolean(random));
    else
        answer(call, g_rand_int_range(random, 0, 20) ? 0 : -EIO);
}

static void run_random_requests(void)
{
    static const char *const paths[] = {"", "a", "A/b", "a/b/c", "a/d", "e", "target"};
    static const enum remote_op ops[] = {REMOTE_READ,  REMOTE_READ, REMOTE_WRITE,  REMOTE_OPEN,
                                         REMOTE_WRITE, REMOTE_STAT, REMOTE_RENAME, REMOTE_LIST};
    enum {
        COUNT = 3000
    };
    struct remote_request *requests[COUNT];
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    script.respond = assert_exclusive_runs_alone;
    for (unsigned i = 0; i < COUNT; i++) {
        enum remote_op op = ops[g_rand_int_range(random, 0, G_N_ELEMENTS(ops))];
        bool exclusive = op == REMOTE_RENAME || g_rand_int_range(random, 0, 20) == 0;
        const char *path = paths[g_rand_int_range(random, 1 - (i % 97 == 0), G_N_ELEMENTS(paths))];

        requests[i] = prepare(op, path, exclusive ? REMOTE_EXCLUSIVE : 0);
        requests[i]->priority = g_rand_int_range(random, 0, PRIORITY_COUNT);
        requests[i]->key = g_rand_int_range(random, 0, i % 2 ? 30 : 1);
        requests[i]->length = KIB;
        submit_prepared(requests[i]);
        for (int steps = g_rand_int_range(random, 0, 6); steps; steps--)
            step_randomly(random);
    }
    for (unsigned i = 0; remote->home->jobs && i < 20 * COUNT; i++)
        step_randomly(random);
    for (unsigned i = 0; i < COUNT; i++)
        assert_true(is_finished(requests[i]));
    assert_int_equal(status().outages, 0);
    assert_int_equal(remote->home->link.flights, 0);
}

TEST(random_requests_all_end)
{
    start_smb2(3);
    run_random_requests();
}

TEST(random_requests_all_end_with_the_library)
{
    start_library(4);
    run_random_requests();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(demand_goes_before_streams_and_streams_before_bulk),
        CASE(demand_does_not_wait_for_a_backlog_of_background_work),
        CASE(a_longer_link_takes_more_requests_up_to_a_limit),
        CASE(the_window_holds_back_data_but_not_metadata),
        CASE(a_waiting_request_can_be_promoted_or_cancelled),
        CASE(bwlimit_paces_only_bulk),
        CASE(answers_in_any_order_reach_their_own_requests),
        CASE(the_parts_of_two_listings_may_interleave),
        CASE(a_worker_takes_no_more_than_its_capacity),
        CASE(a_read_waits_for_room_in_the_shared_memory),
        CASE(a_full_socket_delays_requests_and_loses_none),
        CASE(background_work_leaves_the_first_connection_to_programs),
        CASE(demand_avoids_a_connection_that_is_stuck),
        CASE(a_write_goes_to_the_holder_of_its_handle),
        CASE(writes_wait_for_a_handle_that_is_being_opened_and_reads_do_not),
        CASE(a_rename_waits_for_handles_and_reads_wait_for_it),
        CASE(a_failed_idle_close_of_a_written_file_is_a_break),
        CASE(random_requests_all_end),
        CASE(random_requests_all_end_with_the_library),
    };

    return RUN_TESTS(tests);
}
