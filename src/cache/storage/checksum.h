#pragma once

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* the same values, with the widest instructions that the CPU has */
#endif

/* `owner` is added so that intact bytes which belong elsewhere fail the check. */
static inline uint64_t checksum(const void *bytes, size_t length, uint64_t owner)
{
    return XXH3_64bits(bytes, length) + owner;
}
