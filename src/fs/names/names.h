/*
 * Creating, removing and renaming: what each does to the tree, and how it is done on the server.
 *
 * Invariants:
 * - A mutation is applied to the tree only while all its nodes are where it expects them, and only
 *   after the server or the journal has it.
 * - While the server carries one out, its nodes are held and their paths are locked.
 * - The target of a rename is never deleted before the new file has its name.
 */
#pragma once

#include "upload/upload.h"

/* One such change, described in terms of the tree. It has a reference to each of its nodes. */
typedef struct mutation {
    enum change_kind kind;
    uint32_t flags;      /* enum change_flag */
    struct node *parent; /* where the name is created, or where `node` moves to */
    char *name;
    struct node *node;   /* what is removed, renamed or linked; on return, what was created */
    struct node *origin; /* where the program has found `node`, by this name; or NULL */
    char *origin_name;
    struct node *victim;  /* what a rename replaces */
    char *keep_name;      /* the victim is open, and lives on under this hidden name */
    struct node *held[2]; /* files with hard links, which must not change places meanwhile */
    char *xattr;          /* its name */
    GBytes *value;        /* NULL removes it */
    int64_t time;
    int64_t atime;
    uint64_t tenure;                 /* of the locks on which it relies, or 0 */
    bool exclusive;                  /* O_EXCL, or a rename that must not replace anything */
    bool was_made;                   /* by an earlier daemon, which did not live to say so */
    struct upload_creation creation; /* of a file that goes to the server directly */
} Mutation;

/* Whether a change of that kind is to a node that stays where it is. */
static inline bool change_is_in_place(enum change_kind kind)
{
    return kind == CHANGE_DIRTIME || kind == CHANGE_XATTR;
}

/* mutation.c */

void mutation_clear(struct mutation *mutation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Mutation, mutation_clear)

/* Whether its nodes still exist, and it would move none into itself. */
bool mutation_is_possible(const struct mutation *mutation);
/* Also that they have their names: an abandoned rename may take one away while this waits. */
int mutation_check_places(const struct mutation *mutation);

/* Changes the tree in memory to match. Returns the absence that it leaves behind, if any. */
struct node *mutation_apply(struct fs *fs, struct mutation *mutation);

/* The paths of a mutation. */
struct change_record record_of(struct fs *fs, const struct mutation *mutation);
/* That of its extended attribute, or NULL. */
GBytes *record_value(const struct change_record *record);
struct change_record record_copy(const struct change_record *record);
void record_clear(struct change_record *record);

/* Ends a record in the journal that no change was made of. Sleeps. */
void record_withdraw(struct fs *fs, uint64_t id);

/* direct.c */

/* A rename over a file that was cut short. The journal has it as `id`, or that is 0. */
struct unfinished_rename {
    uint64_t id;
    struct change_record record;
};

/* Carries a mutation out on the server, and then in the tree. Sleeps. */
int mutate_directly(struct fs *fs, struct mutation *mutation, struct unfinished_rename *unfinished);

/* rename.c: these sleep, and are safe to run again after any interruption. */

/* Renames `path` over `victim` in one step. -REMOTE_EHELD if it takes the way below. */
int rename_replace(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   const struct attr *subject, const struct node *victim, unsigned flags);

/* Renames `path` to a name that seems free. A file there gives -EEXIST, unless ours `wins`. */
int rename_take_name(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     const struct attr *subject, bool wins, unsigned flags);

/* Starts as zeros. */
struct rename_wait {
    unsigned attempts;
    usec_t deadline;
};

/* Pauses after -REMOTE_EHELD. Returns whether rename_replace() is worth another try. */
bool rename_await_target(struct fs *fs, struct fs_call *call, const struct change_record *record,
                         const struct node *victim, struct rename_wait *wait);
/*
 * Renames `path` to `to`. With a silly name in the record, an existing target goes there first,
 * comes back if the rename fails, and is otherwise removed or moved on to `keep`. `*finished` is
 * false if it may still be there. A file that another client puts at `to` meanwhile gives -EEXIST,
 * or is replaced if `winner` describes the file at `path`.
 */
int rename_on_server(struct fs *fs, struct fs_call *call, const struct change_record *record,
                     const struct attr *winner, unsigned flags, bool *finished);

/*
 * Finishes or undoes a rename that was cut short, by what the server shows. -EEXIST if the former
 * target can neither go back nor be deleted, and still has its silly name.
 */
int rename_recover(struct fs *fs, struct fs_call *call, const struct change_record *record,
                   unsigned flags);

/* Removes a directory, though it holds files that an earlier run has left under silly names. */
int remove_directory(struct fs *fs, struct fs_call *call, unsigned flags, const char *path);
