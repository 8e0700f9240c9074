"""One cifscache mount, with its daemon in the foreground."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from . import system
from .control import ask_for_status
from .paths import CTL, MOUNT
from .server import USERNAME
from .system import run, wait_until

_TROUBLE = re.compile(r"Sanitizer|runtime error:|-CRITICAL \*\*|assertion.* failed|INTERNAL ERROR")
_DEATH = re.compile(r"a worker died|the daemon (died of SIG(?!KILL)|exited)")
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


class MountError(AssertionError):
    def __init__(self, returncode, log):
        super().__init__(f"cifscache-mount exited with {returncode}:\n{log}")
        self.returncode = returncode
        self.log = log


class Mount:
    """`mount / "name"` is a path in the mount.

    `options` are strings as for -o. The rig adds port=, cache_dir=, state_dir=, min_free= and a
    login, each unless it is given. `env` adds to the daemon's environment, `user` is an
    OrdinaryUser, `source` replaces the share's UNC, and `wrapper` goes before the command.
    CIFSCACHE_BACKEND in our environment sets backend= for mounts that name none.
    """

    def __init__(self, share, port, folder, *options, env=None, user=None, source=None, wrapper=()):
        self.share = share
        self.port = port
        self.folder = Path(folder)
        self.path = self.folder / "mnt"
        self.cache_dir = self.folder / "cache"
        self.state_dir = self.folder / "state"
        self.options = list(options)
        self.env = dict(env or {})
        self.user = user
        self.source = source or share.unc
        self.wrapper = list(wrapper)
        self.process = None
        self.crashes_expected = False  # set by a test that kills or crashes a worker
        self._bad_exits = []
        self._log_path = self.folder / "log"
        self._log_start = 0
        self.path.mkdir(parents=True)
        self._log_path.touch()
        if user:
            for each in (self.folder, self.path):
                os.chown(each, user.uid, user.gid)

    def __truediv__(self, name):
        return self.path / name

    def __fspath__(self):
        return str(self.path)

    def __str__(self):
        return str(self.path)

    @property
    def pid(self):
        """That of the guardian, below which all other processes of the mount run."""
        return self.process.pid

    @property
    def daemon_pid(self):
        return self.status()["pid"]

    def restart(self, *options):
        self.ctl("restart", self.path, *(["-o", ",".join(options)] if options else []))

    def kill_daemon(self, number=signal.SIGKILL):
        """Returns once the guardian has started another."""
        before = self.status()
        os.kill(before["pid"], number)
        wait_until(lambda: (self._ask() or before)["restarts"] > before["restarts"], 60)

    def all_options(self):
        given = {item.partition("=")[0] for item in ",".join(self.options).split(",")}
        defaults = {
            "port": self.port,
            "cache_dir": self.cache_dir,
            "state_dir": self.state_dir,
            "min_free": "1M",  # so that no result depends on how full this disk is
        }
        if backend := os.environ.get("CIFSCACHE_BACKEND"):
            defaults["backend"] = backend
        if not given & {"credentials", "cred", "username", "user", "guest", "sec"}:
            defaults["credentials"] = login = self.folder / "login"
            login.touch(0o600)
            login.write_text(f"username={USERNAME}\npassword={self.share.server.password}\n")
            if self.user:
                os.chown(login, self.user.uid, self.user.gid)
        added = [f"{name}={value}" for name, value in defaults.items() if name not in given]
        return ",".join(added + self.options)

    def _command(self, program, *arguments):
        if self.user:
            return self.user.command(self.user.program(program), *arguments)
        return [program, *arguments]

    def is_mounted(self):
        return self.path in system.fuse_mounts(self.path, self.user.pid if self.user else "self")

    def start(self, wait=True):
        """Returns once the mount answers, or raises MountError."""
        command = self._command(MOUNT, self.source, self.path, "-f", "-o", self.all_options())
        self._log_start = self._log_path.stat().st_size
        with open(self._log_path, "ab") as log:
            self.process = subprocess.Popen(
                self.wrapper + command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
                start_new_session=True,
            )
        return self.wait_mounted() if wait else self

    def wait_mounted(self):
        wait_until(lambda: self.process.poll() is not None or self.is_mounted(), 60, "it mounts")
        wait_until(lambda: self.process.poll() is not None or self._answers(), 60, "it answers")
        if self.process.poll() is not None:
            raise MountError(self.wait_exit(), self.log())
        return self

    def _answers(self):
        return self._ask() or self.ctl("status", self.path, check=False).returncode == 0

    def _ask(self):
        return not self.user and ask_for_status(str(self.path))

    def wait_exit(self, timeout=60):
        """Waits for the daemon to end, and returns its exit code."""
        code = self.process.wait(timeout)
        if -code in _CRASHES:
            self._bad_exits.append(f"the daemon died of {signal.Signals(-code).name}")
        self.process = None
        return code

    def unmount(self, check=True):
        """Unmounts as a user would, and waits for the daemon, which must exit with 0."""
        if self.user:
            self.user.run("fusermount3", "-u", self.path)
        else:
            # A program that another thread is starting holds our descriptors until its exec.
            wait_until(lambda: not run("umount", "-c", self.path, check=False).returncode, 5)
        code = self.wait_exit()
        assert not check or code == 0, f"the daemon exited with {code}:\n{self.log()}"
        return code

    def remount(self, *options, env=None):
        """A new daemon on the same cache. Options and environment, if given, replace the old."""
        if self.process:
            self.unmount()
        if options:
            self.options = [option for option in options if option]
        if env is not None:
            self.env = dict(env)
        return self.start()

    def kill(self, detach=True):
        """SIGKILL to the guardian and so the daemon. With detach=False the dead mount stays."""
        if self.process:
            doomed = self.children()
            self.process.kill()
            # Until then the daemon lives, and would tidy up if it were detached.
            wait_until(lambda: not system.is_running(self.process.pid), what="the guardian ends")
            self._detach(detach)
            wait_until(lambda: not any(map(system.is_running, doomed)), what="its processes end")
            self.wait_exit()
        else:
            self._detach(detach)

    def _detach(self, wanted):
        if wanted and self.user:
            self.user.run_as_root("umount", "-flci", self.path, check=False)
        elif wanted:
            system.force_unmount(self.path)

    def close(self):
        """Ends the mount in whatever state it is, giving the daemon a chance to check for leaks."""
        try:
            if self.process and self.process.poll() is None:
                system.send_signal([self.pid, *self.children()], signal.SIGCONT)
                self._detach(True)
                self.process.wait(30)
        except subprocess.TimeoutExpired:
            self._bad_exits.append("the daemon did not exit after the unmount")
        finally:
            self.kill()

    def problems(self):
        """Crashes and sanitizer reports of all the daemons and workers so far."""
        lines = self.log(everything=True).splitlines()
        reports = [line for line in lines if _TROUBLE.search(line)]
        crashes = self._bad_exits + [line for line in lines if _DEATH.search(line)]
        return reports if self.crashes_expected else reports + crashes

    def log(self, everything=False):
        """What the latest daemon has printed, or all of them."""
        start = 0 if everything else self._log_start
        return self._log_path.read_bytes()[start:].decode(errors="replace")

    def ctl(self, *arguments, **options):
        """Runs cifscachectl, as run() does."""
        return run(*self._command(CTL, *arguments), **options)

    def status(self):
        return self._ask() or json.loads(self.ctl("status", "--json", self.path).stdout)

    def children(self):
        """The process ids of all that the guardian has started."""
        return [pid for pid in system.descendants(self.pid) if system.is_running(pid)]

    def worker_processes(self):
        """Those of children() that run cifscache-worker: the zygote, then the workers."""
        return [pid for pid in self.children() if system.process_name(pid) == "cifscache-worke"]

    def cache_usage(self):
        """The bytes of the cache, as du counts them."""
        total = 0
        for folder, _, names in os.walk(self.cache_dir):
            for name in [".", *names]:
                with contextlib.suppress(FileNotFoundError):
                    total += os.lstat(Path(folder, name)).st_blocks * 512
        return total

    def delete_cache(self):
        shutil.rmtree(self.cache_dir, ignore_errors=True)

    def drop_kernel_caches(self, *names):
        """Makes the kernel forget the pages of these files, or all that is unused in this mount."""
        for name in names:
            fd = os.open(self.path / name, os.O_RDONLY)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(fd)
        if not names:
            # Reconfiguring a filesystem prunes its unused dentries, and FUSE inodes go with them.
            run("mount", "-i", "-c", "-o", "remount", self.path)
