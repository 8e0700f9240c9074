/* How the edits of one file reach the server, and what other clients and restarts do to them. */
#include "rig.h"

#define WRITES MATCH(.ops = OP(WRITE))
#define DATA MATCH(.has_data = true)
#define READS MATCH(.ops = OP(READ))
#define CHANGES MATCH(.changes = true)
#define CLOSING (REMOTE_EXCLUSIVE | REMOTE_ONCE)
#define SOME_DATE 1500000000

/* Returns when the uploader has sent `bytes` unasked, so that no close or fsync vouches for them.
 */
static Descriptor *write_and_idle(const char *path, int flags, GBytes *bytes)
{
    Descriptor *file = open_file(path, O_WRONLY | flags);

    assert_ok(try_write(file, bytes));
    assert_soon(is_uploaded(path));
    assert_on_server(path, bytes);
    return file;
}

static Descriptor *open_synced_log(int flags)
{
    Descriptor *file = open_file("log", O_WRONLY | O_CREAT | flags);

    assert_ok(try_write(file, text("first\n")));
    assert_ok(try_fsync(file));
    upload();
    return file;
}

/* The error of an edit may come from the edit itself, or from the close. */
static int close_after(Descriptor *file, int error)
{
    int close_error = try_close(file);

    return error ? error : close_error;
}

TEST(a_small_new_file_is_one_request)
{
    mount_and_browse();
    fake_go_offline();
    save_file("file", text("small"));
    upload();
    assert_on_server("file", text("small"));
    assert_count(log_count(WRITES), 1);
    assert_count(log_count(MATCH(.steps = INTENT_CREATE, .flags = REMOTE_ONCE, .has_data = true)),
                 1);
}

TEST(close_means_that_the_server_has_the_data)
{
    mount_and_browse();
    save_file("file", pattern(1, 5 * MIB + 17));
    assert_on_server("file", pattern(1, 5 * MIB + 17));
    assert_count(log_bytes(DATA), 5 * MIB + 17);
    assert_count(log_count(READS), 0);
    assert_count(server_open_handles(), 0);
}

TEST(the_first_write_goes_alone_and_the_last_one_closes)
{
    they_put("file", text("old"));
    mount_and_browse();
    save_file("file", pattern(1, 5 * MIB));
    upload();
    assert_on_server("file", pattern(1, 5 * MIB));
    assert_count(log_bytes(DATA), 5 * MIB);
    assert_that(log_nth(WRITES, 0).answered < log_nth(WRITES, 1).submitted);
    assert_count(log_last(WRITES).flags & CLOSING, CLOSING);

    const struct match to_file = MATCH(.path = "file", .changes = true);
    for (unsigned i = 0; i < log_count(to_file); i++)
        assert_count(log_nth(to_file, i).intent.expected.id, server_attr("file").id);
}

static int sync_mount(void)
{
    return try_sync();
}

TEST(further_data_goes_in_parallel)
{
    mount_and_browse();
    TRAP(.match = DATA, .skip = 1, .repeats = true, .holds = true);
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    assert_ok(try_write(file, pattern(1, 5 * MIB)));
    background_start(sync_mount);
    assert_soon(fake_traps_sprung() >= 2);
    fake_release();
    assert_ok(background_result());
    assert_ok(try_close(file));
    upload();
    assert_on_server("file", pattern(1, 5 * MIB));
}

TEST(a_small_edit_moves_only_its_own_bytes)
{
    GBytes *edited = patched(pattern(1, 3 * MIB), MIB + 5, text("edit"));

    they_put("file", pattern(1, 3 * MIB));
    uint64_t id = server_attr("file").id;
    mount_and_browse();
    write_into("file", MIB + 5, text("edit"));
    upload();
    assert_on_server("file", edited);
    assert_count(server_attr("file").id, id);
    assert_count(log_bytes(ANY_REQUEST), 4);
    assert_between(log_count(WRITES), 1, 3);
    assert_reads("file", edited);
}

TEST(the_mtime_and_the_mode_arrive_with_the_data)
{
    mount_and_browse();
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    assert_ok(try_write(file, pattern(1, 2 * MIB)));
    assert_ok(try_fsetattr(
        file, (struct fs_attr_change){
                  .has_mtime = true, .mtime.tv_sec = SOME_DATE, .has_mode = true, .mode = 0444}));
    assert_ok(try_close(file));
    upload();
    assert_on_server("file", pattern(1, 2 * MIB));
    assert_count(server_attr("file").mtime, SOME_DATE * TICKS_PER_SECOND);
    assert_count(server_attr("file").flags, ATTR_READONLY);
    assert_count(stat_of("file").st_mtime, SOME_DATE);
}

TEST(a_refused_write_is_reported)
{
    mount_and_browse();
    TRAP(.match = DATA, .repeats = true, .error = -ENOSPC);
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    assert_fails(close_after(file, try_write(file, pattern(1, 2 * MIB))), ENOSPC);
    assert_reads("file", on_server("file"));
}

TEST(a_repeated_fsync_repeats_its_error)
{
    mount_and_browse();
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    TRAP(.match = DATA, .repeats = true, .error = -ENOSPC);
    assert_ok(try_write(file, text("data")));
    assert_fails(try_fsync_as(file, 2, false), ENOSPC);
    assert_fails(try_fsync_as(file, 2, true), ENOSPC);
    assert_ok(try_fsync_as(file, 4, true));
    assert_ok(try_close(file));
}

TEST(close_fails_in_an_outage)
{
    mount_and_browse();
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    fake_go_offline();
    assert_fails(close_after(file, try_write(file, text("data"))), EHOSTDOWN);
}

static void they_rotate_log(void)
{
    they_rename("log", "log.1");
    they_put("log", text("theirs\n"));
}

TEST(a_write_to_a_name_that_another_file_took_is_stale)
{
    mount_and_browse();
    Descriptor *file = open_synced_log(0);
    they_rotate_log();
    assert_fails(close_after(file, try_write(file, text("second\n"))), ESTALE);
    assert_on_server("log", text("theirs\n"));
    assert_on_server("log.1", text("first\n"));
    assert_reads("log", text("theirs\n"));
}

TEST(so_is_a_truncation)
{
    mount_and_browse();
    Descriptor *file = open_synced_log(0);
    they_rotate_log();
    assert_fails(close_after(file, try_ftruncate(file, 0)), ESTALE);
    assert_on_server("log", text("theirs\n"));
}

TEST(so_is_a_write_to_a_file_that_took_the_id_too)
{
    mount_and_browse();
    Descriptor *file = open_synced_log(0);
    they_put_reusing_id("log", text("theirs, and longer\n"));
    assert_fails(close_after(file, try_write(file, text("second\n"))), ESTALE);
    assert_on_server("log", text("theirs, and longer\n"));
}

TEST(a_write_does_not_bring_a_removed_file_back)
{
    mount_and_browse();
    Descriptor *file = open_synced_log(0);
    they_remove("log");
    assert_fails(close_after(file, try_write(file, text("second\n"))), ESTALE);
    assert_tree("");
}

TEST(an_open_file_follows_our_own_rename)
{
    mount_and_browse();
    Descriptor *file = open_synced_log(0);
    assert_ok(try_rename("log", "log.1"));
    save_file("log", text("new\n"));
    assert_ok(close_after(file, try_write(file, text("second\n"))));
    upload();
    assert_tree("log log.1");
    assert_on_server("log", text("new\n"));
    assert_on_server("log.1", text("first\nsecond\n"));
}

TEST(our_ranges_go_on_top_of_their_edit)
{
    GBytes *both = patched(patched(pattern(1, MIB), 10, text("theirs")), 300 * KIB, text("ours"));

    they_put("file", pattern(1, MIB));
    mount_and_browse();
    cache_file("file");
    Descriptor *file = open_file("file", O_WRONLY);
    they_write("file", 10, text("theirs"));
    assert_ok(close_after(file, try_pwrite(file, 300 * KIB, text("ours"))));
    assert_on_server("file", both);
    assert_reads("file", both);
}

TEST(appends_of_two_clients_take_turns)
{
    g_autoptr(GString) expected = g_string_new("first\n");

    mount_and_browse();
    Descriptor *file = open_synced_log(O_APPEND);
    for (unsigned turn = 0; turn < 10; turn++) {
        they_append("log", text(format("their line %u\n", turn)));
        assert_ok(try_write(file, text(format("our %u\n", turn))));
        assert_ok(try_fsync(file));
        g_string_append_printf(expected, "their line %u\nour %u\n", turn, turn);
    }
    assert_ok(try_close(file));
    assert_on_server("log", text(expected->str));
    assert_reads("log", text(expected->str));
}

TEST(a_truncation_spares_an_append_to_a_file_that_they_have_cut)
{
    they_put("log", text("a long line"));
    mount_and_browse();
    Descriptor *file = open_file("log", O_WRONLY | O_APPEND);
    they_rewrite("log", text("a"));
    assert_ok(try_write(file, text("bcd")));
    assert_ok(close_after(file, try_ftruncate(file, 3)));
    assert_on_server("log", text("abc"));
}

TEST(an_append_goes_after_what_they_added_while_we_idled)
{
    they_put("log", text(""));
    mount_and_browse();
    Descriptor *file = write_and_idle("log", O_APPEND, text("first\n"));
    they_append("log", text("theirs\n"));
    assert_ok(close_after(file, try_write(file, text("second\n"))));
    assert_on_server("log", text("first\ntheirs\nsecond\n"));
}

/* Whether the close succeeds depends on whether the uploader can tell their bytes from a loss. */
static void assert_their_rewrite_survives(void (*disturb)(void))
{
    mount_and_browse();
    Descriptor *file = write_and_idle("file", O_CREAT, pattern(1, 100 * KIB));
    they_rewrite("file", pattern(2, 100 * KIB));
    disturb();

    int error = try_close(file);
    if (error)
        assert_fails(error, EIO);
    assert_on_server("file", pattern(2, 100 * KIB));
}

TEST(a_broken_watch_sends_nothing_over_their_rewrite)
{
    assert_their_rewrite_survives(fake_break_watch);
}

TEST(nor_does_a_broken_connection)
{
    assert_their_rewrite_survives(fake_break_connections);
}

TEST(a_break_does_not_undo_their_truncation)
{
    mount_and_browse();
    Descriptor *file = write_and_idle("file", O_CREAT, text("one\ntwo\n"));
    they_rewrite("file", text("one\n"));
    fake_break_connections();

    int error = try_close(file);
    if (error)
        assert_fails(error, EIO);
    assert_on_server("file", text("one\n"));
}

TEST(a_create_whose_answer_is_lost_fails_only_if_exclusive)
{
    Descriptor *file;

    mount_and_browse();
    TRAP(.match.steps = INTENT_CREATE, .after = true, .breaks = true);
    save_file("shared", text("data"));
    assert_on_server("shared", text("data"));

    TRAP(.match.steps = INTENT_CREATE, .after = true, .breaks = true);
    assert_fails(try_open("exclusive", O_WRONLY | O_CREAT | O_EXCL, &file), EIO);
}

TEST(a_break_that_lost_nothing_sends_nothing_again)
{
    mount_and_browse();
    Descriptor *file = write_and_idle("file", O_CREAT, pattern(1, 2 * MIB));
    fake_break_connections();
    assert_ok(try_close(file));
    assert_on_server("file", pattern(1, 2 * MIB));
    assert_count(log_bytes(DATA), 2 * MIB);
}

/* Writes a new file, and the server restarts before any of our handles is closed. */
static int write_through_restart(GBytes *bytes)
{
    mount_and_browse();
    TRAP(.match.flags = CLOSING, .run = fake_restart_losing_data);

    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    int error = close_after(file, try_write(file, bytes));
    assert_count(fake_traps_sprung(), 1);
    return error;
}

TEST(what_a_restart_lost_is_sent_again)
{
    assert_ok(write_through_restart(pattern(1, 6 * MIB)));
    assert_on_server("file", pattern(1, 6 * MIB));
    assert_between(log_bytes(DATA), 6 * MIB, 12 * MIB);
}

TEST(what_fsync_vouched_for_is_not_compared_again)
{
    mount_and_browse();
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    assert_ok(try_write(file, pattern(1, 2 * MIB)));
    assert_ok(try_fsync(file));
    fake_restart_losing_sizes();

    log_clear();
    assert_ok(close_after(file, try_write(file, text("end"))));
    assert_on_server("file", patched(pattern(1, 2 * MIB), 2 * MIB, text("end")));
    assert_count(log_bytes(ANY_REQUEST), 3);
}

TEST(a_loss_that_cannot_be_repaired_is_reported)
{
    config->cache = CACHE_NONE;

    int error = write_through_restart(pattern(1, 12 * MIB));
    if (error)
        assert_fails(error, EIO);
    else
        assert_on_server("file", pattern(1, 12 * MIB));
}

/* Writes a file offline, and arms a trap for when a third of it has been sent. */
static void prepare_big_upload(void (*accident)(void))
{
    mount_and_browse();
    fake_go_offline();
    save_file("file", pattern(1, 12 * MIB));
    TRAP(.match = DATA, .skip = 4 * MIB / remote_link(NULL, UPLOAD).request_size, .after = true,
         .run = accident);
}

TEST(an_upload_survives_a_restart_of_the_server)
{
    prepare_big_upload(fake_restart_losing_data);
    upload();
    assert_count(fake_traps_sprung(), 1);
    assert_tree("file");
    assert_on_server("file", pattern(1, 12 * MIB));
}

static void upload_until_outage_and_remount(void)
{
    fake_go_online();
    assert_soon(fake_traps_sprung());
    kill_mount();
    fake_go_online();
    log_clear();
    start_mount();
    upload();
}

TEST(the_next_mount_sends_only_what_is_missing)
{
    prepare_big_upload(fake_go_offline);
    upload_until_outage_and_remount();
    assert_tree("file");
    assert_on_server("file", pattern(1, 12 * MIB));
    assert_between(log_bytes(DATA), 1, 11 * MIB);
}

TEST(the_next_mount_does_not_read_a_hole)
{
    const uint64_t hole = 100000 * MIB;

    mount_and_browse();
    fake_go_offline();
    Descriptor *file = open_file("file", O_WRONLY | O_CREAT);
    assert_ok(try_ftruncate(file, hole));
    assert_ok(close_after(file, try_pwrite(file, hole, pattern(1, 8 * MIB))));
    TRAP(.match = DATA, .skip = 3, .after = true, .run = fake_go_offline);
    /* Reading the hole would take minutes, so let it fail early. */
    TRAP(.match = READS, .skip = 200, .repeats = true, .error = -EIO);
    upload_until_outage_and_remount();
    assert_tree("file");
    assert_count(server_attr("file").size, hole + 8 * MIB);
    assert_bytes(part_on_server("file", hole, 8 * MIB), pattern(1, 8 * MIB));
    assert_between(log_bytes(ANY_REQUEST), 1, 10 * MIB);
}

TEST(the_journal_needs_neither_the_cache_nor_writeback)
{
    they_put("old", pattern(1, MIB));
    mount_and_browse();
    fake_go_offline();
    write_into("old", 5, text("edit"));
    save_file("new", text("data"));
    kill_mount();

    remove_cache();
    config->writeback = false;
    fake_go_online();
    start_mount();
    upload();
    assert_tree("new old");
    assert_on_server("new", text("data"));
    assert_on_server("old", patched(pattern(1, MIB), 5, text("edit")));
}

static int publish_the_report(void)
{
    return try_rename("draft", "folder/report");
}

TEST(a_rename_into_a_folder_that_vanishes_meanwhile_touches_nothing)
{
    struct fs_entry entry;

    they_put("report", text("unrelated"));
    they_put("folder/report", text("old"));
    they_put("draft", text(""));
    mount_and_browse();
    Descriptor *file = open_file("draft", O_WRONLY);
    TRAP(.match.has_data = true, .holds = true);
    assert_ok(try_write(file, text("new")));
    assert_soon(fake_traps_sprung());
    background_start(publish_the_report);
    /* Nothing shows that the rename waits. If it starts later, it must fail all the same. */
    g_usleep(200 * MILLISECOND);
    they_remove("folder");
    fake_report(CHANGED_REMOVED, "folder", NULL);
    assert_soon(try_stat("folder", &entry) == -ENOENT);
    fake_release();
    assert_fails(background_result(), ENOENT);
    assert_ok(try_close(file));
    assert_tree("draft report");
    assert_on_server("report", text("unrelated"));
}

static void append_and_break(void)
{
    g_autoptr(GBytes) theirs = g_bytes_new_static("theirs", 6);

    they_append("log", theirs);
    fake_break_connections();
}

TEST(a_long_append_that_they_interrupt_is_not_doubled)
{
    for (unsigned parts = 0; parts < 3; parts++) {
        start_over();
        they_put("log", text("head\n"));
        mount_and_browse();
        Descriptor *file = open_file("log", O_WRONLY | O_APPEND);
        TRAP(.match.has_data = true, .skip = parts, .after = true, .run = append_and_break);
        assert_ok(try_write(file, pattern(1, 900 * KIB)));
        assert_fails(try_close(file), EIO);
        assert_between(server_attr("log").size, 12, 900 * KIB);
        assert_bytes(part_on_server("log", server_attr("log").size - 6, 6), text("theirs"));
    }
}

TEST(a_break_does_not_bring_back_a_new_file_that_they_moved)
{
    mount_and_browse();
    Descriptor *file = write_and_idle("log", O_CREAT, text("line\n"));
    they_rename("log", "log.1");
    fake_break_connections();
    assert_fails(try_close(file), ESTALE);
    assert_tree("log.1");
    assert_on_server("log.1", text("line\n"));
}

TEST(sync_repairs_a_file_that_is_open_and_idle)
{
    they_put("file", text(""));
    mount_and_browse();
    Descriptor *file = write_and_idle("file", 0, text("data"));
    int64_t mtime = server_attr("file").mtime;
    they_rewrite("file", text(""));
    they_set_mtime("file", mtime);
    fake_break_connections();
    assert_ok(try_sync());
    assert_on_server("file", text("data"));
    assert_ok(try_close(file));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WRITEBACK(a_small_new_file_is_one_request),
        DEFAULT(close_means_that_the_server_has_the_data),
        BOTH_MODES(the_first_write_goes_alone_and_the_last_one_closes),
        BOTH_MODES(further_data_goes_in_parallel),
        BOTH_MODES(a_small_edit_moves_only_its_own_bytes),
        BOTH_MODES(the_mtime_and_the_mode_arrive_with_the_data),
        DEFAULT(a_refused_write_is_reported),
        DEFAULT(a_repeated_fsync_repeats_its_error),
        DEFAULT(close_fails_in_an_outage),
        DEFAULT(a_write_to_a_name_that_another_file_took_is_stale),
        DEFAULT(so_is_a_truncation),
        DEFAULT(so_is_a_write_to_a_file_that_took_the_id_too),
        DEFAULT(a_write_does_not_bring_a_removed_file_back),
        BOTH_MODES(an_open_file_follows_our_own_rename),
        DEFAULT(our_ranges_go_on_top_of_their_edit),
        DEFAULT(appends_of_two_clients_take_turns),
        DEFAULT(a_truncation_spares_an_append_to_a_file_that_they_have_cut),
        DEFAULT(an_append_goes_after_what_they_added_while_we_idled),
        DEFAULT(a_broken_watch_sends_nothing_over_their_rewrite),
        DEFAULT(nor_does_a_broken_connection),
        DEFAULT(a_break_does_not_undo_their_truncation),
        DEFAULT(sync_repairs_a_file_that_is_open_and_idle),
        DEFAULT(a_break_does_not_bring_back_a_new_file_that_they_moved),
        DEFAULT(a_long_append_that_they_interrupt_is_not_doubled),
        DEFAULT(a_rename_into_a_folder_that_vanishes_meanwhile_touches_nothing),
        DEFAULT(a_create_whose_answer_is_lost_fails_only_if_exclusive),
        DEFAULT(a_break_that_lost_nothing_sends_nothing_again),
        DEFAULT(what_a_restart_lost_is_sent_again),
        DEFAULT(what_fsync_vouched_for_is_not_compared_again),
        DEFAULT(a_loss_that_cannot_be_repaired_is_reported),
        WRITEBACK(an_upload_survives_a_restart_of_the_server),
        WRITEBACK(the_next_mount_sends_only_what_is_missing),
        WRITEBACK(the_next_mount_does_not_read_a_hole),
        WRITEBACK(the_journal_needs_neither_the_cache_nor_writeback),
    };

    return RUN_TESTS(tests);
}
