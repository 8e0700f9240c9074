/* Parses and validates what a worker sent. No state and no I/O. */
#pragma once

#include "cifscache/wire.h"

struct change {
    enum remote_change kind;
    char *path;
    char *to;
};

/* A place that a DFS link leads to. The folder is in the server's names, and may be "". */
struct target {
    char *server;
    char *share;
    char *folder;
};

struct message {
    struct wire_reply reply;
    GArray *entries; /* WIRE_ENTRIES: of struct remote_entry, with local names */
    GArray *changes; /* WIRE_CHANGES: of struct change, likewise */
    /* WIRE_REFERRAL, in the server's names. */
    char *link;
    GArray *targets; /* of struct target; never empty */
};

/* False for a malformed message. Records whose names are not valid locally are left out. */
bool message_parse(const void *bytes, size_t size, enum name_mapping mapping,
                   struct message *message);
void message_clear(struct message *message);

/* An empty array of struct target that frees their members. */
GArray *targets_new(void);
/* An empty array of struct remote_entry that frees their names. */
GArray *listing_new(void);

/* Moves the entries of `part` to the end of `listing`. */
void listing_take(GArray *listing, GArray *part);
