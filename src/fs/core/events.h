/*
 * All that a room tells those above it. src/fs/events.c says who listens.
 *
 * Handlers run with the lock held, and do not sleep unless it says so here.
 */
#pragma once

#include <stdbool.h>

#include "cifscache/remote.h"

struct fs;
struct node;

struct foreign_change {
    enum remote_change kind;
    struct node *parent; /* NULL if nothing is known of it, as for `to_parent` */
    const char *name;
    struct node *node; /* the live one that has had that name, or is new there; or NULL */
    struct node *to_parent;
    const char *to_name;
    bool is_reported; /* by the watch, and not found by a stat or a listing */
};

struct fs_events {
    /* From tree. It wants to free this absent node, or to unload this directory: may it? */
    bool (*node_is_idle)(struct fs *fs, const struct node *node);
    /* From tree. The node is about to be freed. */
    void (*node_freed)(struct fs *fs, struct node *node);
    /* From tree. The node's content has been dropped. */
    void (*data_dropped)(struct fs *fs, struct node *node, bool was_pinned);

    /* From kernel. It is ready for the data that was offered for this file. May sleep. */
    void (*data_wanted)(struct fs *fs, struct node *node);

    /* From coherence and above. What this name leads to may have changed. */
    void (*name_changed)(struct fs *fs, const struct node *parent, const char *name);
    /* From coherence. Another client has done this. */
    void (*changed_elsewhere)(struct fs *fs, const struct foreign_change *change);
    /* From coherence. Anything may have changed. */
    void (*everything_doubted)(struct fs *fs);
    /* From coherence. A program needs this directory. */
    void (*directory_needed)(struct fs *fs, struct node *node);
    /* From coherence. A listing has been answered. */
    void (*listing_arrived)(struct fs *fs, bool has_new_directories);
    /* From coherence. A listing has a name that programs do not see. */
    void (*hidden_name_listed)(struct fs *fs, struct node *parent, const char *name);

    /* From read. A read of this file needs the network. */
    void (*read_missed)(struct fs *fs, const struct node *node);
    /* From read. A request of prefetch has been answered. */
    void (*prefetch_arrived)(struct fs *fs, struct node *node, bool succeeded);
};
