#include "copies.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static int copy_file(const struct original *original, const char *copy)
{
    int fd = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;

    int error = ftruncate(fd, (off_t)original->size) < 0
                    ? -errno
                    : original->write_to(original->context, fd);
    futimens(fd, (struct timespec[]){original->mtime, original->mtime});
    if (!error && fsync(fd) < 0)
        error = -errno;
    if (close(fd) < 0 && !error)
        error = -errno;
    if (error)
        unlink(copy);
    return error;
}

static int copy_entry(const struct original *original, const char *copy)
{
    g_autofree char *folder = original->is_directory ? g_strdup(copy) : g_path_get_dirname(copy);

    if (g_mkdir_with_parents(folder, 0700) < 0)
        return -errno;
    if (original->link)
        return symlink(original->link, copy) < 0 ? -errno : 0;
    return original->is_directory ? 0 : copy_file(original, copy);
}

bool copies_add(struct copies *copies, const char *path, const struct original *original)
{
    const char *copy = scratch(g_build_filename(copies->destination, path, NULL));
    int error = copy_entry(original, copy);

    if (error)
        return copies->is_complete =
                   complain("cannot copy %s to %s: %s", original->name, copy, error_text(error));
    if (!original->is_directory)
        json_array_append_new(copies->made, json_string(scratch(g_utf8_make_valid(copy, -1))));
    return true;
}

void copies_finish(struct copies *copies, const struct invocation *invocation)
{
    size_t count = json_array_size(copies->made);
    int fd = open(copies->destination, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && syncfs(fd) < 0)
        copies->is_complete =
            complain("cannot sync %s: %s", copies->destination, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    if (invocation->json)
        print_json(copies->made, false);
    else if (!invocation->quiet && count)
        printf("Copied %s to %s\n", count_of(count, "file"), shown(copies->destination));
    else if (!invocation->quiet && copies->is_complete)
        puts("No refused or pending files there.");
}
