/*
 * Corrections to libsmbclient that its interface does not allow. It calls these functions in other
 * libraries of Samba; the dynamic linker finds this program's first, and they call the originals.
 * Their parameters are the same in Samba 4.17 and 4.22, and an NT status is a 32-bit number.
 * check.c lists those that the worker cannot do without.
 */
#include "samba.h"

#define KEEP_ATTRIBUTES UINT32_MAX

int map_errno_from_nt_status(uint32_t status);
int str_checksum(const char *text);
void load_interfaces(void);
uint32_t cli_unlink(void *connection, const char *path, uint32_t attributes);
uint32_t cli_rename(void *connection, const char *path, const char *to, bool replace);
uint32_t cli_list(void *connection, const char *mask, uint32_t attributes, void *each, void *state);
uint32_t smb2cli_query_directory_recv(void *request, void *memory, uint8_t **data,
                                      uint32_t *length);
uint32_t cli_resolve_path(void *memory, const char *mount, void *credentials, void *connection,
                          const char *path, void **target, char **target_path);
uint32_t cli_setpathinfo_ext(void *connection, const char *path, struct timespec created,
                             struct timespec accessed, struct timespec written,
                             struct timespec changed, uint32_t attributes);

struct overrides overrides;

static bool renaming;
static bool replacing;
static bool listing_skipped;
static uint32_t listing_status;
static bool following_link;
static void *link_connection;
static char *link_path;

/* Most statuses become EINVAL, among them "session expired" and "too many sessions". */
int map_errno_from_nt_status(uint32_t status)
{
    overrides.status = status;
    return ORIGINAL(map_errno_from_nt_status)(status);
}

/* Where the server gives no file id the library invents one from the path. Zero says "unknown". */
int str_checksum(const char *text G_GNUC_UNUSED)
{
    return 0;
}

/* Only broadcasts need them, and the library exits if none is up, as early in a boot. */
void load_interfaces(void)
{
}

int overrides_rename(const char *url, const char *to_url, bool replace)
{
    renaming = true;
    replacing = replace;

    int result = SMB(Rename, url, smb, to_url);
    renaming = false;
    return result;
}

/* The server can replace the target in one step, but the library never asks for that. */
uint32_t cli_rename(void *connection, const char *path, const char *to, bool replace G_GNUC_UNUSED)
{
    overrides.rename_status = ORIGINAL(cli_rename)(connection, path, to, replacing);
    return overrides.rename_status;
}

/* When a rename fails, the library deletes its target and tries again. */
uint32_t cli_unlink(void *connection, const char *path, uint32_t attributes)
{
    if (renaming)
        return STATUS_ACCESS_DENIED;
    return ORIGINAL(cli_unlink)(connection, path, attributes);
}

SMBCFILE *overrides_open_unlisted(const char *url)
{
    listing_skipped = true;

    SMBCFILE *directory = SMB(Opendir, url);
    listing_skipped = false;
    return directory;
}

/* The watch and statfs need an open directory, and opening one fetches all its entries. */
uint32_t cli_list(void *connection, const char *mask, uint32_t attributes, void *each, void *state)
{
    listing_status = 0;

    uint32_t status =
        listing_skipped ? 0 : ORIGINAL(cli_list)(connection, mask, attributes, each, state);
    if (listing_status && status_is_transient(listing_status))
        ipc_report_loss();
    return status ? status : listing_status;
}

/* The library takes any failure of a query for the end of the listing. */
uint32_t smb2cli_query_directory_recv(void *request, void *memory, uint8_t **data, uint32_t *length)
{
    uint32_t status = ORIGINAL(smb2cli_query_directory_recv)(request, memory, data, length);

    if (status && status != STATUS_NO_MORE_FILES && status != STATUS_NO_SUCH_FILE)
        listing_status = status;
    return status;
}

/* Whatever goes wrong here is reported as ENOENT, an unreachable server included. */
uint32_t cli_resolve_path(void *memory, const char *mount, void *credentials, void *connection,
                          const char *path, void **target, char **target_path)
{
    uint32_t status = ORIGINAL(cli_resolve_path)(memory, mount, credentials, connection, path,
                                                 target, target_path);

    status = login_note_dfs(status);
    overrides.resolve_status = status;
    if (following_link && status == 0) {
        g_free(link_path);
        link_path = g_strdup(*target_path);
        link_connection = *target;
    }
    return status;
}

void overrides_follow_link(bool follow)
{
    following_link = follow;
    g_free(link_path);
    link_path = NULL;
}

/*
 * Setting times clears the read-only and hidden attributes and ignores DFS links. After one failure
 * the library keeps to whole seconds for good, so it is not told of any.
 */
uint32_t cli_setpathinfo_ext(void *connection, const char *path, struct timespec created,
                             struct timespec accessed, struct timespec written,
                             struct timespec changed, uint32_t attributes G_GNUC_UNUSED)
{
    overrides.times_status = ORIGINAL(cli_setpathinfo_ext)(
        link_path ? link_connection : connection, link_path ? link_path : path, created, accessed,
        written, changed, KEEP_ATTRIBUTES);
    return 0;
}
