"""What contrib/quickstart shows: cold and cached reads over a slow link, side by side."""

import contextlib
import sys

from rig import random_bytes, system, write_file

from .datasets import Dataset, make_source_tree
from .harness import Bench
from .reading import read

WORK = {"One file of 50 MB": ("cat", "film"), "600 small files": ("tar", "sources")}


def demonstrate(bench):
    write_file(bench.share / "film", random_bytes(50_000_000))
    make_source_tree(bench.share / "sources", files=600, folders=40, size=7_000_000)
    print("A throwaway Samba on loopback, behind a link of 100 Mbit/s and 20 ms.\n")
    print(f"{'':20}{'first read':>26}{'after a remount':>26}")
    with bench.mount() as mount:
        for title, (command, name) in WORK.items():
            print(f"{title:20}", end="", flush=True)
            for _ in ("cold", "cached"):
                bench.restart(mount, "wan")
                result = read(bench, command, Dataset(bench.share.path, name), mount)
                cell = f"{result['seconds']:.2f} s, {result['fetched_mb']:4.1f} MB fetched"
                print(f"{cell:>26}", end="", flush=True)
            print()
        print("\n$ cifscachectl status\n" + mount.ctl("status", mount.path).stdout)
    print("To mount a share of your own:")
    print("  contrib/quickstart //server/share ~/share username=NAME")


try:
    with system.scratch_folder("/var/tmp") as scratch, contextlib.ExitStack() as stack:
        demonstrate(Bench(stack, scratch / "share", scratch))
except KeyboardInterrupt:
    sys.exit(130)
