/* The cache folder: its privacy, its lock, and the version of its format. */
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "fixture.h"

static void assert_refused(const struct fixture *fixture, int error, const char *words)
{
    g_autofree char *cause = NULL;
    struct cache *cache = NULL;

    assert_int_equal(cache_open(&fixture->config, &cache, &cause), error);
    assert_non_null(strstr(cause, words));
    assert_null(cache);
}

static unsigned mode_of(const struct fixture *fixture, const char *name)
{
    g_autofree char *path = fixture_path(fixture, name);
    struct stat status;

    assert_int_equal(lstat(path, &status), 0);
    return status.st_mode & 07777;
}

static void write_at(const struct fixture *fixture, const char *name, const void *bytes,
                     size_t length, off_t offset)
{
    g_autofree char *path = fixture_path(fixture, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    assert_int_equal(pwrite(fd, bytes, length, offset), length);
    close(fd);
}

static GBytes *contents_of(const struct fixture *fixture, const char *name)
{
    g_autofree char *path = fixture_path(fixture, name);
    char *bytes = NULL;
    gsize length = 0;

    assert_true(g_file_get_contents(path, &bytes, &length, NULL));
    return g_bytes_new_take(bytes, length);
}

static void everything_is_private(void **state)
{
    struct fixture *fixture = *state;
    mode_t mask = umask(0);

    assert_int_equal(mkdir(fixture->config.cache_dir, 0777), 0);
    struct cache *cache = fixture_open(fixture);
    cache_wait(cache, put_range(cache, 7, MIB, 0, MIB, 7));
    umask(mask);
    assert_int_equal(mode_of(fixture, "") | mode_of(fixture, "data"), 0700);
    assert_int_equal(mode_of(fixture, "index") | mode_of(fixture, "index-wal") |
                         mode_of(fixture, "running") | mode_of(fixture, "data/c7"),
                     0600);
}

static void symbolic_links_are_not_followed(void **state)
{
    struct fixture *fixture = *state;
    g_autofree char *outside = g_build_filename(fixture->scratch, "outside", NULL);
    g_autofree char *precious = g_build_filename(outside, "precious", NULL);
    g_autofree char *data = fixture_path(fixture, "data");
    g_autofree char *index = fixture_path(fixture, "index");
    g_autofree char *content = content_path(fixture, 7);
    g_autofree char *text = NULL;

    assert_int_equal(mkdir(outside, 0700) + symlink(outside, fixture->config.cache_dir), 0);
    assert_true(g_file_set_contents(precious, "mine", -1, NULL));
    assert_refused(fixture, -EPERM, "not private");

    assert_int_equal(unlink(fixture->config.cache_dir), 0);
    assert_int_equal(mkdir(fixture->config.cache_dir, 0700), 0);
    assert_int_equal(symlink(outside, data) + symlink(precious, index), 0);
    struct cache *cache = fixture_open(fixture);
    assert_int_equal(symlink(precious, content), 0);
    assert_true(cache_wait(cache, put_range(cache, 7, MIB, 0, MIB, 7)) < 0);
    assert_true(g_file_get_contents(precious, &text, NULL, NULL));
    assert_string_equal(text, "mine");
}

static void a_folder_that_cannot_be_made_gives_a_cache_that_keeps_nothing(void **state)
{
    struct fixture *fixture = *state;

    assert_true(g_file_set_contents(fixture->config.cache_dir, "", 0, NULL));
    struct cache *cache = fixture_open(fixture);
    ticket_t ticket = put_range(cache, 7, MIB, 0, MIB, 7);
    assert_true(cache_is_done(cache, ticket) && cache_wait(cache, ticket) < 0);
    assert_int_equal(readable(cache, 7, MIB), 0);
    assert_true(status_of(cache).failing);

    assert_int_equal(unlink(fixture->config.cache_dir), 0);
    assert_soon(cache_generation(cache) > 0);
    assert_int_equal(cache_wait(cache, put_range(cache, 7, MIB, 0, MIB, 7)), 0);
}

static void *exit_slowly(void *cache)
{
    g_usleep(300 * MILLISECOND);
    cache_announce_exit(cache);
    g_usleep(2500 * MILLISECOND);
    cache_close(cache);
    return NULL;
}

static void a_second_user_is_refused_unless_the_first_is_exiting(void **state)
{
    struct fixture *fixture = *state;
    uint64_t content = put_file(fixture_open(fixture), MIB);
    pthread_t first;

    assert_refused(fixture, -EBUSY, "cache in use");
    pthread_create(&first, NULL, exit_slowly, g_steal_pointer(&fixture->cache));
    assert_int_equal(readable(fixture_open(fixture), content, MIB), MIB);
    pthread_join(first, NULL);
}

static void a_newer_format_is_refused_and_left_alone(void **state)
{
    struct fixture *fixture = *state;
    g_autofree char *running = fixture_path(fixture, "running");
    uint64_t content = put_file(fixture_open(fixture), MIB);

    fixture_close(fixture);
    assert_int_equal(unlink(running), 0);
    write_at(fixture, "index", "\0\0\0\3", 4, 60);
    g_autoptr(GBytes) before = contents_of(fixture, "index");
    assert_refused(fixture, -EPROTO, "newer format");

    g_autoptr(GBytes) after = contents_of(fixture, "index");
    assert_true(g_bytes_equal(before, after));
    assert_false(g_file_test(running, G_FILE_TEST_EXISTS));
    write_at(fixture, "index", "\0\0\0\2", 4, 60);
    assert_int_equal(readable(fixture_open(fixture), content, MIB), MIB);
}

/* Uses none of the cache's code, which may change. */
static void make_format_1_index(const struct fixture *fixture)
{
    g_autofree char *script_path = g_build_filename(g_getenv("FIXTURES"), "format-1.sql", NULL);
    g_autofree char *path = fixture_path(fixture, "index");
    g_autofree char *script = NULL;
    sqlite3 *index = NULL;
    int reserved = 8;

    assert_true(g_file_get_contents(script_path, &script, NULL, NULL));
    assert_int_equal(sqlite3_open(path, &index), SQLITE_OK);
    sqlite3_exec(index, "PRAGMA page_size = 4096; PRAGMA synchronous = OFF", NULL, NULL, NULL);
    sqlite3_file_control(index, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    assert_int_equal(sqlite3_exec(index, script, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(index);

    g_autoptr(GBytes) pages = contents_of(fixture, "index");
    for (gsize offset = 0; offset < g_bytes_get_size(pages); offset += 4096) {
        const char *page = (const char *)g_bytes_get_data(pages, NULL) + offset;
        uint64_t sum = GUINT64_TO_LE(XXH3_64bits(page, 4088) + offset);

        write_at(fixture, "index", &sum, sizeof(sum), (off_t)offset + 4088);
    }
}

static void format_1_still_opens(void **state)
{
    struct fixture *fixture = *state;
    g_autofree char *data = fixture_path(fixture, "data");
    g_autoptr(Buffer) large = pattern(4, 0, 200000);
    g_autoptr(Buffer) small = pattern(6, 0, 1000);

    assert_int_equal(g_mkdir_with_parents(data, 0700), 0);
    make_format_1_index(fixture);
    write_at(fixture, "data/c4", large->bytes, BLOCK_BYTES, 0);
    write_at(fixture, "data/c4", large->bytes + 2 * BLOCK_BYTES, 68928, 2 * BLOCK_BYTES);
    write_at(fixture, "data/p3", small->bytes, 1000, 500);

    struct cache *cache = fixture_open(fixture);
    g_autoptr(GArray) found = cache_load_name(cache, ROOT_INO, "GRÖSSE.BIN");
    assert_int_equal(found->len, 1);
    assert_int_equal(g_array_index(found, struct cache_entry, 0).content, 4);
    assert_int_equal(listed(cache, ROOT_INO), 2);
    assert_int_equal(readable(cache, 4, 200000), 200000 - BLOCK_BYTES);
    assert_int_equal(readable(cache, 6, 1000), 1000);
    assert_int_equal(cache_new_number(cache), 7);

    cache_drop(cache, 4);
    assert_int_equal(cache_wait(cache, cache_drop(cache, 6)), 0);
    assert_int_equal(status_of(cache).live, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(everything_is_private),
        fixture_test(symbolic_links_are_not_followed),
        fixture_test(a_folder_that_cannot_be_made_gives_a_cache_that_keeps_nothing),
        fixture_test(a_second_user_is_refused_unless_the_first_is_exiting),
        fixture_test(a_newer_format_is_refused_and_left_alone),
        fixture_test(format_1_still_opens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
