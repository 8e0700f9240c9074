"""The link between a mount and its server: tests/relay, driven from Python."""

import json
import subprocess
import threading
import time
from dataclasses import dataclass, fields, replace
from typing import NamedTuple
from urllib.parse import quote, unquote

from .paths import RELAY
from .system import wait_until


class Link(NamedTuple):
    mbit: float  # 0 for no limit
    rtt_ms: float

    def wire_seconds(self, size):
        return size * 8 / (self.mbit * 1e6)


LINKS = {
    "direct": Link(0, 0),
    "fast": Link(100, 0.5),
    "lan": Link(1000, 0.5),
    "wan": Link(100, 20),
    "far": Link(100, 100),
    "longfat": Link(1000, 20),
    "thin": Link(2, 150),
}
ABOUT_FILES = "CREATE CLOSE FLUSH READ WRITE LOCK QUERY_DIRECTORY QUERY_INFO SET_INFO".split()
ALWAYS = 1_000_000
FAT_STEP = 2 * 10**9  # ns
SYMLINK, JUNCTION, DEDUPLICATED = 0xA000000C, 0xA0000003, 0x80000013
UNIX_EPOCH = 116_444_736_000_000_000  # in SMB's units of 100 ns


def _escaped(path):
    return quote(str(path).replace("/", "\\"))


@dataclass(frozen=True)
class Counts:
    """What crossed the link. counts["READ"] is the number of requests of one SMB2 command."""

    commands: dict
    related: int  # requests that rode in one message with the one before
    read_bytes: int
    written_bytes: int
    listings: int
    logins: int
    failed_logins: int
    encrypted: int  # requests, whose command and bytes nothing else here can count
    signed: int
    smb1: int
    bytes_up: int
    bytes_down: int
    total_connections: int
    refused_connections: int
    cuts: int
    strikes: int  # how often a habit or a trap has changed the traffic
    trapped: int  # how often that was the trap
    connections: int  # from here on, the present state and not a sum
    peak_connections: int
    peak_in_flight: int  # the most unanswered requests about files on one connection
    dialect: int  # such as 0x311
    open: list
    accounts: list

    def __getitem__(self, command):
        return self.commands[command]

    @property
    def requests(self):
        """Requests about files: all but those that log in and out, probe, and keep the watch."""
        return sum(self.commands[name] for name in ABOUT_FILES)

    @property
    def messages(self):
        """Those that carried the requests about files: each costs a round trip."""
        return self.requests - self.related

    def __sub__(self, earlier):
        present = (
            "commands",
            "connections",
            "peak_connections",
            "peak_in_flight",
            "dialect",
            "open",
            "accounts",
        )
        sums = [field.name for field in fields(self) if field.name not in present]
        return replace(
            self,
            commands={name: count - earlier[name] for name, count in self.commands.items()},
            **{name: getattr(self, name) - getattr(earlier, name) for name in sums},
        )


class Relay:
    def __init__(self, server_port, link="direct", address="127.0.0.1", port=0):
        self._process = subprocess.Popen(
            [RELAY, str(server_port), address, str(port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._lock = threading.Lock()
        self._id_shifts = [0, 0]
        self.time_step_ns = 100
        self.pid = self._process.pid
        self.port = int(self._process.stdout.readline())
        self._zero = self._ask("stats")
        self.set_link(link)

    def _ask(self, *words):
        with self._lock:
            print(*words, file=self._process.stdin, flush=True)
            return Counts(**json.loads(self._process.stdout.readline()))

    def counts(self):
        """What has crossed since the start, or since clear()."""
        return self._ask("stats") - self._zero

    def clear(self):
        self._zero = self._ask("peak")

    def settle(self, quiet=0.3, timeout=30):
        """Waits until no request about files has crossed for `quiet` seconds; returns counts()."""

        def is_quiet():
            before = self.counts()
            time.sleep(quiet)
            change = self.counts() - before
            return not change.requests and not change.read_bytes and not change.encrypted

        wait_until(is_quiet, timeout, "the link falls quiet")
        return self.counts()

    def set_link(self, link, queue_ms=None):
        """Takes a name from LINKS, or (Mbit/s, ms). The queue holds a round trip, or 10 ms."""
        self.link = LINKS[link] if isinstance(link, str) else Link(*link)
        self._ask("link", *self.link, queue_ms or max(self.link.rtt_ms, 10))

    def silence(self):
        """Delivers nothing until resume(). New connections are accepted and hear nothing."""
        self._ask("silent")

    def refuse(self):
        """Refuses new connections until resume(). With reset(), it is a server that went down."""
        self._ask("refuse")

    def stall(self, command="READ", count=ALWAYS):
        """The next `count` connections that send such a request hear nothing until resume().

        That silences all that they carry, a watch too. See withhold() for single requests.
        """
        self._ask("stall", command, count)

    def hang_up_on(self, *commands):
        """Until resume(), every connection that sends such a request is reset."""
        for command in commands:
            self._ask("fatal", command)

    def stall_connection(self, number):
        self._ask("hold", number)

    def connections(self, **having):
        """The numbers of the open connections; only some with stalled=True or watch=True."""
        every = self.counts().open
        return [each["number"] for each in every if having.items() <= each.items()]

    def wait_for_stall(self):
        return wait_until(lambda: self.connections(stalled=True), what="a request is stalled")

    def resume(self):
        self._ask("resume")

    def reset(self, number=0):
        """Resets one connection, or all."""
        self._ask("reset", number)

    def spare_server(self):
        """From now on only the client sees a reset, and the server an end of file.

        An smbd 4.17 that meets a reset while it sends a lease break lives on with all its handles.
        """
        self._ask("spare")

    def cut_after(self, size, direction="down"):
        """Resets the connection that carries the last of `size` more bytes "down" or "up"."""
        self._ask("cut", direction, size)

    def spoil_compounds(self, how):
        """Either "cut" the connection of each, or "unrelate" its parts, so that they fail."""
        self._ask("compounds", how)

    # The habits below need traffic that is neither signed nor sealed, and count as `strikes`. The
    # first four set the one trap, until resume(): it takes `count` requests, from the `nth` on, of
    # one command or of "ANY" about files.

    def withhold(self, command="READ", nth=1, count=1):
        """Their replies wait for resume(), while the connection carries on."""
        self._ask("trap", "withhold", command, nth - 1, count)

    def stop_compound(self, failing, command="ANY", nth=1, count=1):
        """As Windows, fails that "part" or all the "rest", which then never reach the server.

        The last part of a message is neither counted nor struck.
        """
        self._ask("trap", failing, command, nth - 1, count)

    def break_connection(self, when, command="ANY", nth=1, count=1):
        """Resets it just "before" or "after" the server does that request, also in a compound."""
        self._ask("trap", when, command, nth - 1, count)

    def fail_with(self, status, command="ANY", nth=1, count=1):
        """Answers with that NT status in the server's place. A CREATE takes its compound along."""
        self._ask("status", status)
        self._ask("trap", "fail", command, nth - 1, count)

    def wait_for_trap(self):
        wait_until(lambda: self.counts().trapped, what="the trap springs")

    def refuse_replacing(self):
        """As Windows does while the target is open, refuses each rename that may replace."""
        self._ask("replace", "refuse")

    def ignore_qfid(self):
        """CREATE no longer returns the id of the file."""
        self._ask("qfid", "ignore")

    def limit_reply_buffer(self, size):
        """As ksmbd, never answers the parts of a compound after those that fill `size` bytes."""
        self._ask("buffer", size)

    def corrupt_replies(self, one_in, seed=0):
        """Makes an offset, a length or a size impossible in some replies. 0 ends it."""
        self._ask("corrupt", one_in, seed)

    def limit_sessions(self, count, how="login"):
        """Further connections fail their "login" as on desktop Windows, or get a "reset"."""
        self._ask("limit", how, count)

    def fail_logins(self, status, count=1):
        """The next logins get that NT status at once, without reaching the server."""
        self._ask("logins", status, count)

    def record_accounts(self):
        self._ask("accounts")

    def accounts(self):
        """The (domain, user) of each NTLM login since record_accounts()."""
        return [tuple(map(unquote, account)) for account in self.counts().accounts]

    def refuse_watch(self):
        self._ask("watch", "refuse")

    def seed(self, number):
        """Seeds the next three habits. Each of them ends with 0."""
        self._ask("seed", number)

    def stop_compounds(self, one_in):
        """As Windows, fails some parts that might have to wait, and all that follow them."""
        self._ask("stop", one_in)

    def send_interim_replies(self, one_in):
        self._ask("interim", one_in)

    def fail_over(self, every, ms=100):
        """After about `every` requests, says "try again" to one, and for `ms` to half the rest."""
        self._ask("failover", every, ms)

    # The habits below know only the handles that were opened after the first of them, or after
    # track_handles(). A name is a path from the share's root.

    def track_handles(self):
        self._ask("track")

    def lag_listings(self):
        """As NTFS, lists a file as it was when opened, while a writer holds it through us."""
        self._ask("lag")

    def change_ids(self, listings=True, handles=True):
        """Gives every file another id. Leave one side out, and the two disagree."""
        for side, changes in enumerate((listings, handles)):
            self._id_shifts[side] += changes << 40
        self._ask("ids", *self._id_shifts)

    def round_times(self, step_ns, late=False):
        """Rounds down. With `late`, a handle that has changed a file still has the exact mtime."""
        self.time_step_ns = step_ns
        self._ask("times", step_ns // 100, "late" if late else "at-once")

    def freeze_entry(self, name, stat):
        """Listings show the size and mtime of that os.stat() until show_plainly()."""
        self._ask("freeze", _escaped(name), stat.st_size, stat.st_mtime_ns // 100 + UNIX_EPOCH)

    def hide(self, name):
        """Listings leave it out, and it still opens."""
        self._ask("hide", _escaped(name))

    def give_surrogate(self, name):
        """Listings replace its first character with U+D800."""
        self._ask("surrogate", _escaped(name))

    def make_reparse_point(self, name, tag, target=""):
        """The name must exist on the server: for a SYMLINK, as an empty file or folder."""
        self._ask("reparse", _escaped(name), tag, _escaped(target) or "-")

    def show_plainly(self, name):
        """Ends the last four habits for that name."""
        self._ask("plain", _escaped(name))

    def close(self):
        self._process.kill()
        self._process.communicate()
