"""A mount does not keep other clients from renaming and deleting."""

import os
import subprocess

import pytest

from rig import KB, MB, read_tree, wait_until


def assert_deletable(share, name):
    wait_until(lambda: not share.handles(), what="the handles close")
    share.client(f"del {name}")
    assert not (share / name).exists()


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_the_handles_of_a_file_that_is_open_and_idle_close(share, mount, access):
    data = share.write("file", 8 * MB)
    # A mount that looked between the two renames could rightly find the open file gone.
    mnt = mount(access, "readahead=1M", "nowatch", "actimeo=3600")
    with open(mnt / "file", "rb", buffering=0) as file:
        start = file.read(MB)
        wait_until(lambda: not share.handles(), what="the handles close")
        share.client("rename file moved; rename moved file")
        assert os.listdir(share.path) == ["file"]
        assert start + file.read() == data
        assert_deletable(share, "file")


def test_a_killed_reader_leaves_no_handle(share, relay, mount):
    share.write("file", 16 * MB)
    mnt = mount()
    relay.set_link((20, 5))
    with subprocess.Popen(["cat", mnt / "file"], stdout=subprocess.DEVNULL) as reader:
        wait_until(lambda: relay.counts().read_bytes > 256 * KB)
        reader.kill()
    relay.set_link("direct")
    assert_deletable(share, "file")


def test_a_walk_leaves_no_handle(share, mount):
    files = share.make_tree(folders=5, files=10)
    assert read_tree(mount() / "tree") == files
    wait_until(lambda: not share.handles(), what="the handles close")
    share.client("rename tree moved; deltree moved")
    assert not os.listdir(share)


def test_an_idle_mount_asks_for_nothing(share, relay, mount):
    files = share.make_tree(folders=3, files=3)
    assert read_tree(mount("actimeo=1") / "tree") == files
    wait_until(lambda: not share.handles())
    before = relay.settle()
    assert (relay.settle(2) - before).listings == 0


def test_an_unmount_leaves_no_connection(share, relay, mount):
    data = share.write("file", 4 * MB)
    mnt = mount()
    assert (mnt / "file").read_bytes() == data
    mnt.unmount()
    wait_until(lambda: relay.counts().connections == 0)
    assert_deletable(share, "file")
