"""Several clients append to one file, and no line is lost."""

import os
import time

import pytest
from outages import LONG
from writing import MODES, cases, conflict_copies, holds, snapshot, uploaded, wait_for_watch

from rig import run, wait_until
from rig.scenarios import at_once

OPTIONS = ["rw", "nowatch", "nowatch,nocompound"]
APPEND = os.O_WRONLY | os.O_APPEND


def assert_every_line(share, mode, lines):
    if mode:
        kept = [(share / "log").read_bytes(), *conflict_copies(share)]
        assert [line for line in lines if not any(line in each for each in kept)] == []
    else:
        assert snapshot(share) == {"log": b"".join(lines)}


@pytest.mark.parametrize(
    ("mode", "options", "pause"),
    cases(
        [*(("", options, 0) for options in OPTIONS), ("", "rw", 0.1), ("writeback", "rw", 0)],
        MODES,
        OPTIONS,
        [0, 0.1, 1],
    ),
)
def test_two_mounts_take_turns(share, mount, program, mode, options, pause):
    lines = [share.write("log", b"the start\n")]
    mounts = [wait_for_watch(mount(mode, options, LONG)) for _ in range(2)]
    fds = [program.open(mnt / "log", APPEND) for mnt in mounts]
    for turn in range(20):
        lines.append(f"line {turn}{'.' * turn}\n".encode())
        program.write(fds[turn % 2], lines[-1])
        program.fsync(fds[turn % 2])
        if turn % 3 == 0:
            uploaded(mounts[turn % 2])
        time.sleep(pause)
    for fd, mnt in zip(fds, mounts):
        program.close(fd)
        uploaded(mnt)
    assert_every_line(share, mode, lines)


@pytest.mark.parametrize(
    ("mode", "options", "before", "pause"),
    cases(
        [
            ("", "rw", "opened", 0),
            ("", "nowatch", "written", 1),
            ("", "nowatch,nocompound", "synced", 0),
            ("writeback", "nowatch", "synced", 0),
        ],
        MODES,
        OPTIONS,
        ["opened", "written", "synced"],
        [0, 1, 5],
    ),
)
def test_an_idle_appender_goes_on_after_their_line(
    share, mount, program, mode, options, before, pause
):
    lines = [share.write("log", b"the start\n")]
    mnt = wait_for_watch(mount(mode, options, LONG))
    fd = program.open(mnt / "log", APPEND)
    if before != "opened":
        lines.append(b"our first line\n")
        program.write(fd, lines[-1])
    if before == "synced":
        program.fsync(fd)
    wait_until(lambda: holds(uploaded(mnt) / "log", b"".join(lines)) and not share.handles())
    lines.append(b"their line\n")
    share.put("log", b"".join(lines))
    time.sleep(pause)
    lines.append(b"our last line\n")
    program.write(fd, lines[-1])
    program.close(fd)
    uploaded(mnt)
    assert_every_line(share, mode, lines)
    if not mode:
        mnt.ctl("refresh", mnt)
        assert snapshot(mnt) == snapshot(share)


def test_a_writer_can_read_a_file_that_they_have_extended(share, mount, program):
    start = share.write("log", b"the start\n")
    mnt = mount("nowatch", "actimeo=600", LONG)
    fd = program.open(mnt / "log", os.O_RDWR | os.O_APPEND)
    theirs = share.put("log", start + b"their line\n")
    program.write(fd, b"our line\n")
    assert program.pread(fd, len(start), 0) == start
    program.close(fd)
    assert snapshot(share) == {"log": theirs + b"our line\n"}


def test_a_truncation_after_an_append_keeps_their_line(share, mount, program):
    start = share.write("log", b"the start\n")
    mnt = mount("nowatch", "actimeo=600", LONG)
    fd = program.open(mnt / "log", APPEND)
    theirs = share.put("log", start + b"their line\n")
    program.write(fd, b"our line, of which a part is cut off\n")
    program.ftruncate(fd, len(theirs) + 3)
    program.close(fd)
    assert snapshot(share) == {"log": theirs + b"our"}


def test_an_overwrite_of_a_pending_append_keeps_their_line(share, mount, program):
    start = share.write("log", b"the start\n")
    mnt = mount("nowatch", "actimeo=600", LONG)
    appender = program.open(mnt / "log", APPEND)
    editor = program.open(mnt / "log", os.O_WRONLY)
    theirs = share.put("log", start + b"their line\n")
    program.write(appender, b"our line, which is longer\n")
    program.pwrite(editor, b"OUR", len(theirs))
    program.close(editor)
    program.close(appender)
    assert snapshot(share) == {"log": theirs + b"OUR line, which is longer\n"}


@pytest.mark.smb2
@pytest.mark.concurrent
@pytest.mark.parametrize("link", ["direct", (0, 10)], ids=["near", "far"])
def test_mounts_that_append_at_once_lose_no_line(share, relay, mount, link):
    share.write("log", b"")
    relay.set_link(link)
    script = 'for n in {1..20}; do echo "$2 line $n" >>"$1" || exit; done'
    mounts = [mount(LONG) for _ in range(3)]
    at_once(lambda n: run("bash", "-c", script, "-", mounts[n] / "log", n), range(3))
    lines = (share / "log").read_text().splitlines()
    for writer in range(3):
        own = [line for line in lines if line.startswith(f"{writer} ")]
        assert own == [f"{writer} line {n}" for n in range(1, 21)]
    assert len(lines) == 60
