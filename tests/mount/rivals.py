"""Another client changes a file that the model's mount holds open.

No local folder can say what must come of that, and timing decides between several right outcomes.
So a Contest judges the server's disk by the mount's promises, and the model then adopts that disk.
"""

import errno
import os
from pathlib import Path

from model import NOISE, difference
from writing import holds, opened, uploaded

from rig import KB, MB, wait_until, write_file
from rig.habits import habits_of_the_run

SAME_FILE = ["rewrite", "patch", "append"]
OTHER_FILE = ["rename", "rotate", "replace", "recreate", "remove"]
# Fewer bytes could be taken for another version's by chance.
WRITE_MIN = 16


def edited(content, edits, appending=False):
    """What pwrite and ftruncate, given as operations of the model, make of these bytes."""
    result = bytearray(content)
    for name, _, *arguments in edits:
        if name == "ftruncate":
            result = result[: arguments[0]].ljust(arguments[0], b"\0")
        else:
            length, offset, source = arguments
            offset = len(result) if appending else offset
            result = result.ljust(offset, b"\0")
            result[offset : offset + length] = NOISE[source : source + length]
    return bytes(result)


def stages(content, edits, appending=False):
    return [edited(content, edits[:count], appending) for count in range(len(edits) + 1)]


def is_blend(found, versions, offset=0):
    """Whether each byte is one that some version has in that place."""

    def explains(start, end):
        part = found[start:end]
        if any(version[offset + start : offset + end] == part for version in versions):
            return True
        middle = (start + end) // 2
        return end - start > 1 and explains(start, middle) and explains(middle, end)

    return not found or explains(0, len(found))


def unlike(versions, generator, size, offset=0):
    """Random bytes, none of which is zero or equals that of any version in its place."""
    result = bytearray(generator.randbytes(size))
    taken = [version[offset : offset + size].ljust(size, b"\0") for version in [b"", *versions]]
    number = int.from_bytes(result, "big")
    for version in taken:
        same = (number ^ int.from_bytes(version, "big")).to_bytes(size, "big")
        at = -1
        while (at := same.find(0, at + 1)) >= 0:
            while any(result[at] == each[at] for each in taken):
                result[at] = (result[at] + 1) % 256
    return bytes(result)


class SmbClient:
    """smbclient, which can only write whole files."""

    def __init__(self, share):
        self.share = share
        self.source = share.path.parent / "theirs"

    def write(self, path, content, start=None, end=None):
        write_file(self.source, content)
        self.share.insist(f'put "{self.source}" "{path}"')

    def rename(self, path, to):
        self.share.insist(f'rename "{path}" "{to}" -f')

    def remove(self, path):
        self.share.insist(f'del "{path}"')


class MountClient:
    """A second mount. Each call returns when the server has the change."""

    def __init__(self, mnt):
        self.mnt = mnt

    def _insist(self, function, *paths):
        """The first mount's idle handles are in the way for a moment."""

        def is_done():
            try:
                function(*(self.mnt / path for path in paths))
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.EACCES):
                    raise
                return False
            return True

        wait_until(is_done, what=f"{function.__name__}{paths}", interval=0.1)
        self._upload()

    def _upload(self):
        if "writeback" in self.mnt.options:
            wait_until(
                lambda: not self.mnt.ctl("sync", self.mnt, check=False).returncode,
                what="the second mount has uploaded",
                interval=0.2,
            )

    def write(self, path, content, start=None, end=None):
        """Gives the file that content. With `start`, only those bytes differ; without `end`, they
        are appended."""
        flags = os.O_CREAT | os.O_TRUNC if start is None else os.O_APPEND * (end is None)
        with opened(self.mnt / path, os.O_WRONLY | flags) as fd:
            os.pwrite(fd, content[start:end], start or 0)
        self._upload()

    def rename(self, path, to):
        self._insist(os.rename, path, to)

    def remove(self, path):
        self._insist(os.unlink, path)


class Contest:
    """We open a file and use it, they change it or take its name, we use it again and close it."""

    def __init__(self, run):
        self.run = run
        self.random = run.random
        self.share = run.mnt.share
        self.handle = run.steps
        self.act = self.random.choices(SAME_FILE + OTHER_FILE, [4, 3, 4, 1, 2, 2, 1, 1])[0]
        self.breaks = self.random.random() < 0.15
        self.path = self.random.choice(run.files) if run.files else None
        flags = [os.O_RDWR, os.O_RDWR, os.O_RDWR | os.O_APPEND, os.O_RDWR | os.O_TRUNC, os.O_RDONLY]
        self.flags = self.random.choice(flags)
        if not self.path or self.random.random() < 0.3:
            self.path = self.fresh_name("ours")
            self.flags |= os.O_CREAT
        self.appending = bool(self.flags & os.O_APPEND)
        # Our edits so far are "synced"; "sent", but not vouched for by fsync; or still "pending"
        # in the journal.
        self.state = "synced"
        if self.flags & os.O_RDWR and self.random.random() < 0.25:
            self.state = "pending" if run.writeback else "sent"
        self.moved = self.fresh_name("moved") if self.act in ("rename", "rotate") else None
        self.versions = []  # all that our file has held since the open
        self.unsynced = []  # the edits that are sent or pending
        self.later = []  # those after their change, whether or not they succeeded
        self.errors = set()

    def fresh_name(self, stem):
        return f"{self.random.choice(self.run.folders)}/{stem}{self.run.steps}"

    def size(self):
        return WRITE_MIN + min(self.run.size(), 300 * KB)

    def choose_edit(self, size):
        inside = self.random.randint(0, size)
        if self.random.random() < 0.2:
            return "ftruncate", self.handle, self.random.choice([0, inside, self.size()])
        offset = self.random.choice([0, inside, size, self.size()])
        return "pwrite", self.handle, self.size(), offset, self.random.randrange(MB)

    def choose_read(self, size):
        return "pread", self.handle, self.size(), self.random.randint(0, size)

    def use_alone(self, count):
        """Returns the edits."""
        edits = []
        for _ in range(count):
            self.run.do(*self.choose_read(len(self.ours)))
            if self.flags & os.O_RDWR:
                edits.append(self.choose_edit(len(self.ours)))
                self.run.do(*edits[-1])
                self.versions.append(self.run.model.read(self.path))
        return edits

    @property
    def ours(self):
        return self.versions[-1]

    def prepare(self):
        run = self.run
        run.do("open", self.handle, self.path, self.flags)
        self.versions.append(run.model.read(self.path))
        self.use_alone(self.random.randint(0, 3))
        run.do("fsync", self.handle)
        uploaded(run.mnt)
        self.synced = self.ours
        if self.state == "sent":
            self.unsynced = self.use_alone(self.random.randint(1, 2))
            # The server's disk cannot show that edits have arrived if they lead back to a version.
            if self.ours in self.versions[-len(self.unsynced) - 1 : -1]:
                run.do("fsync", self.handle)
            wait_until(lambda: holds(self.share / self.path, self.ours), what="our edits arrive")
        elif self.state == "pending":
            # With the link silent, our handles could not close, and nothing could be read.
            if self.act in OTHER_FILE:
                wait_until(lambda: not self.share.holds_open(self.path), interval=0.05)
            run.relay.silence()
            self.unsynced = [("pwrite", self.handle, self.size(), 0, self.random.randrange(MB))]
            run.do(*self.unsynced[0])
            self.versions.append(run.model.read(self.path))
        self.met = self.synced if self.state == "pending" else self.ours

    def let_them_act(self):
        """Sets `theirs` to what the name then holds."""
        client = self.run.choose_rival()
        if isinstance(client, SmbClient) and self.act == "patch":
            self.act = "rewrite"
        size = self.random.choice([self.size(), max(len(self.met), WRITE_MIN)])
        # Where times are coarse, an edit of the same size can keep the version.
        if habits_of_the_run().has_coarse_times and self.act in SAME_FILE:
            size = max(size, len(self.met) + 1)
            self.act = "append" if self.act == "patch" else self.act
        self.theirs = unlike(self.versions, self.random, size)
        if self.moved:
            client.rename(self.path, self.moved)
        elif self.act in ("recreate", "remove"):
            # A new file that gets the old one's id may rightly pass for an edit in place.
            keeper = self.share.path.parent / "removed"
            keeper.unlink(missing_ok=True)
            keeper.hardlink_to(self.share / self.path)
            client.remove(self.path)
        match self.act:
            case "rename" | "remove":
                self.theirs = None
            case "replace":
                temporary = self.fresh_name("new")
                client.write(temporary, self.theirs)
                client.rename(temporary, self.path)
            case "append":
                self.theirs = self.met + unlike(self.versions, self.random, size, len(self.met))
                client.write(self.path, self.theirs, len(self.met))
            case "patch":
                start = self.random.randint(0, len(self.met))
                patch = unlike(self.versions, self.random, self.size(), start)
                self.theirs = self.met[:start] + patch + self.met[start + len(patch) :]
                client.write(self.path, self.theirs, start, start + len(patch))
            case _:
                client.write(self.path, self.theirs)

    def attempt(self, name, *arguments):
        """On the mount alone. Returns None after an error."""
        self.run.steps += 1
        found = self.run.mount.attempt(name, arguments)
        failed = isinstance(found, str)
        self.run.history.append((self.run.steps, name, *arguments, found if failed else ""))
        if failed and name == "pread":
            has_diverged = self.run.writeback and (self.unsynced or self.later)
            assert found == "ESTALE" and (self.act in OTHER_FILE or has_diverged), f"pread: {found}"
        elif failed:
            self.errors.add(found)
        return None if failed else found

    def read(self):
        if self.random.random() < 0.5:
            self.attempt("forget_pages", self.handle)
        operation = self.choose_read(len(self.ours))
        found = self.attempt(*operation)
        versions = self.versions + stages(self.ours, self.later, self.appending)
        if self.act in SAME_FILE:
            versions += stages(self.theirs, self.later, self.appending)
        if self.act == "rewrite":
            # The mount may have looked between their truncation and their write.
            versions += stages(b"", self.later, self.appending)
        assert is_blend(found, versions, operation[-1]), f"{operation} gave {found[:80]}"

    def use_again(self):
        run = self.run
        if self.breaks:
            run.relay.reset()
        run.relay.resume()
        for command in ("refresh", "evict"):
            if self.random.random() < 0.2:
                run.history.append(command)
                run.mnt.ctl(command, run.mnt)
        for _ in range(self.random.randint(0, 5)):
            kind = self.random.choices(["read", "edit", "fsync", "look"], [4, 5, 1, 1])[0]
            if kind == "edit" and self.flags & os.O_RDWR:
                self.later.append(self.choose_edit(len(self.ours)))
                self.attempt(*self.later[-1])
            elif kind == "fsync":
                self.attempt("fsync", self.handle)
            elif kind == "look":
                run.steps += 1
                run.mount.attempt("stat", [self.path])
            else:
                self.read()
        self.attempt("close", self.handle)
        run.model.close(self.handle)

    def judge_default(self, found, moved):
        if self.act in OTHER_FILE:
            assert found == self.theirs, f"their file: {difference(found, self.theirs)}"
            assert self.errors <= {"ESTALE"}, self.errors
            if self.later and not self.errors:
                assert moved == edited(self.ours, self.later, self.appending), "edits are nowhere"
            return "stale" if self.errors else "spared"
        on_top = stages(self.theirs, self.later, self.appending)
        if self.errors:
            assert self.errors == {"EIO"} and self.breaks and self.state == "sent", self.errors
            assert is_blend(found, on_top), "their bytes are gone"
            return "unclear"
        assert found == on_top[-1], f"our edits on theirs: {difference(found, on_top[-1])}"
        return "merged"

    def judge_writeback(self, found, moved, copies):
        ours = edited(self.ours, self.later, self.appending)
        assert self.errors <= ({"ESTALE"} if self.act in OTHER_FILE else set()), self.errors
        if self.act in SAME_FILE and not self.unsynced and not copies:
            # The mount had seen their version, so that is what we edited.
            on_top = edited(self.theirs, self.later, self.appending)
            assert found == on_top, f"our edits on theirs: {difference(found, on_top)}"
            return "merged"
        assert found == self.theirs, f"their file: {difference(found, self.theirs)}"
        if not copies:
            assert not self.unsynced or moved not in (None, self.met), "a pending edit is nowhere"
            assert self.errors or ours in (self.met, moved), "our edits are nowhere"
            return "stale" if self.errors else "spared"
        assert self.unsynced or self.later, "a conflict without an edit"
        (copy,) = copies
        # Where the old bytes were not cached, the copy has theirs, or a hole.
        edits = self.unsynced + self.later
        borrowed = (self.theirs or b"")[: len(self.synced)].ljust(len(self.synced), b"\0")
        bases = [(self.synced, borrowed)]
        if self.act in SAME_FILE and not self.unsynced:
            # The mount may have seen their file before their close moved its mtime again.
            bases += [(b"",), (self.theirs,)]
        counts = range(len(self.unsynced), len(edits) + 1) if self.errors else [len(edits)]
        outcomes = (
            [edited(each, edits[:count], self.appending) for each in base]
            for base in bases
            for count in counts
        )
        assert any(len(copy) == len(each[0]) and is_blend(copy, each) for each in outcomes), (
            f"the conflict copy: {difference(copy, ours)}"
        )
        return "conflict"

    def judge(self):
        """Returns a word for the outcome, and leaves the model equal to the server."""
        run = self.run
        server = uploaded(run.mnt)
        wait_until(lambda: not any(server.rglob("*.cifscache-*")), what="hidden files go")
        if self.act == "remove":
            # A deleted file keeps its name until the mount's idle handle has closed.
            wait_until(lambda: not self.share.holds_open(self.path), interval=0.05)
        found, moved = (
            Path(server, path).read_bytes() if path and Path(server, path).exists() else None
            for path in (self.path, self.moved)
        )
        copies = [
            path.relative_to(server)
            for path in (server / self.path).parent.glob("*.conflict-*")
            if not (run.model.top / path.relative_to(server)).exists()
            and path not in (server / self.path, server / (self.moved or ""))
        ]
        if self.moved:
            allowed = [self.met, *stages(self.ours, self.later, self.appending)]
            assert moved in allowed, f"the renamed file: {difference(moved, self.met)}"
        if run.writeback:
            contents = [(server / path).read_bytes() for path in copies]
            outcome = self.judge_writeback(found, moved, contents)
        else:
            assert not copies
            outcome = self.judge_default(found, moved)
        run.adopt(*filter(None, [self.path, self.moved, *copies]))
        return outcome

    def may_go_unseen(self):
        """Whether the mount need not see their change within a second or so."""
        if self.run.writeback or self.act not in SAME_FILE:
            return False
        # Samba does not report a short write that neither truncates nor sets the mtime.
        if self.act != "rewrite" or not self.met:
            return True
        # Nor does the version tell an edit of the same size while the mount is writing.
        return self.state == "sent" and len(self.theirs) == len(self.met)

    def play(self):
        self.run.history.append(f"our edits will be {self.state}")
        self.prepare()
        self.let_them_act()
        sizes = [len(each or b"") for each in (self.synced, self.ours, self.theirs)]
        self.run.history.append(f"they {self.act}; synced, ours, theirs: {sizes}; {self.breaks=}")
        self.use_again()
        return self.judge()
