"""Locks hold between machines, with POSIX's rules."""

import contextlib
import errno
import fcntl
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from outages import LONG, SHORT, TIMEOUT
from writing import (
    MODES,
    both_modes,
    cases,
    conflict_copies,
    fails_with,
    go_offline,
    go_online,
    snapshot,
    uploaded,
)

from rig import KB, MB, Background, client, run, wait_until
from rig.locker import EXCLUSIVE, SHARED, UNLOCKED
from rig.program import PUNCH_HOLE

pytestmark = pytest.mark.smb2
SLOW = "actimeo=600,nowatch"
leases_or_not = pytest.mark.parametrize("leases", ["", "nolease"])


@both_modes
@pytest.mark.parametrize("exists", [True, False], ids=["old", "new"])
def test_flock_excludes_another_mount(share, mount, lockers, mode, exists):
    if exists:
        share.write("lock", b"")
    first, second = mount(mode, SLOW), mount(mode, SLOW)
    assert (second / "lock").exists() == exists
    holder = lockers(first / "lock", os.O_RDONLY | os.O_CREAT)
    assert holder.flock(EXCLUSIVE)
    assert run("flock", "-n", second / "lock", "true", check=False).returncode == 1
    holder.close()
    run("flock", "-w", "20", second / "lock", "true")
    assert os.listdir(uploaded(second)) == ["lock"]


@leases_or_not
def test_a_lock_keeps_a_windows_program_out_and_flock_does_not(
    share, mount, lockers, make_client, leases
):
    share.write("file", b"0123456789")
    holder = lockers(mount(leases) / "file")
    assert holder.flock(EXCLUSIVE) and holder.lock(EXCLUSIVE, 0, 5)
    windows = make_client()
    handle = windows.open("file", client.READ_DATA | client.WRITE_DATA)
    assert windows.ask(client.write(b"xx", 2, handle))[0].status == client.FILE_LOCK_CONFLICT
    assert windows.ask(client.write(b"yy", 7, handle))[0].status == 0
    assert holder.lock(UNLOCKED, 0, 5)
    assert windows.ask(client.write(b"zz", 0, handle))[0].status == 0
    assert (share / "file").read_bytes() == b"zz23456yy9"


def test_a_windows_program_s_lock_keeps_us_out(share, mount, lockers, make_client):
    data = share.write("file", MB)
    windows = make_client()
    handle = windows.open("file", client.READ_DATA | client.WRITE_DATA)
    assert windows.ask(client.lock(handle, 20 * KB, 10))[0].status == 0
    ours = lockers(mount() / "file")
    assert not ours.lock(SHARED, 20 * KB, 1)
    assert ours.test(SHARED, 20 * KB, 1) == (EXCLUSIVE, 20 * KB, 1, 0)
    assert ours.lock(EXCLUSIVE, 0, KB)
    assert ours.pread(KB, 0) == data[:KB]
    with fails_with(errno.EBUSY):
        ours.pread(10, 20 * KB)


@both_modes
@leases_or_not
@pytest.mark.parametrize("kind", [SHARED, EXCLUSIVE], ids=["shared", "exclusive"])
def test_our_own_locks_hinder_none_of_our_io(share, mount, lockers, mode, leases, kind):
    data = bytearray(share.write("file", 2 * MB))
    mnt = mount(mode, leases)
    holder, other = lockers(mnt / "file"), lockers(mnt / "file")
    assert holder.lock(kind, 0, 0)
    assert other.pread(len(data), 0) == data
    for writer, offset in ((holder, 10), (other, MB)):
        data[offset : offset + 4] = b"ours"
        writer.pwrite(b"ours", offset)
        writer.fsync()
    data[100:200] = bytes(100)
    holder.fallocate(PUNCH_HOLE, 100, 100)
    holder.fsync()
    assert (share / "file").read_bytes() == data
    assert not other.lock(EXCLUSIVE, 0, 1)


@both_modes
@leases_or_not
def test_a_lock_shows_an_edit_that_kept_the_size_and_the_mtime(share, mount, lockers, mode, leases):
    share.write("file", b"old bytes")
    reader = lockers(mount(mode, leases, SLOW) / "file")
    assert reader.pread(20, 0) == b"old bytes"
    share.revert("file", b"new bytes")
    assert reader.lock(SHARED, 0, 0)
    assert reader.pread(20, 0) == b"new bytes"


@both_modes
@pytest.mark.concurrent
def test_a_lock_file_guards_the_files_beside_it(share, mount, mode):
    share.write("folder/count", b"0\n")
    script = """cd "$1"; for _ in {1..15}; do
        flock lock sh -c 'echo $(($(cat count) + 1)) >next && mv next count' || exit
    done"""
    mounts = [mount(mode, SLOW) for _ in range(3)]
    for job in [Background(run, "bash", "-c", script, "-", mnt / "folder") for mnt in mounts]:
        job.result()
    assert (share / "folder/count").read_bytes() == b"45\n"
    assert sorted(os.listdir(share / "folder")) == ["count", "lock"]


def test_a_wait_outlasts_the_timeout_and_holds_up_nothing(share, mount, lockers):
    share.write("file", b"data")
    mnt = mount("timeout=2")
    holder, waiter = lockers(mount() / "file"), lockers(mnt / "file")
    assert holder.lock(EXCLUSIVE, 100, 1)
    wait = Background(waiter.lock, EXCLUSIVE, 100, 1, True)
    other = lockers(mnt / "file")
    assert other.lock(EXCLUSIVE, 200, 1)
    (mnt / "beside").write_bytes(b"more")
    time.sleep(3)
    assert not wait.done()
    holder.end()
    assert wait.result()


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_signal_ends_a_wait(share, mount, lockers, where):
    share.write("file", b"")
    mnt = mount()
    holder = lockers((mnt if where == "here" else mount()) / "file")
    assert holder.flock(EXCLUSIVE)
    assert run("flock", "-w", "0.3", mnt / "file", "true", check=False).returncode == 1
    with subprocess.Popen(["flock", mnt / "file", "true"]) as waiter:
        time.sleep(0.2)
        waiter.send_signal(signal.SIGKILL)
    assert holder.flock(UNLOCKED)
    wait_until(lambda: holder.flock(EXCLUSIVE))


def test_a_deadlock_on_one_machine_is_refused(share, mount, lockers):
    share.write("file", b"")
    mnt = mount()
    pair = [lockers(mnt / "file") for _ in range(2)]

    def cross(number):
        try:
            return pair[number].lock(EXCLUSIVE, 1 - number, 1, True)
        except OSError as error:
            pair[number].lock(UNLOCKED, 0, 0)
            return error.errno

    assert all(each.lock(EXCLUSIVE, number, 1) for number, each in enumerate(pair))
    assert {job.result() for job in [Background(cross, n) for n in (0, 1)]} == {True, errno.EDEADLK}


@leases_or_not
@pytest.mark.concurrent
def test_an_upgrade_lets_no_other_machine_in(share, mount, lockers, leases):
    share.write("file", b"\0")
    upgrader, rival = (lockers(mount(leases) / "file") for _ in range(2))
    assert upgrader.lock(SHARED, 0, 1)

    def upgrade_and_back():
        for _ in range(60):
            assert upgrader.lock(EXCLUSIVE, 0, 1, True) and upgrader.lock(SHARED, 0, 1)

    job = Background(upgrade_and_back)
    while not job.done():
        assert not rival.lock(EXCLUSIVE, 0, 1)
    job.result()


@leases_or_not
@pytest.mark.parametrize(
    ("seed", "steps"), [(1, 300), pytest.param(2, 5000, marks=pytest.mark.full)]
)
def test_random_locks_agree_with_a_local_file(share, mount, lockers, tmp_path, leases, seed, steps):
    share.write("file", b"")
    (tmp_path / "local").touch()
    mounts = [mount(leases), mount(leases)]
    pairs = [(lockers(tmp_path / "local"), lockers(mounts[n % 2] / "file")) for n in range(4)]
    chance = random.Random(seed)
    for step in range(steps):
        number = chance.randrange(len(pairs))
        kind = chance.choice([SHARED, EXCLUSIVE, UNLOCKED, UNLOCKED])
        span = (chance.randrange(24), chance.choice([0, 1, 1, 2, 3, 5, 8]))
        what = chance.choice(["lock"] * 6 + ["lock_description", "flock", "test", "close_another"])
        arguments = {"flock": (kind,), "close_another": ()}.get(what, (kind, *span))
        if what == "test" and kind == UNLOCKED:
            continue
        local, ours = (getattr(each, what)(*arguments) for each in pairs[number])
        if what == "test":
            local, ours = local[0] == UNLOCKED, ours[0] == UNLOCKED
        assert ours == local, (step, number, what, arguments)


def test_getlk_describes_a_lock_of_this_machine(share, mount, lockers):
    share.write("file", b"")
    mnt = mount()
    holder, asker, elsewhere = (
        lockers(mnt / "file"),
        lockers(mnt / "file"),
        lockers(mount() / "file"),
    )
    assert holder.lock(SHARED, 10, 0)
    assert asker.test(EXCLUSIVE, 0, 20) == (SHARED, 10, 0, holder.getpid())
    assert elsewhere.test(EXCLUSIVE, 0, 20) == (SHARED, 0, 20, 0)
    assert elsewhere.test(SHARED, 0, 20)[0] == UNLOCKED


@pytest.mark.plain
def test_a_file_takes_a_thousand_ranges(share, mount, lockers):
    share.write("file", b"")
    holder, rival = lockers(mount() / "file"), lockers(mount() / "file")
    assert all(holder.lock(EXCLUSIVE, 2 * number, 1) for number in range(1000))
    with fails_with(errno.ENOLCK):
        holder.lock(EXCLUSIVE, 2000, 1)
    assert not rival.lock(SHARED, 1998, 1) and rival.lock(SHARED, 1997, 1)
    assert holder.lock(UNLOCKED, 0, 0) and rival.lock(EXCLUSIVE, 0, 0)


@both_modes
@leases_or_not
def test_a_lost_lock_gives_eio_and_sends_nothing(share, relay, mount, lockers, mode, leases):
    share.write("file", b"old")
    mnt = mount(mode, leases, LONG)
    holder = lockers(mnt / "file")
    assert holder.lock(EXCLUSIVE, 0, 0)
    assert holder.pread(3, 0) == b"old"
    relay.silence()
    holder.pwrite(b"our", 0)
    relay.reset()
    relay.resume()
    wait_until(lambda: "is lost" in mnt.log())
    assert (mnt / "file").stat().st_size == 3
    for call in (
        lambda: holder.pwrite(b"OUR", 0),
        holder.fsync,
        lambda: holder.lock(SHARED, 0, 0),
        lambda: holder.create(mnt / "journal"),
    ):
        with fails_with(errno.EIO):
            call()
    wait_until(lambda: (mnt / "file").read_bytes() == b"old")
    with fails_with(errno.EIO):
        holder.pread(3, 0)
    with fails_with(errno.EIO):
        holder.lock(UNLOCKED, 0, 0)
    assert (uploaded(mnt) / "file").read_bytes() == b"old"
    assert holder.lock(EXCLUSIVE, 0, 0, True)
    holder.pwrite(b"new", 0)
    assert holder.lock(UNLOCKED, 0, 0)
    assert (share / "file").read_bytes() == b"new"


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_lock_taken_offline_reaches_the_server(share, relay, mount, lockers, overtaken):
    share.write("file", b"old")
    mnt = mount("writeback", SHORT)
    holder = lockers(mnt / "file")
    assert holder.pread(3, 0) == b"old"
    go_offline(mnt, relay)
    assert holder.lock(EXCLUSIVE, 0, 0)
    assert not lockers(mnt / "file").lock(SHARED, 0, 0)
    holder.pwrite(b"our", 0)
    if overtaken:
        share.put("file", b"theirs")
    go_online(mnt, relay)
    uploaded(mnt)
    if overtaken:
        assert ((share / "file").read_bytes(), conflict_copies(share)) == (b"theirs", [b"our"])
        return
    assert (share / "file").read_bytes() == b"our"
    wait_until(lambda: "LOCK_CONFLICT" in share.client("get file /dev/null", check=False))


@both_modes
def test_an_offline_holder_that_was_overtaken_cannot_write_back_old_bytes(
    share, relay, mount, lockers, mode
):
    share.write("file", b"old")
    mnt = mount(mode, SHORT)
    holder = lockers(mnt / "file")
    assert holder.pread(3, 0) == b"old"
    go_offline(mnt, relay)
    assert holder.lock(EXCLUSIVE, 0, 0)
    share.put("file", b"theirs")
    go_online(mnt, relay)
    with fails_with(errno.EIO):
        holder.pwrite(b"our", 0)
    assert (uploaded(mnt) / "file").read_bytes() == b"theirs"


def test_a_lock_taken_again_outlives_the_descriptor_that_took_it_first(share, mount, lockers):
    share.write("file", b"data")
    holder, rival = lockers(mount() / "file", os.O_RDONLY), lockers(mount() / "file")
    assert holder.lock(SHARED, 0, 0)
    holder.reopen_leaving_a_mapping()
    assert holder.lock(SHARED, 0, 0)
    holder.unmap()
    time.sleep(0.2)
    assert not rival.lock(EXCLUSIVE, 0, 0)


@pytest.mark.plain
def test_many_files_can_be_locked_one_after_another(share, mount):
    for number in range(1200):
        share.write(f"{number % 30}/{number}", b"")
    for path in list((mount() / ".").glob("*/*")):
        with open(path, "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)


@pytest.mark.plain
def test_the_handles_on_the_server_are_bounded(share, mount):
    for number in range(600):
        share.write(f"{number % 30}/{number}", b"")
    *paths, last = sorted((mount() / ".").glob("*/*"))[:513]
    with contextlib.ExitStack() as stack:
        for path in paths:
            fcntl.lockf(stack.enter_context(open(path, "r+b")), fcntl.LOCK_EX)
        with open(last, "r+b") as file, fails_with(errno.ENOLCK):
            fcntl.lockf(file, fcntl.LOCK_EX)
    wait_until(lambda: not share.holds_open(), what="the handles close")


def test_a_silent_link_is_noticed_under_an_idle_lock(share, relay, mount, lockers):
    share.write("file", b"data")
    mnt = mount("timeout=2")
    holder = lockers(mnt / "file")
    assert holder.lock(SHARED, 0, 0)
    relay.silence()
    wait_until(lambda: "is lost" in mnt.log(), 4 * TIMEOUT + 10)


@pytest.mark.parametrize("option", ["nobrl", "backend=library"])
def test_locks_can_stay_on_this_machine(share, relay, mount, lockers, option):
    share.write("file", b"")
    first, second = mount(option), mount(option)
    assert all(lockers(mnt / "file").lock(EXCLUSIVE, 0, 0) for mnt in (first, second))
    assert not lockers(first / "file").lock(SHARED, 0, 0)
    assert relay.counts()["LOCK"] == 0
    assert first.log().count("this machine only") == (option != "nobrl")


@pytest.mark.parametrize("ending", ["close", "end"])
def test_a_read_only_mount_locks_and_notices_the_close(share, mount, lockers, ending):
    share.write("file", b"data")
    reader, writer = lockers(mount("ro") / "file", os.O_RDONLY), lockers(mount() / "file")
    assert reader.lock(SHARED, 0, 0) and reader.flock(SHARED)
    time.sleep(0.3)
    assert not writer.lock(EXCLUSIVE, 0, 0) and not writer.flock(EXCLUSIVE)
    getattr(reader, ending)()
    wait_until(lambda: writer.lock(EXCLUSIVE, 0, 0) and writer.flock(EXCLUSIVE))


def test_a_shell_keeps_its_flock_on_a_read_only_mount(share, mount):
    share.write("file", b"")
    script = 'exec 9<"$1"; flock 9; sleep 0.4; ! flock -n "$2" true'
    run("bash", "-c", script, "-", mount("ro") / "file", mount() / "file")


@both_modes
def test_a_locked_file_can_be_renamed_and_removed(share, mount, lockers, mode):
    share.write("folder/file", b"data")
    mnt, other = mount(mode), mount(mode, "actimeo=0")
    holder = lockers(mnt / "folder/file")
    assert holder.lock(EXCLUSIVE, 0, 0)
    os.rename(mnt / "folder/file", mnt / "folder/moved")
    holder.pwrite(b"more", 4)
    holder.fsync()
    assert (uploaded(mnt) / "folder/moved").read_bytes() == b"datamore"
    assert not lockers(other / "folder/moved").lock(SHARED, 0, 0)
    os.unlink(mnt / "folder/moved")
    holder.close()
    wait_until(lambda: not os.listdir(uploaded(mnt) / "folder"))
    os.rename(mnt / "folder", mnt / "renamed")
    assert os.listdir(uploaded(mnt)) == ["renamed"]


COMMITTER = """import sqlite3, sys, time
path, name, count, may_fail = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] == "True"
database = None
for number in range(count):
    while True:
        try:
            database = database or sqlite3.connect(path, timeout=600, isolation_level=None)
            database.execute(
                "insert or ignore into rows values (?, ?, randomblob(300))", (name, number)
            )
            break
        except sqlite3.DatabaseError:  # it reports EIO from a read as damage
            if not may_fail:
                raise
            database = database and database.close()
            time.sleep(0.01)
"""


@pytest.mark.concurrent
@pytest.mark.parametrize(
    ("mode", "resets", "commits"),
    cases([("", True, 10), ("writeback", False, 10)], MODES, [False, True], [10, 1000]),
)
def test_four_mounts_share_a_database(share, relay, mount, mode, resets, commits):
    table = "create table rows (name, number, filler, primary key (name, number))"
    run("sqlite3", share / "db", table)
    mounts = [mount(mode, LONG) for _ in range(4)]
    commit = partial(run, sys.executable, "-c", COMMITTER, timeout=1500)
    jobs = [Background(commit, mnt / "db", n, commits, resets) for n, mnt in enumerate(mounts)]
    chance = random.Random(commits)
    relay.spare_server()
    while resets and not all(job.done() for job in jobs):
        time.sleep(chance.uniform(0.05, 0.5))
        relay.reset(chance.choice(relay.connections() or [0]))
    for job in jobs:
        job.result()
    for mnt in mounts:
        mnt.unmount()
    check = run("sqlite3", share / "db", "select count(*) from rows; pragma integrity_check")
    assert check.stdout.split() == [str(4 * commits), "ok"]
    assert not conflict_copies(share)


@both_modes
def test_a_lock_outlasts_the_rename_of_its_killed_holder(
    server, share, relay, make_relay, mount, program, mode
):
    for name in ("lock", "cfg", "draft"):
        share.write(name, name.encode())
    mnt, other = mount(mode, SLOW, LONG), mount("actimeo=0", relay=make_relay(server))
    program.open(mnt / "cfg", os.O_RDONLY)  # so that the rename takes several steps
    script = "f = open('lock'); fcntl.flock(f, fcntl.LOCK_EX); os.rename('draft', 'cfg')"
    relay.withhold("SET_INFO")
    with subprocess.Popen([sys.executable, "-c", f"import fcntl, os; {script}"], cwd=mnt) as holder:
        relay.wait_for_trap()
        holder.kill()
        next_holder = Background(run, "flock", other / "lock", "cp", other / "lock", other / "cfg")
        time.sleep(1)
        relay.resume()
    next_holder.result()
    wait_until(lambda: not (share / "draft").exists())
    assert (share / "cfg").read_bytes() == b"lock"


def start_moving_under_a_lock(relay, mnt, old, new):
    """Returns the program once its request is on its way."""
    relay.set_link((0, 300))
    relay.clear()
    move = subprocess.Popen(["flock", "--no-fork", "lock", "mv", old, new], cwd=mnt / "top")
    wait_until(lambda: relay.counts()["SET_INFO"], interval=0.005)
    return move


def test_a_write_below_a_folder_that_moves_under_a_lock_follows_it(share, relay, mount, lockers):
    share.write("top/lock", b"")
    share.write("top/d/file", b"old")
    mnt = mount("writeback", "actimeo=600")
    snapshot(mnt)
    writer = lockers(mnt / "top/d/file")
    move = start_moving_under_a_lock(relay, mnt, "d", "e")
    writer.pwrite(b"new", 0)
    assert move.wait() == 0
    relay.set_link("direct")
    assert snapshot(uploaded(mnt) / "top") == {"lock": b"", "e": None, "e/file": b"new"}


def test_a_removal_spares_the_file_that_a_killed_rename_has_moved(share, relay, mount):
    share.write("top/lock", b"")
    share.write("top/old", b"data")
    mnt = mount("writeback", "actimeo=600")
    snapshot(mnt)
    move = start_moving_under_a_lock(relay, mnt, "old", "new")
    move.kill()
    move.wait()
    with fails_with(errno.ENOENT):
        (mnt / "top/old").unlink()
    relay.set_link("direct")
    assert snapshot(uploaded(mnt) / "top") == {"lock": b"", "new": b"data"}
