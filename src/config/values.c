#include "values.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define DIGITS "0123456789"
#define SIZE_MAX_BYTES 0x1p60
#define SECONDS_MAX 0x1p32
#define ID_MAX (UINT32_MAX - 1)

bool parse_number(const char *text, unsigned base, uint64_t least, uint64_t most, uint64_t *number)
{
    return g_ascii_string_to_unsigned(text, base, least, most, number, NULL);
}

/* Reads digits with an optional fraction, and returns the unit after them, or NULL. */
static const char *split_quantity(const char *text, double *quantity)
{
    size_t length = strspn(text, DIGITS);

    if (text[length] == '.' && g_ascii_isdigit(text[length + 1]))
        length += 1 + strspn(text + length + 1, DIGITS);
    if (!length)
        return NULL;

    g_autofree char *number = g_strndup(text, length);
    *quantity = g_ascii_strtod(number, NULL);
    return text + length + strspn(text + length, " ");
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    double size;
    const char *unit = split_quantity(text, &size);

    if (!unit)
        return false;
    const char *prefix = *unit ? strchr(prefixes, g_ascii_toupper(*unit)) : NULL;
    if (prefix) {
        size *= (double)(UINT64_C(1024) << 10 * (prefix - prefixes));
        unit += g_ascii_strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    }
    if ((*unit && g_ascii_strcasecmp(unit, "B") != 0) || size > SIZE_MAX_BYTES)
        return false;
    *bytes = (uint64_t)size;
    return true;
}

bool parse_seconds(const char *text, usec_t *time)
{
    double seconds;
    const char *unit = split_quantity(text, &seconds);

    if (!unit || (*unit && g_ascii_strcasecmp(unit, "s") != 0) || seconds > SECONDS_MAX)
        return false;
    *time = (usec_t)(seconds * SECOND);
    return true;
}

bool parse_percent(const char *text, double *percent)
{
    double share;
    const char *unit = split_quantity(text, &share);

    if (!unit || !g_str_equal(unit, "%") || share >= 100)
        return false;
    *percent = share;
    return true;
}

bool parse_user(const char *text, uint64_t *uid)
{
    if (parse_number(text, 10, 0, ID_MAX, uid))
        return true;

    const struct passwd *user = getpwnam(text);
    if (user)
        *uid = user->pw_uid;
    return user;
}

bool parse_group(const char *text, uint64_t *gid)
{
    if (parse_number(text, 10, 0, ID_MAX, gid))
        return true;

    const struct group *group = getgrnam(text);
    if (group)
        *gid = group->gr_gid;
    return group;
}
