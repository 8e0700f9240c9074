/*
 * The real pools and their thread, with workers that the test plays and a clock that it moves.
 *
 * The thread and the test take turns. Each call here returns when the thread has nothing left to
 * do, so the test may look at any state without the lock. All that the calls return lasts until
 * the test ends. CIFSCACHE_TEST=GLOB runs only some tests.
 */
#pragma once

#include "pool.h"
#include "testing.h"

#define KIB 1024
#define ANY_OP (-1)
/* Later logins hang, which ends a storm of them. */
#define PUPPETS_MAX 1000

#define TEST(name) static void name(void **state G_GNUC_UNUSED)
#define CASE(name) cmocka_unit_test_setup_teardown(name, stage_setup, stage_teardown)
#define RUN_TESTS(tests) (select_tests(), cmocka_run_group_tests(tests, NULL, NULL))

#define assert_succeeded(request) assert_failed(request, 0)
#define assert_failed(request, number) assert_int_equal(outcome_of(request), -(number))
#define assert_waiting(request) assert_false(is_finished(request))

struct puppet {
    struct worker *worker; /* NULL once it is reaped */
    struct wire_login login;
    int socket; /* -1 once the process has ended */
    bool has_reported_login;
    bool killed;
    uint32_t watch_id;

    /* For the test to set. */
    bool lingers; /* it does not end when it is killed */
    bool deaf;    /* it reads no requests */
    bool flows;   /* it hears from the server all the time */
};

/* A request that a puppet has read. Watches are armed at once, and are not among them. */
struct call {
    struct puppet *puppet;
    struct wire_request request;
    const char *path;
    const char *to;
};

/* How the servers behave. The functions may be NULL, and may use the calls of the puppets. */
extern struct script {
    bool speaks_smb2;
    void (*log_in)(struct puppet *puppet); /* in place of a login that succeeds */
    void (*respond)(struct call *call);    /* sees each call as it arrives */
} script;

extern struct remote *remote;
extern struct config *settings; /* without a watch */
/* The events so far, each followed by a space: "offline", "watch", "missed", "changed:PATH". */
extern GString *events;
/* In the order of their start. */
extern struct puppet puppets[];
extern unsigned puppets_started;
extern GQueue unanswered; /* of struct call, oldest first */

/* stage.c */

int stage_setup(void **state);
int stage_teardown(void **state);
void select_tests(void);

/* Starts the thread, which starts the first worker. */
void start_pool(void);
/* That many workers of one backend, and no room for more. */
void start_smb2(unsigned count);
void start_library(unsigned count);
/* Lets the thread and the puppets act until both wait. */
void settle(void);
void let_pass(usec_t duration);
/* How often the thread has gone round its loop. */
unsigned thread_turns(void);
struct remote_status status(void);

struct remote_request *prepare(enum remote_op op, const char *path, unsigned flags);
struct remote_request *submit_prepared(struct remote_request *request);
struct remote_request *submit(enum remote_op op, const char *path, unsigned flags);
/* A WRITE without data. */
struct remote_request *submit_intent(const char *path, unsigned flags, struct remote_intent intent);
struct remote_request *submit_read(const char *path, enum remote_priority priority,
                                   uint64_t length);
/* A request that is cancelled counts as failed with -ECANCELED. */
bool cancel(struct remote_request *request);
bool is_finished(struct remote_request *request);
/* Its error, or 1 if it is not finished. */
int outcome_of(struct remote_request *request);

/* puppets.c */

/* Whether any puppet had something to do. */
bool puppets_act(void);
void puppets_clear(void);

/* The oldest unanswered call of that kind, or NULL. A path of NULL matches any. */
struct call *sent(int op, const char *path);
uint8_t *call_data(const struct call *call);
void answer(struct call *call, int error);
/* Fills in the kind, the id, the count of bytes, and whether the handle stays open. */
void answer_with(struct call *call, struct wire_reply reply);
void answer_at_once(struct call *call);
/* Answers that the path lies behind `link`. The targets are separated by spaces. */
void refer(struct call *call, const char *link, const char *targets);
/* Its connection breaks. `committed` says whether the server may have acted on the call. */
void lose(struct call *call, bool committed);

void puppet_log_in(struct puppet *puppet, enum wire_outcome outcome);
void puppet_send(struct puppet *puppet, const void *bytes, size_t size);
/* `names`, if not NULL, has those of the records, separated by spaces. */
void puppet_say(struct puppet *puppet, struct wire_reply reply, const char *names);
void puppet_report_change(struct puppet *puppet, const char *path);
void puppet_hang_up(struct puppet *puppet);
void puppet_crash(struct puppet *puppet);
