/* DFS links. The mount's own server is "server", and the others are named for their part. */
#include "puppets.h"

#define FAR "\\far\\data\\folder"
#define SPARE "\\spare\\copy"

static const char *targets_of_link; /* NULL if "link" is an ordinary directory */
static const char *away;            /* a server that cannot be reached */
static struct call *last_answered;

static bool is_on(const struct call *call, const char *server)
{
    return g_str_equal(call->puppet->login.server, server);
}

static void log_in_unless_away(struct puppet *puppet)
{
    puppet_log_in(puppet, g_strcmp0(puppet->login.server, away) ? LOGIN_OK : LOGIN_UNREACHABLE);
}

static void serve_link(struct call *call)
{
    if (targets_of_link && is_on(call, "server") && g_str_has_prefix(call->path, "link")) {
        refer(call, "link", targets_of_link);
        return;
    }
    last_answered = call;
    answer(call, 0);
}

static void start_with_link(const char *targets)
{
    targets_of_link = targets;
    away = NULL;
    script.log_in = log_in_unless_away;
    script.respond = serve_link;
    start_pool();
}

/* Says where a stat of `path` ends up. */
static void assert_leads(const char *path, const char *expected)
{
    assert_succeeded(submit(REMOTE_STAT, path, 0));

    const struct wire_login *login = &last_answered->puppet->login;
    g_autofree char *found = g_strjoin("/", login->server, login->share, last_answered->path, NULL);
    assert_string_equal(found, expected);
}

/* Keeps the link in use meanwhile. */
static void use_for(const char *path, usec_t duration)
{
    for (; duration > 0; duration -= 5 * SECOND) {
        submit(REMOTE_STAT, path, 0);
        let_pass(5 * SECOND);
    }
}

TEST(a_link_is_learned_once_and_serves_only_what_lies_below_it)
{
    start_with_link(FAR);
    assert_leads("link/file", "far/data/folder/file");
    targets_of_link = NULL;
    assert_leads("LINK/dir/other", "far/data/folder/dir/other");
    assert_leads("link", "far/data/folder");
    assert_leads("linked", "server/share/linked");
    assert_int_equal(status().connections, 2);
    assert_string_equal(events->str, "");
}

TEST(requests_that_meet_one_link_together_share_its_pool)
{
    start_pool();
    submit(REMOTE_STAT, "link/first", 0);
    submit(REMOTE_WRITE, "link/second", 0);
    refer(sent(REMOTE_STAT, "link/first"), "link", FAR);
    refer(sent(REMOTE_WRITE, "link/second"), "link", FAR);
    assert_int_equal(puppets_started, 2);
    assert_ptr_equal(sent(REMOTE_STAT, "folder/first")->puppet, &puppets[1]);
    assert_memory_equal(call_data(sent(REMOTE_WRITE, "folder/second")), "data", 4);
    assert_int_equal(puppets[0].worker->handles.length, 0);
}

static struct remote_request *submit_rename(const char *path, const char *to)
{
    struct remote_request *request = prepare(REMOTE_RENAME, path, REMOTE_EXCLUSIVE);

    g_free(request->to);
    request->to = g_strdup(to);
    return submit_prepared(request);
}

TEST(a_rename_stays_on_one_side_of_a_link)
{
    start_with_link(FAR);
    assert_failed(submit_rename("link/file", "outside"), EXDEV);
    assert_failed(submit_rename("outside", "link/file"), EXDEV);
    assert_succeeded(submit_rename("link/file", "link/moved"));
    assert_string_equal(last_answered->to, "folder/moved");
}

TEST(the_next_target_takes_over)
{
    start_with_link(FAR " " SPARE);
    away = "far";
    assert_leads("link/file", "spare/copy/file");
}

TEST(a_target_that_is_away_leaves_the_mount_online)
{
    start_with_link(FAR);
    away = "far";
    assert_failed(submit(REMOTE_STAT, "link/file", 0), EHOSTUNREACH);
    assert_leads("file", "server/share/file");
    assert_string_equal(events->str, "");
    assert_int_equal(remote_epoch(remote), 0);
}

static void assert_target_comes_back(void)
{
    start_with_link(FAR);
    away = "far";
    use_for("link/file", 30 * SECOND);
    away = NULL;
    use_for("link/file", 30 * SECOND);
    assert_leads("link/file", "far/data/folder/file");
}

TEST(a_target_that_comes_back_is_used_again)
{
    settings->watch = true;
    assert_target_comes_back();
}

TEST(a_target_that_comes_back_is_used_again_without_a_watch)
{
    assert_target_comes_back();
}

static void refuse_elsewhere(struct puppet *puppet)
{
    puppet_log_in(puppet, g_str_equal(puppet->login.server, "server") ? LOGIN_OK : LOGIN_REFUSED);
}

TEST(a_password_that_one_target_refuses_is_not_tried_on_the_next)
{
    script.log_in = refuse_elsewhere;
    start_pool();
    struct remote_request *first = submit(REMOTE_STAT, "first", 0);
    struct remote_request *second = submit(REMOTE_STAT, "second", 0);

    refer(sent(REMOTE_STAT, "first"), "first", FAR);
    refer(sent(REMOTE_STAT, "second"), "second", SPARE);
    assert_failed(first, EACCES);
    assert_failed(second, EACCES);
    assert_int_equal(puppets_started, 2);
    assert_string_equal(events->str, "");
}

TEST(changes_behind_a_link_are_reported_under_its_name)
{
    settings->watch = true;
    start_with_link(FAR);
    assert_leads("link", "far/data/folder");
    puppet_report_change(&puppets[1], "dir\\file");
    assert_string_equal(events->str, "watch changed:link/dir/file ");
}

TEST(a_mounted_folder_behind_a_link_has_the_state_of_its_target)
{
    g_free(settings->folder);
    settings->folder = g_strdup("link/mine");
    start_with_link(FAR);
    assert_leads("file", "far/data/folder/mine/file");
    assert_null(puppets[0].worker);
    away = "far";
    puppet_hang_up(&puppets[1]);
    let_pass(2 * settings->timeout);
    assert_string_equal(events->str, "offline ");
    assert_failed(submit(REMOTE_STAT, "file", 0), EHOSTDOWN);
}

TEST(an_unused_link_is_forgotten)
{
    start_with_link(FAR);
    assert_leads("link", "far/data/folder");
    let_pass(120 * SECOND);
    assert_int_equal(remote->pools->len, 1);
    assert_int_equal(status().connections, 1);
    assert_leads("link", "far/data/folder");
}

TEST(a_link_in_use_follows_the_namespace)
{
    start_with_link(FAR);
    use_for("link", 400 * SECOND);
    assert_int_equal(puppets_started, 2);
    assert_string_equal(events->str, "");

    targets_of_link = SPARE;
    use_for("link", 400 * SECOND);
    assert_leads("link/file", "spare/copy/file");
    assert_string_equal(events->str, "missed ");

    targets_of_link = NULL;
    use_for("link", 400 * SECOND);
    assert_leads("link/file", "server/share/link/file");
    assert_int_equal(remote->pools->len, 1);
}

TEST(a_patient_request_follows_a_link_that_is_pointed_elsewhere)
{
    start_with_link(FAR);
    away = "far";
    struct remote_request *patient = submit(REMOTE_STAT, "link/file", REMOTE_PATIENT);

    targets_of_link = SPARE;
    let_pass(60 * SECOND);
    assert_leads("link/other", "spare/copy/other");
    assert_succeeded(patient);
}

TEST(renaming_a_directory_forgets_the_links_in_it)
{
    start_pool();
    submit(REMOTE_STAT, "dir/link", 0);
    refer(sent(REMOTE_STAT, "dir/link"), "dir/link", FAR);
    answer(sent(REMOTE_STAT, "folder"), 0);
    submit_rename("dir", "moved");
    answer(sent(REMOTE_RENAME, "dir"), 0);
    submit(REMOTE_STAT, "dir/link", 0);
    assert_true(is_on(sent(REMOTE_STAT, NULL), "server"));
}

static void assert_second_link_leads(const char *link, const char *expected)
{
    start_pool();
    submit(REMOTE_STAT, "link/file", 0);
    refer(sent(REMOTE_STAT, "link/file"), "link", "\\far\\data\\outer\\inner");
    refer(sent(REMOTE_STAT, "outer/inner/file"), link, SPARE);
    assert_true(is_on(sent(REMOTE_STAT, NULL), "spare"));
    assert_string_equal(sent(REMOTE_STAT, NULL)->path, expected);
}

TEST(a_target_may_lie_behind_another_link)
{
    assert_second_link_leads("outer", "inner/file");
}

TEST(a_target_may_lie_in_a_share_that_is_a_proxy)
{
    assert_second_link_leads("", "outer/inner/file");
}

static void serve_two_links(struct call *call)
{
    if (is_on(call, "far") && g_str_has_prefix(call->path, "folder/inner"))
        refer(call, "folder/inner", SPARE);
    else
        serve_link(call);
}

TEST(a_link_behind_a_link_lasts_while_it_is_in_use)
{
    start_with_link(FAR);
    script.respond = serve_two_links;
    assert_leads("link/inner/file", "spare/copy/file");
    struct puppet *first = last_answered->puppet;

    use_for("link/inner/file", 400 * SECOND);
    assert_string_equal(events->str, "");
    assert_false(first->killed);
}

static void refer_in_a_circle(struct call *call)
{
    refer(call, "link", "\\server\\share\\link");
}

TEST(a_circle_of_links_ends)
{
    script.respond = refer_in_a_circle;
    start_pool();
    assert_failed(submit(REMOTE_STAT, "link/file", 0), ELOOP);
    assert_in_range(puppets_started, 2, 10);
}

TEST(a_referral_that_does_not_fit_fails_the_request)
{
    static const char *const referrals[][2] = {
        {"other", FAR}, {"li", FAR}, {"../link", FAR}, {"link", "\\far"}};

    start_pool();
    for (size_t i = 0; i < G_N_ELEMENTS(referrals); i++) {
        struct remote_request *stat = submit(REMOTE_STAT, "link/file", 0);

        refer(sent(REMOTE_STAT, NULL), referrals[i][0], referrals[i][1]);
        assert_failed(stat, EHOSTUNREACH);
    }
    assert_int_equal(puppets_started, 1);
}

static void make_each_name_a_link(struct call *call)
{
    if (is_on(call, "server"))
        refer(call, call->path, FAR);
    else
        answer(call, 0);
}

TEST(the_number_of_links_is_bounded)
{
    script.respond = make_each_name_a_link;
    start_pool();
    for (int i = 0; i < 100; i++) {
        g_autofree char *path = g_strdup_printf("link%d", i);

        assert_succeeded(submit(REMOTE_STAT, path, 0));
    }
    assert_int_equal(status().connections, 1 + 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_link_is_learned_once_and_serves_only_what_lies_below_it),
        CASE(requests_that_meet_one_link_together_share_its_pool),
        CASE(a_rename_stays_on_one_side_of_a_link),
        CASE(the_next_target_takes_over),
        CASE(a_target_that_is_away_leaves_the_mount_online),
        CASE(a_target_that_comes_back_is_used_again),
        CASE(a_target_that_comes_back_is_used_again_without_a_watch),
        CASE(a_password_that_one_target_refuses_is_not_tried_on_the_next),
        CASE(changes_behind_a_link_are_reported_under_its_name),
        CASE(a_mounted_folder_behind_a_link_has_the_state_of_its_target),
        CASE(an_unused_link_is_forgotten),
        CASE(a_link_in_use_follows_the_namespace),
        CASE(a_patient_request_follows_a_link_that_is_pointed_elsewhere),
        CASE(renaming_a_directory_forgets_the_links_in_it),
        CASE(a_target_may_lie_behind_another_link),
        CASE(a_target_may_lie_in_a_share_that_is_a_proxy),
        CASE(a_link_behind_a_link_lasts_while_it_is_in_use),
        CASE(a_circle_of_links_ends),
        CASE(a_referral_that_does_not_fit_fails_the_request),
        CASE(the_number_of_links_is_bounded),
    };

    return RUN_TESTS(tests);
}
