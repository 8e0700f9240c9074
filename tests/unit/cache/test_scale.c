/* An index of a million files, as a crash leaves it. */
#include <string.h>

#include "fixture.h"

#define DIRECTORIES 2000
#define FILES_EACH 500

static uint64_t own_figure(const char *file, const char *label)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents(file, &text, NULL, NULL));
    return g_ascii_strtoull(strstr(text, label) + strlen(label), NULL, 10);
}

static uint64_t own_memory(void)
{
    return own_figure("/proc/self/status", "RssAnon:") * KIB;
}

static void index_a_million_files(struct cache *cache)
{
    uint64_t before = own_memory();

    for (int i = 0; i < DIRECTORIES; i++) {
        save_listing(cache, ROOT_INO, FILES_EACH);
        while (cache_is_behind(cache))
            g_usleep(1000);
    }
    flush_cache(cache);
    assert_true(own_memory() < before + 20 * MIB);
}

static void opening_and_memory_do_not_follow_the_size_of_the_index(void **state)
{
    struct fixture *fixture = *state;
    bool complete;

    fixture->config.cache_size = 10 * KIB * MIB;
    fixture_crash(fixture, index_a_million_files);

    uint64_t bytes_read = own_figure("/proc/self/io", "rchar:");
    struct cache *cache = fixture_open(fixture);
    assert_true(status_of(cache).index_bytes > 50 * MIB);
    assert_true(own_figure("/proc/self/io", "rchar:") - bytes_read < 32 * MIB);

    g_autoptr(GArray) directories = cache_load_directory(cache, ROOT_INO, &complete);
    assert_int_equal(directories->len, DIRECTORIES);
    for (unsigned i = 0; i < directories->len; i++)
        assert_int_equal(listed(cache, g_array_index(directories, struct cache_entry, i).ino),
                         FILES_EACH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(opening_and_memory_do_not_follow_the_size_of_the_index),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
