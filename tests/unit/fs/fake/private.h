/* What the parts of the fake share. One recursive lock guards all of it, and callers hold it. */
#pragma once

#include <pthread.h>

#include "fake.h"

extern pthread_mutex_t fake_lock;

static inline void fake_unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

#define FAKE_LOCKED()                                                                              \
    __attribute__((cleanup(fake_unlock), unused)) pthread_mutex_t *held_lock = &fake_lock;         \
    pthread_mutex_lock(&fake_lock)

/* server.c: files and their names. A file stays in memory when it has lost its name. */

struct server_file {
    struct attr attr;
    int64_t born;
    bool unflushed;
    bool open_elsewhere;
    GArray *history; /* every write and change of size, which a read replays */
};

void server_reset(void);
/* These return -ENOENT, -ENOTDIR, -EEXIST and so on, as the requests of remote.h do. */
int server_find(const char *path, struct server_file **file);
int server_create(const char *path, bool directory, struct server_file **file);
int server_remove(const char *path, bool directory);
int server_rename(const char *path, const char *to, bool replaces);
int server_list(const char *path, GArray **listing);

struct buffer *server_file_read(const struct server_file *file, uint64_t offset, uint64_t length);
/* A change can be lost until `handle` is closed. One with no handle is safe at once. */
void server_file_write(struct server_file *file, const void *handle, uint64_t offset,
                       struct buffer *data);
void server_file_resize(struct server_file *file, const void *handle, uint64_t size);
void server_file_keep_changes(struct server_file *file, const void *handle);
void server_file_lose_changes(struct server_file *file, const void *handle, bool sizes_too);

/* requests.c: what a request does, and the handles that it leaves. */

bool request_changes(const struct remote_request *request);
/* Whether `request` has to run before or after `exclusive`, and not beside it. */
bool request_is_excluded(const struct remote_request *request,
                         const struct remote_request *exclusive);
/* The connection with a handle that the request can use, or 0. */
uint64_t request_handle_holder(const struct remote_request *request);
int request_carry_out(struct remote_request *request, uint64_t connection);

/* Those of one connection, or all for 0. */
void server_close_handles(uint64_t connection);
void server_lose_handles(bool sizes_too);

/* traps.c: the traps and the log. */

void traps_clear(void);
/* The trap that springs now, if any. Call it once before and once after the request's effect. */
bool trap_spring(const struct logged *entry, bool after, struct trap *sprung);
/* The entry lasts until log_reset(). */
struct logged *log_add(const struct remote_request *request, uint64_t connection);
void log_reset(void);

/* pool.c: the connections, and the requests on their way. */

#define CONNECTIONS 3

enum stage {
    STAGE_QUEUED,
    STAGE_SENT,     /* a connection has it */
    STAGE_DONE,     /* it has taken effect */
    STAGE_ANSWERED, /* only the callback is left */
};

struct job {
    struct remote_request request;
    enum stage stage;
    bool held;
    bool trapped; /* the traps of this stage have seen it */
    unsigned submitted;
    struct logged *entry; /* while a connection has it */
};

struct remote {
    const struct config *config;
    struct remote_events events;
    pthread_t thread;
    bool stopping;
    bool stopped;
    bool in_callback;
    GQueue jobs; /* in the order of submission */
    GQueue events_due;
};

struct connection {
    uint64_t number;
    uint64_t answered_epoch;
};

extern struct network {
    enum remote_state state;
    uint64_t epoch;
    struct connection connections[CONNECTIONS];
    uint64_t connections_made;
    bool ignores_flushes;
    unsigned turn;
    unsigned events; /* submissions and answers */
} network;

/* NULL if it has broken. */
struct connection *connection_find(uint64_t number);
void pool_submit(struct remote *remote, struct job *job);
/* These two wait, so the caller must not hold the lock. */
int pool_start(struct remote *remote);
void pool_stop(struct remote *remote);
