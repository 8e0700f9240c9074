"""Folders with very many entries."""

import os

import pytest

from rig import wait_until

pytestmark = pytest.mark.parametrize(
    "count", [12_000, pytest.param(100_000, marks=pytest.mark.full)]
)


@pytest.fixture
def names(share, count):
    names = {f"entry-{number:06}.dat" for number in range(count)}
    share.write("huge/entry-000000.dat", "first")
    for name in names - {"entry-000000.dat"}:
        os.mknod(share / "huge" / name)
    return names


def test_a_huge_folder_lists_completely_while_it_changes(share, mount, names):
    mnt = mount("actimeo=1")
    seen = []
    doomed = sorted(names)[::1000]
    for entry in os.scandir(mnt / "huge"):
        seen.append(entry.name)
        if len(seen) % (len(names) // 3) == 100:
            for name in doomed[:5]:
                (share / "huge" / name).unlink()
                names.remove(name)
            del doomed[:5]
            share.put(f"huge/added-{len(seen)}", 1)
            wait_until(lambda: (mnt / f"huge/added-{len(seen)}").exists(), 60)
    assert len(seen) == len(set(seen))
    assert names <= set(seen)
    wait_until(lambda: set(os.listdir(mnt / "huge")) == set(os.listdir(share / "huge")), 60)


def test_one_lookup_does_not_list_a_huge_folder(share, relay, mount, names):
    mnt = mount("actimeo=3600")
    for _ in ("never listed", "listed before the remount"):
        relay.clear()
        assert (mnt / "huge/entry-000000.dat").read_bytes() == b"first"
        assert not (mnt / "huge/missing").exists()
        assert relay.settle().bytes_down < 100_000
        assert set(os.listdir(mnt / "huge")) == names
        mnt.remount()
