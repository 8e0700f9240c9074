/* Requests about names and directories. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "session.h"

static struct session *session_of(fuse_req_t fuse)
{
    return fuse_req_userdata(fuse);
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    struct request request;
    struct fs_entry entry;

    request_begin_quick(&request, fuse);
    request_end_entry(&request, fs_lookup(request.fs, &request.call, parent, name, &entry), &entry);
}

static void on_forget(fuse_req_t fuse, fuse_ino_t ino, uint64_t count)
{
    fs_forget(session_of(fuse)->fs, ino, count);
    fuse_reply_none(fuse);
}

static void on_forget_multi(fuse_req_t fuse, size_t count, struct fuse_forget_data *forgets)
{
    for (size_t i = 0; i < count; i++)
        fs_forget(session_of(fuse)->fs, forgets[i].ino, forgets[i].nlookup);
    fuse_reply_none(fuse);
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t ino)
{
    g_autofree char *target = NULL;
    int error = fs_readlink(session_of(fuse)->fs, ino, &target);

    if (error)
        fuse_reply_err(fuse, -error);
    else
        fuse_reply_readlink(fuse, target);
}

static void on_statfs(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino)
{
    struct request request;
    struct statvfs usage;

    request_begin(&request, fuse);
    if (request_end(&request, fs_statfs(request.fs, &request.call, &usage)))
        fuse_reply_statfs(fuse, &usage);
}

/* Refusing the first makes the kernel open directories by itself, and keep their listings. */
static void on_opendir(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
    if (session_of(fuse)->hides_directory_opens)
        fuse_reply_err(fuse, ENOSYS);
    else
        fuse_reply_open(fuse, file);
}

struct listing_reply {
    struct fs_listing listing;
    fuse_req_t fuse;
    char *bytes;
    size_t capacity;
    size_t length;
};

static bool add_entry(struct fs_listing *listing, const char *name, const struct fs_entry *entry,
                      bool counted, uint64_t next_position)
{
    struct listing_reply *reply = (struct listing_reply *)listing;
    struct fuse_entry_param full = entry_to_fuse(entry);
    char *place = reply->bytes + reply->length;
    size_t room = reply->capacity - reply->length;

    if (!counted)
        full.ino = 0;

    size_t length =
        listing->with_attributes
            ? fuse_add_direntry_plus(reply->fuse, place, room, name, &full, (off_t)next_position)
            : fuse_add_direntry(reply->fuse, place, room, name, &entry->stat, (off_t)next_position);
    if (length <= room)
        reply->length += length;
    return length <= room;
}

static void list(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t position, bool with_attributes)
{
    g_autofree char *bytes = g_malloc(size);
    struct listing_reply reply = {{add_entry, with_attributes}, fuse, bytes, size, 0};
    struct request request;

    request_begin_quick(&request, fuse);
    if (request_end(&request, fs_readdir(request.fs, &request.call, ino, position, &reply.listing)))
        fuse_reply_buf(fuse, bytes, reply.length);
}

static void on_readdir(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t position,
                       G_GNUC_UNUSED struct fuse_file_info *file)
{
    list(fuse, ino, size, position, false);
}

static void on_readdirplus(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t position,
                           G_GNUC_UNUSED struct fuse_file_info *file)
{
    list(fuse, ino, size, position, true);
}

static void on_fsyncdir(fuse_req_t fuse, fuse_ino_t ino, G_GNUC_UNUSED int data_only,
                        G_GNUC_UNUSED struct fuse_file_info *file)
{
    struct request request;

    request_begin(&request, fuse);
    request_end_plain(&request, fs_fsync(request.fs, &request.call, ino, NULL));
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                     G_GNUC_UNUSED dev_t device)
{
    struct request request;
    struct fs_entry entry;
    struct fs_opened opened;
    int error = -EPERM;

    request_begin(&request, fuse);
    if (S_ISREG(mode))
        error = fs_create(request.fs, &request.call, parent, name, mode, O_EXCL, &entry, &opened);
    if (!error) {
        error = fs_flush(request.fs, &request.call, opened.handle, 0);
        /* The handle shows the next daemon that this request has made the file. */
        if (error != -ENOTCONN || !request.session->is_pausing)
            fs_release(request.fs, opened.handle);
        if (error)
            fs_forget(request.fs, entry.stat.st_ino, 1);
    }
    request_end_entry(&request, error, &entry);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name,
                     G_GNUC_UNUSED mode_t mode)
{
    struct request request;
    struct fs_entry entry;

    request_begin(&request, fuse);
    request_end_entry(&request, fs_mkdir(request.fs, &request.call, parent, name, &entry), &entry);
}

static void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t parent, const char *name)
{
    struct request request;
    struct fs_entry entry;

    request_begin(&request, fuse);
    request_end_entry(&request, fs_symlink(request.fs, &request.call, parent, name, target, &entry),
                      &entry);
}

static void on_link(fuse_req_t fuse, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    struct request request;
    struct fs_entry entry;

    request_begin(&request, fuse);
    request_end_entry(&request, fs_link(request.fs, &request.call, ino, parent, name, &entry),
                      &entry);
}

static void remove_name(fuse_req_t fuse, fuse_ino_t parent, const char *name, bool directory)
{
    struct request request;

    request_begin(&request, fuse);
    request_end_plain(&request, fs_remove(request.fs, &request.call, parent, name, directory));
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    remove_name(fuse, parent, name, false);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    remove_name(fuse, parent, name, true);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t parent, const char *name, fuse_ino_t to_parent,
                      const char *to_name, unsigned flags)
{
    struct request request;
    int error = -EINVAL;

    request_begin(&request, fuse);
    if (!(flags & ~RENAME_NOREPLACE))
        error = fs_rename(request.fs, &request.call, parent, name, to_parent, to_name, !flags);
    request_end_plain(&request, error);
}

void add_name_operations(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = on_lookup;
    operations->forget = on_forget;
    operations->forget_multi = on_forget_multi;
    operations->readlink = on_readlink;
    operations->statfs = on_statfs;
    operations->opendir = on_opendir;
    operations->readdir = on_readdir;
    operations->readdirplus = on_readdirplus;
    operations->fsyncdir = on_fsyncdir;
    operations->mknod = on_mknod;
    operations->mkdir = on_mkdir;
    operations->symlink = on_symlink;
    operations->link = on_link;
    operations->unlink = on_unlink;
    operations->rmdir = on_rmdir;
    operations->rename = on_rename;
}
