#include "scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

int scratch_setup(void **state)
{
    struct scratch *scratch = g_new0(struct scratch, 1);
    scratch->top = g_dir_make_tmp("cifscache-journal-XXXXXX", NULL);
    scratch->config.state_dir = g_build_filename(scratch->top, "share", NULL);
    scratch->config.journal_size = 64 * MB;
    scratch->config.writeback = true;
    scratch->slot = g_build_filename(scratch->config.state_dir, "journal-0", NULL);
    scratch->changes = g_array_new(false, false, sizeof(struct seen_change));
    scratch->edits = g_array_new(false, false, sizeof(struct seen_edit));
    scratch->strings = g_string_chunk_new(KB);
    *state = scratch;
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

void scratch_close(struct scratch *scratch)
{
    journal_close(g_steal_pointer(&scratch->journal));
}

void scratch_wipe(struct scratch *scratch)
{
    scratch_close(scratch);
    nftw(scratch->config.state_dir, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

int scratch_teardown(void **state)
{
    struct scratch *scratch = *state;
    scratch_close(scratch);
    nftw(scratch->top, remove_one, 4, FTW_DEPTH | FTW_PHYS);
    g_array_unref(scratch->changes);
    g_array_unref(scratch->edits);
    g_string_chunk_free(scratch->strings);
    g_free(scratch->config.state_dir);
    g_free(scratch->slot);
    g_free(scratch->top);
    g_free(scratch);
    return 0;
}

static void see_change(void *context, uint64_t id, const struct change_record *record,
                       const struct change_progress *progress)
{
    struct scratch *scratch = context;
    struct seen_change seen = {id, *record, *progress};
    char **paths[] = {&seen.record.path, &seen.record.to, &seen.record.silly, &seen.record.keep};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        if (*paths[i])
            *paths[i] = g_string_chunk_insert(scratch->strings, *paths[i]);
    }
    g_array_append_val(scratch->changes, seen);
}

static void see_edit(void *context, uint64_t id, const struct change_edit *edit)
{
    struct scratch *scratch = context;
    struct seen_edit seen = {id, *edit};
    g_array_append_val(scratch->edits, seen);
}

void scratch_reopen(struct scratch *scratch)
{
    scratch_close(scratch);
    char *cause = NULL;
    if (journal_open(&scratch->config, &scratch->journal, &cause) < 0)
        fail_msg("%s", cause);
    g_array_set_size(scratch->changes, 0);
    g_array_set_size(scratch->edits, 0);
    journal_replay(scratch->journal, &(struct journal_visitor){see_change, see_edit, scratch});
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *scratch_files(const struct scratch *scratch, const char *part)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(scratch->slot, 0, NULL);
    for (const char *name = NULL; listing && (name = g_dir_read_name(listing));) {
        if (strstr(name, part))
            g_ptr_array_add(paths, g_build_filename(scratch->slot, name, NULL));
    }
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

static uint8_t *tagged_data(int64_t tag, uint32_t length)
{
    uint8_t *bytes = g_malloc(length + 1);
    for (uint32_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(tag * 31 + i + i / 251);
    return bytes;
}

int write_tagged(struct journal *journal, uint64_t id, int64_t tag, uint32_t length,
                 struct change_edit *edit)
{
    g_autofree uint8_t *bytes = tagged_data(tag, length);
    *edit = (struct change_edit){.kind = EDIT_WRITE, .length = length, .time = tag};
    return journal_edit(journal, id, edit, bytes);
}

bool has_tagged_data(struct journal *journal, const struct change_edit *edit)
{
    g_autofree uint8_t *expected = tagged_data(edit->time, edit->length);
    g_autofree uint8_t *bytes = g_malloc(edit->length + 1);
    return journal_read(journal, edit->position, edit->length, bytes) == 0 &&
           memcmp(bytes, expected, edit->length) == 0;
}

uint64_t add_file(struct journal *journal, const char *path, uint32_t length)
{
    struct change_record record = {.kind = CHANGE_FILE, .path = (char *)path};
    struct change_edit edit;
    uint64_t id = 0;
    assert_int_equal(journal_begin(journal, &record, &(struct change_progress){0}, &id), 0);
    assert_int_equal(write_tagged(journal, id, (int64_t)id, length, &edit), 0);
    return id;
}

void finish_and_release(struct journal *journal, uint64_t id)
{
    assert_int_equal(journal_finish(journal, id), 0);
    journal_release(journal, id);
}
