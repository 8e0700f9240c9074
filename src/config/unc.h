/* The name of a share. options_set_source() is here too. */
#pragma once

#include "cifscache/config.h"

/* Takes either kind of slash, and keeps config->source in step. -EINVAL for a bad component. */
int unc_set_folder(struct config *config, const char *folder);
