/* The kernel's table of mounts, and fstab. */
#include <errno.h>
#include <libmount.h>
#include <stdlib.h>

#include "cifscache/control_client.h"
#include "cifscache/local_path.h"
#include "cifscache/path.h"

typedef struct libmnt_table MountTable;
typedef struct libmnt_iter MountIterator;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MountTable, mnt_unref_table)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MountIterator, mnt_free_iter)

static void entry_free(void *pointer)
{
    struct mount_entry *entry = pointer;

    g_free(entry->point);
    g_free(entry->root);
    g_free(entry->source);
    g_free(entry);
}

static struct mount_entry *entry_new(struct libmnt_fs *line)
{
    const char *root = mnt_fs_get_root(line) ?: "/";
    char *owner = NULL;

    mnt_fs_get_option(line, "user_id", &owner, &(size_t){0});
    return g_memdup2(
        &(struct mount_entry){
            .point = g_strdup(mnt_fs_get_target(line)),
            .root = g_strdup(root + (*root == '/')),
            .source = g_strdup(mnt_fs_get_source(line) ?: ""),
            .device = mnt_fs_get_devno(line),
            .owner = owner ? strtoul(owner, NULL, 10) : 0,
            .is_ours = g_strcmp0(mnt_fs_get_fstype(line), "fuse.cifscache") == 0,
        },
        sizeof(struct mount_entry));
}

int mount_table_read(struct mount_table *table)
{
    g_autoptr(MountTable) lines = mnt_new_table_from_file("/proc/self/mountinfo");
    g_autoptr(MountIterator) iterator = mnt_new_iter(MNT_ITER_FORWARD);

    if (!lines)
        return -ENOENT;

    g_autoptr(GStrvBuilder) points = g_strv_builder_new();
    table->entries = g_ptr_array_new_with_free_func(entry_free);
    for (struct libmnt_fs *line; mnt_table_next_fs(lines, iterator, &line) == 0;) {
        struct mount_entry *entry = entry_new(line);

        g_ptr_array_add(table->entries, entry);
        if (entry->is_ours)
            g_strv_builder_add(points, entry->point);
    }
    table->our_points = g_strv_builder_end(points);
    return 0;
}

bool fstab_has(const char *mount_point)
{
    g_autoptr(MountTable) lines = mnt_new_table_from_file(mnt_get_fstab_path());
    g_autoptr(MountIterator) iterator = mnt_new_iter(MNT_ITER_FORWARD);
    char *opaque[] = {(char *)mount_point, NULL};

    for (struct libmnt_fs *line; lines && mnt_table_next_fs(lines, iterator, &line) == 0;) {
        g_autofree char *point = mnt_fs_match_fstype(line, "cifscache,fuse.cifscache")
                                     ? local_path_resolve(mnt_fs_get_target(line), opaque)
                                     : NULL;

        if (g_strcmp0(point, mount_point) == 0)
            return true;
    }
    return false;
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
