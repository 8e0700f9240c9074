/*
 * A child process makes seeded calls until a fault ends it, and notes each in shared memory. What
 * the journal then holds must agree with those notes. CIFSCACHE_SEEDS asks for more runs.
 */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../src/disk/faults.h"
#include "scratch.h"

#define STEPS 200
#define OPEN_CHANGES 5

enum call {
    CALL_FAILED,
    CALL_BEGIN,
    CALL_EDIT,
    CALL_UPDATE,
    CALL_FINISH,
    CALL_SYNC,
};

/* A record or a progress carries the number of its step. */
struct notes {
    struct step {
        enum call call;
        int change; /* the step that began it */
    } steps[STEPS + 1];
    int returned; /* the steps up to this one have returned */
    int synced;
};

static int make_call(struct journal *journal, enum call call, int step, uint64_t *id, GRand *random)
{
    struct change_record record = {.kind = CHANGE_FILE, .path = "file", .time = step};
    struct change_progress progress = {.subject.diverted_at = step, .victim.diverted_at = step};
    struct change_edit edit;
    switch (call) {
    case CALL_BEGIN:
        return journal_begin(journal, &record, &progress, id);
    case CALL_EDIT:
        return write_tagged(journal, *id, step, g_rand_int(random) % (step % 3 ? 20000 : 300),
                            &edit);
    case CALL_UPDATE:
        return journal_update(journal, *id, &progress);
    case CALL_FINISH:
        return journal_finish(journal, *id);
    default:
        return journal_sync(journal);
    }
}

static void run_script(struct journal *journal, struct notes *notes, uint32_t seed)
{
    static const enum call mix[] = {CALL_EDIT,   CALL_EDIT,   CALL_EDIT,   CALL_EDIT, CALL_EDIT,
                                    CALL_UPDATE, CALL_FINISH, CALL_FINISH, CALL_SYNC};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int begun[OPEN_CHANGES] = {0};
    uint64_t ids[OPEN_CHANGES];
    for (int step = 1; step <= STEPS; step++) {
        int which = g_rand_int_range(random, 0, OPEN_CHANGES);
        enum call call = begun[which] ? mix[g_rand_int(random) % G_N_ELEMENTS(mix)] : CALL_BEGIN;
        notes->steps[step] = (struct step){call, begun[which] ? begun[which] : step};
        if (make_call(journal, call, step, &ids[which], random) < 0) {
            notes->steps[step].call = CALL_FAILED;
        } else if (call == CALL_BEGIN) {
            begun[which] = step;
        } else if (call == CALL_FINISH) {
            journal_release(journal, ids[which]);
            begun[which] = 0;
        } else if (call == CALL_SYNC) {
            notes->synced = step;
        }
        notes->returned = step;
    }
}

/* Without `notes`, the child only opens the journal. */
static void crash(struct scratch *scratch, const char *faults, struct notes *notes, uint32_t seed)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        disk_faults_set(faults);
        struct journal *journal = NULL;
        char *cause = NULL;
        if (journal_open(&scratch->config, &journal, &cause) == 0 && notes)
            run_script(journal, notes, seed);
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, SIGKILL);
}

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)

/* The steps up to `durable` must have had their effect. Returns what does not hold, or NULL. */
static const char *compare(struct scratch *scratch, const struct notes *notes, int durable)
{
    bool present[STEPS + 1] = {0};
    bool may_be_finished[STEPS + 1] = {0};
    int64_t progress[STEPS + 1] = {0};
    int64_t prefix = durable;
    for (unsigned i = 0; i < scratch->changes->len; i++) {
        const struct seen_change *seen = CHANGE(scratch, i);
        int64_t step = seen->record.time;
        CHECK(notes->steps[step].call == CALL_BEGIN && seen->record.flags == 0);
        present[step] = true;
        progress[step] = seen->progress.subject.diverted_at;
        CHECK(progress[step] == seen->progress.victim.diverted_at);
        CHECK(notes->steps[progress[step]].change == step);
        CHECK(notes->steps[progress[step]].call != CALL_FAILED);
        prefix = MAX(prefix, step);
    }
    for (unsigned i = 0; i < scratch->edits->len; i++) {
        int64_t step = EDIT(scratch, i)->time;
        CHECK(notes->steps[step].call == CALL_EDIT && present[notes->steps[step].change]);
        CHECK(i == 0 || step > EDIT(scratch, i - 1)->time);
        CHECK(has_tagged_data(scratch->journal, EDIT(scratch, i)));
        present[step] = true;
        prefix = MAX(prefix, step);
    }
    for (int step = STEPS; step > 0; step--) {
        enum call call = notes->steps[step].call;
        int change = notes->steps[step].change;
        may_be_finished[change] |= call == CALL_FINISH;
        CHECK(call != CALL_BEGIN || step > prefix || present[step] || may_be_finished[step]);
        CHECK(call != CALL_EDIT || step > prefix || present[step] || !present[change]);
        CHECK(call != CALL_UPDATE || step > durable || !present[change] ||
              progress[change] >= step);
        CHECK(call != CALL_FINISH || step > durable || !present[change]);
    }
    g_autoptr(GPtrArray) copies = scratch_files(scratch, ".damaged");
    CHECK(copies->len == 0);
    return NULL;
}

static void run_seeds(struct scratch *scratch, const char *ending, const char *errors)
{
    static const char *const moments[] = {"before", "middle", "after"};
    const char *wanted = g_getenv("CIFSCACHE_SEEDS");
    uint32_t seeds = wanted ? (uint32_t)g_ascii_strtoull(wanted, NULL, 10) : 50;
    struct notes *notes =
        mmap(NULL, sizeof(*notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    scratch->config.journal_size = 256 * KB;
    for (uint32_t seed = 1; seed <= seeds; seed++) {
        scratch_wipe(scratch);
        memset(notes, 0, sizeof(*notes));
        g_autofree char *faults = g_strdup_printf(
            "%s=%u,at=%s,seed=%u,%s", ending, 1 + seed * 37 % 311, moments[seed % 3], seed, errors);
        crash(scratch, faults, notes, seed);
        g_autofree char *again = g_strdup_printf("%s=%u,seed=%u", ending, 1 + seed * 13 % 97, seed);
        crash(scratch, again, NULL, 0);
        scratch_reopen(scratch);
        const char *broken =
            compare(scratch, notes, g_str_equal(ending, "cut") ? notes->synced : notes->returned);
        if (broken)
            fail_msg("with %s, not true: %s", faults, broken);
    }
    munmap(notes, sizeof(*notes));
}

static void a_kill_loses_no_call_that_returned(void **state)
{
    run_seeds(*state, "kill", "");
}

static void a_power_cut_leaves_what_was_synced_and_a_prefix(void **state)
{
    run_seeds(*state, "cut", "");
}

static void a_call_that_fails_leaves_no_trace(void **state)
{
    run_seeds(*state, "kill", "area=journal,every=17,errno=28");
    run_seeds(*state, "cut", "area=journal,every=41");
}

int main(void)
{
    log_set_level(LEVEL_ERROR);
    const struct CMUnitTest tests[] = {
        scratch_test(a_kill_loses_no_call_that_returned),
        scratch_test(a_power_cut_leaves_what_was_synced_and_a_prefix),
        scratch_test(a_call_that_fails_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
