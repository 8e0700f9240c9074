/* Damage, cleaners and crashes cost cached data, and never give a wrong byte. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../src/cache/storage/folder.h"
#include "model.h"

static void assert_works(struct cache *cache)
{
    flush_cache(cache);
    assert_soon(!status_of(cache).failing);

    uint64_t content = put_file(cache, MIB);
    uint64_t directory = save_listing(cache, ROOT_INO, 3);
    flush_cache(cache);
    assert_int_equal(readable(cache, content, MIB), MIB);
    assert_int_equal(listed(cache, directory), 3);
}

static char *only_pack(const struct fixture *fixture)
{
    g_autofree char *data = fixture_path(fixture, "data");
    g_autoptr(GDir) directory = g_dir_open(data, 0, NULL);
    const char *name = g_dir_read_name(directory);

    while (name[0] != 'p')
        name = g_dir_read_name(directory);
    return g_build_filename(data, name, NULL);
}

static void a_flipped_byte_costs_its_block(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t large = put_file(cache, MIB);
    uint64_t first = put_file(cache, 1000);
    uint64_t second = put_file(cache, 1000);

    flush_cache(cache);
    g_autofree char *path = content_path(*state, large);
    g_autofree char *pack = only_pack(*state);
    flip_byte(path, 3 * BLOCK_BYTES + 5);
    flip_byte(pack, 1500);
    assert_int_equal(readable(cache, large, MIB), MIB - BLOCK_BYTES);
    assert_int_equal(readable(cache, first, 1000), 1000);
    assert_int_equal(readable(cache, second, 1000), 0);
    flush_cache(cache);
    assert_int_equal(indexed_blocks(cache, large, MIB), MIB / BLOCK_BYTES - 1);
    assert_int_equal(indexed_blocks(cache, second, 1000), 0);
    assert_int_equal(status_of(cache).damaged_blocks, 2);
}

static void late_news_of_damage_spares_a_newer_block(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t content = put_file(cache, MIB);
    g_autofree char *path = content_path(*state, content);

    flush_cache(cache);
    flip_byte(path, 0);
    put_range(cache, content, MIB, 0, BLOCK_BYTES, content);
    readable(cache, content, MIB);
    flush_cache(cache);
    assert_int_equal(readable(cache, content, MIB), MIB);
    assert_int_equal(status_of(cache).damaged_blocks, 0);
}

static void deleted_and_shortened_files_are_misses(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t deleted = put_file(cache, 3 * MIB);
    uint64_t shortened = put_file(cache, MIB);
    uint64_t small = put_file(cache, 1000);

    flush_cache(cache);
    g_autofree char *deleted_path = content_path(*state, deleted);
    g_autofree char *shortened_path = content_path(*state, shortened);
    g_autofree char *pack = only_pack(*state);
    assert_int_equal(unlink(deleted_path) + unlink(pack), 0);
    assert_int_equal(truncate(shortened_path, BLOCK_BYTES + 9), 0);
    assert_int_equal(readable(cache, deleted, 3 * MIB) + readable(cache, small, 1000), 0);
    assert_int_equal(readable(cache, shortened, MIB), BLOCK_BYTES);
    flush_cache(cache);
    assert_int_equal(status_of(cache).live, BLOCK_BYTES);

    put_range(cache, deleted, 3 * MIB, 0, 3 * MIB, deleted);
    assert_int_equal(readable(fixture_open(*state), deleted, 3 * MIB), 3 * MIB);
}

static void a_deleted_file_is_not_reported_as_cached(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t large = put_file(cache, 3 * MIB);
    uint64_t small = put_file(cache, 1000);

    flush_cache(cache);
    g_autofree char *path = content_path(*state, large);
    g_autofree char *pack = only_pack(*state);
    assert_int_equal(unlink(path) + unlink(pack), 0);
    assert_int_equal(indexed_blocks(cache, large, MIB) + indexed_blocks(cache, small, 1000), 0);
    flush_cache(cache);
    assert_int_equal(status_of(cache).live, 0);
}

static void losing_a_part_of_the_folder_resets_the_cache(void **state)
{
    static const char *const parts[] = {"index", "index-wal", "data", ""};
    struct cache *cache = fixture_open(*state);

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = fixture_path(*state, parts[i]);
        uint64_t generation = cache_generation(cache);
        uint64_t content = put_file(cache, 4 * MIB);

        flush_cache(cache);
        assert_int_equal(remove_tree(path), 0);
        assert_works(cache);
        assert_true(cache_generation(cache) > generation);
        assert_true(cache_new_number(cache) > content);
        assert_int_equal(readable(cache, content, 4 * MIB), 0);
        assert_true(fixture_du(*state) < 3 * MIB);
    }
}

static void data_without_an_index_is_removed(void **state)
{
    g_autofree char *index = fixture_path(*state, "index");

    put_file(fixture_open(*state), 4 * MIB);
    fixture_close(*state);
    assert_int_equal(unlink(index), 0);
    assert_works(fixture_open(*state));
    assert_true(fixture_du(*state) < 3 * MIB);
}

static void damage_to_any_page_of_the_index_is_noticed(void **state)
{
    g_autofree char *path = fixture_path(*state, "index");
    g_autofree char *sound = NULL;
    gsize length = 0;
    struct model model;

    model_init(&model, 5);
    fixture_open_sized(*state, 4 * MIB);
    for (int i = 0; i < 60; i++)
        model_change(&model, ((struct fixture *)*state)->cache);
    fixture_close(*state);
    assert_true(g_file_get_contents(path, &sound, &length, NULL));
    for (gsize end = 4096; end <= length; end += 4096) {
        assert_true(g_file_set_contents_full(path, sound, (gssize)length, 0, 0600, NULL));
        flip_byte(path, end - 9 - end / 4096 % 30); /* rows lie at the end of a page */
        model_check(&model, fixture_open(*state));
        fixture_close(*state);
    }
    model_clear(&model);
}

static void an_index_that_is_cut_short_while_open_resets_the_cache(void **state)
{
    g_autofree char *path = fixture_path(*state, "index");
    uint64_t directory = save_listing(fixture_open(*state), ROOT_INO, 500);
    struct cache *cache = fixture_open(*state);

    assert_int_equal(truncate(path, 5000), 0);
    assert_int_equal(listed(cache, directory), -1);
    assert_soon(cache_generation(cache) > 0);
    assert_works(cache);
}

static void store_and_wait(struct cache *cache)
{
    put_range(cache, 100, MIB, 0, MIB, 100);
    put_range(cache, 101, 8 * MIB, 0, MIB, 101);
    put_range(cache, 102, 1000, 0, 1000, 102);
    flush_cache(cache);
}

/* A power cut can take the last commits, and leave the data that was written after them. */
static void a_sweep_follows_a_crash(void **state)
{
    g_autoptr(Buffer) junk = pattern(101, 0, 8 * MIB);
    g_autofree char *overgrown = content_path(*state, 101);
    g_autofree char *unknown = content_path(*state, 999);

    fixture_crash(*state, store_and_wait);
    assert_true(g_file_set_contents(overgrown, (char *)junk->bytes, 8 * MIB, NULL));
    assert_true(g_file_set_contents(unknown, (char *)junk->bytes, 8 * MIB, NULL));

    struct cache *cache = fixture_open(*state);
    assert_soon(fixture_du(*state) < 2 * MIB);
    assert_int_equal(readable(cache, 100, MIB) + readable(cache, 102, 1000), MIB + 1000);
}

static void churn_for_a_moment(struct cache *cache)
{
    for (int i = 0; i < 120; i++) {
        cache_touch(cache, put_file(cache, i % 4 ? 50 * KIB : 300 * KIB), 0, i % 3 ? 0 : MIB);
        save_listing(cache, ROOT_INO, 20);
        if (i == 10)
            flush_cache(cache);
    }
    g_usleep(cache_new_number(cache) % 20 * MILLISECOND);
}

static void the_limit_holds_across_kills(void **state)
{
    struct fixture *fixture = *state;

    fixture->config.cache_size = 4 * MIB;
    for (int i = 0; i < 12; i++) {
        fixture_crash(fixture, churn_for_a_moment);
        assert_true(fixture_du(fixture) <= 4 * MIB);
    }

    struct cache *cache = fixture_open(fixture);
    for (uint64_t number = cache_new_number(cache); number > ROOT_INO; number--) {
        int entries = listed(cache, number);

        assert_true(entries == -1 || entries == 20);
        readable(cache, number, 50 * KIB);
        readable(cache, number, 300 * KIB);
    }
    assert_int_equal(cache_generation(cache), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(a_flipped_byte_costs_its_block),
        fixture_test(late_news_of_damage_spares_a_newer_block),
        fixture_test(deleted_and_shortened_files_are_misses),
        fixture_test(a_deleted_file_is_not_reported_as_cached),
        fixture_test(losing_a_part_of_the_folder_resets_the_cache),
        fixture_test(data_without_an_index_is_removed),
        fixture_test(damage_to_any_page_of_the_index_is_noticed),
        fixture_test(an_index_that_is_cut_short_while_open_resets_the_cache),
        fixture_test(a_sweep_follows_a_crash),
        fixture_test(the_limit_holds_across_kills),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
