/* mount -o remount. */
#pragma once

#include "recipe.h"

/* Has the mount's daemon restart with the recipe's options added. Returns the exit code. */
int remount(const struct recipe *recipe, const char *mount_point);
