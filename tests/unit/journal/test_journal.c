#include <errno.h>
#include <sys/stat.h>

#include "scratch.h"

static const struct change_progress no_progress;

static uint64_t disk_usage(const struct scratch *scratch)
{
    g_autoptr(GPtrArray) paths = scratch_files(scratch, ".log");
    uint64_t total = 0;
    for (unsigned i = 0; i < paths->len; i++) {
        struct stat status;
        total += stat(paths->pdata[i], &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
    }
    return total;
}

static void await_usage(const struct scratch *scratch, uint64_t most)
{
    struct journal_status status = {.used = UINT64_MAX};
    for (usec_t end = clock_now() + 30 * SECOND; status.used > most && clock_now() < end;) {
        g_usleep(MILLISECOND);
        journal_status(scratch->journal, &status);
    }
    assert_in_range(status.used, 0, most);
    assert_in_range(disk_usage(scratch), 0, 2 * most);
}

/* tests/unit/journal/format-1 holds this journal as the first release wrote it. */
static void write_example(struct journal *journal)
{
    finish_and_release(journal, add_file(journal, "uploaded", 10));
    uint64_t id = add_file(journal, "dir/caf\xc3\xa9.txt", 300);
    struct change_edit cut = {.kind = EDIT_TRUNCATE, .value = UINT64_C(5) << 32, .time = -7};
    assert_int_equal(journal_edit(journal, id, &cut, NULL), 0);
    struct change_record move = {.kind = CHANGE_RENAME,
                                 .flags = CHANGE_REPLACES,
                                 .time = 99,
                                 .path = "a",
                                 .to = "b",
                                 .keep = ""};
    assert_int_equal(journal_begin(journal, &move, &no_progress, &id), 0);
    struct change_progress progress = {CHANGE_STARTED,
                                       {{.mtime = 1, .size = 2, .id = 3, .flags = 1}, 4},
                                       {{.mtime = -5, .size = 6, .id = 7, .flags = 2}, 8}};
    assert_int_equal(journal_update(journal, id, &progress), 0);
}

static void assert_subject(const struct change_subject *seen, struct change_subject expected)
{
    assert_int_equal(seen->base.mtime, expected.base.mtime);
    assert_int_equal(seen->base.size, expected.base.size);
    assert_int_equal(seen->base.id, expected.base.id);
    assert_int_equal(seen->base.flags, expected.base.flags);
    assert_int_equal(seen->diverted_at, expected.diverted_at);
}

static void assert_example(const struct scratch *scratch)
{
    assert_int_equal(scratch->changes->len, 2);
    assert_string_equal(CHANGE(scratch, 0)->record.path, "dir/caf\xc3\xa9.txt");
    assert_int_equal(CHANGE(scratch, 0)->record.flags, 0);
    const struct seen_change *move = CHANGE(scratch, 1);
    assert_int_equal(move->record.kind, CHANGE_RENAME);
    assert_int_equal(move->record.flags, CHANGE_REPLACES);
    assert_int_equal(move->record.time, 99);
    assert_string_equal(move->record.to, "b");
    assert_null(move->record.silly);
    assert_string_equal(move->record.keep, "");
    assert_int_equal(move->progress.state, CHANGE_STARTED);
    assert_subject(&move->progress.subject,
                   (struct change_subject){{.mtime = 1, .size = 2, .id = 3, .flags = 1}, 4});
    assert_subject(&move->progress.victim,
                   (struct change_subject){{.mtime = -5, .size = 6, .id = 7, .flags = 2}, 8});

    assert_int_equal(scratch->edits->len, 2);
    assert_int_equal(EDIT(scratch, 0)->length, 300);
    assert_true(has_tagged_data(scratch->journal, EDIT(scratch, 0)));
    assert_int_equal(EDIT(scratch, 1)->kind, EDIT_TRUNCATE);
    assert_int_equal(EDIT(scratch, 1)->value, UINT64_C(5) << 32);
    assert_int_equal(EDIT(scratch, 1)->time, -7);
}

static void unfinished_changes_come_back(void **state)
{
    struct scratch *scratch = *state;
    scratch_reopen(scratch);
    uint64_t identity = journal_identity(scratch->journal);
    write_example(scratch->journal);
    scratch_reopen(scratch);
    assert_example(scratch);
    assert_int_equal(journal_identity(scratch->journal), identity);
    assert_true(add_file(scratch->journal, "later", 0) > CHANGE(scratch, 1)->id);
}

static void the_first_format_still_opens(void **state)
{
    struct scratch *scratch = *state;
    assert_int_equal(g_mkdir_with_parents(scratch->slot, 0700), 0);
    const char *names[] = {"head", "0000000000000080.log"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *from = g_build_filename(g_getenv("FIXTURES"), "format-1", names[i], NULL);
        g_autofree char *to = g_build_filename(scratch->slot, names[i], NULL);
        g_autofree char *bytes = NULL;
        size_t length = 0;
        assert_true(g_file_get_contents(from, &bytes, &length, NULL));
        assert_true(g_file_set_contents(to, bytes, (ssize_t)length, NULL));
    }
    scratch_reopen(scratch);
    assert_example(scratch);
}

static void a_full_journal_refuses_records_and_still_drains(void **state)
{
    struct scratch *scratch = *state;
    scratch->config.journal_size = MB;
    scratch_reopen(scratch);
    uint64_t id = add_file(scratch->journal, "big", 0);
    struct change_edit edit;
    unsigned writes = 0;
    while (write_tagged(scratch->journal, id, writes, 128 * KB, &edit) == 0)
        writes++;
    assert_int_equal(writes, 7);
    assert_int_equal(write_tagged(scratch->journal, id, 0, 128 * KB, &edit), -ENOSPC);
    assert_in_range(disk_usage(scratch), 0, MB);
    assert_int_equal(journal_update(scratch->journal, id, &no_progress), 0);
    finish_and_release(scratch->journal, id);

    finish_and_release(scratch->journal, add_file(scratch->journal, "at once", 900 * KB));
    await_usage(scratch, 0);
}

static void data_stays_readable_until_it_is_released(void **state)
{
    struct scratch *scratch = *state;
    scratch->config.journal_size = MB;
    scratch_reopen(scratch);
    uint64_t id = add_file(scratch->journal, "open", 0);
    struct change_edit edit;
    assert_int_equal(write_tagged(scratch->journal, id, 1, 50 * KB, &edit), 0);
    assert_int_equal(journal_finish(scratch->journal, id), 0);
    for (int i = 0; i < 30; i++)
        finish_and_release(scratch->journal, add_file(scratch->journal, "other", 100 * KB));
    assert_true(has_tagged_data(scratch->journal, &edit));
    journal_release(scratch->journal, id);
    await_usage(scratch, 0);
}

static void stuck_changes_hold_little_space(void **state)
{
    struct scratch *scratch = *state;
    scratch->config.journal_size = MB;
    scratch_reopen(scratch);
    for (int i = 0; i < 40; i++) {
        add_file(scratch->journal, "stuck", 100);
        finish_and_release(scratch->journal, add_file(scratch->journal, "passing", 128 * KB));
    }
    await_usage(scratch, 40 * (8 * KB));
    scratch_reopen(scratch);
    await_usage(scratch, 40 * (8 * KB));
    assert_int_equal(scratch->edits->len, 40);
    for (int i = 0; i < 40; i++)
        assert_true(has_tagged_data(scratch->journal, EDIT(scratch, i)));
}

static void each_mount_has_its_own_journal_and_pending_ones_go_first(void **state)
{
    struct scratch *scratch = *state;
    struct journal *first = NULL;
    char *cause = NULL;
    assert_int_equal(journal_open(&scratch->config, &first, &cause), 0);
    scratch_reopen(scratch);
    assert_int_not_equal(journal_identity(first), journal_identity(scratch->journal));
    write_example(scratch->journal);
    journal_close(first);
    scratch_reopen(scratch);
    assert_example(scratch);
}

static void files_are_private(void **state)
{
    struct scratch *scratch = *state;
    scratch_reopen(scratch);
    write_example(scratch->journal);
    g_autoptr(GPtrArray) paths = scratch_files(scratch, "");
    g_ptr_array_add(paths, g_strdup(scratch->slot));
    assert_int_equal(paths->len, 3);
    for (unsigned i = 0; i < paths->len; i++) {
        struct stat status;
        assert_int_equal(stat(paths->pdata[i], &status), 0);
        assert_int_equal(status.st_mode & 077, 0);
    }
}

static void an_unusable_folder_matters_only_with_writeback(void **state)
{
    struct scratch *scratch = *state;
    assert_true(g_file_set_contents(scratch->config.state_dir, "", 0, NULL));
    g_autofree char *cause = NULL;
    assert_int_equal(journal_open(&scratch->config, &scratch->journal, &cause), -ENOTDIR);
    assert_non_null(strstr(cause, scratch->config.state_dir));

    scratch->config.writeback = false;
    scratch_reopen(scratch);
    struct change_record record = {.kind = CHANGE_MKDIR, .path = "dir"};
    uint64_t id = 0;
    assert_int_equal(journal_begin(scratch->journal, &record, &no_progress, &id), -ENOTDIR);
    assert_int_equal(journal_sync(scratch->journal), 0);
}

static void paths_that_leave_the_share_are_refused(void **state)
{
    struct scratch *scratch = *state;
    scratch_reopen(scratch);
    char *paths[] = {"..", "a/../b", "/a", "a//b", NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct change_record record = {.kind = CHANGE_UNLINK, .path = paths[i]};
        uint64_t id = 0;
        assert_int_equal(journal_begin(scratch->journal, &record, &no_progress, &id), -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(unfinished_changes_come_back),
        scratch_test(the_first_format_still_opens),
        scratch_test(a_full_journal_refuses_records_and_still_drains),
        scratch_test(data_stays_readable_until_it_is_released),
        scratch_test(stuck_changes_hold_little_space),
        scratch_test(each_mount_has_its_own_journal_and_pending_ones_go_first),
        scratch_test(files_are_private),
        scratch_test(an_unusable_folder_matters_only_with_writeback),
        scratch_test(paths_that_leave_the_share_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
