#include "names.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "cifscache/path.h"

#define PRIVATE_BASE 0xF000

/*
 * These map to U+F020 and up. The backslash has a code there, but stays unmapped, as in the kernel
 * client.
 */
static const char posix_order[] = "\"*:<>?\\| .";

static gunichar map_character(enum name_mapping mapping, gunichar character, bool last)
{
    if (character >= 0x80 || character == '\\' || mapping == MAPPING_NONE)
        return character;
    if (mapping == MAPPING_CHARS)
        return strchr(":*?<>|", (int)character) ? PRIVATE_BASE + character : character;
    if (character < ' ')
        return PRIVATE_BASE + character;

    const char *found = strchr(posix_order, (int)character);
    if (!found || (!last && (character == ' ' || character == '.')))
        return character;
    return PRIVATE_BASE + ' ' + (found - posix_order);
}

static gunichar unmap_character(enum name_mapping mapping, gunichar character, bool last)
{
    if (character <= PRIVATE_BASE || character >= PRIVATE_BASE + 0x80)
        return character;

    gunichar local = character - PRIVATE_BASE;
    if (mapping == MAPPING_POSIX && local >= ' ' && local - ' ' < strlen(posix_order))
        local = (unsigned char)posix_order[local - ' '];
    return map_character(mapping, local, last) == character ? local : character;
}

static char *convert(enum name_mapping mapping, const char *name,
                     gunichar (*each)(enum name_mapping mapping, gunichar character, bool last))
{
    GString *converted = g_string_sized_new(strlen(name));

    for (const char *next; *name; name = next) {
        next = g_utf8_next_char(name);
        g_string_append_unichar(converted, each(mapping, g_utf8_get_char(name), !*next));
    }
    return g_string_free(converted, FALSE);
}

char *name_from_server(enum name_mapping mapping, const char *name)
{
    if (!name_is_valid(name) || strchr(name, '\\'))
        return NULL;

    g_autofree char *local = convert(mapping, name, unmap_character);
    return name_is_valid(local) ? g_steal_pointer(&local) : g_strdup(name);
}

char *path_from_server(enum name_mapping mapping, const char *path)
{
    if (!*path || strlen(path) > PATH_BYTES_MAX)
        return NULL;

    g_auto(GStrv) names = g_strsplit(path, "\\", -1);
    for (char **name = names; *name; name++) {
        char *local = name_from_server(mapping, *name);

        if (!local)
            return NULL;
        g_free(*name);
        *name = local;
    }
    return g_strjoinv("/", names);
}

/* The names that follow those of `folder`, or NULL if they lead elsewhere. */
static char **skip_folder(char **names, const char *folder)
{
    g_auto(GStrv) parts = g_strsplit(folder, "/", -1);

    for (char **part = parts; *part; part++, names++) {
        if (!*names || !name_equal_folded(*names, *part))
            return NULL;
    }
    return *names && !**names && names[1] ? NULL : names;
}

char *link_from_server(enum name_mapping mapping, const char *target, const char *link_path,
                       const char *top)
{
    if (!*target || !g_utf8_validate(target, -1, NULL))
        return NULL;

    g_auto(GStrv) names = g_strsplit(target, "\\", -1);
    GString *local = g_string_new(NULL);
    /* From the root of the share, unless it names a drive or a server, as "\??\C:\x" does. */
    bool is_rooted = !*names[0] && !g_str_equal(names[1], "??");
    char **rest = is_rooted ? skip_folder(names + 1, top) : names;

    /* What lies outside the mount must not turn into a local path. */
    if (!rest) {
        g_string_append(local, "/?"
                               "?");
        rest = names;
    } else if (is_rooted) {
        for (const char *slash = link_path + strlen(top) + !!*top; (slash = strchr(slash, '/'));
             slash++)
            g_string_append(local, "../");
    }
    for (char **name = rest; *name; name++) {
        g_autofree char *mapped = name_from_server(mapping, *name);

        g_string_append_printf(local, "%s%s", mapped ? mapped : *name, name[1] ? "/" : "");
    }
    if (!local->len)
        g_string_append_c(local, '.');
    return g_string_free(local, local->len >= PATH_MAX);
}

/* Replaces `*name`. */
static int name_to_server(enum name_mapping mapping, char **name)
{
    if (!g_utf8_validate(*name, -1, NULL))
        return -EILSEQ;
    if (name_is_too_long(*name))
        return -ENAMETOOLONG;

    g_autofree char *local = *name;
    *name = convert(mapping, local, map_character);

    /* A colon would name a stream, and the others are wildcards. */
    g_autofree char *back = name_from_server(mapping, *name);
    return g_strcmp0(back, local) != 0 || strpbrk(*name, ":*?\"<>") ? -EINVAL : 0;
}

int path_to_server(enum name_mapping mapping, const char *path, char **mapped)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    for (char **name = names; *name; name++) {
        int error = name_to_server(mapping, name);

        if (error)
            return error;
    }
    g_autofree char *joined = g_strjoinv("/", names);
    if (strlen(joined) > PATH_BYTES_MAX)
        return -ENAMETOOLONG;
    *mapped = g_steal_pointer(&joined);
    return 0;
}
