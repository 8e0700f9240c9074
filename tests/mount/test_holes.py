"""fallocate, and holes that are neither uploaded, downloaded nor stored."""

import errno
import os
import re
from pathlib import Path

import pytest
from operations import QUIET
from outages import SHORT
from writing import (
    assert_everywhere,
    both_modes,
    conflict_copies,
    fails_with,
    go_offline,
    go_online,
    opened,
    restart_offline,
    uploaded,
)

from rig import KB, MB, random_bytes, run, wait_until
from rig.program import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fallocate

pytestmark = pytest.mark.smb2
MIB = 1 << 20
DATA = random_bytes(4 * MIB)
IMAGE_BYTES = 200 * MB
MIDDLE = 100 * MIB


def zeroed(data, start, end):
    return data[:start] + bytes(end - start) + data[end:]


def make_image(path):
    with opened(path) as fd:
        os.ftruncate(fd, IMAGE_BYTES)
        os.pwrite(fd, b"data", MIDDLE)


def allocated(path):
    return path.stat().st_blocks * 512


@both_modes
def test_preallocating_takes_a_few_messages(share, relay, habits, mount, mode):
    mnt = mount(mode, *QUIET)
    relay.clear()
    with opened(mnt / "file") as fd:
        os.posix_fallocate(fd, 0, 50 * MB)
        fallocate(fd, KEEP_SIZE, 0, 80 * MB)
        assert (os.fstat(fd).st_size, os.pread(fd, 10, 40 * MB)) == (50 * MB, bytes(10))
        with fails_with(errno.ENOSPC):
            fallocate(fd, 0, 0, 1 << 50)
    assert (uploaded(mnt) / "file").stat().st_size == 50 * MB
    assert relay.counts().written_bytes == 0
    assert habits.repeats_requests or relay.counts().messages <= 12


@both_modes
@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("how", [PUNCH_HOLE, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE])
def test_zeroing_a_range_sends_no_zeros(share, relay, mount, mode, how, is_cached):
    share.write("file", DATA)
    mnt = mount(mode, *QUIET)
    assert not is_cached or (mnt / "file").read_bytes() == DATA
    with opened(mnt / "file") as fd:
        fallocate(fd, how, 1000, 2 * MIB)
        fallocate(fd, how, len(DATA) - 10, 30)
        assert os.pread(fd, 20, 990) == DATA[990:1000] + bytes(10)
    tail = 10 if how & KEEP_SIZE else 30
    assert_everywhere(mnt, {"file": zeroed(DATA, 1000, 1000 + 2 * MIB)[:-10] + bytes(tail)})
    assert relay.counts().written_bytes == 0
    assert allocated(share / "file") < 2.1 * MIB
    assert abs(allocated(mnt / "file") - allocated(share / "file")) < 64 * KB
    assert (mnt.remount() / "file").read_bytes() == (share / "file").read_bytes()


@both_modes
def test_holes_are_not_uploaded(share, relay, mount, mode):
    mnt = mount(mode)
    make_image(mnt / "image")
    uploaded(mnt)
    assert relay.counts().bytes_up < MB and allocated(share / "image") < MB
    with opened(mount("ro") / "image", os.O_RDONLY) as fd:
        assert os.lseek(fd, 0, os.SEEK_DATA) == MIDDLE


def test_copying_a_cold_image_moves_little(share, relay, mount, tmp_path):
    make_image(share / "image")
    os.utime(share / "image", (0, 1e9))  # bytes fetched within their mtime's tick are not kept
    mnt = mount()
    run("cp", mnt / "image", tmp_path / "copy")
    for path in (tmp_path / "copy", mnt / "image"):
        run("cmp", path, share / "image")
        assert allocated(path) < MB
    relay.settle()
    assert relay.counts().bytes_down < MB and mnt.cache_usage() < 5 * MB

    restart_offline(mnt, relay)
    with opened(mnt / "image", os.O_RDONLY) as fd:
        assert os.lseek(fd, 0, os.SEEK_HOLE) == 0
        assert os.lseek(fd, 5, os.SEEK_DATA) == MIDDLE
        assert os.lseek(fd, MIDDLE, os.SEEK_HOLE) == MIDDLE + 65536
        assert os.pread(fd, 8, MIDDLE - 2) == b"\0\0data\0\0"
        with fails_with(errno.ENXIO):
            os.lseek(fd, MIDDLE + 65536, os.SEEK_DATA)


def test_a_hole_that_another_client_fills_is_read(share, mount):
    make_image(share / "image")
    mnt, other = mount("actimeo=1"), mount()

    def head():
        with opened(mnt / "image", os.O_RDONLY) as fd:
            return os.pread(fd, 4, MIB)

    assert head() == bytes(4)
    with opened(other / "image") as fd:
        os.pwrite(fd, b"full", MIB)
    wait_until(lambda: head() == b"full")


@pytest.mark.parametrize("is_contested", [False, True])
def test_a_hole_made_offline_survives_a_crash(share, relay, mount, is_contested):
    share.write("file", DATA)
    mnt = mount("writeback")
    assert (mnt / "file").read_bytes() == DATA
    restart_offline(mnt, relay)
    with opened(mnt / "file") as fd:
        fallocate(fd, PUNCH_HOLE, MIB, 2 * MIB)
        os.pwrite(fd, b"island", 2 * MIB)
        fallocate(fd, 0, 0, 5 * MIB)
        os.fsync(fd)
    ours = DATA[:MIB] + bytes(MIB) + b"island".ljust(MIB, b"\0") + DATA[3 * MIB :] + bytes(MIB)
    mnt.kill()
    assert (mnt.start() / "file").read_bytes() == ours
    theirs = is_contested and share.put("file", b"theirs")
    go_online(mnt, relay)
    mnt.ctl("sync", mnt, check=not is_contested)
    assert (share / "file").read_bytes() == (theirs or ours)
    assert conflict_copies(share) == [ours] * is_contested


@both_modes
def test_nosparse_marks_no_file(share, mount, mode):
    mnt = mount(mode, "nosparse")
    make_image(mnt / "image")
    with opened(mnt / "image") as fd, fails_with(errno.EOPNOTSUPP):
        fallocate(fd, PUNCH_HOLE, 0, MIB)
    uploaded(mnt)
    assert "attributes: A (20)" in share.client("allinfo image")


@both_modes
def test_without_zeroing_programs_get_the_errno_that_they_expect(share, mount, mode):
    share.write("file", DATA)
    mnt = mount(mode, "backend=library")
    with opened(mnt / "file") as fd:
        with fails_with(errno.EOPNOTSUPP):
            fallocate(fd, PUNCH_HOLE, 0, MIB)
        fallocate(fd, 0, 0, 5 * MIB)
    assert_everywhere(mnt, {"file": DATA + bytes(MIB)})


@pytest.mark.parametrize("how", ["preallocate", "write and preallocate", "write and punch"])
def test_a_hole_at_the_end_spares_what_another_client_has_added(share, mount, program, how):
    theirs = DATA[:10] + bytes(MIB) + DATA
    mnt = mount(*QUIET)
    fd = program.open(mnt / "file", os.O_RDWR | os.O_CREAT)
    (share / "file").write_bytes(theirs)
    if "write" in how:
        program.pwrite(fd, theirs[:100], 0)
    if "punch" in how:
        program.fallocate(fd, PUNCH_HOLE, 50, 50)
    else:
        program.fallocate(fd, 0, 0, MIB)
    program.close(fd)
    assert (share / "file").read_bytes() == theirs


@pytest.mark.plain
def test_many_small_holes_do_not_pile_up_in_memory(share, relay, mount):
    block, count = 64 << 10, 2000
    share.write("image", block * count)
    mnt = mount("writeback", SHORT)
    mnt.ctl("warm", mnt)
    go_offline(mnt.remount(), relay)
    with opened(mnt / "image") as fd:
        for number in range(count):
            fallocate(fd, PUNCH_HOLE | KEEP_SIZE, number * block + 4096, 4096)
    go_online(mnt, relay)
    assert (uploaded(mnt) / "image").read_bytes()[-block:][4096:8192] == bytes(4096)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{mnt.daemon_pid}/status").read_text())[1]
    assert int(peak) * KB < 100 * MB
