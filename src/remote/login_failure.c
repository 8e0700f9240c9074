/* Why there is no session, as an errno and in words for the user. */
#include <string.h>

#include "pool.h"

int login_failure_error(enum wire_outcome outcome)
{
    switch (outcome) {
    case LOGIN_REFUSED:
    case LOGIN_LOCKED:
    case LOGIN_EXPIRED:
    case LOGIN_RESTRICTED:
    case LOGIN_NO_TICKET:
    case LOGIN_DENIED:
        return -EKEYREJECTED;
    case LOGIN_NO_SHARE:
        return -ENOENT;
    case LOGIN_NO_DIALECT:
    case LOGIN_NO_ENCRYPTION:
    case LOGIN_NO_SMB2:
        return -EPROTONOSUPPORT;
    case LOGIN_BAD_SAMBA:
    case LOGIN_NO_WORKER:
        return -ECHILD;
    default:
        return -EHOSTDOWN;
    }
}

static char *kerberos_text(const struct config *config)
{
    if (g_hostname_is_ip_address(config->server) ||
        !g_ascii_strcasecmp(config->server, "localhost"))
        return g_strdup_printf("login refused: Kerberos needs the server's own name, not %s; "
                               "put that name in the share, and the address in ip=",
                               config->server);
    return g_strdup_printf(
        "login refused: no Kerberos ticket that %s accepts in %s; run kinit, and "
        "use the name under which the server is registered%s",
        config->server, config->ticket_cache,
        ticket_file(config->ticket_cache) ? "" : ", and a FILE: ticket cache");
}

/* As in mount.cifs, all that follows "password=" is the password, which surprises people. */
static const char *password_hint(const char *password)
{
    size_t length = strlen(password);

    if (!length)
        return "";
    if (g_ascii_isspace(password[0]) || g_ascii_isspace(password[length - 1]))
        return ". The password begins or ends with a space, which counts as a part of it";
    if (length > 1 && strchr("\"'", password[0]) && password[0] == password[length - 1])
        return ". The password is in quotes, which count as a part of it";
    return "";
}

static bool is_own_server(const struct pool *pool)
{
    return g_ascii_strcasecmp(pool_target(pool)->server, pool->remote->config->server) == 0;
}

static const char *address_of(const struct pool *pool)
{
    return is_own_server(pool) ? pool->remote->spawner.setup.address : pool_target(pool)->server;
}

static char *unreachable_text(const struct pool *pool)
{
    const struct remote *remote = pool->remote;
    unsigned port = is_own_server(pool) ? remote->spawner.setup.port : SMB_PORT;
    int error = -pool->logins.outcome_error;
    bool hung_up = error == ECONNABORTED || error == ENETRESET || error == EPIPE;

    if (pool->logins.outcome == LOGIN_OK)
        return g_strdup_printf("%s is unreachable: no answer for %g seconds", address_of(pool),
                               (double)remote->config->timeout / SECOND);
    return g_strdup_printf("%s is unreachable on port %u: %s", address_of(pool), port,
                           hung_up ? "it hung up during the login; if it always does, check vers="
                                   : g_strerror(error));
}

char *login_failure_text(const struct pool *pool)
{
    const struct remote *remote = pool->remote;
    const struct config *config = remote->config;
    const char *server = pool_target(pool)->server;
    const char *user =
        *remote->identity.login.username ? remote->identity.login.username : "a guest";

    switch (pool->logins.outcome) {
    case LOGIN_UNKNOWN_HOST:
        return g_strdup_printf("unknown host %s; check the name, or give its address with ip=",
                               address_of(pool));
    case LOGIN_CROWDED:
        return g_strdup_printf("%s has no session to spare", server);
    case LOGIN_UNAVAILABLE:
        return g_strdup_printf("%s takes no logins at present (NT status 0x%08X)", server,
                               pool->logins.outcome_status);
    case LOGIN_REFUSED:
        return g_strdup_printf("login refused for %s by %s; check the name, password and domain%s",
                               user, server, password_hint(remote->identity.login.password));
    case LOGIN_RESTRICTED:
        return g_strdup_printf("login refused: %s may not log in at this time, from this machine "
                               "or in this way (NT status 0x%08X)",
                               user, pool->logins.outcome_status);
    case LOGIN_LOCKED:
        return g_strdup_printf("login refused: the account of %s is locked or disabled", user);
    case LOGIN_EXPIRED:
        return g_strdup_printf("login refused: the password of %s has expired", user);
    case LOGIN_NO_TICKET:
        return kerberos_text(config);
    case LOGIN_DENIED:
        return g_strdup_printf("login refused: %s may not use the share %s on %s", user,
                               pool_target(pool)->share, server);
    case LOGIN_NO_SHARE:
        return g_strdup_printf("no such share: %s has none named %s", server,
                               pool_target(pool)->share);
    case LOGIN_NO_DIALECT:
        return g_strdup_printf("%s offers no dialect from %s to %s; change vers=", server,
                               config->min_protocol, config->max_protocol);
    case LOGIN_NO_ENCRYPTION:
        return g_strdup_printf("%s does not offer %s the encryption that seal asks for", server,
                               user);
    case LOGIN_NO_SMB2:
        return g_strdup_printf("backend=smb2 cannot speak SMB1 to %s; change vers= or backend=",
                               server);
    case LOGIN_BAD_SAMBA:
        return g_strdup("this build of Samba fails a check of backend=smb2; try backend=library");
    case LOGIN_NO_WORKER:
        if (pool->logins.outcome_error == -ELIBBAD)
            return g_strdup("cannot use this build of libsmbclient; see LIMITS in cifscache(7)");
        return g_strdup_printf("cannot run %s: %s", remote->spawner.program,
                               pool->logins.outcome_error == -ECHILD
                                   ? "it ended at once"
                                   : g_strerror(-pool->logins.outcome_error));
    default:
        return unreachable_text(pool);
    }
}
