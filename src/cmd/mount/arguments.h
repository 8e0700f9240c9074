/* The command line of cifscache-mount, and of the same program as a helper of mount(8). */
#pragma once

#include <stdbool.h>

#include "recipe.h"

/* As mount.cifs. */
enum {
    EXIT_USAGE = 1,
    EXIT_SYSTEM = 2,
    EXIT_MOUNT_FAILED = 32,
    /* Only under systemd, whose restarts would otherwise lock the account. */
    EXIT_LOGIN_REFUSED = 77,
};

#define GO_ON (-1)

/* Fills both and returns GO_ON, or does what there is to do and returns an exit code. */
int arguments_read(int argc, char **argv, struct config *config, struct recipe *recipe);
