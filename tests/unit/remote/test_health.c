#include "puppets.h"

#define TEST(name) cmocka_unit_test_teardown(name, puppets_stop)

static usec_t now;

static void start(unsigned workers)
{
    puppets_start(workers);
    now = clock_now();
}

/* `flowing`, if not NULL, hears from the server all the while. */
static void let_pass(usec_t duration, struct puppet *flowing)
{
    for (usec_t end = now + duration; now < end; now += 100 * MILLISECOND) {
        if (flowing)
            flowing->worker->ipc.shared->heard_at = now;
        LOCKED(health_check(pool, now));
        LOCKED(dispatch(pool, now));
    }
}

static struct census count_workers(void)
{
    struct census census;

    LOCKED(census = pool_census(pool));
    return census;
}

static unsigned allowed_logins(void)
{
    struct census census = count_workers();
    unsigned allowed;

    LOCKED(allowed = logins_allowed(pool, &census, now));
    return allowed;
}

static void only_what_is_safe_is_repeated(void **state G_GNUC_UNUSED)
{
    start(4);
    submit_intent("file", 0, (struct remote_intent){.steps = INTENT_IF_UNCHANGED});
    puppet_lose(puppet_doing(REMOTE_WRITE, "file"), true);
    puppet_answer(puppet_doing(REMOTE_WRITE, "file"), 0);

    struct remote_request *mkdir = submit(REMOTE_MKDIR, "dir", 0);
    puppet_lose(puppet_doing(REMOTE_MKDIR, "dir"), false);
    puppet_lose(puppet_doing(REMOTE_MKDIR, "dir"), true);
    assert_int_equal(mkdir->error, -ECONNRESET);
    assert_int_equal(remote_epoch(pool), 3);
}

static void silence_is_probed_and_then_an_outage(void **state G_GNUC_UNUSED)
{
    start(3);
    struct remote_request *hasty = submit(REMOTE_STAT, "hasty", 0);
    struct remote_request *patient = submit(REMOTE_STAT, "patient", REMOTE_PATIENT);

    let_pass(settings->timeout - SECOND, NULL);
    assert_non_null(puppet_doing(REMOTE_STAT, ""));
    assert_int_equal(pool->health.state, REMOTE_ONLINE);
    let_pass(2 * SECOND, NULL);
    assert_int_equal(pool->health.state, REMOTE_OFFLINE);
    assert_int_equal(hasty->error, -EHOSTDOWN);
    assert_false(is_finished(patient));

    struct remote_request *late = submit(REMOTE_STAT, "late", 0);
    assert_int_equal(late->error, -EHOSTDOWN);
    assert_int_equal(late->sent_at, 0);
}

static void slow_is_not_silent(void **state G_GNUC_UNUSED)
{
    start(1);
    struct remote_request *read = submit_read("file", PRIORITY_DEMAND, 1);

    let_pass(10 * settings->timeout, puppets);
    puppet_answer(puppets, 0);
    assert_true(is_finished(read));
    assert_int_equal(read->error, 0);
    assert_int_equal(remote_epoch(pool), 0);
}

static void a_lone_stall_is_replaced_with_twice_the_time(void **state G_GNUC_UNUSED)
{
    start(3);
    submit(REMOTE_LIST, "flowing", 0);
    submit(REMOTE_STAT, "stalled", 0);
    let_pass(settings->timeout + SECOND / 2, &puppets[0]);
    assert_int_equal(puppets[1].worker->state, WORKER_DYING);

    LOCKED(worker_reap(pool, puppets[1].worker, now));
    let_pass(2 * settings->timeout - SECOND, &puppets[0]);
    assert_int_equal(puppets[2].worker->state, WORKER_BUSY);
    let_pass(2 * SECOND, &puppets[0]);
    assert_int_equal(puppets[2].worker->state, WORKER_DYING);
    assert_int_equal(pool->health.state, REMOTE_ONLINE);
}

/* The server keeps the sessions that it has and accepts no new one, as without its domain. */
static void a_lively_watch_alone_does_not_put_off_an_outage(void **state G_GNUC_UNUSED)
{
    start(2);
    settings->timeout = 300 * MILLISECOND;
    pool->watch.worker = puppets[1].worker;
    pool->watch.worker->for_watch = true;
    LOCKED(watch_arm(pool, pool->watch.worker, now));
    puppet_lose(&puppets[0], false);
    struct remote_request *waiting = submit(REMOTE_STAT, "file", 0);

    /* A message is stamped by the real clock. */
    while (pool->watch.worker && clock_now() < now + 10 * settings->timeout) {
        puppet_report_change(&puppets[1]);
        LOCKED(health_check(pool, clock_now()));
        g_usleep(10 * MILLISECOND);
    }
    assert_int_equal(pool->health.state, REMOTE_OFFLINE);
    assert_int_equal(waiting->error, -EHOSTDOWN);
}

static void hang_ups_fail_only_the_kinds_that_get_no_answer(void **state G_GNUC_UNUSED)
{
    start(1);
    settings->timeout = SECOND;
    struct remote_request *fatal = submit_read("fatal", PRIORITY_DEMAND, 1);
    struct remote_request *read = submit_read("behind", PRIORITY_DEMAND, 1);
    struct remote_request *patient = submit(REMOTE_LIST, "patient", REMOTE_PATIENT);
    struct remote_request *stat = submit(REMOTE_STAT, "answered", 0);

    while (!is_finished(fatal)) {
        assert_false(is_finished(read));
        g_usleep(50 * MILLISECOND);
        puppet_lose(puppet_doing(REMOTE_READ, "fatal"), false);
        now = clock_now();
        pool->health.heard_at = pool->health.answered_at[REMOTE_STAT] = now;
        LOCKED(health_check(pool, now));
        puppet_join(puppets);
    }
    assert_int_equal(fatal->error, -EHOSTDOWN);
    assert_int_equal(read->error, -EHOSTDOWN);
    assert_false(is_finished(patient));
    assert_false(is_finished(stat));
    assert_int_equal(pool->health.state, REMOTE_ONLINE);
}

static void after_a_break_one_login_goes_alone(void **state G_GNUC_UNUSED)
{
    start(2);
    assert_true(allowed_logins() > 1);
    puppet_lose(&puppets[1], false);
    now = clock_now() + 5 * SECOND;
    assert_int_equal(allowed_logins(), 1);
}

static void an_old_login_vouches_for_only_two(void **state G_GNUC_UNUSED)
{
    start(1);
    now += 3 * SECOND;
    assert_int_equal(allowed_logins(), 2);
    LOCKED(health_login_succeeded(pool, now));
    assert_int_equal(allowed_logins(), pool->config->connections);
}

static void a_refused_login_fails_the_patient_and_rests(void **state G_GNUC_UNUSED)
{
    start(1);
    struct remote_request *patient = submit(REMOTE_STAT, "file", REMOTE_PATIENT);

    puppet_lose(puppets, false);
    LOCKED(health_login_failed(pool, LOGIN_REFUSED, -EACCES, now));
    let_pass(600 * SECOND, NULL);
    assert_int_equal(pool->health.state, REMOTE_REFUSED);
    assert_int_equal(patient->error, -EKEYREJECTED);
    assert_int_equal(allowed_logins(), 0);
}

static void a_full_server_is_left_some_room(void **state G_GNUC_UNUSED)
{
    start(8);
    LOCKED(health_login_failed(pool, LOGIN_CROWDED, -EINVAL, now));
    LOCKED(growth_shrink(pool, now));
    assert_int_equal(count_workers().ready, 6);
    assert_int_equal(remote_epoch(pool), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_is_safe_is_repeated),
        TEST(silence_is_probed_and_then_an_outage),
        TEST(slow_is_not_silent),
        TEST(a_lone_stall_is_replaced_with_twice_the_time),
        TEST(a_lively_watch_alone_does_not_put_off_an_outage),
        TEST(hang_ups_fail_only_the_kinds_that_get_no_answer),
        TEST(after_a_break_one_login_goes_alone),
        TEST(an_old_login_vouches_for_only_two),
        TEST(a_refused_login_fails_the_patient_and_rests),
        TEST(a_full_server_is_left_some_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
