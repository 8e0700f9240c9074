/*
 * The zygote: the process that forks and kills workers. Only one thread calls these functions, and
 * only spawner_stop() waits for the zygote to act.
 */
#pragma once

#include "cifscache/wire.h"

struct spawner {
    struct wire_setup setup;
    char *program;
    bool keeps_stderr;
    pid_t pid; /* 0 while it does not run */
    int socket;
};

/* The daemon's end of the IPC with one worker. */
struct ipc {
    int socket;
    int memory;
    struct wire_shared *shared;
    /* Of an inherited worker: the socket of the zygote that made it, and its slot there. */
    int zygote;
    unsigned slot;
};

/* -ENAMETOOLONG if a name in `config` does not fit. It must be cleared in any case. */
int spawner_init(struct spawner *spawner, const struct config *config);
void spawner_clear(struct spawner *spawner);

/* Starts the zygote if need be.  */
int spawner_spawn(struct spawner *spawner, unsigned slot, const struct wire_login *login,
                  struct ipc *ipc);
void spawner_kill(struct spawner *spawner, unsigned slot);

/* Kills the zygote, and so every worker. */
void spawner_abandon(struct spawner *spawner);

/* Lets the zygote end and reap the workers. Blocks, for a second at most. */
void spawner_stop(struct spawner *spawner);

int ipc_map(struct ipc *ipc);
void ipc_close(struct ipc *ipc);
