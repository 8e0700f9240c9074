/*
 * cifscachectl export: copies what the server refuses out of the journal, by reading it through the
 * mount. It never overwrites a file, and never claims success for a copy that is not on disk.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cifscache/path.h"
#include "commands.h"

struct rescue {
    const struct invocation *invocation;
    struct target *target;
    const char *top;  /* the folder that corresponds to the destination */
    GHashTable *seen; /* paths */
    GQueue folders;   /* paths still to be searched */
    json_t *copies;
    bool is_complete;
};

static int copy_contents(int from, int to)
{
    static char bytes[1 << 20];
    struct stat source;
    ssize_t count;

    while ((count = read(from, bytes, sizeof(bytes))) > 0) {
        for (ssize_t done = 0, written; done < count; done += written) {
            written = write(to, bytes + done, count - done);
            if (written < 0)
                return -errno;
        }
    }
    if (count < 0 || fstat(from, &source) < 0)
        return -errno;
    futimens(to, (struct timespec[]){source.st_atim, source.st_mtim});
    return fsync(to) < 0 ? -errno : 0;
}

static int copy_file(const char *source, const char *copy)
{
    int from = open(source, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    if (from < 0)
        return -errno;

    int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = to < 0 ? -errno : copy_contents(from, to);
    if (to >= 0 && (close(to) < 0 || error)) {
        error = error ? error : -errno;
        unlink(copy);
    }
    close(from);
    return error;
}

static int copy_entry(const char *source, const char *copy)
{
    g_autofree char *folder = g_path_get_dirname(copy);
    g_autofree char *link = g_file_read_link(source, NULL);

    if (g_mkdir_with_parents(folder, 0700) < 0)
        return -errno;
    if (link)
        return symlink(link, copy) < 0 ? -errno : 0;
    return copy_file(source, copy);
}

/* A refused deletion, for one, leaves nothing to save; a refused write must be found. */
static void take(struct rescue *rescue, const char *path, bool holds_data)
{
    const char *source = target_local_path(rescue->target, path);
    struct stat file;
    int error = lstat(source, &file) < 0 ? -errno : 0;

    if ((error == -ENOENT && !holds_data) || !g_hash_table_add(rescue->seen, g_strdup(path)))
        return;
    if (!error && S_ISDIR(file.st_mode)) {
        g_queue_push_tail(&rescue->folders, g_strdup(path));
        return;
    }
    const char *rest = path_below(path, rescue->top);
    const char *copy = scratch(
        g_build_filename(rescue->invocation->destination, *rest ? rest : path_name(path), NULL));
    if (!error)
        error = copy_entry(source, copy);
    if (error)
        rescue->is_complete = complain("cannot copy %s to %s: %s", source, copy, error_text(error));
    else
        json_array_append_new(rescue->copies, json_string(scratch(g_utf8_make_valid(copy, -1))));
}

/* The files in a refused folder are not refused themselves: they wait for it. */
static void search(struct rescue *rescue, const char *folder)
{
    g_autoptr(json_t) entries = target_report(rescue->target, "ls", folder);

    rescue->is_complete &= entries != NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = raw_text_at(entry, "name");

        if (name_is_valid(name) && (flag_at(entry, "pending") || flag_at(entry, "directory")))
            take(rescue, scratch(path_join(folder, name)), false);
        scratch_clear();
    }
}

static void take_refused(struct rescue *rescue, const json_t *status)
{
    const json_t *problems = member_at(status, "problems");
    uint64_t listed = 0;

    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        const char *path = raw_text_at(problem, "path");

        if (!g_str_equal(raw_text_at(problem, "kind"), "refused"))
            continue;
        listed++;
        if (path_below(path, rescue->top))
            take(rescue, path, g_str_equal(raw_text_at(problem, "operation"), "write"));
        else if (path_below(rescue->top, path))
            take(rescue, rescue->top, false);
    }
    /* The report names only a hundred; the others have to be looked for. */
    if (listed < count_at(status, "refused"))
        take(rescue, rescue->top, false);
}

bool run_export(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) status = target_report(target, "status", NULL);
    g_autoptr(json_t) copies = json_array();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct rescue rescue = {
        invocation, target, target_path(target), seen, G_QUEUE_INIT, copies, true,
    };

    if (!status)
        return false;
    take_refused(&rescue, status);
    for (char *folder; (folder = g_queue_pop_head(&rescue.folders)); g_free(folder))
        search(&rescue, folder);

    if (invocation->json)
        print_json(copies, false);
    else if (!invocation->quiet && rescue.is_complete && !json_array_size(copies))
        puts("No refused files there.");
    else if (!invocation->quiet && json_array_size(copies))
        printf("Copied %s to %s\n", count_of(json_array_size(copies), "file"),
               shown(invocation->destination));
    return rescue.is_complete;
}
