#include "option_table.h"

#include "credentials.h"
#include "option_appliers.h"

#define AT(member) offsetof(struct config, member)
#define HEADING(text)                                                                              \
    {                                                                                              \
        .kind = OPTION_HEADING, .help = (text)                                                     \
    }
#define FLAG(names, help, apply, field)                                                            \
    {                                                                                              \
        OPTION_ACTIVE, names, NULL, help, apply, NULL, field                                       \
    }
#define VALUE(names, value, help, apply, expected, field)                                          \
    {                                                                                              \
        OPTION_ACTIVE, names, value, help, apply, expected, field                                  \
    }
#define INERT(which, list, reason)                                                                 \
    {                                                                                              \
        .kind = (which), .names = (list), .help = (reason)                                         \
    }

#define A_SIZE "a size such as 512K, 64M or 1.5G"
#define A_CAPACITY "a size of at least 1M, such as 500M or 20G"
#define A_USER "the name or number of a local user"
#define A_MODE "an octal mode such as 0644"
#define A_TIME "a number of seconds"
#define SHORT_TEXT "at most " G_STRINGIFY(LOGIN_FIELD_MAX) " bytes"

/* clang-format off */
const struct option_row option_table[] = {
    HEADING("Login"),
    VALUE("credentials cred", "FILE", "username=, password= and domain= lines",
          apply_credentials, "a file", 0),
    VALUE("username user", "NAME", "also DOMAIN\\NAME or NAME@REALM ($USER)",
          apply_username, SHORT_TEXT, 0),
    VALUE("password pass", "TEXT", "else $PASSWD, $PASSWD_FD, $PASSWD_FILE, a prompt",
          apply_password, SHORT_TEXT, 0),
    VALUE("domain dom workgroup", "NAME", "the user's domain", apply_domain, SHORT_TEXT, 0),
    FLAG("domainauto", "without one, take the server's own", apply_true, AT(domain_auto)),
    FLAG("guest", "no login", apply_guest, 0),
    VALUE("sec", "MODE", "ntlmssp, ntlmsspi, krb5, krb5i or none (ntlmssp)", apply_security,
          "none, krb5, krb5i, krb5p, ntlmssp, ntlmsspi, ntlmv2 or ntlmv2i", 0),
    VALUE("cruid", "USER", "whose Kerberos tickets to use", apply_user_id, A_USER, AT(cruid)),

    HEADING("Connection"),
    FLAG("sign", "require signing", apply_true, AT(sign)),
    FLAG("seal", "require encryption", apply_true, AT(seal)),
    VALUE("vers", "DIALECT", "1.0, 2.0, 2.1, 3, 3.0, 3.0.2, 3.1.1 (2.0 and up)", apply_dialect,
          "1.0, 2.0, 2.1, 3, 3.0, 3.0.2, 3.1.1 or default", 0),
    VALUE("port", "PORT", "the server's port (445)", apply_port, "a number up to 65535", 0),
    VALUE("ip addr", "ADDRESS", "connect here instead of resolving the name",
          apply_address, "an address", 0),
    VALUE("prefixpath", "FOLDER", "mount this folder of the share",
          apply_prefix, "a folder within the share", 0),
    VALUE("connections", "N", "the most connections at once (4)",
          apply_connections, "a number from 1 to 256", 0),
    VALUE("backend", "KIND", "auto, smb2 or library (auto)",
          apply_backend, "auto, smb2 or library", 0),
    VALUE("rsize", "SIZE", "the largest read request (the server's limit)",
          apply_size, A_SIZE, AT(read_max)),
    VALUE("wsize", "SIZE", "the same for writing", apply_size, A_SIZE, AT(write_max)),
    VALUE("timeout", "SECONDS", "the silence that makes an outage (15)",
          apply_timeout, A_TIME ", at least 0.1", 0),
    FLAG("soft nohard", "in an outage, fail what is not cached (default)", apply_false, AT(hard)),
    FLAG("hard nosoft", "in an outage, wait for the server", apply_true, AT(hard)),
    FLAG("nooffline", "in an outage, serve nothing stale", apply_false, AT(offline)),
    VALUE("bwlimit", "SIZE", "bytes a second for warming, prefetch and uploads",
          apply_size, A_SIZE, AT(bwlimit)),

    HEADING("Files"),
    VALUE("uid", "USER", "the owner of all files (you)", apply_user_id, A_USER, AT(uid)),
    VALUE("gid", "GROUP", "their group (yours)",
          apply_group_id, "the name or number of a local group", 0),
    VALUE("file_mode fmask", "MODE", "the mode of files (0755)", apply_mode, A_MODE, AT(file_mode)),
    VALUE("dir_mode dirmode dirm dmask", "MODE", "the mode of folders (0755)",
          apply_mode, A_MODE, AT(dir_mode)),
    FLAG("noperm", "do not check modes on this machine", apply_true, AT(noperm)),
    FLAG("perm", "check them (default)", apply_false, AT(noperm)),
    FLAG("ro", "read only", apply_true, AT(read_only)),
    FLAG("rw", "read and write (default)", apply_false, AT(read_only)),
    FLAG("nodelete", "refuse to remove files and folders", apply_true, AT(nodelete)),
    FLAG("nocase ignorecase", "assume that the server ignores case",
         apply_true, AT(nocase)),
    FLAG("noserverino", "do not rely on the server's file ids", apply_true, AT(noserverino)),
    FLAG("serverino", "rely on them until they prove unstable (default)",
         apply_false, AT(noserverino)),
    FLAG("mapposix nomapposix", "map : * ? \" < > | as macOS does (default), or not",
         apply_mapping, 0),
    FLAG("mapchars nomapchars", "map them as Services for Unix does, or not", apply_mapping, 0),
    FLAG("mfsymlinks", "symlinks in the Minshall+French format", apply_true, AT(mfsymlinks)),
    VALUE("symlink", "KIND", "mfsymlinks, none or default", apply_symlink,
          "default, none, mfsymlinks, native, unix, sfu, nfs or wsl", 0),
    FLAG("user_xattr", "extended attributes in user. (default)", apply_true, AT(user_xattr)),
    FLAG("nouser_xattr", "no extended attributes", apply_false, AT(user_xattr)),
    FLAG("nosparse", "never mark a file as sparse on the server", apply_false, AT(sparse)),
    FLAG("countlinks", "ask the server how many hard links each file has",
         apply_true, AT(count_links)),
    VALUE("snapshot", "TIME", "mount that previous version, read only", apply_snapshot,
          "a time as cifscachectl snapshots prints it, or in units of 100 ns since 1601", 0),
    FLAG("brl", "undo nobrl", apply_false, AT(nobrl)),
    FLAG("nobrl nolock", "keep locks on this machine", apply_true, AT(nobrl)),
    FLAG("inotify", "tell watching programs of other clients' changes",
         apply_true, AT(inotify)),
    VALUE("iocharset", "utf8", "names are always UTF-8", apply_charset, "utf8", 0),

    HEADING("Cache"),
    VALUE("cache", "MODE", "loose; strict: ask at every open; none: no data",
          apply_cache_mode, "loose, strict or none", 0),
    VALUE("actimeo", "SECONDS", "the staleness bound (30; 1 without the watch)",
          apply_actimeo, A_TIME, 0),
    VALUE("acregmax acdirmax", "SECONDS", "the same for files alone, or folders alone",
          apply_actimeo, A_TIME, 0),
    FLAG("noac", "the same as actimeo=0", apply_noac, 0),
    VALUE("cache_dir", "FOLDER", "(/var/cache/cifscache, ~/.cache/cifscache)",
          apply_path, "a folder", AT(cache_dir)),
    VALUE("cache_size", "SIZE", "the hard limit of this mount's cache (10G)",
          apply_capacity, A_CAPACITY, AT(cache_size)),
    VALUE("min_free", "SIZE|N%", "free space to leave on the cache's disk (5%)",
          apply_min_free, "a size such as 2G, or a share such as 5%", 0),
    VALUE("nocache", "GLOB", "keep no data of these paths; may repeat",
          apply_nocache, "a pattern such as *.iso, and at most 256 of them", 0),
    VALUE("readahead", "SIZE", "the largest window of one stream (64M)",
          apply_size, A_SIZE, AT(readahead)),
    FLAG("strictsync", "fsync has the server flush its disk (default)",
         apply_true, AT(strict_sync)),
    FLAG("nostrictsync", "fsync only waits until the server has the data",
         apply_false, AT(strict_sync)),
    FLAG("nocompound", "send each SMB request in a message of its own",
         apply_false, AT(compounds)),
    FLAG("noprefetch", "do not fetch ahead of programs that walk a tree",
         apply_false, AT(prefetch)),
    FLAG("nowatch", "do not ask the server to report changes", apply_false, AT(watch)),
    FLAG("nolease", "ask for no leases", apply_false, AT(leases)),
    FLAG("passthrough", "let the kernel read fully cached files itself",
         apply_true, AT(passthrough)),

    HEADING("Writing"),
    FLAG("writeback", "close returns once the journal has the data", apply_true, AT(writeback)),
    VALUE("state_dir", "FOLDER", "(/var/lib/cifscache, ~/.local/state/cifscache)",
          apply_path, "a folder", AT(state_dir)),
    VALUE("adopt", "NAME", "use this cache, and send its changes",
          apply_adopt, "a name from cifscachectl caches", 0),
    VALUE("journal_size", "SIZE", "the most that may wait for upload (10G)",
          apply_capacity, A_CAPACITY, AT(journal_size)),

    HEADING("Monitoring"),
    VALUE("metrics_file", "FILE", "keep Prometheus metrics in this file",
          apply_path, "a file", AT(metrics_file)),
    VALUE("loglevel", "LEVEL", "error, warning, info or debug (info)",
          apply_log_level, "error, warning, info or debug", 0),

    HEADING("Generic"),
    FLAG("_netdev", "tells systemd that an fstab line needs the network", apply_netdev, 0),
    FLAG("remount", "add these options to the running mount", apply_nothing, 0),
    FLAG("sloppy", "only warn about unknown options", apply_sloppy, 0),
    FLAG("suid nosuid dev nodev exec noexec sync async noatime", "see mount(8)",
         apply_generic, 0),
    FLAG("allow_other allow_root default_permissions auto_unmount", "see mount.fuse3(8)",
         apply_generic, 0),
    VALUE("context fscontext defcontext rootcontext", "LABEL", "SELinux labels",
          apply_generic, "a label", 0),

    /* Of fstab and mount(8); "user" without a value belongs here too. */
    INERT(OPTION_HARMLESS,
          "defaults auto noauto users nouser owner group nofail nobootwait bg comment atime "
          "diratime nodiratime relatime norelatime strictatime nostrictatime lazytime nolazytime "
          "iversion noiversion mand nomand silent loud nonempty fsname subtype max_read "
          "user_id group_id", NULL),
    /* Of the kernel client: what holds here anyway, and the tuning of parts that we lack. */
    INERT(OPTION_HARMLESS,
          "forceuid forcegid noforceuid noforcegid nounix noposix nolinux fsc bsize rasize esize "
          "min_enc_offload intr nointr acl noacl nosetuids nodynperm nosfu nocifsacl "
          "handlecache nohandlecache handletimeout max_cached_dirs closetimeo "
          "echo_interval retrans max_credits nosharesock noblocksend noautotune tcpnodelay "
          "notcpnodelay rootfs locallease rwpidforward nopersistenthandles "
          "noresilienthandles multichannel nomultichannel max_channels netbiosname servern "
          "posixpaths noposixpaths unc target path ver upcall_target reparse "
          "nativesocket nonativesocket unicode", NULL),
    INERT(OPTION_IGNORED, "persistenthandles resilienthandles",
          "after a broken connection, files are opened and checked again"),
    INERT(OPTION_IGNORED, "ignore_signature signloosely", "signatures are always checked"),
    INERT(OPTION_IGNORED, "dirsync", "only fsync on a directory makes its changes durable"),
    INERT(OPTION_IGNORED, "symlinkroot", "a symlink to a drive of the server leads nowhere"),
    INERT(OPTION_IGNORED, "posix unix linux sfu setuids dynperm",
          "all files have the mount's owner and modes, and special files are not supported"),
    INERT(OPTION_IGNORED, "forcemandatorylock forcemand", "locks never bind local programs"),
    INERT(OPTION_IGNORED, "directio forcedirectio strictcache", "use cache=none or cache=strict"),
    INERT(OPTION_IGNORED, "password2 pass2",
          "the credentials file is read again when a login is refused"),
    INERT(OPTION_IGNORED, "rdma compress witness nodfs srcaddr backupuid backupgid nounicode",
          "libsmbclient does not offer it"),
    INERT(OPTION_REFUSED, "multiuser", "all users share one login and one cache"),
    INERT(OPTION_REFUSED, "cifsacl idsfromsid setuidfromacl modefromsid modesid",
          "access here follows uid=, gid= and the modes, never the server's ACLs"),
    INERT(OPTION_REFUSED, "nosymfollow", "libfuse cannot pass it on; leave out mfsymlinks instead"),
    {0},
};
/* clang-format on */
