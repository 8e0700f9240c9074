/*
 * The filesystem as cifscachectl sees it. Paths are as in path.h. Any thread may call. Calls that
 * take a `struct fs_job` may block on the server and the disk; the others answer at once.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "cifscache/cache.h"
#include "cifscache/journal.h"
#include "cifscache/remote.h"

struct fs;

struct fs_counters {
    uint64_t reads;
    uint64_t read_time;  /* microseconds spent answering them */
    uint64_t hit_bytes;  /* given to the kernel from the cache on disk */
    uint64_t miss_bytes; /* given to the kernel from the network */
    uint64_t written_bytes;
    uint64_t prefetched_bytes;
    uint64_t changes_seen; /* events from the watch */
    uint64_t conflicts;
};

enum fs_problem_kind {
    PROBLEM_CONFLICT, /* both sides changed `path`; ours is at `copy`, unless that is NULL */
    PROBLEM_REFUSED,  /* the server refuses `operation` on `path` with `error` */
};

struct fs_problem {
    enum fs_problem_kind kind;
    const char *operation; /* "write", "rename", … */
    char *path;
    char *copy;
    int error;
    /* Of a conflict; zeros for a file that is missing or unknown. */
    struct attr theirs; /* when it arose, but from fs_list_conflicts() now */
    struct attr ours;   /* only from there */
};

enum fs_lack_reason {
    LACK_NOT_FETCHED,
    LACK_FAILED, /* with `error` */
    LACK_NO_ROOM,
    LACK_EXCLUDED, /* by nocache= or cache=none */
};

struct fs_lack {
    char *path;
    enum fs_lack_reason reason;
    int error;
};

struct fs_pin {
    char *path;
    bool is_complete; /* the cache has all that is known of it */
    bool is_current;  /* and no change on the server waits to be looked at */
    uint64_t missing; /* files and listings */
    uint64_t missing_bytes;
    GArray *lacks; /* of struct fs_lack: some of those */
};

struct fs_busy_file {
    char *path;
    uint64_t bytes; /* read and written in the last few seconds */
};

struct fs_status {
    struct remote_status remote;
    const struct profile *profile; /* the mount's own */
    struct cache_status cache;
    struct journal_status journal;
    struct fs_counters counters;
    uint64_t inodes; /* in memory */
    uint64_t pending_changes;
    uint64_t pending_bytes;
    uint64_t refused_changes;
    uint64_t open_conflicts;
    GArray *problems;   /* of struct fs_problem: the latest hundred of each kind */
    GArray *busy_files; /* of struct fs_busy_file: at most twenty, the busiest first */
    GArray *pins;       /* of struct fs_pin */
};

void fs_status(struct fs *fs, struct fs_status *status);
void fs_status_clear(struct fs_status *status);

struct fs_progress {
    uint64_t files;
    uint64_t total_files; /* the totals grow until `counted` */
    uint64_t bytes;
    uint64_t total_bytes;
    bool counted;
    uint64_t failures; /* files that could not be done; for verify, damaged blocks */
};

/* Long work. The callbacks run on the calling thread, with no lock held. */
struct fs_job {
    /* Called several times a second and at the end. False stops the work with -EINTR. */
    bool (*report)(struct fs_job *job);
    /* One path could not be done; the work goes on. */
    void (*failed)(struct fs_job *job, const char *path, int error);
    void *context;
    struct fs_progress progress;
};

#define FS_MAP_CELLS 32

struct fs_file_state {
    char *name;
    bool is_directory;
    bool pinned;
    bool pending; /* waits for upload */
    uint64_t size;
    uint64_t cached_bytes;
    uint8_t map[FS_MAP_CELLS]; /* how much of each equal part is cached: 0 none, 255 all */
};

/* The entries of a directory, or one file, as an array of struct fs_file_state. */
int fs_describe(struct fs *fs, struct fs_job *job, const char *path, GArray **files);

/* The times of the server's previous versions of a path, as int64_t, the oldest first. Blocks. */
int fs_list_snapshots(struct fs *fs, const char *path, GArray **times);

/* These take a NULL-terminated list of files and directories, and work on all below them. */
int fs_warm(struct fs *fs, struct fs_job *job, char *const *paths, bool metadata_only);
/* Pins nothing if progress.total_bytes do not fit (-ENOSPC) or a path fails (-ECANCELED). */
int fs_pin(struct fs *fs, struct fs_job *job, char *const *paths);
int fs_unpin(struct fs *fs, struct fs_job *job, char *const *paths);
int fs_evict(struct fs *fs, struct fs_job *job, char *const *paths);
int fs_refresh(struct fs *fs, struct fs_job *job, char *const *paths);
int fs_verify(struct fs *fs, struct fs_job *job, char *const *paths);

/*
 * Tries refused changes again, and waits until the server has every change made so far.
 * -EHOSTDOWN in an outage; -EREMOTEIO if some stay refused, each reported through `failed`.
 */
int fs_sync(struct fs *fs, struct fs_job *job);

/* Gives up the refused changes at or below `path`, and the changes that wait for them. */
int fs_discard(struct fs *fs, struct fs_job *job, const char *path);

/* Brings what fs_status() says of the pins up to date, and fetches no data. */
int fs_audit_pins(struct fs *fs, struct fs_job *job);

/* An array of struct fs_problem, also after a failure: those at or below `paths`. */
int fs_list_conflicts(struct fs *fs, struct fs_job *job, char *const *paths, GArray **conflicts);

enum fs_side {
    SIDE_BOTH,
    SIDE_OURS,
    SIDE_THEIRS,
};

/*
 * Ends the conflicts at or below `paths`; -ENODATA if there are none. One whose other side has
 * changed again fails with -ESTALE, and then stands for that version.
 */
int fs_resolve(struct fs *fs, struct fs_job *job, char *const *paths, enum fs_side side);

struct fs_pending_file {
    char *path;
    uint64_t ino;
    struct attr attr;
    char *link; /* NULL unless it is a symlink */
};

/* The files and directories at or below `path` that have changes, as struct fs_pending_file. */
GArray *fs_list_pending(struct fs *fs, const char *path);
/* Writes all that this machine has of a file to `fd`, each byte in its place. Blocks. */
int fs_salvage(struct fs *fs, uint64_t ino, int fd, bool *is_whole);

enum fs_event_kind {
    FS_EVENT_ONLINE,
    FS_EVENT_OFFLINE,
    FS_EVENT_LOGIN_REFUSED,
    FS_EVENT_UPLOADED,
    FS_EVENT_CONFLICT,
    FS_EVENT_REFUSED,
    FS_EVENT_PIN_INCOMPLETE,
};

struct fs_event {
    enum fs_event_kind kind;
    int64_t time; /* ticks */
    char *path;   /* or NULL */
    int error;
};

/* Starts as zeros. */
struct fs_follower {
    bool has_begun;
    uint64_t next;
};

/* Waits for an event, whose path is the caller's. The first tells the state of the link. */
int fs_next_event(struct fs *fs, struct fs_job *job, struct fs_follower *follower,
                  struct fs_event *event);

enum check_result {
    CHECK_WORKS,
    CHECK_LIMITED, /* the mount copes, at some cost */
    CHECK_UNSAFE,  /* with the mount's present options */
    CHECK_SKIPPED,
};

struct fs_finding {
    const char *name;
    enum check_result result;
    char *detail;       /* names no file */
    const char *option; /* to set, or NULL */
};

/*
 * Tries all that the mount relies on, in a scratch folder below the directory `path`, or only by
 * reading if it may not write there. Gives an array of struct fs_finding.
 */
int fs_check(struct fs *fs, struct fs_job *job, const char *path, GArray **findings);
