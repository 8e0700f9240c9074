"""The server dies while the model's mount writes, and loses some of what it had accepted.

A mount cannot ask for a flush, so the server loses only from files that it had open for writing,
and only what they have been given since they were last synced.
"""

import os
import random

from model import difference
from rivals import WRITE_MIN, is_blend, stages
from writing import uploaded

from rig import KB, MB, Background, wait_until


class Victim:
    """One of the files that are being written."""

    def __init__(self, run, path):
        self.run = run
        self.path = path
        self.handle = run.steps
        self.flags = os.O_RDWR | os.O_CREAT | run.random.choice([0, 0, os.O_APPEND])
        run.do("open", self.handle, path, self.flags)
        self.synced = self.floor = run.model.read(path)
        self.edits = []
        self.overwrites = False

    def truncate(self):
        """The server never loses this, since it may have come through an earlier handle."""
        run = self.run
        if run.random.random() < 0.3:
            size = run.random.choice([0, run.random.randint(0, len(self.synced))])
            self.edits.append(("ftruncate", self.handle, size))
            self.floor = self.synced[:size]
            run.do(*self.edits[-1])

    def write(self):
        run = self.run
        for _ in range(run.random.randint(1, 8)):
            length = WRITE_MIN + run.random.choice([min(run.size(), 512 * KB), 512 * KB])
            offset = run.random.choice([0, run.size(), run.random.randrange(2 * MB)])
            self.edits.append(("pwrite", self.handle, length, offset, run.random.randrange(MB)))
            self.overwrites |= offset < len(self.floor) and not self.flags & os.O_APPEND
            run.do(*self.edits[-1])

    def has_arrived(self):
        """Whether the server has any of the writes."""
        return (self.run.mnt.share / self.path).read_bytes() not in (self.synced, self.floor)

    def lose(self, generator):
        """Whether there was anything to lose."""
        share = self.run.mnt.share
        if not self.has_arrived():
            return False
        found = (share / self.path).read_bytes()
        left = bytearray(found)
        unwritten = self.floor.ljust(len(found), b"\0")
        unit = generator.choice([4 * KB, 64 * KB, 4 * MB])
        for start in range(0, len(found), unit):
            if generator.random() < 0.6:
                left[start : start + unit] = unwritten[start : start + unit]
        size = generator.choice([len(found), generator.randint(len(self.floor), len(found))])
        share.revert(self.path, left[:size])
        return left[:size] != found

    def close(self):
        """Returns a word for the outcome."""
        run = self.run
        run.steps += 1
        error = run.mount.attempt("close", [self.handle])
        run.model.close(self.handle)
        if not error:
            return "repaired"
        # Old bytes that the mount has never seen cannot be told from another client's.
        assert error == "EIO" and self.overwrites and not run.writeback, f"close gave {error}"
        found = (run.mnt.share / self.path).read_bytes()
        versions = stages(self.synced, self.edits, self.flags & os.O_APPEND)
        versions.append(self.floor.ljust(len(found), b"\0"))
        assert is_blend(found, versions), difference(found, versions[-2])
        run.adopt(self.path)
        return "unclear"


def crash_the_server(run):
    """Returns a word for what became of each file that lost bytes."""
    share, relay = run.mnt.share, run.relay
    paths = run.random.sample(run.files, min(len(run.files), 2)) + [f"./new{run.steps}"]
    victims = [Victim(run, path) for path in paths]
    for victim in victims:
        run.do("fsync", victim.handle)
    uploaded(run.mnt)
    for victim in victims:
        victim.truncate()
    # With `writeback`, an upload that has ended cannot be repaired, so none may end.
    if run.writeback:
        relay.stall("WRITE")
    for victim in victims:
        victim.write()
    if run.random.random() < 0.5:
        relay.stall("WRITE")
    sync = Background(uploaded, run.mnt)

    def staged():
        return list(share.path.rglob("*.cifscache-part-*"))

    wait_until(lambda: any(map(Victim.has_arrived, victims)) or staged(), what="a write arrives")
    share.server.freeze()
    unflushed = share.writers()
    share.server.kill()
    generator = random.Random(run.random.random())  # how much it is used depends on timing
    hit = [each for each in victims if each.path[2:] in unflushed and each.lose(generator)]
    for stage in staged():
        if str(stage.relative_to(share)) in unflushed:
            stage.write_bytes(bytes(stage.stat().st_size))
    run.history.append(f"the server has lost bytes of {[each.path for each in hit]}")
    share.server.start()
    relay.reset()
    relay.resume()
    outcomes = {victim: victim.close() for victim in victims}
    sync.result()
    return [outcomes[victim] for victim in hit]
