#include "fixture.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../src/cache/storage/folder.h"

int fixture_setup(void **state)
{
    struct fixture *fixture = g_new0(struct fixture, 1);

    fixture->scratch = g_dir_make_tmp("cifscache-cache-XXXXXX", NULL);
    fixture->config.cache_dir = g_build_filename(fixture->scratch, "cache", NULL);
    fixture->config.cache_size = 64 * MIB;
    *state = fixture;
    return 0;
}

int fixture_teardown(void **state)
{
    struct fixture *fixture = *state;

    fixture_close(fixture);
    int error = remove_tree(fixture->scratch);
    g_free(fixture->config.cache_dir);
    g_free(fixture->scratch);
    g_free(fixture);
    return error;
}

struct cache *fixture_open(struct fixture *fixture)
{
    char *cause = NULL;

    fixture_close(fixture);
    assert_int_equal(cache_open(&fixture->config, &fixture->cache, &cause), 0);
    return fixture->cache;
}

struct cache *fixture_open_sized(struct fixture *fixture, uint64_t limit)
{
    fixture->config.cache_size = limit;
    return fixture_open(fixture);
}

void fixture_close(struct fixture *fixture)
{
    cache_close(fixture->cache);
    fixture->cache = NULL;
}

void fixture_crash(struct fixture *fixture, void (*work)(struct cache *cache))
{
    int status = 0;

    fixture_close(fixture);
    pid_t child = fork();
    if (child == 0) {
        g_setenv("CMOCKA_TEST_ABORT", "1", true);
        work(fixture_open(fixture));
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

char *fixture_path(const struct fixture *fixture, const char *name)
{
    return g_build_filename(fixture->config.cache_dir, name, NULL);
}

char *content_path(const struct fixture *fixture, uint64_t content)
{
    return g_strdup_printf("%s/data/c%" PRIu64, fixture->config.cache_dir, content);
}

uint64_t fixture_du(const struct fixture *fixture)
{
    FTS *walk =
        fts_open((char *[]){fixture->config.cache_dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, 0);
    uint64_t bytes = 0;

    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            bytes += entry->fts_statp->st_blocks * 512;
    }
    fts_close(walk);
    return bytes;
}

struct cache_status status_of(struct cache *cache)
{
    struct cache_status status;

    cache_status(cache, &status);
    return status;
}

void flush_cache(struct cache *cache)
{
    /* The second round is for jobs that the first made the cache queue for itself. */
    for (int round = 0; round < 2; round++) {
        ticket_t ticket = cache_drop(cache, ROOT_INO);

        cache_wait(cache, ticket);
        assert_soon(cache_is_done(cache, ticket));
    }
}

void assert_peak_within_limit(const struct fixture *fixture)
{
    ticket_t ticket = cache_drop(fixture->cache, ROOT_INO);
    uint64_t limit = fixture->config.cache_size;

    /* A walk takes time, and can count both an evicted file and the one that took its place. */
    do {
        for (int walks = 1; fixture_du(fixture) > limit; walks++)
            assert_true(walks < 4);
        g_usleep(200);
    } while (!cache_is_done(fixture->cache, ticket));
}

struct buffer *pattern(uint64_t seed, uint64_t offset, uint64_t length)
{
    struct buffer *buffer = buffer_new(length);

    for (uint64_t done = 0; done < length; done += 8) {
        uint64_t word = GUINT64_TO_LE((offset + done + (seed << 40)) * 0x9e3779b97f4a7c15 + 1);

        if (length - done >= 8)
            memcpy(buffer->bytes + done, &word, 8);
        else
            memcpy(buffer->bytes + done, &word, length - done);
    }
    return buffer;
}

ticket_t put_range(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                   uint64_t length, uint64_t seed)
{
    g_autoptr(Buffer) data = pattern(seed, offset, length);
    ticket_t ticket;

    while (!(ticket = cache_put(cache, content, size, offset, data)) && !status_of(cache).failing)
        g_usleep(1000);
    return ticket;
}

uint64_t put_file(struct cache *cache, uint64_t size)
{
    uint64_t content = cache_new_number(cache);

    for (uint64_t offset = 0; offset < size; offset += MIB)
        put_range(cache, content, size, offset, MIN(MIB, size - offset), content);
    return content;
}

uint64_t readable(struct cache *cache, uint64_t content, uint64_t size)
{
    g_autofree uint8_t *bytes = g_malloc(MIN(size, MIB));
    uint64_t total = 0;

    for (uint64_t offset = 0; offset < size;) {
        uint64_t length = MIN(MIB, size - offset);
        uint64_t got = cache_read(cache, content, size, offset, length, bytes);
        g_autoptr(Buffer) expected = pattern(content, offset, got);

        assert_int_equal(memcmp(bytes, expected->bytes, got), 0);
        total += got;
        offset += got < length ? got + BLOCK_BYTES : got;
    }
    return total;
}

uint64_t indexed_blocks(struct cache *cache, uint64_t content, uint64_t size)
{
    size_t count = (size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    g_autofree bool *cached = g_new(bool, count);
    uint64_t total = 0;

    cache_blocks(cache, content, size, 0, count, cached);
    for (size_t i = 0; i < count; i++)
        total += cached[i];
    return total;
}

static uint64_t save(struct cache *cache, uint64_t parent, const char *name, uint64_t content,
                     uint32_t flags)
{
    struct cache_entry entry = {.parent = parent, .name = (char *)name, .content = content};

    entry.ino = cache_new_number(cache);
    entry.attr = (struct attr){.mtime = 17000000000000000, .id = entry.ino, .flags = flags};
    cache_save_entry(cache, &entry);
    return entry.ino;
}

uint64_t save_file(struct cache *cache, uint64_t parent, const char *name, uint64_t content)
{
    return save(cache, parent, name, content, 0);
}

uint64_t save_directory(struct cache *cache, uint64_t parent, const char *name)
{
    return save(cache, parent, name, 0, ATTR_DIRECTORY);
}

uint64_t save_listing(struct cache *cache, uint64_t parent, unsigned count)
{
    char name[40];

    g_snprintf(name, sizeof(name), "folder %" PRIu64, cache_new_number(cache));
    uint64_t directory = save_directory(cache, parent, name);
    cache_begin_listing(cache, directory);
    for (unsigned i = 0; i < count; i++) {
        g_snprintf(name, sizeof(name), "photograph %u.jpeg", i);
        save_file(cache, directory, name, 0);
    }
    cache_end_listing(cache, directory);
    return directory;
}

int listed(struct cache *cache, uint64_t directory)
{
    bool complete;
    g_autoptr(GArray) entries = cache_load_directory(cache, directory, &complete);

    return complete ? (int)entries->len : -1;
}

void flip_byte(const char *path, uint64_t offset)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;

    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
    close(fd);
}
