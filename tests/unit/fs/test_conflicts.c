/* With writeback, both sides change one file: theirs stays, and ours is kept beside it. */
#include "../../../src/disk/faults.h"
#include "rig.h"

#define OLD pattern(1, 200 * KIB)
#define DOC "doc.txt"

/* The server has DOC, and so has the cache. */
static void start_offline(void)
{
    they_put(DOC, OLD);
    mount_and_browse();
    cache_file(DOC);
    fake_go_offline();
    log_clear();
}

/* `copy` is NULL for a change that was left undone. */
static void assert_only_conflict(const char *path, const char *copy)
{
    const struct fs_status *status = mount_status();

    assert_count(status->counters.conflicts, 1);
    assert_count(status->problems->len, 1);

    const struct fs_problem *problem = &g_array_index(status->problems, struct fs_problem, 0);
    assert_count(problem->kind, PROBLEM_CONFLICT);
    assert_text(problem->path, path);
    assert_text(problem->copy ? problem->copy : "none", copy ? copy : "none");
}

static void assert_both_versions(const char *path, GBytes *theirs, GBytes *ours)
{
    upload();
    assert_on_server(path, theirs);
    assert_on_server(conflict_copy(), ours);
    assert_only_conflict(path, conflict_copy());
}

static void assert_no_conflict(void)
{
    assert_text(conflict_copy(), "");
    assert_count(mount_status()->counters.conflicts, 0);
}

TEST(both_edit_a_file)
{
    GBytes *ours = patched(OLD, 100, text("ours"));

    start_offline();
    write_into(DOC, 100, text("ours"));
    they_rewrite(DOC, text("theirs"));
    struct attr theirs = server_attr(DOC);
    assert_both_versions(DOC, text("theirs"), ours);
    assert_count(server_attr(DOC).mtime, theirs.mtime);
    assert_that(g_pattern_match_simple("doc.conflict-*-*.txt", conflict_copy()));
    assert_reads(DOC, text("theirs"));
    assert_reads(conflict_copy(), ours);
}

TEST(their_edit_keeps_the_size)
{
    start_offline();
    write_into(DOC, 100, text("ours"));
    they_write(DOC, 0, text("theirs"));
    assert_both_versions(DOC, patched(OLD, 0, text("theirs")), patched(OLD, 100, text("ours")));
}

TEST(their_new_file_has_the_size_and_the_mtime_of_the_old_one)
{
    start_offline();
    save_file(DOC, text("ours"));

    struct attr old = server_attr(DOC);
    they_put(DOC, pattern(2, old.size));
    they_set_mtime(DOC, old.mtime);
    assert_both_versions(DOC, pattern(2, old.size), text("ours"));
}

TEST(both_append)
{
    uint64_t end = g_bytes_get_size(OLD);

    start_offline();
    append_to(DOC, text("ours"));
    they_append(DOC, text("theirs"));
    assert_both_versions(DOC, patched(OLD, end, text("theirs")), patched(OLD, end, text("ours")));
}

TEST(both_create_a_file)
{
    start_offline();
    save_file("new", text("ours"));
    they_put("new", text("theirs"));
    assert_both_versions("new", text("theirs"), text("ours"));
}

TEST(what_was_never_cached_comes_from_their_version)
{
    they_put(DOC, OLD);
    mount_and_browse();
    fake_go_offline();
    write_into(DOC, 100, text("ours"));
    they_rewrite(DOC, pattern(2, 200 * KIB));
    assert_both_versions(DOC, pattern(2, 200 * KIB),
                         patched(pattern(2, 200 * KIB), 100, text("ours")));
}

TEST(they_remove_the_file_that_we_edit)
{
    start_offline();
    write_into(DOC, 100, text("ours"));
    they_remove(DOC);
    upload();
    assert_tree(conflict_copy());
    assert_on_server(conflict_copy(), patched(OLD, 100, text("ours")));
}

TEST(they_put_a_directory_in_its_place)
{
    start_offline();
    save_file(DOC, text("ours"));
    they_remove(DOC);
    they_put(DOC "/inner", text("theirs"));
    upload();
    assert_on_server(DOC "/inner", text("theirs"));
    assert_on_server(conflict_copy(), text("ours"));
}

static Descriptor *create_log_and_upload(void)
{
    mount_and_browse();

    Descriptor *file = open_file("log", O_RDWR | O_CREAT);
    assert_ok(try_write(file, text("first\n")));
    upload();
    assert_soon(is_cached("log"));
    return file;
}

TEST(they_rotate_a_log_that_we_created_and_hold_open)
{
    Descriptor *file = create_log_and_upload();
    int64_t mtime = server_attr("log").mtime;

    /* Only the id tells the two apart. */
    they_rename("log", "log.1");
    they_put("log", text("other\n"));
    they_set_mtime("log", mtime);
    assert_ok(try_write(file, text("second\n")));
    assert_both_versions("log", text("other\n"), text("first\nsecond\n"));
    assert_on_server("log.1", text("first\n"));
}

TEST(we_truncate_a_log_that_they_replaced)
{
    Descriptor *file = create_log_and_upload();

    they_put("log", text("theirs\n"));
    assert_ok(try_ftruncate(file, 0));
    assert_both_versions("log", text("theirs\n"), text(""));
}

TEST(a_descriptor_goes_on_writing_to_the_copy)
{
    Descriptor *file = create_log_and_upload();

    they_put("log", text("theirs\n"));
    assert_ok(try_write(file, text("second\n")));
    upload();
    assert_ok(try_write(file, text("third\n")));
    assert_both_versions("log", text("theirs\n"), text("first\nsecond\nthird\n"));
    assert_bytes(read_at(file, 0, KIB), text("first\nsecond\nthird\n"));
}

TEST(a_later_rename_moves_our_copy_and_not_their_file)
{
    start_offline();
    save_file(DOC, text("ours"));
    assert_ok(try_rename(DOC, "renamed"));
    they_rewrite(DOC, text("theirs"));
    upload();
    assert_tree(DOC " renamed");
    assert_on_server(DOC, text("theirs"));
    assert_on_server("renamed", text("ours"));
}

TEST(a_removal_spares_their_edit)
{
    start_offline();
    assert_ok(try_unlink(DOC));
    they_rewrite(DOC, text("theirs"));
    upload();
    assert_only_conflict(DOC, NULL);
    assert_reads(DOC, text("theirs"));
    assert_count(log_count(MATCH(.changes = true)), 0);
}

TEST(a_removal_spares_a_directory_that_they_filled)
{
    they_mkdir("dir");
    start_offline();
    assert_ok(try_rmdir("dir"));
    they_put("dir/file", text("theirs"));
    upload();
    assert_only_conflict("dir", NULL);
    assert_reads("dir/file", text("theirs"));
}

TEST(a_new_mtime_is_dropped_if_they_edited_the_file)
{
    start_offline();
    assert_ok(try_setattr(DOC, (struct fs_attr_change){.has_mtime = true, .mtime.tv_sec = 1000}));
    they_rewrite(DOC, text("theirs"));

    int64_t mtime = server_attr(DOC).mtime;
    upload();
    assert_tree(DOC);
    assert_count(server_attr(DOC).mtime, mtime);
}

TEST(a_save_by_rename_spares_their_edit)
{
    start_offline();
    save_file("temporary", text("ours"));
    assert_ok(try_rename("temporary", DOC));
    they_rewrite(DOC, text("theirs"));
    assert_both_versions(DOC, text("theirs"), text("ours"));
    assert_text(paths_on_server("temporary"), "");
}

TEST(a_rename_spares_a_file_that_took_the_new_name)
{
    start_offline();
    assert_ok(try_rename(DOC, "new"));
    they_put("new", text("theirs"));
    assert_both_versions("new", text("theirs"), OLD);
}

TEST(both_make_a_directory)
{
    start_offline();
    assert_ok(try_mkdir("dir"));
    save_file("dir/ours", text("ours"));
    they_put("dir/theirs", text("theirs"));
    upload();
    assert_no_conflict();
    assert_text(list("dir"), "ours theirs");
}

TEST(they_remove_the_directory_of_our_new_file)
{
    they_mkdir("a/b");
    start_offline();
    save_file("a/b/file", text("ours"));
    they_remove("a");
    upload();
    assert_on_server("a/b/file", text("ours"));
}

TEST(our_own_changes_never_conflict)
{
    mount_and_browse();
    for (unsigned seed = 0; seed < 4; seed++) {
        save_file(DOC, pattern(seed, 1000));
        upload();
        append_to(DOC, text("more"));
        if (seed % 2) {
            stop_mount();
            start_mount();
        }
        save_file("temporary", pattern(seed, 2000));
        assert_ok(try_rename("temporary", DOC));
        upload();
        assert_no_conflict();
        assert_on_server(DOC, pattern(seed, 2000));
    }
    assert_ok(try_unlink(DOC));
    upload();
    assert_tree("");
}

/* A server moves the mtime when it closes the handle of a broken connection, however late. */
TEST(a_moved_mtime_over_the_same_bytes_is_no_conflict)
{
    mount_and_browse();
    TRAP(.match.has_data = true, .after = true, .breaks = true);
    save_file(DOC, pattern(1, MIB));
    upload();
    assert_soon(is_cached(DOC));
    they_set_mtime(DOC, server_attr(DOC).mtime + TICKS_PER_SECOND);
    append_to(DOC, text("more"));
    upload();
    assert_no_conflict();
    assert_on_server(DOC, patched(pattern(1, MIB), MIB, text("more")));

    assert_soon(is_cached(DOC));
    they_set_mtime(DOC, server_attr(DOC).mtime + TICKS_PER_SECOND);
    assert_ok(try_unlink(DOC));
    upload();
    assert_tree("");
}

TEST(they_rewrite_a_file_whose_upload_was_cut_short)
{
    mount_and_browse();
    fake_go_offline();
    save_file("file", pattern(1, 3 * MIB));
    TRAP(.match.has_data = true, .skip = 1, .after = true, .run = fake_go_offline);
    fake_go_online();
    assert_soon(fake_traps_sprung());
    kill_mount();

    they_write("file", 0, text("theirs"));
    GBytes *theirs = on_server("file");
    fake_go_online();
    start_mount();
    assert_both_versions("file", theirs, pattern(1, 3 * MIB));
}

TEST(a_daemon_that_dies_at_any_request_leaves_one_whole_copy)
{
    for (unsigned position = 0;; position++) {
        start_over();
        set_context(format("%s request %u", position % 2 ? "after" : "before", position / 2 + 1));
        start_offline();
        write_into(DOC, 100, text("ours"));
        they_rewrite(DOC, text("theirs"));
        TRAP(.skip = position / 2, .after = position % 2, .run = fake_go_offline);
        upload_despite_accident();
        if (!fake_traps_sprung())
            return;
        stop_mount();
        fake_go_online();
        start_mount();
        upload();
        assert_on_server(DOC, text("theirs"));
        assert_on_server(conflict_copy(), patched(OLD, 100, text("ours")));
    }
}

/* Their program keeps our upload out, and then saves in place. We have none of the old bytes. */
static void meet_a_busy_file(void)
{
    they_put(DOC, pattern(1, KIB));
    mount_and_browse();
    fake_go_offline();
    write_into(DOC, 0, text("ours"));
    TRAP(.match.ops = OP(WRITE), .repeats = true, .error = -EBUSY);
    upload_despite_accident();
    assert_soon(mount_status()->refused_changes);
    assert_fails(try_sync(), EREMOTEIO);
    fake_go_offline();
    fake_release();
    they_rewrite(DOC, pattern(2, KIB));
}

TEST(an_upload_that_was_kept_out_still_checks_the_version)
{
    meet_a_busy_file();
    upload();
    assert_on_server(DOC, pattern(2, KIB));
    assert_bytes(part_on_server(conflict_copy(), 0, 4), text("ours"));
}

TEST(so_does_the_next_mount)
{
    meet_a_busy_file();
    kill_mount();
    start_mount();
    upload();
    assert_on_server(DOC, pattern(2, KIB));
    assert_bytes(part_on_server(conflict_copy(), 0, 4), text("ours"));
}

TEST(so_does_a_removal_that_follows_it)
{
    meet_a_busy_file();
    assert_ok(try_unlink(DOC));
    upload();
    assert_on_server(DOC, pattern(2, KIB));
}

TEST(a_repeated_rename_spares_their_new_file)
{
    they_put("log", text("ours"));
    mount_and_browse();
    fake_go_offline();
    assert_ok(try_rename("log", "log.1"));
    TRAP(.match.ops = OP(RENAME), .after = true, .run = fake_go_offline);
    upload_despite_accident();
    kill_mount();
    they_put("log", text("theirs"));
    start_mount();
    upload();
    assert_tree("log log.1");
    assert_on_server("log", text("theirs"));
    assert_reads("log.1", text("ours"));
}

TEST(two_long_names_get_a_copy_each)
{
    g_autofree char *stem = g_strnfill(200, 'n');

    mount_and_browse();
    fake_go_offline();
    for (unsigned i = 0; i < 8; i++) {
        save_file(format("%s%u", stem, i), text(format("ours %u", i)));
        they_put(format("%s%u", stem, i), text("theirs"));
    }
    upload();

    g_auto(GStrv) copies = g_strsplit(paths_on_server("*.conflict-*"), " ", -1);
    assert_count(g_strv_length(copies), 8);
    assert_count(mount_status()->counters.conflicts, 8);
    assert_count(log_count(MATCH(.ops = OP(UNLINK))), 0);
}

static void take_the_copys_name(void)
{
    g_autoptr(GBytes) other = g_bytes_new_static("other", 5);

    they_put(log_last(MATCH(.path = "*.conflict-*")).path, other);
}

TEST(a_machine_of_the_same_name_keeps_its_copy)
{
    for (unsigned cached = 0; cached < 2; cached++) {
        start_over();
        they_put(DOC, OLD);
        mount_and_browse();
        if (cached)
            cache_file(DOC);
        fake_go_offline();
        write_into(DOC, 0, text("ours"));
        they_append(DOC, text("theirs"));
        TRAP(.match.steps = INTENT_CREATE, .run = take_the_copys_name);
        upload();

        g_auto(GStrv) copies = g_strsplit(paths_on_server("*.conflict-*"), " ", -1);
        assert_count(g_strv_length(copies), 2);
        assert_on_server(copies[0], text("other"));
        assert_on_server(copies[1], patched(OLD, 0, text("ours")));
        assert_count(mount_status()->counters.conflicts, 1);
    }
}

#ifdef CIFSCACHE_FAULTS
TEST(a_copy_stays_whole_wherever_the_journal_stops)
{
    for (unsigned call = 1;; call++) {
        start_over();
        set_context(format("call %u", call));
        they_put(DOC, pattern(1, KIB));
        mount_and_browse();
        cache_file(DOC);
        fake_go_offline();
        write_into(DOC, 100, text("ours"));
        they_rewrite(DOC, text("theirs"));
        disk_faults_set(format("area=journal,writes,from=%u", call));
        upload_despite_accident();

        bool finished = !mount_status()->pending_changes;
        kill_mount();
        disk_faults_set(NULL);
        start_mount();
        upload();
        assert_on_server(DOC, text("theirs"));
        assert_on_server(conflict_copy(), patched(pattern(1, KIB), 100, text("ours")));
        if (finished)
            return;
    }
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        WRITEBACK(both_edit_a_file),
        WRITEBACK(their_edit_keeps_the_size),
        WRITEBACK(their_new_file_has_the_size_and_the_mtime_of_the_old_one),
        WRITEBACK(both_append),
        WRITEBACK(both_create_a_file),
        WRITEBACK(what_was_never_cached_comes_from_their_version),
        WRITEBACK(they_remove_the_file_that_we_edit),
        WRITEBACK(they_put_a_directory_in_its_place),
        WRITEBACK(they_rotate_a_log_that_we_created_and_hold_open),
        WRITEBACK(we_truncate_a_log_that_they_replaced),
        WRITEBACK(a_descriptor_goes_on_writing_to_the_copy),
        WRITEBACK(a_later_rename_moves_our_copy_and_not_their_file),
        WRITEBACK(a_removal_spares_their_edit),
        WRITEBACK(a_removal_spares_a_directory_that_they_filled),
        WRITEBACK(a_new_mtime_is_dropped_if_they_edited_the_file),
        WRITEBACK(a_save_by_rename_spares_their_edit),
        WRITEBACK(a_rename_spares_a_file_that_took_the_new_name),
        WRITEBACK(both_make_a_directory),
        WRITEBACK(they_remove_the_directory_of_our_new_file),
        WRITEBACK(our_own_changes_never_conflict),
        WRITEBACK(a_moved_mtime_over_the_same_bytes_is_no_conflict),
        WRITEBACK(they_rewrite_a_file_whose_upload_was_cut_short),
#ifdef CIFSCACHE_FAULTS
        WRITEBACK(a_copy_stays_whole_wherever_the_journal_stops),
#endif
        WRITEBACK(two_long_names_get_a_copy_each),
        WRITEBACK(a_machine_of_the_same_name_keeps_its_copy),
        WRITEBACK(a_repeated_rename_spares_their_new_file),
        WRITEBACK(an_upload_that_was_kept_out_still_checks_the_version),
        WRITEBACK(so_does_the_next_mount),
        WRITEBACK(so_does_a_removal_that_follows_it),
        WRITEBACK(a_daemon_that_dies_at_any_request_leaves_one_whole_copy),
    };

    return RUN_TESTS(tests);
}
