"""Random operations on a mount, each compared with the same operation on a plain local folder.

An operation is one system call where it changes anything, so one that an outage fails has no effect
and is left out of the model.
"""

import collections
import errno
import os
import random
import stat
from pathlib import Path

from rig import KB, MB, random_bytes
from rig.program import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fallocate

NAMES = ["a", "b", "c", "d.txt", "e f", "ü"]
FILES_WANTED = 12
HANDLES_MAX = 4
NOISE = random_bytes(2 * MB)
OPEN_FLAGS = [
    os.O_RDONLY,
    os.O_RDONLY,
    os.O_RDWR,
    os.O_RDWR | os.O_APPEND,
    os.O_RDWR | os.O_TRUNC,
    os.O_RDWR | os.O_CREAT,
]
# How often each kind of operation comes.
CHANGING = {
    **{"pwrite": 100, "ftruncate": 10, "fsync": 4, "open": 20, "create": 10, "close": 15},
    **{"truncate": 3, "touch": 3, "mkdir": 5, "rmdir": 4, "unlink": 6, "rename": 14},
}
LOOKING = {"pread": 300, "fstat": 80, "stat": 220, "list": 80, "read": 60, "forget_pages": 20}
MIXED = CHANGING | LOOKING
BURST = CHANGING | {"pwrite": 20}
# Not every server has these.
EXTRA_CHANGING = {"link": 14, "allocate": 25, "setxattr": 10, "removexattr": 4}
EXTRAS = EXTRA_CHANGING | {"unlink": 12, "xattrs": 10, "skip_holes": 10, "names": 20}
XATTR_NAMES = ["user.m.a", "user.m.b", "user.m c"]


class Side:
    """The operations, on one folder. Handles go by the same numbers on both sides.

    `holder` has the open files: this process, or a Program.
    """

    def __init__(self, top, holder=os):
        self.top = Path(top)
        self.holder = holder
        self.fds = {}

    def _at(self, path):
        return f"{self.top}/{path}"

    def open(self, handle, path, flags):
        fd = self.holder.open(self._at(path), flags, 0o644)
        if stat.S_ISDIR(self.holder.fstat(fd).st_mode):
            self.holder.close(fd)
            raise IsADirectoryError(errno.EISDIR, path)
        self.fds[handle] = fd

    def close(self, handle):
        self.holder.close(self.fds.pop(handle))

    def pread(self, handle, length, offset):
        return self.holder.pread(self.fds[handle], length, offset)

    def pwrite(self, handle, length, offset, source):
        return self.holder.pwrite(self.fds[handle], NOISE[source : source + length], offset)

    def ftruncate(self, handle, size):
        self.holder.ftruncate(self.fds[handle], size)

    def fsync(self, handle):
        self.holder.fsync(self.fds[handle])

    def fstat(self, handle):
        return self.holder.fstat(self.fds[handle]).st_size

    def forget_pages(self, handle):
        self.holder.posix_fadvise(self.fds[handle], 0, 0, os.POSIX_FADV_DONTNEED)

    def read(self, path):
        with open(self._at(path), "rb") as file:
            return file.read()

    def stat(self, path):
        found = os.stat(self._at(path))
        return "folder" if stat.S_ISDIR(found.st_mode) else found.st_size

    def list(self, path):
        return sorted((entry.name, entry.is_dir()) for entry in os.scandir(self._at(path)))

    def truncate(self, path, size):
        os.truncate(self._at(path), size)

    def touch(self, path, seconds):
        os.utime(self._at(path), (seconds, seconds))

    def mkdir(self, path):
        os.mkdir(self._at(path))

    def rmdir(self, path):
        os.rmdir(self._at(path))

    def unlink(self, path):
        os.unlink(self._at(path))

    def rename(self, path, to):
        os.rename(self._at(path), self._at(to))

    def link(self, path, to):
        os.link(self._at(path), self._at(to))

    def names(self, path):
        found = os.stat(self._at(path))
        return "folder" if stat.S_ISDIR(found.st_mode) else found.st_nlink

    def allocate(self, handle, mode, offset, length):
        call = fallocate if self.holder is os else self.holder.fallocate
        call(self.fds[handle], mode, offset, length)

    def skip_holes(self, handle):
        """The content, to a program that reads only what SEEK_DATA and SEEK_HOLE point to."""
        fd, end = self.fds[handle], 0
        content = bytearray(self.fstat(handle))
        while end < len(content):
            try:
                start = self.holder.lseek(fd, end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            end = self.holder.lseek(fd, start, os.SEEK_HOLE)
            while start < end:
                part = self.holder.pread(fd, end - start, start)
                content[start : start + len(part)] = part
                start += len(part) or end
        return bytes(content)

    def setxattr(self, path, name, value):
        os.setxattr(self._at(path), name, value)

    def removexattr(self, path, name):
        os.removexattr(self._at(path), name)

    def xattrs(self, path):
        names = set(os.listxattr(self._at(path))) & set(XATTR_NAMES)
        return {name: os.getxattr(self._at(path), name) for name in names}

    def attempt(self, name, arguments):
        try:
            return getattr(self, name)(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]


def difference(found, expected):
    if not isinstance(found, bytes) or not isinstance(expected, bytes):
        return f"{found!r:.200} instead of {expected!r:.200}"
    wrong = [at for at, pair in enumerate(zip(found, expected)) if pair[0] != pair[1]]
    where = f", wrong from {wrong[0]} to {wrong[-1]}: {found[wrong[0] :][:8]}" if wrong else ""
    return f"{len(found)} bytes for {len(expected)}{where}"


class Model:
    def __init__(self, mount, program, folder, seed):
        self.mount = Side(mount, program)
        self.model = Side(folder)
        self.random = random.Random(seed)
        self.offline = False
        self.exclusive = os.O_EXCL
        self.steps = 0
        self.extras = {}
        self.history = collections.deque(maxlen=200)
        self.list_paths()

    def list_paths(self):
        self.files, self.folders = [], ["."]
        for folder in self.folders:
            for name, is_folder in self.model.list(folder):
                (self.folders if is_folder else self.files).append(f"{folder}/{name}")

    def any_name(self):
        return f"{self.random.choice(self.folders)}/{self.random.choice(NAMES)}"

    def mostly(self, paths):
        return (
            self.random.choice(paths) if paths and self.random.random() < 0.85 else self.any_name()
        )

    def size(self):
        """Mostly small, and often next to a boundary of pages, blocks or packed files."""
        limit = self.random.choices([100, 8 * KB, 300 * KB, 1200 * KB], [30, 56, 12, 2])[0]
        size = self.random.randint(1, limit)
        unit = self.random.choice([1, 1, 4 * KB, 64 * KB])
        return size if size < unit else size // unit * unit + self.random.randint(-1, 1)

    def choose(self, weights):
        """The name and arguments of an operation, or None if this kind makes no sense now."""
        weights = weights | self.extras
        name = self.random.choices(list(weights), weights.values())[0]
        handles = list(self.model.fds)
        match name:
            case "open" | "create" if len(handles) >= HANDLES_MAX:
                return "close", self.random.choice(handles)
            case "open":
                return name, self.steps, self.mostly(self.files), self.random.choice(OPEN_FLAGS)
            case "create":
                flags = os.O_RDWR | os.O_CREAT | self.random.choice([self.exclusive, os.O_TRUNC])
                return "open", self.steps, self.any_name(), flags
            case "stat":
                return name, self.mostly(self.files + self.folders)
            case "xattrs":
                return name, self.mostly(self.files + self.folders[1:])
            case "setxattr" | "removexattr":
                value = [NOISE[self.steps :][: self.random.randint(1, 300)]] * (name == "setxattr")
                path = self.mostly(self.files + self.folders[1:])
                return name, path, self.random.choice(XATTR_NAMES), *value
            case "link":
                return name, self.mostly(self.files), self.any_name()
            case "read" | "names":
                return name, self.mostly(self.files)
            case "unlink":
                return name, self.mostly(self.files if len(self.files) > FILES_WANTED else [])
            case "list":
                return name, self.mostly(self.folders)
            case "rmdir":
                return name, self.mostly(self.folders[1:])
            case "mkdir":
                return (name, self.any_name()) if len(self.folders) < FILES_WANTED / 2 else None
            case "truncate":
                return name, self.mostly(self.files), self.size()
            case "touch":
                return name, self.mostly(self.files), 10**9 + self.steps
            case "rename":
                return name, self.mostly(self.files + self.folders[1:]), self.any_name()
            case _ if not handles:
                return None
        handle = self.random.choice(handles)
        inside = self.random.randint(0, self.model.fstat(handle))
        match name:
            case "pread":
                return name, handle, self.size(), inside
            case "pwrite":
                offset = self.random.choice([0, inside, inside, self.size()])
                return name, handle, min(self.size(), 512 * KB), offset, self.random.randrange(MB)
            case "allocate":
                mode = self.random.choice([0, PUNCH_HOLE, ZERO_RANGE])
                mode |= self.random.choice([0, KEEP_SIZE])
                return name, handle, mode, inside, self.size() * self.random.choice([1, 1, 4])
            case "ftruncate":
                return name, handle, self.random.choice([0, inside, self.size()])
        return name, handle

    def step(self, weights):
        while not (operation := self.choose(weights)):
            pass
        self.do(*operation)

    def do(self, name, *arguments):
        self.steps += 1
        found = self.mount.attempt(name, arguments)
        outcome = found if isinstance(found, str) else ""
        if outcome or name in CHANGING | EXTRA_CHANGING:
            self.history.append((self.steps, name, *arguments, outcome))
        if self.offline and found == "EHOSTDOWN" and name != "close":
            return
        expected = self.model.attempt(name, arguments)
        if self.offline and name == "pread" and isinstance(found, bytes) and found:
            expected = expected[: len(found)]  # a read ends early where the cached part does
        if found != expected:
            raise AssertionError(f"{name}{arguments}: {difference(found, expected)}")
        if name in ("open", "mkdir", "rmdir", "unlink", "rename", "link") and found is None:
            self.list_paths()

    def on_every_handle(self, name):
        for handle in list(self.model.fds):
            self.do(name, handle)

    def abandon_handles(self):
        for side in (self.mount, self.model):
            for handle in list(side.fds):
                side.attempt("close", [handle])

    def looks(self):
        """The operations that see everything."""
        yield from (("list", folder) for folder in self.folders)
        yield from ((look, file) for file in self.files for look in ("stat", "read"))
        if self.extras:
            yield from ((look, file) for file in self.files for look in ("names", "xattrs"))
            yield from (("xattrs", folder) for folder in self.folders[1:])

    def differences(self, top, also=()):
        side = Side(top)
        for name, path in [*self.looks(), *(("stat", path) for path in also)]:
            found, expected = side.attempt(name, [path]), self.model.attempt(name, [path])
            if found != expected:
                yield f"{name} {path}: {difference(found, expected)}"
