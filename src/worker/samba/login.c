/*
 * The one login of a worker. Its steps are overridden as in overrides.c: to tell which of them
 * failed, to save six of its eleven round trips, and to enforce the `seal` option.
 */
#include <errno.h>
#include <stdlib.h>

#include "samba.h"

void *smbXcli_session_create(void *memory, void *transport);
uint32_t smb2cli_session_encryption_on(void *session);
uint32_t cli_session_setup_creds(void *connection, void *credentials);
bool cli_check_msdfs_proxy(void *memory, void *connection, const char *share, char **new_server,
                           char **new_share, void *credentials);
uint32_t cli_get_fs_attr_info(void *connection, uint32_t *attributes);

enum step {
    STEP_NEGOTIATE,
    STEP_AUTHENTICATE,
    STEP_ENCRYPT,
    STEP_CONNECT_SHARE,
    STEP_DONE,
};

static const struct wire_setup *setup;
static const struct wire_login *login;
static smbc_add_cached_srv_fn remember_server;
static enum step step;
static void *newest_session;
static bool sealed;
static bool redirected;
/* A password that the target of a DFS link refused is not tried again at each request. */
static usec_t refused_until;
static bool login_withheld;

static void reach(enum step next)
{
    if (step != STEP_DONE) /* the later logins are to the targets of DFS links */
        step = next;
}

/* Of the overrides, only this one is sure to be reached by a login to the target of a DFS link. */
void *smbXcli_session_create(void *memory, void *transport)
{
    login_withheld = clock_now() < refused_until;
    newest_session = login_withheld ? NULL : ORIGINAL(smbXcli_session_create)(memory, transport);
    return newest_session;
}

static uint32_t note_refusal(uint32_t status)
{
    if (status == STATUS_LOGON_FAILURE && setup->security == SECURITY_NTLM)
        refused_until = clock_now() + WIRE_PASSWORD_RETRY;
    return status;
}

uint32_t login_note_dfs(uint32_t status)
{
    bool withheld = login_withheld;

    login_withheld = false;
    return status && withheld ? STATUS_LOGON_FAILURE : note_refusal(status);
}

/*
 * Told to require encryption, libsmbclient starts it only if the server supports DFS, and goes on
 * in clear text if that fails. On the way to the target of a DFS link it does insist.
 */
uint32_t cli_session_setup_creds(void *connection, void *credentials)
{
    reach(STEP_AUTHENTICATE);

    uint32_t status = note_refusal(ORIGINAL(cli_session_setup_creds)(connection, credentials));
    if (status == 0 && setup->seal) {
        reach(STEP_ENCRYPT);
        status = newest_session ? ORIGINAL(smb2cli_session_encryption_on)(newest_session)
                                : STATUS_NOT_SUPPORTED;
        sealed = status == 0;
    }
    if (status == 0)
        reach(STEP_CONNECT_SHARE);
    return status;
}

bool cli_check_msdfs_proxy(void *memory, void *connection, const char *share, char **new_server,
                           char **new_share, void *credentials)
{
    if (login->share_is_direct && step != STEP_DONE)
        return false;

    bool is_proxy = ORIGINAL(cli_check_msdfs_proxy)(memory, connection, share, new_server,
                                                    new_share, credentials);
    redirected |= is_proxy;
    if (is_proxy)
        reach(STEP_NEGOTIATE);
    return is_proxy;
}

/* The library asks only whether names are case-sensitive, and without an answer assumes not. */
uint32_t cli_get_fs_attr_info(void *connection G_GNUC_UNUSED, uint32_t *attributes)
{
    *attributes = 0;
    return STATUS_NOT_SUPPORTED;
}

/* The library spends time on new credentials for each URL and each entry of a listing. */
void smbc_set_credentials_with_fallback(SMBCCTX *ctx, const char *workgroup, const char *user,
                                        const char *password)
{
    if (step != STEP_DONE)
        ORIGINAL(smbc_set_credentials_with_fallback)(ctx, workgroup, user, password);
}

static void give_login(const char *server G_GNUC_UNUSED, const char *share G_GNUC_UNUSED,
                       char *domain, int domain_size, char *username, int username_size,
                       char *password, int password_size)
{
    if (*login->domain)
        g_strlcpy(domain, login->domain, domain_size);
    g_strlcpy(username, login->username, username_size);
    g_strlcpy(password, login->password, password_size);
}

static int note_login(SMBCCTX *context, SMBCSRV *connection, const char *server, const char *share,
                      const char *domain, const char *username)
{
    step = setup->seal && !sealed ? STEP_ENCRYPT : STEP_DONE;
    return remember_server(context, connection, server, share, domain, username);
}

void login_prepare(const struct wire_setup *given)
{
    setup = given;
    smbc_setOptionNoAutoAnonymousLogin(smb, true);
    smbc_setOptionUseCCache(smb, false); /* winbind's, not that of Kerberos */
    smbc_setOptionUseKerberos(smb, setup->security == SECURITY_KERBEROS);
    smbc_setOptionFallbackAfterKerberos(smb, false);
    if (setup->seal)
        smbc_setOptionSmbEncryptionLevel(smb, SMBC_ENCRYPTLEVEL_REQUIRE);
    /*
     * The library asks for the login only if it has no connection for this user, and otherwise
     * follows DFS links with an empty password. So it is a name that no user has.
     */
    smbc_setUser(smb, "*");
    smbc_setFunctionAuthData(smb, give_login);
    remember_server = smbc_getFunctionAddCachedServer(smb);
    smbc_setFunctionAddCachedServer(smb, note_login);
}

static enum wire_outcome judge_step(int error)
{
    if (step == STEP_NEGOTIATE && sockets_host_unknown())
        return LOGIN_UNKNOWN_HOST;
    if (step == STEP_NEGOTIATE || is_network_error(error))
        return LOGIN_UNREACHABLE;
    if (step == STEP_AUTHENTICATE)
        return setup->security == SECURITY_KERBEROS ? LOGIN_NO_TICKET : LOGIN_REFUSED;
    if (error == ENOENT)
        return LOGIN_NO_SHARE;
    return error == EACCES ? LOGIN_DENIED : LOGIN_UNREACHABLE;
}

static enum wire_outcome judge_failure(int error)
{
    if (step == STEP_ENCRYPT)
        return LOGIN_NO_ENCRYPTION;

    switch (overrides.status) {
    case STATUS_INSUFFICIENT_RESOURCES:
    case STATUS_INSUFF_SERVER_RESOURCES:
    case STATUS_TOO_MANY_SESSIONS:
    case STATUS_REQUEST_NOT_ACCEPTED:
    case STATUS_LICENSE_QUOTA_EXCEEDED:
        return LOGIN_CROWDED;
    case STATUS_NO_LOGON_SERVERS:
    case STATUS_NETLOGON_NOT_STARTED:
    case STATUS_SHARING_PAUSED:
        return LOGIN_UNREACHABLE;
    case STATUS_ACCOUNT_LOCKED_OUT:
    case STATUS_ACCOUNT_DISABLED:
    case STATUS_ACCOUNT_EXPIRED:
        return LOGIN_LOCKED;
    case STATUS_PASSWORD_EXPIRED:
    case STATUS_PASSWORD_MUST_CHANGE:
        return LOGIN_EXPIRED;
    case STATUS_NOT_SUPPORTED:
    case STATUS_INVALID_NETWORK_RESPONSE:
        return step == STEP_NEGOTIATE ? LOGIN_NO_DIALECT : judge_step(error);
    default:
        return judge_step(error);
    }
}

void login_perform(const struct wire_login *given, struct wire_reply *reply)
{
    /*
     * The library logs in on its first call. The path is not valid UTF-8, so the call then fails
     * without another round trip.
     */
    struct stat status;

    login = given;
    session_choose_share(login);

    g_autofree char *impossible = session_url("\xff");
    if (*setup->ticket_cache)
        setenv("KRB5CCNAME", setup->ticket_cache, 1);
    SMB(Stat, impossible, &status);

    if (step != STEP_DONE)
        reply->error = errno > 0 ? -errno : -EIO;
    reply->value = step == STEP_DONE ? LOGIN_OK : judge_failure(-reply->error);
    reply->flags = redirected ? 0 : REPLY_SHARE_IS_DIRECT;
}
