#pragma once

#include "locks.h"

struct locks {
    GHashTable *files; /* of struct locked_file, by ino */
    GQueue waits;      /* of struct wait */
    GQueue kept;       /* of directories, whose locks are not to be released yet */
    uint64_t serial;
    bool has_warned;
};

enum standing {
    STANDING_HELD,    /* the server has its locks */
    STANDING_OFFLINE, /* and is to get these when it is back */
    STANDING_LOCAL,   /* they hold on this machine only */
    STANDING_LOST,
};

/* A process and one of its descriptors. */
struct descriptor {
    pid_t pid;
    int fd;
};

struct owner {
    uint64_t id;
    bool is_flock;
    enum standing standing;
    GArray *ranges;   /* never empty */
    uint64_t serial;  /* of its latest change */
    uint64_t request; /* that has given it its first lock */
    pid_t pid;
    pid_t group;                    /* for flock(), whose lock passes to children */
    const struct fs_handle *handle; /* of its latest lock */
    bool may_be_closed;             /* the kernel may be about to report the end of that handle */
    struct descriptor holders[2];   /* where the kernel reports nothing: see closes.c */
    struct lock_record *record;
};

/* In the ledger. */
struct lock_record {
    uint64_t ino;
    uint64_t id;
    uint64_t handle; /* its address */
    uint64_t request;
    int32_t pid;
    int32_t group;
    struct descriptor holders[2];
    uint8_t standing;
    bool is_flock;
    bool may_be_closed;
    bool is_of_server; /* not an owner's, but all that the server has */
    uint32_t count;
    struct lock_range ranges[];
};

/* What a call asks of the keeper. */
struct attempt {
    struct owner wish; /* `ranges` is NULL */
    struct lock_range range;
    unsigned flags;      /* REMOTE_TEST, REMOTE_POLLS */
    bool may_be_offline; /* the server need not be asked in an outage */
    bool abandoned;      /* the keeper frees it */
    bool done;
    int error;
};

typedef struct locked_file {
    struct fs *fs;
    uint64_t ino;
    struct node *node; /* referenced */
    char *path;        /* on the server, when it was last known */
    GQueue owners;
    unsigned users; /* calls and tasks */
    usec_t used_at;

    GArray *on_server;
    uint64_t tenure; /* 0 while that is empty */
    unsigned lease_events;

    bool keeper_runs;
    struct attempt *attempt;
    uint64_t releases_asked;
    uint64_t releases_done;
    usec_t push_after;
    /* When the first lock was granted offline, and the version that was known then. */
    usec_t offline_since;
    struct attr offline_version;
} LockedFile;

#define FOR_EACH_OWNER(each, file)                                                                 \
    for (GList *each##_link = (file)->owners.head, *each##_once = each##_link; each##_once;        \
         each##_once = NULL)                                                                       \
        for (struct owner * (each);                                                                \
             each##_link && ((each) = each##_link->data, each##_link = each##_link->next, true);)

/* table.c */

struct locked_file *locked_file_find(const struct fs *fs, uint64_t ino);
struct locked_file *locked_file_new(struct fs *fs, struct node *node);
void locked_file_free(struct locked_file *file);

struct owner *owner_find(const struct locked_file *file, uint64_t id, bool is_flock);
/* Another owner that keeps `wish` from taking the range, or NULL. */
struct owner *owner_in_the_way(const struct locked_file *file, const struct owner *wish,
                               struct lock_range range);
/* Sets the range as fcntl() does. `wish` describes an owner that is new, or has gained a lock. */
void owner_set(struct locked_file *file, const struct owner *wish, struct lock_range range);
void owner_remove(struct locked_file *file, struct owner *owner);

/* A new array with the locks of the owners of that standing. */
GArray *owners_union(const struct locked_file *file, enum standing standing);
bool owners_have(const struct locked_file *file, enum standing standing);
void owners_change_standing(struct locked_file *file, enum standing from, enum standing to);

/* Whether locks that were granted offline can go to the server now. */
bool locked_file_is_to_push(const struct locked_file *file);

/* Asks the pool, which knows of a loss before its event arrives here. */
void locked_file_check_tenure(struct locked_file *file);

/* keeper.c */

/* Makes the record if need be. */
struct locked_file *locked_file_enter(struct fs *fs, struct node *node);
void locked_file_leave(struct locked_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LockedFile, locked_file_leave)

void keeper_start(struct locked_file *file);
/* Has the server give up what no owner holds any longer. */
void keeper_release(struct locked_file *file);

/* server.c: the steps of the keeper. All sleep. */

void server_release(struct locked_file *file);
void server_push(struct locked_file *file);
int server_attempt(struct locked_file *file, const struct attempt *attempt);

/* record.c */

/* Brings the owner's record up to date. */
void owner_record(const struct locked_file *file, struct owner *owner);
/* Adds a record of all that the server has. */
void locked_file_record(const struct locked_file *file);

/* closes.c: for a kernel that hides opens. Both sleep. */

/* Finds the descriptors that keep the lock. -ENOLCK if the process cannot be seen. */
int holders_find(struct fs *fs, uint64_t ino, struct owner *wish);
/* Removes the owners that have closed the file. Returns whether there were any. */
bool holders_check(struct locked_file *file);
