/* Reparse points as Windows has them. The server holds an ordinary file or folder for each. */
#pragma once

#include "files.h"

#define TAG_JUNCTION 0xa0000003U
#define TAG_SYMLINK 0xa000000cU
#define OPEN_REPARSE_POINT 0x200000

/* The symlink at which this open stops, or NULL. `rest` gets what follows it in the path. */
const struct disguise *reparse_stop(const struct files *files, const struct file *file,
                                    const char **rest);

/* The tag that this handle shows, or 0. */
uint32_t reparse_tag(const struct files *files, const struct file *file);

/* Gives a reply the symlink's error body, or the reparse data. Returns whether it needed one. */
bool reparse_answer(const struct files *files, const struct request *request, unsigned dialect,
                    GByteArray *reply);
