"""Rows for whole deployments: a site cache, a render farm, software, a web server, media."""

import contextlib
import random
import statistics
import struct
import time
from functools import partial
from pathlib import Path

from rig import KB, MB, Background, Server, run, scenarios, system

from .datasets import BIG, digest, files_of
from .harness import NO_READ, Row, Target, measured, peak_memory, seconds, shell

NODES = 16


def nodes(bench, stack, subject="cifscache", **place):
    return [stack.enter_context(bench.mount(subject, start=False, **place)) for _ in range(NODES)]


def site_cache(bench, name):
    data = bench.data(name)
    command = scenarios.COMMANDS["cat" if name == "big" else "tar"]
    while True:
        bench.relay.set_link("wan")
        with bench.mount() as middle, bench.folder() as folder, contextlib.ExitStack() as stack:
            site = stack.enter_context(contextlib.closing(Server(folder))).start()
            clients = nodes(bench, stack, share=scenarios.export(site, middle), port=site.port)
            scenarios.at_once(lambda client: client.start(), clients)
            with bench.stopwatch(middle, data) as result:
                scenarios.at_once(lambda client: shell(command, client / name), clients)
            for client in clients:
                data.check(client / name)
        yield result


def readers(bench, hot):
    """Sixteen readers share out a tree. The figures are those of the mutex that is held longest."""
    data = bench.data("tree")
    files = [str(path.relative_to(data.path)) for path in files_of(data.path)]
    step = len(files) // NODES + 1

    def read(start):
        names = "\n".join(files[start : start + step])
        shell('tar cf /dev/zero -C "$1" -T -', mount / "tree", input=names)

    def figures():
        return list(struct.iter_unpack("5Q", (folder / f"probe{daemon}").read_bytes()))

    with bench.folder() as folder:
        probe = folder / "probe.so"
        source = Path(__file__).with_name("lock_probe.c")
        run("cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", probe, source)
        with bench.mount(env={"LD_PRELOAD": probe, "LOCK_PROBE": folder / "probe"}) as mount:
            data.check(mount / "tree")
            while True:
                if hot:
                    bench.restart(mount, "lan")
                daemon = mount.daemon_pid
                before = figures()
                with bench.stopwatch(mount, data) as result:
                    scenarios.at_once(read, range(0, len(files), step))
                gains = [(b[2] - a[2], b[3] - a[3]) for a, b in zip(before, figures(), strict=True)]
                held, waited = (each / 1000 / len(files) for each in max(gains))
                data.check(mount / "tree")
                yield result | {"held_us": held, "waited_us": waited}


def farm(bench, subject, hot):
    data = bench.data("twig")

    def boot(node):
        shell(scenarios.COMMANDS["tar"], node.start() / "twig")

    while True:
        with contextlib.ExitStack() as stack:
            fleet = nodes(bench, stack, subject)
            for node in fleet if hot else []:
                boot(node)
                node.unmount()
                system.evict_from_ram(node.cache_dir)
            bench.relay.set_link("lan")
            cpu = system.cpu_seconds(bench.server.pid)
            memory = {}
            with peak_memory(memory, fleet), bench.stopwatch() as result:
                scenarios.at_once(boot, fleet)
            result |= memory
            result["server_cpu"] = system.cpu_seconds(bench.server.pid) - cpu
            for node in fleet:
                data.check(node / "twig")
        yield result


def software_local(bench, program):
    data = bench.data("software-local")
    while True:
        system.evict_from_ram(data.path)
        with bench.stopwatch() as result:
            run(*scenarios.software_commands(data.path)[program])
        yield result


def software(bench, program):
    expected = run(*scenarios.software_commands(bench.data("software-local").path)[program]).stdout
    bench.data("software")
    with bench.mount("cifscache", "mfsymlinks") as mount:
        command = scenarios.software_commands(mount / "software")[program]
        run(*command)
        while True:
            bench.restart(mount, "wan")
            with bench.stopwatch(mount) as result:
                output = run(*command).stdout
            assert output == expected
            yield result


def web(bench, mounted):
    data = bench.data("twig")
    names = [path.relative_to(data.path) for path in files_of(data.path)]
    with contextlib.ExitStack() as stack:
        mount = stack.enter_context(bench.mount("cifscache", "ro")) if mounted else None
        root = mount / "twig" if mount else data.path
        data.check(root)
        folder = stack.enter_context(bench.folder())
        url = stack.enter_context(scenarios.nginx(root, folder))
        while True:
            bench.relay.set_link("lan")
            with bench.stopwatch(mount) as result:
                result["requests_a_second"] = scenarios.wrk(url, names, folder, 5)
            del result["seconds"]
            yield result


def play(path, original, duration, bytes_a_second=5_000_000, buffer_seconds=0.5):
    """Reads as a player with a small buffer does. Returns how often the buffer ran dry."""
    piece = 256 * KB
    stalls = 0
    with open(path, "rb", buffering=0) as film:
        start = time.monotonic()
        for offset in range(0, duration * bytes_a_second, piece):
            due = start + offset / bytes_a_second
            time.sleep(max(0, due - time.monotonic()))
            assert film.read(piece) == original[offset : offset + piece]
            late = time.monotonic() - due - buffer_seconds
            if late > 0:
                stalls += 1
                start += late + buffer_seconds
    return stalls


def seek(path, original, offsets):
    """The median time to the first 64 KiB after a seek, in milliseconds."""
    delays = []
    with open(path, "rb", buffering=0) as film:
        for offset in offsets:
            time.sleep(0.2)
            start = time.perf_counter()
            film.seek(offset)
            piece = film.read(64 * KB)
            delays.append(time.perf_counter() - start)
            assert piece == original[offset : offset + 64 * KB]
    return statistics.median(delays) * 1000


def media(bench):
    original = bench.data("film").path.read_bytes()
    offsets = random.Random(1).sample(range(BIG * 2 // 3, BIG - MB, 2 * MB), 15)
    bench.data("big")
    while True:
        bench.relay.set_link("wan")
        result = {}
        with bench.mount() as mount, peak_memory(result, [mount]):
            warm = Background(mount.ctl, "warm", mount / "big")
            result["stalls"] = play(mount / "film", original, 10)
            result["seek_ms"] = seek(mount / "film", original, offsets)
            assert not warm.done(), "warm ended too early to be in the way"
            bench.relay.set_link("direct")
            warm.result()
        yield result


def header_scan(bench):
    data = bench.data("twig")
    library = bench.data("library", load=False)
    while True:
        with bench.mount("cifscache", "cache_size=64M") as mount:
            for _ in range(2):
                digest(mount / "twig")
                bench.restart(mount, "lan")
            with bench.stopwatch(mount) as result:
                headers = scenarios.scan_headers(mount / "library")
            assert headers == scenarios.scan_headers(library.path)
            bench.restart(mount, "lan")
            bench.relay.clear()
            data.check(mount / "twig")
            result["evicted_mb"] = bench.relay.counts().read_bytes / 1e6
        yield result


def rows():
    def sent(r):
        return measured("fetched_mb")(r) * 1e6 / measured("bytes")(r)

    for name in ("big", "twig"):
        yield Row(
            f"site-{name}",
            f"site cache, {NODES} clients read {name}, wan",
            {"cifscache": partial(site_cache, name=name)},
            [Target("× the data from the origin", sent, 1.05)],
        )
    for state in ("cold", "hot"):
        subjects = ["cifscache"] + ["nocache=*"] * (state == "cold")
        yield Row(
            f"farm-{state}",
            f"{NODES} nodes mount and read twig, {state.upper()}, lan",
            {subject: partial(farm, subject=subject, hot=state == "hot") for subject in subjects},
            [Target("connections", measured("connections"), 64)] + [NO_READ] * (state == "hot"),
            slow=["nocache=*"],
            details=("requests", "messages", "fetched_mb", "connections", "server_cpu"),
        )
    for state in ("hot", "pgcache"):
        yield Row(
            f"readers-{state}",
            f"{NODES} readers of tree, {state.upper()}, with each mutex timed",
            {"cifscache": partial(readers, hot=state == "hot")},
            details=("held_us", "waited_us"),
        )
    extra = Target("s above 2 × local", lambda r: seconds(r) - 2 * seconds(r, "local"), 1)
    for program in ("python", "gcc"):
        subjects = {"cifscache": software, "local": software_local}
        subjects = {name: partial(work, program=program) for name, work in subjects.items()}
        yield Row(f"software-{program}", f"start {program} HOT, wan", subjects, [NO_READ, extra])

    def rate(r):
        return measured("requests_a_second")(r) / r("local")["requests_a_second"]

    yield Row(
        "web",
        "nginx serves twig under wrk, ro",
        {"cifscache": partial(web, mounted=True), "local": partial(web, mounted=False)},
        [Target("× local rate", rate, None, 0.9)],
        details=("requests_a_second",),
    )
    yield Row(
        "media",
        "play at 40 Mbit/s beside warm, wan",
        {"cifscache": media},
        [
            Target("stalls", measured("stalls"), 0),
            Target("ms a seek", measured("seek_ms"), 62),
        ],
    )
    yield Row(
        "media-scan",
        "scan 500 headers through a 64 MiB cache, lan",
        {"cifscache": header_scan},
        [Target("MB of the working set evicted", measured("evicted_mb"), 0)],
    )


ROWS = list(rows())
