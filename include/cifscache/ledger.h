/*
 * What a daemon's successor has to know, in shared memory that outlives the daemon. One daemon
 * writes a ledger, and may be killed at any instruction; its successor reads it and starts another.
 * Any thread may call.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

/* Raise it with any change to a record, or to wire.h, since workers are inherited too. */
#define LEDGER_FORMAT 1

enum ledger_kind {
    LEDGER_SESSION = 1,
    LEDGER_REQUEST,
    LEDGER_TREE,
    LEDGER_NODE,
    LEDGER_HANDLE,
    LEDGER_LOCK,
};

struct ledger;

/* Without shared memory it takes other memory, and then cannot be opened. */
struct ledger *ledger_new(void);
/* For reading. -EPROTO for another format, and -ENOSPC if its writer ran out of shared memory. */
int ledger_open(int fd, struct ledger **result);
void ledger_free(struct ledger *ledger);
int ledger_fd(const struct ledger *ledger);

/* Room for a record of up to 2 MiB, full of zeros. It counts only once it is published. */
void *ledger_reserve(struct ledger *ledger, size_t size);
/* Then takes out `replaced`, which may be NULL. Returns the record, which may be changed in place.
 */
void *ledger_publish(struct ledger *ledger, void *record, enum ledger_kind kind, void *replaced);
void ledger_remove(struct ledger *ledger, void *record);

/* The records of one kind. The second gives any one of them, or NULL. */
GPtrArray *ledger_list(const struct ledger *ledger, enum ledger_kind kind);
const void *ledger_find(const struct ledger *ledger, enum ledger_kind kind);
