#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "cifscache/control_client.h"
#include "cifscache/local_path.h"
#include "cifscache/path.h"

/* The fields of /proc/self/mountinfo, before and after its " - ". */
enum {
    FIELD_DEVICE = 2,
    FIELD_ROOT,
    FIELD_POINT
};
enum {
    FIELD_TYPE,
    FIELD_SOURCE,
    FIELD_OPTIONS
};

static void entry_free(void *pointer)
{
    struct mount_entry *entry = pointer;

    g_free(entry->point);
    g_free(entry->root);
    g_free(entry->source);
    g_free(entry);
}

static struct mount_entry *parse_entry(const char *line)
{
    const char *separator = strstr(line, " - ");
    g_auto(GStrv) before = g_strsplit(line, " ", -1);
    g_auto(GStrv) after = g_strsplit(separator ? separator + 3 : "", " ", -1);

    if (g_strv_length(before) <= FIELD_POINT || g_strv_length(after) <= FIELD_OPTIONS)
        return NULL;

    struct mount_entry *entry = g_new(struct mount_entry, 1);
    const char *owner = strstr(after[FIELD_OPTIONS], "user_id=");
    char *minor;
    unsigned major = strtoul(before[FIELD_DEVICE], &minor, 10);

    *entry = (struct mount_entry){
        .point = g_strcompress(before[FIELD_POINT]),
        .root = g_strcompress(before[FIELD_ROOT] + (*before[FIELD_ROOT] == '/')),
        .source = g_strcompress(after[FIELD_SOURCE]),
        .device = makedev(major, strtoul(minor + (*minor == ':'), NULL, 10)),
        .owner = owner ? strtoul(strchr(owner, '=') + 1, NULL, 10) : 0,
        .is_ours = g_str_equal(after[FIELD_TYPE], "fuse.cifscache"),
    };
    return entry;
}

int mount_table_read(struct mount_table *table)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/self/mountinfo", &text, NULL, NULL))
        return -ENOENT;

    g_autoptr(GStrvBuilder) points = g_strv_builder_new();
    table->entries = g_ptr_array_new_with_free_func(entry_free);
    for (char *rest = text; rest;) {
        struct mount_entry *entry = parse_entry(strsep(&rest, "\n"));

        if (entry)
            g_ptr_array_add(table->entries, entry);
        if (entry && entry->is_ours)
            g_strv_builder_add(points, entry->point);
    }
    table->our_points = g_strv_builder_end(points);
    return 0;
}

void mount_table_clear(struct mount_table *table)
{
    g_clear_pointer(&table->entries, g_ptr_array_unref);
    g_clear_pointer(&table->our_points, g_strfreev);
}

const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path,
                                           char **inner)
{
    const struct mount_entry *found = NULL;
    const char *found_rest = path;

    /* The deepest mount wins, and of two on one point, the later. */
    for (unsigned i = 0; i < table->entries->len; i++) {
        const struct mount_entry *entry = table->entries->pdata[i];
        const char *rest = local_path_below(path, entry->point);

        if (rest && rest >= found_rest) {
            found = entry;
            found_rest = rest;
        }
    }
    if (!found || !found->is_ours)
        return NULL;
    *inner = *found_rest ? path_join(found->root, found_rest) : g_strdup(found->root);
    return found;
}
