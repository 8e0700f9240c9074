/* The cache folder: its privacy, its lock, and the version of its format. */
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache.h"

static void assert_refused(const struct cache *cache, int error, const char *words)
{
    g_autofree char *cause = NULL;
    struct store *store = NULL;

    assert_int_equal(store_open(&cache->config, &store, &cause), error);
    assert_non_null(strstr(cause, words));
    assert_null(store);
}

static unsigned mode_of(const struct cache *cache, const char *name)
{
    g_autofree char *path = cache_path(cache, name);
    struct stat status;

    assert_int_equal(lstat(path, &status), 0);
    return status.st_mode & 07777;
}

static void write_at(const struct cache *cache, const char *name, const void *bytes, size_t length,
                     off_t offset)
{
    g_autofree char *path = cache_path(cache, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    assert_int_equal(pwrite(fd, bytes, length, offset), length);
    close(fd);
}

static GBytes *contents_of(const struct cache *cache, const char *name)
{
    g_autofree char *path = cache_path(cache, name);
    char *bytes = NULL;
    gsize length = 0;

    assert_true(g_file_get_contents(path, &bytes, &length, NULL));
    return g_bytes_new_take(bytes, length);
}

static void everything_is_private(void **state)
{
    struct cache *cache = *state;
    mode_t mask = umask(0);

    assert_int_equal(mkdir(cache->config.cache_dir, 0777), 0);
    struct store *store = cache_open(cache);
    store_wait(store, put_range(store, 7, MIB, 0, MIB, 7));
    umask(mask);
    assert_int_equal(mode_of(cache, "") | mode_of(cache, "data"), 0700);
    assert_int_equal(mode_of(cache, "index") | mode_of(cache, "index-wal") |
                         mode_of(cache, "running") | mode_of(cache, "data/c7"),
                     0600);
}

static void symbolic_links_are_not_followed(void **state)
{
    struct cache *cache = *state;
    g_autofree char *outside = g_build_filename(cache->scratch, "outside", NULL);
    g_autofree char *precious = g_build_filename(outside, "precious", NULL);
    g_autofree char *data = cache_path(cache, "data");
    g_autofree char *index = cache_path(cache, "index");
    g_autofree char *content = content_path(cache, 7);
    g_autofree char *text = NULL;

    assert_int_equal(mkdir(outside, 0700) + symlink(outside, cache->config.cache_dir), 0);
    assert_true(g_file_set_contents(precious, "mine", -1, NULL));
    assert_refused(cache, -EPERM, "not private");

    assert_int_equal(unlink(cache->config.cache_dir), 0);
    assert_int_equal(mkdir(cache->config.cache_dir, 0700), 0);
    assert_int_equal(symlink(outside, data) + symlink(precious, index), 0);
    struct store *store = cache_open(cache);
    assert_int_equal(symlink(precious, content), 0);
    assert_true(store_wait(store, put_range(store, 7, MIB, 0, MIB, 7)) < 0);
    assert_true(g_file_get_contents(precious, &text, NULL, NULL));
    assert_string_equal(text, "mine");
}

static void a_folder_that_cannot_be_made_gives_a_store_that_keeps_nothing(void **state)
{
    struct cache *cache = *state;

    assert_true(g_file_set_contents(cache->config.cache_dir, "", 0, NULL));
    struct store *store = cache_open(cache);
    ticket_t ticket = put_range(store, 7, MIB, 0, MIB, 7);
    assert_true(store_is_done(store, ticket) && store_wait(store, ticket) < 0);
    assert_int_equal(readable(store, 7, MIB), 0);
    assert_true(status_of(store).failing);

    assert_int_equal(unlink(cache->config.cache_dir), 0);
    assert_soon(store_generation(store) > 0);
    assert_int_equal(store_wait(store, put_range(store, 7, MIB, 0, MIB, 7)), 0);
}

static void *exit_slowly(void *store)
{
    g_usleep(300 * MILLISECOND);
    store_announce_exit(store);
    g_usleep(2500 * MILLISECOND);
    store_close(store);
    return NULL;
}

static void a_second_user_is_refused_unless_the_first_is_exiting(void **state)
{
    struct cache *cache = *state;
    uint64_t content = put_file(cache_open(cache), MIB);
    pthread_t first;

    assert_refused(cache, -EBUSY, "cache in use");
    pthread_create(&first, NULL, exit_slowly, g_steal_pointer(&cache->store));
    assert_int_equal(readable(cache_open(cache), content, MIB), MIB);
    pthread_join(first, NULL);
}

static void a_newer_format_is_refused_and_left_alone(void **state)
{
    struct cache *cache = *state;
    g_autofree char *running = cache_path(cache, "running");
    uint64_t content = put_file(cache_open(cache), MIB);

    cache_close(cache);
    assert_int_equal(unlink(running), 0);
    write_at(cache, "index", "\0\0\0\2", 4, 60);
    g_autoptr(GBytes) before = contents_of(cache, "index");
    assert_refused(cache, -EPROTO, "newer format");

    g_autoptr(GBytes) after = contents_of(cache, "index");
    assert_true(g_bytes_equal(before, after));
    assert_false(g_file_test(running, G_FILE_TEST_EXISTS));
    write_at(cache, "index", "\0\0\0\1", 4, 60);
    assert_int_equal(readable(cache_open(cache), content, MIB), MIB);
}

/* Uses none of the store's code, which may change. */
static void make_format_1_index(const struct cache *cache)
{
    g_autofree char *script_path = g_build_filename(g_getenv("FIXTURES"), "format-1.sql", NULL);
    g_autofree char *path = cache_path(cache, "index");
    g_autofree char *script = NULL;
    sqlite3 *index = NULL;
    int reserved = 8;

    assert_true(g_file_get_contents(script_path, &script, NULL, NULL));
    assert_int_equal(sqlite3_open(path, &index), SQLITE_OK);
    sqlite3_exec(index, "PRAGMA page_size = 4096; PRAGMA synchronous = OFF", NULL, NULL, NULL);
    sqlite3_file_control(index, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    assert_int_equal(sqlite3_exec(index, script, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(index);

    g_autoptr(GBytes) pages = contents_of(cache, "index");
    for (gsize offset = 0; offset < g_bytes_get_size(pages); offset += 4096) {
        const char *page = (const char *)g_bytes_get_data(pages, NULL) + offset;
        uint64_t sum = GUINT64_TO_LE(XXH3_64bits(page, 4088) + offset);

        write_at(cache, "index", &sum, sizeof(sum), (off_t)offset + 4088);
    }
}

static void format_1_still_opens(void **state)
{
    struct cache *cache = *state;
    g_autofree char *data = cache_path(cache, "data");
    g_autoptr(Buffer) large = pattern(4, 0, 200000);
    g_autoptr(Buffer) small = pattern(6, 0, 1000);

    assert_int_equal(g_mkdir_with_parents(data, 0700), 0);
    make_format_1_index(cache);
    write_at(cache, "data/c4", large->bytes, BLOCK_BYTES, 0);
    write_at(cache, "data/c4", large->bytes + 2 * BLOCK_BYTES, 68928, 2 * BLOCK_BYTES);
    write_at(cache, "data/p3", small->bytes, 1000, 500);

    struct store *store = cache_open(cache);
    g_autoptr(GArray) found = store_load_name(store, ROOT_INO, "GRÖSSE.BIN");
    assert_int_equal(found->len, 1);
    assert_int_equal(g_array_index(found, struct store_entry, 0).content, 4);
    assert_int_equal(listed(store, ROOT_INO), 2);
    assert_int_equal(readable(store, 4, 200000), 200000 - BLOCK_BYTES);
    assert_int_equal(readable(store, 6, 1000), 1000);
    assert_int_equal(store_new_number(store), 7);

    store_drop(store, 4);
    assert_int_equal(store_wait(store, store_drop(store, 6)), 0);
    assert_int_equal(status_of(store).live, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cache_test(everything_is_private),
        cache_test(symbolic_links_are_not_followed),
        cache_test(a_folder_that_cannot_be_made_gives_a_store_that_keeps_nothing),
        cache_test(a_second_user_is_refused_unless_the_first_is_exiting),
        cache_test(a_newer_format_is_refused_and_left_alone),
        cache_test(format_1_still_opens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
