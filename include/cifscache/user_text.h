/* Small text files as people save them, and words as they type them. */
#pragma once

#include <glib.h>
#include <stddef.h>

/* Sets `*cause` to a sentence for the user, and returns `error`. */
int fail_with(int error, char **cause, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Reads `fd` to its end and adds a NUL. -EFBIG past `limit` bytes. Leaves no other copy behind. */
int text_read(int fd, size_t limit, char **text, size_t *length);

/*
 * Cuts UTF-8 text with a NUL after it into lines, in place, whatever their endings and without a
 * byte order mark. The array points into `text`. Other encodings get NULL and a `*cause`.
 */
GPtrArray *text_lines(char *text, size_t length, char **cause);

/* How many insertions, deletions, replacements and swaps turn one word into the other. */
size_t text_distance(const char *typed, const char *known);

/* The distance up to which a known word is worth suggesting. */
#define TEXT_NEAR(typed) (1 + strlen(typed) / 3)
