"""One script, run again and again with its Nth call to the disk or the server failing."""

import contextlib
import errno
import itertools
import os
import shutil

import pytest
from writing import opened, snapshot, uploaded

from rig import KB, MountError, random_bytes, wait_until

BEFORE = {
    name: random_bytes(size, name)
    for name, size in {
        **{"cached/small": KB, "cached/large": 300 * KB, "small": KB, "large": 300 * KB},
        **{"target": KB, "doomed": KB},
    }.items()
}
NEW = random_bytes(1100 * KB)  # more than one request carries
PATCHED = BEFORE["cached/large"][:5000] + b"patch" + BEFORE["cached/large"][5005:]
AFTER = BEFORE | {"cached": None, "made": None, "cached/large": PATCHED, "target": NEW}
del AFTER["doomed"]


def read(mnt):
    assert sorted(os.listdir(mnt / "cached")) == ["large", "small"]
    for name, data in BEFORE.items():
        assert (mnt / name).read_bytes() == data, name


def make_folder(mnt):
    (mnt / "made").mkdir()


def create(mnt):
    with opened(mnt / "made/new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as fd:
        # The kernel splits a write at 1 MiB, and a failure of the rest only makes it short.
        for part in (NEW[: 600 * KB], NEW[600 * KB :]):
            assert os.write(fd, part) == len(part)
        os.fsync(fd)


def patch(mnt):
    with opened(mnt / "cached/large", os.O_WRONLY) as fd:
        os.pwrite(fd, b"patch", 5000)


def replace(mnt):
    os.rename(mnt / "made/new", mnt / "target")


def delete(mnt):
    (mnt / "doomed").unlink()


def read_back(mnt):
    mnt.drop_kernel_caches()
    assert snapshot(mnt) == AFTER


SCRIPT = [read, make_folder, create, patch, replace, delete, read_back]

# The mount option, the fault, and whether a program may get an error.
FAULTS = {
    "cache": ("", "area=cache", False),
    "cache-full": ("writeback", f"area=cache,writes,errno={errno.ENOSPC}", False),
    "journal": ("writeback", "area=journal", True),
    "intents": ("", "area=journal", True),
    **{
        f"smb-{kind}-{mode or 'default'}": (mode, kind, kind == "eio")
        for kind in ("before", "after", "eio")
        for mode in ("", "writeback")
    },
}


class Sweep:
    def __init__(self, mount, share, fault):
        mode, self.fault, self.may_fail = FAULTS[fault]
        self.share = share
        self.mnt = mount(mode, "timeout=30", start=False)
        self.report = self.mnt.folder / "struck"

    def prepare(self):
        """Half of the files are in the cache, from an earlier mount."""
        for name in os.listdir(self.share):
            path = self.share / name
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, data in BEFORE.items():
            self.share.write(name, data)
        self.report.unlink(missing_ok=True)
        self.mnt.delete_cache()
        snapshot(self.mnt.remount(env={}) / "cached")
        self.mnt.unmount()

    def environment(self, number):
        if self.fault.startswith("area="):
            return {"CIFSCACHE_DISK_FAULTS": f"{self.fault},fail={number},report={self.report}"}
        return {"CIFSCACHE_SMB_FAULT": f"{number}:{self.fault}"}

    def perform(self, step):
        try:
            step(self.mnt)
        except OSError as error:
            if not self.may_fail or error.errno != errno.EIO:
                raise
            assert (self.mnt / "target").read_bytes() in (BEFORE["target"], NEW)
            if self.fault == "area=journal":
                self.mnt.remount(env={})
            # The failed call may have taken effect.
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                step(self.mnt)

    def run(self, number):
        """Whether the script made that many calls."""
        print(f"call {number} fails")
        self.prepare()
        logged = len(self.mnt.log(everything=True))
        try:
            self.mnt.remount(env=self.environment(number))
        except MountError:
            assert self.may_fail
            self.mnt.remount(env={})
        for step in SCRIPT:
            self.perform(step)
        self.mnt.unmount()
        struck = self.report.exists() or "injected" in self.mnt.log(everything=True)[logged:]

        uploaded(self.mnt.remount(env={}))
        wait_until(lambda: not any(self.share.path.rglob("*.cifscache-*")), what="hidden files go")
        assert snapshot(self.share) == AFTER
        assert snapshot(self.mnt) == AFTER
        self.mnt.unmount()
        return struck


@pytest.mark.parametrize("fault", FAULTS)
def test_one_call_fails(mount, share, fault):
    assert Sweep(mount, share, fault).run(3 if fault == "intents" else 17)


@pytest.mark.full
@pytest.mark.parametrize("fault", FAULTS)
def test_each_call_fails_in_turn(mount, share, fault):
    sweep = Sweep(mount, share, fault)
    calls = sum(1 for _ in itertools.takewhile(sweep.run, itertools.count(1)))
    print(f"{fault}: {calls} calls")
    assert calls >= 3
