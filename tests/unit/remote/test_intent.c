/* Writes: their handles, and what a broken connection does to them. */
#include "puppets.h"

#define FINAL (REMOTE_EXCLUSIVE | REMOTE_ONCE)

static const struct remote_intent SET_MTIME = {.steps = INTENT_SET_MTIME};

static struct call *call_of(unsigned index)
{
    FOR_EACH_IN(call, call, unanswered) {
        if (call->puppet == &puppets[index])
            return call;
    }
    return NULL;
}

/* Leaves a written handle on each of the first `count` workers, which must be the library's. */
static void write_on(unsigned count, uint64_t *connections)
{
    struct remote_request *writes[2];

    for (unsigned i = 0; i < count; i++)
        writes[i] = submit(REMOTE_WRITE, "file", 0);
    while (unanswered.length)
        answer(sent(REMOTE_WRITE, "file"), 0);
    for (unsigned i = 0; i < count; i++) {
        assert_int_not_equal(writes[i]->connection, 0);
        if (connections)
            connections[i] = writes[i]->connection;
    }
}

static struct remote_request *follow(uint64_t connection, unsigned flags)
{
    return submit_intent("other", flags, (struct remote_intent){.follows = connection});
}

TEST(an_exclusive_write_spares_one_handle)
{
    start_library(4);
    write_on(2, NULL);
    submit_read("file", PRIORITY_DEMAND, 1);
    answer(call_of(0), 0);

    const struct handle *written = puppets[0].worker->handles.head->data;
    uint32_t handle = written->number;
    struct remote_request *last = submit_intent("file", FINAL, SET_MTIME);
    for (unsigned i = 0; i < 2; i++) {
        assert_null(sent(REMOTE_WRITE, NULL));
        assert_int_equal(call_of(i)->request.op, WIRE_CLOSE);
        answer(call_of(i), 0);
    }
    assert_int_equal(call_of(0)->request.op, REMOTE_WRITE);
    assert_int_equal(call_of(0)->request.handle, handle);
    assert_int_equal(puppets[0].worker->handles.length, 1);
    answer_with(call_of(0), (struct wire_reply){.born_by = 7});
    assert_int_equal(last->born_by, 7);
    assert_int_equal(puppets[0].worker->handles.length, 0);
}

TEST(it_waits_for_the_holder_of_the_spared_handle)
{
    start_library(2);
    write_on(1, NULL);
    submit(REMOTE_STAT, "other", 0);
    submit_intent("file", FINAL, SET_MTIME);
    assert_null(sent(REMOTE_WRITE, NULL));
    answer(call_of(0), 0);
    assert_int_equal(call_of(0)->request.op, REMOTE_WRITE);
}

TEST(it_waits_for_the_other_writes_on_the_spared_handle)
{
    start_smb2(1);
    write_on(1, NULL);
    submit(REMOTE_WRITE, "file", 0);
    submit(REMOTE_WRITE, "file", 0);
    submit_intent("file", FINAL | REMOTE_FLUSH, SET_MTIME);
    answer(unanswered.tail->data, 0);
    assert_int_equal(unanswered.length, 1);
    answer(call_of(0), 0);
    assert_true(call_of(0)->request.flags & REMOTE_FLUSH);
}

TEST(a_create_or_another_key_spares_none)
{
    start_smb2(1);
    write_on(1, NULL);
    submit_intent("file", REMOTE_EXCLUSIVE, (struct remote_intent){.steps = INTENT_CREATE});
    answer(sent(WIRE_CLOSE, NULL), 0);
    answer(sent(REMOTE_WRITE, "file"), 0);

    struct remote_request *stranger = prepare(REMOTE_WRITE, "file", FINAL);
    stranger->key = 1;
    submit_prepared(stranger);
    assert_non_null(sent(WIRE_CLOSE, NULL));
}

TEST(a_failed_close_fails_the_barrier_and_breaks_the_connection)
{
    uint64_t connections[2];

    start_library(2);
    write_on(2, connections);

    struct remote_request *last = submit_intent("file", FINAL, SET_MTIME);
    answer(call_of(1), -EDQUOT);
    assert_failed(last, EDQUOT);
    assert_int_equal(remote_epoch(remote), 1);
    assert_false(remote_connection_survived(remote, connections[1]));
    assert_failed(follow(connections[1], 0), ECONNRESET);
    assert_int_not_equal(puppets[1].worker->connection, connections[1]);

    submit_intent("file", FINAL, SET_MTIME);
    answer_with(call_of(0), (struct wire_reply){.error = -ENOSPC, .flags = REPLY_CLOSE_FAILED});
    assert_int_equal(remote_epoch(remote), 2);
    assert_false(remote_connection_survived(remote, connections[0]));
}

TEST(a_change_is_repeated_only_if_it_never_began)
{
    start_smb2(2);
    struct remote_request *begun = submit(REMOTE_WRITE, "begun", 0);
    struct remote_request *later = submit(REMOTE_WRITE, "later", 0);

    lose(sent(REMOTE_WRITE, "begun"), true);
    assert_failed(begun, ECONNRESET);
    assert_int_equal(unanswered.length, 1);
    assert_memory_equal(call_data(sent(REMOTE_WRITE, "later")), "data", 4);
    answer(sent(REMOTE_WRITE, "later"), 0);
    assert_succeeded(later);
}

TEST(a_write_that_only_identifies_can_be_cancelled_after_a_try)
{
    start_library(2);
    submit_intent("file", 0, (struct remote_intent){0});
    struct remote_request *identify = submit_intent("other", 0, (struct remote_intent){0});

    script.log_in = puppet_hang_up;
    lose(sent(REMOTE_WRITE, "other"), false);
    assert_true(cancel(identify));
}

/* While requests wait, another takes its place. */
static void break_newest(void)
{
    puppet_hang_up(&puppets[puppets_started - 1]);
    let_pass(SECOND);
}

TEST(a_write_fails_if_it_follows_a_broken_connection)
{
    uint64_t connections[2];

    start_library(2);
    write_on(2, connections);
    submit(REMOTE_STAT, "busy", 0);
    submit(REMOTE_STAT, "busy", 0);

    struct remote_request *queued = follow(connections[0], 0);
    lose(call_of(0), false);
    answer(call_of(1), 0);
    assert_failed(queued, ECONNRESET);
    assert_int_equal(queued->sent_at, 0);

    /* A second break in the same slot does not hide the first. */
    submit(REMOTE_STAT, "busy", 0);
    submit(REMOTE_STAT, "busy", 0);
    break_newest();
    assert_int_equal(puppets[puppets_started - 1].worker->slot, connections[0] % WIRE_SLOTS);
    break_newest();
    while (unanswered.length)
        answer(sent(ANY_OP, NULL), 0);
    assert_failed(follow(connections[0], REMOTE_EXCLUSIVE), ECONNRESET);
    follow(connections[1], 0);
    assert_non_null(sent(REMOTE_WRITE, "other"));
}

TEST(retirement_is_no_break_but_an_outage_is)
{
    start_smb2(2);
    uint64_t retired = puppets[1].worker->connection;

    let_pass(60 * SECOND);
    assert_null(puppets[1].worker);
    assert_false(remote_connection_survived(remote, retired));

    struct remote_request *patient = follow(retired, REMOTE_PATIENT);
    assert_non_null(sent(REMOTE_WRITE, "other"));
    script.log_in = puppet_hang_up;
    let_pass(2 * settings->timeout);
    assert_int_equal(status().state, REMOTE_OFFLINE);
    assert_waiting(patient);
    script.log_in = NULL;
    let_pass(10 * SECOND);
    assert_failed(patient, ECONNRESET);
}

TEST(a_connection_survives_by_answering_in_the_new_epoch)
{
    uint64_t connections[2];

    start_library(2);
    write_on(2, connections);
    assert_true(remote_connection_survived(remote, connections[0]));
    assert_false(remote_connection_survived(remote, 0));
    puppet_hang_up(&puppets[1]);
    assert_false(remote_connection_survived(remote, connections[0]));
    write_on(1, NULL);
    assert_true(remote_connection_survived(remote, connections[0]));
    write_on(2, NULL);
    assert_int_equal(status().connections, 2);
    assert_false(remote_connection_survived(remote, connections[1]));
}

TEST(a_mismatch_reports_the_file_that_was_found)
{
    static const int errors[] = {-ESTALE, -REMOTE_ECHANGED};

    start_smb2(1);
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++) {
        struct remote_request *write = submit(REMOTE_WRITE, "file", 0);

        answer_with(call_of(0), (struct wire_reply){.error = errors[i], .attr.id = 5});
        assert_int_equal(write->error, errors[i]);
        assert_int_equal(write->attr.id, 5);
    }
    assert_failed(submit_intent("file", 0, SET_MTIME), EINVAL);
}

TEST(writes_use_compounds_once_a_stat_has_proven_them)
{
    start_smb2(1);
    submit(REMOTE_WRITE, "early", REMOTE_ONCE);
    assert_true(sent(REMOTE_WRITE, "early")->request.flags & WIRE_IN_STEPS);
    submit(REMOTE_STAT, "", 0);
    assert_false(sent(REMOTE_STAT, "")->request.flags & WIRE_IN_STEPS);
    answer_with(sent(REMOTE_STAT, ""), (struct wire_reply){.flags = REPLY_WAS_COMPOUND});
    submit(REMOTE_WRITE, "late", REMOTE_ONCE);
    assert_false(sent(REMOTE_WRITE, "late")->request.flags & WIRE_IN_STEPS);
}

static void hang_up_at_compounds(struct call *call)
{
    if (call->request.flags & WIRE_IN_STEPS)
        answer(call, 0);
    else
        lose(call, false);
}

TEST(compounds_are_given_up_if_they_break_connections)
{
    start_smb2(1);
    script.respond = hang_up_at_compounds;
    for (int i = 0; i < 10; i++) {
        struct remote_request *stat = submit(REMOTE_STAT, "file", 0);

        let_pass(SECOND);
        assert_succeeded(stat);
    }
    assert_int_equal(remote_epoch(remote), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_exclusive_write_spares_one_handle),
        CASE(it_waits_for_the_holder_of_the_spared_handle),
        CASE(it_waits_for_the_other_writes_on_the_spared_handle),
        CASE(a_create_or_another_key_spares_none),
        CASE(a_failed_close_fails_the_barrier_and_breaks_the_connection),
        CASE(a_change_is_repeated_only_if_it_never_began),
        CASE(a_write_that_only_identifies_can_be_cancelled_after_a_try),
        CASE(a_write_fails_if_it_follows_a_broken_connection),
        CASE(retirement_is_no_break_but_an_outage_is),
        CASE(a_connection_survives_by_answering_in_the_new_epoch),
        CASE(a_mismatch_reports_the_file_that_was_found),
        CASE(writes_use_compounds_once_a_stat_has_proven_them),
        CASE(compounds_are_given_up_if_they_break_connections),
    };

    return RUN_TESTS(tests);
}
