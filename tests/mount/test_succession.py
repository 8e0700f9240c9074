"""What programs hold outlives the daemon: through `cifscachectl restart`, and after a crash."""

import contextlib
import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import workload
from statuses import ACCESS_DENIED
from writing import (
    SUCCESSIONS,
    assert_everywhere,
    both_modes,
    both_ways,
    errors_of,
    fails_with,
    go_offline,
    go_online,
    holds,
    opened,
    uploaded,
    wait_for_watch,
)

from rig import ALWAYS, KB, MB, Background, random_bytes, run, system, wait_until
from rig.locker import EXCLUSIVE, UNLOCKED

DATA = random_bytes(300 * KB)


@contextlib.contextmanager
def programs(stop_file, *commands):
    """Gives a list that holds, after the block, what each has reported."""
    reports = []
    with contextlib.ExitStack() as stack:
        running = []
        for name, folder, *rest in commands:
            command = [sys.executable, "-EBS", workload.__file__, name, folder, stop_file, *rest]
            running.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(running[-1].kill)
        assert {each.stdout.readline() for each in running} == {"started\n"}
        yield reports
        stop_file.touch()
        outputs = [each.communicate(timeout=60)[0] for each in running]
        assert [each.returncode for each in running] == [0] * len(running)
        reports += map(json.loads, outputs)


@pytest.mark.concurrent
@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("way", SUCCESSIONS)
@both_modes
def test_programs_carry_on(share, relay, make_relay, mount, tmp_path, mode, way, count):
    share.write("fixed", workload.fixed_content())
    share.write("count", b"0" * 20)
    for number in range(workload.LISTED):
        share.write(f"listed/{number}", b"")
    relay.set_link((0, 1))
    mnt = mount(mode)
    may_lose = ["may lose"] * (way == "kill" and not mode)
    has_links_and_locks = mnt.status()["backend"] == "smb2"
    names = ["reader", "lister", "patcher", "appender"] + ["namer"] * has_links_and_locks
    commands = [(name, mnt, *may_lose) for name in names]
    if way == "restart" and has_links_and_locks:
        commands += [("counter", mnt), ("counter", mount(relay=make_relay(share.server)))]
    pauses = random.Random(count)
    with programs(tmp_path / "stop", *commands) as reports:
        for _ in range(count):
            time.sleep(pauses.uniform(0, 0.3))
            SUCCESSIONS[way](mnt)
    print(f"longest round {max(each['longest'] for each in reports):.2f} s;", end=" ")
    print(f"{sum(each['losses'] for each in reports)} writes were reported lost")

    files = {name: value for each in reports for name, value in each["files"].items()}
    status = mnt.status()
    assert (status["restarts"], status["crashes"]) == (count, count * (way == "kill"))
    rewritten = ["patched"] + ["saved"] * has_links_and_locks
    for top in (mnt.path, uploaded(mnt)):
        assert sorted(os.listdir(top)) == ["count", "fixed", "listed", "log", *rewritten]
        assert (top / "log").read_text().split() == list(map(str, range(files["log"])))
        for name in rewritten:
            assert (top / name).read_bytes() == b"".join(map(workload.block, files[name]))
    counted = sum(each["files"].get("counted", 0) for each in reports)
    assert int((share / "count").read_bytes()) == counted


@pytest.mark.smb2
@pytest.mark.full
@pytest.mark.parametrize("habits", ["nas"], indirect=True)
def test_programs_carry_on_where_times_are_coarse(share, relay, make_relay, mount, tmp_path):
    """There the version does not show that a crash has kept a write from the cache."""
    test_programs_carry_on(share, relay, make_relay, mount, tmp_path, "", "kill", 100)


@pytest.mark.smb2
@both_modes
def test_a_synchronous_append_that_meets_a_restart_is_applied_once(share, relay, mount, mode):
    share.write("log", b"old\n")
    mnt = mount(mode, "cache=none")
    with opened(mnt / "log", os.O_WRONLY | os.O_APPEND | os.O_DSYNC) as fd:
        relay.set_link((0, 30))
        lines = [b"%d\n" % number for number in range(40)]
        writer = Background(lambda: [os.write(fd, line) for line in lines])
        while not writer.done():
            mnt.restart()
        writer.result()
    assert (uploaded(mnt) / "log").read_bytes() == b"".join([b"old\n", *lines])


@both_ways
@pytest.mark.library
@pytest.mark.parametrize("options", ["rw", "ro", "writeback", "cache=none", "inotify"])
def test_descriptors_folders_and_bind_mounts_live(
    share, mount, program, tmp_path, succeed, options
):
    share.write("dir/sub/file", DATA)
    mnt, bound = mount(options), tmp_path / "bound"
    bound.mkdir()
    run("mount", "--bind", mnt / "dir", bound)
    program.chdir(mnt / "dir/sub")
    fd = program.open("file", os.O_RDONLY)
    before = program.fstat(fd).st_ino, mnt.daemon_pid
    for _ in range(2):
        succeed(mnt)
        assert program.pread(fd, len(DATA), 0) == (bound / "sub/file").read_bytes() == DATA
        assert program.listdir() == ["file"] and program.getcwd() == str(mnt / "dir/sub")
        assert program.stat("file").st_ino == before[0] and mnt.daemon_pid != before[1]
    assert "2 restarts" in mnt.ctl("status", mnt).stdout
    program.end()
    run("umount", bound)
    mnt.unmount()


@both_ways
@both_modes
def test_it_needs_no_cache(share, relay, mount, program, succeed, mode):
    share.write("dir/old", DATA)
    mnt = mount(mode)
    old = program.open(mnt / "dir/old", os.O_RDWR)
    (mnt / "dir/new").mkdir()
    new = program.open(mnt / "dir/new/file", os.O_RDWR | os.O_CREAT)
    (mnt / "dir").rename(mnt / "moved")
    mnt.delete_cache()
    succeed(mnt)
    for fd in (old, new):
        program.write(fd, b"edit")
        program.close(fd)
    files = {"moved/old": b"edit" + DATA[4:], "moved/new/file": b"edit"}
    assert_everywhere(mnt, {"moved": None, "moved/new": None} | files)


@both_ways
@both_modes
def test_a_file_that_was_removed_stays_until_its_close(share, mount, program, succeed, mode):
    share.write("file", DATA)
    mnt = mount(mode)
    fd = program.open(mnt / "file", os.O_RDWR)
    (mnt / "file").unlink()
    succeed(mnt)
    assert os.listdir(mnt) == []
    program.pwrite(fd, b"edit", 0)
    assert program.pread(fd, len(DATA), 0) == b"edit" + DATA[4:]
    program.close(fd)
    assert_everywhere(mnt, {})


@both_ways
def test_a_descriptor_stays_with_its_file(share, mount, program, succeed):
    share.write("file", DATA)
    mnt = mount("nowatch", "actimeo=600")
    fd = program.open(mnt / "file", os.O_RDWR)
    share.write("other", b"theirs")
    (share / "other").rename(share / "file")
    succeed(mnt)
    assert errors_of((program.write, fd, b"ours"), (program.close, fd)) == {errno.ESTALE}
    assert (mnt / "file").read_bytes() == (share / "file").read_bytes() == b"theirs"


@both_ways
def test_the_kernel_hears_of_later_changes(share, mount, succeed):
    share.write("file", b"old")
    mnt = mount("actimeo=600")
    assert (mnt / "file").read_bytes() == b"old" and not (mnt / "new").exists()
    assert os.listdir(mnt) == ["file"]
    succeed(wait_for_watch(mnt))
    wait_for_watch(mnt)
    for name in ("file", "new"):
        share.put(name, b"theirs")
    wait_until(lambda: (mnt / "new").exists() and (mnt / "file").read_bytes() == b"theirs")
    assert sorted(os.listdir(mnt)) == ["file", "new"]


@both_ways
def test_offline_work_goes_on(share, relay, mount, program, succeed):
    mnt = mount("writeback", "timeout=3")
    os.listdir(mnt)
    go_offline(mnt, relay)
    (mnt / "dir").mkdir()
    program.chdir(mnt / "dir")
    fd = program.open("file", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for _ in range(2):
        program.write(fd, b"line\n")
        succeed(mnt)
    program.rename("file", "moved")
    program.write(fd, b"last\n")
    program.close(fd)
    go_online(mnt, relay)
    assert_everywhere(mnt, {"dir": None, "dir/moved": b"line\nline\nlast\n"})


@pytest.mark.passthrough
@both_ways
def test_passthrough_readers_keep_their_bytes(share, mount, program, succeed):
    share.write("file", DATA)
    mnt = mount("passthrough")
    mnt.ctl("warm", mnt)
    fd = program.open(mnt / "file", os.O_RDONLY)
    succeed(mnt)
    assert (mnt / "file").read_bytes() == DATA
    with opened(mnt / "file") as writer:
        os.write(writer, b"edit")
    assert (mnt / "file").read_bytes() == b"edit" + DATA[4:]
    is_real = "passthrough is unavailable" not in mnt.log()
    assert program.pread(fd, 4, 0) == (DATA[:4] if is_real else b"edit")


@pytest.mark.passthrough
def test_a_successor_that_is_short_of_room_spares_passthrough_readers(share, mount, program):
    data = share.write("file", 12 * MB)
    mnt = mount("passthrough")
    mnt.ctl("warm", mnt)
    fd = program.open(mnt / "file", os.O_RDONLY)
    mnt.restart(f"min_free={2 * shutil.disk_usage(mnt.cache_dir).free}")
    for offset in range(0, len(data), MB):
        assert program.pread(fd, 4 * KB, offset) == data[offset:][: 4 * KB]


@both_modes
@pytest.mark.parametrize("closes_first", [False, True])
def test_an_edit_that_keeps_size_and_mtime_outlives_a_crash(share, mount, mode, closes_first):
    share.write("song", DATA)
    os.utime(share / "song", (10**9, 10**9))
    mnt = mount(mode, "nowatch")
    mnt.ctl("warm", mnt)
    daemon = mnt.daemon_pid
    with opened(mnt / "song") as fd:
        os.write(fd, b"tags")
        if not closes_first:
            os.utime(fd, (10**9, 10**9))
    os.utime(mnt / "song", (10**9, 10**9))
    wait_until(lambda: holds(share / "song", b"tags" + DATA[4:]) and not share.handles())
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: mnt.status()["restarts"])
    assert_everywhere(mnt, {"song": b"tags" + DATA[4:]})


@pytest.mark.smb2
@pytest.mark.parametrize("options", ["", "nolease", "writeback", "connections=1", "ro"])
def test_a_restart_lets_no_lock_go(share, make_relay, mount, lockers, options):
    share.write("file", b"old")
    mnt, other = mount(options), mount(relay=make_relay(share.server))
    holder = lockers(mnt / "file", os.O_RDONLY if options == "ro" else os.O_RDWR)
    neighbour = lockers(mnt / "file", os.O_RDONLY)
    assert holder.flock(EXCLUSIVE)
    mnt.restart()  # under a lease the server has not heard of the lock yet
    rival = lockers(other / "file")
    restarts = Background(lambda: [mnt.restart() for _ in range(3)])
    while not restarts.done():
        assert not rival.flock(EXCLUSIVE)
    assert restarts.result() and not neighbour.flock(EXCLUSIVE)
    if options != "ro":
        holder.pwrite(b"new", 0)
    assert holder.flock(UNLOCKED) and rival.flock(EXCLUSIVE)
    assert rival.pread(3, 0) == (b"old" if options == "ro" else b"new")
    holder.close()
    wait_until(lambda: len(mnt.worker_processes()) == 2, what="the inherited worker ends")


@pytest.mark.smb2
def test_a_lock_behind_a_dfs_link_is_kept(server, share, mount, lockers, tmp_path):
    share.write("file", b"old")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link").symlink_to(f"msdfs:127.0.0.1\\{share.name}")
    root = server.add_share(tmp_path / "root", ["msdfs root = yes"])
    mnt = mount(share=root)
    holder, rival = lockers(mnt / "link/file"), lockers(mount() / "file")
    assert holder.lock(EXCLUSIVE, 0, 10)
    mnt.restart()
    assert not rival.lock(EXCLUSIVE, 0, 1)
    holder.pwrite(b"new", 0)
    assert holder.lock(UNLOCKED, 0, 10) and rival.lock(EXCLUSIVE, 0, 1)
    assert rival.pread(3, 0) == b"new"
    server.remove_share(root)


@pytest.mark.smb2
def test_a_crash_loses_locks_and_unsent_writes_aloud(share, relay, mount, lockers):
    for name in ("locked", "written", "synced"):
        share.write(name, b"old")
    mnt = mount()
    locked, written, synced = (lockers(mnt / name) for name in ("locked", "written", "synced"))
    assert locked.lock(EXCLUSIVE, 0, 10)
    synced.write(b"new")
    synced.fsync()
    relay.stall("WRITE")
    written.write(b"new")
    os.kill(mnt.daemon_pid, signal.SIGKILL)
    relay.reset()
    relay.resume()
    wait_until(lambda: mnt.status()["crashes"])
    for call in (lambda: locked.pread(3, 0), lambda: written.pread(3, 0), written.fsync):
        with fails_with(errno.EIO):
            call()
    # The dead connection's close can move the mtime while the kernel repeats the short read.
    assert errors_of((written.pread, 3, 0)) <= {errno.ESTALE}
    assert written.pread(3, 0) == (share / "written").read_bytes()
    synced.write(b"er")
    synced.close()
    assert (share / "synced").read_bytes() == b"newer"
    assert locked.lock(UNLOCKED, 0, 10) and locked.lock(EXCLUSIVE, 0, 10)


@pytest.mark.parametrize("env", [{}, {"CIFSCACHE_NO_RESEND": "1"}], ids=["resend", "old-kernel"])
def test_nothing_hangs_if_the_daemon_dies_in_an_invalidation(share, relay, mount, program, env):
    share.write("file", 4 * MB)
    mnt = wait_for_watch(mount("timeout=100", env=env))
    fd = program.open(mnt / "file", os.O_RDONLY)
    program.pread(fd, KB, 0)
    relay.withhold("READ", count=ALWAYS)
    read = Background(program.pread, fd, 4 * KB, 3 * MB)
    relay.wait_for_trap()
    new = share.put("file", 5 * MB)
    wait_until(lambda: system.threads_waiting_for_a_page(mnt.daemon_pid))
    dead = mnt.daemon_pid
    mnt.kill_daemon()
    relay.resume()
    relay.reset()
    assert read.exception() is None or env
    assert (mnt / "file").read_bytes() == new
    wait_until(lambda: not system.process_fields(dead), what="the dead daemon is reaped")


WRITE_THROUGH_A_MAPPING = """
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
    pages[:6] = b"before"
    print(flush=True)
    input()
    pages[-5:] = b"after"
    pages.flush()
"""


@both_modes
@both_ways
def test_a_mapping_that_is_written_lives(share, mount, succeed, mode):
    share.write("file", DATA)
    mnt = mount(mode)
    command = [sys.executable, "-c", WRITE_THROUGH_A_MAPPING, mnt / "file"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        succeed(mnt)
        writer.communicate(b"\n", timeout=60)
    assert writer.returncode == 0
    assert (uploaded(mnt) / "file").read_bytes() == b"before" + DATA[6:-5] + b"after"


@pytest.mark.parametrize("rotated", ["logs/log", "logs"])
def test_a_rotated_file_survives_an_index_that_lags(share, relay, mount, program, rotated):
    share.write("logs/log", "old")
    mnt = mount("writeback", "timeout=1")
    os.stat(mnt / "logs/log")
    mnt.remount()
    stale = mnt.folder / "stale"
    shutil.copytree(mnt.cache_dir, stale)
    old = program.open(mnt / "logs/log", os.O_RDWR)
    os.rename(mnt / rotated, mnt / f"{rotated}.1")
    (mnt / "logs").mkdir(exist_ok=True)
    new = program.open(mnt / "logs/log", os.O_RDWR | os.O_CREAT)
    uploaded(mnt)
    go_offline(mnt, relay)
    program.pwrite(new, b"new", 0)
    shutil.rmtree(mnt.cache_dir)
    stale.rename(mnt.cache_dir)
    mnt.kill_daemon()
    go_online(mnt, relay)
    program.pwrite(old, b"er", 3)
    program.pwrite(new, b"er", 3)
    program.close(old)
    program.close(new)
    moved = "logs/log".replace(rotated, f"{rotated}.1")
    for top in (mnt.path, uploaded(mnt)):
        assert [(top / name).read_text() for name in (moved, "logs/log")] == ["older", "newer"]


def test_a_name_that_is_still_to_be_moved_stays_away(share, relay, mount):
    share.write("from/file", "data")
    share.write("to/other", "data")
    mnt = mount("writeback")
    assert os.listdir(mnt / "from") + os.listdir(mnt / "to") == ["file", "other"]
    relay.fail_with(ACCESS_DENIED, "SET_INFO", count=ALWAYS)
    os.rename(mnt / "from/file", mnt / "to/file")
    wait_until(lambda: mnt.status()["refused"])
    shutil.rmtree(mnt.cache_dir)
    mnt.kill_daemon()
    assert os.listdir(mnt / "from") == [] and os.listdir(share / "from") == ["file"]
