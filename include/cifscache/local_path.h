/* Paths on this machine, handled without asking a filesystem that may be dead or offline. */
#pragma once

/*
 * `path` made absolute, without symlinks, "." or "..". It need not exist. Only readlink() is used,
 * which a mount's root answers by itself, and not even that below any of `opaque`, a
 * NULL-terminated list of mount points or NULL. Returns NULL, with errno set, for a symlink loop or
 * a lost working directory.
 */
char *local_path_resolve(const char *path, char *const *opaque);

/* If the absolute `path` is `ancestor` or lies below it, the rest without a slash. Else NULL. */
const char *local_path_below(const char *path, const char *ancestor);
