/*
 * The names that this mount makes up on the server. A silly name holds the identity of the journal
 * and of this run, so a mount removes what it left behind itself, and never what another is using.
 */
#include <inttypes.h>
#include <string.h>

#include "private.h"

#define REPLACED_PREFIX ".cifscache-old-"
#define UNLINKED_PREFIX ".cifscache-gone-"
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

static char *prefix_of(struct fs *fs, enum silly kind, bool of_this_run)
{
    const char *prefix = kind == SILLY_REPLACED ? REPLACED_PREFIX : UNLINKED_PREFIX;
    uint64_t identity = journal_identity(fs->journal);

    if (of_this_run)
        return g_strdup_printf("%s%016" PRIx64 "-%08" PRIx32 "-", prefix, identity, fs->tree->run);
    return g_strdup_printf("%s%016" PRIx64 "-", prefix, identity);
}

static bool has_prefix(struct fs *fs, const char *name, enum silly kind, bool of_this_run)
{
    g_autofree char *prefix = prefix_of(fs, kind, of_this_run);

    return g_str_has_prefix(name, prefix);
}

char *silly_name_new(struct fs *fs, enum silly kind)
{
    g_autofree char *prefix = prefix_of(fs, kind, true);

    return g_strdup_printf("%s%" PRIu32, prefix, ++fs->tree->hidden_names);
}

void silly_inherit(struct fs *fs, const char *name)
{
    g_hash_table_add(fs->tree->inherited_names, g_strdup(name));
}

bool silly_is_unlinked(const char *name)
{
    return g_str_has_prefix(name, UNLINKED_PREFIX);
}

bool silly_is_replaced(const char *name)
{
    return g_str_has_prefix(name, REPLACED_PREFIX);
}

bool silly_is_left_over(struct fs *fs, const char *name)
{
    return has_prefix(fs, name, SILLY_UNLINKED, false) &&
           !has_prefix(fs, name, SILLY_UNLINKED, true);
}

/* A replaced target that no change will see to stays in sight: it may be the only copy. */
bool name_is_hidden(struct fs *fs, const char *name)
{
    return silly_is_unlinked(name) || stand_in_is_hidden(fs, name) ||
           (silly_is_replaced(name) && (has_prefix(fs, name, SILLY_REPLACED, true) ||
                                        g_hash_table_contains(fs->tree->inherited_names, name)));
}
