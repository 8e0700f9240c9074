/* What stays in a full cache, and that it never takes more than its limit. */
#include "fixture.h"

#define SMALL (20 * KIB)

struct shelf {
    uint64_t contents[512];
    unsigned count;
    uint64_t size;
};

static void fill(struct cache *cache, struct shelf *shelf, unsigned count, uint64_t size)
{
    *shelf = (struct shelf){.count = count, .size = size};
    for (unsigned i = 0; i < count; i++)
        shelf->contents[i] = put_file(cache, size);
}

static void touch_every(struct cache *cache, const struct shelf *shelf, unsigned step)
{
    for (unsigned i = 0; i < shelf->count; i += step)
        cache_touch(cache, shelf->contents[i], 0, shelf->size);
}

static unsigned whole_files(struct cache *cache, const struct shelf *shelf, unsigned step)
{
    unsigned whole = 0;

    for (unsigned i = 0; i < shelf->count; i += step)
        whole += readable(cache, shelf->contents[i], shelf->size) == shelf->size;
    return whole;
}

static void scan(struct fixture *fixture, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes; done += 2 * MIB) {
        put_file(fixture->cache, MIB);
        for (uint64_t i = 0; i < MIB / SMALL; i++)
            put_file(fixture->cache, SMALL);
        flush_cache(fixture->cache);
        assert_true(fixture_du(fixture) <= fixture->config.cache_size);
    }
}

static void a_scan_spares_what_was_touched(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 16 * MIB);
    struct shelf large;
    struct shelf small;

    fill(cache, &large, 6, MIB);
    fill(cache, &small, 300, SMALL);
    touch_every(cache, &large, 2);
    touch_every(cache, &small, 2);
    scan(*state, 64 * MIB);
    assert_int_equal(whole_files(cache, &large, 2), 3);
    assert_int_equal(whole_files(cache, &small, 2), 150);
    assert_int_equal(whole_files(cache, &large, 1) + whole_files(cache, &small, 1), 153);
    assert_true(status_of(cache).evicted_bytes > 48 * MIB);
    assert_int_equal(status_of(cache).damaged_blocks, 0);
}

static void what_returns_soon_after_its_eviction_stays(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 8 * MIB);
    uint64_t large = put_file(cache, MIB);
    uint64_t small = put_file(cache, SMALL);

    scan(*state, 8 * MIB);
    assert_int_equal(readable(cache, large, MIB) + readable(cache, small, SMALL), 0);
    put_range(cache, large, MIB, 0, MIB, large);
    put_range(cache, small, SMALL, 0, SMALL, small);
    scan(*state, 24 * MIB);
    assert_int_equal(readable(cache, large, MIB) + readable(cache, small, SMALL), MIB + SMALL);
}

static void a_new_working_set_displaces_an_old_one(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 8 * MIB);
    struct shelf shelf;

    for (int set = 0; set < 2; set++) {
        fill(cache, &shelf, 24, 256 * KIB);
        for (unsigned use = 0; use < 5 * shelf.count; use++) {
            uint64_t content = shelf.contents[use % shelf.count];

            flush_cache(cache);
            if (readable(cache, content, shelf.size) == shelf.size)
                cache_touch(cache, content, 0, shelf.size);
            else
                put_range(cache, content, shelf.size, 0, shelf.size, content);
        }
    }
    flush_cache(cache);
    assert_int_equal(whole_files(cache, &shelf, 1), shelf.count);
}

static void pins_hold_until_they_are_lifted(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 8 * MIB);
    uint64_t size = status_of(cache).pinnable - 50 * SMALL;
    uint64_t large = cache_new_number(cache);
    struct shelf small;

    cache_pin(cache, large, true);
    fill(cache, &small, 100, SMALL);
    for (unsigned i = 0; i < small.count; i += 2)
        cache_pin(cache, small.contents[i], true);
    put_range(cache, large, size, 0, size, large);
    cache = fixture_open(*state);
    scan(*state, 16 * MIB);
    assert_int_equal(readable(cache, large, size), size);
    assert_int_equal(whole_files(cache, &small, 2), 50);

    cache_pin(cache, large, false);
    cache_pin(cache, small.contents[0], false);
    scan(*state, 16 * MIB);
    assert_int_equal(readable(cache, large, size), 0);
    assert_int_equal(whole_files(cache, &small, 2), 49);
}

static void a_put_beyond_the_room_for_pins_is_lost(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 4 * MIB);

    cache_pin(cache, 7, true);
    assert_true(cache_wait(cache, put_range(cache, 7, 8 * MIB, 0, 8 * MIB, 7)) < 0);
    assert_in_range(readable(cache, 7, 8 * MIB), 3 * MIB, 4 * MIB);
    assert_true(fixture_du(*state) <= 4 * MIB);
    assert_false(status_of(cache).failing);
}

static void most_of_the_cache_is_live_after_churn(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 16 * MIB);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct cache_small_read files[1600] = {0};
    uint64_t live = 0;

    for (unsigned i = 0; i < 12000; i++) {
        struct cache_small_read *file = &files[g_rand_int_range(random, 0, G_N_ELEMENTS(files))];

        cache_drop(cache, file->content);
        file->size = g_rand_int_range(random, 1, SMALL);
        file->content = put_file(cache, file->size);
        if (g_rand_boolean(random))
            cache_touch(cache, file->content, 0, file->size);
    }
    flush_cache(cache);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        live += readable(cache, files[i].content, files[i].size);
    assert_int_equal(status_of(cache).live, live);
    assert_in_range(live, 16 * MIB / 10 * 7, 16 * MIB);
    assert_true(fixture_du(*state) <= 16 * MIB);
}

static void a_smaller_limit_shrinks_the_cache_at_once(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 32 * MIB);
    uint64_t touched = put_file(cache, MIB);
    uint64_t pinned = put_file(cache, 6 * MIB);

    cache_touch(cache, touched, 0, MIB);
    cache_pin(cache, pinned, true);
    for (int i = 0; i < 200; i++)
        save_listing(cache, ROOT_INO, 100);
    scan(*state, 20 * MIB);

    cache = fixture_open_sized(*state, 16 * MIB);
    assert_true(fixture_du(*state) <= 16 * MIB);
    assert_int_equal(readable(cache, touched, MIB) + readable(cache, pinned, 6 * MIB), 7 * MIB);

    cache = fixture_open_sized(*state, 4 * MIB);
    assert_true(fixture_du(*state) <= 4 * MIB);
    assert_true(readable(cache, pinned, 6 * MIB) >= MIB);

    cache = fixture_open_sized(*state, MIB);
    assert_true(fixture_du(*state) <= MIB);
    uint64_t content = put_file(cache, 3 * BLOCK_BYTES);
    flush_cache(cache);
    assert_int_equal(readable(cache, content, 3 * BLOCK_BYTES), 3 * BLOCK_BYTES);
}

static void a_disk_below_min_free_gets_its_space_back(void **state)
{
    struct fixture *fixture = *state;
    uint64_t old = put_file(fixture_open(fixture), 4 * MIB);
    uint64_t pinned = put_file(fixture->cache, MIB);

    cache_pin(fixture->cache, pinned, true);
    fixture->config.min_free_percent = 100;
    struct cache *cache = fixture_open(fixture);
    assert_true(cache_wait(cache, put_range(cache, 99, MIB, 0, MIB, 99)) < 0);
    assert_int_equal(readable(cache, old, 4 * MIB) + readable(cache, 99, MIB), 0);
    assert_int_equal(readable(cache, pinned, MIB), MIB);
    assert_true(fixture_du(fixture) < 2 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(a_scan_spares_what_was_touched),
        fixture_test(what_returns_soon_after_its_eviction_stays),
        fixture_test(a_new_working_set_displaces_an_old_one),
        fixture_test(pins_hold_until_they_are_lifted),
        fixture_test(a_put_beyond_the_room_for_pins_is_lost),
        fixture_test(most_of_the_cache_is_live_after_churn),
        fixture_test(a_smaller_limit_shrinks_the_cache_at_once),
        fixture_test(a_disk_below_min_free_gets_its_space_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
