/*
 * Local names and the server's. Characters that SMB forbids are stored as private-use characters,
 * as the kernel client stores them. Each local name that is accepted comes back as itself.
 */
#pragma once

#include "cifscache/config.h"

/* -EINVAL, -EILSEQ or -ENAMETOOLONG for a path that the server cannot hold, or would misread. */
int path_to_server(enum name_mapping mapping, const char *path, char **mapped);

/* NULL for what cannot be one component of a local path. */
char *name_from_server(enum name_mapping mapping, const char *name);

/* Takes a path with backslashes, as the watch reports it. NULL if a component is no name. */
char *path_from_server(enum name_mapping mapping, const char *path);

/*
 * The target of the symlink at `link_path` within its share, as a local one. NULL if it is none.
 * The mount shows the share from the folder `top` down.
 */
char *link_from_server(enum name_mapping mapping, const char *target, const char *link_path,
                       const char *top);
