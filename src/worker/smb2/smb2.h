/*
 * The backend that sends SMB2 requests of its own, hundreds at a time, from one event loop.
 *
 * An operation builds a chain of steps on one file, sends it, and goes on in a continuation. The
 * chain decides how many messages that takes.
 *
 * Invariants:
 * - No message exceeds the server's credits or sizes. Chains wait for credits in order.
 * - The steps of a chain take effect in order. Only the parts of one read or write overlap.
 * - A step that the server has carried out is sent again only if repeating it changes nothing.
 * - Unless its intent goes by name, a WRITE changes a file only after it has identified that file.
 * - A file that has no handle in the daemon is closed before its call is answered.
 * - Every handle shares reading, writing and deleting.
 */
#pragma once

#include "base/base.h"

extern const struct backend_ops smb2_backend;

/* Call this once, after the login. It tries Samba's private calls, and is false if they fail. */
bool smb2_start(void);
