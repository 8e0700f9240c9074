/* The files whose only copy is here. */
#include "cifscache/disk.h"

#include "private.h"

static void clear_file(void *pointer)
{
    struct fs_pending_file *file = pointer;

    g_free(file->path);
    g_free(file->link);
}

GArray *fs_list_pending(struct fs *fs, const char *path)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct fs_pending_file));

    LOCKED(fs);
    g_autoptr(GPtrArray) nodes = changes_list_nodes(fs);
    g_array_set_clear_func(files, clear_file);
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct node *node = nodes->pdata[i];

        FOR_EACH_NAME(name, node) {
            g_autofree char *own = node_path(name);

            if (profile_path_below(&fs->profile, own, path))
                g_array_append_vals(files,
                                    &(struct fs_pending_file){g_steal_pointer(&own), node->ino,
                                                              node_view(node),
                                                              g_strdup(node->link)},
                                    1);
        }
    }
    return files;
}

static int copy_out(struct fs *fs, struct node *node, const struct extents *known, int fd)
{
    g_autoptr(Buffer) buffer = buffer_new(EDIT_BYTES_MAX);
    const struct extent *extent;
    int error = buffer ? 0 : -ENOMEM;

    for (uint64_t position = 0; !error && (extent = extents_find_after(known, position));) {
        uint64_t start = MAX(position, extent->offset);

        position = extents_run_end(known, start, start + EDIT_BYTES_MAX);
        if ((error = extents_read(known, node, start, position, buffer->bytes)))
            break;
        fs_unlock(fs);
        error = disk_write(DISK_CACHE, fd, buffer->bytes, position - start, start);
        fs_lock(fs);
    }
    return error;
}

int fs_salvage(struct fs *fs, uint64_t ino, int fd, bool *is_whole)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));

    if (!node)
        return -ESTALE;

    g_autoptr(Extents) known = upload_known_bytes(fs, node);
    *is_whole = extents_covers(known, 0, version_kept_size(node)) && !changes_are_damaged(node);
    return copy_out(fs, node, known, fd);
}
