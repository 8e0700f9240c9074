#include "cifscache/path.h"
#include "puppets.h"

#define TEST(name) cmocka_unit_test_teardown(name, puppets_stop)
#define KIB 1024

static void demand_goes_first_and_finds_a_free_worker(void **state G_GNUC_UNUSED)
{
    puppets_start(4);
    for (int i = 0; i < 10; i++)
        submit_read("bulk", PRIORITY_BULK, KIB);
    assert_int_equal(puppets_busy(), 3);

    submit_read("stream", PRIORITY_STREAM, KIB);
    submit_read("first", PRIORITY_DEMAND, KIB);
    submit_read("second", PRIORITY_DEMAND, KIB);
    assert_non_null(puppet_doing(REMOTE_READ, "first"));
    puppet_answer(puppet_doing(REMOTE_READ, "bulk"), 0);
    assert_non_null(puppet_doing(REMOTE_READ, "second"));
    puppet_answer(puppet_doing(REMOTE_READ, "first"), 0);
    puppet_answer(puppet_doing(REMOTE_READ, "second"), 0);
    assert_non_null(puppet_doing(REMOTE_READ, "stream"));
}

static void the_window_holds_back_data_but_not_metadata(void **state G_GNUC_UNUSED)
{
    puppets_start(8);
    for (int i = 0; i < 6; i++)
        submit_read("big", PRIORITY_BULK, REMOTE_IO_MAX);
    assert_int_equal(puppets_busy(), 2);

    struct remote_request *list = prepare(REMOTE_LIST, "dir", 0);
    list->priority = PRIORITY_BULK;
    remote_submit(pool, list);
    assert_non_null(puppet_doing(REMOTE_LIST, "dir"));
}

static void a_waiting_request_can_be_promoted_or_cancelled(void **state G_GNUC_UNUSED)
{
    puppets_start(1);
    struct remote_request *running = submit_read("running", PRIORITY_BULK, KIB);
    struct remote_request *unwanted = submit_read("unwanted", PRIORITY_BULK, KIB);
    submit_read("early", PRIORITY_STREAM, KIB);
    remote_promote(pool, submit_read("late", PRIORITY_BULK, KIB));

    assert_false(remote_cancel(pool, running));
    assert_true(remote_cancel(pool, unwanted));
    puppet_answer(puppets, 0);
    puppet_answer(puppet_doing(REMOTE_READ, "late"), 0);
    puppet_answer(puppet_doing(REMOTE_READ, "early"), 0);
    assert_int_equal(puppets_busy(), 0);
    assert_false(is_finished(unwanted));
}

static void bwlimit_paces_only_bulk(void **state G_GNUC_UNUSED)
{
    puppets_start(4);
    settings->bwlimit = 10 * KIB;
    submit_read("a", PRIORITY_BULK, 1000 * KIB);
    submit_read("b", PRIORITY_BULK, KIB);
    puppet_answer(puppet_doing(REMOTE_READ, "a"), 0);
    submit_read("c", PRIORITY_STREAM, KIB);
    assert_non_null(puppet_doing(REMOTE_READ, "c"));

    LOCKED(dispatch(pool, pool->workers[0].worked_at + 50 * SECOND));
    assert_null(puppet_doing(REMOTE_READ, "b"));
    LOCKED(dispatch(pool, clock_now() + 100 * SECOND));
    assert_non_null(puppet_doing(REMOTE_READ, "b"));
}

static void a_write_goes_to_the_holder_of_its_handle(void **state G_GNUC_UNUSED)
{
    puppets_start(3);
    submit(REMOTE_STAT, "other", 0);
    submit_intent("file", 0, (struct remote_intent){.steps = INTENT_CREATE});

    struct puppet *holder = puppet_doing(REMOTE_WRITE, "file");
    puppet_answer(holder, 0);
    puppet_answer(puppet_doing(REMOTE_STAT, "other"), 0);
    submit(REMOTE_WRITE, "file", 0);
    assert_int_equal(puppet_op(holder), REMOTE_WRITE);
    assert_int_equal(holder->worker->open_handles, 1);
}

static void a_rename_waits_for_handles_and_reads_wait_for_it(void **state G_GNUC_UNUSED)
{
    puppets_start(4);
    submit_read("dir/file", PRIORITY_DEMAND, KIB);
    submit(REMOTE_RENAME, "DIR", REMOTE_EXCLUSIVE);
    submit_read("dir/later", PRIORITY_DEMAND, KIB);
    submit_read("dirt", PRIORITY_DEMAND, KIB);
    puppet_answer(puppet_doing(REMOTE_READ, "dirt"), 0);
    assert_int_equal(puppets_busy(), 1);

    puppet_answer(puppet_doing(REMOTE_READ, "dir/file"), 0);
    assert_null(puppet_doing(REMOTE_RENAME, NULL));
    puppet_answer(puppet_doing(WIRE_CLOSE, NULL), 0);
    assert_null(puppet_doing(REMOTE_READ, NULL));
    puppet_answer(puppet_doing(REMOTE_RENAME, "DIR"), 0);
    assert_non_null(puppet_doing(REMOTE_READ, "dir/later"));
}

static void a_failed_idle_close_of_a_written_file_is_a_break(void **state G_GNUC_UNUSED)
{
    puppets_start(1);
    submit(REMOTE_WRITE, "file", 0);
    puppet_answer(puppets, 0);
    LOCKED(dispatch(pool, clock_now() + SECOND));
    puppet_answer(puppet_doing(WIRE_CLOSE, NULL), -ENOSPC);
    assert_int_equal(remote_epoch(pool), 1);
}

static void assert_exclusive_runs_alone(struct puppet *running)
{
    FOR_EACH_WORKER(worker, pool) {
        for (unsigned i = 0; worker != running->worker && i < WIRE_HANDLES; i++) {
            const char *path = worker->handles[i].path;

            assert_false(path && path_below(path, running->path));
        }
    }
}

static void step_puppet(struct puppet *puppet, GRand *random)
{
    if (!puppet->worker)
        puppet_join(puppet);
    else if (g_rand_int_range(random, 0, 50) == 0)
        puppet_lose(puppet, g_rand_boolean(random));
    else if (puppet_op(puppet) != NO_REQUEST)
        puppet_answer(puppet, g_rand_int_range(random, 0, 20) ? 0 : -EIO);
    if (puppet_op(puppet) != NO_REQUEST && puppet->request.flags & REMOTE_EXCLUSIVE)
        assert_exclusive_runs_alone(puppet);
}

static void random_requests_all_end(void **state G_GNUC_UNUSED)
{
    static const char *const paths[] = {"", "a", "A/b", "a/b/c", "a/d", "e", "target"};
    static const enum remote_op ops[] = {REMOTE_READ,  REMOTE_READ, REMOTE_WRITE,  REMOTE_OPEN,
                                         REMOTE_WRITE, REMOTE_STAT, REMOTE_RENAME, REMOTE_LIST};
    const unsigned count = 5000;
    const int workers = 4;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    puppets_start(workers);
    for (unsigned i = 0; i < count; i++) {
        enum remote_op op = ops[g_rand_int_range(random, 0, G_N_ELEMENTS(ops))];
        bool exclusive = op == REMOTE_RENAME || g_rand_int_range(random, 0, 20) == 0;
        struct remote_request *request =
            prepare(op, paths[g_rand_int_range(random, 1 - (i % 97 == 0), G_N_ELEMENTS(paths))],
                    exclusive ? REMOTE_EXCLUSIVE : 0);

        request->priority = g_rand_int_range(random, 0, PRIORITY_COUNT);
        request->key = g_rand_int_range(random, 0, i % 2 ? 30 : 1);
        request->length = KIB;
        remote_submit(pool, request);
        for (int steps = g_rand_int_range(random, 0, 6); steps; steps--)
            step_puppet(&puppets[g_rand_int_range(random, 0, workers)], random);
    }
    for (unsigned i = 0; pool->finished.length < count && i < 100 * count; i++)
        step_puppet(&puppets[i % workers], random);
    assert_int_equal(pool->finished.length, count);
    assert_int_equal(jobs_queued(pool), 0);
    assert_int_equal(pool->link.flights, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(demand_goes_first_and_finds_a_free_worker),
        TEST(the_window_holds_back_data_but_not_metadata),
        TEST(a_waiting_request_can_be_promoted_or_cancelled),
        TEST(bwlimit_paces_only_bulk),
        TEST(a_write_goes_to_the_holder_of_its_handle),
        TEST(a_rename_waits_for_handles_and_reads_wait_for_it),
        TEST(a_failed_idle_close_of_a_written_file_is_a_break),
        TEST(random_requests_all_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
