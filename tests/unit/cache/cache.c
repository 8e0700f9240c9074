#include "cache.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../src/cache/storage/folder.h"

int cache_setup(void **state)
{
    struct cache *cache = g_new0(struct cache, 1);

    cache->scratch = g_dir_make_tmp("cifscache-cache-XXXXXX", NULL);
    cache->config.cache_dir = g_build_filename(cache->scratch, "cache", NULL);
    cache->config.cache_size = 64 * MIB;
    *state = cache;
    return 0;
}

int cache_teardown(void **state)
{
    struct cache *cache = *state;

    cache_close(cache);
    int error = remove_tree(cache->scratch);
    g_free(cache->config.cache_dir);
    g_free(cache->scratch);
    g_free(cache);
    return error;
}

struct store *cache_open(struct cache *cache)
{
    char *cause = NULL;

    cache_close(cache);
    assert_int_equal(store_open(&cache->config, &cache->store, &cause), 0);
    return cache->store;
}

struct store *cache_open_sized(struct cache *cache, uint64_t limit)
{
    cache->config.cache_size = limit;
    return cache_open(cache);
}

void cache_close(struct cache *cache)
{
    store_close(cache->store);
    cache->store = NULL;
}

void cache_crash(struct cache *cache, void (*work)(struct store *store))
{
    int status = 0;

    cache_close(cache);
    pid_t child = fork();
    if (child == 0) {
        g_setenv("CMOCKA_TEST_ABORT", "1", true);
        work(cache_open(cache));
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

char *cache_path(const struct cache *cache, const char *name)
{
    return g_build_filename(cache->config.cache_dir, name, NULL);
}

char *content_path(const struct cache *cache, uint64_t content)
{
    return g_strdup_printf("%s/data/c%" PRIu64, cache->config.cache_dir, content);
}

uint64_t cache_du(const struct cache *cache)
{
    FTS *walk = fts_open((char *[]){cache->config.cache_dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, 0);
    uint64_t bytes = 0;

    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            bytes += entry->fts_statp->st_blocks * 512;
    }
    fts_close(walk);
    return bytes;
}

struct store_status status_of(struct store *store)
{
    struct store_status status;

    store_status(store, &status);
    return status;
}

void settle(struct store *store)
{
    /* The second round is for jobs that the first made the store queue for itself. */
    for (int round = 0; round < 2; round++) {
        ticket_t ticket = store_drop(store, ROOT_INO);

        store_wait(store, ticket);
        assert_soon(store_is_done(store, ticket));
    }
}

void assert_peak_within_limit(const struct cache *cache)
{
    ticket_t ticket = store_drop(cache->store, ROOT_INO);
    uint64_t limit = cache->config.cache_size;

    /* A walk takes time, and can count both an evicted file and the one that took its place. */
    do {
        for (int walks = 1; cache_du(cache) > limit; walks++)
            assert_true(walks < 4);
        g_usleep(200);
    } while (!store_is_done(cache->store, ticket));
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

ticket_t put_range(struct store *store, uint64_t content, uint64_t size, uint64_t offset,
                   uint64_t length, uint64_t seed)
{
    g_autoptr(Buffer) data = pattern(seed, offset, length);
    ticket_t ticket;

    while (!(ticket = store_put(store, content, size, offset, data)) && !status_of(store).failing)
        g_usleep(1000);
    return ticket;
}

uint64_t put_file(struct store *store, uint64_t size)
{
    uint64_t content = store_new_number(store);

    for (uint64_t offset = 0; offset < size; offset += MIB)
        put_range(store, content, size, offset, MIN(MIB, size - offset), content);
    return content;
}

uint64_t readable(struct store *store, uint64_t content, uint64_t size)
{
    g_autofree uint8_t *bytes = g_malloc(MIN(size, MIB));
    uint64_t total = 0;

    for (uint64_t offset = 0; offset < size;) {
        uint64_t length = MIN(MIB, size - offset);
        uint64_t got = store_read(store, content, size, offset, length, bytes);
        g_autoptr(Buffer) expected = pattern(content, offset, got);

        assert_int_equal(memcmp(bytes, expected->bytes, got), 0);
        total += got;
        offset += got < length ? got + BLOCK_BYTES : got;
    }
    return total;
}

uint64_t indexed_blocks(struct store *store, uint64_t content, uint64_t size)
{
    size_t count = (size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    g_autofree bool *cached = g_new(bool, count);
    uint64_t total = 0;

    store_blocks(store, content, size, 0, count, cached);
    for (size_t i = 0; i < count; i++)
        total += cached[i];
    return total;
}

static uint64_t save(struct store *store, uint64_t parent, const char *name, uint64_t content,
                     uint32_t flags)
{
    struct store_entry entry = {.parent = parent, .name = (char *)name, .content = content};

    entry.ino = store_new_number(store);
    entry.attr = (struct attr){.mtime = 17000000000000000, .id = entry.ino, .flags = flags};
    store_save_entry(store, &entry);
    return entry.ino;
}

uint64_t save_file(struct store *store, uint64_t parent, const char *name, uint64_t content)
{
    return save(store, parent, name, content, 0);
}

uint64_t save_directory(struct store *store, uint64_t parent, const char *name)
{
    return save(store, parent, name, 0, ATTR_DIRECTORY);
}

uint64_t save_listing(struct store *store, uint64_t parent, unsigned count)
{
    char name[40];

    g_snprintf(name, sizeof(name), "folder %" PRIu64, store_new_number(store));
    uint64_t directory = save_directory(store, parent, name);
    store_begin_listing(store, directory);
    for (unsigned i = 0; i < count; i++) {
        g_snprintf(name, sizeof(name), "photograph %u.jpeg", i);
        save_file(store, directory, name, 0);
    }
    store_end_listing(store, directory);
    return directory;
}

int listed(struct store *store, uint64_t directory)
{
    bool complete;
    g_autoptr(GArray) entries = store_load_directory(store, directory, &complete);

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
