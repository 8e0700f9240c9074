/* A store in a scratch folder, and data whose every byte follows from a seed and its offset. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cifscache/store.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

struct cache {
    char *scratch;
    struct config config;
    struct store *store;
};

/* cmocka's state is a struct cache of 64 MiB, not yet open. */
int cache_setup(void **state);
int cache_teardown(void **state);
#define cache_test(test) cmocka_unit_test_setup_teardown(test, cache_setup, cache_teardown)

/* Closes the store first, if it is open. */
struct store *cache_open(struct cache *cache);
struct store *cache_open_sized(struct cache *cache, uint64_t limit);
void cache_close(struct cache *cache);

/* Runs `work` on an open store in a child process, which is then killed. */
void cache_crash(struct cache *cache, void (*work)(struct store *store));

char *cache_path(const struct cache *cache, const char *name);
char *content_path(const struct cache *cache, uint64_t content);
uint64_t cache_du(const struct cache *cache);
struct store_status status_of(struct store *store);

/* Waits until everything queued is done or lost, also while the store is failing. */
void settle(struct store *store);

/* Watches du until everything queued is done. */
void assert_peak_within_limit(const struct cache *cache);

/* Fails the test unless `condition` holds within ten seconds. */
#define assert_soon(condition)                                                                     \
    for (usec_t give_up = clock_now() + 10 * SECOND; !(condition); g_usleep(2000))                 \
    assert_true(clock_now() < give_up)

struct buffer *pattern(uint64_t seed, uint64_t offset, uint64_t length);

/* Waits while too much is queued. Gives 0 if a failing store refuses it. */
ticket_t put_range(struct store *store, uint64_t content, uint64_t size, uint64_t offset,
                   uint64_t length, uint64_t seed);

/* A new content, whose number is its seed. */
uint64_t put_file(struct store *store, uint64_t size);

/* How many of its bytes can be read. A wrong byte fails the test. */
uint64_t readable(struct store *store, uint64_t content, uint64_t size);
uint64_t indexed_blocks(struct store *store, uint64_t content, uint64_t size);

uint64_t save_file(struct store *store, uint64_t parent, const char *name, uint64_t content);
uint64_t save_directory(struct store *store, uint64_t parent, const char *name);

/* A directory with a complete listing of `count` files that have no data. */
uint64_t save_listing(struct store *store, uint64_t parent, unsigned count);

/* The number of entries of a complete listing, or -1. */
int listed(struct store *store, uint64_t directory);

void flip_byte(const char *path, uint64_t offset);
