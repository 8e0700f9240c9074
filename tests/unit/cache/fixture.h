/* A cache in a scratch folder, and data whose every byte follows from a seed and its offset. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cifscache/cache.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

struct fixture {
    char *scratch;
    struct config config;
    struct cache *cache;
};

/* cmocka's state is a struct fixture with a cache of 64 MiB, not yet open. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Closes the cache first, if it is open. */
struct cache *fixture_open(struct fixture *fixture);
struct cache *fixture_open_sized(struct fixture *fixture, uint64_t limit);
void fixture_close(struct fixture *fixture);

/* Runs `work` on an open cache in a child process, which is then killed. */
void fixture_crash(struct fixture *fixture, void (*work)(struct cache *cache));

char *fixture_path(const struct fixture *fixture, const char *name);
char *content_path(const struct fixture *fixture, uint64_t content);
uint64_t fixture_du(const struct fixture *fixture);
struct cache_status status_of(struct cache *cache);

/* Waits until everything queued is done or lost, also while the cache is failing. */
void flush_cache(struct cache *cache);

/* Watches du until everything queued is done. */
void assert_peak_within_limit(const struct fixture *fixture);

/* Fails the test unless `condition` holds within ten seconds. */
#define assert_soon(condition)                                                                     \
    for (usec_t give_up = clock_now() + 10 * SECOND; !(condition); g_usleep(2000))                 \
    assert_true(clock_now() < give_up)

struct buffer *pattern(uint64_t seed, uint64_t offset, uint64_t length);

/* Waits while too much is queued. Gives 0 if a failing cache refuses it. */
ticket_t put_range(struct cache *cache, uint64_t content, uint64_t size, uint64_t offset,
                   uint64_t length, uint64_t seed);

/* A new content, whose number is its seed. */
uint64_t put_file(struct cache *cache, uint64_t size);

/* How many of its bytes can be read. A wrong byte fails the test. */
uint64_t readable(struct cache *cache, uint64_t content, uint64_t size);
uint64_t indexed_blocks(struct cache *cache, uint64_t content, uint64_t size);

uint64_t save_file(struct cache *cache, uint64_t parent, const char *name, uint64_t content);
uint64_t save_directory(struct cache *cache, uint64_t parent, const char *name);

/* A directory with a complete listing of `count` files that have no data. */
uint64_t save_listing(struct cache *cache, uint64_t parent, unsigned count);

/* The number of entries of a complete listing, or -1. */
int listed(struct cache *cache, uint64_t directory);

void flip_byte(const char *path, uint64_t offset);
