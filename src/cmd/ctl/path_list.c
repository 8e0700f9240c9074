/*
 * The lists of `warm --from`. People write them by hand, with find, or with "Copy as path" on
 * Windows, so a line may be quoted, use backslashes, or name the share instead of the mount point.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cifscache/local_path.h"
#include "cifscache/path.h"
#include "cifscache/user_text.h"
#include "figures.h"
#include "targets.h"

#define LIST_BYTES_MAX (100 << 20)

static char *unquoted(char *line)
{
    size_t length = strlen(g_strstrip(line));

    if (length < 2 || !strchr("\"'", *line) || line[length - 1] != *line)
        return line;
    line[length - 1] = '\0';
    return line + 1;
}

/* //server/share/file on this machine. Of several mounts of the share, the one that we are in. */
static char *through_mount(const struct targets *targets, const char *unc)
{
    g_autofree char *here = getcwd(NULL, 0);
    char *local = NULL;

    for (unsigned i = 0; i < targets->table.entries->len; i++) {
        const struct mount_entry *mount = targets->table.entries->pdata[i];
        const char *rest = mount->is_ours && !*mount->root ? path_below(unc, mount->source) : NULL;

        if (rest && (!local || (here && local_path_below(here, mount->point)))) {
            g_free(local);
            local = g_strconcat(mount->point, rest, NULL);
        }
    }
    return local;
}

static bool add_line(struct targets *targets, char *line, const char *origin)
{
    /* Folders such as #recycle exist, so a comment needs a space after its mark. */
    if (!*g_strstrip(line) || (*line == '#' && (!line[1] || strchr(" \t#", line[1]))))
        return true;

    char *path = g_strdelimit(unquoted(line), "\\", '/');
    bool is_file_url = g_str_has_prefix(path, "file:///");
    g_autofree char *decoded = NULL;

    if (is_file_url || g_str_has_prefix(path, "smb://")) {
        path = decoded = g_uri_unescape_string(strchr(path, ':') + (is_file_url ? 3 : 1), NULL);
        if (!path)
            return complain("%sthe URL has a bad escape", origin);
    }
    if (g_ascii_isalpha(*path) && g_str_has_prefix(path + 1, ":/"))
        return complain("%s%.2s is a Windows drive; put the mount point in its place", origin,
                        path);

    g_autofree char *mounted = g_str_has_prefix(path, "//") ? through_mount(targets, path) : NULL;
    return targets_add(targets, mounted ? mounted : path, origin);
}

static GPtrArray *split_at_nuls(char *text, size_t length)
{
    GPtrArray *paths = g_ptr_array_new();

    for (char *path = text; path < text + length; path += strlen(path) + 1)
        g_ptr_array_add(paths, path);
    return paths;
}

static bool add_lines(struct targets *targets, const char *file, GPtrArray *lines, bool verbatim)
{
    unsigned complaints = 0;

    if (lines->len > CONTROL_PATHS_MAX)
        return complain("%s has more than %s", file, count_of(CONTROL_PATHS_MAX, "line"));
    for (unsigned i = 0; i < lines->len; i++) {
        g_autofree char *origin = g_strdup_printf("%s:%u: ", file, i + 1);

        complaints += verbatim ? !targets_add(targets, lines->pdata[i], origin)
                               : !add_line(targets, lines->pdata[i], origin);
        if (complaints == COMPLAINTS_MAX)
            return complain("%stoo many bad lines; the rest are left out", origin);
    }
    return !complaints;
}

bool targets_add_list(struct targets *targets, const char *file, bool nul_separated)
{
    g_autofree char *text = NULL;
    g_autofree char *cause = NULL;
    size_t length = 0;
    int fd = g_str_equal(file, "-") ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? -errno : text_read(fd, LIST_BYTES_MAX, &text, &length);

    if (fd >= 0)
        close(fd);
    if (error == -EFBIG)
        return complain("%s is larger than %s", file, size_text(LIST_BYTES_MAX));
    if (!text)
        return complain("%s: %s", file, g_strerror(-error));

    g_autoptr(GPtrArray) lines =
        nul_separated ? split_at_nuls(text, length) : text_lines(text, length, &cause);
    if (!lines)
        return complain("%s: %s%s", file, cause,
                        length && !text[length - 1] ? ", or give --null if it is from -print0"
                                                    : "");
    return add_lines(targets, file, lines, nul_separated);
}
