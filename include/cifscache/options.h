/*
 * From a command line to a struct config. On failure `*cause` is a sentence for the user that holds
 * no secret, and -EINVAL means that the command itself is wrong.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "cifscache/config.h"

/* What is known while options are being read. Start with `config` from config_new() and zeros. */
struct options {
    struct config *config;
    bool sloppy;        /* unknown options are only warned about */
    const char *folder; /* where relative paths start; NULL for the working directory */
    /* An earlier daemon has accepted them, so what they name on this machine need not be there. */
    bool is_inherited;
    bool source_has_folder;
    bool netdev;
    bool guest;
    bool has_password;
    bool password_is_from_file;
};

/* Takes //server/share[/folder] in any of its spellings. Call it once, before options_parse(). */
int options_set_source(struct options *options, const char *source, char **cause);

/* Takes one -o argument. A credentials file is read where it is named, as mount.cifs does it. */
int options_parse(struct options *options, const char *text, char **cause);

/*
 * Completes the login from the environment or a prompt, checks the options against each other and
 * chooses the folders. Touches nothing at or below `mount_point`, which may be a dead mount.
 */
int options_finish(struct options *options, const char *mount_point, char **cause);

/* Whether the list has an option of that name. */
bool options_contain(const char *text, const char *name);

/* Removes the passwords from a command-line argument, in place. */
void options_scrub(char *argument);

void options_print_help(FILE *out);
