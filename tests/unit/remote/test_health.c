/* Broken connections, silence, outages, and the choice of a backend. */
#include "puppets.h"

static void refuse_login(struct puppet *puppet)
{
    puppet_log_in(puppet, LOGIN_REFUSED);
}

static void never_log_in(struct puppet *puppet G_GNUC_UNUSED)
{
}

TEST(only_what_is_safe_is_repeated)
{
    start_smb2(4);
    struct remote_request *check =
        submit_intent("file", 0, (struct remote_intent){.steps = INTENT_IF_UNCHANGED});
    lose(sent(REMOTE_WRITE, "file"), true);
    answer(sent(REMOTE_WRITE, "file"), 0);
    assert_succeeded(check);

    struct remote_request *mkdir = submit(REMOTE_MKDIR, "dir", 0);
    lose(sent(REMOTE_MKDIR, "dir"), false);
    lose(sent(REMOTE_MKDIR, "dir"), true);
    assert_failed(mkdir, ECONNRESET);
    assert_int_equal(remote_epoch(remote), 3);
}

TEST(lost_requests_are_repeated_in_order_once_their_process_has_ended)
{
    start_smb2(2);
    puppets[0].lingers = true;
    submit(REMOTE_STAT, "first", 0);
    submit(REMOTE_STAT, "second", 0);
    puppet_hang_up(&puppets[0]);
    let_pass(SECOND);
    assert_int_equal(puppets[1].worker->jobs.length, 0);
    puppet_crash(&puppets[0]);
    assert_int_equal(unanswered.length, 2);
    assert_string_equal(sent(REMOTE_STAT, NULL)->path, "first");
}

TEST(silence_is_probed_and_then_an_outage)
{
    start_smb2(1);
    script.log_in = never_log_in;
    struct remote_request *hasty = submit(REMOTE_STAT, "hasty", 0);
    struct remote_request *patient = submit(REMOTE_STAT, "patient", REMOTE_PATIENT);

    let_pass(settings->timeout - SECOND);
    assert_non_null(sent(REMOTE_STAT, ""));
    assert_string_equal(events->str, "");
    let_pass(2 * SECOND);
    assert_string_equal(events->str, "offline ");
    assert_failed(hasty, EHOSTDOWN);
    assert_waiting(patient);

    struct remote_request *late = submit(REMOTE_STAT, "late", 0);
    assert_failed(late, EHOSTDOWN);
    assert_int_equal(late->sent_at, 0);
}

TEST(slow_is_not_silent)
{
    start_smb2(1);
    struct remote_request *read = submit_read("file", PRIORITY_DEMAND, 1);

    puppets[0].flows = true;
    let_pass(10 * settings->timeout);
    answer(sent(REMOTE_READ, "file"), 0);
    assert_succeeded(read);
    assert_int_equal(remote_epoch(remote), 0);
}

TEST(a_lone_stall_is_replaced_with_twice_the_time)
{
    start_library(2);
    submit(REMOTE_LIST, "flowing", 0);
    submit(REMOTE_STAT, "stalled", 0);
    puppets[0].flows = true;
    let_pass(settings->timeout + SECOND / 2);
    assert_true(puppets[1].killed);
    let_pass(2 * settings->timeout - SECOND);
    assert_ptr_equal(sent(REMOTE_STAT, "stalled")->puppet, &puppets[2]);
    let_pass(2 * SECOND);
    assert_true(puppets[2].killed);
    assert_string_equal(events->str, "");
}

TEST(a_request_that_later_ones_overtake_stalls_on_a_busy_connection)
{
    start_smb2(1);
    submit(REMOTE_STAT, "stalled", 0);
    puppets[0].flows = true;
    submit(REMOTE_STAT, "later", 0);
    answer(sent(REMOTE_STAT, "later"), 0);
    let_pass(settings->timeout - SECOND);
    assert_false(puppets[0].killed);
    let_pass(2 * SECOND);
    assert_ptr_equal(sent(REMOTE_STAT, "stalled")->puppet, &puppets[1]);
    assert_string_equal(events->str, "");
}

/* The server keeps the sessions that it has and accepts no new one, as without its domain. */
TEST(a_lively_watch_alone_does_not_put_off_an_outage)
{
    settings->watch = true;
    settings->backend = BACKEND_LIBRARY;
    start_pool();
    assert_true(puppets[1].watch_id);
    script.log_in = puppet_hang_up;
    puppet_hang_up(&puppets[0]);
    struct remote_request *waiting = submit(REMOTE_STAT, "file", 0);

    for (usec_t passed = 0; puppets[1].worker && passed <= settings->timeout; passed += SECOND) {
        puppet_report_change(&puppets[1], "file");
        let_pass(SECOND);
    }
    assert_int_equal(status().state, REMOTE_OFFLINE);
    assert_failed(waiting, EHOSTDOWN);
}

static void hang_up_at_reads(struct call *call)
{
    if (call->request.op == REMOTE_READ)
        lose(call, false);
    else
        answer(call, 0);
}

TEST(hang_ups_fail_only_the_kinds_that_get_no_answer)
{
    start_smb2(2);
    script.respond = hang_up_at_reads;
    struct remote_request *fatal = submit_read("fatal", PRIORITY_DEMAND, 1);
    struct remote_request *behind = submit_read("behind", PRIORITY_DEMAND, 1);
    struct remote_request *patient = submit(REMOTE_LIST, "patient", REMOTE_PATIENT);

    let_pass(settings->timeout - SECOND);
    assert_waiting(fatal);
    assert_waiting(behind);

    struct remote_request *stat = submit(REMOTE_STAT, "answered", 0);
    let_pass(5 * SECOND);
    assert_failed(fatal, EHOSTDOWN);
    assert_failed(behind, EHOSTDOWN);
    assert_succeeded(patient);
    assert_succeeded(stat);
    assert_string_equal(events->str, "");
}

static void hang_up(struct call *call)
{
    lose(call, false);
}

static void log_in_unless_probed(struct puppet *puppet)
{
    puppet->worker->ipc.shared->heard_at = clock_now();
    if (puppet->login.probes)
        puppet_hang_up(puppet);
    else
        puppet_log_in(puppet, LOGIN_OK);
}

TEST(a_server_that_hangs_up_on_every_request_is_offline)
{
    script.log_in = log_in_unless_probed;
    script.respond = hang_up;
    start_pool();
    struct remote_request *stat = submit(REMOTE_STAT, "file", 0);

    let_pass(settings->timeout + SECOND);
    assert_failed(stat, EHOSTDOWN);
    let_pass(100 * SECOND);
    assert_string_equal(events->str, "offline ");
    assert_in_range(puppets_started, 10, 80);

    script.log_in = NULL;
    script.respond = answer_at_once;
    let_pass(10 * SECOND);
    assert_string_equal(events->str, "offline online ");
    assert_succeeded(submit(REMOTE_STAT, "file", 0));
}

TEST(a_request_that_crashes_workers_fails_alone)
{
    start_smb2(1);
    struct remote_request *fatal = submit_read("fatal", PRIORITY_DEMAND, 1);
    struct remote_request *innocent = submit_read("innocent", PRIORITY_DEMAND, 1);

    for (; sent(REMOTE_READ, "fatal"); let_pass(SECOND))
        puppet_crash(sent(REMOTE_READ, "fatal")->puppet);
    assert_failed(fatal, EIO);
    answer(sent(REMOTE_READ, "innocent"), 0);
    assert_succeeded(innocent);
}

TEST(it_fails_alone_also_while_others_of_its_kind_succeed)
{
    start_smb2(1);
    submit_read("quick", PRIORITY_DEMAND, 1);
    struct remote_request *fatal = submit_read("fatal", PRIORITY_DEMAND, 1);
    struct remote_request *innocent = submit_read("innocent", PRIORITY_DEMAND, 1);

    puppet_crash(puppets);
    answer(sent(REMOTE_READ, "quick"), 0);
    for (; sent(REMOTE_READ, "fatal"); let_pass(SECOND))
        puppet_crash(sent(REMOTE_READ, "fatal")->puppet);
    assert_failed(fatal, EIO);
    assert_waiting(innocent);
}

static void answer_stats(struct call *call)
{
    if (call->request.op == REMOTE_STAT)
        answer(call, 0);
}

TEST(notifications_do_not_hide_a_request_that_hangs)
{
    settings->watch = true;
    script.respond = answer_stats;
    start_smb2(1);
    submit_read("file", PRIORITY_DEMAND, 1);
    for (int second = 0; second < 30 && !puppets[0].killed; second++) {
        puppet_report_change(puppets, "other");
        let_pass(SECOND);
    }
    assert_true(puppets[0].killed);
}

TEST(a_slow_flush_keeps_its_connection)
{
    script.respond = answer_stats;
    start_smb2(1);
    struct remote_request *flush = submit(REMOTE_WRITE, "file", REMOTE_ONCE | REMOTE_FLUSH);

    let_pass(8 * settings->timeout);
    answer(sent(REMOTE_WRITE, "file"), 0);
    assert_succeeded(flush);
    assert_int_equal(puppets_started, 1);
}

TEST(a_refused_login_fails_the_patient_and_rests)
{
    start_smb2(1);
    struct remote_request *patient = submit(REMOTE_STAT, "file", REMOTE_PATIENT);

    script.log_in = refuse_login;
    puppet_hang_up(puppets);
    let_pass(600 * SECOND);
    assert_string_equal(events->str, "refused ");
    assert_failed(patient, EKEYREJECTED);
    assert_int_equal(puppets_started, 2);
}

static void fail_check(struct puppet *puppet)
{
    puppet_log_in(puppet, LOGIN_BAD_SAMBA);
}

static void fail_check_of_smb2(struct puppet *puppet)
{
    puppet_log_in(puppet, puppet->login.backend == BACKEND_LIBRARY ? LOGIN_OK : LOGIN_BAD_SAMBA);
}

static void crash_in_check_of_smb2(struct puppet *puppet)
{
    puppet->worker->ipc.shared->checking = puppet->login.backend != BACKEND_LIBRARY;
    if (puppet->worker->ipc.shared->checking)
        puppet_crash(puppet);
    else
        puppet_log_in(puppet, LOGIN_OK);
}

static void assert_falls_back(void (*log_in)(struct puppet *puppet))
{
    script.log_in = log_in;
    script.respond = answer_at_once;
    start_pool();
    assert_succeeded(submit(REMOTE_STAT, "file", 0));
    assert_int_equal(status().backend, BACKEND_LIBRARY);
    assert_false(remote_can_flush(remote));
    assert_int_equal(puppets_started, 2);
    assert_string_equal(events->str, "");
}

TEST(a_failed_check_of_samba_falls_back_to_the_library)
{
    assert_falls_back(fail_check_of_smb2);
}

TEST(a_crash_in_that_check_falls_back_too)
{
    assert_falls_back(crash_in_check_of_smb2);
}

TEST(a_backend_that_the_user_has_named_does_not_fall_back)
{
    settings->backend = BACKEND_SMB2;
    script.log_in = fail_check_of_smb2;
    start_pool();
    let_pass(10 * SECOND);
    assert_string_equal(events->str, "offline ");
}

TEST(a_backend_that_has_worked_does_not_fall_back)
{
    start_smb2(1);
    script.log_in = fail_check_of_smb2;
    puppet_hang_up(puppets);
    let_pass(5 * SECOND);
    script.log_in = NULL;
    let_pass(5 * SECOND);
    assert_int_equal(status().connections, 1);
    assert_int_equal(status().backend, BACKEND_SMB2);
}

TEST(a_check_that_fails_with_the_library_too_is_repeated_slowly)
{
    script.log_in = fail_check;
    start_pool();
    let_pass(10 * SECOND);
    assert_in_range(puppets_started, 2, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(only_what_is_safe_is_repeated),
        CASE(lost_requests_are_repeated_in_order_once_their_process_has_ended),
        CASE(silence_is_probed_and_then_an_outage),
        CASE(slow_is_not_silent),
        CASE(a_lone_stall_is_replaced_with_twice_the_time),
        CASE(a_request_that_later_ones_overtake_stalls_on_a_busy_connection),
        CASE(a_lively_watch_alone_does_not_put_off_an_outage),
        CASE(hang_ups_fail_only_the_kinds_that_get_no_answer),
        CASE(a_server_that_hangs_up_on_every_request_is_offline),
        CASE(a_request_that_crashes_workers_fails_alone),
        CASE(it_fails_alone_also_while_others_of_its_kind_succeed),
        CASE(notifications_do_not_hide_a_request_that_hangs),
        CASE(a_slow_flush_keeps_its_connection),
        CASE(a_refused_login_fails_the_patient_and_rests),
        CASE(a_failed_check_of_samba_falls_back_to_the_library),
        CASE(a_crash_in_that_check_falls_back_too),
        CASE(a_backend_that_the_user_has_named_does_not_fall_back),
        CASE(a_backend_that_has_worked_does_not_fall_back),
        CASE(a_check_that_fails_with_the_library_too_is_repeated_slowly),
    };

    return RUN_TESTS(tests);
}
