#include "pin_file.h"

#include <errno.h>
#include <stdbool.h>

#include "cifscache/log.h"

#define HEADER "cifscache pins "
#define VERSION "1"

int pin_file_load(const char *state_dir, GPtrArray *paths, char **cause)
{
    g_autofree char *file = g_build_filename(state_dir, "pins", NULL);
    g_autofree char *text = NULL;
    g_autoptr(GError) error = NULL;

    if (!g_file_test(file, G_FILE_TEST_EXISTS))
        return 0;
    /* The next pin would overwrite those that could not be read. */
    if (!g_file_get_contents(file, &text, NULL, &error)) {
        *cause = g_strdup_printf("cannot load the pins: %s", error->message);
        return -EIO;
    }

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (!lines[0] || !g_str_has_prefix(lines[0], HEADER)) {
        log_warning("%s is damaged, so nothing is pinned", file);
        return 0;
    }
    if (!g_str_equal(lines[0], HEADER VERSION)) {
        *cause = g_strdup_printf("%s was written by a newer cifscache", file);
        return -EPROTONOSUPPORT;
    }
    for (char **line = lines + 1; *line; line++) {
        char *path = **line == '/' ? g_uri_unescape_string(*line + 1, NULL) : NULL;

        if (path)
            g_ptr_array_add(paths, path);
    }
    return 0;
}

int pin_file_save(const char *state_dir, const GPtrArray *paths)
{
    g_autofree char *file = g_build_filename(state_dir, "pins", NULL);
    g_autoptr(GString) text = g_string_new(HEADER VERSION "\n");
    g_autoptr(GError) error = NULL;

    for (unsigned i = 0; i < paths->len; i++) {
        g_string_append_c(text, '/');
        g_string_append_uri_escaped(text, paths->pdata[i], "/ ", TRUE);
        g_string_append_c(text, '\n');
    }
    g_mkdir_with_parents(state_dir, 0700);
    if (g_file_set_contents_full(file, text->str, (gssize)text->len,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
                                 &error))
        return 0;
    log_error("cannot save the pins: %s", error->message);
    return error->code == G_FILE_ERROR_NOSPC ? -ENOSPC : -EIO;
}
