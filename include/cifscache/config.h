/* Everything that the user asked of one mount. Read-only once the mount has started. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "cifscache/clock.h"
#include "cifscache/log.h"

enum cache_mode {
    CACHE_LOOSE,
    CACHE_STRICT,
    CACHE_NONE,
};

enum name_mapping {
    MAPPING_POSIX, /* mapposix */
    MAPPING_CHARS, /* mapchars */
    MAPPING_NONE,
};

enum security {
    SECURITY_NTLM,
    SECURITY_KERBEROS,
    SECURITY_ANONYMOUS,
};

/* No member is NULL; one that was not given is "". */
struct login {
    char *username;
    char *password;
    char *domain;
};

enum backend {
    BACKEND_AUTO,
    BACKEND_SMB2,
    BACKEND_LIBRARY,
};

static inline const char *backend_name(enum backend backend)
{
    return (const char *const[]){"auto", "smb2", "library"}[backend];
}

#define SMB_PORT 445
#define CAPACITY_MIN (UINT64_C(1) << 20) /* of the cache, and of the journal */
#define ACTIMEO_DEFAULT (-1)

struct config {
    char *source; /* "//server/share[/folder]", for the mount table and for messages */
    char *server; /* a name, or an address without brackets */
    char *share;
    char *folder;  /* a path as in path.h; "" for the whole share */
    char *address; /* ip=, or NULL */
    uint16_t port; /* 0 for the default */

    struct login login;
    char *credentials_file; /* absolute, or NULL */
    bool username_is_fixed; /* an option overrides the file's */
    bool domain_is_fixed;
    bool domain_auto;       /* without a domain, the server's own is used */
    enum security security; /* with Kerberos, login.username is the principal */
    uid_t cruid;
    char *ticket_cache; /* with Kerberos, where that principal was found, as in KRB5CCNAME */
    bool sign;
    bool seal;
    const char *min_protocol; /* as smb.conf names them */
    const char *max_protocol;
    uint64_t read_max; /* of one SMB request; 0 for the server's limit */
    uint64_t write_max;

    char *mount_point; /* absolute */
    bool foreground;
    bool read_only;
    bool noperm;
    bool nobrl;
    bool inotify;
    bool nocase;
    bool noserverino;
    bool nodelete;
    GPtrArray *fuse_options; /* mount and FUSE flags to pass on, one string each, unescaped */
    uid_t uid;
    gid_t gid;
    mode_t file_mode;
    mode_t dir_mode;
    enum name_mapping mapping;
    bool mfsymlinks;
    bool user_xattr;
    bool sparse;      /* files with holes are marked so on the server */
    bool count_links; /* the server is asked how many names each file has */
    int64_t snapshot; /* its time in ticks, or 0 for today's files */

    enum cache_mode cache;
    usec_t file_actimeo; /* or ACTIMEO_DEFAULT */
    usec_t dir_actimeo;
    usec_t timeout;
    bool hard;
    bool writeback;
    bool prefetch;
    bool watch;
    enum backend backend;
    bool compounds;
    bool leases;
    bool strict_sync; /* fsync asks the server to flush */
    bool offline;
    bool passthrough;

    char *cache_dir;   /* absolute; this share and login's own subfolder */
    char *state_dir;   /* likewise; its parent holds the subfolders of other mounts */
    char *adopt;       /* the name of those subfolders, if they are another mount's; or NULL */
    char *journal_dir; /* the one journal in state_dir to take; or NULL for any */
    uint64_t cache_size;
    uint64_t journal_size;
    uint64_t min_free_bytes; /* one of these two is 0 */
    double min_free_percent;
    unsigned connections;
    uint64_t readahead;
    uint64_t bwlimit;   /* bytes a second; 0 for none */
    GPtrArray *nocache; /* globs, one string each */
    char *metrics_file; /* absolute, or NULL */
    enum log_level log_level;
};

/* The defaults, with no share, mount point or folders. options.h fills in the rest. */
struct config *config_new(void);
void config_free(struct config *config);

/* The folders that hold the subfolders of this user's mounts, unless options name others. */
char *config_default_cache_dir(void);
char *config_default_state_dir(void);

/* The login as it is now: the credentials file, if there is one, is read again. May block. */
void config_current_login(const struct config *config, struct login *login);

/* The flags to mount with, none of which is the default. The strings are lent. */
GPtrArray *config_kernel_flags(const struct config *config);
/* The most that the kernel may write at once. */
uint64_t config_largest_write(const struct config *config);
/* The name of an option that differs, and cannot change while the share is mounted; or NULL. */
const char *config_find_fixed_change(const struct config *old, const struct config *new);

/* Wipes and frees. Takes NULL. */
void secret_free(char *secret);

/* Wipes and frees the members. */
void login_clear(struct login *login);

/* Whether a nocache= glob matches `path`, or a directory above it. */
bool config_is_nocache(const struct config *config, const char *path);
