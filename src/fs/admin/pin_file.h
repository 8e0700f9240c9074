/* The list of pins in the state folder: a line with the format's version, then one escaped path a
 * line. */
#pragma once

#include <glib.h>

/* Both block on the disk, and need no lock. A missing file is an empty list. */
int pin_file_load(const char *state_dir, GPtrArray *paths, char **cause);
int pin_file_save(const char *state_dir, const GPtrArray *paths);
