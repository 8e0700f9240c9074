/* Readers against the cache's thread, which evicts, copies and resets under them. */
#include <unistd.h>

#include "../../../src/cache/storage/folder.h"
#include "fixture.h"

#define READERS 3
#define PINNED 24
#define CHURNED 48

struct crowd {
    struct cache *cache;
    bool pins_must_hit;
    atomic_bool stop;
    atomic_uint seeds;
    atomic_uint hits;
};

/* Contents count from 100, and the first are pinned. */
static uint64_t size_of(uint64_t content)
{
    return content % 8 ? content * 211 : 4 * BLOCK_BYTES + content;
}

static void *read_at_random(void *argument)
{
    struct crowd *crowd = argument;
    struct cache *cache = crowd->cache;
    g_autoptr(GRand) random = g_rand_new_with_seed(crowd->seeds++);

    while (!crowd->stop) {
        uint64_t content = 100 + g_rand_int_range(random, 0, PINNED + CHURNED);
        uint64_t size = size_of(content);
        bool whole = readable(cache, content, size) == size;
        int entries = listed(cache, ROOT_INO);

        assert_true(whole || content >= 100 + PINNED || !crowd->pins_must_hit);
        assert_true(entries == -1 || entries == 2);
        crowd->hits += whole;
        if (content % 3 == 0)
            cache_touch(cache, content, 0, size);
        int fd = content % 16 == 8 ? cache_open_whole(cache, content, size) : -1;
        if (fd >= 0)
            cache_close_whole(cache, content, fd);
        status_of(cache);
        g_usleep(50);
    }
    return NULL;
}

static void put(struct cache *cache, uint64_t content)
{
    put_range(cache, content, size_of(content), 0, size_of(content), content);
}

static void churn(struct fixture *fixture, bool with_cleaner)
{
    struct crowd crowd = {.cache = fixture_open_sized(fixture, 4 * MIB),
                          .pins_must_hit = !with_cleaner};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct cache *cache = crowd.cache;
    pthread_t readers[READERS];

    while (cache_new_number(cache) < 1000)
        continue;
    for (uint64_t i = 0; i < PINNED; i++) {
        cache_pin(cache, 100 + i, true);
        put(cache, 100 + i);
        put(cache, 100 + PINNED + i);
    }
    flush_cache(cache);
    for (size_t i = 0; i < READERS; i++)
        pthread_create(&readers[i], NULL, read_at_random, &crowd);
    for (int step = 1; step <= 600 || crowd.hits < 100; step++) {
        put(cache, 100 + PINNED + g_rand_int_range(random, 0, CHURNED));
        cache_drop(cache, 100 + PINNED + g_rand_int_range(random, 0, CHURNED));
        put_file(cache, 30 * KIB);
        cache_begin_listing(cache, ROOT_INO);
        save_file(cache, ROOT_INO, "one", 0);
        save_file(cache, ROOT_INO, "two", 0);
        ticket_t ticket = cache_end_listing(cache, ROOT_INO);
        if (step % 4 == 0)
            cache_wait(cache, ticket);
        if (with_cleaner && step % 100 == 0)
            remove_tree(fixture->config.cache_dir);
    }
    crowd.stop = true;
    for (size_t i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    flush_cache(cache);
}

static void a_race_is_no_damage_and_hides_no_pinned_file(void **state)
{
    struct fixture *fixture = *state;

    churn(fixture, false);
    assert_int_equal(status_of(fixture->cache).damaged_blocks, 0);
    assert_true(status_of(fixture->cache).evicted_bytes > 0);
}

static void readers_outlast_resets(void **state)
{
    struct fixture *fixture = *state;

    churn(fixture, true);
    assert_true(cache_generation(fixture->cache) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(a_race_is_no_damage_and_hides_no_pinned_file),
        fixture_test(readers_outlast_resets),
    };

    /* An assertion cannot jump out of another thread. */
    g_setenv("CMOCKA_TEST_ABORT", "1", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
