#include <errno.h>
#include <pthread.h>

#include "scratch.h"

#define THREADS 6
#define FILES 120
#define KEEP_EVERY 20

/* Returns NULL if all went well: cmocka's assertions work on the main thread only. */
static void *write_files(void *journal)
{
    struct change_record record = {.kind = CHANGE_FILE, .path = "file"};
    struct change_progress progress = {.state = CHANGE_STARTED};
    for (int i = 0; i < FILES; i++) {
        bool keep = i % KEEP_EVERY == 0;
        uint64_t id = 0;
        struct change_edit edit;
        int error = 0;
        while ((error = journal_begin(journal, &record, &progress, &id)) == -ENOSPC)
            continue;
        uint32_t length = keep ? 100 : (uint32_t)i * 500;
        while (error == 0 && (error = write_tagged(journal, id, i, length, &edit)) == -ENOSPC)
            error = 0;
        if (error < 0 || journal_update(journal, id, &progress) < 0 ||
            (i % 8 == 0 && journal_sync(journal) < 0) || !has_tagged_data(journal, &edit) ||
            (!keep && journal_finish(journal, id) < 0))
            return journal;
        journal_release(journal, id);
    }
    return NULL;
}

static void writers_syncs_and_reclaims_share_a_small_journal(void **state)
{
    struct scratch *scratch = *state;
    scratch->config.journal_size = MB;
    scratch_reopen(scratch);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_files, scratch->journal), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    scratch_reopen(scratch);
    assert_int_equal(scratch->changes->len, THREADS * FILES / KEEP_EVERY);
    assert_int_equal(scratch->edits->len, scratch->changes->len);
    for (unsigned i = 0; i < scratch->edits->len; i++)
        assert_true(has_tagged_data(scratch->journal, EDIT(scratch, i)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(writers_syncs_and_reclaims_share_a_small_journal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
