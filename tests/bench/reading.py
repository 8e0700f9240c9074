"""Rows that read a big file or a tree, in each state of the cache."""

import os
import random
import shutil
from functools import partial

from rig import system, write_file
from rig.scenarios import COMMANDS

from .datasets import digest, files_of
from .harness import (
    FEW_CONNECTIONS,
    LEVEL_WITH_SMBCLIENT,
    NO_READ,
    NO_REQUEST,
    OTHER,
    PROTECTION,
    Row,
    Target,
    Unavailable,
    check_protection,
    faster_than_rclone,
    measured,
    shell,
    times,
    times_wire,
    trips_a_file,
    within,
)


def read(bench, command, data, mount=None, folder=".", relayed=True):
    """Times one command, then checks the bytes: its copy, or what it left in the page cache."""
    source = mount.path / folder / data.name if mount else data.path
    with system.scratch_folder("/dev/shm") as output:
        with bench.stopwatch(mount, data, relayed) as result:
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


def protected(bench, name, link, protection):
    for result in cold(bench, "cat", name, link, options=[protection]):
        check_protection(result, protection)
        yield result


def unrelayed(bench, name, protection):
    data = bench.data(name)
    while True:
        with bench.mount("cifscache", *filter(None, [protection]), port=bench.server.port) as mount:
            result = read(bench, "cat", data, mount, relayed=False)
        yield result


def through_dfs(bench, name, link, behind_link):
    """Each run reads the data twice, each time COLD: from a plain share, then by way of DFS."""
    data = bench.data(name)

    def read_from(share, folder="."):
        bench.relay.set_link(link)
        with bench.mount(share=share) as mount:
            return read(bench, "tar", data, mount, folder)

    with bench.empty_share("msdfs root = yes") as root:
        if behind_link:
            (root / "link").symlink_to(f"msdfs:127.0.0.1\\{bench.share.name}")
        else:
            shutil.copytree(data.path, root / name)
        while True:
            plain = read_from(bench.share)
            result = read_from(root, "link" if behind_link else ".")
            ours, theirs = (each["messages"] + each["routing"] for each in (result, plain))
            yield result | {"over_plain": ours / theirs}


def smbclient(bench, name, link, protection=None):
    data = bench.data(name)
    command = [*bench.share.client_command(bench.relay.port), *PROTECTION[protection]]
    while True:
        with system.scratch_folder("/dev/shm") as output:
            script = f"get {name}" if data.path.is_file() else f"prompt; recurse; mget {name}"
            bench.relay.set_link(link)
            with bench.stopwatch(data=data) as result:
                shell('"$@"', *command, "-c", script, cwd=output)
            data.check(output / name)
        check_protection(result, protection)
        yield result


def smbclient_unrelayed(bench, name, protection):
    """The timed copies go to /dev/null, so one beforehand has its bytes checked."""
    data = bench.data(name)
    command = [*bench.share.client_command(), *PROTECTION[protection], "-c"]
    with system.scratch_folder("/dev/shm") as output:
        shell('"$@"', *command, f"get {name}", cwd=output)
        data.check(output / name)
    while True:
        with bench.stopwatch(data=data, relayed=False) as result:
            shell('"$@"', *command, f"get {name} /dev/null")
        yield result


def row(state, command, name, link, targets, peers=(), variant="", note="", slow=(), **how):
    """`state` is "cold", "hot" or "pgcache". `how` goes to cifscache alone."""
    measure = {"cold": cold, "hot": hot, "pgcache": partial(hot, again=True)}[state]
    work = partial(measure, command=command, name=name, link=link)
    others = {
        "rclone": partial(work, subject="rclone"),
        "nocache=*": partial(work, subject="nocache=*"),
        "smbclient": partial(smbclient, name=name, link=link),
        "local": partial(local, command=command, name=name, from_disk=state == "hot"),
    }
    return Row(
        "-".join(filter(None, [name, state, link, variant])),
        ", ".join(filter(None, [f"{name} {state.upper()}", link, note or variant])),
        {"cifscache": partial(work, **how)} | {peer: others[peer] for peer in (*peers, *slow)},
        targets,
        slow,
        in_turns=("smbclient",) * (state == "cold" and "smbclient" in peers),
    )


def big_rows():
    big = partial(row, command="cat", name="big", link="lan")
    peers = ("rclone", "smbclient")
    like_none = [times("nocache=*", 1.05, "big-cold-lan")]
    yield big("cold", link="fast", targets=[times_wire(1.03)], peers=peers)
    yield big("cold", targets=[times_wire(1.10), *like_none], peers=(*peers, "nocache=*"))
    ahead = [times_wire(1.35), faster_than_rclone(1), times("smbclient", 1)]
    yield big("cold", link="longfat", targets=ahead, peers=peers)
    for protection in ("sign", "seal"):
        work = {"name": "big", "link": "lan", "protection": protection}
        yield Row(
            f"big-cold-lan-{protection}",
            f"big COLD, lan, {protection}",
            {"cifscache": partial(protected, **work), "smbclient": partial(smbclient, **work)},
            [LEVEL_WITH_SMBCLIENT],
            in_turns=("smbclient",),
        )
    for protection in PROTECTION:
        subjects = {"cifscache": unrelayed, "smbclient": smbclient_unrelayed}
        yield Row(
            f"big-cold-norelay-{protection or 'plain'}",
            f"big COLD, no relay, {protection or 'plain'}",
            {who: partial(how, name="big", protection=protection) for who, how in subjects.items()},
            [times("smbclient", 1.25)],
            in_turns=("smbclient",),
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
    both = ["rclone", "smbclient"]
    yield twig("cold", targets=[within(2.5), FEW_CONNECTIONS], slow=both)
    yield twig("hot", targets=[NO_READ, trips_a_file(0.045), FEW_CONNECTIONS], slow=["rclone"])
    yield twig("cold", link="far", targets=[within(3.6), FEW_CONNECTIONS])
    yield twig("hot", link="far", targets=[NO_READ, within(0.9), FEW_CONNECTIONS])
    for name, title in (("root", "a DFS root"), ("link", "behind a DFS link")):
        yield Row(
            f"dfs-{name}",
            f"twig COLD, wan, {title}",
            {
                "cifscache": partial(
                    through_dfs, name="twig", link="wan", behind_link=name == "link"
                )
            },
            [
                Target("× the messages of a plain share", measured("over_plain"), 1.05),
                FEW_CONNECTIONS,
            ],
        )
    yield twig("pgcache", targets=[NO_REQUEST, times("local", 2)], peers=["local"], slow=["rclone"])
    yield twig(
        "pgcache",
        targets=[NO_REQUEST, times("local", 1.3)],
        peers=["local"],
        variant="ro",
        options=["ro"],
    )
    no_slower = [times(OTHER, 1), FEW_CONNECTIONS]
    yield tree("cold", targets=[faster_than_rclone(8), *no_slower], slow=both)
    yield tree(
        "hot", targets=[NO_READ, times("local", 1.5), *no_slower], peers=["local"], slow=["rclone"]
    )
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
