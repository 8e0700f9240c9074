/* Which requests a flush, a rename and a truncation take, and what they guarantee. */
#include "rig.h"

#define WRITES MATCH(.ops = OP(WRITE))
#define RENAMES MATCH(.ops = OP(RENAME))
#define CHANGES MATCH(.changes = true)
#define FLUSHES MATCH(.flags = REMOTE_FLUSH)
#define BY_NAME MATCH(.steps = INTENT_BY_NAME)
#define SOME_DATE 1500000000

static Descriptor *write_new_file(GBytes *bytes)
{
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);

    assert_ok(try_write(file, bytes));
    return file;
}

static int truncate_file(uint64_t size)
{
    return try_setattr("file", (struct fs_attr_change){.has_size = true, .size = size});
}

static void mount_with_two_files(void)
{
    they_put("new", text("new"));
    they_put("file", text("old contents"));
    mount_and_browse();
}

TEST(fsync_flushes_after_the_last_write)
{
    mount_and_browse();
    Descriptor *file = write_new_file(pattern(1, 3 * MIB));

    assert_ok(try_fsync(file));
    assert_on_server("file", pattern(1, 3 * MIB));
    assert_that(server_has_flushed("file"));
    assert_count(log_count(FLUSHES), 1);
}

TEST(fsync_flushes_only_what_has_changed)
{
    mount_and_browse();
    Descriptor *file = write_new_file(text("first"));

    assert_ok(try_fsync(file));
    log_clear();
    assert_ok(try_fsync(file));
    assert_count(log_count(ANY_REQUEST), 0);
    assert_ok(try_write(file, text("second")));
    assert_ok(try_fsync(file));
    assert_that(server_has_flushed("file"));
}

TEST(close_does_not_flush_but_a_later_fsync_does)
{
    mount_and_browse();
    save_file("file", text("data"));
    assert_count(log_count(FLUSHES), 0);
    assert_ok(try_fsync(open_file("file", O_RDONLY)));
    assert_that(server_has_flushed("file"));
}

static void assert_fsync_only_sends(void)
{
    mount_and_browse();
    assert_ok(try_fsync(write_new_file(text("data"))));
    assert_on_server("file", text("data"));
    assert_count(log_count(FLUSHES), 0);
}

TEST(nostrictsync_sends_the_data_without_a_flush)
{
    config->strict_sync = false;
    assert_fsync_only_sends();
}

TEST(a_backend_that_cannot_flush_is_not_asked_to)
{
    fake_ignore_flushes();
    assert_fsync_only_sends();
}

TEST(a_failed_flush_fails_the_fsync_and_the_next_one_flushes)
{
    mount_and_browse();
    Descriptor *file = write_new_file(text("data"));

    TRAP(.match = FLUSHES, .error = -ENOSPC);
    assert_fails(try_fsync(file), ENOSPC);
    assert_ok(try_fsync(file));
    assert_that(server_has_flushed("file"));
}

TEST(a_flush_that_loses_its_connection_is_repeated)
{
    mount_and_browse();
    save_file("file", text("data"));
    TRAP(.match = FLUSHES, .breaks = true);
    assert_ok(try_fsync(open_file("file", O_RDONLY)));
    assert_count(fake_traps_sprung(), 1);
    assert_that(server_has_flushed("file"));
}

static void queue_big_file(void)
{
    mount_and_browse();
    fake_go_offline();
    save_file("file", pattern(1, 3 * MIB));
}

TEST(a_record_stays_in_the_journal_until_its_flush)
{
    queue_big_file();
    TRAP(.match = FLUSHES, .holds = true);
    fake_go_online();
    assert_soon(fake_traps_sprung());
    assert_on_server("file", pattern(1, 3 * MIB));
    assert_count(mount_status()->pending_changes, 1);
    fake_release();
    upload();
    assert_that(server_has_flushed("file"));
}

/* The server has every byte already, so the flush is all that is left to do. */
TEST(a_replay_flushes_what_an_earlier_run_has_sent)
{
    queue_big_file();
    TRAP(.match = FLUSHES, .run = fake_go_offline);
    upload_despite_accident();
    assert_count(fake_traps_sprung(), 1);
    kill_mount();
    assert_that(!server_has_flushed("file"));
    fake_go_online();
    start_mount();
    upload();
    assert_tree("file");
    assert_on_server("file", pattern(1, 3 * MIB));
    assert_that(server_has_flushed("file"));
}

TEST(each_journaled_change_of_a_name_is_flushed)
{
    they_mkdir("empty");
    mount_with_two_files();
    assert_ok(try_mkdir("made"));
    assert_ok(try_rmdir("empty"));
    assert_ok(try_unlink("file"));
    assert_ok(try_rename("new", "moved"));
    upload();
    assert_tree("made moved");
    assert_count(log_count(CHANGES), 4);
    assert_count(log_count(MATCH(.changes = true, .flags = REMOTE_FLUSH)), 4);
}

static void assert_replaced(void)
{
    upload();
    assert_tree("file");
    assert_on_server("file", text("new"));
    assert_reads("file", text("new"));
}

TEST(a_rename_over_a_file_is_one_change)
{
    mount_with_two_files();
    assert_ok(try_rename("new", "file"));
    upload();
    assert_count(log_count(CHANGES), 1);
    /* On so short a link, a look at the target comes first. */
    if (!config->writeback)
        assert_count(log_count(ANY_REQUEST), 2);
    assert_that(log_last(RENAMES).flags & REMOTE_REPLACE);
    assert_replaced();
}

TEST(a_rename_replaces_a_file_that_they_have_just_made)
{
    they_put("new", text("new"));
    mount_and_browse();
    they_put("file", text("theirs"));
    assert_ok(try_rename("new", "file"));
    assert_count(log_count(ANY_REQUEST), 3);
    assert_that(log_last(RENAMES).flags & REMOTE_REPLACE);
    assert_replaced();
}

static void let_go_of_file(void)
{
    they_close("file");
}

TEST(a_rename_waits_for_a_target_that_is_open_for_a_moment)
{
    mount_with_two_files();
    they_open("file");
    TRAP(.match = RENAMES, .after = true, .run = let_go_of_file);
    assert_ok(try_rename("new", "file"));
    assert_replaced();
    assert_count(log_count(CHANGES), 2);
    assert_count(log_count(MATCH(.flags = REMOTE_REPLACE)), 2);
}

TEST(a_target_that_stays_open_is_moved_aside)
{
    mount_with_two_files();
    they_open("file");
    assert_ok(try_rename("new", "file"));
    assert_replaced();
    assert_count(log_count(MATCH(.ops = OP(RENAME), .path = "file.cifscache-old-*")), 1);
}

/* Breaks the connection before the first change, then after it, and so on. */
static void sweep_rename(mode_t mode_of_target)
{
    for (unsigned position = 0;; position++) {
        start_over();
        set_context(format("position %u", position));
        mount_with_two_files();
        assert_ok(
            try_setattr("file", (struct fs_attr_change){.has_mode = true, .mode = mode_of_target}));
        upload();
        TRAP(.match = CHANGES, .skip = position / 2, .after = position % 2, .breaks = true);
        assert_ok(try_rename("new", "file"));
        assert_replaced();
        if (!fake_traps_sprung()) {
            assert_that(position > 0);
            return;
        }
    }
}

TEST(a_rename_in_one_step_outlasts_a_broken_connection)
{
    sweep_rename(0644);
}

TEST(a_rename_over_a_readonly_file_outlasts_a_broken_connection)
{
    sweep_rename(0444);
}

static void make_new_again(void)
{
    they_put("new", text("their new"));
}

TEST(a_rename_whose_answer_is_lost_spares_a_file_that_takes_the_old_name)
{
    mount_with_two_files();
    TRAP(.match = RENAMES, .after = true, .run = make_new_again, .breaks = true);
    assert_ok(try_rename("new", "file"));
    upload();
    assert_on_server("file", text("new"));
    assert_on_server("new", text("their new"));
}

TEST(so_does_a_removal)
{
    mount_with_two_files();
    TRAP(.match = CHANGES, .after = true, .run = make_new_again, .breaks = true);
    assert_ok(try_unlink("new"));
    upload();
    assert_on_server("new", text("their new"));
}

static void finish_writing_file(void)
{
    they_rewrite("file", text("their work"));
    they_close("file");
}

TEST(a_rename_spares_what_they_write_while_it_waits)
{
    mount_with_two_files();
    they_open("file");
    TRAP(.match = RENAMES, .after = true, .run = finish_writing_file);
    assert_ok(try_rename("new", "file"));
    upload();
    assert_on_server("file", text("their work"));
    assert_on_server(conflict_copy(), text("new"));
}

TEST(a_change_of_names_whose_answer_is_lost_is_flushed_afterwards)
{
    for (int change = 0; change < 3; change++) {
        start_over();
        mount_with_two_files();
        TRAP(.match = CHANGES, .after = true, .breaks = true);
        assert_ok(change == 0   ? try_mkdir("made")
                  : change == 1 ? try_unlink("file")
                                : try_rename("new", "file"));
        upload();
        assert_count(log_last(MATCH(.ops = OP(SYNC) | OP(MKDIR) | OP(UNLINK) | OP(RENAME))).op,
                     REMOTE_SYNC);
    }
}

TEST(a_file_that_has_become_readonly_is_flushed_too)
{
    mount_and_browse();
    Descriptor *file = write_new_file(text("data"));

    assert_ok(try_close(file));
    assert_ok(try_setattr("file", (struct fs_attr_change){.has_mode = true, .mode = 0444}));
    assert_ok(try_fsync(open_file("file", O_RDONLY)));
    assert_that(server_has_flushed("file"));
    assert_that(server_attr("file").flags & ATTR_READONLY);
}

TEST(fsync_reports_a_loss_since_the_close_of_another_descriptor)
{
    they_put("file", text(""));
    mount_and_browse();
    Descriptor *kept = open_file("file", O_WRONLY);

    write_into("file", 0, text("data"));

    int64_t mtime = server_attr("file").mtime;
    they_rewrite("file", text(""));
    they_set_mtime("file", mtime);
    fake_break_connections();
    assert_fails(try_fsync(kept), EIO);
}

TEST(a_replaced_file_that_we_have_open_keeps_its_name_as_a_stem)
{
    mount_with_two_files();
    Descriptor *file = open_file("file", O_RDONLY);

    assert_ok(try_rename("new", "file"));
    upload();
    assert_on_server(paths_on_server("file.cifscache-gone-*"), text("old contents"));
    assert_text(list(""), "file");
    assert_bytes(read_at(file, 0, KIB), text("old contents"));
    assert_ok(try_close(file));
    assert_soon(!*paths_on_server("*.cifscache-*"));
    assert_replaced();
}

TEST(a_truncation_by_name_is_one_request)
{
    mount_with_two_files();
    assert_ok(truncate_file(3));
    assert_count(log_count(ANY_REQUEST), 1);
    assert_count(log_count(BY_NAME), 1);
    assert_count(server_open_handles(), 0);
    assert_on_server("file", text("old"));
    assert_reads("file", text("old"));
}

TEST(setting_the_mtime_by_name_is_one_request)
{
    const struct fs_attr_change change = {.has_mtime = true, .mtime.tv_sec = SOME_DATE};

    mount_with_two_files();
    assert_ok(try_setattr("file", change));
    assert_count(log_count(ANY_REQUEST), 1);
    assert_count(log_count(BY_NAME), 1);
    assert_count(server_attr("file").mtime, SOME_DATE * TICKS_PER_SECOND);
}

TEST(an_open_truncates_by_name_before_it_returns)
{
    mount_with_two_files();
    Descriptor *file = open_file("file", O_WRONLY | O_TRUNC);

    assert_on_server("file", text(""));
    assert_that(log_nth(ANY_REQUEST, 0).intent.steps & INTENT_BY_NAME);
    assert_ok(try_write(file, text("ours")));
    assert_ok(try_close(file));
    assert_on_server("file", text("ours"));
    assert_count(log_count(MATCH(.steps = INTENT_BY_NAME, .has_data = true)), 0);
    assert_count(server_open_handles(), 0);
}

TEST(an_open_that_may_not_truncate_fails_and_keeps_the_data)
{
    Descriptor *file = NULL;

    mount_with_two_files();
    TRAP(.match = WRITES, .error = -EACCES);
    assert_fails(try_open("file", O_WRONLY | O_TRUNC, &file), EACCES);
    assert_reads("file", text("old contents"));
}

TEST(a_truncation_by_name_reaches_the_file_that_has_the_name)
{
    mount_with_two_files();
    cache_file("file");
    they_put("file", text("their file"));

    /* The kernel looks the name up again after ESTALE, and repeats the call once. */
    int error = truncate_file(5);
    assert_ok(error == -ESTALE ? truncate_file(5) : error);
    assert_on_server("file", text("their"));
    assert_reads("file", text("their"));
}

TEST(a_truncation_by_name_drops_cached_data_that_they_have_changed)
{
    mount_with_two_files();
    cache_file("file");
    they_write("file", 0, text("OLD"));
    assert_ok(truncate_file(5));
    assert_on_server("file", text("OLD c"));
    assert_reads("file", text("OLD c"));
}

TEST(a_truncation_by_descriptor_spares_a_file_that_has_taken_the_name)
{
    mount_with_two_files();
    Descriptor *file = open_file("file", O_WRONLY);

    they_put("file", text("their file"));
    assert_fails(try_ftruncate(file, 0), ESTALE);
    assert_on_server("file", text("their file"));
    assert_count(log_count(BY_NAME), 0);
}

TEST(a_journaled_truncation_spares_a_file_that_has_taken_the_name)
{
    mount_with_two_files();
    fake_go_offline();
    assert_ok(truncate_file(0));
    they_put("file", text("their file"));
    upload();
    assert_on_server("file", text("their file"));
    assert_count(log_count(BY_NAME), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEFAULT(fsync_flushes_after_the_last_write),
        DEFAULT(fsync_flushes_only_what_has_changed),
        DEFAULT(close_does_not_flush_but_a_later_fsync_does),
        DEFAULT(nostrictsync_sends_the_data_without_a_flush),
        DEFAULT(a_backend_that_cannot_flush_is_not_asked_to),
        DEFAULT(a_failed_flush_fails_the_fsync_and_the_next_one_flushes),
        DEFAULT(a_flush_that_loses_its_connection_is_repeated),
        WRITEBACK(a_record_stays_in_the_journal_until_its_flush),
        WRITEBACK(a_replay_flushes_what_an_earlier_run_has_sent),
        WRITEBACK(each_journaled_change_of_a_name_is_flushed),
        BOTH_MODES(a_rename_over_a_file_is_one_change),
        DEFAULT(a_rename_replaces_a_file_that_they_have_just_made),
        BOTH_MODES(a_rename_waits_for_a_target_that_is_open_for_a_moment),
        BOTH_MODES(a_target_that_stays_open_is_moved_aside),
        BOTH_MODES(a_rename_in_one_step_outlasts_a_broken_connection),
        BOTH_MODES(a_rename_over_a_readonly_file_outlasts_a_broken_connection),
        BOTH_MODES(a_replaced_file_that_we_have_open_keeps_its_name_as_a_stem),
        BOTH_MODES(a_rename_whose_answer_is_lost_spares_a_file_that_takes_the_old_name),
        BOTH_MODES(so_does_a_removal),
        WRITEBACK(a_rename_spares_what_they_write_while_it_waits),
        WRITEBACK(a_change_of_names_whose_answer_is_lost_is_flushed_afterwards),
        DEFAULT(a_file_that_has_become_readonly_is_flushed_too),
        DEFAULT(fsync_reports_a_loss_since_the_close_of_another_descriptor),
        DEFAULT(a_truncation_by_name_is_one_request),
        DEFAULT(setting_the_mtime_by_name_is_one_request),
        DEFAULT(an_open_truncates_by_name_before_it_returns),
        DEFAULT(an_open_that_may_not_truncate_fails_and_keeps_the_data),
        DEFAULT(a_truncation_by_name_reaches_the_file_that_has_the_name),
        DEFAULT(a_truncation_by_name_drops_cached_data_that_they_have_changed),
        DEFAULT(a_truncation_by_descriptor_spares_a_file_that_has_taken_the_name),
        WRITEBACK(a_journaled_truncation_spares_a_file_that_has_taken_the_name),
    };

    return RUN_TESTS(tests);
}
