/* Finds out who a Kerberos mount logs in as, since each principal gets a cache of its own. */
#include <errno.h>
#include <krb5.h>
#include <stdlib.h>
#include <unistd.h>

#include "cifscache/user_text.h"
#include "credentials.h"
#include "login.h"

static char *ticket_cache_name(krb5_context context, uid_t owner)
{
    /* The library knows the default place for the calling user only. */
    if (owner != getuid() && !getenv("KRB5CCNAME"))
        return g_strdup_printf("FILE:/tmp/krb5cc_%u", owner);
    return g_strdup(krb5_cc_default_name(context));
}

static krb5_error_code read_principal(krb5_context context, struct config *config)
{
    krb5_ccache cache = NULL;
    krb5_principal principal = NULL;
    char *name = NULL;
    krb5_error_code code = krb5_cc_resolve(context, config->ticket_cache, &cache);

    if (!code)
        code = krb5_cc_get_principal(context, cache, &principal);
    if (!code)
        code = krb5_unparse_name(context, principal, &name);
    if (!code)
        secret_set(&config->login.username, name);
    krb5_free_unparsed_name(context, name);
    krb5_free_principal(context, principal);
    if (cache)
        krb5_cc_close(context, cache);
    return code;
}

int kerberos_find_principal(struct config *config, char **cause)
{
    krb5_context context;

    if (krb5_init_context(&context))
        return fail_with(-ENOKEY, cause, "cannot start Kerberos: check /etc/krb5.conf");

    config->ticket_cache = ticket_cache_name(context, config->cruid);
    krb5_error_code code = read_principal(context, config);
    krb5_free_context(context);
    if (code)
        return fail_with(-ENOKEY, cause, "login refused: no Kerberos ticket in %s; run kinit%s",
                         config->ticket_cache,
                         config->cruid == getuid() ? "" : " as the user in cruid=");
    return 0;
}
