/* The zygote, which forks and kills the workers. One thread makes all calls; none waits for it. */
#pragma once

#include "cifscache/wire.h"

struct spawner {
    struct wire_setup setup;
    char *program;
    bool keeps_stderr;
    pid_t pid; /* 0 while it does not run */
    int socket;
};

/* What the daemon holds of a worker. */
struct channel {
    int socket;
    struct wire_shared *shared;
};

/* -ENAMETOOLONG if a name in `config` does not fit. It must be cleared in any case. */
int spawner_init(struct spawner *spawner, const struct config *config);
void spawner_clear(struct spawner *spawner);

/* Starts the zygote if need be. The workers live no longer than the calling thread. */
int spawner_spawn(struct spawner *spawner, unsigned slot, const struct wire_login *login,
                  struct channel *channel);
void spawner_kill(struct spawner *spawner, unsigned slot);

/* Kills the zygote, and so every worker. */
void spawner_abandon(struct spawner *spawner);

/* Lets the zygote end and reap the workers. Blocks, for a second at most. */
void spawner_stop(struct spawner *spawner);

void channel_close(struct channel *channel);
