/* Requests on names: attributes, listings, and changes to the tree. */
#include <errno.h>
#include <malloc.h>

#include "cifscache/path.h"
#include "smb2.h"
#include "worker.h"

#define LONG_LISTING 100 /* entries; a longer listing takes too long to measure the link by */
/* entries; after a longer listing, free memory goes back to the system */
#define LARGE_LISTING 2000

static int stat_url(const char *url, struct stat *status)
{
    *status = (struct stat){0};
    return SMB(Stat, url, status) < 0 ? session_error() : 0;
}

/* From here on, the server may have made the change even if the connection is lost. */
static void commit(const struct call *call)
{
    shared->committed = call->request.id;
}

int name_describe(struct call *call, struct attr *attr)
{
    struct stat status;
    int error = stat_url(call->url, &status);

    call->reply.trips += 3;
    if (!error)
        *attr = attr_from_stat(&status);
    return error;
}

int name_stat(struct call *call)
{
    int error;

    return compound_stat(call, &error) ? error : name_describe(call, &call->reply.attr);
}

/* The root of an empty Windows drive lacks even "." and "..", and the library says ENOENT. */
static bool is_empty_root(const char *url, int error)
{
    g_autofree char *root = session_url("");
    struct stat status;

    return error == -ENOENT && g_str_equal(url, root) && stat_url(url, &status) == 0;
}

static int list_in_steps(struct call *call, size_t *count)
{
    SMBCFILE *directory = SMB(Opendir, call->url);
    const struct libsmb_file_info *entry;
    struct stat status = {0};

    if (!directory) {
        int error = session_error();

        return is_empty_root(call->url, error) ? 0 : error;
    }
    while ((entry = SMB(ReaddirPlus2, directory, &status))) {
        struct wire_record record = {.attr = attr_from_stat(&status)};

        /* A listing gives the id of a link, and a stat that of its target. */
        if (entry->attrs & DOS_REPARSE_POINT)
            record.attr.id = 0;
        ipc_add_record(WIRE_ENTRIES, record, entry->name);
        (*count)++;
    }
    /* ReaddirPlus2 returns NULL both at the end and on failure. Only a failure leaves entries. */
    bool complete = !SMB(ReaddirPlus, directory);
    SMB(Closedir, directory);
    call->reply.trips += 4;
    return complete ? 0 : -EIO;
}

int name_list(struct call *call)
{
    size_t count = 0;
    int error = compound_list(call, &count) ? 0 : list_in_steps(call, &count);

    if (count > LONG_LISTING)
        call->reply.trips = 0;
    if (count > LARGE_LISTING)
        malloc_trim(0);
    return error;
}

int name_statfs(struct call *call)
{
    SMBCFILE *directory = overrides_open_unlisted(call->url);
    struct statvfs status = {0};

    if (!directory)
        return session_error();

    /* It reports success whatever happens, and leaves the numbers at zero. */
    int error = SMB(FstatVFS, directory, &status) < 0 || !status.f_bsize ? session_error() : 0;
    uint64_t block = (uint64_t)status.f_bsize * MAX(status.f_frsize, 1);
    SMB(Closedir, directory);
    call->reply.total_bytes = block * status.f_blocks;
    call->reply.free_bytes = block * status.f_bavail;
    return error;
}

static int set_mtime(const struct call *call)
{
    struct timespec mtime = ticks_to_timespec(call->request.intent.mtime);
    struct timeval time = {mtime.tv_sec, mtime.tv_nsec / 1000};

    /* Samba takes a time of exactly zero to mean "leave it". */
    if (!time.tv_sec && !time.tv_usec)
        time.tv_usec = 1;

    struct timeval times[] = {time, time};
    return SMB(Utimes, call->url, times) < 0 || overrides.times_status ? session_error() : 0;
}

int name_set_mtime(struct call *call)
{
    struct stat status;
    int error = set_mtime(call);

    call->reply.trips += 3;
    if (error != -EREMOTE && error != -ENOENT)
        return error;

    /* The file may lie behind a DFS link, which only other calls follow. */
    overrides_follow_link(true);
    error = stat_url(call->url, &status);
    if (!error)
        error = set_mtime(call);
    overrides_follow_link(false);
    return error;
}

/* The other bits of `status` carry the hidden, system and archive attributes, which must stay. */
static int set_readonly(const char *url, const struct stat *status, bool readonly)
{
    mode_t mode = status->st_mode & (S_ISDIR(status->st_mode) ? 0 : 0111);

    if (readonly == !(status->st_mode & S_IWUSR))
        return 0;
    return SMB(Chmod, url, readonly ? mode : mode | S_IWUSR) < 0 ? session_error() : 0;
}

int name_set_readonly(struct call *call)
{
    bool readonly = call->request.intent.readonly;
    struct stat status;
    int error = stat_url(call->url, &status);

    call->reply.trips += 3;
    if (error || readonly == !(status.st_mode & S_IWUSR))
        return error;
    call->reply.trips += 3;
    return set_readonly(call->url, &status, readonly);
}

int name_mkdir(struct call *call)
{
    commit(call);
    call->reply.trips = 2;
    return SMB(Mkdir, call->url, 0777) < 0 ? session_error() : 0;
}

/*
 * A server deletes nothing that is marked read-only, so this clears the mark first. It restores the
 * mark if the removal still fails.
 */
static int remove_marked(struct call *call, struct stat *status, int (*remove)(struct call *call))
{
    bool readonly = !(status->st_mode & S_IWUSR);
    int error = set_readonly(call->url, status, false);

    if (error)
        return error;
    error = remove(call);
    status->st_mode |= S_IWUSR;
    if (error)
        set_readonly(call->url, status, readonly);
    return error;
}

static int remove_directory(struct call *call)
{
    commit(call);
    return SMB(Rmdir, call->url) < 0 ? session_error() : 0;
}

static int remove_file(struct call *call)
{
    commit(call);
    return SMB(Unlink, call->url) < 0 ? session_error() : 0;
}

int name_rmdir(struct call *call)
{
    struct stat status;
    int error = remove_directory(call);

    if (error != -EACCES || stat_url(call->url, &status) < 0 || status.st_mode & S_IWUSR)
        return error;
    return remove_marked(call, &status, remove_directory);
}

int name_unlink(struct call *call)
{
    struct stat status;
    int error = stat_url(call->url, &status);

    if (error)
        return error;
    /* The library would remove an empty directory, and claim to have removed a full one. */
    return S_ISDIR(status.st_mode) ? -EISDIR : remove_marked(call, &status, remove_file);
}

/* 0 if the target's name is free, or is the source's own in another letter case. */
static int check_target(const struct call *call)
{
    struct stat source;
    struct stat target;
    int error = stat_url(call->to_url, &target);

    if (error)
        return error == -ENOENT ? 0 : error;
    error = stat_url(call->url, &source);
    if (error)
        return error;

    g_autofree char *from = g_uri_unescape_string(call->url, NULL);
    g_autofree char *to = g_uri_unescape_string(call->to_url, NULL);
    struct attr source_attr = attr_from_stat(&source);
    struct attr target_attr = attr_from_stat(&target);
    return name_equal_folded(from, to) && attr_same_file(&source_attr, &target_attr) ? 0 : -EEXIST;
}

int name_rename(struct call *call)
{
    int error = check_target(call);

    if (error)
        return error;
    commit(call);
    overrides_forbid_unlink(true);
    error = SMB(Rename, call->url, smb, call->to_url) < 0 ? session_error() : 0;
    overrides_forbid_unlink(false);
    return error;
}
