"""A change costs the same, however many wait before it."""

import os
import statistics

import pytest
from outages import LONG
from writing import assert_everywhere, go_online, opened, restart_offline, snapshot

from rig import system

LINE = b"a line\n"
# So long that the kernel, reading its first bytes, asks for none of the appended lines.
START = LINE * 40_000


def append_and_rename(mnt, rounds, reading):
    """The daemon's CPU time for that. The file is `log0` before and after."""
    before = system.own_cpu_seconds(mnt.daemon_pid)
    for number in range(rounds):
        path = mnt / f"log{number % 2}"
        with opened(path, os.O_RDWR | os.O_APPEND) as fd:
            os.write(fd, LINE)
            if reading:
                os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                assert os.pread(fd, len(LINE), 0) == LINE
        path.rename(mnt / f"log{1 - number % 2}")
    return system.own_cpu_seconds(mnt.daemon_pid) - before


@pytest.mark.plain
@pytest.mark.parametrize("reading", [False, True], ids=["writing", "reading"])
@pytest.mark.parametrize("rounds", [5000, pytest.param(10_000, marks=pytest.mark.full)])
def test_offline_appends_and_renames_take_linear_time(share, relay, mount, rounds, reading):
    share.write("log0", START)
    mnt = mount("writeback", LONG)
    snapshot(mnt)
    restart_offline(mnt, relay)
    costs = [append_and_rename(mnt, 100, reading) for _ in range(rounds // 100)]
    # The cheapest of the last batches, since a busy machine only ever adds to one.
    assert min(costs[-8:]) < 2.5 * statistics.mean(costs[:3]), costs
    assert (mnt / "log0").read_bytes() == START + LINE * rounds
    mnt.kill()  # or it would upload all that


def test_offline_appends_and_renames_all_arrive(share, relay, mount):
    share.write("log0", START)
    mnt = mount("writeback", LONG)
    snapshot(mnt)
    restart_offline(mnt, relay)
    append_and_rename(mnt, 50, reading=True)
    go_online(mnt, relay)
    assert_everywhere(mnt, {"log0": START + LINE * 50})
