/*
 * What the tests of the filesystem share: fixtures, data and assertions. The strings and bytes that
 * these functions return last until the test ends. A failure prints the log of requests, and
 * CIFSCACHE_TEST=GLOB runs only some tests.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "driver.h"
#include "fake/fake.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

/* An empty server and a config, but no mount yet. */
int setup_default(void **state);
int setup_writeback(void **state);
int teardown(void **state);
/* Starts afresh within a test, in the same mode. */
void start_over(void);

#define DEFAULT(test)                                                                              \
    {                                                                                              \
#test, test, setup_default, teardown, NULL                                                 \
    }
#define WRITEBACK(test)                                                                            \
    {                                                                                              \
#test " (writeback)", test, setup_writeback, teardown, NULL                                \
    }
#define BOTH_MODES(test) DEFAULT(test), WRITEBACK(test)
#define TEST(name) static void name(void **state G_GNUC_UNUSED)

#define RUN_TESTS(tests) (select_tests(), cmocka_run_group_tests(tests, NULL, NULL))
void select_tests(void);

GBytes *text(const char *string);
/* Bytes that depend on `seed`. None is zero, and two seeds differ in every byte. */
GBytes *pattern(unsigned seed, size_t length);
/* `base` with `patch` written over it at `offset`. */
GBytes *patched(GBytes *base, uint64_t offset, GBytes *patch);
GBytes *resized(GBytes *base, uint64_t size);
GBytes *slice(GBytes *bytes, uint64_t offset, uint64_t length);
const char *format(const char *template, ...) G_GNUC_PRINTF(1, 2);

/* Says which round of a loop the test is in, should it fail. */
void set_context(const char *context);

void check(bool holds, const char *claim, const char *file, int line);
void check_result(int result, int expected, const char *call, const char *file, int line);
void check_range(uint64_t value, uint64_t least, uint64_t most, const char *what, const char *file,
                 int line);
void check_bytes(GBytes *found, GBytes *expected, const char *what, const char *file, int line);
void check_text(const char *found, const char *expected, const char *file, int line);

#define HERE __FILE__, __LINE__
#define assert_that(claim) check(claim, #claim, HERE)
#define assert_ok(call) check_result(call, 0, #call, HERE)
#define assert_fails(call, error) check_result(call, -(error), #call, HERE)
#define assert_between(value, least, most) check_range(value, least, most, #value, HERE)
#define assert_count(value, count) check_range(value, count, count, #value, HERE)
#define assert_bytes(found, expected) check_bytes(found, expected, #found, HERE)
#define assert_text(found, expected) check_text(found, expected, HERE)

#define assert_on_server(path, expected) assert_bytes(on_server(path), expected)
#define assert_reads(path, expected) assert_bytes(contents_of(path), expected)
/* These are all the paths that the server has. */
#define assert_tree(paths) assert_text(paths_on_server("*"), paths)

/* For what happens in the background. Polls, because fs.h has nothing to wait on. */
#define assert_soon(claim)                                                                         \
    for (usec_t deadline = clock_now() + PATIENCE; !(claim); g_usleep(MILLISECOND))                \
    check(clock_now() < deadline, "soon " #claim, HERE)

/* NULL if there is no such file. */
GBytes *on_server(const char *path);
GBytes *part_on_server(const char *path, uint64_t offset, uint64_t length);
const char *paths_on_server(const char *glob);
/* The path of the one conflict copy on the server, or "". */
const char *conflict_copy(void);

/* These must succeed. */
void start_mount(void);
/* Mounts and lists every directory, so that the test can go on offline. Clears the log. */
void mount_and_browse(void);
Descriptor *open_file(const char *path, int flags);
GBytes *read_at(Descriptor *file, uint64_t offset, uint64_t length);
GBytes *contents_of(const char *path);
/* Creates or truncates the file, writes it and closes it. */
void save_file(const char *path, GBytes *bytes);
void write_into(const char *path, uint64_t offset, GBytes *bytes);
void append_to(const char *path, GBytes *bytes);
struct stat stat_of(const char *path);
const char *list(const char *path);
/* Reads a file, and waits until the cache on the disk has all of it. */
void cache_file(const char *path);
/* Ends an outage, if there is one, and waits until the server has every change. */
void upload(void);
/* The same, but returns early if a trap causes an outage or a refusal. */
void upload_despite_accident(void);
