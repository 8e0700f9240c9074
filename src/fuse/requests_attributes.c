/* Requests about attributes, also extended ones. */
#include <errno.h>

#include "cifscache/attr.h"
#include "session.h"

/* The kernel's fuse_statx_out. */
struct statx_reply {
    uint64_t valid_seconds;
    uint32_t valid_nanoseconds;
    uint32_t flags;
    uint64_t spare[2];
    struct statx status;
};

static struct statx_timestamp statx_time(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static void reply_statx(fuse_req_t fuse, const struct fs_entry *entry)
{
    const struct stat *stat = &entry->stat;
    struct statx reply = {
        .stx_mask = STATX_BASIC_STATS | (entry->born ? STATX_BTIME : 0),
        .stx_blksize = stat->st_blksize,
        .stx_nlink = stat->st_nlink,
        .stx_uid = stat->st_uid,
        .stx_gid = stat->st_gid,
        .stx_mode = stat->st_mode,
        .stx_ino = stat->st_ino,
        .stx_size = stat->st_size,
        .stx_blocks = stat->st_blocks,
        .stx_atime = statx_time(stat->st_atim),
        .stx_btime = statx_time(ticks_to_timespec(entry->born)),
        .stx_ctime = statx_time(stat->st_ctim),
        .stx_mtime = statx_time(stat->st_mtim),
    };
    const struct statx_reply message = {entry->attr_lifetime / SECOND,
                                        entry->attr_lifetime % SECOND * 1000, .status = reply};

    fuse_reply_buf(fuse, (const char *)&message, sizeof(message));
}

static void end_with_attr(struct request *request, int error, const struct fs_entry *entry)
{
    if (!request_end(request, error))
        return;
    if (device_serves_statx())
        reply_statx(request->fuse, entry);
    else
        fuse_reply_attr(request->fuse, &entry->stat, lifetime_to_fuse(entry->attr_lifetime));
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *file)
{
    struct request request;
    struct fs_entry entry = {0};

    request_begin_quick(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    end_with_attr(&request, fs_getattr(request.fs, &request.call, ino, file, &entry), &entry);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t ino, struct stat *stat, int fields,
                       struct fuse_file_info *file)
{
    struct fs_attr_change change = {
        .has_size = fields & FUSE_SET_ATTR_SIZE,
        .has_mtime = fields & FUSE_SET_ATTR_MTIME,
        .has_atime = fields & FUSE_SET_ATTR_ATIME,
        .has_mode = fields & FUSE_SET_ATTR_MODE,
        .size = stat->st_size,
        .mtime = stat->st_mtim,
        .atime = stat->st_atim,
        .mode = stat->st_mode,
    };
    struct request request;
    struct fs_entry entry;

    if (fields & FUSE_SET_ATTR_MTIME_NOW)
        clock_gettime(CLOCK_REALTIME, &change.mtime);
    if (fields & FUSE_SET_ATTR_ATIME_NOW)
        clock_gettime(CLOCK_REALTIME, &change.atime);
    request_begin(&request, fuse);
    request.call.handle = handle_of(fuse, file);
    end_with_attr(&request, fs_setattr(request.fs, &request.call, ino, &change, &entry), &entry);
}

/* With no `room`, the program asks how much it needs. */
static void end_with_bytes(struct request *request, int error, GBytes *bytes, size_t room)
{
    size_t length = 0;
    const char *data = error ? NULL : g_bytes_get_data(bytes, &length);

    if (!request_end(request, room && length > room ? -ERANGE : error))
        return;
    if (room)
        fuse_reply_buf(request->fuse, data, length);
    else
        fuse_reply_xattr(request->fuse, length);
}

static void on_getxattr(fuse_req_t fuse, fuse_ino_t ino, const char *name, size_t room)
{
    g_autoptr(GBytes) value = NULL;
    struct request request;

    request_begin_quick(&request, fuse);

    int error = fs_getxattr(request.fs, &request.call, ino, name, &value);
    end_with_bytes(&request, error, value, room);
}

static void on_listxattr(fuse_req_t fuse, fuse_ino_t ino, size_t room)
{
    g_autoptr(GBytes) names = NULL;
    struct request request;

    request_begin_quick(&request, fuse);

    int error = fs_listxattr(request.fs, &request.call, ino, &names);
    end_with_bytes(&request, error, names, room);
}

static void on_setxattr(fuse_req_t fuse, fuse_ino_t ino, const char *name, const char *bytes,
                        size_t length, int flags)
{
    g_autoptr(GBytes) value = bytes ? g_bytes_new(bytes, length) : NULL;
    struct request request;

    request_begin(&request, fuse);
    request_end_plain(&request, fs_setxattr(request.fs, &request.call, ino, name, value, flags));
}

static void on_removexattr(fuse_req_t fuse, fuse_ino_t ino, const char *name)
{
    on_setxattr(fuse, ino, name, NULL, 0, 0);
}

void add_attribute_operations(struct fuse_lowlevel_ops *operations)
{
    operations->getattr = on_getattr;
    operations->setattr = on_setattr;
    operations->getxattr = on_getxattr;
    operations->listxattr = on_listxattr;
    operations->setxattr = on_setxattr;
    operations->removexattr = on_removexattr;
}
