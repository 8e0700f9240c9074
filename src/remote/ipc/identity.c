#include "identity.h"

#include <errno.h>
#include <string.h>

const char *ticket_file(const char *cache)
{
    static const char *const prefixes[] = {"FILE:", "DIR::"};

    for (size_t i = 0; cache && i < G_N_ELEMENTS(prefixes); i++) {
        if (g_str_has_prefix(cache, prefixes[i]))
            return cache + strlen(prefixes[i]);
    }
    return cache && *cache == '/' ? cache : NULL;
}

static int fill_login(struct wire_login *wire, const struct config *config,
                      const struct login *login)
{
    /* Given a password, the library would get tickets of its own. */
    const char *password = config->security == SECURITY_NTLM ? login->password : "";

    memset(wire, 0, sizeof(*wire));
    if (config->security == SECURITY_ANONYMOUS)
        return 0;

    bool fits = WIRE_SET_TEXT(wire->username, login->username) &&
                WIRE_SET_TEXT(wire->password, password) &&
                WIRE_SET_TEXT(wire->domain, login->domain);
    return fits ? 0 : -ENAMETOOLONG;
}

static bool source_changed(struct identity *identity, const struct config *config)
{
    const char *path = config->security == SECURITY_KERBEROS ? ticket_file(config->ticket_cache)
                                                             : config->credentials_file;
    struct stat old = identity->source;
    struct stat *now = &identity->source;

    if (!path || stat(path, now) < 0)
        return false;
    return now->st_ino != old.st_ino || now->st_size != old.st_size ||
           ticks_from_timespec(now->st_ctim) != ticks_from_timespec(old.st_ctim);
}

int identity_init(struct identity *identity, const struct config *config)
{
    source_changed(identity, config);
    return fill_login(&identity->login, config, &config->login);
}

bool identity_refresh(struct identity *identity, const struct config *config)
{
    if (!source_changed(identity, config))
        return false;
    if (config->security == SECURITY_KERBEROS)
        return true;

    struct login current;
    struct wire_login fresh;
    config_current_login(config, &current);

    /* A file that was only touched must not cost another attempt with the wrong password. */
    bool differs = fill_login(&fresh, config, &current) == 0 &&
                   memcmp(&fresh, &identity->login, sizeof(fresh)) != 0;
    if (differs)
        identity->login = fresh;
    explicit_bzero(&fresh, sizeof(fresh));
    login_clear(&current);
    return differs;
}
