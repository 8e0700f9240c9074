"""After a broken connection, what the server lost is sent again, and nothing else is."""

import errno
import itertools
import os
import signal
import time

import pytest
from outages import LONG
from writing import (
    MODES,
    assert_everywhere,
    both_modes,
    break_connection,
    cases,
    conflict_copies,
    errors_of,
    holds,
    is_pending,
    opened,
    snapshot,
    uploaded,
    wait_for_watch,
)

from rig import KB, MB, Background, random_bytes, system, wait_until
from rig.program import PUNCH_HOLE

LOSSES = ["zeros", "tail", "file", "overwrite"]
WORKERS = ["rw", "nocompound"]
OLD = random_bytes(12 * MB, "old")
NEW = random_bytes(12 * MB, "new")


def lose(share, loss, old):
    size = (share / "file").stat().st_size
    if loss == "file":
        (share / "file").unlink()
    elif loss == "tail":
        share.revert("file", (share / "file").read_bytes()[: min(size, MB + 1)])
    else:
        share.revert("file", old if loss == "overwrite" else bytes(size))


def freeze_an_upload(relay, write, after):
    """Silences the link after that many bytes. On a busy machine the upload may have ended."""
    relay.set_link("fast")
    relay.clear()
    write()
    wait_until(lambda: relay.counts().written_bytes >= after)
    relay.silence()
    relay.set_link("direct")


def write_new(mnt):
    with opened(mnt / "file") as fd:
        os.write(fd, NEW)


@pytest.mark.private_server
@pytest.mark.parametrize(
    ("loss", "options"),
    cases([("zeros", "rw"), ("tail", "nocompound"), ("overwrite", "rw")], LOSSES, WORKERS),
)
def test_an_upload_survives_a_server_that_loses_its_start(
    server, share, relay, mount, loss, options
):
    if loss == "overwrite":
        share.write("file", OLD)
    mnt = mount("writeback", LONG, options)
    snapshot(mnt)
    freeze_an_upload(relay, lambda: write_new(mnt), after=4 * MB)
    server.kill()
    if mnt.status()["pending_uploads"] and relay.counts().written_bytes < len(NEW):
        lose(share, loss, OLD)
    server.start()
    relay.reset()
    relay.resume()
    assert_everywhere(mnt, {"file": NEW})


@pytest.mark.private_server
@pytest.mark.parametrize(
    ("loss", "then", "options"),
    cases(
        [("zeros", "close", "rw"), ("file", "write", "rw"), ("overwrite", "close", "nocompound")],
        LOSSES,
        ["close", "write"],
        WORKERS,
    ),
)
def test_an_idle_writer_survives_a_server_that_loses_its_bytes(
    server, share, mount, program, habits, loss, then, options
):
    old, new = OLD[: 2 * MB], NEW[: 2 * MB]
    if loss == "overwrite":
        share.write("file", old)
    mnt = mount(LONG, options)
    snapshot(mnt)
    fd = program.open(mnt / "file", os.O_RDWR | os.O_CREAT)
    program.write(fd, new)
    wait_until(lambda: holds(share / "file", new) and not share.handles())
    wait_until(lambda: not is_pending(mnt, "file"))
    server.kill()
    lose(share, loss, old)
    server.start()
    more = b"more" if then == "write" else b""
    errors = errors_of((program.write, fd, more), (program.close, fd))
    if loss == "overwrite" and habits.has_coarse_times:
        # The old bytes cannot be told from those of a client that wrote within the same step.
        assert errors == {errno.EIO} and (share / "file").read_bytes().startswith(old)
        return
    # A file that has gone cannot be told from one that another client has moved.
    assert errors == ({errno.ESTALE} if loss == "file" else set())
    assert_everywhere(mnt, {} if loss == "file" else {"file": new + more})


@pytest.mark.private_server
@pytest.mark.not_under("nas", reason="the old bytes cannot be told from another client's")
@pytest.mark.parametrize("how", [pytest.param("hole", marks=pytest.mark.smb2), "cut"])
@pytest.mark.parametrize("then", ["loss", "append", "overwrite"])
def test_bytes_that_we_have_erased_do_not_come_back(server, share, mount, lockers, how, then):
    share.write("file", OLD[: 10 * KB])
    new = NEW[: 256 * KB]
    mnt = mount(LONG, "nowatch")
    writer = lockers(mnt / "file", os.O_RDWR | os.O_TRUNC)
    writer.pwrite(new, 0)
    wait_until(lambda: holds(share / "file", new) and not is_pending(mnt, "file"))
    if how == "hole":
        writer.fallocate(PUNCH_HOLE, 64 * KB, len(new))
    else:
        writer.ftruncate(64 * KB)
        writer.ftruncate(len(new))
    erased = new[: 64 * KB].ljust(len(new), b"\0")
    wait_until(lambda: holds(share / "file", erased) and not is_pending(mnt, "file"))
    server.kill()
    if then == "loss":
        share.revert("file", new)
    else:
        theirs = (erased if then == "append" else erased[:-6]) + b"theirs"
        erased = share.write("file", theirs, age=-10)
    server.start()
    assert errors_of((writer.fsync,)) == ({errno.EIO} if then == "overwrite" else set())
    assert snapshot(share) == {"file": erased}


@pytest.mark.private_server
@pytest.mark.parametrize("left", [b"o" * 100, bytes(100)], ids=["old", "zeros"])
def test_their_append_does_not_hide_a_lost_write(server, share, relay, mount, program, left):
    share.write("file", b"o" * 100)
    mnt = mount(LONG, "nowatch")
    fd = program.open(mnt / "file", os.O_RDWR)
    program.write(fd, b"n" * 100)
    wait_until(lambda: holds(share / "file", b"n" * 100) and not is_pending(mnt, "file"))
    server.kill()
    theirs = share.write("file", left + b"their line", age=-10)
    server.start()
    assert errors_of((program.close, fd)) == {errno.EIO}
    assert snapshot(share) == {"file": theirs}


@pytest.mark.parametrize(
    ("mode", "ours", "broken", "theirs"),
    cases(
        [
            ("", "create", "all", "longer"),
            ("", "create", "watch", "same"),
            ("", "append", "nowatch", "shorter"),
            ("", "overwrite", "all", "same"),
            ("nocompound", "create", "nowatch", "shorter"),
            ("writeback", "create", "all", "same"),
        ],
        [*MODES, "nocompound"],
        ["create", "append", "overwrite"],
        ["all", "watch", "nowatch"],
        ["shorter", "same", "longer"],
    ),
)
def test_a_reset_does_not_undo_another_clients_rewrite(
    share, relay, mount, program, habits, mode, ours, broken, theirs
):
    old = b"" if ours == "create" else share.write("file", b"o" * 100)
    mnt = wait_for_watch(mount(mode, LONG, "nowatch" * (broken == "nowatch")))
    snapshot(mnt)
    fd = program.open(mnt / "file", os.O_RDWR | os.O_CREAT | os.O_APPEND * (ours == "append"))
    program.write(fd, b"n" * 100)
    written = old * (ours == "append") + b"n" * 100
    wait_until(lambda: holds(uploaded(mnt) / "file", written) and not share.handles())
    size = len(written) + {"shorter": -30, "same": 0, "longer": 30}[theirs]
    rewritten = share.put("file", b"t" * size)
    break_connection(mnt, relay, broken)
    errors = errors_of((program.close, fd))
    assert snapshot(uploaded(mnt)) == {"file": rewritten}
    # Theirs may be what a loss has left, if we wrote over old bytes or the mtime has not moved.
    assert errors <= ({errno.EIO} if ours == "overwrite" or habits.has_coarse_times else set())
    mnt.ctl("refresh", mnt)
    assert (mnt / "file").read_bytes() == rewritten


def test_a_reset_does_not_undo_a_restore_of_a_later_backup(share, relay, mount, program):
    share.write("file", b"o" * 100, age=7200)
    mnt = wait_for_watch(mount(LONG))
    fd = program.open(mnt / "file", os.O_RDWR)
    program.write(fd, b"n" * 100)
    wait_until(lambda: holds(share / "file", b"n" * 100) and not share.holds_open())
    restored = share.put("file", b"t" * 100)
    os.utime(share / "file", (0, time.time() - 3600))
    break_connection(mnt, relay)
    assert errors_of((program.close, fd)) <= {errno.EIO}
    assert snapshot(share) == {"file": restored}


@pytest.mark.parametrize("broken", ["watch", "all"])
def test_a_reset_sends_nothing_that_the_server_has(share, relay, mount, program, broken):
    mnt = wait_for_watch(mount(LONG))
    data = NEW[: 200 * KB]
    fd = program.open(mnt / "file", os.O_WRONLY | os.O_CREAT)
    program.write(fd, data)
    wait_until(lambda: holds(share / "file", data) and not share.handles())
    relay.clear()
    break_connection(mnt, relay, broken)
    program.close(fd)
    assert relay.counts().written_bytes == 0
    assert snapshot(share) == {"file": data}


@pytest.mark.parametrize("options", cases([("rw",)], WORKERS))
def test_a_rewrite_during_a_broken_upload_is_a_conflict(share, relay, mount, options):
    mnt = mount("writeback", LONG, options)
    relay.stall("WRITE")
    (mnt / "file").write_bytes(NEW[: 300 * KB])
    relay.wait_for_stall()
    relay.refuse()
    relay.reset()
    wait_until(lambda: not share.handles())
    theirs = share.put("file", OLD[: 300 * KB])
    relay.resume()
    assert (uploaded(mnt) / "file").read_bytes() == theirs
    assert conflict_copies(share) == [NEW[: 300 * KB]]


@pytest.mark.parametrize("then", ["append", "remove"])
def test_the_late_close_of_a_broken_connection_is_no_conflict(share, relay, mount, then):
    """smbd moves the mtime when it closes a written handle, even one that has been given up."""
    data = NEW[: 3 * MB]
    mnt = mount("writeback", LONG, "nowatch", "actimeo=600")
    relay.stall("WRITE")
    (mnt / "file").write_bytes(data)
    relay.wait_for_stall()
    wait_until(lambda: (share / "file").stat().st_size)
    relay.settle()
    late = share.writers()["file"]
    system.send_signal(late, signal.SIGSTOP)
    try:
        relay.reset()
        relay.resume()
        assert snapshot(uploaded(mnt)) == {"file": data}
    finally:
        system.send_signal(late, signal.SIGCONT)
    wait_until(lambda: not any(map(system.is_running, late)))
    if then == "remove":
        (mnt / "file").unlink()
    else:
        with opened(mnt / "file", os.O_WRONLY | os.O_APPEND) as fd:
            os.write(fd, b"more")
    assert_everywhere(mnt, {} if then == "remove" else {"file": data + b"more"})


@pytest.mark.parametrize("broken", ["daemon", "connection"])
def test_a_resumed_upload_does_not_read_holes(share, relay, mount, broken):
    hole, data = 100 * 10**9, NEW[: 8 * MB]
    mnt = mount("writeback", LONG)

    def write():
        with opened(mnt / "file") as fd:
            os.ftruncate(fd, hole)
            os.pwrite(fd, data, hole)

    def is_excessive():
        """At worst, all that was written is compared and then sent."""
        counts = relay.counts()
        return counts.bytes_up + counts.bytes_down > 2 * len(data) + MB

    freeze_an_upload(relay, write, after=3 * MB)
    if broken == "daemon":
        mnt.kill()
    relay.reset()
    relay.clear()
    relay.resume()
    if broken == "daemon":
        mnt.start()
    sync = Background(uploaded, mnt)
    wait_until(lambda: sync.done() or is_excessive(), 60)
    if is_excessive():
        mnt.kill()
        pytest.fail(f"too much traffic: {relay.counts()}")
    sync.result()
    assert os.listdir(share) == ["file"]
    with opened(share / "file", os.O_RDONLY) as fd:
        assert os.pread(fd, 10 * MB, hole - MB) == bytes(MB) + data


BASE = OLD[: 100 * KB]
FIRST, SECOND = NEW[: 70 * KB], NEW[-5 * KB :]
# The flags of the open, and what the file holds after FIRST and SECOND are written.
EDITS = {
    "append": (os.O_APPEND, BASE + FIRST + SECOND),
    "overwrite": (0, FIRST + SECOND + BASE[len(FIRST + SECOND) :]),
    "truncate": (os.O_TRUNC, FIRST + SECOND),
    "create": (os.O_CREAT, FIRST + SECOND),
}


def edit_with_a_break(mnt, edit, fault):
    """Whether the edit made enough requests to meet the fault."""
    print(f"fault {fault}")
    flags, expected = EDITS[edit]
    (mnt.share / "file").unlink(missing_ok=True)
    if edit != "create":
        mnt.share.write("file", BASE)
    mnt.delete_cache()
    mnt.remount(env={"CIFSCACHE_SMB_FAULT": fault})
    with opened(mnt / "file", os.O_WRONLY | flags) as fd:
        os.write(fd, FIRST)
        os.fsync(fd)
        uploaded(mnt)
        os.write(fd, SECOND)
    assert snapshot(uploaded(mnt)) == {"file": expected}
    struck = "injected" in mnt.log()
    assert_everywhere(mnt, {"file": expected})
    mnt.unmount()
    return struck


@both_modes
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_arrives_once_if_an_answer_is_lost(mount, mode, edit):
    mnt = mount(mode, LONG, "nowatch", "actimeo=600", start=False)
    for number in (4, 5):
        assert edit_with_a_break(mnt, edit, f"{number}:after")


@pytest.mark.full
@both_modes
@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_arrives_once_wherever_the_connection_breaks(mount, mode, edit, when, options):
    mnt = mount(mode, options, LONG, "nowatch", "actimeo=600", start=False)
    for number in itertools.count(1):
        if not edit_with_a_break(mnt, edit, f"{number}:{when}"):
            break
    assert number > 4
