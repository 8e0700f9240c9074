/* Parses and validates what a worker sent. No state and no I/O. */
#pragma once

#include "cifscache/wire.h"

#define LISTING_ENTRIES_MAX 8000000

struct change {
    enum remote_change kind;
    char *path;
    char *to;
};

struct message {
    struct wire_reply reply;
    GArray *entries; /* WIRE_ENTRIES: of struct remote_entry, with local names */
    GArray *changes; /* WIRE_CHANGES: of struct change, likewise */
};

/* False for a malformed message. Records whose names are not valid locally are left out. */
bool message_parse(const void *bytes, size_t size, enum name_mapping mapping,
                   struct message *message);
void message_clear(struct message *message);

/* An empty array of struct remote_entry that frees their names. */
GArray *listing_new(void);

/* Moves the entries of `part` to the end of `listing`. */
void listing_take(GArray *listing, GArray *part);
