/* Requests on names: attributes, listings, and changes to the tree. */
#include <malloc.h>

#include "base/dos.h"
#include "private.h"

#define LONG_LISTING 100 /* entries; a longer listing takes too long to measure the link by */
/* entries; after a longer listing, free memory goes back to the system */
#define LARGE_LISTING 2000

struct attr attr_from_stat(const struct stat *status)
{
    bool directory = S_ISDIR(status->st_mode);

    return (struct attr){
        .mtime = ticks_from_timespec(status->st_mtim),
        .atime = ticks_from_timespec(status->st_atim),
        .size = directory ? 0 : MAX(status->st_size, 0),
        .id = status->st_ino == (ino_t)-1 ? 0 : status->st_ino,
        .flags = (directory ? ATTR_DIRECTORY : 0) | (status->st_mode & S_IWUSR ? 0 : ATTR_READONLY),
    };
}

static int stat_url(const char *url, struct stat *status)
{
    *status = (struct stat){0};
    return SMB(Stat, url, status) < 0 ? session_error() : 0;
}

/* From here on, the server may have made the change even if the connection is lost. */
static void commit(const struct task *task)
{
    shared->committed = task->request->id;
}

int name_describe(struct task *task, struct attr *attr)
{
    struct stat status;
    int error = stat_url(task->url, &status);

    task->reply->trips += 3;
    if (!error)
        *attr = attr_from_stat(&status);
    return error;
}

int name_stat(struct task *task)
{
    return name_describe(task, &task->reply->attr);
}

/* The root of an empty Windows drive lacks even "." and "..", and the library says ENOENT. */
static bool is_empty_root(const char *url, int error)
{
    g_autofree char *root = session_url("");
    struct stat status;

    return error == -ENOENT && g_str_equal(url, root) && stat_url(url, &status) == 0;
}

static int list_entries(struct task *task, size_t *count)
{
    SMBCFILE *directory = SMB(Opendir, task->url);
    const struct libsmb_file_info *entry;
    struct stat status = {0};

    if (!directory) {
        int error = session_error();

        return is_empty_root(task->url, error) ? 0 : error;
    }
    while ((entry = SMB(ReaddirPlus2, directory, &status))) {
        struct wire_record record = {.attr = attr_from_stat(&status)};

        attr_take_listed_dos(&record.attr, entry->attrs);
        if (g_str_equal(entry->name, "."))
            task->reply->attr = record.attr;
        call_add_record(task->call, WIRE_ENTRIES, record, entry->name);
        (*count)++;
    }
    /* ReaddirPlus2 returns NULL both at the end and on failure. Only a failure leaves entries. */
    bool complete = !SMB(ReaddirPlus, directory);
    SMB(Closedir, directory);
    task->reply->trips += 4;
    return complete ? 0 : -EIO;
}

int name_list(struct task *task)
{
    size_t count = 0;
    int error = list_entries(task, &count);

    if (count > LONG_LISTING)
        task->reply->trips = 0;
    if (count > LARGE_LISTING)
        malloc_trim(0);
    return error;
}

int name_statfs(struct task *task)
{
    SMBCFILE *directory = overrides_open_unlisted(task->url);
    struct statvfs status = {0};

    if (!directory)
        return session_error();

    /* It reports success whatever happens, and leaves the numbers at zero. */
    int error = SMB(FstatVFS, directory, &status) < 0 || !status.f_bsize ? session_error() : 0;
    uint64_t block = (uint64_t)status.f_bsize * MAX(status.f_frsize, 1);
    SMB(Closedir, directory);
    task->reply->total_bytes = block * status.f_blocks;
    task->reply->free_bytes = block * status.f_bavail;
    return error;
}

static struct timeval timeval_of(int64_t ticks)
{
    struct timespec exact = ticks_to_timespec(ticks);
    struct timeval time = {exact.tv_sec, exact.tv_nsec / 1000};

    /* Samba takes a time of exactly zero to mean "leave it". */
    if (!time.tv_sec && !time.tv_usec)
        time.tv_usec = 1;
    return time;
}

/* The library can only set both times, so an intent holds the present value of the other. */
static int set_mtime(const struct task *task)
{
    const struct remote_intent *intent = &task->request->intent;
    struct timeval times[] = {timeval_of(intent->atime ? intent->atime : intent->mtime),
                              timeval_of(intent->mtime)};

    return SMB(Utimes, task->url, times) < 0 || overrides.times_status ? session_error() : 0;
}

int name_set_mtime(struct task *task)
{
    struct stat status;
    int error = set_mtime(task);

    task->reply->trips += 3;
    if (error != -EREMOTE && error != -ENOENT)
        return error;

    /* The file may lie behind a DFS link, which only other calls follow. */
    overrides_follow_link(true);
    error = stat_url(task->url, &status);
    if (!error)
        error = set_mtime(task);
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

int name_set_readonly(struct task *task)
{
    bool readonly = task->request->intent.readonly;
    struct stat status;
    int error = stat_url(task->url, &status);

    task->reply->trips += 3;
    if (error || readonly == !(status.st_mode & S_IWUSR))
        return error;
    task->reply->trips += 3;
    return set_readonly(task->url, &status, readonly);
}

int name_mkdir(struct task *task)
{
    commit(task);
    task->reply->trips = 2;
    return SMB(Mkdir, task->url, 0777) < 0 ? session_error() : 0;
}

/*
 * A server deletes nothing that is marked read-only, so this clears the mark first. It restores the
 * mark if the removal still fails.
 */
static int remove_marked(struct task *task, struct stat *status, int (*remove)(struct task *task))
{
    bool readonly = !(status->st_mode & S_IWUSR);
    int error = set_readonly(task->url, status, false);

    if (error)
        return error;
    error = remove(task);
    status->st_mode |= S_IWUSR;
    if (error)
        set_readonly(task->url, status, readonly);
    return error;
}

static int remove_directory(struct task *task)
{
    commit(task);
    return SMB(Rmdir, task->url) < 0 ? session_error() : 0;
}

static int remove_file(struct task *task)
{
    commit(task);
    return SMB(Unlink, task->url) < 0 ? session_error() : 0;
}

int name_rmdir(struct task *task)
{
    struct stat status;
    int error = remove_directory(task);

    if (error != -EACCES || stat_url(task->url, &status) < 0 || status.st_mode & S_IWUSR)
        return error;
    return remove_marked(task, &status, remove_directory);
}

int name_unlink(struct task *task)
{
    struct stat status;
    int error = stat_url(task->url, &status);

    if (error)
        return error;
    /* The library would remove an empty directory, and claim to have removed a full one. */
    return S_ISDIR(status.st_mode) ? -EISDIR : remove_marked(task, &status, remove_file);
}

int name_rename(struct task *task)
{
    bool replaces = task->request->flags & REMOTE_REPLACE;

    commit(task);
    if (overrides_rename(task->url, task->to_url, replaces) == 0)
        return 0;

    int error = session_error();
    return replaces && (error == -EACCES || error == -EEXIST) ? -REMOTE_EHELD : error;
}
