"""No answer is older than actimeo, with no help from the watch.

These tests look once, after the bound has passed, so a slow machine cannot fail them.
"""

import os
import random
import time

import pytest
from changes import CHANGES, LOOKS, OnDisk, OverSmb, populate, view
from writing import opened, wait_for_watch

from rig import KB, MB, Background, random_bytes, read_tree, wait_until

BOUND = 1
PAST_THE_BOUND = BOUND + 0.05  # the kernel's clock for its caches moves in steps


def check_every_change(share, mnt, look, by, between):
    for kind in CHANGES:
        populate(share / kind)
    mnt.start()
    for kind in CHANGES:
        assert view(mnt / kind, look) == view(share / kind, look)
    if by is OverSmb:
        wait_until(lambda: not share.handles())  # they would block its renames and deletes
    for kind, change in CHANGES.items():
        change(by(share, kind))
    between()
    for kind in CHANGES:
        assert view(mnt / kind, look) == view(share / kind, look), kind


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize(
    ("options", "by"),
    [
        (f"actimeo={BOUND}", OnDisk),
        (f"actimeo={BOUND},ro", OnDisk),
        ("nowatch", OverSmb),
    ],
)
def test_every_change_shows_within_the_bound(share, mount, options, by, look):
    mnt = mount(options, start=False)
    check_every_change(share, mnt, look, by, lambda: time.sleep(PAST_THE_BOUND))


@pytest.mark.parametrize("look", LOOKS)
def test_changes_show_at_once_with_actimeo_0(share, mount, look):
    populate(share.path)
    mnt = mount("actimeo=0", "nowatch")
    assert view(mnt.path, look) == view(share.path, look)
    for kind in ("rewrite", "rmdir", "rename-folder"):
        CHANGES[kind](OnDisk(share, "."))
    assert view(mnt.path, look) == view(share.path, look)


@pytest.mark.parametrize("look", LOOKS)
def test_every_change_shows_after_a_remount(share, mount, look):
    mnt = mount("actimeo=3600", start=False)
    check_every_change(share, mnt, look, OnDisk, mnt.remount)


def test_a_late_answer_does_not_restart_the_bound(share, mount):
    """What the kernel is told shortly before the bound runs out must run out with it."""
    populate(share / "dir")
    mnt = mount(f"actimeo={BOUND}")
    os.listdir(mnt / "dir")
    for kind in ("rewrite", "create"):
        CHANGES[kind](OnDisk(share, "dir"))
    changed = time.monotonic()
    time.sleep(BOUND * 0.7)
    for look in LOOKS:
        view(mnt / "dir", look)
    time.sleep(max(0, changed + PAST_THE_BOUND - time.monotonic()))
    for look in LOOKS:
        assert view(mnt / "dir", look) == view(share / "dir", look)


@pytest.mark.parametrize("size", [100, 300 * KB])
@pytest.mark.parametrize("whole_seconds", [False, True])
def test_two_rewrites_of_one_size_in_one_second(share, mount, size, whole_seconds):
    """With whole seconds, as FAT and some NAS keep them, only distrust of a new file helps."""
    share.write("dir/file", size)
    mnt = mount(f"actimeo={BOUND}")
    second = int(time.time()) + 1
    for seed in (1, 2):
        data = share.write("dir/file", random_bytes(size, seed), age=0)
        if whole_seconds:
            os.utime(share / "dir/file", (second, second))
        seen = (mnt / "dir/file").read_bytes()
        if seed == 1 and whole_seconds and time.time() > second + 1.5:
            second = int(time.time())  # the first read came too late to count as the same second
        assert len(seen) == size
    time.sleep(PAST_THE_BOUND)
    assert (mnt / "dir/file").read_bytes() == data


@pytest.mark.parametrize("goes_on", [False, True], ids=["one write", "steady writes"])
def test_our_write_does_not_vouch_for_bytes_that_were_fetched_too_early(share, mount, goes_on):
    share.write("file", b"first")
    mnt = mount(f"actimeo={BOUND}", "nowatch", start=False)
    second = (int(time.time()) + 2) // 2 * 2
    os.utime(share / "file", (second, second))
    mnt.start()
    with open(mnt / "file", "r+b", buffering=0) as file:
        assert file.read() == b"first"
        is_in_time = time.time() < second + 2
        (share / "file").write_bytes(b"other")
        os.utime(share / "file", (second, second))
        os.pwrite(file.fileno(), b"O", 0)
        for _ in range(5):
            os.fsync(file.fileno())
            time.sleep(PAST_THE_BOUND / 5)
            if goes_on:
                os.pwrite(file.fileno(), b"O", 0)
    assert (share / "file").read_bytes() == b"Other"
    assert (mnt / "file").read_bytes() == b"Other" or not is_in_time


def test_a_rewrite_ends_the_doubt_about_bytes_that_were_fetched_too_early(share, relay, mount):
    share.write("file", b"first")
    mnt = mount("actimeo=600", "nowatch")
    second = (int(time.time()) + 2) // 2 * 2
    os.utime(share / "file", (second, second))
    with open(mnt / "file", "r+b", buffering=0) as file:
        assert file.read() == b"first"
        file.truncate(0)
        os.pwrite(file.fileno(), b"second", 0)
    os.utime(mnt / "file", (second - 100, second - 100))
    mnt.remount()
    relay.clear()
    assert (mnt / "file").read_bytes() == b"second"
    assert relay.counts().read_bytes == 0


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_RDWR], ids=["reader", "writer"])
def test_a_file_that_has_shrunk_never_reads_as_zeros(share, mount, flags):
    old = {f"file{number}": share.write(f"file{number}", 300 * KB) for number in range(20)}
    mnt = mount("nowatch", "noprefetch", "actimeo=600")
    for name, data in old.items():
        fd = os.open(mnt / name, flags)
        share.write(name, b"short", age=100)
        found = os.pread(fd, 4 * KB, 2)
        os.close(fd)
        assert found in (b"ort", data[2 : 2 + 4 * KB])


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_edits_in_place_show_through_an_open_descriptor(share, mount, access):
    data = share.write("dir/log", 200 * KB)
    with open(mount(access, f"actimeo={BOUND}") / "dir/log", "rb", buffering=0) as reader:
        assert reader.read() == data
        with open(share / "dir/log", "r+b") as writer:
            writer.write(b"edited")
            writer.seek(0, os.SEEK_END)
            writer.write(b"appended")
        time.sleep(PAST_THE_BOUND)
        assert os.pread(reader.fileno(), 6, 0) == b"edited"
        assert reader.read() == b"appended"


@pytest.mark.concurrent
@pytest.mark.not_under(
    "cluster", reason="a failover just after a shrink can fail a read; see LIMITS"
)
@pytest.mark.parametrize(
    ("access", "flags"), [("rw", os.O_RDONLY), ("rw", os.O_RDWR), ("ro", os.O_RDONLY)]
)
def test_the_call_that_finds_a_change_gets_all_of_it(share, mount, access, flags):
    share.write("log", b"")
    sizes = random.Random(1).choices([0, 10, 50, 100, 5000], k=300)
    with opened(mount(access, "actimeo=0", "nowatch") / "log", flags) as fd:
        for number, size in enumerate(sizes):
            data = share.write("log", (b"%03d," % number * size)[:size], age=2000 - 4 * number)
            if number % 3 == 1:
                assert os.fstat(fd).st_size == size
            if number % 2:
                assert os.lseek(fd, 0, os.SEEK_END) == size, number
            if number % 5:
                assert os.pread(fd, 8 * KB, 0) == data


@pytest.mark.parametrize("cut", [5 * MB + 5, 6 * MB + 70 * KB + 5, 7 * MB + 200 * KB + 5])
def test_a_cut_ahead_of_one_long_read_is_its_end(share, relay, mount, cut):
    data = share.write("film", 16 * MB)
    mnt = mount("readahead=128K")
    wait_for_watch(mnt)
    relay.set_link((100, 10))
    relay.clear()
    with opened(mnt / "film", os.O_RDONLY) as fd:
        reading = Background(os.read, fd, len(data))
        wait_until(lambda: relay.counts().read_bytes >= 256 * KB)
        os.truncate(share / "film", cut)
        found = reading.result()
    assert len(found) >= cut and data.startswith(found)


def test_a_long_stream_notices_a_change(share, mount):
    """Samba freezes the mtime of a file that is open, and a stream keeps it open."""
    share.write("dir/film", 32 * MB)
    mnt = mount(f"actimeo={BOUND}", "readahead=1M")
    with open(mnt / "dir/film", "rb", buffering=0) as reader:
        reader.read(MB)
        with open(share / "dir/film", "r+b") as writer:
            writer.write(b"edited")
        deadline = time.monotonic() + PAST_THE_BOUND
        while time.monotonic() < deadline:
            reader.read(MB)
            time.sleep(0.05)
        assert os.pread(reader.fileno(), 6, 0) == b"edited"


@pytest.mark.parametrize("access", ["rw", "ro"])
def test_cache_strict_asks_at_every_open(share, relay, mount, access):
    share.write("dir/file", 200 * KB)
    mnt = mount(access, "cache=strict", "actimeo=3600", "nowatch")
    for seed, size in enumerate([200 * KB, 200 * KB, 10, 300 * KB]):
        data = share.write("dir/file", random_bytes(size, seed), age=1000 - 10 * seed)
        assert (mnt / "dir/file").read_bytes() == data
    for _ in range(3):
        relay.clear()
        assert (mnt / "dir/file").read_bytes() == data
        counts = relay.counts()
        assert counts["CREATE"] > 0 and counts["READ"] == 0
    (share / "dir/file").unlink()
    with pytest.raises(FileNotFoundError):
        (mnt / "dir/file").read_bytes()
    data = share.write("dir/file", 5)
    assert (mnt / "dir/file").read_bytes() == data


def test_files_and_folders_have_bounds_of_their_own(share, mount):
    share.write("dir/file", 10)
    mnt = mount("acregmax=0", "acdirmax=3600")
    assert read_tree(mnt) == read_tree(share)
    data = share.write("dir/file", 20)
    assert (mnt / "dir/file").read_bytes() == data
