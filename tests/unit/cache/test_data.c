/* Storing, reading and dropping file data, and whole files for passthrough. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"

static void files_of_every_size_survive_a_reopening(void **state)
{
    static const uint64_t sizes[] = {
        1, 4097, BLOCK_BYTES, SMALL_FILE_MAX, SMALL_FILE_MAX + 1, MIB, 5 * MIB + 7,
    };
    uint64_t contents[G_N_ELEMENTS(sizes)];
    struct cache *cache = fixture_open(*state);
    uint64_t total = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        contents[i] = put_file(cache, sizes[i]);
    cache = fixture_open(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        assert_int_equal(readable(cache, contents[i], sizes[i]), sizes[i]);
        assert_true(cache_new_number(cache) > contents[i]);
        total += sizes[i];
    }
    assert_int_equal(status_of(cache).live, total);
    assert_in_range(status_of(cache).used, fixture_du(*state), fixture_du(*state) + 64 * KIB);
}

static void a_far_block_takes_only_its_own_space(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t size = 100 * MIB * KIB;
    uint64_t offset = size - 2 * BLOCK_BYTES;
    g_autoptr(Buffer) expected = pattern(7, offset, BLOCK_BYTES);
    g_autofree uint8_t *bytes = g_malloc(2 * BLOCK_BYTES);

    assert_int_equal(cache_wait(cache, cache_put(cache, 7, size, offset, expected)), 0);
    assert_int_equal(cache_read(cache, 7, size, offset, 2 * BLOCK_BYTES, bytes), BLOCK_BYTES);
    assert_memory_equal(bytes, expected->bytes, BLOCK_BYTES);
    assert_int_equal(cache_read(cache, 7, size, offset - BLOCK_BYTES, 2 * BLOCK_BYTES, bytes), 0);
    assert_true(fixture_du(*state) < MIB);
}

static void dropping_frees_the_disk(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t large = put_file(cache, 8 * MIB);
    uint64_t small = put_file(cache, 100 * KIB);

    cache_wait(cache, cache_drop_range(cache, large, MIB + 1, 6 * MIB - 2));
    assert_int_equal(readable(cache, large, 8 * MIB), 2 * MIB);
    assert_true(fixture_du(*state) < 3 * MIB);
    cache_drop(cache, small);
    cache_wait(cache, cache_drop_range(cache, large, 0, UINT64_MAX));
    assert_int_equal(status_of(cache).live, 0);

    g_autofree char *data = fixture_path(*state, "data");
    fixture_close(*state);
    assert_int_equal(rmdir(data), 0);
}

static void a_block_of_another_length_is_a_miss_and_no_damage(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t large = put_file(cache, MIB + 100);
    uint64_t small = put_file(cache, 100);

    flush_cache(cache);
    assert_int_equal(readable(cache, large, 2 * MIB), MIB);
    assert_int_equal(indexed_blocks(cache, large, 2 * MIB), MIB / BLOCK_BYTES);
    assert_int_equal(readable(cache, small, 101), 0);
    assert_int_equal(indexed_blocks(cache, small, 101), 0);
    flush_cache(cache);
    assert_int_equal(status_of(cache).damaged_blocks, 0);
}

static void a_put_that_is_not_whole_only_forgets(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t content = put_file(cache, SMALL_FILE_MAX);

    ticket_t ticket = put_range(cache, content, SMALL_FILE_MAX, 0, BLOCK_BYTES, 99);
    assert_true(cache_wait(cache, ticket) < 0);
    assert_true(cache_is_done(cache, ticket));
    assert_int_equal(readable(cache, content, SMALL_FILE_MAX), 0);
}

static void small_files_come_in_batches(void **state)
{
    struct cache *cache = fixture_open(*state);
    struct cache_small_read reads[600];

    for (size_t i = 0; i < G_N_ELEMENTS(reads); i++) {
        uint64_t size = 1 + i * 7919 % (60 * KIB);

        reads[i * 7 % G_N_ELEMENTS(reads)] =
            (struct cache_small_read){put_file(cache, size), .size = size};
    }
    for (size_t i = 0; i < G_N_ELEMENTS(reads); i += 3)
        cache_drop(cache, reads[i].content);
    reads[1] = reads[2];
    flush_cache(cache);
    cache_read_small(cache, reads, G_N_ELEMENTS(reads));
    for (size_t i = 0; i < G_N_ELEMENTS(reads); i++) {
        g_autoptr(Buffer) expected = pattern(reads[i].content, 0, reads[i].size);
        g_autoptr(Buffer) data = reads[i].data;

        assert_int_equal(data ? data->length : 0, i % 3 ? reads[i].size : 0);
        assert_true(!data || memcmp(data->bytes, expected->bytes, data->length) == 0);
    }
}

static void cache_none_keeps_entries_and_no_data(void **state)
{
    struct fixture *fixture = *state;
    uint64_t old = put_file(fixture_open(fixture), MIB);

    cache_pin(fixture->cache, old, true);
    fixture->config.cache = CACHE_NONE;
    struct cache *cache = fixture_open(fixture);
    uint64_t new = put_file(cache, MIB);
    uint64_t directory = save_listing(cache, ROOT_INO, 3);
    flush_cache(cache);
    assert_int_equal(readable(cache, old, MIB) + readable(cache, new, MIB), 0);
    assert_int_equal(listed(cache, directory), 3);
    assert_true(fixture_du(fixture) < MIB / 2);
}

static void assert_holds_pattern(int fd, uint64_t seed, uint64_t size)
{
    g_autoptr(Buffer) expected = pattern(seed, 0, size);
    g_autofree uint8_t *bytes = g_malloc(size + 1);

    assert_int_equal(pread(fd, bytes, size + 1, 0), size);
    assert_int_equal(memcmp(bytes, expected->bytes, size), 0);
}

static void only_a_whole_and_sound_file_opens(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t content = put_file(cache, 3 * MIB);
    g_autofree char *path = content_path(*state, content);

    cache_wait(cache, cache_drop_range(cache, content, 2 * MIB, UINT64_MAX));
    assert_true(cache_open_whole(cache, content, 3 * MIB) < 0);
    int fd = cache_open_whole(cache, content, 2 * MIB);
    assert_holds_pattern(fd, content, 2 * MIB);
    cache_close_whole(cache, content, fd);

    g_usleep(20 * MILLISECOND); /* a file's time moves in ticks */
    flip_byte(path, MIB);
    assert_true(cache_open_whole(cache, content, 2 * MIB) < 0);
    flush_cache(cache);
    assert_int_equal(status_of(cache).damaged_blocks, 1);
}

static void an_open_file_is_neither_changed_nor_evicted(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 8 * MIB);
    uint64_t changed = put_file(cache, MIB);
    uint64_t held = put_file(cache, MIB);

    flush_cache(cache);
    int changed_fd = cache_open_whole(cache, changed, MIB);
    int held_fd = cache_open_whole(cache, held, MIB);
    cache_wait(cache, put_range(cache, changed, MIB, 0, BLOCK_BYTES, 99));
    assert_int_equal(indexed_blocks(cache, changed, MIB), 1);
    put_file(cache, 16 * MIB);
    flush_cache(cache);
    assert_holds_pattern(changed_fd, changed, MIB);
    assert_int_equal(readable(cache, held, MIB), MIB);

    cache_close_whole(cache, changed, changed_fd);
    cache_close_whole(cache, held, held_fd);
    put_file(cache, 16 * MIB);
    flush_cache(cache);
    assert_int_equal(readable(cache, held, MIB), 0);
}

static uint64_t bytes_read_so_far(void)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents("/proc/thread-self/io", &text, NULL, NULL));
    return g_ascii_strtoull(text + strlen("rchar: "), NULL, 10);
}

static void passthrough_verifies_a_file_ahead_of_its_opening(void **state)
{
    struct fixture *fixture = *state;

    fixture->config.passthrough = true;
    uint64_t content = put_file(fixture_open(fixture), 8 * MIB + 5);
    struct cache *cache = fixture_open(fixture);
    uint64_t before = bytes_read_so_far();
    int fd = cache_open_whole(cache, content, 8 * MIB + 5);
    assert_true(bytes_read_so_far() - before < MIB);
    assert_holds_pattern(fd, content, 8 * MIB + 5);
    cache_close_whole(cache, content, fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(files_of_every_size_survive_a_reopening),
        fixture_test(a_far_block_takes_only_its_own_space),
        fixture_test(dropping_frees_the_disk),
        fixture_test(a_block_of_another_length_is_a_miss_and_no_damage),
        fixture_test(a_put_that_is_not_whole_only_forgets),
        fixture_test(small_files_come_in_batches),
        fixture_test(cache_none_keeps_entries_and_no_data),
        fixture_test(only_a_whole_and_sound_file_opens),
        fixture_test(an_open_file_is_neither_changed_nor_evicted),
        fixture_test(passthrough_verifies_a_file_ahead_of_its_opening),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
