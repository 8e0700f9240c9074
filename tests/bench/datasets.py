"""The data that the rows read. Each set is made once, from a fixed seed, and kept between runs."""

import functools
import hashlib
import os
import random
import shutil
import sys
from pathlib import Path

from rig import random_bytes, run, scenarios, write_file

BIG = 200_000_000
TREE = {"files": 19_258, "folders": 1_185, "size": 220_000_000}
TWIG = {"files": 1_926, "folders": 118, "size": 22_000_000}


def make_files(paths, size, generator):
    """Log-normal sizes, as in a source tree, that add up to `size`."""
    weights = [generator.lognormvariate(0, 1.3) for _ in paths]
    scale = size / sum(weights)
    for path, weight in zip(paths, weights):
        write_file(path, generator.randbytes(max(1, round(weight * scale))))


def make_source_tree(top, files, folders, size):
    generator = random.Random(files)
    places = [top]
    while len(places) < folders:
        parent = generator.choice(places)
        if len(parent.relative_to(top).parts) < 6:
            places.append(parent / f"{generator.getrandbits(24):06x}{len(places)}")
    crowding = [generator.lognormvariate(0, 1) for _ in places]
    homes = places + generator.choices(places, crowding, k=files - folders)
    paths = [home / f"{generator.getrandbits(32):08x}{n}.c" for n, home in enumerate(homes)]
    make_files(paths, size, generator)


def make_frames(top):
    paths = [top / f"frame{number:04}.exr" for number in range(TWIG["files"])]
    make_files(paths, TWIG["size"], random.Random(1))


def make_empty_files(top, folders):
    for number in range(folders):
        folder = top / f"{number // 32:02}" / f"{number:04}"
        folder.mkdir(parents=True)
        for name in range(1000):
            os.mknod(f"{folder}/entry-{number:04}-{name:03}.dat")


def make_software(top):
    scenarios.install_software(top)
    scenarios.encode_symlinks(top)


RECIPES = {
    "big": lambda path: write_file(path, random_bytes(BIG, 1)),
    "film": lambda path: write_file(path, random_bytes(BIG, 2)),
    "tree": lambda path: make_source_tree(path, **TREE),
    "twig": lambda path: make_source_tree(path, **TWIG),
    "frames": make_frames,
    "headers": lambda path: shutil.copytree("/usr/include", path, ignore_dangling_symlinks=True),
    "index100k": lambda path: make_empty_files(path, 100),
    "index1m": lambda path: make_empty_files(path, 1000),
    "software": make_software,
    "software-local": scenarios.install_software,
    "library": lambda path: scenarios.make_library(path, 500),
}


def files_of(top):
    top = Path(top)
    return [top] if top.is_file() else sorted(path for path in top.rglob("*") if path.is_file())


def digest(top):
    """A checksum of the names and bytes of a file or a tree."""
    checksum = hashlib.sha1()
    for path in files_of(top):
        checksum.update(b"%s %d " % (os.fsencode(path.relative_to(top)), path.stat().st_size))
        checksum.update(path.read_bytes())
    return checksum.digest()


class Dataset:
    def __init__(self, folder, name):
        self.name = name
        self.path = folder / name
        if not self.path.exists():
            print(f"Making the data set {name}", file=sys.stderr)
            draft = folder.parent / f"draft-{name}"
            run("rm", "-rf", draft, timeout=None)
            RECIPES[name](draft)
            draft.rename(self.path)
            run("sync", "--file-system", folder, timeout=None)

    @functools.cached_property
    def amount(self):
        sizes = [path.stat().st_size for path in files_of(self.path)]
        return {"files": len(sizes), "bytes": sum(sizes)}

    @functools.cached_property
    def digest(self):
        return digest(self.path)

    def load(self):
        """Puts it in the server's RAM, so that the server's disk decides no row."""
        run("tar", "cf", "/dev/zero", "-C", self.path.parent, self.name)
        return self

    def check(self, copy):
        assert digest(copy) == self.digest, f"{copy} differs from {self.path}"
