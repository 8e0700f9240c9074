/* Entries and listings, and their eviction. */
#include "fixture.h"

static uint64_t ino_of(struct cache *cache, uint64_t directory, const char *name)
{
    g_autoptr(GArray) entries = cache_load_name(cache, directory, name);

    assert_true(entries->len <= 1);
    return entries->len ? g_array_index(entries, struct cache_entry, 0).ino : 0;
}

static void an_entry_comes_back_as_it_was_saved(void **state)
{
    struct cache_entry saved = {
        .ino = 9,
        .parent = ROOT_INO,
        .name = "Ärger'; DROP TABLE entries; --",
        .attr = {-5, UINT64_C(1) << 40, UINT64_MAX, ATTR_READONLY},
        .content = 10,
        .marks = UINT32_MAX,
        .children = 3,
        .used_at = INT64_MIN,
        .link = "0123",
    };
    struct cache *cache = fixture_open(*state);

    cache_save_entry(cache, &saved);
    cache_save_entry(cache, &(struct cache_entry){.ino = ROOT_INO, .name = ""});
    cache = fixture_open(*state);

    g_autoptr(GArray) entries = cache_load_name(cache, ROOT_INO, "äRGER'; drop table ENTRIES; --");
    assert_int_equal(entries->len, 1);
    const struct cache_entry *loaded = &g_array_index(entries, struct cache_entry, 0);
    assert_true(loaded->ino == 9 && loaded->parent == ROOT_INO && loaded->content == 10);
    assert_true(loaded->attr.mtime == -5 && loaded->attr.size == saved.attr.size);
    assert_true(loaded->attr.id == UINT64_MAX && loaded->attr.flags == ATTR_READONLY);
    assert_true(loaded->marks == UINT32_MAX && loaded->children == 3);
    assert_true(loaded->used_at == INT64_MIN);
    assert_string_equal(loaded->name, saved.name);
    assert_string_equal(loaded->link, saved.link);
    assert_int_equal(ino_of(cache, 0, ""), ROOT_INO);
}

static void a_save_replaces_by_number_and_by_exact_name(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t moved = save_file(cache, ROOT_INO, "old", 0);

    save_file(cache, ROOT_INO, "new", 0);
    cache_save_entry(cache, &(struct cache_entry){.ino = moved, .parent = ROOT_INO, .name = "new"});
    flush_cache(cache);
    assert_int_equal(ino_of(cache, ROOT_INO, "old"), 0);
    assert_int_equal(ino_of(cache, ROOT_INO, "new"), moved);

    save_file(cache, ROOT_INO, "NEW", 0);
    flush_cache(cache);
    g_autoptr(GArray) both = cache_load_name(cache, ROOT_INO, "New");
    assert_int_equal(both->len, 2);
}

static void a_listing_is_complete_from_its_end(void **state)
{
    struct cache *cache = fixture_open(*state);

    save_file(cache, ROOT_INO, "gone from the server", 0);
    cache_wait(cache, cache_end_listing(cache, ROOT_INO));
    assert_int_equal(listed(cache, ROOT_INO), -1);

    cache_begin_listing(cache, ROOT_INO);
    uint64_t first = save_file(cache, ROOT_INO, "first", 0);
    flush_cache(cache);
    assert_int_equal(listed(cache, ROOT_INO), -1);
    cache_wait(cache, cache_end_listing(cache, ROOT_INO));
    assert_int_equal(listed(cache, ROOT_INO), 1);

    save_file(cache, ROOT_INO, "second", 0);
    uint64_t empty = save_listing(cache, ROOT_INO, 0);
    cache_wait(cache, cache_remove_entry(cache, first));
    assert_int_equal(listed(cache, ROOT_INO), 2);
    assert_int_equal(listed(cache, empty), 0);
}

static void an_invalid_name_is_refused_and_spoils_its_listing(void **state)
{
    struct cache *cache = fixture_open(*state);
    uint64_t directory = save_listing(cache, ROOT_INO, 2);

    save_file(cache, directory, "../escape", 0);
    flush_cache(cache);
    assert_int_equal(ino_of(cache, directory, "../escape"), 0);
    assert_int_equal(listed(cache, directory), -1);
}

static void removing_a_directory_takes_all_below_it(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 4 * MIB);
    uint64_t top = save_listing(cache, ROOT_INO, 3000);
    uint64_t deep = top;
    uint64_t below = put_file(cache, MIB);
    uint64_t beside = put_file(cache, 100);

    for (int i = 0; i < 200; i++)
        deep = save_listing(cache, deep, 1);
    save_file(cache, deep, "file", below);
    cache_pin(cache, below, true);
    cache_remove_entry(cache, save_file(cache, ROOT_INO, "file", beside));
    assert_int_equal(cache_wait(cache, cache_remove_entry(cache, top)), 0);
    assert_int_equal(listed(cache, top), -1);
    assert_int_equal(ino_of(cache, deep, "file"), 0);
    assert_int_equal(status_of(cache).live, 100);
    assert_int_equal(readable(cache, beside, 100), 100);
}

static void removing_a_directory_that_lies_below_itself_ends(void **state)
{
    struct cache *cache = fixture_open(*state);
    struct cache_entry outer = {.ino = save_directory(cache, ROOT_INO, "outer"), .name = "outer"};

    outer.parent = save_directory(cache, outer.ino, "inner");
    outer.attr.flags = ATTR_DIRECTORY;
    cache_save_entry(cache, &outer);
    assert_int_equal(cache_wait(cache, cache_remove_entry(cache, outer.ino)), 0);
    assert_int_equal(ino_of(cache, outer.ino, "inner") + ino_of(cache, outer.parent, "outer"), 0);
}

static uint64_t directory_with_file(struct cache *cache, uint64_t parent, uint64_t *content)
{
    uint64_t directory = save_listing(cache, parent, 5);

    *content = put_file(cache, 1000);
    save_file(cache, directory, "file", *content);
    return directory;
}

static void the_oldest_listings_go_with_their_data(void **state)
{
    struct cache *cache = fixture_open_sized(*state, 2 * MIB);
    uint64_t pinned;
    uint64_t touched;
    uint64_t unused;
    uint64_t above_pinned = save_listing(cache, ROOT_INO, 5);
    uint64_t with_pinned = directory_with_file(cache, above_pinned, &pinned);
    uint64_t with_touched = directory_with_file(cache, ROOT_INO, &touched);
    uint64_t with_unused = directory_with_file(cache, ROOT_INO, &unused);
    uint64_t loaded = save_listing(cache, ROOT_INO, 5);
    uint64_t walked[150];

    cache_pin(cache, pinned, true);
    cache_touch(cache, touched, 0, 1000);
    for (size_t i = 0; i < G_N_ELEMENTS(walked); i++) {
        walked[i] = save_listing(cache, ROOT_INO, 100);
        flush_cache(cache);
        assert_int_equal(listed(cache, loaded), 5);
        assert_true(status_of(cache).index_bytes < MIB);
    }
    assert_int_equal(listed(cache, above_pinned), 6);
    assert_int_equal(listed(cache, with_pinned), 6);
    assert_int_equal(listed(cache, with_touched), 6);
    assert_int_equal(readable(cache, pinned, 1000) + readable(cache, touched, 1000), 2000);
    assert_int_equal(listed(cache, with_unused), -1);
    assert_int_equal(readable(cache, unused, 1000), 0);
    assert_int_equal(listed(cache, walked[0]), -1);
    assert_int_equal(listed(cache, walked[G_N_ELEMENTS(walked) - 1]), 100);
}

static void a_listing_too_large_for_the_cache_is_never_complete(void **state)
{
    struct fixture *fixture = *state;
    struct cache *cache = fixture_open_sized(fixture, MIB);
    uint64_t evictable = save_listing(cache, ROOT_INO, 8000);
    uint64_t pinned = save_directory(cache, ROOT_INO, "pinned");

    cache_begin_listing(cache, pinned);
    for (int i = 0; i < 12000; i++) {
        g_autofree char *name = g_strdup_printf("file %d", i);
        uint64_t content = cache_new_number(cache);

        cache_pin(cache, content, true);
        save_file(cache, pinned, name, content);
    }
    cache_end_listing(cache, pinned);
    assert_peak_within_limit(fixture);
    assert_int_equal(listed(cache, evictable), -1);
    assert_int_equal(listed(cache, pinned), -1);
    assert_int_equal(cache_generation(cache), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(an_entry_comes_back_as_it_was_saved),
        fixture_test(a_save_replaces_by_number_and_by_exact_name),
        fixture_test(a_listing_is_complete_from_its_end),
        fixture_test(an_invalid_name_is_refused_and_spoils_its_listing),
        fixture_test(removing_a_directory_takes_all_below_it),
        fixture_test(removing_a_directory_that_lies_below_itself_ends),
        fixture_test(the_oldest_listings_go_with_their_data),
        fixture_test(a_listing_too_large_for_the_cache_is_never_complete),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
