"""Options, errors and caching that are as the kernel's client has them."""

import errno
import os
import stat

import pytest
from writing import assert_everywhere, both_modes, fails_with, opened, wait_for_watch

from rig import KB, MB, run, wait_until


@pytest.mark.parametrize("attribute", ["+r", pytest.param("+h", marks=pytest.mark.smb2)])
def test_their_change_of_an_attribute_keeps_the_data(share, relay, mount, attribute):
    data = share.write("file", 20 * MB)
    mnt = wait_for_watch(mount("actimeo=600"))
    assert os.listdir(mnt) == ["file"]
    assert (mnt / "file").read_bytes() == data
    share.client(f"setmode file {attribute}")
    # The watch reports in order.
    share.client("mkdir later")
    wait_until(lambda: "later" in os.listdir(mnt), what="the watch reports")
    relay.clear()
    assert (mnt / "file").read_bytes() == data
    assert relay.settle().read_bytes == 0
    assert bool((mnt / "file").stat().st_mode & stat.S_IWUSR) == (attribute != "+r")


@pytest.mark.parametrize("size", [4 * KB, 3 * MB])
def test_with_cache_none_every_read_asks_the_server(share, relay, mount, size):
    data = share.write("file", size)
    mnt = mount("cache=none", "nowatch", "actimeo=600")
    with opened(mnt / "file", os.O_RDONLY) as fd, opened(share / "file") as on_disk:
        assert os.pread(fd, 5, 0) == data[:5]
        for offset, text in [(0, b"first"), (0, b"again"), (size, b"grown")]:
            os.pwrite(on_disk, text, offset)
            assert os.pread(fd, 5, offset) == text
        relay.clear()
        for _ in range(3):
            assert os.pread(fd, 5, 0) == b"again"
        assert relay.counts()["READ"] >= 3


@pytest.mark.smb2
@pytest.mark.parametrize("cache", ["cache=loose", "cache=none"])
@pytest.mark.parametrize(
    ("option", "flag"), [("sync", 0), ("", os.O_SYNC), ("", os.O_DSYNC | os.O_APPEND)]
)
def test_a_synchronous_write_is_flushed_before_it_returns(share, relay, mount, cache, option, flag):
    mnt = mount(cache, option)
    with opened(mnt / "file", os.O_WRONLY | os.O_CREAT | flag) as fd:
        for count in (1, 2, 3):
            os.write(fd, b"line\n")
            assert (share / "file").read_bytes() == b"line\n" * count
            assert relay.counts()["FLUSH"] == count


@pytest.mark.parametrize(
    ("option", "may_list", "may_read"),
    [
        ("", True, False),
        ("noperm", True, True),
        ("noperm,perm", True, False),
        ("allow_root", False, False),
    ],
)
def test_who_may_come_in(share, mount, option, may_list, may_read):
    share.write("file", b"secret")
    mnt = mount("file_mode=0600", "dir_mode=0755", option)
    as_another = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    assert run(*as_another, "ls", mnt, check=False).stdout == "file\n" * may_list
    assert run(*as_another, "cat", mnt / "file", check=False).stdout == "secret" * may_read


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ("", "nosuid nodev", "noexec noatime sync"),
        ("suid,dev,noexec,noatime,sync", "noexec noatime sync", "nosuid nodev"),
    ],
)
def test_generic_flags_reach_the_kernel(mount, options, present, absent):
    listed = set(run("findmnt", "-no", "OPTIONS", mount(options)).stdout.strip().split(","))
    assert set(present.split()) <= listed and not set(absent.split()) & listed


def test_options_that_can_have_no_effect_say_so(mount):
    assert "dirsync has no effect" in mount("dirsync").log()


def test_noac_trusts_no_attribute(share, mount):
    mnt = mount("noac", "nowatch")
    for size in (1, 2, 3):
        share.write("file", size)
        assert (mnt / "file").stat().st_size == size


def test_dirmode_is_dir_mode(share, mount):
    (share / "dir").mkdir()
    assert stat.S_IMODE((mount("dirmode=0710") / "dir").stat().st_mode) == 0o710


@both_modes
def test_nodelete_refuses_removals(share, mount, mode):
    share.write("file", b"old")
    (share / "dir").mkdir()
    mnt = mount(mode, "nodelete")
    with fails_with(errno.EACCES):
        (mnt / "file").unlink()
    with fails_with(errno.EACCES):
        (mnt / "dir").rmdir()
    (mnt / "file").write_bytes(b"new")
    (mnt / "file").rename(mnt / "moved")
    assert_everywhere(mnt, {"dir": None, "moved": b"new"})


@pytest.mark.parametrize("listed", [False, True], ids=["unlisted", "listed"])
def test_a_name_of_256_characters_is_too_long(share, mount, listed):
    (share / "dir").mkdir()
    mnt = mount()
    if listed:
        assert os.listdir(mnt / "dir") == []
    with fails_with(errno.ENAMETOOLONG):
        (mnt / "dir" / ("n" * 256)).stat()
    with fails_with(errno.ENOENT):
        (mnt / "dir" / ("n" * 255)).stat()
