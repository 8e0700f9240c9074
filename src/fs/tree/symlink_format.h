/* Symlinks as Minshall+French files: regular files of one size, with a header and the target. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define SYMLINK_FILE_BYTES 1067
#define SYMLINK_TARGET_MAX 1024

/* The target, or NULL if the bytes are no symlink. */
char *symlink_parse(const uint8_t *bytes, size_t length);
void symlink_format(const char *target, uint8_t bytes[SYMLINK_FILE_BYTES]);
