/* The login that new workers use, and whether its source has changed since it was read. */
#pragma once

#include <sys/stat.h>

#include "cifscache/wire.h"

struct identity {
    struct wire_login login;
    struct stat source; /* the credentials file or the ticket cache, as last seen */
};

/* -ENAMETOOLONG if libsmbclient would cut a part of the login short. */
int identity_init(struct identity *identity, const struct config *config);

/* Looks at the source, so it may block. True if there is something new to try. */
bool identity_refresh(struct identity *identity, const struct config *config);

/* The file behind a value of KRB5CCNAME, within it. NULL for another kind of cache, or for NULL. */
const char *ticket_file(const char *cache);
