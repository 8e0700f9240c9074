"""Programs that read, write and verify on a mount, each in a process of its own.

Usage: workload.py NAME FOLDER STOP_FILE. It prints what it has done as JSON. With a fourth argument
it accepts EIO from a descriptor that was written, as after a crash without `writeback`.
"""

import errno
import fcntl
import itertools
import json
import mmap
import os
import random
import sys
import time
from pathlib import Path

BLOCK = 8192
BLOCKS = 64
LISTED = 600


def block(number):
    return random.Random(number).randbytes(BLOCK)


def read_block(fd, offset):
    """A read that fails after its first page returns that page, and the next one the error."""
    found = os.pread(fd, BLOCK, offset)
    return found + os.pread(fd, BLOCK - len(found), offset + len(found))


def fixed_content():
    return b"".join(block(-number) for number in range(BLOCKS))


class Workload:
    """Each method is a generator that yields after every round, with the files that it expects."""

    def __init__(self, top, may_lose):
        self.top = top
        self.may_lose = may_lose
        self.random = random.Random(1)
        self.losses = 0

    def survives(self, function, *arguments):
        try:
            function(*arguments)
        except OSError as error:
            if error.errno != errno.EIO or not self.may_lose:
                raise
            self.losses += 1
            return False
        return True

    def reader(self):
        content, fd = fixed_content(), os.open(self.top / "fixed", os.O_RDONLY)
        mapping = mmap.mmap(fd, 0, prot=mmap.PROT_READ)
        while True:
            start = self.random.randrange(len(content) - BLOCK)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(fd, BLOCK, start) == content[start : start + BLOCK]
            assert mapping[start : start + BLOCK] == content[start : start + BLOCK]
            mapping.madvise(mmap.MADV_DONTNEED)
            yield {}

    def lister(self):
        os.chdir(self.top / "listed")
        while True:
            names = []
            for entry in os.scandir():
                names.append(entry.name)
                if len(names) % 100 == 0:
                    yield {}
            assert sorted(names) == sorted(map(str, range(LISTED)))

    def patcher(self):
        fd = os.open(self.top / "patched", os.O_RDWR | os.O_CREAT)
        blocks = {}

        def patch(changes):
            for place, number in changes.items():
                os.pwrite(fd, block(number), place * BLOCK)
            place, number = self.random.choice(list((blocks | changes).items()))
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            assert read_block(fd, place * BLOCK) == block(number)
            os.fsync(fd)

        for number in itertools.count():
            places = self.random.sample(range(BLOCKS), 3) if number else range(BLOCKS)
            changes = {place: number * BLOCKS + place for place in places}
            while not self.survives(patch, changes):
                self.survives(os.fsync, fd)
            blocks |= changes
            yield {"patched": [blocks[place] for place in range(BLOCKS)]}

    def appender(self):
        fd = os.open(self.top / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

        def append(number):
            os.write(fd, b"%d\n" % number)
            if self.may_lose:
                os.fsync(fd)

        size = 0
        for number in itertools.count():
            while not self.survives(append, number):
                self.survives(os.fsync, fd)
                while not self.survives(lambda size=size: os.ftruncate(fd, size) or os.fsync(fd)):
                    self.survives(os.fsync, fd)
            size += len(b"%d\n" % number)
            yield {"log": number + 1}

    def namer(self):
        def save(path, number):
            with open(path, "wb", buffering=0) as file:
                file.write(block(number))

        for number in itertools.count():
            folder = self.top / f"folder{number}"
            folder.mkdir()
            while not self.survives(save, folder / "new", number):
                pass
            os.link(folder / "new", folder / "twin")
            (folder / "new").rename(self.top / "saved")
            (folder / "twin").unlink()
            folder.rmdir()
            assert (self.top / "saved").read_bytes() == block(number)
            yield {"saved": [number]}

    def counter(self):
        """Two mounts count under a lock, so a lock that is let go for a moment loses a count."""
        fd = os.open(self.top / "count", os.O_RDWR)
        for number in itertools.count(1):
            fcntl.lockf(fd, fcntl.LOCK_EX)
            count = int(os.pread(fd, 20, 0))
            time.sleep(0.01)
            os.pwrite(fd, b"%020d" % (count + 1), 0)
            fcntl.lockf(fd, fcntl.LOCK_UN)
            yield {"counted": number}


def main(name, folder, stop_file, may_lose=False):
    workload = Workload(Path(folder), may_lose)
    longest, last = 0, None
    for rounds, files in enumerate(getattr(workload, name)(), 1):
        longest = max(longest, time.monotonic() - (last or time.monotonic()))
        if rounds == 1:
            print("started", flush=True)
        if os.path.exists(stop_file):
            print(json.dumps({"files": files, "longest": longest, "losses": workload.losses}))
            return
        time.sleep(0.005)
        last = time.monotonic()


if __name__ == "__main__":
    main(*sys.argv[1:])
