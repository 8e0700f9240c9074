cifscache-mount(8) "cifscache" "System Administration"

# NAME

cifscache-mount - mount an SMB share through a persistent cache

# SYNOPSIS

*cifscache-mount* //_server_/_share_[/_folder_] _mountpoint_ [*-f*] [*-o* _options_]

*mount -t cifscache* //_server_/_share_[/_folder_] _mountpoint_ [*-o* _options_]

In /etc/fstab:

```
//nas/media /mnt fuse.cifscache credentials=/etc/smb.cred,_netdev
```

# DESCRIPTION

*cifscache-mount* mounts a share with FUSE, and keeps its data and listings on
the local disk from one mount to the next. It takes the options of
*mount.cifs*(8). *cifscache*(7) says what is guaranteed, and *cifscachectl*(1)
shows and steers a running mount.

It returns once the mount answers, or fails with the cause. *umount*,
*fusermount3 -u* and SIGTERM end the mount. The daemon then uploads pending
changes for as long as the server answers. *umount* does not wait for that, but
*cifscachectl sync* and a new mount of the same share do.

The process that is started stays as the mount's guardian, *cifscache-guard*. It runs
the daemon, starts another after a crash, and passes SIGTERM on.

Root and ordinary users can mount. A mount by root is open to all users as far
as its modes allow, and is *nosuid* and *nodev* unless told otherwise.

The share may also be written *\\\\server\\share* or
*smb://*[[_domain_;]_user_@]_server_[:_port_]/_share_. Only the URL form has
percent escapes. An IPv6 address goes in brackets.

# FLAGS

Flags may come before or after the operands.

*-o*, *--options* _options_
	Mount options, separated by commas. May repeat.

*-f*, *--foreground*
	Stay in the foreground and log to stderr, not to the system's log.

*-r*, *--read-only*
	The same as *-o ro*.

*-v*, *--verbose*
	Say what is mounted, and where its cache and journal are.

*-h*, *--help*, *-V*, *--version*
	Show the options, or the version.

Under the names *mount.cifscache* and *mount.fuse.cifscache* the flags mean what
they do to *mount*(8): *-f* checks the options and mounts nothing, *-s*
tolerates unknown options, *-N* mounts in another namespace, and *-n* and *-t*
have no effect.

# OPTIONS

Names may be in any letter case, and the last of two contrary options counts. A
_size_ is a number of bytes, or takes K, M, G or T, with or without B or iB, in
powers of 1024. Sizes and _seconds_ may have a fraction. Double quotes keep a
comma inside any value but a password. A path may start with ~/.

## Login

A username, a password and a domain may each have 255 bytes.

*credentials=*_file_, *cred=*_file_
	Take the login from a file; see *CREDENTIALS FILE*. A username or domain
	given after this option overrides the file's; a password never does.

*username=*_name_, *user=*_name_
	Also DOMAIN\\name, DOMAIN/name or name@realm. The default is *$USER*.

*password=*_text_, *pass=*_text_
	The daemon erases it from its command line, but *mount*(8) and your shell do
	not, and it cannot hold a comma: prefer a credentials file. Without a
	password, the variables under *ENVIRONMENT* are tried, then the terminal,
	then *systemd-ask-password*(1).

*domain=*_name_, *dom=*_name_, *workgroup=*_name_
	The user's domain. Without one none is sent, as by *mount.cifs*.

*domainauto*
	Where no domain is given, send the one that the server names as its own. It
	needs SMB2.

*guest*
	Log in anonymously. Beside a username, it only means that no password is
	asked for. A guest has no key, so *sign* and *seal* are refused.

*sec=*_mode_
	*ntlmssp* (the default; also *ntlmv2* and *ntlm*), *krb5*, or *none* for an
	anonymous login. A final *i*, as in *krb5i*, adds *sign*; *krb5p* adds
	*seal*. Kerberos needs a ticket at the time of the mount, and each principal
	gets a cache of its own. It also needs the server's name in the share: put
	an address in *ip=*.

*cruid=*_user_
	Whose Kerberos tickets to use. They are looked for in *$KRB5CCNAME*; without
	it, in the default place for the caller, and in /tmp/krb5cc_UID for
	another user. Root's own tickets must be in a FILE: cache, since the
	connections run without privileges and get a copy.

## Connection

*sign*, *seal*
	Require signing, or encryption.

*vers=*_dialect_
	*1.0*, *2.0*, *2.1*, *3.0*, *3.0.2* or *3.1.1*; *3* for any from 3.0 up.
	The *default* is any from 2.0 up.

*port=*_port_
	The server's port. The default is 445.

*ip=*_address_, *addr=*_address_
	Connect to this address instead of resolving the server's name.

*prefixpath=*_folder_
	Mount this folder, unless the share's name has one.

*connections=*_n_
	The most connections at once, from 1 to 256. The default is 4. Each carries
	hundreds of requests, so one is enough for most work. A second keeps long
	background work out of programs' way, and more help only where a processor
	limits one, here or on the server. An idle mount holds one. The target of
	each DFS link that is in use has connections of its own, up to the same number.

*backend=auto*|*smb2*|*library*
	*smb2* sends many requests at once on each connection. *library* makes one
	call of libsmbclient at a time, and is much slower on a long link; raise
	*connections* for it. *auto*, the default, takes *library* only for SMB1,
	and for a build of Samba that fails the checks of *smb2*, which the log then
	says. See BACKENDS in *cifscache*(7).

*rsize=*_size_, *wsize=*_size_
	The most that one SMB request reads, or writes. The default is the server's
	limit, up to 1M. Less than 4K counts as 4K.

*timeout=*_seconds_
	How long the server may be silent before it counts as gone. The default
	is 15.

*soft*, *hard* (also *nohard*, *nosoft*)
	In an outage, fail what the cache cannot answer (the default), or wait for
	the server.

*nooffline*
	In an outage, give no answer that is older than *actimeo*.

*bwlimit=*_size_
	The bytes a second that warming, prefetch and background uploads may take.
	The default is *none*.

## Files

*uid=*_user_, *gid=*_group_
	The owner and group of all files, by name or number. The default is the
	caller's.

*file_mode=*_mode_, *dir_mode=*_mode_ (also *fmask=*; *dmask=*, *dirmode=*, *dirm=*)
	The octal modes of all files and folders. The default is 0755.

*noperm*, *perm*
	Let every user of the mount do what the server allows, or check the modes
	too (the default). A user's mount that admits no other user checks them only
	with *default_permissions*.

*ro*, *rw*
	Read only, or read and write (the default).

*nodelete*
	Removing a file or a folder fails with *EACCES*.

*nocase*, *ignorecase*
	Assume that the server ignores letter case, and never ask. On a share that
	does not, writing _Makefile_ then overwrites _makefile_.

*serverino*, *noserverino*
	Use the server's file ids to tell files apart until they prove unstable (the
	default), or never. Inode numbers are the mount's own either way.

*mapposix*, *nomapposix*, *mapchars*, *nomapchars*
	How names with : \* ? " < > | or a trailing dot or space are stored, as with
	the kernel's client. *mapposix*, the default, agrees with macOS.

*mfsymlinks*
	Keep symlinks in the Minshall+French format that Linux and macOS share.

*symlink=*_kind_
	*mfsymlinks* is the same as that option, and *none* undoes it. The other
	kinds of *mount.cifs* cannot be created here.

*user_xattr*, *nouser_xattr*
	Keep extended attributes in *user.* on the server (the default), or have none.

*nosparse*
	Never mark a file as sparse on the server, and so punch no holes.

*countlinks*
	Ask the server how many names each listed file has, so that *st_nlink* also
	counts those that this mount has not seen. That costs a request for each file.
	Use it for *tar* or *rsync -H* of a tree with other clients' hard links.

*snapshot=*_time_
	Mount that previous version, read only. _time_ is as *cifscachectl snapshots*
	prints it, such as @GMT-2026.03.01-12.00.00, or as *mount.cifs* takes it, in
	units of 100 ns since 1601.

*nobrl*, *nolock*, *brl*
	Keep file locks on this machine, or take them on the server (the default).

*inotify*
	Let programs that watch the mount hear of other clients' changes. See WATCHERS
	in *cifscache*(7).

*iocharset=utf8*
	Names are always UTF-8. Another value gets a warning.

## Cache

*cache=loose*|*strict*|*none*
	*loose*, the default, trusts the cache for *actimeo*. *strict* asks the
	server at every open and every listing, so it has no offline use. *none*
	keeps no data, and every read asks the server.

*actimeo=*_seconds_, *acregmax=*_seconds_, *acdirmax=*_seconds_
	How old an answer may be while the server is reachable: for everything, for
	files, and for folders. The default is 30 while the server reports changes,
	and 1 while it does not.

*noac*
	The same as *actimeo=0*.

*cache_dir=*_folder_
	Each server, share, folder, login and snapshot gets a private subfolder
	here, which one mount can use at a time. The mount must not cover it.

*cache_size=*_size_
	The most that this mount's cache takes on disk, at least 1M. The default
	is 10G.

*min_free=*_size_|_percent_%
	The space to leave free on the cache's disk. The default is 5%.

*nocache=*_glob_
	Keep no data of the files that match, or that lie in a folder that does.
	A glob with a slash starts at the mount's root; one without fits a name at
	any depth. \* and ? are its wildcards, and case does not matter. May be
	given 256 times.

*readahead=*_size_
	The largest window of one stream. The default is 64M.

*nocompound*
	Send each SMB request in a message of its own. By default a stat, a listing,
	the read of a small file and most changes are one compound message each, and
	take one round trip instead of several.

*noprefetch*
	Do not fetch listings and small files ahead of programs that walk a tree.

*nowatch*
	Do not ask the server to report changes.

*nolease*
	Ask for no leases. Every lock then costs round trips and a new download, and a
	client that wants a file to itself fails on our idle handle for up to a second.

*passthrough*
	Let the kernel read fully cached files above 128 KiB itself, at the speed of
	the disk. Later damage to that disk goes unnoticed, and a change to such a
	file while it is open counts as a replacement; see *cifscache*(7). Needs
	root, Linux 6.9 and libfuse 3.17, and a cache that is not on overlayfs;
	otherwise one line in the log says what is missing.

## Writing

*writeback*
	*close* returns once the local journal has the data, which is uploaded in
	the background. Writing works offline.

*strictsync*, *nostrictsync*
	Without *writeback*, *fsync* waits until the server has flushed the file to
	its disk (the default), or only until the server has the data. Uploads from
	the journal are always flushed.

*adopt=*_name_
	Use the subfolders of that name, from *cifscachectl caches*, and so send the
	changes that a mount with another server name or login has left. The share
	and the folder must be the same. Drop the option once they are uploaded.

*state_dir=*_folder_
	Holds the journal, pins and conflicts, in subfolders as *cache_dir* does. It must
	lie outside *cache_dir*, and must not be deleted while changes are pending.

*journal_size=*_size_
	The most that may wait for upload, at least 1M. The default is 10G.

## Monitoring

*metrics_file=*_file_
	Keep the output of *cifscachectl metrics* in this file. It is replaced
	atomically every five seconds, and is readable by all.

*loglevel=error*|*warning*|*info*|*debug*
	The default is *info*.

## Generic

*\_netdev*
	Every fstab line needs it. Without it systemd takes the mount for a local
	one, and a boot can fail.

*remount*
	Give the options to the running mount, as *cifscachectl restart -o* does.
	*mount*(8) adds the *rw* of the mount table, so repeat *ro* beside *inotify*.

*sloppy*
	Only warn about unknown options that follow. Otherwise they are refused.

*suid*, *nosuid*, *dev*, *nodev*, *exec*, *noexec*, *sync*, *async*, *noatime*
	See *mount*(8).

*context=*, *fscontext=*, *defcontext=*, *rootcontext=*
	SELinux labels; see *mount*(8).

*allow_other*, *allow_root*, *default_permissions*, *auto_unmount*
	See *mount.fuse3*(8).

## Other options of mount.cifs

Accepted without effect, like *user* and *x-*\*:

	acl, atime, auto, bg, bsize, closetimeo, comment, defaults, diratime,
	echo_interval, esize, forcegid, forceuid, fsc, fsname, group, group_id,
	handlecache, handletimeout, intr, iversion, lazytime, locallease, loud,
	mand, max_cached_dirs, max_channels, max_credits, max_read, min_enc_offload,
	multichannel, nativesocket, netbiosname, noacl, noauto, noautotune,
	noblocksend, nobootwait, nocifsacl, nodiratime, nodynperm, nofail,
	noforcegid, noforceuid, nohandlecache, nointr, noiversion, nolazytime,
	nolinux, nomand, nomultichannel, nonativesocket, nonempty,
	nopersistenthandles, noposix, noposixpaths, norelatime, noresilienthandles,
	nosetuids, nosfu, nosharesock, nostrictatime, notcpnodelay, nounix, nouser,
	owner, path, posixpaths, rasize, relatime, reparse, retrans, rootfs,
	rwpidforward, servern, silent, strictatime, subtype, target, tcpnodelay,
	unc, unicode, upcall_target, user_id, users, ver

Ignored with a warning, since programs could tell the difference:

	backupgid, backupuid, compress, directio, dirsync, dynperm, forcedirectio,
	forcemand, forcemandatorylock, ignore_signature, linux, nodfs, nounicode,
	pass2, password2, persistenthandles, posix, rdma, resilienthandles, setuids,
	sfu, signloosely, srcaddr, strictcache, symlinkroot, unix, witness

Refused, since they promise what this mount cannot give:

	cifsacl, idsfromsid, modefromsid, modesid, multiuser, nosymfollow,
	setuidfromacl

# CREDENTIALS FILE

```
username=anna
password=all, of # this "counts"
domain=CORP
```

Keys may be in any letter case, and take the other names of their options. A
value is everything after the first =, quotes included. Spaces around it are
dropped, except from a password with no space before its =. Other lines are
ignored.

The file is UTF-8, with or without a byte order mark and with any line endings,
and at most 64 KiB. It is read again when the server refuses the login, so a
changed password needs no new mount.

# ENVIRONMENT

*USER*
	The default username. It may be _name_%_password_.

*PASSWD*, *PASSWD_FD*, *PASSWD_FILE*
	The password, or a descriptor or a file whose first line it is.

*KRB5CCNAME*
	The Kerberos ticket cache.

# FILES

/var/cache/cifscache, or for a user $XDG_CACHE_HOME/cifscache
	The default *cache_dir*.

/var/lib/cifscache, or for a user $XDG_STATE_HOME/cifscache
	The default *state_dir*.

/etc/cifscache/_name_.conf, or for a user ~/.config/cifscache/_name_.conf
	The *SHARE=*, *MOUNTPOINT=* and *OPTIONS=* of *cifscache@*_name_*.service*.
	The project's docs/systemd.md describes the units.

# EXIT STATUS

*0*
	Mounted; with *-f*, unmounted again.

*1*
	The command line, or the content of the credentials file, is wrong.

*2*
	A system error, such as a credentials file that cannot be read. With *-f*, also a
	daemon that keeps crashing.

*32*
	The mount failed, as for an unknown or unreachable host, a refused login, a
	missing share, folder or mount point, a cache in use, or a lack of FUSE.
	Also a *remount* that failed.

*77*
	Login refused, in a unit of Type=notify only. It keeps systemd from
	retrying until the account is locked.

# SEE ALSO

*cifscache*(7), *cifscachectl*(1), *mount*(8), *mount.cifs*(8), *fusermount3*(1)
