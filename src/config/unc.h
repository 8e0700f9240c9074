/* The name of a share. options_set_source() is here too. */
#pragma once

#include "cifscache/config.h"

/* Extends config->folder by `folder`, with either kind of slash. -EINVAL for a bad component. */
int unc_descend(struct config *config, const char *folder);
