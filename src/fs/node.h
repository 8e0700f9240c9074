/*
 * The tree in memory: the part of the index that is in use, plus what only this run knows.
 *
 * A node is live (in its parent, with a number), absent (in its parent, recording that a name does
 * not exist) or gone (out of the tree, and kept while the kernel or a reference holds it). Only the
 * housekeeper frees nodes, so a pointer is good for as long as the lock is held.
 */
#pragma once

#include "state.h"

struct directory {
    GHashTable *names; /* name_key() to a chain of nodes, absent ones included */
    GTree *children;   /* the live nodes by number, which is the order of a listing */
    GTree *subdirectories;
    GList link; /* in fs->directories */
    usec_t touched_at;

    bool loading;
    bool loaded;   /* every entry that the index has is in memory */
    bool complete; /* every entry of some listing is in memory */
    bool saved;    /* and in the index */
    ticket_t removal_ticket;

    uint32_t size_hint; /* entries in the last listing, plus one; 0 if never listed */
    uint32_t stats;     /* single entries asked for since then */
    int64_t used_at;    /* the date at which a program last needed a new listing */
    usec_t listed_at;
    usec_t noted_at; /* when used_at was set */
    usec_t doubted_at;
    struct inquiry *inquiry; /* a listing on its way */
    usec_t kernel_until;     /* when the kernel's copy of the listing is to be dropped */
    bool unborn;             /* the server does not have it yet */
    uint32_t visitor;        /* the walk that last listed it */
    uint32_t scout;          /* the walk that last had it listed ahead */
    uint64_t pushed_up_to;   /* the last child whose data was offered to the kernel */
};

/* Stored in the index. */
enum node_mark {
    MARK_RACY = 1 << 0,       /* fetched so soon after its mtime that an edit could share it */
    MARK_NOT_LINK = 1 << 1,   /* has the size of a symlink, and is none */
    MARK_NAME_GUESS = 1 << 2, /* the letter case is a program's, not the server's */
    MARK_PINNED = 1 << 3,     /* its content is pinned in the store */
};

typedef struct node {
    uint64_t ino; /* 0 if absent */
    struct node *parent;
    struct node *next_alike;
    char *name;
    uint64_t key;

    struct attr attr; /* the server's version; drafts lie over it */
    uint64_t content; /* names the data of that version; 0 until some is fetched */
    char *link;
    ticket_t ticket;  /* of its entry */
    ticket_t settled; /* of the data that this mount last wrote to it */

    usec_t verified_at;    /* when the latest answer about it was asked for */
    usec_t doubted_at;     /* when the watch last spoke of it */
    usec_t echoed_at;      /* the same, if that was probably about our own change */
    usec_t altered_at;     /* when this mount last changed it: older answers are void */
    usec_t moved_at;       /* when its path on the server last changed; NEVER while it does */
    usec_t promised_until; /* how long the kernel believes what it was told */
    usec_t in_kernel_at;   /* when the kernel got its first bytes, or 0 */
    usec_t no_backing_until;

    uint64_t lookups;
    uint32_t references;
    uint32_t opens;
    uint32_t cached_opens; /* those that only read, and not by passthrough */
    uint32_t pending;      /* changes under way, during which the server's word does not count */
    uint32_t misplaced;    /* those of them that create or move it */
    uint32_t marks;
    uint32_t walk;   /* the walk that last read it or fetched it ahead */
    uint32_t credit; /* what reading it gives back to that walk */

    bool gone : 1;
    bool hidden : 1;       /* unlinked, and kept on the server until its last close */
    bool firsthand : 1;    /* a handle or a stat corrected what a listing said */
    bool executing : 1;    /* opened to be run */
    bool storing : 1;      /* its data is being pushed into the kernel */
    bool read_through : 1; /* read to its end before */
    bool rechecking : 1;
    bool truncating : 1;
    bool aliased : 1; /* the kernel has looked it up in another letter case */
    bool listed : 1;  /* scratch, for merging a listing */

    struct inquiry *inquiry; /* a stat on its way */
    struct directory *directory;
    struct reading *reading;
    struct writing *writing;
    struct backing *backing; /* while it is open by passthrough */
} Node;

static inline struct node *node_ref(struct node *node)
{
    if (node)
        node->references++;
    return node;
}

static inline void node_unref(struct node *node)
{
    if (node)
        node->references--;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_unref)

static inline bool node_is_live(const struct node *node)
{
    return node && node->ino && !node->gone;
}

/* node.c */

struct node *node_get(struct fs *fs, uint64_t ino);

/* A live node. `parent` is NULL for the root. */
struct node *node_add(struct fs *fs, struct node *parent, const char *name, uint64_t ino,
                      const struct attr *attr);

/* A live node that the index has never heard of. */
struct node *node_add_new(struct fs *fs, struct node *parent, const char *name,
                          const struct attr *attr);

/* The absent node of exactly this name, made if need be. */
struct node *node_absence(struct fs *fs, struct node *parent, const char *name);

/* The first node, live or absent, whose name may equal `name` but for case. */
struct node *node_first_alike(const struct node *parent, const char *name);

/* The live node of this name, or else of this name in another case. */
struct node *node_find(const struct node *parent, const char *name);

/* The first in `tree` whose number is above `ino`. */
struct node *node_after(GTree *tree, uint64_t ino);

#define FOR_EACH_CHILD(child, tree)                                                                \
    for (struct node * (child) = node_after(tree, 0); (child);                                     \
         (child) = node_after(tree, (child)->ino))

void node_move(struct node *node, struct node *parent, const char *name);

/* Gives a live file a new number. Returns a gone node with the old one, as the kernel knows it. */
struct node *node_renumber(struct fs *fs, struct node *node);

/* Makes it and all below it gone, in memory and in the index. */
void node_remove(struct fs *fs, struct node *node);
void node_free(struct fs *fs, struct node *node);

bool node_is_within(const struct node *node, const struct node *ancestor);

/* Whether its path on the server has changed since `time`, or is changing. */
bool node_moved_since(const struct node *node, usec_t time);

/* Sleeps while its path on the server is changing. */
int node_await_rest(struct fs *fs, struct fs_call *call, struct node *node);

char *node_path(const struct node *node);
char *node_child_path(const struct node *parent, const char *name);

/* persist.c */

void node_save(struct fs *fs, struct node *node);
void directory_save(struct fs *fs, struct node *node);
void root_load(struct fs *fs);

/* These two sleep on the disk. The second spares a huge directory from being loaded whole. */
void directory_load(struct fs *fs, struct node *node);
void directory_load_name(struct fs *fs, struct node *node, const char *name);

/* The live node at `path` as far as memory and index know, or NULL. Sleeps on the disk. */
struct node *node_load_path(struct fs *fs, const char *path);

/* Saves everything again if the store has lost it. */
void tree_resave(struct fs *fs);

/* trim.c */

void directory_touch(struct fs *fs, struct node *node);
void tree_trim(struct fs *fs);
void tree_free(struct fs *fs);
