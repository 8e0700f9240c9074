/* Pins: paths whose files are fetched, never evicted, and kept current. */
#pragma once

#include "node.h"

/* Loads the pins of earlier mounts. Fails, with a sentence in `*cause`, on a newer format. */
int pins_start(struct fs *fs, char **cause);
void pins_free(struct fs *fs);

/* Whether the node lies at or below a pin. */
bool pins_cover(const struct fs *fs, const struct node *node);
GPtrArray *pins_list(const struct fs *fs);

/* An entry may have changed, or anything if `parent` is NULL. */
void pins_note_change(struct fs *fs, const struct node *parent, const char *name);
