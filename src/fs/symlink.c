/* Finds out which files are symlinks. */
#include "private.h"
#include "tree/symlink_format.h"

static bool may_be_mfsymlink(const struct fs *fs, const struct node *node)
{
    /* An inode that the kernel knows cannot change its type. */
    return fs->config->mfsymlinks && node->attr.size == SYMLINK_FILE_BYTES && !node->link &&
           !(node->marks & MARK_NOT_LINK) && !node->lookups && !node->directory && !node->file &&
           !(node->attr.flags & ATTR_OFFLINE);
}

bool symlink_is_possible(const struct fs *fs, const struct node *node)
{
    return link_is_unread(node) || may_be_mfsymlink(fs, node);
}

int symlink_resolve(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct fs_data data;

    if (link_is_unread(node)) {
        int error = link_read(fs, call, node);

        return is_unanswered(error) ? error : 0;
    }
    if (!may_be_mfsymlink(fs, node))
        return 0;

    int error = read_file(fs, call, node, 0, SYMLINK_FILE_BYTES + 1, &data);
    /* A file that may not be read is still a file. */
    if (error)
        return is_unanswered(error) ? error : 0;
    if (may_be_mfsymlink(fs, node)) {
        node_set_link(node, symlink_parse(data.bytes, data.length));
        if (!node->link)
            node_mark(node, MARK_NOT_LINK);
        node_save(fs, node);
    }
    buffer_unref(data.owner);
    return 0;
}

void symlink_resolve_all(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    links_read_all(fs, node);
    if (!fs->config->mfsymlinks || fs->state != REMOTE_ONLINE)
        return;
    FOR_EACH_CHILD(child, node->directory->children) {
        if (may_be_mfsymlink(fs, child))
            g_ptr_array_add(files, node_ref(child));
    }
    for (unsigned i = 0; i < files->len; i++) {
        if (may_be_mfsymlink(fs, files->pdata[i]))
            fetch_missing(fs, files->pdata[i], 0, SYMLINK_FILE_BYTES, PRIORITY_STREAM);
    }
    for (unsigned i = 0; i < files->len && !symlink_resolve(fs, call, files->pdata[i]); i++)
        continue;
}
