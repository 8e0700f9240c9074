/* The order in which journalled changes reach the server, and what holds them up. */
#include "rig.h"

#define CHANGES MATCH(.changes = true)
#define REQUESTS_MAX 100
#define SOME_DATE 1500000000

static void start_offline(void)
{
    mount_and_browse();
    fake_go_offline();
}

static void assert_precedes(struct match first, struct match second)
{
    assert_that(log_count(first) && log_count(second));
    assert_that(log_last(first).answered < log_nth(second, 0).submitted);
}

static void assert_only_refusal(const char *path, int error)
{
    const struct fs_status *status = mount_status();

    assert_count(status->refused_changes, 1);
    assert_count(status->problems->len, 1);

    const struct fs_problem *problem = &g_array_index(status->problems, struct fs_problem, 0);
    assert_count(problem->kind, PROBLEM_REFUSED);
    assert_text(problem->path, path);
    assert_fails(problem->error, error);
}

static void assert_no_problem(void)
{
    assert_count(mount_status()->refused_changes, 0);
    assert_count(mount_status()->problems->len, 0);
}

TEST(the_mount_shows_changes_before_the_server_has_them)
{
    they_put("old", text("old"));
    start_offline();
    assert_ok(try_mkdir("dir"));
    save_file("dir/new", text("new"));
    assert_ok(try_rename("old", "dir/moved"));
    assert_fails(try_sync(), EHOSTDOWN);
    for (unsigned mounts = 0; mounts < 2; mounts++) {
        assert_text(list(""), "dir");
        assert_text(list("dir"), "moved new");
        assert_reads("dir/new", text("new"));
        assert_tree("old");
        kill_mount();
        start_mount();
    }
    upload();
    assert_tree("dir dir/moved dir/new");
}

TEST(a_directory_is_made_before_its_entries)
{
    start_offline();
    assert_ok(try_mkdir("a"));
    assert_ok(try_mkdir("a/b"));
    save_file("a/b/file", text("data"));
    upload();
    assert_on_server("a/b/file", text("data"));
    assert_precedes(MATCH(.path = "a", .changes = true), MATCH(.path = "a/b", .changes = true));
    assert_precedes(MATCH(.path = "a/b", .changes = true), MATCH(.path = "a/b/file"));
    assert_count(log_count(CHANGES), 3);
}

TEST(a_directory_is_removed_after_its_entries)
{
    they_put("dir/one", text("1"));
    they_put("dir/two", text("2"));
    start_offline();
    assert_ok(try_unlink("dir/one"));
    assert_ok(try_unlink("dir/two"));
    assert_ok(try_rmdir("dir"));
    upload();
    assert_tree("");
    assert_precedes(MATCH(.ops = OP(UNLINK)), MATCH(.ops = OP(RMDIR)));
    assert_count(log_count(CHANGES), 3);
}

TEST(the_time_of_a_directory_is_set_after_its_entries)
{
    start_offline();
    assert_ok(try_mkdir("dir"));
    save_file("dir/file", text("data"));
    assert_ok(
        try_setattr("dir", (struct fs_attr_change){.has_mtime = true, .mtime.tv_sec = SOME_DATE}));
    upload();
    assert_count(server_attr("dir").mtime, SOME_DATE * TICKS_PER_SECOND);
}

TEST(a_slow_change_holds_up_only_its_own_path)
{
    start_offline();
    assert_ok(try_mkdir("slow"));
    save_file("slow/file", text("waits"));
    save_file("other", text("passes"));
    TRAP(.match = MATCH(.ops = OP(MKDIR)), .holds = true);
    fake_go_online();
    assert_soon(fake_traps_sprung() && server_attr("other").size);
    assert_count(log_count(MATCH(.path = "slow/*")), 0);
    fake_release();
    upload();
    assert_tree("other slow slow/file");
}

TEST(a_file_that_was_removed_in_time_is_never_sent)
{
    start_offline();
    save_file("temporary", pattern(1, MIB));
    assert_ok(try_unlink("temporary"));
    upload();
    assert_tree("");
    assert_count(log_count(MATCH(.ops = OP(WRITE))), 0);
}

TEST(an_edit_during_an_upload_follows_it)
{
    start_offline();
    save_file("file", text("first"));
    TRAP(.match.has_data = true, .after = true, .holds = true);
    fake_go_online();
    assert_soon(fake_traps_sprung());
    append_to("file", text(" second"));
    assert_reads("file", text("first second"));
    fake_release();
    upload();
    assert_tree("file");
    assert_on_server("file", text("first second"));
    assert_count(log_bytes(ANY_REQUEST), 12);
}

TEST(a_long_chain_of_appends_and_renames_keeps_every_byte)
{
    const unsigned rounds = 100;
    GBytes *all = pattern(1, rounds);

    they_put("name0", text(""));
    start_offline();
    for (unsigned i = 0; i < rounds; i++) {
        append_to(format("name%u", i), slice(all, i, 1));
        assert_ok(try_rename(format("name%u", i), format("name%u", i + 1)));
    }
    assert_reads("name100", all);
    upload();
    assert_tree("name100");
    assert_on_server("name100", all);
    assert_count(log_bytes(ANY_REQUEST), rounds);
    assert_between(log_count(ANY_REQUEST), 1, 8 * rounds);
}

/* Changes of every kind, which give another result in almost any other order. */
static void rearrange(const struct trap *trap)
{
    they_put("a", text("was a"));
    they_put("b", text("was b"));
    they_put("dir/doc", text("old"));
    mount_and_browse();
    if (config->writeback)
        fake_go_offline();
    if (trap)
        fake_add_trap(*trap);
    assert_ok(try_rename("a", "spare"));
    assert_ok(try_rename("b", "a"));
    assert_ok(try_rename("spare", "b"));
    append_to("a", text(", edited"));
    save_file("dir/doc.tmp", text("saved"));
    assert_ok(try_rename("dir/doc.tmp", "dir/doc"));
    assert_ok(try_rename("dir", "moved"));
    assert_ok(try_mkdir("dir"));
    assert_ok(try_unlink("b"));
    save_file("b", text("new b"));
}

static void assert_rearranged(void)
{
    assert_tree("a b dir moved moved/doc");
    assert_on_server("a", text("was b, edited"));
    assert_on_server("b", text("new b"));
    assert_on_server("moved/doc", text("saved"));
    assert_no_problem();
}

TEST(the_server_ends_up_as_the_mount_showed_it)
{
    rearrange(NULL);
    upload();
    assert_rearranged();
    assert_text(list(""), "a b dir moved");
    assert_reads("a", text("was b, edited"));
}

static void sweep_rearrangement(struct trap trap, bool remounts)
{
    trap.match = CHANGES;
    for (unsigned position = 0;; position++) {
        start_over();
        trap.skip = position / 2;
        trap.after = position % 2;
        set_context(format("%s change %u", trap.after ? "after" : "before", trap.skip + 1));
        assert_that(trap.skip < REQUESTS_MAX);
        rearrange(&trap);
        upload_despite_accident();
        if (!fake_traps_sprung())
            return;
        if (remounts) {
            kill_mount();
            fake_go_online();
            start_mount();
        }
        upload();
        assert_rearranged();
    }
}

TEST(so_it_does_if_a_connection_breaks_at_any_change)
{
    sweep_rearrangement((struct trap){.breaks = true}, false);
}

TEST(so_it_does_if_the_daemon_dies_at_any_change)
{
    sweep_rearrangement((struct trap){.run = fake_go_offline}, true);
}

TEST(a_refused_change_is_kept_and_holds_up_only_its_own_path)
{
    start_offline();
    assert_ok(try_mkdir("denied"));
    save_file("denied/file", text("waits"));
    save_file("other", text("passes"));
    TRAP(.match = MATCH(.ops = OP(MKDIR)), .repeats = true, .error = -EACCES);
    fake_go_online();
    assert_fails(try_sync(), EREMOTEIO);
    assert_tree("other");
    assert_only_refusal("denied", EACCES);
    assert_reads("denied/file", text("waits"));

    fake_release();
    upload();
    assert_on_server("denied/file", text("waits"));
    assert_no_problem();
}

static void write_under_refused_name(void)
{
    mount_and_browse();
    fake_refuse_name("bad", -ENAMETOOLONG);
    save_file("bad", text("data"));
    assert_fails(try_sync(), EREMOTEIO);
    assert_only_refusal("bad", ENAMETOOLONG);
}

TEST(discard_gives_up_a_refused_change)
{
    write_under_refused_name();
    assert_ok(try_discard("bad"));
    upload();
    assert_no_problem();
    assert_text(list(""), "");
}

TEST(removing_a_refused_name_ends_the_refusal)
{
    write_under_refused_name();
    assert_ok(try_unlink("bad"));
    upload();
    assert_no_problem();
    assert_tree("");
}

TEST(renaming_a_refused_name_ends_the_refusal)
{
    write_under_refused_name();
    assert_ok(try_rename("bad", "good"));
    upload();
    assert_no_problem();
    assert_tree("good");
    assert_on_server("good", text("data"));
}

TEST(renaming_a_refused_directory_brings_its_files)
{
    mount_and_browse();
    fake_refuse_name("bad", -ENAMETOOLONG);
    fake_refuse_name("bad/*", -ENAMETOOLONG);
    assert_ok(try_mkdir("bad"));
    save_file("bad/file", text("data"));
    assert_fails(try_sync(), EREMOTEIO);
    assert_ok(try_rename("bad", "good"));
    upload();
    assert_no_problem();
    assert_tree("good good/file");
    assert_on_server("good/file", text("data"));
}

TEST(removing_a_refused_directory_ends_the_refusal)
{
    mount_and_browse();
    fake_refuse_name("bad", -ENAMETOOLONG);
    assert_ok(try_mkdir("bad"));
    assert_fails(try_sync(), EREMOTEIO);
    assert_ok(try_rmdir("bad"));
    upload();
    assert_no_problem();
    assert_tree("");
}

static void rename_to_refused_name(void)
{
    they_put("file", text("old"));
    mount_and_browse();
    fake_refuse_name("bad", -ENAMETOOLONG);
    assert_ok(try_rename("file", "bad"));
    assert_fails(try_sync(), EREMOTEIO);
}

TEST(renaming_back_from_a_refused_name_lets_later_edits_through)
{
    rename_to_refused_name();
    assert_ok(try_rename("bad", "file"));
    append_to("file", text(", edited"));
    upload();
    assert_no_problem();
    assert_tree("file");
    assert_on_server("file", text("old, edited"));
}

TEST(removing_a_file_after_a_refused_rename_removes_the_original)
{
    rename_to_refused_name();
    assert_ok(try_unlink("bad"));
    upload();
    assert_no_problem();
    assert_tree("");
}

TEST(a_refused_name_stays_undone_if_the_daemon_dies_at_any_change)
{
    for (unsigned position = 0;; position++) {
        start_over();
        set_context(format("%s change %u", position % 2 ? "after" : "before", position / 2 + 1));
        they_put("file", text("old"));
        start_offline();
        assert_ok(try_rename("file", "bad"));
        append_to("bad", text(", edited"));
        assert_ok(try_rename("bad", "good"));
        fake_refuse_name("bad", -ENAMETOOLONG);
        TRAP(.match = CHANGES, .skip = position / 2, .after = position % 2, .run = fake_go_offline);
        upload_despite_accident();
        if (mount_status()->remote.state == REMOTE_ONLINE)
            return;
        kill_mount();
        fake_go_online();
        start_mount();
        upload();
        assert_no_problem();
        assert_tree("good");
        assert_on_server("good", text("old, edited"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WRITEBACK(the_mount_shows_changes_before_the_server_has_them),
        WRITEBACK(a_directory_is_made_before_its_entries),
        WRITEBACK(a_directory_is_removed_after_its_entries),
        WRITEBACK(the_time_of_a_directory_is_set_after_its_entries),
        WRITEBACK(a_slow_change_holds_up_only_its_own_path),
        WRITEBACK(a_file_that_was_removed_in_time_is_never_sent),
        WRITEBACK(an_edit_during_an_upload_follows_it),
        WRITEBACK(a_long_chain_of_appends_and_renames_keeps_every_byte),
        BOTH_MODES(the_server_ends_up_as_the_mount_showed_it),
        BOTH_MODES(so_it_does_if_a_connection_breaks_at_any_change),
        WRITEBACK(so_it_does_if_the_daemon_dies_at_any_change),
        WRITEBACK(a_refused_change_is_kept_and_holds_up_only_its_own_path),
        WRITEBACK(discard_gives_up_a_refused_change),
        WRITEBACK(removing_a_refused_name_ends_the_refusal),
        WRITEBACK(renaming_a_refused_name_ends_the_refusal),
        WRITEBACK(renaming_a_refused_directory_brings_its_files),
        WRITEBACK(removing_a_refused_directory_ends_the_refusal),
        WRITEBACK(renaming_back_from_a_refused_name_lets_later_edits_through),
        WRITEBACK(removing_a_file_after_a_refused_rename_removes_the_original),
        WRITEBACK(a_refused_name_stays_undone_if_the_daemon_dies_at_any_change),
    };

    return RUN_TESTS(tests);
}
