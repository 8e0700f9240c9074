#include "remount.h"

#include <errno.h>

#include "arguments.h"
#include "cifscache/control_client.h"
#include "cifscache/local_path.h"

static int restart(const struct mount_table *table, const char *mount_point, const char *options,
                   char **cause)
{
    g_autofree char *path = local_path_resolve(mount_point, table->our_points);
    g_autofree char *inner = NULL;
    const struct mount_entry *mount = path ? mount_table_find(table, path, &inner) : NULL;
    g_autoptr(json_t) status = NULL;

    if (mount && g_str_equal(mount->point, path))
        return control_restart(mount, options, false, &status, cause);
    *cause = g_strdup("no share is mounted there");
    return -ENOENT;
}

int remount(const struct recipe *recipe, const char *mount_point)
{
    GString *options = g_string_new(recipe->sloppy ? "sloppy" : "");
    g_autofree char *cause = NULL;
    struct mount_table table = {0};

    for (unsigned i = 0; i < recipe->lists->len; i++)
        g_string_append_printf(options, ",%s", (char *)recipe->lists->pdata[i]);

    int error = mount_table_read(&table) ?: restart(&table, mount_point, options->str, &cause);
    if (error)
        log_error("cannot remount %s: %s", mount_point, cause ? cause : g_strerror(-error));
    mount_table_clear(&table);
    secret_free(g_string_free(options, false));
    return error ? EXIT_MOUNT_FAILED : EXIT_SUCCESS;
}
