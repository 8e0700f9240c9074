/* Symlinks as Minshall+French files: regular files of one size, with a header and the target. */
#pragma once

#include "node.h"

#define SYMLINK_FILE_BYTES 1067
#define SYMLINK_TARGET_MAX 1024

/* symlink_format.c: these need no lock. */

/* The target, or NULL if the bytes are no symlink. */
char *symlink_parse(const uint8_t *bytes, size_t length);
void symlink_format(const char *target, uint8_t bytes[SYMLINK_FILE_BYTES]);

/* symlink.c */

/* Whether only its data can tell if the file is a symlink. */
bool symlink_is_possible(const struct fs *fs, const struct node *node);

/* These sleep until that is known, for one file or for all in a directory. */
int symlink_resolve(struct fs *fs, struct fs_call *call, struct node *node);
void symlink_resolve_all(struct fs *fs, struct fs_call *call, struct node *node);
