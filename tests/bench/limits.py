"""Rows about what is fetched in vain, staleness, restarts, memory, and the size of the index."""

import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rig import KB, Mount, system, wait_until

from .datasets import BIG, files_of
from .harness import Row, Target, measured, seconds, shell, within

IDLE_SECONDS = 60  # the longest that a mount gets to close its spare connections


def waste(bench, name, work, link="wan"):
    """`work` reads from the mount, and returns how many bytes it used."""
    data = bench.data(name)
    while True:
        bench.relay.set_link(link)
        with bench.mount() as mount, bench.stopwatch(mount) as result:
            used = work(mount / name, data.path)
            fetched = bench.relay.settle(1).read_bytes
        del result["seconds"]
        yield result | {"fetched": fetched, "unused": fetched - used}


def read_pieces(ours, theirs, offsets, size):
    with open(ours, "rb", buffering=0) as file, open(theirs, "rb") as original:
        for offset in offsets:
            assert os.pread(file.fileno(), size, offset) == os.pread(
                original.fileno(), size, offset
            )
    return len(offsets) * size


def read_one_file(ours, theirs):
    path = files_of(theirs)[100]
    assert (ours / path.relative_to(theirs)).read_bytes() == path.read_bytes()
    return path.stat().st_size


def stop_a_walk(ours, _):
    used = 20_000_000
    shell(f'tar cf - -C "$1" . | head -c {used} >/dev/null || [[ $? == 141 ]]', ours)
    return used * 0.93  # the rest of the archive is headers and padding


def idle_memory(bench):
    data = bench.data("twig")
    while True:
        with bench.mount() as mount:
            time.sleep(1)
            fresh = system.pss_bytes(mount.pid)
            bench.relay.set_link("wan")
            data.check(mount / "twig")
            with contextlib.suppress(AssertionError):
                wait_until(lambda: bench.relay.counts().connections <= 1, IDLE_SECONDS, interval=1)
            time.sleep(1)
            result = {
                "fresh_mb": fresh / 1e6,
                "idle_mb": system.pss_bytes(mount.pid) / 1e6,
                "idle_connections": bench.relay.counts().connections,
            }
        yield result


def change_delay(bench):
    """How long after another client's write has ended a reader of the mount sees it."""
    with bench.empty_share() as share, bench.mount(share=share) as mount:
        share.put("file", "first")
        for number in itertools.count():
            bench.relay.set_link("wan")
            time.sleep(1)
            (mount / "file").read_bytes()
            content = share.put("file", f"version {number}")
            with bench.stopwatch(mount) as result:
                wait_until(lambda new=content: (mount / "file").read_bytes() == new, 60)
            yield result


def pause(bench, name, succeed):
    """The longest that an open and a read wait, on a mount whose kernel knows all of the data."""
    data = bench.data(name)
    path = files_of(data.path)[100]
    content = path.read_bytes()

    def keep_reading(stopped, waits):
        while not stopped.wait(0.001):
            start = time.perf_counter()
            assert (mount / name / path.relative_to(data.path)).read_bytes() == content
            waits.append(time.perf_counter() - start)

    with bench.mount() as mount, ThreadPoolExecutor(1) as pool:
        while True:
            bench.relay.set_link("direct")
            data.check(mount / name)
            bench.relay.set_link("wan")
            stopped, waits = threading.Event(), []
            reader = pool.submit(keep_reading, stopped, waits)
            try:
                succeed(mount)
                time.sleep(1)
            finally:
                stopped.set()
            reader.result()
            yield {"seconds": max(waits)}


def index(bench, name, files):
    bench.data(name, load=False)
    while True:
        bench.relay.set_link("lan")
        with bench.mount() as mount:
            with bench.stopwatch(mount) as result:
                mount.ctl("warm", "--metadata", mount / name, timeout=3600)
            result["indexing_mb"] = system.pss_bytes(mount.pid) / 1e6
            mount.unmount()
            system.evict_from_ram(mount.cache_dir)
            bench.relay.set_link("lan")
            start = time.perf_counter()
            mount.start()
            result["mount_seconds"] = time.perf_counter() - start
            assert len(os.listdir(mount / name / "00/0000")) == 1000
            result["idle_mb"] = system.pss_bytes(mount.pid) / 1e6
            result["index_mb"] = mount.cache_usage() / 1e6
            found = shell('find "$1" -type f | wc -l', mount / name).stdout
            assert int(found) == files
        yield result


def rows():
    def waste_row(name, title, data, work, unit, measure, divisor, limit):
        target = Target(unit, lambda r: measured(measure)(r) / divisor, limit)
        return Row(name, title, {"cifscache": partial(waste, name=data, work=work)}, [target])

    start = partial(read_pieces, offsets=[0], size=64 * KB)
    offsets = random.Random(1).sample(range(0, BIG - 4 * KB, 4 * KB), 100)
    scattered = partial(read_pieces, offsets=offsets, size=4 * KB)
    for row in (
        ("waste-file", "one small file", "twig", read_one_file, "bytes unused", "unused", 1, 0),
        ("waste-start", "first 64 KiB of big", "big", start, "KiB fetched", "fetched", KB, 1024),
        ("waste-random", "random 4 KiB", "big", scattered, "KiB a read", "fetched", 100 * KB, 128),
        ("waste-walk", "a walk that stops", "tree", stop_a_walk, "MB unused", "unused", 1e6, 32),
    ):
        yield waste_row(*row)

    delay = within(1)
    yield Row("watch", "see another client's write, wan", {"cifscache": change_delay}, [delay])

    for name, how, targets in (
        ("restart", Mount.restart, [delay]),
        ("kill", Mount.kill_daemon, []),
    ):
        title = f"the pause of a {name}, with tree in use, wan"
        yield Row(name, title, {"cifscache": partial(pause, name="tree", succeed=how)}, targets)

    idle = Target("MB idle", measured("idle_mb"), 25)
    fresh = Target("MB after mounting", measured("fresh_mb"), 25)
    alone = Target("connections idle", measured("idle_connections"), 1)
    yield Row(
        "memory", "memory at rest", {"cifscache": idle_memory}, [fresh, idle, alone], most_runs=1
    )

    prompt = Target("s to mount", measured("mount_seconds"), 1)
    linear = Target("× the time of a tenth", lambda r: seconds(r) / seconds(r, row="index100k"), 12)
    for name, files, more in (("index100k", 100_000, []), ("index1m", 1_000_000, [linear])):
        yield Row(
            name,
            f"index {files:,} files, lan",
            {"cifscache": partial(index, name=name, files=files)},
            [prompt, idle, *more],
            most_runs=1,
            details=("index_mb", "indexing_mb"),
        )


ROWS = list(rows())
