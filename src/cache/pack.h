/*
 * Small contents lie end to end in packs, in the order in which they were stored. Each line has one
 * open pack, which only grows. A member that is dropped leaves dead bytes until its pack goes.
 */
#pragma once

#include "unit.h"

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

/* Drops a member that is not sound, and says so. */
bool member_check(struct batch *batch, const struct member *member);

/* An array of struct member, in stored order. */
GArray *pack_members(struct batch *batch, const struct unit *pack);

/* Adds nothing more to a pack. */
void pack_close(struct batch *batch, const struct unit *pack);

/*
 * Copies each member to the open pack of lines[i], unless that is LINES, and removes the pack. A
 * member that is copied stays readable throughout. There must be room for the copies.
 */
void pack_dissolve(struct batch *batch, struct unit *pack, GArray *members, const enum line *lines);

void pack_remove(struct batch *batch, int64_t file);
