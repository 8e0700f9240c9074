/*
 * The backend that goes through libsmbclient's own interface, one blocking call at a time. It
 * serves SMB1, and a Samba whose private calls cannot be used. It follows DFS links by itself, has
 * no flush, and needs a connection of its own for the watch.
 *
 * Invariants:
 * - A WRITE changes a file only after it has identified that file.
 * - A request that is to close its file leaves it closed, even if it fails.
 */
#pragma once

#include "samba/samba.h"

extern const struct backend_ops library_backend;
