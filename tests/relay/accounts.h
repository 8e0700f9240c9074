/* Reads the account out of an NTLM login. */
#pragma once

#include <glib.h>

#include "smb2.h"

/* If the message authenticates, appends ["domain","user"] to a JSON list, escaped as in a URL. */
void accounts_record(GString *list, const uint8_t *message, size_t size);
