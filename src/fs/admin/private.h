#pragma once

#include "admin.h"

/* Whether the node lies at or below a pin. */
bool pins_cover(const struct fs *fs, const struct node *node);
GPtrArray *pins_list(const struct fs *fs);
