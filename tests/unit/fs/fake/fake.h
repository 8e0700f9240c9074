/*
 * All of remote.h, implemented on a server in memory. A test plays the network and another client,
 * which these files call "they".
 *
 * One thread carries out the requests, in the order of their submission, and runs the callbacks.
 * Writes take turns among the connections, so that an upload has several handles. A handle stays
 * open until a request or the test closes it: nothing here depends on the clock.
 *
 * Any thread may call. The server outlives a mount, and lasts until fake_reset().
 */
#pragma once

#include "cifscache/remote.h"

/* An empty share, online, with no traps and an empty log. No mount may be running. */
void fake_reset(void);

/* The other client. Missing directories are made. None of these is reported by the watch. */
void they_mkdir(const char *path);
/* A new file, in place of any that has the name. */
void they_put(const char *path, GBytes *bytes);
/* The same, on a server that gives the new file the id of the old one. */
void they_put_reusing_id(const char *path, GBytes *bytes);
void they_write(const char *path, uint64_t offset, GBytes *bytes);
void they_append(const char *path, GBytes *bytes);
/* Truncates the file and writes it again, so that it keeps its id. */
void they_rewrite(const char *path, GBytes *bytes);
void they_set_mtime(const char *path, int64_t mtime);
void they_rename(const char *path, const char *to);
void they_remove(const char *path);
/* While they have a file open, no rename replaces it in one step. */
void they_open(const char *path);
void they_close(const char *path);

/* What the server holds. The id is 0 for a name that does not exist. */
struct attr server_attr(const char *path);
/* Short at the end of the file, and NULL if there is no such file. The caller unrefs it. */
GBytes *server_bytes(const char *path, uint64_t offset, uint64_t length);
/* All paths that match a glob, sorted, with spaces between them. The caller frees it. */
char *server_paths(const char *glob);
unsigned server_open_handles(void);
/* Whether a flush has followed the last change of the file's data or size. */
bool server_has_flushed(const char *path);

/*
 * The network. Outside a trap these return once the filesystem has had the callbacks. A server
 * keeps what it has accepted on a connection that breaks, unless it restarts.
 */
void fake_break_connections(void);
/* Raises the epoch, and leaves all connections that carry requests alone. */
void fake_break_watch(void);
/* Loses the data written through handles that are still open. Files keep their sizes. */
void fake_restart_losing_data(void);
/* Also loses the changes of size that were made through those handles. */
void fake_restart_losing_sizes(void);
void fake_go_offline(void);
void fake_go_online(void);
void fake_refuse_login(void);
/* As with the library backend. */
void fake_ignore_flushes(void);
/* As the pool does when handles have been idle for a second. */
void fake_close_handles(void);
void fake_report(enum remote_change change, const char *path, const char *to);
void fake_report_overflow(void);

#define OP(name) (1U << REMOTE_##name)

/* Selects requests. A member that is zero selects all. */
struct match {
    unsigned ops;     /* of OP() */
    const char *path; /* a glob, for `path` or `to` */
    unsigned flags;   /* has all of these */
    unsigned steps;   /* likewise */
    bool changes;     /* would change something on the server */
    bool has_data;    /* is a WRITE with data */
};

#define MATCH(...) ((struct match){__VA_ARGS__})
#define ANY_REQUEST MATCH(0)

/* What happens to a request while a connection has it. The strings must outlive the trap. */
struct trap {
    struct match match;
    unsigned skip; /* lets this many pass first */
    bool repeats;  /* takes every further one too */
    bool after;    /* springs when the request has taken effect, and not before */

    void (*run)(void); /* on the fake's thread; may call all of this header that does not wait */
    bool breaks;       /* the request's own connection */
    int error;         /* becomes the answer */
    bool holds;        /* until fake_release(), or until its connection breaks */
};

void fake_add_trap(struct trap trap);
#define TRAP(...) fake_add_trap((struct trap){__VA_ARGS__})

/* Fails every request that names `path`, as a server does with a name that it cannot store. */
void fake_refuse_name(const char *path, int error);
/* How often traps have sprung since they were last cleared. */
unsigned fake_traps_sprung(void);
/* Removes all traps, and lets the requests that they hold go on. */
void fake_release(void);

/* A request that a connection took. One that was repeated is logged each time. */
struct logged {
    enum remote_op op;
    char *path;
    char *to;
    unsigned flags;
    struct remote_intent intent;
    bool changes;
    uint64_t offset;
    uint64_t bytes; /* sent with a WRITE, or returned by a READ */
    uint64_t connection;
    int error;
    /* Both count the same events, so they tell what overlapped. */
    unsigned submitted;
    unsigned answered; /* 0 until then */
};

void log_clear(void);
unsigned log_count(struct match match);
uint64_t log_bytes(struct match match);
/* Counts from 0. All zeros if there are too few. The strings last until fake_reset(). */
struct logged log_nth(struct match match, unsigned n);
struct logged log_last(struct match match);
/* To stderr, to explain a failure. */
void log_print(void);
