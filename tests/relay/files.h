/* Which file each request is about, and how that file is to look. */
#pragma once

#include <glib.h>

#include "smb2.h"

/* How one name differs from what the server says. It follows a rename, and ends at a removal. */
struct disguise {
    bool hidden;      /* from listings */
    bool surrogate;   /* listings replace its first character with half a pair */
    bool frozen;      /* listings show `size` and `mtime` */
    unsigned writers; /* open handles, during which listings do so too */
    uint64_t size;
    uint64_t mtime;
    uint32_t tag; /* of a reparse point, or 0 */
    char *target;
};

/* What all connections share. Paths have backslashes, and their ASCII case is ignored. */
struct files {
    bool tracks; /* once on it stays on, because handles that were missed stay unknown */
    bool listings_lag;
    uint64_t listed_id_shift;
    uint64_t handle_id_shift;
    uint64_t time_step; /* in units of 100 ns, or 0 */
    bool rounds_late;   /* a handle that has changed its file still reports the exact mtime */
    GHashTable *disguises;
};

/* One CREATE, and the handle that it gave. */
struct file {
    char *path;
    uint32_t access;
    uint32_t options;
    bool is_open;
    bool changed;
    uint64_t handle;
    struct disguise *written; /* counts this handle among its writers */
};

struct request {
    uint64_t message_id;
    struct file *file;
    unsigned class;    /* of a listing, or of information about a file; or the code of an IOCTL */
    char *destination; /* of a rename */
};

/* One connection. Starts zeroed. */
struct tracker {
    GHashTable *requests; /* unanswered, by message id */
    GHashTable *handles;
    struct file *latest; /* which a related request means */
    unsigned dialect;
};

/* NULL if the name has none. */
struct disguise *disguise_of(const struct files *files, const char *path);
struct disguise *disguise_add(struct files *files, const char *path);

/* Converts UTF-16. What is out of bounds or invalid gives an empty string. */
char *text_at(const uint8_t *message, size_t size, size_t offset, size_t length);

/* Returns NULL for a request about no file that is known. */
const struct request *track_request(struct tracker *tracker, const uint8_t *message, size_t size);

/* Takes a final reply. Returns its request, which the caller frees, or NULL. */
struct request *track_reply(struct tracker *tracker, struct files *files, const uint8_t *reply,
                            size_t size);

void request_free(void *pointer);
void tracker_clear(struct tracker *tracker);
