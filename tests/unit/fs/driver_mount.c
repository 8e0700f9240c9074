/* Starts and stops the mount, and gives it commands. */
#include "driver.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define FOLDERS_OPEN_MAX 16

struct config *config;
struct fs *fs;
void (*on_push)(uint64_t ino);

static char *scratch;
static struct fs_status status;
static pthread_t background;
static bool background_is_running;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `dropped` */
static GHashTable *dropped;

/* These replace those of libc. No test here cuts the power, and a busy disk would slow them all. */
int fsync(int fd G_GNUC_UNUSED)
{
    return 0;
}

int fdatasync(int fildes G_GNUC_UNUSED)
{
    return 0;
}

static void ignore_inode(void *context G_GNUC_UNUSED, uint64_t ino G_GNUC_UNUSED)
{
}

static void ignore_entry(void *context G_GNUC_UNUSED, uint64_t parent G_GNUC_UNUSED,
                         const char *name G_GNUC_UNUSED)
{
}

static bool take_pages(void *context G_GNUC_UNUSED, uint64_t ino, uint64_t offset G_GNUC_UNUSED,
                       const struct buffer *data G_GNUC_UNUSED)
{
    if (on_push)
        on_push(ino);
    return on_push;
}

static void ignore_blocking(void)
{
}

static void note_dropped_data(void *context G_GNUC_UNUSED, uint64_t ino,
                              uint64_t offset G_GNUC_UNUSED, uint64_t length G_GNUC_UNUSED)
{
    pthread_mutex_lock(&lock);
    g_hash_table_add(dropped, GSIZE_TO_POINTER(ino));
    pthread_mutex_unlock(&lock);
}

bool kernel_dropped_data(uint64_t ino)
{
    pthread_mutex_lock(&lock);
    bool found = g_hash_table_contains(dropped, GSIZE_TO_POINTER(ino));
    pthread_mutex_unlock(&lock);
    return found;
}

void driver_begin(void)
{
    scratch = g_dir_make_tmp("cifscache-fs-XXXXXX", NULL);
    config = config_new();
    config->source = g_strdup("//fake/share");
    config->server = g_strdup("fake");
    config->share = g_strdup("share");
    config->mount_point = g_build_filename(scratch, "mount", NULL);
    config->cache_dir = g_build_filename(scratch, "cache", NULL);
    config->state_dir = g_build_filename(scratch, "state", "share", NULL);
    config->cache_size = config->journal_size = UINT64_C(256) << 20;
    config->min_free_percent = 0;
    config->file_actimeo = config->dir_actimeo = 3600 * SECOND;
    config->prefetch = false;
    config->nobrl = true;
    log_set_level(g_getenv("CIFSCACHE_VERBOSE") ? LEVEL_DEBUG : LEVEL_ERROR);
}

static int remove_one(const char *path, const struct stat *stat G_GNUC_UNUSED,
                      int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

static void remove_folder(const char *path)
{
    nftw(path, remove_one, FOLDERS_OPEN_MAX, FTW_DEPTH | FTW_PHYS);
}

void remove_cache(void)
{
    remove_folder(config->cache_dir);
}

void driver_end(void)
{
    kill_mount();
    on_push = NULL;
    remove_folder(scratch);
    g_clear_pointer(&scratch, g_free);
    g_clear_pointer(&config, config_free);
}

int try_mount(void)
{
    static const struct fs_kernel kernel = {
        .expire_attr = ignore_inode,
        .drop_data = note_dropped_data,
        .expire_entry = ignore_entry,
        .drop_entry = ignore_entry,
        .store = take_pages,
        .before_blocking = ignore_blocking,
    };
    g_autofree char *cause = NULL;
    int error = fs_new(config, &fs, &cause);

    if (error)
        return error;
    dropped = g_hash_table_new(NULL, NULL);
    fs_attach(fs, &kernel);
    return 0;
}

static void clear_status(void)
{
    if (status.problems)
        fs_status_clear(&status);
    status = (struct fs_status){0};
}

static void unmount(bool drains)
{
    if (!fs)
        return;
    fs_detach(fs);
    if (background_is_running)
        background_result();
    descriptors_release();
    if (drains)
        fs_drain(fs);
    clear_status();
    g_clear_pointer(&fs, fs_free);
    g_clear_pointer(&dropped, g_hash_table_unref);
}

void kill_mount(void)
{
    unmount(false);
}

void stop_mount(void)
{
    unmount(true);
}

/* A command that does not end gives -EINTR, and so fails its test instead of hanging it. */
static bool is_in_time(struct fs_job *job)
{
    return clock_now() < *(usec_t *)job->context;
}

static void ignore_failure(struct fs_job *job G_GNUC_UNUSED, const char *path G_GNUC_UNUSED,
                           int error G_GNUC_UNUSED)
{
}

#define JOB()                                                                                      \
    (&(struct fs_job){                                                                             \
        .report = is_in_time,                                                                      \
        .failed = ignore_failure,                                                                  \
        .context = &(usec_t){clock_now() + PATIENCE},                                              \
    })

int try_sync(void)
{
    return fs_sync(fs, JOB());
}

int try_refresh(const char *path)
{
    return fs_refresh(fs, JOB(), (char *[]){(char *)path, NULL});
}

int try_discard(const char *path)
{
    return fs_discard(fs, JOB(), path);
}

static bool describe(const char *path, struct fs_file_state *state)
{
    g_autoptr(GArray) files = NULL;

    if (fs_describe(fs, JOB(), path, &files) || files->len != 1)
        return false;
    *state = g_array_index(files, struct fs_file_state, 0);
    state->name = NULL;
    return true;
}

bool is_cached(const char *path)
{
    struct fs_file_state state;

    return describe(path, &state) && state.cached_bytes == state.size;
}

bool is_uploaded(const char *path)
{
    struct fs_file_state state;

    return describe(path, &state) && !state.pending;
}

const struct fs_status *mount_status(void)
{
    clear_status();
    fs_status(fs, &status);
    return &status;
}

static void *run_call(void *call)
{
    return GINT_TO_POINTER(((int (*)(void))call)());
}

void background_start(int (*call)(void))
{
    background_is_running = !pthread_create(&background, NULL, run_call, call);
}

int background_result(void)
{
    void *result;

    pthread_join(background, &result);
    background_is_running = false;
    return GPOINTER_TO_INT(result);
}
