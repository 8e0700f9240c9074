"""What a row works with: the server, the link, mounts by cifscache and rclone, and a stopwatch."""

import contextlib
import copy
import subprocess
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from rig import BUILD, USERNAME, Mount, Relay, Server, run, system, wait_until

from .datasets import Dataset

RCLONE_OPTIONS = """--vfs-cache-mode=full --vfs-fast-fingerprint --dir-cache-time=1000h
    --attr-timeout=1000h --vfs-read-ahead=64M --vfs-read-chunk-streams=8 --vfs-read-chunk-size=4M
    --max-read-ahead=1M""".split()

OTHER = "other build"  # the subject that --against adds
PROTECTION = {
    None: [],
    "sign": ["--client-protection=sign"],
    "seal": ["--client-protection=encrypt"],
}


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
    most_runs: int = 1000  # unless --runs asks for more
    details: tuple = ()  # measures to print for each subject, besides the usual
    in_turns: tuple = ()  # peers that take turns with cifscache, as `local` always does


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


def within(limit):
    return Target("s", seconds, limit)


FEW_CONNECTIONS = Target("connections", measured("connections"), 4)
LEVEL_WITH_SMBCLIENT = times("smbclient", 1.03)
NO_READ = Target("READs", measured("reads"), 0)
NO_REQUEST = Target("requests", measured("requests"), 0)


def check_protection(result, protection):
    """A row that names signing or sealing must have had it on the wire."""
    if protection == "sign":
        assert result["signed"] >= result["requests"] > 0, "requests went unsigned"
    elif protection == "seal":
        assert "requests" not in result, "requests went in clear text"


class MountOfBuild(Mount):
    """Runs the programs of any build directory."""

    def __init__(self, build, *arguments, **options):
        super().__init__(*arguments, **options)
        self._build = build

    def _command(self, program, *arguments):
        return super()._command(self._build / program.relative_to(BUILD), *arguments)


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
        self._build = BUILD
        self._scratch = scratch
        self._datasets = {}
        data_folder.mkdir(parents=True, exist_ok=True)
        self.server = stack.enter_context(contextlib.closing(Server(scratch / "smbd"))).start()
        self.share = self.server.add_share(data_folder, ["read only = yes"])
        self.relay = stack.enter_context(contextlib.closing(Relay(self.server.port)))

    def for_build(self, stack, build):
        """The same server and data. A link of its own keeps its connections out of our counts."""
        other = copy.copy(self)
        other._build = build
        other.relay = stack.enter_context(contextlib.closing(Relay(self.server.port)))
        return other

    def data(self, name, load=True):
        if name not in self._datasets:
            self._datasets[name] = Dataset(self.share.path, name)
        return self._datasets[name].load() if load else self._datasets[name]

    def folder(self):
        return system.scratch_folder(self._scratch)

    @contextlib.contextmanager
    def empty_share(self, *conf):
        with self.folder() as folder:
            share = self.server.add_share(folder, conf)
            yield share
            self.server.remove_share(share)

    @contextlib.contextmanager
    def mount(self, subject="cifscache", *options, share=None, port=None, env=None, start=True):
        """A mount with an empty cache. The subject is "cifscache", "nocache=*" or "rclone"."""
        if subject == "rclone" and not self.rclone:
            raise Unavailable("rclone is not on PATH; name it with --rclone")
        with self.folder() as folder:
            place = (share or self.share, port or self.relay.port, folder)
            if subject == "rclone":
                mount = Rclone(self.rclone, *place)
            else:
                mode = [] if subject == "cifscache" else [subject]
                mount = MountOfBuild(self._build, *place, *mode, *options, env=env)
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
    def stopwatch(self, mount=None, data=None, relayed=True):
        """Gives a dict, and fills it with what the block cost. Then lifts the link's limits."""
        result = dict(data.amount) if data else {}
        with peak_memory(result, [mount] if mount else []):
            cpu = system.cpu_seconds(mount.pid) if mount else 0
            self.relay.clear()
            start = time.perf_counter()
            yield result
            result["seconds"] = time.perf_counter() - start
            counts = self.relay.counts()
            if mount:
                result["cpu"] = system.cpu_seconds(mount.pid) - cpu
        link = self.relay.link
        if link.mbit:
            result.update(rtt=link.rtt_ms / 1000, wire=link.wire_seconds(result.get("bytes", 0)))
        if relayed:
            result.update(traffic(counts))
        self.relay.set_link("direct")


def traffic(counts):
    if counts.encrypted and not counts.requests:
        return {"messages": counts.encrypted, "connections": counts.peak_connections}
    return {
        "requests": counts.requests,
        "messages": counts.messages,
        "routing": counts["IOCTL"] + counts["TREE_CONNECT"],  # as for DFS referrals
        "signed": counts.signed,
        "reads": counts["READ"],
        "listings": counts.listings,
        "fetched_mb": counts.read_bytes / 1e6,
        "connections": counts.peak_connections,
    }


@contextlib.contextmanager
def peak_memory(result, mounts):
    """Notes the most that any one of the mounts held during the block, or at its end."""
    peaks = []
    stopped = threading.Event()

    def sample():
        peaks.extend(system.pss_bytes(mount.pid) for mount in mounts if mount.process)

    def keep_sampling():
        """Up to ten times a second, but with no more than 2% of a core."""
        cost = 0
        while not stopped.wait(max(0.1, 50 * cost)):
            start = time.thread_time()
            sample()
            cost = time.thread_time() - start

    if mounts:
        threading.Thread(target=keep_sampling, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
    sample()
    if peaks:
        result["peak_mb"] = max(peaks) / 1e6


def shell(script, *arguments, **options):
    return run("bash", "-eo", "pipefail", "-c", script, "bash", *arguments, timeout=3600, **options)
