/* What follows from all options together: their conflicts, and where this mount keeps its files. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "cifscache/attr.h"
#include "cifscache/local_path.h"
#include "cifscache/options.h"
#include "cifscache/path.h"
#include "cifscache/state_file.h"
#include "cifscache/user_text.h"
#include "login.h"

/*
 * "server_share_HASH". Pending writes are found again by this name, so it must never change for a
 * given share and login.
 */
static char *subfolder_name(const struct config *config)
{
    const struct login *login = &config->login;
    g_autofree char *place =
        g_strdup_printf("%s\n%u\n%s\n%s\n", config->server, config->port ? config->port : SMB_PORT,
                        config->share, config->folder);
    g_autofree char *account = g_strconcat(login->domain, "\\", login->username, NULL);
    g_autofree char *folded_place = name_fold(place);
    /* Kerberos tells principals apart by case. */
    g_autofree char *who = config->security == SECURITY_KERBEROS
                               ? g_strconcat("krb5\n", login->username, NULL)
                               : name_fold(account);
    g_autofree char *snapshot = config->snapshot ? snapshot_name(config->snapshot) : NULL;
    g_autofree char *identity =
        g_strjoin("", folded_place, who, snapshot ? "\n" : NULL, snapshot, NULL);
    g_autofree char *server = subfolder_label(config->server, false);
    g_autofree char *share = subfolder_label(config->share, true);

    return g_strdup_printf("%s_%s_%016" PRIx64, server, share,
                           XXH3_64bits(identity, strlen(identity)));
}

static int resolve(char **path, char *const *opaque, char **cause)
{
    char *resolved = local_path_resolve(*path, opaque);

    if (!resolved)
        return fail_with(-errno, cause, "cannot resolve %s: %s", *path, g_strerror(errno));
    g_free(*path);
    *path = resolved;
    return 0;
}

/* Resolves a path that the daemon writes to: through its own mount, that would deadlock. */
static int place_outside(const struct config *config, char **path, const char *option, char **cause)
{
    char *opaque[] = {config->mount_point, NULL};
    int error = resolve(path, opaque, cause);

    if (!error && local_path_below(*path, config->mount_point))
        return fail_with(-EINVAL, cause,
                         "a mount on %s would cover %s; move that with %s=", config->mount_point,
                         *path, option);
    return error;
}

static bool is_covered(const struct config *config, const char *path)
{
    char *opaque[] = {config->mount_point, NULL};
    g_autofree char *resolved = local_path_resolve(path, opaque);

    return resolved && local_path_below(resolved, config->mount_point);
}

char *config_default_cache_dir(void)
{
    return g_build_filename(geteuid() ? g_get_user_cache_dir() : "/var/cache", "cifscache", NULL);
}

char *config_default_state_dir(void)
{
    const char *home = g_getenv("XDG_STATE_HOME");

    if (geteuid() == 0)
        return g_strdup("/var/lib/cifscache");
    if (home && g_path_is_absolute(home))
        return g_build_filename(home, "cifscache", NULL);
    return g_build_filename(g_get_home_dir(), ".local/state/cifscache", NULL);
}

static int check_metrics_folder(const char *file, char **cause)
{
    g_autofree char *folder = g_path_get_dirname(file);

    if (access(folder, W_OK | X_OK) < 0)
        return fail_with(-EINVAL, cause, "metrics_file: cannot write to %s: %s", folder,
                         g_strerror(errno));
    if (g_file_test(file, G_FILE_TEST_EXISTS) && !g_file_test(file, G_FILE_TEST_IS_REGULAR))
        return fail_with(-EINVAL, cause, "metrics_file: %s is not a regular file", file);
    return 0;
}

static int place_files(struct config *config, char **cause)
{
    if (!config->cache_dir)
        config->cache_dir = config_default_cache_dir();
    if (!config->state_dir)
        config->state_dir = config_default_state_dir();

    int error = resolve(&config->mount_point, NULL, cause);
    if (!error)
        error = place_outside(config, &config->cache_dir, "cache_dir", cause);
    if (!error)
        error = place_outside(config, &config->state_dir, "state_dir", cause);
    if (!error && config->metrics_file)
        error = place_outside(config, &config->metrics_file, "metrics_file", cause);
    if (error)
        return error;
    if (local_path_below(config->state_dir, config->cache_dir))
        return fail_with(-EINVAL, cause,
                         "state_dir must lie outside cache_dir: "
                         "the cache may be deleted, but pending writes may not");
    /* Once it is covered, reading it again would ask the server that refuses us. */
    if (config->credentials_file && is_covered(config, config->credentials_file))
        g_clear_pointer(&config->credentials_file, g_free);
    return 0;
}

static int enter_subfolder(const struct config *config, char **folder, char **cause)
{
    g_autofree char *name = config->adopt ? g_strdup(config->adopt) : subfolder_name(config);
    g_autofree char *parent = *folder;

    *folder = g_build_filename(parent, name, NULL);
    if (local_path_below(config->mount_point, *folder))
        return fail_with(-EINVAL, cause, "the mount point lies in this mount's own folder %s",
                         *folder);
    return 0;
}

/* Changes that went to another share would land on files that merely have the same paths. */
static int check_adoption(const struct config *config, char **cause)
{
    if (!g_file_test(config->state_dir, G_FILE_TEST_IS_DIR))
        return fail_with(-EINVAL, cause, "adopt: there is no %s; see cifscachectl caches",
                         config->state_dir);
    if (!state_is_of_share(config->state_dir, config->source))
        return fail_with(-EINVAL, cause, "adopt: %s belongs to another share or folder than %s",
                         config->adopt, config->source);
    return 0;
}

/* mount(8) passes `rw` unasked, so that is no contradiction. */
static int adapt_to_snapshot(struct config *config, char **cause)
{
    if (config->adopt)
        return fail_with(-EINVAL, cause, "a snapshot can take no changes, so leave out adopt");
    if (config->backend == BACKEND_LIBRARY || !g_str_has_prefix(config->max_protocol, "SMB"))
        return fail_with(-EINVAL, cause, "snapshot needs vers=2.0 or later, and the smb2 backend");
    config->backend = BACKEND_SMB2;
    config->read_only = true;
    config->watch = config->writeback = config->inotify = false;
    return 0;
}

int options_finish(struct options *options, const char *mount_point, char **cause)
{
    struct config *config = options->config;

    if (!*mount_point)
        return fail_with(-EINVAL, cause, "the mount point is empty");
    if (config->seal && !g_str_has_prefix(config->max_protocol, "SMB3"))
        return fail_with(-EINVAL, cause, "seal needs vers=3.0 or later");
    if (config->domain_auto && !g_str_has_prefix(config->max_protocol, "SMB"))
        log_warning("domainauto has no effect: it needs vers=2.0 or later");
    config->mount_point = g_strdup(mount_point);

    int error = config->snapshot ? adapt_to_snapshot(config, cause) : 0;
    if (!error)
        error = place_files(config, cause);
    if (!error && config->metrics_file && !options->is_inherited)
        error = check_metrics_folder(config->metrics_file, cause);
    if (!error)
        error = login_complete(options, cause);
    if (!error)
        error = enter_subfolder(config, &config->cache_dir, cause);
    if (!error)
        error = enter_subfolder(config, &config->state_dir, cause);
    return error || !config->adopt ? error : check_adoption(config, cause);
}
