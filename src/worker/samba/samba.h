/*
 * libsmbclient's context and login. Every private name of Samba is in this folder.
 *
 * Invariants:
 * - The library logs in once, and never replaces that connection.
 * - No worker starts on a Samba that could bypass an override on which safety rests.
 * - After transport_open() has succeeded, the library is not called again.
 */
#pragma once

#include <libsmbclient.h>

#include "base/base.h"

/* Calls libsmbclient's function of that name on this process's context. */
#define SMB(function, ...) (session_begin_call(), smbc_getFunction##function(smb)(smb, __VA_ARGS__))

#define TRANSFER_MIN 4096

/* The most that one request may read or write, given `rsize` or `wsize`. */
static inline uint32_t transfer_limit(uint32_t chosen)
{
    return chosen ? MAX(chosen, TRANSFER_MIN) : UINT32_MAX;
}

/* session.c */
extern SMBCCTX *smb;
extern const struct wire_setup *setup;
int session_prepare(const struct wire_setup *given);
void session_choose_share(const struct wire_login *login);
char *session_url(const char *path);
void session_begin_call(void);
/* Why the last call failed. Does not return if the reason is a lost connection. */
int session_error(void);
/* Whether that call was refused because its file is deleted, and still open somewhere. */
bool session_met_deleted_file(void);
/* The same for the NT status of a packet that is not to be tried again. 0 stays 0. */
int session_status_error(uint32_t status);
/* Asks the server about the root of the share, through the library. */
bool session_answers(void);
bool is_network_error(int error);

/* check.c: -ELIBBAD, with the reason logged, if the overrides would not hold. */
int overrides_check(void);

/* login.c */
void login_prepare(void);
void login_perform(const struct wire_login *given, struct wire_reply *reply);
/* Takes the outcome of following a path through DFS, and returns the status to report. */
uint32_t login_note_dfs(uint32_t status);

/* overrides.c: what the last call of libsmbclient did, and how the next is to behave. */
struct overrides {
    uint32_t status;         /* the NT status behind errno; 0 if the library made errno up */
    uint32_t resolve_status; /* why a path could not be followed through DFS */
    uint32_t times_status;   /* why times could not be set */
    uint32_t rename_status;
};

extern struct overrides overrides;
/* Like SMB(Rename), but it never deletes the target in a step of its own. */
int overrides_rename(const char *url, const char *to_url, bool replace);
SMBCFILE *overrides_open_unlisted(const char *url);
/* Whether times are set where the last path led, and not on the share that was mounted. */
void overrides_follow_link(bool follow);
