#pragma once

#include "admin.h"

/* Whether the node lies at or below a pin. */
bool pins_cover(const struct fs *fs, const struct node *node);
GPtrArray *pins_list(const struct fs *fs);
/* An array of struct fs_pin. */
GArray *pins_describe(struct fs *fs);

/* Asks for the share's size, unless that has just been done. Sleeps. */
int space_verify(struct fs *fs, struct fs_call *call);
