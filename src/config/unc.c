#include "unc.h"

#include <errno.h>
#include <string.h>

#include "cifscache/options.h"
#include "cifscache/path.h"
#include "cifscache/user_text.h"
#include "credentials.h"
#include "values.h"

#define SLASHES "/\\"
#define SERVER_BYTES_MAX 255
#define SOURCE_BYTES_MAX 2048

int unc_set_folder(struct config *config, const char *folder)
{
    g_auto(GStrv) names = g_strsplit_set(folder, SLASHES, -1);

    if (strlen(folder) > SOURCE_BYTES_MAX)
        return -EINVAL;
    if (*config->folder)
        config->source[strlen(config->source) - strlen(config->folder) - 1] = '\0';
    *config->folder = '\0';
    for (char **name = names; *name; name++) {
        if (!**name || g_str_equal(*name, "."))
            continue;
        if (!name_is_valid(*name))
            return -EINVAL;

        g_autofree char *old_folder = config->folder;
        g_autofree char *old_source = config->source;
        config->folder = path_join(old_folder, *name);
        config->source = g_strconcat(old_source, "/", *name, NULL);
    }
    return 0;
}

static bool is_host(const char *host)
{
    if (!*host || strlen(host) > SERVER_BYTES_MAX || !g_utf8_validate(host, -1, NULL))
        return false;
    for (; *host; host++) {
        if (!g_ascii_isalnum(*host) && !strchr("-._:%$", *host) && !(*host & 0x80))
            return false;
    }
    return true;
}

/* "host", "host:port", "[address]", "[address]:port", or an IPv6 address without brackets. */
static int set_server(struct config *config, const char *authority)
{
    g_autofree char *copy = g_strdup(authority);
    char *host = copy;
    char *port = strchr(host, ':');
    uint64_t number = 0;

    if (*host == '[') {
        char *end = strchr(++host, ']');

        if (!end || (end[1] && end[1] != ':'))
            return -EINVAL;
        *end = '\0';
        port = end[1] ? end + 1 : NULL;
    } else if (port != strrchr(host, ':')) {
        port = NULL;
    }
    if (port) {
        *port = '\0';
        if (!parse_number(port + 1, 10, 1, UINT16_MAX, &number))
            return -EINVAL;
    }
    if (!is_host(host))
        return -EINVAL;
    config->server = g_strdup(host);
    config->port = number;
    return 0;
}

/* The "[domain;]user" before the @ of a URL. */
static int set_url_user(struct config *config, const char *escaped, const char *end)
{
    g_autofree char *user = g_uri_unescape_segment(escaped, end, NULL);

    if (!user)
        return -EINVAL;
    login_set_user(&config->login, g_strdelimit(user, ";", '\\'));
    return 0;
}

int options_set_source(struct options *options, const char *source, char **cause)
{
    struct config *config = options->config;
    bool is_url = g_ascii_strncasecmp(source, "smb://", 6) == 0;
    const char *start = is_url ? source + 4 : source;
    size_t slashes = strspn(start, SLASHES);
    g_autofree char *copy = g_strdup(start + slashes);
    char *rest = copy;
    char *authority = strsep(&rest, SLASHES);
    char *at = strrchr(authority, '@');

    if (strlen(source) > SOURCE_BYTES_MAX)
        return fail_with(-EINVAL, cause, "the share's name is longer than %d bytes",
                         SOURCE_BYTES_MAX);
    if (at && memchr(authority, ':', at - authority))
        return fail_with(-EINVAL, cause, "put the password in a credentials file, not in the URL");
    if (slashes < 2)
        return fail_with(-EINVAL, cause, "'%s' is not of the form //server/share%s", source,
                         *source == '\\' ? " (a shell removes backslashes unless quoted)" : "");
    if (at && set_url_user(config, authority, at) == 0)
        authority = at + 1;
    if (set_server(config, authority) < 0)
        return fail_with(-EINVAL, cause,
                         "the share's name has no valid server: use //server/share");

    g_autofree char *path = is_url ? g_uri_unescape_string(rest, NULL) : g_strdup(rest);
    if (rest && !path)
        return fail_with(-EINVAL, cause, "'%s' has a bad escape: write %% as %%25", source);
    rest = path ? path + strspn(path, SLASHES) : NULL;
    const char *share = strsep(&rest, SLASHES);
    if (!share || !name_is_valid(share))
        return fail_with(-EINVAL, cause, "'%s' names no share: use //server/share", source);

    config->share = g_strdup(share);
    config->source = g_strconcat("//", authority, "/", share, NULL);
    if (rest && unc_set_folder(config, rest) < 0)
        return fail_with(-EINVAL, cause, "the folder in '%s' has '..' or a name that is not valid",
                         source);
    options->source_has_folder = *config->folder;
    return 0;
}
