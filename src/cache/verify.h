/*
 * Verifies whole files for passthrough. The kernel reads such a file without checking our
 * checksums, so it is verified and synced first. A row in the table "seals" records that. The row
 * is valid until the content changes, or the file gets another inode, size or mtime.
 */
#pragma once

#include "batch.h"

/* Marks a content as verified. It must still be held, which proves that it has not changed. */
void verify_mark_held(struct batch *batch, const struct job *mark);

/* Verifies newly stored contents while the writer is idle, so that opening them is fast. */
struct verifier {
    GArray *waiting;
    uint64_t size;     /* of batch->verifying */
    uint64_t verified; /* its bytes so far */
};

void verifier_init(struct verifier *verifier);
void verifier_clear(struct verifier *verifier);
void verifier_add(struct verifier *verifier, const struct job *put);
bool verifier_has_work(const struct verifier *verifier, const struct batch *batch);

/* Verifies one chunk. No data may be pending. */
void verifier_step(struct verifier *verifier, struct batch *batch);
