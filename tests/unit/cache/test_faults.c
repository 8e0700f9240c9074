/* A cache disk that fails or is slow. */
#include <errno.h>
#include <unistd.h>

#include "../../../src/disk/faults.h"
#include "cifscache/log.h"
#include "model.h"

/* The faults strike while the file "armed" exists. The cache must be closed. */
static void plan_faults(const struct fixture *fixture, const char *settings)
{
    g_autofree char *text = g_strdup_printf("%s,while=%s/armed,report=%s/struck", settings,
                                            fixture->scratch, fixture->scratch);

    disk_faults_set(text);
}

static void arm(const struct fixture *fixture)
{
    g_autofree char *path = g_build_filename(fixture->scratch, "armed", NULL);

    assert_true(g_file_set_contents_full(path, "", 0, 0, 0600, NULL));
}

/* Gives whether a fault has struck. */
static bool disarm(const struct fixture *fixture)
{
    g_autofree char *armed = g_build_filename(fixture->scratch, "armed", NULL);
    g_autofree char *struck = g_build_filename(fixture->scratch, "struck", NULL);

    unlink(armed);
    return unlink(struck) == 0;
}

static bool run_with_failing_call(struct fixture *fixture, unsigned call)
{
    g_autofree char *settings = g_strdup_printf("fail=%u", call);
    g_autofree char *index = fixture_path(fixture, "index");
    struct model model;

    unlink(index);
    plan_faults(fixture, settings);
    arm(fixture);
    model_init(&model, 3);
    for (int round = 0; round < 2; round++) {
        struct cache *cache = fixture_open_sized(fixture, MIB);

        /* A cache that was lost gives the model's numbers out again. */
        while (cache_new_number(cache) < 10000U * round)
            continue;
        for (int i = 0; i < 45; i++)
            model_change(&model, cache);
        model_check(&model, cache);
        assert_true(fixture_du(fixture) <= MIB);
    }
    fixture_close(fixture);
    model_clear(&model);
    return disarm(fixture);
}

static void any_one_call_may_fail(void **state)
{
    unsigned step = g_getenv("CACHE_EVERY_CALL") ? 1 : 17;
    unsigned call = 1;

    while (run_with_failing_call(*state, call))
        call += step;
    assert_true(call > 300);
}

static void a_disk_that_often_fails_recovers(void **state)
{
    static const char *const plans[] = {"every=10", "every=53", "from=1,writes,errno=28", "from=1"};

    for (size_t i = 0; i < G_N_ELEMENTS(plans); i++) {
        struct model model;

        plan_faults(*state, plans[i]);
        struct cache *cache = fixture_open_sized(*state, 4 * MIB);
        model_init(&model, i);
        for (int step = 0; step < 400; step++) {
            model_change(&model, cache);
            if (step == 100) {
                flush_cache(cache);
                arm(*state);
            } else if (step % 20 == 0) {
                cache_wait(cache, cache_drop(cache, ROOT_INO));
                assert_true(fixture_du(*state) <= 4 * MIB);
            }
        }
        assert_true(disarm(*state));
        model_check(&model, cache);
        assert_true(status_of(cache).disk_errors > 0);
        assert_int_equal(cache_generation(cache), 0);
        fixture_close(*state);
        model_clear(&model);
    }
}

static void a_failing_cache_keeps_invalidations_and_drops_data(void **state)
{
    plan_faults(*state, "from=1,writes");
    struct cache *cache = fixture_open(*state);
    uint64_t content = put_file(cache, MIB);

    flush_cache(cache);
    arm(*state);
    ticket_t put = put_range(cache, content, MIB, 0, BLOCK_BYTES, 99);
    uint64_t directory = save_listing(cache, ROOT_INO, 4);
    ticket_t drop = cache_drop_range(cache, content, MIB - 1, 1);
    assert_true(cache_wait(cache, drop) < 0);
    assert_false(cache_is_done(cache, put));
    assert_true(status_of(cache).failing);
    assert_int_equal(put_range(cache, content, MIB, BLOCK_BYTES, BLOCK_BYTES, 99), 0);
    assert_false(cache_is_behind(cache));

    disarm(*state);
    assert_soon(cache_is_done(cache, drop));
    assert_int_equal(cache_wait(cache, drop), 0);
    assert_true(cache_wait(cache, put) < 0);
    assert_int_equal(readable(cache, content, MIB), MIB - 2 * BLOCK_BYTES);
    assert_int_equal(listed(cache, directory), 4);
    assert_false(status_of(cache).failing);
}

static void an_endless_backlog_resets_the_cache(void **state)
{
    g_autofree char *link = g_strnfill(16000, 'x');

    plan_faults(*state, "from=1,writes");
    struct cache *cache = fixture_open(*state);
    uint64_t directory = save_listing(cache, ROOT_INO, 4);
    flush_cache(cache);
    arm(*state);
    for (int i = 0; i < 7000; i++) {
        cache_save_entry(cache, &(struct cache_entry){
                                    .ino = 99, .parent = directory, .name = "link", .link = link});
    }
    assert_soon(cache_generation(cache) > 0);
    assert_soon(cache_is_done(cache, cache_drop(cache, 99)));
    disarm(*state);
    assert_soon(!status_of(cache).failing);
    assert_int_equal(listed(cache, directory), -1);
}

static void a_slow_disk_refuses_puts_and_blocks_nobody(void **state)
{
    g_autoptr(Buffer) data = pattern(1, 0, MIB);
    uint64_t offset = 0;

    plan_faults(*state, "slow=300");
    struct cache *cache = fixture_open(*state);
    arm(*state);
    assert_false(cache_is_behind(cache));
    while (offset < 100 * MIB && cache_put(cache, 7, 100 * MIB, offset, data))
        offset += MIB;
    assert_in_range(offset, 40 * MIB, 64 * MIB);
    assert_true(cache_is_behind(cache));
    disarm(*state);
    flush_cache(cache);
    assert_false(cache_is_behind(cache));
    assert_int_equal(indexed_blocks(cache, 7, 100 * MIB), offset / BLOCK_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(any_one_call_may_fail),
        fixture_test(a_disk_that_often_fails_recovers),
        fixture_test(a_failing_cache_keeps_invalidations_and_drops_data),
        fixture_test(an_endless_backlog_resets_the_cache),
        fixture_test(a_slow_disk_refuses_puts_and_blocks_nobody),
    };

    log_set_level(LEVEL_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
