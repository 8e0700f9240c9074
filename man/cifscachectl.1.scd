cifscachectl(1) "cifscache" "User Commands"

# NAME

cifscachectl - look at cifscache mounts and steer them

# SYNOPSIS

*cifscachectl* _command_ [_options_] [_path_...]

# DESCRIPTION

A _path_ is any path inside a mount made by *cifscache-mount*(8). A folder
stands for everything below it. The mount is found without touching it, so
*status* answers in an outage too; for the same reason, symlinks inside a mount
are not followed.

Only root and the user who mounted may use *cifscachectl*, since its reports
show names. It must run in the network namespace of the mount's daemon.

Long work shows its progress on a terminal, and Ctrl-C stops it.

# COMMANDS

*status* [_path_]
	Whether the server answers, the change watch, the backend, connections, what
	is known of the server, the use of the cache, hits, pending uploads, what
	each pin lacks and why, conflicts, refused changes, and changes to this share
	that are stranded in the journal of another server name or login.
	Without _path_, of all mounts, and of daemons that still upload after their
	unmount.
	Reads that the kernel answers from its own memory, or by *passthrough*, are
	not counted.

*status --check* [_path_]
	May I leave now? Looks at every pin afresh, and succeeds only if all are
	complete and nothing is pending, refused, stranded or in conflict. Otherwise
	it says what is not.

*ls* [_path_]
	Each entry of _path_ or the working directory, with a bar of the parts that
	are cached, and whether it is pinned or waits for upload.

*top* [_path_]
	Live rates from the cache and the network, latencies, and the files with the
	most traffic in the last few seconds. Without _path_, of all mounts. *q*
	quits.

*metrics* _path_
	The counters, in the text format of Prometheus, each with a line of help.

*warm* _path_...
	Fetch now, and return when done. It fails if the files are larger than the
	cache, or with *cache=none*. What *nocache* matches is passed over.

*pin* _path_...
	Warm, never evict, and keep current, new files included. Pins last from one
	mount to the next. Nothing is pinned if it does not all fit, or if a path is
	missing on the share.

*unpin* _path_...
	Let the files be evicted again.

*evict* _path_...
	Drop the cached data, except of files that are pinned or wait for upload.

*refresh* _path_...
	Distrust all that is cached, and fetch it again on use. This finds an edit
	on the server that kept both size and time.

*verify* _path_...
	Check every checksum, and drop the blocks that fail.

*sync* [_path_]
	Try refused changes again, and return once the server has every change made
	so far. It fails if an outage or a refusal leaves some behind, and names the
	conflicts, which are no failure. After *umount* it still works on the former
	mount point, for as long as the daemon uploads. Without _path_, for all
	daemons, mounted or not.

*restart* [_path_]
	Hand the mount to a new daemon, started from the installed program, while
	programs go on using it. If that daemon cannot start, the old one stays, and
	the command fails with the cause. Without _path_, all mounts. See RESTARTS in
	*cifscache*(7).

*check* _folder_
	Try each thing that a mount relies on, and print a table of what works, with
	the options to set. It makes and removes a folder *cifscache-check-*_TAG_ in
	_folder_; where it may not write, it runs the trials that only look. It fails
	if something is unsafe.

	The trials cover data, names, listings, times, renames, flushes, copies on the
	server, zeroing a range, byte-range locks and the watch. A server or backend
	without zeroing or locks is "limited". Wrong bytes are "unsafe", and call for
	*ro*. A lock that two handles can hold at once is "unsafe" unless *nobrl* is set;
	write each file on such a server from one machine only.

	The table holds for the server that has _folder_; check each DFS link by
	itself. Listings that lag are remembered for the whole mount. Listings that are
	current are only reported, and the mount goes on confirming them.

*export* _path_ _dest_
	Copy the refused and pending files at or below _path_ into the folder _dest_.
	Nothing there is overwritten. Offline, a file of which only a part is here
	cannot be read; *caches --export* saves that part.

*discard* _path_
	Give up the refused changes at or below _path_, and those that wait for
	them. Their data is lost: *export* first.

*conflicts* [_path_]
	List the conflicts at or below _path_, or of all mounts, with the size and
	time of each side.

*resolve* *--ours*|*--theirs*|*--both* _path_...
	End the conflicts at or below _path_. *--ours* renames our copy over their
	file, or repeats our removal. If their side has changed again, it overwrites
	nothing, and the conflict is then about that version. *--theirs* deletes our
	copy. *--both* keeps both files, and is the one that works offline.

*snapshots* _path_
	List the server's previous versions of _path_, the oldest first, or those of the
	share if _path_ has been deleted. Each line begins with the value for *snapshot=*.

*events* _path_
	Follow the mount until it is unmounted, with one line for each event: *online*,
	*offline*, *login_refused*, *uploaded* when nothing is left, *conflict*, *refused*
	and *pin_incomplete*. The first line is the present state. A reader that falls
	1,024 events behind misses the oldest. *cifscache-notify* _path_ shows them
	on the desktop, and the user unit *cifscache-notify@*_name_ runs that.

*caches* [_name_] [_folder_...]
	List what mounts have stored, mounted or not: the share, the size of the cache
	and the pending changes. It looks in the default *cache_dir* and *state_dir* and
	in those of running mounts, or else in the given folders.

*caches* _name_ *--export* _dest_
	Copy its pending files into _dest_, with no server and no mount. A file of which
	only a part is here gets zeros for the rest, and the command fails. To send the
	changes instead, see *adopt=* in *cifscache-mount*(8).

*caches* _name_ *--remove*
	Remove its cache, pins and journals. This is refused while it is mounted, or
	holds pending changes that the same command has not wholly exported.

# OPTIONS

*-j*, *--json*
	Report in JSON; see below.

*-q*, *--quiet*
	Show no progress and no summary.

*-m*, *--metadata*
	For *warm*: fetch listings only.

*-F*, *--from* _file_
	For *warm*, *pin*, *unpin*, *evict*, *refresh* and *verify*: read more paths
	from _file_, or from stdin for *-*. See *LISTS*.

*-0*, *--null*
	The paths in _file_ end in NUL, as from *find -print0*, and are taken as
	they are.

*-o*, *--options* _options_
	For *restart* with a _path_: mount options on top of the present ones. Give
	paths in them as absolute paths.

*--replace*
	For *restart*: the options of *-o* take the place of all present ones.
	The username, domain and password stay unless they are given.

*-d*, *--interval* _seconds_
	For *top*: the time between screens. The default is 1.

*-n*, *--count* _n_
	For *top*: print _n_ screens one after the other, and end.

*-h*, *--help*, *-V*, *--version*
	Show a summary, or the version.

# LISTS

A list has one path a line, absolute or relative to the working directory. It is
UTF-8, with or without a byte order mark and with any line endings, and has at
most a million lines and 100 MiB.

Spaces or quotes around a path are dropped. Backslashes count as slashes.
\\\\server\\share\\file and smb:// name the file in the mount of that share, and
file:/// is a local path. Empty lines are skipped, and so are comments, which
start with ## or with # and a space.

A line that names nothing is reported, and the others are still done. After 20
lines that lead into no mount, the rest of the list is left out.

# JSON

Sizes are bytes and times are seconds. Keys may be added, but none goes away.

*status* gives an object, or without _path_ an array of them:

*mount_point*, *source*, *pid*, *version*, *uptime*, *mounted*, *read_only*, *writeback*, *snapshot*
	Which mount it is. *pid*, *version* and *uptime* are those of its present daemon.

*restarts*, *crashes*
	How often a daemon has taken the mount over, and how many of those followed a
	crash. The other counters start again with each daemon.

*state*
	"online", "offline", or "refused" for a login.

*backend*
	"smb2" or "library"; "auto" until the first login.

*profile*
	What the mount has learned of its server: *case_sensitive*, *stable_ids*,
	*complete_listings*, *current_listings*, *watch*, *compounds*, *leases*,
	*server_copy*, *flush*, *locks*, *hard_links*, *xattrs*, *listed_xattrs* and
	*zeroing*, each true, false, or null while unknown. The
	precision of times is *time_step_ns*.

*watch*, *watch_wanted*, *connections*, *inodes*
	Whether the server reports changes, and was asked to; what is open.

*hit_ratio*, *bytes_saved*
	The share, from 0 to 1, and the amount of the bytes read that came from the
	cache.

*pending_uploads*, *pending_bytes*, *conflicts*, *refused*
	Counts of changes, and of the conflicts that are not resolved. An open file
	whose writes wait in memory counts as one change.

*cache*, *journal*
	Objects with *used*, *limit* and *folder*. *cache.live* is the file data
	within *cache.used*.

*network*, *counters*
	Objects with the figures behind *metrics*.

*problems*
	At most a hundred of each *kind*, "conflict" and "refused", with *path*,
	*operation*, and the *copy* that holds our version or the server's *error*.

*pins*, *busy_files*
	The pinned paths within the mount; and the busiest files, each with its
	*path* and *bytes*.

*pin_states*
	For each pin its *path*, whether it is *complete* and *current*, the
	*missing_count* of files and listings with their *missing_bytes*, and ten of
	them as *missing*, each with a *path* and *why*.

*stranded*, *ready*
	The *name* and *pending_changes* of each such journal; with *--check*, the verdict.

*conflicts* gives an array of objects with *mount_point*, *path*, *operation*, *copy*,
*ours* and *theirs*. A side has a *size* and an *mtime*, or is null. *events* gives one
object a line, with *time*, *event*, *path* and *error*. *caches* gives an array of
objects with *name*, *source*, *mounted*, *size*, *pending_changes*, *cache_folder* and
*state_folder*. *snapshots* gives an array of objects with *snapshot* and *time*.

*ls* gives an array of objects with *name*, *directory*, *size*, *cached*,
*pinned*, *pending* and *map*. The map has a digit for each 32nd of the file,
from 0 for nothing cached to 9 for all.

*check* gives an object with *version*, *backend*, *round_trip*, *profile*, *safe*
and *checks*. Each check has a *name*, a *detail*, an *option* to set or null, and
a *result*: "works", "limited", "unsafe" or "skipped". The report holds no name of
a server, user or file, so it can go into a bug report.

*top* gives one object a line for each mount and interval, *metrics* an object
of names and values, *export* an array of the copies, and *restart* an array with the
status of each new daemon. The other commands
give an array with an object for each mount: *mount_point*, *files*, their *bytes*,
*seconds*, the count of *failures*, the paths that *failed*, and an *error* or
null. A *sync* that succeeds adds the *problems*.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off. Output that is not a terminal never has any.

# EXIT STATUS

*0*
	All went well.

*1*
	Something could not be done, *verify* found damage, *check* found
	something unsafe, or *status --check* says no.

*2*
	The command line is wrong.

# EXAMPLES

Take a project along on a journey:

```
cifscachectl pin /mnt/work/project && cifscachectl status --check /mnt/work
```

Save what the server refuses, and clear it:

```
cifscachectl export /mnt/work ~/rescued && cifscachectl discard /mnt/work
```

# SEE ALSO

*cifscache-mount*(8), *cifscache*(7)
