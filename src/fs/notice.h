/*
 * Messages to the kernel's caches. Each can block on a request that is being served, so threads of
 * their own send them: in order for each inode, and with a further thread when one is stuck.
 */
#pragma once

#include "node.h"

enum notice {
    NOTICE_ATTR = 1 << 0,  /* its attributes are in doubt */
    NOTICE_DATA = 1 << 1,  /* its pages, or its listing, too */
    NOTICE_STORE = 1 << 2, /* here is its data, if that is still in memory */
};

void notices_start(struct fs *fs);
/* Sleeps until none is being sent. */
void notices_stop(struct fs *fs);
void notices_free(struct fs *fs);
void notices_unstick(struct fs *fs);
bool notices_are_waiting(const struct fs *fs);

void notice_inode(struct fs *fs, struct node *node, unsigned notices);

/* The name is to be looked up again; if `removed`, the kernel may let go of its inode at once. */
void notice_name(struct fs *fs, struct node *node, bool removed);

/* Expires the attributes before it returns. Sleeps, but never on another request. */
void notice_attr_now(struct fs *fs, struct node *node);

/* Sleeps until the kernel has heard everything, but not for long: a notice may be stuck. */
void notices_await(struct fs *fs);

/* The same for removed names alone, whose notices wait for no read. */
void notices_await_removals(struct fs *fs, struct fs_call *call);
