cifscache(7) "cifscache" "Miscellaneous"

# NAME

cifscache - what a cifscache mount guarantees, and what it does not

# DESCRIPTION

A mount made by *cifscache-mount*(8) answers from a cache on the local disk
whenever it may. This page says when it may. Options are those of that page.

# READING

A read returns bytes that the server held or that this mount wrote, or an
error. Every cached block is checked against its checksum as it is read from
the disk; a block that is missing or damaged is fetched again.

A file's *version* is its mtime, its size and its file id. Blocks of two
versions are never kept as one file. A file that is edited in place shows the
edit to programs that have it open, as on a local disk. Once a file has been
replaced, a descriptor that was opened before gets the old bytes as far as they
are cached, and *ESTALE* for the rest. On an *rw* mount, any change to a running
program counts as a replacement. So does any change to a file that is open with
*passthrough*, also one made through this mount; its readers keep all the old
bytes.

The cache may be deleted, damaged or run out of space at any time. That costs
speed only. *du* of the cache stays within *cache_size*, the index included.

# STALENESS

While the server is reachable, no data, attribute, listing or "no such file" is
older than *actimeo*. That includes what the kernel keeps for the mount. The
exceptions are under LISTINGS, SNAPSHOTS and LEASES.

The mount also keeps a *watch*, through which the server reports changes. With
it, a change made through SMB normally shows within a second. Three kinds of
change are not reported, and show within *actimeo*:

- Samba does not report changes made on the server's own disk below the top
  directory.
- Samba 4.17 does not report a write whose file is closed within two seconds, if
  the writer neither truncates the file nor sets its mtime. Opening a log to
  append one line is an example.
- A busy Samba can drop the last reports of a burst if their client disconnects
  at once.

# LISTINGS

A listing is a hint. NTFS lists the old size and mtime of a file that is being
written, and a share can leave out snapshots, or what the user may not read. So
the mount confirms a listing with one round trip:

- when a cached file is opened, and while a file is open;
- when a name is missing, if the share is known to hide names or the name looks
  like a folder of snapshots, such as _.snapshot_, _~snapshot_ or _.zfs_.

A program that walks a tree, such as *tar*, would pay for that with every file.
So a process group gets its first two
files or four missing names confirmed in a row, and then one a second (or one in
50 round trips, if that is longer); and for three seconds after it has descended
into a directory, it waits for no file's confirmation. A name of snapshots is
always confirmed. That leaves this open:

- A walk can read a cached file as it was before another client began to write
  it, for as long as that client keeps it open. Until the mount has seen a listing
  lag, it can also read such a file as empty, if it was empty before.
- Until then, an *ro* mount can do the same outside a walk, for *actimeo* after a listing.
- A search along many missing names can miss one that the share hides. Asking
  again after a second finds it.
- A hidden name is not found if the share does not announce that it hides names,
  until the mount has seen it hide one.
- If the confirmation of a cached file takes more than a second and four round
  trips, the listing's word stands.

# LINKS AND TIERED FILES

A symlink of Windows is a symlink. One to a drive, to another share or to a
place outside the mounted folder leads nowhere, unless it is relative. A
junction is a directory, and a deduplicated file is a file.

A file that is marked offline is recalled only when a program reads it, or by
*warm* and *pin*. Prefetch passes over it.

# HARD LINKS

All names of a file have one inode number and one copy in the cache, and a write
through one shows through the others at once. A file can have 1,024.

Another client's links are recognised when the mount has seen two names with one
file id, and a stat of each shows the same volume, version and time of birth, and
more than one link. Without stable ids they stay separate files. So do two names
that were both in use here before they were recognised.

A listing does not tell how many names a file has. So *st_nlink* is 1 until the
mount has seen a second name, or has asked about that file alone. With
*countlinks* it asks about every file that it lists.

# EXTENDED ATTRIBUTES

Those in *user.* are SMB's extended attributes, named without that prefix, as the
kernel's client stores them. They are trusted for *actimeo*, and kept for use
offline once they have been read or pinned. All other namespaces give
*EOPNOTSUPP* at no cost, and so does a server without them.

A name is printable ASCII of at most 250 bytes, with none of
" \* + , / : ; < = > ? [ \\ ] |. Letter case is kept, but does not tell two names
apart. A value cannot be empty, since SMB takes that for a removal. Both give
*EINVAL*. All attributes of a file may take 48,000 bytes; the server's disk may
allow less, as ext4 does with 4 KiB. A conflict copy has none.

*user.cifs.creationtime* holds the time of birth: 8 bytes, in units of 100 ns since
1601. It is not listed, and cannot be set. *statx*(2) shows that time from
Linux 6.6 on. An access time that is set is kept, until the server moves it for a read.

# HOLES

*fallocate*(2) extends a file, punches a hole or zeroes a range in a few messages.
It fails if the share lacks the room, but reserves none on a server that extends
files with holes, as Samba does. A server that cannot zero a range gets zeros the
first time, and later calls give *EOPNOTSUPP*.

The holes of a file above 128 KiB are neither sent, fetched nor cached. *SEEK_HOLE*
finds them in whole blocks of 64 KiB, and up to 4,096 in a file; the rest counts as
data, as does a file whose holes the server fails to tell. *st_blocks* is what the server reports.

Servers keep and tell holes only in a file that is marked as sparse. The mount marks
one in which it punches a hole, or leaves gaps of 1 MiB. An *rw* mount also marks a
file that it reads, if at least 16 MiB and half of it take no room on the server.
With *nosparse* it marks none, and punching gives *EOPNOTSUPP*.

# SNAPSHOTS

*snapshot=* mounts one of the versions that *cifscachectl snapshots* lists. Such a
mount is read-only, has a cache of its own and no watch, and revalidates nothing. It
fails if the server does not list that time.

# WRITING

By default, a successful *close*(2) means that the server has the data, and
*fsync*(2) that the server has flushed it to its disk. *nostrictsync* spares that
flush. A Samba share with *strict sync = no* ignores it.

Writes are sent in the background, so an error such as *ENOSPC* may come from a
later write, from *fsync* or from *close*. Once a write has been lost, further
writes on that descriptor fail until *fsync* or *close* has reported it.

The server decides *O_EXCL*. If the connection breaks during an exclusive create
and the file then exists, nobody can tell who made it, and *open*(2) fails with
*EIO*. So does a rename or a removal if other clients' changes during the break
have hidden its outcome.

A rename over a file is one step, so other clients always find the old file or
the new. Most servers refuse that step while the target is open. After a second
of trying, or at once if the target is open here or is a directory, it is moved
to _NAME_*.cifscache-old-*_TAG_, and deleted once the new file has its name. It is
put back if the rename fails, if need be by the next mount. Other clients can
then find the name missing for a moment.

A removed file that another client holds open keeps its name until that closes it.
A new file or a rename waits up to two seconds for the name, and then fails with
*EBUSY*. With *writeback* it is tried again later.

A file that is removed while it is open here stays on the server until its last
close, as _NAME_*.cifscache-gone-*_TAG_.

## Other clients

The mount's handles let other clients read, write, rename and delete.

A descriptor never reads or writes another file that has taken its file's name,
unless the server has reused the file id; see LIMITS. If another client renames,
removes or replaces a file that is open for writing here, further writes either
follow the old file or fail with *ESTALE*.

If another client edits the same file, our writes go on top of their version.
With *O_APPEND* they go to the end that the file has on the server. Mounts keep
each other from appending meanwhile, so every *write*(2) of up to 1 MiB arrives
whole and once.

## Broken connections

A server that restarts may lose writes that it had accepted. So if a connection
that carried a file's data breaks, what was written since the last *close* or
*fsync* is read back from the server, and what is missing is sent again. An
append arrives once.

What another client has written since our data arrived and our handles closed is
not overwritten by that repair. The mount closes its handles after half a second
without a write, even while the program keeps the file open.

A new file that is missing after a break is created again, unless another client
has had the chance to move it; then *close* fails with *ESTALE*. After a break,
*close* or *fsync* fails with *EIO* in these cases:

- Some of our bytes are missing, and the mtime is later than the one that this
  mount left. Either the server lost them or another client replaced them, so
  nothing is sent again. Where it is clear that another client did, their bytes
  stay and there is no error.
- The file holds bytes that are neither ours nor explained by a loss, or another
  client's append has left it unclear whether ours arrived.
- The server keeps times in whole seconds, and the repair would overwrite or cut
  bytes that may be old ones, or another client's from within the same step.
  Zeros and a missing end are still repaired there.
- More than 4 MiB was written, and the cache no longer has it for comparison.
- The data came from *copy_file_range*(2), whose bytes never came here.

# LOCKS

The locks of *fcntl*(2), also those of open file descriptions, and of *flock*(2)
hold between all mounts of a share, with POSIX's rules. An upgrade lets no other
mount in between. A wait ends at any signal, and never at *timeout*. It asks the
server again at least five times a second, so waiters are served in no order.

*flock* is advisory, and other kinds of client do not see it. The server enforces
*fcntl* locks against every other machine, Windows programs included: a read or a
write of locked bytes fails with *EBUSY*. No lock hinders a program on the mount
that holds it.

*Taking a lock* drops all that is cached of the file, the kernel's pages included,
and distrusts the other entries of its directory. *Releasing one* first sends the
writes to that file, and those that its holder has made beside it. So a lock file
guards the files of its own directory, and a database its journal. The *holder* is
the process that took the lock, or for *flock* its process group. With
*writeback*, those writes, and the holder's changes of names there, go straight to
the server.

*A lock is lost* when its connection breaks. Its holder then gets *EIO* for I/O on
the file and for further locks on it, and if the lock was exclusive also for changes
in that directory. Nothing more of what it wrote is sent. That lasts until it lets
go, and the unlock gives *EIO* if writes were dropped. SQLite reports such a read
as a malformed database; open the database again, and repeat the transaction.

In an outage a lock is granted on this machine, unless the mount is *hard* or the
call has already found it taken. It goes to the server when that is back. If another
client has the lock by then or has changed the file, the lock is lost. With
*writeback*, what was written meets the conflict check, and a holder whose edits
become a conflict copy goes on with that copy.

This stays unsafe, or differs from a local disk:

- SQLite's WAL mode, LMDB and all else that shares memory through a mapped file
  work within one machine only. Call *msync*(2) before unlocking a mapped file.
- The kernel reads whole pages. If another machine has locked other bytes of the
  same page exclusively, a read waits two seconds for that and then fails. Use
  *cache=none* for programs that lock small records.
- A Windows program can get in during an upgrade or a partial unlock, or while we
  write under a shared lock. The lock is then lost.
- *F_GETLK* gives another machine's lock as the range asked for, with pid 0.
  Deadlocks between machines are not detected.
- A lock that ends with a file's last close reaches the server just after *close*
  has returned. A descriptor that was opened for reading, while the file had no
  lock, releases locks only at that last close.
- On an *ro* mount a close is noticed within a tenth of a second, through /proc. A
  *flock* there lasts while the process that took it, or its parent, has the file open.
- Taking a lock withdraws all that is known of the file's directory, which takes
  longer the more entries that has.
- A file that another client has removed or replaced cannot be locked: *ESTALE*.
  A directory cannot be renamed while a file below it is locked.
- A file that is being read by *passthrough* is revalidated by its version alone.
- With *nobrl*, with the *library* backend, and on a server without locks, locks
  hold on this machine only. The last two warn of that once.

A file can have 1,000 locked ranges, and a mount 512 locked files; more give *ENOLCK*.

# LEASES

While nobody else has a locked file open, the server gives the mount a lease on it.
Further locks then cost no request, and the file is not revalidated. So a change made
on the server's own disk shows only if the watch reports it. The lease is given up a
second after the last close, or after a minute without use. When another client opens
the file, the mount sends its writes and its locks, and lets that client go on within
a second.

A handle that reads a file of more than 128 KiB has a lease too, and closes as soon as
it is in another client's way. Prefetch and read-ahead then leave the file alone for a
moment. *warm* and pins wait for it, and for a file that is being written, for up to
*timeout*. A smaller file is open for one message only.

Each connection keeps at most 256 handles, which close after a second without use,
and each locked file one more.

# WATCHERS

With *inotify*, programs that use *inotify*(7) or *fanotify*(7) on the mount hear of
other clients' changes, normally within a fifth of a second after the server's watch
has reported them. The daemon repeats each change as a call on the mount, which it
answers itself; the server only gets stats and listings for the changed names.

A creation gives *IN_CREATE*, and a new or changed file *IN_MODIFY* and
*IN_CLOSE_WRITE*, even if its writer is not finished; they come again if the file
differs at two more looks within the next two seconds or so. Renames and removals give
their usual events. Samba reports a move to another directory as a removal and a creation.

After an overflow of the watch or an outage, the directories that programs have listed
are listed again, and the differences are reported. A rename then looks like a removal
and a creation. Without a watch that is done all the time, at most once a second and for
a tenth of the time. Watchers cannot be told:

- of opens and reads elsewhere, or of who made a change;
- of what the watch does not report (see STALENESS), until a listing finds it;
- of what was missed in a directory that no program has listed;
- of an overflow, or of changes beyond a backlog of 100,000, which the log mentions;
- anything while the mount point is covered or moved.

An *ro* mount with *inotify* shows as *rw* in the mount table, and still refuses every
change with *EROFS*. *umount* can find the mount busy during a replay.

# WRITEBACK

With *writeback*, a successful *close* means that the journal has the data, and
it survives the death of the daemon. After *fsync* it also survives a power cut.
Creating, renaming and removing are journalled in the same way, and reach the
server in an order that gives the same result. What is left at an unmount or a
crash is uploaded by the next daemon or mount, with or without *writeback*. A
change leaves the journal only after the server has flushed it.

Before a file on the server is written, replaced or removed, its version is
compared with the one that this mount started from. If another client has
changed, replaced or renamed it, their file stays, and ours becomes
_NAME_*.conflict-*_HOST_*-*_TIME_*.*_EXT_ beside it. That holds for appends too.
If we changed only a part of the file, and the rest was not cached, the rest of
our copy comes from their version, and the log says so. A removal is then left
undone and reported; a change of only the mtime or the mode is dropped. A moved
mtime is no conflict if the file is wholly cached and its bytes are the same.
A conflict lasts, across mounts, until it is resolved or its copy is removed or
renamed; see *conflicts* and *resolve* in *cifscachectl*(1). The latest 100,000 are kept.

Other clients see the old file until the server has all of the new content. Up to
128 KiB go in one message. More goes into _NAME_*.cifscache-part-*_TAG_ beside the
file, which mounts do not list, and the server copies it from there. So the file keeps
its owner and ACL, but until then its new content has the rights of a new file there.
A file that was truncated waits for its close, for 30 seconds without a write, or for
five minutes. Others can still see a part of an upload:

- of a new file, or of what is only added to the end of one;
- of more than a quarter of *journal_size*, or of a file that is open during a *sync*;
- where the server cannot copy, or we may not create a file: it is written in place;
- while the server copies. The requests for 256 MiB go out at once. If the link breaks
  among them, the upload is finished when it returns. A file that was not cached, and
  still has its old size and some old bytes, counts as a conflict; our copy is the whole one.

While the server answers, what it is going to refuse fails in the call: a change
in a folder that we may not write, opening a file that we may not write or that
is held with deny-write, a rename over such a held file, and a name that is too
long for its disk or that Windows keeps for a device. This costs a round trip
for each file that is opened for writing or replaced, and one for a folder that
has not been listed or made here in the last minute. An answer that takes over a
second and four round trips counts as consent. A full disk, a quota, a veto on a
name, and the removal of a held file are refused only later.

A *copy_file_range*(2) of 1 MiB or more to the end of a file is made and flushed by the
server while it is online, and the call waits for that. What another client writes to
the target during that call is not noticed as a conflict.

An upload that a broken connection or a crash has interrupted compares the
server's bytes with ours, and sends what is missing, including what a restarted
server has lost. It does not read the holes of a sparse file, beyond a sample of
each. A byte that only another client can have written makes it a conflict.

A change that the server refuses is kept, and tried again at intervals that grow
to five minutes. So is the rename of a directory to a name that another client
has taken. Either holds up only later changes to the same path or below it. A
directory with pending changes stays visible even if the server has removed or
replaced it. See *status*, *sync*, *export* and *discard* in *cifscachectl*(1).

A name that the server refuses stops being a problem once the program removes or
renames the file or directory. Until that later change is uploaded, other
clients may see it under a name that begins with _cifscache-_. That name is only
tried in the same directory. So what was created in or moved into a directory
that we may not write stays refused, even if it is later moved elsewhere or
removed. The exceptions are removing a new file or an empty new directory, and
renaming straight back. Use *export* and *discard* for the rest.

When the journal is full, writers wait for uploads, or get *ENOSPC* if none can
proceed. It holds at most a million changes. *O_EXCL* holds on this machine
only, so use a lock between machines. A new file that is still empty and open gives
way to one that another client has made under its name.

# PINS

A pinned path is fetched, never evicted, and kept current. The folders above it are
listed too, and the size of the share is kept for *df*(1). A pin follows a rename that
is made here or that the watch reports. The pin of a file returns if the old name is
used again within ten seconds, as when an editor saves.

A pin is *complete* if the cache has every file and listing that is known below it,
and *current* if the mount is also online and has no change left to look at.

Idle pins cost one listing for each folder in every *actimeo*. With a watch it is every
20 × *actimeo*, to find what the watch cannot report. The pause is at least five seconds
and ten times the last pass, but at most ten minutes.

# OUTAGES

An outage begins when the server has been silent or unreachable for *timeout*,
or has hung up on every request for that long. A shorter break is invisible to
programs, but for the cases under WRITING that give *EIO*. A slow link is no
outage as long as bytes arrive. If the server hangs up on one kind of request
only, the calls that need it fail with *EHOSTDOWN* after *timeout*. A request that
is answered with "try again", as in a cluster's failover, is repeated for as long.

During an outage, cached files and listings are served however old they are,
and everything else fails at once with *EHOSTDOWN*, or waits on a *hard* mount.
An outage never looks like an empty directory or a missing file, and purges
nothing. *nooffline* and *cache=strict* serve nothing that has expired. With
*writeback*, writing goes on, and names can be created in every directory whose
listing is cached.

A signal that ends a program also ends its call. Any other signal gives *EINTR*
only after the server has been silent for a second, since few programs expect
that from a file.

# RESTARTS

A mount outlives its daemon. Descriptors, working directories, listings in progress,
mappings and bind mounts all stay valid, and inode numbers stay the same.

*cifscachectl restart*, *mount -o remount*, *systemctl reload* and an upgrade of the
package start a new daemon from the installed program. It logs in while the old one
still serves. Programs see a short pause and no error, and no lock on the server is let
go. The pause grows if the server is slow to take writes that it has to have first:
those without *writeback*, and those under a lock. The old daemon stays if the new one
cannot start, if it cannot log in while the old one is online, or if such writes are
waiting out an outage on a *hard* mount. If the new one fails after the old one has let
go, that counts as a crash: a daemon with the former options takes over, and the command
fails.

These cannot change in a restart, and are refused by name:

- what names the share and its cache: *prefixpath*, *port*, *sec*, *username*, *domain*,
  *snapshot*, *cache_dir*, *state_dir* and *adopt*;
- turning on *sign* or *seal*, since connections that hold locks stay as they are;
- what the kernel is told once: *ro*, the generic flags, *noperm*, *nobrl*, *inotify*,
  *cache*, *passthrough*, whether *acdirmax* (or *actimeo*) is 0, and on an *ro* mount whether there is
  a *nocache*;
- what gives files their names and identity: *mapposix*, *mapchars*, *mfsymlinks* and
  *noserverino*;
- a smaller *cache_size* with *passthrough*, and with *writeback* a
  *journal_size* that is below 8M and smaller than the one in use.

After a crash or SIGKILL of the daemon, the guardian starts another. Calls in flight are
answered, and none takes effect twice. What is lost is reported:

- Locks are lost, as with a broken connection; see LOCKS.
- Without *writeback*, data that the server did not have yet is lost. Each descriptor
  that wrote it gets *EIO*, up to its next *fsync* or *close*. So does one with a
  *copy_file_range*(2) since its last *fsync*, as nothing could tell whether the server
  still has that copy, and one whose writes a broken connection had put in doubt. What
  the server loses only after the crash is not noticed. An *O_EXCL* create that was in
  flight gets *EIO* too.
- A *mkdir* or a removal that was in flight succeeds if it finds its work done, though
  another client may have done it in that moment.
- Without *writeback*, a file that was being removed or replaced while it was open here
  can give *ESTALE* to its descriptors.
- Before Linux 6.9, the calls in flight fail with *ECONNABORTED*. On any kernel, a
  call that is being handed to the daemon in the instant of its death can get *EIO*.

Five failures within a minute end the mount, and the log says why. SIGKILL of a daemon
that was serving does not count. SIGKILL of the guardian ends the mount, and leaves it
to be unmounted. *auto_unmount* works only until the first restart.

# REFUSED LOGINS

A verdict on the account is not an outage: calls fail with *EACCES*. What the
server denies is dropped from the cache. A login that fails for another reason,
such as a domain controller that is away, is an outage.

After the password has changed on the server, at most two logins try the old one
before the mount rests for 15 minutes, or until its credentials file changes.
There are two exceptions, in which each of *connections* can try it once: a
change within two seconds of a successful login, and connections of the
*library* backend that follow a DFS link for the first time. Where accounts lock
quickly, unmount before the change, or keep *connections* below the threshold.

# DFS

A DFS link looks like a directory. Its target gets connections and a watch of its
own, which end after a minute without use, or after *actimeo* if that is longer.
If a link has several targets, the next takes over when one cannot be reached. If
none can, calls below the link fail with *EHOSTUNREACH*, and the rest of the mount
stays online. A rename across a link fails with *EXDEV*. At most 64 links are in
use at once, and at most 8 lie behind one another.

# BACKENDS

*cifscachectl status* shows which backend a mount uses. All of this page holds
for *smb2*. With *library*:

- There is no flush: *fsync* and the journal wait only until the server has the
  data. Set *strict sync* and *sync always* on a Samba share that needs more.
- There are no leases, locks stay on this machine, and two machines that append at
  the same moment can overwrite each other.
- Our handles do not let other clients rename or delete the file. An idle one
  closes within a second.
- The watch takes a connection of its own, so *connections=1* has none. Changes
  below a DFS link show only after *actimeo*. A mount whose root lies behind such
  a link has no watch, and *df* reports the DFS root.
- A file's time of birth is unknown. The mtime and the mode are set by path after
  the close, so a file that takes the name in that moment gets them.
- There are no new hard links, extended attributes, punched holes or snapshots. Holes
  are fetched as zeros. Existing hard links count as separate files, and *countlinks*
  has no effect.
- The library hides some answers of "try again", so *open* or *statfs* can give *EIO*.
- The server's own symlinks cannot be read. A name with an unpaired surrogate makes
  its directory's listing fail. On Samba, nothing can be created in a directory
  that may not be listed.

# NAMES

Lookups ignore letter case only in a directory where the server has shown that it
does, and prefer an exact match. Offline, what was seen of the share counts; if
nothing was, a name that differs from another in case alone gives *EHOSTDOWN*.
Pins and *nocache* always ignore case.

File ids are dropped once the server is caught changing them, and stay so until
the cache is removed. A file is then known by its name, size and mtime. A tree that
is unpacked again with all its old sizes and times can look like such a change.

All spellings of a name lead to one inode. Inode numbers stay the same across
renames and remounts, for as long as the index holds the entry and the file is
not replaced. A name is UTF-8 of at most 255 UTF-16 units, and a path at most
16 KiB.

# LIMITS

- An edit that keeps the size and the mtime, and that the watch does not report,
  is invisible until *cifscachectl refresh*. So is an edit of the same size that
  another client makes while this mount is writing that file.
- A file that is removed and made again looks like an edit in place if the
  server gives it the same id and the watch does not report it. A descriptor
  that has written to the file also checks its time of birth, which tells them
  apart unless both were born within one step of the server's times. A Samba
  that stores no DOS attributes derives that time from the others, so there a
  file that another client has both read and written can give *ESTALE*.
- After another client has shortened a file, or a crash has lost writes to it, a
  read of its last page can fail once with *ESTALE*: if in that moment the file changes
  again, is read beyond its end, or a connection breaks; or if this mount has just
  written part of that page at a fixed offset and the mtime has not moved.
- The kernel does not tell when it has taken a new size. If this machine stalls for
  more than 50 ms while a file is shortened under a read, that read can end in zeros.
- Other kinds of client do not know the lock that mounts take for an append. One
  that appends at the same moment can overwrite ours, or we theirs.
- Without *writeback*, a write at a fixed offset is repeated if the connection
  breaks before the mount has closed its handles. It then wins over another
  client's write to the same bytes in that moment.
- The comparison after a break starts again at each further break, so it may not
  finish on a link that breaks during every pass. Without *writeback*, *close*
  then fails with *EHOSTDOWN*; with it, the change stays in the journal.
- Without *writeback*, what a server loses after *close* has returned is not sent
  again. Call *fsync* first where that matters. A descriptor that has stayed open
  gets *EIO* if the loss has shortened the file, unless the daemon has been restarted.
- If a rename replaces a file that is removed but still open elsewhere, Samba deletes
  the new file at that last close. So the mount looks at the target first. Without
  *writeback*, on a link with a long round trip, it does that only where it may have
  removed the target itself.
- A truncation by name, or an open with *O_TRUNC*, goes to whatever file has that
  name on the server. So does one through /proc of an *O_PATH* descriptor.
- Pages that a program has mapped follow a change when the watch reports it, or
  when the file is next opened, read or stat'ed after *actimeo*.
- A hit checks no ACL on the server, except with *cache=strict*. The cache is
  not encrypted, even with *seal*.
- A conflict check and the write after it are not atomic. An upload that is
  resumed after a break cannot notice another client's edit in parts of the file
  that are not cached. A file that was edited here and deleted on the server
  comes back under its conflict name.
- Samba moves the mtime when it closes the handle that a broken upload has left.
  If it does so late, and that file has been replaced or deleted here meanwhile,
  this can count as a conflict. Both versions are then kept.
- A rename that changes only the letter case needs the right to inspect the
  renaming process, as *ptrace*(2) has it. Root has that; where an ordinary
  user's daemon does not, rename by way of a third name.
- If Samba 4.17 meets a reset while it sends a lease break, that connection's process
  lives on with its handles, and others wait 35 seconds for the file.
- Samba 4.17 lets a rename replace a file that another connection has open. That
  client keeps the old file.
- A listing holds at most 8 million entries; a larger one fails with
  *EOVERFLOW*.
- libsmbclient must be that of Samba 4.17 or later, with its private libraries
  separate, as distributions build it. Otherwise the mount fails, and *-f* shows
  what is missing.
- Each connection shares 32 MiB of sparse memory with the daemon, so a mount fails
  under a lower *ulimit -f*.
- There are no device nodes, sockets or FIFOs, and new symlinks only with
  *mfsymlinks*. *chown* succeeds without effect, and *chmod* keeps only whether
  a file is writable. Times that are set keep whole microseconds.

# SEE ALSO

*cifscache-mount*(8), *cifscachectl*(1)
