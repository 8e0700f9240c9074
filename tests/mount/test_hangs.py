"""Every call ends: by the timeout, by a signal, by an unmount, or by the daemon's death."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from outages import LONG, SHORT, SLACK, TIMEOUT, both_outages, take_down, within
from writing import both_modes, fails_with, opened

from rig import ALWAYS, KB, MB, Background, read_tree, run, system, wait_until

# Each has a folder of its own, since the kernel lets only one call at a time change a folder.
COMMANDS = {
    "stat": "stat unknown",
    "list": "ls",
    "small": "cat file",
    "large": "cat large",
    "create": "cp /etc/passwd new",
    "overwrite": "cp /etc/passwd file",
    "mkdir": "mkdir new",
    "unlink": "unlink file",
    "rename": "mv file new",
    "touch": "touch -c file",
    "truncate": "truncate -s 1 file",
}


@pytest.fixture
def spawn():
    started = []

    def start(*command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, **quiet, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stderr.close()


@pytest.fixture
def call_everything(share, relay, mount, spawn):
    """Mounts, silences the server, and starts each kind of call that needs it."""

    def start(*options):
        for name in COMMANDS:
            share.write(f"{name}/file", KB)
        share.write("large/large", MB)
        mnt = mount("noprefetch", "nowatch", "actimeo=1000", *options)
        for name in COMMANDS:
            os.stat(mnt / name / "file")
        relay.silence()
        return mnt, [spawn(*line.split(), cwd=mnt / name) for name, line in COMMANDS.items()]

    return start


def wait_until_blocked(process):
    waits_in = Path(f"/proc/{process.pid}/wchan")
    wait_until(
        lambda: any(word in waits_in.read_text() for word in ("request_wait", "folio", "page")),
        what=f"{process.args} waits for the mount",
    )


def test_every_call_ends_when_the_server_vanishes(call_everything, spawn):
    mnt, programs = call_everything(SHORT)
    with within(TIMEOUT + SLACK):
        df = spawn("df", mnt)
        for program in programs:
            assert program.wait(60) != 0, program.args
            assert os.strerror(errno.EHOSTDOWN) in program.stderr.read(), program.args
        assert df.wait(60) == 0
        mnt.unmount()


@pytest.mark.parametrize(
    ("fatal", "command", "connections"),
    [
        ("READ", "dd if=listed/file iflag=direct bs=64k", 1),
        ("READ", "dd if=listed/file iflag=direct bs=64k", 32),
        ("QUERY_DIRECTORY", "ls unlisted", 32),
        ("CREATE", "unlink listed/file", 32),
    ],
)
def test_calls_fail_together_when_each_breaks_its_connection(
    share, relay, mount, spawn, fatal, command, connections
):
    folders = [f"folder{number}" for number in range(24)]
    for folder in folders:
        share.write(f"{folder}/listed/file", 10 * KB)
        share.write(f"{folder}/unlisted/file", KB)
    mnt = mount(SHORT, "noprefetch", "nowatch", "actimeo=1000", f"connections={connections}")
    for folder in folders:
        os.listdir(mnt / folder / "listed")
        os.stat(mnt / folder / "unlisted")
    relay.hang_up_on(fatal)
    programs = [spawn(*command.split(), cwd=mnt / folder) for folder in folders]
    with within(2 * TIMEOUT + SLACK):
        for program in programs:
            assert program.wait(100) != 0
            assert os.strerror(errno.EHOSTDOWN) in program.stderr.read()
    relay.resume()
    wait_until(lambda: mnt.status()["state"] == "online", interval=0.1)
    mnt.ctl("refresh", mnt)
    assert read_tree(mnt) == read_tree(share)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("options", [LONG, f"hard,{SHORT}"], ids=["soft", "hard"])
def test_a_signal_ends_every_call(call_everything, relay, options, number):
    mnt, programs = call_everything(options)
    for program in programs:
        wait_until_blocked(program)
    if "hard" in options:
        wait_until(lambda: mnt.status()["state"] == "offline", interval=0.1)
    for program in programs:
        assert program.poll() is None, program.args
        program.send_signal(number)
    for program in programs:
        assert program.wait(10) == -number, program.args
    relay.resume()
    wait_until(lambda: not run("cat", mnt / "large/large", check=False, text=False).returncode)


def test_a_handled_signal_reaches_a_waiting_program(share, relay, mount, spawn):
    share.write("folder/file", KB)
    mnt = mount(LONG)
    relay.silence()
    script = """import os, signal, sys
signal.signal(signal.SIGALRM, lambda *_: sys.exit(7))
signal.setitimer(signal.ITIMER_REAL, 0.2)
os.listdir(sys.argv[1])"""
    assert spawn(sys.executable, "-c", script, mnt / "folder").wait(20) == 7


def test_a_writer_with_unsent_data_can_be_killed(relay, mount, spawn):
    mnt = mount(LONG)
    relay.stall("WRITE")
    writer = spawn("dd", "if=/dev/zero", f"of={mnt / 'file'}", "bs=64k", "count=4")
    relay.wait_for_stall()
    writer.kill()
    assert writer.wait(10) == -signal.SIGKILL


@pytest.mark.concurrent
def test_a_hit_never_waits_behind_misses(share, relay, mount):
    hits = {f"hit{number}": share.write(f"hit{number}", 200 * KB) for number in range(3)}
    misses = {f"miss{number}": share.write(f"miss{number}", 300 * KB) for number in range(48)}
    partial = share.write("partial", 16 * MB)
    mnt = mount(LONG, "actimeo=1000", "noprefetch", "nowatch", "connections=4")
    names = sorted(os.listdir(mnt))
    assert {name: (mnt / name).read_bytes() for name in hits} == hits
    with opened(mnt / "partial", os.O_RDONLY) as fd:
        os.pread(fd, 4 * KB, 0)
        mnt.drop_kernel_caches("partial", *hits)
        relay.stall()
        waiting = {name: Background((mnt / name).read_bytes) for name in misses}
        far = Background(os.pread, fd, 4 * KB, 12 * MB)
        relay.wait_for_stall()
        time.sleep(0.3)

        assert Background(os.pread, fd, 4 * KB, 0).result(20) == partial[: 4 * KB]
        for name, data in hits.items():
            assert Background((mnt / name).read_bytes).result(20) == data
        assert sorted(Background(os.listdir, mnt).result(20)) == names
        assert not any(call.done() for call in [far, *waiting.values()])
        relay.resume()
        assert far.result(60) == partial[12 * MB :][: 4 * KB]
    assert {name: call.result(60) for name, call in waiting.items()} == misses


def test_a_slow_call_is_no_outage(share, relay, mount):
    data = share.write("file", 120 * KB)
    mnt = mount(SHORT)
    relay.set_link((0.25, 20))
    start = time.monotonic()
    assert (mnt / "file").read_bytes() == data
    assert time.monotonic() - start > TIMEOUT
    assert mnt.status()["network"]["outages"] == 0


@both_outages
@both_modes
def test_umount_with_the_server_gone(share, relay, mount, outage, mode):
    data = share.write("file", 10 * KB)
    mnt = mount(SHORT, mode, "hard")
    assert read_tree(mnt) == {"file": data}
    outage(relay)
    if mode:
        (mnt / "pending").write_text("kept")
    children = mnt.children()
    with within(TIMEOUT + 2 * SLACK):
        run("umount", mnt)
        assert mnt.wait_exit() == 0
    wait_until(lambda: not any(map(system.is_running, children)), what="its processes end")


@pytest.mark.parametrize("how", ["SIGTERM", "umount -f"])
def test_ending_the_mount_frees_those_who_wait(call_everything, how):
    mnt, programs = call_everything(LONG, "hard")
    for program in programs:
        wait_until_blocked(program)
    if how == "SIGTERM":
        mnt.process.terminate()
    else:
        run("umount", "--force", "--lazy", mnt)
    for program in programs:
        assert program.wait(10) != 0, program.args
    wait_until(lambda: not mnt.is_mounted(), what="it is unmounted")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["SIGKILL", "SIGTERM"])
def test_the_daemon_ends_while_an_invalidation_waits_on_a_read(share, relay, mount, spawn, number):
    share.write("file", 4 * MB)
    mnt = mount(LONG)
    wait_until(lambda: mnt.status()["watch"], what="the watch is armed")
    with opened(mnt / "file", os.O_RDONLY) as fd:
        os.pread(fd, KB, 0)
    relay.withhold("READ", count=ALWAYS)
    reader = spawn("dd", f"if={mnt / 'file'}", "bs=4k", "skip=768", "count=1")
    relay.wait_for_trap()
    share.put("file", 5 * MB)
    wait_until(
        lambda: system.threads_waiting_for_a_page(mnt.daemon_pid), what="the invalidation waits"
    )

    children = mnt.children()
    mnt.process.send_signal(number)
    mnt.wait_exit(20)
    assert reader.wait(20) != 0
    wait_until(lambda: not any(map(system.is_running, children)), what="its processes end")


@pytest.mark.parametrize("online", [True, False], ids=["online", "offline"])
def test_the_next_mount_clears_a_dead_mount_point(share, relay, mount, online):
    tree = share.make_tree(folders=3, files=3)
    mnt = mount(LONG)
    assert read_tree(mnt / "tree") == tree
    mnt.remount()
    with opened(mnt / "tree", os.O_RDONLY):
        mnt.kill(detach=False)
        with fails_with(errno.ENOTCONN):
            os.statvfs(mnt)
        relay.clear()
        if not online:
            take_down(relay)
        assert read_tree(mnt.start() / "tree") == tree
    assert relay.counts().read_bytes == 0
    mnt.unmount()
    assert not mnt.is_mounted()
