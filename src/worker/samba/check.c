/*
 * Checks that the overrides work with the loaded Samba. An override that is bypassed, or called
 * with other parameters, could destroy a file, so no worker starts on such a library.
 *
 * Only a call from one library to another is sure to reach an override: Ubuntu, for one, binds the
 * calls within a library when it links it. Overrides of such calls may only affect speed.
 */
#include <errno.h>
#include <string.h>

#include "samba.h"

/* A function of each library that does the calling. */
#define IN_LIBSMBCLIENT "smbc_new_context"
#define IN_LIBSMB "cli_rename"

static const struct {
    const char *function;
    const char *caller;
} calls[] = {
    {"cli_check_msdfs_proxy", IN_LIBSMBCLIENT},
    {"cli_credentials_set_domain", IN_LIBSMB},
    {"cli_list", IN_LIBSMBCLIENT},
    {"cli_rename", IN_LIBSMBCLIENT},
    {"cli_resolve_path", IN_LIBSMBCLIENT},
    {"cli_session_setup_creds", IN_LIBSMBCLIENT},
    {"cli_setpathinfo_ext", IN_LIBSMBCLIENT},
    {"cli_unlink", IN_LIBSMBCLIENT},
    {"map_errno_from_nt_status", IN_LIBSMBCLIENT},
    {"map_errno_from_nt_status", IN_LIBSMB},
    {"smb2cli_session_encryption_on", IN_LIBSMB},
    {"smbXcli_session_create", IN_LIBSMB},
    {"str_checksum", IN_LIBSMBCLIENT},
};

static const void *library_of(const char *function)
{
    const void *address = dlsym(RTLD_NEXT, function);
    Dl_info place;

    return address && dladdr(address, &place) ? place.dli_fbase : NULL;
}

int overrides_check(void)
{
    const char *version = smbc_version();

    if (strverscmp(version, OLDEST_SAMBA) < 0) {
        log_error("Samba %s is older than " OLDEST_SAMBA, version);
        return -ELIBBAD;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        const void *callee = library_of(calls[i].function);
        const void *caller = library_of(calls[i].caller);

        if (!callee || !caller || callee == caller) {
            log_error("%s cannot be overridden in Samba %s", calls[i].function, version);
            return -ELIBBAD;
        }
    }
    return 0;
}
