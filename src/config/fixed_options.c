/* What the kernel is told once, and what else a mount cannot change between two daemons. */
#include <unistd.h>

#include "cifscache/config.h"

#define WRITES_PER_JOURNAL_MIN 8
#define KERNEL_WRITE_MAX (UINT64_C(1) << 20)

static bool has_flag(GPtrArray *flags, const char *name)
{
    return g_ptr_array_find_with_equal_func(flags, name, g_str_equal, NULL);
}

static void add_flag(GPtrArray *flags, const char *name)
{
    if (!has_flag(flags, name))
        g_ptr_array_add(flags, (char *)name);
}

GPtrArray *config_kernel_flags(const struct config *config)
{
    static const char *const defaults[] = {"nosuid", "nodev", "exec", "async", NULL};
    GPtrArray *flags = g_ptr_array_new();

    for (unsigned i = 0; i < config->fuse_options->len; i++) {
        if (!g_strv_contains(defaults, config->fuse_options->pdata[i]))
            add_flag(flags, config->fuse_options->pdata[i]);
    }
    /* Of these two the last counts. */
    guint sync;
    guint async;
    if (g_ptr_array_find_with_equal_func(config->fuse_options, "sync", g_str_equal, &sync) &&
        g_ptr_array_find_with_equal_func(config->fuse_options, "async", g_str_equal, &async) &&
        async > sync)
        g_ptr_array_remove(flags, config->fuse_options->pdata[sync]);
    /* The kernel would refuse the replayed calls, so then the filesystem refuses the others. */
    if (config->read_only && !config->inotify)
        add_flag(flags, "ro");
    /* The mount table shows the first as the second, and a remount repeats that. */
    guint other;
    if (!has_flag(flags, "allow_root") && geteuid() == 0)
        add_flag(flags, "allow_other");
    else if (has_flag(flags, "allow_root") &&
             g_ptr_array_find_with_equal_func(flags, "allow_other", g_str_equal, &other))
        g_ptr_array_remove_index(flags, other);
    /* Wherever other users can come in, the modes must hold for them. */
    if (!config->noperm && (has_flag(flags, "allow_other") || has_flag(flags, "allow_root")))
        add_flag(flags, "default_permissions");
    return flags;
}

uint64_t config_largest_write(const struct config *config)
{
    return MIN(KERNEL_WRITE_MAX,
               config->writeback ? config->journal_size / WRITES_PER_JOURNAL_MIN : UINT64_MAX);
}

static const char *find_flag_of_only(const struct config *one, const struct config *other)
{
    g_autoptr(GPtrArray) ones = config_kernel_flags(one);
    g_autoptr(GPtrArray) others = config_kernel_flags(other);

    for (unsigned i = 0; i < ones->len; i++) {
        if (!has_flag(others, ones->pdata[i]))
            return ones->pdata[i];
    }
    return NULL;
}

static bool has_nocache(const struct config *config)
{
    return config->nocache && config->nocache->len;
}

static bool differ_in_parent(const char *one, const char *other)
{
    g_autofree char *first = g_path_get_dirname(one);
    g_autofree char *second = g_path_get_dirname(other);

    return !g_str_equal(first, second);
}

const char *config_find_fixed_change(const struct config *old, const struct config *new)
{
    const struct {
        bool differs;
        const char *name;
    } checks[] = {
        {old->snapshot != new->snapshot, "snapshot"},
        {old->read_only != new->read_only, new->read_only ? "ro" : "rw"},
        {old->inotify != new->inotify, "inotify"},
        {old->nobrl != new->nobrl, new->nobrl ? "nobrl" : "brl"},
        {old->noperm != new->noperm, new->noperm ? "noperm" : "perm"},
        {old->cache != new->cache, "cache"},
        {old->passthrough != new->passthrough, "passthrough"},
        /* A smaller cache would evict parts of files that the kernel is reading. */
        {old->passthrough && new->cache_size < old->cache_size, "cache_size"},
        {old->read_only && has_nocache(old) != has_nocache(new), "nocache"},
        {!old->dir_actimeo != !new->dir_actimeo, "actimeo=0"},
        {config_largest_write(new) < config_largest_write(old), "journal_size"},
        {old->mapping != new->mapping, "mapposix and mapchars"},
        {old->mfsymlinks != new->mfsymlinks, "mfsymlinks"},
        {old->noserverino != new->noserverino, new->noserverino ? "noserverino" : "serverino"},
        {!g_str_equal(old->folder, new->folder), "prefixpath"},
        {(old->port ? old->port : SMB_PORT) != (new->port ? new->port : SMB_PORT), "port"},
        {old->security != new->security, "sec"},
        /* A connection that holds locks is handed over as it is. */
        {!old->seal && new->seal, "seal"},
        {!old->seal && !old->sign && new->sign, "sign"},
        {g_strcmp0(old->adopt, new->adopt) != 0, "adopt"},
        {differ_in_parent(old->cache_dir, new->cache_dir), "cache_dir"},
        {differ_in_parent(old->state_dir, new->state_dir), "state_dir"},
        {!g_str_equal(old->cache_dir, new->cache_dir), "username and domain"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        if (checks[i].differs)
            return checks[i].name;
    }
    return find_flag_of_only(new, old) ?: find_flag_of_only(old, new);
}
