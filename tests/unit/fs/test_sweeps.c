/*
 * Sweeps of the uploader. Each runs several kinds of edit again and again, with one accident at the
 * first request, then at the second, and so on until the edit ends before the accident.
 */
#include "rig.h"

#define NO_FILE UINT64_MAX
#define OLD_BYTES (400 * KIB)
#define STEPS_MAX 3
#define REQUESTS_MAX 40
#define SOME_DATE 1500000000
#define DATA MATCH(.has_data = true)

/* A write; without a length, a truncation to `offset`. All zeros end a list. */
struct step {
    uint64_t offset;
    uint64_t length;
    bool pauses; /* until the data is on its way, so that the next step is another batch */
};

struct edit {
    const char *name;
    uint64_t old_size;
    bool cached;
    int flags;
    struct step steps[STEPS_MAX];
    bool protects; /* ends by setting the mtime and making the file read-only */
};

enum {
    SMALL_NEW,
    LARGE_NEW,
    SPARSE_NEW,
    TWO_BATCHES,
    PATCH_CACHED,
    PATCH_UNCACHED,
    APPEND,
    REWRITE,
    CUT_AND_EXTEND,
    EDIT_KINDS,
};

#define PUT(offset, length)                                                                        \
    {                                                                                              \
        offset, length, false                                                                      \
    }
#define PUT_AND_PAUSE(offset, length)                                                              \
    {                                                                                              \
        offset, length, true                                                                       \
    }
#define RESIZE(size)                                                                               \
    {                                                                                              \
        size, 0, false                                                                             \
    }
#define NEW_FILE .old_size = NO_FILE, .cached = true, .flags = O_CREAT
#define CACHED_FILE .old_size = OLD_BYTES, .cached = true

static const struct edit edits[EDIT_KINDS] = {
    [SMALL_NEW] = {"a small new file", NEW_FILE, .steps = {PUT(0, 100)}, .protects = true},
    [LARGE_NEW] = {"a large new file", NEW_FILE, .steps = {PUT(0, 600 * KIB)}, .protects = true},
    [SPARSE_NEW] = {"a sparse file", NEW_FILE,
                    .steps = {PUT(10, 10), PUT(200 * KIB, 10), RESIZE(400 * KIB)}},
    [TWO_BATCHES] = {"two batches", NEW_FILE, .steps = {PUT_AND_PAUSE(0, MIB), PUT(7, 100)}},
    [PATCH_CACHED] = {"patches", CACHED_FILE,
                      .steps = {PUT(70 * KIB, 100 * KIB), PUT(300 * KIB, 10)}},
    [PATCH_UNCACHED] = {"uncached patches", OLD_BYTES,
                        .steps = {PUT(70 * KIB, 10), PUT(300 * KIB, 10)}},
    [APPEND] = {"an append", OLD_BYTES, .flags = O_APPEND, .steps = {PUT(OLD_BYTES, 10)}},
    [REWRITE] = {"a rewrite", CACHED_FILE, .flags = O_TRUNC, .steps = {PUT(0, 600 * KIB)}},
    [CUT_AND_EXTEND] = {"a cut", CACHED_FILE, .steps = {RESIZE(100 * KIB), PUT(200 * KIB, 10)}},
};

static const struct fs_attr_change protection = {
    .has_mtime = true,
    .mtime.tv_sec = SOME_DATE,
    .has_mode = true,
    .mode = 0444,
};

struct round {
    const struct edit *edit;
    GBytes *ours; /* the file as the program left it */
    int error;    /* the first that the program saw */
};

static int apply_step(Descriptor *file, const struct step *step, struct round *round)
{
    if (!step->length) {
        round->ours = resized(round->ours, step->offset);
        return try_ftruncate(file, step->offset);
    }

    GBytes *data = pattern(2, step->length);
    round->ours = patched(round->ours, step->offset, data);
    return round->edit->flags & O_APPEND ? try_write(file, data)
                                         : try_pwrite(file, step->offset, data);
}

static void restart_daemon(void)
{
    stop_mount();
    fake_go_online();
    start_mount();
}

/* False if the edit took too few requests to reach the trap. */
static bool play(const struct edit *edit, struct trap trap, struct round *round)
{
    GBytes *old = edit->old_size == NO_FILE ? NULL : pattern(1, edit->old_size);

    *round = (struct round){edit, old && !(edit->flags & O_TRUNC) ? old : text(""), 0};
    if (old)
        they_put("file", old);
    mount_and_browse();
    if (old && edit->cached)
        cache_file("file");
    fake_close_handles();
    if (config->writeback)
        fake_go_offline();

    /* Before the open has returned, a file that takes the name is the one to be edited. */
    Descriptor *file = open_file("file", O_WRONLY | edit->flags);
    log_clear();
    fake_add_trap(trap);
    for (const struct step *step = edit->steps; step < edit->steps + STEPS_MAX; step++) {
        if (!round->error && (step->offset || step->length))
            round->error = apply_step(file, step, round);
        if (step->pauses && !config->writeback)
            assert_soon(fake_traps_sprung() || log_bytes(DATA) >= step->length);
    }
    if (!round->error && edit->protects)
        round->error = try_fsetattr(file, protection);

    int close_error = try_close(file);
    round->error = round->error ? round->error : close_error;
    upload_despite_accident();
    if (trap.run == fake_go_offline)
        restart_daemon();
    upload();

    bool sprung = fake_traps_sprung();
    fake_release();
    return sprung;
}

static void sweep_edit(const struct edit *edit, struct trap trap,
                       void (*judge)(const struct round *round))
{
    for (unsigned position = 0;; position++) {
        struct round round;

        start_over();
        trap.skip = position / 2;
        trap.after = position % 2;
        set_context(format("%s, %s request %u", edit->name, trap.after ? "after" : "before",
                           trap.skip + 1));
        assert_that(trap.skip < REQUESTS_MAX);
        if (!play(edit, trap, &round)) {
            assert_that(position > 0);
            return;
        }
        judge(&round);
    }
}

static void sweep(struct trap trap, void (*judge)(const struct round *round))
{
    for (unsigned kind = 0; kind < EDIT_KINDS; kind++)
        sweep_edit(&edits[kind], trap, judge);
}

static void expect_our_file(const struct round *round)
{
    /* Old bytes that were never cached cannot be told from those of another client. */
    if (round->error == -EIO && round->edit == &edits[PATCH_UNCACHED] && !config->writeback) {
        assert_reads("file", on_server("file"));
        return;
    }
    assert_ok(round->error);
    assert_tree("file");
    assert_on_server("file", round->ours);
    assert_reads("file", round->ours);
    if (round->edit->protects) {
        assert_count(server_attr("file").mtime, SOME_DATE * TICKS_PER_SECOND);
        assert_count(server_attr("file").flags, ATTR_READONLY);
    }
}

TEST(a_connection_breaks)
{
    sweep((struct trap){.breaks = true}, expect_our_file);
}

TEST(the_server_restarts_and_loses_data)
{
    sweep((struct trap){.run = fake_restart_losing_data}, expect_our_file);
}

TEST(the_server_restarts_and_loses_sizes)
{
    sweep((struct trap){.run = fake_restart_losing_sizes}, expect_our_file);
}

TEST(the_link_goes_and_the_daemon_restarts)
{
    sweep((struct trap){.run = fake_go_offline}, expect_our_file);
}

static void expect_our_file_or_the_error(const struct round *round)
{
    if (config->writeback || !round->error) {
        expect_our_file(round);
        return;
    }
    assert_fails(round->error, ENOSPC);
    assert_reads("file", on_server("file"));
}

TEST(the_server_refuses_one_write)
{
    sweep((struct trap){.match = DATA, .error = -ENOSPC}, expect_our_file_or_the_error);
}

static void they_take_the_name(void)
{
    g_autoptr(GBytes) theirs = g_bytes_new_static("theirs", 6);

    if (server_attr("file").id)
        they_rename("file", "moved");
    they_put("file", theirs);
}

static void they_take_the_name_in_a_break(void)
{
    they_take_the_name();
    fake_break_connections();
}

static void expect_both_files(const struct round *round)
{
    assert_on_server("file", text("theirs"));
    if (round->error && !config->writeback) {
        assert_that(round->error == -ESTALE || round->error == -EIO);
        return;
    }
    assert_ok(round->error);
    if (!*conflict_copy()) {
        assert_on_server("moved", round->ours);
        return;
    }

    /* What the cache never had, a copy takes from their file. */
    const struct step *last = &round->edit->steps[round->edit == &edits[PATCH_UNCACHED]];
    assert_that(config->writeback);
    if (round->edit->cached)
        assert_on_server(conflict_copy(), round->ours);
    else
        assert_bytes(part_on_server(conflict_copy(), last->offset, last->length),
                     pattern(2, last->length));
}

TEST(they_replace_the_file)
{
    sweep((struct trap){.run = they_take_the_name}, expect_both_files);
}

TEST(they_replace_the_file_while_the_connection_breaks)
{
    sweep((struct trap){.run = they_take_the_name_in_a_break}, expect_both_files);
}

static void they_edit_the_start(void)
{
    g_autoptr(GBytes) theirs = g_bytes_new_static("theirs", 6);

    they_write("file", 0, theirs);
}

static void they_edit_the_start_in_a_restart(void)
{
    they_edit_the_start();
    fake_restart_losing_data();
}

static void expect_both_edits(const struct round *round)
{
    assert_bytes(part_on_server("file", 0, 6), text("theirs"));
    assert_ok(round->error);
    if (*conflict_copy())
        assert_on_server(conflict_copy(), round->ours);
    else
        assert_on_server("file", patched(round->ours, 0, text("theirs")));
}

TEST(they_edit_another_part)
{
    sweep_edit(&edits[PATCH_CACHED], (struct trap){.run = they_edit_the_start}, expect_both_edits);
}

TEST(they_edit_another_part_and_the_server_restarts)
{
    sweep_edit(&edits[PATCH_CACHED], (struct trap){.run = they_edit_the_start_in_a_restart},
               expect_both_edits);
}

static void they_add_to_the_end(void)
{
    g_autoptr(GBytes) theirs = g_bytes_new_static("theirs", 6);

    they_append("file", theirs);
}

static void they_add_to_the_end_in_a_break(void)
{
    they_add_to_the_end();
    fake_break_connections();
}

static void expect_our_patches_and_their_end(const struct round *round)
{
    assert_ok(round->error);
    assert_bytes(part_on_server("file", OLD_BYTES, KIB), text("theirs"));
    if (*conflict_copy())
        assert_on_server(conflict_copy(), round->ours);
    else
        assert_on_server("file", patched(round->ours, OLD_BYTES, text("theirs")));
    fake_break_watch();
    assert_reads("file", on_server("file"));
}

TEST(they_append_while_we_patch)
{
    sweep_edit(&edits[PATCH_CACHED], (struct trap){.run = they_add_to_the_end},
               expect_our_patches_and_their_end);
}

static void expect_both_appends_once(const struct round *round)
{
    GBytes *ours = pattern(2, round->edit->steps[0].length);
    GBytes *ours_first = patched(ours, g_bytes_get_size(ours), text("theirs"));
    GBytes *theirs_first = patched(text("theirs"), 6, ours);
    GBytes *end = part_on_server("file", OLD_BYTES, KIB);

    assert_ok(round->error);
    if (*conflict_copy())
        assert_bytes(part_on_server(conflict_copy(), OLD_BYTES, g_bytes_get_size(ours)), ours);
    assert_that(g_bytes_equal(end, ours_first) ||
                g_bytes_equal(end, *conflict_copy() ? text("theirs") : theirs_first));
}

TEST(both_append)
{
    sweep_edit(&edits[APPEND], (struct trap){.run = they_add_to_the_end}, expect_both_appends_once);
}

TEST(both_append_and_the_connection_breaks)
{
    sweep_edit(&edits[APPEND], (struct trap){.run = they_add_to_the_end_in_a_break},
               expect_both_appends_once);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_MODES(a_connection_breaks),
        BOTH_MODES(the_server_restarts_and_loses_data),
        BOTH_MODES(the_server_restarts_and_loses_sizes),
        WRITEBACK(the_link_goes_and_the_daemon_restarts),
        BOTH_MODES(the_server_refuses_one_write),
        BOTH_MODES(they_replace_the_file),
        BOTH_MODES(they_replace_the_file_while_the_connection_breaks),
        BOTH_MODES(they_edit_another_part),
        BOTH_MODES(they_edit_another_part_and_the_server_restarts),
        BOTH_MODES(they_append_while_we_patch),
        BOTH_MODES(both_append),
        BOTH_MODES(both_append_and_the_connection_breaks),
    };

    return RUN_TESTS(tests);
}
