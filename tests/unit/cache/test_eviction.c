/* What stays in a full cache, and that it never takes more than its limit. */
#include "fixture.h"

#define SMALL (20 * KIB)

struct shelf {
    uint64_t contents[512];
    unsigned count;
    uint64_t size;
};

static void fill(struct store *store, struct shelf *shelf, unsigned count, uint64_t size)
{
    *shelf = (struct shelf){.count = count, .size = size};
    for (unsigned i = 0; i < count; i++)
        shelf->contents[i] = put_file(store, size);
}

static void touch_every(struct store *store, const struct shelf *shelf, unsigned step)
{
    for (unsigned i = 0; i < shelf->count; i += step)
        store_touch(store, shelf->contents[i], 0, shelf->size);
}

static unsigned whole_files(struct store *store, const struct shelf *shelf, unsigned step)
{
    unsigned whole = 0;

    for (unsigned i = 0; i < shelf->count; i += step)
        whole += readable(store, shelf->contents[i], shelf->size) == shelf->size;
    return whole;
}

static void scan(struct fixture *fixture, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes; done += 2 * MIB) {
        put_file(fixture->store, MIB);
        for (uint64_t i = 0; i < MIB / SMALL; i++)
            put_file(fixture->store, SMALL);
        settle(fixture->store);
        assert_true(fixture_du(fixture) <= fixture->config.cache_size);
    }
}

static void a_scan_spares_what_was_touched(void **state)
{
    struct store *store = fixture_open_sized(*state, 16 * MIB);
    struct shelf large;
    struct shelf small;

    fill(store, &large, 6, MIB);
    fill(store, &small, 300, SMALL);
    touch_every(store, &large, 2);
    touch_every(store, &small, 2);
    scan(*state, 64 * MIB);
    assert_int_equal(whole_files(store, &large, 2), 3);
    assert_int_equal(whole_files(store, &small, 2), 150);
    assert_int_equal(whole_files(store, &large, 1) + whole_files(store, &small, 1), 153);
    assert_true(status_of(store).evicted_bytes > 48 * MIB);
    assert_int_equal(status_of(store).damaged_blocks, 0);
}

static void what_returns_soon_after_its_eviction_stays(void **state)
{
    struct store *store = fixture_open_sized(*state, 8 * MIB);
    uint64_t large = put_file(store, MIB);
    uint64_t small = put_file(store, SMALL);

    scan(*state, 8 * MIB);
    assert_int_equal(readable(store, large, MIB) + readable(store, small, SMALL), 0);
    put_range(store, large, MIB, 0, MIB, large);
    put_range(store, small, SMALL, 0, SMALL, small);
    scan(*state, 24 * MIB);
    assert_int_equal(readable(store, large, MIB) + readable(store, small, SMALL), MIB + SMALL);
}

static void a_new_working_set_displaces_an_old_one(void **state)
{
    struct store *store = fixture_open_sized(*state, 8 * MIB);
    struct shelf shelf;

    for (int set = 0; set < 2; set++) {
        fill(store, &shelf, 24, 256 * KIB);
        for (unsigned use = 0; use < 5 * shelf.count; use++) {
            uint64_t content = shelf.contents[use % shelf.count];

            settle(store);
            if (readable(store, content, shelf.size) == shelf.size)
                store_touch(store, content, 0, shelf.size);
            else
                put_range(store, content, shelf.size, 0, shelf.size, content);
        }
    }
    settle(store);
    assert_int_equal(whole_files(store, &shelf, 1), shelf.count);
}

static void pins_hold_until_they_are_lifted(void **state)
{
    struct store *store = fixture_open_sized(*state, 8 * MIB);
    uint64_t size = status_of(store).pinnable - 50 * SMALL;
    uint64_t large = store_new_number(store);
    struct shelf small;

    store_pin(store, large, true);
    fill(store, &small, 100, SMALL);
    for (unsigned i = 0; i < small.count; i += 2)
        store_pin(store, small.contents[i], true);
    put_range(store, large, size, 0, size, large);
    store = fixture_open(*state);
    scan(*state, 16 * MIB);
    assert_int_equal(readable(store, large, size), size);
    assert_int_equal(whole_files(store, &small, 2), 50);

    store_pin(store, large, false);
    store_pin(store, small.contents[0], false);
    scan(*state, 16 * MIB);
    assert_int_equal(readable(store, large, size), 0);
    assert_int_equal(whole_files(store, &small, 2), 49);
}

static void a_put_beyond_the_room_for_pins_is_lost(void **state)
{
    struct store *store = fixture_open_sized(*state, 4 * MIB);

    store_pin(store, 7, true);
    assert_true(store_wait(store, put_range(store, 7, 8 * MIB, 0, 8 * MIB, 7)) < 0);
    assert_in_range(readable(store, 7, 8 * MIB), 3 * MIB, 4 * MIB);
    assert_true(fixture_du(*state) <= 4 * MIB);
    assert_false(status_of(store).failing);
}

static void most_of_the_cache_is_live_after_churn(void **state)
{
    struct store *store = fixture_open_sized(*state, 16 * MIB);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct store_small_read files[1600] = {0};
    uint64_t live = 0;

    for (unsigned i = 0; i < 12000; i++) {
        struct store_small_read *file = &files[g_rand_int_range(random, 0, G_N_ELEMENTS(files))];

        store_drop(store, file->content);
        file->size = g_rand_int_range(random, 1, SMALL);
        file->content = put_file(store, file->size);
        if (g_rand_boolean(random))
            store_touch(store, file->content, 0, file->size);
    }
    settle(store);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        live += readable(store, files[i].content, files[i].size);
    assert_int_equal(status_of(store).live, live);
    assert_in_range(live, 16 * MIB / 10 * 7, 16 * MIB);
    assert_true(fixture_du(*state) <= 16 * MIB);
}

static void a_smaller_limit_shrinks_the_cache_at_once(void **state)
{
    struct store *store = fixture_open_sized(*state, 32 * MIB);
    uint64_t touched = put_file(store, MIB);
    uint64_t pinned = put_file(store, 6 * MIB);

    store_touch(store, touched, 0, MIB);
    store_pin(store, pinned, true);
    for (int i = 0; i < 200; i++)
        save_listing(store, ROOT_INO, 100);
    scan(*state, 20 * MIB);

    store = fixture_open_sized(*state, 16 * MIB);
    assert_true(fixture_du(*state) <= 16 * MIB);
    assert_int_equal(readable(store, touched, MIB) + readable(store, pinned, 6 * MIB), 7 * MIB);

    store = fixture_open_sized(*state, 4 * MIB);
    assert_true(fixture_du(*state) <= 4 * MIB);
    assert_true(readable(store, pinned, 6 * MIB) >= MIB);

    store = fixture_open_sized(*state, MIB);
    assert_true(fixture_du(*state) <= MIB);
    uint64_t content = put_file(store, 3 * BLOCK_BYTES);
    settle(store);
    assert_int_equal(readable(store, content, 3 * BLOCK_BYTES), 3 * BLOCK_BYTES);
}

static void a_disk_below_min_free_gets_its_space_back(void **state)
{
    struct fixture *fixture = *state;
    uint64_t old = put_file(fixture_open(fixture), 4 * MIB);
    uint64_t pinned = put_file(fixture->store, MIB);

    store_pin(fixture->store, pinned, true);
    fixture->config.min_free_percent = 100;
    struct store *store = fixture_open(fixture);
    assert_true(store_wait(store, put_range(store, 99, MIB, 0, MIB, 99)) < 0);
    assert_int_equal(readable(store, old, 4 * MIB) + readable(store, 99, MIB), 0);
    assert_int_equal(readable(store, pinned, MIB), MIB);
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
