#include "cifscache/state_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cifscache/log.h"
#include "cifscache/path.h"

#define VERSION "1"
#define NOTE_NAME "share"
#define HASH_GLOB "_????????????????"
#define SERVER_LABEL_BYTES 48
#define SHARE_LABEL_BYTES 32

enum note_line {
    NOTE_SOURCE,
    NOTE_CACHE,
    NOTE_TOTAL,
    NOTE_FREE,
    NOTE_LINES,
};

int state_file_load(const char *state_dir, const char *name, char ***lines, char **cause)
{
    g_autofree char *file = g_build_filename(state_dir, name, NULL);
    g_autofree char *header = g_strconcat("cifscache ", name, " ", NULL);
    g_autofree char *text = NULL;
    g_autoptr(GError) error = NULL;

    *lines = NULL;
    if (!g_file_test(file, G_FILE_TEST_EXISTS))
        return 0;
    /* The next save would overwrite what could not be read. */
    if (!g_file_get_contents(file, &text, NULL, &error)) {
        *cause = g_strdup_printf("cannot load the %s: %s", name, error->message);
        return -EIO;
    }

    g_auto(GStrv) all = g_strsplit(text, "\n", -1);
    if (!all[0] || !g_str_has_prefix(all[0], header)) {
        log_warning("%s is damaged, and counts as empty", file);
        return 0;
    }
    if (!g_str_equal(all[0] + strlen(header), VERSION)) {
        *cause = g_strdup_printf("%s was written by a newer cifscache", file);
        return -EPROTONOSUPPORT;
    }
    *lines = g_strdupv(all + 1);
    return 0;
}

int state_file_save(const char *state_dir, const char *name, const char *text)
{
    g_autofree char *file = g_build_filename(state_dir, name, NULL);
    g_autofree char *whole = g_strconcat("cifscache ", name, " " VERSION "\n", text, NULL);
    g_autoptr(GError) error = NULL;

    g_mkdir_with_parents(state_dir, 0700);
    if (g_file_set_contents_full(file, whole, -1,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
                                 &error))
        return 0;
    log_error("cannot save the %s: %s", name, error->message);
    return error->code == G_FILE_ERROR_NOSPC ? -ENOSPC : -EIO;
}

int share_note_load(const char *state_dir, struct share_note *note, char **cause)
{
    g_auto(GStrv) lines = NULL;
    int error = state_file_load(state_dir, NOTE_NAME, &lines, cause);

    *note = (struct share_note){0};
    if (lines && g_strv_length(lines) >= NOTE_LINES)
        *note = (struct share_note){
            g_strcompress(lines[NOTE_SOURCE]),
            g_strcompress(lines[NOTE_CACHE]),
            g_ascii_strtoull(lines[NOTE_TOTAL], NULL, 10),
            g_ascii_strtoull(lines[NOTE_FREE], NULL, 10),
        };
    return error;
}

int share_note_save(const char *state_dir, const struct share_note *note)
{
    g_autofree char *source = g_strescape(note->source, NULL);
    g_autofree char *cache_dir = g_strescape(note->cache_dir, NULL);
    g_autofree char *text = g_strdup_printf("%s\n%s\n%" PRIu64 "\n%" PRIu64 "\n", source, cache_dir,
                                            note->total_bytes, note->free_bytes);

    return state_file_save(state_dir, NOTE_NAME, text);
}

void share_note_clear(struct share_note *note)
{
    g_free(note->source);
    g_free(note->cache_dir);
}

char *subfolder_label(const char *name, bool is_share)
{
    g_autofree char *folded = name_fold(name);
    g_autofree char *start = g_strndup(folded, is_share ? SHARE_LABEL_BYTES : SERVER_LABEL_BYTES);

    return g_strcanon(g_ascii_strdown(start, -1), G_CSET_a_2_z G_CSET_DIGITS "-.", '_');
}

bool subfolder_name_is_valid(const char *name)
{
    const char *hash = strrchr(name, '_');

    return g_pattern_match_simple("*_*" HASH_GLOB, name) && !strchr(name, '/') &&
           strspn(hash + 1, "0123456789abcdef") == strlen(HASH_GLOB) - 1;
}

/* "share/folder" of "//server/share/folder". */
static const char *after_server(const char *source)
{
    const char *slash = strchr(source + strspn(source, "/"), '/');

    return slash ? slash + 1 : "";
}

/* The first release left no note, so there only the name of the share can be compared. */
bool state_is_of_share(const char *state_dir, const char *source)
{
    __attribute__((cleanup(share_note_clear))) struct share_note note;
    g_autofree char *cause = NULL;
    const char *place = after_server(source);

    if (share_note_load(state_dir, &note, &cause))
        return false;
    if (note.source)
        return name_equal_folded(after_server(note.source), place);

    g_autofree char *share = g_strndup(place, strcspn(place, "/"));
    g_autofree char *label = subfolder_label(share, true);
    g_autofree char *glob = g_strconcat("*_", label, HASH_GLOB, NULL);
    return g_pattern_match_simple(glob, state_dir);
}
