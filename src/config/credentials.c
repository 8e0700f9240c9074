#include "credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cifscache/user_text.h"

void secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    g_free(secret);
}

void secret_set(char **field, const char *value)
{
    char *copy = g_strdup(value);

    secret_free(*field);
    *field = copy;
}

void login_clear(struct login *login)
{
    g_clear_pointer(&login->username, secret_free);
    g_clear_pointer(&login->password, secret_free);
    g_clear_pointer(&login->domain, secret_free);
}

bool login_set_user(struct login *login, const char *user)
{
    g_autofree char *name = g_strstrip(g_strdup(user));
    char *separator = strpbrk(name, "\\/");

    if (!separator) {
        secret_set(&login->username, name);
        return false;
    }
    /* People double the backslash, in case something unescapes it. */
    secret_set(&login->username, separator + strspn(separator, "\\/"));
    *separator = '\0';
    secret_set(&login->domain, name);
    return true;
}

void login_overlay(struct login *login, const struct login *over)
{
    if (over->username)
        secret_set(&login->username, over->username);
    if (over->password)
        secret_set(&login->password, over->password);
    if (over->domain)
        secret_set(&login->domain, over->domain);
}

/* Like mount.cifs, go by the start of a key: files with "passwd=" or "user_name=" work there. */
static bool key_starts(const char *key, const char *start)
{
    return g_ascii_strncasecmp(key, start, strlen(start)) == 0;
}

static int take_line(char *line, struct login *login)
{
    char *value = strchr(g_strchug(line), '=');

    if (!value || value == line)
        return 0;
    bool spaced = g_ascii_isspace(value[-1]);
    *value++ = '\0';
    if (spaced)
        g_strstrip(value);

    if (key_starts(line, "user"))
        login_set_user(login, value);
    else if (key_starts(line, "pass") && !strchr(line, '2'))
        secret_set(&login->password, value);
    else if ((key_starts(line, "dom") || key_starts(line, "workgroup")) && *g_strstrip(value))
        secret_set(&login->domain, value);
    else
        return 0;
    return strlen(value) > LOGIN_FIELD_MAX ? -EINVAL : 0;
}

int credentials_parse(char *text, size_t length, struct login *login, char **cause)
{
    g_autoptr(GPtrArray) lines = text_lines(text, length, cause);
    struct login found = {0};
    int error = 0;

    if (!lines)
        return -EINVAL;
    for (unsigned i = 0; i < lines->len && !error; i++) {
        if (take_line(lines->pdata[i], &found) < 0)
            error = fail_with(-EINVAL, cause, "line %u has a value of more than %d bytes", i + 1,
                              LOGIN_FIELD_MAX);
    }
    if (!error && !found.username && !found.password)
        error = fail_with(-EINVAL, cause, "it has no line with username= or password=");
    if (error)
        login_clear(&found);
    else
        *login = found;
    return error;
}

int credentials_read(const char *path, struct login *login, char **cause)
{
    g_autofree char *text = NULL;
    g_autofree char *reason = NULL;
    size_t length = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int error = fd < 0 ? -errno : text_read(fd, CREDENTIALS_BYTES_MAX, &text, &length);

    if (fd >= 0)
        close(fd);
    if (text) {
        error = credentials_parse(text, length, login, &reason);
        explicit_bzero(text, length);
    }
    if (error)
        return fail_with(error, cause, "cannot use the credentials file %s: %s", path,
                         reason ? reason : g_strerror(-error));
    return 0;
}
