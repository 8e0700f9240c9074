/* Removes the files that the index does not count: after a power cut it may be older than they. */
#pragma once

#include <dirent.h>

#include "batch.h"

/* Looks at a few files, and gives false after the last. No data may be pending. */
bool sweep_step(struct batch *batch, DIR *directory);
