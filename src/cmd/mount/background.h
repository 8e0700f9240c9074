/*
 * Leaving the caller. The daemon is forked before it mounts, because threads do not survive a fork.
 * Until it has an outcome its stderr is a pipe, which the first process copies to its own.
 */
#pragma once

#include <stdbool.h>

/* Returns GO_ON in the daemon, and in the first process the exit code, once that is known. */
int background_start(void);

/* In the daemon: ends the wait with `code`. False if the caller has given up, as by Ctrl-C. */
bool background_report(int code);
