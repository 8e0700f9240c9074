#include "cifscache/config.h"

#include <string.h>
#include <unistd.h>

#include "cifscache/path.h"
#include "credentials.h"

#define MEBIBYTE (UINT64_C(1) << 20)
#define GIBIBYTE (UINT64_C(1) << 30)

struct config *config_new(void)
{
    struct config *config = g_new(struct config, 1);

    *config = (struct config){
        .folder = g_strdup(""),
        .login = {g_strdup(""), g_strdup(""), g_strdup("")},
        .cruid = getuid(),
        .min_protocol = "SMB2_02",
        .max_protocol = "SMB3_11",
        .fuse_options = g_ptr_array_new_with_free_func(g_free),
        .uid = getuid(),
        .gid = getgid(),
        .file_mode = 0755,
        .dir_mode = 0755,
        .file_actimeo = ACTIMEO_DEFAULT,
        .dir_actimeo = ACTIMEO_DEFAULT,
        .timeout = 15 * SECOND,
        .user_xattr = true,
        .sparse = true,
        .prefetch = true,
        .watch = true,
        .compounds = true,
        .leases = true,
        .strict_sync = true,
        .offline = true,
        .cache_size = 10 * GIBIBYTE,
        .journal_size = 10 * GIBIBYTE,
        .min_free_percent = 5,
        .connections = 4,
        .readahead = 64 * MEBIBYTE,
        .nocache = g_ptr_array_new_with_free_func(g_free),
        .log_level = LEVEL_INFO,
    };
    return config;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    g_free(config->source);
    g_free(config->server);
    g_free(config->share);
    g_free(config->folder);
    g_free(config->address);
    login_clear(&config->login);
    g_free(config->credentials_file);
    g_free(config->ticket_cache);
    g_free(config->mount_point);
    g_ptr_array_unref(config->fuse_options);
    g_free(config->cache_dir);
    g_free(config->state_dir);
    g_free(config->adopt);
    g_free(config->journal_dir);
    g_ptr_array_unref(config->nocache);
    g_free(config->metrics_file);
    g_free(config);
}

void config_current_login(const struct config *config, struct login *login)
{
    struct login saved = {0};
    g_autofree char *cause = NULL;

    *login = (struct login){
        g_strdup(config->login.username),
        g_strdup(config->login.password),
        g_strdup(config->login.domain),
    };
    if (!config->credentials_file)
        return;
    if (credentials_read(config->credentials_file, &saved, &cause) < 0) {
        log_seldom("%s", cause);
        return;
    }
    if (config->username_is_fixed)
        g_clear_pointer(&saved.username, g_free);
    if (config->domain_is_fixed)
        g_clear_pointer(&saved.domain, g_free);
    login_overlay(login, &saved);
    login_clear(&saved);
}

/* A glob with a slash starts at the root; one without fits a name at any depth. */
static bool glob_matches(const char *glob, const char *folded_path)
{
    g_autofree char *pattern = name_fold(glob);
    bool anchored = strchr(pattern, '/');
    g_autofree char *path = g_strdup(folded_path);

    for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
        *end = '\0';
        if (g_pattern_match_simple(pattern + (*pattern == '/'), anchored ? path : path_name(path)))
            return true;
    }
    return false;
}

bool config_is_nocache(const struct config *config, const char *path)
{
    if (!config->nocache || !config->nocache->len)
        return false;

    g_autofree char *folded = name_fold(path);
    for (unsigned i = 0; i < config->nocache->len; i++) {
        if (glob_matches(config->nocache->pdata[i], folded))
            return true;
    }
    return false;
}
