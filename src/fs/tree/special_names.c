/*
 * The names that this mount makes up on the server.
 *
 * A silly name is the file's own, a marker, and a tag. The tag holds the identity of the journal
 * and of this run, so a mount removes what it left behind itself, and never what another is using.
 * Names that begin with the marker come from earlier releases.
 */
#include <inttypes.h>
#include <string.h>

#include "private.h"

#define REPLACED_MARKER ".cifscache-old-"
#define UNLINKED_MARKER ".cifscache-gone-"
#define STAGED_MARKER ".cifscache-part-"
#define IDENTITY_DIGITS 16
#define RUN_DIGITS 8
#define HOST_CHARACTERS_MAX 32
#define STAND_IN_PREFIX "cifscache-"
#define HINT_BYTES_MAX 48
#define EXTENSION_BYTES_MAX 16
/* Leaves room for the rest within the 255 bytes that most servers allow. */
#define STEM_BYTES_MAX 170

/* It keeps nothing that a server might refuse: no dot, no unusual letter, no great length. */
static char *stand_in_path(const char *path, int64_t diverted_at)
{
    const char *name = path_name(path);
    g_autofree char *hint = g_strndup(name, HINT_BYTES_MAX);

    g_strcanon(hint, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    return g_strdup_printf("%.*s" STAND_IN_PREFIX "%s-%" PRIx64, (int)(name - path), path, hint,
                           -(uint64_t)diverted_at);
}

char *diverted_path(const char *path, int64_t diverted_at)
{
    if (diverted_at <= 0)
        return diverted_at ? stand_in_path(path, diverted_at) : g_strdup(path);

    const char *name = path_name(path);
    const char *extension = strrchr(name, '.');
    if (!extension || extension == name || strlen(extension) > EXTENSION_BYTES_MAX)
        extension = name + strlen(name);

    const char *stem_end = extension;
    while (stem_end - name > STEM_BYTES_MAX)
        stem_end = g_utf8_prev_char(stem_end);

    g_autofree char *host = g_strndup(g_get_host_name(), HOST_CHARACTERS_MAX);
    host[strcspn(host, ".")] = '\0';
    g_strcanon(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_", '_');

    time_t seconds = ticks_to_timespec(diverted_at).tv_sec;
    struct tm date = {0};
    char stamp[32] = "";
    gmtime_r(&seconds, &date);
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &date);
    return g_strdup_printf("%.*s.conflict-%s-%s%s", (int)(stem_end - path), path, host, stamp,
                           extension);
}

void stand_in_set_hidden(struct fs *fs, int64_t diverted_at, bool hidden)
{
    if (hidden && diverted_at < 0)
        g_hash_table_add(fs->tree->stand_in_times, g_memdup2(&diverted_at, sizeof(diverted_at)));
    else
        g_hash_table_remove(fs->tree->stand_in_times, &diverted_at);
}

static bool stand_in_is_hidden(struct fs *fs, const char *name)
{
    if (!g_str_has_prefix(name, STAND_IN_PREFIX))
        return false;

    int64_t diverted_at = (int64_t)-g_ascii_strtoull(strrchr(name, '-') + 1, NULL, 16);
    return g_hash_table_contains(fs->tree->stand_in_times, &diverted_at);
}

static const char *marker_of(enum silly kind)
{
    return (const char *const[]){REPLACED_MARKER, UNLINKED_MARKER, STAGED_MARKER}[kind];
}

static const char *skip_hex(const char *text, size_t digits)
{
    return text && strspn(text, "0123456789abcdef") == digits && text[digits] == '-'
               ? text + digits + 1
               : NULL;
}

/* What follows the marker in a silly name of that kind, or NULL if it is none. */
static const char *tag_of(const char *name, enum silly kind)
{
    const char *marker = g_strrstr(name, marker_of(kind));
    const char *tag = marker ? marker + strlen(marker_of(kind)) : NULL;
    const char *number = skip_hex(skip_hex(tag, IDENTITY_DIGITS), RUN_DIGITS);

    return marker == name || (number && *number && !number[strspn(number, G_CSET_DIGITS)]) ? tag
                                                                                           : NULL;
}

static char *own_tag(struct fs *fs)
{
    return g_strdup_printf("%0*" PRIx64 "-%0*" PRIx32 "-", IDENTITY_DIGITS,
                           journal_identity(fs->journal), RUN_DIGITS, fs->tree->record->run);
}

static bool is_own(struct fs *fs, const char *name, enum silly kind, bool of_this_run)
{
    const char *tag = tag_of(name, kind);
    g_autofree char *own = tag ? own_tag(fs) : NULL;

    return tag && strncmp(tag, own, of_this_run ? strlen(own) : IDENTITY_DIGITS + 1) == 0;
}

static char *silly_name(enum silly kind, const char *name, const char *tag, uint64_t number)
{
    const char *old_tag = tag_of(name, SILLY_UNLINKED);
    const char *end = old_tag ? old_tag - strlen(UNLINKED_MARKER) : name + strlen(name);

    /* Servers hide or refuse names that begin with a dot. */
    while (name < end && *name == '.')
        name++;
    while (end - name > STEM_BYTES_MAX)
        end = g_utf8_prev_char(end);
    return g_strdup_printf("%s%.*s%s%s%" PRIu64, name < end ? "" : "_", (int)(end - name), name,
                           marker_of(kind), tag, number);
}

char *silly_name_new(struct fs *fs, enum silly kind, const char *name)
{
    g_autofree char *tag = own_tag(fs);

    return silly_name(kind, name, tag, ++fs->tree->record->hidden_names);
}

char *stage_path(struct fs *fs, const char *path, uint64_t change_id)
{
    g_autofree char *directory = path_parent(path);
    g_autofree char *tag = g_strdup_printf("%0*" PRIx64 "-%0*d-", IDENTITY_DIGITS,
                                           journal_identity(fs->journal), RUN_DIGITS, 0);
    g_autofree char *name = silly_name(SILLY_STAGED, path_name(path), tag, change_id);

    return path_join(directory, name);
}

void silly_inherit(struct fs *fs, const char *name)
{
    g_hash_table_add(fs->tree->inherited_names, g_strdup(name));
}

bool silly_is_unlinked(const char *name)
{
    return tag_of(name, SILLY_UNLINKED);
}

bool silly_is_replaced(const char *name)
{
    return tag_of(name, SILLY_REPLACED);
}

bool silly_is_left_over(struct fs *fs, const char *name)
{
    return is_own(fs, name, SILLY_STAGED, false) ||
           (is_own(fs, name, SILLY_UNLINKED, false) && !is_own(fs, name, SILLY_UNLINKED, true));
}

/* A replaced target that no change will see to stays in sight: it may be the only copy. */
bool name_is_hidden(struct fs *fs, const char *name)
{
    return strstr(name, STAND_IN_PREFIX) &&
           (silly_is_unlinked(name) || tag_of(name, SILLY_STAGED) || stand_in_is_hidden(fs, name) ||
            is_own(fs, name, SILLY_REPLACED, true) ||
            g_hash_table_contains(fs->tree->inherited_names, name));
}
