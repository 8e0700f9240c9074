"""Extended attributes, and the times of access and birth."""

import errno
import os
import struct
import time

import pytest
from operations import QUIET
from writing import (
    both_modes,
    fails_with,
    go_online,
    opened,
    restart_offline,
    uploaded,
    wait_for_watch,
)

from rig import run, wait_until

pytestmark = pytest.mark.smb2
SECONDS_BEFORE_1970 = 11_644_473_600


def xattrs(path):
    names = set(os.listxattr(path)) - {"user.DOSATTRIB"}
    return {name: os.getxattr(path, name) for name in names}


@both_modes
@pytest.mark.parametrize("name", ["old", "new", "dir", "protected"])
def test_attributes_reach_the_server(share, mount, mode, name):
    share.write("old", 10)
    mnt = mount(mode)
    (mnt / "dir").mkdir()
    for each in ("new", "protected"):
        (mnt / each).write_bytes(b"data")
    (mnt / "protected").chmod(0o444)
    mtime = (uploaded(mnt) / name).stat().st_mtime_ns if name == "old" else None
    expected = {"user.Colour": b"red", "user.bytes": bytes(range(256))}
    for key, value in ({"user.gone": b"1"} | expected).items():
        os.setxattr(mnt / name, key, value)
    os.removexattr(mnt / name, "user.gone")
    assert xattrs(mnt / name) == xattrs(uploaded(mnt) / name) == expected
    assert mtime in (None, (share / name).stat().st_mtime_ns)
    assert xattrs(mount() / name) == expected


@both_modes
def test_the_rules_and_the_limits(share, mount, mode):
    share.write("file", 10)
    file = mount(mode) / "file"
    os.setxattr(file, "user.Name", b"1", os.XATTR_CREATE)
    os.setxattr(file, "user.NAME", b"2", os.XATTR_REPLACE)
    for number, call, *arguments in [
        (errno.EEXIST, os.setxattr, "user.name", b"3", os.XATTR_CREATE),
        (errno.ENODATA, os.setxattr, "user.other", b"3", os.XATTR_REPLACE),
        (errno.ENODATA, os.getxattr, "user.other"),
        (errno.ENODATA, os.removexattr, "user.other"),
        (errno.EINVAL, os.setxattr, "user.empty", b""),
        (errno.EINVAL, os.setxattr, "user.a:b", b"3"),
        (errno.ENOSPC, os.setxattr, "user.large", bytes(50_000)),
        (errno.EOPNOTSUPP, os.setxattr, "trusted.name", b"3"),
    ]:
        with fails_with(number):
            call(file, *arguments)
    assert xattrs(file) == {"user.Name": b"2"}


def test_listing_and_writing_ask_for_no_attribute(share, relay, mount):
    share.make_tree(folders=1, files=30)
    mnt = mount("noprefetch", "actimeo=600")
    (folder,) = (wait_for_watch(mnt) / "tree").iterdir()
    files = list(folder.iterdir())
    relay.settle()
    relay.clear()
    run("ls", "-l", folder)
    for file in files:
        assert os.listxattr(file) == []
        with fails_with(errno.ENODATA, errno.EOPNOTSUPP):
            os.getxattr(file, "security.capability")
    assert relay.counts().requests == 0


def test_they_are_cached_also_for_use_offline(share, relay, mount):
    share.write("file", 10)
    os.setxattr(share / "file", "user.tag", b"one")
    mnt = mount(*QUIET)
    assert xattrs(mnt / "file") == {"user.tag": b"one"}
    relay.clear()
    assert xattrs(mnt / "file") == {"user.tag": b"one"}
    assert relay.counts().requests == 0
    restart_offline(mnt, relay)
    assert xattrs(mnt / "file") == {"user.tag": b"one"}


@pytest.mark.parametrize("options", ["actimeo=1", "nowatch,actimeo=1"])
def test_another_clients_changes_show(share, mount, options):
    share.write("file", 10)
    mnt = wait_for_watch(mount(options))
    assert xattrs(mnt / "file") == {}
    for value in ("one", "two"):
        share.client(f"setea file tag {value}")
        wait_until(lambda value=value: xattrs(mnt / "file") == {"user.tag": value.encode()})


def test_those_set_offline_survive_a_crash_and_keep_the_others(share, relay, mount):
    share.write("file", 10)
    mnt = mount("writeback")
    os.listdir(mnt)
    os.setxattr(mnt / "file", "user.gone", b"0")
    uploaded(mnt)
    restart_offline(mnt, relay)
    os.setxattr(mnt / "file", "user.ours", b"1")
    os.removexattr(mnt / "file", "user.gone")
    (mnt / "file").rename(mnt / "moved")
    with opened(mnt / "new") as fd:
        os.setxattr(fd, "user.ours", b"2")
        os.fsync(fd)
    mnt.kill()
    share.client("setea file theirs 3")
    assert xattrs(mnt.start() / "new") == {"user.ours": b"2"}
    go_online(mnt, relay)
    assert xattrs(uploaded(mnt) / "moved") == {"user.ours": b"1", "user.theirs": b"3"}
    assert xattrs(share / "new") == {"user.ours": b"2"}
    wait_until(lambda: xattrs(mnt / "moved") == xattrs(share / "moved"))


@both_modes
@pytest.mark.parametrize(
    "options",
    [
        "nouser_xattr",
        "backend=library",
        pytest.param("", marks=pytest.mark.share_conf("ea support = no")),
    ],
)
def test_without_them_programs_get_the_errno_that_they_expect(share, mount, mode, options):
    share.write("file", 10)
    mnt = mount(mode, options)
    with fails_with(errno.EOPNOTSUPP):
        os.setxattr(mnt / "file", "user.tag", b"1")
    assert xattrs(uploaded(mnt) / "file") == {}


@both_modes
@pytest.mark.parametrize("name", ["file", "dir"])
def test_an_access_time_that_is_set_is_kept(share, mount, mode, name):
    share.write("file", 10)
    (share / "dir").mkdir()
    mnt = mount(mode)
    os.utime(mnt / name, (1_100_000_000, 1_200_000_000))
    run("touch", "-a", "-d", "@1300000000", mnt / name)
    for top in (mnt, uploaded(mnt), mount()):
        found = (top / name).stat()
        assert (found.st_atime, found.st_mtime) == (1_300_000_000, 1_200_000_000)


@pytest.mark.smb2
@pytest.mark.passthrough
def test_the_time_of_birth(share, mount):
    share.put("file", 10)
    share.client("utimes file 2001:02:03-04:05:06 -1 -1 -1")
    born = time.mktime((2001, 2, 3, 4, 5, 6, 0, 0, -1))
    mnt = mount()
    (ticks,) = struct.unpack("=Q", os.getxattr(mnt / "file", "user.cifs.creationtime"))
    assert ticks == (born + SECONDS_BEFORE_1970) * 10**7
    # Only Linux 6.6 and later pass statx on; 0 stands for unknown.
    assert int(run("stat", "-c", "%W", mnt / "file").stdout) in (
        {born} if has_statx() else {0, born}
    )


def has_statx():
    return tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6)
