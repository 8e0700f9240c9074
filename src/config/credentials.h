/* Logins, and the file that holds one. Here a member that was not given is NULL. */
#pragma once

#include <stddef.h>

#include "cifscache/config.h"

#define LOGIN_FIELD_MAX 255 /* libsmbclient takes no more */
#define CREDENTIALS_BYTES_MAX 65536

/* Replaces `*field` by a copy of `value`, and wipes what it held. */
void secret_set(char **field, const char *value);

/* Takes "user", "user@realm", "DOMAIN\user" or "DOMAIN/user". True if it set the domain too. */
bool login_set_user(struct login *login, const char *user);

/* Copies the members that `over` has. */
void login_overlay(struct login *login, const struct login *over);

/* `text` has a NUL after its `length` bytes, and is cut up. */
int credentials_parse(char *text, size_t length, struct login *login, char **cause);

int credentials_read(const char *path, struct login *login, char **cause);
