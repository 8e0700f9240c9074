"""Processes, waiting, and the mount table."""

import contextlib
import ctypes
import os
import pwd
import re
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from .paths import BUILD, CTL, MOUNT, WORKER


def wait_until(condition, timeout=20, what=None, interval=0.01):
    """Returns the first true value of condition(), or fails the test."""
    deadline = time.monotonic() + timeout
    while True:
        expired = time.monotonic() > deadline
        if value := condition():
            return value
        if expired:
            raise AssertionError(f"not within {timeout} s: {what or condition}")
        time.sleep(interval)


def run(*command, check=True, timeout=120, **options):
    """Runs a program in a process group of its own, as a shell would, and captures its text."""
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command],
        capture_output=True,
        timeout=timeout,
        start_new_session=True,
        check=False,
        **options,
    )
    if check and result.returncode:
        raise AssertionError(
            f"{result.args} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
        )
    return result


class Background(Future):
    """Calls a function on a thread of its own; result() returns or raises what it did."""

    def __init__(self, function, *arguments):
        super().__init__()

        def call():
            try:
                self.set_result(function(*arguments))
            except BaseException as error:
                self.set_exception(error)

        threading.Thread(target=call, daemon=True).start()


def reserve_port():
    """A socket that never listens. While it is open, its loopback port is free for our servers."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def descendants(pid):
    found = []
    for children in _tasks(pid):
        with contextlib.suppress(OSError):
            for child in map(int, (children / "children").read_text().split()):
                found += [child, *descendants(child)]
    return found


def _tasks(pid):
    try:
        return list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return []


def process_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def process_name(pid):
    """Its first 15 characters, or None for a process that is gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def is_running(pid):
    fields = process_fields(pid)
    return bool(fields) and fields[0] != "Z"


def is_stopped(pid):
    """Whether a signal has stopped it, or it has ended."""
    fields = process_fields(pid)
    return not fields or fields[0] in "TZ"


def threads_waiting_for_a_page(pid):
    return [
        task
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (process_fields(f"{pid}/task/{task.name}") or "?")[0] == "D"
        and run("grep", "-qE", "folio|page", task / "wchan", check=False).returncode == 0
    ]


def open_files(pid, writable=False):
    found = []
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if not writable or link.lstat().st_mode & stat.S_IWUSR:
                    found.append(link.readlink())
    return found


def working_folder(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cwd").readlink()
    return Path("/")


def cpu_seconds(pid):
    """The CPU time of a process and all below it, those that it has reaped included."""
    every = filter(None, map(process_fields, [pid, *descendants(pid)]))
    return sum(int(ticks) for fields in every for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds(pid):
    """The CPU time of one process with all its threads, to the nanosecond."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def pss_bytes(pid):
    """The memory of a process and all below it."""
    total = 0
    for each in [pid, *descendants(pid)]:
        with contextlib.suppress(OSError):
            rollup = Path(f"/proc/{each}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return total * 1024


def send_signal(pids, number=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def fuse_mounts(below, pid="self"):
    """The connection number of each FUSE mount at or below a path. Never touches the mounts."""
    found = {}
    for line in Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines():
        fields = line.split(b" ")
        point = re.sub(rb"\\(\d{3})", lambda match: bytes([int(match[1], 8)]), fields[4])
        point = Path(os.fsdecode(point))
        if fields[fields.index(b"-") + 1].startswith(b"fuse") and point.is_relative_to(below):
            found[point] = int(fields[2].split(b":")[1])
    return found


def force_unmount(below):
    """Aborts and detaches the FUSE mounts at or below a path: every call stuck on them fails."""
    for point in sorted(fuse_mounts(below), reverse=True):
        run("umount", "--force", "--lazy", "--no-canonicalize", "-i", point, check=False)


@contextlib.contextmanager
def scratch_folder(parent=None):
    """A folder with a short path, as sockets need, that other users can enter.

    In the end, whatever is mounted below it is unmounted, and it is deleted.
    """
    folder = Path(tempfile.mkdtemp(prefix="cifscache-", dir=parent)).resolve()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        force_unmount(folder)
        shutil.rmtree(folder, ignore_errors=True)


def evict_from_ram(top):
    """Drops the files at or below a path from the page cache, and nothing else."""
    top = Path(top)
    run("sync", "--file-system", top)
    for path in [top] if top.is_file() else top.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                fd = os.open(path, os.O_RDONLY)
                os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                os.close(fd)


class OrdinaryUser:
    """`nobody`, in a private mount namespace where /dev/fuse is open to all, as on a desktop.

    Its mounts are visible only to what run() starts. The checkout may be closed to it, so it has
    copies of the programs: see program().
    """

    def __init__(self, folder):
        account = pwd.getpwnam("nobody")
        self.uid, self.gid = account.pw_uid, account.pw_gid
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        os.chown(self.home, self.uid, self.gid)
        (self.folder / "dev").mkdir()
        for program in (MOUNT, CTL, WORKER):
            self.program(program).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(program, self.program(program))
        script = """set -e
            mount -t tmpfs -o dev none "$1"
            mknod -m 666 "$1/fuse" c 10 229
            mount --bind "$1/fuse" /dev/fuse
            echo ready
            exec cat"""
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, "sh", self.folder / "dev"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self.pid = self._holder.pid
        # The namespace began with a copy of every other test's mounts, and would keep them alive.
        wait_until(self._detach_mounts, 120, "the mounts of other tests are detached")

    def _detach_mounts(self):
        """Returns whether none is left. Of several on one mount point, only the top one goes."""
        for point in sorted(fuse_mounts("/", self.pid), reverse=True):
            self.run_as_root("umount", "--lazy", "--no-canonicalize", "-i", point, check=False)
        return not fuse_mounts("/", self.pid)

    def program(self, path):
        return self.folder / "build" / path.relative_to(BUILD)

    def command(self, *command):
        """The command line that runs `command` as this user."""
        return [
            *("nsenter", f"--target={self.pid}", "--mount"),
            *("setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"),
            *("env", "-u", "XDG_CACHE_HOME", "-u", "XDG_STATE_HOME", "-u", "XDG_RUNTIME_DIR"),
            *(f"HOME={self.home}", "USER=nobody", *command),
        ]

    def run(self, *command, **options):
        return run(*self.command(*command), **options)

    def run_as_root(self, *command, **options):
        return run("nsenter", f"--target={self.pid}", "--mount", *command, **options)

    def close(self):
        for point in fuse_mounts(self.folder.parent, self.pid):
            self.run_as_root("umount", "-fl", "--no-canonicalize", "-i", point, check=False)
        self._holder.communicate()
