/* The commands of cifscachectl. Each returns whether all went well, and has complained if not. */
#pragma once

#include "figures.h"
#include "targets.h"

struct invocation {
    const char *command;
    struct targets targets;
    bool names_paths; /* otherwise it is about all mounts */
    const char *destination;
    char **operands;
    const char *side; /* for resolve */
    char *options;    /* for restart */
    bool replaces;
    bool removes;
    bool checks;
    bool json;
    bool quiet;
    bool metadata;
    double interval;
    unsigned count; /* of screens that top shows; 0 for no end */
};

bool run_status(struct invocation *invocation);
bool run_metrics(struct invocation *invocation);
bool run_ls(struct invocation *invocation);
bool run_top(struct invocation *invocation);
bool run_check(struct invocation *invocation);
bool run_export(struct invocation *invocation);
bool run_conflicts(struct invocation *invocation);
bool run_snapshots(struct invocation *invocation);
bool run_restart(struct invocation *invocation);
bool run_events(struct invocation *invocation);
bool run_caches(struct invocation *invocation);

/* The changes to a mount's share that lie in a journal without a mount. */
json_t *find_stranded(const json_t *status);

/* warm, pin, unpin, evict, refresh, verify, sync, discard and resolve. */
bool run_job(struct invocation *invocation);

/* "/mnt  //server/share" and the state, on one line. Lent as in screen.h. */
const char *status_headline(const json_t *status);

/* A label and the rest of a line of status or top. Lent. */
const char *status_row(const char *label, const char *text);
const char *status_cache_row(const json_t *status);
/* Prints nothing if there are none. */
void status_print_conflicts(const json_t *status);
#define ROW_INDENT 12
