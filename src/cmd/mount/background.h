/*
 * Leaving the caller. The guardian is forked before anything is mounted. Until there is an outcome,
 * its stderr and the daemon's is a pipe, which the first process copies to its own.
 *
 * Both stay in the caller's process group until then: autofs lets only the automounter's past a
 * mount point that is being mounted. Anyone else waits for the mount, and we would for ourselves.
 */
#pragma once

#include <stdbool.h>

/* Returns GO_ON in the guardian, and in the first process the exit code, once that is known. */
int background_start(void);

/* In the guardian: ends the wait with `code`. False if the caller has given up, as by Ctrl-C. */
bool background_report(int code);
/* In the daemon, once it serves. */
void background_detach(void);
