"""Ids that change, or that listings and handles disagree on, cost no error, conflict or fetch."""

import os

import pytest
from writing import assert_everywhere, both_modes, opened, snapshot, uploaded

from rig import KB, MB

pytestmark = pytest.mark.smb2
told_or_not = pytest.mark.parametrize("option", ["noserverino", ""], ids=["told", "untold"])


def fill(share):
    return {f"file{number}": share.write(f"file{number}", 10 * KB) for number in range(10)}


@told_or_not
def test_changed_ids_cost_no_download(share, relay, mount, option):
    files = fill(share)
    mnt = mount(option)
    assert snapshot(mnt) == files
    for allowed in (0 if option else 10 * KB, 0):
        mnt.unmount()
        relay.change_ids()
        relay.clear()
        assert snapshot(mnt.start()) == files
        assert relay.settle().read_bytes <= allowed
    assert mnt.status()["profile"]["stable_ids"] is False


@told_or_not
def test_an_open_file_outlasts_a_change_of_ids(share, relay, mount, option):
    data = share.write("file", 8 * MB)
    relay.track_handles()
    mnt = mount(option, "nowatch", "actimeo=600")
    with opened(mnt / "file", os.O_RDONLY) as fd:
        assert os.pread(fd, KB, 0) == data[:KB]
        relay.change_ids()
        relay.reset()
        assert os.pread(fd, KB, 7 * MB) == data[7 * MB :][:KB]


def change_three(mnt, files):
    with opened(mnt / "file0", os.O_WRONLY) as fd:
        os.write(fd, b"patch")
    files["file0"] = b"patch" + files["file0"][5:]
    (mnt / "file1").rename(mnt / "file2")
    files["file2"] = files.pop("file1")
    (mnt / "file3").unlink()
    del files["file3"]


@both_modes
@told_or_not
def test_changes_follow_a_change_of_ids(share, relay, mount, mode, option):
    files = fill(share)
    relay.track_handles()
    mnt = mount(mode, option, "nowatch", "actimeo=600")
    assert snapshot(mnt) == files
    relay.change_ids()
    change_three(mnt, files)
    assert_everywhere(mnt, files)


@both_modes
@told_or_not
def test_listings_and_handles_may_disagree(share, relay, mount, mode, option):
    files = fill(share)
    relay.change_ids(listings=False)
    mnt = mount(mode, option)
    assert snapshot(mnt) == files
    relay.clear()
    assert snapshot(mnt.remount()) == files
    assert relay.settle().read_bytes == 0
    change_three(mnt, files)
    assert_everywhere(mnt, files)
    assert mnt.status()["profile"]["stable_ids"] is False


@both_modes
def test_without_ids_their_replacement_still_shows(share, mount, mode):
    share.write("file", b"old")
    mnt = mount(mode, "noserverino")
    assert snapshot(mnt) == {"file": b"old"}
    mnt.unmount()
    share.write("draft", b"new", age=60)
    (share / "draft").rename(share / "file")
    assert snapshot(mnt.start()) == snapshot(uploaded(mnt)) == {"file": b"new"}
