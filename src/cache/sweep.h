/* Removes data files that the index does not count. A power cut can leave such files behind. */
#pragma once

#include <dirent.h>

#include "batch.h"

/* Looks at a few files, and gives false after the last. No data may be pending. */
bool sweep_step(struct batch *batch, DIR *directory);
