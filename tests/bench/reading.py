"""Rows that read a big file or a tree, in each state of the cache."""

import os
import random
import shutil
from functools import partial

from rig import system, write_file
from rig.scenarios import COMMANDS

from .datasets import digest, files_of
from .harness import (
    NO_READ,
    NO_REQUEST,
    Row,
    Target,
    Unavailable,
    faster_than_rclone,
    measured,
    shell,
    times,
    times_wire,
    trips_a_file,
)


def read(bench, command, data, mount=None):
    """Times one command, then checks the bytes: its copy, or what it left in the page cache."""
    source = mount.path / data.name if mount else data.path
    with system.scratch_folder("/dev/shm") as output:
        with bench.stopwatch(mount, data) as result:
            shell(COMMANDS[command], source, output)
        if mount:
            data.check(output / "copy" if (output / "copy").exists() else source)
    return result


def local(bench, command, name, from_disk):
    data = bench.data(name)
    while True:
        if from_disk:
            system.evict_from_ram(data.path)
        yield read(bench, command, data)


def cold(bench, command, name, link, subject="cifscache", options=(), env=None, before=None):
    data = bench.data(name)
    while True:
        bench.relay.set_link(link)
        with bench.mount(subject, *options, env=env) as mount:
            if before:
                bench.relay.set_link("direct")
                bench.data(before).check(mount.path / before)
                bench.restart(mount, link)
            result = read(bench, command, data, mount)
        yield result


def hot(bench, command, name, link, subject="cifscache", options=(), again=False):
    data = bench.data(name)
    with bench.mount(subject, *options) as mount:
        if "passthrough" in options and "passthrough" in mount.log():
            raise Unavailable(mount.log().strip())
        read(bench, "cat" if data.path.is_file() else "tar", data, mount)
        while True:
            bench.restart(mount, link)
            if again:
                shell(COMMANDS[command], mount.path / name)
                bench.relay.settle()
            yield read(bench, command, data, mount)


def hot_after_changes(bench, name, link):
    """Rewrites 1% of the files, at the same size, while nothing is mounted."""
    data = bench.data(name)
    generator = random.Random(1)
    with bench.empty_share() as share, bench.mount(share=share, start=False) as mount:
        shutil.copytree(data.path, share / name)
        files = files_of(share / name)
        shell(COMMANDS["tar"], mount.start() / name)
        while True:
            mount.unmount()
            changed = generator.sample(files, len(files) // 100)
            for path in changed:
                write_file(path, generator.randbytes(path.stat().st_size), age=60)
            system.evict_from_ram(mount.cache_dir)
            bench.relay.set_link(link)
            with bench.stopwatch(mount.start(), data) as result:
                shell(COMMANDS["tar"], mount / name)
            assert digest(mount / name) == digest(share / name), "a change went unseen"
            yield result | {"changed_mb": sum(map(os.path.getsize, changed)) / 1e6}


def smbclient(bench, name, link):
    data = bench.data(name)
    while True:
        with system.scratch_folder("/dev/shm") as output:
            script = f"get {name}" if data.path.is_file() else f"prompt; recurse; mget {name}"
            bench.relay.set_link(link)
            with bench.stopwatch(data=data) as result:
                shell(
                    '"$@"', *bench.share.client_command(bench.relay.port), "-c", script, cwd=output
                )
            data.check(output / name)
        yield result


def row(state, command, name, link, targets, peers=(), variant="", note="", slow=(), **how):
    """`state` is "cold", "hot" or "pgcache". `how` goes to cifscache alone."""
    measure = {"cold": cold, "hot": hot, "pgcache": partial(hot, again=True)}[state]
    work = partial(measure, command=command, name=name, link=link)
    others = {
        "rclone": partial(work, subject="rclone"),
        "cache=none": partial(work, subject="cache=none"),
        "smbclient": partial(smbclient, name=name, link=link),
        "local": partial(local, command=command, name=name, from_disk=state == "hot"),
    }
    return Row(
        "-".join(filter(None, [name, state, link, variant])),
        ", ".join(filter(None, [f"{name} {state.upper()}", link, note or variant])),
        {"cifscache": partial(work, **how)} | {peer: others[peer] for peer in (*peers, *slow)},
        targets,
        slow,
    )


def big_rows():
    big = partial(row, command="cat", name="big", link="lan")
    peers = ("rclone", "smbclient")
    like_none = [times("cache=none", 1.05, "big-cold-lan")]
    yield big("cold", link="fast", targets=[times_wire(1.03)], peers=peers)
    yield big("cold", targets=[times_wire(1.10), *like_none], peers=(*peers, "cache=none"))
    yield big(
        "cold", link="longfat", targets=[times_wire(1.35), faster_than_rclone(1)], peers=peers
    )
    yield big(
        "cold",
        targets=like_none,
        variant="full",
        note="full cache",
        options=["cache_size=128M"],
        before="film",
    )
    yield big(
        "cold",
        targets=like_none,
        variant="slowdisk",
        note="cache disk 20 ms a call",
        env={"CIFSCACHE_DISK_FAULTS": "slow=20"},
    )
    peers = ("rclone", "local")
    yield big("hot", targets=[NO_READ, faster_than_rclone(3), times("local", 2)], peers=peers)
    yield big("pgcache", targets=[NO_REQUEST, faster_than_rclone(6)], peers=peers)
    direct = partial(big, targets=[times("local", 1.2)], peers=["local"], options=["passthrough"])
    yield direct("hot", variant="passthrough")
    yield direct(
        "hot", command="random", variant="passthrough-4k", note="passthrough, random 4 KiB"
    )


def tree_rows():
    twig = partial(row, command="tar", name="twig", link="wan")
    tree = partial(row, command="tar", name="tree", link="lan")
    headers = partial(twig, name="headers", note="/usr/include", slow=["rclone"])
    yield twig("cold", targets=[trips_a_file(0.25)], slow=["rclone", "smbclient"])
    yield twig("hot", targets=[NO_READ, trips_a_file(0.045)], slow=["rclone"])
    yield twig("pgcache", targets=[NO_REQUEST, times("local", 3)], peers=["local"], slow=["rclone"])
    yield twig(
        "pgcache",
        targets=[NO_REQUEST, times("local", 1.3)],
        peers=["local"],
        variant="ro",
        options=["ro"],
    )
    yield tree("cold", targets=[faster_than_rclone(8)], slow=["rclone", "smbclient"])
    yield tree("hot", targets=[NO_READ, times("local", 1.5)], peers=["local"], slow=["rclone"])
    yield headers("cold", targets=[trips_a_file(0.25)])
    yield headers("hot", targets=[NO_READ, trips_a_file(0.045)])

    def overhead(r):
        return measured("fetched_mb")(r) / measured("changed_mb")(r)

    for name, link in (("twig", "wan"), ("tree", "lan")):
        yield Row(
            f"{name}-hot-{link}-changed",
            f"{name} HOT, {link}, 1% changed",
            {"cifscache": partial(hot_after_changes, name=name, link=link)},
            [Target("× the changed bytes fetched", overhead, 1.05)],
        )


def program_rows():
    programs = {
        "rsync": ("twig", "rsync"),
        "xargs": ("twig", "find | xargs cat"),
        "cp": ("twig", "cp -r"),
        "grep": ("twig", "grep -r"),
        "du": ("twig", "du"),
        "shuffled": ("frames", "one folder in shuffled order"),
        "numbered": ("frames", "by number, without listing"),
    }
    for state in ("cold", "hot"):
        like_tar = times("cifscache", 1.5, f"twig-{state}-wan", "× tar")
        for command, (name, note) in programs.items():
            targets = [like_tar] + [NO_READ] * (state == "hot" or command == "du")
            yield row(state, command, name, "wan", targets, variant=command, note=note)


ROWS = [*big_rows(), *tree_rows(), *program_rows()]
