/*
 * The one login of a worker. Its steps are overridden as in overrides.c: to tell which of them
 * failed, to save six of its eleven round trips, and to enforce the `seal` option.
 */
#include <errno.h>
#include <stdlib.h>

#include "challenge.h"
#include "samba.h"

/* Samba's CRED_SPECIFIED, which overrides any other source. */
#define OBTAINED_FROM_USER 6

void *smbXcli_session_create(void *memory, void *connection);
uint32_t smb2cli_session_encryption_on(void *session);
uint32_t cli_session_setup_creds(void *connection, void *credentials);
bool cli_check_msdfs_proxy(void *memory, void *connection, const char *share, char **new_server,
                           char **new_share, void *credentials);
uint32_t cli_get_fs_attr_info(void *connection, uint32_t *attributes);
bool cli_credentials_set_domain(void *credentials, const char *domain, int obtained);
/* Samba's DATA_BLOB has the layout of struct bytes. */
uint32_t smb2cli_session_setup_recv(void *request, void *memory, void *parts, struct bytes *token);

enum step {
    STEP_NEGOTIATE,
    STEP_AUTHENTICATE,
    STEP_ENCRYPT,
    STEP_CONNECT_SHARE,
    STEP_DONE,
};

static const struct wire_login *login;
static smbc_add_cached_srv_fn remember_server;
static enum step step;
static void *newest_session;
static void *domainless_credentials; /* of the login that is under way, with domainauto */
static uint32_t authentication_status;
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
void *smbXcli_session_create(void *memory, void *connection)
{
    login_withheld = clock_now() < refused_until;
    newest_session = login_withheld ? NULL : ORIGINAL(smbXcli_session_create)(memory, connection);
    return newest_session;
}

static uint32_t note_refusal(uint32_t status)
{
    if (status_meaning(status) == MEANS_WRONG_LOGIN && setup->security == SECURITY_NTLM)
        refused_until = clock_now() + WIRE_PASSWORD_RETRY;
    return status;
}

uint32_t login_note_dfs(uint32_t status)
{
    bool withheld = login_withheld;

    login_withheld = false;
    return status && withheld ? STATUS_LOGON_FAILURE : note_refusal(status);
}

uint32_t smb2cli_session_setup_recv(void *request, void *memory, void *parts, struct bytes *token)
{
    uint32_t status = ORIGINAL(smb2cli_session_setup_recv)(request, memory, parts, token);
    bool has_challenge = domainless_credentials && status == STATUS_MORE_PROCESSING_REQUIRED;
    g_autofree char *domain = has_challenge && token->length ? challenge_domain(*token) : NULL;

    if (domain)
        ORIGINAL(cli_credentials_set_domain)(domainless_credentials, domain, OBTAINED_FROM_USER);
    return status;
}

/* Without a domain the library would send its workgroup, where mount.cifs sends none. */
static uint32_t authenticate(void *connection, void *credentials)
{
    if (setup->security == SECURITY_NTLM && !*login->domain) {
        ORIGINAL(cli_credentials_set_domain)(credentials, "", OBTAINED_FROM_USER);
        domainless_credentials = setup->domain_auto ? credentials : NULL;
    }

    uint32_t status = ORIGINAL(cli_session_setup_creds)(connection, credentials);
    domainless_credentials = NULL;
    return status;
}

/*
 * Told to require encryption, libsmbclient starts it only if the server supports DFS, and goes on
 * in clear text if that fails. On the way to the target of a DFS link it does insist.
 */
uint32_t cli_session_setup_creds(void *connection, void *credentials)
{
    reach(STEP_AUTHENTICATE);

    uint32_t status = note_refusal(authenticate(connection, credentials));
    if (step != STEP_DONE)
        authentication_status = status;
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

void login_prepare(void)
{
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

/* For a status that says nothing by itself. */
static enum wire_outcome judge_step(uint32_t status, int error)
{
    if (step == STEP_NEGOTIATE && sockets_host_unknown())
        return LOGIN_UNKNOWN_HOST;
    if (step == STEP_NEGOTIATE &&
        (status == STATUS_NOT_SUPPORTED || status == STATUS_INVALID_NETWORK_RESPONSE))
        return LOGIN_NO_DIALECT;
    if (step == STEP_NEGOTIATE || is_network_error(error))
        return LOGIN_UNREACHABLE;
    /* Samba reports what Kerberos has refused on this machine with all kinds of statuses. */
    if (step == STEP_AUTHENTICATE && setup->security == SECURITY_KERBEROS)
        return LOGIN_NO_TICKET;
    if (step == STEP_AUTHENTICATE)
        return status_errno(status) == EACCES ? LOGIN_REFUSED : LOGIN_UNAVAILABLE;
    if (error == ENOENT)
        return LOGIN_NO_SHARE;
    return error == EACCES ? LOGIN_DENIED : LOGIN_UNAVAILABLE;
}

static enum wire_outcome judge_failure(uint32_t status, int error)
{
    if (step == STEP_ENCRYPT)
        return LOGIN_NO_ENCRYPTION;

    switch (status_meaning(status)) {
    case MEANS_ANSWER:
        break;
    case MEANS_LOST:
        return sockets_host_unknown() ? LOGIN_UNKNOWN_HOST : LOGIN_UNREACHABLE;
    case MEANS_TRY_AGAIN:
    case MEANS_UNAVAILABLE:
        return LOGIN_UNAVAILABLE;
    case MEANS_CROWDED:
        return LOGIN_CROWDED;
    case MEANS_WRONG_LOGIN:
        return setup->security == SECURITY_KERBEROS ? LOGIN_NO_TICKET : LOGIN_REFUSED;
    case MEANS_LOCKED:
        return LOGIN_LOCKED;
    case MEANS_EXPIRED:
        return LOGIN_EXPIRED;
    case MEANS_RESTRICTED:
        return LOGIN_RESTRICTED;
    }
    return judge_step(status, error);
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
    reply->status = step == STEP_AUTHENTICATE ? authentication_status : overrides.status;
    reply->value = step == STEP_DONE ? LOGIN_OK : judge_failure(reply->status, -reply->error);
    reply->flags = redirected ? 0 : REPLY_SHARE_IS_DIRECT;
}
