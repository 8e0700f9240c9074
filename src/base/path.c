#include "cifscache/path.h"

#include <glib.h>
#include <string.h>
#include <xxhash.h>

#define NAME_UNITS_MAX 255

bool name_is_too_long(const char *name)
{
    size_t units = 0;

    if (!g_utf8_validate(name, -1, NULL))
        return strlen(name) > NAME_UNITS_MAX;
    for (; *name; name = g_utf8_next_char(name))
        units += g_utf8_get_char(name) > UINT16_MAX ? 2 : 1;
    return units > NAME_UNITS_MAX;
}

bool name_is_valid(const char *name)
{
    return *name && strlen(name) <= NAME_BYTES_MAX && !strchr(name, '/') &&
           !g_str_equal(name, ".") && !g_str_equal(name, "..") && g_utf8_validate(name, -1, NULL);
}

bool path_is_valid(const char *path)
{
    if (strlen(path) > PATH_BYTES_MAX)
        return false;

    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name; name++) {
        if (!name_is_valid(*name))
            return false;
    }
    return true;
}

/* Character by character, as the server does it: full case folding would merge ß with ss. */
static gunichar next_folded(const char **text)
{
    unsigned char first = **text;

    if (first < 0x80) {
        (*text)++;
        return g_ascii_toupper((char)first);
    }
    gunichar character = g_utf8_get_char_validated(*text, -1);
    if (!g_unichar_validate(character)) {
        (*text)++;
        return first;
    }
    *text = g_utf8_next_char(*text);
    return g_unichar_toupper(character);
}

char *name_fold(const char *text)
{
    GString *folded = g_string_sized_new(strlen(text));

    while (*text)
        g_string_append_unichar(folded, next_folded(&text));
    return g_string_free(folded, FALSE);
}

bool name_equal_folded(const char *a, const char *b)
{
    while (*a && *b) {
        if (next_folded(&a) != next_folded(&b))
            return false;
    }
    return !*a && !*b;
}

char *name_swap_case(const char *name)
{
    g_autofree char *swapped = g_strdup(name);

    for (char *each = swapped; *each; each++)
        *each = g_ascii_isupper(*each) ? g_ascii_tolower(*each) : g_ascii_toupper(*each);
    return g_str_equal(swapped, name) ? NULL : g_steal_pointer(&swapped);
}

uint64_t name_key(const char *name)
{
    uint32_t folded[NAME_BYTES_MAX];
    size_t count = 0;

    while (*name && count < G_N_ELEMENTS(folded))
        folded[count++] = GUINT32_TO_LE(next_folded(&name));
    return XXH3_64bits(folded, count * sizeof(*folded));
}

char *path_join(const char *directory, const char *name)
{
    return *directory ? g_strconcat(directory, "/", name, NULL) : g_strdup(name);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    return g_strndup(path, slash ? slash - path : 0);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *path_below(const char *path, const char *ancestor)
{
    if (!*ancestor)
        return path;
    while (*ancestor) {
        if (!*path || next_folded(&path) != next_folded(&ancestor))
            return NULL;
    }
    return !*path || *path == '/' ? path : NULL;
}

const char *path_below_exactly(const char *path, const char *ancestor)
{
    return g_str_has_prefix(path, ancestor) ? path_below(path, ancestor) : NULL;
}
