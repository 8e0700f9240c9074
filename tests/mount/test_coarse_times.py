"""A server that rounds times makes no conflict of our own changes, and hides none of theirs."""

import errno
import os
import time

import pytest
from writing import (
    assert_everywhere,
    both_modes,
    break_connection,
    conflict_copies,
    errors_of,
    uploaded,
)

from rig import FAT_STEP, KB, random_bytes, wait_until

both_steps = pytest.mark.parametrize("step", [10_000_000, FAT_STEP], ids=["10ms", "2s"])

ODD_NS = 1_234_567_891_123_456_700


@both_modes
@pytest.mark.parametrize("cached", [True, False], ids=["cached", "evicted"])
@both_steps
def test_saving_twice_and_removing_is_no_conflict(relay, mount, step, mode, cached):
    relay.round_times(step, late=True)
    mnt = mount(mode, "nowatch", "actimeo=600")
    for version in range(2):
        data = random_bytes(5 * KB, version)
        (mnt / "file").write_bytes(data)
        assert (uploaded(mnt) / "file").read_bytes() == data
        if not cached:
            mnt.ctl("evict", mnt)
    (mnt / "file").unlink()
    assert_everywhere(mnt, {})


@both_steps
def test_a_rounding_that_looked_finer_is_no_conflict(relay, mount, step):
    relay.round_times(step, late=True)
    mnt = mount("writeback", "nowatch", "actimeo=600")
    for mtime in (ODD_NS - 10**9, ODD_NS):
        (mnt / "file").write_bytes(b"data")
        os.utime(mnt / "file", ns=(mtime, mtime))
        uploaded(mnt)
        mnt.ctl("evict", mnt)
    (mnt / "file").unlink()
    assert_everywhere(mnt, {})


@both_modes
@both_steps
def test_a_time_that_we_set_costs_no_download(relay, mount, step, mode):
    relay.round_times(step, late=True)
    mnt = mount(mode)
    data = random_bytes(50 * KB)
    (mnt / "file").write_bytes(data)
    os.utime(mnt / "file", ns=(ODD_NS, ODD_NS))
    uploaded(mnt)
    relay.clear()
    assert_everywhere(mnt.remount(), {"file": data})
    assert relay.counts().read_bytes == 0


@both_steps
def test_their_edit_one_step_later_is_a_conflict(share, relay, mount, step):
    relay.round_times(step, late=True)
    mnt = mount("writeback", "nowatch", "actimeo=600")
    (mnt / "file").write_bytes(b"first!")
    later = (uploaded(mnt) / "file").stat().st_mtime_ns + step
    share.write("file", b"theirs")
    os.utime(share / "file", ns=(later, later))
    (mnt / "file").write_bytes(b"second")
    mnt.ctl("sync", mnt, check=False)
    assert ((share / "file").read_bytes(), conflict_copies(share)) == (b"theirs", [b"second"])


@both_steps
def test_their_round_time_on_a_fine_disk_is_an_edit(share, mount, step):
    share.write("file", b"first!")
    os.utime(share / "file", ns=(ODD_NS, ODD_NS))
    mnt = mount()
    assert (mnt / "file").read_bytes() == b"first!"
    mnt.unmount()
    (share / "file").write_bytes(b"second")
    os.utime(share / "file", ns=(ODD_NS - ODD_NS % step,) * 2)
    assert (mnt.start() / "file").read_bytes() == b"second"


@pytest.mark.parametrize(
    ("flags", "touches", "late", "theirs"),
    [
        (0, False, False, b"theirs"),
        (0, False, True, b"theirs"),
        (0, True, False, b"theirs"),
        (os.O_TRUNC, False, False, b"ours+"),
    ],
    ids=["overwrite", "late rounding", "a time that we set", "their append"],
)
def test_a_repair_spares_their_edit_within_the_step(
    share, relay, mount, program, flags, touches, late, theirs
):
    relay.round_times(FAT_STEP, late=late)
    share.write("file", b"old...")
    mnt = mount("nowatch", "actimeo=600")
    fd = program.open(mnt / "file", os.O_RDWR | flags)
    program.write(fd, b"ours")
    next_step = (int(time.time() + 0.5) // 2 + 1) * 2
    if touches:
        program.utime(fd, (next_step, next_step))
    wait_until(lambda: (share / "file").read_bytes()[:4] == b"ours" and not share.handles())
    if touches and time.time() > next_step + 1.5:
        pytest.skip("the machine was too slow to stay within the step")
    mtime = (share / "file").stat().st_mtime_ns
    share.write("file", theirs)
    os.utime(share / "file", ns=(mtime, mtime))
    break_connection(mnt, relay)
    assert errors_of((program.close, fd)) == {errno.EIO}
    assert (share / "file").read_bytes() == theirs


def test_a_log_that_they_have_cut_can_be_read_right_after_an_append(share, relay, mount):
    """An unmoved mtime leaves the kernel a page whose read it would not repeat after an error."""
    relay.round_times(FAT_STEP)
    share.write("log", 10 * KB)
    mnt = mount("nowatch", "actimeo=600")
    with open(mnt / "log", "a+b", buffering=0) as log:
        share.write("log", b"short", age=100)
        mnt.ctl("refresh", mnt)
        for _ in range(3):
            os.fstat(log.fileno())
            log.write(b" line")
            os.fsync(log.fileno())
        assert os.pread(log.fileno(), KB, 0) == b"short" + b" line" * 3
