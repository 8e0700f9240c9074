#include "option_appliers.h"

#include <errno.h>
#include <string.h>

#include "cifscache/attr.h"
#include "cifscache/state_file.h"
#include "credentials.h"
#include "unc.h"
#include "values.h"

#define CONNECTIONS_MAX 256
#define NOCACHE_MAX 256
#define TIMEOUT_MIN (100 * MILLISECOND)

#define FIELD(type, use) (*(type *)((char *)(use)->config + (use)->row->field))

static bool is_word(const char *typed, const char *word)
{
    return g_ascii_strcasecmp(typed, word) == 0;
}

/* A shell leaves the ~ of "-o credentials=~/.smb" alone. */
static char *path_of(const struct option_use *use)
{
    const char *path = use->value;
    if (g_str_has_prefix(path, "~/"))
        return g_build_filename(g_get_home_dir(), path + 2, NULL);
    return *path && *path != '/' && use->options->folder
               ? g_build_filename(use->options->folder, path, NULL)
               : g_strdup(path);
}

int apply_username(const struct option_use *use)
{
    if (strlen(use->value) > LOGIN_FIELD_MAX)
        return -EINVAL;
    if (!*use->value)
        return 0;
    use->config->username_is_fixed = true;
    if (login_set_user(&use->config->login, use->value))
        use->config->domain_is_fixed = true;
    return 0;
}

int apply_password(const struct option_use *use)
{
    if (strlen(use->value) > LOGIN_FIELD_MAX)
        return -EINVAL;
    if (!use->options->password_is_from_file)
        secret_set(&use->config->login.password, use->value);
    use->options->has_password = true;
    return 0;
}

int apply_domain(const struct option_use *use)
{
    if (strlen(use->value) > LOGIN_FIELD_MAX)
        return -EINVAL;
    secret_set(&use->config->login.domain, use->value);
    use->config->domain_is_fixed = true;
    return 0;
}

int apply_credentials(const struct option_use *use)
{
    if (use->options->is_inherited)
        return 0;
    struct config *config = use->config;
    g_autofree char *path = path_of(use);
    struct login saved = {0};
    int error = *path ? credentials_read(path, &saved, use->cause) : -EINVAL;

    if (error)
        return error;
    login_overlay(&config->login, &saved);
    config->username_is_fixed &= !saved.username;
    config->domain_is_fixed &= !saved.domain;
    if (saved.password)
        use->options->has_password = use->options->password_is_from_file = true;
    login_clear(&saved);

    /* A pipe, or a file behind one of our descriptors, cannot be read a second time. */
    g_clear_pointer(&config->credentials_file, g_free);
    if (!g_str_has_prefix(path, "/dev/fd/") && !g_str_equal(path, "/dev/stdin") &&
        g_file_test(path, G_FILE_TEST_IS_REGULAR))
        config->credentials_file = g_canonicalize_filename(path, NULL);
    return 0;
}

int apply_guest(const struct option_use *use)
{
    use->options->guest = true;
    return 0;
}

int apply_security(const struct option_use *use)
{
    static const struct {
        const char *name;
        enum security security;
        bool sign;
        bool seal;
    } modes[] = {
        {"none", SECURITY_ANONYMOUS, false, false}, {"krb5", SECURITY_KERBEROS, false, false},
        {"krb5i", SECURITY_KERBEROS, true, false},  {"krb5p", SECURITY_KERBEROS, true, true},
        {"ntlm", SECURITY_NTLM, false, false},      {"ntlmi", SECURITY_NTLM, true, false},
        {"ntlmv2", SECURITY_NTLM, false, false},    {"ntlmv2i", SECURITY_NTLM, true, false},
        {"ntlmssp", SECURITY_NTLM, false, false},   {"ntlmsspi", SECURITY_NTLM, true, false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        if (is_word(use->value, modes[i].name)) {
            use->config->security = modes[i].security;
            use->config->sign |= modes[i].sign;
            use->config->seal |= modes[i].seal;
            return 0;
        }
    }
    return -EINVAL;
}

int apply_dialect(const struct option_use *use)
{
    static const struct {
        const char *name;
        const char *lowest;
        const char *highest;
    } dialects[] = {
        {"default", "SMB2_02", "SMB3_11"}, {"1.0", "NT1", "NT1"},
        {"2.0", "SMB2_02", "SMB2_02"},     {"2.1", "SMB2_10", "SMB2_10"},
        {"3", "SMB3_00", "SMB3_11"},       {"3.0", "SMB3_00", "SMB3_00"},
        {"3.02", "SMB3_02", "SMB3_02"},    {"3.0.2", "SMB3_02", "SMB3_02"},
        {"3.11", "SMB3_11", "SMB3_11"},    {"3.1.1", "SMB3_11", "SMB3_11"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
        if (is_word(use->value, dialects[i].name)) {
            use->config->min_protocol = dialects[i].lowest;
            use->config->max_protocol = dialects[i].highest;
            return 0;
        }
    }
    return -EINVAL;
}

int apply_port(const struct option_use *use)
{
    uint64_t port;

    if (!parse_number(use->value, 10, 0, UINT16_MAX, &port))
        return -EINVAL;
    use->config->port = port;
    return 0;
}

int apply_address(const struct option_use *use)
{
    const char *address = use->value + (*use->value == '[');

    if (!*address || *address == ']')
        return -EINVAL;
    g_free(use->config->address);
    use->config->address = g_strndup(address, strcspn(address, "]"));
    return 0;
}

int apply_prefix(const struct option_use *use)
{
    /* As in the kernel client, a folder in the share's name comes first. */
    return use->options->source_has_folder ? 0 : unc_set_folder(use->config, use->value);
}

int apply_true(const struct option_use *use)
{
    FIELD(bool, use) = true;
    return 0;
}

int apply_false(const struct option_use *use)
{
    FIELD(bool, use) = false;
    return 0;
}

int apply_user_id(const struct option_use *use)
{
    uint64_t uid;

    if (!parse_user(use->value, &uid))
        return use->options->is_inherited ? 0 : -EINVAL;
    FIELD(uid_t, use) = uid;
    return 0;
}

int apply_group_id(const struct option_use *use)
{
    uint64_t gid;

    if (!parse_group(use->value, &gid))
        return use->options->is_inherited ? 0 : -EINVAL;
    use->config->gid = gid;
    return 0;
}

int apply_mode(const struct option_use *use)
{
    uint64_t mode;

    if (!parse_number(use->value, 8, 0, 07777, &mode))
        return -EINVAL;
    FIELD(mode_t, use) = mode;
    return 0;
}

int apply_size(const struct option_use *use)
{
    const char *size = is_word(use->value, "none") ? "0" : use->value;

    return parse_size(size, &FIELD(uint64_t, use)) ? 0 : -EINVAL;
}

int apply_capacity(const struct option_use *use)
{
    return apply_size(use) == 0 && FIELD(uint64_t, use) >= CAPACITY_MIN ? 0 : -EINVAL;
}

int apply_path(const struct option_use *use)
{
    if (!*use->value)
        return -EINVAL;
    g_free(FIELD(char *, use));
    FIELD(char *, use) = path_of(use);
    return 0;
}

int apply_adopt(const struct option_use *use)
{
    g_free(use->config->adopt);
    use->config->adopt = g_strstrip(g_ascii_strdown(use->value, -1));
    return subfolder_name_is_valid(use->config->adopt) ? 0 : -EINVAL;
}

int apply_snapshot(const struct option_use *use)
{
    g_autofree char *name = g_ascii_strup(use->value, -1);
    uint64_t time;

    if (snapshot_parse_name(name, &use->config->snapshot))
        return 0;
    if (!parse_number(name, 10, TICKS_BEFORE_1970 + TICKS_PER_SECOND, INT64_MAX, &time))
        return -EINVAL;
    use->config->snapshot = (int64_t)(time - time % TICKS_PER_SECOND) - TICKS_BEFORE_1970;
    return 0;
}

int apply_actimeo(const struct option_use *use)
{
    usec_t bound;

    if (!parse_seconds(use->value, &bound))
        return -EINVAL;
    if (!g_str_equal(use->name, "acdirmax"))
        use->config->file_actimeo = bound;
    if (!g_str_equal(use->name, "acregmax"))
        use->config->dir_actimeo = bound;
    return 0;
}

int apply_noac(const struct option_use *use)
{
    use->config->file_actimeo = use->config->dir_actimeo = 0;
    return 0;
}

int apply_symlink(const struct option_use *use)
{
    static const char *const others[] = {"native", "unix", "sfu", "nfs", "wsl", NULL};
    g_autofree char *kind = g_ascii_strdown(use->value, -1);

    if (is_word(kind, "mfsymlinks") || is_word(kind, "none"))
        use->config->mfsymlinks = is_word(kind, "mfsymlinks");
    else if (g_strv_contains(others, kind))
        log_warning("symlink=%s has no effect: only mfsymlinks can be created", kind);
    else if (!is_word(kind, "default"))
        return -EINVAL;
    return 0;
}

int apply_timeout(const struct option_use *use)
{
    usec_t *timeout = &use->config->timeout;

    return parse_seconds(use->value, timeout) && *timeout >= TIMEOUT_MIN ? 0 : -EINVAL;
}

int apply_backend(const struct option_use *use)
{
    for (enum backend backend = BACKEND_AUTO; backend <= BACKEND_LIBRARY; backend++) {
        if (is_word(use->value, backend_name(backend))) {
            use->config->backend = backend;
            return 0;
        }
    }
    return -EINVAL;
}

int apply_cache_mode(const struct option_use *use)
{
    if (is_word(use->value, "strict"))
        use->config->cache = CACHE_STRICT;
    else if (is_word(use->value, "none"))
        use->config->cache = CACHE_NONE;
    else if (is_word(use->value, "loose") || is_word(use->value, "ro") ||
             is_word(use->value, "singleclient"))
        use->config->cache = CACHE_LOOSE;
    else
        return -EINVAL;
    return 0;
}

int apply_mapping(const struct option_use *use)
{
    enum name_mapping *mapping = &use->config->mapping;

    if (g_str_equal(use->name, "mapposix"))
        *mapping = MAPPING_POSIX;
    else if (g_str_equal(use->name, "mapchars"))
        *mapping = MAPPING_CHARS;
    else if (g_str_equal(use->name, "nomapposix") && *mapping == MAPPING_POSIX)
        *mapping = MAPPING_NONE;
    else if (g_str_equal(use->name, "nomapchars") && *mapping == MAPPING_CHARS)
        *mapping = MAPPING_POSIX;
    return 0;
}

int apply_charset(const struct option_use *use)
{
    if (!is_word(use->value, "utf8") && !is_word(use->value, "utf-8"))
        log_warning("iocharset=%s has no effect: names are always UTF-8", use->value);
    return 0;
}

int apply_min_free(const struct option_use *use)
{
    struct config *config = use->config;

    config->min_free_bytes = 0;
    config->min_free_percent = 0;
    if (parse_percent(use->value, &config->min_free_percent))
        return 0;
    return parse_size(use->value, &config->min_free_bytes) ? 0 : -EINVAL;
}

int apply_connections(const struct option_use *use)
{
    uint64_t connections;

    if (!parse_number(use->value, 10, 1, CONNECTIONS_MAX, &connections))
        return -EINVAL;
    use->config->connections = connections;
    return 0;
}

int apply_nocache(const struct option_use *use)
{
    size_t length = strlen(use->value);

    while (length && use->value[length - 1] == '/')
        length--;
    if (!length || !g_utf8_validate(use->value, -1, NULL) ||
        use->config->nocache->len == NOCACHE_MAX)
        return -EINVAL;
    g_ptr_array_add(use->config->nocache, g_strndup(use->value, length));
    return 0;
}

int apply_log_level(const struct option_use *use)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};

    for (enum log_level level = LEVEL_ERROR; level <= LEVEL_DEBUG; level++) {
        if (is_word(use->value, names[level])) {
            use->config->log_level = level;
            return 0;
        }
    }
    return -EINVAL;
}

static void drop_generic(GPtrArray *flags, const char *flag)
{
    unsigned index;

    if (g_ptr_array_find_with_equal_func(flags, flag, g_str_equal, &index))
        g_ptr_array_remove_index(flags, index);
}

/* The last of "exec" and "noexec" counts, so that `user,exec` works in fstab. */
int apply_generic(const struct option_use *use)
{
    GPtrArray *flags = use->config->fuse_options;
    char *flag = g_strconcat(use->name, use->value ? "=" : NULL, use->value, NULL);
    g_autofree char *opposite =
        g_str_has_prefix(flag, "no") ? g_strdup(flag + 2) : g_strconcat("no", flag, NULL);

    drop_generic(flags, flag);
    drop_generic(flags, opposite);
    g_ptr_array_add(flags, flag);
    return 0;
}

int apply_netdev(const struct option_use *use)
{
    use->options->netdev = true;
    return 0;
}

int apply_sloppy(const struct option_use *use)
{
    use->options->sloppy = true;
    return 0;
}

int apply_nothing(G_GNUC_UNUSED const struct option_use *use)
{
    return 0;
}
