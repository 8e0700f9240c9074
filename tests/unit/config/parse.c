#include "parse.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct config *latest;

int enter_scratch(void **state)
{
    *state = g_dir_make_tmp("cifscache-config-XXXXXX", NULL);
    unsetenv("PASSWD");
    unsetenv("PASSWD_FD");
    unsetenv("PASSWD_FILE");
    setenv("USER", "local", 1);
    return chdir(*state);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *file,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
    return remove(path);
}

int leave_scratch(void **state)
{
    g_autofree char *folder = *state;

    g_clear_pointer(&latest, config_free);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static char *parse(const char *source, const char *point, const char *text)
{
    char *cause = NULL;

    config_free(latest);
    latest = config_new();

    struct options options = {.config = latest};
    if (options_set_source(&options, source, &cause) == 0 &&
        options_parse(&options, text, &cause) == 0)
        options_finish(&options, point, &cause);
    return cause;
}

const struct config *accepted_at(const char *source, const char *point, const char *options)
{
    g_autofree char *cause = parse(source, point, options);

    if (cause)
        fail_msg("%s %s: %s", source, options, cause);
    return latest;
}

void refused_at(const char *source, const char *point, const char *options, const char *saying)
{
    g_autofree char *cause = parse(source, point, options);

    if (!cause || !strstr(cause, saying) || strstr(cause, "SECRET"))
        fail_msg("%s %s: %s", source, options, cause ? cause : "accepted");
}

const struct config *accepted(const char *options)
{
    g_autofree char *all = g_strconcat("guest,", options, NULL);

    return accepted_at("//server/share", "mnt", all);
}

void refused(const char *options, const char *saying)
{
    g_autofree char *all = g_strconcat("guest,", options, NULL);

    refused_at("//server/share", "mnt", all, saying);
}

void put_file(const char *name, const char *text)
{
    assert_true(g_file_set_contents(name, text, -1, NULL));
}
