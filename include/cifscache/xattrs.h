/*
 * The extended attributes of a file: a GVariant from names to bytes. Names are as SMB has them,
 * without "user.", and their letter case does not count. NULL stands for none.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define XATTRS_TYPE G_VARIANT_TYPE("a{say}")
#define XATTR_NAME_BYTES_MAX 250
/* All the names and values of one file. Windows keeps 64 KiB, and some servers send less. */
#define XATTRS_BYTES_MAX 48000
/* The most that is read, or kept in the index. */
#define XATTRS_ROOM (128 << 10)

/* Whether servers can store it. */
bool xattr_name_is_valid(const char *name);
/* Takes bytes from anywhere. What makes no sense in them counts as empty. */
GVariant *xattrs_from_bytes(const void *bytes, size_t length);
/* A copy of the value, or NULL. A set shares no memory with what outlives its owner's lock. */
GBytes *xattrs_find(GVariant *xattrs, const char *name);
/* A copy in which the name has that value, or with NULL none. */
GVariant *xattrs_with(GVariant *xattrs, const char *name, GBytes *value);
