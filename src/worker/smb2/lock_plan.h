/*
 * How to get from the locks that the server has to those that are wanted.
 *
 * SMB cannot split, merge or upgrade a lock, and unlocks only exact ranges. But a shared lock
 * stacks on one's own. So what is to stay of a lock is first covered with shared pieces. A piece
 * becomes exclusive in two parts, so that one of them keeps other writers out at every moment.
 */
#pragma once

#include "cifscache/lock_ranges.h"

/* The first begins with all that is new, so where it fails nothing has been stacked or let go. */
#define LOCK_MOVES 3

/* Two lists of exact ranges, of which the unlocks come first. */
struct lock_move {
    GArray *unlocks;
    GArray *locks;
};

struct lock_plan {
    struct lock_move moves[LOCK_MOVES];
    bool adds;       /* it locks bytes that were free */
    bool lets_go;    /* of bytes that it means to keep, for a moment */
    unsigned pieces; /* that the server will have in the end */
};

/* `held` has the exact ranges on the server, which do not overlap. It is sorted on the way. */
void lock_plan_make(struct lock_plan *plan, GArray *held, const GArray *wanted);
void lock_plan_clear(struct lock_plan *plan);

/* Takes one copy of each of the first `count` exact ranges out of `held`. */
void lock_list_remove(GArray *held, const GArray *unlocked, unsigned count);
