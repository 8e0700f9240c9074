/* The process that serves a mount, from its start to the unmount or to its successor. */
#pragma once

#include "cifscache/mount.h"
#include "guardian.h"
#include "recipe.h"

struct daemon {
    const struct config *config;
    struct recipe *recipe;
    int guardian; /* the socket to it */
    int janitor;
    struct mount *mount;
    int listener;
    struct note succession; /* by which it has taken over */
    _Atomic bool is_restarting;
    _Atomic int successor; /* the socket to one that is ready */
    int successor_ready;   /* an eventfd */
};

/* daemon.c */

/* Call it while the process has one thread. From here on it lives no longer than the guardian. */
void daemon_begin(struct daemon *daemon, int guardian);
/* Gives the guardian what the next daemon needs. */
int daemon_announce(struct daemon *daemon);
/* Returns the exit code after the unmount and the last upload. Exits by itself for a successor. */
int daemon_serve(struct daemon *daemon);

/* Mounts, and serves. Returns the exit code. */
int daemon_run_first(const struct config *config, struct recipe *recipe, int guardian);

/* succession.c */

/* Takes a mount over, and serves it. Returns the exit code. */
int daemon_run_successor(int guardian);
/* For struct control_setup. */
int daemon_call_successor(void *context, const struct restart_order *order, char **cause);
_Noreturn void daemon_hand_over(struct daemon *daemon);
