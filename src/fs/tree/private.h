#pragma once

#include "tree.h"

struct tree_record {
    uint64_t last_change;
    uint32_t run;          /* random: tells our silly names from those of earlier mounts */
    uint32_t hidden_names; /* the last number given to one */
};

struct node_record {
    uint64_t ino; /* 0 for an absence, and for a further name */
    uint64_t position;
    uint64_t parent;
    uint64_t lookups;
    uint64_t content; /* of one that is gone */
    int64_t mtime;
    uint64_t size;
    uint64_t id;
    uint16_t attr_flags;
    uint16_t flags; /* enum record_flag */
    char text[];    /* its name, and the target of a symlink, each with a NUL */
};

struct tree {
    struct tree_record *record;
    struct node *root;
    GHashTable *nodes;   /* by inode number */
    GQueue directories;  /* the least recently used first */
    GQueue loose;        /* absent and gone nodes, waiting to be freed */
    uint64_t held_nodes; /* those that the kernel knows */
    uint64_t changes;    /* the sum over all nodes */
    uint64_t cache_generation;

    GQueue path_locks;           /* nodes whose path a change on the server is using */
    unsigned moving_directories; /* being renamed or removed on the server */
    usec_t directory_moved_at;   /* when the last of them came to rest */
    GTree *moves;                /* what the pending renames do */
    GQueue stand_ins;            /* directories that the server has under a stand-in name */

    GHashTable *inherited_names; /* the names that earlier runs chose for replaced files */
    GHashTable *stand_in_times;  /* of the stand-in names that listings leave out */
};

/* A live node. `parent` is NULL for the root. */
struct node *node_add(struct fs *fs, struct node *parent, const char *name, uint64_t ino,
                      uint64_t position, const struct attr *attr);
void node_enter_parent(struct node *node, struct node *parent, const char *name);
void node_leave_parent(struct node *node);
/* Takes a further name from its file. */
void node_leave_file(struct node *node);
void node_free(struct fs *fs, struct node *node);

/* These bring its record, if it has one, up to date: wholly, or but for its name and its place. */
void node_rewrite_record(struct fs *fs, struct node *node);
void node_update_record(struct node *node);

GTree *moves_new(void);
