/* Damage to what was synced is never taken for the end of the journal, and never gives bad data. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../../src/journal/private.h"
#include "scratch.h"

/* Where the second of three files lies in their segment. */
#define FILE_BYTES (3 * HEADER_BYTES + KB)
#define SECOND_CHANGE FILE_BYTES
#define SECOND_EDIT (SECOND_CHANGE + 2 * HEADER_BYTES)

static void write_three_files(struct scratch *scratch, uint32_t length)
{
    scratch->config.journal_size = MB;
    scratch_reopen(scratch);
    add_file(scratch->journal, "first", length);
    add_file(scratch->journal, "second", length);
    add_file(scratch->journal, "third", length);
    scratch_close(scratch);
}

static void flip(const struct scratch *scratch, const char *name, off_t offset)
{
    g_autoptr(GPtrArray) paths = scratch_files(scratch, name);
    int fd = open(paths->pdata[0], O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    assert_true(pread(fd, &byte, 1, offset) >= 0);
    byte ^= 4;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

/* `expected` lists the changes that come back, with a "!" behind those marked as damaged. */
static void assert_survivors(struct scratch *scratch, const char *expected, unsigned copies)
{
    for (int mounts = 0; mounts < 2; mounts++) {
        scratch_reopen(scratch);
        g_autoptr(GString) seen = g_string_new(NULL);
        for (unsigned i = 0; i < scratch->changes->len; i++) {
            const struct change_record *record = &CHANGE(scratch, i)->record;
            g_string_append_printf(seen, "%s%s%s", i ? " " : "", record->path,
                                   record->flags & CHANGE_DAMAGED ? "!" : "");
        }
        assert_string_equal(seen->str, expected);
        g_autoptr(GPtrArray) kept = scratch_files(scratch, ".damaged");
        assert_int_equal(kept->len, copies);
    }
}

static void damaged_data_fails_its_reads_and_no_others(void **state)
{
    struct scratch *scratch = *state;
    write_three_files(scratch, KB);
    flip(scratch, ".log", SECOND_EDIT + HEADER_BYTES + 500);
    assert_survivors(scratch, "first second! third", 0);
    uint8_t byte = 0;
    assert_int_equal(journal_read(scratch->journal, EDIT(scratch, 1)->position, 1, &byte), -EIO);
    assert_true(has_tagged_data(scratch->journal, EDIT(scratch, 0)));
    assert_true(has_tagged_data(scratch->journal, EDIT(scratch, 2)));
}

static void a_lost_edit_marks_the_files_that_it_could_belong_to(void **state)
{
    write_three_files(*state, KB);
    flip(*state, ".log", SECOND_EDIT + 20);
    assert_survivors(*state, "first! second! third", 1);
}

static void a_lost_change_leaves_a_copy(void **state)
{
    write_three_files(*state, KB);
    flip(*state, ".log", SECOND_CHANGE + 3);
    assert_survivors(*state, "first! third", 1);
}

static void a_missing_segment_is_noticed(void **state)
{
    write_three_files(*state, 128 * KB);
    g_autoptr(GPtrArray) paths = scratch_files(*state, ".log");
    assert_int_equal(unlink(paths->pdata[1]), 0);
    assert_survivors(*state, "first! third!", 0);
}

static void a_segment_cut_between_records_is_noticed(void **state)
{
    write_three_files(*state, KB);
    g_autoptr(GPtrArray) paths = scratch_files(*state, ".log");
    assert_int_equal(truncate(paths->pdata[0], SECOND_EDIT), 0);
    assert_survivors(*state, "first! second!", 0);
}

static void bytes_behind_the_last_sync_are_only_a_torn_tail(void **state)
{
    write_three_files(*state, KB);
    flip(*state, ".log", 3 * FILE_BYTES + 1000);
    assert_survivors(*state, "first second third", 0);
}

static void either_copy_of_the_head_is_enough(void **state)
{
    for (off_t copy = 0; copy < 2; copy++) {
        scratch_wipe(*state);
        write_three_files(*state, KB);
        flip(*state, HEAD_NAME, copy * (off_t)HEAD_OFFSET + 20);
        assert_survivors(*state, "first second third", 0);
    }
}

/* Flipping the same bytes again must bring everything back. */
static void assert_refused_and_untouched(struct scratch *scratch, off_t offset, int error,
                                         const char *words)
{
    write_three_files(scratch, KB);
    scratch->config.writeback = false;
    flip(scratch, HEAD_NAME, offset);
    flip(scratch, HEAD_NAME, (off_t)HEAD_OFFSET + offset);
    g_autofree char *cause = NULL;
    assert_int_equal(journal_open(&scratch->config, &scratch->journal, &cause), error);
    assert_non_null(strstr(cause, words));
    flip(scratch, HEAD_NAME, offset);
    flip(scratch, HEAD_NAME, (off_t)HEAD_OFFSET + offset);
    assert_survivors(scratch, "first second third", 0);
}

static void a_lost_head_is_refused(void **state)
{
    assert_refused_and_untouched(*state, 20, -EBADMSG, "damaged");
}

static void a_newer_format_is_refused(void **state)
{
    assert_refused_and_untouched(*state, 8, -EPROTONOSUPPORT, "newer");
}

static void a_folder_that_cannot_be_listed_may_have_changes(void **state)
{
    struct scratch *scratch = *state;
    struct rlimit before;
    write_three_files(scratch, KB);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}), 0);
    bool has_changes = journal_count_changes(scratch->slot, 1);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_true(has_changes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(damaged_data_fails_its_reads_and_no_others),
        scratch_test(a_lost_edit_marks_the_files_that_it_could_belong_to),
        scratch_test(a_lost_change_leaves_a_copy),
        scratch_test(a_missing_segment_is_noticed),
        scratch_test(a_segment_cut_between_records_is_noticed),
        scratch_test(bytes_behind_the_last_sync_are_only_a_torn_tail),
        scratch_test(either_copy_of_the_head_is_enough),
        scratch_test(a_lost_head_is_refused),
        scratch_test(a_newer_format_is_refused),
        scratch_test(a_folder_that_cannot_be_listed_may_have_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
