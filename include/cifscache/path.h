/*
 * Names and paths within a share. A path is relative to the mount's root, has '/' between its
 * components and none at either end. The root is "".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* SMB allows 255 UTF-16 units, each of up to three bytes. */
#define NAME_BYTES_MAX 765
#define PATH_BYTES_MAX 16384

/* Whether `name` is one component: UTF-8, not empty, too long, "." or "..", and without '/'. */
bool name_is_valid(const char *name);

/* Whether it has more UTF-16 units than SMB allows, or is no UTF-8 and has too many bytes. */
bool name_is_too_long(const char *name);

/* Whether `path` is not too long, and all its components are valid names. */
bool path_is_valid(const char *path);

/* `text` in the one letter case in which the server compares names. */
char *name_fold(const char *text);

/* Equal for names that differ only in case. Stored in the index, so it must never change. */
uint64_t name_key(const char *name);

bool name_equal_folded(const char *a, const char *b);

char *path_join(const char *directory, const char *name);

/* The path of the directory that holds `path`. */
char *path_parent(const char *path);

/* The last component, within `path`. */
const char *path_name(const char *path);

/* The same name with each ASCII letter in the other case. NULL if it has no such letter. */
char *name_swap_case(const char *name);

/*
 * If `path` is `ancestor` or lies below it, in any letter case, the rest of it: "" or "/…", and all
 * of it below the root. Otherwise NULL.
 */
const char *path_below(const char *path, const char *ancestor);
/* The same, where letter case counts. */
const char *path_below_exactly(const char *path, const char *ancestor);
