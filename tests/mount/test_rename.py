import ctypes
import errno
import os

import pytest
from writing import assert_everywhere, both_modes, fails_with, opened, uploaded

from rig import KB, MB, run, wait_until

pytestmark = both_modes

NOREPLACE = 1
EXCHANGE = 2


def rename_with(flags, source, target):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(-1, bytes(source), -1, bytes(target), flags) < 0:
        raise OSError(ctypes.get_errno(), "renameat2")


def test_a_renamed_file_keeps_its_number_and_its_cache(share, relay, mount, mode):
    data = share.write("from/file", 300 * KB)
    mnt = mount(mode)
    assert (mnt / "from/file").read_bytes() == data
    number = (mnt / "from/file").stat().st_ino
    (mnt / "from/file").rename(mnt / "from/other")
    (mnt / "from").rename(mnt / "to")
    relay.clear()
    mnt.remount()
    assert (mnt / "to/other").stat().st_ino == number
    assert_everywhere(mnt, {"to": None, "to/other": data})
    assert relay.counts()["READ"] == 0


def test_an_unread_tree_is_readable_right_after_its_rename(share, relay, mount, mode):
    data = share.write("old/deep/file", 200 * KB)
    mnt = mount(mode, "noprefetch")
    relay.set_link("wan")
    (mnt / "old").rename(mnt / "new")
    (mnt / "old").mkdir()
    assert_everywhere(mnt, {"old": None, "new": None, "new/deep": None, "new/deep/file": data})


def test_saving_by_rename_again_and_again(share, mount, mode):
    share.write("file", b"original")
    mnt = mount(mode)
    for number in range(8):
        (mnt / "temporary").write_text(f"version {number}")
        (mnt / "temporary").rename(mnt / "file")
        assert (mnt / "file").read_text() == f"version {number}"
    assert_everywhere(mnt, {"file": b"version 7"})


def test_two_files_swap_names(share, mount, mode):
    first, second = share.write("a", 200 * KB), share.write("b", 1 * KB)
    mnt = mount(mode)
    for source, target in ("ac", "ba", "cb"):
        (mnt / source).rename(mnt / target)
    assert_everywhere(mnt, {"a": second, "b": first})


def test_over_a_file_that_is_open(share, mount, mode):
    old = share.write("file", 2 * MB)
    mnt = mount(mode)
    with opened(mnt / "file", os.O_RDONLY) as fd:
        assert os.read(fd, 10) == old[:10]
        (mnt / "temporary").write_bytes(b"new")
        (mnt / "temporary").rename(mnt / "file")
        assert (uploaded(mnt) / "file").read_bytes() == b"new"
        assert os.listdir(mnt) == ["file"]
        assert os.pread(fd, 3 * MB, 0) == old
    assert_everywhere(mnt, {"file": b"new"})


def test_a_file_is_renamed_while_it_is_written(mount, mode):
    mnt = mount(mode)
    (mnt / "dir").mkdir()
    with opened(mnt / "dir/log") as fd:
        os.write(fd, b"one ")
        (mnt / "dir/log").rename(mnt / "dir/log.1")
        os.write(fd, b"two ")
        (mnt / "dir").rename(mnt / "moved")
        os.write(fd, b"three")
    assert_everywhere(mnt, {"moved": None, "moved/log.1": b"one two three"})


def test_folders_replace_only_empty_folders(share, mount, mode):
    for name in ("source/file", "full/file", "plain"):
        share.write(name, name)
    (share / "empty").mkdir()
    mnt = mount(mode)
    with fails_with(errno.ENOTEMPTY):
        (mnt / "source").rename(mnt / "full")
    with fails_with(errno.ENOTDIR):
        (mnt / "source").rename(mnt / "plain")
    with fails_with(errno.EISDIR):
        (mnt / "plain").rename(mnt / "empty")
    (mnt / "source").rename(mnt / "empty")
    files = {"empty/file": b"source/file", "full/file": b"full/file", "plain": b"plain"}
    assert_everywhere(mnt, files | {"empty": None, "full": None})


@pytest.mark.parametrize("tool", ["mv", "rename"])
def test_only_the_case_changes(share, mount, mode, tool):
    share.write("dir/readme", b"data")
    mnt = mount(mode)
    for source, target in (("dir/readme", "dir/README"), ("dir", "Dir")):
        if tool == "mv":
            run("mv", "-T", mnt / source, mnt / target)
        else:
            (mnt / source).rename(mnt / target)
    assert_everywhere(mnt, {"Dir": None, "Dir/README": b"data"})


def test_flags(share, mount, mode):
    share.write("a", b"a")
    share.write("b", b"b")
    mnt = mount(mode)
    for taken in ("b", "B"):
        with fails_with(errno.EEXIST):
            rename_with(NOREPLACE, mnt / "a", mnt / taken)
    with fails_with(errno.EINVAL):
        rename_with(EXCHANGE, mnt / "a", mnt / "b")
    rename_with(NOREPLACE, mnt / "a", mnt / "c")
    assert_everywhere(mnt, {"b": b"b", "c": b"a"})


def test_a_source_that_has_vanished_does_not_cost_the_target(share, mount, mode):
    share.write("source", b"source")
    share.write("target", b"target")
    mnt = mount(mode, "nowatch", "actimeo=600")
    assert sorted(os.listdir(mnt)) == ["source", "target"]
    if mode:  # its question about letter case would notice the removal
        wait_until(lambda: mnt.status()["profile"]["case_sensitive"] is not None)
    (share / "source").unlink()
    if mode:
        (mnt / "source").rename(mnt / "target")
        mnt.ctl("sync", mnt, check=False)
    else:
        with fails_with(errno.ENOENT):
            (mnt / "source").rename(mnt / "target")
    assert os.listdir(share) == ["target"]
    assert (share / "target").read_bytes() == b"target"
