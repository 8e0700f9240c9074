"""Rows that write. Each compares the result on the server's own disk."""

import contextlib
import os
import shutil
from functools import partial

from rig import run, wait_until

from .datasets import files_of
from .harness import (
    FEW_CONNECTIONS,
    LEVEL_WITH_SMBCLIENT,
    NO_READ,
    PROTECTION,
    Row,
    Target,
    check_protection,
    measured,
    seconds,
    shell,
    times_wire,
    trips_a_file,
    within,
)
from .reading import read


@contextlib.contextmanager
def source_of(bench, data):
    """A file as it is, or a tree as an archive."""
    with bench.folder() as folder:
        if data.path.is_dir():
            run("tar", "cf", folder / "archive", "-C", data.path.parent, data.name)
        yield folder / "archive" if data.path.is_dir() else data.path


def write_into(mount, data, source):
    script = 'tar xf "$1" --no-same-owner -C "$2"' if data.path.is_dir() else 'cp "$1" "$2"'
    shell(script, source, mount.path)


def wait_for_upload(subject, mount, data, copy):
    def arrived():
        with contextlib.suppress(FileNotFoundError):
            sizes = [path.stat().st_size for path in files_of(copy) if path.suffix != ".partial"]
            return data.amount == {"files": len(sizes), "bytes": sum(sizes)}

    if subject == "rclone":
        wait_until(arrived, 3600, interval=0.25)
    else:
        mount.ctl("sync", mount.path, timeout=3600)


def write(bench, name, link, subject="cifscache", options=(), until_uploaded=True):
    data = bench.data(name)
    with source_of(bench, data) as source:
        while True:
            bench.relay.set_link(link)
            with bench.empty_share() as share, bench.mount(subject, *options, share=share) as mount:
                upload = partial(wait_for_upload, subject, mount, data, share / name)
                with bench.stopwatch(mount, data) as result:
                    write_into(mount, data, source)
                    if until_uploaded:
                        upload()
                upload()
                data.check(share / name)
            yield result


def protected(bench, name, link, protection):
    for result in write(bench, name, link, options=[protection]):
        check_protection(result, protection)
        yield result


def remove(bench, name, link):
    data = bench.data(name)
    entries = 1 + len(list(data.path.rglob("*")))
    while True:
        with bench.empty_share() as share:
            shutil.copytree(data.path, share / name)
            kept = share.write("bystander", 1000)
            bench.relay.set_link(link)
            with bench.mount(share=share) as mount:
                with bench.stopwatch(mount, data) as result:
                    shell('rm -rf "$1"', mount / name)
                assert os.listdir(share) == ["bystander"]
                assert (share / "bystander").read_bytes() == kept
        yield result | {"entries": entries}


def smbclient(bench, name, link, protection=None):
    data = bench.data(name)
    script = f"put {name}" if data.path.is_file() else f"prompt; recurse; mput {name}"
    while True:
        with bench.empty_share() as share:
            bench.relay.set_link(link)
            command = [*share.client_command(bench.relay.port), *PROTECTION[protection]]
            with bench.stopwatch(data=data) as result:
                shell('"$@"', *command, "-c", script, cwd=data.path.parent)
            data.check(share / name)
        check_protection(result, protection)
        yield result


def read_back(bench, options):
    data = bench.data("twig")
    with source_of(bench, data) as source:
        while True:
            with bench.empty_share() as share, bench.mount("cifscache", *options, share=share) as m:
                write_into(m, data, source)
                bench.restart(m, "wan")
                result = read(bench, "xargs", data, m)
            yield result


def rows():
    for link, limit in (("lan", 1.15), ("longfat", 1.5)):
        big = partial(write, name="big", link=link)
        subjects = {
            "cifscache": big,
            "rclone": partial(big, subject="rclone"),
            "smbclient": partial(smbclient, name="big", link=link),
        }
        yield Row(f"write-big-{link}", f"write big, {link}", subjects, [times_wire(limit)])
    for protection in ("sign", "seal"):
        work = {"name": "big", "link": "lan", "protection": protection}
        yield Row(
            f"write-big-lan-{protection}",
            f"write big, lan, {protection}",
            {"cifscache": partial(protected, **work), "smbclient": partial(smbclient, **work)},
            [LEVEL_WITH_SMBCLIENT],
            in_turns=("smbclient",),
        )

    untar = partial(write, name="twig", link="wan")
    yield Row(
        "untar-wan",
        "untar twig, wan",
        {"cifscache": untar, "smbclient": partial(smbclient, name="twig", link="wan")},
        [trips_a_file(2.3), FEW_CONNECTIONS],
        slow=["smbclient"],
        most_runs=1,
    )
    for name, until, target in (
        ("returns", "tar returns", trips_a_file(0.065)),
        ("uploaded", "uploaded", within(4)),
    ):
        work = partial(untar, until_uploaded=name == "uploaded")
        yield Row(
            f"untar-wan-writeback-{name}",
            f"untar twig, wan, writeback: {until}",
            {
                "cifscache": partial(work, options=["writeback"]),
                "rclone": partial(work, subject="rclone"),
            },
            [target, FEW_CONNECTIONS],
            slow=["rclone"],
        )
    yield Row(
        "untar-far-writeback-uploaded",
        "untar twig, far, writeback: uploaded",
        {"cifscache": partial(untar, link="far", options=["writeback"])},
        [within(6), Target("messages", measured("messages"), 4500), FEW_CONNECTIONS],
    )

    def trips_an_entry(r):
        return seconds(r) / measured("rtt")(r) / measured("entries")(r)

    yield Row(
        "rm-wan",
        "rm -rf twig, wan",
        {"cifscache": partial(remove, name="twig", link="wan")},
        [Target("trips an entry", trips_an_entry, 1.2), FEW_CONNECTIONS],
        most_runs=1,
    )
    for options in ([], ["writeback"]):
        yield Row(
            "-".join(["readback-wan", *options]),
            ", ".join(["find | xargs cat after untar and a remount", "wan", *options]),
            {"cifscache": partial(read_back, options=options)},
            [NO_READ],
        )


ROWS = list(rows())
