/* What the files about pins share. */
#pragma once

#include "traversal.h"

struct pins {
    GPtrArray *paths;
    GHashTable *folded; /* the same, to look up: each leads to its path */
    GHashTable *changed;
    bool all_changed;
    bool timer_set;
    usec_t sweep_at; /* or 0 */
    bool busy;       /* the keeper or a command is at work */
    bool keeps;      /* it is the keeper */
    uint64_t bytes;  /* pinned, as last counted */
    uint64_t room;
    uint64_t last_directory; /* the one whose files are being pinned */
    unsigned waiting;        /* commands, for their turn */
    bool counting;           /* a sweep is adding up `bytes` afresh */
    usec_t sweep_time;

    /* pin_audit.c */
    GHashTable *lacks;     /* of struct lack, by path */
    GHashTable *failures;  /* why the latest round could not fetch a path */
    bool is_audited;       /* `lacks` has all that is missing */
    GHashTable *announced; /* the pins that are known to be incomplete */

    /* pin_moves.c */
    GQueue moves;
    bool is_moving;
    GHashTable *left; /* by folded path: where a pinned file has just gone from there */
};

/* pin.c */

/* The pin at or above `path`, or NULL. */
const char *pin_over(const struct pins *pins, const char *path);

/* Keeps its content from eviction. False if the pins have no room for it. */
bool pin_node(struct fs *fs, struct node *node);

/* These sleep. The keeper gives way to the second. */
int pins_replace(struct fs *fs, GPtrArray *paths);
int pins_take_turn_for_command(struct fs *fs, struct fs_job *job);
void pins_end_turn(struct fs *fs);

/* Lets go of all below `paths` that no pin covers. Sleeps. */
int pins_release(struct traversal *traversal, char *const *paths);

/* pin_audit.c */

void audit_start(struct pins *pins);
void audit_free(struct pins *pins);
void audit_note_failure(struct pins *pins, const char *path, int error);

/* Finds what the cache lacks at or below `paths`, or of every pin if that is NULL. Sleeps. */
int audit_paths(struct fs *fs, struct fs_job *job, enum traversal_mode mode, char *const *paths);

/* pin_moves.c */

void moves_start(struct pins *pins);
void moves_free(struct pins *pins);
