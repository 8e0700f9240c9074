/* When an answer may come from the cache, and what ends that. */
#include "rig.h"

#define READS MATCH(.ops = OP(READ))
#define LISTINGS MATCH(.ops = OP(LIST))
#define BIG (4 * MIB)

static int stat_error(const char *path)
{
    struct fs_entry entry;

    return try_stat(path, &entry);
}

static void trust_nothing(void)
{
    config->file_actimeo = config->dir_actimeo = 0;
}

TEST(a_trusted_answer_costs_no_request)
{
    they_put("dir/file", pattern(1, 300 * KIB));
    mount_and_browse();
    cache_file("dir/file");
    assert_count(log_bytes(READS), 300 * KIB);

    log_clear();
    assert_text(list("dir"), "file");
    assert_count(stat_of("dir/file").st_size, 300 * KIB);
    assert_fails(stat_error("dir/missing"), ENOENT);
    assert_reads("dir/file", pattern(1, 300 * KIB));
    assert_count(log_count(ANY_REQUEST), 0);
}

TEST(no_answer_outlives_actimeo)
{
    they_put("edited", text("old"));
    they_put("removed", text("old"));
    trust_nothing();
    mount_and_browse();
    cache_file("edited");
    assert_fails(stat_error("added"), ENOENT);

    they_rewrite("edited", text("new"));
    they_remove("removed");
    they_put("added", text("here"));
    assert_reads("edited", text("new"));
    assert_fails(stat_error("removed"), ENOENT);
    assert_reads("added", text("here"));
    assert_text(list(""), "added edited");
}

TEST(the_kernel_gets_no_more_than_what_is_left_of_actimeo)
{
    struct fs_entry entry;

    they_put("file", text("data"));
    mount_and_browse();

    usec_t listed_by = clock_now();
    usec_t asked_at;
    assert_soon((asked_at = clock_now()) > listed_by + 50 * MILLISECOND);
    assert_ok(try_stat("file", &entry));
    assert_between(entry.attr_lifetime, 1, config->file_actimeo - (asked_at - listed_by));
}

TEST(an_unchanged_file_is_not_fetched_again)
{
    they_put("file", pattern(1, MIB));
    trust_nothing();
    start_mount();
    cache_file("file");
    fake_close_handles();

    log_clear();
    assert_reads("file", pattern(1, MIB));
    assert_count(log_count(READS), 0);
}

TEST(after_a_remount_one_listing_vouches_for_every_file)
{
    const unsigned files = 20;

    for (unsigned i = 0; i < files; i++)
        they_put(format("file%u", i), pattern(1, 100 + i));
    mount_and_browse();
    for (unsigned i = 0; i < files; i++)
        cache_file(format("file%u", i));
    ino_t ino = stat_of("file0").st_ino;
    stop_mount();
    they_rewrite("file7", pattern(2, 107));

    log_clear();
    start_mount();
    for (unsigned i = 0; i < files; i++)
        assert_reads(format("file%u", i), pattern(i == 7 ? 2 : 1, 100 + i));
    assert_count(log_count(LISTINGS), 1);
    assert_count(log_count(READS), 1);
    /* The first two files are confirmed, and from then on it is a walk. */
    assert_count(log_count(ANY_REQUEST), 2 + 2);
    assert_count(stat_of("file0").st_ino, ino);
}

TEST(the_id_is_part_of_the_version)
{
    they_put("file", text("old"));
    trust_nothing();
    start_mount();
    cache_file("file");

    int64_t mtime = server_attr("file").mtime;
    they_put("file", text("new"));
    they_set_mtime("file", mtime);
    assert_reads("file", text("new"));
}

TEST(the_watch_ends_trust_early)
{
    they_put("edited", text("old"));
    they_put("removed", text("old"));
    mount_and_browse();
    cache_file("edited");
    ino_t ino = stat_of("edited").st_ino;
    Descriptor *file = open_file("edited", O_RDONLY);

    they_rewrite("edited", text("newer"));
    fake_report(CHANGED_MODIFIED, "edited", NULL);
    assert_soon(kernel_dropped_data(ino));
    assert_bytes(read_at(file, 0, KIB), text("newer"));

    they_remove("removed");
    fake_report(CHANGED_REMOVED, "removed", NULL);
    assert_soon(stat_error("removed") == -ENOENT);

    they_put("added", text("here"));
    fake_report(CHANGED_ADDED, "added", NULL);
    assert_soon(stat_error("added") == 0);
}

TEST(the_watch_reveals_an_edit_that_keeps_the_version)
{
    they_put("file", text("old"));
    start_mount();
    cache_file("file");

    int64_t mtime = server_attr("file").mtime;
    they_write("file", 0, text("new"));
    they_set_mtime("file", mtime);
    fake_report(CHANGED_MODIFIED, "file", NULL);
    assert_soon(g_bytes_equal(contents_of("file"), text("new")));
}

TEST(a_reported_rename_keeps_the_cached_data)
{
    they_put("before", pattern(1, 200 * KIB));
    mount_and_browse();
    cache_file("before");

    log_clear();
    they_rename("before", "after");
    fake_report(CHANGED_RENAMED, "before", "after");
    assert_soon(stat_error("after") == 0);
    assert_reads("after", pattern(1, 200 * KIB));
    assert_count(log_count(READS), 0);
    assert_fails(stat_error("before"), ENOENT);
}

TEST(a_gap_in_the_watch_ends_all_trust)
{
    they_put("file", text("1"));
    mount_and_browse();

    they_append("file", text("2"));
    fake_break_watch();
    assert_count(stat_of("file").st_size, 2);

    they_append("file", text("3"));
    fake_report_overflow();
    assert_soon(stat_of("file").st_size == 3);
}

TEST(what_we_wrote_is_read_back_from_the_cache)
{
    mount_and_browse();
    save_file("file", pattern(1, 2 * MIB));
    upload();
    fake_report(CHANGED_ADDED, "file", NULL);
    fake_report(CHANGED_MODIFIED, "file", NULL);
    assert_reads("file", pattern(1, 2 * MIB));

    fake_break_watch();
    assert_reads("file", pattern(1, 2 * MIB));
    assert_count(log_count(READS), 0);
}

TEST(their_edit_is_not_mistaken_for_the_echo_of_ours)
{
    mount_and_browse();
    save_file("file", text("ours"));
    upload();
    they_rewrite("file", text("theirs"));
    fake_report(CHANGED_MODIFIED, "file", NULL);
    assert_soon(g_bytes_equal(contents_of("file"), text("theirs")));
}

static int list_root(void)
{
    g_autofree char *names = NULL;

    return try_list("", &names);
}

TEST(a_late_listing_does_not_undo_our_changes)
{
    they_put("file", text("old"));
    mount_and_browse();
    Descriptor *file = open_file("file", O_WRONLY);
    assert_ok(try_pwrite(file, 0, text("longer")));

    fake_break_watch();
    TRAP(.match = LISTINGS, .after = true, .holds = true);
    background_start(list_root);
    assert_soon(fake_traps_sprung());
    assert_ok(try_close(file));
    upload();
    fake_release();
    assert_ok(background_result());
    assert_count(stat_of("file").st_size, 6);
    assert_reads("file", text("longer"));
}

static int read_slow_file(void)
{
    g_autoptr(GBytes) bytes = NULL;
    Descriptor *file;
    int error = try_open("slow", O_RDONLY, &file);

    return error ? error : try_pread(file, 0, KIB, &bytes);
}

TEST(a_hit_does_not_wait_behind_a_miss)
{
    they_put("cached", text("here"));
    they_put("slow", text("far away"));
    mount_and_browse();
    cache_file("cached");

    TRAP(.match.path = "slow", .holds = true);
    background_start(read_slow_file);
    assert_soon(fake_traps_sprung());
    assert_reads("cached", text("here"));
    fake_release();
    assert_ok(background_result());
}

TEST(blocks_of_two_versions_are_never_one_file)
{
    they_put("file", pattern(1, BIG));
    start_mount();
    Descriptor *file = open_file("file", O_RDONLY);
    assert_bytes(read_at(file, 0, 4 * KIB), slice(pattern(1, BIG), 0, 4 * KIB));

    fake_close_handles();
    they_rewrite("file", pattern(2, BIG));
    assert_bytes(read_at(file, 3 * MIB, 4 * KIB), slice(pattern(2, BIG), 3 * MIB, 4 * KIB));
    assert_bytes(read_at(file, 0, BIG), pattern(2, BIG));
}

static void assert_old_bytes_or_stale(Descriptor *file, GBytes *old)
{
    for (uint64_t offset = 0; offset < g_bytes_get_size(old); offset += MIB) {
        g_autoptr(GBytes) bytes = NULL;
        int error = try_pread(file, offset, 4 * KIB, &bytes);

        if (error)
            assert_fails(error, ESTALE);
        else
            assert_bytes(bytes, slice(old, offset, 4 * KIB));
    }
}

static void replace_under_reader(Descriptor *file)
{
    fake_close_handles();
    they_put("file", pattern(2, BIG));
    assert_old_bytes_or_stale(file, pattern(1, BIG));
    assert_ok(try_refresh(""));
    assert_reads("file", pattern(2, BIG));
    assert_old_bytes_or_stale(file, pattern(1, BIG));
}

TEST(a_descriptor_never_reads_the_file_that_took_its_name)
{
    they_put("file", pattern(1, BIG));
    start_mount();
    Descriptor *file = open_file("file", O_RDONLY);
    read_at(file, 0, 4 * KIB);
    replace_under_reader(file);
}

TEST(nor_does_one_of_a_file_that_we_created)
{
    config->cache = CACHE_NONE;
    mount_and_browse();
    Descriptor *file = open_file("file", O_RDWR | O_CREAT);
    assert_ok(try_write(file, pattern(1, BIG)));
    assert_ok(try_fsync(file));
    upload();
    replace_under_reader(file);
}

TEST(nor_does_one_with_writes_under_way)
{
    they_put("file", pattern(1, BIG));
    start_mount();
    Descriptor *file = open_file("file", O_RDWR);
    assert_ok(try_pwrite(file, 0, slice(pattern(1, BIG), 0, 2 * MIB)));
    fake_close_handles();
    they_put("file", pattern(2, BIG));
    assert_old_bytes_or_stale(file, pattern(1, BIG));

    /* The upload finds out about the replacement, and has no reason to succeed. */
    try_fsync(file);
    try_sync();
    for (uint64_t offset = 0; offset < BIG; offset += MIB) {
        g_autoptr(GBytes) bytes = NULL;

        /* A conflict copy takes the parts that were never cached from their file. */
        if (!try_pread(file, offset, 4 * KIB, &bytes) && (!config->writeback || offset < 2 * MIB))
            assert_bytes(bytes, slice(pattern(1, BIG), offset, 4 * KIB));
    }
    assert_on_server("file", pattern(2, BIG));
}

TEST(an_outage_is_not_an_answer)
{
    g_autofree char *names = NULL;
    Descriptor *file;

    they_put("cached", text("here"));
    they_put("uncached", text("far away"));
    they_put("unlisted/file", text("far away"));
    trust_nothing();
    start_mount();
    list("");
    cache_file("cached");

    fake_go_offline();
    assert_text(list(""), "cached uncached unlisted");
    assert_reads("cached", text("here"));
    assert_fails(try_list("unlisted", &names), EHOSTDOWN);
    assert_fails(stat_error("unlisted/file"), EHOSTDOWN);

    g_autoptr(GBytes) bytes = NULL;
    int error = try_open("uncached", O_RDONLY, &file);
    assert_fails(error ? error : try_pread(file, 0, KIB, &bytes), EHOSTDOWN);

    fake_go_online();
    assert_reads("unlisted/file", text("far away"));
}

TEST(a_mount_can_start_in_an_outage)
{
    they_put("file", text("here"));
    mount_and_browse();
    cache_file("file");
    stop_mount();

    fake_go_offline();
    start_mount();
    assert_reads("file", text("here"));
    stop_mount();
    remove_cache();
    assert_fails(try_mount(), EHOSTDOWN);
}

TEST(nooffline_serves_nothing_that_has_expired)
{
    they_put("file", text("here"));
    trust_nothing();
    config->offline = false;
    mount_and_browse();
    fake_go_offline();
    assert_fails(stat_error("file"), EHOSTDOWN);
}

TEST(a_refused_login_is_no_outage)
{
    they_put("file", text("here"));
    trust_nothing();
    mount_and_browse();
    fake_refuse_login();
    assert_fails(stat_error("file"), EACCES);
}

TEST(a_strict_cache_asks_at_every_open)
{
    Descriptor *file;

    they_put("file", text("old"));
    config->cache = CACHE_STRICT;
    mount_and_browse();
    cache_file("file");
    they_rewrite("file", text("new"));
    assert_reads("file", text("new"));

    TRAP(.match.path = "file", .repeats = true, .error = -EACCES);
    assert_fails(try_open("file", O_RDONLY, &file), EACCES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEFAULT(a_trusted_answer_costs_no_request),
        DEFAULT(no_answer_outlives_actimeo),
        DEFAULT(the_kernel_gets_no_more_than_what_is_left_of_actimeo),
        DEFAULT(an_unchanged_file_is_not_fetched_again),
        DEFAULT(after_a_remount_one_listing_vouches_for_every_file),
        DEFAULT(the_id_is_part_of_the_version),
        DEFAULT(the_watch_ends_trust_early),
        DEFAULT(the_watch_reveals_an_edit_that_keeps_the_version),
        DEFAULT(a_reported_rename_keeps_the_cached_data),
        DEFAULT(a_gap_in_the_watch_ends_all_trust),
        BOTH_MODES(what_we_wrote_is_read_back_from_the_cache),
        BOTH_MODES(their_edit_is_not_mistaken_for_the_echo_of_ours),
        BOTH_MODES(a_late_listing_does_not_undo_our_changes),
        DEFAULT(a_hit_does_not_wait_behind_a_miss),
        DEFAULT(blocks_of_two_versions_are_never_one_file),
        DEFAULT(a_descriptor_never_reads_the_file_that_took_its_name),
        BOTH_MODES(nor_does_one_of_a_file_that_we_created),
        BOTH_MODES(nor_does_one_with_writes_under_way),
        DEFAULT(an_outage_is_not_an_answer),
        DEFAULT(a_mount_can_start_in_an_outage),
        DEFAULT(nooffline_serves_nothing_that_has_expired),
        DEFAULT(a_refused_login_is_no_outage),
        DEFAULT(a_strict_cache_asks_at_every_open),
    };

    return RUN_TESTS(tests);
}
