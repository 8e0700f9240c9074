/* cifscachectl export: copies the files that the server lacks, by reading them through the mount.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cifscache/path.h"
#include "copies.h"

static int copy_contents(int from, int to)
{
    static char bytes[1 << 20];
    ssize_t count;

    while ((count = read(from, bytes, sizeof(bytes))) > 0) {
        for (ssize_t done = 0, written; done < count; done += written) {
            written = write(to, bytes + done, count - done);
            if (written < 0)
                return -errno;
        }
    }
    return count < 0 ? -errno : 0;
}

static int write_to(void *source, int to)
{
    int from = open(source, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    if (from < 0)
        return -errno;

    int error = copy_contents(from, to);
    close(from);
    return error;
}

static void take(struct copies *copies, const char *source, const char *path)
{
    g_autofree char *link = g_file_read_link(source, NULL);
    struct stat file;

    if (lstat(source, &file) < 0)
        copies->is_complete = complain("cannot copy %s: %s", source, error_text(-errno));
    else
        copies_add(copies, path,
                   &(struct original){source, link, S_ISDIR(file.st_mode), file.st_mtim, 0,
                                      write_to, (char *)source});
}

bool run_export(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) paths = target_report(target, "pending", target_path(target));
    g_autoptr(json_t) made = json_array();
    struct copies copies = {invocation->destination, made, true};

    if (!paths)
        return false;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        const char *source = path && path_is_valid(path) ? target_local_path(target, path) : NULL;
        const char *rest = source ? path_below(path, target_path(target)) : NULL;

        if (rest && (*rest || !g_file_test(source, G_FILE_TEST_IS_DIR)))
            take(&copies, source, *rest ? rest : path_name(path));
        scratch_clear();
    }
    copies_finish(&copies, invocation);
    return copies.is_complete;
}
