/* Edits the ids, times, sizes and attributes in replies, and the entries of listings. */
#pragma once

#include "files.h"

/* Takes the final reply to a request, and may change its size. */
void attributes_edit(const struct files *files, const struct request *request, GByteArray *reply);
