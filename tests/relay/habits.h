/* The habits of other servers, and faults of single requests, made by editing unsigned traffic. */
#pragma once

#include <glib.h>

#include "files.h"
#include "smb2.h"

/* What a trap does to the request that springs it. */
enum fate {
    FAIL_PART,    /* a part of a compound, not its last, fails without reaching the server */
    FAIL_REST,    /* and so do the parts after it */
    BREAK_BEFORE, /* the server gets the earlier parts only, and a reset replaces its reply */
    BREAK_AFTER,  /* the same, but it gets this part too */
    WITHHOLD,     /* its reply waits, with the rest of that frame, while others pass */
    FAIL_WITH,    /* any request fails with the trap's status, without reaching the server */
    FATES
};

#define ANY_REQUEST (-1)

struct habits {
    struct {
        enum fate fate;
        int command;   /* or ANY_REQUEST about files */
        unsigned skip; /* so many pass first */
        unsigned left;
        uint32_t status;
    } trap;
    struct {
        unsigned left;
        uint32_t status;
    } failing_logins;
    struct {
        unsigned gap; /* the mean number of requests between spells, or 0 for none */
        unsigned left;
        int64_t length; /* in microseconds */
        int64_t end;
        uint32_t status;
    } failover;
    struct files files;
    GString *accounts;       /* of the logins so far; NULL unless they are recorded */
    unsigned stop_one_in;    /* of the parts of compounds that may have to wait; or 0 */
    unsigned interim_one_in; /* of the replies to such requests; or 0 */
    bool refuses_watch;
    bool ignores_qfid;
    bool refuses_replacing;
    size_t reply_buffer;     /* what follows so many bytes of a compound reply is lost; or 0 */
    unsigned corrupt_one_in; /* or 0 */
    GRand *random;
    unsigned strikes; /* how often any of these has changed something */
    unsigned trapped; /* how often that was the trap */
};

/* One direction of a connection. */
struct framer {
    uint8_t prefix[FRAME_PREFIX];
    size_t collected;  /* of the prefix */
    size_t left;       /* of the frame */
    GByteArray *frame; /* NULL while a frame passes unedited */
};

/* One connection. Starts zeroed. */
struct editor {
    struct framer requests;
    struct framer replies;
    struct tracker tracker;
    GHashTable *doomed; /* by message id */
    GByteArray *withheld;
    bool broken; /* the connection is to be reset */
};

/* The number of a fate such as "withhold", or -1. */
int fate_named(const char *name);

/* Takes the next bytes of one side. Returns what to send instead, or NULL to send just those. */
GByteArray *editor_pass(struct editor *editor, struct habits *habits, bool from_client,
                        const uint8_t *data, size_t size);

/* Stops withholding. Returns the replies that have waited, or NULL. */
GByteArray *editor_release(struct editor *editor);

void editor_clear(struct editor *editor);
