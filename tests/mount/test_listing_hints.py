"""A listing may leave names out, lag behind a file, be refused, or hold a name that is no text."""

import os
import time

import pytest
from writing import both_modes, uploaded

from rig import KB, run, wait_until
from rig import client as smb

as_nobody = pytest.mark.share_conf("force user = nobody")


def cat(path):
    """In a process group of its own, so that it is no part of a walk."""
    return run("cat", path, text=False).stdout


def ls(path):
    return run("ls", "-A", path).stdout.split()


@as_nobody
@pytest.mark.share_conf("hide unreadable = yes")
def test_a_folder_that_cannot_be_listed_can_be_crossed(share, mount):
    data = share.write("dept/mine/file", b"mine")
    share.write("public", 1)
    (share / "dept").chmod(0o711)
    assert "mine" in share.client("get dept/mine/file -")
    mnt = mount("actimeo=600")
    for _ in range(2):
        assert ls(mnt) == ["public"]
        assert cat(mnt / "dept/mine/file") == data
        mnt.remount()


@as_nobody
@pytest.mark.smb2
@pytest.mark.share_conf("hide unreadable = yes")
def test_a_confirmed_miss_costs_one_message(share, relay, mount):
    share.write("public", 1)
    mnt = mount("actimeo=600", "nowatch")
    assert ls(mnt) == ["public"]
    relay.settle()
    relay.clear()
    assert not (mnt / "missing").exists()
    assert relay.settle().messages <= 1
    assert mnt.status()["profile"]["complete_listings"] is False


@pytest.mark.parametrize("name", [".snapshot", "~snapshot", ".zfs"])
def test_a_hidden_snapshot_folder_opens(share, relay, mount, name):
    data = share.write(f"dir/{name}/daily/file", b"yesterday's")
    share.write("dir/file", b"today's")
    relay.hide(f"dir/{name}")
    mnt = mount("actimeo=600")
    for _ in range(2):
        assert ls(mnt / "dir") == ["file"]
        assert cat(mnt / f"dir/{name}/daily/file") == data
        mnt.remount()


@as_nobody
@pytest.mark.smb2
@both_modes
def test_a_file_is_made_in_a_folder_that_cannot_be_listed(share, mount, mode):
    (share / "drop").mkdir()
    (share / "drop").chmod(0o733)
    theirs = share.put("drop/theirs", 10)
    mnt = mount(mode)
    (mnt / "drop/ours").write_bytes(b"ours")
    assert (uploaded(mnt) / "drop/ours").read_bytes() == b"ours"
    assert (mnt / "drop/theirs").read_bytes() == theirs
    with pytest.raises(PermissionError):
        os.listdir(mnt / "drop")


def comes_to_read(path, expected):
    wait_until(lambda: ls(path.parent) and cat(path) == expected, 10, "the new bytes show", 0.1)


@pytest.mark.parametrize("option", ["", "cache=none"])
@pytest.mark.parametrize("size", [0, 5 * KB])
def test_a_file_that_has_outgrown_its_entry_reads_whole(share, relay, mount, size, option):
    share.write("dir/log", size)
    relay.freeze_entry("dir/log", (share / "dir/log").stat())
    data = share.write("dir/log", 20 * KB, age=60)
    mnt = mount(option, "actimeo=600")
    assert ls(mnt / "dir") == ["log"]
    assert cat(mnt / "dir/log") == data


@pytest.mark.parametrize("is_indexed", [False, True], ids=["new", "indexed"])
def test_a_listing_that_lags_does_not_undo_a_stat(share, relay, mount, is_indexed):
    share.write("dir/log", 0, age=120)
    relay.freeze_entry("dir/log", (share / "dir/log").stat())
    data = share.write("dir/log", 20 * KB, age=60)
    mnt = mount("actimeo=600", "noprefetch")
    if is_indexed:
        assert (mnt / "dir/log").stat().st_size == len(data)
        mnt.remount()
    assert (mnt / "dir/log").stat().st_size == len(data)
    assert ls(mnt / "dir") == ["log"]
    assert cat(mnt / "dir/log") == data


def test_a_listing_that_is_newer_than_a_stat_may_still_lag(share, relay, mount):
    share.write("dir/log", KB, age=180)
    mnt = mount("actimeo=600", "nowatch")
    assert (mnt / "dir/log").stat().st_size == KB
    share.write("dir/log", 0, age=120)
    relay.freeze_entry("dir/log", (share / "dir/log").stat())
    data = share.write("dir/log", 20 * KB, age=60)
    assert ls(mnt / "dir") == ["log"]
    assert cat(mnt / "dir/log") == data


@pytest.mark.parametrize("size", [0, 5 * KB])
def test_a_cached_file_grows_behind_its_entry(share, relay, mount, make_client, size):
    """NTFS tells the watch nothing either, until the writer closes."""
    data = share.write("dir/log", size)
    relay.lag_listings()
    writer = make_client(relay.port)
    handle = writer.open("dir/log", smb.WRITE_DATA)
    mnt = mount("actimeo=1", "nowatch")
    comes_to_read(mnt / "dir/log", data)
    for line in (b"one more line\n", b"and another\n"):
        assert writer.ask(smb.write(line, len(data), handle))[0].status == 0
        data += line
        comes_to_read(mnt / "dir/log", data)

    def is_caught_out():
        assert ls(mnt / "dir") and cat(mnt / "dir/log") == data
        return mnt.status()["profile"]["current_listings"] is False

    wait_until(is_caught_out, 10, "the profile knows", 0.2)


@pytest.mark.parametrize("option", ["rw", "ro"])
def test_a_listing_that_is_known_to_lag_vouches_for_no_cached_file(share, relay, mount, option):
    for name in ("first/log", "second/log"):
        share.write(name, KB, age=180)
        relay.freeze_entry(name, (share / name).stat())
    mnt = mount("actimeo=600", "nowatch", option)
    assert cat(mnt / "second/log") == (share / "second/log").read_bytes()
    mnt.unmount()
    first, second = (share.write(name, 20 * KB, age=60) for name in ("first/log", "second/log"))
    assert cat(mnt.start() / "first/log") == first
    assert ls(mnt / "first") == ["log"]
    assert cat(mnt / "first/log") == first
    assert mnt.status()["profile"]["current_listings"] is False
    assert ls(mnt / "second") == ["log"]
    assert cat(mnt / "second/log") == second


@pytest.mark.smb2
def test_a_confirmed_open_costs_one_message(share, relay, mount):
    data = share.write("dir/file", KB)
    mnt = mount("actimeo=600", "nowatch", "noprefetch")
    assert cat(mnt / "dir/file") == data
    assert ls(mnt.remount() / "dir") == ["file"]
    relay.settle()
    relay.clear()
    assert cat(mnt / "dir/file") == data
    counts = relay.settle()
    assert counts.messages <= 1
    assert counts.read_bytes == 0


@pytest.mark.smb2
def test_an_unpaired_surrogate_costs_no_other_name(share, relay, mount):
    files = {name: share.write(f"dir/{name}", 10) for name in ("a", "b", "y", "z")}
    share.write("dir/odd", 10)
    relay.give_surrogate("dir/odd")
    mnt = mount()
    assert {name for name in os.listdir(mnt / "dir") if not name.endswith("dd")} == set(files)
    assert {name: (mnt / "dir" / name).read_bytes() for name in files} == files


@pytest.mark.smb2
def test_a_walk_that_is_repeated_asks_nothing(share, relay, mount):
    for number in range(12):
        share.write(f"top/{number % 3}/{number}", KB)
    mnt = mount("actimeo=600", "nowatch")
    walk = ("tar", "cf", "/dev/zero", "-C", mnt, "top")
    run(*walk)
    mnt.remount()
    run(*walk)
    relay.settle()
    relay.clear()
    start = time.monotonic()
    run(*walk)
    whole_seconds = int(time.monotonic() - start)
    assert relay.settle().messages <= whole_seconds
