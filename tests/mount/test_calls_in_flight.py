"""A call that a crash or a restart overtakes takes effect once, and tells the truth."""

import errno
import os
import subprocess
import time
from pathlib import Path

import pytest
from operations import EXTRAS, OPERATIONS, QUIET, assert_done, look_around, perform, prepare
from writing import (
    SUCCESSIONS,
    assert_everywhere,
    both_ways,
    break_connection,
    cases,
    errors_of,
    fails_with,
    holds,
    is_pending,
    snapshot,
    uploaded,
    wait_for_watch,
)

from rig import KB, MB, Background, random_bytes, wait_until
from rig.locker import EXCLUSIVE, UNLOCKED

DATA = random_bytes(300 * KB)
NAME_CHANGES = ["mkdir", "rmdir", "unlink", "rename", "replace", "link", "label"]


@pytest.mark.smb2
@pytest.mark.parametrize("operation", NAME_CHANGES)
def test_a_change_that_the_server_has_made_is_not_made_twice(share, relay, mount, operation):
    prepare(share)
    mnt = mount(*QUIET)
    look_around(mnt)
    inode = (mnt / "dir/file").stat().st_ino
    relay.withhold("CREATE" if operation == "mkdir" else "SET_INFO")
    change = Background(perform, mnt, operation)
    relay.wait_for_trap()
    mnt.kill_daemon()
    change.result()
    assert_done(mnt, operation)
    assert operation != "rename" or (mnt / "dir/new").stat().st_ino == inode


@pytest.mark.smb2
@pytest.mark.parametrize("operation", ["unlink", "rename"])
def test_a_repeated_change_spares_the_file_that_took_the_name(share, relay, mount, operation):
    share.write("log", b"old")
    (share.path.parent / "keeper").hardlink_to(share / "log")  # or its id could be used again
    mnt = mount(*QUIET)
    assert os.listdir(mnt) == ["log"]
    relay.withhold("SET_INFO")
    paths = [mnt / "log", mnt / "log.1"][: 1 + (operation == "rename")]
    change = Background(getattr(os, operation), *paths)
    relay.wait_for_trap()
    wait_until(lambda: not (share / "log").exists())
    share.write("log", b"theirs")
    mnt.kill_daemon()
    change.result()
    mnt.ctl("refresh", mnt)
    assert_everywhere(mnt, {"log": b"theirs"} | ({"log.1": b"old"} if paths[1:] else {}))


@pytest.mark.smb2
@pytest.mark.parametrize("call", ["fsync", "close"])
def test_a_flush_that_a_restart_overtakes_succeeds(share, relay, mount, program, call):
    mnt = mount(*QUIET)
    fd = program.open(mnt / "file", os.O_WRONLY | os.O_CREAT)
    relay.set_link((0, 400))
    restarts = Background(lambda: [mnt.restart() for _ in range(2)])
    count = 0
    while not restarts.done():
        count += 1
        program.write(fd, b"line")
        if call == "fsync":
            program.fsync(fd)
        else:
            program.close(program.dup(fd))
    restarts.result()
    assert (share / "file").read_bytes() == b"line" * count


@pytest.mark.smb2
def test_a_restart_flushes_what_its_successor_could_not_repair(share, relay, mount, program):
    mnt = mount()
    program.write(program.open(mnt / "file", os.O_WRONLY | os.O_CREAT), DATA)
    mnt.restart()
    assert relay.counts()["FLUSH"] == 1 and (share / "file").read_bytes() == DATA


def test_a_crash_reports_writes_that_a_break_has_put_in_doubt(share, relay, mount, program):
    mnt = wait_for_watch(mount())
    fd = program.open(mnt / "file", os.O_WRONLY | os.O_CREAT)
    program.write(fd, DATA)
    wait_until(lambda: holds(share / "file", DATA) and not share.holds_open())
    wait_until(lambda: not is_pending(mnt, "file"))
    share.revert("file", bytes(len(DATA)))
    break_connection(mnt, relay)
    mnt.kill_daemon()
    with fails_with(errno.EIO):
        program.close(fd)


@pytest.mark.smb2
def test_a_repeated_rename_claims_no_target_that_it_has_not_replaced(share, relay, mount):
    share.write("draft", b"new")
    share.write("cfg", b"old")
    mnt = mount(*QUIET)
    snapshot(mnt)
    wait_until(lambda: not share.holds_open())
    (share / "draft").unlink()
    relay.withhold("CREATE")
    rename = Background(errors_of, (os.rename, mnt / "draft", mnt / "cfg"))
    relay.wait_for_trap()
    mnt.kill_daemon()
    assert rename.result() == {errno.ENOENT} and snapshot(share) == {"cfg": b"old"}


@pytest.mark.smb2
def test_a_wait_for_a_lock_keeps_its_signal_through_a_restart(share, relay, mount, lockers):
    share.write("file", 10)
    mnt, other = mount(*QUIET), mount()
    assert lockers(other / "file").flock(EXCLUSIVE)
    (mnt / "file").read_bytes()
    relay.withhold("LOCK")
    with subprocess.Popen(["flock", "-w", "0.5", mnt / "file", "true"]) as waiter:
        try:
            # While the server answers others, a handled signal leaves the first attempt alone.
            def keep_talking():
                while waiter.poll() is None:
                    mnt.ctl("refresh", mnt, check=False)
                    os.listdir(mnt)

            relay.wait_for_trap()
            talker = Background(keep_talking)
            time.sleep(0.6)
            restart = Background(mnt.restart)
            time.sleep(1)
            relay.resume()
            restart.result()
            assert waiter.wait(20) == 1
        finally:
            other.kill()
    talker.result()


@pytest.mark.smb2
def test_an_unlock_in_flight_reports_the_writes_that_a_crash_loses(share, relay, mount, lockers):
    share.write("file", b"old")
    mnt = mount("nolease")
    holder = lockers(mnt / "file")
    assert holder.lock(EXCLUSIVE, 0, 10)
    relay.withhold("WRITE")
    holder.write(b"new")
    unlock = Background(holder.lock, UNLOCKED, 0, 10)
    relay.wait_for_trap()
    mnt.kill_daemon()
    with fails_with(errno.EIO):
        unlock.result()


QUICK_DEATHS = [("append", "after"), ("create", "after"), ("replace", "after")]


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("operation", "at"),
    cases(QUICK_DEATHS, sorted({*OPERATIONS, *EXTRAS} - {"read"}), ["before", "after"]),
)
def test_a_change_in_the_journal_is_not_made_twice(share, mount, tmp_path, operation, at):
    for nth in range(1, 5):
        prepare(share)
        armed = tmp_path / f"armed{nth}"
        fault = f"kill={nth},at={at},while={armed},disarm"
        mnt = mount("writeback", *QUIET, env={"CIFSCACHE_DISK_FAULTS": fault})
        look_around(mnt)
        os.link(mnt / "dir/other", mnt / "dir/twin")  # which shows that the server has links
        os.setxattr(mnt / "dir/other", "user.label", b"1")
        (mnt / "dir/twin").unlink()
        uploaded(mnt)
        armed.touch()
        (OPERATIONS | EXTRAS)[operation][0](mnt / "dir")
        wait_until(lambda mnt=mnt: not mnt.ctl("sync", mnt, check=False).returncode)
        armed.unlink(missing_ok=True)
        assert_done(mnt, operation)
        assert mnt.status()["crashes"] == 1 or nth > 1
        mnt.unmount()


@pytest.mark.smb2
def test_a_lock_that_a_crash_overtakes_is_gained_and_holds(share, relay, mount, lockers):
    share.write("file", b"data")
    mnt, other = mount("nolease"), mount("nolease")
    holder = lockers(mnt / "file")
    relay.withhold("LOCK")
    lock = Background(holder.lock, EXCLUSIVE, 0, 10, True)
    relay.wait_for_trap()
    mnt.kill_daemon()
    assert lock.result()
    assert not lockers(other / "file").lock(EXCLUSIVE, 0, 10)
    holder.write(b"new")
    assert holder.lock(UNLOCKED, 0, 10)
    wait_until(lambda: (share / "file").read_bytes().startswith(b"new"))


@pytest.mark.parametrize("env", [{}, {"CIFSCACHE_NO_RESEND": "1"}], ids=["resend", "old-kernel"])
def test_calls_that_wait_go_on_after_a_restart(share, relay, mount, lockers, program, env):
    share.write("file", 10)
    share.write("slow", DATA)
    mnt = mount(*QUIET, env=env)
    holder, waiter = lockers(mnt / "file"), lockers(mnt / "file")
    fd = program.open(mnt / "slow", os.O_RDONLY)
    relay.withhold("READ")
    read = Background(program.pread, fd, 9, 0)
    relay.wait_for_trap()
    mnt.restart()
    assert read.result() == DATA[:9] and holder.lock(EXCLUSIVE, 0, 1)
    wchan = Path(f"/proc/{waiter.getpid()}/wchan")
    wait = Background(waiter.lock, EXCLUSIVE, 0, 1, True)
    wait_until(lambda: "request" in wchan.read_text() or "fuse" in wchan.read_text())
    mnt.restart()
    assert not wait.done() and holder.lock(UNLOCKED, 0, 1) and wait.result()


def test_a_command_goes_on_with_the_successor(share, relay, mount):
    data = share.write("file", 2 * MB)
    mnt = mount()
    relay.withhold("READ")
    warming = Background(mnt.ctl, "warm", mnt)
    relay.wait_for_trap()
    mnt.restart()
    assert warming.result().returncode == 0
    relay.clear()
    assert (mnt / "file").read_bytes() == data and relay.counts().read_bytes == 0


@pytest.mark.smb2
@pytest.mark.parametrize("way", SUCCESSIONS)
def test_a_copy_by_the_server_is_flushed_or_reported(share, relay, mount, program, way):
    data = share.write("source", MB)
    mnt = mount()
    source = program.open(mnt / "source", os.O_RDONLY)
    copy = program.open(mnt / "copy", os.O_WRONLY | os.O_CREAT)
    program.fsync(copy)
    assert program.copy_file_range(source, copy, MB) == MB
    relay.clear()
    SUCCESSIONS[way](mnt)
    if way == "restart":
        assert relay.counts()["FLUSH"]
    assert errors_of((program.close, copy)) == ({errno.EIO} if way == "kill" else set())
    assert (share / "copy").read_bytes() == data


@pytest.mark.smb2
@both_ways
def test_a_copy_that_is_overtaken_is_no_conflict(share, relay, mount, program, succeed):
    data = share.write("source", 2 * MB)
    mnt = mount("writeback", *QUIET)
    source = program.open(mnt / "source", os.O_RDONLY)
    copy = program.open(mnt / "copy", os.O_WRONLY | os.O_CREAT)
    uploaded(mnt)

    def copy_all():
        while program.copy_file_range(source, copy, len(data)):
            pass

    relay.withhold("IOCTL", nth=2)
    copier = Background(copy_all)
    wait_until(lambda: (share / "copy").stat().st_size)
    succeed(mnt)
    relay.resume()
    copier.result()
    program.close(copy)
    assert snapshot(uploaded(mnt)) == {"source": data, "copy": data}


@pytest.mark.smb2
def test_a_restart_does_not_fail_a_mknod(share, relay, mount, program):
    mnt = mount(*QUIET)
    os.listdir(mnt)
    relay.set_link((0, 250))
    restart = Background(mnt.restart)
    names = []
    while not restart.done():
        names.append(f"file{len(names)}")
        program.mknod(mnt / names[-1], 0o100444)
    restart.result()
    assert snapshot(share) == dict.fromkeys(names, b"")


def test_a_call_that_was_only_waiting_claims_no_success(share, relay, mount):
    share.write("new/job", "work")
    mnt = mount(*QUIET, "writeback")
    os.stat(mnt / "new/job")
    os.listdir(mnt.path)
    (share / "new/job").rename(share / "theirs")
    (share / "new").rmdir()
    mnt.ctl("refresh", mnt.path)
    relay.withhold("CREATE")
    removal = Background(errors_of, (os.rmdir, mnt / "new"))
    relay.wait_for_trap()
    mnt.restart()
    assert removal.result() == {errno.ENOENT}
