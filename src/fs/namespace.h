/* Creating, removing and renaming, which go to the server directly or through the journal. */
#pragma once

#include "write.h"

/* One such change, described in terms of the tree. All its nodes are held. */
typedef struct mutation {
    enum change_kind kind;
    uint32_t flags;      /* enum change_flag */
    struct node *parent; /* where the name is created, or where `node` moves to */
    char *name;
    struct node *node;   /* what is removed or renamed; on return, what was created */
    struct node *victim; /* what a rename replaces */
    char *keep_name;     /* the victim is open, and lives on under this hidden name */
    int64_t time;
    bool exclusive;                  /* O_EXCL */
    struct upload_creation creation; /* of a file that goes to the server directly */
} Mutation;

/* namespace.c */

/* Carries it out in the mount's way. Sleeps. */
int mutate(struct fs *fs, struct fs_call *call, struct mutation *mutation);
void mutation_clear(struct mutation *mutation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Mutation, mutation_clear)

/* namespace_apply.c */

/* Whether its nodes are still where it expects them. */
bool mutation_is_possible(const struct mutation *mutation);

/* Adds to node->pending of each that is not NULL. */
void nodes_add_pending(struct node *const *nodes, size_t count, int amount);

/* Changes the tree in memory to match. Returns the absence that it leaves behind, if any. */
struct node *mutation_apply(struct fs *fs, struct mutation *mutation);

/* namespace_through.c */

int mutate_through(struct fs *fs, struct fs_call *call, struct mutation *mutation);

/* lease.c */

/*
 * Keeps the paths of up to two nodes from changing on the server until they are given back. Sleeps
 * while they change, and while the journal of an earlier mount has changes for them.
 */
int path_lease(struct fs *fs, struct fs_call *call, struct node *node, struct node *other);
void path_return(struct fs *fs, struct node *node, struct node *other);

/* Sleeps until no path at or below the node is leased, and keeps all others off it. Takes NULL. */
void path_claim(struct fs *fs, struct node *node);
void path_unclaim(struct fs *fs, struct node *node);

/* aside.c: the names under which files wait on the server. */

enum aside {
    ASIDE_REPLACED, /* during a rename over it */
    ASIDE_UNLINKED, /* until its last close */
};

char *aside_name(struct fs *fs, enum aside kind);

/* Whether listings leave this name out. */
bool aside_is_hidden(struct fs *fs, const char *name);
bool aside_is_unlinked(const char *name);

/* A listing showed a hidden name: removes the file if an earlier run of this mount left it. */
void aside_collect(struct fs *fs, struct node *parent, const char *name);

/* Removes a directory on the server, though it holds such files. Sleeps. */
int aside_remove_directory(struct fs *fs, struct fs_call *call, unsigned flags, const char *path);

/* Removes a hidden node that nobody has open any more. */
void aside_release(struct fs *fs, struct node *node);

/* The same for a node that a rename has just hidden, in case its last close came meanwhile. */
void aside_release_closed(struct fs *fs, const struct mutation *mutation);

/* rename.c: these sleep, and are safe to run again after any interruption. */

/*
 * Renames `path` to `to`. With `aside`, an existing target goes there first, comes back if the
 * rename fails, and is otherwise removed or moved on to `keep`. `*settled` is false if it may still
 * be there.
 */
int rename_on_server(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     unsigned flags, bool *settled);

/* Finishes or undoes a rename that was cut short, by what the server shows. */
int rename_recover(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags);
