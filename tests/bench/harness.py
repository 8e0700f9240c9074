"""What a row works with: the server, the link, mounts by cifscache and rclone, and a stopwatch."""

import contextlib
import subprocess
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from rig import USERNAME, Mount, Relay, Server, run, system, wait_until

from .datasets import Dataset

RCLONE_OPTIONS = """--vfs-cache-mode=full --vfs-fast-fingerprint --dir-cache-time=1000h
    --attr-timeout=1000h --vfs-read-ahead=64M --vfs-read-chunk-streams=8 --vfs-read-chunk-size=4M
    --max-read-ahead=1M""".split()


class Unavailable(Exception):
    """This machine or build cannot measure that."""


class Target(NamedTuple):
    """`value` takes the results by subject and row: r("rclone"), r("cifscache", "other-row")."""

    unit: str
    value: object
    at_most: float | None = None
    at_least: float | None = None


@dataclass
class Row:
    """Each of `subjects` is a generator that takes a Bench, and yields one dict for each run."""

    name: str
    title: str
    subjects: dict
    targets: list = field(default_factory=list)
    slow: tuple = ()  # peers that run only on request
    most_runs: int = 1000
    details: tuple = ()  # measures to print for each subject, besides the usual


def measured(measure):
    return lambda r: r("cifscache")[measure]


def seconds(r, subject="cifscache", row=None):
    return r(subject, row)["seconds"]


def times(subject, at_most, row=None, unit=None):
    return Target(unit or f"× {subject}", lambda r: seconds(r) / seconds(r, subject, row), at_most)


def faster_than_rclone(at_least):
    return Target("× rclone's speed", lambda r: seconds(r, "rclone") / seconds(r), None, at_least)


def times_wire(at_most):
    return Target("× wire", lambda r: seconds(r) / r("cifscache")["wire"], at_most)


def trips_a_file(at_most):
    def trips(r):
        return seconds(r) / r("cifscache")["rtt"] / r("cifscache")["files"]

    return Target("trips a file", trips, at_most)


NO_READ = Target("READs", measured("reads"), 0)
NO_REQUEST = Target("requests", measured("requests"), 0)


class Rclone:
    """The part of Mount's interface that the rows use."""

    def __init__(self, program, share, port, folder):
        self.path = folder / "mnt"
        self.cache_dir = folder / "cache"
        self.path.mkdir(parents=True)
        self.process = None
        password = run(program, "obscure", share.server.password).stdout.strip()
        config = folder / "rclone.conf"
        config.write_text(
            f"[server]\ntype = smb\nhost = 127.0.0.1\nport = {port}\n"
            f"user = {USERNAME}\npass = {password}\n"
        )
        self._command = [
            *(program, "mount", f"server:{share.name}", self.path, *RCLONE_OPTIONS),
            *("--config", config, "--cache-dir", self.cache_dir, "--log-file", folder / "log"),
        ]

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        self.process = subprocess.Popen(self._command, start_new_session=True)
        wait_until(lambda: system.fuse_mounts(self.path), 120, "rclone mounts")
        return self

    def unmount(self):
        self.process.terminate()
        self.process.wait(120)

    def close(self):
        self.process.kill()
        system.force_unmount(self.path)
        self.process.wait()

    def problems(self):
        return []


class Bench:
    def __init__(self, stack, data_folder, scratch, rclone=None):
        self.rclone = rclone
        self._scratch = scratch
        self._datasets = {}
        data_folder.mkdir(parents=True, exist_ok=True)
        self.server = stack.enter_context(contextlib.closing(Server(scratch / "smbd"))).start()
        self.share = self.server.add_share(data_folder, ["read only = yes"])
        self.relay = stack.enter_context(contextlib.closing(Relay(self.server.port)))

    def data(self, name, load=True):
        if name not in self._datasets:
            self._datasets[name] = Dataset(self.share.path, name)
        return self._datasets[name].load() if load else self._datasets[name]

    def folder(self):
        return system.scratch_folder(self._scratch)

    @contextlib.contextmanager
    def empty_share(self):
        with self.folder() as folder:
            share = self.server.add_share(folder)
            yield share
            self.server.remove_share(share)

    @contextlib.contextmanager
    def mount(self, subject="cifscache", *options, share=None, port=None, env=None, start=True):
        """A mount with an empty cache. The subject is "cifscache", "cache=none" or "rclone"."""
        if subject == "rclone" and not self.rclone:
            raise Unavailable("rclone is not on PATH; name it with --rclone")
        with self.folder() as folder:
            place = (share or self.share, port or self.relay.port, folder)
            if subject == "rclone":
                mount = Rclone(self.rclone, *place)
            else:
                mode = [] if subject == "cifscache" else [subject]
                mount = Mount(*place, *mode, *options, env=env)
            with contextlib.closing(mount):
                yield mount.start() if start else mount
            assert not mount.problems(), mount.problems()

    def restart(self, mount, link):
        """Makes a mount HOT: a new daemon, with the files of its cache evicted from RAM."""
        mount.unmount()
        system.evict_from_ram(mount.cache_dir)
        self.relay.set_link(link)
        mount.start()

    @contextlib.contextmanager
    def stopwatch(self, mount=None, data=None):
        """Gives a dict, and fills it with what the block cost. Then lifts the link's limits."""
        result = dict(data.amount) if data else {}
        memory = [0]
        stopped = threading.Event()

        def sample_memory():
            while not stopped.wait(1):
                memory.append(system.pss_bytes(mount.pid))

        if mount:
            threading.Thread(target=sample_memory, daemon=True).start()
            cpu = system.cpu_seconds(mount.pid)
        self.relay.clear()
        start = time.perf_counter()
        try:
            yield result
        finally:
            stopped.set()
        result["seconds"] = time.perf_counter() - start
        counts = self.relay.counts()
        if mount:
            result["cpu"] = system.cpu_seconds(mount.pid) - cpu
            result["peak_mb"] = max(*memory, system.pss_bytes(mount.pid)) / 1e6
        link = self.relay.link
        if link.mbit:
            result.update(rtt=link.rtt_ms / 1000, wire=link.wire_seconds(result.get("bytes", 0)))
        result.update(
            requests=counts.requests,
            messages=counts.messages,
            reads=counts["READ"],
            listings=counts.listings,
            fetched_mb=counts.read_bytes / 1e6,
            connections=counts.peak_connections,
        )
        self.relay.set_link("direct")


def shell(script, *arguments, **options):
    return run("bash", "-eo", "pipefail", "-c", script, "bash", *arguments, timeout=3600, **options)
