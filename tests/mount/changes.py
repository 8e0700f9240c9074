"""Each kind of change to a share, the two ways to make it, and the ways to look for it."""

import os
import stat
from pathlib import Path

from rig import KB, random_bytes, write_file
from rig.habits import habits_of_the_run

FILES = {"small": 3000, "large": 300 * KB, "other": 3000, "sub/inner": 100}
NAMES = [*FILES, "sub", "empty", "new", "new/inner", "sub/new", "small/inner"]


def populate(folder):
    for name, size in FILES.items():
        write_file(folder / name, size)
    (folder / "empty").mkdir()


class OnDisk:
    """A program on the server itself. Samba reports nothing of this below the top folder."""

    def __init__(self, share, folder):
        self.top = share / folder

    def put(self, name, size):
        write_file(self.top / name, random_bytes(size, "changed"), age=0)

    def delete(self, name):
        (self.top / name).unlink()

    def rename(self, name, to):
        (self.top / name).rename(self.top / to)

    def mkdir(self, name):
        (self.top / name).mkdir()

    def rmdir(self, name):
        (self.top / name).rmdir()

    def touch(self, name):
        os.utime(self.top / name, (1e9, 1e9))


class OverSmb:
    def __init__(self, share, folder):
        self.share = share
        self.folder = folder

    def put(self, name, size):
        self.share.put(f"{self.folder}/{name}", random_bytes(size, "changed"))

    def delete(self, name):
        self.share.client(f"del {self.folder}/{name}")

    def rename(self, name, to):
        self.share.client(f"rename {self.folder}/{name} {self.folder}/{to} -f")

    def mkdir(self, name):
        self.share.client(f"mkdir {self.folder}/{name}")

    def rmdir(self, name):
        self.share.client(f"rmdir {self.folder}/{name}")

    def touch(self, name):
        self.share.client(f"utimes {self.folder}/{name} -1 -1 2001:09:09-01:46:40 -1")


CHANGES = {
    "rewrite": lambda by: (by.put("small", FILES["small"]), by.put("large", FILES["large"])),
    "grow": lambda by: (by.put("small", 200 * KB), by.put("large", 400 * KB)),
    "shrink": lambda by: (by.put("small", 0), by.put("large", 70 * KB)),
    "touch": lambda by: by.touch("small"),
    "create": lambda by: (by.put("new", 10), by.put("sub/new", 10)),
    "delete": lambda by: by.delete("small"),
    "rename": lambda by: by.rename("small", "new"),
    "move": lambda by: by.rename("large", "sub/new"),
    "replace": lambda by: by.rename("other", "small"),
    "mkdir": lambda by: (by.mkdir("new"), by.put("new/inner", 10)),
    "rmdir": lambda by: by.rmdir("empty"),
    "rename-folder": lambda by: by.rename("sub", "new"),
    "file-to-folder": lambda by: (by.delete("small"), by.rename("sub", "small")),
    "folder-to-file": lambda by: (by.rmdir("empty"), by.put("empty", 10)),
}


def attributes(path):
    found = path.stat()
    steps = found.st_mtime_ns // habits_of_the_run().time_step_ns
    return "folder" if stat.S_ISDIR(found.st_mode) else (found.st_size, steps)


def listing(path):
    return sorted((entry.name, entry.is_dir()) for entry in os.scandir(path))


# Each is used alone, since one could refresh what another would have got wrong.
LOOKS = {"stat": attributes, "read": Path.read_bytes, "list": listing}


def view(folder, look):
    """What one way of looking finds under each name that exists before or after some change."""
    found = {}
    for name in [*NAMES, "."]:
        try:
            found[name] = LOOKS[look](folder / name)
        except OSError as error:
            found[name] = error.strerror
    return found
