/* The parts of a login that no option gave. */
#pragma once

#include "cifscache/options.h"

/* Also takes the secrets out of the environment, where `ps e` and children would see them. */
int login_complete(struct options *options, char **cause);

/* Sets the ticket cache, and the principal that it holds as the username. -ENOKEY without one. */
int kerberos_find_principal(struct config *config, char **cause);
