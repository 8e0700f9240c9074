/*
 * Whole files for passthrough. The kernel checks no sums, so a file is first verified and synced. A
 * seal records that, until the content changes or someone else writes to its file.
 */
#pragma once

#include "batch.h"

/* Records a seal for a content that is held, and so cannot have changed since it was verified. */
void seal_held(struct batch *batch, const struct job *seal);

/* Seals contents in idle moments after they were stored, so that opening them costs nothing. */
struct sealer {
    GArray *waiting;
    uint64_t size;     /* of batch->sealing */
    uint64_t verified; /* its bytes so far */
};

void sealer_init(struct sealer *sealer);
void sealer_clear(struct sealer *sealer);
void sealer_add(struct sealer *sealer, const struct job *put);
bool sealer_has_work(const struct sealer *sealer, const struct batch *batch);

/* Verifies one chunk. No data may be pending. */
void sealer_step(struct sealer *sealer, struct batch *batch);
