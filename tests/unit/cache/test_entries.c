/* Entries and listings, and their eviction. */
#include "fixture.h"

static uint64_t ino_of(struct store *store, uint64_t directory, const char *name)
{
    g_autoptr(GArray) entries = store_load_name(store, directory, name);

    assert_true(entries->len <= 1);
    return entries->len ? g_array_index(entries, struct store_entry, 0).ino : 0;
}

static void an_entry_comes_back_as_it_was_saved(void **state)
{
    struct store_entry saved = {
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
    struct store *store = fixture_open(*state);

    store_save_entry(store, &saved);
    store_save_entry(store, &(struct store_entry){.ino = ROOT_INO, .name = ""});
    store = fixture_open(*state);

    g_autoptr(GArray) entries = store_load_name(store, ROOT_INO, "äRGER'; drop table ENTRIES; --");
    assert_int_equal(entries->len, 1);
    const struct store_entry *loaded = &g_array_index(entries, struct store_entry, 0);
    assert_true(loaded->ino == 9 && loaded->parent == ROOT_INO && loaded->content == 10);
    assert_true(loaded->attr.mtime == -5 && loaded->attr.size == saved.attr.size);
    assert_true(loaded->attr.id == UINT64_MAX && loaded->attr.flags == ATTR_READONLY);
    assert_true(loaded->marks == UINT32_MAX && loaded->children == 3);
    assert_true(loaded->used_at == INT64_MIN);
    assert_string_equal(loaded->name, saved.name);
    assert_string_equal(loaded->link, saved.link);
    assert_int_equal(ino_of(store, 0, ""), ROOT_INO);
}

static void a_save_replaces_by_number_and_by_exact_name(void **state)
{
    struct store *store = fixture_open(*state);
    uint64_t moved = save_file(store, ROOT_INO, "old", 0);

    save_file(store, ROOT_INO, "new", 0);
    store_save_entry(store, &(struct store_entry){.ino = moved, .parent = ROOT_INO, .name = "new"});
    settle(store);
    assert_int_equal(ino_of(store, ROOT_INO, "old"), 0);
    assert_int_equal(ino_of(store, ROOT_INO, "new"), moved);

    save_file(store, ROOT_INO, "NEW", 0);
    settle(store);
    g_autoptr(GArray) both = store_load_name(store, ROOT_INO, "New");
    assert_int_equal(both->len, 2);
}

static void a_listing_is_complete_from_its_end(void **state)
{
    struct store *store = fixture_open(*state);

    save_file(store, ROOT_INO, "gone from the server", 0);
    store_wait(store, store_end_listing(store, ROOT_INO));
    assert_int_equal(listed(store, ROOT_INO), -1);

    store_begin_listing(store, ROOT_INO);
    uint64_t first = save_file(store, ROOT_INO, "first", 0);
    settle(store);
    assert_int_equal(listed(store, ROOT_INO), -1);
    store_wait(store, store_end_listing(store, ROOT_INO));
    assert_int_equal(listed(store, ROOT_INO), 1);

    save_file(store, ROOT_INO, "second", 0);
    uint64_t empty = save_listing(store, ROOT_INO, 0);
    store_wait(store, store_remove_entry(store, first));
    assert_int_equal(listed(store, ROOT_INO), 2);
    assert_int_equal(listed(store, empty), 0);
}

static void an_invalid_name_is_refused_and_spoils_its_listing(void **state)
{
    struct store *store = fixture_open(*state);
    uint64_t directory = save_listing(store, ROOT_INO, 2);

    save_file(store, directory, "../escape", 0);
    settle(store);
    assert_int_equal(ino_of(store, directory, "../escape"), 0);
    assert_int_equal(listed(store, directory), -1);
}

static void removing_a_directory_takes_all_below_it(void **state)
{
    struct store *store = fixture_open_sized(*state, 4 * MIB);
    uint64_t top = save_listing(store, ROOT_INO, 3000);
    uint64_t deep = top;
    uint64_t below = put_file(store, MIB);
    uint64_t beside = put_file(store, 100);

    for (int i = 0; i < 200; i++)
        deep = save_listing(store, deep, 1);
    save_file(store, deep, "file", below);
    store_pin(store, below, true);
    store_remove_entry(store, save_file(store, ROOT_INO, "file", beside));
    assert_int_equal(store_wait(store, store_remove_entry(store, top)), 0);
    assert_int_equal(listed(store, top), -1);
    assert_int_equal(ino_of(store, deep, "file"), 0);
    assert_int_equal(status_of(store).live, 100);
    assert_int_equal(readable(store, beside, 100), 100);
}

static void removing_a_directory_that_lies_below_itself_ends(void **state)
{
    struct store *store = fixture_open(*state);
    struct store_entry outer = {.ino = save_directory(store, ROOT_INO, "outer"), .name = "outer"};

    outer.parent = save_directory(store, outer.ino, "inner");
    outer.attr.flags = ATTR_DIRECTORY;
    store_save_entry(store, &outer);
    assert_int_equal(store_wait(store, store_remove_entry(store, outer.ino)), 0);
    assert_int_equal(ino_of(store, outer.ino, "inner") + ino_of(store, outer.parent, "outer"), 0);
}

static uint64_t directory_with_file(struct store *store, uint64_t parent, uint64_t *content)
{
    uint64_t directory = save_listing(store, parent, 5);

    *content = put_file(store, 1000);
    save_file(store, directory, "file", *content);
    return directory;
}

static void the_oldest_listings_go_with_their_data(void **state)
{
    struct store *store = fixture_open_sized(*state, 2 * MIB);
    uint64_t pinned;
    uint64_t touched;
    uint64_t unused;
    uint64_t above_pinned = save_listing(store, ROOT_INO, 5);
    uint64_t with_pinned = directory_with_file(store, above_pinned, &pinned);
    uint64_t with_touched = directory_with_file(store, ROOT_INO, &touched);
    uint64_t with_unused = directory_with_file(store, ROOT_INO, &unused);
    uint64_t loaded = save_listing(store, ROOT_INO, 5);
    uint64_t walked[150];

    store_pin(store, pinned, true);
    store_touch(store, touched, 0, 1000);
    for (size_t i = 0; i < G_N_ELEMENTS(walked); i++) {
        walked[i] = save_listing(store, ROOT_INO, 100);
        settle(store);
        assert_int_equal(listed(store, loaded), 5);
        assert_true(status_of(store).index_bytes < MIB);
    }
    assert_int_equal(listed(store, above_pinned), 6);
    assert_int_equal(listed(store, with_pinned), 6);
    assert_int_equal(listed(store, with_touched), 6);
    assert_int_equal(readable(store, pinned, 1000) + readable(store, touched, 1000), 2000);
    assert_int_equal(listed(store, with_unused), -1);
    assert_int_equal(readable(store, unused, 1000), 0);
    assert_int_equal(listed(store, walked[0]), -1);
    assert_int_equal(listed(store, walked[G_N_ELEMENTS(walked) - 1]), 100);
}

static void a_listing_too_large_for_the_cache_is_never_complete(void **state)
{
    struct fixture *fixture = *state;
    struct store *store = fixture_open_sized(fixture, MIB);
    uint64_t evictable = save_listing(store, ROOT_INO, 8000);
    uint64_t pinned = save_directory(store, ROOT_INO, "pinned");

    store_begin_listing(store, pinned);
    for (int i = 0; i < 12000; i++) {
        g_autofree char *name = g_strdup_printf("file %d", i);
        uint64_t content = store_new_number(store);

        store_pin(store, content, true);
        save_file(store, pinned, name, content);
    }
    store_end_listing(store, pinned);
    assert_peak_within_limit(fixture);
    assert_int_equal(listed(store, evictable), -1);
    assert_int_equal(listed(store, pinned), -1);
    assert_int_equal(store_generation(store), 0);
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
