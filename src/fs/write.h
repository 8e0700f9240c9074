/*
 * Writing. Edits collect in drafts, which reads see at once. A draft is then pushed to the server,
 * and settled: merged into the cached content. Without `writeback` that happens behind the writer,
 * and close waits for it; with `writeback` every edit is in the journal first, and nobody waits.
 */
#pragma once

#include "draft.h"
#include "read.h"
#include "uploader.h"
#include "uploader_sent.h"

/* Exists while a file is open for writing, or differs from the server's. */
struct writing {
    GQueue drafts;      /* the oldest first */
    struct draft *view; /* all of them in one; NULL until it is needed */
    GQueue cuts;        /* the drafts whose floor is below that of every later one */
    enum upload_state state;
    struct sent sent;
    int64_t born; /* the file's time of birth, which tells a reused id; 0 if unknown */
    unsigned writers;
    bool overrides; /* programs see the next two, and not the server's */
    int64_t mtime;
    bool readonly;
    bool unsettled; /* the server has some of our edits, and a version that we do not know */
    usec_t edited_at;
    int error;
    uint64_t errors; /* how many there were: each handle is told of the latest once */

    /* Without writeback. */
    GList link;         /* in fs->written */
    uint64_t edits;     /* counts them */
    uint64_t finished;  /* the count that the server has, with its handles closed */
    uint64_t wanted;    /* the count that someone waits for */
    uint64_t promised;  /* the count that a close or fsync has vouched for */
    usec_t burst_began; /* the first edit that is not finished */
    usec_t pushed_at;
    bool owes_mtime;
    bool owes_readonly;
    unsigned waiters;
    bool pusher_running;
    bool timer_set;
    bool crowded; /* a writer waits for room */

    /* With writeback. */
    GQueue changes;      /* the oldest first */
    int64_t diverted_at; /* the server has our version as the conflict copy of this time */
};

/* write.c */

struct writing *writing_of(struct node *node);

/* Frees the node's `writing` if nothing needs it. */
void writing_tidy(struct fs *fs, struct node *node);
void writing_free(struct fs *fs, struct node *node);

/* The attributes as programs see them. */
struct attr node_view(const struct node *node);

/* How much of the server's version the drafts leave in place. */
uint64_t node_base_limit(const struct node *node);

/* From now on programs see our mtime and mode. */
void writing_override(struct node *node);

/* Applies an edit to the newest draft. `data` says where the bytes of a write are. */
void writing_apply(struct node *node, const struct change_edit *edit, const struct extent *data,
                   bool append);

/* Takes over `draft`, which is empty. */
void writing_add_draft(struct node *node, struct draft *draft);

/* Takes a draft out, if it is there. `committed` says that the node's version now includes it. */
void writing_remove_draft(struct node *node, struct draft *draft, bool committed);

/* All the drafts in one, or NULL if there are none. */
const struct draft *writing_view(const struct node *node);

/* Puts the drafts on top of another client's version. Appends move to its end. */
void writing_adopt_version(struct fs *fs, struct node *node, const struct attr *attr);
void writing_rebase(struct node *node);

/* Records an edit in the mount's way. Sleeps. */
int edit_file(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
              const void *bytes, bool append);

/* The server keeps no finer time than this returns. */
int64_t settable_mtime(int64_t mtime);

/* Prepares for a handle that can write. Sleeps. */
int write_open(struct fs *fs, struct fs_call *call, struct node *node, bool truncate);
void write_release(struct fs *fs, struct node *node);

/* write_through.c: those with a call sleep. */

int through_open(struct fs *fs, struct fs_call *call, struct node *node, bool truncate);
int through_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                 const void *bytes, bool append);

/* Counts an edit, be it only the file's creation. */
void through_count_edit(struct fs *fs, struct node *node);

/* The flags of a request made for a program. */
unsigned through_flags(const struct fs *fs);

/* Has everything so far sent. The flushes also wait for that, and return the first error. */
void through_hurry(struct fs *fs, struct node *node);
int through_flush(struct fs *fs, struct fs_call *call, struct node *node);
int through_flush_all(struct fs *fs, struct fs_call *call);

/* write_push.c */

/* Starts sending if it is time to. */
void push_consider(struct fs *fs, struct node *node);

/* write_settle.c */

/* store_wait(). Sleeps unless the ticket is done. */
int wait_for_store(struct fs *fs, ticket_t ticket);

/* The server has the oldest draft: merges it into the cached content and drops it. Sleeps. */
void settle_draft(struct fs *fs, struct node *node);

/* The file's edits are over, and the server calls the result `attr`. */
void settle_version(struct fs *fs, struct node *node, const struct attr *attr);

/* Gives up the drafts, and all that is cached of a file whose state on the server is unknown. */
void settle_failure(struct fs *fs, struct node *node);
