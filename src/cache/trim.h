/* Brings the cache back within its limits after the index has grown or the disk has filled. */
#pragma once

#include "batch.h"

/* Evicts entries and data if the index has grown enough to matter. Call it between jobs. */
void trim_if_grown(struct batch *batch);

/* Like trim_if_grown(), but always measures. Also returns the index's free pages to the disk. */
void trim_fully(struct batch *batch);
