/* After a power cut the index may be older than the files. A sweep removes what it does not count.
 */
#pragma once

#include <dirent.h>

#include "batch.h"

/* Looks at a few files, and gives false after the last. No data may be pending. */
bool sweep_step(struct batch *batch, DIR *directory);
