/*
 * File locks are the kernel's own, and hold on this machine only. It does not tell us of them, so
 * the warning about that comes from looking into /proc/locks now and then while files are open.
 */
#pragma once

#include "state.h"

/* Looks unless it has just done so. Sleeps. */
void locks_look(struct fs *fs);
