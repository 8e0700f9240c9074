"""A machine of the test's own: its network, mount table, fstab and mount helpers."""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

from rig import CTL, MOUNT, PASSWORD, USERNAME, run, system, wait_until

CLONE_NEWNET = 0x40000000
HELPERS = ("mount.cifscache", "mount.fuse.cifscache")


@contextlib.contextmanager
def own_network():
    """What this thread starts meanwhile has only loopback, and sees no other test's daemons."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net", "rb") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


class Machine:
    """The mount namespace of an OrdinaryUser, in which cifscache is installed."""

    def __init__(self, user, share, port, folder):
        self.user = user
        self.share = share
        self.folder = Path(folder)
        self.fstab = self.folder / "fstab"
        self.login = self.folder / "login"
        self.places = f"port={port},min_free=1M"
        self._daemons = set()
        self.folder.mkdir()
        self.fstab.touch()
        self.login.write_text(f"username={USERNAME}\npassword={PASSWORD}\n")
        for name in ("sbin", "cache", "lib", "run"):
            (self.folder / name).mkdir()
        for helper in HELPERS:
            (self.folder / "sbin" / helper).symlink_to(user.program(MOUNT))
        covered = {"fstab": "/etc/fstab", "cache": "/var/cache", "lib": "/var/lib", "run": "/run"}
        for name, target in (covered | {"sbin": "/sbin"}).items():
            self.run("mount", "--no-mtab", "--bind", self.folder / name, target)

    def run(self, *command, **options):
        """As root."""
        return self.user.run_as_root(*command, **options)

    def point(self, name="mnt"):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def options(self, *more):
        return ",".join([f"credentials={self.login}", self.places, *more])

    def mounts(self):
        """The source, type and options of each FUSE mount, by mount point."""
        columns = "TARGET,SOURCE,FSTYPE,OPTIONS"
        table = self.run("findmnt", "--json", "--list", "-o", columns).stdout
        return {
            Path(entry["target"]): entry
            for entry in json.loads(table)["filesystems"]
            if entry["fstype"].startswith("fuse.")
        }

    def status(self, *path):
        report = json.loads(self.run(CTL, "status", "--json", *path).stdout)
        self._daemons |= {each["pid"] for each in ([report] if path else report)}
        return report

    def close(self):
        for point in self.mounts():
            with contextlib.suppress(AssertionError):
                self.status(point)
            self.run("umount", "-flci", point, check=False)
        try:
            wait_until(lambda: not any(map(system.is_running, self._daemons)), what="daemons end")
        except AssertionError:
            system.send_signal(filter(system.is_running, self._daemons))
            raise


class Terminal:
    """A program on a terminal of 80 by 24."""

    def __init__(self, *command, env=None):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        self._output = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""} | (env or {}),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def text(self):
        """All that it has shown so far."""
        deadline = time.monotonic() + 1
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and time.monotonic() < deadline:
                self._output += os.read(self._master, 65536)
        return self._output.decode(errors="replace")

    def expect(self, text):
        try:
            wait_until(lambda: text in self.text())
        except AssertionError:
            raise AssertionError(f"no {text!r} in {self.text()!r}") from None

    def type(self, keys):
        os.write(self._master, keys.encode())

    def interrupt_at(self, text):
        """Types Ctrl-C once it has shown `text`, which must end it."""
        self.expect(text)
        self.type("\x03")
        assert self.wait() == -signal.SIGINT

    def wait(self):
        wait_until(lambda: self.text() is not None and self.process.poll() is not None)
        return self.process.returncode
