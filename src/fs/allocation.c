/* The calls about a file's room and its holes. */
#include <fcntl.h>

#include "private.h"

static int check_mode(const struct fs *fs, int mode)
{
    bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);

    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE) ||
        (zeroes && profile_lacks(&fs->profile, TRAIT_ZEROING)))
        return -EOPNOTSUPP;
    return mode & FALLOC_FL_PUNCH_HOLE && !fs->config->sparse ? -EOPNOTSUPP : 0;
}

int fs_fallocate(struct fs *fs, struct fs_call *call, struct fs_handle *handle, int mode,
                 uint64_t offset, uint64_t length)
{
    LOCKED(fs);
    struct node *node = handle->writer.node;
    int error = handle->writable ? check_mode(fs, mode) : -EBADF;

    if (error || (error = through_check_writer(&handle->writer)) ||
        (error = node_verify(fs, call, node)))
        return public_error(error);

    uint64_t end = offset + length;
    uint64_t size = node_view(node).size;
    if (!(mode & FALLOC_FL_PUNCH_HOLE) && end > size &&
        (error = space_check(fs, call, end - MAX(size, offset))))
        return public_error(error);

    struct change_edit zero = {EDIT_ZERO, offset, .span = MIN(end, size) - MIN(offset, size)};
    struct change_edit extension = {EDIT_EXTEND, .value = end};
    bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE) && zero.span;
    bool extends = !(mode & FALLOC_FL_KEEP_SIZE) && end > size;

    if (zeroes)
        error = edit_file(fs, call, node, &zero, NULL, false);
    if (!error && extends)
        error = edit_file(fs, call, node, &extension, NULL, false);
    /* A program that asks for room wants to know now if there is none. */
    if (!error && extends)
        error = through_flush(fs, call, node, NULL);
    return public_error(error);
}

int fs_seek(struct fs *fs, struct fs_call *call, uint64_t ino, bool to_hole, uint64_t *offset)
{
    LOCKED(fs);
    g_autoptr(Node) node = node_ref(node_get(fs, ino));
    int error = node ? node_verify(fs, call, node) : -ESTALE;

    if (!node || (error && error != -ESTALE) || (error = holes_verify(fs, call, node)))
        return public_error(error);

    uint64_t size = node_view(node).size;
    struct byte_range hole;
    if (*offset >= size)
        return -ENXIO;
    if (!node_find_hole(node, *offset, &hole))
        hole = (struct byte_range){size, size};
    if (!to_hole && hole.start <= *offset && hole.end == size)
        return -ENXIO;
    if (to_hole || hole.start <= *offset)
        *offset = MAX(*offset, to_hole ? hole.start : hole.end);
    return 0;
}
