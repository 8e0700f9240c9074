#include "cifscache/local_path.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define SYMLINKS_MAX 40

const char *local_path_below(const char *path, const char *ancestor)
{
    size_t length = g_str_equal(ancestor, "/") ? 0 : strlen(ancestor);

    if (strncmp(path, ancestor, length) != 0)
        return NULL;
    if (path[length] == '/')
        return path + length + 1;
    return path[length] ? NULL : path + length;
}

static bool is_opaque(const char *path, char *const *opaque)
{
    for (; opaque && *opaque; opaque++) {
        if (local_path_below(path, *opaque))
            return true;
    }
    return false;
}

static void drop_last_component(GString *path)
{
    const char *slash = strrchr(path->str, '/');

    g_string_truncate(path, slash ? slash - path->str : 0);
}

char *local_path_resolve(const char *path, char *const *opaque)
{
    /* Not g_get_current_dir(), which stats the directory. */
    g_autofree char *start = *path == '/' ? g_strdup("/") : getcwd(NULL, 0);
    if (!start)
        return NULL;

    g_autoptr(GString) done = g_string_new(g_str_equal(start, "/") ? "" : start);
    g_autofree char *todo = g_strdup(path);
    unsigned symlinks = 0;

    for (char *rest = todo; rest;) {
        const char *name = strsep(&rest, "/");

        if (g_str_equal(name, ".."))
            drop_last_component(done);
        if (!*name || g_str_equal(name, ".") || g_str_equal(name, ".."))
            continue;
        g_string_append_c(done, '/');
        g_string_append(done, name);

        g_autofree char *target =
            is_opaque(done->str, opaque) ? NULL : g_file_read_link(done->str, NULL);
        if (!target)
            continue;
        if (++symlinks > SYMLINKS_MAX) {
            errno = ELOOP;
            return NULL;
        }
        drop_last_component(done);
        if (*target == '/')
            g_string_truncate(done, 0);
        rest = g_strconcat(target, "/", rest, NULL);
        g_free(todo);
        todo = rest;
    }
    return g_strdup(done->len ? done->str : "/");
}
