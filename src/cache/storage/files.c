#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cifscache/disk.h"

struct hold {
    int64_t number;
    int fd;
};

void files_init(struct files *files, const char *directory)
{
    *files = (struct files){.directory = directory};
    files->holds = g_array_new(false, false, sizeof(struct hold));
    pthread_mutex_init(&files->lock, NULL);
}

void files_clear(struct files *files)
{
    files_close_idle(files);
    g_array_unref(files->holds);
    pthread_mutex_destroy(&files->lock);
}

char *files_path(const struct files *files, int64_t number)
{
    return g_strdup_printf("%s/%c%" PRId64, files->directory, number < 0 ? 'p' : 'c', ABS(number));
}

int64_t files_parse_name(const char *name)
{
    guint64 number = 0;

    if ((name[0] != 'p' && name[0] != 'c') || name[1] == '0' ||
        !g_ascii_string_to_unsigned(name + 1, 10, 1, INT64_MAX, &number, NULL))
        return 0;
    return name[0] == 'p' ? -(int64_t)number : (int64_t)number;
}

void files_put(struct data_file *file)
{
    if (file && atomic_fetch_sub(&file->references, 1) == 1) {
        close(file->fd);
        g_free(file);
    }
}

/* Takes a file out of the list, with the list's reference. */
static struct data_file *unlist(struct files *files, int64_t number)
{
    for (size_t i = 0; i < OPEN_FILES && files->open[i]; i++) {
        struct data_file *file = files->open[i];

        if (file->number == number) {
            for (; i + 1 < OPEN_FILES; i++)
                files->open[i] = files->open[i + 1];
            files->open[i] = NULL;
            return file;
        }
    }
    return NULL;
}

/* Puts a file first in the list. Returns the one that this pushes out, or NULL. */
static struct data_file *list_first(struct files *files, struct data_file *file)
{
    struct data_file *last = files->open[OPEN_FILES - 1];

    for (size_t i = OPEN_FILES - 1; i > 0; i--)
        files->open[i] = files->open[i - 1];
    files->open[0] = file;
    return last;
}

static struct data_file *find_open(struct files *files, int64_t number)
{
    struct stat status;

    pthread_mutex_lock(&files->lock);
    struct data_file *file = unlist(files, number);
    if (file) {
        list_first(files, file);
        file->references++;
    }
    pthread_mutex_unlock(&files->lock);
    if (file && fstat(file->fd, &status) == 0 && status.st_nlink > 0)
        return file;
    files_put(file);
    return NULL;
}

int files_get(struct files *files, int64_t number, bool create, struct data_file **file)
{
    *file = find_open(files, number);
    if (*file)
        return 0;

    g_autofree char *path = files_path(files, number);
    int fd = disk_open(DISK_CACHE, path, O_RDWR | O_NOATIME | (create ? O_CREAT : 0));
    if (fd < 0)
        return fd;
    /* Doubles the read-ahead of a stream, and leaves scattered reads as they are. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    *file = g_new(struct data_file, 1);
    **file = (struct data_file){.number = number, .fd = fd, .references = 2};

    pthread_mutex_lock(&files->lock);
    struct data_file *replaced = unlist(files, number);
    struct data_file *oldest = list_first(files, *file);
    pthread_mutex_unlock(&files->lock);
    files_put(replaced);
    files_put(oldest);
    return 0;
}

static void end_holds(struct files *files, int64_t number, int fd)
{
    pthread_mutex_lock(&files->lock);
    for (unsigned i = files->holds->len; i-- > 0;) {
        const struct hold *hold = &g_array_index(files->holds, struct hold, i);

        if (hold->number == number || hold->fd == fd)
            g_array_remove_index_fast(files->holds, i);
    }
    pthread_mutex_unlock(&files->lock);
}

int files_remove(struct files *files, int64_t number)
{
    g_autofree char *path = files_path(files, number);
    int error = disk_unlink(DISK_CACHE, path);

    if (error < 0 && error != -ENOENT)
        return error;
    pthread_mutex_lock(&files->lock);
    struct data_file *file = unlist(files, number);
    pthread_mutex_unlock(&files->lock);
    files_put(file);
    end_holds(files, number, -1);
    return 0;
}

void files_close_idle(struct files *files)
{
    struct data_file *open[OPEN_FILES];

    pthread_mutex_lock(&files->lock);
    memcpy(open, files->open, sizeof(open));
    memset(files->open, 0, sizeof(open));
    pthread_mutex_unlock(&files->lock);
    for (size_t i = 0; i < OPEN_FILES; i++)
        files_put(open[i]);
}

int files_hold(struct files *files, int64_t number, int fd)
{
    struct hold hold = {number, fd};

    pthread_mutex_lock(&files->lock);
    g_array_append_val(files->holds, hold);
    pthread_mutex_unlock(&files->lock);
    return flock(fd, LOCK_SH) < 0 ? -errno : 0;
}

void files_release(struct files *files, int fd)
{
    flock(fd, LOCK_UN);
    end_holds(files, 0, fd);
}

void files_release_all(struct files *files)
{
    pthread_mutex_lock(&files->lock);
    g_array_set_size(files->holds, 0);
    pthread_mutex_unlock(&files->lock);
}

bool files_is_held(struct files *files, int64_t number)
{
    bool held = false;

    pthread_mutex_lock(&files->lock);
    for (unsigned i = 0; i < files->holds->len && !held; i++)
        held = g_array_index(files->holds, struct hold, i).number == number;
    pthread_mutex_unlock(&files->lock);
    return held;
}

bool files_may_change(struct files *files, int64_t number)
{
    struct data_file *file;

    if (files_get(files, number, false, &file) < 0)
        return !files_is_held(files, number);

    bool is_free = flock(file->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    flock(file->fd, LOCK_UN);
    files_put(file);
    return is_free;
}
