/*
 * Assertions, compiled in with -Dchecks=true, as in every build that tests/run makes. Elsewhere
 * their conditions are type-checked and never evaluated.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#ifdef CIFSCACHE_CHECKS
#define CHECKS_ENABLED true
#else
#define CHECKS_ENABLED false
#endif

/* Whether this thread holds the filesystem's lock. Kept only while checks are enabled. */
extern _Thread_local bool check_lock_is_held;

_Noreturn void check_fail(const char *condition, const char *file, int line);

#define INVARIANT(condition)                                                                       \
    (CHECKS_ENABLED && !(condition) ? check_fail(#condition, __FILE__, __LINE__) : (void)0)

/* The caller holds the filesystem's lock. */
#define ASSERT_LOCKED() INVARIANT(check_lock_is_held)

/* This may wait for the disk, the server or the kernel, so the caller must not hold that lock. */
#define MAY_BLOCK() INVARIANT(!check_lock_is_held)
