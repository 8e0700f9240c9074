#pragma once

#include <glib.h>

#include "smb2.h"

/*
 * Gives one offset, length or size in the body of a successful reply about files a value that
 * cannot be true. A plausible lie is left out: without signing no client could notice it.
 * Returns false if the reply has no such field.
 */
bool corrupt_reply(GRand *random, uint8_t *reply, size_t size);
