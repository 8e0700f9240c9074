/* The jobs on file data, for small and large contents alike. */
#pragma once

#include "batch.h"

void content_put(struct batch *batch, const struct job *put);
void content_drop_range(struct batch *batch, uint64_t content, uint64_t offset, uint64_t length);
void content_drop(struct batch *batch, uint64_t content);
void content_drop_unless_linked(struct batch *batch, uint64_t content, uint64_t file);
void content_touch(struct batch *batch, const struct job *touch);
void content_pin(struct batch *batch, const struct job *pin);
void content_unpin(struct batch *batch, uint64_t content);

/*
 * Reads a range again, and drops what is damaged. A reader cannot tell damage from a concurrent
 * change, so it queues this job, which runs when no change is under way.
 */
void content_check(struct batch *batch, const struct job *check);
