/* A journal in a temporary folder, and what its last opening found. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cifscache/journal.h"

#define KB UINT64_C(1024)
#define MB (KB * KB)

struct seen_change {
    uint64_t id;
    struct change_record record;
    struct change_progress progress;
};

struct seen_edit {
    uint64_t id;
    struct change_edit edit;
};

struct scratch {
    char *top;
    char *slot; /* the folder of the first journal */
    struct config config;
    struct journal *journal;
    GArray *changes; /* of struct seen_change */
    GArray *edits;   /* of struct seen_edit */
    GStringChunk *strings;
};

int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

void scratch_close(struct scratch *scratch);
void scratch_reopen(struct scratch *scratch);
void scratch_wipe(struct scratch *scratch);

#define CHANGE(scratch, i) (&g_array_index((scratch)->changes, struct seen_change, i))
#define EDIT(scratch, i) (&g_array_index((scratch)->edits, struct seen_edit, i).edit)

/* The paths of the first journal's files whose names hold `part`, sorted. */
GPtrArray *scratch_files(const struct scratch *scratch, const char *part);

/* The data of a write follows from its `time`, which serves as a tag. */
int write_tagged(struct journal *journal, uint64_t id, int64_t tag, uint32_t length,
                 struct change_edit *edit);
bool has_tagged_data(struct journal *journal, const struct change_edit *edit);

/* Begins a file with one write of `length` bytes. */
uint64_t add_file(struct journal *journal, const char *path, uint32_t length);
void finish_and_release(struct journal *journal, uint64_t id);
