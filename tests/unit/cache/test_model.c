/* Seeded random changes. CACHE_SEED and CACHE_ROUNDS choose another run, or a longer one. */
#include <stdlib.h>

#include "model.h"

static unsigned setting(const char *name, unsigned usual)
{
    return g_getenv(name) ? strtoul(g_getenv(name), NULL, 10) : usual;
}

static void run_model(struct fixture *fixture, uint64_t limit, bool loses_nothing)
{
    struct cache *cache = fixture_open_sized(fixture, limit);
    struct model model;

    print_message("CACHE_SEED=%u\n", setting("CACHE_SEED", 1));
    model_init(&model, setting("CACHE_SEED", 1));
    model.loses_nothing = loses_nothing;
    for (unsigned round = 0; round < setting("CACHE_ROUNDS", 16); round++) {
        for (int i = g_rand_int_range(model.random, 1, 150); i > 0; i--)
            model_change(&model, cache);
        assert_peak_within_limit(fixture);
        uint64_t bytes = model_check(&model, cache);

        struct cache_status status = status_of(cache);
        assert_int_equal(status.live, bytes);
        assert_true(status.used <= limit);
        assert_int_equal(status.damaged_blocks + status.disk_errors + cache_generation(cache), 0);
        if (round % 7 == 6)
            cache = fixture_open(fixture);
    }
    model_clear(&model);
}

static void a_roomy_cache_loses_nothing(void **state)
{
    run_model(*state, 256 * MIB, true);
}

static void a_tight_cache_only_misses(void **state)
{
    run_model(*state, 4 * MIB, false);
}

static void the_smallest_cache_only_misses(void **state)
{
    run_model(*state, MIB, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(a_roomy_cache_loses_nothing),
        fixture_test(a_tight_cache_only_misses),
        fixture_test(the_smallest_cache_only_misses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
