/*
 * The journal: changes that the server does not have yet, in the order in which they were made.
 *
 * A change is a fixed record, its progress, which is rewritten as the upload goes on, and for a
 * file any number of edits. What a call has written survives the daemon's death. After a power cut
 * the journal holds everything up to the last journal_sync(), and of later changes and edits some
 * prefix.
 *
 * Every call may block on the disk, except journal_release() and journal_status(). Any thread may
 * call, and a sync holds up no other call. A call that fails leaves the journal as it was.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cifscache/attr.h"
#include "cifscache/config.h"

struct journal;

/* The numbers of these enums are stored. */
enum change_kind {
    CHANGE_FILE = 1, /* creates or edits `path` */
    CHANGE_MKDIR = 2,
    CHANGE_DIRTIME = 3, /* sets a directory's mtime to `time`, and its atime */
    CHANGE_UNLINK = 4,
    CHANGE_RMDIR = 5,
    CHANGE_RENAME = 6,
    CHANGE_INTENT = 7, /* a rename over a file that runs directly: to be finished or undone */
    CHANGE_LINK = 8,   /* `to` becomes a further name of `path` */
    CHANGE_XATTR = 9,  /* sets or removes an extended attribute */
};

enum change_flag {
    CHANGE_CREATES = 1 << 0,  /* FILE: `path` did not exist */
    CHANGE_REPLACES = 1 << 1, /* RENAME: `to` existed */
    CHANGE_SYMLINK = 1 << 2,  /* FILE: the data is that of a symlink */
    CHANGE_DAMAGED = 1 << 3,  /* FILE, set by the journal: the disk may have lost an edit of it */
    CHANGE_KEEPS_MTIME = 1 << 4, /* DIRTIME: `time` is only what the mtime was */
    CHANGE_KEEPS_FILE = 1 << 5,  /* UNLINK: the file has other names */
};

struct change_record {
    enum change_kind kind;
    uint32_t flags; /* enum change_flag */
    int64_t time;   /* ticks */
    /* Paths as in path.h. All but the first may be NULL. */
    char *path;
    char *to;
    char *silly;          /* where the replaced file waits during the rename */
    char *keep;           /* where it goes afterwards, because it is still open */
    char *sibling;        /* another name of the file at `path` */
    char *victim_sibling; /* and of the one that is replaced */

    char *xattr;   /* its name */
    char *value;   /* in Base64; NULL removes it */
    int64_t atime; /* 0 leaves it */
};

#define RECORD_PATHS 6
#define RECORD_STRINGS 8
/* Declares an array with the address of each string of a record, the paths first. */
#define STRINGS_OF(name, record)                                                                   \
    typeof (&(record)->path)(name)[RECORD_STRINGS] = {                                             \
        &(record)->path,  &(record)->to,      &(record)->silly,                                    \
        &(record)->keep,  &(record)->sibling, &(record)->victim_sibling,                           \
        &(record)->xattr, &(record)->value}

enum change_state {
    CHANGE_WAITING = 0,
    CHANGE_STARTED = 1, /* the server may have any part of it */
};

/* What a change expects to find on the server. */
struct change_subject {
    struct attr base;
    int64_t diverted_at; /* above 0, our file is a conflict copy; below, it has a stand-in name */
};

struct change_progress {
    enum change_state state;
    struct change_subject subject; /* at `path` */
    struct change_subject victim;  /* at `to`; for a file, our copy of it */
};

enum edit_kind {
    EDIT_WRITE = 1,    /* `length` bytes at the offset `value` */
    EDIT_TRUNCATE = 2, /* to `value` bytes */
    EDIT_MTIME = 3,    /* to `time`, and as for EDIT_ATIME */
    EDIT_READONLY = 4, /* on or off by `value` */
    EDIT_ZERO = 5,     /* `span` bytes at the offset `value`, all within the file */
    EDIT_EXTEND = 6,   /* to at least `value` bytes, which are meant to take room */
    EDIT_ATIME = 7,    /* to `atime`, unless that is 0 */
};

struct change_edit {
    enum edit_kind kind;
    uint64_t value;
    uint32_t length;   /* at most EDIT_BYTES_MAX */
    int64_t time;      /* the file's mtime after this edit */
    uint64_t position; /* set by the journal: byte i of the data is at position + i */
    uint64_t span;
    int64_t atime;
};

static inline bool edit_changes_data(const struct change_edit *edit)
{
    return edit->kind != EDIT_MTIME && edit->kind != EDIT_ATIME && edit->kind != EDIT_READONLY;
}

#define EDIT_BYTES_MAX (UINT32_C(1) << 20)

/*
 * Takes a journal under config->state_dir that no running mount holds, one with pending changes
 * first. Fails, with a sentence in `*cause`, if it has a newer format, cannot be read, or cannot be
 * written although it has changes or config->writeback is set.
 */
int journal_open(const struct config *config, struct journal **journal, char **cause);
void journal_close(struct journal *journal);
/* For config->journal_dir. NULL if the mount runs without one. */
const char *journal_folder(const struct journal *journal);

struct journal_visitor {
    void (*change)(void *context, uint64_t id, const struct change_record *record,
                   const struct change_progress *progress);
    void (*edit)(void *context, uint64_t id, const struct change_edit *edit);
    void *context;
};

/* Reports the unfinished changes that journal_open() found, and their edits, in written order. Call
 * it once. */
void journal_replay(struct journal *journal, const struct journal_visitor *visitor);

/* These two give -ENOSPC at journal_size or when the disk is full. Ids rise, and are never 0. */
int journal_begin(struct journal *journal, const struct change_record *record,
                  const struct change_progress *progress, uint64_t *id);
int journal_edit(struct journal *journal, uint64_t id, struct change_edit *edit, const void *data);

/* These two need no space. A power cut leaves the old progress or the new one. */
int journal_update(struct journal *journal, uint64_t id, const struct change_progress *progress);
int journal_finish(struct journal *journal, uint64_t id);

/* Makes every earlier call durable. Concurrent callers share one flush. */
int journal_sync(struct journal *journal);

/* The data of a change stays readable until it is released, which frees it if it is finished. */
int journal_read(struct journal *journal, uint64_t position, size_t length, void *bytes);
void journal_release(struct journal *journal, uint64_t id);

/* A number that is the same at every mount of this journal, and differs for any other. */
uint64_t journal_identity(struct journal *journal);

struct journal_status {
    uint64_t used;
    uint64_t limit;
};

void journal_status(struct journal *journal, struct journal_status *status);

/* Logs a warning for each journal of any share that has pending changes and no running mount. */
void journal_report_strays(const struct config *config);

struct journal_slot {
    char *directory;
    bool is_in_use;   /* by a mount */
    bool has_salvage; /* copies of damaged segments */
    uint64_t changes; /* at least 1 if it cannot be read */
};

/* The journals in a mount's state folder, as an array of struct journal_slot. Changes nothing. */
GArray *journal_list_slots(const char *state_dir, bool counts_used_ones);
