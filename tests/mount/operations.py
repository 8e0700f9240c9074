"""One of each change, and what it must leave on the server whatever happens on the way."""

import os
import shutil

from writing import opened, snapshot, uploaded

from rig import KB, random_bytes, wait_until
from rig.program import PUNCH_HOLE, fallocate

# With these a mount sends nothing that a program has not caused.
QUIET = ("nowatch", "noprefetch", "actimeo=600")
OLD, OTHER, NEW = (random_bytes(3 * KB, seed) for seed in range(3))
LARGE = random_bytes(3000 * KB)
BEFORE = {"file": OLD, "other": OTHER, "empty": None}
MTIME = 1_000_000_000


def write(path, flags, data=NEW, then=lambda fd: None):
    with opened(path, os.O_WRONLY | flags) as fd:
        assert os.write(fd, data) == len(data)
        then(fd)


def set_times(file):
    os.utime(file, (MTIME, MTIME))


def protect(file):
    os.chmod(file, 0o444)
    os.fsync(file)


def allocate(path, mode, offset, length):
    with opened(path, os.O_WRONLY) as fd:
        fallocate(fd, mode, offset, length)


def expect_all(top):
    assert snapshot(top) == BEFORE


EXCLUSIVE = os.O_CREAT | os.O_EXCL
GONE = object()
# What to do in a folder, and how that changes it.
OPERATIONS = {
    "create": (lambda top: write(top / "new", EXCLUSIVE), {"new": NEW}),
    "copy": (lambda top: write(top / "new", EXCLUSIVE, then=set_times), {"new": NEW}),
    "fsync": (lambda top: write(top / "new", EXCLUSIVE, then=os.fsync), {"new": NEW}),
    "protect": (lambda top: write(top / "new", EXCLUSIVE, then=protect), {"new": NEW}),
    "large": (lambda top: write(top / "new", EXCLUSIVE, LARGE), {"new": LARGE}),
    "overwrite": (lambda top: write(top / "file", os.O_TRUNC, b"short"), {"file": b"short"}),
    "patch": (lambda top: write(top / "file", 0, b"patch"), {"file": b"patch" + OLD[5:]}),
    "append": (lambda top: write(top / "file", os.O_APPEND), {"file": OLD + NEW}),
    "truncate": (lambda top: os.truncate(top / "file", 10), {"file": OLD[:10]}),
    "touch": (lambda top: set_times(top / "file"), {}),
    "mkdir": (lambda top: (top / "new").mkdir(), {"new": None}),
    "rmdir": (lambda top: (top / "empty").rmdir(), {"empty": GONE}),
    "unlink": (lambda top: (top / "file").unlink(), {"file": GONE}),
    "rename": (lambda top: (top / "file").rename(top / "new"), {"file": GONE, "new": OLD}),
    "replace": (lambda top: (top / "file").rename(top / "other"), {"file": GONE, "other": OLD}),
    "read": (expect_all, {}),
}
# The library backend and some servers lack these.
EXTRAS = {
    "link": (lambda top: os.link(top / "file", top / "new"), {"new": OLD}),
    "label": (lambda top: os.setxattr(top / "file", "user.label", b"red"), {}),
    "punch": (
        lambda top: allocate(top / "file", PUNCH_HOLE, 10, 2000),
        {"file": OLD[:10] + bytes(2000) + OLD[2010:]},
    ),
    "extend": (
        lambda top: allocate(top / "file", 0, 0, 500 * KB),
        {"file": OLD.ljust(500 * KB, b"\0")},
    ),
}
DATED = {"copy": "new", "touch": "file"}


def prepare(share):
    shutil.rmtree(share / "dir", ignore_errors=True)
    (share / "dir/empty").mkdir(parents=True)
    share.write("dir/file", OLD)
    share.write("dir/other", OTHER)


def look_around(mnt):
    assert sorted(os.listdir(mnt / "dir")) == sorted(BEFORE)


def perform(mnt, operation):
    (OPERATIONS | EXTRAS)[operation][0](mnt / "dir")
    uploaded(mnt)


def assert_done(mnt, operation):
    after = BEFORE | (OPERATIONS | EXTRAS)[operation][1]
    expected = {name: content for name, content in after.items() if content is not GONE}
    wait_until(lambda: not mnt.share.holds_open(), what="no handle is left behind")
    wait_until(lambda: not any(mnt.share.path.rglob("*.cifscache-*")), what="temporary names go")
    for top in (mnt.share / "dir", mnt / "dir"):
        assert snapshot(top) == expected
        assert operation not in DATED or (top / DATED[operation]).stat().st_mtime == MTIME
        assert operation != "link" or (top / "new").samefile(top / "file")
        assert operation != "label" or os.getxattr(top / "file", "user.label") == b"red"
    status = mnt.status()
    assert (status["conflicts"], status["refused"]) == (0, 0), status["problems"]
