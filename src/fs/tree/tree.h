/*
 * The tree in memory: the part of the index that is in use, plus what only this run knows. It also
 * knows where the server has each node, and keeps paths from changing under those who use them.
 *
 * Invariants:
 * - A node is live (in its parent, with a number), absent (in its parent, recording that a name
 *   does not exist) or gone (out of the tree, and kept while the kernel or a reference holds it).
 * - Only the housekeeper frees nodes, and none that is referenced, known to the kernel or held. So
 *   a pointer is good for as long as the lock is held.
 * - A file with hard links is one node, at one of its names. Each *further name* is a node that
 *   only points to it, and has no state, no data and no number that the kernel knows.
 * - misplaced <= changes <= pending.
 * - The index describes the server alone: a name that it lacks, or that is hidden, is not saved.
 * - Whatever the kernel may remember has a record in the ledger, and so have its ancestors.
 * - A directory has no content, and only coherence and names change a node's attributes.
 */
#pragma once

#include "core/core.h"

/* A member that other rooms may read, and only this room may change. */
#ifdef ROOM_TREE
#define TREE_OWNED
#else
#define TREE_OWNED const
#endif

/* Another room's state for one node. It starts as zeros, and only that room knows its type. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ROOM_PART(name, bytes) _Alignas(uint64_t) unsigned char name[bytes]

/* In a room's private.h: defines `accessor`, which opens the room's part of an `owner`. */
#define DEFINE_PART(accessor, type, owner, member)                                                 \
    _Static_assert(sizeof(struct type) <= sizeof((struct owner){0}.member), "enlarge " #member);   \
    static inline struct type *accessor(const struct owner *whole)                                 \
    {                                                                                              \
        return (struct type *)whole->member;                                                       \
    }

/* The largest directory that is loaded or listed just to learn about one entry. */
#define SMALL_DIRECTORY_MAX 10000

struct directory {
    GHashTable *TREE_OWNED names; /* name_key() to a chain of nodes, absent ones included */
    GTree *TREE_OWNED children;   /* the live nodes by position */
    GTree *TREE_OWNED subdirectories;
    TREE_OWNED GList link; /* among all directories, by their last use */
    TREE_OWNED usec_t touched_at;

    TREE_OWNED bool loading;
    TREE_OWNED bool loaded;     /* every entry that the index has is in memory */
    TREE_OWNED bool complete;   /* every entry of some listing is in memory */
    TREE_OWNED bool saved;      /* and in the index */
    TREE_OWNED bool unborn;     /* the server does not have it yet */
    TREE_OWNED bool folds_case; /* the server is known to ignore the case of its entries' names */
    TREE_OWNED ticket_t removal_ticket;
    TREE_OWNED uint32_t size_hint; /* entries in the last listing, plus one; 0 if never listed */
    TREE_OWNED int64_t used_at;    /* the date at which a program last needed a new listing */

    ROOM_PART(kernel_part, 8);
    ROOM_PART(coherence_part, 56);
    ROOM_PART(prefetch_part, 24);
};

/* Stored in the index. */
enum node_mark {
    MARK_RACY = 1 << 0,       /* fetched so soon after its mtime that an edit could share it */
    MARK_NOT_LINK = 1 << 1,   /* has the size of a symlink, and is none */
    MARK_NAME_GUESS = 1 << 2, /* the letter case is a program's, not the server's */
    MARK_PINNED = 1 << 3,     /* its content is pinned in the cache */
    MARK_UNLISTED = 1 << 4,   /* it can be opened, though listings leave it out */
    MARK_AT_REST = 1 << 5,    /* a directory whose version has not moved since its last listing */
    MARK_OWN_TIME = 1 << 6,   /* its mtime is from our own write, and the disk may yet round it */
    MARK_LINKED = 1 << 7,     /* it has had hard links, so the index may have further names */
    MARK_MAPPED = 1 << 8,     /* the server has nothing to add to its `holes` */
    MARK_FRESH = 1 << 9,      /* our next edit could leave the same version; stored as MARK_RACY */
    /* The root has two more bits for each of the traits that are remembered, from here up. */
    MARK_FIRST_TRAIT = 1 << 16,
};

_Static_assert(MARKS_OF_NAME == (MARK_NAME_GUESS | MARK_UNLISTED), "");

typedef struct node {
    TREE_OWNED uint64_t ino;           /* 0 if absent */
    TREE_OWNED uint64_t position;      /* in listings and the index; `ino`, but for hard links */
    struct node *TREE_OWNED file;      /* of a further name */
    struct node *TREE_OWNED next_name; /* from the file through its further names */
    TREE_OWNED uint64_t placed_by;     /* the change that will give the server this name, or 0 */
    TREE_OWNED uint64_t anchor;        /* the position at which its latest change has left it */
    struct node *TREE_OWNED parent;
    struct node *TREE_OWNED next_alike;
    char *TREE_OWNED name;
    TREE_OWNED uint64_t key;

    TREE_OWNED struct attr attr; /* the server's version; unsent edits lie over it */
    TREE_OWNED uint64_t content; /* names the data of that version; 0 until some is fetched */
    char *TREE_OWNED link;
    GArray *TREE_OWNED holes;        /* of the content, in whole blocks */
    GVariant *TREE_OWNED xattrs;     /* NULL until they have been fetched or set */
    TREE_OWNED ticket_t ticket;      /* of its entry */
    TREE_OWNED ticket_t data_ticket; /* of the data that this mount last wrote to it */
    TREE_OWNED usec_t moved_at; /* when its path on the server last changed; NEVER while it does */
    TREE_OWNED int64_t diverted_at; /* the server has it under another name: see diverted_path() */

    TREE_OWNED uint64_t lookups;
    uint32_t references;
    TREE_OWNED uint32_t opens;
    TREE_OWNED uint32_t pending;   /* holds, during which the server's word does not count */
    TREE_OWNED uint32_t changes;   /* those of them that are changes in the journal */
    TREE_OWNED uint32_t misplaced; /* those changes that create or move it */
    TREE_OWNED uint32_t marks;
    TREE_OWNED bool gone;
    TREE_OWNED bool is_hearsay; /* a hard link that only the index has told of */
    TREE_OWNED bool hidden;     /* unlinked, and kept on the server until its last close */
    struct directory *TREE_OWNED directory;
    struct node_record *TREE_OWNED record; /* in the ledger, once the kernel has heard of it */

    ROOM_PART(kernel_part, 120);
    ROOM_PART(coherence_part, 120);
    ROOM_PART(read_part, 8);
    ROOM_PART(upload_part, 24);
    ROOM_PART(writeback_part, 16);
    ROOM_PART(prefetch_part, 8);
} Node;

static inline struct node *node_ref(struct node *node)
{
    ASSERT_LOCKED();
    if (node)
        node->references++;
    return node;
}

static inline void node_unref(struct node *node)
{
    INVARIANT(!node || (check_lock_is_held && node->references));
    if (node)
        node->references--;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_unref)

static inline bool node_is_live(const struct node *node)
{
    return node && node->ino && !node->gone;
}

/* Whether it shows in listings, and so is a part of walks. */
static inline bool node_is_listed(const struct node *node)
{
    return !node->hidden && !(node->marks & MARK_UNLISTED);
}

/* The node that has the state and the data of what this name leads to. */
static inline struct node *node_file(const struct node *node)
{
    return node->file ? node->file : (struct node *)node;
}

#define FOR_EACH_NAME(each, any_name)                                                              \
    for (struct node * (each) = node_file(any_name); (each); (each) = (each)->next_name)

/* Whether this mount is changing it, so that only this mount knows what it is. */
static inline bool node_is_ours(const struct node *node)
{
    return node_file(node)->pending && !(node->file && node->is_hearsay);
}

/* Runs `action`, which must not sleep, at `when`. The node is referenced until then. */
static inline void node_set_timer(struct fs *fs, usec_t when, timer_action *action,
                                  struct node *node)
{
    core_set_timer(fs, when, action, node_ref(node), node_unref);
}

/* tree.c */

void tree_start(struct fs *fs);
void tree_free(struct fs *fs);

/* NULL until tree_load_root() has run. */
struct node *tree_root(const struct fs *fs);
unsigned tree_count_nodes(const struct fs *fs);

/* Visits every node, absent and gone ones included. `visit` adds and frees none. */
void tree_visit(struct fs *fs, void (*visit)(struct fs *fs, struct node *node));

/* node.c */

struct node *node_get(struct fs *fs, uint64_t ino);

/* A live node that the index has never heard of. `ino` is a new number, or 0 to take one. */
struct node *node_add_new(struct fs *fs, struct node *parent, const char *name, uint64_t ino,
                          const struct attr *attr);

/* The absent node of exactly this name, made if need be. */
struct node *node_absence(struct fs *fs, struct node *parent, const char *name);

/* The first node, live or absent, whose name may equal `name` but for case. */
struct node *node_first_alike(const struct node *parent, const char *name);

/* The live node of this name, or else of this name in another case. */
struct node *node_find_alike(const struct node *parent, const char *name);
/* The same, but another case counts only where the directory is known to fold it. */
struct node *node_find(const struct node *parent, const char *name);
/*
 * For casting doubt, where a wrong match does no harm: another case counts unless the server is
 * known to tell them apart.
 */
struct node *node_find_likely(const struct fs *fs, const struct node *parent, const char *name);
bool node_likely_has_name(const struct fs *fs, const struct node *node, const char *name);

/* The first in `tree` that lies behind that position. */
struct node *node_after(GTree *tree, uint64_t position);

/* The body may sleep, and may move or remove the child. */
#define FOR_EACH_CHILD(child, tree)                                                                \
    for (uint64_t child##_at = 0, child##_once = 1; child##_once; child##_once = 0)                \
        for (struct node * (child);                                                                \
             ((child) = node_after(tree, child##_at)) && (child##_at = (child)->position);)

void node_move(struct fs *fs, struct node *node, struct node *parent, const char *name);

/* Another client has moved it. Answers that were asked for under the old path become void. */
void node_follow_move(struct fs *fs, struct node *node, struct node *parent, const char *name);

/*
 * Gives a live file a new number. Returns a gone node with the old number and with `attr`, as the
 * kernel knows it.
 */
struct node *node_renumber(struct fs *fs, struct node *node, const struct attr *attr);

/* Makes it and all below it gone, in memory and in the index. */
void node_remove(struct fs *fs, struct node *node);

/* Takes it out of listings and of the index. */
void node_hide(struct fs *fs, struct node *node);

bool node_is_within(const struct node *node, const struct node *ancestor);

/* Whether the server, following a symlink, shows an ancestor here again. */
bool directory_is_loop(const struct node *node);

char *node_path(const struct node *node);
char *node_child_path(const struct node *parent, const char *name);

/* further_names.c. None of these saves a node, or tells the kernel. */

/* Makes `node`, which the kernel does not know, and its own names further names of `file`. */
void node_join(struct fs *fs, struct node *file, struct node *node);
/* Two nodes that the kernel does not know swap their inode numbers. */
void node_swap_numbers(struct fs *fs, struct node *one, struct node *other);
/* Puts the file at that further name, and the further name where the file was. */
void node_trade_places(struct fs *fs, struct node *file, struct node *name);
/* Makes it the first further name of its file, and so the one that takes over from a removal. */
void node_prefer_name(struct node *name);
/* A change has left the file at its present name. The next one names that, wherever the file is. */
void node_set_anchor(struct node *file);
/* The server or the journal has shown that the name is there. */
void node_vouch_for_name(struct node *name);
/* Its further names become those of another file. */
void node_split_names(struct fs *fs, struct node *file);
/* As st_nlink. */
uint32_t node_count_links(const struct node *file);
void node_set_links(struct node *file, uint32_t links);
/* The server lacks the name until that change has ended. The second saves what it has placed. */
void node_set_placed_by(struct node *name, uint64_t change_id);
void node_end_placing(struct fs *fs, struct node *node, uint64_t change_id);

/* hold.c: who has a claim on a node. */

/* The kernel has been given the node once more, or forgets it. True once it has done so wholly. */
void node_count_lookup(struct fs *fs, struct node *node);
bool node_forget(struct fs *fs, struct node *node, uint64_t count);

/* An open file references its node. */
void node_open(struct node *node);
void node_close(struct fs *fs, struct node *node);

/* While a node is held, no answer from the server changes it. These take NULL. */
void node_hold(struct node *node);
void node_release(struct node *node);
void nodes_hold(struct node *const *nodes, size_t count);
void nodes_release(struct node *const *nodes, size_t count);

/* The same for a change in the journal. `places` says that it creates or moves the node. */
void node_hold_for_change(struct fs *fs, struct node *node, bool places);
void node_release_from_change(struct fs *fs, struct node *node, bool places);

/* Whether any node has a change in the journal, and whether this one or any below it has. */
bool tree_has_changes(const struct fs *fs);
bool node_has_changes_within(const struct node *node);

/* entry.c: what the index keeps about a node. None of these saves it unless it says so. */

/* Keeps the count of links, and the other details that `attr` does not tell. */
void node_set_attr(struct node *node, const struct attr *attr);
void node_mark(struct node *node, enum node_mark marks);
void node_unmark(struct node *node, enum node_mark marks);

/* Takes over `target`. */
void node_set_link(struct node *node, char *target);
/* These take over their argument, which may be NULL. The first keeps only so many. */
void node_set_holes(struct node *node, GArray *holes);
void node_set_xattrs(struct node *node, GVariant *xattrs);

/* Whether the cache is to keep the file's data. */
bool node_is_cacheable(const struct fs *fs, const struct node *node);

/* Its content, which is given a number and saved if it has none. */
uint64_t node_content(struct fs *fs, struct node *node);

/* Drops the old content unless it is the same. `ticket` is that of the last write to the new one.
 */
void node_replace_content(struct fs *fs, struct node *node, uint64_t content, ticket_t ticket);
void node_drop_content(struct fs *fs, struct node *node);

/* All the entries of a listing are in memory now. Saves what has changed. */
void directory_take_listing(struct fs *fs, struct node *node, uint32_t entries);
/* The server refuses to list it: what was listed before no longer counts, in the index either. */
void directory_forget_listing(struct fs *fs, struct node *node);
void directory_forget_size(struct node *node);

/* This mount has made it, so it is known to be empty. */
void directory_set_empty(struct node *node);
void directory_set_unborn(struct node *node, bool unborn);
void directory_set_folds_case(struct node *node, bool folds);

/* Saves the date of a use. Returns that of the one before. */
int64_t directory_note_use(struct fs *fs, struct node *node);

/* persist.c */

void node_save(struct fs *fs, struct node *node);
void directory_save(struct fs *fs, struct node *node);

/* Saves a node that has left `former_parent`, which is then not loaded before the index knows. */
void node_save_move(struct fs *fs, struct node *node, struct node *former_parent);

/* Returns whether the index had the root. If not, one is made up. Sleeps on the disk. */
bool tree_load_root(struct fs *fs);

/* Counts as a use, which keeps its entries in memory for longer. */
void directory_touch(struct fs *fs, struct node *node);

/* These two sleep on the disk. The second spares a huge directory from being loaded whole. */
void directory_load(struct fs *fs, struct node *node);
void directory_load_name(struct fs *fs, struct node *node, const char *name);

/* The live node at `path` as far as memory and index know, or NULL. Sleeps on the disk. */
struct node *node_load_path(struct fs *fs, const char *path);

/* Saves everything again if the cache has lost it. */
void tree_resave(struct fs *fs);

/* record.c: the tree in the ledger. */

enum record_flag {
    RECORD_GONE = 1 << 0,
    RECORD_HIDDEN = 1 << 1,
    RECORD_UNSENT = 1 << 2, /* it has edits that only memory holds */
    RECORD_FAILED = 1 << 3, /* some may be lost, and a writer may not have heard of it */
    RECORD_STALE_PAGES = 1 << 4,
};

/* The kernel is about to hear of the node, or of its absence. */
void node_ensure_record(struct fs *fs, struct node *node);
/* Does nothing to a node without a record. */
void node_flag_record(struct node *node, enum record_flag flag, bool is_set);
/* The tree shows that change of the journal, so the ledger does too. */
void tree_note_change(struct fs *fs, uint64_t change_id);

/* inheritance.c: the tree of a predecessor. */

/* Before the replay. Returns the id of the last change that the predecessor's tree has shown. */
uint64_t tree_prepare_inheritance(struct fs *fs, const struct ledger *ledger);

struct heirloom {
    struct node *node; /* referenced; absent for a name that is only to be dropped by the kernel */
    struct attr version;
    unsigned flags; /* enum record_flag */
};

/* After it: gives each node the number by which the kernel knows it. Sleeps on the disk. */
GArray *tree_inherit(struct fs *fs, const struct ledger *ledger);

/* remembered_traits.c: the part of the profile that the index keeps, with the root. */

void tree_recall_profile(struct fs *fs);
/* Does nothing unless it has changed. */
void tree_save_profile(struct fs *fs);

/* trim.c */

void tree_trim(struct fs *fs);

/* path_lock.c */

/* Keeps the paths of up to two nodes from changing on the server. Sleeps while they change. */
int path_lock_shared(struct fs *fs, struct fs_call *call, struct node *node, struct node *other);
void path_unlock_shared(struct fs *fs, struct node *node, struct node *other);

/* Sleeps until no path at or below either node is locked, and keeps all others off. Takes NULL. */
void path_lock_exclusive(struct fs *fs, struct node *node, struct node *other);
void path_unlock_exclusive(struct fs *fs, struct node *node, struct node *other);

/* Sleeps until nobody has its path locked. */
int path_await_idle(struct fs *fs, struct fs_call *call, const struct node *node);
/* Sleeps until some path lock is released. */
int path_await_unlock(struct fs *fs, struct fs_call *call);

/* Whether its path on the server has changed since `time`, or is changing. */
bool node_moved_since(const struct fs *fs, const struct node *node, usec_t time);

/* Sleeps while its path on the server is changing. */
int node_await_rest(struct fs *fs, struct fs_call *call, struct node *node);

/* origin.c: where the server has a node while changes are pending. Paths are borrowed. */

/* The change `id` will move what is at `from` to `to`, or has done so. */
void origins_add_move(struct fs *fs, uint64_t id, const char *from, const char *to);
void origins_remove_move(struct fs *fs, uint64_t id, const char *to);

/* The directory that the change `id` knows as `path` has a stand-in name, until that change ends.
 */
void origins_add_stand_in(struct fs *fs, uint64_t id, const char *path, int64_t diverted_at);
void origins_remove_stand_in(struct fs *fs, uint64_t id);

/* Replaces the directories above `path` that have a stand-in name. Takes NULL. */
char *origins_apply_stand_ins(struct fs *fs, const char *path);

void node_set_diverted(struct node *node, int64_t diverted_at);
char *server_path(struct fs *fs, const struct node *node);

/* special_names.c: the names that this mount makes up on the server. */

/* `path` itself if `diverted_at` is 0, a conflict copy if it is above, and a stand-in if below. */
char *diverted_path(const char *path, int64_t diverted_at);

/* Whether listings leave out the stand-in name of this time. Any other time is ignored. */
void stand_in_set_hidden(struct fs *fs, int64_t diverted_at, bool hidden);

/* As in NFS, a file that has to outlive its name gets a "silly" one. */
enum silly {
    SILLY_REPLACED, /* during a rename over it */
    SILLY_UNLINKED, /* until its last close */
    SILLY_STAGED,   /* new content, until the server has copied it */
};

char *silly_name_new(struct fs *fs, enum silly kind, const char *name);

/* Where a change stages its data. Every run of the journal chooses the same. */
char *stage_path(struct fs *fs, const char *path, uint64_t change_id);

/* A pending change of an earlier run uses this name for a replaced file. */
void silly_inherit(struct fs *fs, const char *name);

/* These two know the silly names of every mount. */
bool silly_is_unlinked(const char *name);
bool silly_is_replaced(const char *name);

/* Whether this mount has left the file behind. It can be removed unless a change needs it. */
bool silly_is_left_over(struct fs *fs, const char *name);

/* Whether listings leave this name out. */
bool name_is_hidden(struct fs *fs, const char *name);
