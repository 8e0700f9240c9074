"""A throwaway smbd that listens on loopback only and keeps all its state in one folder."""

import contextlib
import io
import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from .data import make_tree, write_file
from .system import (
    accepts_connections,
    descendants,
    is_running,
    is_stopped,
    open_files,
    reserve_port,
    run,
    send_signal,
    wait_until,
    working_folder,
)

USERNAME = "tester"
PASSWORD = "s3cret-Pa55"

_STATE = ("private dir", "lock directory", "state directory", "cache directory", "pid directory")
_GLOBAL = """\
[global]
server role = standalone server
netbios name = TESTSERVER
workgroup = WORKGROUP
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = {port}
disable netbios = yes
multicast dns register = no
name resolve order = host
load printers = no
printing = bsd
printcap name = /dev/null
disable spoolss = yes
panic action =
ncalrpc dir = {folder}/rpc
log file = {folder}/smbd.log
passdb backend = tdbsam:{folder}/passdb.tdb
username map = {folder}/users.map
"""


class Server:
    """`conf` holds more lines for [global], where share parameters set the default of all shares.

    The login USERNAME is root on the server. Other logins are names of the system's accounts.
    """

    def __init__(self, folder, conf=(), password=PASSWORD):
        self.folder = Path(folder)
        self.conf_path = self.folder / "smb.conf"
        self.conf = list(conf)
        self.password = password
        self._shares = {}
        self._numbers = itertools.count(1)
        self._revisions = itertools.count(1)
        self._process = None
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        (self.folder / "state").mkdir(parents=True)
        (self.folder / "users.map").write_text(f"root = {USERNAME}\n")
        self._write_conf()
        self.set_password(password)

    def _write_conf(self):
        lines = [_GLOBAL.format(port=self.port, folder=self.folder)]
        lines += [f"{name} = {self.folder}/state" for name in _STATE] + self.conf
        for share in self._shares.values():
            lines += [f"[{share.name}]", f"path = {share.path}", "read only = no", *share.conf]
        draft = self.conf_path.with_suffix(".new")
        draft.write_text("\n".join(lines) + "\n")
        # Older versions of Samba notice a change only if the second of the mtime differs.
        os.utime(draft, (0, next(self._revisions)))
        draft.replace(self.conf_path)

    def add_share(self, path, conf=(), name=None):
        """New connections see it at once: smbd rereads a changed configuration for each."""
        share = Share(self, name or f"share{next(self._numbers)}", Path(path), list(conf))
        self._shares[share.name] = share
        self._write_conf()
        return share

    def remove_share(self, share):
        del self._shares[share.name]
        self._write_conf()

    def set_password(self, password, account="root"):
        """Adds the login, or changes its password. The default account is that of USERNAME."""
        run("smbpasswd", "-c", self.conf_path, "-s", "-a", account, input=f"{password}\n" * 2)
        if account == "root":
            self.password = password

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with open(self.folder / "smbd.out", "ab") as output:
            self._process = subprocess.Popen(
                ["smbd", "--foreground", "--no-process-group", "-s", self.conf_path],
                stdin=subprocess.PIPE,  # smbd exits when it closes, so it never outlives us
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_until(self._listens, 60, "smbd listens")
        return self

    def _listens(self):
        assert self._process.poll() is None, f"smbd exited:\n{self.log()}"
        return accepts_connections(self.port)

    def stop(self, how=signal.SIGTERM):
        if not self._process:
            return
        pids = [self.pid, *descendants(self.pid)]
        for number in (how, signal.SIGCONT):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not any(map(is_running, pids)), 5)
        send_signal(filter(is_running, pids))
        self._process.communicate()
        self._process = None

    def freeze(self):
        """Stops every process of the server where it is. Only kill() may follow."""
        os.killpg(self.pid, signal.SIGSTOP)
        wait_until(lambda: all(map(is_stopped, [self.pid, *descendants(self.pid)])))

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, conf=None):
        self.stop()
        if conf is not None:
            self.conf = list(conf)
        self._write_conf()
        self.start()

    def close(self):
        self.kill()
        self._reservation.close()

    def status(self):
        """All that smbstatus knows: "sessions", "tcons" and "open_files"."""

        def ask():
            # That of Samba 4.17 now and then aborts while files are being opened and closed.
            answer = run("smbstatus", "-s", self.conf_path, "--json", check=False)
            return None if answer.returncode else json.loads(answer.stdout)

        return wait_until(ask, what="smbstatus answers")

    def log(self):
        logs = [self.folder / "smbd.out", self.folder / "smbd.log"]
        return "".join(log.read_text(errors="replace") for log in logs if log.exists())


class Share:
    """`share / "name"` is a path on the server's own disk; client() and put() go through SMB."""

    def __init__(self, server, name, path, conf):
        self.server = server
        self.name = name
        self.path = path
        self.conf = conf
        self.unc = f"//127.0.0.1/{name}"

    def __truediv__(self, name):
        return self.path / name

    def __fspath__(self):
        return str(self.path)

    def write(self, name, content, age=3600):
        """See write_file()."""
        return write_file(self.path / name, content, age)

    def make_tree(self, name="tree", **shape):
        """See make_tree()."""
        return make_tree(self.path / name, **shape)

    def handles(self):
        """The files that clients hold open, one name for each handle. Folders are left out."""
        return sorted(
            file["filename"]
            for file in self.server.status()["open_files"].values()
            if file["service_path"] == str(self.path) and not (self / file["filename"]).is_dir()
            for _ in file["opens"]
        )

    def open_files(self, name="."):
        """That file, or those below that folder, if they are open. Much cheaper than handles()."""
        paths = (path for pid in descendants(self.server.pid) for path in open_files(pid))
        return {path for path in paths if path.is_relative_to(self / name) and path.is_file()}

    def holds_open(self, name="."):
        return bool(self.open_files(name))

    def is_served(self):
        """Whether an smbd still works in the share. It leaves the folder after its last close."""
        folders = map(working_folder, descendants(self.server.pid))
        return any(folder.is_relative_to(self.path) for folder in folders) or self.holds_open()

    def writers(self):
        """The smbd processes that have each file open for writing. They may be stopped."""
        found = {}
        for pid in descendants(self.server.pid):
            for path in open_files(pid, writable=True):
                if path.is_relative_to(self.path):
                    found.setdefault(str(path.relative_to(self.path)), set()).add(pid)
        return found

    def client_command(self, port=None):
        return [
            *("smbclient", self.unc, "-s", self.server.conf_path),
            *("-p", str(port or self.server.port), "-U", f"{USERNAME}%{self.server.password}"),
        ]

    def client(self, commands, check=True, port=None):
        """Runs smbclient commands as another client, past the relay. Returns what it printed."""
        result = run(*self.client_command(port), "-c", commands, check=check)
        output = result.stdout + result.stderr
        assert not check or "NT_STATUS_" not in output, output
        return output

    @contextlib.contextmanager
    def burst(self, commands):
        """Runs many smbclient commands, and keeps their session open during the block.

        An smbd that exits drops the reports that Samba's notify daemon has had no room for.
        """
        with tempfile.TemporaryDirectory() as folder, open(f"{folder}/output", "w+") as output:
            with subprocess.Popen(
                self.client_command(), stdin=subprocess.PIPE, stdout=output, text=True
            ) as client:
                # It waits for more input even while it has lines in its buffer.
                lines = [*commands, f"!touch {folder}/done", "\n" * io.DEFAULT_BUFFER_SIZE]
                print(*lines, sep="\n", file=client.stdin, flush=True)
                wait_until(Path(folder, "done").exists, 60, "smbclient has run its commands")
                yield
            output.seek(0)
            assert "NT_STATUS_" not in output.read()

    def insist(self, command):
        """Repeats one smbclient command while a mount's idle handle is in its way."""

        def is_done():
            output = self.client(command, check=False)
            busy = re.search("NT_STATUS_(SHARING_VIOLATION|ACCESS_DENIED|DELETE_PENDING)", output)
            assert busy or "NT_STATUS_" not in output, output
            return not busy

        wait_until(is_done, what=command, interval=0.2)

    def revert(self, name, content):
        """Leaves a file as a crash of the server could: other bytes, but the same id and times."""
        with open(self / name, "r+b", buffering=0) as file:
            before = os.fstat(file.fileno())
            file.write(content)
            file.truncate()
            os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))

    def put(self, name, content):
        """Creates or overwrites a file as another client."""
        with tempfile.NamedTemporaryFile(dir=self.server.folder) as source:
            content = write_file(source.name, content)
            self.client(f'put "{source.name}" "{name}"')
        return content
