"""Readers and writers on a small cache and a flapping link, for CIFSCACHE_SOAK_MINUTES."""

import collections
import errno
import os
import random
import statistics
import threading
import time

import pytest
from outages import take_down
from writing import both_modes, go_online, opened, uploaded

from rig import KB, MB, Background, random_bytes, read_tree, system

MINUTES = float(os.environ.get("CIFSCACHE_SOAK_MINUTES", 0))
PAUSE = float(os.environ.get("CIFSCACHE_SOAK_PAUSE", 0.1))  # between a thread's operations
READERS, WRITERS = 20, 12
CACHE_SIZE = 16 * MB
TIMEOUT = 3
NOISE = random_bytes(2 * MB)


class Soak:
    def __init__(self, mnt, relay, files):
        self.mnt = mnt
        self.relay = relay
        self.files = files
        self.over = threading.Event()
        self.written = {}

    def repeat(self, operation, seed):
        generator = random.Random(seed)
        tally = collections.Counter()
        try:
            while not self.over.wait(generator.uniform(0, 2 * PAUSE)):
                try:
                    tally["bytes"] += operation(generator, seed)
                    tally[operation.__name__] += 1
                except OSError as error:
                    if error.errno != errno.EHOSTDOWN:
                        raise
                    tally["failed in an outage"] += 1
        finally:
            self.over.set()
        return tally

    def read(self, generator, _):
        name = generator.choice(list(self.files))
        offset = generator.randrange(len(self.files[name]))
        expected = self.files[name][offset : offset + 256 * KB]
        with open(self.mnt / "tree" / name, "rb") as file:
            file.seek(offset)
            assert file.read(len(expected)) == expected, f"{name} at {offset}"
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return len(expected)

    def write(self, generator, number):
        """Checks the last acknowledged version of a file, then patches or replaces it."""
        name = f"writer{number}/{generator.randrange(4)}"
        path = self.mnt / "out" / name
        if name in self.written:
            self.mnt.drop_kernel_caches(path)
            assert path.read_bytes() == self.written[name], name
        old = self.written.pop(name, None)  # after a failure its content is anyone's guess
        data = NOISE[generator.randrange(MB) :][: generator.choice([KB, 20 * KB, 300 * KB])]
        if old and generator.random() < 0.5:
            offset = generator.randrange(min(len(old), 300 * KB))
            with opened(path, os.O_WRONLY) as fd:
                assert os.pwrite(fd, data, offset) == len(data)
            self.written[name] = old[:offset] + data + old[offset + len(data) :]
        else:
            path.with_name("draft").write_bytes(data)
            path.with_name("draft").replace(path)
            self.written[name] = data
        return len(data)

    def flap(self):
        generator = random.Random(0)
        upsets = [self.relay.reset, self.relay.silence, lambda: take_down(self.relay)]
        flaps = 0
        while not self.over.wait(generator.uniform(3, 15)):
            generator.choice(upsets)()
            self.over.wait(generator.choice([0.2, 1, 2 * TIMEOUT]))
            self.relay.resume()
            flaps += 1
        return collections.Counter(flaps=flaps)

    def sample(self):
        assert self.mnt.cache_usage() <= CACHE_SIZE
        resident = int(system.process_fields(self.mnt.daemon_pid)[21]) * os.sysconf("SC_PAGE_SIZE")
        return {
            "daemon MB": resident / MB,
            "all MB": system.pss_bytes(self.mnt.pid) / MB,
            "descriptors": len(os.listdir(f"/proc/{self.mnt.daemon_pid}/fd")),
        }


@both_modes
@pytest.mark.full
@pytest.mark.plain
@pytest.mark.skipif(not MINUTES, reason="set CIFSCACHE_SOAK_MINUTES")
@pytest.mark.time_limit(60 * MINUTES + 300)
def test_soak(share, relay, mount, mode):
    files = share.make_tree(folders=10, files=20, size=30 * KB)
    files |= {f"large{n}": share.write(f"tree/large{n}", 2 * MB) for n in range(24)}
    for number in range(WRITERS):
        (share / f"out/writer{number}").mkdir(parents=True)
    mnt = mount(mode, f"timeout={TIMEOUT}", f"cache_size={CACHE_SIZE}")
    relay.set_link("lan")
    soak = Soak(mnt, relay, files)
    threads = [Background(soak.repeat, soak.write, n) for n in range(WRITERS)]
    threads += [Background(soak.repeat, soak.read, WRITERS + n) for n in range(READERS)]
    threads.append(Background(soak.flap))

    samples = []
    end = time.monotonic() + 60 * MINUTES
    try:
        while time.monotonic() < end and not soak.over.wait(2):
            samples.append(soak.sample())
    finally:
        soak.over.set()
    tally = sum((thread.result(120) for thread in threads), collections.Counter())
    go_online(mnt, relay)
    status = mnt.status()
    quarter = len(samples) // 4
    medians = {
        key: [
            statistics.median(sample[key] for sample in samples[n * quarter : (n + 1) * quarter])
            for n in range(4)
        ]
        for key in samples[0]
    }
    print(dict(tally), status["network"], status["cache"], medians, sep="\n")

    assert soak.written.items() <= read_tree(uploaded(mnt) / "out").items()
    assert mnt.status()["problems"] == []
    assert tally["read"] and tally["write"] and status["cache"]["evicted_bytes"]
    for key, (_, second, _, last) in medians.items():
        assert last <= 1.2 * second + 5, key
