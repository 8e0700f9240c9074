/*
 * A pack is a file that holds small contents, its "members", end to end in the order in which they
 * were stored. Each FIFO has one open pack, to which members are appended. The bytes of a dropped
 * member are dead, and are freed only with the whole pack.
 */
#pragma once

#include "eviction_unit.h"

/* A row of the table "packed". */
struct member {
    int64_t content;
    int64_t pack;
    int64_t position;
    int64_t size;
    int64_t sum;
    int64_t hits;
};

bool member_find(struct index *index, uint64_t content, struct member *member);
bool member_is_sound(const struct member *member, const void *bytes);

/* The content must not be in a pack yet, and there must be room for it. */
void member_put(struct batch *batch, const struct job *put);
void member_drop(struct batch *batch, const struct member *member);

/* Reads a member. If it is damaged, drops it and returns true. */
bool member_check(struct batch *batch, const struct member *member);

/* An array of struct member, in stored order. */
GArray *pack_members(struct batch *batch, const struct eviction_unit *pack);

/* Stops appending to a pack. */
void pack_close(struct batch *batch, const struct eviction_unit *pack);

/*
 * Copies member i to the open pack of fifos[i], or evicts it if that is FIFOS, and then removes the
 * pack. A member that is copied stays readable throughout. There must be room for the copies.
 */
void pack_dissolve(struct batch *batch, struct eviction_unit *pack, GArray *members,
                   const enum fifo *fifos);

void pack_remove(struct batch *batch, int64_t file);
