/* A pool without its thread, whose workers are played by the test. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pool.h"

#define PUPPETS_MAX 8
#define NO_REQUEST (-1)

/* For a call of the pool's own functions, which expect its lock held. */
#define LOCKED(call) (pool_lock(pool), (call), pool_unlock(pool))

struct puppet {
    struct worker *worker;
    int socket;
    bool has_request;
    struct wire_request request;
    char path[256];
};

extern struct remote *pool;
extern struct config *settings;
extern struct puppet puppets[PUPPETS_MAX];

/* That many idle workers, on a login that is proven. */
void puppets_start(unsigned count);
int puppets_stop(void **state);
void puppet_join(struct puppet *puppet);

/* The op that the puppet has been asked for, or NO_REQUEST. */
int puppet_op(struct puppet *puppet);
struct puppet *puppet_doing(int op, const char *path);
unsigned puppets_busy(void);
void puppet_answer(struct puppet *puppet, int error);
/* Fills in the kind, the id, the count of bytes, and whether the handle stays open. */
void puppet_reply(struct puppet *puppet, struct wire_reply reply);
/* It holds the watch, which reports that something has changed. */
void puppet_report_change(struct puppet *puppet);
/* Its connection breaks. `committed` says whether the server may have acted. */
void puppet_lose(struct puppet *puppet, bool committed);

/* The request stays the test's until puppets_stop(). */
struct remote_request *prepare(enum remote_op op, const char *path, unsigned flags);
struct remote_request *submit(enum remote_op op, const char *path, unsigned flags);
/* A WRITE without data. */
struct remote_request *submit_intent(const char *path, unsigned flags, struct remote_intent intent);
struct remote_request *submit_read(const char *path, enum remote_priority priority,
                                   uint64_t length);
bool is_finished(struct remote_request *request);
