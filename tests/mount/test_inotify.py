"""With `inotify`, programs that watch the mount hear of other clients' changes."""

import ctypes
import errno
import os
import select
import struct
import time

import pytest
from outages import SHORT
from writing import both_modes, fails_with, go_offline, go_online, snapshot, wait_for_watch

from rig import client, run, wait_until

KINDS = {
    0x2: "modify",
    0x4: "attrib",
    0x8: "close_write",
    0x40: "moved_from",
    0x80: "moved_to",
    0x100: "create",
    0x200: "delete",
    0x400: "delete_self",
    0x800: "move_self",
}
IS_DIRECTORY = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


class Watcher:
    """Events are strings such as "create folder/", with names from the label of their watch."""

    def __init__(self):
        self.fd = LIBC.inotify_init1(os.O_CLOEXEC)
        self.labels = {}
        self.events = []

    def watch(self, path, label=""):
        watch = LIBC.inotify_add_watch(self.fd, os.fsencode(path), sum(KINDS))
        assert watch >= 0, os.strerror(ctypes.get_errno())
        self.labels[watch] = label

    def read(self, wait=0.05):
        data = os.read(self.fd, 1 << 20) if select.select([self.fd], [], [], wait)[0] else b""
        while data:
            watch, mask, _, size = struct.unpack_from("iIII", data)
            name = self.labels[watch] + data[16 : 16 + size].rstrip(b"\0").decode()
            name += "/" * bool(mask & IS_DIRECTORY)
            self.events += [f"{kind} {name}" for bit, kind in KINDS.items() if mask & bit]
            data = data[16 + size :]
        return self.events

    def expect(self, *events):
        """Waits for these, and returns all since the last call."""
        wait_until(lambda: set(events) <= set(self.read()), 20, f"{events} are among {self.events}")
        seen, self.events = self.events, []
        return seen


@pytest.fixture
def watcher():
    watcher = Watcher()
    yield watcher
    os.close(watcher.fd)


@pytest.mark.concurrent
@pytest.mark.parametrize("options", ["rw", "ro", "writeback"])
def test_each_kind_of_change_is_heard_and_none_is_sent_back(share, relay, mount, watcher, options):
    share.write("top/old", b"old")
    mnt = wait_for_watch(mount("inotify", options))
    watcher.watch(mnt / "top")
    data = share.put("top/film", 1000)
    watcher.expect("create film", "close_write film")
    while (mnt / "top/film").read_bytes() != data:  # it was still being written
        watcher.expect("close_write film")
    share.client("mkdir top/season")
    watcher.expect("create season/")
    watcher.watch(mnt / "top/season", "season:")
    data = share.put("top/film", 2000)
    watcher.expect("modify film", "close_write film")
    share.insist("rename top/film top/season/episode")
    wait_until(lambda: {"create season:episode", "moved_to season:episode"} & {*watcher.read()})
    assert (mnt / "top/season/episode").read_bytes() == data
    share.insist("rename top/season top/series")
    watcher.expect("moved_from season/", "moved_to series/", "move_self season:")
    share.insist("del top/old")
    watcher.expect("delete old")
    assert snapshot(mnt) == snapshot(share)
    share.insist("deltree top/series")
    watcher.expect("delete series/", "delete_self season:")
    assert os.listdir(mnt / "top") == []
    counts = relay.counts()
    assert (counts["WRITE"], counts["SET_INFO"], counts["FLUSH"]) == (0, 0, 0)
    assert os.listdir(share / "top") == [] and mnt.status()["pending_uploads"] == 0


def test_a_write_that_samba_does_not_report_is_heard(share, mount, watcher, make_client):
    share.write("top/old", b"old")
    mnt = wait_for_watch(mount("inotify"))
    watcher.watch(mnt / "top")
    writer = make_client()
    handle = writer.ask(client.create("top/film", client.WRITE_DATA, client.OPEN_IF))[0].handle
    watcher.expect("create film", "close_write film")
    assert (mnt / "top/film").read_bytes() == b""
    writer.ask(client.write(b"data", 0, handle))
    writer.ask(client.close(handle))
    watcher.expect("close_write film")
    assert (mnt / "top/film").read_bytes() == b"data"


def test_a_watch_on_a_file_hears_its_edit_and_its_removal(share, mount, watcher):
    share.write("folder/log", b"one\n")
    mnt = wait_for_watch(mount("inotify"))
    watcher.watch(mnt / "folder/log", "log")
    share.put("folder/log", b"one\ntwo\n")
    watcher.expect("modify log")
    assert (mnt / "folder/log").read_bytes() == b"one\ntwo\n"
    share.insist("del folder/log")
    watcher.expect("delete_self log")


def test_our_own_changes_are_heard_once(share, mount, watcher):
    mnt = wait_for_watch(mount("inotify"))
    os.listdir(mnt)
    watcher.watch(mnt)
    (mnt / "ours").write_bytes(b"data")
    os.rename(mnt / "ours", mnt / "moved")
    os.unlink(mnt / "moved")
    time.sleep(1)
    share.put("theirs", b"")
    events = [each for each in watcher.expect("create theirs") if "theirs" not in each]
    assert sorted(events) == sorted(set(events))


@both_modes
def test_our_own_rotation_is_heard_once(share, mount, watcher, mode):
    for number in range(20):
        share.write(f"log{number}", b"old")
    mnt = wait_for_watch(mount("inotify", mode))
    os.listdir(mnt)
    watcher.watch(mnt)
    for number in range(20):
        os.rename(mnt / f"log{number}", mnt / f"old{number}")
        (mnt / f"log{number}").write_bytes(b"new")
    time.sleep(1)
    share.put("theirs", b"")
    events = [each for each in watcher.expect("create theirs") if "theirs" not in each]
    assert not [each for each in events if "delete" in each]
    assert sorted(events) == sorted(set(events))


def test_a_burst_is_heard_whole(share, mount, watcher):
    (share / "top").mkdir()
    mnt = wait_for_watch(mount("inotify"))
    watcher.watch(mnt / "top")
    with share.burst(f"mkdir top/{number}" for number in range(300)):
        watcher.expect(*(f"create {number}/" for number in range(300)))


@pytest.mark.parametrize("gap", ["outage", "nowatch"])
def test_changes_that_no_watch_has_reported_are_found(share, relay, mount, watcher, gap):
    for name in ("kept", "edited", "removed"):
        share.write(f"top/{name}", b"old")
    mnt = wait_for_watch(mount("inotify", SHORT, "nowatch" * (gap == "nowatch")))
    os.listdir(mnt / "top")
    watcher.watch(mnt / "top")
    if gap == "outage":
        go_offline(mnt, relay)
    share.write("top/edited", b"longer")
    share.write("top/new", b"new")
    os.unlink(share / "top/removed")
    go_online(mnt, relay)
    events = watcher.expect("modify edited", "create new", "delete removed")
    assert not [each for each in events if "kept" in each]


def test_a_working_directory_survives_the_replay_of_its_creation(share, mount, watcher, program):
    (share / "top").mkdir()
    mnt = mount("inotify", "nowatch", "actimeo=0")
    os.listdir(mnt / "top")
    watcher.watch(mnt / "top")
    (share / "top/new").mkdir()
    program.chdir(mnt / "top/new")
    watcher.expect("create new/")
    share.write("top/later", b"")
    watcher.expect("create later")
    assert program.getcwd() == str(mnt / "top/new")
    program.chdir("/")


def test_a_read_only_mount_stays_so(share, mount):
    share.write("file", b"data")
    mnt = mount("inotify", "ro")
    for change in (
        lambda: (mnt / "file").write_bytes(b""),
        lambda: (mnt / "new").touch(),
        lambda: os.utime(mnt / "file"),
        lambda: os.unlink(mnt / "file"),
        lambda: os.rename(mnt / "file", mnt / "moved"),
        lambda: os.mkdir(mnt / "folder"),
    ):
        with fails_with(errno.EROFS):
            change()
    assert snapshot(share) == {"file": b"data"}


def test_nothing_is_replayed_on_what_covers_the_mount(share, mount):
    share.write("file", b"theirs")
    mnt = wait_for_watch(mount("inotify"))
    os.listdir(mnt)
    run("mount", "-t", "tmpfs", "cover", mnt)
    try:
        (mnt / "file").write_bytes(b"local")
        share.client("del file; mkdir folder")
        time.sleep(1)
        assert snapshot(mnt) == {"file": b"local"}
    finally:
        run("umount", mnt)


def test_without_the_option_watchers_hear_nothing(share, mount, watcher):
    mnt = wait_for_watch(mount())
    watcher.watch(mnt)
    share.put("file", b"")
    wait_until((mnt / "file").exists)
    assert watcher.read(0.5) == []
