"""Records what one release leaves on disk, for test_upgrade.py to mount with every later one.

When a release changes a stored format, build it with -Dtests=true and run, as root:

    CIFSCACHE_BUILD=ITS_BUILD PYTHONPATH=tests /usr/bin/python3 tests/mount/upgrade.py NAME

That writes upgrades/NAME.tar.xz, which the test then finds. Never record an old name with a newer
build. An archive carries its own expectations, so record() may grow without touching older ones:

    cache/, state/   cache_dir and state_dir, after the daemon was killed with changes pending
    server/          the share at that moment
    expected/        the share once all is uploaded: the same changes, made in a local folder
    facts.json       file ids on the server, inode numbers in the mount, pins, mtimes

Nothing in cache/ or state/ is rewritten to suit the machine. The surroundings are made the same
instead. The names of their subfolders depend on the port, which is fixed in a private network.
Samba's file ids are inode numbers, which a new tmpfs gives out in order (Linux 5.9 and later). The
cache is on a tmpfs too, because it starts empty on a filesystem with another block size.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

from machine import own_network
from writing import go_offline, opened, snapshot

from rig import ALWAYS, KB, Mount, Relay, Server, run, system, wait_until, write_file
from rig.program import PUNCH_HOLE, fallocate

ARCHIVES = Path(__file__).with_name("upgrades")
PORT = 4450
OPTIONS = "cache_size=16M,noprefetch"
# A tmpfs has no user attributes before Linux 6.6, so the read-only flag is kept in the mode.
SHARE_CONF = ["store dos attributes = no", "map readonly = yes", "map archive = no"]
LONG_AGO = 1_600_000_000 * 10**9


class Site:
    """A server, a link and a mount that has not started, named the same on every machine."""

    def __init__(self, folder):
        with contextlib.ExitStack() as stack:
            stack.enter_context(own_network())
            for name in ("share", "client"):
                (folder / name).mkdir()
                run("mount", "-t", "tmpfs", "-o", "size=256M,mode=755", "tmpfs", folder / name)
                stack.callback(run, "umount", "--lazy", folder / name)
            server = stack.enter_context(contextlib.closing(Server(folder / "smbd")))
            self.share = server.add_share(folder / "share", SHARE_CONF, name="upgrade")
            server.start()
            self.relay = stack.enter_context(contextlib.closing(Relay(server.port, port=PORT)))
            self.mount = Mount(self.share, PORT, folder / "client", OPTIONS)
            stack.callback(self.mount.close)
            self.close = stack.pop_all().close


def inode_numbers(top):
    return {name: (top / name).stat().st_ino for name in snapshot(top)}


def make_with_inode_number(path, number, is_folder):
    make, remove = (path.mkdir, path.rmdir) if is_folder else (path.touch, path.unlink)
    make()
    while path.stat().st_ino < number:
        remove()
        make()
    assert path.stat().st_ino == number, "this tmpfs does not number its inodes in order"


def restore(archive, site, folder):
    """Unpacks into `folder`, and puts the server's and the client's files in place."""
    run("tar", "-xpf", archive, "-C", folder, "server", "expected", "facts.json")
    run("tar", "-xpf", archive, "-C", site.mount.folder, "cache", "state")
    facts = json.loads((folder / "facts.json").read_text())
    ids = facts["file_ids"]
    for name in sorted(ids, key=ids.get):
        make_with_inode_number(site.share / name, ids[name], (folder / "server" / name).is_dir())
    shutil.copytree(folder / "server", site.share, dirs_exist_ok=True)
    return facts


def text(label, size):
    """Bytes that compress well, and differ from file to file and from place to place."""
    return "".join(f"{label} {at:08}".ljust(255) + "\n" for at in range(0, size, 256)).encode()


def fill(top):
    small = "cached/small pinned/small appended mtime readonly renamed source victim unlinked open"
    large = "cached/large pinned/large edited truncated cut-edit"
    for names, size in ((small, 3 * KB), (large, 700 * KB)):
        for name in names.split():
            write_file(top / name, text(name, size))
    (top / "emptied").mkdir()
    for path in [top, *top.rglob("*")]:
        os.utime(path, ns=(LONG_AGO, LONG_AGO))


def create_file(top):
    (top / "cut-create").write_bytes(text("cut-create", 100 * KB))


def scatter_edits(top):
    """More ranges than an upload has in flight at once."""
    with opened(top / "cut-edit") as fd:
        for offset in range(0, 700 * KB, 10 * KB):
            os.pwrite(fd, b"edit", offset)


def change_offline(top):
    (top / "created").write_bytes(text("created", 200 * KB))
    with opened(top / "edited") as fd:
        os.pwrite(fd, b"across two blocks", 128 * KB - 5)
        fallocate(fd, PUNCH_HOLE, 300 * KB, 200 * KB)
    os.link(top / "created", top / "linked")
    with opened(top / "appended", os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b"appended")
    os.truncate(top / "truncated", 150 * KB + 1)
    os.utime(top / "mtime", ns=(LONG_AGO // 2, LONG_AGO // 2))
    (top / "readonly").chmod(0o444)
    (top / "made").mkdir()
    (top / "made/inner").write_bytes(b"inner")
    (top / "renamed").rename(top / "made/new name")
    (top / "source").rename(top / "victim")
    (top / "unlinked").unlink()
    (top / "emptied").rmdir()


def cut_uploads_short(site, expected):
    """The server carries out the first writes of two uploads, and the mount never hears of it."""
    before = (site.share / "cut-edit").read_bytes()
    site.relay.withhold("WRITE", count=ALWAYS)
    create_file(site.mount)
    site.relay.wait_for_trap()
    scatter_edits(site.mount)
    wait_until(lambda: (site.share / "cut-edit").read_bytes() != before)
    go_offline(site.mount, site.relay)
    assert (site.share / "cut-create").exists()
    assert (site.share / "cut-edit").read_bytes() != (expected / "cut-edit").read_bytes()


def record(site, folder):
    mnt, expected = site.mount, folder / "expected"
    for step in (fill, create_file, scatter_edits, change_offline):
        step(expected)
    (expected / "open").unlink()

    fill(site.share.path)
    mnt.start().ctl("pin", mnt / "pinned")
    mnt.ctl("warm", mnt)
    mnt.remount(OPTIONS, "writeback,timeout=5")
    old_numbers = {(mnt / name).stat().st_ino for name in os.listdir(mnt)}
    old_numbers |= {path.stat().st_ino for path in mnt.path.glob("*/*")}
    cut_uploads_short(site, expected)
    change_offline(mnt)
    fd = os.open(mnt / "open", os.O_RDWR)
    (mnt / "open").unlink()
    os.write(fd, b"written after the unlink")
    os.fsync(fd)
    names = list(snapshot(expected))
    found = {name: (mnt / name).stat() for name in names}
    files = [name for name in names if (expected / name).is_file()]
    facts = {
        # A file that is not on the server yet may get another number after a crash.
        "inodes": {name: each.st_ino for name, each in found.items() if each.st_ino in old_numbers},
        "mtimes": {name: found[name].st_mtime_ns for name in files},
        "pins": mnt.status()["pins"],
    }
    mnt.kill()
    with contextlib.suppress(OSError):
        os.close(fd)
    facts["file_ids"] = inode_numbers(site.share.path)
    (folder / "facts.json").write_text(json.dumps(facts, indent=1, sort_keys=True))
    shutil.copytree(site.share, folder / "server")


def main(name):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.umask(0o022)
    with system.scratch_folder() as folder, contextlib.closing(Site(folder)) as site:
        record(site, folder)
        # Holes must stay holes: after a crash the cache drops files that take too much space.
        run(
            *("tar", "-cJf", ARCHIVES / f"{name}.tar.xz", "--sparse", "--format=posix"),
            *("--numeric-owner", "--sort=name", "-C", folder, "server", "expected", "facts.json"),
            *("-C", site.mount.folder, "cache", "state"),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
