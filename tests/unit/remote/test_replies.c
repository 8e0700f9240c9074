/* A worker that sends what it should not is replaced, and its requests are repeated. */
#include "puppets.h"

/* Has a new READ answered with `reply`, whose id counts from that of the READ. */
static void assert_replaced_for(struct wire_reply reply, size_t size)
{
    struct remote_request *read = submit_read("file", PRIORITY_DEMAND, KIB);
    struct call *call = sent(REMOTE_READ, "file");
    uint64_t replaced = status().workers_replaced;

    reply.id += call->request.id;
    puppet_send(call->puppet, &reply, size);
    assert_true(call->puppet->killed);
    assert_int_equal(status().workers_replaced, replaced + 1);
    let_pass(SECOND);
    assert_waiting(read);
    answer(sent(REMOTE_READ, "file"), 0);
    assert_succeeded(read);
    assert_int_equal(read->data->length, KIB);
}

TEST(a_reply_that_does_not_fit_its_request)
{
    static const struct wire_reply replies[] = {
        {.kind = WIRE_DONE, .value = KIB + 1},
        {.kind = WIRE_DONE, .id = 1},
        {.kind = WIRE_DONE, .error = 1},
        {.kind = WIRE_PROGRESS, .id = 1},
        {.kind = WIRE_ENTRIES},
        {.kind = WIRE_CHANGES},
        {.kind = WIRE_ARMED},
        {.kind = WIRE_LOGIN},
        {.kind = WIRE_KIND_COUNT},
    };

    start_smb2(1);
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        assert_replaced_for(replies[i], sizeof(replies[i]));
    assert_string_equal(events->str, "");
}

TEST(a_reply_that_is_cut_short)
{
    start_smb2(1);
    assert_replaced_for((struct wire_reply){.kind = WIRE_DONE}, sizeof(struct wire_reply) - 1);
}

TEST(a_message_that_is_too_long)
{
    static const uint8_t bytes[WIRE_MESSAGE_MAX + 1] = {WIRE_ENTRIES};

    start_smb2(1);
    puppet_send(puppets, bytes, sizeof(bytes));
    assert_true(puppets[0].killed);
}

TEST(a_second_answer)
{
    start_smb2(1);
    struct remote_request *stat = submit(REMOTE_STAT, "file", 0);
    struct call *call = sent(REMOTE_STAT, "file");

    answer(call, 0);
    puppet_say(puppets, (struct wire_reply){WIRE_DONE, call->request.id, .error = -EIO}, NULL);
    assert_true(puppets[0].killed);
    assert_succeeded(stat);
}

static void answer_before_login(struct puppet *puppet)
{
    puppet_say(puppet, (struct wire_reply){.kind = WIRE_DONE}, NULL);
}

TEST(an_answer_before_the_login)
{
    script.log_in = answer_before_login;
    start_pool();
    assert_true(puppets[0].killed);
    assert_string_equal(events->str, "offline ");
}

TEST(entries_for_the_watch)
{
    settings->watch = true;
    start_smb2(1);
    puppet_say(puppets, (struct wire_reply){WIRE_ENTRIES, .id = puppets[0].watch_id}, "name");
    assert_true(puppets[0].killed);
    let_pass(5 * SECOND);
    assert_string_equal(events->str, "watch no-watch watch ");
}

TEST(a_listing_that_is_repeated_forgets_its_first_part)
{
    start_smb2(1);
    struct remote_request *list = submit(REMOTE_LIST, "dir", 0);

    puppet_say(puppets,
               (struct wire_reply){WIRE_ENTRIES, .id = sent(REMOTE_LIST, "dir")->request.id},
               "a b");
    puppet_crash(puppets);
    answer(sent(REMOTE_LIST, "dir"), 0);
    assert_int_equal(list->listing->len, 0);
}

TEST(impossible_times_in_the_shared_memory_do_not_put_off_an_outage)
{
    start_smb2(1);
    script.log_in = puppet_hang_up;
    puppets[0].worker->ipc.shared->heard_at = INT64_MIN;
    puppets[0].worker->ipc.shared->cpu_time = INT64_MAX;
    struct remote_request *stat = submit(REMOTE_STAT, "file", 0);

    let_pass(settings->timeout + SECOND);
    assert_failed(stat, EHOSTDOWN);
}

TEST(a_worker_whose_heartbeat_stops)
{
    start_smb2(1);
    submit(REMOTE_STAT, "file", 0);
    puppets[0].worker->ipc.shared->alive_at = clock_now();
    let_pass(6 * SECOND);
    assert_ptr_equal(sent(REMOTE_STAT, "file")->puppet, &puppets[1]);
    assert_string_equal(events->str, "");
}

TEST(a_referral_for_a_close)
{
    start_smb2(1);
    submit_read("link/file", PRIORITY_DEMAND, KIB);
    answer(sent(REMOTE_READ, NULL), 0);
    let_pass(SECOND);

    struct call *close = sent(WIRE_CLOSE, NULL);
    puppet_say(puppets, (struct wire_reply){WIRE_REFERRAL, .id = close->request.id},
               "link \\far\\data");
    if (!puppets[0].killed)
        answer(close, -EREMOTE);
    assert_int_equal(remote->pools->len, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_reply_that_does_not_fit_its_request),
        CASE(a_reply_that_is_cut_short),
        CASE(a_message_that_is_too_long),
        CASE(a_second_answer),
        CASE(an_answer_before_the_login),
        CASE(entries_for_the_watch),
        CASE(a_listing_that_is_repeated_forgets_its_first_part),
        CASE(impossible_times_in_the_shared_memory_do_not_put_off_an_outage),
        CASE(a_worker_whose_heartbeat_stops),
        CASE(a_referral_for_a_close),
    };

    return RUN_TESTS(tests);
}
