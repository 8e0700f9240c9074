/*
 * The calls of fs.h, which put the rooms to work. Here a change takes the way of its mode.
 *
 * Invariants:
 * - Every entry that the kernel counts is counted in its node, and every handle is in `handles`.
 * - Errors leave through public_error() or admin_error().
 * - What is done under a lock goes straight to the server, also with `writeback`.
 * - What goes straight to the server first waits for the journal's changes to its paths.
 */
#pragma once

#include "admin/admin.h"
#include "cifscache/fs_succession.h"
#include "locks/locks.h"
#include "prefetch/prefetch.h"
#include "watchers/watchers.h"

struct top {
    pthread_t housekeeper;
    struct handle_table *handles;
    GArray *heirlooms; /* until the kernel has been told of them */
    bool has_lost_invalidations;
    struct attr root; /* as the login found it */
    bool was_reached;
    char *outage;        /* why not */
    GHashTable *editing; /* with `writeback`: the nodes whose edit is being routed and recorded */
    unsigned errands;    /* mutations and removals that run as tasks */
};

struct handle_record {
    uint64_t number;
    uint64_t address; /* by which locks name it */
    uint64_t ino;
    uint64_t request; /* that has opened it */
    uint64_t append; /* the latest request that has set out to append, and the size that it found */
    uint64_t append_from;
    uint64_t backing_content;
    int32_t backing_id;
    int32_t failure;      /* of writes, which it is still to report */
    uint64_t reported_to; /* the latest request that has reported one, and which */
    int32_t reported;
    bool writable;
    bool closes_silently;
    bool executes;
};

struct fs_handle {
    struct open_file file;
    bool closes_silently;
    bool writable;
    struct writer writer; /* if it is */
    bool has_lost_edits;  /* with the daemon before */
    struct handle_record *record;
};

/* events.c */

extern const struct fs_events room_events;
struct remote_events link_events(struct fs *fs);

/* Tells pins and conflicts of a rename. `from` is NULL for a new name, and `to` for a removal. */
void note_move(struct fs *fs, const char *from, const char *to, bool is_directory);

/* housekeeping.c: both are called without the lock, the second once fs->ending is set. */

int housekeeping_start(struct fs *fs);
void housekeeping_stop(struct fs *fs);

/* lookup.c */

/* Describes a live or gone node for the kernel. */
void entry_describe(struct fs *fs, struct node *name, struct fs_entry *entry);
/* The same, for a reply that the kernel counts. */
void entry_hand_out(struct fs *fs, struct node *node, struct fs_entry *entry);

/* symlink.c */

/* Whether it may be a symlink whose target is still to be read. */
bool symlink_is_possible(const struct fs *fs, const struct node *node);

/* These sleep until that is known, for one file or for all in a directory. */
int symlink_resolve(struct fs *fs, struct fs_call *call, struct node *node);
void symlink_resolve_all(struct fs *fs, struct fs_call *call, struct node *node);

/* open.c */

/* Whether reads bypass the kernel's page cache, and ours. */
bool reads_directly(const struct fs *fs);

/* Confirms the version that a listing gave, unless the program is on a walk. Sleeps. */
int confirm_file(struct fs *fs, struct fs_call *call, struct node *node);
/* Before the kernel reads or seeks in a file that may have grown. Sleeps. */
int raise_kernel_size(struct fs *fs, struct fs_call *call, struct node *node);

/* handles.c */

void handles_start(struct fs *fs);
void handles_free(struct fs *fs);

/* NULL if there are too many. */
struct fs_handle *handle_new(struct fs *fs, const struct fs_call *call, struct node *node,
                             bool writable);
void handle_release(struct fs *fs, struct fs_handle *handle);
/* Releases what a predecessor has opened for the same request. Returns whether it had. */
bool handle_release_unanswered(struct fs *fs, const struct fs_call *call);
/* The kernel drops the releases that it has not sent when it is unmounted. */
void handles_release_all(struct fs *fs);

/* A loss is reported once, so a request whose answer died with a daemon must report it again. */
int handle_record_outcome(struct fs_handle *handle, const struct fs_call *call, int error);
/* -EIO if the caller has lost writes or a lock that what it reads would rely on. */
int handle_check_read(struct fs *fs, const struct fs_call *call, const struct node *node);

/* Before and after the last flush. A successor cannot tell whether a server-side copy was lost. */
void handles_flush_copies(struct fs *fs);
void handles_check_copies(struct fs *fs);
/* Records the errors that writers are still to report. */
void handles_hand_over(struct fs *fs);
/* `damaged` holds the nodes whose edits are lost. Returns the handles by their former addresses. */
GHashTable *handles_inherit(struct fs *fs, const struct ledger *ledger, GHashTable *damaged);

/* succession.c */

/* Replays the journal, and takes on what a predecessor has left, if any. Sleeps. */
void succession_begin(struct fs *fs, const struct fs_legacy *legacy);
/* Has the kernel ask again about all that a predecessor has told it. */
void succession_tell_kernel(struct fs *fs);

/* write.c */

/* Records an edit in the mount's way. Sleeps. */
int edit_file(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
              const void *bytes, bool append);

/* With `writeback`: the error with which the server is going to refuse an edit, or 0. Sleeps. */
int check_writable(struct fs *fs, struct fs_call *call, struct node *node);
/* Prepares for a handle that can write. Sleeps. */
int write_open(struct fs *fs, struct fs_call *call, struct writer *writer, int flags);
void write_release(struct fs *fs, struct writer *writer);

/* mutate.c */

/* Carries it out in the mount's way. Sleeps. */
int mutate(struct fs *fs, struct fs_call *call, struct mutation *mutation);

/* A listing showed a hidden name: removes the file if an earlier run of this mount left it. */
void silly_collect(struct fs *fs, struct node *parent, const char *name);

/* Removes a hidden node that nobody has open any more. */
void silly_release(struct fs *fs, struct node *node);

/* Sleeps until some errand has ended. */
int errands_await(struct fs *fs, struct fs_call *call);
/* Sleeps, and fails only if the call has to end: errors of the edits reach their writers. */
int await_edits(struct fs *fs, struct fs_call *call, struct node *node);
